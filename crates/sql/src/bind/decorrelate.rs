//! Correlated subqueries that DataFusion cannot turn into joins: it manages only filters on equality.
//!
//! Each outer row gets a number, and the subquery's operators are applied on top of the outer rows
//! instead of its own leaves. No outer row is ever dropped: a flag says which rows are the subquery's.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, JoinType, NullHandling};
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    Aggregate, Distinct, Expr, ExprSchemable, FetchType, LogicalPlan, LogicalPlanBuilder, Operator,
    SkipType, SortExpr, lit, when,
};

use super::Binder;
use super::join::join_plans;
use super::scope::{extend, filter, project};
use super::window::{WindowSpec, add_windows};
use crate::Result;
use crate::cast::import;
use crate::error::{ensure, unsupported};
use crate::functions::call;
use crate::kernel::{Kernel, Nulls};
use crate::typed::Typed;
use crate::types::Type;

/// The outer rows, each repeated for the rows that a subquery has for it, and at least once.
struct Paired {
    plan: LogicalPlan,
    /// The outer columns; the last numbers the outer rows.
    outer: Vec<Column>,
    /// Whether this row is one of the subquery's.
    is_inner: Expr,
}

impl Paired {
    fn number(&self) -> Expr {
        self.outer.last().cloned().map_or(lit(0), Expr::Column)
    }
}

impl Binder<'_> {
    /// `plan` with a column for each such subquery in `exprs`, which then use that instead.
    pub(super) fn decorrelate<'e>(
        &mut self,
        mut plan: LogicalPlan,
        exprs: impl IntoIterator<Item = &'e mut Expr>,
    ) -> Result<LogicalPlan> {
        for expr in exprs {
            while let Some(subquery) = find_hard_subquery(expr) {
                let value;
                (plan, value) = self.evaluate_per_row(plan, &subquery)?;
                let replace = |node: Expr| {
                    Ok(if node == subquery {
                        Transformed::yes(value.clone())
                    } else {
                        Transformed::no(node)
                    })
                };
                *expr = std::mem::take(expr).transform_down(replace)?.data;
            }
        }
        Ok(plan)
    }

    /// The rows of `plan` that meet `predicate`. Conditions without such a subquery are applied first.
    pub(super) fn filter_with_subqueries(
        &mut self,
        mut plan: LogicalPlan,
        predicate: Expr,
    ) -> Result<LogicalPlan> {
        if find_hard_subquery(&predicate).is_none() {
            return filter(plan, predicate);
        }
        let (mut hard, easy): (Vec<_>, Vec<_>) = split_conjunction(&predicate)
            .into_iter()
            .cloned()
            .partition(|part| find_hard_subquery(part).is_some());
        if let Some(easy) = all_of(easy) {
            plan = filter(plan, easy)?;
        }
        plan = self.decorrelate(plan, &mut hard)?;
        filter(plan, all_of(hard).unwrap_or(lit(true)))
    }

    /// A LATERAL join. `keeps_unmatched` makes it a LEFT JOIN, and `on` is its condition.
    pub(super) fn join_lateral(
        &mut self,
        left: LogicalPlan,
        right: &LogicalPlan,
        on: Option<Expr>,
        keeps_unmatched: bool,
    ) -> Result<(LogicalPlan, Vec<Column>)> {
        let mut paired = self.pair(left, right)?;
        let is_match =
            on.map_or(paired.is_inner.clone(), |on| paired.is_inner.clone().and(on).is_true());
        let mut kept = is_match.clone();
        if keeps_unmatched {
            paired.is_inner = is_match.clone();
            kept = kept.or(self.position(&mut paired, Vec::new())?.eq(lit(1_u64)));
        }
        let columns: Vec<_> =
            right.schema().fields().iter().map(|field| self.new_column(field.name())).collect();
        let value = |(inner, column): (Column, &Column)| {
            Ok(when(is_match.clone(), inner.into()).end()?.alias(&column.name))
        };
        let values =
            right.schema().columns().into_iter().zip(&columns).map(value).collect::<Result<_>>()?;
        Ok((extend(filter(paired.plan, kept)?, values)?, columns))
    }

    fn evaluate_per_row(
        &mut self,
        plan: LogicalPlan,
        subquery: &Expr,
    ) -> Result<(LogicalPlan, Expr)> {
        let (inner, negated) = match subquery {
            Expr::Exists(exists) => (&exists.subquery.subquery, Some(exists.negated)),
            Expr::ScalarSubquery(scalar) => (&scalar.subquery, None),
            _ => return Ok((plan, subquery.clone())),
        };
        let paired = self.pair(plan, inner)?;
        let (count, first) = (self.new_column("count"), self.new_column("value"));
        let value = Expr::Column(inner.schema().columns().remove(0));
        let calls = vec![
            count_udaf().call(vec![lit(1_i64)]).alias(&count.name),
            first_value_udaf().call(vec![value]).alias(&first.name),
        ];
        let plan = self.group(paired, Vec::new(), calls)?.plan;
        let value = match negated {
            Some(true) => Expr::Column(count).eq(lit(0_i64)),
            Some(false) => Expr::Column(count).gt(lit(0_i64)),
            None => {
                let first = import(first.into(), inner.schema().field(0).data_type())?;
                let only = Kernel::rows("$only", first.ty.clone(), Nulls::Given, |row| {
                    ensure!(
                        row[1].integer() <= 1,
                        "a subquery used as a value returned more than one row"
                    );
                    Ok(row[0].clone())
                });
                only.call(vec![first, Typed::new(count.into(), Type::BigInt)])?.expr
            }
        };
        Ok((plan, value))
    }

    fn pair(&mut self, outer: LogicalPlan, inner: &LogicalPlan) -> Result<Paired> {
        let number =
            WindowSpec::ordered(Vec::new(), Vec::new()).call(row_number_udwf().into(), Vec::new());
        let plan = add_windows(outer, vec![(number, self.new_column("row"))])?;
        self.apply(Paired { outer: plan.schema().columns(), plan, is_inner: lit(true) }, inner)
    }

    /// Applies the operators of `inner` to the outer rows.
    #[recursive::recursive]
    fn apply(&mut self, mut rows: Paired, inner: &LogicalPlan) -> Result<Paired> {
        let outer = rows.outer.clone();
        let local = |expr: &Expr| {
            let replace = |node| match node {
                Expr::OuterReferenceColumn(_, column) if outer.contains(&column) => {
                    Ok(Transformed::yes(Expr::Column(column)))
                }
                other => Ok(Transformed::no(other)),
            };
            expr.clone().transform_down(replace).map(|replaced| replaced.data)
        };
        match inner {
            LogicalPlan::EmptyRelation(empty) if empty.produce_one_row => {}
            _ if !is_correlated(inner) => return self.join_leaf(rows, inner, lit(true)),
            LogicalPlan::Filter(node) if !is_correlated(&node.input) => {
                return self.join_leaf(rows, &node.input, local(&node.predicate)?);
            }
            LogicalPlan::Filter(node) => {
                rows = self.apply(rows, &node.input)?;
                rows.is_inner = rows.is_inner.and(local(&node.predicate)?).is_true();
            }
            LogicalPlan::Projection(node) => {
                rows = self.apply(rows, &node.input)?;
                let mut computed = Vec::new();
                for expr in &node.expr {
                    if let Expr::Alias(alias) = expr {
                        computed.push(
                            when(rows.is_inner.clone(), local(&alias.expr)?)
                                .end()?
                                .alias_qualified(alias.relation.clone(), &alias.name),
                        );
                    }
                }
                rows.plan = extend(rows.plan, computed)?;
            }
            LogicalPlan::Unnest(node) if node.options.null_handling == NullHandling::Drop => {
                rows = self.apply(rows, &node.input)?;
                let (mut has_elements, flag) = (lit(false), self.new_column("unnested"));
                for array in node.exec_columns.iter().cloned().map(Expr::Column) {
                    let ty = array.get_type(rows.plan.schema())?;
                    has_elements = has_elements
                        .or(call("cardinality", [import(array, &ty)?])?.expr.gt(lit(0_i64)));
                }
                let flagged = extend(
                    rows.plan,
                    vec![rows.is_inner.and(has_elements).is_true().alias(&flag.name)],
                )?;
                let mut options = node.options.clone();
                options.null_handling = NullHandling::PreserveAndExpandEmpty;
                rows.plan = LogicalPlanBuilder::new(flagged)
                    .unnest_columns_with_options(node.exec_columns.clone(), options)?
                    .build()?;
                rows.is_inner = flag.into();
            }
            LogicalPlan::Aggregate(node)
                if node.group_expr.iter().all(|key| key.try_as_col().is_some()) =>
            {
                rows = self.apply(rows, &node.input)?;
                return self.group(
                    rows,
                    node.group_expr.clone(),
                    node.aggr_expr.iter().map(local).collect::<Result<_, _>>()?,
                );
            }
            LogicalPlan::Distinct(Distinct::All(input)) => {
                rows = self.apply(rows, input)?;
                return self.group(
                    rows,
                    input.schema().columns().into_iter().map(Expr::Column).collect(),
                    Vec::new(),
                );
            }
            LogicalPlan::Sort(node) => return self.apply(rows, &node.input),
            LogicalPlan::Limit(node) => {
                rows = self.apply(rows, &node.input)?;
                let order = if let LogicalPlan::Sort(sort) = &*node.input {
                    sort.expr.clone()
                } else {
                    Vec::new()
                };
                let (SkipType::Literal(skip), FetchType::Literal(fetch)) =
                    (node.get_skip_type()?, node.get_fetch_type()?)
                else {
                    return Err(unsupported!("this LIMIT in a correlated subquery"));
                };
                let last = fetch.map_or(u64::MAX, |fetch| (skip + fetch) as u64);
                let is_within =
                    self.position(&mut rows, order)?.between(lit(skip as u64 + 1), lit(last));
                rows.is_inner = rows.is_inner.and(is_within);
            }
            _ => {
                return Err(unsupported!(
                    "a subquery that uses outer columns beneath a join, a window or a set operation"
                ));
            }
        }
        Ok(rows)
    }

    fn join_leaf(&mut self, rows: Paired, leaf: &LogicalPlan, on: Expr) -> Result<Paired> {
        let flag = self.new_column("matched");
        let leaf = extend(leaf.clone(), vec![lit(true).alias(&flag.name)])?;
        let plan = join_plans(rows.plan, leaf, JoinType::Left, Some(on))?;
        Ok(Paired { plan, outer: rows.outer, is_inner: Expr::Column(flag).is_not_null() })
    }

    /// Each row's position among those of its outer row, with the subquery's first.
    fn position(&mut self, rows: &mut Paired, mut order: Vec<SortExpr>) -> Result<Expr> {
        order.insert(0, SortExpr::new(rows.is_inner.clone(), false, false));
        let position = self.new_column("position");
        let window = WindowSpec::ordered(vec![rows.number()], order)
            .call(row_number_udwf().into(), Vec::new());
        rows.plan = add_windows(std::mem::take(&mut rows.plan), vec![(window, position.clone())])?;
        Ok(position.into())
    }

    /// Aggregates the subquery's rows for each outer row. Without keys, that leaves exactly one.
    fn group(&mut self, rows: Paired, mut keys: Vec<Expr>, calls: Vec<Expr>) -> Result<Paired> {
        let flag = self.new_column("inner");
        let (number, carried) = (rows.number(), &rows.outer[..rows.outer.len() - 1]);
        let plan = extend(rows.plan, vec![rows.is_inner.alias(&flag.name)])?;
        let only_inner = |expr: Expr| {
            let Expr::AggregateFunction(mut call) = expr else {
                return Ok(Transformed::no(expr));
            };
            call.params.filter = Some(Box::new(
                call.params
                    .filter
                    .map_or(flag.clone().into(), |filter| filter.and(flag.clone().into())),
            ));
            Ok(Transformed::yes(Expr::AggregateFunction(call)))
        };
        let mut calls = calls
            .into_iter()
            .map(|call| Ok(call.transform_up(only_inner)?.data))
            .collect::<Result<Vec<_>>>()?;
        let is_inner = if keys.is_empty() { lit(true) } else { flag.clone().into() };
        keys.extend(is_inner.try_as_col().cloned().map(Expr::Column).into_iter().chain([number]));

        let own = keys.len() + calls.len();
        let mut restored = Vec::new();
        for column in carried {
            let copy = self.new_column("outer");
            calls.push(first_value_udaf().call(vec![column.clone().into()]).alias(&copy.name));
            restored
                .push(Expr::Column(copy).alias_qualified(column.relation.clone(), &column.name));
        }
        let plan = LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(plan), keys, calls)?);
        let columns = plan
            .schema()
            .columns()
            .into_iter()
            .take(own)
            .map(Expr::Column)
            .chain(restored)
            .collect();
        Ok(Paired { plan: project(plan, columns)?, outer: rows.outer, is_inner })
    }
}

fn all_of(mut conditions: Vec<Expr>) -> Option<Expr> {
    (!conditions.is_empty())
        .then(|| crate::syntax::balance(conditions.remove(0), conditions, Expr::and))
}

pub(super) fn is_correlated(plan: &LogicalPlan) -> bool {
    plan.exists(|node| Ok(node.contains_outer_reference())).unwrap_or(true)
}

fn find_hard_subquery(expr: &Expr) -> Option<Expr> {
    let mut found = None;
    let _ = expr.exists(|node| {
        let is_hard = match node {
            Expr::ScalarSubquery(scalar) => {
                !scalar.outer_ref_columns.is_empty() && !is_aggregate_by_equality(&scalar.subquery)
            }
            Expr::Exists(exists) => exists
                .subquery
                .subquery
                .exists(|node| Ok(matches!(node, LogicalPlan::Unnest(_)) && is_correlated(node)))?,
            _ => false,
        };
        found = is_hard.then(|| node.clone());
        Ok(is_hard)
    });
    found
}

/// Whether this is the one shape that DataFusion joins well: it aggregates first, once for all outer rows.
fn is_aggregate_by_equality(plan: &LogicalPlan) -> bool {
    let LogicalPlan::Projection(projection) = plan else {
        return false;
    };
    let LogicalPlan::Aggregate(aggregate) = &*projection.input else {
        return false;
    };
    let LogicalPlan::Filter(filter) = &*aggregate.input else {
        return false;
    };
    let is_plain = |part: &Expr| match part {
        Expr::BinaryExpr(test) if test.op == Operator::Eq && part.contains_outer() => matches!(
            (&*test.left, &*test.right),
            (Expr::Column(_), Expr::OuterReferenceColumn(..))
                | (Expr::OuterReferenceColumn(..), Expr::Column(_))
        ),
        _ => !part.contains_outer(),
    };
    aggregate.group_expr.is_empty()
        && !plan.contains_outer_reference()
        && !projection.input.contains_outer_reference()
        && !is_correlated(&filter.input)
        && split_conjunction(&filter.predicate).into_iter().all(is_plain)
}

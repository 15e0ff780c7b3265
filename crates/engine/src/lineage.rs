//! Follows columns from their scans up a plan, carrying a hidden companion column beside each.
//!
//! A key's companion is its digest, and a copied value's is its stored bytes.

pub(crate) mod key_digest;
pub(crate) mod key_equality;
pub(crate) mod stored_values;

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema, NullEquality, Result};
use datafusion::logical_expr::expr::InSubquery;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    Distinct, Expr, LogicalPlan, LogicalPlanBuilder, Operator, Projection, Subquery, TableScan,
    binary_expr,
};
use itertools::Itertools;

/// A column that holds a scanned column's values unchanged.
#[derive(Debug, Clone)]
pub(crate) struct Followed<T> {
    pub(crate) column: Column,
    /// Lost where rows of several records become one, or rows of several scans mix.
    pub(crate) companion: Option<Column>,
    pub(crate) origin: T,
}

/// A column of a scan to follow, and the scan's column that is its companion.
#[derive(Debug)]
pub(crate) struct Start<T> {
    pub(crate) column: usize,
    pub(crate) companion: usize,
    pub(crate) origin: T,
}

/// What an expression can see.
#[derive(Debug)]
pub(crate) struct Scope<'a, T> {
    pub(crate) schema: &'a DFSchema,
    pub(crate) inputs: &'a [Followed<T>],
    outer: &'a [Followed<T>],
}

impl<T> Scope<'_, T> {
    /// What is followed in `expr`, if that is a plain column. Above a union there can be several.
    pub(crate) fn find(&self, expr: &Expr) -> Vec<&Followed<T>> {
        let (followed, column) = match expr {
            Expr::Alias(alias) => return self.find(&alias.expr),
            Expr::Column(column) => (self.inputs, column),
            Expr::OuterReferenceColumn(_, column) => (self.outer, column),
            _ => return Vec::new(),
        };
        let is_same = |other: &Column| match (&column.relation, &other.relation) {
            (Some(a), Some(b)) => column.name == other.name && a.resolved_eq(b),
            _ => column.name == other.name,
        };
        followed.iter().filter(|each| is_same(&each.column)).collect()
    }
}

pub(crate) trait Follower {
    type Origin: Clone;

    /// Picks the columns to follow. It may give the scan a source with more columns.
    fn start(&mut self, scan: &mut TableScan) -> Result<Vec<Start<Self::Origin>>>;

    /// Rewrites one of a node's expressions.
    fn rewrite(&mut self, expr: Expr, scope: &Scope<Self::Origin>) -> Result<Transformed<Expr>>;

    /// The value that goes on where a column loses its companion.
    fn part(&mut self, column: Expr, _companion: Expr, _origin: &Self::Origin) -> Expr {
        column
    }

    /// Rewrites both sides of `value IN (SELECT member ...)`.
    fn membership(
        &mut self,
        value: Expr,
        _: &Scope<Self::Origin>,
        member: Expr,
        _: &Scope<Self::Origin>,
    ) -> Result<(Expr, Expr)> {
        Ok((value, member))
    }

    /// Adjusts a node after its expressions have been rewritten.
    fn finish(&mut self, node: LogicalPlan) -> Result<LogicalPlan> {
        Ok(node)
    }
}

/// A plan whose output has companions among its columns.
#[derive(Debug)]
pub(crate) struct Accompanied<T> {
    pub(crate) plan: LogicalPlan,
    /// The columns that the plan had before.
    pub(crate) columns: Vec<Column>,
    pub(crate) followed: Vec<Followed<T>>,
}

#[derive(Debug)]
pub(crate) struct Lineage<F> {
    pub(crate) follower: F,
    companions: usize,
}

impl<F: Follower> Lineage<F> {
    pub(crate) fn new(follower: F) -> Self {
        Self { follower, companions: 0 }
    }

    #[recursive::recursive]
    pub(crate) fn follow(
        &mut self,
        plan: LogicalPlan,
        outer: &[Followed<F::Origin>],
    ) -> Result<Accompanied<F::Origin>> {
        let columns = plan.schema().columns();
        if let LogicalPlan::TableScan(scan) = plan {
            return self.start(scan, columns);
        }
        let keeps_rows_apart = matches!(
            plan,
            LogicalPlan::Projection(_)
                | LogicalPlan::Filter(_)
                | LogicalPlan::Sort(_)
                | LogicalPlan::Limit(_)
                | LogicalPlan::Join(_)
                | LogicalPlan::SubqueryAlias(_)
                | LogicalPlan::Window(_)
                | LogicalPlan::Unnest(_)
        );
        // These nodes keep their other columns as they are.
        let changed = match &plan {
            LogicalPlan::Aggregate(aggregate) => {
                Some(aggregate.group_expr.iter().flat_map(Expr::column_refs).cloned().collect())
            }
            LogicalPlan::Unnest(unnest) => Some(unnest.exec_columns.clone()),
            _ => keeps_rows_apart.then(Vec::new),
        };
        let mut inputs = Vec::new();
        let mut by_position = Vec::new();
        let mut schema = DFSchema::empty();
        let plan = plan.map_children(|input| {
            let mut input = self.follow(input, outer)?;
            input = match &changed {
                Some(changed) => self.part_with(input, |column| changed.contains(column))?,
                None => self.part(input)?,
            };
            schema.merge(input.plan.schema());
            for followed in input.followed {
                by_position.push(input.plan.schema().maybe_index_of_column(&followed.column));
                inputs.push(followed);
            }
            Ok(Transformed::yes(input.plan))
        })?;
        let scope = Scope { schema: &schema, inputs: &inputs, outer };
        let plan = self.rewrite_node(plan.data, &scope)?;

        let (plan, followed) = match plan {
            LogicalPlan::Projection(projection) => carry_through(projection, &scope)?,
            LogicalPlan::Aggregate(ref aggregate) => {
                let grouped = aggregate.group_expr.iter().flat_map(|expr| scope.find(expr));
                let followed = grouped.cloned().collect();
                (plan, followed)
            }
            LogicalPlan::SubqueryAlias(_)
            | LogicalPlan::Union(_)
            | LogicalPlan::Distinct(Distinct::All(_)) => {
                let plan = if matches!(plan, LogicalPlan::SubqueryAlias(_)) {
                    plan.recompute_schema()?
                } else {
                    plan
                };
                let output = plan.schema().columns();
                let renamed =
                    std::iter::zip(&inputs, by_position).filter_map(|(each, position)| {
                        let companion = each
                            .companion
                            .as_ref()
                            .and_then(|old| output.iter().find(|new| new.name == old.name));
                        Some(Followed {
                            column: output.get(position?)?.clone(),
                            companion: companion.cloned(),
                            origin: each.origin.clone(),
                        })
                    });
                let followed = renamed.collect();
                (plan, followed)
            }
            _ if keeps_rows_apart && !inputs.is_empty() => {
                let plan = self.follower.finish(plan.recompute_schema()?)?;
                let followed = inputs
                    .into_iter()
                    .filter(|each| plan.schema().has_column(&each.column))
                    .collect();
                (plan, followed)
            }
            _ => (plan, Vec::new()),
        };
        Ok(Accompanied { plan, columns, followed })
    }

    /// Drops the companions from a plan's output.
    pub(crate) fn part(&mut self, input: Accompanied<F::Origin>) -> Result<Accompanied<F::Origin>> {
        if input.plan.schema().fields().len() == input.columns.len() {
            return Ok(input);
        }
        self.project(input, |_| true)
    }

    /// Drops the companions of some columns.
    fn part_with(
        &mut self,
        input: Accompanied<F::Origin>,
        is_parted: impl Fn(&Column) -> bool,
    ) -> Result<Accompanied<F::Origin>> {
        if !input.followed.iter().any(|each| each.companion.is_some() && is_parted(&each.column)) {
            return Ok(input);
        }
        self.project(input, is_parted)
    }

    fn project(
        &mut self,
        input: Accompanied<F::Origin>,
        is_parted: impl Fn(&Column) -> bool,
    ) -> Result<Accompanied<F::Origin>> {
        let Accompanied { plan, columns, mut followed } = input;
        let mut exprs = Vec::new();
        for column in &columns {
            let plain = Expr::Column(column.clone());
            let mut value = plain.clone();
            for each in
                followed.iter_mut().filter(|each| each.column == *column && is_parted(column))
            {
                if let Some(companion) = each.companion.take() {
                    value = self.follower.part(value, Expr::Column(companion), &each.origin);
                }
            }
            exprs.push(if value == plain {
                plain
            } else {
                value.alias_qualified(column.relation.clone(), &column.name)
            });
        }
        exprs.extend(companions(&followed));
        let plan = LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(plan))?);
        Ok(Accompanied { plan, columns, followed })
    }

    fn start(
        &mut self,
        mut scan: TableScan,
        columns: Vec<Column>,
    ) -> Result<Accompanied<F::Origin>> {
        let starts = self.follower.start(&mut scan)?;
        if starts.is_empty() {
            return Ok(Accompanied {
                plan: LogicalPlan::TableScan(scan),
                columns,
                followed: Vec::new(),
            });
        }
        let scan = LogicalPlanBuilder::scan(scan.table_name, scan.source, None)?.build()?;
        let scanned = scan.schema().columns();
        let mut exprs = columns.iter().cloned().map(Expr::Column).collect_vec();
        let mut followed = Vec::new();
        for Start { column, companion, origin } in starts {
            self.companions += 1;
            let name = format!("{}#{}", scanned[companion].name, self.companions);
            exprs.push(Expr::Column(scanned[companion].clone()).alias(&name));
            followed.push(Followed {
                column: scanned[column].clone(),
                companion: Some(Column::new_unqualified(name)),
                origin,
            });
        }
        Ok(Accompanied {
            plan: LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(scan))?),
            columns,
            followed,
        })
    }

    fn rewrite_node(
        &mut self,
        mut plan: LogicalPlan,
        scope: &Scope<F::Origin>,
    ) -> Result<LogicalPlan> {
        // As a filter, the pairs of INTERSECT and EXCEPT are rewritten like any other equality.
        if let LogicalPlan::Join(join) = &mut plan
            && join
                .on
                .iter()
                .any(|(left, right)| !scope.find(left).is_empty() || !scope.find(right).is_empty())
        {
            let equal = |(left, right): (Expr, Expr)| match join.null_equality {
                NullEquality::NullEqualsNothing => left.eq(right),
                NullEquality::NullEqualsNull => {
                    binary_expr(left, Operator::IsNotDistinctFrom, right)
                }
            };
            join.filter = conjunction(
                std::mem::take(&mut join.on).into_iter().map(equal).chain(join.filter.take()),
            );
        }
        let names = NamePreserver::new(&plan);
        plan.map_expressions(|expr| {
            let name = names.save(&expr);
            let expr = expr.transform_up(|expr| self.rewrite_subquery(expr, scope))?.data;
            Ok(Transformed::yes(name.restore(self.follower.rewrite(expr, scope)?.data)))
        })
        .data()
    }

    fn rewrite_subquery(
        &mut self,
        expr: Expr,
        scope: &Scope<F::Origin>,
    ) -> Result<Transformed<Expr>> {
        let follow = |this: &mut Self, subquery: &Subquery| {
            let visible = [scope.inputs, scope.outer].concat();
            this.follow(LogicalPlan::clone(&subquery.subquery), &visible)
        };
        let replace = |old: Subquery, plan: LogicalPlan| Subquery {
            outer_ref_columns: plan.all_out_ref_exprs(),
            subquery: Arc::new(plan),
            ..old
        };
        let mut parted = |subquery: Subquery| -> Result<Subquery> {
            let followed = follow(self, &subquery)?;
            Ok(replace(subquery, self.part(followed)?.plan))
        };
        Ok(Transformed::yes(match expr {
            Expr::ScalarSubquery(subquery) => Expr::ScalarSubquery(parted(subquery)?),
            Expr::Exists(mut exists) => {
                exists.subquery = parted(exists.subquery)?;
                Expr::Exists(exists)
            }
            Expr::InSubquery(InSubquery { expr: value, subquery, negated }) => {
                let members = follow(self, &subquery)?;
                let (value, plan) = match &members.columns[..] {
                    [member] => {
                        let inner = Scope {
                            schema: members.plan.schema(),
                            inputs: &members.followed,
                            outer: &[],
                        };
                        let (value, member) = self.follower.membership(
                            *value,
                            scope,
                            Expr::Column(member.clone()),
                            &inner,
                        )?;
                        (
                            value,
                            LogicalPlan::Projection(Projection::try_new(
                                vec![member],
                                Arc::new(members.plan),
                            )?),
                        )
                    }
                    _ => (*value, self.part(members)?.plan),
                };
                Expr::InSubquery(InSubquery::new(Box::new(value), replace(subquery, plan), negated))
            }
            other => return Ok(Transformed::no(other)),
        }))
    }
}

fn companions<T>(followed: &[Followed<T>]) -> impl Iterator<Item = Expr> {
    followed.iter().filter_map(|each| each.companion.clone()).unique().map(Expr::Column)
}

/// Adds to a projection the companions of the columns that it passes on.
fn carry_through<T: Clone>(
    projection: Projection,
    scope: &Scope<T>,
) -> Result<(LogicalPlan, Vec<Followed<T>>)> {
    let mut followed = Vec::new();
    for (expr, column) in std::iter::zip(&projection.expr, projection.schema.columns()) {
        if expr.contains_outer() {
            continue;
        }
        followed.extend(
            scope
                .find(expr)
                .into_iter()
                .map(|each| Followed { column: column.clone(), ..each.clone() }),
        );
    }
    if followed.is_empty() {
        return Ok((LogicalPlan::Projection(projection), followed));
    }
    let exprs = projection.expr.into_iter().chain(companions(&followed)).collect();
    Ok((LogicalPlan::Projection(Projection::try_new(exprs, projection.input)?), followed))
}

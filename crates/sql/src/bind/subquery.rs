//! Subqueries in expressions.

use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion::common::Spans;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, Operator, Subquery, lit};
use datafusion::sql::sqlparser::ast;

use super::Binder;
use super::decorrelate::is_correlated;
use super::scope::{Frame, Rows, filter, project};
use crate::Result;
use crate::closure::share;
use crate::error::{ensure, refuse, unsupported};
use crate::operators::{compare, equatable, row, row_values};
use crate::typed::Typed;
use crate::types::Type;

fn subquery(plan: LogicalPlan) -> Subquery {
    Subquery {
        outer_ref_columns: plan.all_out_ref_exprs(),
        subquery: Arc::new(plan),
        spans: Spans::new(),
    }
}

impl<'a> Binder<'a> {
    fn inner_query(&mut self, query: &'a ast::Query) -> Result<Rows> {
        self.joins.spend(1, "joins")?;
        let rows = self.in_frame(Frame::Subquery, |binder| binder.query(query))?;
        // DataFusion would compute such a window over the rows for every outer row together.
        let is_correlated_window =
            |node: &LogicalPlan| Ok(matches!(node, LogicalPlan::Window(_)) && is_correlated(node));
        refuse(&[(
            rows.plan.exists(is_correlated_window)?,
            "a subquery that uses outer columns beneath a window function",
        )])?;
        Ok(rows)
    }

    /// The plan of a subquery and its value, which is a row if it has several columns.
    fn inner_value(&mut self, query: &'a ast::Query) -> Result<(LogicalPlan, Typed)> {
        let Rows { plan, fields } = self.inner_query(query)?;
        let value = match &fields[..] {
            [only] => only.value(),
            _ => row(fields.iter().map(|field| field.value()).collect())?,
        };
        Ok((plan, value))
    }

    fn single_column(&mut self, plan: LogicalPlan, value: Expr) -> Result<Subquery> {
        let is_ready = value.try_as_col().is_some()
            && matches!(plan, LogicalPlan::Projection(_))
            && plan.schema().fields().len() == 1;
        Ok(subquery(if is_ready {
            plan
        } else {
            project(plan, vec![value.alias(self.new_column("value").name)])?
        }))
    }

    pub(super) fn exists(&mut self, query: &'a ast::Query, negated: bool) -> Result<Typed> {
        Ok(Typed::boolean(Expr::Exists(Exists::new(
            subquery(self.inner_query(query)?.plan),
            negated,
        ))))
    }

    pub(super) fn scalar_subquery(&mut self, query: &'a ast::Query) -> Result<Typed> {
        let (plan, value) = self.inner_value(query)?;
        Ok(Typed::new(Expr::ScalarSubquery(self.single_column(plan, value.expr)?), value.ty))
    }

    pub(super) fn in_subquery(
        &mut self,
        value: &'a ast::Expr,
        query: &'a ast::Query,
        negated: bool,
    ) -> Result<Typed> {
        let value = self.expression(value)?;
        let (mut plan, member) = self.inner_value(query)?;
        // DataFusion takes two rows with NULL fields to be equal, where SQL does not know.
        if matches!(value.ty, Type::Row(_)) {
            let found =
                Typed::boolean(self.row_in(value.clone(), plan.clone(), member.clone(), false)?);
            let possible = self.row_in(value, plan, member, true)?;
            let unknown =
                Typed::null(Type::Boolean)?.when(possible, Some(Typed::boolean(lit(false))));
            let verdict = Typed::boolean(lit(true)).when(found.expr, Some(unknown)).expr;
            return Ok(Typed::boolean(if negated { !verdict } else { verdict }));
        }
        let mut pair = equatable(vec![value, member], "IN")?;
        if pair[1].ty.is_float() {
            let infinity = Typed::literal(&f64::INFINITY.into(), pair[1].ty.clone())?.expr;
            // DataFusion would match NaN with NaN.
            plan = filter(plan, pair[1].expr.clone().lt_eq(infinity).is_not_false())?;
        }
        let member = self.single_column(plan, pair.remove(1).expr)?;
        Ok(Typed::boolean(Expr::InSubquery(InSubquery::new(
            Box::new(pair.remove(0).expr),
            member,
            negated,
        ))))
    }

    /// `value IN (query)` where only its being true matters, as in WHERE.
    pub(super) fn in_subquery_filter(
        &mut self,
        value: &'a ast::Expr,
        query: &'a ast::Query,
    ) -> Result<Expr> {
        let value = self.expression(value)?;
        let (plan, member) = self.inner_value(query)?;
        self.row_in(value, plan, member, false)
    }

    /// Whether a row of `plan` equals `value` or, with `or_unknown`, might.
    fn row_in(
        &mut self,
        value: Typed,
        plan: LogicalPlan,
        member: Typed,
        or_unknown: bool,
    ) -> Result<Expr> {
        let (values, members) = (self.as_outer(value)?, row_values(member)?);
        ensure!(
            values.len() == members.len(),
            "the subquery of IN must have {} columns",
            values.len()
        );
        let mut all = lit(true);
        for (value, member) in values.into_iter().zip(members) {
            let equal = compare(Operator::Eq, value, member)?.expr;
            all = all.and(if or_unknown { equal.is_not_false() } else { equal });
        }
        Ok(Expr::Exists(Exists::new(subquery(filter(plan, all)?), false)))
    }

    /// `value op ANY (query)`, or ALL, decided from the extremes of the subquery.
    pub(super) fn quantified(
        &mut self,
        value: &'a ast::Expr,
        operator: Operator,
        set: &'a ast::Expr,
        is_all: bool,
    ) -> Result<Typed> {
        let ast::Expr::Subquery(query) = set else {
            return Err(unsupported!("ANY or ALL of anything but a subquery"));
        };
        // `a op ALL s` is `NOT (a opposite ANY s)`.
        let operator = if is_all { operator.negate().unwrap_or(operator) } else { operator };
        if operator == Operator::Eq {
            return self.in_subquery(value, query, is_all);
        }
        let value = self.expression(value)?;
        let mut summary = |summarise: &dyn Fn(Expr) -> Expr, ty: Option<Type>| -> Result<Typed> {
            let (plan, member) = self.inner_value(query)?;
            ensure!(
                !member.ty.is_nested(),
                "ANY and ALL cannot compare values of type {}",
                member.ty
            );
            let column = self.new_column("summary");
            let calls = vec![summarise(member.expr).alias(&column.name)];
            let plan =
                LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(plan), Vec::new(), calls)?);
            let plan = project(plan, vec![column.into()])?;
            Ok(Typed::new(Expr::ScalarSubquery(subquery(plan)), ty.unwrap_or(member.ty)))
        };
        let facts = vec![
            value,
            summary(&|member| min_udaf().call(vec![member]), None)?,
            summary(&|member| max_udaf().call(vec![member]), None)?,
            summary(&|_| count_udaf().call(vec![lit(1_i64)]), Some(Type::BigInt))?,
            summary(&|member| count_udaf().call(vec![member]), Some(Type::BigInt))?,
        ];
        share(facts, |facts| {
            let [value, least, most, rows, known] =
                [0, 1, 2, 3, 4].map(|index| facts[index].clone());
            let some = compare(operator, value.clone(), least)?
                .expr
                .or(compare(operator, value, most)?.expr);
            let unknown = Typed::null(Type::Boolean)?.expr;
            let any = rows
                .expr
                .clone()
                .gt(lit(0_i64))
                .and(some.or(known.expr.lt(rows.expr).and(unknown)));
            Ok(Typed::boolean(if is_all { !any } else { any }))
        })
    }

    /// The fields of `row` as a subquery sees them.
    fn as_outer(&self, row: Typed) -> Result<Vec<Typed>> {
        let fields = self
            .frames
            .iter()
            .flat_map(|frame| if let Frame::Columns(fields) = frame { &fields[..] } else { &[] });
        let outer = |expr: Expr| {
            let Expr::Column(column) = expr else {
                return Ok(Transformed::no(expr));
            };
            let field = fields.clone().find(|field| field.column == column);
            let ty = &field
                .ok_or_else(|| unsupported!("an aggregate in a row before IN (SELECT ...)"))?
                .ty;
            Ok(Transformed::yes(Expr::OuterReferenceColumn(
                Arc::new(Field::new(&column.name, ty.to_arrow(), true)),
                column,
            )))
        };
        row_values(row)?
            .into_iter()
            .map(|value| Ok(Typed::new(value.expr.transform_up(outer)?.data, value.ty)))
            .collect()
    }
}

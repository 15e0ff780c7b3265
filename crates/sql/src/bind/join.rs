//! Joins.

use std::sync::Arc;

use datafusion::common::{JoinConstraint, JoinType, NullEquality, TableReference};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, Join, LogicalPlan, LogicalPlanBuilder, Operator, lit};
use datafusion::sql::sqlparser::ast::{self, Ident, JoinOperator, TableFactor, TableWithJoins};

use super::scope::{Field, Frame, Rows, Visibility, extend, filter, find_field};
use super::subquery::subquery;
use super::{Binder, name_parts};
use crate::Result;
use crate::cast::coerce;
use crate::error::{ensure, excerpt, invalid, refuse, unsupported};
use crate::functions::call;
use crate::operators::compare;
use crate::types::Type;

/// What a join matches rows by.
#[derive(Clone, Copy)]
enum Condition<'a> {
    Always,
    On(&'a ast::Expr),
    Using(&'a [ast::ObjectName]),
    Natural,
}

impl<'a> Binder<'a> {
    pub(super) fn from(&mut self, items: &'a [TableWithJoins]) -> Result<Rows> {
        let mut left: Option<Rows> = None;
        for TableWithJoins { relation, joins } in items {
            // A comma binds less tightly than JOIN, but a lateral relation needs what is left of the comma.
            let mut rows = match left.take_if(|_| is_lateral(relation) || joins.iter().any(|join| is_lateral(&join.relation))) {
                Some(left) => {
                    let keeps_right = |join| matches!(join_kind(join), Ok((JoinType::Right | JoinType::Full, _)));
                    refuse(&[(joins.iter().any(keeps_right), "a RIGHT or FULL JOIN between a comma and UNNEST or LATERAL")])?;
                    self.join(left, relation, JoinType::Inner, Condition::Always)?
                }
                None => self.relation(relation)?,
            };
            for join in joins {
                let (kind, condition) = join_kind(join)?;
                rows = self.join(rows, &join.relation, kind, condition)?;
            }
            left = Some(match left {
                Some(left) => self.join_rows(left, rows, JoinType::Inner, Condition::Always)?,
                None => rows,
            });
        }
        left.map_or_else(Self::one_row, Ok)
    }

    fn join(&mut self, left: Rows, right: &'a TableFactor, kind: JoinType, condition: Condition<'a>) -> Result<Rows> {
        if !is_lateral(right) {
            let right = self.relation(right)?;
            return self.join_rows(left, right, kind, condition);
        }
        let around = Frame::Columns(left.fields.clone());
        let mut alone = self.in_frame(around, |binder| binder.in_frame(Frame::Subquery, |binder| binder.relation(right)))?;
        let correlated = subquery(alone.plan.clone());
        let uses_left = correlated.outer_ref_columns.iter().any(|outer| {
            matches!(outer, Expr::OuterReferenceColumn(_, column) if left.plan.schema().has_column(column))
        });
        if !uses_left {
            return self.join_rows(left, alone, kind, condition);
        }
        let on = match (kind, condition) {
            (JoinType::Inner | JoinType::Left, Condition::Always) => None,
            (JoinType::Inner | JoinType::Left, Condition::On(on)) => Some(on),
            _ => return Err(unsupported!("this kind of join to an UNNEST or LATERAL that uses its left side")),
        };
        let is_unconditional = on.is_none_or(is_true);
        let rows = if matches!(right, TableFactor::UNNEST { .. }) {
            refuse(&[(kind == JoinType::Left && !is_unconditional, "LEFT JOIN UNNEST with a condition other than ON TRUE")])?;
            self.joins.spend(1, "joins")?;
            self.unnest(left, right, kind == JoinType::Left)?
        } else if let Some(computed) = self.lateral_columns(&left, right)?.filter(|_| kind == JoinType::Inner || is_unconditional) {
            computed
        } else {
            let alias = TableReference::bare(self.new_column("lateral").name);
            alone.plan = LogicalPlanBuilder::new(LogicalPlan::Subquery(correlated)).alias(alias)?.build()?;
            alone.fields.iter_mut().zip(alone.plan.schema().columns()).for_each(|(field, column)| field.column = column);
            return self.join_rows(left, alone, kind, condition);
        };
        let Some(on) = on.filter(|_| !is_unconditional) else { return Ok(rows) };
        let predicate = self.in_frame(Frame::Columns(rows.fields.clone()), |binder| binder.filter_condition(on, "ON"))?;
        Ok(Rows { plan: filter(rows.plan, predicate)?, fields: rows.fields })
    }

    /// `LATERAL (SELECT ...)` without FROM only adds columns.
    fn lateral_columns(&mut self, left: &Rows, right: &'a TableFactor) -> Result<Option<Rows>> {
        let TableFactor::Derived { subquery, alias, sample: None, .. } = right else { return Ok(None) };
        let ast::Query { with: None, limit_clause: None, fetch: None, body, .. } = &**subquery else { return Ok(None) };
        let ast::SetExpr::Select(select) = &**body else { return Ok(None) };
        if !select.from.is_empty() || select.selection.is_some() || select.having.is_some() {
            return Ok(None);
        }
        let outputs = self.in_frame(Frame::Columns(left.fields.clone()), |binder| binder.select_list(&select.projection, &[]))?;
        let (mut fields, mut computed) = (Vec::new(), Vec::new());
        for (name, value) in outputs {
            let column = self.new_column(name.as_deref().unwrap_or("column"));
            computed.push(value.expr.alias(&column.name));
            fields.push(Field::new(name, column, value.ty));
        }
        let mut rows = Rows { plan: extend(left.plan.clone(), computed)?, fields }.aliased(alias.as_ref())?;
        rows.fields.splice(0..0, left.fields.iter().cloned());
        Ok(Some(rows))
    }

    fn join_rows(&mut self, left: Rows, right: Rows, kind: JoinType, condition: Condition<'a>) -> Result<Rows> {
        self.joins.spend(1, "joins")?;
        let shared = match condition {
            Condition::Using(names) => names.iter().map(using_name).collect::<Result<_>>()?,
            Condition::Natural => natural_names(&left.fields, &right.fields)?,
            Condition::Always | Condition::On(_) => Vec::new(),
        };
        let left_width = left.fields.len();
        let mut fields = [left.fields, right.fields].concat();
        let (mut predicates, mut merged, mut computed) = (Vec::new(), Vec::new(), Vec::new());
        for name in &shared {
            let (left, right) = fields.split_at_mut(left_width);
            let (left, right) = (take_using_field(left, name)?, take_using_field(right, name)?);
            predicates.push(compare(Operator::Eq, left.value(), right.value())?.expr);
            let value = match kind {
                JoinType::Full => call("coalesce", [left.value(), right.value()])?,
                JoinType::Right => right.value(),
                _ => left.value(),
            };
            let value = match left.ty.common(&right.ty) {
                Some(common) if value.ty != Type::Unknown => coerce(value, &common)?,
                _ => value,
            };
            let column = value.expr.try_as_col().cloned().unwrap_or_else(|| {
                let column = self.new_column(&name.value);
                computed.push(value.expr.alias(&column.name));
                column
            });
            merged.push(Field { visibility: left.visibility, ..Field::new(left.name, column, value.ty) });
        }
        if let Condition::On(on) = condition {
            predicates.push(self.in_frame(Frame::Columns(fields.clone()), |binder| binder.filter_condition(on, "ON"))?);
        }
        let predicate = conjunction(predicates).or_else(|| (kind != JoinType::Inner).then(|| lit(true)));
        let (left, right) = (Arc::new(left.plan), Arc::new(right.plan));
        let join = Join::try_new(left, right, Vec::new(), predicate, kind, JoinConstraint::On, NullEquality::NullEqualsNothing, false)?;
        merged.append(&mut fields);
        Ok(Rows { plan: extend(LogicalPlan::Join(join), computed)?, fields: merged })
    }
}

fn is_lateral(factor: &TableFactor) -> bool {
    matches!(factor, TableFactor::UNNEST { .. } | TableFactor::Derived { lateral: true, .. })
}

/// `TRUE` or `1 = 1`.
fn is_true(on: &ast::Expr) -> bool {
    match on {
        ast::Expr::Nested(inner) => is_true(inner),
        ast::Expr::Value(value) => value.value == ast::Value::Boolean(true),
        ast::Expr::BinaryOp { left, op: ast::BinaryOperator::Eq, right } => {
            left == right && matches!(&**left, ast::Expr::Value(value) if matches!(value.value, ast::Value::Number(..)))
        }
        _ => false,
    }
}

fn join_kind(join: &ast::Join) -> Result<(JoinType, Condition<'_>)> {
    let (kind, constraint) = match &join.join_operator {
        _ if join.global => return Err(unsupported!("GLOBAL JOIN")),
        JoinOperator::CrossJoin(ast::JoinConstraint::None) => return Ok((JoinType::Inner, Condition::Always)),
        JoinOperator::Join(constraint) | JoinOperator::Inner(constraint) => (JoinType::Inner, constraint),
        JoinOperator::Left(constraint) | JoinOperator::LeftOuter(constraint) => (JoinType::Left, constraint),
        JoinOperator::Right(constraint) | JoinOperator::RightOuter(constraint) => (JoinType::Right, constraint),
        JoinOperator::FullOuter(constraint) => (JoinType::Full, constraint),
        _ => return Err(unsupported!("{}", excerpt(join.to_string().trim()))),
    };
    let condition = match constraint {
        ast::JoinConstraint::On(on) => Condition::On(on),
        ast::JoinConstraint::Using(names) => Condition::Using(names),
        ast::JoinConstraint::Natural => Condition::Natural,
        ast::JoinConstraint::None => return Err(invalid!("a JOIN needs ON or USING: write CROSS JOIN for every pair of rows")),
    };
    Ok((kind, condition))
}

fn using_name(name: &ast::ObjectName) -> Result<Ident> {
    let mut parts = name_parts(name)?;
    ensure!(parts.len() == 1, "USING takes plain column names, not {name}");
    Ok(parts.remove(0))
}

fn natural_names(left: &[Field], right: &[Field]) -> Result<Vec<Ident>> {
    let is_visible = |field: &Field| field.visibility == Visibility::Visible;
    let mut names = Vec::new();
    for name in left.iter().filter(|field| is_visible(field)).filter_map(|field| field.name.as_deref().map(Ident::new)) {
        if find_field(right, &[], &name)?.is_some_and(is_visible) {
            names.push(name);
        }
    }
    Ok(names)
}

/// One side's field for a USING column, which a plain name no longer reaches afterwards.
fn take_using_field(side: &mut [Field], name: &Ident) -> Result<Field> {
    let found = find_field(side, &[], name)?.cloned().ok_or_else(|| crate::Error::UnknownColumn {
        name: name.value.clone(),
        message: format!("column {name} of USING is missing from one side of the join"),
    })?;
    let is_found = |field: &&mut Field| field.column == found.column && field.name == found.name;
    side.iter_mut().filter(is_found).for_each(|field| field.visibility = Visibility::Qualified);
    Ok(found)
}

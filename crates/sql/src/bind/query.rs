//! A whole query: its body, then ORDER BY, OFFSET and LIMIT.

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::functions_window::rank::rank_udwf;
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, Sort, SortExpr, Values, lit,
};
use datafusion::sql::sqlparser::ast::{
    self, LimitClause, OrderByExpr, OrderByKind, OrderBySort, SetExpr,
};
use itertools::Itertools;

use super::Binder;
use super::scope::{Field, Frame, Rows, filter, project};
use super::window::{WindowSpec, add_windows};
use crate::Result;
use crate::cast::coerce;
use crate::error::{ensure, invalid, refuse, unsupported};
use crate::operators::row_values;
use crate::typed::Typed;
use crate::types::Type;

/// Rows whose plan may have further columns, to sort by.
pub(super) struct Unsorted {
    pub rows: Rows,
    pub order: Vec<SortExpr>,
}

impl<'a> Binder<'a> {
    /// The plan has exactly the columns of the fields, in order.
    pub(super) fn query(&mut self, query: &'a ast::Query) -> Result<Rows> {
        let ast::Query {
            with,
            body,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        refuse(&[
            (!locks.is_empty() || for_clause.is_some(), "FOR after a query"),
            (
                settings.is_some() || format_clause.is_some() || !pipe_operators.is_empty(),
                "this clause",
            ),
        ])?;
        let order_by = match order_by {
            None => &[][..],
            Some(ast::OrderBy { kind: OrderByKind::Expressions(keys), interpolate: None }) => keys,
            Some(other) => return Err(unsupported!("{other}")),
        };
        let (declared, around) = (self.with_queries.len(), self.collected.take());
        self.declare(with.as_ref())?;
        let unsorted = self.nested(|binder| match body.as_ref() {
            SetExpr::Select(select) => binder.select(select, order_by),
            body => binder.ordered_body(body, order_by),
        })?;
        let rows = self.sort_and_limit(unsorted, limit_clause.as_ref(), fetch.as_ref())?;
        self.with_queries.truncate(declared);
        self.collected = around;
        Ok(rows)
    }

    pub(super) fn body(&mut self, body: &'a SetExpr) -> Result<Rows> {
        match body {
            SetExpr::Select(select) => Ok(self.select(select, &[])?.rows),
            SetExpr::Query(query) => self.query(query),
            SetExpr::SetOperation { .. } => self.nested(|binder| binder.set_operation(body)),
            SetExpr::Values(values) => self.values(values),
            SetExpr::Table(table) => {
                let name = table
                    .schema_name
                    .iter()
                    .chain(&table.table_name)
                    .map(ast::Ident::new)
                    .collect();
                let rows = self.table(name)?;
                self.uses_wildcard = true;
                let visible = rows
                    .fields
                    .iter()
                    .filter(|field| field.visibility == super::scope::Visibility::Visible);
                self.output(
                    rows.plan,
                    visible.map(|field| (field.name.clone(), field.value())).collect(),
                )
            }
            _ => Err(unsupported!("a write inside a query")),
        }
    }

    fn ordered_body(&mut self, body: &'a SetExpr, order_by: &'a [OrderByExpr]) -> Result<Unsorted> {
        let rows = self.body(body)?;
        if order_by.is_empty() {
            return Ok(Unsorted { rows, order: Vec::new() });
        }
        let outputs =
            rows.fields.iter().map(|field| (field.name.clone(), field.value())).collect_vec();
        let order = self.order_by(order_by, &outputs)?;
        self.output_for_sorting(rows.plan, outputs, order)
    }

    /// Sort keys that may name a column of the select list, or give its position.
    pub(super) fn order_by(
        &mut self,
        keys: &'a [OrderByExpr],
        outputs: &[(Option<String>, Typed)],
    ) -> Result<Vec<SortExpr>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let named = outputs.iter().filter_map(|(name, value)| Some((name.clone()?, value.clone())));
        self.in_frame(Frame::Outputs(named.collect()), |binder| {
            keys.iter()
                .map(|key| sort_key(key, binder.output_or_expression(&key.expr, outputs)?))
                .collect()
        })
    }

    /// The column of the select list at a position, or any other expression.
    pub(super) fn output_or_expression(
        &mut self,
        key: &'a ast::Expr,
        outputs: &[(Option<String>, Typed)],
    ) -> Result<Typed> {
        if let ast::Expr::Value(value) = key
            && let ast::Value::Number(digits, _) = &value.value
            && let Ok(position) = digits.parse::<usize>()
        {
            let output = outputs.get(position.wrapping_sub(1));
            return Ok(output
                .ok_or_else(|| invalid!("position {position} is not in the select list"))?
                .1
                .clone());
        }
        self.expression(key)
    }

    fn sort_and_limit(
        &mut self,
        unsorted: Unsorted,
        limit: Option<&'a LimitClause>,
        fetch: Option<&'a ast::Fetch>,
    ) -> Result<Rows> {
        let Unsorted { rows: Rows { mut plan, fields }, order } = unsorted;
        let (mut count, offset) = match limit {
            None => (None, None),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) if limit_by.is_empty() => (
                self.row_count(limit.as_ref())?,
                self.row_count(offset.as_ref().map(|offset| &offset.value))?,
            ),
            Some(other) => return Err(unsupported!("{other}")),
        };
        let offset = offset.unwrap_or(0);
        if let Some(ast::Fetch { with_ties, percent, quantity }) = fetch {
            refuse(&[
                (*percent, "FETCH with PERCENT"),
                (count.is_some(), "FETCH together with LIMIT"),
            ])?;
            count = self.row_count(quantity.as_ref())?.or(Some(1));
            if *with_ties {
                ensure!(!order.is_empty(), "FETCH WITH TIES needs an ORDER BY");
                let rank = self.new_column("rank");
                let window = WindowSpec::ordered(Vec::new(), order.clone())
                    .call(rank_udwf().into(), Vec::new());
                plan = add_windows(plan, vec![(window, rank.clone())])?;
                let last = offset.saturating_add(count.take().unwrap_or(1));
                plan = filter(plan, Expr::Column(rank).lt_eq(lit(last as u64)))?;
            }
        }
        if !order.is_empty() {
            plan = LogicalPlan::Sort(Sort { expr: order, input: Arc::new(plan), fetch: None });
        }
        if count.is_some() || offset > 0 {
            plan = LogicalPlanBuilder::new(plan).limit(offset, count)?.build()?;
        }
        if plan.schema().fields().len() > fields.len() {
            plan = project(plan, fields.iter().map(|field| field.value().expr).collect())?;
        }
        Ok(Rows { plan, fields })
    }

    fn row_count(&mut self, count: Option<&'a ast::Expr>) -> Result<Option<usize>> {
        // Far more rows than any table has, and small enough for DataFusion to add two of them.
        const ALL_ROWS: usize = 1 << 60;
        let Some(count) = count else { return Ok(None) };
        let value = self.expression(count)?;
        if matches!(value.expr, Expr::Placeholder(_)) {
            self.note_row_count_parameter(&value);
            return Ok(None);
        }
        let rows = value.constant_integer().and_then(|rows| usize::try_from(rows).ok());
        let rows = rows
            .ok_or_else(|| invalid!("a row count must be a whole number from 0 up, not {count}"))?;
        Ok(Some(rows.min(ALL_ROWS)))
    }

    fn values(&mut self, values: &'a ast::Values) -> Result<Rows> {
        let mut rows = Vec::with_capacity(values.rows.len());
        for row in &values.rows {
            rows.push(match &row[..] {
                [only] if !values.explicit_row => row_values(self.expression(only)?)?,
                items => self.expressions(items)?,
            });
        }
        let width = rows.first().map_or(0, Vec::len);
        ensure!(
            width > 0 && rows.iter().all(|row| row.len() == width),
            "the rows of VALUES differ in length"
        );
        let mut fields = Vec::new();
        for index in 0..width {
            let ty = Type::common_of(rows.iter().map(|row| &row[index].ty), "a column of VALUES")?;
            fields.push(Field::new(None, self.new_column("column"), ty));
        }
        let coerced = |row: Vec<Typed>| {
            row.into_iter()
                .zip(&fields)
                .map(|(value, field)| Ok(coerce(value, &field.ty)?.expr))
                .collect()
        };
        let values: Vec<Vec<Expr>> = rows.into_iter().map(coerced).collect::<Result<_>>()?;
        if values
            .iter()
            .flatten()
            .all(|value| matches!(value, Expr::Literal(..) | Expr::Placeholder(_)))
        {
            let stored = |field: &Field| {
                arrow::datatypes::Field::new(&field.column.name, field.ty.to_arrow(), true)
            };
            let schema = DFSchema::from_unqualified_fields(
                fields.iter().map(stored).collect(),
                std::collections::HashMap::<String, String>::new(),
            )?;
            return Ok(Rows {
                plan: LogicalPlan::Values(Values { schema: Arc::new(schema), values }),
                fields,
            });
        }
        self.computed_values(values, fields)
    }

    /// DataFusion evaluates VALUES while planning, where it has no subqueries. So each row of this
    /// is picked out by its number.
    fn computed_values(&mut self, values: Vec<Vec<Expr>>, fields: Vec<Field>) -> Result<Rows> {
        let number = self.new_column("row");
        let numbers = LogicalPlanBuilder::values(
            (0..values.len() as i64).map(|row| vec![lit(row)]).collect(),
        )?;
        let first = Expr::Column(numbers.schema().columns().remove(0));
        let plan = project(numbers.build()?, vec![first.alias(&number.name)])?;
        let column = |(index, field): (usize, &Field)| {
            let branch = |(row, values): (usize, &Vec<Expr>)| {
                (Box::new(lit(row as i64)), Box::new(values[index].clone()))
            };
            let operand = Some(Box::new(Expr::Column(number.clone())));
            let branches = values.iter().enumerate().map(branch).collect();
            Expr::Case(datafusion::logical_expr::Case::new(operand, branches, None))
                .alias(&field.column.name)
        };
        Ok(Rows { plan: project(plan, fields.iter().enumerate().map(column).collect())?, fields })
    }
}

/// NULLs come last in either direction, unless the key says otherwise.
pub(super) fn sort_key(key: &OrderByExpr, value: Typed) -> Result<SortExpr> {
    let OrderByExpr { options: ast::OrderByOptions { sort, nulls_first }, with_fill, expr: _ } =
        key;
    refuse(&[
        (with_fill.is_some(), "WITH FILL"),
        (matches!(sort, Some(OrderBySort::Using(_))), "ORDER BY with USING"),
    ])?;
    ensure!(value.ty.is_orderable(), "cannot sort by a value of type {}", value.ty);
    Ok(SortExpr::new(value.expr, *sort != Some(OrderBySort::Desc), nulls_first.unwrap_or(false)))
}

//! Parameters of writes, and running a driver's batch of single-row inserts as one statement.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::datasource::MemTable;
use datafusion::sql::sqlparser::ast::{Expr, Ident, SetExpr, Value, visit_expressions_mut};

use super::lower::{Lowered, input_query};
use crate::error::{Result, bail};
use crate::resolver::Reading;
use crate::statement::Change;

/// The position, from 0, of the parameter that an expression consists of.
pub(super) fn bare_parameter(expr: &Expr) -> Option<usize> {
    let Expr::Value(value) = expr else {
        return None;
    };
    let Value::Placeholder(name) = &value.value else {
        return None;
    };
    name.strip_prefix('$')?.parse::<usize>().ok()?.checked_sub(1)
}

/// `INSERT ... VALUES (?, ...)` as an insert from a table of the parameters.
pub(super) fn as_one_insert(
    change: &Change,
    lowered: &Lowered,
    parameters: &RecordBatch,
) -> Result<Option<(Lowered, Reading)>> {
    let Change::Insert(insert) = change else {
        return Ok(None);
    };
    let source = &insert.source;
    let SetExpr::Values(values) = &*source.body else {
        return Ok(None);
    };
    let ([row], None, None, None, false) =
        (&values.rows[..], &source.with, &source.limit_clause, &source.fetch, lowered.is_merge)
    else {
        return Ok(None);
    };
    let mut items = row.to_vec();
    let mut needed = 0;
    let has_subquery = visit_expressions_mut(&mut items, |expr| {
        if let Some(position) = bare_parameter(expr) {
            needed = needed.max(position + 1);
            if let Some(field) = parameters.schema_ref().fields().get(position) {
                *expr = Expr::Identifier(Ident::with_quote('"', field.name()));
            }
        }
        // Each row's subquery must see the rows before it.
        match expr {
            Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. } => {
                ControlFlow::Break(())
            }
            _ => ControlFlow::Continue(()),
        }
    });
    if has_subquery.is_break() {
        return Ok(None);
    }
    if needed != parameters.num_columns() {
        bail!(
            InvalidArgument,
            "the statement has {needed} parameters, and {} were bound",
            parameters.num_columns()
        );
    }
    let input = MemTable::try_new(parameters.schema(), vec![vec![parameters.clone()]])?;
    let lowered = Lowered { query: input_query(items)?, ..lowered.clone() };
    Ok(Some((lowered, Reading { input: Some(Arc::new(input)), ..Reading::default() })))
}

//! Plans a lowered statement's query, with each value converted for its column.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Projection, cast, lit, when};
use itertools::Itertools;

use super::Destination;
use super::lower::{IDENTITY_COLUMNS, Lowered, check_count};
use super::rows::{BranchLayout, Layout, Value};
use crate::catalog::table::{Table, is_key_type};
use crate::error::{Result, bail};
use crate::lineage::stored_values::{self, Copied, has_json, is_copied_as_stored, lossless};
use crate::query::Bound;
use crate::resolver::Reading;
use crate::run::Run;
use crate::table::SetTable;
use crate::wire;

#[derive(Debug)]
pub(super) struct ChangePlan {
    pub(super) bound: Bound,
    pub(super) layout: Layout,
    /// The statement reads its target for more than the rows to change.
    pub(super) is_read_elsewhere: bool,
}

impl ChangePlan {
    pub(super) async fn new(
        run: &Run,
        destination: &Destination,
        lowered: &Lowered,
        reading: Reading,
    ) -> Result<Self> {
        let table = &destination.table;
        let mut bound = run.bind(&lowered.query, Reading { is_copy: true, ..reading }).await?;
        let first_value = if lowered.reads_target { IDENTITY_COLUMNS } else { 0 };
        check_count(
            &table.name,
            lowered.branches.iter().map(|branch| branch.columns.len()).sum(),
            bound.names.len() - first_value,
        )?;
        for &(column, parameter) in &lowered.from_client {
            if let Some(inferred) =
                parameter.and_then(|parameter| bound.parameter_types.get_mut(parameter))
            {
                inferred.clone_from(&table.column(column).data_type);
            }
        }
        let is_read_elsewhere = scans_of(&bound.plan, table)? > usize::from(lowered.reads_target);

        let (plan, copied) = stored_values::follow(bound.plan)?;
        let mut copied = copied.into_iter();
        let mut exprs =
            copied.by_ref().take(first_value).map(|each| Expr::Column(each.value)).collect_vec();
        let selector = exprs.first().cloned().filter(|_| lowered.is_merge);
        let mut branches = Vec::new();
        for (number, branch) in (0_i32..).zip(&lowered.branches) {
            // Converting can fail, so it is done only for the branch's own rows.
            let guarded = |expr: Expr| match &selector {
                Some(selector) => when(selector.clone().eq(lit(number)), expr).end(),
                None => Ok(expr),
            };
            let mut values = Vec::new();
            for (&column, Copied { value, stored }) in
                std::iter::zip(&branch.columns, copied.by_ref())
            {
                let (mut value, stored) = (Expr::Column(value), stored.map(Expr::Column));
                let from = value.get_type(plan.schema())?;
                let is_as_stored = stored.is_some()
                    && from == table.column(column).data_type
                    && is_copied_as_stored(&from)
                    && column != table.key
                    && Some(column) != table.primary_key;
                values.push(Value { column, position: exprs.len(), is_as_stored });
                exprs.push(match stored {
                    // A misfit that reads as NULL is copied as NULL.
                    Some(stored) if is_as_stored => when(value.is_not_null(), stored).end()?,
                    stored => {
                        if let Some(stored) = stored.filter(|_| has_json(&from)) {
                            value = lossless(value, stored);
                        }
                        let is_from_client =
                            lowered.from_client.iter().any(|(each, _)| *each == column);
                        converted(guarded(value)?, &from, table, column, is_from_client)?
                    }
                });
            }
            branches.push(BranchLayout { operation: branch.operation, values });
        }
        let exprs = exprs
            .into_iter()
            .enumerate()
            .map(|(position, expr)| expr.alias(format!("change#{position}")));
        bound.plan = LogicalPlan::Projection(Projection::try_new(exprs.collect(), Arc::new(plan))?);
        let layout = Layout::new(destination, branches, lowered.reads_target)?;
        Ok(Self { bound, layout, is_read_elsewhere })
    }
}

fn converted(
    value: Expr,
    from: &DataType,
    table: &Table,
    position: usize,
    is_from_client: bool,
) -> Result<Expr> {
    let column = table.column(position);
    let to = &column.data_type;
    if position == table.key && !table.key_type_known && !from.is_null() {
        if !is_key_type(from) && *from != DataType::LargeUtf8 {
            bail!(
                InvalidArgument,
                "a key is an integer, a varchar or a varbinary, not {}",
                aeroflight_sql::types::name(from)
            );
        }
        return Ok(value);
    }
    assigned(value, from, to, is_from_client)
        .map_err(|cause| cause.within(format_args!("table {}, column {}", table.name, column.name)))
}

/// Converts a value as INSERT does. A client's text may also stand for json, a date and the like.
pub(crate) fn assigned(
    value: Expr,
    from: &DataType,
    to: &DataType,
    is_from_client: bool,
) -> Result<Expr> {
    if is_from_client && from != to && wire::incoming_type(to) == *from {
        return Ok(cast(value, to.clone()));
    }
    match aeroflight_sql::assign(value.clone(), from, to) {
        Err(refusal) if is_from_client && *from == DataType::Utf8 => {
            Ok(aeroflight_sql::cast(value, from, to).or(Err(refusal))?)
        }
        other => Ok(other?),
    }
}

fn scans_of(plan: &LogicalPlan, table: &Table) -> Result<usize> {
    let mut scans = 0;
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            scans +=
                usize::from(SetTable::of(scan).is_some_and(|scan| scan.table.set == table.set));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(scans)
}

//! Finds the scans that may ask Aerospike for their bins only.
//!
//! Aerospike leaves out a record that has none of the bins asked for. That changes no answer where
//! the rows feed nothing but aggregates that ignore NULLs.

use std::sync::Arc;

use aerospike_arrow::Source;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::logical_expr::{Expr, LogicalPlan, Operator};

use super::SetTable;

const IGNORE_NULLS: &[&str] =
    &["sum", "avg", "min", "max", "count", "bool_and", "bool_or", "stddev", "variance"];

/// Marks such scans in an optimised plan.
pub(crate) fn mark_scans(plan: LogicalPlan) -> Result<LogicalPlan> {
    plan.transform_down_with_subqueries(|node| match node {
        LogicalPlan::Aggregate(mut aggregate)
            if aggregate.group_expr.is_empty()
                && aggregate.aggr_expr.iter().all(ignores_null_rows) =>
        {
            let input = marked(&aggregate.input);
            let is_marked = input.is_some();
            aggregate.input = input.map_or(aggregate.input, Arc::new);
            Ok(Transformed::new_transformed(LogicalPlan::Aggregate(aggregate), is_marked))
        }
        other => Ok(Transformed::no(other)),
    })
    .data()
}

fn marked(plan: &LogicalPlan) -> Option<LogicalPlan> {
    match plan {
        LogicalPlan::TableScan(scan) => {
            let table = SetTable::of(scan)
                .filter(|table| table.options.pushdown && scan.fetch.is_none())?;
            let is_bin =
                |&position: &usize| matches!(table.columns[position].source, Source::Bin { .. });
            scan.projection.as_ref().filter(|projection| projection.iter().all(is_bin))?;
            let mut scan = scan.clone();
            scan.source =
                SetTable { skips_null_rows: true, ..SetTable::clone(&table) }.into_source();
            Some(LogicalPlan::TableScan(scan))
        }
        LogicalPlan::Projection(projection)
            if !projection.expr.iter().all(is_null_on_null_rows) =>
        {
            None
        }
        LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) => {
            let input = marked(plan.inputs().first()?)?;
            plan.clone().map_children(|_| Ok(Transformed::yes(input.clone()))).data().ok()
        }
        _ => None,
    }
}

fn ignores_null_rows(aggregate: &Expr) -> bool {
    match aggregate {
        Expr::Alias(alias) => ignores_null_rows(&alias.expr),
        Expr::AggregateFunction(call) => {
            IGNORE_NULLS.contains(&call.func.name())
                && call.params.args.first().is_some_and(is_null_on_null_rows)
        }
        _ => false,
    }
}

/// Whether an expression is NULL when all its columns are.
#[recursive::recursive]
fn is_null_on_null_rows(expr: &Expr) -> bool {
    match expr {
        Expr::Column(_) => true,
        Expr::Alias(alias) => is_null_on_null_rows(&alias.expr),
        Expr::Cast(cast) => is_null_on_null_rows(&cast.expr),
        Expr::BinaryExpr(binary) => {
            matches!(
                binary.op,
                Operator::Plus | Operator::Minus | Operator::Multiply | Operator::Divide
            ) && (is_null_on_null_rows(&binary.left) || is_null_on_null_rows(&binary.right))
        }
        Expr::ScalarFunction(call) => {
            (call.func.is_strict() || call.name() == "get_field")
                && call.args.iter().any(is_null_on_null_rows)
        }
        _ => false,
    }
}

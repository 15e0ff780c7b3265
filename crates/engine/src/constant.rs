//! The value of an expression that has no columns.

use arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder};

pub(crate) fn evaluate(state: &SessionState, expr: Expr) -> Result<ScalarValue> {
    // As a plan, it gets Trino's meaning from the same rules as any query.
    let plan = state.optimize(&LogicalPlanBuilder::empty(true).project([expr])?.build()?)?;
    let schema = DFSchema::empty();
    let physical = state.create_physical_expr(plan.expressions().swap_remove(0), &schema)?;
    let one_row = RecordBatchOptions::new().with_row_count(Some(1));
    let row = RecordBatch::try_new_with_options(schema.inner().clone(), Vec::new(), &one_row)?;
    ScalarValue::try_from_array(&physical.evaluate(&row)?.into_array(1)?, 0)
}

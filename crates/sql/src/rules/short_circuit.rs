//! Lets the left side of AND and OR guard the right, as in `n <> 0 AND total / n > 1`.
//!
//! DataFusion evaluates both sides for a whole batch, so the right one can fail on a row that the
//! left has already decided. That fast way is tried first, and the careful way only after an error.

use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::{and_kleene, or_kleene};
use arrow::datatypes::{DataType, Schema};
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::logical_expr::{ColumnarValue, Operator};
use datafusion::physical_expr::expressions::BinaryExpr;
use datafusion::physical_expr::projection::ProjectionExpr;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};
use datafusion::physical_plan::projection::ProjectionExec;

type Physical = Arc<dyn PhysicalExpr>;

#[derive(Debug)]
pub(super) struct ShortCircuit;

impl PhysicalOptimizerRule for ShortCircuit {
    fn name(&self) -> &str {
        "short_circuit"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        plan.transform_up(|node| {
            if let Some(filter) = node.downcast_ref::<FilterExec>()
                && needs_guard(filter.predicate())
            {
                let predicate = short_circuit(Arc::clone(filter.predicate()))?;
                let guarded = FilterExecBuilder::from(filter).with_predicate(predicate).build()?;
                return Ok(Transformed::yes(Arc::new(guarded) as _));
            }
            if let Some(projection) = node.downcast_ref::<ProjectionExec>()
                && projection.expr().iter().any(|column| needs_guard(&column.expr))
            {
                let guard = |column: &ProjectionExpr| {
                    Ok(ProjectionExpr::new(short_circuit(Arc::clone(&column.expr))?, &column.alias))
                };
                let columns = projection.expr().iter().map(guard).collect::<Result<Vec<_>>>()?;
                return Ok(Transformed::yes(Arc::new(ProjectionExec::try_new(
                    columns,
                    Arc::clone(projection.input()),
                )?) as _));
            }
            Ok(Transformed::no(node))
        })
        .data()
    }
}

/// `expr` with each outermost AND and OR guarded, if it calls a function that could fail.
pub(crate) fn short_circuit(expr: Physical) -> Result<Physical> {
    expr.transform_down(|expr| {
        Ok(if is_fallible_logic(&expr) {
            Transformed::new(
                Arc::new(Guarded(expr)) as _,
                true,
                datafusion::common::tree_node::TreeNodeRecursion::Jump,
            )
        } else {
            Transformed::no(expr)
        })
    })
    .data()
}

fn needs_guard(expr: &Physical) -> bool {
    expr.exists(|expr| Ok(is_fallible_logic(expr))).unwrap_or(false)
}

fn is_fallible_logic(expr: &Physical) -> bool {
    as_logic(expr).is_some()
        && expr.exists(|expr| Ok(expr.is::<ScalarFunctionExpr>())).unwrap_or(false)
}

fn as_logic(expr: &Physical) -> Option<&BinaryExpr> {
    expr.downcast_ref::<BinaryExpr>()
        .filter(|binary| matches!(binary.op(), Operator::And | Operator::Or))
}

#[derive(Debug, Eq)]
struct Guarded(Physical);

/// Evaluates each right side only for the rows that its left side leaves open.
fn evaluate_in_order(expr: &Physical, batch: &RecordBatch) -> Result<BooleanArray> {
    let rows = batch.num_rows();
    let Some(logic) = as_logic(expr) else {
        return Ok(short_circuit(Arc::clone(expr))?
            .evaluate(batch)?
            .into_array(rows)?
            .as_boolean()
            .clone());
    };
    let decisive = *logic.op() == Operator::Or;
    let left = evaluate_in_order(logic.left(), batch)?;
    let open: BooleanArray = left.iter().map(|verdict| Some(verdict != Some(decisive))).collect();
    let verdicts =
        evaluate_in_order(logic.right(), &arrow::compute::filter_record_batch(batch, &open)?)?;
    let mut verdicts = verdicts.iter();
    let right: BooleanArray = open
        .values()
        .iter()
        .map(|is_open| if is_open { verdicts.next().flatten() } else { None })
        .collect();
    Ok(if decisive { or_kleene(&left, &right) } else { and_kleene(&left, &right) }?)
}

impl PhysicalExpr for Guarded {
    fn data_type(&self, _: &Schema) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn nullable(&self, schema: &Schema) -> Result<bool> {
        self.0.nullable(schema)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        self.0
            .evaluate(batch)
            .or_else(|_| Ok(ColumnarValue::Array(Arc::new(evaluate_in_order(&self.0, batch)?))))
    }

    fn children(&self) -> Vec<&Physical> {
        vec![&self.0]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Physical>) -> Result<Physical> {
        Ok(Arc::new(Self(children.remove(0))))
    }

    fn fmt_sql(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt_sql(out)
    }
}

impl fmt::Display for Guarded {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl PartialEq for Guarded {
    fn eq(&self, other: &Self) -> bool {
        self.0.eq(&other.0)
    }
}

impl std::hash::Hash for Guarded {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

//! Refuses to compare a json column with another type, which DataFusion would do as text.
//!
//! Planning lets such comparisons through, because the engine gives a meaning to those on `__key`.

use arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;

use crate::types;

#[derive(Debug)]
pub(super) struct CheckComparisons;

impl AnalyzerRule for CheckComparisons {
    fn name(&self) -> &str {
        "check_comparisons"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        plan.apply_with_subqueries(|node| {
            let schema = merge_schema(&node.inputs());
            node.apply_expressions(|expr| {
                check_json_comparisons(expr, &schema).map(|()| TreeNodeRecursion::Continue)
            })
        })?;
        Ok(plan)
    }
}

pub(crate) fn check_json_comparisons(expr: &Expr, schema: &DFSchema) -> Result<()> {
    let is_json_column = |expr: &Expr| {
        matches!(expr, Expr::Column(_) | Expr::OuterReferenceColumn(..))
            && matches!(expr.get_type(schema), Ok(DataType::LargeUtf8))
    };
    let check = |other: &DataType| match other {
        DataType::LargeUtf8 | DataType::Null => Ok(()),
        other => plan_err!(
            "cannot compare json with {}: use json_extract_scalar, or a CAST",
            types::name(other)
        ),
    };
    expr.apply(|expr| {
        let operands: Vec<&Expr> = match expr {
            Expr::BinaryExpr(binary) => vec![&binary.left, &binary.right],
            Expr::InList(list) => list.list.iter().chain([&*list.expr]).collect(),
            Expr::InSubquery(test) => {
                let member = test.subquery.subquery.schema().field(0).data_type();
                if is_json_column(&test.expr) {
                    check(member)?;
                } else if *member == DataType::LargeUtf8 {
                    check(&test.expr.get_type(schema)?)?;
                }
                Vec::new()
            }
            _ => Vec::new(),
        };
        if operands.iter().any(|operand| is_json_column(operand)) {
            operands.iter().try_for_each(|operand| check(&operand.get_type(schema)?))?;
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(())
}

//! Restates a query's filters over one file's own columns, for pruning.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr, Column, Literal};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, conjunction_opt, split_conjunction};
use datafusion::physical_expr_common::physical_expr::snapshot_physical_expr;

use crate::format::{Origin, Request};

type Expr = Arc<dyn PhysicalExpr>;

/// Those conditions that the file's statistics can answer. `positions` gives the place in `file`
/// of each wanted column.
pub(super) fn for_file(
    filters: &[Expr],
    request: &Request,
    positions: &[Option<usize>],
    file: &Schema,
) -> Option<Expr> {
    // The filter of a join or a top-N tightens while the query runs.
    let filters: Vec<_> = filters
        .iter()
        .filter_map(|filter| snapshot_physical_expr(Arc::clone(filter)).ok())
        .collect();
    let conditions: Vec<_> = filters.iter().flat_map(split_conjunction).collect();
    let in_file = |column: &Column| -> Option<Expr> {
        let data_type = request.schema.fields().get(column.index())?.data_type();
        let position = match &request.origins[column.index()] {
            Origin::Folder(value) => return Some(Arc::new(Literal::new(value.clone()))),
            Origin::File(place) => positions[*place],
        };
        let Some(position) = position else {
            return Some(Arc::new(Literal::new(ScalarValue::try_from(data_type).ok()?)));
        };
        // Statistics leave out NaN, which sorts above every number.
        if has_floats(data_type)
            && !conditions.iter().any(|condition| excludes_nan(condition, column))
        {
            return None;
        }
        let stored = Arc::new(Column::new(file.field(position).name(), position));
        match file.field(position).data_type() {
            same if same == data_type => Some(stored),
            other if cast_keeps_order(other, data_type) => {
                Some(Arc::new(CastExpr::new(stored, data_type.clone(), None)))
            }
            _ => None,
        }
    };
    let restate = |condition: &&Expr| {
        collect_columns(condition).iter().try_for_each(|column| in_file(column).map(drop))?;
        let restated = Arc::clone(condition).transform_up(|expr| {
            Ok(expr
                .downcast_ref::<Column>()
                .and_then(in_file)
                .map_or(Transformed::no(expr), Transformed::yes))
        });
        Some(restated.ok()?.data)
    };
    conjunction_opt(conditions.iter().filter_map(restate))
}

fn has_floats(data_type: &DataType) -> bool {
    match data_type {
        DataType::Struct(fields) => fields.iter().any(|field| has_floats(field.data_type())),
        other => other.is_floating(),
    }
}

/// Whether the condition bounds the column from above by a number.
fn excludes_nan(condition: &Expr, column: &Column) -> bool {
    let Some(comparison) = condition.downcast_ref::<BinaryExpr>() else {
        return false;
    };
    let is_number = match comparison.right().downcast_ref::<Literal>().map(Literal::value) {
        Some(ScalarValue::Float64(Some(bound))) => !bound.is_nan(),
        Some(ScalarValue::Float32(Some(bound))) => !bound.is_nan(),
        _ => false,
    };
    is_number
        && matches!(comparison.op(), Operator::Lt | Operator::LtEq | Operator::Eq)
        && comparison.left().downcast_ref() == Some(column)
}

fn cast_keeps_order(from: &DataType, to: &DataType) -> bool {
    (from.is_signed_integer() && to.is_signed_integer())
        || matches!((from, to), (DataType::Timestamp(..), DataType::Timestamp(..)))
}

//! Lets a write copy values as they are stored, which says more than their column's type can.
//!
//! JSON has no blobs and no integer map keys, and a double column reads integers too. A value that
//! is only copied keeps all that. One that is computed from is refused if something would be lost.

use std::sync::Arc;

use aerospike_arrow::{Column as SetColumn, Source, json_round_trips};
use arrow::array::AsArray;
use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, Result, exec_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, LogicalPlan, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, TableScan, Volatility,
};

use super::{Accompanied, Follower, Lineage, Scope, Start};
use crate::catalog::table::contains_type;
use crate::table::SetTable;

/// A plan's output column, and the column with its stored bytes if it is an unchanged bin.
#[derive(Debug)]
pub(crate) struct Copied {
    pub(crate) value: Column,
    pub(crate) stored: Option<Column>,
}

pub(crate) fn follow(plan: LogicalPlan) -> Result<(LogicalPlan, Vec<Copied>)> {
    let Accompanied { plan, columns, followed } = Lineage::new(StoredValues).follow(plan, &[])?;
    let copied = columns.into_iter().map(|value| {
        let stored = followed
            .iter()
            .find(|each| each.column == value)
            .and_then(|each| each.companion.clone());
        Copied { value, stored }
    });
    Ok((plan, copied.collect()))
}

pub(crate) fn has_json(data_type: &DataType) -> bool {
    contains_type(data_type, &|each| *each == DataType::LargeUtf8)
}

/// Whether the stored bytes mean the same in any column of this type, and hold nothing more.
pub(crate) fn is_copied_as_stored(data_type: &DataType) -> bool {
    use DataType::*;
    contains_type(data_type, &|each| {
        matches!(each, LargeUtf8 | Binary | Float32 | Float64 | List(_) | Map(..))
    }) && !contains_type(data_type, &|each| matches!(each, Struct(_) | Date32 | Timestamp(..)))
}

struct StoredValues;

impl Follower for StoredValues {
    /// Whether the column holds json.
    type Origin = bool;

    fn start(&mut self, scan: &mut TableScan) -> Result<Vec<Start<bool>>> {
        let Some(set) = SetTable::of(scan) else {
            return Ok(Vec::new());
        };
        let mut columns = set.columns().to_vec();
        let mut starts = Vec::new();
        for (position, column) in set.columns().iter().enumerate() {
            if let Source::Bin { name, .. } = &column.source
                && (has_json(&column.data_type) || is_copied_as_stored(&column.data_type))
            {
                starts.push(Start {
                    column: position,
                    companion: columns.len(),
                    origin: has_json(&column.data_type),
                });
                let source = Source::RawBin { name: name.clone() };
                columns.push(SetColumn {
                    name: format!("{} as stored\0", column.name),
                    data_type: DataType::Binary,
                    source,
                });
            }
        }
        scan.source = SetTable::clone(&set).with_columns(columns).into_source();
        Ok(starts)
    }

    fn rewrite(&mut self, expr: Expr, scope: &Scope<bool>) -> Result<Transformed<Expr>> {
        let computes_json = scope.find(&expr).is_empty()
            && expr.get_type(scope.schema).is_ok_and(|result| has_json(&result));
        if !computes_json {
            return Ok(Transformed::no(expr));
        }
        expr.transform_up(|part| {
            let json = scope
                .find(&part)
                .into_iter()
                .find(|each| each.origin && matches!(part, Expr::Column(_)));
            Ok(match json.and_then(|json| json.companion.clone()) {
                Some(stored) => Transformed::yes(lossless(part, Expr::Column(stored))),
                None => Transformed::no(part),
            })
        })
    }

    fn part(&mut self, column: Expr, stored: Expr, is_json: &bool) -> Expr {
        if *is_json { lossless(column, stored) } else { column }
    }
}

/// `value`, or an error where json cannot say all that is in `stored`.
pub(crate) fn lossless(value: Expr, stored: Expr) -> Expr {
    ScalarUDF::from(Lossless(Signature::any(2, Volatility::Immutable))).call(vec![value, stored])
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Lossless(Signature);

impl ScalarUDFImpl for Lossless {
    fn name(&self) -> &str {
        "lossless"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments.first().cloned().unwrap_or(DataType::Null))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        match &ColumnarValue::values_to_arrays(&call.args)?[..] {
            [value, stored] if stored.as_binary::<i32>().iter().flatten().all(json_round_trips) => {
                Ok(ColumnarValue::Array(Arc::clone(value)))
            }
            _ => exec_err!(
                "this computes json from a stored value that json cannot carry back unchanged, such as a blob, GeoJSON or a map \
                 with integer keys. Copy the column as it is, or give it its exact type (map, array, row) in the table's definition"
            ),
        }
    }
}

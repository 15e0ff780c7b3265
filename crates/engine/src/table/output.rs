//! What a scan hands to the plan, and the least that must be decoded to get it.

use std::collections::BTreeMap;
use std::sync::Arc;

use aerospike_arrow::Column;
use arrow::array::{Array, ArrayRef, AsArray, make_array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue, internal_datafusion_err};
use datafusion::physical_expr::expressions::{Column as ColumnExpr, Literal};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};

/// A column of the table, or a field nested in one.
#[derive(Debug, Clone)]
pub(super) struct Output {
    pub(super) column: usize,
    pub(super) fields: Vec<String>,
    pub(super) field: FieldRef,
}

impl Output {
    pub(super) fn whole(columns: &[Column], column: usize) -> Self {
        Self {
            column,
            fields: Vec::new(),
            field: Arc::new(crate::catalog::table::field(&columns[column])),
        }
    }

    /// The output that `expr` selects, if all it does is pick columns and fields.
    pub(super) fn selected_by(expr: &dyn PhysicalExpr, outputs: &[Self]) -> Option<Self> {
        if let Some(column) = expr.downcast_ref::<ColumnExpr>() {
            return outputs.get(column.index()).cloned();
        }
        let call =
            expr.downcast_ref::<ScalarFunctionExpr>().filter(|call| call.name() == "get_field")?;
        let (parent, names) = call.args().split_first()?;
        let mut output = Self::selected_by(&**parent, outputs)?;
        for name in names {
            let ScalarValue::Utf8(Some(name)) = name.downcast_ref::<Literal>()?.value() else {
                return None;
            };
            let DataType::Struct(fields) = output.field.data_type() else {
                return None;
            };
            output.field = Arc::clone(fields.find(name)?.1);
            output.fields.push(name.clone());
        }
        Some(output)
    }

    pub(super) fn named(self, name: &str) -> Self {
        Self { field: Arc::new(Field::clone(&self.field).with_name(name)), ..self }
    }

    /// Takes this output from its decoded column. A field of a NULL row is NULL.
    pub(super) fn extract(&self, column: &ArrayRef) -> Result<ArrayRef> {
        self.fields.iter().try_fold(Arc::clone(column), |parent, name| {
            let child = parent.as_struct_opt().and_then(|row| row.column_by_name(name));
            let child =
                child.ok_or_else(|| internal_datafusion_err!("field {name} was not decoded"))?;
            let nulls = NullBuffer::union(parent.nulls(), child.nulls());
            if nulls.as_ref().map_or(0, NullBuffer::null_count) == child.null_count() {
                return Ok(Arc::clone(child));
            }
            Ok(make_array(child.to_data().into_builder().nulls(nulls).build()?))
        })
    }
}

/// The columns to decode, by position in the table, each with the field paths wanted of it.
#[derive(Debug, Default)]
pub(super) struct Wanted(BTreeMap<usize, Vec<Vec<String>>>);

impl Wanted {
    pub(super) fn add(&mut self, column: usize, fields: Vec<String>) {
        self.0.entry(column).or_default().push(fields);
    }

    /// Where a column of the table is among the decoded ones.
    pub(super) fn position(&self, column: usize) -> Option<usize> {
        self.0.keys().position(|&each| each == column)
    }

    /// The columns, with every row type cut down to the wanted fields.
    pub(super) fn columns(&self, columns: &[Column]) -> Vec<Column> {
        let narrowed = |(&position, paths): (&usize, &Vec<Vec<String>>)| {
            let column = &columns[position];
            let paths: Vec<_> = paths.iter().map(Vec::as_slice).collect();
            Column { data_type: pruned(&column.data_type, &paths), ..column.clone() }
        };
        self.0.iter().map(narrowed).collect()
    }
}

fn pruned(data_type: &DataType, paths: &[&[String]]) -> DataType {
    let DataType::Struct(fields) = data_type else {
        return data_type.clone();
    };
    if paths.iter().any(|path| path.is_empty()) {
        return data_type.clone();
    }
    let kept = fields.iter().filter_map(|field| {
        let within: Vec<_> =
            paths.iter().filter(|path| path[0] == *field.name()).map(|path| &path[1..]).collect();
        (!within.is_empty())
            .then(|| Field::clone(field).with_data_type(pruned(field.data_type(), &within)))
    });
    DataType::Struct(kept.collect())
}

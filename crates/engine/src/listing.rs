//! Results that the gateway computes itself: SHOW statements and system tables.

mod create_statement;
mod show;
mod system;

use arrow::array::{ArrayRef, RecordBatch, new_empty_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use itertools::Itertools;

pub(crate) use self::system::system_table;
use crate::error::Result;

type Columns = &'static [(&'static str, DataType)];

/// Builds a row from values that convert to scalars. `None` of the column's type is its NULL.
macro_rules! row {
    ($($value:expr),* $(,)?) => {
        vec![$(datafusion::common::ScalarValue::from($value)),*]
    };
}
use row;

fn schema(columns: &[(&str, DataType)]) -> SchemaRef {
    Schema::new(
        columns
            .iter()
            .map(|(name, data_type)| Field::new(*name, data_type.clone(), true))
            .collect_vec(),
    )
    .into()
}

fn batch(schema: SchemaRef, rows: Vec<Vec<ScalarValue>>) -> Result<RecordBatch> {
    let column = |(position, field): (usize, &arrow::datatypes::FieldRef)| -> Result<ArrayRef> {
        if rows.is_empty() {
            return Ok(new_empty_array(field.data_type()));
        }
        let values = ScalarValue::iter_to_array(rows.iter().map(|row| row[position].clone()))?;
        Ok(arrow::compute::cast(&values, field.data_type())?)
    };
    let columns = schema.fields().iter().enumerate().map(column).try_collect()?;
    Ok(RecordBatch::try_new(schema, columns)?)
}

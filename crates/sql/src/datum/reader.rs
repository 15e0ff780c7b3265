//! Reads values out of an Arrow array.

use arrow::array::{Array, AsArray, BinaryArray, BooleanArray, LargeStringArray, StringArray};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType, IntervalUnit};

use super::{Datum, NANOS_PER_DAY};
use crate::Result;
use crate::error::unsupported;
use crate::types::nanos_per_unit;

/// An array, with its type looked up once.
pub(crate) struct Reader<'a> {
    nulls: Option<&'a NullBuffer>,
    values: Values<'a>,
}

enum Values<'a> {
    Null,
    Boolean(&'a BooleanArray),
    Int8(ScalarBuffer<i8>),
    Int16(ScalarBuffer<i16>),
    Int32(ScalarBuffer<i32>),
    Int64(ScalarBuffer<i64>),
    Real(ScalarBuffer<f32>),
    Double(ScalarBuffer<f64>),
    Decimal(ScalarBuffer<i128>),
    /// With the nanoseconds in a unit.
    Time32(ScalarBuffer<i32>, i128),
    Time64(ScalarBuffer<i64>, i128),
    Text(&'a StringArray),
    Json(&'a LargeStringArray),
    Bytes(&'a BinaryArray),
    Array(&'a [i32], Box<Reader<'a>>),
    Map(&'a [i32], Box<[Reader<'a>; 2]>),
    Row(Vec<Reader<'a>>),
}

impl<'a> Reader<'a> {
    pub(crate) fn new(array: &'a dyn Array) -> Result<Self> {
        let values = match array.data_type() {
            DataType::Null => Values::Null,
            DataType::Boolean => Values::Boolean(array.as_boolean()),
            DataType::Int8 => Values::Int8(native(array)),
            DataType::Int16 => Values::Int16(native(array)),
            DataType::Int32 | DataType::Interval(IntervalUnit::YearMonth) => {
                Values::Int32(native(array))
            }
            DataType::Int64 | DataType::Duration(_) => Values::Int64(native(array)),
            DataType::Float32 => Values::Real(native(array)),
            DataType::Float64 => Values::Double(native(array)),
            DataType::Decimal128(..) => Values::Decimal(native(array)),
            DataType::Date32 => Values::Time32(native(array), NANOS_PER_DAY),
            DataType::Time32(unit) => Values::Time32(native(array), nanos_per_unit(*unit).into()),
            DataType::Time64(unit) | DataType::Timestamp(unit, _) => {
                Values::Time64(native(array), nanos_per_unit(*unit).into())
            }
            DataType::Utf8 => Values::Text(array.as_string()),
            DataType::LargeUtf8 => Values::Json(array.as_string()),
            DataType::Binary => Values::Bytes(array.as_binary()),
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                Values::Array(list.value_offsets(), Box::new(Self::new(list.values())?))
            }
            DataType::Map(..) => {
                let map = array.as_map();
                Values::Map(
                    map.value_offsets(),
                    Box::new([Self::new(map.keys())?, Self::new(map.values())?]),
                )
            }
            DataType::Struct(_) => {
                let fields = array.as_struct().columns().iter();
                Values::Row(fields.map(|field| Self::new(field)).collect::<Result<_>>()?)
            }
            other => return Err(unsupported!("the Arrow type {other}")),
        };
        Ok(Self { nulls: array.nulls(), values })
    }

    pub(crate) fn get(&self, row: usize) -> Datum<'a> {
        if self.nulls.is_some_and(|nulls| nulls.is_null(row)) {
            return Datum::Null;
        }
        let span = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
        match &self.values {
            Values::Null => Datum::Null,
            Values::Boolean(values) => Datum::Boolean(values.value(row)),
            Values::Int8(values) => Datum::Integer(values[row].into()),
            Values::Int16(values) => Datum::Integer(values[row].into()),
            Values::Int32(values) => Datum::Integer(values[row].into()),
            Values::Int64(values) => Datum::Integer(values[row]),
            Values::Real(values) => Datum::Double(values[row].into()),
            Values::Double(values) => Datum::Double(values[row]),
            Values::Decimal(values) => Datum::Decimal(values[row]),
            Values::Time32(values, unit) => Datum::Time(i128::from(values[row]) * unit),
            Values::Time64(values, unit) => Datum::Time(i128::from(values[row]) * unit),
            Values::Text(values) => values.value(row).into(),
            Values::Json(values) => values.value(row).into(),
            Values::Bytes(values) => values.value(row).into(),
            Values::Array(offsets, elements) => {
                span(offsets).map(|index| elements.get(index)).collect()
            }
            Values::Map(offsets, sides) => Datum::Map(
                span(offsets).map(|index| (sides[0].get(index), sides[1].get(index))).collect(),
            ),
            Values::Row(fields) => fields.iter().map(|field| field.get(row)).collect(),
        }
    }
}

/// The values of a primitive array, whatever they stand for.
fn native<T: ArrowNativeType>(array: &dyn Array) -> ScalarBuffer<T> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

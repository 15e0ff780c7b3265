//! Builds an Arrow array out of values, refusing any that its type cannot hold.

use std::sync::Arc;

use arrow::array::{
    ArrayData, ArrayRef, BinaryBuilder, BooleanBuilder, LargeStringBuilder, ListArray, MapArray,
    NullArray, NullBufferBuilder, StringBuilder, StructArray, make_array,
};
use arrow::buffer::{MutableBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Fields};

use super::{Datum, NANOS_PER_DAY};
use crate::error::ensure;
use crate::limits::MAX_BATCH_BYTES;
use crate::types::{Type, entries_field, entry_fields, item_field, nanos_per_unit, row_fields};
use crate::{Error, Result};

pub(crate) struct Writer<'a> {
    ty: &'a Type,
    nulls: NullBufferBuilder,
    values: Values<'a>,
}

enum Values<'a> {
    Null,
    Boolean(BooleanBuilder),
    /// Signed integers of `width` bytes, each counting `unit`s.
    Exact {
        buffer: MutableBuffer,
        width: usize,
        unit: i128,
        largest: i128,
        smallest: i128,
    },
    Real(MutableBuffer),
    Double(MutableBuffer),
    Text(StringBuilder),
    Json(LargeStringBuilder),
    Bytes(BinaryBuilder),
    Array(Vec<i32>, Box<Writer<'a>>),
    Map(Vec<i32>, Box<[Writer<'a>; 2]>),
    Row(Fields, Vec<Writer<'a>>),
}

impl<'a> Writer<'a> {
    pub(crate) fn new(ty: &'a Type, capacity: usize) -> Self {
        let values = match ty {
            Type::Unknown => Values::Null,
            Type::Boolean => Values::Boolean(BooleanBuilder::with_capacity(capacity)),
            Type::Real => Values::Real(MutableBuffer::new(capacity * 4)),
            Type::Double => Values::Double(MutableBuffer::new(capacity * 8)),
            Type::Varchar(_) | Type::Uuid => {
                Values::Text(StringBuilder::with_capacity(capacity, 0))
            }
            Type::Json => Values::Json(LargeStringBuilder::with_capacity(capacity, 0)),
            Type::Varbinary => Values::Bytes(BinaryBuilder::with_capacity(capacity, 0)),
            Type::Array(element) => Values::Array(vec![0], Box::new(Self::new(element, capacity))),
            Type::Map(key, value) => {
                Values::Map(vec![0], Box::new([key, value].map(|ty| Self::new(ty, capacity))))
            }
            Type::Row(fields) => Values::Row(
                row_fields(fields),
                fields.iter().map(|field| Self::new(&field.ty, capacity)).collect(),
            ),
            _ => exact(&ty.to_arrow(), capacity),
        };
        Self { ty, nulls: NullBufferBuilder::new(capacity), values }
    }

    /// An array of just `value`.
    pub(crate) fn single(ty: &Type, value: &Datum) -> Result<ArrayRef> {
        let mut writer = Writer::new(ty, 1);
        writer.push(value)?;
        writer.finish()
    }

    /// Appends a value. After an error, only a writer of a type that is not nested can go on.
    pub(crate) fn push(&mut self, value: &Datum) -> Result<()> {
        let present = value.present();
        match &mut self.values {
            Values::Null => {}
            Values::Boolean(builder) => builder.append_option(present.map(Datum::boolean)),
            Values::Exact { buffer, width, unit, largest, smallest } => {
                let count = if *unit == 1 { value.wide() } else { value.wide().div_euclid(*unit) };
                ensure!(
                    (*smallest..=*largest).contains(&count),
                    "value out of range for {}",
                    self.ty
                );
                match width {
                    1 => buffer.push(count as i8),
                    2 => buffer.push(count as i16),
                    4 => buffer.push(count as i32),
                    8 => buffer.push(count as i64),
                    _ => buffer.push(count),
                }
            }
            // Arrow sorts a NaN that has its sign bit set below every number.
            Values::Real(buffer) => {
                buffer.push(if value.double().is_nan() { f32::NAN } else { value.double() as f32 })
            }
            Values::Double(buffer) => {
                buffer.push(if value.double().is_nan() { f64::NAN } else { value.double() })
            }
            Values::Text(builder) => {
                check_size(builder.values_slice().len() + value.bytes().len())?;
                builder.append_option(present.map(Datum::text));
            }
            Values::Json(builder) => {
                check_size(builder.values_slice().len() + value.bytes().len())?;
                builder.append_option(present.map(Datum::text));
            }
            Values::Bytes(builder) => {
                check_size(builder.values_slice().len() + value.bytes().len())?;
                builder.append_option(present.map(Datum::bytes));
            }
            Values::Array(offsets, elements) => {
                value.list().iter().try_for_each(|element| elements.push(element))?;
                offsets.push(elements.offset()?);
            }
            Values::Map(offsets, sides) => {
                for (key, value) in value.entries() {
                    ensure!(!key.is_null(), "a map key cannot be NULL");
                    sides[0].push(key)?;
                    sides[1].push(value)?;
                }
                offsets.push(sides[0].offset()?);
            }
            Values::Row(_, fields) => {
                for (index, field) in fields.iter_mut().enumerate() {
                    field.push(value.list().get(index).unwrap_or(&Datum::Null))?;
                }
            }
        }
        self.nulls.append(present.is_some());
        Ok(())
    }

    fn offset(&self) -> Result<i32> {
        check_size(self.nulls.len() * size_of::<i64>())?;
        Ok(self.nulls.len() as i32)
    }

    pub(crate) fn finish(mut self) -> Result<ArrayRef> {
        let length = self.nulls.len();
        let nulls = self.nulls.finish();
        Ok(match self.values {
            Values::Null => Arc::new(NullArray::new(length)),
            Values::Boolean(mut builder) => Arc::new(builder.finish()),
            Values::Exact { buffer, .. } | Values::Real(buffer) | Values::Double(buffer) => {
                let data = ArrayData::builder(self.ty.to_arrow()).len(length).nulls(nulls);
                make_array(data.add_buffer(buffer.into()).build()?)
            }
            Values::Text(mut builder) => Arc::new(builder.finish()),
            Values::Json(mut builder) => Arc::new(builder.finish()),
            Values::Bytes(mut builder) => Arc::new(builder.finish()),
            Values::Array(offsets, elements) => {
                let elements = elements.finish()?;
                let field = item_field(elements.data_type().clone());
                Arc::new(ListArray::try_new(
                    field,
                    OffsetBuffer::new(offsets.into()),
                    elements,
                    nulls,
                )?)
            }
            Values::Map(offsets, sides) => {
                let [keys, values] = *sides;
                let (keys, values) = (keys.finish()?, values.finish()?);
                let field = entries_field(keys.data_type().clone(), values.data_type().clone());
                let pair = entry_fields(keys.data_type().clone(), values.data_type().clone());
                let entries = StructArray::try_new(pair, vec![keys, values], None)?;
                Arc::new(MapArray::try_new(
                    field,
                    OffsetBuffer::new(offsets.into()),
                    entries,
                    nulls,
                    false,
                )?)
            }
            Values::Row(fields, writers) => {
                let columns = writers.into_iter().map(Self::finish).collect::<Result<_>>()?;
                Arc::new(StructArray::try_new_with_length(fields, columns, nulls, length)?)
            }
        })
    }
}

fn exact(data_type: &DataType, capacity: usize) -> Values<'static> {
    let width = data_type.primitive_width().unwrap_or(size_of::<i128>());
    let unit = match data_type {
        DataType::Date32 => NANOS_PER_DAY,
        DataType::Time32(unit) | DataType::Time64(unit) | DataType::Timestamp(unit, _) => {
            nanos_per_unit(*unit).into()
        }
        _ => 1,
    };
    let (smallest, largest) = match data_type {
        DataType::Decimal128(precision, _) => {
            let largest = 10_i128.pow((*precision).into()) - 1;
            (-largest, largest)
        }
        _ => (i128::MIN >> (128 - 8 * width), i128::MAX >> (128 - 8 * width)),
    };
    Values::Exact { buffer: MutableBuffer::new(capacity * width), width, unit, largest, smallest }
}

/// Refuses a batch of results that would take `bytes`.
pub(crate) fn check_size(bytes: usize) -> Result<()> {
    if bytes > MAX_BATCH_BYTES {
        return Err(Error::TooLarge(format!(
            "an expression makes more than {} MiB for one batch of rows",
            MAX_BATCH_BYTES >> 20
        )));
    }
    Ok(())
}

//! The Arrow form of each type.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, IntervalUnit, TimeUnit};

use super::{MAX_PRECISION, RowField, Type};
use crate::Result;
use crate::error::unsupported;

impl Type {
    pub(crate) fn to_arrow(&self) -> DataType {
        match self {
            Self::Unknown => DataType::Null,
            Self::Boolean => DataType::Boolean,
            Self::TinyInt => DataType::Int8,
            Self::SmallInt => DataType::Int16,
            Self::Integer => DataType::Int32,
            Self::BigInt => DataType::Int64,
            Self::Real => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal(precision, scale) => DataType::Decimal128(*precision, *scale as i8),
            Self::Varchar(_) | Self::Uuid => DataType::Utf8,
            Self::Varbinary => DataType::Binary,
            Self::Json => DataType::LargeUtf8,
            Self::Date => DataType::Date32,
            Self::Time(precision @ ..=3) => DataType::Time32(unit(*precision)),
            Self::Time(precision) => DataType::Time64(unit(*precision)),
            Self::Timestamp(precision) => DataType::Timestamp(unit(*precision), None),
            Self::Zoned(precision, zone) => {
                DataType::Timestamp(unit(*precision), Some(Arc::clone(zone)))
            }
            Self::Months => DataType::Interval(IntervalUnit::YearMonth),
            Self::Duration => DataType::Duration(TimeUnit::Millisecond),
            Self::Array(element) => DataType::List(item_field(element.to_arrow())),
            Self::Map(key, value) => {
                DataType::Map(entries_field(key.to_arrow(), value.to_arrow()), false)
            }
            Self::Row(fields) => DataType::Struct(row_fields(fields)),
        }
    }

    /// The nearest type. Its Arrow form differs from `data_type` for such types as views and unsigned integers.
    pub(crate) fn from_arrow(data_type: &DataType) -> Result<Self> {
        use DataType::*;
        Ok(match data_type {
            Null => Self::Unknown,
            Boolean => Self::Boolean,
            Int8 => Self::TinyInt,
            Int16 | UInt8 => Self::SmallInt,
            Int32 | UInt16 => Self::Integer,
            Int64 | UInt32 => Self::BigInt,
            UInt64 => Self::Decimal(20, 0),
            Float16 | Float32 => Self::Real,
            Float64 => Self::Double,
            Decimal32(precision, scale @ 0..)
            | Decimal64(precision, scale @ 0..)
            | Decimal128(precision, scale @ 0..)
            | Decimal256(precision @ ..=MAX_PRECISION, scale @ 0..) => {
                Self::Decimal(*precision, *scale as u8)
            }
            Utf8 | Utf8View => Self::VARCHAR,
            LargeUtf8 => Self::Json,
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Self::Varbinary,
            Date32 | Date64 => Self::Date,
            Time32(unit) | Time64(unit) => Self::Time(digits(*unit)),
            Timestamp(unit, None) => Self::Timestamp(digits(*unit)),
            Timestamp(unit, Some(zone)) => Self::Zoned(digits(*unit), Arc::clone(zone)),
            Interval(IntervalUnit::YearMonth) => Self::Months,
            Duration(TimeUnit::Millisecond) => Self::Duration,
            Dictionary(_, values) => Self::from_arrow(values)?,
            List(item) | LargeList(item) | FixedSizeList(item, _) => {
                Self::array(Self::from_arrow(item.data_type())?)
            }
            Map(entries, _) => match Self::from_arrow(entries.data_type())?.children()[..] {
                [key, value] => Self::map(key.clone(), value.clone()),
                _ => return Err(unsupported!("the Arrow type {data_type}")),
            },
            Struct(fields) => {
                let field = |field: &FieldRef| {
                    Ok(RowField {
                        name: Some(field.name().clone()),
                        ty: Self::from_arrow(field.data_type())?,
                        is_folded: false,
                    })
                };
                Self::Row(fields.iter().map(field).collect::<Result<_>>()?)
            }
            other => return Err(unsupported!("the Arrow type {other}")),
        })
    }
}

impl RowField {
    /// The name in Arrow. Trino's drivers name anonymous fields in the same way.
    pub(crate) fn stored_name(&self, index: usize) -> String {
        self.name.clone().unwrap_or_else(|| format!("field{index}"))
    }
}

pub(crate) fn item_field(element: DataType) -> FieldRef {
    Arc::new(Field::new("item", element, true))
}

pub(crate) fn entries_field(key: DataType, value: DataType) -> FieldRef {
    Arc::new(Field::new("entries", DataType::Struct(entry_fields(key, value)), false))
}

pub(crate) fn entry_fields(key: DataType, value: DataType) -> Fields {
    vec![Field::new("key", key, false), Field::new("value", value, true)].into()
}

pub(crate) fn row_fields(fields: &[RowField]) -> Fields {
    let stored = |(index, field): (usize, &RowField)| {
        Field::new(field.stored_name(index), field.ty.to_arrow(), true)
    };
    fields.iter().enumerate().map(stored).collect()
}

pub(crate) fn nanos_per_unit(unit: TimeUnit) -> i64 {
    10_i64.pow(9 - u32::from(digits(unit)))
}

fn unit(precision: u8) -> TimeUnit {
    match precision {
        0 => TimeUnit::Second,
        1..=3 => TimeUnit::Millisecond,
        4..=6 => TimeUnit::Microsecond,
        _ => TimeUnit::Nanosecond,
    }
}

fn digits(unit: TimeUnit) -> u8 {
    match unit {
        TimeUnit::Second => 0,
        TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond => 6,
        TimeUnit::Nanosecond => 9,
    }
}

//! Builds a column of a given type from text, refusing any value that the type would change.

use std::mem;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use arrow::array::{
    ArrayRef, BinaryBuilder, BooleanBuilder, Decimal128Builder, Float64Builder, Int64Builder,
    ListArray, MapArray, NullBufferBuilder, StringBuilder, StructArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, DecimalType, Field, TimeUnit};

use super::json_lines::{items, members};
use super::notation::{self, Moment, Notation, Number};
use super::text::{Cell, excerpt};
use crate::sql_type;

const NANOS_PER_DAY: i64 = 86_400_000_000_000;

pub(super) struct Builder {
    field: Field,
    notation: Notation,
    values: Values,
}

enum Values {
    Text(StringBuilder),
    Json(StringBuilder),
    Boolean(BooleanBuilder),
    Binary(BinaryBuilder),
    /// Integers of any width, dates and timestamps.
    Integer(Int64Builder),
    Float(Float64Builder),
    Decimal(Decimal128Builder, u8, i8),
    /// An array's items, a map's keys and values, or a row's fields.
    Nested {
        children: Vec<Builder>,
        lengths: Vec<usize>,
        nulls: NullBufferBuilder,
    },
}

impl Builder {
    pub(super) fn new(field: &Field, notation: &Notation) -> Result<Self> {
        let nested = |fields: &[Arc<Field>]| -> Result<Values> {
            let children =
                fields.iter().map(|child| Builder::new(child, notation)).collect::<Result<_>>()?;
            Ok(Values::Nested { children, lengths: Vec::new(), nulls: NullBufferBuilder::new(0) })
        };
        // Builders start empty, since a file can have thousands of columns.
        let values = match field.data_type() {
            DataType::Utf8 if sql_type::is_json(field) => {
                Values::Json(StringBuilder::with_capacity(0, 0))
            }
            DataType::Utf8 => Values::Text(StringBuilder::with_capacity(0, 0)),
            DataType::Boolean => Values::Boolean(BooleanBuilder::with_capacity(0)),
            DataType::Binary => Values::Binary(BinaryBuilder::with_capacity(0, 0)),
            DataType::Int8
            | DataType::Int16
            | DataType::Int32
            | DataType::Int64
            | DataType::Date32
            | DataType::Timestamp(..) => Values::Integer(Int64Builder::with_capacity(0)),
            DataType::Float32 | DataType::Float64 => {
                Values::Float(Float64Builder::with_capacity(0))
            }
            DataType::Decimal128(precision, scale) => Values::Decimal(
                Decimal128Builder::with_capacity(0).with_precision_and_scale(*precision, *scale)?,
                *precision,
                *scale,
            ),
            DataType::List(item) => nested(std::slice::from_ref(item))?,
            DataType::Struct(fields) => nested(fields)?,
            DataType::Map(entries, _) if let DataType::Struct(entry) = entries.data_type() => {
                nested(entry)?
            }
            other => bail!(
                "column {} has the type {other}, which cannot be read from text",
                field.name()
            ),
        };
        Ok(Builder { field: field.clone(), notation: notation.clone(), values })
    }

    pub(super) fn push(&mut self, cell: Option<Cell<'_>>) -> Result<()> {
        let whole = cell.map(Cell::text).transpose()?;
        let text = whole.as_deref().map(str::trim).filter(|text| !text.is_empty());
        let (field, notation) = (&self.field, &self.notation);
        match &mut self.values {
            Values::Text(values) => values.append_option(whole.as_deref()),
            Values::Json(values) => {
                let is_valid =
                    |json: &str| serde_json::from_str::<&serde_json::value::RawValue>(json).is_ok();
                let json = if let Some(Cell::Json(json)) = cell { Some(json) } else { text };
                values.append_option(read(field, json, |json| is_valid(json).then_some(json))?);
            }
            Values::Boolean(values) => values.append_option(read(field, text, boolean)?),
            Values::Binary(values) => {
                values.append_option(read(field, whole.as_deref(), |text| {
                    hex::decode(text.trim()).ok()
                })?)
            }
            Values::Integer(values) => values.append_option(read(field, text, |text| {
                integer(text, field.data_type(), notation)
            })?),
            Values::Float(values) => values
                .append_option(read(field, text, |text| float(text, field.data_type(), notation))?),
            Values::Decimal(values, precision, scale) => {
                let fits =
                    |value: &i128| Decimal128Type::is_valid_decimal_precision(*value, *precision);
                values.append_option(read(field, text, |text| {
                    Number::parse(text, notation.decimal_mark)?.scaled(*scale).filter(fits)
                })?);
            }
            Values::Nested { children, lengths, nulls } => {
                nulls.append(text.is_some());
                lengths.push(push_nested(field, children, text)?);
            }
        }
        Ok(())
    }

    pub(super) fn finish(&mut self) -> Result<ArrayRef> {
        let data_type = self.field.data_type();
        Ok(match &mut self.values {
            Values::Text(values) | Values::Json(values) => Arc::new(values.finish()),
            Values::Boolean(values) => Arc::new(values.finish()),
            Values::Binary(values) => Arc::new(values.finish()),
            Values::Integer(values) => cast(&values.finish(), data_type)?,
            Values::Float(values) => cast(&values.finish(), data_type)?,
            Values::Decimal(values, ..) => Arc::new(values.finish()),
            Values::Nested { children, lengths, nulls } => {
                let mut arrays: Vec<ArrayRef> =
                    children.iter_mut().map(Builder::finish).collect::<Result<_>>()?;
                let (offsets, nulls) =
                    (OffsetBuffer::from_lengths(mem::take(lengths)), nulls.finish());
                let fields = children.iter().map(|child| child.field.clone()).collect();
                match data_type {
                    DataType::List(item) => Arc::new(ListArray::try_new(
                        Arc::clone(item),
                        offsets,
                        arrays.swap_remove(0),
                        nulls,
                    )?),
                    DataType::Map(entries, sorted) => Arc::new(MapArray::try_new(
                        Arc::clone(entries),
                        offsets,
                        StructArray::try_new(fields, arrays, None)?,
                        nulls,
                        *sorted,
                    )?),
                    _ => Arc::new(StructArray::try_new(fields, arrays, nulls)?),
                }
            }
        })
    }
}

/// Adds the parts of a value written as JSON, and returns how many items or entries it has.
fn push_nested(field: &Field, children: &mut [Builder], json: Option<&str>) -> Result<usize> {
    let misfit = || misfit(field, json.unwrap_or_default());
    match (field.data_type(), children) {
        (DataType::List(_), [child]) => {
            let items = items(json.unwrap_or("[]")).with_context(misfit)?;
            items.iter().try_for_each(|item| child.push(*item)).map(|()| items.len())
        }
        (DataType::Map(..), [keys, values]) => {
            let entries = members(json.unwrap_or("{}")).with_context(misfit)?;
            for (key, value) in &entries {
                keys.push(Some(Cell::Text(key)))?;
                values.push(*value)?;
            }
            Ok(entries.len())
        }
        (_, fields) => {
            let mut cells = vec![None; fields.len()];
            for (key, cell) in members(json.unwrap_or("{}")).with_context(misfit)? {
                let names = || fields.iter().map(|child| child.field.name());
                let position = names()
                    .position(|name| *name == key)
                    .or_else(|| names().position(|name| name.eq_ignore_ascii_case(&key)));
                let slot =
                    position.map(|position| &mut cells[position]).filter(|slot| slot.is_none());
                *slot
                    .with_context(|| format!("the row has no field left for the key {key:?}"))? =
                    cell;
            }
            fields.iter_mut().zip(cells).try_for_each(|(child, cell)| child.push(cell)).map(|()| 0)
        }
    }
}

fn read<'a, T>(
    field: &Field,
    text: Option<&'a str>,
    parse: impl Fn(&'a str) -> Option<T>,
) -> Result<Option<T>> {
    text.map(|text| parse(text).ok_or_else(|| anyhow!(misfit(field, text)))).transpose()
}

fn misfit(field: &Field, text: &str) -> String {
    let data_type = field.data_type();
    let advice = match data_type {
        DataType::Binary => "; write it in hexadecimal",
        DataType::Date32 | DataType::Timestamp(..) => "; see --date-format and --null",
        _ if data_type.is_numeric() => "; see --decimal-mark and --null",
        _ if data_type.is_nested() => ", for which JSON is expected",
        _ => "",
    };
    let type_name = sql_type::type_name(field).map_or_else(|| data_type.to_string(), str::to_owned);
    format!("{} does not fit the type {type_name}{advice}", excerpt(text))
}

fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "t" | "y" | "yes" => Some(true),
        "0" | "f" | "n" | "no" => Some(false),
        other => notation::boolean(other),
    }
}

fn integer(text: &str, data_type: &DataType, notation: &Notation) -> Option<i64> {
    let moment = || Moment::parse(text, &notation.date_format);
    match data_type {
        DataType::Date32 => {
            moment().filter(|moment| moment.offset.is_none())?.since_epoch(NANOS_PER_DAY)
        }
        DataType::Timestamp(unit, zone) => {
            let unit_nanos = match unit {
                TimeUnit::Second => 1_000_000_000,
                TimeUnit::Millisecond => 1_000_000,
                TimeUnit::Microsecond => 1000,
                TimeUnit::Nanosecond => 1,
            };
            // A column without a zone has nowhere to keep an offset, other than UTC's.
            moment()
                .filter(|moment| {
                    zone.is_some()
                        || moment.offset.is_none_or(|offset| offset.local_minus_utc() == 0)
                })?
                .since_epoch(unit_nanos)
        }
        _ => {
            let value = Number::parse(text, notation.decimal_mark)?.scaled(0)?;
            let limit = 1_i128 << (8 * data_type.primitive_width()? - 1);
            (-limit..limit).contains(&value).then_some(value as i64)
        }
    }
}

fn float(text: &str, data_type: &DataType, notation: &Notation) -> Option<f64> {
    let Some(number) = Number::parse(text, notation.decimal_mark) else {
        return notation::named_float(text);
    };
    number
        .nearest_double()
        .filter(|value| *data_type == DataType::Float64 || (*value as f32).is_finite())
}

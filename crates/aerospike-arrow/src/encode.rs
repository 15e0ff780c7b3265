//! Arrow values as stored values: the decoder's inverse.

mod json;
mod time;

use std::io::Write as _;
use std::ops::Range;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, LargeStringArray, StringArray,
    new_empty_array,
};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};

pub use self::json::json_round_trips;
use self::time::TimeWriter;
use crate::column::{NANOS_PER_DAY, tick_of};
use crate::msgpack::pack;
use crate::value::{Value, particle};
use crate::{Error, MAX_DEPTH, Result, TimeFormat};

/// Why a value cannot be stored.
pub(crate) type Refusal = Box<str>;

/// Fails unless values of this type can be written and read back.
pub fn check_writable(data_type: &DataType) -> Result<()> {
    Encoder::new(&new_empty_array(data_type), TimeFormat::default(), 0).map(drop)
}

/// Writes the values of one array.
pub(crate) struct Encoder {
    nulls: Option<NullBuffer>,
    values: Values,
}

enum Values {
    Null,
    Boolean(BooleanArray),
    Int8(ScalarBuffer<i8>),
    Int16(ScalarBuffer<i16>),
    Int32(ScalarBuffer<i32>),
    Int64(ScalarBuffer<i64>),
    Float32(ScalarBuffer<f32>),
    Float64(ScalarBuffer<f64>),
    Decimal(ScalarBuffer<i128>, u8),
    Date(ScalarBuffer<i32>, TimeWriter),
    Timestamp(ScalarBuffer<i64>, TimeWriter),
    Text(StringArray),
    Binary(BinaryArray),
    Json(LargeStringArray),
    List(ScalarBuffer<i32>, Box<Encoder>),
    Map(ScalarBuffer<i32>, Box<[Encoder; 2]>),
    Row(Vec<(String, Encoder)>),
}

/// Where a value goes: into a bin, or into a list or map.
#[derive(Clone, Copy)]
enum Level {
    Bin,
    Nested,
}

impl Level {
    /// Appends a scalar or a collection's head, and gives its particle type if it is a bin's.
    #[inline(always)]
    fn put(self, out: &mut Vec<u8>, value: Value<'_>) -> u8 {
        let mut plain = |particle, bytes: &[u8]| {
            out.extend_from_slice(bytes);
            particle
        };
        match (self, value) {
            (Self::Bin, Value::Nil) => particle::NIL,
            (Self::Bin, Value::Boolean(value)) => plain(particle::BOOLEAN, &[value.into()]),
            (Self::Bin, Value::Integer(value)) => plain(particle::INTEGER, &value.to_be_bytes()),
            (Self::Bin, Value::Float(value)) => plain(particle::FLOAT, &value.to_be_bytes()),
            (Self::Bin, Value::String(bytes)) => plain(particle::STRING, bytes),
            (Self::Bin, Value::Blob(bytes)) => plain(particle::BLOB, bytes),
            _ => {
                pack(out, value);
                match value {
                    Value::List(_) => particle::LIST,
                    _ => particle::MAP,
                }
            }
        }
    }
}

impl Encoder {
    pub(crate) fn new(array: &ArrayRef, format: TimeFormat, depth: usize) -> Result<Self> {
        let refuse =
            |why| Error::InvalidInput(format!("cannot store {}: {why}", array.data_type()));
        if depth > MAX_DEPTH {
            return Err(refuse("it is nested too deeply"));
        }
        let child = |array: &ArrayRef| Self::new(array, format, depth + 1);
        let values = match array.data_type() {
            DataType::Null => Values::Null,
            DataType::Boolean => Values::Boolean(array.as_boolean().clone()),
            DataType::Int8 => Values::Int8(numbers(array)),
            DataType::Int16 => Values::Int16(numbers(array)),
            DataType::Int32 => Values::Int32(numbers(array)),
            DataType::Int64 => Values::Int64(numbers(array)),
            DataType::Float32 => Values::Float32(numbers(array)),
            DataType::Float64 => Values::Float64(numbers(array)),
            DataType::Decimal128(_, scale @ 0..=38) => {
                Values::Decimal(numbers(array), *scale as u8)
            }
            DataType::Date32 => {
                Values::Date(numbers(array), TimeWriter::new(format, NANOS_PER_DAY, false))
            }
            DataType::Timestamp(unit, zone) => {
                let writer = TimeWriter::new(format, tick_of(*unit), zone.is_some());
                Values::Timestamp(numbers(array), writer)
            }
            DataType::Utf8 => Values::Text(array.as_string().clone()),
            DataType::Binary => Values::Binary(array.as_binary().clone()),
            DataType::LargeUtf8 => Values::Json(array.as_string().clone()),
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                Values::List(list.offsets().inner().clone(), Box::new(child(list.values())?))
            }
            DataType::Map(..) => {
                let map = array.as_map();
                let key = map.key_type();
                if key.is_floating() || key.is_nested() || *key == crate::JSON {
                    return Err(refuse("Aerospike's map keys are integers, strings or blobs"));
                }
                let pair = [child(map.keys())?, child(map.values())?];
                Values::Map(map.offsets().inner().clone(), Box::new(pair))
            }
            DataType::Struct(fields) => {
                let columns = fields.iter().zip(array.as_struct().columns());
                let columns =
                    columns.map(|(field, array)| Ok((field.name().clone(), child(array)?)));
                let mut columns = columns.collect::<Result<Vec<_>>>()?;
                // The server sorts a map's keys, which is quickest when they come in order.
                columns.sort_by(|left, right| left.0.cmp(&right.0));
                if columns.windows(2).any(|pair| pair[0].0 == pair[1].0) {
                    return Err(refuse("two fields have the same name"));
                }
                Values::Row(columns)
            }
            _ => return Err(refuse("no column type matches it")),
        };
        let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        Ok(Self { nulls, values })
    }

    #[inline(always)]
    pub(crate) fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Appends a row's value as a bin holds it, and gives its particle type.
    #[inline]
    pub(crate) fn put_particle(&self, out: &mut Vec<u8>, row: usize) -> Result<u8, Refusal> {
        self.put(out, row, Level::Bin)
    }

    fn put_nested(&self, out: &mut Vec<u8>, row: usize) -> Result<(), Refusal> {
        self.put(out, row, Level::Nested).map(drop)
    }

    #[inline(always)]
    fn put(&self, out: &mut Vec<u8>, row: usize, level: Level) -> Result<u8, Refusal> {
        let value = match &self.values {
            _ if self.is_null(row) => Value::Nil,
            Values::Null => Value::Nil,
            Values::Boolean(values) => Value::Boolean(values.value(row)),
            Values::Int8(values) => Value::Integer(values[row].into()),
            Values::Int16(values) => Value::Integer(values[row].into()),
            Values::Int32(values) => Value::Integer(values[row].into()),
            Values::Int64(values) => Value::Integer(values[row]),
            Values::Float32(values) => Value::Float(values[row].into()),
            Values::Float64(values) => Value::Float(values[row]),
            Values::Text(values) => Value::String(values.value(row).as_bytes()),
            Values::Binary(values) => Value::Blob(values.value(row)),
            Values::Decimal(values, scale) => {
                return Ok(put_decimal(out, values[row], *scale, level));
            }
            Values::Date(values, writer) => return writer.put(out, values[row].into(), level),
            Values::Timestamp(values, writer) => return writer.put(out, values[row], level),
            Values::Json(values) => return json::put(out, values.value(row), level),
            Values::List(offsets, items) => return put_list(out, span(offsets, row), items),
            Values::Map(offsets, pair) => return put_map(out, span(offsets, row), pair),
            Values::Row(fields) => return put_row(out, row, fields),
        };
        Ok(level.put(out, value))
    }
}

/// The values of a primitive array, whichever of the types stored as `T` it has.
fn numbers<T: ArrowNativeType>(array: &ArrayRef) -> ScalarBuffer<T> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

fn span(offsets: &[i32], row: usize) -> Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

fn put_list(out: &mut Vec<u8>, rows: Range<usize>, items: &Encoder) -> Result<u8, Refusal> {
    pack(out, Value::List(rows.len() as u32));
    for row in rows {
        items.put_nested(out, row)?;
    }
    Ok(particle::LIST)
}

fn put_map(
    out: &mut Vec<u8>,
    rows: Range<usize>,
    [keys, values]: &[Encoder; 2],
) -> Result<u8, Refusal> {
    pack(out, Value::Map(rows.len() as u32));
    let mut packed_keys = Vec::with_capacity(rows.len());
    for row in rows {
        let start = out.len();
        match &keys.values {
            _ if keys.is_null(row) => return Err("a map has a NULL key".into()),
            Values::Boolean(keys) => pack(out, Value::Integer(keys.value(row).into())),
            _ => keys.put_nested(out, row)?,
        }
        packed_keys.push(start..out.len());
        values.put_nested(out, row)?;
    }
    packed_keys.sort_unstable_by_key(|key| &out[key.clone()]);
    if packed_keys.windows(2).any(|pair| out[pair[0].clone()] == out[pair[1].clone()]) {
        return Err("a map has the same key twice".into());
    }
    Ok(particle::MAP)
}

/// A NULL field is left out, as a NULL column is.
fn put_row(out: &mut Vec<u8>, row: usize, fields: &[(String, Encoder)]) -> Result<u8, Refusal> {
    let present = || fields.iter().filter(|(_, field)| !field.is_null(row));
    pack(out, Value::Map(present().count() as u32));
    for (name, field) in present() {
        pack(out, Value::String(name.as_bytes()));
        field.put_nested(out, row)?;
    }
    Ok(particle::MAP)
}

fn put_decimal(out: &mut Vec<u8>, unscaled: i128, scale: u8, level: Level) -> u8 {
    let mut digits = itoa::Buffer::new();
    let digits = digits.format(unscaled.unsigned_abs());
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale.into()));
    let sign = if unscaled < 0 { "-" } else { "" };
    let (point, scale) = (if scale > 0 { "." } else { "" }, usize::from(scale));
    put_text(out, level, format_args!("{sign}{whole:0>1}{point}{fraction:0>scale$}"))
}

/// Appends a number or a time as a string, without allocating.
fn put_text(out: &mut Vec<u8>, level: Level, text: std::fmt::Arguments<'_>) -> u8 {
    let mut buffer = std::io::Cursor::new([0; 64]);
    let written = buffer.write_fmt(text);
    debug_assert!(written.is_ok(), "no decimal or time is this long");
    level.put(out, Value::String(&buffer.get_ref()[..buffer.position() as usize]))
}

//! The one decoder: stored values into Arrow buffers, in a single pass.
//!
//! A column is padded with NULLs only when its next value arrives or its batch ends,
//! so a bin that a record lacks costs that record nothing.

mod buffers;
mod collection;
mod decimal;
#[cfg(test)]
mod fuzz;
pub(crate) mod json;
mod number;
mod record;
mod row;
mod short;
mod slots;
mod time;

use std::ops::Range;

use arrow::array::{ArrayData, ArrayDataBuilder};
use arrow::datatypes::DataType;

use self::buffers::{Buffers, ByteStrings};
use self::collection::{ListDecoder, MapDecoder};
use self::decimal::DecimalReader;
pub(crate) use self::record::RecordDecoder;
use self::row::RowDecoder;
use self::time::TimeReader;
use crate::column::{NANOS_PER_DAY, tick_of};
use crate::error::Malformed;
use crate::msgpack::Unpacker;
use crate::value::{Value, particle};
use crate::{Error, MAX_DEPTH, MisfitPolicy, Result, TimeFormat, ValueKind};

/// Why a value was not decoded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    Malformed(Malformed),
    Misfit(ValueKind, Reason),
}

impl From<Malformed> for Fault {
    fn from(malformed: Malformed) -> Self {
        Self::Malformed(malformed)
    }
}

/// Why a value does not fit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Reason {
    #[error("the column's type does not read it")]
    Type,
    #[error("it is out of the type's range")]
    Range,
    #[error("the type cannot hold it exactly")]
    Precision,
    #[error("it is not valid UTF-8")]
    Utf8,
    #[error("it is not a decimal number")]
    DecimalText,
    #[error("it is not an ISO 8601 date or time")]
    TimeText,
    #[error("the column's format does not read it")]
    TimeFormat,
    #[error("it is not valid JSON")]
    JsonText,
    #[error("it is nested more than {MAX_DEPTH} levels deep")]
    Depth,
}

impl Reason {
    #[cold]
    fn of(self, value: Value<'_>) -> Fault {
        Fault::Misfit(value.kind(), self)
    }
}

/// What is done about misfits, and what is known of them so far.
#[derive(Debug)]
struct Misfits {
    policy: MisfitPolicy,
    read_as_null: u64,
    /// The steps to a failing value, innermost first.
    path: Vec<String>,
}

impl Misfits {
    /// Notes one step of the way to a fault that is being passed up.
    #[cold]
    fn within(&mut self, step: impl FnOnce() -> String, fault: Fault) -> Fault {
        if self.policy == MisfitPolicy::Fail {
            self.path.push(step());
        }
        fault
    }
}

/// Builds one Arrow array, and through its children the arrays nested in it.
#[derive(Debug)]
struct Decoder {
    values: Values,
    len: usize,
    /// Runs of NULLs, in order. A value that is present costs no validity work.
    nulls: Vec<Range<u32>>,
    data_type: DataType,
}

#[derive(Debug)]
#[repr(u8)]
enum Values {
    Boolean(buffers::Booleans),
    Int8(Vec<i8>),
    Int16(Vec<i16>),
    Int32(Vec<i32>),
    Int64(Vec<i64>),
    Float32(Vec<f32>),
    Float64(Vec<f64>),
    Decimal(Vec<i128>, Box<DecimalReader>),
    Date(Vec<i32>, TimeReader),
    Timestamp(Vec<i64>, TimeReader),
    Text(ByteStrings<i32>),
    Binary(ByteStrings<i32>),
    Json(ByteStrings<i64>),
    List(Box<ListDecoder>),
    Map(Box<MapDecoder>),
    Row(Box<RowDecoder>),
}

impl Decoder {
    fn new(data_type: &DataType, format: TimeFormat, depth: usize) -> Result<Self> {
        if depth > MAX_DEPTH {
            return Err(Error::InvalidInput(format!(
                "a type is nested more than {MAX_DEPTH} levels deep"
            )));
        }
        let child = |data_type: &DataType| Self::new(data_type, format, depth + 1);
        let unsupported = || Error::InvalidInput(format!("no stored value reads as {data_type}"));
        let values = match data_type {
            DataType::Boolean => Values::Boolean(Default::default()),
            DataType::Int8 => Values::Int8(Vec::new()),
            DataType::Int16 => Values::Int16(Vec::new()),
            DataType::Int32 => Values::Int32(Vec::new()),
            DataType::Int64 => Values::Int64(Vec::new()),
            DataType::Float32 => Values::Float32(Vec::new()),
            DataType::Float64 => Values::Float64(Vec::new()),
            DataType::Decimal128(precision, scale) => {
                let reader = DecimalReader::new(*precision, *scale).ok_or_else(unsupported)?;
                Values::Decimal(Vec::new(), Box::new(reader))
            }
            DataType::Date32 => Values::Date(Vec::new(), TimeReader::new(format, NANOS_PER_DAY)),
            DataType::Timestamp(unit, _) => {
                Values::Timestamp(Vec::new(), TimeReader::new(format, tick_of(*unit)))
            }
            DataType::Utf8 => Values::Text(ByteStrings::new()),
            DataType::Binary => Values::Binary(ByteStrings::new()),
            DataType::LargeUtf8 => Values::Json(ByteStrings::new()),
            DataType::List(item) => {
                Values::List(Box::new(ListDecoder::new(child(item.data_type())?)))
            }
            DataType::Map(entries, _) => match entries.data_type() {
                DataType::Struct(pair) if pair.len() == 2 => {
                    let (keys, values) = (child(pair[0].data_type())?, child(pair[1].data_type())?);
                    Values::Map(Box::new(MapDecoder::new(entries, keys, values)))
                }
                _ => return Err(unsupported()),
            },
            DataType::Struct(fields) => Values::Row(Box::new(RowDecoder::new(fields, child)?)),
            _ => return Err(unsupported()),
        };
        Ok(Self { values, len: 0, nulls: Vec::new(), data_type: data_type.clone() })
    }

    /// Appends a bin's value. The commonest pairs of type and particle skip the general path.
    #[inline(always)]
    fn append_particle(
        &mut self,
        particle: u8,
        bytes: &[u8],
        misfits: &mut Misfits,
    ) -> Result<(), Fault> {
        match (&mut self.values, particle, <[u8; 8]>::try_from(bytes)) {
            (Values::Int64(values), particle::INTEGER, Ok(word)) => {
                values.push(i64::from_be_bytes(word));
            }
            (Values::Float64(values), particle::FLOAT, Ok(word)) => {
                values.push(number::with_positive_nan(f64::from_be_bytes(word)));
            }
            (Values::Text(values), particle::STRING, _) => {
                if values.push_text(bytes).is_err() {
                    return self.append_any_particle(particle, bytes, misfits);
                }
            }
            _ => return self.append_any_particle(particle, bytes, misfits),
        }
        self.len += 1;
        Ok(())
    }

    #[inline(never)]
    fn append_any_particle(
        &mut self,
        particle: u8,
        bytes: &[u8],
        misfits: &mut Misfits,
    ) -> Result<(), Fault> {
        let (value, mut contents) = Value::of_particle(particle, bytes)?;
        self.append(value, &mut contents, misfits)
    }

    /// Appends a value, or NULL if it is nil or a misfit that the policy forgives.
    #[inline(always)]
    fn append(
        &mut self,
        value: Value<'_>,
        contents: &mut Unpacker<'_>,
        misfits: &mut Misfits,
    ) -> Result<(), Fault> {
        let start = *contents;
        match self.append_strictly(value, contents, misfits) {
            Err(Fault::Misfit(..)) if matches!(value, Value::Nil) => {}
            Err(Fault::Misfit(..)) if misfits.policy == MisfitPolicy::Null => {
                self.truncate(self.len);
                *contents = start;
                contents.skip_contents(value)?;
                misfits.read_as_null += 1;
            }
            outcome => return outcome,
        }
        self.pad_to(self.len + 1);
        Ok(())
    }

    /// Appends a value that may not be NULL. A failure can leave part of it behind.
    #[inline(always)]
    fn append_strictly(
        &mut self,
        value: Value<'_>,
        contents: &mut Unpacker<'_>,
        misfits: &mut Misfits,
    ) -> Result<(), Fault> {
        match (&mut self.values, value) {
            (_, Value::Nil) => return Err(Fault::Misfit(ValueKind::Nil, Reason::Type)),
            (Values::Boolean(values), _) => values.0.push(number::boolean(value)?),
            (Values::Int8(values), _) => values.push(number::integer(value)?),
            (Values::Int16(values), _) => values.push(number::integer(value)?),
            (Values::Int32(values), _) => values.push(number::integer(value)?),
            (Values::Int64(values), _) => values.push(number::integer(value)?),
            (Values::Float32(values), _) => values.push(number::real(value)?),
            (Values::Float64(values), _) => values.push(number::double(value)?),
            (Values::Decimal(values, reader), _) => values.push(reader.read(value)?),
            (Values::Date(values, reader), _) => values.push(reader.read(value)?),
            (Values::Timestamp(values, reader), _) => values.push(reader.read(value)?),
            (Values::Text(values), Value::String(text)) => values.push_text(text)?,
            (Values::Binary(values), Value::Blob(bytes)) => values.push(bytes),
            (Values::Json(values), _) => {
                values.push_with(|text| json::write(text, value, contents, 0))?;
            }
            (Values::List(list), Value::List(length)) => list.append(length, contents, misfits)?,
            (Values::Map(map), Value::Map(length)) => map.append(length, contents, misfits)?,
            (Values::Row(row), Value::Map(length)) => {
                row.append(self.len, length, contents, misfits)?;
            }
            _ => return Err(Reason::Type.of(value)),
        }
        self.len += 1;
        Ok(())
    }

    /// Makes `row` the next to be appended; false if it already has a value.
    #[inline(always)]
    fn seek(&mut self, row: usize) -> bool {
        if self.len < row {
            self.pad_to(row);
        }
        self.len == row
    }

    fn pad_to(&mut self, len: usize) {
        let run = self.len as u32..len as u32;
        match self.nulls.last_mut() {
            Some(last) if last.end == run.start => last.end = run.end,
            _ => self.nulls.push(run),
        }
        match &mut self.values {
            Values::Int64(values) => values.pad_to(len),
            Values::Float64(values) => values.pad_to(len),
            Values::Text(values) => values.pad_to(len),
            _ => self.buffers().pad_to(len),
        }
        self.len = len;
    }

    /// Drops everything after `len` values, including any half-appended one.
    fn truncate(&mut self, len: usize) {
        let len = self.len.min(len);
        while self.nulls.pop_if(|run| run.start as usize >= len).is_some() {}
        if let Some(last) = self.nulls.last_mut() {
            last.end = last.end.min(len as u32);
        }
        self.buffers().truncate(len);
        self.len = len;
    }

    /// The bytes that the array takes once padded to `len` values.
    fn size(&mut self, len: usize) -> usize {
        self.buffers().size(len) + len / 8
    }

    /// Takes the array, padded to `len` values, and starts the next.
    fn finish(&mut self, len: usize) -> ArrayData {
        self.seek(len);
        let nulls = (!self.nulls.is_empty()).then(|| buffers::validity(self.nulls.drain(..), len));
        self.len = 0;
        let array = ArrayData::builder(self.data_type.clone());
        let array = array.len(len).nulls(nulls);
        build(self.buffers().finish(array, len))
    }

    fn buffers(&mut self) -> &mut dyn Buffers {
        match &mut self.values {
            Values::Boolean(values) => values,
            Values::Int8(values) => values,
            Values::Int16(values) => values,
            Values::Int32(values) | Values::Date(values, _) => values,
            Values::Int64(values) | Values::Timestamp(values, _) => values,
            Values::Float32(values) => values,
            Values::Float64(values) => values,
            Values::Decimal(values, _) => values,
            Values::Text(values) | Values::Binary(values) => values,
            Values::Json(values) => values,
            Values::List(list) => list.as_mut(),
            Values::Map(map) => map.as_mut(),
            Values::Row(row) => row.as_mut(),
        }
    }
}

fn build(array: ArrayDataBuilder) -> ArrayData {
    // SAFETY: each buffer was made for this type and padded to this length, offsets only grow
    // and end at their data's length, and text was checked as UTF-8 before it was appended.
    unsafe { array.build_unchecked() }
}

fn is_utf8(bytes: &[u8]) -> bool {
    simdutf8::basic::from_utf8(bytes).is_ok()
}

//! The one decoder: stored values into Arrow buffers.
//!
//! Each value is put at its row's place in buffers that start as all NULL, so a bin that a record
//! lacks costs that record nothing.

mod block;
mod buffers;
mod collection;
mod column;
mod decimal;
#[cfg(test)]
mod fuzz;
pub(crate) mod json;
mod number;
mod pen;
mod record;
mod row;
mod slots;
mod time;

use std::hint::cold_path;
use std::ops::Range;

use arrow::array::{ArrayData, ArrayDataBuilder};
use arrow::datatypes::DataType;

use self::buffers::{Buffers, ByteStrings, Cells, Flags, Validity};
use self::collection::{ListDecoder, MapDecoder};
use self::decimal::DecimalReader;
pub(crate) use self::record::RecordDecoder;
use self::row::RowDecoder;
use self::time::TimeReader;
use crate::column::{NANOS_PER_DAY, tick_of};
use crate::error::Malformed;
use crate::msgpack::Unpacker;
use crate::span::{HALF_WINDOW, Short, Span, WINDOW};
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
    validity: Validity,
    data_type: DataType,
}

#[derive(Debug)]
#[repr(u8)]
enum Values {
    /// Bigints or doubles, with the particle that stores them. As one kind, they take one branch.
    Words(u8, Cells<u64>),
    Text(ByteStrings<i32>),
    Boolean(Flags),
    Int8(Cells<i8>),
    Int16(Cells<i16>),
    Int32(Cells<i32>),
    Float32(Cells<f32>),
    Decimal(Cells<i128>, Box<DecimalReader>),
    Date(Cells<i32>, TimeReader),
    Timestamp(Cells<i64>, TimeReader),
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
            DataType::Boolean => Values::Boolean(Flags::default()),
            DataType::Int8 => Values::Int8(Cells::default()),
            DataType::Int16 => Values::Int16(Cells::default()),
            DataType::Int32 => Values::Int32(Cells::default()),
            DataType::Int64 => Values::Words(particle::INTEGER, Cells::default()),
            DataType::Float32 => Values::Float32(Cells::default()),
            DataType::Float64 => Values::Words(particle::FLOAT, Cells::default()),
            DataType::Decimal128(precision, scale) => {
                let reader = DecimalReader::new(*precision, *scale).ok_or_else(unsupported)?;
                Values::Decimal(Cells::default(), Box::new(reader))
            }
            DataType::Date32 => {
                Values::Date(Cells::default(), TimeReader::new(format, NANOS_PER_DAY))
            }
            DataType::Timestamp(unit, _) => {
                Values::Timestamp(Cells::default(), TimeReader::new(format, tick_of(*unit)))
            }
            DataType::Utf8 => Values::Text(ByteStrings::default()),
            DataType::Binary => Values::Binary(ByteStrings::default()),
            DataType::LargeUtf8 => Values::Json(ByteStrings::default()),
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
        Ok(Self { values, validity: Validity::default(), data_type: data_type.clone() })
    }

    /// Reserves a place for the value that is put next. False if it already has one.
    #[inline(always)]
    fn claim(&mut self, place: usize) -> bool {
        self.validity.claim(place)
    }

    /// For the members of lists or maps, which leave no gaps and so need no claims.
    fn of_members(self) -> Self {
        Self { validity: Validity::of_members(), ..self }
    }

    /// Puts a bin's value or a stored key.
    #[inline(always)]
    fn put_particle(
        &mut self,
        place: usize,
        particle: u8,
        span: Span<'_>,
        misfits: &mut Misfits,
    ) -> Result<(), Fault> {
        if let Values::Text(texts) = &mut self.values
            && particle == particle::STRING
            && let Some(text) = span.short().filter(|text| text.is_ascii())
        {
            texts.put_short(place, text);
            return Ok(());
        }
        let (value, mut contents) = Value::of_particle(particle, span)?;
        self.put(place, value, &mut contents, misfits)
    }

    /// Reads a member of a list or map, and puts it as [`Self::put`] does.
    #[inline(always)]
    fn put_next(
        &mut self,
        place: usize,
        contents: &mut Unpacker<'_>,
        misfits: &mut Misfits,
    ) -> Result<(), Fault> {
        match self.put_next_if_common(place, contents) {
            Some(()) => Ok(()),
            None => {
                cold_path();
                contents.lend(|contents| self.put_any_next::<true>(place, contents, misfits))
            }
        }
    }

    /// Reads a member of a list or map, and puts it as [`Self::put_strictly`] does.
    #[inline(always)]
    fn put_next_strictly(
        &mut self,
        place: usize,
        contents: &mut Unpacker<'_>,
        misfits: &mut Misfits,
    ) -> Result<(), Fault> {
        match self.put_next_if_common(place, contents) {
            Some(()) => Ok(()),
            None => {
                cold_path();
                contents.lend(|contents| self.put_any_next::<false>(place, contents, misfits))
            }
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn put_next_if_common(&mut self, place: usize, contents: &mut Unpacker<'_>) -> Option<()> {
        match &mut self.values {
            Values::Text(texts) => match contents.short_string::<HALF_WINDOW>(Short::is_ascii) {
                Some(text) => texts.put_short(place, text),
                None => texts.put_short(place, contents.short_string::<WINDOW>(Short::is_ascii)?),
            },
            Values::Words(particle::INTEGER, words) => {
                let integer = contents.common_integer()?;
                *words.at(place) = integer.cast_unsigned();
            }
            Values::Words(_, words) => {
                let double = contents.double()?;
                *words.at(place) = double.to_bits();
            }
            _ => return None,
        }
        Some(())
    }

    /// As [`Self::put_next`], but a small row takes no call either.
    #[inline(always)]
    fn put_next_item(
        &mut self,
        place: usize,
        contents: &mut Unpacker<'_>,
        misfits: &mut Misfits,
    ) -> Result<(), Fault> {
        let start = *contents;
        if let Values::Row(row) = &mut self.values
            && let Some(length) = contents.short_map()
        {
            let Err(fault) = row.put(place, length, contents, misfits) else { return Ok(()) };
            *contents = start;
            self.forgive(place, fault, misfits)?;
            return Ok(contents.lend(|contents| contents.skip(1))?);
        }
        self.put_next(place, contents, misfits)
    }

    #[inline(never)]
    fn put_any_next<const NULLABLE: bool>(
        &mut self,
        place: usize,
        contents: &mut Unpacker<'_>,
        misfits: &mut Misfits,
    ) -> Result<(), Fault> {
        let value = contents.next()?;
        match NULLABLE {
            true => self.put(place, value, contents, misfits),
            false => self.put_strictly(place, value, contents, misfits),
        }
    }

    /// Puts a value, or leaves NULL if it is nil or a misfit that the policy forgives.
    #[inline(always)]
    fn put(
        &mut self,
        place: usize,
        value: Value<'_>,
        contents: &mut Unpacker<'_>,
        misfits: &mut Misfits,
    ) -> Result<(), Fault> {
        let start = *contents;
        if matches!(value, Value::Nil) {
            self.validity.set_null(place);
        } else if let Err(fault) = self.put_strictly(place, value, contents, misfits) {
            self.forgive(place, fault, misfits)?;
            *contents = start;
            contents.skip_contents(value)?;
        }
        Ok(())
    }

    /// Leaves NULL in place of a value that failed, if it is a misfit and the policy allows.
    #[cold]
    fn forgive(&mut self, place: usize, fault: Fault, misfits: &mut Misfits) -> Result<(), Fault> {
        if !matches!((fault, misfits.policy), (Fault::Misfit(..), MisfitPolicy::Null)) {
            return Err(fault);
        }
        self.forget(place..place + 1);
        self.validity.set_null(place);
        misfits.read_as_null += 1;
        Ok(())
    }

    /// Puts a value that may not be NULL. A failure can leave part of it behind.
    #[inline(always)]
    fn put_strictly(
        &mut self,
        place: usize,
        value: Value<'_>,
        contents: &mut Unpacker<'_>,
        misfits: &mut Misfits,
    ) -> Result<(), Fault> {
        match (&mut self.values, value) {
            (_, Value::Nil) => return Err(Fault::Misfit(ValueKind::Nil, Reason::Type)),
            (Values::Words(particle::INTEGER, words), _) => {
                *words.at(place) = number::integer::<i64>(value)?.cast_unsigned();
            }
            (Values::Words(_, words), _) => *words.at(place) = number::double(value)?.to_bits(),
            (Values::Boolean(values), _) => values.set(place, number::boolean(value)?),
            (Values::Int8(values), _) => *values.at(place) = number::integer(value)?,
            (Values::Int16(values), _) => *values.at(place) = number::integer(value)?,
            (Values::Int32(values), _) => *values.at(place) = number::integer(value)?,
            (Values::Float32(values), _) => *values.at(place) = number::real(value)?,
            (Values::Decimal(values, reader), _) => *values.at(place) = reader.read(value)?,
            (Values::Date(values, reader), _) => *values.at(place) = reader.read(value)?,
            (Values::Timestamp(values, reader), _) => *values.at(place) = reader.read(value)?,
            (Values::Text(values), Value::String(text)) => values.put_text(place, text)?,
            (Values::Binary(values), Value::Blob(bytes)) => values.put(place, bytes),
            (Values::Json(values), _) => {
                values.put_with(place, |text| json::write(text, value, contents, 0))?;
            }
            (Values::List(_), Value::List(len))
            | (Values::Map(_) | Values::Row(_), Value::Map(len)) => {
                self.put_members(place, len, contents, misfits)?;
            }
            _ => return Err(Reason::Type.of(value)),
        }
        Ok(())
    }

    /// Puts a list or map whose head has been read, and suits the type.
    #[inline(never)]
    fn put_members(
        &mut self,
        place: usize,
        length: u32,
        contents: &mut Unpacker<'_>,
        misfits: &mut Misfits,
    ) -> Result<(), Fault> {
        contents.lend(|contents| match &mut self.values {
            Values::List(list) => list.put(place, length, contents, misfits),
            Values::Map(map) => map.put(place, length, contents, misfits),
            Values::Row(row) => row.put(place, length, contents, misfits),
            _ => Err(Fault::Misfit(ValueKind::Map, Reason::Type)),
        })?;
        Ok(contents.check_end()?)
    }

    /// Empties these places. There must be no value after them.
    fn forget(&mut self, places: Range<usize>) {
        self.validity.forget(places.clone());
        self.buffers().forget(places);
    }

    /// The bytes that an array of `len` values takes.
    fn size(&mut self, len: usize) -> usize {
        self.buffers().size(len) + len.div_ceil(8)
    }

    /// Takes an array of `len` values, and starts the next.
    fn finish(&mut self, len: usize) -> ArrayData {
        if let Values::Words(particle::FLOAT, words) = &mut self.values {
            words.all().iter_mut().for_each(number::make_nan_positive);
        }
        let nulls = self.validity.take(len);
        let array = ArrayData::builder(self.data_type.clone()).len(len).nulls(nulls);
        build(self.buffers().finish(array, len))
    }

    fn buffers(&mut self) -> &mut dyn Buffers {
        match &mut self.values {
            Values::Words(_, values) => values,
            Values::Boolean(values) => values,
            Values::Int8(values) => values,
            Values::Int16(values) => values,
            Values::Int32(values) | Values::Date(values, _) => values,
            Values::Timestamp(values, _) => values,
            Values::Float32(values) => values,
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
    // and end at their data's length, and text was checked as UTF-8 before it was put.
    unsafe { array.build_unchecked() }
}

fn is_utf8(bytes: &[u8]) -> bool {
    simdutf8::basic::from_utf8(bytes).is_ok()
}

//! Builds Arrow arrays from text and from JSON. A value that a column cannot hold is an error.

mod json;
mod scalar;

use std::sync::Arc;

use arrow::array::{
    ArrayRef, LargeStringBuilder, ListArray, MapArray, NullBufferBuilder, StructArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, Fields};

use crate::error::{Error, Result, bail, error, excerpt};
use crate::names::Names;
pub(crate) use json::{compact, for_each_member, string_length, validate};
use scalar::Scalars;
pub(crate) use scalar::{Number, date_time};

/// Checks that files can hold a column.
pub(crate) fn check(field: &Field) -> Result<()> {
    Decoder::new(field.data_type()).map(drop).map_err(|error| error.in_column(field.name()))
}

/// The values of one column. After an error it must not be used again.
pub(crate) struct Decoder {
    data_type: DataType,
    values: Values,
}

enum Values {
    Scalar(Box<dyn Scalars>),
    Json(LargeStringBuilder),
    Array(Lengths, Box<Decoder>),
    Map(Lengths, Box<[Decoder; 2]>),
    Row(NullBufferBuilder, Rows),
}

impl Decoder {
    pub(crate) fn new(data_type: &DataType) -> Result<Self> {
        let values = match data_type {
            DataType::LargeUtf8 => Values::Json(LargeStringBuilder::with_capacity(0, 0)),
            DataType::List(item) => {
                Values::Array(Lengths::default(), Box::new(Self::new(item.data_type())?))
            }
            DataType::Map(entries, _) => {
                let [key, value] = entry_types(entries)?;
                Values::Map(Lengths::default(), Box::new([Self::new(key)?, Self::new(value)?]))
            }
            DataType::Struct(fields) => Values::Row(NullBufferBuilder::new(0), Rows::new(fields)?),
            other => match scalar::builder(other) {
                Some(scalars) => Values::Scalar(scalars),
                None => bail!(
                    InvalidArgument,
                    "files cannot hold the type {}. Cast it to another",
                    aeroflight_sql::types::name(other)
                ),
            },
        };
        Ok(Self { data_type: data_type.clone(), values })
    }

    /// Adds a value as CSV or a folder's name gives it. Nested types and json are read from JSON text.
    pub(crate) fn push_text(&mut self, text: Option<&str>) -> Result<()> {
        let text =
            text.map(|text| if self.data_type == DataType::Utf8 { text } else { text.trim() });
        match (text, &mut self.values) {
            (None, _) => self.push_null(),
            (Some(""), _) if !matches!(self.data_type, DataType::Utf8 | DataType::Binary) => {
                self.push_null()
            }
            (Some(text), Values::Scalar(scalars)) => {
                scalars.push(text).ok_or_else(|| misfit(text, &self.data_type))?
            }
            (Some(text), _) => {
                validate(text).map_err(|_| misfit(text, &self.data_type))?;
                self.push_json(text)?;
            }
        }
        Ok(())
    }

    /// Adds a value from valid JSON that has no space around it.
    pub(crate) fn push_json(&mut self, text: &str) -> Result<()> {
        match (text.as_bytes().first(), &mut self.values) {
            (Some(b'n'), _) => self.push_null(),
            (_, Values::Json(texts)) => texts.append_value(compact(text)),
            (_, Values::Scalar(scalars)) => {
                json::with_plain_text(text, |plain| scalars.push(plain))?
                    .ok_or_else(|| misfit(text, &self.data_type))?;
            }
            (Some(b'['), Values::Array(lengths, items)) => {
                lengths.push(Some(json::for_each_item(text, |item| items.push_json(item))?))
            }
            (Some(b'{'), Values::Map(lengths, entry)) => {
                let [keys, values] = &mut **entry;
                let length = for_each_member(text, |key, value| {
                    keys.push_text(Some(key))?;
                    values.push_json(value)
                })?;
                lengths.push(Some(length));
            }
            (Some(b'{'), Values::Row(nulls, rows)) => {
                rows.push_object(text)?;
                nulls.append_non_null();
            }
            _ => return Err(misfit(text, &self.data_type)),
        }
        Ok(())
    }

    fn push_null(&mut self) {
        match &mut self.values {
            Values::Scalar(scalars) => scalars.push_null(),
            Values::Json(texts) => texts.append_null(),
            Values::Array(lengths, _) | Values::Map(lengths, _) => lengths.push(None),
            Values::Row(nulls, rows) => {
                rows.columns.iter_mut().for_each(Self::push_null);
                nulls.append_null();
            }
        }
    }

    /// The values added since the last call.
    pub(crate) fn finish(&mut self) -> Result<ArrayRef> {
        Ok(match (&mut self.values, &self.data_type) {
            (Values::Scalar(scalars), _) => scalars.take(),
            (Values::Json(texts), _) => Arc::new(texts.finish()),
            (Values::Array(lengths, items), DataType::List(item)) => Arc::new(ListArray::try_new(
                Arc::clone(item),
                lengths.offsets(),
                items.finish()?,
                lengths.nulls.finish(),
            )?),
            (Values::Map(lengths, entry), DataType::Map(entries, _)) => {
                let entry = [entry[0].finish()?, entry[1].finish()?];
                map_array(entries, lengths.offsets(), entry, lengths.nulls.finish())?
            }
            (Values::Row(nulls, rows), _) => {
                Arc::new(StructArray::try_new(rows.fields.clone(), rows.finish()?, nulls.finish())?)
            }
            (_, other) => bail!(Internal, "the values are not those of {other}"),
        })
    }
}

/// The fields of a row, or the columns of a table.
pub(crate) struct Rows {
    fields: Fields,
    names: Names,
    columns: Vec<Decoder>,
}

impl Rows {
    pub(crate) fn new(fields: &Fields) -> Result<Self> {
        let columns =
            fields.iter().map(|field| Decoder::new(field.data_type())).collect::<Result<_>>()?;
        Ok(Self { fields: fields.clone(), names: Names::of(fields), columns })
    }

    /// Matches names against more fields than are decoded, so that a projection changes no match.
    /// `wanted` gives the place of each decoded field among `names`.
    pub(crate) fn push_members(
        &mut self,
        object: &str,
        names: &Names,
        wanted: &[usize],
    ) -> Result<()> {
        let members = names.members(object)?;
        Self::push_each(&self.fields, &mut self.columns, |index| members[wanted[index]])
    }

    fn push_object(&mut self, object: &str) -> Result<()> {
        let members = self.names.members(object)?;
        Self::push_each(&self.fields, &mut self.columns, |index| members[index])
    }

    fn push_each<'a>(
        fields: &Fields,
        columns: &mut [Decoder],
        member: impl Fn(usize) -> Option<&'a str>,
    ) -> Result<()> {
        columns.iter_mut().enumerate().try_for_each(|(index, column)| {
            column
                .push_json(member(index).unwrap_or("null"))
                .map_err(|error| error.in_column(fields[index].name()))
        })
    }

    pub(crate) fn finish(&mut self) -> Result<Vec<ArrayRef>> {
        self.columns.iter_mut().map(Decoder::finish).collect()
    }
}

/// The sizes of arrays or maps.
struct Lengths {
    lengths: Vec<usize>,
    nulls: NullBufferBuilder,
}

impl Default for Lengths {
    fn default() -> Self {
        Self { lengths: Vec::new(), nulls: NullBufferBuilder::new(0) }
    }
}

impl Lengths {
    fn push(&mut self, length: Option<usize>) {
        self.lengths.push(length.unwrap_or(0));
        self.nulls.append(length.is_some());
    }

    fn offsets(&mut self) -> OffsetBuffer<i32> {
        OffsetBuffer::from_lengths(self.lengths.drain(..))
    }
}

/// The types of a map's keys and values.
pub(crate) fn entry_types(entries: &Field) -> Result<[&DataType; 2]> {
    match entries.data_type() {
        DataType::Struct(entry) if entry.len() == 2 => {
            Ok([entry[0].data_type(), entry[1].data_type()])
        }
        other => bail!(FailedPrecondition, "a map's entries cannot be of type {other}"),
    }
}

pub(crate) fn map_array(
    entries: &Arc<Field>,
    offsets: OffsetBuffer<i32>,
    keys_and_values: [ArrayRef; 2],
    nulls: Option<arrow::buffer::NullBuffer>,
) -> Result<ArrayRef> {
    let DataType::Struct(fields) = entries.data_type() else {
        bail!(Internal, "a map's entries are not rows");
    };
    if keys_and_values[0].null_count() > 0 {
        bail!(
            FailedPrecondition,
            "a map has a key that is empty or null. Declare its keys as varchar"
        );
    }
    let pairs = StructArray::try_new(fields.clone(), keys_and_values.into(), None)?;
    Ok(Arc::new(MapArray::try_new(Arc::clone(entries), offsets, pairs, nulls, false)?))
}

fn misfit(text: &str, data_type: &DataType) -> Error {
    let remedy = match data_type {
        DataType::Date32 | DataType::Timestamp(..)
            if date_time(text.trim_matches('"')).is_some() =>
        {
            "Declare the column with more precision, such as timestamp(6)"
        }
        DataType::Date32 | DataType::Timestamp(..) => {
            "Dates must have the year first, as in 2024-01-31 10:30:00. For another form, declare the column as varchar or \
             bigint, and convert it with date_parse or from_unixtime"
        }
        DataType::Binary => {
            "Bytes must be in base64; declare the column as varchar to read other text"
        }
        DataType::LargeUtf8 => "It is not JSON text; declare the column as varchar",
        nested if nested.is_nested() => "Declare the column as json to read any JSON value",
        _ => "Declare the column with a type that holds it, such as varchar",
    };
    error!(
        FailedPrecondition,
        "{} does not fit the type {}. {remedy}",
        excerpt(text),
        aeroflight_sql::types::name(data_type)
    )
}

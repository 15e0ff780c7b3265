//! Writes Arrow values as text and as JSON, in forms that the decoder reads back.

use arrow::array::{Array, AsArray, BinaryArray, LargeStringArray, StringArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::decode::compact;
use crate::error::{Result, error};

const FORMAT: FormatOptions<'static> = FormatOptions::new().with_display_error(false);

pub(crate) struct Encoder<'a> {
    nulls: Option<NullBuffer>,
    values: Values<'a>,
}

enum Values<'a> {
    String(&'a StringArray),
    Json(&'a LargeStringArray),
    Bytes(&'a BinaryArray),
    /// Numbers and booleans.
    Bare(ArrayFormatter<'a>),
    /// Dates and times.
    Quoted(ArrayFormatter<'a>),
    Array(&'a OffsetBuffer<i32>, Box<Encoder<'a>>),
    Map(&'a OffsetBuffer<i32>, Box<[Encoder<'a>; 2]>),
    /// Each field's name, as JSON.
    Row(Vec<(String, Encoder<'a>)>),
}

impl<'a> Encoder<'a> {
    pub(crate) fn new(array: &'a dyn Array) -> Result<Self> {
        let values = match array.data_type() {
            DataType::Utf8 => Values::String(array.as_string()),
            DataType::LargeUtf8 => Values::Json(array.as_string()),
            DataType::Binary => Values::Bytes(array.as_binary()),
            DataType::List(_) => Values::Array(
                array.as_list().offsets(),
                Box::new(Self::new(array.as_list::<i32>().values())?),
            ),
            DataType::Map(..) => {
                let map = array.as_map();
                Values::Map(
                    map.offsets(),
                    Box::new([Self::new(map.keys())?, Self::new(map.values())?]),
                )
            }
            DataType::Struct(_) => Values::Row(Self::fields(array.as_struct())?),
            other if other.is_numeric() || *other == DataType::Boolean => {
                Values::Bare(ArrayFormatter::try_new(array, &FORMAT)?)
            }
            _ => Values::Quoted(ArrayFormatter::try_new(array, &FORMAT)?),
        };
        Ok(Self { nulls: array.logical_nulls(), values })
    }

    fn fields(rows: &'a StructArray) -> Result<Vec<(String, Self)>> {
        let fields = std::iter::zip(rows.fields(), rows.columns());
        fields.map(|(field, column)| Ok((json_string(field.name())?, Self::new(column)?))).collect()
    }

    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// The value as CSV and folder names have it, written over `buffer`. None for NULL.
    pub(crate) fn text<'b>(&self, row: usize, buffer: &'b mut String) -> Result<Option<&'b str>> {
        buffer.clear();
        if self.is_null(row) {
            return Ok(None);
        }
        self.write_text(row, buffer)?;
        Ok(Some(buffer))
    }

    fn write_text(&self, row: usize, out: &mut String) -> Result<()> {
        match &self.values {
            Values::String(strings) => out.push_str(strings.value(row)),
            Values::Bytes(bytes) => BASE64_STANDARD.encode_string(bytes.value(row), out),
            Values::Bare(formatter) | Values::Quoted(formatter) => {
                formatter.value(row).write(out)?;
                // Java reads only the long name.
                if out.ends_with("inf") {
                    out.replace_range(out.len() - "inf".len().., "Infinity");
                }
            }
            _ => self.write_json(row, out)?,
        }
        Ok(())
    }

    pub(crate) fn write_json(&self, row: usize, out: &mut String) -> Result<()> {
        let within = |offsets: &OffsetBuffer<i32>| offsets[row] as usize..offsets[row + 1] as usize;
        match &self.values {
            _ if self.is_null(row) => out.push_str("null"),
            Values::String(strings) => out.push_str(&json_string(strings.value(row))?),
            Values::Json(texts) => out.push_str(&compact(texts.value(row))),
            Values::Bare(_) => {
                let start = out.len();
                self.write_text(row, out)?;
                if matches!(&out[start..], "NaN" | "Infinity" | "-Infinity") {
                    out.insert(start, '"');
                    out.push('"');
                }
            }
            Values::Bytes(_) | Values::Quoted(_) => {
                out.push('"');
                self.write_text(row, out)?;
                out.push('"');
            }
            Values::Array(offsets, items) => {
                write_all(['[', ']'], within(offsets), out, |item, out| {
                    items.write_json(item, out)
                })?
            }
            Values::Map(offsets, entry) => {
                write_all(['{', '}'], within(offsets), out, |index, out| {
                    out.extend([
                        &json_string(
                            entry[0].text(index, &mut String::new())?.unwrap_or_default(),
                        )?,
                        ":",
                    ]);
                    entry[1].write_json(index, out)
                })?
            }
            Values::Row(fields) => write_all(['{', '}'], fields, out, |(name, field), out| {
                out.extend([name, ":"]);
                field.write_json(row, out)
            })?,
        }
        Ok(())
    }
}

fn write_all<T>(
    [open, close]: [char; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut String,
    write: impl Fn(T, &mut String) -> Result<()>,
) -> Result<()> {
    out.push(open);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(',');
        }
        write(item, out)?;
    }
    out.push(close);
    Ok(())
}

fn json_string(text: &str) -> Result<String> {
    serde_json::to_string(text).map_err(|error| error!(Internal, "{error}"))
}

//! A column's values as text and as JSON.
//!
//! Arrow's own JSON writer will not do: it turns NaN into null and refuses maps with integer keys.

use std::fmt::Write;
use std::ops::Range;

use anyhow::Result;
use arrow::array::{Array, AsArray, RecordBatch};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, Schema};
use arrow::util::display::{ArrayFormatter, FormatOptions};

const OPTIONS: FormatOptions<'static> = FormatOptions::new().with_display_error(false);

pub(super) struct Cells<'a> {
    nulls: Option<NullBuffer>,
    shape: Shape<'a>,
}

enum Shape<'a> {
    Scalar(ArrayFormatter<'a>, InJson),
    List(&'a OffsetBuffer<i32>, Box<Cells<'a>>),
    Map(&'a OffsetBuffer<i32>, Box<[Cells<'a>; 2]>),
    /// Each field's name is ready quoted.
    Row(Vec<(String, Cells<'a>)>),
}

/// How a scalar's text goes into JSON.
#[derive(Clone, Copy, PartialEq)]
enum InJson {
    Quoted,
    Bare,
    /// Bare, unless it is NaN or infinite.
    Float,
    /// The text is JSON already.
    Embedded,
}

impl<'a> Cells<'a> {
    pub(super) fn of_columns(schema: &Schema, batch: &'a RecordBatch) -> Result<Vec<Self>> {
        schema
            .fields()
            .iter()
            .zip(batch.columns())
            .map(|(field, column)| Cells::new(field, column))
            .collect()
    }

    /// Whole rows, as objects.
    pub(super) fn of_rows(schema: &Schema, batch: &'a RecordBatch) -> Result<Self> {
        let names = schema.fields().iter().map(|field| quoted(field.name()));
        Ok(Cells {
            nulls: None,
            shape: Shape::Row(names.zip(Cells::of_columns(schema, batch)?).collect()),
        })
    }

    fn new(field: &Field, array: &'a dyn Array) -> Result<Self> {
        let shape = match array.data_type() {
            DataType::List(item) => {
                let lists = array.as_list();
                Shape::List(lists.offsets(), Box::new(Cells::new(item, lists.values())?))
            }
            DataType::Map(..) => {
                let maps = array.as_map();
                let (key, value) = maps.entries_fields();
                Shape::Map(
                    maps.offsets(),
                    Box::new([Cells::new(key, maps.keys())?, Cells::new(value, maps.values())?]),
                )
            }
            DataType::Struct(fields) => {
                let fields = fields.iter().zip(array.as_struct().columns());
                Shape::Row(
                    fields
                        .map(|(field, values)| {
                            Ok((quoted(field.name()), Cells::new(field, values)?))
                        })
                        .collect::<Result<_>>()?,
                )
            }
            scalar => {
                let in_json = match scalar {
                    _ if crate::sql_type::is_json(field) => InJson::Embedded,
                    _ if scalar.is_floating() => InJson::Float,
                    _ if scalar.is_numeric() || *scalar == DataType::Boolean => InJson::Bare,
                    _ => InJson::Quoted,
                };
                Shape::Scalar(ArrayFormatter::try_new(array, &OPTIONS)?, in_json)
            }
        };
        Ok(Cells { nulls: array.logical_nulls(), shape })
    }

    pub(super) fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Appends a value that is not null. A nested one is written as JSON.
    pub(super) fn write_text(&self, row: usize, out: &mut String) -> Result<()> {
        let Shape::Scalar(formatter, in_json) = &self.shape else {
            return self.write_json(row, out);
        };
        let start = out.len();
        formatter.value(row).write(out)?;
        if *in_json == InJson::Float && out[start..].ends_with("inf") {
            out.replace_range(out.len() - "inf".len().., "Infinity");
        }
        Ok(())
    }

    pub(super) fn write_json(&self, row: usize, out: &mut String) -> Result<()> {
        if self.is_null(row) {
            return Ok(out.write_str("null")?);
        }
        let members =
            |offsets: &OffsetBuffer<i32>| offsets[row] as usize..offsets[row + 1] as usize;
        match &self.shape {
            Shape::Scalar(_, InJson::Quoted) => self.write_quoted(row, out),
            Shape::Scalar(_, in_json) => {
                let start = out.len();
                self.write_text(row, out)?;
                let text = &out[start..];
                let amended = match in_json {
                    InJson::Float if !text.ends_with(|last: char| last.is_ascii_digit()) => {
                        quoted(text)
                    }
                    // In JSON a line break can only be spacing, and here it would end the row.
                    InJson::Embedded if text.contains(['\n', '\r']) => {
                        text.replace(['\n', '\r'], " ")
                    }
                    _ => return Ok(()),
                };
                out.replace_range(start.., &amended);
                Ok(())
            }
            Shape::List(offsets, items) => {
                write_each(['[', ']'], members(offsets), out, |item, out| {
                    items.write_json(item, out)
                })
            }
            Shape::Map(offsets, entries) => {
                write_each(['{', '}'], members(offsets), out, |entry, out| {
                    entries[0].write_quoted(entry, out)?;
                    out.push(':');
                    entries[1].write_json(entry, out)
                })
            }
            Shape::Row(fields) => write_each(['{', '}'], 0..fields.len(), out, |field, out| {
                out.extend([&fields[field].0, ":"]);
                fields[field].1.write_json(row, out)
            }),
        }
    }

    fn write_quoted(&self, row: usize, out: &mut String) -> Result<()> {
        let mut text = String::new();
        self.write_text(row, &mut text)?;
        Ok(out.write_str(&quoted(&text))?)
    }
}

fn write_each(
    [open, close]: [char; 2],
    members: Range<usize>,
    out: &mut String,
    write: impl Fn(usize, &mut String) -> Result<()>,
) -> Result<()> {
    out.push(open);
    for member in members.clone() {
        if member > members.start {
            out.push(',');
        }
        write(member, out)?;
    }
    out.push(close);
    Ok(())
}

fn quoted(text: &str) -> String {
    serde_json::to_string(text).expect("a string is JSON")
}

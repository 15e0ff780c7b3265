//! JSON text: its tree, its paths, and its casts.

mod casts;
mod path;
mod standard_path;

use jiter::{Jiter, JiterError, Peek};

use crate::cast::text::java_float;
use crate::error::invalid;
use crate::limits::MAX_TYPE_DEPTH;
use crate::types::Type;
use crate::{Error, Result};
pub(crate) use casts::{can_read, can_write, read, write};
pub use path::json_path;
pub(crate) use path::{Path, find};
pub(crate) use standard_path::StandardPath;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Json {
    Null,
    Boolean(bool),
    /// As written.
    Number(String),
    String(String),
    Array(Vec<Json>),
    Object(Vec<(String, Json)>),
}

impl From<JiterError> for Error {
    fn from(error: JiterError) -> Self {
        invalid!("the text is not valid JSON: {error}")
    }
}

/// Text as the json type holds it: without spaces, and with keys in order, so that equal values have equal text.
pub(crate) fn canonical(text: &str) -> Result<String> {
    let mut tree = Json::parse(text)?;
    tree.sort_keys();
    Ok(tree.to_text())
}

impl Json {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let mut reader = Jiter::new(text.as_bytes());
        let tree = Self::next(&mut reader)?;
        reader.finish()?;
        Ok(tree)
    }

    /// The value that `reader` has come to.
    pub(crate) fn next(reader: &mut Jiter) -> Result<Self> {
        Self::next_within(reader, 0)
    }

    fn next_within(reader: &mut Jiter, depth: usize) -> Result<Self> {
        if depth > MAX_TYPE_DEPTH {
            return Err(Error::TooLarge(format!(
                "a JSON value is nested more than {MAX_TYPE_DEPTH} levels deep"
            )));
        }
        Ok(match reader.peek()? {
            Peek::Null => reader.known_null().map(|()| Self::Null)?,
            start @ (Peek::True | Peek::False) => Self::Boolean(reader.known_bool(start)?),
            Peek::String => Self::String(reader.known_str()?.to_owned()),
            Peek::Array => {
                let (mut elements, mut next) = (Vec::new(), reader.known_array()?);
                while next.is_some() {
                    elements.push(Self::next_within(reader, depth + 1)?);
                    next = reader.array_step()?;
                }
                Self::Array(elements)
            }
            Peek::Object => {
                let (mut members, mut next) =
                    (Vec::new(), reader.known_object()?.map(str::to_owned));
                while let Some(key) = next {
                    members.push((key, Self::next_within(reader, depth + 1)?));
                    next = reader.next_key()?.map(str::to_owned);
                }
                Self::Object(members)
            }
            _ => Self::Number(String::from_utf8_lossy(reader.next_number_bytes()?).into_owned()),
        })
    }

    /// Of a repeated key, the last value is kept.
    fn sort_keys(&mut self) {
        match self {
            Self::Array(elements) => elements.iter_mut().for_each(Self::sort_keys),
            Self::Object(members) => {
                members.reverse();
                members.sort_by(|left, right| left.0.encode_utf16().cmp(right.0.encode_utf16()));
                members.dedup_by(|later, earlier| later.0 == earlier.0);
                members.iter_mut().for_each(|(_, value)| value.sort_keys());
            }
            _ => {}
        }
    }

    /// A string without its quotes; a number or a boolean as written.
    pub(crate) fn into_scalar(self) -> Option<String> {
        match self {
            Self::Boolean(value) => Some(value.to_string()),
            Self::Number(text) | Self::String(text) => Some(text),
            _ => None,
        }
    }

    pub(crate) fn to_text(&self) -> String {
        let mut text = String::new();
        self.write(&mut text);
        text
    }

    fn write(&self, out: &mut String) {
        match self {
            Self::Null => out.push_str("null"),
            Self::Boolean(value) => out.push_str(if *value { "true" } else { "false" }),
            Self::Number(text) if text.contains(['.', 'e', 'E']) => {
                write_float(text.parse().unwrap_or(f64::NAN), &Type::Double, out)
            }
            Self::Number(text) => out.push_str(if text == "-0" { "0" } else { text }),
            Self::String(text) => write_string(text, out),
            Self::Array(elements) => {
                out.push('[');
                for element in elements {
                    element.write(out);
                    out.push(',');
                }
                close(out, ']');
            }
            Self::Object(members) => {
                out.push('{');
                for (key, value) in members {
                    write_string(key, out);
                    out.push(':');
                    value.write(out);
                    out.push(',');
                }
                close(out, '}');
            }
        }
    }
}

/// Ends an array or object whose members were each followed by a comma.
fn close(out: &mut String, bracket: char) {
    if out.ends_with(',') {
        out.pop();
    }
    out.push(bracket);
}

fn write_float(value: f64, ty: &Type, out: &mut String) {
    let text = java_float(value, ty);
    if value.is_finite() { out.push_str(&text) } else { write_string(&text, out) }
}

fn write_string(text: &str, out: &mut String) {
    out.push('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => out.extend(['\\', character]),
            '\u{8}' => out.push_str("\\b"),
            '\u{c}' => out.push_str("\\f"),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            // As in Trino, a character that takes two UTF-16 units is escaped too.
            ..' ' | '\u{10000}'.. => out.extend(
                character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04X}")),
            ),
            _ => out.push(character),
        }
    }
    out.push('"');
}

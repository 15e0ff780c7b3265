//! Walks JSON text without building values, so that numbers keep all their digits.

use std::borrow::Cow;

use jiter::{Jiter, JiterError};

use crate::error::{Error, Result, error};
use crate::names::Names;

/// Python and Spark write NaN and Infinity bare.
fn parser(text: &str) -> Jiter<'_> {
    Jiter::new(text.as_bytes()).with_allow_inf_nan()
}

impl From<JiterError> for Error {
    fn from(error: JiterError) -> Self {
        error!(DataLoss, "invalid JSON: {}", error.error_type)
    }
}

/// Checks that the text is one JSON value.
pub(crate) fn validate(text: &str) -> Result<(), JiterError> {
    let mut parser = parser(text);
    parser.next_skip()?;
    parser.finish()
}

/// Passes over the next value and returns its text.
fn next_value<'a>(parser: &mut Jiter, text: &'a str) -> Result<&'a str> {
    let peek = parser.peek()?;
    let start = parser.current_index();
    parser.known_skip(peek)?;
    Ok(&text[start..parser.current_index()])
}

/// Visits the name and the text of each member of an object, and returns their number.
pub(crate) fn for_each_member<'a>(
    object: &'a str,
    mut visit: impl FnMut(&str, &'a str) -> Result<()>,
) -> Result<usize> {
    let mut parser = parser(object);
    let (mut name, mut count) = (String::new(), 0);
    while let Some(key) = if count == 0 { parser.next_object()? } else { parser.next_key()? } {
        key.clone_into(&mut name);
        visit(&name, next_value(&mut parser, object)?)?;
        count += 1;
    }
    Ok(count)
}

/// Visits the text of each item of an array, and returns their number.
pub(super) fn for_each_item(
    array: &str,
    mut visit: impl FnMut(&str) -> Result<()>,
) -> Result<usize> {
    let mut parser = parser(array);
    let mut count = 0;
    while (if count == 0 { parser.next_array()? } else { parser.array_step()? }).is_some() {
        visit(next_value(&mut parser, array)?)?;
        count += 1;
    }
    Ok(count)
}

/// Hands over a string's content, or any other value's JSON.
pub(super) fn with_plain_text<T>(value: &str, take: impl FnOnce(&str) -> T) -> Result<T> {
    Ok(match value.as_bytes().first() {
        Some(b'"') => take(parser(value).next_str()?),
        Some(b'{' | b'[') => take(&compact(value)),
        _ => take(value),
    })
}

/// Valid JSON on one line and without spaces, with NaN and the infinities as strings.
pub(crate) fn compact(text: &str) -> Cow<'_, str> {
    let (mut compacted, mut copied, mut position) = (String::new(), 0, 0);
    let bytes = text.as_bytes();
    while let Some(byte) = bytes.get(position) {
        let (length, replacement) = match byte {
            b'"' => (string_length(&bytes[position..]), None),
            b' ' | b'\t' | b'\r' | b'\n' => (1, Some("")),
            b'N' => (3, Some("\"NaN\"")),
            b'I' => (8, Some("\"Infinity\"")),
            b'-' if bytes.get(position + 1) == Some(&b'I') => (9, Some("\"-Infinity\"")),
            _ => (1, None),
        };
        if let Some(replacement) = replacement {
            compacted.extend([text.get(copied..position).unwrap_or_default(), replacement]);
            copied = position + length;
        }
        position += length;
    }
    match copied {
        0 => Cow::Borrowed(text),
        _ => Cow::Owned(compacted + text.get(copied..).unwrap_or_default()),
    }
}

/// The length of the string that starts the text, with its quotes. All the text, if it is not closed.
pub(crate) fn string_length(text: &[u8]) -> usize {
    let mut position = 1;
    while let Some(offset) =
        text.get(position..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest))
    {
        if text[position + offset] == b'"' {
            return position + offset + 1;
        }
        position += offset + 2;
    }
    text.len()
}

impl Names {
    /// For each column, the text of the object's member of that name.
    pub(super) fn members<'a>(&self, object: &'a str) -> Result<Vec<Option<&'a str>>> {
        let mut claims = self.no_claims();
        for_each_member(object, |name, value| self.claim(&mut claims, name, value))?;
        Ok(claims.into_iter().map(|claim| Some(claim?.value)).collect())
    }
}

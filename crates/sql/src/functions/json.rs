//! Functions of JSON. Those that take text give NULL where it is not valid JSON.

use jiter::{Jiter, Peek};

use super::Registry;
use crate::datum::Datum;
use crate::error::invalid;
use crate::json::{Json, Path, canonical, find};
use crate::kernel::Row;
use crate::{Error, Result};

pub(super) fn register(registry: &mut Registry) {
    registry.strict("json_parse", "varchar -> json", |row| Ok(canonical(row[0].text())?.into()));
    registry.strict("json_format", "json -> varchar", |row| Ok(row[0].clone()));
    registry.strict("json_extract", "json, varchar -> json | varchar, varchar -> json", |row| {
        Ok(extract(row)?.map(|found| found.to_text()).into())
    });
    registry.strict(
        "json_extract_scalar",
        "json, varchar -> varchar | varchar, varchar -> varchar",
        |row| {
            Ok(find(row[0].text(), &*row.compiled(1, Path::compile)?)
                .and_then(|reader| scalar(row[0].text(), reader))
                .into())
        },
    );
    registry.strict("json_size", "json, varchar -> bigint | varchar, varchar -> bigint", |row| {
        let size = |found| match found {
            Json::Array(elements) => elements.len(),
            Json::Object(members) => members.len(),
            _ => 0,
        };
        Ok(extract(row)?.map(size).into())
    });
    registry.strict("json_array_length", "json -> bigint | varchar -> bigint", |row| {
        Ok(elements(row)?.map(|elements| elements.len()).into())
    });
    registry.strict("json_array_get", "json, bigint -> json | varchar, bigint -> json", |row| {
        let (mut elements, index) = (elements(row)?.unwrap_or_default(), row[1].integer());
        let index = usize::try_from(if index < 0 { elements.len() as i64 + index } else { index })
            .ok()
            .filter(|index| *index < elements.len());
        // As in Trino, a string comes back without its quotes.
        Ok(match index.map(|index| elements.swap_remove(index)) {
            Some(nested @ (Json::Array(_) | Json::Object(_))) => nested.to_text().into(),
            element => element.and_then(Json::into_scalar).into(),
        })
    });
    let searches = "json, boolean -> boolean | json, bigint -> boolean | json, double -> boolean | json, varchar -> boolean \
        | varchar, boolean -> boolean | varchar, bigint -> boolean | varchar, double -> boolean | varchar, varchar -> boolean";
    registry.strict("json_array_contains", searches, |row| {
        let is_sought = |element: &Json| match (element, &row[1]) {
            (Json::Boolean(element), Datum::Boolean(sought)) => element == sought,
            (Json::String(element), Datum::Text(sought)) => element == sought,
            (Json::Number(element), Datum::Integer(sought)) => element.parse() == Ok(*sought),
            (Json::Number(element), Datum::Double(sought)) => {
                element.contains(['.', 'e', 'E']) && element.parse() == Ok(*sought)
            }
            _ => false,
        };
        Ok(elements(row)?.map(|elements| elements.iter().any(is_sought)).into())
    });
    registry.strict("is_json_scalar", "json -> boolean | varchar -> boolean", |row| {
        match Json::parse(row[0].text()) {
            Ok(value) => Ok((!matches!(value, Json::Array(_) | Json::Object(_))).into()),
            Err(_) => Err(invalid!("the text is not valid JSON")),
        }
    });
}

/// Malformed text is no error, but a value past a limit is.
fn if_valid(parsed: Result<Json>) -> Result<Option<Json>> {
    match parsed {
        Err(Error::Invalid(_)) => Ok(None),
        other => other.map(Some),
    }
}

fn extract(row: &Row) -> Result<Option<Json>> {
    find(row[0].text(), &*row.compiled(1, Path::compile)?)
        .map_or(Ok(None), |mut reader| if_valid(Json::next(&mut reader)))
}

fn elements(row: &Row) -> Result<Option<Vec<Json>>> {
    Ok(match if_valid(Json::next(&mut Jiter::new(row[0].bytes())))? {
        Some(Json::Array(elements)) => Some(elements),
        _ => None,
    })
}

/// Borrowed from `text`, unless it is a string with escapes.
fn scalar<'a>(text: &'a str, mut reader: Jiter) -> Option<Datum<'a>> {
    let first = reader.peek().ok()?;
    let start = reader.current_index();
    match first {
        Peek::Null | Peek::Array | Peek::Object => None,
        Peek::String => {
            reader.known_bytes().ok()?;
            let quoted = text.get(start..reader.current_index())?;
            if quoted.contains('\\') {
                return Some(Jiter::new(quoted.as_bytes()).next_str().ok()?.to_owned().into());
            }
            Some(quoted[1..quoted.len() - 1].into())
        }
        _ => {
            reader.known_skip(first).ok()?;
            Some(text.get(start..reader.current_index())?.into())
        }
    }
}

//! The SQL/JSON functions. The parser has turned their clauses into arguments.

use itertools::Itertools;

use super::Registry;
use crate::cast::convert;
use crate::datum::{Datum, Writer};
use crate::error::{ensure, invalid};
use crate::json::{self, Json, StandardPath};
use crate::kernel::Row;
use crate::types::Type;
use crate::{Error, Result};

pub(super) fn register(registry: &mut Registry) {
    let value = "varchar, varchar, varchar, varchar, T, T -> T | json, varchar, varchar, varchar, T, T -> T";
    registry.nullable("$json_value", value, |row| {
        let fallback = |event: usize, error: Error| {
            if row[2 + event].text() == "error" { Err(error) } else { Ok(row[4 + event].clone()) }
        };
        with_items(row, &fallback, |items| match items {
            [only] => scalar(only, row.returns),
            _ => Err(invalid!("the JSON path found more than one value")),
        })
    });
    let query = "varchar, varchar, varchar, varchar, varchar, varchar -> varchar \
        | json, varchar, varchar, varchar, varchar, varchar -> varchar";
    registry.strict("$json_query", query, |row| {
        let fallback = |event: usize, error: Error| match row[4 + event].text() {
            "null" => Ok(Datum::Null),
            "error" => Err(error),
            empty => Ok(if empty == "empty array" { "[]" } else { "{}" }.into()),
        };
        with_items(row, &fallback, |items| match (row[2].text(), items) {
            ("without", [Json::String(text)]) if row[3].text() == "omit" => Ok(text.clone().into()),
            ("without", [only])
            | ("with conditional", [only @ (Json::Array(_) | Json::Object(_))]) => {
                Ok(only.to_text().into())
            }
            ("without", _) => {
                Err(invalid!("the JSON path found more than one value: add WITH ARRAY WRAPPER"))
            }
            _ => Ok(Json::Array(items.to_vec()).to_text().into()),
        })
    });
    registry.strict(
        "$json_exists",
        "varchar, varchar, varchar -> boolean | json, varchar, varchar -> boolean",
        |row| {
            let fallback = |event: usize, error: Error| match row[2].text() {
                _ if event == EMPTY => Ok(false.into()),
                "error" => Err(error),
                verdict => Ok(verdict.parse::<bool>().ok().into()),
            };
            with_items(row, &fallback, |_| Ok(true.into()))
        },
    );

    registry.strict("$json_input", "varchar -> json | json -> json", |row| {
        Ok(Json::parse(row[0].text()).map(|_| row[0].text().trim())?.into())
    });
    registry.nullable("$json_array", "varchar, any?... -> varchar", |row| {
        let elements = (1..row.len())
            .filter_map(|index| member(row, index).transpose())
            .collect::<Result<Vec<_>>>()?;
        Ok(format!("[{}]", elements.join(",")).into())
    });
    registry.nullable("$json_object", "varchar, any?... -> varchar", object);
}

const EMPTY: usize = 0;
const ERROR: usize = 1;

/// `finish` of what the path finds. `fallback` decides if that is nothing, or something goes wrong.
fn with_items<'a>(
    row: &Row,
    fallback: &dyn Fn(usize, Error) -> Result<Datum<'a>>,
    finish: impl Fn(&[Json]) -> Result<Datum<'a>>,
) -> Result<Datum<'a>> {
    let path = row.compiled(1, StandardPath::compile)?;
    if row[0].is_null() {
        return Ok(Datum::Null);
    }
    let items = Json::parse(row[0].text()).and_then(|root| {
        Ok(path.select(&root)?.into_iter().map(|item| item.into_owned()).collect_vec())
    });
    if items.as_ref().is_ok_and(Vec::is_empty) {
        return fallback(EMPTY, invalid!("the JSON path found nothing"));
    }
    match items.and_then(|items| finish(&items)) {
        Err(error @ Error::Invalid(_)) => fallback(ERROR, error),
        outcome => outcome,
    }
}

fn scalar(item: &Json, ty: &Type) -> Result<Datum<'static>> {
    let value = match item {
        Json::Array(_) | Json::Object(_) => {
            return Err(invalid!("json_value found an array or an object: use json_query"));
        }
        Json::String(text) => convert(&text.clone().into(), &Type::VARCHAR, ty)?,
        _ => {
            ensure!(json::can_read(ty), "cannot cast a JSON number or boolean to {ty}");
            json::read(item, ty)?
        }
    };
    // Writing checks the range, which ON ERROR covers too.
    Writer::single(ty, &value).map(|_| value)
}

/// The JSON text of an argument, unless it is a NULL that is to be left out.
fn member(row: &Row, index: usize) -> Result<Option<String>> {
    let (value, ty) = (&row[index], &row.types[index]);
    ensure!(
        !ty.is_nested() && *ty != Type::Varbinary,
        "a value of type {ty} cannot be a member of JSON: CAST it to json"
    );
    let text = match ty {
        _ if value.is_null() && row[0].text() == "absent" => return Ok(None),
        _ if value.is_null() || json::can_write(ty) => json::write(value, ty)?,
        _ => json::write(&convert(value, ty, &Type::VARCHAR)?, &Type::VARCHAR)?,
    };
    Ok(Some(text))
}

fn object<'a>(row: &'a Row<'a>) -> Result<Datum<'a>> {
    let mut members = Vec::new();
    for (key, value) in (1..row.len()).tuples() {
        ensure!(
            matches!(row[key], Datum::Text(_)),
            "a key of json_object must be a varchar, and not NULL"
        );
        members.extend(member(row, value)?.map(|value| (&row[key], value)));
    }
    ensure!(members.iter().map(|(key, _)| key).all_unique(), "json_object has a key twice");
    // Trino's order is that of a Java HashMap.
    let buckets = (members.len() * 4).div_ceil(3).next_power_of_two().max(16);
    members.sort_by_cached_key(|(key, _)| {
        let hash = key
            .text()
            .encode_utf16()
            .fold(0_u32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
        (hash ^ hash >> 16) as usize % buckets
    });
    let members = members
        .into_iter()
        .map(|(key, value)| Ok(format!("{}:{value}", json::write(key, &Type::VARCHAR)?)));
    Ok(format!("{{{}}}", members.collect::<Result<Vec<_>>>()?.join(",")).into())
}

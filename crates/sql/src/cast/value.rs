//! Casts one value.

use std::collections::HashSet;

use super::{number, text};
use crate::Result;
use crate::datum::{Datum, NANOS_PER_DAY};
use crate::error::{ensure, invalid};
use crate::json;
use crate::time::{Zone, round_time};
use crate::types::Type;

/// The range of the result is checked when it is written.
pub(crate) fn convert<'a>(value: &Datum<'a>, from: &Type, to: &Type) -> Result<Datum<'a>> {
    use Type::*;
    if value.is_null() || from == to {
        return Ok(value.clone());
    }
    Ok(match (from, to) {
        (_, Json) => json::write(value, from)?.into(),
        (Json, _) => json::read(&json::Json::parse(value.text())?, to)?,
        (Array(from), Array(to)) => {
            value.list().iter().map(|element| convert(element, from, to)).collect::<Result<_>>()?
        }
        (Row(from), Row(to)) => {
            let fields = value.list().iter().zip(from.iter().zip(to.iter()));
            fields
                .map(|(field, (from, to))| convert(field, &from.ty, &to.ty))
                .collect::<Result<_>>()?
        }
        (Map(from_key, from), Map(to_key, to)) => {
            let entry = |(key, value): &(Datum<'a>, Datum<'a>)| {
                Ok((convert(key, from_key, to_key)?, convert(value, from, to)?))
            };
            let entries: Vec<_> = value.entries().iter().map(entry).collect::<Result<_>>()?;
            let keys: HashSet<_> = entries.iter().map(|(key, _)| key).collect();
            ensure!(keys.len() == entries.len(), "two keys of a map become the same as {to_key}");
            Datum::Map(entries)
        }
        (Varchar(_), Varchar(length)) => {
            match length.and_then(|length| value.text().char_indices().nth(length as usize)) {
                Some((end, _)) => value.text()[..end].to_owned().into(),
                None => value.clone(),
            }
        }
        (_, Varchar(length)) => {
            let text = text::format(value, from)?;
            ensure!(
                length.is_none_or(|length| text.len() <= length as usize),
                "{text} is too long for {to}"
            );
            text.into()
        }
        (Varchar(_), _) => text::parse(value.text(), to)?,
        (Uuid, _) => hex::decode(value.text().replace('-', "")).unwrap_or_default().into(),
        (_, Uuid) => uuid::Uuid::from_slice(value.bytes())
            .map_err(|_| invalid!("a UUID has 16 bytes"))?
            .to_string()
            .into(),
        (Zoned(..), Zoned(precision, _))
        | (Date | Timestamp(_), Timestamp(precision) | Zoned(precision, _)) => {
            Datum::Time(round_time(value.wide(), *precision))
        }
        (_, Date | Time(_) | Timestamp(_)) => {
            let local = Zone::of(from)?.local(value.wide())?;
            Datum::Time(match to {
                Date => local - local.rem_euclid(NANOS_PER_DAY),
                Time(precision) => round_time(local, *precision).rem_euclid(NANOS_PER_DAY),
                _ => round_time(local, to.scale()),
            })
        }
        _ => number::convert(value, from, to)?,
    })
}

//! Casts to and from json.

use itertools::Itertools;

use super::{Json, close, write_float, write_string};
use crate::Result;
use crate::cast::{convert, text};
use crate::datum::Datum;
use crate::error::{ensure, excerpt, invalid};
use crate::names::same_ignoring_case;
use crate::types::Type;

fn is_key(ty: &Type) -> bool {
    ty.is_numeric() || matches!(ty, Type::Unknown | Type::Boolean | Type::Varchar(_))
}

pub(crate) fn can_read(ty: &Type) -> bool {
    match ty {
        Type::Map(key, value) => is_key(key) && can_read(value),
        _ if ty.is_nested() => ty.children().into_iter().all(can_read),
        _ => is_key(ty) || *ty == Type::Json,
    }
}

pub(crate) fn can_write(ty: &Type) -> bool {
    match ty {
        Type::Map(key, value) => is_key(key) && can_write(value),
        _ if ty.is_nested() => ty.children().into_iter().all(can_write),
        _ => can_read(ty) || matches!(ty, Type::Date | Type::Timestamp(_)),
    }
}

/// `CAST(value AS json)`
pub(crate) fn write(value: &Datum, ty: &Type) -> Result<String> {
    let mut out = String::new();
    write_into(value, ty, &mut out)?;
    Ok(out)
}

fn write_into(value: &Datum, ty: &Type, out: &mut String) -> Result<()> {
    let member = |key: &str, value: &Datum, ty: &Type, out: &mut String| {
        write_string(key, out);
        out.push(':');
        write_into(value, ty, out).map(|()| out.push(','))
    };
    match ty {
        _ if value.is_null() => out.push_str("null"),
        Type::Real | Type::Double => write_float(value.double(), ty, out),
        Type::Varchar(_) => write_string(value.text(), out),
        Type::Date | Type::Timestamp(_) => write_string(&text::format(value, ty)?, out),
        Type::Array(element) => {
            out.push('[');
            value
                .list()
                .iter()
                .try_for_each(|value| write_into(value, element, out).map(|()| out.push(',')))?;
            close(out, ']');
        }
        Type::Row(fields) => {
            out.push('{');
            for (value, field) in value.list().iter().zip(fields.iter()) {
                let name = field.name.as_deref().unwrap_or("");
                member(
                    &if field.is_folded { name.to_lowercase() } else { name.to_owned() },
                    value,
                    &field.ty,
                    out,
                )?;
            }
            close(out, '}');
        }
        Type::Map(key_type, value_type) => {
            let name = |key: &Datum| {
                if key_type.is_float() {
                    Ok(text::java_float(key.double(), key_type))
                } else {
                    text::format(key, key_type)
                }
            };
            let mut members = value
                .entries()
                .iter()
                .map(|(key, value)| Ok((name(key)?, value)))
                .collect::<Result<Vec<_>>>()?;
            members.sort_by(|left, right| left.0.encode_utf16().cmp(right.0.encode_utf16()));
            out.push('{');
            members
                .into_iter()
                .try_for_each(|(key, value)| member(&key, value, value_type, out))?;
            close(out, '}');
        }
        _ => out.push_str(&text::format(value, ty)?),
    }
    Ok(())
}

/// `CAST(json AS ty)`
pub(crate) fn read(json: &Json, ty: &Type) -> Result<Datum<'static>> {
    let from_text = |text: &str, ty| convert(&text.to_owned().into(), &Type::VARCHAR, ty);
    match (json, ty) {
        (_, Type::Json) => Ok(json.to_text().into()),
        (Json::Null, _) => Ok(Datum::Null),
        (Json::Array(elements), Type::Array(element)) => {
            elements.iter().map(|value| read(value, element)).collect()
        }
        (Json::Array(values), Type::Row(fields)) if values.len() == fields.len() => {
            values.iter().zip(fields.iter()).map(|(value, field)| read(value, &field.ty)).collect()
        }
        (Json::Object(members), Type::Row(fields))
            if fields.iter().all(|field| field.name.is_some()) =>
        {
            let field = |field: &crate::types::RowField| {
                let name = field.name.as_deref().unwrap_or_default();
                let found =
                    members.iter().filter(|(key, _)| same_ignoring_case(key, name)).at_most_one();
                let found =
                    found.map_err(|_| invalid!("a JSON object has the field {name} twice"))?;
                found.map_or(Ok(Datum::Null), |(_, value)| read(value, &field.ty))
            };
            fields.iter().map(field).collect()
        }
        (Json::Object(members), Type::Map(key_type, value_type)) => {
            let entry = |(key, value): &(String, Json)| {
                Ok((from_text(key, key_type)?, read(value, value_type)?))
            };
            let entries: Vec<_> = members.iter().map(entry).collect::<Result<_>>()?;
            ensure!(
                entries.iter().map(|(key, _)| key).all_unique(),
                "a JSON object has a key twice"
            );
            Ok(Datum::Map(entries))
        }
        (Json::String(text), _) if !ty.is_nested() => from_text(text, ty),
        (Json::Boolean(value), _) if !ty.is_nested() => {
            convert(&(*value).into(), &Type::Boolean, ty)
        }
        (Json::Number(digits), Type::Decimal(..)) => from_text(digits, ty),
        (Json::Number(digits), _) if !ty.is_nested() => {
            if digits.contains(['.', 'e', 'E']) || *ty == Type::Boolean {
                convert(&digits.parse().unwrap_or(f64::NAN).into(), &Type::Double, ty)
            } else {
                from_text(digits, ty)
            }
        }
        _ => Err(invalid!("cannot cast the JSON {} to {ty}", excerpt(&json.to_text()))),
    }
}

//! The text forms of values.

use super::number::parse_decimal;
use crate::Result;
use crate::datum::{Datum, NANOS_PER_DAY};
use crate::error::{excerpt, invalid};
use crate::time::parse::{parse_date, parse_moment, parse_time};
use crate::time::{self, Zone, round_time};
use crate::types::Type;

/// `CAST(value AS varchar)`
pub(crate) fn format(value: &Datum, ty: &Type) -> Result<String> {
    Ok(match ty {
        Type::Boolean => value.boolean().to_string(),
        Type::Real | Type::Double => scientific(value.double(), ty),
        Type::Date => time::civil(value.wide())?.date().to_string(),
        Type::Time(precision) => time::format_time(value.wide(), *precision),
        Type::Timestamp(precision) => time::format_timestamp(value.wide(), ' ', *precision)?,
        Type::Zoned(precision, zone) => format!(
            "{} {zone}",
            time::format_timestamp(Zone::of(ty)?.local(value.wide())?, ' ', *precision)?
        ),
        Type::Months | Type::Duration => {
            let (sign, amount) =
                (if value.integer() < 0 { "-" } else { "" }, value.integer().unsigned_abs());
            if *ty == Type::Months {
                format!("{sign}{}-{}", amount / 12, amount % 12)
            } else {
                format!(
                    "{sign}{} {}",
                    amount / 86_400_000,
                    time::format_time(i128::from(amount) * 1_000_000, 3)
                )
            }
        }
        _ if ty.is_numeric() => decimal(value.wide(), ty.scale()),
        _ => value.text().to_owned(),
    })
}

pub(crate) fn decimal(digits: i128, scale: u8) -> String {
    if scale == 0 {
        return digits.to_string();
    }
    let magnitude = format!("{:01$}", digits.unsigned_abs(), usize::from(scale) + 1);
    let (whole, fraction) = magnitude.split_at(magnitude.len() - usize::from(scale));
    format!("{}{whole}.{fraction}", if digits < 0 { "-" } else { "" })
}

/// Always with an exponent: `1.5E0`.
fn scientific(value: f64, ty: &Type) -> String {
    if !value.is_finite() {
        return java_float(value, ty);
    }
    if value == 0.0 {
        return format!("{value:E}");
    }
    // Trino shows only seven digits of a real.
    let text = if *ty == Type::Real { format!("{value:.6E}") } else { format!("{value:E}") };
    let (mantissa, exponent) = text.split_once('E').unwrap_or_default();
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    format!("{whole}.{:0<1}E{exponent}", fraction.trim_end_matches('0'))
}

/// As Java prints it, which Trino uses in JSON and in `format`: `1.5`, but `1.5E10`.
pub(crate) fn java_float(value: f64, ty: &Type) -> String {
    if value.is_nan() {
        return "NaN".into();
    }
    if value.is_infinite() {
        return if value > 0.0 { "Infinity" } else { "-Infinity" }.into();
    }
    let is_plain = value == 0.0 || (1e-3..1e7).contains(&value.abs());
    let text = match (ty, is_plain) {
        (Type::Real, true) => format!("{:?}", value as f32),
        (Type::Real, false) => format!("{:E}", value as f32),
        (_, true) => format!("{value:?}"),
        (_, false) => format!("{value:E}"),
    };
    if text.contains('.') { text } else { text.replace('E', ".0E") }
}

/// `CAST(text AS ty)`
pub(crate) fn parse(text: &str, ty: &Type) -> Result<Datum<'static>> {
    let malformed = || invalid!("cannot cast '{}' to {ty}", excerpt(text));
    let trimmed = text.trim_matches(|character| character <= ' ');
    Ok(match ty {
        Type::Boolean => match text.to_ascii_lowercase().as_str() {
            "true" | "t" | "1" => true.into(),
            "false" | "f" | "0" => false.into(),
            _ => return Err(malformed()),
        },
        Type::Real | Type::Double => parse_float(trimmed, ty).ok_or_else(malformed)?.into(),
        Type::Decimal(_, scale) => Datum::Decimal(parse_decimal(text, *scale)?),
        Type::Varbinary => text.as_bytes().to_vec().into(),
        Type::Uuid if text.len() == 36 => {
            uuid::Uuid::try_parse(text).map_err(|_| malformed())?.to_string().into()
        }
        Type::Date => Datum::Time(parse_date(trimmed).ok_or_else(malformed)?),
        Type::Time(precision) => Datum::Time(
            round_time(parse_time(trimmed).ok_or_else(malformed)?.0, *precision) % NANOS_PER_DAY,
        ),
        Type::Timestamp(precision) => {
            Datum::Time(round_time(parse_moment(text)?.local, *precision))
        }
        Type::Zoned(precision, _) => {
            let (moment, zone) = (parse_moment(text)?, Zone::of(ty)?);
            if moment.zone.unwrap_or(Zone::UTC) != zone {
                return Err(super::zone::mixed_zones());
            }
            Datum::Time(round_time(zone.existing_instant(moment.local)?, *precision))
        }
        _ if ty.is_integer() => text.parse::<i64>().map_err(|_| malformed())?.into(),
        _ => return Err(malformed()),
    })
}

/// Java's syntax, which has one spelling of each special value, and allows a suffix.
fn parse_float(text: &str, ty: &Type) -> Option<f64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let text = match unsigned {
        "NaN" | "Infinity" => text,
        _ if unsigned.starts_with(|first: char| first.is_ascii_alphabetic()) => return None,
        _ => text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text),
    };
    if *ty == Type::Real { text.parse::<f32>().ok().map(f64::from) } else { text.parse().ok() }
}

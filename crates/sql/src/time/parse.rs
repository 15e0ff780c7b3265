//! Reads dates and times as SQL writes them.

use chrono::{NaiveDate, NaiveTime};

use super::{Zone, nanos};
use crate::Result;
use crate::datum::NANOS_PER_SECOND;
use crate::error::{excerpt, invalid};

/// A timestamp as written.
pub(crate) struct Moment {
    pub local: i128,
    /// How many digits followed the seconds.
    pub digits: u8,
    pub zone: Option<Zone>,
}

/// `2024-01-31`, `2024-01-31 14:07` or `2024-01-31 14:07:09.120 Europe/Oslo`.
pub(crate) fn parse_moment(text: &str) -> Result<Moment> {
    let malformed = || invalid!("'{}' is not a valid timestamp", excerpt(text));
    let (date, rest) = text.trim().split_once(' ').unwrap_or((text.trim(), ""));
    let (time, zone) = rest
        .split_at(rest.find(|next| !matches!(next, '0'..='9' | ':' | '.')).unwrap_or(rest.len()));
    let (time, digits) =
        if time.is_empty() { (0, 0) } else { parse_time(time).ok_or_else(malformed)? };
    let zone = Some(zone.trim()).filter(|zone| !zone.is_empty()).map(Zone::parse).transpose()?;
    Ok(Moment { local: parse_date(date).ok_or_else(malformed)? + time, digits, zone })
}

pub(crate) fn parse_date(text: &str) -> Option<i128> {
    let (rest, day) = text.rsplit_once('-')?;
    let (year, month) = rest.rsplit_once('-')?;
    let date = NaiveDate::from_ymd_opt(year.parse().ok()?, two_digits(month)?, two_digits(day)?)?;
    Some(nanos(date.and_time(NaiveTime::MIN)))
}

/// The time of day, and how many digits followed the seconds.
pub(crate) fn parse_time(text: &str) -> Option<(i128, u8)> {
    let (clock, fraction) = text.split_once('.').unwrap_or((text, ""));
    let (hours, rest) = clock.split_once(':')?;
    let (minutes, seconds) =
        rest.split_once(':').or_else(|| fraction.is_empty().then_some((rest, "0")))?;
    let (hours @ ..24, minutes @ ..60, seconds @ ..60) =
        (two_digits(hours)?, two_digits(minutes)?, two_digits(seconds)?)
    else {
        return None;
    };
    let seconds = i128::from(hours * 3600 + minutes * 60 + seconds);
    Some((
        seconds * NANOS_PER_SECOND + parse_fraction(fraction)?,
        u8::try_from(fraction.len()).ok()?,
    ))
}

/// The nanoseconds that the digits after a point stand for.
pub(crate) fn parse_fraction(digits: &str) -> Option<i128> {
    let padded = digits.bytes().chain(std::iter::repeat(b'0')).take(9);
    let is_valid = digits.bytes().all(|digit| digit.is_ascii_digit());
    is_valid.then(|| padded.fold(0, |total, digit| total * 10 + i128::from(digit - b'0')))
}

fn two_digits(text: &str) -> Option<u32> {
    text.parse().ok().filter(|_| text.len() <= 2 && !text.starts_with('+'))
}

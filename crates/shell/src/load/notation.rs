//! The ways in which text spells numbers and dates.

use std::sync::Arc;

use chrono::{FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, Timelike};

/// Tried in turn, unless the user names one. Two-digit years are left out, as they cannot be told apart.
pub(super) const DATE_FORMATS: [&str; 11] = [
    ISO_DATE,
    "%Y/%m/%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d-%B-%Y",
    "%d %B %Y",
    "%B %d, %Y",
    "%B %d %Y",
];
const ISO_DATE: &str = "%Y-%m-%d";
const TIME_FORMATS: [&str; 4] = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];

/// Besides the mark that is not the decimal one. A plain space is left out, as phone numbers have it.
const GROUP_SEPARATORS: [char; 4] = ['\u{a0}', '\u{202f}', '\'', '’'];

/// How one column spells its values.
#[derive(Clone, Debug)]
pub(super) struct Notation {
    pub(super) decimal_mark: char,
    pub(super) date_format: Arc<str>,
}

impl Default for Notation {
    fn default() -> Self {
        Notation { decimal_mark: '.', date_format: ISO_DATE.into() }
    }
}

/// A finite number, exactly as it was written.
#[derive(Debug, PartialEq)]
pub(super) struct Number {
    pub(super) is_negative: bool,
    /// Every digit, without marks.
    pub(super) digits: String,
    /// How many of them come before the decimal mark.
    pub(super) whole_digits: usize,
    pub(super) exponent: Option<i32>,
    /// Like 007, +4930 or 12E3: more likely an identifier, whose spelling matters.
    pub(super) looks_like_code: bool,
}

impl Number {
    pub(super) fn parse(text: &str, decimal_mark: char) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+', '−']).unwrap_or(text);
        let (mantissa, exponent) = unsigned
            .split_once(['e', 'E'])
            .map_or((unsigned, None), |(mantissa, exponent)| (mantissa, Some(exponent)));
        let (whole, fraction) = mantissa
            .split_once(decimal_mark)
            .map_or((mantissa, None), |(whole, fraction)| (whole, Some(fraction)));
        let mut digits = ungrouped(whole, if decimal_mark == '.' { ',' } else { '.' })?;
        let whole_digits = digits.len();
        digits.push_str(fraction.unwrap_or_default());
        (!digits.is_empty() && are_digits(&digits) && fraction != Some("")).then_some(())?;
        let is_bare = fraction.is_none() && exponent.is_none_or(are_digits);
        Some(Number {
            is_negative: text.starts_with(['-', '−']),
            looks_like_code: (whole_digits > 1 && digits.starts_with('0'))
                || (is_bare && (text.starts_with('+') || exponent.is_some())),
            exponent: exponent.map(str::parse).transpose().ok()?,
            digits,
            whole_digits,
        })
    }

    /// The digits from the first to the last that is not zero, and the power of ten of the last.
    fn significant(&self) -> (&str, i64) {
        let through_last = self.digits.trim_end_matches('0');
        let power = self.whole_digits as i64 - through_last.len() as i64
            + i64::from(self.exponent.unwrap_or(0));
        (through_last.trim_start_matches('0'), power)
    }

    /// The number times ten to the `scale`, if that is an integer and fits.
    pub(super) fn scaled(&self, scale: i8) -> Option<i128> {
        let (digits, power) = self.significant();
        if digits.is_empty() {
            return Some(0);
        }
        let factor = 10_i128.checked_pow((power + i64::from(scale)).try_into().ok()?)?;
        digits.parse::<i128>().ok()?.checked_mul(if self.is_negative { -factor } else { factor })
    }

    /// The nearest double, unless the number is beyond their range.
    pub(super) fn nearest_double(&self) -> Option<f64> {
        let (digits, power) = self.significant();
        let magnitude: f64 = format!("0{digits}e{power}").parse().ok()?;
        (magnitude.is_finite() && (magnitude != 0.0 || digits.is_empty()))
            .then_some(if self.is_negative { -magnitude } else { magnitude })
    }

    /// Whether a double gives back every digit.
    pub(super) fn fits_double(&self) -> bool {
        let (digits, power) = self.significant();
        (digits.len() <= f64::DIGITS as usize && power.abs() < 290)
            || self.nearest_double().is_some_and(|double| {
                format!("{:.*e}", digits.len().saturating_sub(1), double.abs())
                    .replace('.', "")
                    .starts_with(digits)
            })
    }
}

fn are_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn ungrouped(whole: &str, other_mark: char) -> Option<String> {
    let Some(separator) = whole.chars().find(|character| !character.is_ascii_digit()) else {
        return Some(whole.to_owned());
    };
    let (first, rest) = whole.split_once(separator)?;
    let is_grouped = (separator == other_mark || GROUP_SEPARATORS.contains(&separator))
        && (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && rest.split(separator).all(|group| group.len() == 3);
    is_grouped.then(|| whole.replace(separator, ""))
}

/// NaN or an infinity.
pub(super) fn named_float(text: &str) -> Option<f64> {
    text.ends_with(char::is_alphabetic).then(|| text.parse().ok())?
}

pub(super) fn boolean(text: &str) -> Option<bool> {
    [false, true]
        .into_iter()
        .find(|value| text.eq_ignore_ascii_case(if *value { "true" } else { "false" }))
}

/// A date, with the time of day and the offset from UTC if they were written.
#[derive(Debug, PartialEq)]
pub(super) struct Moment {
    pub(super) local: NaiveDateTime,
    pub(super) has_time: bool,
    pub(super) offset: Option<FixedOffset>,
}

impl Moment {
    pub(super) fn parse(text: &str, date_format: &str) -> Option<Self> {
        let (date, rest) = NaiveDate::parse_and_remainder(text, date_format).ok()?;
        // Left alone, %Y would take 1/2/24 for the first century.
        let mut numbers =
            text[..text.len() - rest.len()].split(|character: char| !character.is_ascii_digit());
        (!date_format.contains("%Y") || numbers.any(|number| number.len() >= 4)).then_some(())?;
        if rest.is_empty() {
            return Some(Moment { local: date.into(), has_time: false, offset: None });
        }
        let clock = rest.strip_prefix(['T', ' ', ','])?.trim_start();
        let (time, zone) = TIME_FORMATS
            .iter()
            .find_map(|format| NaiveTime::parse_and_remainder(clock, format).ok())?;
        // The parser passes over digits beyond nanoseconds, and takes a leap second.
        let fraction = clock.split_once('.').map_or("", |(_, fraction)| fraction);
        (fraction.bytes().take_while(u8::is_ascii_digit).skip(9).all(|digit| digit == b'0')
            && time.nanosecond() < 1_000_000_000)
            .then_some(())?;
        let offset = match zone.trim_start() {
            "" => None,
            "Z" | "z" | "UTC" | "GMT" => FixedOffset::east_opt(0),
            hours if hours.len() == "+01".len() => Some(format!("{hours}:00").parse().ok()?),
            offset if offset.len() <= "+01:00".len() => Some(offset.parse().ok()?),
            _ => return None,
        };
        Some(Moment { local: date.and_time(time), has_time: true, offset })
    }

    /// The time since 1970 in units of so many nanoseconds, if it is a whole number of them and fits.
    pub(super) fn since_epoch(&self, unit_nanos: i64) -> Option<i64> {
        let seconds = self.local.and_utc().timestamp()
            - i64::from(self.offset.map_or(0, |offset| offset.local_minus_utc()));
        let nanos = i128::from(seconds) * 1_000_000_000 + i128::from(self.local.nanosecond());
        (nanos % i128::from(unit_nanos) == 0)
            .then(|| (nanos / i128::from(unit_nanos)).try_into().ok())?
    }
}

pub(super) fn is_number_or_date(text: &str) -> bool {
    ['.', ','].into_iter().any(|mark| Number::parse(text, mark).is_some())
        || DATE_FORMATS.iter().any(|format| Moment::parse(text, format).is_some())
}

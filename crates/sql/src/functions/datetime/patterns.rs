//! The languages in which a timestamp's layout is written: MySQL's, Joda's, Java's and ISO 8601.

use std::sync::LazyLock;

use chrono::{Datelike, NaiveDate, NaiveTime, Utc, Weekday};
use regex::Regex;

use super::layout::{Field, Item, Layout};
use crate::Result;
use crate::datum::Datum;
use crate::error::{ensure, excerpt, invalid, unsupported};
use crate::time::parse::parse_fraction;
use crate::time::{Zone, nanos};
use crate::types::Type;

/// The patterns of `date_format` and `date_parse`, such as `%Y-%m-%d`.
pub(super) fn mysql(pattern: &str) -> Result<Layout> {
    let (mut items, mut characters) = (Vec::new(), pattern.chars());
    while let Some(character) = characters.next() {
        let Some(letter) = (character == '%').then(|| characters.next()).flatten() else {
            items.push(Item::Literal(character));
            continue;
        };
        items.push(match letter {
            'a' | 'W' => Item::DayName { is_short: letter == 'a' },
            'b' | 'M' => Item::MonthName { is_short: letter == 'b' },
            'c' => Item::Number(Field::Month, 1, 2),
            'd' => Item::Number(Field::Day, 2, 2),
            'e' => Item::Number(Field::Day, 1, 2),
            'f' => Item::Fraction(6, 9),
            'H' => Item::Number(Field::Hour, 2, 2),
            'h' | 'I' => Item::Number(Field::HalfClockHour, 2, 2),
            'i' => Item::Number(Field::Minute, 2, 2),
            'j' => Item::Number(Field::DayOfYear, 3, 3),
            'k' => Item::Number(Field::Hour, 1, 2),
            'l' => Item::Number(Field::HalfClockHour, 1, 2),
            'm' => Item::Number(Field::Month, 2, 2),
            'p' => Item::HalfDay,
            'S' | 's' => Item::Number(Field::Second, 2, 2),
            'v' => Item::Number(Field::Week, 2, 2),
            'x' => Item::Number(Field::WeekYear, 4, 4),
            'Y' => Item::Number(Field::Year, 4, 4),
            'y' => Item::ShortYear(Field::Year, 1970),
            'r' | 'T' => {
                items.extend(mysql(if letter == 'r' { "%h:%i:%s %p" } else { "%H:%i:%s" })?.0);
                continue;
            }
            'D' | 'U' | 'u' | 'V' | 'w' | 'X' => {
                return Err(invalid!("%{letter} is not supported in a date format"));
            }
            other => Item::Literal(other),
        });
    }
    Ok(Layout(items))
}

/// The patterns of `format_datetime` and `parse_datetime`, such as `yyyy-MM-dd`.
pub(super) fn joda(pattern: &str) -> Result<Layout> {
    const LONGEST_RUN: usize = 32;
    let (mut items, mut rest, mut is_quoted) = (Vec::new(), pattern, false);
    while let Some(letter) = rest.chars().next() {
        if let Some(after) = rest.strip_prefix("''") {
            items.push(Item::Literal('\''));
            rest = after;
            continue;
        }
        if is_quoted || !letter.is_ascii_alphabetic() {
            is_quoted ^= letter == '\'';
            items.extend((letter != '\'').then_some(Item::Literal(letter)));
            rest = &rest[letter.len_utf8()..];
            continue;
        }
        let count = rest.len() - rest.trim_start_matches(letter).len();
        ensure!(count <= LONGEST_RUN, "a date format repeats {letter} too often");
        rest = &rest[count..];
        let number = |field, most: usize| Item::Number(field, count, most.max(count));
        let year = if letter == 'x' { Field::WeekYear } else { Field::Year };
        let precedes_number = rest.starts_with(|next| "cCxyYdhHmsSeDFwWkK".contains(next))
            || rest.starts_with('M') && !rest.starts_with("MMM");
        items.push(match letter {
            'y' | 'Y' | 'x' if count == 2 => {
                Item::ShortYear(year, i64::from(Utc::now().year()) - 80)
            }
            'y' | 'Y' | 'x' => number(year, if precedes_number { count } else { 9 }),
            'M' if count > 2 => Item::MonthName { is_short: count == 3 },
            'M' => number(Field::Month, 2),
            'w' => number(Field::Week, 2),
            'd' => number(Field::Day, 2),
            'D' => number(Field::DayOfYear, 3),
            'e' => number(Field::DayOfWeek, 1),
            'E' => Item::DayName { is_short: count < 4 },
            'a' => Item::HalfDay,
            'H' => number(Field::Hour, 2),
            'k' => number(Field::ClockHour, 2),
            'K' => number(Field::HalfHour, 2),
            'h' => number(Field::HalfClockHour, 2),
            'm' => number(Field::Minute, 2),
            's' => number(Field::Second, 2),
            'S' => Item::Fraction(count, count),
            'Z' if count > 2 => Item::ZoneName,
            'Z' => Item::Offset(if count == 1 { "" } else { ":" }),
            'z' if count < 4 => Item::ZoneAbbreviation,
            'z' | 'G' | 'C' => return Err(unsupported!("{letter} in a date format")),
            _ => {
                return Err(invalid!(
                    "{letter} means nothing in a date format: put it in single quotes"
                ));
            }
        });
    }
    Ok(Layout(items))
}

/// What `%t` and `letter` print in `format`.
pub(crate) fn strftime_field(letter: char, value: &Datum, ty: &Type) -> Result<String> {
    let pattern = match letter {
        'Y' => "yyyy",
        'y' => "yy",
        'm' => "MM",
        'B' => "MMMM",
        'b' | 'h' => "MMM",
        'd' => "dd",
        'e' => "d",
        'j' => "DDD",
        'A' => "EEEE",
        'a' => "EEE",
        'F' => "yyyy-MM-dd",
        'D' => "MM/dd/yy",
        'H' => "HH",
        'k' => "H",
        'I' => "hh",
        'l' => "h",
        'M' => "mm",
        'S' => "ss",
        'L' => "SSS",
        'R' => "HH:mm",
        'T' => "HH:mm:ss",
        'r' => "hh:mm:ss a",
        _ => return Err(unsupported!("%t{letter} in a format")),
    };
    let is_of_clock = pattern.starts_with(['H', 'h', 'm', 's', 'S']);
    ensure!(
        if is_of_clock { *ty != Type::Date } else { !matches!(ty, Type::Time(_)) },
        "a {ty} has no %t{letter}"
    );
    joda(pattern)?.print(value.wide(), Zone::of(ty)?)
}

/// The instant and zone of a calendar, ordinal or week date, with as much of a time as is given.
pub(super) fn read_iso8601(text: &str) -> Result<(i128, Zone)> {
    static ISO: LazyLock<Regex> = LazyLock::new(|| {
        let date = r"(?<year>[+-]?\d{1,9})(?:-(?<ordinal>\d{3})|-(?<month>\d\d?)(?:-(?<day>\d\d?))?|-W(?<week>\d\d?)(?:-(?<weekday>\d))?)?";
        let time =
            r"(?<hour>\d\d?)(?::(?<minute>\d\d?)(?::(?<second>\d\d?)(?:[.,](?<fraction>\d+))?)?)?";
        Regex::new(&format!(r"(?-u)^{date}(?:[Tt](?:{time})?(?<zone>[Zz]|[+-]\d\d(?::?\d\d)?)?)?$"))
            .expect("the pattern is valid")
    });
    let read = || {
        let found = ISO.captures(text)?;
        let get = |name| found.name(name).and_then(|digits| digits.as_str().parse::<u32>().ok());
        let year = found["year"].parse().ok()?;
        let date = match (get("ordinal"), get("week")) {
            (Some(day), _) => NaiveDate::from_yo_opt(year, day),
            (_, Some(week)) => NaiveDate::from_isoywd_opt(
                year,
                week,
                Weekday::try_from(get("weekday").unwrap_or(1).checked_sub(1)? as u8).ok()?,
            ),
            _ => NaiveDate::from_ymd_opt(year, get("month").unwrap_or(1), get("day").unwrap_or(1)),
        };
        let [hour, minute, second] =
            ["hour", "minute", "second"].map(|name| get(name).unwrap_or(0));
        let fraction = parse_fraction(found.name("fraction").map_or("", |digits| digits.as_str()))?;
        let local =
            nanos(date?.and_time(NaiveTime::from_hms_opt(hour, minute, second)?)) + fraction;
        let zone =
            found.name("zone").map_or(Some(Zone::UTC), |zone| Zone::parse(zone.as_str()).ok())?;
        Some((zone.instant(local).ok()?, zone))
    };
    read().ok_or_else(|| invalid!("'{}' is not a time in ISO 8601", excerpt(text)))
}

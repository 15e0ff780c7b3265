//! Prints and reads timestamps by a list of fields, whichever pattern language that came from.

use std::collections::HashMap;

use chrono::{Datelike, Month, NaiveDate, NaiveDateTime, NaiveTime, Timelike, Weekday};

use crate::Result;
use crate::error::{excerpt, invalid, unsupported};
use crate::time::parse::parse_fraction;
use crate::time::{Zone, civil, format_offset, nanos};

pub(super) struct Layout(pub Vec<Item>);

#[derive(Clone)]
pub(super) enum Item {
    Literal(char),
    /// With the fewest digits to print, and the most to read.
    Number(Field, usize, usize),
    /// Two digits of a year, with the first of the hundred years that they can mean.
    ShortYear(Field, i64),
    /// Of a second, with the digits to print and the most to read. Only milliseconds are kept.
    Fraction(usize, usize),
    MonthName {
        is_short: bool,
    },
    DayName {
        is_short: bool,
    },
    HalfDay,
    /// With what goes between hours and minutes.
    Offset(&'static str),
    ZoneName,
    ZoneAbbreviation,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Field {
    Year,
    WeekYear,
    Month,
    Week,
    Day,
    DayOfYear,
    DayOfWeek,
    Hour,
    /// From 1 to 24.
    ClockHour,
    /// From 0 to 11.
    HalfHour,
    /// From 1 to 12.
    HalfClockHour,
    Afternoon,
    Minute,
    Second,
    Nanosecond,
}

const DAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

fn month_names() -> impl Iterator<Item = &'static str> {
    (1..=12).filter_map(|number| Month::try_from(number).ok()).map(|month| month.name())
}

impl Field {
    fn of(self, moment: NaiveDateTime) -> i64 {
        i64::from(match self {
            Self::Year => return moment.year().into(),
            Self::WeekYear => return moment.iso_week().year().into(),
            Self::Month => moment.month(),
            Self::Week => moment.iso_week().week(),
            Self::Day => moment.day(),
            Self::DayOfYear => moment.ordinal(),
            Self::DayOfWeek => moment.weekday().number_from_monday(),
            Self::Hour => moment.hour(),
            Self::ClockHour => (moment.hour() + 23) % 24 + 1,
            Self::HalfHour => moment.hour() % 12,
            Self::HalfClockHour => moment.hour12().1,
            Self::Afternoon => moment.hour() / 12,
            Self::Minute => moment.minute(),
            Self::Second => moment.second(),
            Self::Nanosecond => moment.nanosecond(),
        })
    }
}

impl Layout {
    pub(super) fn print(&self, instant: i128, zone: Zone) -> Result<String> {
        let moment = civil(zone.local(instant)?)?;
        let cut = |name: &'static str, is_short: bool| if is_short { &name[..3] } else { name };
        let mut out = String::new();
        for item in &self.0 {
            match *item {
                Item::Literal(character) => out.push(character),
                Item::Number(field, width, _) => {
                    let number = field.of(moment);
                    out += &format!("{number:0width$}", width = width + usize::from(number < 0));
                }
                Item::ShortYear(field, _) => out += &format!("{:02}", field.of(moment).abs() % 100),
                Item::Fraction(width, _) => {
                    out += &format!(
                        "{:0<width$.width$}",
                        format!("{:03}", moment.nanosecond() / 1_000_000)
                    )
                }
                Item::MonthName { is_short } => {
                    out +=
                        cut(month_names().nth(moment.month0() as usize).unwrap_or("???"), is_short)
                }
                Item::DayName { is_short } => {
                    out += cut(DAYS[moment.weekday().num_days_from_monday() as usize], is_short)
                }
                Item::HalfDay => out += if moment.hour() < 12 { "AM" } else { "PM" },
                Item::Offset(separator) => out += &format_offset(zone.offset(instant)?, separator),
                Item::ZoneAbbreviation if matches!(zone, Zone::Named(_)) => {
                    return Err(unsupported!("the abbreviation of a time zone"));
                }
                Item::ZoneName | Item::ZoneAbbreviation => out += &zone.name(),
            }
        }
        Ok(out)
    }

    /// The time on the clock, and the zone of that clock.
    pub(super) fn read(&self, text: &str) -> Result<(i128, Zone)> {
        let mut reading = Reading { rest: text, fields: HashMap::new(), zone: Zone::UTC };
        let is_whole =
            self.0.iter().all(|item| reading.take(item).is_some()) && reading.rest.is_empty();
        let local = is_whole.then(|| reading.resolve()).flatten();
        Ok((
            nanos(local.ok_or_else(|| {
                invalid!("'{}' does not fit the format, or is no real time", excerpt(text))
            })?),
            reading.zone,
        ))
    }
}

struct Reading<'a> {
    rest: &'a str,
    fields: HashMap<Field, i64>,
    zone: Zone,
}

impl<'a> Reading<'a> {
    fn take(&mut self, item: &Item) -> Option<()> {
        let (field, value) = match *item {
            Item::Literal(character) => return self.word(character.encode_utf8(&mut [0; 4])),
            Item::Number(field, _, most) => {
                let sign = if field == Field::Year && self.word("-").is_some() { -1 } else { 1 };
                (field, sign * self.run(most, |next| next.is_ascii_digit())?.parse::<i64>().ok()?)
            }
            Item::ShortYear(field, first) => {
                let digits =
                    self.run(2, |next| next.is_ascii_digit()).filter(|digits| digits.len() == 2)?;
                (field, first + (digits.parse::<i64>().ok()? - first).rem_euclid(100))
            }
            Item::Fraction(_, most) => (
                Field::Nanosecond,
                parse_fraction(self.run(most, |next| next.is_ascii_digit())?)? as i64 / 1_000_000
                    * 1_000_000,
            ),
            Item::MonthName { .. } => (Field::Month, self.name(month_names())?),
            Item::DayName { .. } => (Field::DayOfWeek, self.name(DAYS.into_iter())?),
            Item::HalfDay => (
                Field::Afternoon,
                self.word("AM").map(|()| 0).or_else(|| self.word("PM").map(|()| 1))?,
            ),
            Item::Offset(_) | Item::ZoneName | Item::ZoneAbbreviation => {
                let name =
                    self.run(64, |next| next.is_ascii_alphanumeric() || "+-:/_".contains(next))?;
                self.zone = Zone::parse(name).ok().filter(|zone| {
                    matches!(item, Item::ZoneName) || matches!(zone, Zone::Fixed(_))
                })?;
                return Some(());
            }
        };
        self.fields.insert(field, value);
        Some(())
    }

    fn word(&mut self, word: &str) -> Option<()> {
        self.rest = self
            .rest
            .split_at_checked(word.len())
            .filter(|(next, _)| next.eq_ignore_ascii_case(word))?
            .1;
        Some(())
    }

    /// From one to `most` ASCII characters that pass `test`.
    fn run(&mut self, most: usize, test: fn(char) -> bool) -> Option<&'a str> {
        let (run, rest) =
            self.rest.split_at(self.rest.chars().take(most).take_while(|next| test(*next)).count());
        self.rest = rest;
        (!run.is_empty()).then_some(run)
    }

    /// The number, from 1, of the name that comes next, whole or in three letters.
    fn name(&mut self, names: impl Iterator<Item = &'static str>) -> Option<i64> {
        names.zip(1..).find_map(|(name, number)| {
            self.word(name).or_else(|| self.word(&name[..3])).map(|()| number)
        })
    }

    fn resolve(&self) -> Option<NaiveDateTime> {
        let get =
            |field| self.fields.get(&field).map(|value| u32::try_from(*value).unwrap_or(u32::MAX));
        let year =
            |field| self.fields.get(&field).map(|year| i32::try_from(*year).unwrap_or(i32::MAX));
        let weekday = Weekday::try_from(
            u8::try_from(get(Field::DayOfWeek).unwrap_or(1)).ok()?.checked_sub(1)?,
        )
        .ok()?;
        // Trino's parser takes a month and day without a year to be in 2000.
        let default_year = if [Field::Month, Field::Day, Field::DayOfYear]
            .iter()
            .any(|field| self.fields.contains_key(field))
        {
            2000
        } else {
            1970
        };
        let calendar_year = year(Field::Year).unwrap_or(default_year);
        let mut date = match (year(Field::WeekYear), get(Field::Week), get(Field::DayOfYear)) {
            (Some(week_year), week, None) if get(Field::Month).is_none() => {
                NaiveDate::from_isoywd_opt(week_year, week.unwrap_or(1), weekday)?
            }
            (None, None, Some(day)) => NaiveDate::from_yo_opt(calendar_year, day)?,
            (None, None, None) => NaiveDate::from_ymd_opt(
                calendar_year,
                get(Field::Month).unwrap_or(1),
                get(Field::Day).unwrap_or(1),
            )?,
            _ => return None,
        };
        if get(Field::DayOfWeek).is_some() {
            date = NaiveDate::from_isoywd_opt(
                date.iso_week().year(),
                date.iso_week().week(),
                weekday,
            )?;
        }
        let within = |field, range: std::ops::RangeInclusive<u32>| {
            get(field).is_none_or(|value| range.contains(&value))
        };
        if !(within(Field::ClockHour, 1..=24)
            && within(Field::HalfHour, 0..=11)
            && within(Field::HalfClockHour, 1..=12))
        {
            return None;
        }
        let half_hour = get(Field::HalfHour).or(get(Field::HalfClockHour)).unwrap_or(0) % 12
            + 12 * get(Field::Afternoon).unwrap_or(0);
        let hour =
            get(Field::Hour).or(get(Field::ClockHour).map(|hour| hour % 24)).unwrap_or(half_hour);
        let [minute, second, nanosecond] =
            [Field::Minute, Field::Second, Field::Nanosecond].map(|field| get(field).unwrap_or(0));
        Some(date.and_time(NaiveTime::from_hms_nano_opt(hour, minute, second, nanosecond)?))
    }
}

//! Calendars and time zones, over nanoseconds since the epoch. The session's zone is always UTC.

pub(crate) mod parse;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use chrono::{DateTime, Datelike, NaiveDateTime, Offset, TimeZone};
use chrono_tz::{TZ_VARIANTS, Tz};

use crate::Result;
use crate::cast::number::power_of_ten;
use crate::datum::{NANOS_PER_DAY, NANOS_PER_SECOND};
use crate::error::{excerpt, invalid};
use crate::types::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Zone {
    /// Minutes east of Greenwich.
    Fixed(i32),
    Named(Tz),
}

impl Zone {
    pub(crate) const UTC: Self = Self::Fixed(0);

    /// The zone in which values of `ty` are read.
    pub(crate) fn of(ty: &Type) -> Result<Self> {
        match ty {
            Type::Zoned(_, zone) if &**zone != "UTC" => Self::parse(zone),
            _ => Ok(Self::UTC),
        }
    }

    pub(crate) fn parse(name: &str) -> Result<Self> {
        static BY_LOWER_CASE: LazyLock<HashMap<String, Tz>> = LazyLock::new(|| {
            TZ_VARIANTS.iter().map(|zone| (zone.name().to_ascii_lowercase(), *zone)).collect()
        });
        let unknown = || invalid!("'{}' is not a time zone", excerpt(name));
        let lower = name.to_ascii_lowercase();
        let local = lower.strip_prefix("etc/").unwrap_or(&lower);
        if ["z", "utc", "ut", "uct", "gmt", "gmt0", "greenwich", "universal", "zulu"]
            .contains(&local)
        {
            return Ok(Self::UTC);
        }
        let offset = ["utc", "gmt", "ut"]
            .iter()
            .find_map(|prefix| local.strip_prefix(prefix))
            .unwrap_or(local);
        let Some(digits) = offset.strip_prefix(['+', '-']) else {
            return BY_LOWER_CASE.get(&lower).copied().map(Self::Named).ok_or_else(unknown);
        };
        let (hours, minutes) = digits
            .split_once(':')
            .or_else(|| digits.split_at_checked(2).filter(|_| digits.len() == 4))
            .unwrap_or((digits, "0"));
        let (Ok(hours), Ok(minutes @ ..60)) = (hours.parse::<u8>(), minutes.parse::<u8>()) else {
            return Err(unknown());
        };
        // The zones under Etc/GMT count westwards.
        let is_west = offset.starts_with('-') != lower.starts_with("etc/gmt");
        Self::fixed((i64::from(hours) * 60 + i64::from(minutes)) * if is_west { -1 } else { 1 })
    }

    pub(crate) fn fixed(minutes: i64) -> Result<Self> {
        if minutes.unsigned_abs() > 14 * 60 {
            return Err(invalid!("a time zone's offset is at most 14 hours"));
        }
        Ok(Self::Fixed(minutes as i32))
    }

    pub(crate) fn name(self) -> Arc<str> {
        match self {
            Self::UTC => "UTC".into(),
            Self::Fixed(minutes) => format_offset(minutes * 60, ":").into(),
            Self::Named(zone) => zone.name().into(),
        }
    }

    /// Seconds east of Greenwich at an instant.
    pub(crate) fn offset(self, instant: i128) -> Result<i32> {
        Ok(match self {
            Self::Fixed(minutes) => minutes * 60,
            Self::Named(zone) => {
                zone.offset_from_utc_datetime(&within_zone_tables(instant)?).fix().local_minus_utc()
            }
        })
    }

    /// What clocks in this zone show at an instant.
    pub(crate) fn local(self, instant: i128) -> Result<i128> {
        Ok(instant + i128::from(self.offset(instant)?) * NANOS_PER_SECOND)
    }

    /// As [`Self::instant`], but a time that the clocks skip is an error.
    pub(crate) fn existing_instant(self, local: i128) -> Result<i128> {
        let instant = self.instant(local)?;
        crate::error::ensure!(
            self.local(instant)? == local,
            "the clocks of {} skip {}",
            self.name(),
            civil(local)?
        );
        Ok(instant)
    }

    /// As [`Self::instant`], but of a time that the clocks show twice, the one with the offset that `origin` has.
    pub(crate) fn instant_from(self, origin: i128, local: i128) -> Result<i128> {
        let same_offset = origin + local - self.local(origin)?;
        if self.local(same_offset)? == local { Ok(same_offset) } else { self.instant(local) }
    }

    /// When clocks in this zone first show `local`. If they skip it, as long after the skip as it is into it.
    pub(crate) fn instant(self, local: i128) -> Result<i128> {
        let offset = match self {
            Self::Named(zone) => {
                match zone.offset_from_local_datetime(&within_zone_tables(local)?).earliest() {
                    Some(offset) => offset.fix().local_minus_utc(),
                    None => self.offset(local - NANOS_PER_DAY)?,
                }
            }
            Self::Fixed(minutes) => minutes * 60,
        };
        Ok(local - i128::from(offset) * NANOS_PER_SECOND)
    }
}

/// The tables of daylight saving end in 2099. A later day has the rules of one on the same weekday then.
fn within_zone_tables(nanos: i128) -> Result<NaiveDateTime> {
    let moment = civil(nanos)?;
    let mut twins = (2060..2090)
        .filter_map(|year| moment.with_year(year))
        .filter(|twin| twin.weekday() == moment.weekday());
    Ok(if moment.year() < 2099 { moment } else { twins.next().unwrap_or(moment) })
}

pub(crate) fn civil(nanos: i128) -> Result<NaiveDateTime> {
    let seconds = nanos.div_euclid(NANOS_PER_SECOND);
    let fraction = (nanos - seconds * NANOS_PER_SECOND) as u32;
    let moment =
        i64::try_from(seconds).ok().and_then(|seconds| DateTime::from_timestamp(seconds, fraction));
    Ok(moment.ok_or_else(|| invalid!("a date is out of range"))?.naive_utc())
}

pub(crate) fn nanos(civil: NaiveDateTime) -> i128 {
    let moment = civil.and_utc();
    i128::from(moment.timestamp()) * NANOS_PER_SECOND + i128::from(moment.timestamp_subsec_nanos())
}

/// Rounds to `precision` digits after the seconds, with halves going later.
pub(crate) fn round_time(nanos: i128, precision: u8) -> i128 {
    let unit = power_of_ten(9 - precision);
    (nanos + unit / 2).div_euclid(unit) * unit
}

/// The time of day: `14:07:09.120`.
pub(crate) fn format_time(nanos: i128, precision: u8) -> String {
    let nanos = nanos.rem_euclid(NANOS_PER_DAY) as u64;
    let (seconds, fraction) = (nanos / 1_000_000_000, nanos % 1_000_000_000);
    let mut text =
        format!("{:02}:{:02}:{:02}.{fraction:09}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    text.truncate(if precision == 0 { 8 } else { 9 + usize::from(precision) });
    text
}

pub(crate) fn format_timestamp(local: i128, separator: char, precision: u8) -> Result<String> {
    Ok(format!("{}{separator}{}", civil(local)?.date(), format_time(local, precision)))
}

/// `+05:30`
pub(crate) fn format_offset(seconds: i32, separator: &str) -> String {
    let minutes = seconds.abs() / 60;
    format!(
        "{}{:02}{separator}{:02}",
        if seconds < 0 { '-' } else { '+' },
        minutes / 60,
        minutes % 60
    )
}

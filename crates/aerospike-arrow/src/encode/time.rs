//! Dates and timestamps, as counts since 1970 or ISO 8601 text.

use chrono::{DateTime, Datelike};

use super::{Level, Refusal, put_text};
use crate::TimeFormat;
use crate::column::{NANOS_PER_DAY, NANOS_PER_SECOND};
use crate::value::Value;

/// Converts from the column's unit, and never rounds.
#[derive(Clone, Copy)]
pub(super) enum TimeWriter {
    Multiply(i64),
    Divide(i64),
    Text { tick: i64, zoned: bool },
}

impl TimeWriter {
    /// `tick` is the nanoseconds in one unit of the column.
    pub(super) fn new(format: TimeFormat, tick: i64, zoned: bool) -> Self {
        match format.tick() {
            Some(stored) if stored <= tick => Self::Multiply(tick / stored),
            Some(stored) => Self::Divide(stored / tick),
            None => Self::Text { tick, zoned },
        }
    }

    pub(super) fn put(self, out: &mut Vec<u8>, ticks: i64, level: Level) -> Result<u8, Refusal> {
        let count = match self {
            Self::Multiply(factor) => ticks.checked_mul(factor).ok_or(OUT_OF_RANGE)?,
            Self::Divide(divisor) if ticks % divisor == 0 => ticks / divisor,
            Self::Divide(_) => {
                return Err("the time is finer than the column's format can store".into());
            }
            Self::Text { tick, zoned } => return put_iso8601(out, ticks, tick, zoned, level),
        };
        Ok(level.put(out, Value::Integer(count)))
    }
}

const OUT_OF_RANGE: &str = "the time is out of the range of the column's format";

fn put_iso8601(
    out: &mut Vec<u8>,
    ticks: i64,
    tick: i64,
    zoned: bool,
    level: Level,
) -> Result<u8, Refusal> {
    let (nanos, second) = (i128::from(ticks) * i128::from(tick), i128::from(NANOS_PER_SECOND));
    let seconds = i64::try_from(nanos.div_euclid(second)).map_err(|_| OUT_OF_RANGE)?;
    let time = DateTime::from_timestamp(seconds, nanos.rem_euclid(second) as u32)
        .filter(|time| (0..=9999).contains(&time.year()))
        .ok_or(OUT_OF_RANGE)?
        .naive_utc();
    let (date, time, zone) = (time.date(), time.time(), if zoned { "Z" } else { "" });
    Ok(match tick {
        NANOS_PER_DAY => put_text(out, level, format_args!("{date}")),
        _ => put_text(out, level, format_args!("{date}T{time}{zone}")),
    })
}

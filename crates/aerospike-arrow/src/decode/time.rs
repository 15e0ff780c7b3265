//! Dates and timestamps, from counts since 1970 or ISO 8601 text.

use arrow::compute::kernels::cast_utils::string_to_datetime;
use chrono::Utc;

use super::{Fault, Reason};
use crate::TimeFormat;
use crate::column::NANOS_PER_SECOND;
use crate::value::Value;

/// Converts to the column's unit, rounding towards the past.
#[derive(Debug, Clone, Copy)]
pub(super) enum TimeReader {
    Multiply(i64),
    Divide(i64),
    Parse { tick: i64 },
}

impl TimeReader {
    /// `tick` is the nanoseconds in one unit of the column.
    pub(super) fn new(format: TimeFormat, tick: i64) -> Self {
        match format.tick() {
            Some(stored) if stored >= tick => Self::Multiply(stored / tick),
            Some(stored) => Self::Divide(tick / stored),
            None => Self::Parse { tick },
        }
    }

    #[inline]
    pub(super) fn read<T: TryFrom<i64>>(self, value: Value<'_>) -> Result<T, Fault> {
        let ticks = match (self, value) {
            (Self::Multiply(factor), Value::Integer(count)) => count.checked_mul(factor),
            (Self::Divide(divisor), Value::Integer(count)) => Some(count.div_euclid(divisor)),
            (Self::Parse { tick }, Value::String(text)) => {
                let nanos = parse(text).ok_or_else(|| Reason::TimeText.of(value))?;
                nanos.div_euclid(tick.into()).try_into().ok()
            }
            _ => return Err(Reason::TimeFormat.of(value)),
        };
        let ticks = ticks.and_then(|ticks| T::try_from(ticks).ok());
        ticks.ok_or_else(|| Reason::Range.of(value))
    }
}

/// Nanoseconds since 1970. Text without an offset is in UTC.
fn parse(text: &[u8]) -> Option<i128> {
    let time = string_to_datetime(&Utc, str::from_utf8(text).ok()?).ok()?;
    let seconds = i128::from(time.timestamp());
    Some(seconds * i128::from(NANOS_PER_SECOND) + i128::from(time.timestamp_subsec_nanos()))
}

//! Lengths of time in flags.

use std::time::Duration;

/// Far enough for any purpose, and near enough that adding it to a clock cannot overflow.
const LONGEST: Duration = Duration::from_secs(10 * 365 * 86_400);

/// Parses text such as `30s` or `1h 30m`.
pub(crate) fn parse(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(duration) if !duration.is_zero() && duration <= LONGEST => Ok(duration),
        _ => Err("expected a time above zero and under ten years, such as 30s, 5m or 12h".into()),
    }
}

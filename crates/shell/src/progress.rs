//! Progress on standard error, drawn only when that is a terminal.

use std::fmt::Write;
use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressState, ProgressStyle};

const REDRAW_INTERVAL: Duration = Duration::from_millis(100);

/// Counts rows whose total is unknown.
pub(crate) fn counter() -> ProgressBar {
    start(ProgressBar::no_length(), "{spinner} {human_pos} rows, {rate} rows/s, {elapsed}")
}

pub(crate) fn loading(rows: u64) -> ProgressBar {
    start(
        ProgressBar::new(rows),
        "Loading {wide_bar} {human_pos} of {human_len} rows, {rate} rows/s",
    )
}

pub(crate) fn checking(bytes: u64) -> ProgressBar {
    start(ProgressBar::new(bytes), "Checking {wide_bar} {bytes} of {total_bytes}")
}

fn start(bar: ProgressBar, template: &str) -> ProgressBar {
    let write_rate = |state: &ProgressState, out: &mut dyn Write| {
        _ = write!(out, "{}", rate(state.pos(), state.elapsed()))
    };
    let style = ProgressStyle::with_template(template)
        .expect("the template is valid")
        .with_key("rate", write_rate);
    let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(REDRAW_INTERVAL);
    }
    bar
}

fn rate(rows: u64, elapsed: Duration) -> HumanCount {
    HumanCount((rows as f64 / elapsed.as_secs_f64().max(1e-3)) as u64)
}

/// Such as "12,000 rows in 0.50 s (24,000 rows/s)".
pub(crate) fn summary(rows: u64, elapsed: Duration) -> String {
    let noun = if rows == 1 { "row" } else { "rows" };
    // Over a few rows, a rate would only measure the round trip.
    let speed =
        if rows < 1000 { String::new() } else { format!(" ({} rows/s)", rate(rows, elapsed)) };
    format!("{} {noun} in {:.2} s{speed}", HumanCount(rows), elapsed.as_secs_f64())
}

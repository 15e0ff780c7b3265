//! Records and batches that many tests use.

use std::sync::Arc;

use aeroflight_testbed::sim::Record;
use aeroflight_testbed::{Options, Testbed};
use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;

/// Keeps a scan of a few thousand records going for minutes.
pub(crate) const SLOW_SCANS: &str = "--property=aerospike.scanpolicy.recordsPerSecond=20";

/// Records keyed 0, 1, 2 and so on, with the key in `n` too.
pub(crate) fn numbers(count: i64) -> impl Iterator<Item = Record> {
    (0..count).map(|n| Record::new(n).bin("n", n).bin("name", format!("name {n}")))
}

/// Such records of about a kilobyte each, so that a few thousand fill every buffer on their way.
pub(crate) fn bulky(count: i64) -> impl Iterator<Item = Record> {
    numbers(count).map(|record| record.bin("padding", "x".repeat(1000)))
}

/// The shared simulator, with this set loaded.
pub(crate) fn simulator_with(set: &str, count: i64) -> &'static Testbed {
    let bed = Testbed::simulator();
    bed.load(set, numbers(count));
    bed
}

/// A simulator that no other test uses, so that its counters can be trusted.
pub(crate) fn own_simulator() -> Testbed {
    Testbed::start(Options::default()).unwrap()
}

/// The same, and then a real server if there is one.
pub(crate) fn own_beds() -> impl Iterator<Item = Testbed> {
    Testbed::all().into_iter().map(|shared| {
        Testbed::start(Options { real: shared.sim().is_none(), ..Options::default() }).unwrap()
    })
}

pub(crate) fn integers(name: &str, values: impl IntoIterator<Item = i64>) -> RecordBatch {
    let column: ArrayRef = Arc::new(Int64Array::from_iter_values(values));
    RecordBatch::try_from_iter([(name, column)]).unwrap()
}

/// Asserts that the column `n` holds each number below `count` once.
#[track_caller]
pub(crate) fn assert_each_once(batches: &[RecordBatch], count: i64) {
    let values = |batch: &RecordBatch| batch["n"].as_primitive::<Int64Type>().values().to_vec();
    let mut seen: Vec<_> = batches.iter().flat_map(values).collect();
    seen.sort_unstable();
    assert!(seen.iter().copied().eq(0..count), "{} rows in place of {count}", seen.len());
}

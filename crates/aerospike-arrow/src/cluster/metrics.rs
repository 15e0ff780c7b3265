//! What the cluster has been asked to do.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Counters since the first connection, and gauges of this moment.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Metrics {
    /// Records received.
    pub records: u64,
    /// Bytes received.
    pub bytes: u64,
    /// Requests that failed and were taken up again.
    pub retries: u64,
    /// Requests that were stopped, to be resumed later, because their reader fell behind.
    pub pauses: u64,
    /// Values read as NULL because they did not fit their column.
    pub misfits: u64,
    /// Records written or deleted.
    pub records_written: u64,
    pub nodes: u64,
    pub scans_waiting: u64,
    pub scans_running: u64,
    pub writes_running: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Counters {
    pub(crate) records: AtomicU64,
    pub(crate) bytes: AtomicU64,
    pub(crate) retries: AtomicU64,
    pub(crate) pauses: AtomicU64,
    pub(crate) misfits: AtomicU64,
    pub(crate) records_written: AtomicU64,
}

impl Counters {
    pub(crate) fn snapshot(&self) -> Metrics {
        Metrics {
            records: self.records.load(Relaxed),
            bytes: self.bytes.load(Relaxed),
            retries: self.retries.load(Relaxed),
            pauses: self.pauses.load(Relaxed),
            misfits: self.misfits.load(Relaxed),
            records_written: self.records_written.load(Relaxed),
            ..Metrics::default()
        }
    }
}

//! What a read has done so far.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::cluster::Counters;
use crate::infer::merge_bins;
use crate::{Cluster, Observed};

/// Running totals of the reads that share it. They cover a batch by the time it is delivered.
#[derive(Debug, Default)]
pub struct ReadStats {
    counters: Counters,
    unknown_bins: Mutex<BTreeMap<String, Observed>>,
}

impl ReadStats {
    /// Records received.
    pub fn records(&self) -> u64 {
        self.counters.records.load(Relaxed)
    }

    /// Bytes received.
    pub fn bytes(&self) -> u64 {
        self.counters.bytes.load(Relaxed)
    }

    /// How often requests failed and were taken up again.
    pub fn retries(&self) -> u64 {
        self.counters.retries.load(Relaxed)
    }

    /// Values read as NULL because they did not fit.
    pub fn misfits(&self) -> u64 {
        self.counters.misfits.load(Relaxed)
    }

    /// The bins met that were not among [`Read::known_bins`](crate::Read::known_bins).
    pub fn unknown_bins(&self) -> BTreeMap<String, Observed> {
        self.unknown_bins.lock().clone()
    }
}

/// Counts for a read and for its cluster at once.
#[derive(Debug, Clone, Default)]
pub(crate) struct Tally {
    read: Arc<ReadStats>,
    cluster: Arc<Counters>,
}

impl Tally {
    pub(crate) fn new(cluster: &Cluster, read: &Arc<ReadStats>) -> Self {
        Self { read: Arc::clone(read), cluster: Arc::clone(cluster.counters()) }
    }

    pub(crate) fn records(&self, count: u64) {
        self.add(|counters| &counters.records, count);
    }

    pub(crate) fn bytes(&self, count: usize) {
        self.add(|counters| &counters.bytes, count as u64);
    }

    pub(crate) fn retry(&self) {
        self.add(|counters| &counters.retries, 1);
    }

    pub(crate) fn pause(&self) {
        self.add(|counters| &counters.pauses, 1);
    }

    pub(crate) fn misfits(&self, count: u64) {
        self.add(|counters| &counters.misfits, count);
    }

    pub(crate) fn unknown_bins(&self, bins: BTreeMap<String, Observed>) {
        merge_bins(&mut self.read.unknown_bins.lock(), bins);
    }

    fn add(&self, counter: fn(&Counters) -> &AtomicU64, count: u64) {
        counter(&self.read.counters).fetch_add(count, Relaxed);
        counter(&self.cluster).fetch_add(count, Relaxed);
    }
}

//! Observes records as they arrive.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::HashMap;

use super::shape::Budget;
use super::{Observed, Sample};
use crate::read::Sink;
use crate::value::particle;
use crate::wire::bins::{Bin, BinName};
use crate::wire::response::Message;
use crate::{Digest, Result};

/// Some applications make bin names from data. No table is made with more columns than this.
const MAX_BINS: usize = 10_000;
const RECORDS_PER_PART: u64 = 1 << 16;

/// What has been seen of each bin.
#[derive(Debug, Default)]
pub(crate) struct BinObserver {
    bins: HashMap<BinName, Observed>,
    budget: Budget,
}

impl BinObserver {
    pub(crate) fn observe(&mut self, bin: Bin<'_>) {
        let has_room = self.bins.len() < MAX_BINS || self.bins.contains_key(&bin.name);
        if has_room && bin.name != BinName::MARKER && bin.particle != particle::NIL {
            let observed = self.bins.entry(bin.name).or_default();
            observed.observe(bin.particle, bin.span.bytes(), &mut self.budget);
        }
    }

    /// The bins seen since the last call, but for those whose names no column could have.
    pub(crate) fn take(&mut self) -> BTreeMap<String, Observed> {
        let bins = std::mem::take(self).bins.into_iter();
        bins.filter_map(|(name, observed)| Some((name.text()?, observed))).collect()
    }
}

pub(crate) fn merge_bins(into: &mut BTreeMap<String, Observed>, more: BTreeMap<String, Observed>) {
    for (name, observed) in more {
        if into.len() < MAX_BINS || into.contains_key(&name) {
            into.entry(name).or_default().merge(&observed);
        }
    }
}

pub(super) struct Sampler {
    /// How many more records the samplers of all nodes may look at.
    quota: Arc<AtomicU64>,
    sample: Sample,
    bins: BinObserver,
}

impl Sampler {
    pub(super) fn new(quota: Arc<AtomicU64>) -> Self {
        Self { quota, sample: Sample::default(), bins: BinObserver::default() }
    }
}

impl Sink for Sampler {
    type Item = Sample;

    fn accept(&mut self, _: &Digest, record: &mut Message<'_>) -> Result<()> {
        if self.quota.try_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_err() {
            return Ok(());
        }
        if let Some((particle, bytes)) = record.key.split_first() {
            self.sample.key.observe(*particle, bytes, &mut self.bins.budget);
        }
        let before = record.bins.remaining();
        while let Some(bin) = record.bins.next()? {
            self.bins.observe(bin);
        }
        self.sample.records += 1;
        self.sample.total_bytes += (before - record.bins.remaining()) as u64;
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.sample.records >= RECORDS_PER_PART
    }

    fn is_empty(&self) -> bool {
        self.sample.records == 0
    }

    fn take(&mut self) -> Result<Sample> {
        self.sample.bins = self.bins.take();
        Ok(std::mem::take(&mut self.sample))
    }
}

//! Caps on the work in flight on each node.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Counters, Metrics};
use crate::ClusterConfig;

/// Lets a number of tasks through at once, and the rest in the order they came.
#[derive(Debug)]
pub(crate) struct Gate {
    permits: Arc<Semaphore>,
    capacity: usize,
    waiting: AtomicUsize,
}

/// A place inside a [`Gate`], given up when dropped.
#[derive(Debug)]
pub(crate) struct Pass {
    gate: Arc<Gate>,
    _permit: Option<OwnedSemaphorePermit>,
}

impl Gate {
    pub(crate) fn new(capacity: usize) -> Arc<Self> {
        let capacity = capacity.clamp(1, Semaphore::MAX_PERMITS);
        Arc::new(Self {
            permits: Arc::new(Semaphore::new(capacity)),
            capacity,
            waiting: AtomicUsize::new(0),
        })
    }

    pub(crate) async fn enter(self: &Arc<Self>) -> Pass {
        /// Keeps the count right when the wait is cancelled.
        struct Waiting<'a>(&'a AtomicUsize);
        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Relaxed);
            }
        }
        self.waiting.fetch_add(1, Relaxed);
        let _waiting = Waiting(&self.waiting);
        Pass {
            gate: Arc::clone(self),
            // The semaphore is never closed.
            _permit: Arc::clone(&self.permits).acquire_owned().await.ok(),
        }
    }

    fn inside(&self) -> usize {
        self.capacity - self.permits.available_permits()
    }
}

impl Pass {
    /// Whether another task is waiting for a place.
    pub(crate) fn is_wanted(&self) -> bool {
        self.gate.waiting.load(Relaxed) > 0
    }
}

/// One node's gates. They are separate so that a look-up never waits for a scan.
#[derive(Debug, Clone)]
pub(crate) struct Gates {
    pub(crate) scans: Arc<Gate>,
    pub(crate) lookups: Arc<Gate>,
    pub(crate) writes: Arc<Gate>,
}

/// What all users of one cluster share.
#[derive(Debug)]
pub(super) struct Limits {
    config: ClusterConfig,
    by_node: Mutex<HashMap<String, Gates>>,
    pub(super) counters: Arc<Counters>,
}

impl Limits {
    pub(super) fn new(config: &ClusterConfig) -> Self {
        Self { config: config.clone(), by_node: Mutex::default(), counters: Arc::default() }
    }

    pub(super) fn gates(&self, node: &str) -> Gates {
        let mut by_node = self.by_node.lock();
        let gates = by_node.entry(node.to_owned()).or_insert_with(|| Gates {
            scans: Gate::new(self.config.max_scans_per_node),
            lookups: Gate::new(self.config.max_lookups_per_node),
            writes: Gate::new(self.config.max_writes_per_node),
        });
        gates.clone()
    }

    pub(super) fn metrics(&self, nodes: usize) -> Metrics {
        let by_node = self.by_node.lock();
        let total = |gauge: fn(&Gates) -> usize| by_node.values().map(gauge).sum::<usize>() as u64;
        Metrics {
            nodes: nodes as u64,
            scans_waiting: total(|gates| gates.scans.waiting.load(Relaxed)),
            scans_running: total(|gates| gates.scans.inside()),
            writes_running: total(|gates| gates.writes.inside()),
            ..self.counters.snapshot()
        }
    }
}

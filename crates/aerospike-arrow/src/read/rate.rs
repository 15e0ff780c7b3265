//! A cap on records a second, shared by the reads of one query.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::cluster::gate::{Gate, Pass};

/// A cap on the records a second that each node reads, over all the reads that share a clone of it.
#[derive(Debug, Clone)]
pub struct RateLimit {
    pub(super) records_per_second: u32,
    /// The server caps each job, so the reads take turns to have one on a node.
    turns: Arc<Mutex<HashMap<String, Arc<Gate>>>>,
}

impl RateLimit {
    /// A cap of at least 1.
    pub fn new(records_per_second: u32) -> Self {
        Self { records_per_second: records_per_second.max(1), turns: Arc::default() }
    }

    /// Waits until no other read under this limit is at work on the node.
    pub(super) async fn turn(&self, node: &str) -> Pass {
        let gate =
            Arc::clone(self.turns.lock().entry(node.to_owned()).or_insert_with(|| Gate::new(1)));
        gate.enter().await
    }

    /// Gives up a turn that has lasted `spent`, once its `records` are within the rate.
    ///
    /// The server does not pace look-ups, nor a scan below 100 records a second.
    pub(super) fn end_turn(&self, turn: Pass, spent: Duration, records: u64) {
        let due = Duration::from_secs(records) / self.records_per_second;
        let end = Instant::now() + due.saturating_sub(spent);
        tokio::spawn(async move {
            sleep_until(end).await;
            drop(turn);
        });
    }
}

//! Scans whose frames are thrown away unread: the speed that no reader can beat.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::job::Job;
use super::query::Query;
use super::scan::Cursor;
use super::{Plan, Projection};
use crate::cluster::node::Node;
use crate::cluster::rounds::{Errand, Setback};
use crate::wire::MESSAGE_HEADER;
use crate::{Cluster, PARTITIONS, Read, Result, SetName};

/// What a drain received.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Drained {
    pub bytes: u64,
}

struct Drain {
    plan: Plan,
    bytes: AtomicU64,
}

impl Errand for Drain {
    type Piece = Cursor;

    const ANY_REPLICA: bool = true;

    fn namespace(&self) -> &str {
        &self.plan.set.namespace
    }

    fn partition(&self, cursor: &Cursor) -> u16 {
        cursor.partition
    }

    async fn serve(
        self: Arc<Self>,
        node: Arc<Node>,
        cursors: Vec<Cursor>,
    ) -> Result<Option<Setback<Cursor>>> {
        let mut job = Job::admit(&node, &self.plan).await?;
        job.start(&Query { plan: &self.plan, range: None, cursors: &cursors, max_records: None })
            .await?;
        loop {
            job.await_frame().await?;
            self.bytes.fetch_add(job.frame().len() as u64, Relaxed);
            // A long query's last message has a frame to itself, and no record is as short.
            if let Ok(last) = <[u8; MESSAGE_HEADER]>::try_from(job.frame()) {
                return job.end(last[5], &self.plan).map(|()| None);
            }
        }
    }

    fn note_retry(&self) {}
}

impl Cluster {
    /// Receives all bins of a set and discards them, as `ranges` requests to each node at once.
    ///
    /// It is a yardstick for benchmarks: it neither resumes nor notices an unavailable partition.
    pub async fn drain(&self, set: &SetName, ranges: usize) -> Result<Drained> {
        let read = Read::new(set.clone(), Vec::new());
        let drain = Arc::new(Drain {
            plan: Plan::new(self, &read, Projection::Everything)?,
            bytes: AtomicU64::new(0),
        });
        let partitions: Vec<u16> = (0..PARTITIONS).collect();
        let shares = partitions.chunks(partitions.len().div_ceil(ranges.max(1)));
        let runs = shares.map(|share| {
            let cursors = share.iter().copied().map(Cursor::new).collect();
            self.run(Arc::clone(&drain), cursors)
        });
        match futures::future::try_join_all(runs).await?.into_iter().flatten().next() {
            Some(setback) => Err(setback.cause),
            None => Ok(Drained { bytes: drain.bytes.load(Relaxed) }),
        }
    }
}

//! Scans and index queries: a cursor for each partition, so that any request can be cut and resumed.
//!
//! The server never says that one partition is done, only that a whole request is. So a node's
//! partitions go out in slices of about a second's work, which bounds what a resumption repeats,
//! how long a selective scan is silent, and how long other reads wait for their turn.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;

use super::job::Job;
use super::query::{Query, encode_ranges};
use super::{Outlet, Plan, Sink, Stop, Verdict};
use crate::cluster::node::Node;
use crate::cluster::rounds::{Errand, Setback};
use crate::error::Malformed;
use crate::wire::code;
use crate::{
    Access, Cluster, Digest, Error, IndexInfo, IndexValue, PARTITIONS, Result, partition_of,
};

const SLICE_TIME: Duration = Duration::from_secs(1);
const FIRST_SLICE: usize = 256;
/// Where a set's size is known, the first slice has about this many records.
const FIRST_SLICE_RECORDS: u64 = 250_000;
/// A server job has no more threads than partitions.
const SMALLEST_SLICE: usize = 8;
const MAX_SLICE_GROWTH: f64 = 16.0;
/// About how many digests a slice may remember in order to drop repeats.
const MAX_REMEMBERED: usize = 250_000;
/// A part-filled batch waits for the next request unless the reader has had nothing for this long.
const MAX_BATCH_DELAY: Duration = Duration::from_millis(100);

/// How far one partition has been read.
#[derive(Debug, Default)]
pub(super) struct Cursor {
    pub(super) partition: u16,
    /// Which of an index query's ranges is being read.
    step: usize,
    /// The last record taken, and its position in the index.
    pub(super) after: Option<(Digest, u64)>,
    taken: HashSet<Digest>,
    /// The node said that it has no complete copy.
    refused: bool,
}

impl Cursor {
    pub(super) fn new(partition: u16) -> Self {
        Self { partition, ..Self::default() }
    }
}

pub(super) struct Scan<S: Sink> {
    cluster: Cluster,
    plan: Plan,
    outlet: Outlet<S>,
    /// Empty for a scan.
    ranges: Vec<Vec<u8>>,
    /// Whether the server can send a record twice: under two values, or as its value moves in a range.
    may_repeat: bool,
}

impl<S: Sink> Scan<S> {
    pub(super) fn new(
        cluster: Cluster,
        plan: Plan,
        outlet: Outlet<S>,
    ) -> Result<(Arc<Self>, Vec<Cursor>)> {
        let mut cursors: Vec<_> = plan.partitions.clone().map(Cursor::new).collect();
        let (mut ranges, mut may_repeat) = (Vec::new(), false);
        if let Access::Index { index, values } = &plan.access {
            ranges = encode_ranges(&plan.set, index, values)?;
            let is_range = |value: &_| matches!(value, IndexValue::Range(low, high) if low < high);
            may_repeat = ranges.len() > 1 || values.iter().any(is_range);
            cursors.retain(|_| !ranges.is_empty());
        }
        let scan = Self { cluster, plan, outlet, ranges, may_repeat };
        Ok((Arc::new(scan), cursors))
    }

    fn index(&self) -> Option<&IndexInfo> {
        match &self.plan.access {
            Access::Index { index, .. } => Some(index),
            _ => None,
        }
    }

    /// A node that has just joined may lack an index that the others have, so its refusal can pass.
    async fn weigh_refusal(&self, result: u8, refusal: Error) -> Result<Error> {
        Ok(match (result, self.index()) {
            (code::NO_INDEX | code::INDEX_NOT_BUILT, Some(index))
                if self.cluster.has_ready(&self.plan.set.namespace, index).await? =>
            {
                Error::Unavailable(refusal.to_string())
            }
            _ => refusal,
        })
    }

    fn first_slice(&self) -> usize {
        match self.index() {
            _ if self.plan.rate.is_some() => SMALLEST_SLICE,
            Some(_) if !self.may_repeat => PARTITIONS.into(),
            Some(_) => FIRST_SLICE,
            None => {
                let walked = self.plan.walked_records.unwrap_or(u64::MAX).max(1);
                FIRST_SLICE.max((u64::from(PARTITIONS) * FIRST_SLICE_RECORDS / walked) as usize)
            }
        }
    }
}

impl<S: Sink> Errand for Scan<S> {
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
        mut cursors: Vec<Cursor>,
    ) -> Result<Option<Setback<Cursor>>> {
        cursors.sort_by_key(|cursor| (std::cmp::Reverse(cursor.step), cursor.partition));
        let visit = Visit {
            scan: &self,
            node,
            sink: self.outlet.new_sink()?,
            queue: cursors.into(),
            refused: Vec::new(),
            slice_len: self.first_slice(),
            wanted: self.plan.limit.unwrap_or(u64::MAX),
            received: 0,
            progressed: false,
        };
        visit.run().await
    }

    fn note_retry(&self) {
        self.plan.tally.retry();
    }
}

/// One node's share of a scan.
struct Visit<'a, S: Sink> {
    scan: &'a Scan<S>,
    node: Arc<Node>,
    sink: S,
    queue: VecDeque<Cursor>,
    refused: Vec<Cursor>,
    slice_len: usize,
    /// Each node works to the whole limit, and the stream trims what is too much.
    wanted: u64,
    /// Records in the current request, repeats included.
    received: u64,
    progressed: bool,
}

/// How a request ended, if not in an error.
#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Complete,
    /// It reached its maximum of records.
    Capped,
    /// It gave way, for a slow reader or for other reads.
    Paused,
}

impl<S: Sink> Visit<'_, S> {
    async fn run(mut self) -> Result<Option<Setback<Cursor>>> {
        let Scan { outlet, plan, .. } = self.scan;
        let mut cause = None;
        let mut flushed = Instant::now();
        while self.wanted > 0 && !self.queue.is_empty() && cause.is_none() {
            if self.sink.is_full() || plan.limit.is_some() || flushed.elapsed() > MAX_BATCH_DELAY {
                outlet.flush(&mut self.sink).await?;
                flushed = Instant::now();
            }
            outlet.await_demand().await?;
            let step = self.queue[0].step;
            let alike = self.queue.iter().take(self.slice_len).take_while(|c| c.step == step);
            let mut slice: Vec<_> = self.queue.drain(..alike.count()).collect();
            match self.request(&mut slice).await {
                Ok(()) => {}
                Err(error) if error.is_transient() => cause = Some(error),
                Err(error) => return Err(error),
            }
            self.put_back(slice);
        }
        outlet.flush(&mut self.sink).await?;

        self.refused.extend(self.queue);
        let left = Some(self.refused).filter(|left| self.wanted > 0 && !left.is_empty());
        Ok(left.map(|pieces| Setback {
            pieces,
            cause: cause.unwrap_or_else(|| {
                Error::Unavailable(format!(
                    "cannot read {}: no node has a complete copy of some partitions",
                    plan.set
                ))
            }),
            progressed: self.progressed,
        }))
    }

    /// Unfinished partitions go first, so that few have digests to remember.
    fn put_back(&mut self, slice: Vec<Cursor>) {
        for mut cursor in slice.into_iter().rev() {
            if std::mem::take(&mut cursor.refused) {
                self.refused.push(cursor);
            } else if cursor.step < self.scan.ranges.len().max(1) {
                self.queue.push_front(cursor);
            }
        }
    }

    /// Runs one job over the slice, and moves its cursors as far as that got.
    async fn request(&mut self, slice: &mut [Cursor]) -> Result<()> {
        let plan = &self.scan.plan;
        let mut job = Job::admit(&self.node, plan).await?;
        let admitted = job.admitted;
        self.received = 0;
        let ending = match self.follow(&mut job, slice).await {
            Err(error) if !error.is_transient() => return Err(error),
            ending => ending,
        };
        // Only a request that claims to be complete can be short for want of its index.
        let index = self.scan.index().filter(|_| matches!(ending, Ok(Ending::Complete)));
        let closed = job.close(plan, index).await;
        job.leave(plan, self.received);
        self.progressed |= self.received > 0;
        let ending = match (ending, closed) {
            (Err(error), Err(later)) if later.is_transient() => return Err(error),
            (ending, closed) => closed.and(ending)?,
        };

        let growth = match ending {
            Ending::Capped => return Ok(()),
            Ending::Paused => {
                plan.tally.pause();
                0.25
            }
            Ending::Complete => {
                let mut remembered = 0;
                for cursor in slice.iter_mut().filter(|cursor| !cursor.refused) {
                    (cursor.step, cursor.after) = (cursor.step + 1, None);
                    remembered += cursor.taken.len();
                    self.progressed = true;
                }
                let by_time = SLICE_TIME.div_duration_f64(admitted.elapsed());
                by_time.min(MAX_REMEMBERED as f64 / remembered as f64)
            }
        };
        let len = slice.len() as f64 * growth.min(MAX_SLICE_GROWTH);
        self.slice_len = SMALLEST_SLICE.max(len as usize);
        Ok(())
    }

    async fn follow(&mut self, job: &mut Job, slice: &mut [Cursor]) -> Result<Ending> {
        let Scan { plan, outlet, .. } = self.scan;
        // Repeats count towards the server's maximum, and must not force a request for each.
        let allowance = if self.scan.may_repeat { 1000 } else { 0 };
        let max_records = plan.limit.map(|_| self.wanted.saturating_add(allowance));
        let range = self.scan.ranges.get(slice[0].step).map(Vec::as_slice);
        job.start(&Query {
            plan,
            range: self.scan.index().zip(range),
            cursors: slice,
            max_records,
        })
        .await?;

        let mut places = vec![u16::MAX; PARTITIONS.into()];
        for (place, cursor) in (0..).zip(slice.iter()) {
            places[usize::from(cursor.partition)] = place;
        }
        loop {
            job.await_frame().await?;
            let mut frame = job.frame();
            plan.tally.bytes(frame.len());
            loop {
                let before = self.received;
                let stop = self.consume(&mut frame, slice, &places);
                plan.tally.records(self.received - before);
                match stop? {
                    Stop::FrameEnd => break,
                    Stop::SinkFull => {
                        if !outlet.offer(&mut self.sink, &job.passes, job.admitted).await? {
                            return Ok(Ending::Paused);
                        }
                    }
                    Stop::Last(result) => {
                        if let Err(refusal) = job.end(result, plan) {
                            return Err(self.scan.weigh_refusal(result, refusal).await?);
                        }
                        let capped = max_records.is_some_and(|max| self.received >= max);
                        return Ok(if capped { Ending::Capped } else { Ending::Complete });
                    }
                }
            }
        }
    }

    /// Feeds the frame's records to the sink. `places` gives each partition's place in the slice.
    fn consume(&mut self, frame: &mut &[u8], slice: &mut [Cursor], places: &[u16]) -> Result<Stop> {
        let place_of =
            |partition: usize| places.get(partition).map_or(usize::MAX, |at| (*at).into());
        let may_repeat = self.scan.may_repeat;
        self.sink.fill(frame, |message| {
            if message.is_partition_notice() {
                let cursor = slice.get_mut(place_of(message.generation as usize));
                cursor.ok_or(Malformed::Stray)?.refused |= message.code != code::OK;
                return Ok(Verdict::Skip);
            }
            if message.is_last() || message.code != code::OK {
                return Ok(Verdict::Last);
            }
            let digest = message.digest.ok_or(Malformed::Stray)?;
            let cursor = slice.get_mut(place_of(partition_of(digest).into()));
            let cursor = cursor.ok_or(Malformed::Stray)?;
            let (last, position) = cursor.after.get_or_insert_default();
            (*last, *position) = (*digest, message.index_position);
            self.received += 1;
            if self.wanted == 0 || (may_repeat && !cursor.taken.insert(*digest)) {
                return Ok(Verdict::Skip);
            }
            self.wanted -= 1;
            Ok(Verdict::Record(digest))
        })
    }
}

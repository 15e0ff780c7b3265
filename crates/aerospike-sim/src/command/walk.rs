//! Walks a query's partitions and streams the records that it selects.

use std::ops::{Bound, Range};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};
use std::{io, thread};

use super::query::{Query, Start};
use crate::code::{self, Code};
use crate::connection::Connection;
use crate::jobs::Job;
use crate::store::Position;
use crate::stored::{Stored, Time};
use crate::topology::Topology;
use crate::wire::{Header, PARTITIONS, flag, frame};

/// The entries read under one lock. The server removes duplicates only within such a burst.
const BURST: usize = 100;
/// The server never sleeps more than 10 ms for a record.
const SLOWEST_RATE: u32 = 100;

type Burst = Vec<(Position, Arc<Stored>)>;

pub(super) struct Walk<'a, 'c> {
    connection: &'a mut Connection<'c>,
    query: &'a Query<'a>,
    job: &'a Job,
    started: Instant,
    /// Read again after each wait, since partitions can move meanwhile.
    topology: Arc<Topology>,
    now: Time,
    selected: u64,
    /// The partitions before this one hold nothing for the query.
    next_occupied: u16,
    buffer: Vec<u8>,
}

impl<'a, 'c> Walk<'a, 'c> {
    pub(super) fn new(
        connection: &'a mut Connection<'c>,
        query: &'a Query<'a>,
        job: &'a Job,
    ) -> Self {
        let topology = connection.cluster.topology();
        Walk {
            connection,
            query,
            job,
            started: Instant::now(),
            topology,
            now: Time::now(),
            selected: 0,
            next_occupied: 0,
            buffer: Vec::new(),
        }
    }

    /// Sends all but the last message, and returns the result code for that one.
    pub(super) fn run(mut self, unavailable: Range<u16>) -> io::Result<Code> {
        if self.connection.is_alone() {
            return Ok(code::OK);
        }
        let mut outcome = code::OK;
        let mut holding = self.holding();
        for partition in 0..PARTITIONS {
            let start = self.query.starts[partition as usize];
            if matches!(start, Start::NotAsked) {
                continue;
            }
            let is_held = matches!(holding, Some((rank, copies)) if self.topology.copy_at(rank, partition) < copies);
            if !is_held || (unavailable.start <= partition && partition < unavailable.end) {
                // Only a failed partition is marked as done.
                let failed = Header {
                    flags: flag::PARTITION_DONE,
                    code: code::UNAVAILABLE,
                    generation: partition.into(),
                    ..Header::default()
                };
                failed.write(0, 0, &mut self.buffer);
            } else if partition >= self.next_occupied && !self.is_full() {
                if self.query.time_limit.is_some_and(|limit| self.started.elapsed() > limit) {
                    outcome = code::TIMEOUT;
                    break;
                }
                self.partition(partition, start)?;
                if self.job.is_aborted() {
                    outcome = code::QUERY_ABORTED;
                    break;
                }
                holding = self.holding();
            }
        }
        self.flush()?;
        Ok(outcome)
    }

    /// This node's rank among the live ones, and the number of copies.
    fn holding(&self) -> Option<(usize, usize)> {
        Some((self.topology.rank(self.connection.node.number)?, self.topology.copies()))
    }

    fn is_full(&self) -> bool {
        self.query.max_records != 0 && self.selected >= self.query.max_records
    }

    fn partition(&mut self, partition: u16, start: Start) -> io::Result<()> {
        let lookup = self.query.lookup.as_ref();
        let (low, high) =
            lookup.map_or((0, 0), |lookup| (*lookup.values.start(), *lookup.values.end()));
        let first = Position(partition, low, [0; 20]);
        let mut from = match start {
            Start::After(position) if position >= first => Bound::Excluded(position),
            _ => Bound::Included(first),
        };
        loop {
            let burst = self.burst(from, partition, high);
            for (number, (position, record)) in burst.iter().enumerate() {
                if self.is_full() || self.job.is_aborted() {
                    return Ok(());
                }
                let is_repeat = lookup.is_some_and(|lookup| lookup.may_repeat)
                    && burst[..number].iter().any(|earlier| Arc::ptr_eq(&earlier.1, record));
                if !is_repeat && self.selects(record) {
                    self.emit(record, lookup.map(|_| position.1))?;
                }
            }
            match burst.last() {
                Some((last, _)) if burst.len() == BURST => from = Bound::Excluded(*last),
                _ => return Ok(()),
            }
        }
    }

    /// Reads on from a position, to the end of the partition or past the value `high`.
    fn burst(&mut self, from: Bound<Position>, partition: u16, high: i64) -> Burst {
        let store = self.query.store.read();
        let tree = match &self.query.lookup {
            None => store.tree(self.query.set),
            // If the index has been dropped, the query ends early and still reports success.
            Some(lookup) => store
                .indexes
                .iter()
                .find(|index| index.id == lookup.index_id)
                .map(|index| &index.entries),
        };
        let mut burst = Burst::new();
        self.next_occupied = PARTITIONS;
        let Some(tree) = tree else { return burst };
        for (position, record) in tree.range((from, Bound::Unbounded)) {
            if position.0 != partition || position.1 > high || burst.len() == BURST {
                self.next_occupied = position.0;
                break;
            }
            burst.push((*position, Arc::clone(record)));
        }
        burst
    }

    fn selects(&self, record: &Stored) -> bool {
        let query = self.query;
        let is_in_set = query.lookup.is_none() || query.set.is_empty() || query.set == &*record.set;
        is_in_set
            && record.is_live(self.now)
            && query.filter.as_ref().is_none_or(|filter| filter.accepts(record, self.now))
    }

    /// A record counts as selected even if the projection then drops it.
    fn emit(&mut self, record: &Stored, index_value: Option<i64>) -> io::Result<()> {
        record.write(&self.query.projection, index_value, &mut self.buffer);
        self.selected += 1;
        if self.query.records_per_second != 0 && !self.is_full() {
            self.throttle();
        }
        if self.buffer.len() > self.connection.cluster.config.frame_bytes {
            self.flush()?;
        }
        Ok(())
    }

    fn throttle(&mut self) {
        let due =
            Duration::from_secs(self.selected) / self.query.records_per_second.max(SLOWEST_RATE);
        thread::sleep(due.saturating_sub(self.started.elapsed()));
        self.catch_up();
    }

    fn flush(&mut self) -> io::Result<()> {
        self.catch_up();
        if !self.buffer.is_empty() {
            self.connection.send(frame::MESSAGE, &self.buffer)?;
            self.buffer.clear();
            self.catch_up();
        }
        Ok(())
    }

    /// Publishes progress, and takes in what has changed around the query.
    fn catch_up(&mut self) {
        let cluster = self.connection.cluster;
        let published = self.job.succeeded.swap(self.selected, Ordering::Relaxed);
        cluster.activity.lock().records_sent += self.selected - published;
        self.topology = cluster.topology();
        self.now = Time::now();
    }
}

//! Reads records by digest, in batch requests.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use super::{Outlet, Plan, Projection, Sink, Stop, Verdict};
use crate::cluster::connection::Connection;
use crate::cluster::node::Node;
use crate::cluster::rounds::{Errand, Setback};
use crate::error::Malformed;
use crate::value::particle;
use crate::wire::request::{Batch, Body};
use crate::wire::response::Message;
use crate::wire::{code, flag, op};
use crate::{Access, Digest, Error, Result, partition_of};

/// A node holds a whole answer in memory, so requests start small and are then sized by bytes.
const FIRST_REQUEST: usize = 64;
const ANSWER_BYTES: usize = 4 << 20;
/// Under the 5,000 that older servers allow.
const LARGEST_REQUEST: u64 = 4096;
/// Under a rate limit, so that its records do not come in one burst.
const REQUESTS_PER_SECOND: u32 = 10;

pub(super) struct Lookup<S: Sink> {
    plan: Plan,
    outlet: Outlet<S>,
}

impl<S: Sink> Lookup<S> {
    pub(super) fn new(plan: Plan, outlet: Outlet<S>) -> (Arc<Self>, Vec<Digest>) {
        let mut digests = match &plan.access {
            Access::Digests(digests) => digests.to_vec(),
            _ => Vec::new(),
        };
        digests.retain(|digest| plan.partitions.contains(&partition_of(digest)));
        digests.sort_unstable();
        digests.dedup();
        (Arc::new(Self { plan, outlet }), digests)
    }
}

impl<S: Sink> Errand for Lookup<S> {
    type Piece = Digest;

    const ANY_REPLICA: bool = true;

    fn namespace(&self) -> &str {
        &self.plan.set.namespace
    }

    fn partition(&self, digest: &Digest) -> u16 {
        partition_of(digest)
    }

    async fn serve(
        self: Arc<Self>,
        node: Arc<Node>,
        digests: Vec<Digest>,
    ) -> Result<Option<Setback<Digest>>> {
        let (count, mut queue) = (digests.len(), VecDeque::from(digests));
        let mut sink = self.outlet.new_sink()?;
        let (mut len, mut cause) = (FIRST_REQUEST, None);
        let mut wanted = self.plan.limit.unwrap_or(u64::MAX);
        while wanted > 0 && !queue.is_empty() && cause.is_none() {
            if sink.is_full() || self.plan.limit.is_some() {
                self.outlet.flush(&mut sink).await?;
            }
            self.outlet.await_demand().await?;
            let mut turn = None;
            if let Some(rate) = &self.plan.rate {
                len = len.min(rate.records_per_second.div_ceil(REQUESTS_PER_SECOND) as usize);
                turn = Some((rate, rate.turn(node.name()).await, Instant::now()));
            }
            let digests: Vec<_> = queue.drain(..len.min(queue.len())).collect();
            let mut request = Request {
                lookup: &self,
                node: &node,
                answered: vec![false; digests.len()],
                digests: &digests,
                records: 0,
                bytes: 0,
                setback: None,
            };
            match request.run(&mut sink).await {
                Ok(()) => cause = request.setback,
                Err(error) if error.is_transient() => cause = Some(error),
                Err(error) => return Err(error),
            }
            if let Some((rate, turn, start)) = turn {
                rate.end_turn(turn, start.elapsed(), request.digests.len() as u64);
            }
            wanted = wanted.saturating_sub(request.records as u64);
            len = match request.bytes.checked_div(request.records) {
                Some(record_bytes) => ANSWER_BYTES / record_bytes,
                None => len * 4,
            }
            .min(wanted.max(2 * len as u64).min(LARGEST_REQUEST) as usize)
            .max(1);
            let rows = request.digests.iter().zip(&request.answered);
            queue.extend(rows.filter(|(_, answered)| !**answered).map(|(digest, _)| digest));
        }
        self.outlet.flush(&mut sink).await?;
        Ok(cause.filter(|_| !queue.is_empty()).map(|cause| Setback {
            progressed: queue.len() < count,
            pieces: queue.into(),
            cause,
        }))
    }

    fn note_retry(&self) {
        self.plan.tally.retry();
    }
}

/// One batch of digests on one node.
struct Request<'a, S: Sink> {
    lookup: &'a Lookup<S>,
    node: &'a Node,
    digests: &'a [Digest],
    answered: Vec<bool>,
    records: usize,
    bytes: usize,
    /// Why a row must be asked for again.
    setback: Option<Error>,
}

impl<'a, S: Sink> Request<'a, S> {
    async fn run(&mut self, sink: &mut S) -> Result<()> {
        let Lookup { plan, outlet } = self.lookup;
        let passes = [self.node.gates.lookups.enter().await];
        let admitted = Instant::now();
        let mut connection = self.node.connection().await?;
        let keys =
            if plan.wants_key { self.fetch_keys(&mut connection).await? } else { Vec::new() };

        let mut body = Body::of_set(&plan.set);
        let flags = match &plan.projection {
            Projection::Nothing => flag::NO_BINS,
            Projection::Everything => flag::ALL_BINS,
            Projection::Only(bins) | Projection::Preferably(bins) => {
                body.read_bins(bins);
                0
            }
        };
        self.send(&mut connection, plan.filter.as_deref(), flags, &body).await?;
        loop {
            let mut frame = connection.receive(self.node.config().socket_timeout).await?;
            self.bytes += frame.len();
            plan.tally.bytes(frame.len());
            loop {
                let before = self.records;
                let stop = sink.fill(&mut frame, |message| self.judge(message, &keys));
                plan.tally.records((self.records - before) as u64);
                match stop? {
                    Stop::FrameEnd => break,
                    Stop::SinkFull if outlet.offer(sink, &passes, admitted).await? => {}
                    Stop::SinkFull => {
                        plan.tally.pause();
                        return Ok(());
                    }
                    Stop::Last(result) => {
                        self.end(result)?;
                        self.node.release(connection);
                        return Ok(());
                    }
                }
            }
        }
    }

    fn judge<'row>(
        &mut self,
        message: &mut Message<'row>,
        keys: &'row [Vec<u8>],
    ) -> Result<Verdict<'row>>
    where
        'a: 'row,
    {
        if message.is_last() {
            return Ok(Verdict::Last);
        }
        let row = message.row as usize;
        if self.answered.get(row) != Some(&false) {
            return Err(Malformed::Stray.into());
        }
        let is_found = match self.is_found(message.code) {
            Err(error) if error.is_transient() => {
                self.setback = Some(error);
                return Ok(Verdict::Skip);
            }
            other => other?,
        };
        self.answered[row] = true;
        if !is_found {
            return Ok(Verdict::Skip);
        }
        self.records += 1;
        message.key = keys.get(row).map_or(&[], Vec::as_slice);
        Ok(Verdict::Record(&self.digests[row]))
    }

    fn is_found(&self, result: u8) -> Result<bool> {
        match result {
            code::OK => Ok(true),
            // A row's only bad parameter can be its set: the digest is of a record in another.
            code::NOT_FOUND | code::FILTERED_OUT | code::PARAMETER => Ok(false),
            _ => Err(self.refusal(result)),
        }
    }

    fn end(&self, result: u8) -> Result<()> {
        match result {
            code::OK if self.setback.is_some() || !self.answered.contains(&false) => Ok(()),
            code::OK => Err(Error::Unavailable(format!(
                "node {} left some keys of {} unanswered",
                self.node.name(),
                self.lookup.plan.set
            ))),
            _ => Err(self.refusal(result)),
        }
    }

    /// Each row's stored key, as a scan would send it.
    ///
    /// Unlike a scan, a batch read never sends the stored key, but an expression can read it.
    /// It takes a request of its own because a read of all bins can have no operations.
    async fn fetch_keys(&self, connection: &mut Connection) -> Result<Vec<Vec<u8>>> {
        const KEY: u8 = 80;
        const NIL_IF_OF_ANOTHER_TYPE: u8 = 16;
        let mut body = Body::of_set(&self.lookup.plan.set);
        for (name, expression_type) in [("integer", 2), ("string", 3), ("blob", 6)] {
            let read = [0x92, 0x92, KEY, expression_type, NIL_IF_OF_ANOTHER_TYPE];
            body.op(op::READ_EXPRESSION, name, particle::BLOB, &read);
        }
        self.send(connection, None, 0, &body).await?;
        let mut keys = vec![Vec::new(); self.digests.len()];
        loop {
            let mut frame = connection.receive(self.node.config().socket_timeout).await?;
            while !frame.is_empty() {
                let mut message = Message::parse(frame)?;
                match message.code {
                    code::OK if message.is_last() => return Ok(keys),
                    result if message.is_last() => return Err(self.refusal(result)),
                    result => self.is_found(result)?,
                };
                let key = keys.get_mut(message.row as usize).ok_or(Malformed::Stray)?;
                while let Some(bin) = message.bins.next()? {
                    if bin.particle != particle::NIL {
                        *key = [&[bin.particle], bin.span.bytes()].concat();
                    }
                }
                frame = message.bins.finish()?;
            }
        }
    }

    async fn send(
        &self,
        connection: &mut Connection,
        filter: Option<&[u8]>,
        flags: u32,
        body: &Body,
    ) -> Result<()> {
        let patience = self.node.config().socket_timeout;
        let mut batch = Batch::new(filter, patience);
        batch.reads(self.digests, flags, body);
        connection.send(&batch.finish(), patience).await
    }

    fn refusal(&self, result: u8) -> Error {
        let set = &self.lookup.plan.set;
        self.node.refusal(result, format_args!("cannot look up keys of {set}"))
    }
}

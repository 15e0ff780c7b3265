//! Sends encoded rows to their masters. A row is sent again only if it is known not to have been applied.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::stream::{self, StreamExt};
use parking_lot::Mutex;

use super::rows::Encoded;
use super::{Outcome, Rejection, Writer, Written};
use crate::cluster::connection::Connection;
use crate::cluster::node::Node;
use crate::cluster::rounds::{Errand, Setback};
use crate::error::Malformed;
use crate::wire::code;
use crate::wire::request::Batch;
use crate::wire::response::Message;
use crate::{Error, Result, partition_of};

/// One of a node's service threads runs a whole request, and live traffic may be waiting behind it.
const REQUEST_ROWS: usize = 512;
const REQUEST_BYTES: usize = 1 << 20;

#[derive(Clone)]
enum State {
    /// Surely not applied so far.
    Unsent,
    Sent,
    Done,
    Rejected(Box<Outcome>),
}

struct Delivery {
    writer: Writer,
    rows: Encoded,
    states: Mutex<Vec<State>>,
}

impl Writer {
    pub(super) async fn deliver(&self, rows: Encoded) -> Written {
        let all = (0..rows.len()).collect();
        let delivery = Arc::new(Delivery {
            writer: self.clone(),
            states: Mutex::new(vec![State::Unsent; rows.len()]),
            rows,
        });
        let cause = match self.cluster.run(Arc::clone(&delivery), all).await {
            Ok(None) => Error::Internal("a row was overlooked".to_owned()),
            Ok(Some(Setback { cause, .. })) | Err(cause) => cause,
        };
        let mut written = Written::default();
        for (row, state) in delivery.states.lock().iter().enumerate() {
            let outcome = match state {
                State::Done => {
                    written.done += 1;
                    continue;
                }
                State::Unsent => Outcome::Failed(cause.clone()),
                State::Sent => Outcome::InDoubt(cause.clone()),
                State::Rejected(outcome) => Outcome::clone(outcome),
            };
            written.rejected.push(Rejection { row, digest: delivery.rows.digest(row), outcome });
        }
        self.cluster.counters().records_written.fetch_add(written.done, Relaxed);
        written
    }
}

impl Errand for Delivery {
    type Piece = usize;

    const ANY_REPLICA: bool = false;

    fn namespace(&self) -> &str {
        &self.writer.write.set.namespace
    }

    fn partition(&self, row: &usize) -> u16 {
        partition_of(&self.rows.digest(*row))
    }

    async fn serve(
        self: Arc<Self>,
        node: Arc<Node>,
        rows: Vec<usize>,
    ) -> Result<Option<Setback<usize>>> {
        // After one setback the node gets no more until the next round, which is how writes back off.
        let setback = Mutex::new(None);
        let requests: Vec<_> =
            self.requests(&rows).map(|rows| self.request(&node, rows, &setback)).collect();
        let at_once = node.config().max_writes_per_node.max(1);
        stream::iter(requests).buffer_unordered(at_once).count().await;

        let states = self.states.lock();
        let mut pieces = rows.clone();
        pieces.retain(|row| matches!(states[*row], State::Unsent));
        let cause = setback.into_inner().filter(|_| !pieces.is_empty());
        Ok(cause.map(|cause| Setback { progressed: pieces.len() < rows.len(), pieces, cause }))
    }

    fn note_retry(&self) {
        self.writer.cluster.counters().retries.fetch_add(1, Relaxed);
    }
}

impl Delivery {
    fn requests<'a>(&self, mut rows: &'a [usize]) -> impl Iterator<Item = &'a [usize]> {
        std::iter::from_fn(move || {
            let mut bytes = 0;
            let fitting = rows.iter().take(REQUEST_ROWS).take_while(|row| {
                bytes += self.rows.row(**row).len();
                bytes <= REQUEST_BYTES
            });
            rows.split_off(..fitting.count().max(1))
        })
    }

    async fn request(&self, node: &Node, rows: &[usize], setback: &Mutex<Option<Error>>) {
        let _pass = node.gates.writes.enter().await;
        if setback.lock().is_some() {
            return;
        }
        let (from, next) = match self.send(node, rows).await {
            // A node does nothing with part of a frame.
            Err(error) => (State::Unsent, after_refusal(error, setback)),
            Ok(connection) => match self.receive(node, connection, rows, setback).await {
                Ok(None) => return,
                Ok(Some(refusal)) => (State::Sent, after_refusal(refusal, setback)),
                Err(error) => {
                    *setback.lock() = Some(error.clone());
                    (State::Sent, State::Rejected(Box::new(Outcome::InDoubt(error))))
                }
            },
        };
        self.advance(rows, &from, &next);
    }

    fn advance(&self, rows: &[usize], from: &State, to: &State) {
        let mut states = self.states.lock();
        for row in rows {
            if std::mem::discriminant(&states[*row]) == std::mem::discriminant(from) {
                states[*row] = to.clone();
            }
        }
    }

    async fn send(&self, node: &Node, rows: &[usize]) -> Result<Connection> {
        let patience = node.config().socket_timeout;
        let mut batch = Batch::new(None, patience);
        batch.reserve(rows.iter().map(|row| 4 + self.rows.row(*row).len()).sum());
        for row in rows {
            batch.row().extend_from_slice(self.rows.row(*row));
        }
        let mut connection = node.connection().await?;
        connection.send(&batch.finish(), patience).await?;
        self.advance(rows, &State::Unsent, &State::Sent);
        Ok(connection)
    }

    /// Notes each row's answer. Gives the reason if the request was refused as a whole;
    /// an error leaves the unanswered rows in doubt.
    async fn receive(
        &self,
        node: &Node,
        mut connection: Connection,
        rows: &[usize],
        setback: &Mutex<Option<Error>>,
    ) -> Result<Option<Error>> {
        let refusal =
            |code| node.refusal(code, format_args!("cannot write to {}", self.writer.write.set));
        let rejected = |outcome| State::Rejected(Box::new(outcome));
        let mut answered = 0;
        loop {
            let mut frame = connection.receive(node.config().socket_timeout).await?;
            let mut states = self.states.lock();
            while !frame.is_empty() {
                let message = Message::parse(frame)?;
                match message.code {
                    _ if !message.is_last() => {}
                    _ if answered == rows.len() => {
                        node.release(connection);
                        return Ok(None);
                    }
                    code::OK => return Err(Malformed::Message.into()),
                    code if code == code::TIMEOUT || answered > 0 => return Err(refusal(code)),
                    code => return Ok(Some(refusal(code))),
                }
                let row = rows.get(message.row as usize);
                let row = row.filter(|row| matches!(states[**row], State::Sent));
                states[*row.ok_or(Malformed::Stray)?] = match message.code {
                    code::OK => State::Done,
                    code::EXISTS => rejected(Outcome::Exists),
                    code::GENERATION => rejected(Outcome::GenerationConflict),
                    code::NOT_FOUND => rejected(Outcome::NotFound),
                    code::TIMEOUT => rejected(Outcome::InDoubt(refusal(code::TIMEOUT))),
                    code => after_refusal(refusal(code), setback),
                };
                answered += 1;
                frame = message.bins.finish()?;
            }
        }
    }
}

/// The state of a row that was surely not applied.
fn after_refusal(error: Error, setback: &Mutex<Option<Error>>) -> State {
    if !error.is_transient() {
        return State::Rejected(Box::new(Outcome::Failed(error)));
    }
    *setback.lock() = Some(error);
    State::Unsent
}

//! DoGet: turns a ticket into a stream of framed batches.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use aeroflight_engine::{Outcome, Session};
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow_flight::FlightInfo;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, timeout, timeout_at};

use super::caller::Caller;
use super::command::{Command, select_all};
use super::error::{Error, Result};
use super::frames::{self, Chunks, Framer};
use super::{sessions, statements};
use crate::proto::Ticket;
use crate::proto::ticket::Source;

/// Proxies cut streams that are quiet, whatever pings pass. A message with no batch in it would end
/// an ODBC result early, so the sign of life is a batch with no rows.
const KEEP_ALIVE: Duration = Duration::from_secs(5);
/// A light query's schema waits this long for its rows, so that a small result takes one write.
const GATHERING_TIME: Duration = Duration::from_millis(5);
const GATHERED_BYTES: usize = 64 << 10;
const MAX_CANCELLED: usize = 4096;

pub(super) type Download = BoxStream<'static, Result<Bytes>>;
type Batches = BoxStream<'static, Result<RecordBatch>>;

/// The ids of the latest queries to be cancelled, whose streams may be open or yet to come.
#[derive(Default)]
pub(super) struct Cancelled(watch::Sender<VecDeque<Box<[u8]>>>);

impl Cancelled {
    fn add(&self, query_id: &[u8]) {
        self.0.send_modify(|ids| {
            ids.retain(|id| **id != *query_id);
            ids.truncate(MAX_CANCELLED - 1);
            ids.push_front(query_id.into());
        });
    }

    async fn wait(&self, query_id: &[u8]) {
        let mut ids = self.0.subscribe();
        // We hold the sender, so this ends only by a match.
        drop(ids.wait_for(|ids| ids.iter().any(|id| **id == *query_id)).await);
    }
}

/// Stops a result's streams. Returns false if it is a write, which has already run.
pub(super) fn cancel(caller: &Caller, info: &FlightInfo) -> Result<bool> {
    let sealed = info.endpoint.first().and_then(|endpoint| endpoint.ticket.as_ref());
    let sealed = sealed.ok_or_else(|| Error::Invalid("the FlightInfo has no endpoint".into()))?;
    let ticket: Ticket = caller.gateway.auth.sealer().open(&sealed.ticket, caller.user())?;
    if matches!(ticket.source, Some(Source::Rows(_))) {
        return Ok(false);
    }
    caller.gateway.cancelled.add(&ticket.query_id);
    Ok(true)
}

/// Starts a download. Its schema never waits for a turn to scan, since ODBC wants that of every
/// endpoint before it reads any.
pub(super) async fn start(caller: Arc<Caller>, sealed: &[u8]) -> Result<Download> {
    let gateway = Arc::clone(&caller.gateway);
    let Ticket { query_id, is_light, source } =
        gateway.auth.sealer().open(sealed, caller.user())?;
    let source = source.ok_or_else(|| Error::Invalid("the ticket is of an unknown kind".into()))?;

    // A batch is made only when the socket wants one, so a stalled endpoint holds no queue.
    let (want, wanted) = mpsc::channel(1);
    let (open, opened) = oneshot::channel();
    let mut producer = gateway.lanes.choose(is_light).spawn(async move {
        tokio::select! {
            biased;
            () = caller.gateway.cancelled.wait(&query_id) => Err(Error::Cancelled),
            outcome = produce(&caller, source, is_light, open, wanted) => outcome,
        }
    });
    let Ok(Opening { first, empty_batch }) = opened.await else {
        return Err(producer.await?.err().unwrap_or(Error::Cancelled));
    };

    let messages: BoxStream<'static, Result<Chunks>> = Box::pin(async_stream::try_stream! {
        let _open = gateway.metrics.open_stream();
        gateway.metrics.sent_bytes.inc_by(frames::length(&first) as u64);
        yield first;
        while let Some(empty_batch) = &empty_batch {
            let (give, mut given) = oneshot::channel();
            // If the producer has ended, `give` is dropped and the wait below says so.
            let _ = want.send(give).await;
            let next = loop {
                match timeout(KEEP_ALIVE, &mut given).await {
                    Ok(next) => break next,
                    Err(_) => yield empty_batch.clone(),
                }
            };
            let Ok(chunks) = next else { break };
            gateway.metrics.sent_bytes.inc_by(frames::length(&chunks) as u64);
            yield chunks;
        }
        // Only the producer's own word ends a stream well: a panic must not pass for the end.
        (&mut producer).await??;
    });
    Ok(messages.map_ok(|chunks| stream::iter(chunks).map(Ok)).try_flatten().boxed())
}

struct Opening {
    /// The schema, and any batches that were gathered.
    first: Chunks,
    /// The sign of life, unless the result is already whole.
    empty_batch: Option<Chunks>,
}

async fn produce(
    caller: &Caller,
    source: Source,
    is_light: bool,
    open: oneshot::Sender<Opening>,
    mut wanted: mpsc::Receiver<oneshot::Sender<Chunks>>,
) -> Result<()> {
    let (schema, mut batches) = read(caller, source).await?;
    let mut framer = Framer::try_new(schema)?;
    let mut first = framer.schema_message.clone();
    let deadline = Instant::now() + GATHERING_TIME;
    while is_light
        && frames::length(&first) < GATHERED_BYTES
        && let Ok(next) = timeout_at(deadline, batches.try_next()).await
    {
        let Some(batch) = next? else {
            return open.send(Opening { first, empty_batch: None }).map_err(|_| Error::Cancelled);
        };
        first.extend(framer.batch(&batch)?);
    }
    let opening = Opening { first, empty_batch: Some(framer.empty_batch.clone()) };
    open.send(opening).map_err(|_| Error::Cancelled)?;
    loop {
        let give = wanted.recv().await.ok_or(Error::Cancelled)?;
        let Some(batch) = batches.try_next().await? else {
            return Ok(());
        };
        give.send(framer.batch(&batch)?).map_err(|_| Error::Cancelled)?;
    }
}

async fn read(caller: &Caller, source: Source) -> Result<(SchemaRef, Batches)> {
    let engine = &caller.gateway.engine;
    let ready = |batches: Vec<RecordBatch>| stream::iter(batches).map(Ok).boxed();
    let part = match source {
        Source::Part(part) => part,
        Source::Rows(rows) => {
            let count = statements::row_count(rows)?;
            return Ok((count.schema(), ready(vec![count])));
        }
        Source::Listing(ticket) => {
            let Command::Listing(listing) = Command::try_decode(ticket.command)? else {
                return Err(Error::Invalid("the ticket holds no listing".into()));
            };
            let session = sessions::decode(&ticket.session)?;
            // Made whole first, since ADBC looks only at a listing's first batch, even an empty one.
            let batches = listing.run(&caller.gateway, &session, ticket.hidden_columns).await?;
            return Ok((listing.schema(), ready(batches)));
        }
        Source::TableScan(scan) => {
            let mut session: Session = sessions::decode(&scan.session)?;
            session.reset("split_number")?;
            match engine.submit(&session, &select_all(&scan.path)?, None).await? {
                Outcome::Query(mut query) if query.parts.len() == 1 => query.parts.remove(0).into(),
                _ => {
                    return Err(Error::Invalid("the table cannot be read as one stream".into()));
                }
            }
        }
    };
    let batches = engine.read(caller.user(), &part).await?;
    Ok((batches.schema(), batches.err_into().boxed()))
}

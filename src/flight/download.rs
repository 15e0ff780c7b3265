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
use tokio::time::timeout;

use super::bursts::{Batches, Burst, Gatherer};
use super::caller::Caller;
use super::command::{Command, select_all};
use super::error::{Error, Result};
use super::frames::Chunks;
use super::{sessions, statements};
use crate::proto::Ticket;
use crate::proto::ticket::Source;

/// Proxies cut streams that are quiet, whatever pings pass. A message with no batch in it would end
/// an ODBC result early, so the sign of life is a batch with no rows.
const KEEP_ALIVE: Duration = Duration::from_secs(5);
const MAX_CANCELLED: usize = 4096;

pub(super) type Download = BoxStream<'static, Result<Bytes>>;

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
        gateway.metrics.sent_bytes.inc_by(first.bytes as u64);
        yield first.chunks;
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
            let Ok(burst): Result<Burst, _> = next else { break };
            gateway.metrics.sent_bytes.inc_by(burst.bytes as u64);
            yield burst.chunks;
        }
        // Only the producer's own word ends a stream well: a panic must not pass for the end.
        (&mut producer).await??;
    });
    Ok(messages.map_ok(|chunks| stream::iter(chunks).map(Ok)).try_flatten().boxed())
}

struct Opening {
    /// The schema, and any batches that were gathered.
    first: Burst,
    /// The sign of life, unless the result is already whole.
    empty_batch: Option<Chunks>,
}

async fn produce(
    caller: &Caller,
    source: Source,
    is_light: bool,
    open: oneshot::Sender<Opening>,
    mut wanted: mpsc::Receiver<oneshot::Sender<Burst>>,
) -> Result<()> {
    let (schema, batches) = read(caller, source).await?;
    let mut gatherer = Gatherer::try_new(schema, batches, caller.gateway.bursts.clone())?;
    let first = gatherer.opening(is_light).await?;
    let empty_batch = (!gatherer.has_ended).then(|| gatherer.framer.empty_batch.clone());
    open.send(Opening { first, empty_batch }).map_err(|_| Error::Cancelled)?;
    let mut asker = async || wanted.recv().await.ok_or(Error::Cancelled);
    while !gatherer.has_ended {
        // Beyond the budget, a batch is made only when the socket wants one.
        let asked = if gatherer.is_within_budget { None } else { Some(asker().await?) };
        let Some(burst) = gatherer.next().await? else { break };
        let give = match asked {
            Some(give) => give,
            None => asker().await?,
        };
        give.send(burst).map_err(|_| Error::Cancelled)?;
    }
    Ok(())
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

//! Reads: scans, index queries and key look-ups, as streams of Arrow batches.

mod drain;
mod job;
mod lookup;
mod outlet;
mod plan;
mod query;
mod rate;
mod scan;
mod sink;
mod stats;

use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use futures::stream::{BoxStream, StreamExt};
use tokio_util::task::AbortOnDropHandle;

pub use self::drain::Drained;
use self::lookup::Lookup;
use self::outlet::Outlet;
pub(crate) use self::plan::{Plan, Projection};
pub use self::query::MAX_INDEXED_BYTES;
pub use self::rate::RateLimit;
use self::scan::Scan;
pub(crate) use self::sink::{Sink, Stop, Verdict};
pub use self::stats::ReadStats;
pub(crate) use self::stats::Tally;
use crate::decode::RecordDecoder;
use crate::{Cluster, Column, Digest, Filter, IndexInfo, PARTITIONS, Result, SetName};

/// What to read, and how.
#[derive(Debug, Clone)]
pub struct Read {
    pub set: SetName,
    /// With none, batches carry only their number of rows.
    pub columns: Vec<Column>,
    pub access: Access,
    pub filter: Option<Filter>,
    pub partitions: Range<u16>,
    /// The stream ends after this many rows, which are arbitrary ones.
    pub limit: Option<u64>,
    pub misfits: MisfitPolicy,
    pub records_per_second: Option<RateLimit>,
    /// The time that TTLs count from.
    pub now: SystemTime,
    /// If given, all bins are read, and any other than these and the columns' is unknown.
    pub known_bins: Option<Arc<[String]>>,
    pub unknown_bins: UnknownBins,
    /// Allows a record that has none of the columns' bins to be left out, as under `sum(c)`.
    /// Before version 8.1.2, this is often what lets the server send only those bins.
    pub may_drop_empty_records: bool,
    /// About how many records the server passes over in a scan, if that is known.
    pub walked_records: Option<u64>,
    /// Stops batches from growing past about this size. They start at about a megabyte regardless.
    pub max_batch_bytes: usize,
    pub observer: Arc<ReadStats>,
}

impl Read {
    /// A full scan that fails on a misfit.
    pub fn new(set: SetName, columns: Vec<Column>) -> Self {
        Self {
            set,
            columns,
            access: Access::Scan,
            filter: None,
            partitions: 0..PARTITIONS,
            limit: None,
            misfits: MisfitPolicy::Fail,
            records_per_second: None,
            now: SystemTime::now(),
            known_bins: None,
            unknown_bins: UnknownBins::Report,
            may_drop_empty_records: false,
            walked_records: None,
            max_batch_bytes: usize::MAX,
            observer: Arc::default(),
        }
    }

    /// The schema of the batches.
    pub fn schema(&self) -> SchemaRef {
        let fields: Vec<_> = self.columns.iter().map(Column::field).collect();
        Arc::new(Schema::new(fields))
    }
}

/// The whole seconds since 1970, as TTLs count them.
pub(crate) fn unix_seconds(time: SystemTime) -> i64 {
    let since = time.duration_since(SystemTime::UNIX_EPOCH);
    since.unwrap_or_default().as_secs() as i64
}

/// How records are found.
#[derive(Debug, Clone, PartialEq)]
pub enum Access {
    Scan,
    /// Batch reads. A digest may repeat, be absent or be of another set.
    Digests(Arc<[Digest]>),
    /// One query for each value. A record that matches several comes once.
    Index {
        index: IndexInfo,
        values: Vec<IndexValue>,
    },
}

/// What to look for in an index. The server compares strings and blobs by hash, so filter on them too.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum IndexValue {
    /// Both ends are included.
    Range(i64, i64),
    String(String),
    Blob(Vec<u8>),
}

/// What becomes of a value that does not fit its column.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum MisfitPolicy {
    /// The read ends with [`Error::Misfit`](crate::Error::Misfit).
    Fail,
    /// The innermost value that does not fit reads as NULL.
    Null,
}

/// What becomes of a bin that is not among [`Read::known_bins`]. Either way the observer hears of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum UnknownBins {
    Report,
    /// The read ends with a misfit.
    Fail,
}

impl Cluster {
    /// Streams every matching record exactly once, in no order, or ends with an error.
    ///
    /// Nothing is asked of the cluster until the stream is polled, and dropping it stops the server's jobs.
    pub fn read(&self, read: Read) -> BoxStream<'static, Result<RecordBatch>> {
        let cluster = self.clone();
        Box::pin(async_stream::try_stream! {
            let mut wanted = read.limit.unwrap_or(u64::MAX);
            let plan = Plan::new(&cluster, &read, Projection::of(&read))?;
            let tally = plan.tally.clone();
            let mut batches = cluster.stream(plan, move || RecordDecoder::new(&read, tally.clone()));
            while wanted > 0 && let Some(batch) = batches.next().await {
                let batch = batch?;
                let rows = wanted.min(batch.num_rows() as u64);
                wanted -= rows;
                if wanted == 0 {
                    // The reader may hold on to this stream without polling it again.
                    drop(batches);
                    yield batch.slice(0, rows as usize);
                    break;
                }
                yield batch;
            }
        })
    }

    /// Runs a plan on tasks of its own, with one sink for each node.
    pub(crate) fn stream<S: Sink>(
        &self,
        plan: Plan,
        sink: impl Fn() -> Result<S> + Send + Sync + 'static,
    ) -> BoxStream<'static, Result<S::Item>> {
        let cluster = self.clone();
        Box::pin(async_stream::try_stream! {
            let (outlet, mut items) = Outlet::new(sink);
            let running = AbortOnDropHandle::new(tokio::spawn(cluster.run_plan(plan, outlet)));
            while let Some(item) = items.recv().await {
                yield item;
            }
            running.await??;
        })
    }

    async fn run_plan<S: Sink>(self, plan: Plan, outlet: Outlet<S>) -> Result<()> {
        let unfinished = if let Access::Digests(_) = plan.access {
            let (lookup, digests) = Lookup::new(plan, outlet);
            self.run(lookup, digests).await?.map(|left| left.cause)
        } else {
            let (scan, cursors) = Scan::new(self.clone(), plan, outlet)?;
            self.run(scan, cursors).await?.map(|left| left.cause)
        };
        unfinished.map_or(Ok(()), Err)
    }
}

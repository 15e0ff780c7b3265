//! A submitted query's plan, and the work that is done on it while its ticket travels.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use tokio_util::task::AbortOnDropHandle;

use crate::Right;
use crate::error::{Error, Result};
use crate::names::FullName;
use crate::part::only_scan;
use crate::query::Bound;
use crate::run::Run;

/// A ticket may never come back, so no more records than this are read before it does.
const MAX_KEYS_READ_AHEAD: u64 = 16;

pub(super) type Batches = BoxStream<'static, Result<RecordBatch>>;

#[derive(Debug)]
pub(super) struct Ready {
    /// What the client was promised.
    schema: SchemaRef,
    tables: Vec<FullName>,
    progress: Progress,
}

#[derive(Debug)]
enum Progress {
    /// Choosing a scan's access path can read records, so it waits for the ticket.
    Waiting(Box<Bound>),
    Planning(AbortOnDropHandle<Result<Bound>>),
    Reading(AbortOnDropHandle<Result<Vec<RecordBatch>>>),
}

impl Ready {
    pub(super) fn start(schema: SchemaRef, bound: Bound, is_light: bool) -> Self {
        let tables = bound.resolved.names().collect();
        let progress = if !is_light {
            Progress::Waiting(Box::new(bound))
        } else if let Some((set, Some(..=MAX_KEYS_READ_AHEAD))) = only_scan(&bound.plan)
            && set.options.forced_index.is_none()
        {
            let reading = async { Ok(bound.stream().await?.try_collect().await?) };
            Progress::Reading(AbortOnDropHandle::new(tokio::spawn(reading)))
        } else {
            Progress::Planning(AbortOnDropHandle::new(tokio::spawn(bound.plan_ahead())))
        };
        Self { schema, tables, progress }
    }

    pub(super) async fn read(self, run: &Run) -> Result<(SchemaRef, Batches)> {
        self.tables.iter().try_for_each(|name| run.require(Right::Read, name))?;
        let bound = match self.progress {
            Progress::Waiting(bound) => *bound,
            Progress::Planning(planning) => planning.await??,
            Progress::Reading(reading) => {
                let batches = async { Ok::<_, Error>(stream::iter(reading.await??).map(Ok)) };
                return Ok((self.schema, batches.try_flatten_stream().boxed()));
            }
        };
        Ok((self.schema, bound.stream().await?.map_err(Error::from).boxed()))
    }
}

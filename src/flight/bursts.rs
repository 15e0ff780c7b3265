//! Gathers a result's batches, so that they leave in bursts.
//!
//! A client that is fed as the server sends runs dry after every few frames, and its threads
//! are forever waking each other. With a backlog they are not. The next burst is gathered while
//! one is sent, so neither the server nor the client waits for the other.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

use super::error::Result;
use super::frames::{self, Chunks, Framer};

const BURST_BYTES: usize = 16 << 20;
/// For the bursts of all downloads. Beyond it, each sends a batch at a time.
const BUDGET_BYTES: usize = 64 << 20;
/// Rows wait for this fraction of the time since the first, so a short result is hardly delayed.
const DELAY_DIVISOR: u32 = 4;
const MAX_DELAY: Duration = Duration::from_millis(100);
/// A light query's schema waits this long for its rows, so that a small result takes one write.
const OPENING_DELAY: Duration = Duration::from_millis(5);
const OPENING_BYTES: usize = 64 << 10;

pub(super) type Batches = BoxStream<'static, Result<RecordBatch>>;

#[derive(Clone)]
pub(super) struct BurstBudget(Arc<Semaphore>);

impl Default for BurstBudget {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(BUDGET_BYTES)))
    }
}

/// Whole messages, and the part of the budget that they hold until they are dropped.
#[derive(Default)]
pub(super) struct Burst {
    pub(super) chunks: Chunks,
    pub(super) bytes: usize,
    shares: Vec<OwnedSemaphorePermit>,
}

impl Burst {
    fn add(&mut self, message: Chunks) {
        self.bytes += frames::length(&message);
        self.chunks.extend(message);
    }
}

pub(super) struct Gatherer {
    batches: Batches,
    pub(super) framer: Framer,
    budget: BurstBudget,
    first_batch_at: Option<Instant>,
    /// Whether the budget had room for the last batch.
    pub(super) is_within_budget: bool,
    pub(super) has_ended: bool,
}

impl Gatherer {
    pub(super) fn try_new(
        schema: SchemaRef,
        batches: Batches,
        budget: BurstBudget,
    ) -> Result<Self> {
        let framer = Framer::try_new(schema)?;
        Ok(Self {
            batches,
            framer,
            budget,
            first_batch_at: None,
            is_within_budget: false,
            has_ended: false,
        })
    }

    /// The schema and, for a light query, the rows that come at once.
    pub(super) async fn opening(&mut self, is_light: bool) -> Result<Burst> {
        let (mut burst, deadline) = (Burst::default(), Instant::now() + OPENING_DELAY);
        burst.add(self.framer.schema_message.clone());
        while is_light
            && burst.bytes < OPENING_BYTES
            && let Ok(next) = timeout_at(deadline, self.next_message()).await
            && let Some(message) = next?
        {
            burst.add(message);
        }
        Ok(burst)
    }

    /// Waits for a batch, and adds those that follow it soon.
    pub(super) async fn next(&mut self) -> Result<Option<Burst>> {
        let Some(mut message) = self.next_message().await? else {
            return Ok(None);
        };
        let flowing = self.first_batch_at.get_or_insert_with(Instant::now).elapsed();
        let deadline = Instant::now() + MAX_DELAY.min(flowing / DELAY_DIVISOR);
        let mut burst = Burst::default();
        loop {
            let bytes = frames::length(&message).try_into().unwrap_or(u32::MAX);
            let share = Arc::clone(&self.budget.0).try_acquire_many_owned(bytes).ok();
            self.is_within_budget = share.is_some();
            burst.shares.extend(share);
            burst.add(message);
            if self.is_within_budget
                && burst.bytes < BURST_BYTES
                && let Ok(next) = timeout_at(deadline, self.next_message()).await
                && let Some(next) = next?
            {
                message = next;
            } else {
                return Ok(Some(burst));
            }
        }
    }

    async fn next_message(&mut self) -> Result<Option<Chunks>> {
        let batch = if self.has_ended { None } else { self.batches.try_next().await? };
        self.has_ended = batch.is_none();
        Ok(batch.map(|batch| self.framer.batch(&batch)).transpose()?)
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, Int8Array};
    use futures::{StreamExt, stream};

    use super::*;
    use crate::flight::error::Error;

    const MEBIBYTE: usize = 1 << 20;

    /// Batches of a mebibyte, each of which takes this long to come, and then perhaps an error.
    fn gatherer(count: usize, pause: Duration, fails: bool, budget: &BurstBudget) -> Gatherer {
        let column: ArrayRef = Arc::new(Int8Array::from(vec![0; MEBIBYTE]));
        let batch = RecordBatch::try_from_iter([("n", column)]).unwrap();
        let schema = batch.schema();
        let batches = stream::repeat(batch).take(count).then(move |batch| async move {
            if !pause.is_zero() {
                tokio::time::sleep(pause).await;
            }
            Ok(batch)
        });
        let batches = batches.chain(stream::iter(fails.then_some(Err(Error::Cancelled))));
        Gatherer::try_new(schema, batches.boxed(), budget.clone()).unwrap()
    }

    async fn sizes(mut gatherer: Gatherer) -> Result<Vec<usize>> {
        let mut sizes = Vec::new();
        while let Some(burst) = gatherer.next().await? {
            sizes.push(burst.bytes / MEBIBYTE);
        }
        Ok(sizes)
    }

    #[tokio::test]
    async fn a_burst_is_bounded_in_size_and_in_delay() {
        let budget = BurstBudget::default();
        let at_once = sizes(gatherer(40, Duration::ZERO, false, &budget)).await.unwrap();
        assert_eq!(at_once, [16, 16, 8]);

        let paced = sizes(gatherer(30, Duration::from_millis(30), false, &budget)).await.unwrap();
        assert_eq!((paced[0], paced.iter().sum()), (1, 30));
        assert!(paced.iter().all(|batches| *batches <= 4), "{paced:?}");
    }

    #[tokio::test]
    async fn bursts_that_are_not_taken_leave_others_a_batch_at_a_time() {
        let budget = BurstBudget::default();
        let mut stalled = gatherer(100, Duration::ZERO, false, &budget);
        let mut held = vec![stalled.next().await.unwrap()];
        while stalled.is_within_budget {
            held.push(stalled.next().await.unwrap());
        }
        assert_eq!(held.len(), BUDGET_BYTES / BURST_BYTES);
        assert_eq!(sizes(gatherer(3, Duration::ZERO, false, &budget)).await.unwrap(), [1, 1, 1]);
        drop(held);
        assert_eq!(sizes(gatherer(3, Duration::ZERO, false, &budget)).await.unwrap(), [3]);
    }

    #[tokio::test]
    async fn an_error_within_a_burst_is_not_an_end() {
        assert!(sizes(gatherer(3, Duration::ZERO, true, &BurstBudget::default())).await.is_err());
    }
}

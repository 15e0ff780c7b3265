//! How `--memory-limit` is shared among the operators of all queries.
//!
//! In DataFusion's own pools, a sort takes all that is free, though it could do with less. What
//! then asks for a batch fails: the same sort's last step, or another client's small join. Here
//! each kind of operator has a part that no other can take. Memory is never taken back, so the
//! total can pass the limit while one kind still holds more than it would now be given.

use std::fmt;

use datafusion::common::{Result, human_readable_size, resources_err};
use datafusion::execution::SessionState;
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use parking_lot::Mutex;

/// Operators gather rows into batches by count, so the count must suit the records' size.
const BATCH_BYTES: usize = 4 << 20;
const BATCHES_IN_MEMORY: usize = 64;
/// A thread's sort needs room for a few of the scan's smallest batches.
const MIN_THREAD_BYTES: usize = 8 << 20;

/// An operator is charged for whole batches, so their size must suit the memory limit.
pub(crate) fn batch_bytes(state: &SessionState) -> usize {
    match state.runtime_env().memory_pool.memory_limit() {
        MemoryLimit::Finite(limit) => BATCH_BYTES.min(limit / BATCHES_IN_MEMORY),
        _ => BATCH_BYTES,
    }
}

/// The most threads that can share one query within `limit`.
pub(crate) fn max_threads(limit: usize) -> usize {
    (limit / MIN_THREAD_BYTES).max(1)
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    /// Writes its rows to disk when it is refused.
    Spilling,
    /// A sort's merge. It takes over the rows that the sort held, and later opens as many spilled
    /// runs as it is allowed.
    Merging,
    /// Fails when it is refused, as a join does.
    Holding,
}

impl Kind {
    fn of(consumer: &MemoryConsumer) -> Self {
        if consumer.can_spill() {
            Self::Spilling
        } else if consumer.name().starts_with("ExternalSorterMerge") {
            Self::Merging
        } else {
            Self::Holding
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Usage {
    operators: usize,
    bytes: usize,
}

#[derive(Debug)]
pub(crate) struct QueryMemory {
    limit: usize,
    /// By `Kind`.
    usage: Mutex<[Usage; 3]>,
}

impl QueryMemory {
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, usage: Mutex::default() }
    }

    /// How much more an operator may take that has `held`.
    fn room(&self, kind: Kind, held: usize, [spilling, merging, holding]: [Usage; 3]) -> usize {
        let quarter = self.limit / 4;
        let beside_holding = self.limit.saturating_sub(holding.bytes).clamp(quarter, 3 * quarter);
        match kind {
            // It has nothing to spill, and the batch is in memory already.
            Kind::Spilling if held == 0 => self.limit,
            Kind::Spilling => {
                let shared = beside_holding.saturating_sub(merging.bytes).max(quarter);
                // No more than its merge is sure to get.
                (shared / spilling.operators.max(merging.operators)).saturating_sub(held)
            }
            Kind::Merging => {
                let own = (beside_holding / merging.operators).saturating_sub(held);
                own.max(beside_holding.saturating_sub(merging.bytes))
            }
            Kind::Holding => {
                let shared = self.limit.saturating_sub(spilling.bytes + merging.bytes).max(quarter);
                shared.saturating_sub(holding.bytes)
            }
        }
    }
}

impl MemoryPool for QueryMemory {
    fn name(&self) -> &'static str {
        "query memory"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.usage.lock()[Kind::of(consumer) as usize].operators += 1;
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.usage.lock()[Kind::of(consumer) as usize].operators -= 1;
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.usage.lock()[Kind::of(reservation.consumer()) as usize].bytes += additional;
    }

    fn shrink(&self, reservation: &MemoryReservation, freed: usize) {
        self.usage.lock()[Kind::of(reservation.consumer()) as usize].bytes -= freed;
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        let kind = Kind::of(reservation.consumer());
        let mut usage = self.usage.lock();
        let room = self.room(kind, reservation.size(), *usage);
        if additional > room {
            return resources_err!(
                "{} holds {} and needs {} more, but {} is left for it in {self}",
                reservation.consumer().name(),
                human_readable_size(reservation.size()),
                human_readable_size(additional),
                human_readable_size(room)
            );
        }
        usage[kind as usize].bytes += additional;
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.usage.lock().iter().map(|usage| usage.bytes).sum()
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit)
    }
}

impl fmt::Display for QueryMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", human_readable_size(self.limit), self.name())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    const LIMIT: usize = 1200;

    fn pool() -> Arc<dyn MemoryPool> {
        Arc::new(QueryMemory::new(LIMIT))
    }

    fn join(pool: &Arc<dyn MemoryPool>) -> MemoryReservation {
        MemoryConsumer::new("HashJoinInput").register(pool)
    }

    fn sort(pool: &Arc<dyn MemoryPool>) -> (MemoryReservation, MemoryReservation) {
        let rows = MemoryConsumer::new("ExternalSorter[0]").with_can_spill(true).register(pool);
        (rows, MemoryConsumer::new("ExternalSorterMerge[0]").register(pool))
    }

    fn take_all(reservation: &MemoryReservation) -> usize {
        while reservation.try_grow(1).is_ok() {}
        reservation.size()
    }

    #[test]
    fn a_join_alone_has_the_whole_limit() {
        assert_eq!(take_all(&join(&pool())), LIMIT);
    }

    #[test]
    fn a_sort_leaves_a_quarter_whether_it_gathers_or_merges() {
        let pool = pool();
        let (rows, merge) = sort(&pool);
        for step in [rows, merge] {
            take_all(&step);
            assert_eq!(take_all(&join(&pool)), LIMIT / 4);
            assert_eq!(pool.reserved(), LIMIT / 4 * 3);
        }
    }

    #[test]
    fn a_sort_can_merge_what_it_gathered_after_another_s_merge_took_what_was_free() {
        let pool = pool();
        let ((first_rows, first_merge), (rows, merge)) = (sort(&pool), sort(&pool));
        drop(first_rows);
        let gathered = take_all(&rows);
        rows.free();
        take_all(&first_merge);
        merge.try_grow(gathered).unwrap();
    }

    #[test]
    fn a_sort_can_merge_what_it_gathered_before_others_began() {
        let pool = pool();
        let (rows, merge) = sort(&pool);
        let gathered = take_all(&rows);
        let others = [sort(&pool), sort(&pool)];
        for (rows, _) in &others {
            take_all(rows);
        }
        rows.free();
        merge.try_grow(gathered).unwrap();
    }

    #[test]
    fn a_sort_goes_on_beside_a_join_that_took_everything() {
        let pool = pool();
        let join = join(&pool);
        take_all(&join);
        assert_eq!(take_all(&sort(&pool).0), LIMIT / 4);
    }
}

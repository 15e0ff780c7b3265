//! Plans that wait for a client's next call. Most calls come straight back to the same replica,
//! and planning is most of a small query's work.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const LIFETIME: Duration = Duration::from_secs(1);
const MAX_PLANS: usize = 256;
/// A plan's memory follows the size of its ticket, which holds its SQL, parameters and tables.
const MAX_TICKET_BYTES: usize = 2 << 20;

/// The latest plans, oldest first. A query whose plan is not here is planned again.
#[derive(Debug)]
pub(crate) struct ReadyPlans<K, P>(Mutex<VecDeque<Waiting<K, P>>>);

#[derive(Debug)]
struct Waiting<K, P> {
    key: K,
    since: Instant,
    ticket_bytes: usize,
    plan: P,
}

impl<K, P> Default for ReadyPlans<K, P> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: PartialEq, P> ReadyPlans<K, P> {
    pub(crate) fn keep(&self, key: K, ticket_bytes: usize, plan: P) {
        self.0.lock().push_back(Waiting { key, since: Instant::now(), ticket_bytes, plan });
        self.sweep();
    }

    /// A plan serves one call.
    pub(crate) fn take(&self, key: &K) -> Option<P> {
        self.sweep();
        let mut plans = self.0.lock();
        let position = plans.iter().position(|waiting| waiting.key == *key)?;
        plans.remove(position).map(|waiting| waiting.plan)
    }

    pub(crate) fn sweep(&self) {
        let mut plans = self.0.lock();
        let mut bytes = 0;
        let kept = plans.iter().rev().take(MAX_PLANS).take_while(|waiting| {
            bytes += waiting.ticket_bytes;
            bytes <= MAX_TICKET_BYTES && waiting.since.elapsed() < LIFETIME
        });
        let stale = plans.len() - kept.count();
        plans.drain(..stale);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plan_serves_one_read_of_its_own_query() {
        let plans = ReadyPlans::default();
        plans.keep("a", 1, 1);
        plans.keep("b", 1, 2);
        assert_eq!(["c", "a", "a", "b"].map(|id| plans.take(&id)), [None, Some(1), None, Some(2)]);
    }

    #[test]
    fn the_oldest_plans_give_way_by_count_and_by_size() {
        let plans = ReadyPlans::default();
        (0..=MAX_PLANS).for_each(|number| plans.keep(number, 1, number));
        assert_eq!([plans.take(&0), plans.take(&1)], [None, Some(1)]);
        plans.keep(usize::MAX, MAX_TICKET_BYTES, 0);
        assert_eq!([plans.take(&2), plans.take(&usize::MAX)], [None, Some(0)]);
    }
}

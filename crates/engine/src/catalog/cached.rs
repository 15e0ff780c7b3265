//! Values fetched from the cluster and kept for a while.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::error::Result;

/// Values by key. Callers that want the same stale value share one fetch.
#[derive(Debug)]
pub(crate) struct Cache<K, V> {
    slots: Mutex<HashMap<K, Arc<Slot<V>>>>,
}

#[derive(Debug)]
struct Slot<V> {
    /// With the time at which its fetch began.
    value: Mutex<Option<(Instant, V)>>,
    fetching: tokio::sync::Mutex<()>,
}

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self { slots: Mutex::default() }
    }
}

impl<K: Eq + Hash, V: Clone> Cache<K, V> {
    /// The value as it was at most `max_age` before this call. A failure is not kept.
    pub(crate) async fn get(
        &self,
        key: K,
        max_age: Duration,
        fetch: impl Future<Output = Result<V>>,
    ) -> Result<V> {
        let asked = Instant::now();
        let slot = Arc::clone(self.slots.lock().entry(key).or_insert_with(|| {
            Arc::new(Slot { value: Mutex::new(None), fetching: tokio::sync::Mutex::new(()) })
        }));
        let fresh = || match &*slot.value.lock() {
            Some((fetched, value)) if *fetched + max_age > asked => Some(value.clone()),
            _ => None,
        };
        if let Some(value) = fresh() {
            return Ok(value);
        }
        let _turn = slot.fetching.lock().await;
        if let Some(value) = fresh() {
            return Ok(value);
        }
        let began = Instant::now();
        let value = fetch.await?;
        *slot.value.lock() = Some((began, value.clone()));
        Ok(value)
    }

    /// The last value, however old.
    pub(crate) fn peek(&self, key: &K) -> Option<V> {
        let slots = self.slots.lock();
        let value = slots.get(key)?.value.lock();
        value.as_ref().map(|(_, value)| value.clone())
    }

    /// Changes the value, if there is one, and keeps its age.
    pub(crate) fn modify<T>(&self, key: &K, change: impl FnOnce(&mut V) -> T) -> Option<T> {
        let slots = self.slots.lock();
        let mut value = slots.get(key)?.value.lock();
        value.as_mut().map(|(_, value)| change(value))
    }

    pub(crate) fn forget(&self, key: &K) {
        self.slots.lock().remove(key);
    }

    /// Drops the values older than `max_age`, and the slots of failed fetches.
    pub(crate) fn sweep(&self, max_age: Duration) {
        self.slots.lock().retain(|_, slot| {
            let is_young = slot.value.lock().as_ref().is_some_and(|(at, _)| at.elapsed() < max_age);
            is_young || Arc::strong_count(slot) > 1
        });
    }
}

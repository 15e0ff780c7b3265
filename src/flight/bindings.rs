//! Parameters for clients that bind, and then run the handle that they had before.
//!
//! Binding returns a new handle that holds the values. Clients from before Flight SQL allowed that,
//! such as flightsql-dbapi, ignore it, so the values also wait here for the call that follows.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;

const LIFETIME: Duration = Duration::from_secs(60);
const MAX_BINDINGS: usize = 4096;
const MAX_BYTES: usize = 32 << 20;

/// Oldest first.
#[derive(Default)]
pub(super) struct Bindings(Mutex<VecDeque<Binding>>);

struct Binding {
    statement_id: Box<[u8]>,
    parameters: Bytes,
    bound_at: Instant,
}

impl Bindings {
    pub(super) fn put(&self, statement_id: &[u8], parameters: Bytes) {
        let mut bindings = self.0.lock();
        bindings.retain(|binding| *binding.statement_id != *statement_id);
        bindings.push_back(Binding {
            statement_id: statement_id.into(),
            parameters,
            bound_at: Instant::now(),
        });
        let mut bytes: usize = bindings.iter().map(|binding| binding.parameters.len()).sum();
        while bytes > MAX_BYTES || bindings.len() > MAX_BINDINGS {
            bytes -= bindings.pop_front().map_or(0, |oldest| oldest.parameters.len());
        }
    }

    /// Values serve once, so that they never stand in for later ones that went to another replica.
    pub(super) fn take(&self, statement_id: &[u8]) -> Option<Bytes> {
        let mut bindings = self.0.lock();
        let index = bindings.iter().rposition(|binding| *binding.statement_id == *statement_id)?;
        bindings.remove(index).map(|binding| binding.parameters)
    }

    pub(super) fn sweep(&self) {
        self.0.lock().retain(|binding| binding.bound_at.elapsed() < LIFETIME);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_values_make_room() {
        let (bindings, third) = (Bindings::default(), Bytes::from(vec![0; MAX_BYTES / 3]));
        for id in [b"a", b"b", b"b", b"c", b"d"] {
            bindings.put(id, third.clone());
        }
        assert_eq!(
            [b"a", b"b", b"b", b"d"].map(|id| bindings.take(id).is_some()),
            [false, true, false, true]
        );
    }
}

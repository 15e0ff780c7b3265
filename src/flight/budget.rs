//! Bounds the memory that all clients' large messages and parameters hold at one time.

use std::sync::Arc;

use aeroflight_engine::{Error, ErrorKind};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const BUDGET_BYTES: usize = 1 << 30;
/// What costs nothing, so that ordinary calls go on when large ones have used the budget up.
const FREE_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub(super) struct Budget(Arc<Semaphore>);

impl Default for Budget {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(BUDGET_BYTES)))
    }
}

impl Budget {
    pub(super) fn share(&self) -> Share {
        Share { budget: self.clone(), held: None }
    }
}

/// One call's part of the budget, given back when dropped.
pub(super) struct Share {
    budget: Budget,
    held: Option<OwnedSemaphorePermit>,
}

impl Share {
    /// Never waits: a stream that waited would fill its connection's window, and so could block
    /// the very stream that it waits for.
    pub(super) fn resize(&mut self, bytes: usize) -> Result<(), Error> {
        self.held = None;
        let charged = u32::try_from(bytes.saturating_sub(FREE_BYTES)).unwrap_or(u32::MAX);
        let permit = Arc::clone(&self.budget.0).try_acquire_many_owned(charged).map_err(|_| {
            let message = format!(
                "uploads already hold {} MiB of the gateway's memory; try again, or send smaller batches",
                BUDGET_BYTES >> 20
            );
            Error::new(ErrorKind::ResourceExhausted, message)
        })?;
        self.held = Some(permit);
        Ok(())
    }
}

/// Follows the length prefixes of a gRPC stream, however it is cut into pieces.
#[derive(Default)]
pub(super) struct MessageLengths {
    prefix: Vec<u8>,
    unread: usize,
}

impl MessageLengths {
    /// The length of the last message that begins in this piece.
    pub(super) fn scan(&mut self, mut piece: &[u8]) -> Option<usize> {
        let mut latest = None;
        loop {
            let skipped = self.unread.min(piece.len());
            self.unread -= skipped;
            let Some((&byte, rest)) = piece[skipped..].split_first() else {
                return latest;
            };
            piece = rest;
            self.prefix.push(byte);
            if let [_is_compressed, a, b, c, d] = self.prefix[..] {
                self.unread = u32::from_be_bytes([a, b, c, d]) as usize;
                self.prefix.clear();
                latest = Some(self.unread);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spent_budget_refuses_only_large_shares_until_one_is_dropped() {
        let budget = Budget::default();
        let (mut greedy, mut other) = (budget.share(), budget.share());
        greedy.resize(BUDGET_BYTES).unwrap();
        other.resize(FREE_BYTES).unwrap();
        assert_eq!(other.resize(3 * FREE_BYTES).unwrap_err().kind(), ErrorKind::ResourceExhausted);
        drop(greedy);
        other.resize(3 * FREE_BYTES).unwrap();
    }

    #[test]
    fn lengths_are_found_across_any_cut() {
        let stream = [&[0, 0, 0, 0, 7][..], &[9; 7], &[0, 0, 0, 1, 0], &[9; 256], &[0; 5]].concat();
        for size in 1..=5 {
            let mut lengths = MessageLengths::default();
            let found: Vec<_> =
                stream.chunks(size).filter_map(|piece| lengths.scan(piece)).collect();
            assert_eq!(found, [7, 256, 0]);
        }
    }
}

//! What gathers records, and the loop that feeds it a frame.

use crate::wire::response::Message;
use crate::{Digest, Result};

/// Why the reading of a frame stopped.
pub(crate) enum Stop {
    FrameEnd,
    SinkFull,
    /// The request is over, with this result.
    Last(u8),
}

/// What a reader makes of a message.
pub(crate) enum Verdict<'a> {
    Record(&'a Digest),
    Skip,
    Last,
}

/// Gathers one node's records into items.
pub(crate) trait Sink: Send + 'static {
    type Item: Send + 'static;

    /// Takes a record, and may advance its bins. It may leave part of the work to [`Self::settle`].
    fn accept(&mut self, digest: &Digest, record: &mut Message<'_>) -> Result<()>;

    /// Whether it must settle before the next record.
    fn must_settle(&self) -> bool {
        false
    }

    /// Finishes with the records accepted from this frame.
    fn settle(&mut self, _frame: &[u8]) -> Result<()> {
        Ok(())
    }

    fn is_full(&self) -> bool;

    fn is_empty(&self) -> bool;

    /// What has been gathered since the last call.
    fn take(&mut self) -> Result<Self::Item>;

    /// Takes messages off the front of a frame. After an error the sink is of no more use.
    #[inline(never)]
    fn fill<'a, 'frame: 'a>(
        &mut self,
        frame: &mut &'frame [u8],
        mut judge: impl FnMut(&mut Message<'a>) -> Result<Verdict<'a>>,
    ) -> Result<Stop> {
        let (whole, mut rest) = (*frame, &**frame);
        let stop = loop {
            if rest.is_empty() {
                break Stop::FrameEnd;
            }
            let mut message = Message::parse(rest)?;
            match judge(&mut message)? {
                Verdict::Last => break Stop::Last(message.code),
                Verdict::Skip => {}
                Verdict::Record(digest) => {
                    self.accept(digest, &mut message)?;
                    if self.must_settle() {
                        self.settle(whole)?;
                    }
                }
            }
            rest = message.bins.finish()?;
            if self.is_full() {
                break Stop::SinkFull;
            }
        };
        *frame = &whole[whole.len() - rest.len()..];
        self.settle(whole).map(|()| stop)
    }
}

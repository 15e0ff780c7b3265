//! Faults that nodes commit on request.

use std::ops::Range;
use std::time::Duration;

use parking_lot::Mutex;

/// A way for a node to misbehave.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Closes the connection after this much of a scan's or an index query's reply.
    CutQuery { after_bytes: usize },
    /// Closes the connection after this much of a batch's reply.
    CutBatch { after_bytes: usize },
    /// Refuses to start a query; a node at its thread limit says 22.
    RejectQuery(u8),
    /// Refuses a whole batch; a node with full queues says 152.
    RejectBatch(u8),
    /// Fails the read of one record, alone or in a batch.
    RejectRead(u8),
    /// Fails the write of one record, alone or in a batch; 18 is overload and 14 a hot key.
    RejectWrite(u8),
    /// Reports these partitions to a query as unavailable.
    UnavailablePartitions(Range<u16>),
    /// Applies a write, or a batch with writes, and closes the connection without a reply.
    LoseWriteReply,
    /// Waits before serving a query, a batch or a record command.
    Delay(Duration),
}

impl Fault {
    /// Commits the fault at the next `count` opportunities, over all nodes.
    pub fn times(self, count: usize) -> Injection {
        Injection { fault: self, remaining: count, node: None, set: None }
    }

    /// Commits the fault until faults are cleared.
    pub fn always(self) -> Injection {
        self.times(usize::MAX)
    }
}

/// A fault, with when and where to commit it.
#[derive(Clone, Debug)]
pub struct Injection {
    fault: Fault,
    remaining: usize,
    node: Option<usize>,
    set: Option<String>,
}

impl Injection {
    /// Spares the other nodes.
    pub fn on_node(self, node: usize) -> Self {
        Injection { node: Some(node), ..self }
    }

    /// Spares requests for other sets, so that tests can share a simulator.
    pub fn on_set(self, set: &str) -> Self {
        Injection { set: Some(set.to_owned()), ..self }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Faults(Mutex<Vec<Injection>>);

impl Faults {
    pub(crate) fn add(&self, injection: Injection) {
        self.0.lock().push(injection);
    }

    pub(crate) fn clear(&self) {
        self.0.lock().clear();
    }

    /// Spends one use of the first pending fault that applies here and that `pick` recognises.
    pub(crate) fn take<T>(
        &self,
        node: usize,
        set: &str,
        pick: impl Fn(&Fault) -> Option<T>,
    ) -> Option<T> {
        self.0.lock().iter_mut().find_map(|injection| {
            let applies = injection.remaining > 0
                && injection.node.is_none_or(|only| only == node)
                && injection.set.as_ref().is_none_or(|only| only == set);
            pick(&injection.fault).filter(|_| applies).inspect(|_| injection.remaining -= 1)
        })
    }
}

/// Takes a pending fault that matches a pattern, and gives the expression after it.
macro_rules! take_fault {
    ($connection:expr, $set:expr, $fault:pat => $result:expr) => {
        $connection.cluster.faults.take($connection.node.number, $set, |fault| match fault {
            $fault => Some($result),
            _ => None,
        })
    };
}
pub(crate) use take_fault;

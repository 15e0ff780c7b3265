//! Finds what to do with each bin of a record.
//!
//! A sparse table takes one probe whatever the order of the bins, and no look-up waits for the last.

use crate::wire::response::BinName;

/// Slots for each name, which keeps second probes rare.
const SPARSENESS: usize = 8;

/// What becomes of a bin: the position of the column that decodes it, or one of the constants.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Target(pub(super) usize);

impl Target {
    pub(super) const SKIP: Self = Self(usize::MAX);
    /// The reader wants to hear of it.
    pub(super) const UNKNOWN: Self = Self(usize::MAX - 1);
}

#[derive(Debug)]
pub(super) struct Slots {
    /// A power of two of them. An empty one holds the target of all other bins.
    slots: Vec<(BinName, Target)>,
}

impl Slots {
    /// Of two targets for one name, the later holds.
    pub(super) fn new(named: &[(BinName, Target)], others: Target) -> Self {
        let len = (named.len() * SPARSENESS).next_power_of_two().max(256);
        let mut table = Self { slots: vec![(BinName::NONE, others); len] };
        for (name, target) in named {
            let at = table.position(*name);
            table.slots[at] = (*name, *target);
        }
        table
    }

    #[inline(always)]
    pub(super) fn target(&self, name: BinName) -> Target {
        self.slots[self.position(name)].1
    }

    /// The name's slot, or the empty one where it would go.
    #[inline(always)]
    fn position(&self, name: BinName) -> usize {
        let mut at = name.spread();
        loop {
            at &= self.slots.len() - 1;
            let held = self.slots[at].0;
            if held == name || held == BinName::NONE {
                return at;
            }
            at += 1;
        }
    }
}

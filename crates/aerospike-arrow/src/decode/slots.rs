//! Finds what to do with each bin of a record.
//!
//! A sparse table takes one probe whatever the order of the bins, and no look-up waits for the last.

use crate::wire::bins::BinName;

/// Slots for each name, which keeps second probes rare.
const SPARSENESS: usize = 8;

/// What becomes of a bin: the lane in which it is noted, or one of the constants.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Target(pub(super) usize);

impl Target {
    pub(super) const SKIP: Self = Self(usize::MAX);
    /// The reader wants to hear of it.
    pub(super) const UNKNOWN: Self = Self(usize::MAX - 1);
}

#[derive(Debug)]
pub(super) struct Slots {
    /// Each name's place in `named`, or 0. They are small, to keep a wide table's in the cache.
    slots: Vec<u32>,
    /// Leaves a hash with enough bits for a slot.
    shift: u32,
    /// The first holds the target of all other bins.
    named: Vec<(BinName, Target)>,
}

impl Slots {
    /// A table with room for this many names.
    pub(super) fn new(names: usize, others: Target) -> Self {
        let len = (names * SPARSENESS).next_power_of_two().max(256);
        let named = vec![(BinName::NONE, others)];
        Self { slots: vec![0; len], shift: u64::BITS - len.ilog2(), named }
    }

    /// Gives a name its target, unless it has one.
    pub(super) fn add(&mut self, name: BinName, target: Target) -> bool {
        let (slot, _) = self.table().find(name);
        let is_new = self.slots[slot] == 0;
        if is_new {
            self.slots[slot] = self.named.len() as u32;
            self.named.push((name, target));
        }
        is_new
    }

    #[inline(always)]
    pub(super) fn table(&self) -> Table<'_> {
        Table { slots: &self.slots, shift: self.shift, named: &self.named }
    }
}

/// The slots as a loop can keep them in registers.
#[derive(Clone, Copy)]
pub(super) struct Table<'a> {
    slots: &'a [u32],
    shift: u32,
    named: &'a [(BinName, Target)],
}

impl Table<'_> {
    #[inline(always)]
    pub(super) fn target(self, name: BinName) -> Target {
        self.find(name).1
    }

    /// The name's slot, or the empty one where it would go, and its target.
    #[inline(always)]
    fn find(self, name: BinName) -> (usize, Target) {
        let mut slot = (name.spread() >> self.shift) as usize;
        loop {
            let place = self.slots[slot];
            let (held, target) = self.named[place as usize];
            if held == name || place == 0 {
                return (slot, target);
            }
            slot = (slot + 1) & (self.slots.len() - 1);
        }
    }
}

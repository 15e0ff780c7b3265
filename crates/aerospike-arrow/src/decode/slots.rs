//! Finds what to do with each bin of a record, by guessing that it repeats the last record's order.

use foldhash::HashMap;

use crate::wire::response::BinName;

/// Bins that are met but not wanted get a slot too, up to this many, so that they are guessed as well.
const MAX_LEARNED: usize = 4096;

/// What becomes of a bin.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Target {
    /// One column decodes it.
    Column(u32),
    /// It goes to a group of columns, or is copied raw.
    Group(u32),
    Skip,
    /// The reader wants to hear of it.
    Unknown,
}

#[derive(Debug)]
struct Slot {
    name: BinName,
    target: Target,
    /// The slot of the bin that came next last time.
    next: u32,
}

#[derive(Debug)]
pub(super) struct Slots {
    slots: Vec<Slot>,
    by_name: HashMap<BinName, u32>,
    learned: usize,
}

/// The slot of the previous bin in this record.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Position(u32);

impl Slots {
    /// `others` is the target of every bin that is not named with [`Self::set`].
    pub(super) fn new(others: Target) -> Self {
        // The first slot stands before a record's first bin, and for any bin without a slot.
        let start = Slot {
            name: BinName::NONE,
            target: others,
            next: 0,
        };
        Self {
            slots: vec![start],
            by_name: HashMap::default(),
            learned: 0,
        }
    }

    pub(super) fn set(&mut self, name: BinName, target: Target) -> u32 {
        let fresh = self.slots.len() as u32;
        let at = *self.by_name.entry(name).or_insert(fresh);
        match self.slots.get_mut(at as usize) {
            Some(slot) => slot.target = target,
            None => self.slots.push(Slot {
                name,
                target,
                next: 0,
            }),
        }
        at
    }

    #[inline(always)]
    pub(super) fn advance(&mut self, position: &mut Position, name: BinName) -> Target {
        let guess = self.slots[position.0 as usize].next;
        let slot = &self.slots[guess as usize];
        if slot.name == name {
            position.0 = guess;
            return slot.target;
        }
        position.0 = self.correct(position.0, name);
        self.slots[position.0 as usize].target
    }

    fn correct(&mut self, previous: u32, name: BinName) -> u32 {
        let found = match self.by_name.get(&name) {
            Some(found) => *found,
            None if self.learned == MAX_LEARNED => 0,
            None => {
                self.learned += 1;
                self.set(name, self.slots[0].target)
            }
        };
        self.slots[previous as usize].next = found;
        found
    }
}

//! Where the bins of up to 64 records lie in their frame.
//!
//! Records are walked first, and decoded a column at a time afterwards. Each column's loop then
//! has one type and writes to one buffer, whatever the order of the bins.

use super::slots::{Slots, Target};
use crate::error::Malformed;
use crate::span::{Short, Span};
use crate::wire::bins::{Bin, BinMark, BinName, Bins, NamePattern};

pub(super) const BLOCK_ROWS: usize = u64::BITS as usize;
/// Each takes a lane, even if it is not read.
const MAX_USUAL_BINS: usize = 1024;

/// Some of a block's rows, a bit for each.
#[derive(Debug, Default, Clone, Copy)]
pub(super) struct Rows(pub(super) u64);

impl Rows {
    /// Drops rows from the front for as long as `take` takes them.
    #[inline(always)]
    pub(super) fn take_while_some(&mut self, mut take: impl FnMut(usize) -> Option<()>) {
        if self.0 == u64::MAX {
            // Counting takes fewer steps than finding each bit.
            let left = (0..BLOCK_ROWS).find(|row| take(*row).is_none());
            self.0 = left.map_or(0, |row| u64::MAX << row);
            return;
        }
        while self.0 != 0 && take(self.0.trailing_zeros() as usize).is_some() {
            self.0 &= self.0 - 1;
        }
    }
}

impl Iterator for Rows {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let row = self.0.lowest_one()?;
        self.0 &= self.0 - 1;
        Some(row as usize)
    }
}

/// One bin's place in each row that has it.
#[derive(Debug, Clone)]
struct Lane {
    pattern: NamePattern,
    rows: Rows,
    marks: [BinMark; BLOCK_ROWS],
}

#[derive(Debug)]
pub(super) struct Block {
    /// The bins that are read, and then those that are known and are not.
    names: Vec<BinName>,
    wanted: usize,
    others: Target,
    /// First those of the usual bins, in the usual order.
    lanes: Vec<Lane>,
    usual: usize,
    /// The rows that have all the usual bins. The lanes do not repeat them.
    whole: Rows,
    slots: Slots,
}

impl Block {
    /// `others` is what becomes of a bin that is in neither list.
    pub(super) fn new(wanted: Vec<BinName>, unwanted: &[BinName], others: Target) -> Self {
        let mut block = Self {
            names: [&wanted, unwanted].concat(),
            wanted: wanted.len(),
            others,
            lanes: Vec::new(),
            usual: 0,
            whole: Rows::default(),
            slots: Slots::new(0, others),
        };
        block.arrange(&[]);
        block
    }

    /// Takes these bins' order for the usual one, which spares the search for each. The block
    /// must be empty.
    #[cold]
    pub(super) fn expect(&mut self, mut bins: Bins<'_>) -> Result<(), Malformed> {
        let mut usual = Vec::new();
        while usual.len() < MAX_USUAL_BINS
            && let Some(Bin { name, .. }) = bins.next()?
            && self.slots.table().target(name) != Target::UNKNOWN
        {
            usual.push(name);
        }
        if !self.lanes[..self.usual].iter().map(|lane| lane.pattern.name).eq(usual.iter().copied())
        {
            self.arrange(&usual);
        }
        Ok(())
    }

    fn arrange(&mut self, usual: &[BinName]) {
        self.slots = Slots::new(usual.len() + self.names.len(), self.others);
        self.lanes.clear();
        let mut add_lanes = |names: &[BinName]| {
            for name in names {
                if self.slots.add(*name, Target(self.lanes.len())) {
                    let (pattern, marks) = (name.pattern(), [BinMark::default(); BLOCK_ROWS]);
                    self.lanes.push(Lane { pattern, rows: Rows::default(), marks });
                }
            }
            self.lanes.len()
        };
        let (wanted, unwanted) = self.names.split_at(self.wanted);
        self.usual = add_lanes(usual);
        add_lanes(wanted);
        for name in unwanted {
            self.slots.add(*name, Target::SKIP);
        }
    }

    /// Notes a record's bins for as long as they come in the usual order.
    #[inline(always)]
    pub(super) fn note_usual(&mut self, row: usize, bins: &mut Bins<'_>) {
        let (row, usual) = (row % BLOCK_ROWS, &mut self.lanes[..self.usual]);
        match bins.pass_expected(usual, |lane| &lane.pattern, |lane, mark| lane.marks[row] = mark) {
            passed if passed == usual.len() => self.whole.0 |= 1 << row,
            passed => usual[..passed].iter_mut().for_each(|lane| lane.rows.0 |= 1 << row),
        }
    }

    /// Notes a record's bins up to the next unknown one, which it gives.
    #[inline(always)]
    pub(super) fn note<'a>(
        &mut self,
        row: usize,
        bins: &mut Bins<'a>,
    ) -> Result<Option<Bin<'a>>, Malformed> {
        let (row, lanes, mut rest) = (row % BLOCK_ROWS, self.lanes.as_mut_slice(), *bins);
        let table = self.slots.table();
        while !rest.is_empty() {
            let before = rest;
            let (name, mark) = rest.pass()?;
            let target = table.target(name);
            match lanes.get_mut(target.0) {
                Some(lane) => (lane.marks[row], lane.rows.0) = (mark, lane.rows.0 | 1 << row),
                None if target == Target::UNKNOWN => {
                    *bins = before;
                    return bins.next();
                }
                None => {}
            }
        }
        *bins = rest;
        Ok(None)
    }

    /// What was noted of a wanted bin in this frame.
    pub(super) fn found<'a>(&'a self, name: BinName, frame: &'a [u8]) -> Found<'a> {
        let Target(at) = self.slots.table().target(name);
        let Lane { rows, marks, .. } = &self.lanes[at];
        let rows = Rows(rows.0 | if at < self.usual { self.whole.0 } else { 0 });
        Found { frame, name, rows, marks }
    }

    pub(super) fn clear(&mut self) {
        self.whole = Rows::default();
        self.lanes.iter_mut().for_each(|lane| lane.rows = Rows::default());
    }
}

/// One bin's values in a block.
#[derive(Debug, Clone, Copy)]
pub(super) struct Found<'a> {
    frame: &'a [u8],
    name: BinName,
    pub(super) rows: Rows,
    marks: &'a [BinMark; BLOCK_ROWS],
}

impl<'a> Found<'a> {
    #[inline(always)]
    pub(super) fn value(self, row: usize) -> Result<(u8, Span<'a>), Malformed> {
        self.marks[row].value(self.frame)
    }

    /// The value, if it is eight bytes of this particle.
    #[inline(always)]
    pub(super) fn word(self, row: usize, particle: u8) -> Option<u64> {
        self.marks[row].word(self.frame, self.name, particle)
    }

    /// The value, if it is a short string.
    #[inline(always)]
    pub(super) fn short_string(self, row: usize) -> Option<Short<'a>> {
        self.marks[row].short_string(self.frame, self.name)
    }
}

//! Where the bins of up to 64 records lie in their frame.
//!
//! Records are walked first, and decoded a column at a time afterwards. Each column's loop then
//! has one type and writes to one buffer, whatever the order of the bins.

use std::hint::cold_path;

use super::Fault;
use super::slots::{Slots, Target};
use crate::error::Malformed;
use crate::msgpack::Unpacker;
use crate::span::{Short, Span};
use crate::value::particle;
use crate::wire::bins::{Bin, BinMark, BinName, BinPattern, Bins, Passed, Word};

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
        let (first, end) = (self.0.trailing_zeros(), u64::BITS - self.0.leading_zeros());
        if self.0 != 0 && self.0 == (u64::MAX << first) & (u64::MAX >> (u64::BITS - end)) {
            // Counting takes fewer steps than finding each bit.
            let left = (first as usize..end as usize).find(|row| take(*row).is_none());
            self.0 &= left.map_or(0, |row| u64::MAX << row);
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

/// One bin in each row that has it.
#[derive(Debug, Clone)]
#[repr(C, align(64))]
struct Lane {
    pattern: BinPattern,
    /// The rows that have it in its usual place.
    in_order: Rows,
    /// The rows whose notes are marks. The others' are their values.
    marked: Rows,
    notes: [Word; BLOCK_ROWS],
}

impl Lane {
    fn new(pattern: BinPattern) -> Self {
        let (in_order, marked) = Default::default();
        Self { pattern, in_order, marked, notes: [Word::default(); BLOCK_ROWS] }
    }

    #[inline(always)]
    fn mark(&mut self, row: usize, mark: BinMark) {
        self.notes[row] = mark.into();
        self.marked.0 |= 1 << row;
    }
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
            && let Some(Bin { name, particle, .. }) = bins.next()?
            && self.slots.table().target(name) != Target::UNKNOWN
        {
            usual.push(BinPattern::new(name, particle));
        }
        if !self.lanes[..self.usual].iter().map(|lane| &lane.pattern).eq(&usual) {
            self.arrange(&usual);
        }
        Ok(())
    }

    fn arrange(&mut self, usual: &[BinPattern]) {
        self.slots = Slots::new(usual.len() + self.names.len(), self.others);
        self.lanes.clear();
        let mut add_lane = |pattern: BinPattern| {
            if self.slots.add(pattern.name(), Target(self.lanes.len())) {
                self.lanes.push(Lane::new(pattern));
            }
            self.lanes.len()
        };
        let (wanted, unwanted) = self.names.split_at(self.wanted);
        self.usual = 0;
        for pattern in usual {
            self.usual = add_lane(*pattern);
        }
        for name in wanted {
            add_lane(BinPattern::new(*name, particle::NIL));
        }
        for name in unwanted {
            self.slots.add(*name, Target::SKIP);
        }
    }

    /// Notes a record's bins for as long as they come in the usual order.
    #[inline(always)]
    pub(super) fn note_usual(&mut self, row: usize, bins: &mut Bins<'_>) {
        let (row, usual) = (row % BLOCK_ROWS, &mut self.lanes[..self.usual]);
        let note = |lane: &mut Lane, passed| match passed {
            Passed::Word(word) => lane.notes[row] = word,
            Passed::Other(mark) => lane.mark(row, mark),
        };
        match bins.pass_expected(usual, |lane| &lane.pattern, note) {
            passed if passed == usual.len() => self.whole.0 |= 1 << row,
            passed => usual[..passed].iter_mut().for_each(|lane| lane.in_order.0 |= 1 << row),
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
                Some(lane) => lane.mark(row, mark),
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
        let lane = &self.lanes[at];
        let whole = if at < self.usual { self.whole.0 } else { 0 };
        Found {
            frame,
            name,
            rows: Rows(whole | lane.in_order.0 | lane.marked.0),
            marked: lane.marked,
            lane,
        }
    }

    pub(super) fn clear(&mut self) {
        self.whole = Rows::default();
        self.lanes.iter_mut().for_each(|lane| (lane.in_order, lane.marked) = Default::default());
    }
}

/// One bin's values in a block.
#[derive(Debug, Clone, Copy)]
pub(super) struct Found<'a> {
    frame: &'a [u8],
    name: BinName,
    pub(super) rows: Rows,
    marked: Rows,
    lane: &'a Lane,
}

impl<'a> Found<'a> {
    #[inline(always)]
    pub(super) fn value(self, row: usize) -> Result<(u8, Span<'a>), Malformed> {
        match self.mark(row) {
            Some(mark) => mark.value(self.frame),
            None => Ok((self.lane.pattern.word_particle(), self.lane.notes[row][..].into())),
        }
    }

    /// Copies values for as long as they are eight bytes of this particle. Gives the rows left over.
    #[inline(never)]
    pub(super) fn copy_words(self, particle: u8, words: &mut [u64; BLOCK_ROWS]) -> Rows {
        let (notes, mut marked) = (&self.lane.notes, self.marked);
        let mut noted = Rows(self.rows.0 & !marked.0);
        if self.lane.pattern.word_particle() == particle {
            noted.take_while_some(|row| {
                words[row] = u64::from_be_bytes(notes[row]);
                Some(())
            });
        }
        marked.take_while_some(|row| {
            BinMark::from(notes[row])
                .word(self.frame, self.name, particle)
                .map(|it| words[row] = it)
        });
        Rows(noted.0 | marked.0)
    }

    /// Hands `put` each row, with its particle type and its msgpack, until it declines or fails.
    /// Gives the rows from that one on, and any fault.
    #[inline(always)]
    pub(super) fn while_collections(
        self,
        mut put: impl FnMut(usize, u8, &mut Unpacker<'a>) -> Option<Result<(), Fault>>,
    ) -> (Rows, Option<Fault>) {
        let mut rows = self.rows;
        if rows.0 != self.marked.0 {
            return (rows, None);
        }
        while let Some(row) = rows.0.lowest_one().map(|row| row as usize)
            && let Some((particle, span)) =
                BinMark::from(self.lane.notes[row]).inner_value(self.frame, self.name)
            && let mut contents = Unpacker::new(span)
            && let Some(outcome) = put(row, particle, &mut contents)
        {
            if let Err(fault) = outcome {
                cold_path();
                return (rows, Some(fault));
            }
            if let Err(cause) = contents.check_end() {
                cold_path();
                return (rows, Some(cause.into()));
            }
            rows.next();
        }
        (rows, None)
    }

    /// The value, if it is a short string.
    #[inline(always)]
    pub(super) fn short_string(self, row: usize) -> Option<Short<'a>> {
        self.mark(row)?.short_string(self.frame, self.name)
    }

    #[inline(always)]
    fn mark(self, row: usize) -> Option<BinMark> {
        (self.marked.0 >> row & 1 != 0).then(|| self.lane.notes[row].into())
    }
}

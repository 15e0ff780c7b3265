//! A record's bins, kept as a reply carries them so that sending a record is one copy.

use std::ops::Range;

use crate::Value;
use crate::wire::{Op, op, particle};

/// A valid bin name, packed so that comparing two costs one instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BinName(u128);

impl BinName {
    pub(crate) fn new(name: &[u8]) -> Option<Self> {
        let mut packed = [0; 16];
        packed[..15].get_mut(..name.len())?.copy_from_slice(name);
        (!name.contains(&0)).then_some(BinName(u128::from_le_bytes(packed)))
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Bins {
    encoded: Vec<u8>,
    names: Vec<u128>,
    spans: Vec<Range<usize>>,
}

impl Bins {
    pub(crate) fn count(&self) -> usize {
        self.names.len()
    }

    /// Every bin, as reply operations.
    pub(crate) fn encoded(&self) -> &[u8] {
        &self.encoded
    }

    /// One bin, as a reply operation.
    pub(crate) fn encoded_bin(&self, name: BinName) -> Option<&[u8]> {
        Some(&self.encoded[self.spans[self.position(name)?].clone()])
    }

    pub(crate) fn particle(&self, name: BinName) -> u8 {
        self.encoded_bin(name).map_or(particle::NIL, |bin| bin[5])
    }

    pub(crate) fn value(&self, name: BinName) -> Option<Value> {
        let bin = self.encoded_bin(name)?;
        Value::from_bytes(bin[5], &bin[8 + usize::from(bin[7])..])
    }

    /// Sets a bin, or removes it if the particle is nil. `text` is the name as it is spelled.
    pub(crate) fn put(&mut self, name: BinName, text: &[u8], particle: u8, value: &[u8]) {
        let bin = Op { kind: op::READ, particle, name: text, value };
        match (self.position(name), particle) {
            (None, particle::NIL) => {}
            (None, _) => {
                let start = self.encoded.len();
                bin.write(&mut self.encoded);
                self.names.push(name.0);
                self.spans.push(start..self.encoded.len());
            }
            (Some(position), particle::NIL) => self.swap_remove(position),
            (Some(position), _) => {
                let mut encoded = Vec::new();
                bin.write(&mut encoded);
                self.replace(position, &encoded);
            }
        }
    }

    /// The server fills the gap with the last bin, which is why stored order varies between records.
    fn swap_remove(&mut self, position: usize) {
        self.names.swap_remove(position);
        let Some(last) = self.spans.pop() else { return };
        let moved = self.encoded.split_off(last.start);
        if position < self.spans.len() {
            self.replace(position, &moved);
        }
    }

    fn replace(&mut self, position: usize, bin: &[u8]) {
        let old = self.spans[position].clone();
        self.encoded = [&self.encoded[..old.start], bin, &self.encoded[old.end..]].concat();
        let shift = |offset: usize| offset + bin.len() - old.len();
        self.spans[position].end = shift(old.end);
        for span in &mut self.spans[position + 1..] {
            *span = shift(span.start)..shift(span.end);
        }
    }

    fn position(&self, name: BinName) -> Option<usize> {
        // Unoptimised, as the demo and the tests run it, an iterator is several times slower.
        let names = self.names.as_slice();
        let mut position = names.len();
        while position > 0 {
            position -= 1;
            if names[position] == name.0 {
                return Some(position);
            }
        }
        None
    }
}

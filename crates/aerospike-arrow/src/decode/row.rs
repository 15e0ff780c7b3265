//! Maps as rows, with a field for each key that is wanted.

use std::hint::cold_path;
use std::ops::Range;

use arrow::array::ArrayDataBuilder;
use arrow::datatypes::{DataType, FieldRef, Fields};
use foldhash::HashMap;

use super::buffers::Buffers;
use super::{Decoder, Fault, Misfits};
use crate::Result;
use crate::msgpack::{PackedKey, Unpacker};
use crate::span::WINDOW;
use crate::value::Value;

const NO_FIELD: usize = usize::MAX;

#[derive(Debug)]
pub(super) struct RowDecoder {
    fields: Vec<RowField>,
    by_name: HashMap<Box<[u8]>, usize>,
    /// Bit `n % 64` is set if a name has `n` bytes, which rules out most unwanted keys unhashed.
    name_lengths: u64,
    first: usize,
}

#[derive(Debug)]
struct RowField {
    name: String,
    key: PackedKey,
    decoder: Decoder,
    /// The field whose key came next last time.
    next: usize,
}

impl RowDecoder {
    pub(super) fn new(
        fields: &Fields,
        decoder: impl Fn(&DataType) -> Result<Decoder>,
    ) -> Result<Self> {
        let names = || fields.iter().map(|f| f.name().as_bytes()).zip(0..);
        let field = |field: &FieldRef| {
            Ok(RowField {
                name: field.name().clone(),
                key: PackedKey::new(field.name()),
                decoder: decoder(field.data_type())?,
                next: 0,
            })
        };
        Ok(Self {
            fields: fields.iter().map(field).collect::<Result<_>>()?,
            by_name: names().map(|(name, at)| (name.into(), at)).collect(),
            name_lengths: names().fold(0, |bits, (name, _)| bits | length_bit(name)),
            first: 0,
        })
    }

    #[inline(always)]
    pub(super) fn put(
        &mut self,
        place: usize,
        length: u32,
        contents: &mut Unpacker<'_>,
        misfits: &mut Misfits,
    ) -> Result<(), Fault> {
        // Keys mostly come in the order that they did last time.
        let (mut previous, mut guess) = (NO_FIELD, self.first);
        for _ in 0..length {
            if let Some(field) = self.fields.get_mut(guess)
                && contents.string_like(&field.key).is_some()
            {
                field.put(place, contents, misfits)?;
                (previous, guess) = (guess, field.next);
            } else {
                cold_path();
                previous = contents.lend(|it| self.put_entry(place, previous, it, misfits))?;
                guess = *self.after(previous);
            }
        }
        Ok(())
    }

    /// Where the guess that follows a field is kept. With no such field, it is the first guess.
    fn after(&mut self, previous: usize) -> &mut usize {
        self.fields.get_mut(previous).map_or(&mut self.first, |field| &mut field.next)
    }

    /// Reads an entry whose key was not the expected one, and gives the last field to be met.
    #[inline(never)]
    fn put_entry(
        &mut self,
        place: usize,
        previous: usize,
        contents: &mut Unpacker<'_>,
        misfits: &mut Misfits,
    ) -> Result<usize, Fault> {
        let found = match contents.short_string::<WINDOW>(|_| true) {
            Some(key) => self.find(previous, key.bytes()),
            None => match contents.next()? {
                Value::String(name) => self.find(previous, name),
                other => contents.skip_contents(other).map(|()| None)?,
            },
        };
        match found {
            Some(at) => self.fields[at].put(place, contents, misfits)?,
            None if contents.short_string::<WINDOW>(|_| true).is_some() => {}
            None => contents.skip(1)?,
        }
        Ok(found.unwrap_or(previous))
    }

    /// The field of this name, which is then expected to follow `previous`.
    #[inline(always)]
    fn find(&mut self, previous: usize, name: &[u8]) -> Option<usize> {
        if self.name_lengths & length_bit(name) == 0 {
            return None;
        }
        let found = *self.by_name.get(name)?;
        *self.after(previous) = found;
        Some(found)
    }
}

impl RowField {
    /// Reads a value, which is dropped if its key has come before.
    #[inline(always)]
    fn put(
        &mut self,
        place: usize,
        contents: &mut Unpacker<'_>,
        misfits: &mut Misfits,
    ) -> Result<(), Fault> {
        if !self.decoder.claim(place) {
            cold_path();
            return Ok(contents.lend(|contents| contents.skip(1))?);
        }
        let outcome = self.decoder.put_next(place, contents, misfits);
        outcome.map_err(|fault| misfits.within(|| format!(".{}", self.name), fault))
    }
}

fn length_bit(name: &[u8]) -> u64 {
    1 << (name.len() % 64)
}

impl Buffers for RowDecoder {
    fn forget(&mut self, places: Range<usize>) {
        for field in &mut self.fields {
            field.decoder.forget(places.clone());
        }
    }

    fn size(&mut self, len: usize) -> usize {
        let fields = self.fields.iter_mut();
        fields.map(|field| field.decoder.size(len)).sum()
    }

    fn finish(&mut self, array: ArrayDataBuilder, len: usize) -> ArrayDataBuilder {
        let fields = self.fields.iter_mut();
        array.child_data(fields.map(|field| field.decoder.finish(len)).collect())
    }
}

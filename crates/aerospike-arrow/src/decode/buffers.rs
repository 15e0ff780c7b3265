//! The growing buffers behind an array.

use std::ops::Range;

use arrow::array::{ArrayDataBuilder, OffsetSizeTrait};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::datatypes::ArrowNativeType;

use super::short::Short;
use super::{Fault, Reason, is_utf8};
use crate::value::Value;

/// What every kind of array does, apart from decoding.
pub(super) trait Buffers {
    /// Grows to `len` values with the placeholders that NULLs need.
    fn pad_to(&mut self, len: usize);

    /// Drops everything after `len` values, which it holds.
    fn truncate(&mut self, len: usize);

    /// Bytes in use once padded to `len` values.
    fn size(&mut self, len: usize) -> usize;

    /// Moves the buffers and children of `len` values into the array.
    fn finish(&mut self, array: ArrayDataBuilder, len: usize) -> ArrayDataBuilder;
}

/// Takes the values, and leaves room for a little more than as many.
fn take<T: ArrowNativeType>(values: &mut Vec<T>) -> Buffer {
    let next = Vec::with_capacity(values.len() + values.len() / 4);
    let mut taken = std::mem::replace(values, next);
    // Memory pools charge for capacity.
    taken.shrink_to_fit();
    Buffer::from_vec(taken)
}

/// Grows to `len`. Most gaps are short, and a fixed overshoot is quicker than a loop of unknown length.
#[inline(always)]
fn fill_to<T: Copy>(values: &mut Vec<T>, len: usize, filler: T) {
    const STRIDE: usize = 8;
    if len - values.len() <= STRIDE {
        values.extend_from_slice(&[filler; STRIDE]);
        values.truncate(len);
    } else {
        values.resize(len, filler);
    }
}

/// The validity of `len` values, of which these runs are NULL.
pub(super) fn validity(nulls: impl Iterator<Item = Range<u32>>, len: usize) -> NullBuffer {
    let mut words = vec![u64::MAX; len.div_ceil(64)];
    for Range { mut start, end } in nulls {
        while start < end {
            let count = (end - start).min(64 - start % 64);
            words[start as usize / 64] &= !((u64::MAX >> (64 - count)) << (start % 64)).to_le();
            start += count;
        }
    }
    NullBuffer::new(BooleanBuffer::new(Buffer::from_vec(words), 0, len))
}

impl<T: ArrowNativeType> Buffers for Vec<T> {
    #[inline]
    fn pad_to(&mut self, len: usize) {
        fill_to(self, len, T::default());
    }

    fn truncate(&mut self, len: usize) {
        Vec::truncate(self, len);
    }

    fn size(&mut self, len: usize) -> usize {
        len * size_of::<T>()
    }

    fn finish(&mut self, array: ArrayDataBuilder, _: usize) -> ArrayDataBuilder {
        array.add_buffer(take(self))
    }
}

/// Booleans, which are packed into bits only at the end.
#[derive(Debug, Default)]
pub(super) struct Booleans(pub(super) Vec<bool>);

impl Buffers for Booleans {
    fn pad_to(&mut self, len: usize) {
        self.0.resize(len, false);
    }

    fn truncate(&mut self, len: usize) {
        self.0.truncate(len);
    }

    fn size(&mut self, len: usize) -> usize {
        len
    }

    fn finish(&mut self, array: ArrayDataBuilder, len: usize) -> ArrayDataBuilder {
        let bits = BooleanBuffer::collect_bool(len, |row| self.0[row]);
        self.0.clear();
        array.add_buffer(bits.into_inner())
    }
}

/// Where each value of varying length ends. Batches end long before an offset could overflow.
#[derive(Debug)]
pub(super) struct Offsets<O>(Vec<O>);

impl<O: OffsetSizeTrait> Offsets<O> {
    pub(super) fn new() -> Self {
        Self(vec![O::default()])
    }

    #[inline(always)]
    pub(super) fn push(&mut self, end: usize) {
        self.0.push(O::usize_as(end));
    }

    /// Where the last value ends.
    pub(super) fn end(&self) -> usize {
        self.0.last().map_or(0, |end| end.as_usize())
    }
}

impl<O: OffsetSizeTrait> Buffers for Offsets<O> {
    fn pad_to(&mut self, len: usize) {
        let end = O::usize_as(self.end());
        fill_to(&mut self.0, len + 1, end);
    }

    fn truncate(&mut self, len: usize) {
        self.0.truncate(len + 1);
    }

    fn size(&mut self, len: usize) -> usize {
        self.0.size(len)
    }

    fn finish(&mut self, array: ArrayDataBuilder, _: usize) -> ArrayDataBuilder {
        let offsets = take(&mut self.0);
        self.push(0);
        array.add_buffer(offsets)
    }
}

/// Strings or blobs, end to end.
#[derive(Debug)]
pub(super) struct ByteStrings<O> {
    offsets: Offsets<O>,
    bytes: Vec<u8>,
}

impl<O: OffsetSizeTrait> ByteStrings<O> {
    pub(super) fn new() -> Self {
        Self { offsets: Offsets::new(), bytes: Vec::new() }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, value: &[u8]) {
        self.bytes.extend_from_slice(value);
        self.offsets.push(self.bytes.len());
    }

    /// Appends a string, or nothing if it is not UTF-8.
    #[inline(always)]
    pub(super) fn push_text(&mut self, text: &[u8]) -> Result<(), Fault> {
        match Short::of(text) {
            Some(short) if short.is_ascii() => short.append_to(&mut self.bytes),
            _ if is_utf8(text) => self.bytes.extend_from_slice(text),
            _ => return Err(Reason::Utf8.of(Value::String(text))),
        }
        self.offsets.push(self.bytes.len());
        Ok(())
    }

    /// Appends the value that `write` produces, or nothing if that fails.
    pub(super) fn push_with(
        &mut self,
        write: impl FnOnce(&mut Vec<u8>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let outcome = write(&mut self.bytes);
        match outcome {
            Ok(()) => self.offsets.push(self.bytes.len()),
            Err(_) => self.bytes.truncate(self.offsets.end()),
        }
        outcome
    }
}

impl<O: OffsetSizeTrait> Buffers for ByteStrings<O> {
    fn pad_to(&mut self, len: usize) {
        self.offsets.pad_to(len);
    }

    fn truncate(&mut self, len: usize) {
        self.offsets.truncate(len);
        self.bytes.truncate(self.offsets.end());
    }

    fn size(&mut self, len: usize) -> usize {
        self.offsets.size(len) + self.bytes.len()
    }

    fn finish(&mut self, array: ArrayDataBuilder, len: usize) -> ArrayDataBuilder {
        let array = self.offsets.finish(array, len);
        array.add_buffer(take(&mut self.bytes))
    }
}

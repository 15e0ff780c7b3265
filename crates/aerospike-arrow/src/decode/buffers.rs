//! The buffers behind an array. Values are put at their places, in order, and gaps cost nothing.

use std::ops::Range;

use arrow::array::{ArrayDataBuilder, OffsetSizeTrait};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::datatypes::ArrowNativeType;

use super::block::{BLOCK_ROWS, Found, Rows};
use super::pen::{self, Pen};
use super::{Fault, Reason, is_utf8};
use crate::span::{Short, WINDOW};
use crate::value::Value;

/// Cells are zeroed only this far ahead, so that they are still in the cache when they are set.
const ZEROED_BYTES: usize = 2 << 10;

/// What every kind of array does, apart from decoding.
pub(super) trait Buffers {
    /// Drops the values at these places, after which there are none. The last may be half there.
    fn forget(&mut self, places: Range<usize>);

    /// The bytes that `len` values take.
    fn size(&mut self, len: usize) -> usize;

    /// Moves the buffers and children of `len` values into the array.
    fn finish(&mut self, array: ArrayDataBuilder, len: usize) -> ArrayDataBuilder;
}

/// Values of one width, which are zero until they are set.
#[derive(Debug, Default)]
pub(super) struct Cells<T> {
    cells: Vec<T>,
    /// How many the last batch had.
    expected: usize,
}

impl<T: ArrowNativeType> Cells<T> {
    #[inline(always)]
    pub(super) fn at(&mut self, place: usize) -> &mut T {
        while place >= self.cells.len() {
            self.grow_to(place);
        }
        &mut self.cells[place]
    }

    /// The cells of the block that starts at this place.
    #[inline(always)]
    pub(super) fn block(&mut self, first: usize) -> &mut [T; BLOCK_ROWS] {
        self.at(first + BLOCK_ROWS - 1);
        self.cells[first..].first_chunk_mut().expect("the block's last cell exists")
    }

    pub(super) fn all(&mut self) -> &mut [T] {
        &mut self.cells
    }

    #[cold]
    fn grow_to(&mut self, place: usize) {
        if place >= self.cells.capacity() {
            let room = with_margin(self.expected).max(place + place / 2 + 16);
            self.cells.reserve_exact(room - self.cells.len());
        }
        let len = (place + ZEROED_BYTES / size_of::<T>()).min(self.cells.capacity());
        self.cells.resize(len, T::default());
    }

    fn take(&mut self, len: usize) -> Vec<T> {
        self.expected = len;
        let mut taken = std::mem::take(&mut self.cells);
        taken.resize(len, T::default());
        // Memory pools charge for capacity.
        taken.shrink_to_fit();
        taken
    }
}

/// Room for a batch that is a little larger than the last. mimalloc shrinks a block without
/// copying it only if under an eighth is spare, its own rounding included.
fn with_margin(len: usize) -> usize {
    len + len / 64 + BLOCK_ROWS
}

impl<T: ArrowNativeType> Buffers for Cells<T> {
    fn forget(&mut self, places: Range<usize>) {
        let cells = self.cells.iter_mut().take(places.end).skip(places.start);
        cells.for_each(|cell| *cell = T::default());
    }

    fn size(&mut self, len: usize) -> usize {
        len * size_of::<T>()
    }

    fn finish(&mut self, array: ArrayDataBuilder, len: usize) -> ArrayDataBuilder {
        array.add_buffer(Buffer::from_vec(self.take(len)))
    }
}

/// Booleans, a bit each.
#[derive(Debug, Default)]
pub(super) struct Flags(Cells<u64>);

impl Flags {
    #[inline(always)]
    pub(super) fn set(&mut self, place: usize, flag: bool) {
        let (word, bit) = (self.0.at(place / 64), 1 << (place % 64));
        *word = if flag { *word | bit } else { *word & !bit };
    }

    fn take(&mut self, len: usize) -> BooleanBuffer {
        let words = self.0.take(len.div_ceil(64)).into_iter().map(u64::to_le);
        BooleanBuffer::new(Buffer::from_vec(words.collect()), 0, len)
    }
}

impl Buffers for Flags {
    fn forget(&mut self, places: Range<usize>) {
        for place in places.start..places.end.min(64 * self.0.cells.len()) {
            self.set(place, false);
        }
    }

    fn size(&mut self, len: usize) -> usize {
        len.div_ceil(8)
    }

    fn finish(&mut self, array: ArrayDataBuilder, len: usize) -> ArrayDataBuilder {
        array.add_buffer(self.take(len).into_inner())
    }
}

/// Which places of an array hold a value.
#[derive(Debug, Default)]
pub(super) struct Validity {
    flags: Flags,
    /// Whether the flags mark the NULLs, instead of the values.
    marks_nulls: bool,
}

impl Validity {
    /// One in which a place has a value unless it is set to NULL.
    pub(super) fn of_members() -> Self {
        Self { flags: Flags::default(), marks_nulls: true }
    }

    /// Marks a value where places start as NULL. False if there already is one.
    #[inline(always)]
    pub(super) fn claim(&mut self, place: usize) -> bool {
        let (word, bit) = (self.flags.0.at(place / 64), 1 << (place % 64));
        let is_free = *word & bit == 0;
        *word |= bit;
        is_free
    }

    /// Marks values in the block that starts at this place, where places start as NULL.
    pub(super) fn claim_block(&mut self, first: usize, rows: Rows) {
        *self.flags.0.at(first / BLOCK_ROWS) |= rows.0;
    }

    pub(super) fn set_null(&mut self, place: usize) {
        self.flags.set(place, self.marks_nulls);
    }

    pub(super) fn forget(&mut self, places: Range<usize>) {
        self.flags.forget(places);
    }

    pub(super) fn take(&mut self, len: usize) -> Option<NullBuffer> {
        let valid = match self.marks_nulls {
            true if self.flags.0.all().is_empty() => return None,
            true => !&self.flags.take(len),
            false => self.flags.take(len),
        };
        Some(NullBuffer::new(valid)).filter(|nulls| nulls.null_count() > 0)
    }
}

/// Where each value of varying length ends. Batches end long before an offset could overflow.
#[derive(Debug, Default)]
pub(super) struct Offsets<O> {
    /// Zero after a gap, until [`Self::start_of`] has passed over it.
    starts: Cells<O>,
    settled: usize,
}

impl<O: OffsetSizeTrait> Offsets<O> {
    #[inline(always)]
    pub(super) fn end(&mut self, place: usize, end: usize) {
        *self.starts.at(place + 1) = O::usize_as(end);
    }

    /// Where the values before this place end.
    pub(super) fn start_of(&mut self, place: usize) -> usize {
        self.starts.at(place);
        let offsets = &mut self.starts.cells[self.settled.min(place)..=place];
        // Looking for a gap is vectorised, and filling gaps is not.
        if !offsets.is_sorted() {
            let mut start = O::default();
            for offset in offsets {
                start = start.max(*offset);
                *offset = start;
            }
        }
        self.settled = place;
        self.starts.cells[place].as_usize()
    }

    /// Drops the values at these places, and gives where the others end.
    pub(super) fn cut(&mut self, places: Range<usize>) -> usize {
        self.starts.forget(places.start + 1..places.end + 1);
        self.start_of(places.start)
    }

    pub(super) fn size(len: usize) -> usize {
        len * size_of::<O>()
    }

    pub(super) fn finish(&mut self, array: ArrayDataBuilder, len: usize) -> ArrayDataBuilder {
        self.start_of(len);
        self.settled = 0;
        self.starts.finish(array, len + 1)
    }
}

/// Strings or blobs, end to end.
#[derive(Debug, Default)]
pub(super) struct ByteStrings<O> {
    offsets: Offsets<O>,
    bytes: Vec<u8>,
}

impl<O: OffsetSizeTrait> ByteStrings<O> {
    #[inline(always)]
    pub(super) fn put(&mut self, place: usize, value: &[u8]) {
        self.bytes.extend_from_slice(value);
        self.offsets.end(place, self.bytes.len());
    }

    #[inline(always)]
    pub(super) fn put_short<const N: usize>(&mut self, place: usize, value: Short<'_, N>) {
        let end = pen::append(&mut self.bytes, value.piece());
        self.offsets.end(place, end);
    }

    #[inline(always)]
    pub(super) fn put_shorts(&mut self, put: impl FnOnce(&mut Shorts<'_, '_, O>)) {
        Pen::over(
            &mut self.bytes,
            #[inline(always)]
            |pen| put(&mut Shorts { pen, offsets: &mut self.offsets }),
        );
    }

    /// Puts the values of the block that starts at `first`, for as long as they are short and ASCII.
    /// Gives the rows left over.
    #[inline(never)]
    pub(super) fn put_block(&mut self, first: usize, found: Found<'_>) -> Rows {
        let mut rows = found.rows;
        let mut end = self.bytes.len();
        self.write_block(
            first,
            #[inline(always)]
            |pen, ends| {
                rows.take_while_some(
                    #[inline(always)]
                    |row| {
                        let text = found.short_string(row).filter(|text| text.is_ascii())?;
                        pen.write([text.piece()]);
                        end += text.bytes().len();
                        ends[row] = O::usize_as(end);
                        Some(())
                    },
                );
            },
        );
        rows
    }

    /// Lends a pen for the values of the block that starts at `first`, and a cell for the end of each.
    #[inline(always)]
    pub(super) fn write_block<T>(
        &mut self,
        first: usize,
        write: impl FnOnce(&mut Pen<'_>, &mut [O; BLOCK_ROWS]) -> T,
    ) -> T {
        let ends = self.offsets.starts.block(first + 1);
        Pen::over(
            &mut self.bytes,
            #[inline(always)]
            |pen| write(pen, ends),
        )
    }

    /// Puts a string, or nothing if it is not UTF-8.
    #[inline(always)]
    pub(super) fn put_text(&mut self, place: usize, text: &[u8]) -> Result<(), Fault> {
        if !is_utf8(text) {
            return Err(Reason::Utf8.of(Value::String(text)));
        }
        self.put(place, text);
        Ok(())
    }

    /// Puts the value that `write` produces. A failure can leave part of it behind.
    #[inline(always)]
    pub(super) fn put_with(
        &mut self,
        place: usize,
        write: impl FnOnce(&mut Vec<u8>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        write(&mut self.bytes)?;
        self.offsets.end(place, self.bytes.len());
        Ok(())
    }
}

/// Takes one short string after another.
pub(super) struct Shorts<'a, 'bytes, O> {
    pen: &'a mut Pen<'bytes>,
    offsets: &'a mut Offsets<O>,
}

impl<O: OffsetSizeTrait> Shorts<'_, '_, O> {
    #[inline(always)]
    pub(super) fn put<const N: usize>(&mut self, place: usize, value: Short<'_, N>) {
        self.pen.write([value.piece()]);
        self.offsets.end(place, self.pen.len());
    }
}

impl<O: OffsetSizeTrait> Buffers for ByteStrings<O> {
    fn forget(&mut self, places: Range<usize>) {
        self.bytes.truncate(self.offsets.cut(places));
    }

    fn size(&mut self, len: usize) -> usize {
        Offsets::<O>::size(len) + self.bytes.len()
    }

    fn finish(&mut self, array: ArrayDataBuilder, len: usize) -> ArrayDataBuilder {
        let next = Vec::with_capacity(with_margin(self.bytes.len()) + BLOCK_ROWS * WINDOW);
        let mut bytes = std::mem::replace(&mut self.bytes, next);
        bytes.shrink_to_fit();
        self.offsets.finish(array, len).add_buffer(Buffer::from_vec(bytes))
    }
}

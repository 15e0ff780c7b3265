//! Bytes of a frame, with a view past their end.
//!
//! Most values are a few bytes long and have others behind them. Testing and copying a fixed window
//! around one takes no loop, no call and no branch on its length.

use std::hint::cold_path;
use std::marker::PhantomData;
use std::ops::Range;

use wide::{i8x16, u8x16};

pub(crate) const WINDOW: usize = 32;
/// Most keys and many members fit in this, which takes half the work.
pub(crate) const HALF_WINDOW: usize = WINDOW / 2;

/// A window, after the two bytes that start a string in msgpack.
pub(crate) type Glimpse = [u8; 2 + WINDOW];

/// It has pointers for slices, so that moving on changes one register and not two.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Span<'a> {
    /// Within the borrowed bytes, or at their end.
    start: *const u8,
    /// The address at which its own bytes end, which is not beyond the borrowed ones.
    end: usize,
    /// The address of the last glimpse that the borrowed bytes hold. It is before them if they are too few.
    last_glimpse: usize,
    borrowed: PhantomData<&'a [u8]>,
}

impl<'a> From<&'a [u8]> for Span<'a> {
    #[inline(always)]
    fn from(bytes: &'a [u8]) -> Self {
        let (start, end) = (bytes.as_ptr(), bytes.as_ptr_range().end.addr());
        let last_glimpse = end.wrapping_sub(size_of::<Glimpse>());
        Self { start, end, last_glimpse, borrowed: PhantomData }
    }
}

impl Default for Span<'_> {
    #[inline(always)]
    fn default() -> Self {
        [].as_slice().into()
    }
}

impl<'a> Span<'a> {
    /// A part of these bytes, with a view of those behind it.
    #[inline(always)]
    pub(crate) fn within(bytes: &'a [u8], part: Range<usize>) -> Option<Self> {
        let end = bytes.get(part.end..)?.as_ptr().addr();
        Some(Self { start: bytes.get(part.start..)?.as_ptr(), end, ..bytes.into() })
    }

    #[inline(always)]
    pub(crate) fn bytes(self) -> &'a [u8] {
        // SAFETY: see `start` and `end`.
        unsafe {
            std::slice::from_raw_parts(self.start, self.end.saturating_sub(self.start.addr()))
        }
    }

    /// Splits off the first bytes, if it has that many.
    #[inline(always)]
    pub(crate) fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        let taken = self.bytes().get(..len)?;
        self.start = self.start.wrapping_add(len);
        Some(taken)
    }

    /// The bytes from its start, of which any number may lie beyond its end.
    #[inline(always)]
    pub(crate) fn glimpse(self) -> Option<&'a Glimpse> {
        if self.last_glimpse.wrapping_sub(self.start.addr()).cast_signed() < 0 {
            cold_path();
            return None;
        }
        // SAFETY: `start` is not beyond `last_glimpse`.
        Some(unsafe { &*self.start.cast() })
    }

    /// Moves past some bytes of the glimpse, even if that overruns its end.
    #[inline(always)]
    pub(crate) fn pass(&mut self, len: usize) -> Option<()> {
        self.glimpse()?.get(..len)?;
        self.start = self.start.wrapping_add(len);
        Some(())
    }

    #[inline(always)]
    pub(crate) fn is_overrun(self) -> bool {
        self.start.addr() > self.end
    }

    #[inline(always)]
    pub(crate) fn short(self) -> Option<Short<'a>> {
        Short::new(self.glimpse()?.first_chunk()?, self.bytes().len())
    }
}

/// A string at the start of a window, whose length is a multiple of 16.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Short<'a, const N: usize = WINDOW> {
    window: &'a [u8; N],
    len: usize,
}

impl<'a, const N: usize> Short<'a, N> {
    #[inline(always)]
    pub(crate) fn new(window: &'a [u8; N], len: usize) -> Option<Self> {
        (len <= N).then_some(Self { window, len })
    }

    #[inline(always)]
    pub(crate) fn bytes(self) -> &'a [u8] {
        &self.window[..self.len]
    }

    #[inline(always)]
    pub(crate) fn is_ascii(self) -> bool {
        self.has_none(|lanes| lanes)
    }

    /// Whether it is ASCII that JSON takes as it is.
    #[inline(always)]
    pub(crate) fn is_plain_json(self) -> bool {
        self.has_none(|lanes| {
            // Flipping one bit puts the quote beside the control characters. Signed, the bytes that
            // are not ASCII are below them.
            let is_low_or_quote = (lanes ^ i8x16::splat(0x02)).saturating_sub(i8x16::splat(0x21));
            is_low_or_quote | lanes.simd_eq(i8x16::splat(b'\\'.cast_signed()))
        })
    }

    /// Its window, and how much of that is the string.
    #[inline(always)]
    pub(crate) fn piece(self) -> (&'a [u8], usize) {
        (self.window, self.len)
    }

    /// Whether `test` makes none of its bytes negative.
    #[inline(always)]
    fn has_none(self, test: impl Fn(i8x16) -> i8x16) -> bool {
        let marks = self.window.as_chunks().0.iter().rfold(0, |marks: u32, bytes| {
            marks << 16 | test(u8x16::from_array(*bytes).cast_signed()).to_bitmask()
        });
        marks.trailing_zeros() as usize >= self.len
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_of_a_short_string_counts_and_none_beyond_it() {
        let plain: [u8; WINDOW] = std::array::from_fn(|at| b'^' + at as u8);
        for len in 0..=WINDOW {
            for (at, byte) in (0..WINDOW).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
                let mut window = plain;
                window[at] = byte;
                let (short, text) = (Short::new(&window, len).unwrap(), &window[..len]);
                assert_eq!(short.is_ascii(), text.is_ascii());
                let is_plain = (0x20..0x80).contains(&byte) && !b"\"\\".contains(&byte);
                assert_eq!(short.is_plain_json(), is_plain || at >= len);
            }
        }
    }

    #[test]
    fn a_span_gives_nothing_beyond_its_end() {
        let bytes: Vec<u8> = (0..40).collect();
        let mut span = Span::within(&bytes, 1..4).unwrap();
        assert!(span.take(4).is_none());
        assert_eq!(span.take(2).unwrap(), [1, 2]);
        assert_eq!((span.bytes(), &span.glimpse().unwrap()[..]), (&[3][..], &bytes[3..37]));
        assert!(span.pass(1).is_some() && !span.is_overrun());
        assert!(span.pass(1).is_some() && span.is_overrun());
        assert!(span.bytes().is_empty() && span.take(1).is_none());
    }

    #[test]
    fn a_span_stays_within_the_bytes_that_it_borrows() {
        let (bytes, glimpse) = ([0; 40], size_of::<Glimpse>());
        for (start, len) in (0..42).flat_map(|start| (0..42).map(move |len| (start, len))) {
            assert_eq!(Span::within(&bytes, start..len).is_some(), start.max(len) <= 40);
            let Some(mut span) = Span::within(&bytes, start..40) else { continue };
            assert_eq!(span.glimpse().is_some(), start + glimpse <= 40);
            assert_eq!(span.pass(len).is_some(), start + glimpse <= 40 && len <= glimpse);
        }
        assert!(Span::default().glimpse().is_none());
    }
}

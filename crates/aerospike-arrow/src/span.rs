//! Bytes of a frame, with a view past their end.
//!
//! Most values are a few bytes long and have others behind them. Testing and copying a fixed window
//! around one takes no loop, no call and no branch on its length.

use wide::{i8x16, u8x16};

pub(crate) const WINDOW: usize = 32;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Span<'a> {
    /// The span's own bytes, and then any others.
    onward: &'a [u8],
    others: usize,
}

impl<'a> From<&'a [u8]> for Span<'a> {
    #[inline(always)]
    fn from(bytes: &'a [u8]) -> Self {
        Self { onward: bytes, others: 0 }
    }
}

impl<'a> Span<'a> {
    pub(crate) const EMPTY: Self = Self { onward: &[], others: 0 };

    /// The bytes of `onward` up to `rest`, which is its tail.
    #[inline(always)]
    pub(crate) fn before(onward: &'a [u8], rest: &[u8]) -> Self {
        Self { onward, others: rest.len() }
    }

    #[inline(always)]
    pub(crate) fn bytes(self) -> &'a [u8] {
        &self.onward[..self.onward.len() - self.others]
    }

    /// Splits off the first bytes, if it has that many.
    #[inline(always)]
    pub(crate) fn take(&mut self, len: usize) -> Option<Self> {
        let rest = self.onward.get(len..).filter(|rest| rest.len() >= self.others)?;
        Some(Self::before(std::mem::replace(&mut self.onward, rest), rest))
    }

    /// The bytes from its start, of which any number may lie beyond its end.
    #[inline(always)]
    pub(crate) fn peek<const N: usize>(self) -> Option<&'a [u8; N]> {
        self.onward.first_chunk()
    }

    #[inline(always)]
    pub(crate) fn short(self) -> Option<Short<'a>> {
        Short::new(self.peek()?, self.onward.len() - self.others)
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
        let mut span = Span::from(&b"abcdef"[..]).take(3).unwrap();
        assert!(span.take(4).is_none());
        assert_eq!(span.take(2).unwrap().bytes(), b"ab");
        assert_eq!((span.bytes(), span.peek()), (&b"c"[..], Some(b"cdef")));
    }
}

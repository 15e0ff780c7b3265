//! The bins of a message: walking them, naming them and finding them again.

use super::op;
use crate::error::Malformed;
use crate::span::{Glimpse, Short, Span, WINDOW};
use crate::value::particle;
use crate::{MARKER_BIN, MAX_BIN_NAME};

/// The bins of a message that are not yet read.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Bins<'a> {
    /// Runs to the end of the frame.
    rest: &'a [u8],
    left: usize,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Bin<'a> {
    pub(crate) name: BinName,
    pub(crate) particle: u8,
    pub(crate) span: Span<'a>,
}

/// A bin starts with its length, an operation, its particle type, a spare byte and its name's length.
const BIN_HEADER: usize = 8;
const NAME_LENGTH_AT: usize = BIN_HEADER - 1;
/// Enough for the header and any name.
const BIN_HEAD: usize = BIN_HEADER + MAX_BIN_NAME;

impl<'a> Bins<'a> {
    #[inline(always)]
    pub(super) fn new(rest: &'a [u8], count: u16) -> Self {
        Self { rest, left: count.into() }
    }

    #[inline(always)]
    pub(crate) fn next(&mut self) -> Result<Option<Bin<'a>>, Malformed> {
        if self.left == 0 {
            return Ok(None);
        }
        let (particle, span) = value_at_front(self.rest)?;
        let (name, _) = self.pass()?;
        Ok(Some(Bin { name, particle, span }))
    }

    /// Passes over the next bin, which there must be, and leaves its value unchecked.
    #[inline(always)]
    pub(crate) fn pass(&mut self) -> Result<(BinName, BinMark), Malformed> {
        let (length, name) = match self.rest.first_chunk() {
            Some(head) => (bin_length(head), BinName::in_head(head)),
            None => last_in_frame(self.rest),
        };
        let name = name.filter(|name| name.fits_in(length));
        let mark = BinMark(self.rest.len() as u32);
        self.rest = self.rest.get(length..).ok_or(Malformed::Message)?;
        self.left -= 1;
        Ok((name.ok_or(Malformed::Message)?, mark))
    }

    /// Passes over bins for as long as they have the expected names, and gives how many did.
    #[inline(always)]
    pub(crate) fn pass_expected<T>(
        &mut self,
        expected: &mut [T],
        pattern: impl Fn(&T) -> &BinPattern,
        mut note: impl FnMut(&mut T, Passed),
    ) -> usize {
        let (count, mut rest) = (expected.len().min(self.left), self.rest);
        let mut unmet = &mut expected[..count];
        while let [each, ..] = unmet
            && let Some(bin) = rest.first_chunk::<{ BIN_HEAD + 8 }>()
            && pattern(each).has_name_of(bin)
        {
            let value_at = pattern(each).value_at();
            if let Some(word) = pattern(each).word_in(bin) {
                note(each, Passed::Word(word));
                // The next bin's place does not wait for this one's length to be loaded.
                rest = &rest[value_at + word.len()..];
            } else if let length = bin_length(bin)
                && length >= value_at
                && length <= rest.len()
            {
                note(each, Passed::Other(BinMark(rest.len() as u32)));
                rest = &rest[length..];
            } else {
                break;
            }
            unmet = &mut unmet[1..];
        }
        let passed = count - unmet.len();
        *self = Self { rest, left: self.left - passed };
        passed
    }

    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.left == 0
    }

    /// Bytes left in the frame.
    pub(crate) fn remaining(&self) -> usize {
        self.rest.len()
    }

    /// Passes over any unread bins, and gives what follows the message.
    #[inline(always)]
    pub(crate) fn finish(mut self) -> Result<&'a [u8], Malformed> {
        while !self.is_empty() {
            self.pass()?;
        }
        Ok(self.rest)
    }
}

/// The length and name of a bin that may be shorter than a head.
#[cold]
fn last_in_frame(bin: &[u8]) -> (usize, Option<BinName>) {
    let head = std::array::from_fn(|at| bin.get(at).copied().unwrap_or_default());
    (bin_length(&head), BinName::in_head(&head))
}

/// Its own length leaves out the four bytes that hold it.
#[inline(always)]
fn bin_length<const N: usize>(head: &[u8; N]) -> usize {
    u32::from_be_bytes([head[0], head[1], head[2], head[3]]) as usize + 4
}

/// The particle type and value of the bin at the front.
#[inline(always)]
fn value_at_front(bin: &[u8]) -> Result<(u8, Span<'_>), Malformed> {
    let header @ [.., particle, _, name_length] =
        bin.first_chunk::<BIN_HEADER>().ok_or(Malformed::Message)?;
    let (start, end) = (BIN_HEADER + usize::from(*name_length), bin_length(header));
    let value = Span::within(bin, start..end).filter(|_| start <= end);
    Ok((*particle, value.ok_or(Malformed::Message)?))
}

/// Where a bin starts, counted back from the end of its frame. It borrows nothing.
#[derive(Debug, Default, Clone, Copy)]
pub(crate) struct BinMark(u32);

impl BinMark {
    /// The particle type and the value.
    #[inline(always)]
    pub(crate) fn value(self, frame: &[u8]) -> Result<(u8, Span<'_>), Malformed> {
        value_at_front(self.onward(frame).ok_or(Malformed::Message)?)
    }

    #[inline(always)]
    pub(crate) fn word(self, frame: &[u8], name: BinName, particle: u8) -> Option<u64> {
        let bin = self.onward(frame)?.first_chunk::<{ BIN_HEAD + 8 }>()?;
        let (start, header) = (BIN_HEADER + name.len(), u64::from_le_bytes(*bin.first_chunk()?));
        // One comparison checks the length and the particle type.
        let mask = u64::from_le_bytes([0xff, 0xff, 0xff, 0xff, 0, 0xff, 0, 0]);
        let wanted = u64::from_le_bytes([0, 0, 0, start as u8 + 4, 0, particle, 0, 0]);
        (header & mask == wanted).then_some(u64::from_be_bytes(*bin[start..].first_chunk()?))
    }

    #[inline(always)]
    pub(crate) fn short_string(self, frame: &[u8], name: BinName) -> Option<Short<'_>> {
        let bin = self.onward(frame)?.first_chunk::<{ BIN_HEAD + WINDOW }>()?;
        let start = BIN_HEADER + name.len();
        let window = bin[start..].first_chunk().filter(|_| bin[5] == particle::STRING)?;
        Short::new(window, bin_length(bin).wrapping_sub(start))
    }

    /// As [`Self::value`], for a bin that is not near the end of its frame.
    #[inline(always)]
    pub(crate) fn inner_value(self, frame: &[u8], name: BinName) -> Option<(u8, Span<'_>)> {
        let onward = self.onward(frame)?;
        let bin = onward.first_chunk::<{ BIN_HEAD + size_of::<Glimpse>() }>()?;
        Some((bin[5], Span::within(onward, BIN_HEADER + name.len()..bin_length(bin))?))
    }

    #[inline(always)]
    fn onward(self, frame: &[u8]) -> Option<&[u8]> {
        frame.get(frame.len().wrapping_sub(self.0 as usize)..)
    }
}

impl From<BinMark> for Word {
    #[inline(always)]
    fn from(mark: BinMark) -> Self {
        u64::from(mark.0).to_ne_bytes()
    }
}

impl From<Word> for BinMark {
    #[inline(always)]
    fn from(word: Word) -> Self {
        Self(u64::from_ne_bytes(word) as u32)
    }
}

/// An integer or a float, as the server sends it.
pub(crate) type Word = [u8; 8];

/// An expected bin.
pub(crate) enum Passed {
    /// It has the particle type that was expected too.
    Word(Word),
    Other(BinMark),
}

/// Tells one name from all others without looking up its length, and a word by its whole header.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct BinPattern {
    name: BinName,
    mask: u128,
    word_header: [u8; BIN_HEADER],
}

impl BinPattern {
    /// For bins of this name, which mostly have this particle type.
    pub(crate) fn new(name: BinName, particle: u8) -> Self {
        let name_length = name.len() as u8;
        let is_word = matches!(particle, particle::INTEGER | particle::FLOAT);
        // No name is that long, so nothing matches.
        let header_name_length = if is_word { name_length } else { name_length | 0x80 };
        let word_header = [0, 0, 0, 4 + name_length + 8, op::READ, particle, 0, header_name_length];
        Self { name, mask: NAME_MASKS[name.len()], word_header }
    }

    pub(crate) fn name(&self) -> BinName {
        self.name
    }

    /// The particle type of the words that it finds.
    pub(crate) fn word_particle(&self) -> u8 {
        self.word_header[5]
    }

    /// Not from the name, which the compiler would take from the bin once they are known to be equal.
    #[inline(always)]
    fn value_at(&self) -> usize {
        BIN_HEADER + usize::from(self.word_header[NAME_LENGTH_AT]) % (MAX_BIN_NAME + 1)
    }

    #[inline(always)]
    fn has_name_of(&self, bin: &[u8; BIN_HEAD + 8]) -> bool {
        name_and_beyond(bin) & self.mask == self.name.0
    }

    #[inline(always)]
    fn word_in(&self, bin: &[u8; BIN_HEAD + 8]) -> Option<Word> {
        (bin[..BIN_HEADER] == self.word_header).then_some(())?;
        bin[self.value_at()..].first_chunk().copied()
    }
}

#[inline(always)]
fn name_and_beyond<const N: usize>(head: &[u8; N]) -> u128 {
    u128::from_le_bytes(std::array::from_fn(|at| head[NAME_LENGTH_AT + at]))
}

/// A bin name after its length, as one zero-padded number, so that comparing two takes no loop.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct BinName(u128);

/// The bytes that a name takes, by its length.
const NAME_MASKS: [u128; MAX_BIN_NAME + 1] = {
    let mut masks = [u128::MAX; MAX_BIN_NAME + 1];
    let mut length = 0;
    while length < masks.len() {
        masks[length] >>= 8 * (MAX_BIN_NAME - length);
        length += 1;
    }
    masks
};

impl BinName {
    pub(crate) const MARKER: Self = Self::new(MARKER_BIN.as_bytes());
    /// Equals no real name, since none is this long.
    pub(crate) const NONE: Self = Self(u128::MAX);

    /// `name` must have at most [`MAX_BIN_NAME`] bytes.
    pub(crate) const fn new(name: &[u8]) -> Self {
        let mut padded = [0; 16];
        padded[0] = name.len() as u8;
        padded.split_at_mut(1).1.split_at_mut(name.len()).0.copy_from_slice(name);
        Self(u128::from_le_bytes(padded))
    }

    #[inline(always)]
    fn in_head(head: &[u8; BIN_HEAD]) -> Option<Self> {
        Some(Self(name_and_beyond(head) & NAME_MASKS.get(usize::from(head[NAME_LENGTH_AT]))?))
    }

    #[inline(always)]
    fn len(self) -> usize {
        self.0 as usize % (MAX_BIN_NAME + 1)
    }

    /// Whether a bin of this length has room for its header and this name.
    #[inline(always)]
    fn fits_in(self, length: usize) -> bool {
        BIN_HEADER + self.len() <= length
    }

    /// A hash whose high bits depend on every byte.
    #[inline(always)]
    pub(crate) fn spread(self) -> u64 {
        let folded = self.0 as u64 ^ ((self.0 >> 64) as u64).rotate_left(29);
        folded.wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }

    /// Lends the name's bytes.
    pub(crate) fn with_bytes<T>(self, take: impl FnOnce(&[u8]) -> T) -> T {
        take(&self.0.to_le_bytes()[1..][..self.len()])
    }

    /// The name, unless it is not UTF-8.
    pub(crate) fn text(self) -> Option<String> {
        self.with_bytes(|bytes| String::from_utf8(bytes.to_vec()).ok())
    }

    pub(crate) fn lossy_text(self) -> String {
        self.with_bytes(|bytes| String::from_utf8_lossy(bytes).into_owned())
    }
}

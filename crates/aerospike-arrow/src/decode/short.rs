//! Short strings as a few overlapping words, to test, compare and copy them without loops or calls.

const ONES: u64 = u64::from_ne_bytes([1; 8]);
const HIGH_BITS: u64 = ONES * 0x80;
const MAX_LEN: usize = 32;

/// A string of 1 to 32 bytes. Every byte of its words is one of the string's.
#[derive(Debug, Clone, Copy)]
pub(super) struct Short {
    len: usize,
    words: [u64; 4],
}

impl PartialEq for Short {
    /// The derived comparison would call `memcmp`.
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        let differences = self.words.iter().zip(other.words).map(|(ours, theirs)| ours ^ theirs);
        differences.fold((self.len ^ other.len) as u64, |all, bits| all | bits) == 0
    }
}

impl Short {
    #[inline(always)]
    pub(super) fn of(text: &[u8]) -> Option<Self> {
        let len = text.len();
        let words = match len {
            8..=MAX_LEN => Self::offsets(len).map(|at| u64::from_le_bytes(chunk(text, at))),
            4..8 => {
                let half = |at| u64::from(u32::from_le_bytes(chunk(text, at)));
                [half(0) | half(len - 4) << 32; 4]
            }
            1..4 => {
                let (a, b, c) = (text[0], text[len / 2], text[len - 1]);
                [u64::from_le_bytes([a, b, c, c, c, c, c, c]); 4]
            }
            _ => return None,
        };
        Some(Self { len, words })
    }

    #[inline(always)]
    fn offsets(len: usize) -> [usize; 4] {
        let last = len - 8;
        [0, last.min(8), last.min(16), last]
    }

    #[inline(always)]
    pub(super) fn is_ascii(&self) -> bool {
        self.words.iter().fold(0, |all, word| all | word) & HIGH_BITS == 0
    }

    /// Whether it is ASCII that JSON takes as it is.
    #[inline(always)]
    pub(super) fn is_plain_json(&self) -> bool {
        // Subtracting sets the high bit of an ASCII byte that is below what is subtracted.
        let below = |word: u64, bound: u64| word.wrapping_sub(ONES * bound);
        let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        let marks = |word: u64| word | below(word, 0x20) | equal(word, b'"') | equal(word, b'\\');
        self.words.iter().fold(0, |all, word| all | marks(*word)) & HIGH_BITS == 0
    }

    #[inline(always)]
    pub(super) fn append_to(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend_from_slice(&[0; MAX_LEN]);
        let room = &mut out[start..][..MAX_LEN];
        if self.len >= 8 {
            for (at, word) in Self::offsets(self.len).into_iter().zip(self.words) {
                room[at..][..8].copy_from_slice(&word.to_le_bytes());
            }
        } else {
            let word = self.words[0].to_le_bytes();
            room[..4].copy_from_slice(&word[..4]);
            // For under four bytes, this lands beyond the string.
            room[self.len.wrapping_sub(4) % 8..][..4].copy_from_slice(&word[4..]);
        }
        out.truncate(start + self.len);
    }
}

#[inline(always)]
fn chunk<const N: usize>(text: &[u8], at: usize) -> [u8; N] {
    text[at..].first_chunk().copied().unwrap_or([0; N])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_counts_at_every_position() {
        for len in 1..=MAX_LEN {
            let plain: Vec<u8> = (b'^'..).take(len).collect();
            for (at, byte) in (0..len).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
                let mut text = plain.clone();
                text[at] = byte;
                let (short, mut copy) = (Short::of(&text).unwrap(), vec![7]);
                short.append_to(&mut copy);
                assert_eq!(copy[1..], text);
                assert_eq!(short.is_ascii(), byte < 0x80);
                assert_eq!(
                    short.is_plain_json(),
                    (0x20..0x80).contains(&byte) && !b"\"\\".contains(&byte)
                );
                assert_eq!(Some(short) == Short::of(&plain), text == plain);
            }
        }
    }
}

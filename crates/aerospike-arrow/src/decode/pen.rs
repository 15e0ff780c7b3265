//! Appends short pieces to a vector, with its end in a register.

/// The most that one write touches.
const ROOM: usize = 48;

pub(super) struct Pen<'a> {
    out: &'a mut Vec<u8>,
    /// In `out`'s allocation, after bytes that are all written.
    end: *mut u8,
    /// The last address with [`ROOM`] in that allocation.
    limit: usize,
}

impl Pen<'_> {
    #[inline(always)]
    pub(super) fn over<T>(out: &mut Vec<u8>, write: impl FnOnce(&mut Pen<'_>) -> T) -> T {
        let (end, limit) = room_in(out);
        let mut pen = Pen { out, end, limit };
        let outcome = write(&mut pen);
        pen.settle();
        outcome
    }

    /// Appends the start of each piece: as many bytes as its number says. Copying all of a piece
    /// takes no loop and no branch.
    #[inline(always)]
    pub(super) fn write<const N: usize>(&mut self, pieces: [(&[u8], usize); N]) {
        let touched: usize = pieces.iter().map(|(bytes, _)| bytes.len()).sum();
        assert!(touched <= ROOM);
        if self.end.addr() > self.limit {
            std::hint::cold_path();
            self.lend(|out| out.reserve(ROOM));
        }
        for (bytes, kept) in pieces {
            // SAFETY: there is room for all the pieces whole, and `end` passes only written bytes.
            unsafe {
                self.end.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
                self.end = self.end.add(kept.min(bytes.len()));
            }
        }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, byte: u8) {
        self.write([(&[byte], 1)]);
    }

    #[inline(always)]
    pub(super) fn replace_last(&mut self, byte: u8) {
        if self.len() > 0 {
            // SAFETY: there is a byte before `end`.
            unsafe { self.end.sub(1).write(byte) };
        }
    }

    /// Gives the vector itself, for pieces of any length.
    #[inline(always)]
    pub(super) fn lend<T>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        self.settle();
        let outcome = write(self.out);
        (self.end, self.limit) = room_in(self.out);
        outcome
    }

    /// The vector's length, with all that has been written.
    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.end.addr() - self.out.as_ptr().addr()
    }

    #[inline(always)]
    fn settle(&mut self) {
        // SAFETY: see `end`.
        unsafe { self.out.set_len(self.len()) };
    }
}

/// As [`Pen::write`], for a piece that comes alone. Gives the new length.
#[inline(always)]
pub(super) fn append(out: &mut Vec<u8>, (bytes, kept): (&[u8], usize)) -> usize {
    out.reserve(bytes.len());
    let len = out.len() + kept.min(bytes.len());
    // SAFETY: there is room for the whole piece, and no more than that is kept.
    unsafe {
        out.as_mut_ptr().add(out.len()).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        out.set_len(len);
    }
    len
}

#[inline(always)]
fn room_in(out: &mut Vec<u8>) -> (*mut u8, usize) {
    let start = out.as_mut_ptr();
    (start.wrapping_add(out.len()), (start.addr() + out.capacity()).saturating_sub(ROOM))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_are_appended_whatever_room_there_is() {
        for spare in 0..2 * ROOM {
            let mut out = Vec::with_capacity(1 + spare);
            out.push(b'<');
            Pen::over(&mut out, |pen| {
                pen.write([(b"abcd", 2), (b"ef", 0), (b"gh", 9), (&[0; ROOM - 8], 0)]);
                assert!(pen.out.capacity() > ROOM);
                pen.lend(|out| out.extend([b'-'; 20]));
                pen.push(b',');
                pen.replace_last(b'>');
                assert_eq!(pen.len(), 26);
            });
            assert_eq!(append(&mut out, (&[b'!'; 80], 1)), 27);
            assert_eq!(out, [b"<abgh", &[b'-'; 20][..], b">!"].concat());
        }
    }

    #[test]
    fn an_empty_vector_has_no_last_byte_to_replace() {
        let mut out = Vec::new();
        Pen::over(&mut out, |pen| pen.replace_last(b'>'));
        assert!(out.is_empty());
    }
}

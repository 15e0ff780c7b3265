//! Parses the messages in a frame, borrowing from it.

use super::bins::Bins;
use super::{EPOCH, MESSAGE_HEADER, field, flag};
use crate::Digest;
use crate::error::Malformed;

/// A record, a batch row's answer or a notice.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Message<'a> {
    flags: u32,
    pub(crate) code: u8,
    /// In a partition notice, the partition.
    pub(crate) generation: u32,
    void_time: u32,
    /// Which row of a batch this answers.
    pub(crate) row: u32,
    pub(crate) digest: Option<&'a Digest>,
    /// The particle type and the bytes; empty if the key is not stored.
    pub(crate) key: &'a [u8],
    /// Where an index query stands, as the server wants it back.
    pub(crate) index_position: u64,
    pub(crate) bins: Bins<'a>,
}

impl<'a> Message<'a> {
    /// Parses up to the bins. Their length is known only once [`Bins::finish`] has walked them.
    #[inline(always)]
    pub(crate) fn parse(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let (header, mut rest) = bytes
            .split_first_chunk::<MESSAGE_HEADER>()
            .filter(|(header, _)| usize::from(header[0]) == MESSAGE_HEADER)
            .ok_or(Malformed::Message)?;
        let word = |at: usize| {
            u32::from_be_bytes([header[at], header[at + 1], header[at + 2], header[at + 3]])
        };
        let (mut digest, mut key, mut index_position) = (None, &[][..], 0);
        let mut fields = word(18) >> 16;
        if let Some(others) = fields.checked_sub(3)
            && let Some((found, after)) = usual_fields(rest)
        {
            (digest, rest, fields) = (Some(found), after, others);
        }
        for _ in 0..fields {
            match split_field(&mut rest)? {
                (field::DIGEST, data) => digest = data.try_into().ok(),
                (field::KEY, data) => key = data,
                (field::INDEX_POSITIONS, data) => {
                    let bytes = data.try_into().map_err(|_| Malformed::Message)?;
                    index_position = u64::from_ne_bytes(bytes);
                }
                _ => {}
            }
        }
        Ok(Self {
            flags: word(0),
            code: header[5],
            generation: word(6),
            void_time: word(10),
            row: word(14),
            digest,
            key,
            index_position,
            bins: Bins::new(rest, word(18) as u16),
        })
    }

    pub(crate) fn is_last(&self) -> bool {
        self.flags & flag::LAST != 0
    }

    pub(crate) fn is_partition_notice(&self) -> bool {
        self.flags & flag::PARTITION_DONE != 0
    }

    /// When the record expires, in Unix seconds.
    pub(crate) fn expiry(&self) -> Option<i64> {
        (self.void_time != 0).then(|| EPOCH + i64::from(self.void_time))
    }
}

/// A scanned record starts with its namespace, its digest and its set. If these bytes do, gives
/// the digest and what follows the three.
#[inline(always)]
fn usual_fields(bytes: &[u8]) -> Option<(&Digest, &[u8])> {
    // Three short fields lie within this, so the steps below need not check their bounds.
    bytes.get(..3 * (4 + 128))?;
    let digest_field = after_short_field(bytes, field::NAMESPACE)?;
    let (head, rest) = digest_field.split_first_chunk()?;
    let (digest, set_field) = rest.split_first_chunk()?;
    (*head == [0, 0, 0, 1 + size_of::<Digest>() as u8, field::DIGEST]).then_some(())?;
    Some((digest, after_short_field(set_field, field::SET)?))
}

/// What follows the first field, if it is of this kind and its length is under 128.
#[inline(always)]
fn after_short_field(bytes: &[u8], kind: u8) -> Option<&[u8]> {
    // One comparison checks the kind and the length's high bits.
    let head = u64::from_be_bytes(*bytes.first_chunk()?) >> 24;
    let length = usize::from(bytes[3] % 128);
    (head & !(127 << 8) == u64::from(kind) && length > 0).then_some(())?;
    bytes.get(4 + length..)
}

/// Takes one field off the front: its type and its data.
#[inline(always)]
pub(crate) fn split_field<'a>(bytes: &mut &'a [u8]) -> Result<(u8, &'a [u8]), Malformed> {
    let (length, rest) = bytes.split_first_chunk().ok_or(Malformed::Message)?;
    match rest.split_at_checked(u32::from_be_bytes(*length) as usize) {
        Some(([kind, data @ ..], rest)) => {
            *bytes = rest;
            Ok((*kind, data))
        }
        _ => Err(Malformed::Message),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::wire::FRAME_HEADER;
    use crate::wire::request::Body;

    #[test]
    fn the_usual_fields_read_as_they_do_one_by_one() {
        let digest: Digest = std::array::from_fn(|at| at as u8);
        for name_length in [0, 4, 31, 126, 127] {
            let (mut body, name) = (Body::default(), vec![b'n'; name_length]);
            body.field(field::NAMESPACE, &name);
            body.field(field::DIGEST, &digest);
            body.field(field::SET, &name);
            let mut fields =
                body.message(0, Duration::ZERO).split_off(FRAME_HEADER + MESSAGE_HEADER);
            fields.extend([7; 400]);
            assert_eq!(
                usual_fields(&fields),
                (name_length < 127).then_some((&digest, &[7; 400][..]))
            );

            let starts = [0, 5 + name_length, 30 + name_length];
            let heads = starts.into_iter().flat_map(|start| start..start + 5);
            for (at, byte) in heads.flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
                let mut damaged = fields.clone();
                damaged[at] = byte;
                let Some((digest, after)) = usual_fields(&damaged) else { continue };
                let mut rest = damaged.as_slice();
                let [namespace, found, set] = [(); 3].map(|()| split_field(&mut rest).unwrap());
                assert_eq!((namespace.0, set.0), (field::NAMESPACE, field::SET));
                assert_eq!((found, rest), ((field::DIGEST, &digest[..]), after));
            }
        }
    }
}

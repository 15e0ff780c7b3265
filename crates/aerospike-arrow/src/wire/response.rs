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
        for _ in 0..word(18) >> 16 {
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

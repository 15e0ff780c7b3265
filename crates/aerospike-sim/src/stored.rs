//! A record as the nodes hold it, and the clock that ages it.

use std::sync::Arc;
use std::time::SystemTime;

use crate::bins::{BinName, Bins};
use crate::wire::{self, Digest, HEADER_BYTES, Header, Message, field, flag};

/// Void times count seconds from 2010-01-01, which is this Unix time.
pub(crate) const EPOCH_SECONDS: u64 = 1_262_304_000;

/// A moment, in milliseconds since 2010.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Time(pub(crate) u64);

impl Time {
    pub(crate) fn now() -> Self {
        Time::from_unix_nanos(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64)
    }

    pub(crate) fn from_unix_nanos(nanos: u64) -> Self {
        Time((nanos / 1_000_000).saturating_sub(EPOCH_SECONDS * 1000))
    }

    pub(crate) fn seconds(self) -> u32 {
        (self.0 / 1000) as u32
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Stored {
    pub(crate) digest: Digest,
    /// Empty for a record in no set.
    pub(crate) set: Arc<str>,
    /// The type byte and the bytes.
    pub(crate) key: Option<Vec<u8>>,
    pub(crate) generation: u16,
    /// Zero means never.
    pub(crate) void_time: u32,
    pub(crate) updated: Time,
    pub(crate) bins: Bins,
    /// The header and fields of a query's reply, made once by `seal`.
    head: Vec<u8>,
}

/// Which bins a query returns.
#[derive(Debug)]
pub(crate) enum Projection {
    All,
    Nothing,
    Named(Vec<BinName>),
}

impl Stored {
    pub(crate) fn new(digest: Digest, set: &str) -> Self {
        Stored { digest, set: set.into(), ..Stored::default() }
    }

    pub(crate) fn is_live(&self, now: Time) -> bool {
        self.void_time == 0 || self.void_time >= now.seconds()
    }

    /// Roughly the space that the server would give the record.
    pub(crate) fn size(&self) -> usize {
        let key = self.key.as_ref().map_or(0, Vec::len);
        (35 + self.set.len() + key + self.bins.encoded().len()).next_multiple_of(16)
    }

    pub(crate) fn header(&self) -> Header {
        Header { generation: self.generation.into(), ttl: self.void_time, ..Header::default() }
    }

    pub(crate) fn seal(mut self, namespace: &str) -> Arc<Self> {
        let mut fields =
            vec![(field::NAMESPACE, namespace.as_bytes()), (field::DIGEST, self.digest.as_slice())];
        if !self.set.is_empty() {
            fields.push((field::SET, self.set.as_bytes()));
        }
        if let Some(key) = &self.key {
            fields.push((field::KEY, key));
        }
        let mut head = Vec::with_capacity(96);
        Message { header: self.header(), fields, ops: Vec::new() }.write(&mut head);
        self.head = head;
        Arc::new(self)
    }

    /// Appends the record to a query's reply, unless it has none of the named bins.
    pub(crate) fn write(
        &self,
        projection: &Projection,
        index_value: Option<i64>,
        out: &mut Vec<u8>,
    ) {
        let start = out.len();
        out.extend_from_slice(&self.head);
        if let Some(value) = index_value {
            out[start + HEADER_BYTES - 3] += 1;
            wire::write_field(field::INDEX_VALUES, &value.to_le_bytes(), out);
        }
        let mut count = 0;
        match projection {
            Projection::Nothing => out[start + 1] = flag::NO_BINS as u8,
            Projection::All => {
                out.extend_from_slice(self.bins.encoded());
                count = self.bins.count();
            }
            Projection::Named(names) => {
                for name in names {
                    if let Some(bin) = self.bins.encoded_bin(*name) {
                        out.extend_from_slice(bin);
                        count += 1;
                    }
                }
                if count == 0 {
                    return out.truncate(start);
                }
            }
        }
        let counted = &mut out[start + HEADER_BYTES - 2..];
        [counted[0], counted[1]] = (count as u16).to_be_bytes();
    }
}

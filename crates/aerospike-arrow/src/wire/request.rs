//! Encodes requests.

use std::time::Duration;

use bytes::BufMut;

use super::{FRAME_HEADER, MESSAGE_FRAME, MESSAGE_HEADER, VERSION, field, flag, op};
use crate::value::particle;
use crate::{Digest, SetName};

/// The header of a frame with a body of `length` bytes.
pub(crate) fn frame_header(kind: u8, length: usize) -> [u8; FRAME_HEADER] {
    let mut header = (length as u64).to_be_bytes();
    header[..2].copy_from_slice(&[VERSION, kind]);
    header
}

/// Appends a field, as messages and logins both lay it out.
pub(crate) fn put_field(bytes: &mut Vec<u8>, kind: u8, data: &[u8]) {
    bytes.put_u32(data.len() as u32 + 1);
    bytes.push(kind);
    bytes.extend_from_slice(data);
}

/// Appends an operation up to its value, and gives where it starts.
#[inline]
pub(crate) fn start_op(bytes: &mut Vec<u8>, op: u8, bin: &str) -> usize {
    let start = bytes.len();
    bytes.extend_from_slice(&[0, 0, 0, 0, op, 0, 0, bin.len() as u8]);
    bytes.extend_from_slice(bin.as_bytes());
    start
}

/// Completes the operation at `start`, whose value has been appended.
#[inline]
pub(crate) fn finish_op(bytes: &mut [u8], start: usize, particle: u8) {
    let op = &mut bytes[start..];
    let length = op.len() as u32 - 4;
    op[..4].copy_from_slice(&length.to_be_bytes());
    op[5] = particle;
}

/// The fields and then the operations of a message or a batch row, with their counts.
#[derive(Debug, Clone, Default)]
pub(crate) struct Body {
    fields: u16,
    ops: u16,
    bytes: Vec<u8>,
}

impl Body {
    /// A body that starts by naming a set.
    pub(crate) fn of_set(set: &SetName) -> Self {
        let mut body = Self::default();
        body.field(field::NAMESPACE, set.namespace.as_bytes());
        if let Some(name) = &set.set {
            body.field(field::SET, name.as_bytes());
        }
        body
    }

    pub(crate) fn field(&mut self, kind: u8, data: &[u8]) {
        debug_assert_eq!(self.ops, 0, "fields come before operations");
        self.fields += 1;
        put_field(&mut self.bytes, kind, data);
    }

    pub(crate) fn op(&mut self, op: u8, bin: &str, particle: u8, value: &[u8]) {
        self.ops += 1;
        let start = start_op(&mut self.bytes, op, bin);
        self.bytes.extend_from_slice(value);
        finish_op(&mut self.bytes, start, particle);
    }

    pub(crate) fn read_bins(&mut self, bins: &[String]) {
        for bin in bins {
            self.op(op::READ, bin, particle::NIL, &[]);
        }
    }

    /// A whole frame. The server's own default applies if `timeout` is zero.
    pub(crate) fn message(&self, flags: u32, timeout: Duration) -> Vec<u8> {
        let mut frame = message_header(flags, timeout);
        self.append_to(&mut frame);
        seal(&mut frame);
        frame
    }

    pub(crate) fn append_to(&self, bytes: &mut Vec<u8>) {
        bytes.put_u16(self.fields);
        bytes.put_u16(self.ops);
        bytes.extend_from_slice(&self.bytes);
    }
}

/// A frame up to its counts of fields and operations.
fn message_header(flags: u32, timeout: Duration) -> Vec<u8> {
    let mut frame = vec![0; FRAME_HEADER];
    frame.put_u32((MESSAGE_HEADER as u32) << 24 | flags);
    frame.put_bytes(0, 10);
    frame.put_u32(timeout.as_millis().try_into().unwrap_or(u32::MAX));
    frame
}

fn seal(frame: &mut [u8]) {
    let header = frame_header(MESSAGE_FRAME, frame.len() - FRAME_HEADER);
    frame[..FRAME_HEADER].copy_from_slice(&header);
}

/// A request of many single-record rows, which the answers name by position.
#[derive(Debug)]
pub(crate) struct Batch {
    frame: Vec<u8>,
    /// Where the batch field starts.
    start: usize,
    rows: u32,
}

impl Batch {
    const INLINE_IN_MEMORY: u8 = 0x01;
    const ANSWER_EVERY_ROW: u8 = 0x04;
    const REPEAT_ROW: u8 = 0x01;
    const ROW_WITH_FLAGS_GENERATION_AND_TTL: u8 = 0x02 | 0x04 | 0x08;

    pub(crate) fn new(filter: Option<&[u8]>, timeout: Duration) -> Self {
        let mut frame = message_header(flag::BATCH, timeout);
        frame.put_u16(1 + u16::from(filter.is_some()));
        frame.put_u16(0);
        if let Some(filter) = filter {
            put_field(&mut frame, field::FILTER, filter);
        }
        let start = frame.len();
        let options = Self::INLINE_IN_MEMORY | Self::ANSWER_EVERY_ROW;
        put_field(&mut frame, field::BATCH, &[0, 0, 0, 0, options]);
        Self { frame, start, rows: 0 }
    }

    /// Adds one read of the same kind for each digest.
    pub(crate) fn reads(&mut self, digests: &[Digest], flags: u32, body: &Body) {
        // As a read's TTL, this stops a namespace's read-touch policy from extending the record's life.
        const NO_TOUCH: u32 = u32::MAX;
        for (position, digest) in digests.iter().enumerate() {
            let frame = self.row();
            if position == 0 {
                put_row_header(frame, digest, flag::READ | flags, 0, NO_TOUCH);
                body.append_to(frame);
            } else {
                frame.extend_from_slice(digest);
                frame.push(Self::REPEAT_ROW);
            }
        }
    }

    pub(crate) fn reserve(&mut self, bytes: usize) {
        self.frame.reserve(bytes);
    }

    /// Starts a row, to which the caller appends the rest.
    pub(crate) fn row(&mut self) -> &mut Vec<u8> {
        self.frame.put_u32(self.rows);
        self.rows += 1;
        &mut self.frame
    }

    pub(crate) fn finish(mut self) -> Vec<u8> {
        let length = (self.frame.len() - self.start - 4) as u32;
        self.frame[self.start..][..4].copy_from_slice(&length.to_be_bytes());
        self.frame[self.start + 5..][..4].copy_from_slice(&self.rows.to_be_bytes());
        seal(&mut self.frame);
        self.frame
    }
}

/// Appends a batch row from its digest up to its counts of fields and operations.
pub(crate) fn put_row_header(
    bytes: &mut Vec<u8>,
    digest: &Digest,
    flags: u32,
    generation: u16,
    ttl: u32,
) {
    bytes.extend_from_slice(digest);
    bytes.put_u32(u32::from(Batch::ROW_WITH_FLAGS_GENERATION_AND_TTL) << 24 | flags);
    bytes.put_u16(generation);
    bytes.put_u32(ttl);
}

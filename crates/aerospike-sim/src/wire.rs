//! Frames and messages as they travel, in both directions. Public so that tests can send raw requests.

use std::io::{self, Read};

/// The hash of a set name and a key, which identifies a record within its namespace.
pub type Digest = [u8; 20];

/// The number of partitions in a namespace.
pub const PARTITIONS: u16 = 4096;

const VERSION: u8 = 2;
const MAX_FRAME_BYTES: u64 = 128 << 20;
pub(crate) const HEADER_BYTES: usize = 22;

/// Frame types.
pub mod frame {
    pub const INFO: u8 = 1;
    pub const SECURITY: u8 = 2;
    pub const MESSAGE: u8 = 3;
}

/// Bits of [`Header::flags`]: info1, info2 and info3, from the low byte up.
pub mod flag {
    pub const READ: u32 = 0x01;
    pub const ALL_BINS: u32 = 0x02;
    pub const SHORT_QUERY: u32 = 0x04;
    pub const BATCH: u32 = 0x08;
    pub const NO_BINS: u32 = 0x20;
    pub const WRITE: u32 = 0x01 << 8;
    pub const DELETE: u32 = 0x02 << 8;
    pub const GENERATION_EQUAL: u32 = 0x04 << 8;
    pub const GENERATION_GREATER: u32 = 0x08 << 8;
    pub const DURABLE_DELETE: u32 = 0x10 << 8;
    pub const CREATE_ONLY: u32 = 0x20 << 8;
    pub const RESPOND_ALL_OPS: u32 = 0x80 << 8;
    pub const LAST: u32 = 0x01 << 16;
    pub const PARTITION_DONE: u32 = 0x04 << 16;
    pub const UPDATE_ONLY: u32 = 0x08 << 16;
    pub const REPLACE: u32 = 0x10 << 16;
    pub const REPLACE_ONLY: u32 = 0x20 << 16;
}

/// Field types.
pub mod field {
    pub const NAMESPACE: u8 = 0;
    pub const SET: u8 = 1;
    pub const KEY: u8 = 2;
    pub const DIGEST: u8 = 4;
    pub const JOB_ID: u8 = 7;
    pub const SEND_TIMEOUT: u8 = 9;
    pub const RECORDS_PER_SECOND: u8 = 10;
    pub const PARTITIONS: u8 = 11;
    pub const RESUME_DIGESTS: u8 = 12;
    pub const MAX_RECORDS: u8 = 13;
    pub const INDEX_VALUES: u8 = 15;
    pub const INDEX_NAME: u8 = 21;
    pub const INDEX_RANGE: u8 = 22;
    pub const INDEX_CONTEXT: u8 = 23;
    pub const INDEX_EXPRESSION: u8 = 24;
    pub const INDEX_COLLECTION: u8 = 26;
    pub const BATCH: u8 = 41;
    pub const BATCH_WITH_SET: u8 = 42;
    pub const FILTER: u8 = 43;
}

/// Kinds of [`Op`].
pub mod op {
    pub const READ: u8 = 1;
    pub const WRITE: u8 = 2;
    pub const ADD: u8 = 5;
    pub const READ_EXPRESSION: u8 = 7;
    pub const WRITE_EXPRESSION: u8 = 8;
    pub const TOUCH: u8 = 11;
    pub const DELETE_ALL: u8 = 14;
}

/// The type byte of a value.
pub mod particle {
    pub const NIL: u8 = 0;
    pub const INTEGER: u8 = 1;
    pub const FLOAT: u8 = 2;
    pub const STRING: u8 = 3;
    pub const BLOB: u8 = 4;
    pub const BOOL: u8 = 17;
    pub const HLL: u8 = 18;
    pub const MAP: u8 = 19;
    pub const LIST: u8 = 20;
    pub const GEOJSON: u8 = 23;
}

/// The partition that holds a digest.
pub fn partition_of(digest: &Digest) -> u16 {
    u16::from_le_bytes([digest[0], digest[1]]) % PARTITIONS
}

/// Reads one frame, as its type and its body.
pub fn read_frame(input: &mut impl Read) -> io::Result<(u8, Vec<u8>)> {
    let mut header = [0; 8];
    input.read_exact(&mut header)?;
    let length = u64::from_be_bytes(header) & 0xffff_ffff_ffff;
    if header[0] != VERSION || length > MAX_FRAME_BYTES {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "not a frame"));
    }
    let mut body = vec![0; length as usize];
    input.read_exact(&mut body)?;
    Ok((header[1], body))
}

/// Puts a frame header before a body.
pub fn framed(kind: u8, body: &[u8]) -> Vec<u8> {
    let length = (body.len() as u64).to_be_bytes();
    [&[VERSION, kind], &length[2..], body].concat()
}

/// The fixed part of a message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    pub flags: u32,
    pub code: u8,
    pub generation: u32,
    /// A time to live in a request, and a void time in a reply.
    pub ttl: u32,
    /// Milliseconds in a request, and the row number in a batch reply.
    pub timeout: u32,
}

impl Header {
    pub(crate) fn write(&self, fields: usize, ops: usize, out: &mut Vec<u8>) {
        out.push(HEADER_BYTES as u8);
        out.extend_from_slice(&self.flags.to_le_bytes());
        out.push(self.code);
        for number in [self.generation, self.ttl, self.timeout] {
            out.extend_from_slice(&number.to_be_bytes());
        }
        write_counts(fields, ops, out);
    }
}

/// An operation in a request, or a bin in a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Op<'a> {
    pub kind: u8,
    pub particle: u8,
    pub name: &'a [u8],
    pub value: &'a [u8],
}

impl<'a> Op<'a> {
    /// A request for a bin, which is also how a reply shows one that is absent.
    pub fn read(name: &'a [u8]) -> Self {
        Op { kind: op::READ, particle: particle::NIL, name, value: &[] }
    }

    pub(crate) fn parse(input: &mut &'a [u8]) -> Option<Self> {
        let mut rest = take_sized(input)?;
        let [kind, particle, _flags, name_length] = take(&mut rest)?;
        let (name, value) = rest.split_at_checked(name_length.into())?;
        Some(Op { kind, particle, name, value })
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        let [a, b, c, d] = ((4 + self.name.len() + self.value.len()) as u32).to_be_bytes();
        out.extend_from_slice(&[a, b, c, d, self.kind, self.particle, 0, self.name.len() as u8]);
        out.extend_from_slice(self.name);
        out.extend_from_slice(self.value);
    }
}

/// A request or a reply, borrowing from its frame.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message<'a> {
    pub header: Header,
    pub fields: Vec<(u8, &'a [u8])>,
    pub ops: Vec<Op<'a>>,
}

impl<'a> Message<'a> {
    /// Takes one message off the front of `input`.
    pub fn parse(input: &mut &'a [u8]) -> Option<Self> {
        let [_size, info1, info2, info3, _info4, code] = take(input)?;
        let header = Header {
            flags: u32::from_le_bytes([info1, info2, info3, 0]),
            code,
            generation: u32::from_be_bytes(take(input)?),
            ttl: u32::from_be_bytes(take(input)?),
            timeout: u32::from_be_bytes(take(input)?),
        };
        Self::parse_body(header, input)
    }

    /// Reads what follows the header, which a batch row spells in its own way.
    pub(crate) fn parse_body(header: Header, input: &mut &'a [u8]) -> Option<Self> {
        let fields = u16::from_be_bytes(take(input)?);
        let ops = u16::from_be_bytes(take(input)?);
        let fields = (0..fields).map(|_| take_field(input)).collect::<Option<_>>()?;
        let ops = (0..ops).map(|_| Op::parse(input)).collect::<Option<_>>()?;
        Some(Message { header, fields, ops })
    }

    /// Appends the message to `out`.
    pub fn write(&self, out: &mut Vec<u8>) {
        self.header.write(self.fields.len(), self.ops.len(), out);
        self.write_contents(out);
    }

    /// Appends the message to `out` as a row of a batch request.
    pub fn write_row(&self, row: u32, digest: &Digest, out: &mut Vec<u8>) {
        use crate::command::batch::{HAS_FLAGS, HAS_GENERATION, HAS_TTL};
        out.extend_from_slice(&row.to_be_bytes());
        out.extend_from_slice(digest);
        out.push(HAS_FLAGS | HAS_GENERATION | HAS_TTL);
        out.extend_from_slice(&self.header.flags.to_le_bytes()[..3]);
        out.extend_from_slice(&(self.header.generation as u16).to_be_bytes());
        out.extend_from_slice(&self.header.ttl.to_be_bytes());
        write_counts(self.fields.len(), self.ops.len(), out);
        self.write_contents(out);
    }

    fn write_contents(&self, out: &mut Vec<u8>) {
        for (kind, data) in &self.fields {
            write_field(*kind, data, out);
        }
        for op in &self.ops {
            op.write(out);
        }
    }

    /// Whether any of these flags is set.
    pub fn has(&self, flags: u32) -> bool {
        self.header.flags & flags != 0
    }

    /// The first field of a type.
    pub fn field(&self, kind: u8) -> Option<&'a [u8]> {
        self.fields.iter().find(|field| field.0 == kind).map(|field| field.1)
    }

    /// A field that holds a name; empty if it is absent.
    pub(crate) fn name(&self, kind: u8) -> &'a str {
        self.field(kind).and_then(|name| str::from_utf8(name).ok()).unwrap_or_default()
    }
}

fn write_counts(fields: usize, ops: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(&(fields as u16).to_be_bytes());
    out.extend_from_slice(&(ops as u16).to_be_bytes());
}

pub(crate) fn write_field(kind: u8, data: &[u8], out: &mut Vec<u8>) {
    let [a, b, c, d] = (data.len() as u32 + 1).to_be_bytes();
    out.extend_from_slice(&[a, b, c, d, kind]);
    out.extend_from_slice(data);
}

pub(crate) fn take<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
    let (head, rest) = input.split_first_chunk()?;
    *input = rest;
    Some(*head)
}

/// Takes bytes that a 32-bit length precedes.
pub(crate) fn take_sized<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_be_bytes(take(input)?);
    input.split_off(..length as usize)
}

pub(crate) fn take_field<'a>(input: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    let (kind, data) = take_sized(input)?.split_first()?;
    Some((*kind, data))
}

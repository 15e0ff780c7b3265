//! The wire protocol: requests out, messages in.

pub(crate) mod bins;
pub(crate) mod code;
pub(crate) mod request;
pub(crate) mod response;

/// The bytes before a frame's body: version, type and a 48-bit length.
pub(crate) const FRAME_HEADER: usize = 8;
pub(crate) const MAX_FRAME: usize = 128 << 20;
pub(crate) const VERSION: u8 = 2;
pub(crate) const INFO_FRAME: u8 = 1;
pub(crate) const SECURITY_FRAME: u8 = 2;
pub(crate) const MESSAGE_FRAME: u8 = 3;
pub(crate) const MESSAGE_HEADER: usize = 22;

/// Expiry times count seconds from 2010, which is this Unix time.
pub(crate) const EPOCH: i64 = 1_262_304_000;

/// The three flag bytes of a message, as one number with the first byte highest.
pub(crate) mod flag {
    pub(crate) const READ: u32 = 0x01 << 16;
    pub(crate) const ALL_BINS: u32 = 0x02 << 16;
    pub(crate) const BATCH: u32 = 0x08 << 16;
    pub(crate) const NO_BINS: u32 = 0x20 << 16;
    pub(crate) const WRITE: u32 = 0x01 << 8;
    pub(crate) const DELETE: u32 = 0x02 << 8;
    pub(crate) const EXPECT_GENERATION: u32 = 0x04 << 8;
    pub(crate) const DURABLE_DELETE: u32 = 0x10 << 8;
    pub(crate) const CREATE_ONLY: u32 = 0x20 << 8;
    pub(crate) const RESPOND_ALL_OPS: u32 = 0x80 << 8;
    pub(crate) const LAST: u32 = 0x01;
    pub(crate) const PARTITION_DONE: u32 = 0x04;
    pub(crate) const UPDATE_ONLY: u32 = 0x08;
}

pub(crate) mod field {
    pub(crate) const NAMESPACE: u8 = 0;
    pub(crate) const SET: u8 = 1;
    pub(crate) const KEY: u8 = 2;
    pub(crate) const DIGEST: u8 = 4;
    pub(crate) const JOB_ID: u8 = 7;
    pub(crate) const RECORDS_PER_SECOND: u8 = 10;
    pub(crate) const PARTITIONS: u8 = 11;
    pub(crate) const RESUME_DIGESTS: u8 = 12;
    pub(crate) const MAX_RECORDS: u8 = 13;
    pub(crate) const INDEX_POSITIONS: u8 = 15;
    pub(crate) const INDEX_RANGE: u8 = 22;
    pub(crate) const INDEX_CONTEXT: u8 = 23;
    pub(crate) const INDEX_COLLECTION: u8 = 26;
    pub(crate) const BATCH: u8 = 41;
    pub(crate) const FILTER: u8 = 43;
}

pub(crate) mod op {
    pub(crate) const READ: u8 = 1;
    pub(crate) const WRITE: u8 = 2;
    pub(crate) const READ_EXPRESSION: u8 = 7;
    pub(crate) const TOUCH: u8 = 11;
}

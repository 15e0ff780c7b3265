//! How records are addressed: sets, keys, digests and partitions.

use std::fmt;

use ripemd::{Digest as _, Ripemd160};

use crate::value::particle;
use crate::{Error, Result};

/// The number of partitions in every namespace.
pub const PARTITIONS: u16 = 4096;

/// The hash of a set name and a key, which is a record's only address.
pub type Digest = [u8; 20];

/// A set within a namespace.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SetName {
    pub namespace: String,
    /// `None` stands for the records that are in no set.
    pub set: Option<String>,
}

impl SetName {
    /// A named set.
    pub fn new(namespace: impl Into<String>, set: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), set: Some(set.into()) }
    }

    /// The name as digests use it: empty for no set.
    pub fn name(&self) -> &str {
        self.set.as_deref().unwrap_or_default()
    }

    /// An empty name on the wire would mean every set.
    pub(crate) fn check(&self) -> Result<()> {
        match &self.set {
            Some(set) if set.is_empty() || set.len() > 63 || set.contains('\0') => {
                Err(Error::InvalidInput(format!(
                    "{set:?} cannot name a set: use 1 to 63 bytes, without NUL"
                )))
            }
            _ => Ok(()),
        }
    }
}

impl fmt::Display for SetName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.set {
            Some(set) => write!(f, "{}.{set}", self.namespace),
            None => write!(f, "{} (records in no set)", self.namespace),
        }
    }
}

/// A record's key. Integer 1 and string "1" are different records.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Key {
    Integer(i64),
    String(String),
    Blob(Vec<u8>),
}

/// A borrowed [`Key`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum KeyRef<'a> {
    Integer(i64),
    String(&'a str),
    Blob(&'a [u8]),
}

impl Key {
    /// Borrows the key.
    pub fn as_ref(&self) -> KeyRef<'_> {
        match self {
            Self::Integer(key) => KeyRef::Integer(*key),
            Self::String(key) => KeyRef::String(key),
            Self::Blob(key) => KeyRef::Blob(key),
        }
    }
}

/// The digest of `key` in `set`, which is empty for a record in no set.
pub fn digest(set: &str, key: KeyRef<'_>) -> Digest {
    match key {
        KeyRef::Integer(key) => digest_of_particle(set, particle::INTEGER, &key.to_be_bytes()),
        KeyRef::String(key) => digest_of_particle(set, particle::STRING, key.as_bytes()),
        KeyRef::Blob(key) => digest_of_particle(set, particle::BLOB, key),
    }
}

pub(crate) fn digest_of_particle(set: &str, particle: u8, key: &[u8]) -> Digest {
    let hasher = Ripemd160::new().chain_update(set).chain_update([particle]);
    hasher.chain_update(key).finalize().into()
}

/// The partition that holds the record with this digest.
#[inline]
pub fn partition_of(digest: &Digest) -> u16 {
    u16::from_le_bytes([digest[0], digest[1]]) % PARTITIONS
}

//! A record to load, built without a client.

use ripemd::{Digest as _, Ripemd160};

use crate::Value;
use crate::wire::Digest;

/// A record for [`Simulator::load`](crate::Simulator::load).
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub key: Value,
    pub store_key: bool,
    /// Seconds to live; 0 takes the namespace's default.
    pub ttl: u32,
    pub bins: Vec<(String, Value)>,
}

impl Record {
    /// A record with this integer, string or blob key, which is stored.
    pub fn new(key: impl Into<Value>) -> Self {
        Record { key: key.into(), store_key: true, ttl: 0, bins: Vec::new() }
    }

    /// Adds a bin, unless the value is nil.
    pub fn bin(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        let value = value.into();
        if !matches!(value, Value::Nil) {
            self.bins.push((name.into(), value));
        }
        self
    }

    /// Makes the record expire.
    pub fn ttl(self, seconds: u32) -> Self {
        Record { ttl: seconds, ..self }
    }

    /// Keeps only the key's digest, as clients do by default.
    pub fn without_stored_key(self) -> Self {
        Record { store_key: false, ..self }
    }

    /// The key's type byte and bytes.
    pub fn key_field(&self) -> Vec<u8> {
        [&[self.key.particle()], self.key.to_bytes().as_slice()].concat()
    }

    /// The record's digest in a set.
    pub fn digest(&self, set: &str) -> Digest {
        Ripemd160::digest([set.as_bytes(), &self.key_field()].concat()).into()
    }
}

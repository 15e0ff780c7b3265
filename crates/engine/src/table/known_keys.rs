//! Keys that a statement names, so that records which do not store their key still show it.

use std::sync::Arc;

use aerospike_arrow::{Digest, Key, KeyRef};
use arrow::array::{ArrayRef, AsArray, BinaryArray, Int64Array, LargeStringArray, StringArray};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{cast, is_null};
use arrow::datatypes::DataType;
use datafusion::common::Result;
use foldhash::HashMap;
use parking_lot::RwLock;

/// Filled while the statement is planned, and read while it runs.
#[derive(Debug, Default)]
pub(crate) struct KnownKeys(RwLock<HashMap<Digest, Key>>);

impl KnownKeys {
    pub(crate) fn insert(&self, digest: Digest, key: KeyRef<'_>) {
        let key = match key {
            KeyRef::Integer(value) => Key::Integer(value),
            KeyRef::String(text) => Key::String(text.to_owned()),
            KeyRef::Blob(bytes) => Key::Blob(bytes.to_vec()),
        };
        self.0.write().insert(digest, key);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.read().is_empty()
    }

    pub(super) fn covers(&self, digests: &[Digest]) -> bool {
        let known = self.0.read();
        digests.iter().all(|digest| known.contains_key(digest))
    }

    /// `stored`, with each NULL replaced by the key that the digest beside it is known to have.
    pub(super) fn fill(&self, stored: &ArrayRef, digests: &ArrayRef) -> Result<ArrayRef> {
        if stored.null_count() == 0 {
            return Ok(Arc::clone(stored));
        }
        let known = self.0.read();
        let keys = digests.as_binary::<i32>().iter().map(|digest| known.get(digest?));
        let shown: ArrayRef = match stored.data_type() {
            DataType::Utf8 => Arc::new(StringArray::from_iter(keys.map(|key| match key? {
                Key::String(text) => Some(text),
                _ => None,
            }))),
            DataType::Binary => Arc::new(BinaryArray::from_iter(keys.map(|key| match key? {
                Key::Blob(bytes) => Some(bytes),
                _ => None,
            }))),
            DataType::LargeUtf8 => {
                Arc::new(LargeStringArray::from_iter(keys.map(|key| key.map(as_json))))
            }
            integer => {
                let keys = keys.map(|key| match key? {
                    Key::Integer(value) => Some(*value),
                    _ => None,
                });
                cast(&Int64Array::from_iter(keys), integer)?
            }
        };
        Ok(zip(&is_null(stored)?, &shown, stored)?)
    }
}

fn as_json(key: &Key) -> String {
    use base64::prelude::*;
    match key {
        Key::Integer(value) => value.to_string(),
        Key::String(text) => serde_json::Value::from(text.as_str()).to_string(),
        Key::Blob(bytes) => format!("\"{}\"", BASE64_STANDARD.encode(bytes)),
    }
}

//! Secondary indexes: what they cover, and their entries.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::Value;
use crate::bins::BinName;
use crate::collection::Context;
use crate::expression::Expression;
use crate::store::{Position, Tree};
use crate::stored::{Stored, Time};
use crate::value::msgpack;

/// Longer strings and blobs are left out of an index.
pub(crate) const MAX_VALUE_BYTES: usize = 2048;

/// The names of the collection types, by their number on the wire.
pub(crate) const COLLECTIONS: [&str; 4] = ["default", "list", "mapkeys", "mapvalues"];

/// What an index covers. Empty parts are absent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Definition {
    pub(crate) set: String,
    pub(crate) bin: String,
    pub(crate) particle: u8,
    pub(crate) collection: u8,
    pub(crate) context: Vec<u8>,
    pub(crate) expression: Vec<u8>,
}

#[derive(Debug)]
enum Source {
    Bin(BinName, Context),
    Expression(Expression),
}

#[derive(Debug)]
pub(crate) struct Index {
    /// Tells an index from a later one of the same name.
    pub(crate) id: u64,
    pub(crate) name: String,
    pub(crate) definition: Definition,
    pub(crate) building: bool,
    pub(crate) entries: Tree,
    /// Counted once, when the index is built; the server recounts only hourly.
    pub(crate) built_with: Cardinality,
    source: Source,
}

#[derive(Debug, Default)]
pub(crate) struct Cardinality {
    pub(crate) entries: usize,
    pub(crate) values: usize,
}

impl Index {
    /// Indexes `records`; `None` if the definition is malformed.
    pub(crate) fn build(name: &str, definition: Definition, records: &Tree) -> Option<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let source = if definition.expression.is_empty() {
            let context = match definition.context.as_slice() {
                [] => Context::default(),
                packed => Context::parse(&msgpack::parse(packed)?)?,
            };
            Source::Bin(BinName::new(definition.bin.as_bytes())?, context)
        } else {
            Source::Expression(Expression::compile(&msgpack::parse(&definition.expression)?)?)
        };
        let mut index = Index {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            name: name.to_owned(),
            definition,
            building: false,
            entries: Tree::new(),
            built_with: Cardinality::default(),
            source,
        };
        for record in records.values() {
            index.insert(record);
        }
        let values: HashSet<i64> = index.entries.keys().map(|position| position.1).collect();
        index.built_with = Cardinality { entries: index.entries.len(), values: values.len() };
        Some(index)
    }

    pub(crate) fn insert(&mut self, record: &Arc<Stored>) {
        for position in self.positions(record) {
            self.entries.insert(position, Arc::clone(record));
        }
    }

    pub(crate) fn remove(&mut self, record: &Stored) {
        for position in self.positions(record) {
            self.entries.remove(&position);
        }
    }

    pub(crate) fn context(&self) -> Option<&Context> {
        match &self.source {
            Source::Bin(_, context) if !self.definition.context.is_empty() => Some(context),
            _ => None,
        }
    }

    fn positions(&self, record: &Stored) -> Vec<Position> {
        if !self.definition.set.is_empty() && self.definition.set != *record.set {
            return Vec::new();
        }
        let value = match &self.source {
            Source::Bin(name, context) => {
                record.bins.value(*name).and_then(|bin| context.descend(bin))
            }
            Source::Expression(expression) => expression.evaluate(record, Time::now()),
        };
        let members: Vec<&Value> = match (self.definition.collection, &value) {
            (0, Some(value)) => vec![value],
            (1, Some(Value::List { items, .. })) => items.iter().collect(),
            (2, Some(Value::Map { entries, .. })) => entries.iter().map(|entry| &entry.0).collect(),
            (3, Some(Value::Map { entries, .. })) => entries.iter().map(|entry| &entry.1).collect(),
            _ => Vec::new(),
        };
        members
            .into_iter()
            .filter(|member| member.particle() == self.definition.particle)
            .filter_map(|member| match member {
                Value::String(bytes) | Value::Blob(bytes) => {
                    (bytes.len() <= MAX_VALUE_BYTES).then(|| hash(bytes))
                }
                other => other.as_integer(),
            })
            .map(|value| Position::indexed(value, &record.digest))
            .collect()
    }
}

/// The number under which a string or a blob is indexed.
pub(crate) fn hash(bytes: &[u8]) -> i64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(bytes) as i64
}

//! One namespace's records, sets and indexes, in the order that queries walk them.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::code::{self, Code, require};
use crate::config::Namespace;
use crate::index::Index;
use crate::stored::{Stored, Time};
use crate::wire::{Digest, partition_of};

const MAX_SETS: usize = 4095;
const MAX_RECORD_BYTES: usize = 1 << 20;
const MAX_TTL: u32 = 3650 * 24 * 3600;
const TTL_NEVER: u32 = u32::MAX;
const TTL_UNCHANGED: u32 = u32::MAX - 1;
pub(crate) const MAX_NAME_BYTES: usize = 63;

/// A place in a query's walk: the partition, the indexed value (0 for a scan), and the digest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position(pub(crate) u16, pub(crate) i64, pub(crate) Digest);

impl Position {
    /// A scan meets a partition's digests in descending order.
    pub(crate) fn scanned(digest: &Digest) -> Self {
        Position(partition_of(digest), 0, digest.map(|byte| !byte))
    }

    pub(crate) fn indexed(value: i64, digest: &Digest) -> Self {
        Position(partition_of(digest), value, *digest)
    }
}

pub(crate) type Tree = BTreeMap<Position, Arc<Stored>>;

#[derive(Debug, Default)]
pub(crate) struct Set {
    pub(crate) records: Tree,
    pub(crate) bytes: usize,
    /// Only reported: every set has a tree of its own here.
    pub(crate) index_enabled: bool,
    pub(crate) truncated: Time,
}

#[derive(Debug)]
pub(crate) struct Store {
    pub(crate) settings: Namespace,
    pub(crate) records: Tree,
    /// A name is never freed. Records in no set are under the empty name.
    pub(crate) sets: BTreeMap<Arc<str>, Set>,
    pub(crate) indexes: Vec<Index>,
}

impl Store {
    pub(crate) fn new(settings: Namespace) -> Self {
        let sets = BTreeMap::from([("".into(), Set::default())]);
        Store { settings, records: Tree::new(), sets, indexes: Vec::new() }
    }

    pub(crate) fn get(&self, digest: &Digest, now: Time) -> Option<&Arc<Stored>> {
        self.records.get(&Position::scanned(digest)).filter(|record| record.is_live(now))
    }

    /// Finds a set, creating it if it is new.
    pub(crate) fn set(&mut self, name: &str) -> Result<&mut Set, Code> {
        if !self.sets.contains_key(name) {
            let valid = name.len() <= MAX_NAME_BYTES && !name.contains([':', ';', '\0']);
            require(valid && self.sets.len() <= MAX_SETS, code::PARAMETER)?;
            self.sets.insert(name.into(), Set::default());
        }
        self.sets.get_mut(name).ok_or(code::PARAMETER)
    }

    /// Applies a write's time to live, and counts the write in the generation.
    pub(crate) fn advance(&self, record: &mut Stored, ttl: u32, now: Time) -> Result<(), Code> {
        let is_new = record.generation == 0;
        let ttl = match ttl {
            0 => self.settings.default_ttl,
            TTL_UNCHANGED if is_new => self.settings.default_ttl,
            other => other,
        };
        match ttl {
            TTL_UNCHANGED => {}
            0 | TTL_NEVER => record.void_time = 0,
            seconds => {
                require(seconds <= MAX_TTL, code::PARAMETER)?;
                require(self.settings.nsup, code::FORBIDDEN)?;
                record.void_time = now.seconds() + seconds;
            }
        }
        record.generation = record.generation.checked_add(1).unwrap_or(1);
        record.updated = now;
        Ok(())
    }

    pub(crate) fn put(&mut self, record: Stored) -> Result<(), Code> {
        let size = record.size();
        require(size <= MAX_RECORD_BYTES, code::RECORD_TOO_BIG)?;
        self.set(&record.set)?;
        let position = Position::scanned(&record.digest);
        let record = record.seal(&self.settings.name);
        if let Some(old) = self.records.insert(position, Arc::clone(&record)) {
            self.unlink(&old, &position);
        }
        for index in &mut self.indexes {
            index.insert(&record);
        }
        let set = self.set(&record.set)?;
        set.bytes += size;
        set.records.insert(position, record);
        Ok(())
    }

    pub(crate) fn remove(&mut self, digest: &Digest) {
        let position = Position::scanned(digest);
        if let Some(old) = self.records.remove(&position) {
            self.unlink(&old, &position);
        }
    }

    fn unlink(&mut self, old: &Stored, position: &Position) {
        for index in &mut self.indexes {
            index.remove(old);
        }
        if let Some(set) = self.sets.get_mut(&old.set) {
            set.bytes -= old.size();
            set.records.remove(position);
        }
    }

    /// The records of a set, or of the whole namespace if the name is empty.
    pub(crate) fn tree(&self, set: &str) -> Option<&Tree> {
        if set.is_empty() {
            Some(&self.records)
        } else {
            self.sets.get(set).map(|set| &set.records)
        }
    }

    /// Removes records written strictly before a time, so one of the same millisecond survives.
    pub(crate) fn truncate(&mut self, set: &str, before: Time) {
        let records = self.tree(set).into_iter().flat_map(Tree::values);
        let doomed: Vec<Digest> =
            records.filter(|record| record.updated < before).map(|record| record.digest).collect();
        for digest in &doomed {
            self.remove(digest);
        }
        if let Some(set) = self.sets.get_mut(set) {
            set.truncated = before;
        }
    }

    pub(crate) fn index(&self, name: &str) -> Option<&Index> {
        self.indexes.iter().find(|index| index.name == name)
    }
}

//! The names of exported files, which let a table be replaced where it lies.
//!
//! CREATE TABLE AS starts a lineage, and each replacement adds a generation to it. A file's name
//! holds its generation, so old and new files can share a folder while the definition is swapped.
//! An empty marker file stands for each generation, and is deleted before the generation's files:
//! a reader that finds its marker after listing has therefore seen them all.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::layout::Format;

const FILE_PREFIX: &str = "aeroflight-";
const MARKER_PREFIX: &str = "_aeroflight-";

/// Within a lineage, later generations sort later.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Generation {
    lineage: u32,
    number: u32,
    /// Tells apart two replacements that began at once.
    nonce: u32,
}

impl Generation {
    pub(crate) fn first() -> Self {
        Self { lineage: rand::random(), number: 1, nonce: rand::random() }
    }

    pub(crate) fn next(self) -> Self {
        Self { number: self.number.saturating_add(1), nonce: rand::random(), ..self }
    }

    pub(crate) fn is_first(self) -> bool {
        self.number == 1
    }

    pub(crate) fn is_related_to(self, other: Self) -> bool {
        self.lineage == other.lineage
    }

    pub(crate) fn precedes(self, other: Self) -> bool {
        self.is_related_to(other) && self.number < other.number
    }

    pub(crate) fn marker(self) -> String {
        format!("{MARKER_PREFIX}{self}")
    }

    pub(crate) fn of_marker(path: &str) -> Option<Self> {
        Self::parse(path.strip_prefix(MARKER_PREFIX)?)
    }

    pub(crate) fn of_file(path: &str) -> Option<Self> {
        Self::parse(after_prefix(path)?.split_once('_')?.0)
    }

    fn parse(text: &str) -> Option<Self> {
        let [lineage, number, nonce] = text.split('-').collect::<Vec<_>>()[..] else {
            return None;
        };
        let hex = |text| u32::from_str_radix(text, 16).ok();
        Some(Self { lineage: hex(lineage)?, number: number.parse().ok()?, nonce: hex(nonce)? })
    }
}

impl fmt::Display for Generation {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:08x}-{}-{:08x}", self.lineage, self.number, self.nonce)
    }
}

/// A name that no other file has.
pub(crate) fn file_name(generation: Option<Generation>, format: Format) -> String {
    let generation = generation.map(|generation| format!("{generation}_")).unwrap_or_default();
    format!(
        "{FILE_PREFIX}{generation}{:016x}.{}",
        rand::random::<u64>(),
        format.name().to_lowercase()
    )
}

/// Whether a file was written by an export.
pub(crate) fn is_exported(path: &str) -> bool {
    let unique = after_prefix(path).and_then(|name| name.rsplit('_').next()?.split('.').next());
    unique.is_some_and(|unique| unique.len() == 16 && u64::from_str_radix(unique, 16).is_ok())
}

fn after_prefix(path: &str) -> Option<&str> {
    path.rsplit('/').next()?.strip_prefix(FILE_PREFIX)
}

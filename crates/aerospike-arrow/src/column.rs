//! Columns: which part of a record each one shows, and as what type.

use arrow::datatypes::{DataType, Field, TimeUnit};
use serde::{Deserialize, Serialize};

/// The type of json columns, at any depth. Its text is JSON.
pub const JSON: DataType = DataType::LargeUtf8;

/// The longest bin name that the server stores, in bytes.
pub const MAX_BIN_NAME: usize = 15;

/// The bin that keeps a record alive when all its columns are NULL. No read shows it.
pub const MARKER_BIN: &str = "__row";

/// One column of a read or a write.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Column {
    pub name: String,
    /// A struct may list only some of a map's keys: the others are skipped undecoded.
    pub data_type: DataType,
    pub source: Source,
}

impl Column {
    /// A column over the bin of the same name.
    pub fn bin(name: impl Into<String>, data_type: DataType) -> Self {
        let name = name.into();
        let source = Source::Bin { name: name.clone(), format: TimeFormat::default() };
        Self::new(name, data_type, source)
    }

    /// A column over any source.
    pub fn new(name: impl Into<String>, data_type: DataType, source: Source) -> Self {
        Self { name: name.into(), data_type, source }
    }

    /// The column's field in a batch.
    pub fn field(&self) -> Field {
        Field::new(&self.name, self.data_type.clone(), true)
    }

    /// The bin that the column reads, unless no record can show one by that name.
    pub(crate) fn bin_name(&self) -> Option<&str> {
        match &self.source {
            Source::Bin { name, .. } | Source::RawBin { name } => {
                Some(name.as_str()).filter(|name| is_bin_name(name))
            }
            _ => None,
        }
    }

    pub(crate) fn time_format(&self) -> TimeFormat {
        match self.source {
            Source::Bin { format, .. } => format,
            _ => TimeFormat::EpochMillis,
        }
    }
}

/// Whether a user's bin can have this name.
pub(crate) fn is_bin_name(name: &str) -> bool {
    name.len() <= MAX_BIN_NAME && !name.contains('\0') && name != MARKER_BIN
}

/// The part of a record that a column shows.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Source {
    /// A bin. The format applies to dates and timestamps at any depth.
    Bin { name: String, format: TimeFormat },
    /// The stored key, or NULL.
    Key,
    /// The digest, as Binary.
    Digest,
    /// The count of writes, as Int64.
    Generation,
    /// Seconds left at the read's `now`, as Int64; -1 for never.
    Ttl,
    /// When the record expires, as a timestamp; NULL for never.
    Expiry,
    /// When the record was last written. The server never sends it, so only filters can use it.
    LastUpdate,
    /// All bins, as one json object.
    Record,
    /// A bin's particle type and stored bytes, as Binary, for copying the value unchanged.
    RawBin { name: String },
}

/// How dates and timestamps are stored.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimeFormat {
    #[default]
    EpochMillis,
    EpochSeconds,
    EpochMicros,
    EpochNanos,
    EpochDays,
    Iso8601,
}

pub(crate) const NANOS_PER_SECOND: i64 = 1_000_000_000;
/// Nanoseconds in one unit of a date.
pub const NANOS_PER_DAY: i64 = 86_400 * NANOS_PER_SECOND;

impl TimeFormat {
    /// Nanoseconds in one stored unit; `None` for text.
    pub fn tick(self) -> Option<i64> {
        match self {
            Self::EpochDays => Some(NANOS_PER_DAY),
            Self::EpochSeconds => Some(tick_of(TimeUnit::Second)),
            Self::EpochMillis => Some(tick_of(TimeUnit::Millisecond)),
            Self::EpochMicros => Some(tick_of(TimeUnit::Microsecond)),
            Self::EpochNanos => Some(1),
            Self::Iso8601 => None,
        }
    }
}

/// Nanoseconds in one unit.
pub fn tick_of(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => NANOS_PER_SECOND,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}

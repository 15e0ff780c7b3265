//! Equality, order and hashing of values.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use itertools::Itertools;

use super::Datum;

impl Datum<'_> {
    /// SQL's `=`: unknown if it turns on a NULL, at any depth, and false for NaN.
    pub(crate) fn sql_equals(&self, other: &Self) -> Option<bool> {
        match (self, other) {
            (Self::Null, _) | (_, Self::Null) => None,
            (Self::Double(left), Self::Double(right)) => Some(left == right),
            (Self::List(left), Self::List(right)) if left.len() == right.len() => {
                all(left.iter().zip(right).map(|(left, right)| left.sql_equals(right)))
            }
            (Self::Map(left), Self::Map(right)) if left.len() == right.len() => {
                let pairs = left.iter().sorted().zip(right.iter().sorted());
                all(pairs.map(|(left, right)| {
                    if left.0 == right.0 { left.1.sql_equals(&right.1) } else { Some(false) }
                }))
            }
            _ => Some(self == other),
        }
    }
}

fn all(verdicts: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let mut overall = Some(true);
    for verdict in verdicts {
        match verdict {
            Some(false) => return verdict,
            None => overall = None,
            Some(true) => {}
        }
    }
    overall
}

/// One zero and one NaN, which is above infinity.
fn canonical(value: f64) -> f64 {
    if value.is_nan() { f64::NAN } else { value + 0.0 }
}

impl Ord for Datum<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Null, _) | (_, Self::Null) => self.is_null().cmp(&other.is_null()),
            (Self::Boolean(left), Self::Boolean(right)) => left.cmp(right),
            (Self::Double(left), Self::Double(right)) => {
                canonical(*left).total_cmp(&canonical(*right))
            }
            (Self::Text(_) | Self::Bytes(_), _) => self.bytes().cmp(other.bytes()),
            (Self::List(left), Self::List(right)) => left.cmp(right),
            (Self::Map(left), Self::Map(right)) => left.iter().sorted().cmp(right.iter().sorted()),
            _ => self.wide().cmp(&other.wide()),
        }
    }
}

impl PartialOrd for Datum<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Datum<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Datum<'_> {}

impl Hash for Datum<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Boolean(value) => value.hash(state),
            Self::Double(value) => canonical(*value).to_bits().hash(state),
            Self::Text(_) | Self::Bytes(_) => self.bytes().hash(state),
            Self::List(items) => items.hash(state),
            Self::Map(entries) => entries.iter().sorted().for_each(|entry| entry.hash(state)),
            _ => self.wide().hash(state),
        }
    }
}

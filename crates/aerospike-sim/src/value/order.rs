//! The order of values inside lists and maps: by type first, then by content.

use std::cmp::Ordering;
use std::ops::ControlFlow::{self, Break, Continue};

use super::Value;

impl Value {
    pub(crate) fn compare(&self, other: &Value) -> Ordering {
        self.first_difference(other).break_value().unwrap_or(Ordering::Equal)
    }

    /// A wildcard settles the whole comparison as equal, whatever follows it.
    fn first_difference(&self, other: &Value) -> ControlFlow<Ordering> {
        match (self, other) {
            (Value::Wildcard, _) | (_, Value::Wildcard) => Break(Ordering::Equal),
            (Value::Bool(a), Value::Bool(b)) => settle(a.cmp(b)),
            (Value::Integer(a), Value::Integer(b)) => settle(a.cmp(b)),
            (Value::Unsigned(a), Value::Unsigned(b)) => settle(a.cmp(b)),
            // The server asks only "less?" and "greater?", so NaN equals every float.
            (Value::Float(a), Value::Float(b)) => {
                settle(a.partial_cmp(b).unwrap_or(Ordering::Equal))
            }
            (Value::String(a), Value::String(b))
            | (Value::Blob(a), Value::Blob(b))
            | (Value::GeoJson(a), Value::GeoJson(b)) => settle(a.cmp(b)),
            (Value::Particle(a_kind, a), Value::Particle(b_kind, b)) => {
                settle((a_kind, a).cmp(&(b_kind, b)))
            }
            (Value::List { items: a, .. }, Value::List { items: b, .. }) => {
                a.iter().zip(b).try_for_each(|(a, b)| a.first_difference(b))?;
                settle(a.len().cmp(&b.len()))
            }
            (Value::Map { entries: a, .. }, Value::Map { entries: b, .. }) => {
                settle(a.len().cmp(&b.len()))?;
                a.iter().zip(b).try_for_each(|(a, b)| {
                    a.0.first_difference(&b.0)?;
                    a.1.first_difference(&b.1)
                })
            }
            _ => settle(self.type_rank().cmp(&other.type_rank())),
        }
    }

    fn type_rank(&self) -> u8 {
        match self {
            Value::Nil => 0,
            Value::Bool(_) => 1,
            Value::Integer(_) => 2,
            Value::Unsigned(_) => 3,
            Value::String(_) => 4,
            Value::List { .. } => 5,
            Value::Map { .. } => 6,
            Value::Blob(_) => 7,
            Value::Particle(..) => 8,
            Value::Float(_) => 9,
            Value::GeoJson(_) => 10,
            Value::Wildcard | Value::Infinity => 11,
        }
    }

    pub(crate) fn holds_unordered_map(&self) -> bool {
        match self {
            Value::List { items, .. } => items.iter().any(Value::holds_unordered_map),
            Value::Map { entries, order } => {
                *order == 0 || entries.iter().any(|entry| entry.1.holds_unordered_map())
            }
            _ => false,
        }
    }
}

fn settle(ordering: Ordering) -> ControlFlow<Ordering> {
    if ordering.is_eq() { Continue(()) } else { Break(ordering) }
}

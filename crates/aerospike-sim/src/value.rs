//! The values that bins hold, and their form as particles.

pub(crate) mod msgpack;
mod order;

use crate::wire::particle;

/// A bin's value, or a part of one.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Nil,
    Bool(bool),
    Integer(i64),
    /// An integer above `i64::MAX`, which only a list or a map can hold.
    Unsigned(u64),
    Float(f64),
    /// The server does not check that a string is UTF-8.
    String(Vec<u8>),
    Blob(Vec<u8>),
    /// GeoJSON text.
    GeoJson(Vec<u8>),
    /// Any type byte with its bytes, which a direct load stores unchecked.
    Particle(u8, Vec<u8>),
    /// `order` holds the server's ordering flags: 0 is unordered, 1 ordered.
    List {
        items: Vec<Value>,
        order: u8,
    },
    /// `order` holds the server's ordering flags: 0 is unordered, 1 by key, 3 by key and value.
    Map {
        entries: Vec<(Value, Value)>,
        order: u8,
    },
    /// Equal to anything; only for comparisons.
    Wildcard,
    /// Above everything; only for comparisons.
    Infinity,
}

impl Value {
    /// An unordered list.
    pub fn list(items: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        Value::List { items: items.into_iter().map(Into::into).collect(), order: 0 }
    }

    /// An unordered map, which the server nevertheless stores in key order.
    pub fn map(entries: impl IntoIterator<Item = (impl Into<Value>, impl Into<Value>)>) -> Self {
        let mut entries: Vec<(Value, Value)> =
            entries.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        entries.sort_by(|a, b| a.0.compare(&b.0));
        Value::Map { entries, order: 0 }
    }

    /// A GeoJSON value.
    pub fn geojson(text: &str) -> Self {
        Value::GeoJson(text.into())
    }

    /// The value's type byte.
    pub fn particle(&self) -> u8 {
        match self {
            Value::Nil | Value::Wildcard | Value::Infinity => particle::NIL,
            Value::Bool(_) => particle::BOOL,
            Value::Integer(_) | Value::Unsigned(_) => particle::INTEGER,
            Value::Float(_) => particle::FLOAT,
            Value::String(_) => particle::STRING,
            Value::Blob(_) => particle::BLOB,
            Value::GeoJson(_) => particle::GEOJSON,
            Value::Particle(kind, _) => *kind,
            Value::List { .. } => particle::LIST,
            Value::Map { .. } => particle::MAP,
        }
    }

    /// The value's bytes when it is a whole bin.
    pub fn to_bytes(&self) -> Vec<u8> {
        match self {
            Value::Nil | Value::Wildcard | Value::Infinity => Vec::new(),
            Value::Bool(value) => vec![u8::from(*value)],
            Value::Integer(value) => value.to_be_bytes().to_vec(),
            Value::Unsigned(value) => value.to_be_bytes().to_vec(),
            Value::Float(value) => value.to_be_bytes().to_vec(),
            Value::String(bytes) | Value::Blob(bytes) | Value::Particle(_, bytes) => bytes.clone(),
            // A flag byte and a count of covering cells, which only a geospatial index needs.
            Value::GeoJson(text) => [&[0; 3], text.as_slice()].concat(),
            Value::List { .. } | Value::Map { .. } => self.to_msgpack(),
        }
    }

    /// Reads a whole bin; `None` if the bytes do not fit the type.
    pub fn from_bytes(kind: u8, bytes: &[u8]) -> Option<Self> {
        Some(match kind {
            particle::NIL => Value::Nil,
            particle::BOOL => match bytes {
                [0] => Value::Bool(false),
                [1] => Value::Bool(true),
                _ => return None,
            },
            particle::INTEGER => Value::Integer(i64::from_be_bytes(bytes.try_into().ok()?)),
            particle::FLOAT => Value::Float(f64::from_be_bytes(bytes.try_into().ok()?)),
            particle::GEOJSON => {
                let cells = u16::from_be_bytes([*bytes.get(1)?, *bytes.get(2)?]);
                Value::GeoJson(bytes.get(3 + 8 * usize::from(cells)..)?.to_vec())
            }
            particle::LIST | particle::MAP => Value::from_msgpack(&msgpack::parse(bytes)?)
                .filter(|value| value.particle() == kind)?,
            _ => Value::from_typed_bytes(kind, bytes),
        })
    }

    fn from_typed_bytes(kind: u8, bytes: &[u8]) -> Self {
        match kind {
            particle::STRING => Value::String(bytes.to_vec()),
            particle::BLOB => Value::Blob(bytes.to_vec()),
            particle::GEOJSON => Value::GeoJson(bytes.to_vec()),
            _ => Value::Particle(kind, bytes.to_vec()),
        }
    }

    pub(crate) fn as_integer(&self) -> Option<i64> {
        match self {
            Value::Integer(value) => Some(*value),
            Value::Unsigned(value) => Some(*value as i64),
            _ => None,
        }
    }

    /// Sorts unordered maps, as a write does; `None` if the server would refuse the value.
    pub(crate) fn normalize(&mut self) -> Option<()> {
        match self {
            Value::List { items, order } => {
                items.iter_mut().try_for_each(Value::normalize)?;
                (*order == 0 || items.is_sorted_by(|a, b| a.compare(b).is_le())).then_some(())?;
            }
            Value::Map { entries, order } => {
                for (key, value) in entries.iter_mut() {
                    matches!(key.particle(), particle::INTEGER | particle::STRING | particle::BLOB)
                        .then_some(())?;
                    value.normalize()?;
                }
                if *order == 0 {
                    entries.sort_by(|a, b| a.0.compare(&b.0));
                }
                entries.is_sorted_by(|a, b| a.0.compare(&b.0).is_lt()).then_some(())?;
            }
            Value::Wildcard | Value::Infinity => return None,
            _ => {}
        }
        Some(())
    }
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Value::$variant(value.into())
            }
        }
    )*};
}

value_from!(bool => Bool, i32 => Integer, i64 => Integer, f64 => Float, &str => String, String => String, Vec<u8> => Blob);

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Value::Nil, Into::into)
    }
}

impl From<serde_json::Value> for Value {
    fn from(json: serde_json::Value) -> Self {
        use serde_json::Value as Json;
        match json {
            Json::Null => Value::Nil,
            Json::Bool(value) => value.into(),
            Json::Number(number) => match (number.as_i64(), number.as_u64()) {
                (Some(value), _) => Value::Integer(value),
                (None, Some(value)) => Value::Unsigned(value),
                (None, None) => number.as_f64().into(),
            },
            Json::String(text) => text.into(),
            Json::Array(items) => Value::list(items),
            Json::Object(entries) => Value::map(entries),
        }
    }
}

//! Stored values, borrowed from the wire.

use std::fmt;

use crate::error::Malformed;
use crate::msgpack::Unpacker;
use crate::span::Span;

/// How deep lists and maps may nest, in a value or in a type.
pub const MAX_DEPTH: usize = 100;

/// The server's codes for the types of values.
pub(crate) mod particle {
    pub(crate) const NIL: u8 = 0;
    pub(crate) const INTEGER: u8 = 1;
    pub(crate) const FLOAT: u8 = 2;
    pub(crate) const STRING: u8 = 3;
    pub(crate) const BLOB: u8 = 4;
    pub(crate) const FIRST_LANGUAGE_BLOB: u8 = 7;
    pub(crate) const LAST_LANGUAGE_BLOB: u8 = 12;
    pub(crate) const BOOLEAN: u8 = 17;
    pub(crate) const HLL: u8 = 18;
    pub(crate) const MAP: u8 = 19;
    pub(crate) const LIST: u8 = 20;
    pub(crate) const GEOJSON: u8 = 23;
}

/// A scalar, or the head of a list or map whose contents follow in an [`Unpacker`].
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Value<'a> {
    Nil,
    Boolean(bool),
    Integer(i64),
    /// Above `i64::MAX`, which only msgpack can hold.
    Unsigned(u64),
    Float(f64),
    /// The server does not check that it is UTF-8.
    String(&'a [u8]),
    Blob(&'a [u8]),
    GeoJson(&'a [u8]),
    List(u32),
    Map(u32),
    Other(&'a [u8]),
}

impl<'a> Value<'a> {
    /// Reads a bin's value or a stored key, and gives the contents if it is a list or map.
    #[inline(always)]
    pub(crate) fn of_particle(
        particle: u8,
        span: Span<'a>,
    ) -> Result<(Self, Unpacker<'a>), Malformed> {
        let bytes = span.bytes();
        let word = || bytes.try_into().map_err(|_| Malformed::Particle);
        let value = match particle {
            particle::NIL => Self::Nil,
            particle::INTEGER => Self::Integer(i64::from_be_bytes(word()?)),
            particle::FLOAT => Self::Float(f64::from_be_bytes(word()?)),
            particle::BOOLEAN => match bytes {
                [byte] => Self::Boolean(*byte != 0),
                _ => return Err(Malformed::Particle),
            },
            particle::LIST | particle::MAP => {
                let mut contents = Unpacker::new(span);
                return match (particle, contents.next()?) {
                    (particle::LIST, head @ Self::List(_))
                    | (particle::MAP, head @ Self::Map(_)) => Ok((head, contents)),
                    _ => Err(Malformed::Marker),
                };
            }
            particle::GEOJSON => Self::GeoJson(geojson_text(bytes).ok_or(Malformed::Particle)?),
            _ => Self::of_bytes(particle, bytes),
        };
        Ok((value, Unpacker::new(Span::default())))
    }

    /// A value whose bytes need no parsing.
    #[inline]
    pub(crate) fn of_bytes(particle: u8, bytes: &'a [u8]) -> Self {
        match particle {
            particle::STRING => Self::String(bytes),
            particle::BLOB
            | particle::HLL
            | particle::FIRST_LANGUAGE_BLOB..=particle::LAST_LANGUAGE_BLOB => Self::Blob(bytes),
            particle::GEOJSON => Self::GeoJson(bytes),
            _ => Self::Other(bytes),
        }
    }

    pub(crate) fn kind(self) -> ValueKind {
        match self {
            Self::Nil => ValueKind::Nil,
            Self::Boolean(_) => ValueKind::Boolean,
            Self::Integer(value) if exact_double(value).is_some() => ValueKind::Integer,
            Self::Integer(_) => ValueKind::LargeInteger,
            Self::Float(_) => ValueKind::Float,
            Self::String(_) => ValueKind::String,
            Self::Blob(_) => ValueKind::Blob,
            Self::GeoJson(_) => ValueKind::GeoJson,
            Self::List(_) => ValueKind::List,
            Self::Map(_) => ValueKind::Map,
            Self::Unsigned(_) => ValueKind::Unsigned,
            Self::Other(_) => ValueKind::Other,
        }
    }
}

/// The text follows a flag byte and a counted array of 8-byte cells.
fn geojson_text(bytes: &[u8]) -> Option<&[u8]> {
    let ([_, high, low], rest) = bytes.split_first_chunk()?;
    rest.get(8 * usize::from(u16::from_be_bytes([*high, *low]))..)
}

/// The double that equals `value`, if there is one.
#[inline]
pub(crate) fn exact_double(value: i64) -> Option<f64> {
    let double = value as f64;
    // The cast back saturates, so it would take 2^63 for `i64::MAX`.
    (double as i64 == value && value != i64::MAX).then_some(double)
}

/// The type of a stored value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum ValueKind {
    /// A nil inside a list or map.
    Nil,
    Boolean,
    Integer,
    /// An integer that no double equals, so it cannot share a column with floats.
    LargeInteger,
    /// An integer of 2^63 or more, inside a list or map.
    Unsigned,
    Float,
    String,
    /// A blob, a language's serialised object or a HyperLogLog.
    Blob,
    GeoJson,
    List,
    Map,
    /// A type that this crate does not know.
    Other,
}

impl fmt::Display for ValueKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Nil => "nil",
            Self::Boolean => "boolean",
            Self::Integer | Self::LargeInteger => "integer",
            Self::Unsigned => "unsigned integer",
            Self::Float => "float",
            Self::String => "string",
            Self::Blob => "blob",
            Self::GeoJson => "GeoJSON",
            Self::List => "list",
            Self::Map => "map",
            Self::Other => "value of an unknown type",
        })
    }
}

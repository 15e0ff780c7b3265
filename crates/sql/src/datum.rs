//! One value of any type, borrowed from an Arrow array where it can be.
//!
//! Most functions are written over these, so that each is a few lines and all share one compiled loop.

mod order;
mod reader;
mod writer;

use std::borrow::Cow;

pub(crate) use reader::Reader;
pub(crate) use writer::{Writer, check_size};

pub(crate) const NANOS_PER_MILLI: i128 = 1_000_000;
pub(crate) const NANOS_PER_SECOND: i128 = 1_000 * NANOS_PER_MILLI;
pub(crate) const NANOS_PER_DAY: i128 = 86_400 * NANOS_PER_SECOND;

/// A value. Equality and order are those of DISTINCT and ORDER BY: NULL equals NULL, and comes last.
#[derive(Clone, Debug, Default)]
pub(crate) enum Datum<'a> {
    #[default]
    Null,
    Boolean(bool),
    /// Any integer type; an interval, in months or in milliseconds.
    Integer(i64),
    /// A double or a real.
    Double(f64),
    /// A decimal's digits, without its point.
    Decimal(i128),
    /// A date or a timestamp in nanoseconds since the epoch; a time in nanoseconds since midnight.
    Time(i128),
    /// A varchar, a UUID or JSON text.
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    /// An array's elements or a row's fields.
    List(Vec<Datum<'a>>),
    Map(Vec<(Datum<'a>, Datum<'a>)>),
}

/// Planning has checked the types, so each accessor meets another variant only as NULL,
/// which reads as zero or empty.
impl<'a> Datum<'a> {
    pub(crate) fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// This value, unless it is NULL.
    pub(crate) fn present(&self) -> Option<&Self> {
        (!self.is_null()).then_some(self)
    }

    pub(crate) fn boolean(&self) -> bool {
        matches!(self, Self::Boolean(true))
    }

    pub(crate) fn integer(&self) -> i64 {
        if let Self::Integer(value) = self { *value } else { 0 }
    }

    pub(crate) fn double(&self) -> f64 {
        if let Self::Double(value) = self { *value } else { 0.0 }
    }

    /// The digits of an exact number, or the nanoseconds of a time.
    pub(crate) fn wide(&self) -> i128 {
        match self {
            Self::Decimal(value) | Self::Time(value) => *value,
            other => other.integer().into(),
        }
    }

    pub(crate) fn text(&self) -> &str {
        if let Self::Text(text) = self { text } else { "" }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        if let Self::Bytes(bytes) = self { bytes } else { self.text().as_bytes() }
    }

    pub(crate) fn list(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    pub(crate) fn entries(&self) -> &[(Self, Self)] {
        if let Self::Map(entries) = self { entries } else { &[] }
    }

    /// Roughly the bytes that a copy takes, in memory or in an array.
    pub(crate) fn weight(&self) -> usize {
        size_of::<Self>()
            + self.bytes().len()
            + self.list().iter().map(Self::weight).sum::<usize>()
            + self.entries().iter().map(|(key, value)| key.weight() + value.weight()).sum::<usize>()
    }
}

macro_rules! convert {
    ($($from:ty => $variant:ident),*) => {$(
        impl<'a> From<$from> for Datum<'a> {
            fn from(value: $from) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

convert!(
    bool => Boolean, i64 => Integer, i32 => Integer, u32 => Integer, f64 => Double,
    &'a str => Text, String => Text, Cow<'a, str> => Text, &'a [u8] => Bytes, Vec<u8> => Bytes
);

impl From<usize> for Datum<'_> {
    fn from(count: usize) -> Self {
        Self::Integer(count as i64)
    }
}

impl<'a> From<&Datum<'a>> for Datum<'a> {
    fn from(value: &Datum<'a>) -> Self {
        value.clone()
    }
}

impl<'a, T: Into<Datum<'a>>> From<Option<T>> for Datum<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<'a, T: Into<Datum<'a>>> FromIterator<T> for Datum<'a> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

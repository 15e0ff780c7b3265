//! Trino's types: their syntax, their Arrow form and their implicit coercions.

mod coercion;
mod storage;
mod syntax;

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::sql::sqlparser::parser::Parser;

use crate::Result;
pub(crate) use storage::{entries_field, entry_fields, item_field, nanos_per_unit, row_fields};

/// The Arrow type of a type written as in Trino, such as `array(row(job varchar))`.
pub fn parse(text: &str) -> Result<DataType> {
    Ok(Type::parse(text)?.to_arrow())
}

/// As [`parse`], reading the type that comes next in a statement.
pub fn parse_from(parser: &mut Parser) -> Result<DataType> {
    Ok(Type::parse_from(parser)?.to_arrow())
}

/// Trino's spelling of a type, which [`parse`] reads back. Arrow's, for a type that SQL lacks.
pub fn name(data_type: &DataType) -> String {
    Type::from_arrow(data_type).map_or_else(|_| data_type.to_string(), |known| known.to_string())
}

/// The most digits in a decimal.
pub(crate) const MAX_PRECISION: u8 = 38;

/// The type of an expression. It knows more than its Arrow form: lengths, and exact precisions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Type {
    /// The type of a bare NULL.
    Unknown,
    Boolean,
    TinyInt,
    SmallInt,
    Integer,
    BigInt,
    Real,
    Double,
    /// Precision and scale.
    Decimal(u8, u8),
    Varchar(Option<u32>),
    Varbinary,
    Json,
    Uuid,
    Date,
    Time(u8),
    Timestamp(u8),
    /// A timestamp with time zone. Arrow keeps one zone for a column, where Trino keeps one for each value.
    Zoned(u8, Arc<str>),
    /// An interval year to month.
    Months,
    /// An interval day to second.
    Duration,
    Array(Arc<Type>),
    Map(Arc<Type>, Arc<Type>),
    Row(Arc<[RowField]>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RowField {
    pub name: Option<String>,
    pub ty: Type,
    /// The name has capitals and was not quoted. Trino would lower them, which shows in a cast to json.
    pub is_folded: bool,
}

impl Type {
    pub(crate) const VARCHAR: Self = Self::Varchar(None);

    pub(crate) fn utc(precision: u8) -> Self {
        Self::Zoned(precision, "UTC".into())
    }

    pub(crate) fn array(element: Self) -> Self {
        Self::Array(Arc::new(element))
    }

    pub(crate) fn map(key: Self, value: Self) -> Self {
        Self::Map(Arc::new(key), Arc::new(value))
    }

    /// A row whose fields have no names.
    pub(crate) fn row(types: impl IntoIterator<Item = Self>) -> Self {
        Self::Row(
            types.into_iter().map(|ty| RowField { name: None, ty, is_folded: false }).collect(),
        )
    }

    pub(crate) fn is_integer(&self) -> bool {
        matches!(self, Self::TinyInt | Self::SmallInt | Self::Integer | Self::BigInt)
    }

    pub(crate) fn is_float(&self) -> bool {
        matches!(self, Self::Real | Self::Double)
    }

    pub(crate) fn is_numeric(&self) -> bool {
        self.is_float() || self.as_decimal().is_some()
    }

    pub(crate) fn is_nested(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(..) | Self::Row(_))
    }

    /// The precision and scale of the decimal that holds every value of an exact number type.
    pub(crate) fn as_decimal(&self) -> Option<(u8, u8)> {
        match self {
            Self::TinyInt => Some((3, 0)),
            Self::SmallInt => Some((5, 0)),
            Self::Integer => Some((10, 0)),
            Self::BigInt => Some((19, 0)),
            Self::Decimal(precision, scale) => Some((*precision, *scale)),
            _ => None,
        }
    }

    /// The digits after the point, of a decimal or of a time's seconds.
    pub(crate) fn scale(&self) -> u8 {
        match self {
            Self::Decimal(_, scale)
            | Self::Time(scale)
            | Self::Timestamp(scale)
            | Self::Zoned(scale, _) => *scale,
            _ => 0,
        }
    }

    /// The types directly within: an element, a key and a value, or fields.
    pub(crate) fn children(&self) -> Vec<&Self> {
        match self {
            Self::Array(element) => vec![element],
            Self::Map(key, value) => vec![key, value],
            Self::Row(fields) => fields.iter().map(|field| &field.ty).collect(),
            _ => Vec::new(),
        }
    }

    /// Whether this type, or any within it, passes `test`.
    pub(crate) fn contains(&self, test: fn(&Self) -> bool) -> bool {
        test(self) || self.children().into_iter().any(|child| child.contains(test))
    }

    pub(crate) fn is_orderable(&self) -> bool {
        !self.contains(|ty| matches!(ty, Self::Json | Self::Map(..)))
    }
}

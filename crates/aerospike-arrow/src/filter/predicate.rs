//! Conditions on columns, with the meaning that SQL gives them over the decoded values.

use aerospike::operations::cdt_context::{CdtContext, ctx_list_index, ctx_map_key};
use arrow::datatypes::TimeUnit;

use crate::Column;

/// A condition that is true, false or NULL. NaN equals itself and is above every number.
#[derive(Debug, Clone, PartialEq)]
pub enum Predicate {
    And(Vec<Predicate>),
    Or(Vec<Predicate>),
    Not(Box<Predicate>),
    Constant(Option<bool>),
    /// Stands for a condition that cannot be said here. It may be true or false of any record.
    Opaque,
    Compare(Operand, CompareOp, Operand),
    In(Operand, Vec<Literal>),
    IsNull(Operand),
    NotDistinct(Operand, Operand),
    StartsWith(Operand, String),
    /// Whether an array has the element; NULL if it does not, but has a NULL.
    Contains(Operand, Literal),
    /// `json_extract_scalar(column, path) = text`, for a json column.
    JsonScalarEquals(Operand, String),
    /// `any_match(array, row -> row.field = literal)`.
    AnyFieldEquals(Operand, String, Literal),
}

/// A comparison's operator.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum CompareOp {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

impl CompareOp {
    /// The operator that is true where this one is false.
    pub fn negated(self) -> Self {
        match self {
            Self::Eq => Self::Ne,
            Self::Ne => Self::Eq,
            Self::Lt => Self::Ge,
            Self::Le => Self::Gt,
            Self::Gt => Self::Le,
            Self::Ge => Self::Lt,
        }
    }

    /// The operator that says the same with its operands exchanged.
    pub fn swapped(self) -> Self {
        match self {
            Self::Eq | Self::Ne => self,
            Self::Lt => Self::Gt,
            Self::Le => Self::Ge,
            Self::Gt => Self::Lt,
            Self::Ge => Self::Le,
        }
    }
}

/// One side of a condition.
#[derive(Debug, Clone, PartialEq)]
pub enum Operand {
    /// A column, or a value inside it. A step that finds nothing gives NULL.
    Column {
        column: Column,
        path: Vec<Step>,
    },
    Literal(Literal),
}

/// One step into a row, a map or an array.
#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    Field(String),
    MapKey(Literal),
    /// From 0, or from the end if negative.
    Index(i64),
}

impl Step {
    /// The step as an index's path has it.
    pub(crate) fn context(&self) -> Option<CdtContext> {
        Some(match self {
            Self::Field(key) | Self::MapKey(Literal::String(key)) => {
                ctx_map_key(key.as_str().into())
            }
            Self::MapKey(Literal::Integer(key)) => ctx_map_key((*key).into()),
            Self::MapKey(_) => return None,
            Self::Index(index) => ctx_list_index(*index),
        })
    }
}

/// A constant.
#[derive(Debug, Clone, PartialEq)]
pub enum Literal {
    Null,
    Boolean(bool),
    Integer(i64),
    Double(f64),
    String(String),
    Bytes(Vec<u8>),
    /// Days since 1970.
    Date(i32),
    Timestamp(i64, TimeUnit),
}

//! An expression with its SQL type.

use std::sync::Arc;

use arrow::array::ArrayRef;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::{Case, ScalarFunction};
use datafusion::logical_expr::{Expr, ScalarUDF, lit};

use crate::Result;
use crate::datum::{Datum, Reader, Writer};
use crate::types::Type;

/// `expr` has exactly the Arrow form of `ty`, so DataFusion finds nothing left to coerce.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Typed {
    pub expr: Expr,
    pub ty: Type,
}

impl Typed {
    pub(crate) fn new(expr: Expr, ty: Type) -> Self {
        Self { expr, ty }
    }

    pub(crate) fn boolean(expr: Expr) -> Self {
        Self::new(expr, Type::Boolean)
    }

    pub(crate) fn bigint(value: i64) -> Self {
        Self::new(lit(value), Type::BigInt)
    }

    pub(crate) fn text(value: &str) -> Self {
        Self::new(lit(value), Type::VARCHAR)
    }

    pub(crate) fn null(ty: Type) -> Result<Self> {
        Ok(Self::new(lit(ScalarValue::try_from(&ty.to_arrow())?), ty))
    }

    pub(crate) fn literal(value: &Datum, ty: Type) -> Result<Self> {
        Self::first_of(&Writer::single(&ty, value)?, ty)
    }

    pub(crate) fn first_of(array: &ArrayRef, ty: Type) -> Result<Self> {
        Ok(Self::new(lit(ScalarValue::try_from_array(array, 0)?), ty))
    }

    /// A call of one of DataFusion's functions.
    pub(crate) fn native(function: Arc<ScalarUDF>, arguments: Vec<Self>, ty: Type) -> Self {
        let arguments = arguments.into_iter().map(|argument| argument.expr).collect();
        Self::new(Expr::ScalarFunction(ScalarFunction::new_udf(function, arguments)), ty)
    }

    /// `CASE WHEN condition THEN self ELSE otherwise END`, where both have the same type.
    pub(crate) fn when(self, condition: Expr, otherwise: Option<Self>) -> Self {
        let branch = (Box::new(condition), Box::new(self.expr));
        let otherwise = otherwise.map(|otherwise| Box::new(otherwise.expr));
        Self::new(Expr::Case(Case::new(None, vec![branch], otherwise)), self.ty)
    }

    /// The value, if it is known while planning.
    pub(crate) fn constant(&self) -> Option<&ScalarValue> {
        match &self.expr {
            Expr::Literal(value, _) => Some(value),
            _ => None,
        }
    }

    pub(crate) fn constant_text(&self) -> Option<&str> {
        self.constant()?.try_as_str()?
    }

    pub(crate) fn constant_integer(&self) -> Option<i64> {
        match self.constant()? {
            ScalarValue::Int8(value) => value.map(Into::into),
            ScalarValue::Int16(value) => value.map(Into::into),
            ScalarValue::Int32(value) => value.map(Into::into),
            ScalarValue::Int64(value) => *value,
            _ => None,
        }
    }

    /// What `look` makes of the value, if that is known while planning.
    pub(crate) fn inspect<T>(&self, look: impl FnOnce(Datum) -> T) -> Option<T> {
        let array = self.constant()?.to_array().ok()?;
        Some(look(Reader::new(&array).ok()?.get(0)))
    }
}

//! The one DataFusion function type behind all of ours. Each instance is a call whose types are settled.

use std::any::Any;
use std::cell::RefCell;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use arrow::array::{ArrayRef, new_empty_array};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use crate::datum::{Datum, Reader, Writer};
use crate::error::invalid;
use crate::limits::MAX_TYPE_DEPTH;
use crate::typed::Typed;
use crate::types::Type;
use crate::{Error, Result};

/// The arguments for a batch of rows.
pub(crate) struct Batch<'a> {
    pub values: &'a [ColumnarValue],
    pub types: &'a [Type],
    pub returns: &'a Type,
    pub rows: usize,
}

impl Batch<'_> {
    pub(crate) fn array(&self, index: usize) -> Result<ArrayRef> {
        Ok(self.values[index].to_array(self.rows)?)
    }

    /// Calls `function` for each row.
    pub(crate) fn map_rows(&self, nulls: Nulls, function: &RowFunction) -> Result<ArrayRef> {
        let arrays: Vec<_> = self.values.iter().map(compact).collect::<Result<_>>()?;
        let readers: Vec<_> =
            arrays.iter().map(|array| Reader::new(array)).collect::<Result<_>>()?;
        let varies = |index: &usize| matches!(self.values[*index], ColumnarValue::Array(_));
        let varying: Vec<_> = (0..readers.len()).filter(varies).collect();
        let first = |index| {
            if varies(&index) { Datum::Null } else { readers[index].get(0) }
        };
        let mut row = Row {
            values: (0..readers.len()).map(first).collect(),
            types: self.types,
            returns: self.returns,
            compiled: RefCell::default(),
        };
        let mut writer = Writer::new(self.returns, self.rows);
        for position in 0..self.rows {
            for &index in &varying {
                row.values[index] = readers[index].get(position);
            }
            if nulls != Nulls::Given && row.iter().any(Datum::is_null) {
                writer.push(&Datum::Null)?;
                continue;
            }
            match function(&row).and_then(|result| writer.push(&result)) {
                Err(Error::Invalid(_)) if nulls == Nulls::OnError => writer.push(&Datum::Null)?,
                outcome => outcome?,
            }
        }
        writer.finish()
    }
}

/// A column as it is, or a constant as an array of one.
pub(crate) fn compact(value: &ColumnarValue) -> Result<ArrayRef> {
    Ok(match value {
        ColumnarValue::Array(array) => Arc::clone(array),
        ColumnarValue::Scalar(scalar) => scalar.to_array()?,
    })
}

/// How a function over rows treats NULL.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Nulls {
    /// A NULL argument makes the result NULL.
    Propagate,
    /// The function is given NULLs like other values.
    Given,
    /// As `Propagate`, and a wrong value makes the result NULL too. Not for nested results.
    OnError,
}

pub(crate) type RowFunction = dyn for<'a> Fn(&'a Row<'a>) -> Result<Datum<'a>> + Send + Sync;

/// The arguments for one row.
pub(crate) struct Row<'a> {
    values: Vec<Datum<'a>>,
    pub types: &'a [Type],
    pub returns: &'a Type,
    compiled: RefCell<Option<(String, Rc<dyn Any>)>>,
}

impl<'a> Deref for Row<'a> {
    type Target = [Datum<'a>];

    fn deref(&self) -> &Self::Target {
        &self.values
    }
}

impl Row<'_> {
    /// A pattern argument, which is compiled again only when it differs from the last row's.
    pub(crate) fn compiled<T: 'static>(
        &self,
        index: usize,
        compile: fn(&str) -> Result<T>,
    ) -> Result<Rc<T>> {
        let source = self[index].text();
        let mut slot = self.compiled.borrow_mut();
        let compiled = match &*slot {
            Some((last, compiled)) if last == source => compiled,
            _ => &slot.insert((source.to_owned(), Rc::new(compile(source)?))).1,
        };
        Rc::clone(compiled).downcast().map_err(|_| invalid!("a function can have only one pattern"))
    }
}

type Run = dyn Fn(&Batch) -> Result<ArrayRef> + Send + Sync;

/// Two kernels with the same name, types and bodies must compute the same.
pub(crate) struct Kernel {
    name: &'static str,
    pub types: Vec<Type>,
    returns: Type,
    /// The lambdas, or other expressions, that `run` evaluates itself.
    pub bodies: Vec<Expr>,
    signature: Signature,
    is_strict: bool,
    run: Box<Run>,
}

impl Kernel {
    /// A function that computes a batch at a time.
    pub(crate) fn batch(
        name: &'static str,
        returns: Type,
        run: impl Fn(&Batch) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        let signature = Signature::user_defined(Volatility::Immutable);
        Self {
            name,
            types: Vec::new(),
            returns,
            bodies: Vec::new(),
            signature,
            is_strict: false,
            run: Box::new(run),
        }
    }

    /// A function that computes a row at a time.
    pub(crate) fn rows(
        name: &'static str,
        returns: Type,
        nulls: Nulls,
        function: impl for<'a> Fn(&'a Row<'a>) -> Result<Datum<'a>> + Send + Sync + 'static,
    ) -> Self {
        let kernel = Self::batch(name, returns, move |batch| batch.map_rows(nulls, &function));
        Self { is_strict: nulls != Nulls::Given, ..kernel }
    }

    /// Promises that the result is NULL if any argument is.
    pub(crate) fn strict(self) -> Self {
        Self { is_strict: true, ..self }
    }

    pub(crate) fn volatile(mut self) -> Self {
        self.signature.volatility = Volatility::Volatile;
        self
    }

    pub(crate) fn with_bodies(mut self, bodies: Vec<Expr>) -> Self {
        self.bodies = bodies;
        if self.bodies.iter().any(Expr::is_volatile) { self.volatile() } else { self }
    }

    /// The kernel and the arguments of `expr`, if it is a call of ours named `name`.
    pub(crate) fn called<'a>(expr: &'a Expr, name: &str) -> Option<(&'a Self, &'a [Expr])> {
        let Expr::ScalarFunction(call) = expr else {
            return None;
        };
        let function: &dyn Any = call.func.inner().as_ref();
        let kernel = function.downcast_ref::<Self>().filter(|kernel| kernel.name == name)?;
        Some((kernel, &call.args))
    }

    /// The call, or its result if the arguments are constant. One that fails is left to fail when,
    /// and if, it is reached.
    pub(crate) fn call(mut self, arguments: Vec<Typed>) -> Result<Typed> {
        check_type(&self.returns, 0, &mut 0)?;
        let constant = |argument: &Typed| argument.constant().cloned().map(ColumnarValue::Scalar);
        let constants: Option<Vec<_>> = arguments.iter().map(constant).collect();
        let (arguments, types) = arguments.into_iter().map(|Typed { expr, ty }| (expr, ty)).unzip();
        self.types = types;
        if let Some(constants) = constants
            && !self.is_volatile()
            && let Ok(result) = self.evaluate(&constants, 1)
        {
            return Typed::first_of(&result, self.returns);
        }
        let returns = self.returns.clone();
        let function = Arc::new(ScalarUDF::new_from_impl(self));
        Ok(Typed::new(Expr::ScalarFunction(ScalarFunction::new_udf(function, arguments)), returns))
    }

    fn is_volatile(&self) -> bool {
        self.signature.volatility == Volatility::Volatile
    }

    fn evaluate(&self, values: &[ColumnarValue], rows: usize) -> Result<ArrayRef> {
        (self.run)(&Batch { values, types: &self.types, returns: &self.returns, rows })
    }

    fn identity(&self) -> (&str, &[Type], &Type, &[Expr]) {
        (self.name, &self.types, &self.returns, &self.bodies)
    }
}

/// Nested queries can deepen a type at each level, or double its size.
fn check_type(ty: &Type, depth: usize, parts: &mut usize) -> Result<()> {
    const MAX_PARTS: usize = 100_000;
    *parts += 1;
    if depth > MAX_TYPE_DEPTH || *parts > MAX_PARTS {
        return Err(Error::TooLarge(format!(
            "a type is nested more than {MAX_TYPE_DEPTH} levels deep, or has more than {MAX_PARTS} parts"
        )));
    }
    ty.children().into_iter().try_for_each(|child| check_type(child, depth + 1, parts))
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn is_strict(&self) -> bool {
        self.is_strict
    }

    fn coerce_types(&self, types: &[DataType]) -> datafusion::error::Result<Vec<DataType>> {
        Ok(types.to_vec())
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok(self.returns.to_arrow())
    }

    fn invoke_with_args(
        &self,
        call: ScalarFunctionArgs,
    ) -> datafusion::error::Result<ColumnarValue> {
        if call.number_rows == 0 {
            return Ok(ColumnarValue::Array(new_empty_array(call.return_type())));
        }
        let is_constant = call.args.iter().all(|value| matches!(value, ColumnarValue::Scalar(_)));
        Ok(if is_constant && !self.is_volatile() {
            ColumnarValue::Scalar(ScalarValue::try_from_array(&self.evaluate(&call.args, 1)?, 0)?)
        } else {
            ColumnarValue::Array(self.evaluate(&call.args, call.number_rows)?)
        })
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.identity().fmt(out)
    }
}

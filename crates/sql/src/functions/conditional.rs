//! Conditional functions, and others that take any type.

use arrow::compute::is_not_null;
use arrow::compute::kernels::zip::zip;
use datafusion::logical_expr::{Expr, Operator};

use super::{Call, Registry};
use crate::Result;
use crate::closure::share;
use crate::error::invalid;
use crate::kernel::Kernel;
use crate::operators::{case, compare};
use crate::syntax::balance;
use crate::typed::Typed;

pub(super) fn register(registry: &mut Registry) {
    registry.composed("if", "boolean, T, T? -> T", |mut call| {
        case(None, vec![call.values.remove(0).expr], call.values)
    });
    registry.composed("coalesce", "T, T... -> T", coalesce);
    registry.composed("nullif", "T, any -> T", |call| {
        share(call.values, |pair| {
            let equal = compare(Operator::Eq, pair[0].clone(), pair[1].clone())?;
            Ok(Typed::null(call.returns)?.when(equal.expr, Some(pair[0].clone())))
        })
    });
    // NaN is the greatest in sorting, but never wins here against a number.
    registry.strict("greatest", "ORDERED... -> ORDERED", |row| {
        Ok(row.iter().filter(|value| !value.double().is_nan()).max().unwrap_or(&row[0]).clone())
    });
    registry.strict("least", "ORDERED... -> ORDERED", |row| Ok(row.iter().min().into()));
    registry.composed("typeof", "any -> varchar", |call| {
        Ok(Typed::text(&call.values[0].ty.to_string()))
    });
    // Tools choose their SQL by this, so it is the release of Trino whose dialect we follow.
    registry.strict("version", "-> varchar", |_| Ok("434".into()));
    registry.strict("fail", "varchar -> T", |row| Err(invalid!("{}", row[0].text())));
}

fn coalesce(mut call: Call) -> Result<Typed> {
    let is_infallible = |value: &Typed| {
        matches!(value.expr, Expr::Column(_) | Expr::OuterReferenceColumn(..) | Expr::Literal(..))
    };
    if call.values[1..].iter().all(is_infallible) {
        let kernel = Kernel::batch("coalesce", call.returns, |batch| {
            let fill = |first, index| Ok(zip(&is_not_null(&first)?, &first, &batch.array(index)?)?);
            (1..batch.values.len()).try_fold(batch.array(0)?, fill)
        });
        return kernel.call(call.values);
    }
    // A later argument is evaluated only for the rows that need it.
    let first = Ok(call.values.remove(0));
    balance(first, call.values.into_iter().map(Ok).collect(), |first: Result<Typed>, rest| {
        share(vec![first?], |first| {
            Ok(first[0].clone().when(first[0].expr.clone().is_not_null(), Some(rest?)))
        })
    })
}

//! Window functions.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::functions_window::{cume_dist, lead_lag, nth_value, ntile, rank, row_number};
use datafusion::logical_expr::{WindowUDF, cast, lit};

use super::{AggregateBody, Body, Call, Registry};
use crate::Result;
use crate::bind::Aggregation;
use crate::error::{ensure, unsupported};
use crate::typed::Typed;
use crate::types::Type;

pub(super) fn register(registry: &mut Registry) {
    let mut window =
        |names, signature, body: AggregateBody| registry.add(names, signature, Body::Window(body));
    window("row_number", "-> bigint", |rows, call| {
        position(rows, call, row_number::row_number_udwf())
    });
    window("rank", "-> bigint", |rows, call| position(rows, call, rank::rank_udwf()));
    window("dense_rank", "-> bigint", |rows, call| position(rows, call, rank::dense_rank_udwf()));
    window("percent_rank", "-> double", |rows, call| {
        rows.over(rank::percent_rank_udwf(), call.values, call.returns)
    });
    window("cume_dist", "-> double", |rows, call| {
        rows.over(cume_dist::cume_dist_udwf(), call.values, call.returns)
    });
    window("ntile", "bigint -> bigint", |rows, mut call| {
        call.values[0] = offset(&call, 0, 1)?;
        position(rows, call, ntile::ntile_udwf())
    });
    window("first_value", "T -> T", |rows, call| {
        rows.over(nth_value::first_value_udwf(), call.values, call.returns)
    });
    window("last_value", "T -> T", |rows, call| {
        rows.over(nth_value::last_value_udwf(), call.values, call.returns)
    });
    window("nth_value", "T, bigint -> T", |rows, call| {
        rows.over(
            nth_value::nth_value_udwf(),
            vec![call.value(0), offset(&call, 1, 1)?],
            call.returns,
        )
    });
    window("lag", "T, bigint?, T? -> T", |rows, call| shifted(rows, call, lead_lag::lag_udwf()));
    window("lead", "T, bigint?, T? -> T", |rows, call| shifted(rows, call, lead_lag::lead_udwf()));
}

/// DataFusion counts rows in an unsigned type.
fn position(rows: &mut Aggregation, call: Call, function: Arc<WindowUDF>) -> Result<Typed> {
    Ok(Typed::new(
        cast(rows.over(function, call.values, Type::Unknown)?.expr, DataType::Int64),
        Type::BigInt,
    ))
}

/// The constant argument at `index`, or 1 if there is none.
fn offset(call: &Call, index: usize, least: i64) -> Result<Typed> {
    let Some(value) = call
        .values
        .get(index)
        .filter(|value| !matches!(value.expr, datafusion::logical_expr::Expr::Placeholder(_)))
    else {
        return Ok(Typed::bigint(1));
    };
    let amount = value
        .constant_integer()
        .ok_or_else(|| unsupported!("{} with a number that is NULL or not constant", call.name))?;
    ensure!(
        (least..=i32::MAX.into()).contains(&amount),
        "{} needs a number from {least} to {}",
        call.name,
        i32::MAX
    );
    Ok(Typed::bigint(amount))
}

fn shifted(rows: &mut Aggregation, call: Call, function: Arc<WindowUDF>) -> Result<Typed> {
    let offset = offset(&call, 1, 0)?;
    if offset.constant_integer() == Some(0) {
        return Ok(call.value(0));
    }
    let value = rows.over(
        Arc::clone(&function),
        vec![call.value(0), offset.clone()],
        call.returns.clone(),
    )?;
    let Some(default) = call.values.get(2) else {
        return Ok(value);
    };
    // DataFusion takes only a constant default. A marker that is never NULL shows where there was no row.
    let marker = if rows.ignores_nulls {
        value.clone()
    } else {
        rows.over(function, vec![Typed::boolean(lit(true)), offset], Type::Boolean)?
    };
    Ok(value.when(marker.expr.is_not_null(), Some(default.clone())))
}

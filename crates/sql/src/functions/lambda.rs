//! Functions that take a lambda. It is evaluated once for all the elements of a batch.

mod elements;
mod reduce;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::filter;
use datafusion::logical_expr::Expr;

use super::{Call, Registry, call};
use crate::Result;
use crate::closure::Lambda;
use crate::datum::Datum;
use crate::error::ensure;
use crate::kernel::{Kernel, Nulls};
use crate::typed::Typed;
use crate::types::Type;
pub(super) use elements::Elements;
use elements::over_elements;
pub(super) use reduce::reduce;

pub(super) fn register(registry: &mut Registry) {
    registry.composed("transform", "array(T), fn(T): U -> array(U)", |call| {
        over_elements(call, transform)
    });
    registry.composed("filter", "array(T), fn(T): boolean -> array(T)", |call| {
        over_elements(call, keep)
    });
    registry.composed("map_filter", "map(K, V), fn(K, V): boolean -> map(K, V)", |call| {
        over_elements(call, keep)
    });
    registry.composed("any_match", "array(T), fn(T): boolean -> boolean", |call| {
        over_elements(call, |all, verdicts, _| matches(all, &verdicts, true, true))
    });
    registry.composed("none_match", "array(T), fn(T): boolean -> boolean", |call| {
        over_elements(call, |all, verdicts, _| matches(all, &verdicts, true, false))
    });
    registry.composed("all_match", "array(T), fn(T): boolean -> boolean", |call| {
        over_elements(call, |all, verdicts, _| matches(all, &verdicts, false, false))
    });
    registry.composed("transform_values", "map(K, V), fn(K, V): U -> map(K, U)", |call| {
        over_elements(call, |entries, values, returns| {
            entries.to_maps(Arc::clone(entries.values.as_struct().column(0)), values, returns)
        })
    });
    registry.composed("transform_keys", "map(K, V), fn(K, V): U -> map(U, V)", |mut whole| {
        let Lambda { parameters, body } = whole.lambdas.remove(0);
        let body = crate::operators::row(vec![body, parameters[1].clone()])?;
        call("map_from_entries", [each(whole.value(0), Lambda { parameters, body })?])
    });
    registry.composed("zip_with", "array(T), array(U), fn(T, U): R -> array(R)", |mut whole| {
        each(call("zip", whole.values)?, whole.lambdas.remove(0))
    });
    registry.composed(
        "map_zip_with",
        "map(K, V), map(K, U), fn(K, V, U): R -> map(K, R)",
        |mut whole| {
            let Lambda { parameters, body } = whole.lambdas.remove(0);
            let triples =
                Type::array(Type::row(parameters.iter().map(|parameter| parameter.ty.clone())));
            let triples = Kernel::rows("$pair_by_key", triples, Nulls::Propagate, |row| {
                Ok(pair_by_key(&row[0], &row[1]))
            })
            .call(whole.values)?;
            let body = crate::operators::row(vec![parameters[0].clone(), body])?;
            call("map_from_entries", [each(triples, Lambda { parameters, body })?])
        },
    );
    registry.composed("reduce", "array(T), S, fn(S, T): S, fn(S): R -> R", |mut call| {
        let (step, finish) = (call.lambdas.remove(0), call.lambdas.remove(0));
        reduce(call.value(0), call.value(1), step, finish)
    });
    registry.composed("array_sort", "array(T), fn(T, T): bigint -> array(T)", sort_with_comparator);
}

/// The array of a lambda's results. One with several parameters takes the fields of each row,
/// or a map's key and value.
pub(super) fn each(collection: Typed, lambda: Lambda) -> Result<Typed> {
    let returns = Type::array(lambda.body.ty.clone());
    over_elements(
        Call { name: "transform", values: vec![collection], lambdas: vec![lambda], returns },
        transform,
    )
}

fn transform(elements: &Elements, results: ArrayRef, returns: &Type) -> Result<ArrayRef> {
    elements.with_values(results, returns)
}

fn keep(elements: &Elements, verdicts: ArrayRef, returns: &Type) -> Result<ArrayRef> {
    let verdicts = verdicts.as_boolean();
    let kept = verdicts
        .nulls()
        .map_or_else(|| verdicts.values().clone(), |known| verdicts.values() & known.inner());
    let lengths = elements.spans().map(|span| span.filter(|index| kept.value(*index)).count());
    let values = filter(&elements.values, verdicts)?;
    Elements {
        offsets: OffsetBuffer::from_lengths(lengths),
        values: Arc::clone(&values),
        nulls: elements.nulls.clone(),
    }
    .with_values(values, returns)
}

/// `outcome` where some verdict is `sought`; otherwise NULL if any verdict is, or else the opposite.
fn matches(
    elements: &Elements,
    verdicts: &ArrayRef,
    sought: bool,
    outcome: bool,
) -> Result<ArrayRef> {
    let verdicts = verdicts.as_boolean();
    let decide = |(row, mut span): (usize, std::ops::Range<usize>)| {
        if span.clone().any(|index| verdicts.value(index) == sought && verdicts.is_valid(index)) {
            Some(outcome)
        } else {
            (elements.is_present(row) && span.all(|index| verdicts.is_valid(index)))
                .then_some(!outcome)
        }
    };
    Ok(Arc::new(elements.spans().enumerate().map(decide).collect::<BooleanArray>()))
}

/// A row for each key of either map, with its value in both.
fn pair_by_key<'a>(left: &Datum<'a>, right: &Datum<'a>) -> Datum<'a> {
    let mut pairs = indexmap::IndexMap::<&Datum, [Datum; 2]>::new();
    for (side, map) in [left, right].into_iter().enumerate() {
        map.entries()
            .iter()
            .for_each(|(key, value)| pairs.entry(key).or_default()[side] = value.clone());
    }
    pairs
        .into_iter()
        .map(|(key, [left, right])| Datum::List(vec![key.clone(), left, right]))
        .collect()
}

/// The comparator is evaluated for every pair. An element's place is the number that it is greater than.
fn sort_with_comparator(mut whole: Call) -> Result<Typed> {
    const LONGEST: usize = 1_000;
    let comparator = whole.lambdas.remove(0);
    let pairs =
        Type::array(Type::row(comparator.parameters.iter().map(|parameter| parameter.ty.clone())));
    crate::closure::share(whole.values, |array| {
        let pairs = Kernel::rows("$pairs", pairs, Nulls::Propagate, |row| {
            let elements = row[0].list();
            if elements.len() > LONGEST {
                return Err(crate::Error::TooLarge(format!(
                    "array_sort with a comparator takes at most {LONGEST} elements"
                )));
            }
            Ok(elements
                .iter()
                .flat_map(|left| {
                    elements.iter().map(|right| Datum::List(vec![left.clone(), right.clone()]))
                })
                .collect())
        });
        let verdicts = each(pairs.call(array.clone())?, comparator)?;
        let sort = Kernel::rows("array_sort", whole.returns, Nulls::Propagate, |row| {
            let (elements, verdicts) = (row[0].list(), row[1].list());
            let is_valid =
                |verdict: &Datum| !verdict.is_null() && (-1..=1).contains(&verdict.integer());
            ensure!(
                elements.len() < 2 || verdicts.iter().all(is_valid),
                "the comparator of array_sort must return -1, 0 or 1"
            );
            let count = elements.len();
            let is_greater = |left: usize, right: usize| {
                verdicts[left * count + right].integer() > verdicts[right * count + left].integer()
            };
            let mut order: Vec<_> = (0..count).collect();
            order.sort_by_cached_key(|left| {
                (0..count).filter(|right| is_greater(*left, *right)).count()
            });
            Ok(order.into_iter().map(|index| &elements[index]).collect())
        });
        sort.call(vec![array[0].clone(), verdicts])
    })
}

/// The array and the lambda's body, if `expr` is a call of `any_match` whose lambda uses nothing
/// around it. Each column in the body is then the element.
pub fn any_match_body(expr: &Expr) -> Option<(&Expr, &Expr)> {
    let (kernel, [array]) = Kernel::called(expr, "any_match")? else {
        return None;
    };
    Some((array, kernel.bodies.first()?))
}

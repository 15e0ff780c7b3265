//! Aggregates that collect a group's values into an array, and compute their result from that.

use datafusion::functions_aggregate::array_agg::array_agg_udaf;
use indexmap::IndexMap;
use itertools::Itertools;

use super::lambda::reduce;
use super::map::{first_wins, group_by_key};
use super::{Call, Registry, RowBody, call};
use crate::Result;
use crate::bind::Aggregation;
use crate::closure::Lambda;
use crate::datum::Datum;
use crate::error::{ensure, unsupported};
use crate::kernel::{Kernel, Nulls, Row};
use crate::operators::row;
use crate::typed::Typed;
use crate::types::Type;

pub(super) fn register(registry: &mut Registry) {
    registry.aggregate("array_agg", "T -> array(T)", |rows, call| Ok(collect(rows, call.value(0))));
    registry.aggregate("listagg", "varchar, varchar? -> varchar", |rows, whole| {
        let texts = collect(rows.only(whole.value(0).expr.is_not_null()), whole.value(0));
        call("array_join", [texts, whole.values.get(1).cloned().unwrap_or(Typed::text(""))])
    });
    registry.aggregate("map_agg", "K, V -> map(K, V)", |rows, call| {
        of_group(rows, call, 0, |row| Ok(first_wins(group(row).map(|pair| (&pair[0], &pair[1])))))
    });
    registry.aggregate("multimap_agg", "K, V -> map(K, array(V))", |rows, call| {
        of_group(rows, call, 0, |row| {
            Ok(group_by_key(group(row).map(|pair| (pair[0].clone(), pair[1].clone()))))
        })
    });
    registry.aggregate("map_union", "map(K, V) -> map(K, V)", |rows, call| {
        of_group(rows, call, 0, |row| {
            Ok(first_wins(
                group(row).flat_map(|map| map[0].entries()).map(|(key, value)| (key, value)),
            ))
        })
    });
    registry.aggregate("histogram", "K -> map(K, bigint)", |rows, call| {
        of_group(rows, call, 0, |row| {
            Ok(Datum::Map(histogram(group(row).map(|values| &values[0]))))
        })
    });
    registry.aggregate(
        "approx_most_frequent",
        "bigint, K, bigint -> map(K, bigint)",
        |rows, call| {
            of_group(rows, call, 1, |row| {
                let buckets = setting(row, 0).integer();
                ensure!(buckets > 1, "approx_most_frequent needs more than one bucket");
                let counts = histogram(group(row).map(|values| &values[1]))
                    .into_iter()
                    .sorted_by(|left, right| right.1.cmp(&left.1));
                Ok(Datum::Map(counts.take(buckets as usize).collect()))
            })
        },
    );

    registry.aggregate("min", "ORDERED, bigint -> array(ORDERED)", |rows, call| {
        of_group(rows, call, 0, |row| top(row, 0, false))
    });
    registry.aggregate("max", "ORDERED, bigint -> array(ORDERED)", |rows, call| {
        of_group(rows, call, 0, |row| top(row, 0, true))
    });
    registry.aggregate("min_by", "T, ORDERED, bigint -> array(T)", |rows, call| {
        of_group(rows, call, 1, |row| top(row, 1, false))
    });
    registry.aggregate("max_by", "T, ORDERED, bigint -> array(T)", |rows, call| {
        of_group(rows, call, 1, |row| top(row, 1, true))
    });

    let percentiles = "bigint, double -> bigint | real, double -> real | double, double -> double \
        | bigint, array(double) -> array(bigint) | real, array(double) -> array(real) | double, array(double) -> array(double)";
    registry.aggregate("approx_percentile", percentiles, |rows, call| {
        of_group(rows, call, 0, percentile)
    });
    registry.aggregate("skewness", "double -> double", |rows, call| {
        of_group(rows, call, 0, |row| {
            let [count, second, third, _] = moments(row);
            Ok((count >= 3.0).then(|| count.sqrt() * third / second.powf(1.5)).into())
        })
    });
    registry.aggregate("kurtosis", "double -> double", |rows, call| {
        of_group(rows, call, 0, |row| {
            let [n, second, _, fourth] = moments(row);
            let excess = || {
                ((n - 1.0) * n * (n + 1.0) * fourth / (second * second) - 3.0 * (n - 1.0).powi(2))
                    / ((n - 2.0) * (n - 3.0))
            };
            Ok((n >= 4.0).then(excess).into())
        })
    });
    registry.aggregate("reduce_agg", "T, S, fn(S, T): S, fn(S, S): S -> S", |rows, mut call| {
        if call.values[1].constant().is_none() {
            return Err(unsupported!("reduce_agg from a state that is not constant"));
        }
        let values = collect(rows.only(call.value(0).expr.is_not_null()), call.value(0));
        let finish = Lambda::build([call.returns.clone()], |mut state| Ok(state.remove(0)))?;
        reduce(values, call.value(1), call.lambdas.remove(0), finish)
    });
}

/// The group's values, or NULL if it has none.
pub(super) fn collect(rows: &mut Aggregation, value: Typed) -> Typed {
    let returns = Type::array(value.ty.clone());
    rows.apply(array_agg_udaf(), vec![value], returns)
}

pub(super) fn collect_rows(rows: &mut Aggregation, values: Vec<Typed>) -> Result<Typed> {
    Ok(collect(rows, row(values)?))
}

/// Applies `finish` to the arguments of the rows in which the one at `required` is not NULL.
fn of_group(rows: &mut Aggregation, call: Call, required: usize, finish: RowBody) -> Result<Typed> {
    let collected = collect_rows(rows.only(call.value(required).expr.is_not_null()), call.values)?;
    Kernel::rows(call.name, call.returns, Nulls::Propagate, move |row| {
        if row[0].list().is_empty() { Ok(Datum::Null) } else { finish(row) }
    })
    .call(vec![collected])
}

/// The arguments for each row of the group.
fn group<'a>(row: &'a Row<'a>) -> impl Iterator<Item = &'a [Datum<'a>]> {
    row[0].list().iter().map(Datum::list)
}

/// An argument that is the same throughout the group.
fn setting<'a>(row: &'a Row<'a>, index: usize) -> &'a Datum<'a> {
    &row[0].list()[0].list()[index]
}

pub(super) fn histogram<'a>(
    values: impl Iterator<Item = &'a Datum<'a>>,
) -> Vec<(Datum<'a>, Datum<'a>)> {
    let mut counts = IndexMap::<_, usize>::new();
    values.filter_map(Datum::present).for_each(|value| *counts.entry(value).or_default() += 1);
    counts.into_iter().map(|(value, count)| (value.clone(), count.into())).collect()
}

/// The first argument of the rows that come first by the one at `key`. The one after that says how many.
fn top<'a>(row: &'a Row<'a>, key: usize, descending: bool) -> Result<Datum<'a>> {
    let count = setting(row, key + 1).integer();
    ensure!((1..=10_000).contains(&count), "the number of values to keep must be from 1 to 10000");
    let sorted = group(row).sorted_by(|left, right| {
        let order = left[key].cmp(&right[key]);
        left[key].double().is_nan().cmp(&right[key].double().is_nan()).then(if descending {
            order.reverse()
        } else {
            order
        })
    });
    Ok(sorted.take(count as usize).map(|values| &values[0]).collect())
}

/// Exact, as Trino's is for a small group.
fn percentile<'a>(row: &'a Row<'a>) -> Result<Datum<'a>> {
    let sorted = group(row).map(|values| &values[0]).sorted_unstable().collect_vec();
    ensure!(
        sorted.iter().all(|value| value.double().is_finite()),
        "approx_percentile needs finite values"
    );
    let at = |fraction: &Datum| {
        ensure!(
            !fraction.is_null() && (0.0..=1.0).contains(&fraction.double()),
            "a percentile must be from 0 to 1"
        );
        Ok(sorted[((fraction.double() * sorted.len() as f64) as usize).min(sorted.len() - 1)]
            .clone())
    };
    match setting(row, 1) {
        Datum::List(fractions) => fractions.iter().map(at).collect(),
        fraction => at(fraction),
    }
}

/// The count, and the sums of the second to fourth powers of the distances from the mean.
fn moments(row: &Row) -> [f64; 4] {
    let values = || row[0].list().iter().map(|values| values.list()[0].double());
    let count = values().count() as f64;
    let mean = values().sum::<f64>() / count;
    let sum = |power| values().map(|value| (value - mean).powi(power)).sum();
    [count, sum(2), sum(3), sum(4)]
}

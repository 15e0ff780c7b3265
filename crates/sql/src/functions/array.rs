//! Functions of arrays.

use std::collections::HashSet;

use itertools::Itertools;
use rand::seq::SliceRandom;

use super::collecting::histogram;
use super::{Body, Call, Registry, check_length, join_texts};
use crate::cast::{cast, coerce};
use crate::datum::Datum;
use crate::error::ensure;
use crate::kernel::{Kernel, Nulls, Row};
use crate::limits::MAX_GENERATED_ELEMENTS;
use crate::typed::Typed;
use crate::types::Type;
use crate::{Error, Result};

pub(super) fn register(registry: &mut Registry) {
    registry.strict("array_distinct", "array(T) -> array(T)", |row| {
        Ok(row[0].list().iter().unique().collect())
    });
    registry.strict("array_union", "array(T), array(T) -> array(T)", |row| {
        Ok(row.iter().flat_map(Datum::list).unique().collect())
    });
    registry.strict("array_intersect", "array(T), array(T) -> array(T)", |row| {
        // The order is that of the shorter array.
        let (longer, shorter) = if row[0].list().len() < row[1].list().len() {
            (&row[1], &row[0])
        } else {
            (&row[0], &row[1])
        };
        let members: HashSet<_> = shorter.list().iter().collect();
        Ok(longer.list().iter().filter(|element| members.contains(element)).unique().collect())
    });
    registry.strict("array_except", "array(T), array(T) -> array(T)", |row| {
        let excluded: HashSet<_> = row[1].list().iter().collect();
        Ok(row[0].list().iter().filter(|element| !excluded.contains(element)).unique().collect())
    });
    registry.strict("arrays_overlap", "array(T), array(T) -> boolean", |row| {
        let members: HashSet<_> = row[0].list().iter().filter_map(Datum::present).collect();
        let overlaps = row[1].list().iter().any(|element| members.contains(element));
        let is_known = row.iter().any(|array| array.list().is_empty()) || !row.iter().any(has_null);
        Ok((overlaps || is_known).then_some(overlaps).into())
    });
    registry.strict("array_histogram", "array(T) -> map(T, bigint)", |row| {
        Ok(Datum::Map(histogram(row[0].list().iter())))
    });
    registry.strict("array_max", "array(ORDERED) -> ORDERED", |row| {
        let numbers = row[0].list().iter().filter(|element| !element.double().is_nan());
        Ok(numbers.max().or(row[0].list().first()).into())
    });
    registry.strict("array_min", "array(ORDERED) -> ORDERED", |row| {
        Ok(row[0].list().iter().min().filter(|_| !has_null(&row[0])).into())
    });
    registry.strict("array_position", "array(T), T -> bigint", |row| {
        Ok(row[0]
            .list()
            .iter()
            .position(|element| element.sql_equals(&row[1]) == Some(true))
            .map_or(0, |index| index + 1)
            .into())
    });
    registry.strict("array_remove", "array(T), T -> array(T)", |row| {
        Ok(row[0]
            .list()
            .iter()
            .filter(|element| element.sql_equals(&row[1]) != Some(true))
            .collect())
    });
    registry.strict("contains_sequence", "array(T), array(T) -> boolean", |row| {
        let sought = row[1].list();
        Ok((sought.is_empty()
            || row[0].list().windows(sought.len()).any(|window| window == sought))
        .into())
    });
    registry.strict("array_sort", "array(ORDERED) -> array(ORDERED)", |row| {
        Ok(row[0].list().iter().sorted().collect())
    });
    registry
        .strict("reverse", "array(T) -> array(T)", |row| Ok(row[0].list().iter().rev().collect()));
    registry.add(
        "shuffle",
        "array(T) -> array(T)",
        Body::Volatile(|row| {
            let mut elements = row[0].list().to_vec();
            elements.shuffle(&mut rand::rng());
            Ok(Datum::List(elements))
        }),
    );
    registry.strict("flatten", "array(array(T)) -> array(T)", |row| {
        Ok(row[0].list().iter().flat_map(Datum::list).collect())
    });
    registry.strict("concat", "array(T), array(T)... -> array(T)", |row| {
        check_length(row.iter().map(Datum::weight).sum())?;
        Ok(row.iter().flat_map(Datum::list).collect())
    });
    registry.strict("concat", "array(T), T -> array(T)", |row| {
        Ok(row[0].list().iter().chain([&row[1]]).collect())
    });
    registry.strict("concat", "T, array(T) -> array(T)", |row| {
        Ok([&row[0]].into_iter().chain(row[1].list()).collect())
    });
    registry.strict("slice", "array(T), bigint, bigint -> array(T)", |row| {
        let (elements, start, length) = (row[0].list(), row[1].integer(), row[2].integer());
        ensure!(
            start != 0 && length >= 0,
            "slice needs a start other than 0, and a length from 0 up"
        );
        let skipped = if start > 0 { start - 1 } else { elements.len() as i64 + start };
        Ok(elements
            .iter()
            .skip(usize::try_from(skipped).unwrap_or(usize::MAX))
            .take(length as usize)
            .collect())
    });
    registry.strict("trim_array", "array(T), bigint -> array(T)", |row| {
        let (elements, dropped) = (row[0].list(), row[1].integer());
        ensure!(
            (0..=elements.len() as i64).contains(&dropped),
            "cannot trim {dropped} elements from an array of {}",
            elements.len()
        );
        Ok(elements[..elements.len() - dropped as usize].iter().collect())
    });
    registry.nullable("repeat", "T, bigint -> array(T)", |row| {
        let Some(count) = row[1].present() else {
            return Ok(Datum::Null);
        };
        let count = generated(count.integer().into())?;
        check_length(row[0].weight() * count)?;
        Ok(Datum::List(vec![row[0].clone(); count]))
    });
    registry.strict("sequence", "bigint, bigint, bigint? -> array(bigint)", |row| {
        let (start, stop) = (row[0].wide(), row[1].wide());
        let step = row.get(2).map_or(if start <= stop { 1 } else { -1 }, Datum::wide);
        Ok((0..sequence_length(stop - start, step)?)
            .map(|index| (start + index * step) as i64)
            .collect())
    });
    registry.strict("ngrams", "array(T), bigint -> array(array(T))", |row| {
        let (elements, size) = (row[0].list(), row[1].integer());
        ensure!(size > 0, "ngrams needs a size from 1 up");
        let Some(size) = Some(size as usize).filter(|size| *size < elements.len()) else {
            return Ok(Datum::List(vec![row[0].clone()]));
        };
        check_length(row[0].weight() * size.min(elements.len() - size + 1))?;
        Ok(elements.windows(size).map(|window| window.iter().collect::<Datum>()).collect())
    });
    registry.strict("combinations", "array(T), bigint -> array(array(T))", combinations);
    registry.composed("zip", "array(any), array(any)... -> array(ROW)", |call| {
        let returns =
            Type::array(Type::row(call.values.iter().map(|array| array.ty.children()[0].clone())));
        call.returning(returns, |row| {
            let length = row.iter().map(|array| array.list().len()).max().unwrap_or(0);
            Ok((0..length)
                .map(|index| row.iter().map(|array| array.list().get(index)).collect::<Datum>())
                .collect())
        })
    });
    registry.composed("array_join", "array(T), varchar, varchar? -> varchar", join);
}

fn has_null(array: &Datum) -> bool {
    array.list().iter().any(Datum::is_null)
}

/// A number of elements to make, if it is allowed.
fn generated(count: i128) -> Result<usize> {
    ensure!(
        (0..=MAX_GENERATED_ELEMENTS as i128).contains(&count),
        "can make from 0 to {MAX_GENERATED_ELEMENTS} elements, not {count}"
    );
    Ok(count as usize)
}

/// The number of elements in a sequence that covers `distance` in steps of `step`.
pub(super) fn sequence_length(distance: i128, step: i128) -> Result<i128> {
    ensure!(
        step != 0 && distance.signum() != -step.signum(),
        "the step of a sequence must lead from its start towards its end"
    );
    Ok(generated(distance / step + 1)? as i128)
}

fn combinations<'a>(row: &'a Row<'a>) -> Result<Datum<'a>> {
    const MOST_ELEMENTS: u128 = 100_000;
    let (elements, size) = (row[0].list(), row[1].integer());
    ensure!((0..=5).contains(&size), "combinations needs a size from 0 to 5");
    let size = size as usize;
    let count = (0..size).fold(1_u128, |count, taken| {
        count.saturating_mul(elements.len().saturating_sub(taken) as u128) / (taken as u128 + 1)
    });
    if count.saturating_mul(size as u128) > MOST_ELEMENTS {
        return Err(Error::TooLarge(format!(
            "combinations would make more than {MOST_ELEMENTS} elements"
        )));
    }
    check_length(row[0].weight() * count as usize * size / elements.len().max(1))?;
    // Ordered by the last element of each, then by the one before it.
    let picks = (0..elements.len())
        .combinations(size)
        .sorted_by(|left, right| left.iter().rev().cmp(right.iter().rev()));
    Ok(picks
        .map(|pick| pick.into_iter().map(|index| &elements[index]).collect::<Datum>())
        .collect())
}

fn join(mut call: Call) -> Result<Typed> {
    let texts = Type::array(Type::VARCHAR);
    let array = call.values.remove(0);
    call.values.insert(
        0,
        if array.ty.coerces_to(&texts) { coerce(array, &texts)? } else { cast(array, &texts)? },
    );
    let kernel = Kernel::rows(call.name, call.returns, Nulls::Propagate, |row| {
        join_texts(
            row[0].list().iter().filter_map(|element| element.present().or(row.get(2))),
            row[1].text(),
        )
    });
    kernel.call(call.values)
}

//! Looks into arrays and maps a batch at a time, without copying their elements.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::Int64Type;

use super::lambda::Elements;
use super::{Body, Registry};
use crate::Result;
use crate::datum::{Datum, Reader};
use crate::error::{ensure, excerpt};
use crate::kernel::{Batch, Kernel, compact};
use crate::typed::Typed;
use crate::types::Type;

pub(super) fn register(registry: &mut Registry) {
    let mut batch = |names, signatures, body| registry.add(names, signatures, Body::Batch(body));
    batch("cardinality", "array(T) -> bigint | map(K, V) -> bigint", |batch| {
        let elements = Elements::of(&batch.array(0)?)?;
        Ok(Arc::new(Int64Array::new(
            elements.spans().map(|span| span.len() as i64).collect(),
            elements.nulls,
        )))
    });
    batch("element_at", "array(T), bigint -> T", |batch| by_position(batch, false));
    batch("$subscript", "array(T), bigint -> T", |batch| by_position(batch, true));
    batch("element_at", "map(K, V), K -> V", |batch| by_key(batch, false));
    batch("$subscript", "map(K, V), K -> V", |batch| by_key(batch, true));
    batch("contains", "array(T), T -> boolean", contains);
    batch("map_keys", "map(K, V) -> array(K)", |batch| side(batch, 0));
    batch("map_values", "map(K, V) -> array(V)", |batch| side(batch, 1));
    batch("map_entries", "map(K, V) -> array(row(K, V))", |batch| {
        let entries = Elements::of(&batch.array(0)?)?;
        let pairs = crate::operators::make_rows(
            entries.values.as_struct().columns().to_vec(),
            batch.returns.children()[0],
        )?;
        entries.with_values(pairs, batch.returns)
    });
}

fn side(batch: &Batch, index: usize) -> Result<ArrayRef> {
    let entries = Elements::of(&batch.array(0)?)?;
    entries.with_values(Arc::clone(entries.values.as_struct().column(index)), batch.returns)
}

/// A subscript must be within the array, where `element_at` gives NULL, and counts back from -1 too.
fn by_position(batch: &Batch, is_subscript: bool) -> Result<ArrayRef> {
    let (elements, positions) = (Elements::of(&batch.array(0)?)?, batch.array(1)?);
    let pick = |(row, (span, position)): (usize, (std::ops::Range<usize>, Option<i64>))| {
        let Some(position) = position.filter(|_| elements.is_present(row)) else {
            return Ok(None);
        };
        let length = span.len() as i64;
        ensure!(position != 0, "positions in an array start at 1");
        ensure!(
            !is_subscript || (1..=length).contains(&position),
            "subscript {position} is outside an array of {length}: element_at gives NULL instead"
        );
        let offset = if position > 0 { position - 1 } else { length + position };
        Ok((0..length).contains(&offset).then(|| span.start as u32 + offset as u32))
    };
    let indices: UInt32Array = elements
        .spans()
        .zip(positions.as_primitive::<Int64Type>())
        .enumerate()
        .map(pick)
        .collect::<Result<_>>()?;
    Ok(take(&elements.values, &indices, None)?)
}

/// For each row, the span of its collection in `elements`, and the second argument, unless either is NULL.
fn each_search<T>(
    batch: &Batch,
    elements: &Elements,
    mut search: impl FnMut(std::ops::Range<usize>, &Datum) -> Result<Option<T>>,
) -> Result<Vec<Option<T>>> {
    let sought = compact(&batch.values[1])?;
    let (reader, last) = (Reader::new(&sought)?, sought.len() - 1);
    let row = |(row, span): (usize, _)| match reader.get(row.min(last)).present() {
        Some(sought) if elements.is_present(row) => search(span, sought),
        _ => Ok(None),
    };
    elements.spans().enumerate().map(row).collect()
}

fn by_key(batch: &Batch, is_subscript: bool) -> Result<ArrayRef> {
    let entries = Elements::of(&batch.array(0)?)?;
    let sides = entries.values.as_struct();
    let keys = Reader::new(sides.column(0))?;
    let indices = each_search(batch, &entries, |mut span, key| {
        let found = span.find(|index| keys.get(*index).sql_equals(key) == Some(true));
        ensure!(
            found.is_some() || !is_subscript,
            "the map has no key {}: element_at gives NULL instead",
            excerpt(&crate::cast::text::format(key, &batch.types[1])?)
        );
        Ok(found.map(|index| index as u32))
    })?;
    Ok(take(sides.column(1), &UInt32Array::from(indices), None)?)
}

fn contains(batch: &Batch) -> Result<ArrayRef> {
    let elements = Elements::of(&batch.array(0)?)?;
    let values = Reader::new(&elements.values)?;
    let verdicts = each_search(batch, &elements, |span, sought| {
        let mut verdict = Some(false);
        for index in span {
            match values.get(index).sql_equals(sought) {
                Some(true) => return Ok(Some(true)),
                Some(false) => {}
                None => verdict = None,
            }
        }
        Ok(verdict)
    })?;
    Ok(Arc::new(BooleanArray::from(verdicts)))
}

/// The numbers from 1 to the length of the longest of `arrays`, for WITH ORDINALITY.
pub(crate) fn ordinals(arrays: Vec<Typed>) -> Result<Typed> {
    let kernel = Kernel::batch("$ordinals", Type::array(Type::BigInt), |batch| {
        let mut lengths = vec![0; batch.rows];
        for array in batch.arrays_from(0)? {
            lengths
                .iter_mut()
                .zip(Elements::of(&array)?.spans())
                .for_each(|(longest, span)| *longest = span.len().max(*longest));
        }
        let values: ArrayRef = Arc::new(Int64Array::from_iter_values(
            lengths.iter().flat_map(|length| 1..=*length as i64),
        ));
        let shape = Elements {
            offsets: OffsetBuffer::from_lengths(lengths),
            values: Arc::clone(&values),
            nulls: None,
        };
        shape.with_values(values, batch.returns)
    });
    kernel.call(arrays)
}

//! The elements of a column of arrays or maps, as one column of their own.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, UInt32Array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::take;
use arrow::datatypes::DataType;

use crate::Result;
use crate::datum::check_size;
use crate::error::invalid;
use crate::functions::Call;
use crate::kernel::Kernel;
use crate::typed::Typed;
use crate::types::Type;

/// `values` has exactly the elements of the rows that are not NULL: a lambda must see no others.
pub(crate) struct Elements {
    pub offsets: OffsetBuffer<i32>,
    /// For maps, their entries.
    pub values: ArrayRef,
    pub nulls: Option<NullBuffer>,
}

impl Elements {
    pub(crate) fn of(collections: &ArrayRef) -> Result<Self> {
        let (offsets, values): (_, ArrayRef) = match collections.as_map_opt() {
            Some(maps) => (maps.offsets(), Arc::new(maps.entries().clone())),
            None => (
                collections.as_list::<i32>().offsets(),
                Arc::clone(collections.as_list::<i32>().values()),
            ),
        };
        let all = Self { offsets: offsets.clone(), values, nulls: collections.nulls().cloned() };
        let visible = || {
            all.spans().enumerate().map(|(row, span)| if all.is_present(row) { span } else { 0..0 })
        };
        let offsets = OffsetBuffer::<i32>::from_lengths(visible().map(|span| span.len()));
        let (first, count) = (all.offsets[0], offsets[collections.len()]);
        let values = if count == all.offsets[collections.len()] - first {
            all.values.slice(first as usize, count as usize)
        } else {
            take(
                &all.values,
                &UInt32Array::from_iter_values(visible().flatten().map(|index| index as u32)),
                None,
            )?
        };
        Ok(Self { offsets, values, nulls: all.nulls })
    }

    /// Where each row's elements are in `values`.
    pub(crate) fn spans(&self) -> impl Iterator<Item = Range<usize>> {
        self.offsets.windows(2).map(|ends| ends[0] as usize..ends[1] as usize)
    }

    pub(crate) fn is_present(&self, row: usize) -> bool {
        self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
    }

    /// `column`, with each row repeated for each of its elements.
    pub(crate) fn repeat(&self, column: &ArrayRef) -> Result<ArrayRef> {
        if column.data_type().primitive_width().is_none() {
            let longest = self.spans().map(|span| span.len()).max().unwrap_or(0);
            // Weighing row by row is slow, so it is done only if the worst case is too large.
            if check_size(weight(column)?.saturating_mul(longest)).is_err() {
                let row = |(row, span): (usize, Range<usize>)| {
                    Ok(weight(&take(column, &UInt32Array::from(vec![row as u32]), None)?)?
                        * span.len())
                };
                check_size(self.spans().enumerate().map(row).sum::<Result<usize>>()?)?;
            }
        }
        let rows =
            self.spans().zip(0..).flat_map(|(span, row)| std::iter::repeat_n(row, span.len()));
        Ok(take(column, &UInt32Array::from_iter_values(rows), None)?)
    }

    /// Arrays or maps of the same shape, with other elements.
    pub(crate) fn with_values(&self, values: ArrayRef, ty: &Type) -> Result<ArrayRef> {
        let (offsets, nulls) = (self.offsets.clone(), self.nulls.clone());
        Ok(match ty.to_arrow() {
            DataType::Map(field, _) => Arc::new(MapArray::try_new(
                field,
                offsets,
                values.as_struct().clone(),
                nulls,
                false,
            )?),
            DataType::List(field) => Arc::new(ListArray::try_new(field, offsets, values, nulls)?),
            _ => return Err(invalid!("{ty} has no elements")),
        })
    }

    /// Maps of the same shape, with other keys and values.
    pub(crate) fn to_maps(&self, keys: ArrayRef, values: ArrayRef, ty: &Type) -> Result<ArrayRef> {
        let pair = crate::types::entry_fields(keys.data_type().clone(), values.data_type().clone());
        self.with_values(Arc::new(StructArray::try_new(pair, vec![keys, values], None)?), ty)
    }
}

fn weight(column: &ArrayRef) -> Result<usize> {
    Ok(column.to_data().get_slice_memory_size()?)
}

/// A call that evaluates its lambda for each element of its first argument, and leaves the rest to `finish`.
pub(super) fn over_elements(
    mut call: Call,
    finish: fn(&Elements, ArrayRef, &Type) -> Result<ArrayRef>,
) -> Result<Typed> {
    let lambda = call.lambdas.remove(0);
    let spreads = lambda.parameters.len() > 1;
    let (closure, captures) = lambda.compile()?;
    let bodies = vec![closure.body.clone()];
    let kernel = Kernel::batch(call.name, call.returns, move |batch| {
        let elements = Elements::of(&batch.array(0)?)?;
        let mut inputs = if spreads {
            elements.values.as_struct().columns().to_vec()
        } else {
            vec![Arc::clone(&elements.values)]
        };
        for capture in batch.arrays_from(1)? {
            inputs.push(elements.repeat(&capture)?);
        }
        finish(&elements, closure.evaluate(inputs, elements.values.len())?, batch.returns)
    });
    kernel.with_bodies(bodies).call(call.values.into_iter().chain(captures).collect())
}

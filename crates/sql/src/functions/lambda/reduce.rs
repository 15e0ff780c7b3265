//! `reduce`, which takes the first element of every row at once, then the second, and so on.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt32Array, new_null_array};
use arrow::compute::{interleave, take};

use super::Elements;
use crate::Result;
use crate::closure::{Closure, Lambda};
use crate::kernel::Kernel;
use crate::typed::Typed;

pub(crate) fn reduce(array: Typed, initial: Typed, step: Lambda, finish: Lambda) -> Result<Typed> {
    let returns = finish.body.ty.clone();
    let ((step, step_captures), (finish, finish_captures)) = (step.compile()?, finish.compile()?);
    let (bodies, step_count) = (vec![step.body.clone(), finish.body.clone()], step_captures.len());
    let kernel = Kernel::batch("reduce", returns, move |batch| {
        let elements = Elements::of(&batch.array(0)?)?;
        let captures = batch.arrays_from(2)?;
        let (step_captures, finish_captures) = captures.split_at(step_count);
        let spans: Vec<_> = elements.spans().collect();

        // Where each row's result is among `results`. The first of those is the NULL for a NULL array.
        let mut results = vec![new_null_array(&batch.returns.to_arrow(), 1)];
        let mut places = vec![(0, 0); batch.rows];
        let mut rows: Vec<_> = (0..batch.rows).filter(|row| elements.is_present(*row)).collect();
        let mut states = pick(&batch.array(1)?, rows.iter().copied())?;
        let mut position = 0;
        while !rows.is_empty() {
            let (going, done): (Vec<_>, Vec<_>) =
                (0..rows.len()).partition(|slot| position < spans[rows[*slot]].len());
            if !done.is_empty() {
                let done_rows: Vec<_> = done.iter().map(|slot| rows[*slot]).collect();
                done_rows
                    .iter()
                    .enumerate()
                    .for_each(|(index, row)| places[*row] = (results.len(), index));
                results.push(apply(
                    &finish,
                    vec![pick(&states, done)?],
                    finish_captures,
                    &done_rows,
                )?);
                rows = going.iter().map(|slot| rows[*slot]).collect();
                states = pick(&states, going)?;
            }
            let next = pick(&elements.values, rows.iter().map(|row| spans[*row].start + position))?;
            states = apply(&step, vec![Arc::clone(&states), next], step_captures, &rows)?;
            position += 1;
        }
        Ok(interleave(&results.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>(), &places)?)
    });
    kernel
        .with_bodies(bodies)
        .call([array, initial].into_iter().chain(step_captures).chain(finish_captures).collect())
}

fn apply(
    closure: &Closure,
    mut inputs: Vec<ArrayRef>,
    captures: &[ArrayRef],
    rows: &[usize],
) -> Result<ArrayRef> {
    for capture in captures {
        inputs.push(pick(capture, rows.iter().copied())?);
    }
    closure.evaluate(inputs, rows.len())
}

fn pick(column: &ArrayRef, indices: impl IntoIterator<Item = usize>) -> Result<ArrayRef> {
    Ok(take(
        column,
        &UInt32Array::from_iter_values(indices.into_iter().map(|index| index as u32)),
        None,
    )?)
}

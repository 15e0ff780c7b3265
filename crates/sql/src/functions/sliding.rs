//! Aggregates over a sliding window that never subtract.
//!
//! DataFusion subtracts each value that leaves the frame. With doubles, that loses small values beside
//! a large one for good, and cannot undo a NaN. Here the frame is a queue made of two stacks instead.

use std::fmt;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature};

/// `function`, for use in a window.
pub(super) fn sliding(function: Arc<AggregateUDF>) -> Arc<AggregateUDF> {
    Arc::new(AggregateUDF::new_from_impl(Sliding(function)))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Sliding(Arc<AggregateUDF>);

impl AggregateUDFImpl for Sliding {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        Ok(types.to_vec())
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.0.return_type(types)
    }

    fn accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.0.accumulator(arguments)
    }

    fn create_sliding_accumulator(
        &self,
        arguments: AccumulatorArgs,
    ) -> Result<Box<dyn Accumulator>> {
        if arguments.is_distinct {
            return self.0.create_sliding_accumulator(arguments);
        }
        let (function, schema, returns) =
            (Arc::clone(&self.0), arguments.schema.clone(), arguments.return_field);
        let (exprs, fields) = (arguments.exprs.to_vec(), arguments.expr_fields.to_vec());
        let empty = move || {
            function.accumulator(AccumulatorArgs {
                return_field: Arc::clone(&returns),
                schema: &schema,
                ignore_nulls: false,
                order_bys: &[],
                is_reversed: false,
                name: function.name(),
                is_distinct: false,
                exprs: &exprs,
                expr_fields: &fields,
            })
        };
        Ok(Box::new(Frame {
            newer_total: empty()?,
            empty: Box::new(empty),
            older: Vec::new(),
            newer: Vec::new(),
        }))
    }
}

struct Frame {
    empty: Box<dyn Fn() -> Result<Box<dyn Accumulator>> + Send + Sync>,
    /// For each older row, the state of it and the older rows after it. The oldest is last.
    older: Vec<Vec<ScalarValue>>,
    /// The batches that came after those.
    newer: Vec<Vec<ArrayRef>>,
    newer_total: Box<dyn Accumulator>,
}

impl Frame {
    fn total(&mut self) -> Result<Box<dyn Accumulator>> {
        let mut total = (self.empty)()?;
        for state in self.older.last().into_iter().chain([&self.newer_total.state()?]) {
            total.merge_batch(
                &state.iter().map(ScalarValue::to_array).collect::<Result<Vec<_>>>()?,
            )?;
        }
        Ok(total)
    }

    fn make_newer_older(&mut self) -> Result<()> {
        let mut suffix = (self.empty)()?;
        for columns in self.newer.drain(..).rev() {
            for row in (0..columns[0].len()).rev() {
                suffix.update_batch(
                    &columns.iter().map(|column| column.slice(row, 1)).collect::<Vec<_>>(),
                )?;
                self.older.push(suffix.state()?);
            }
        }
        self.newer_total = (self.empty)()?;
        Ok(())
    }
}

impl Accumulator for Frame {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.newer.push(columns.to_vec());
        self.newer_total.update_batch(columns)
    }

    fn retract_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        for _ in 0..columns[0].len() {
            if self.older.is_empty() {
                self.make_newer_older()?;
            }
            self.older.pop();
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.total()?.evaluate()
    }

    fn size(&self) -> usize {
        self.older.len() * self.older.first().map_or(0, ScalarValue::size_of_vec)
            + self.newer.len() * size_of::<Vec<ArrayRef>>()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.total()?.state()
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        datafusion::common::internal_err!("the frame of a window is never merged")
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Frame").finish_non_exhaustive()
    }
}

//! Aggregates of doubles over a sliding window, from which a NaN or an infinity can leave again.
//!
//! DataFusion subtracts each value that leaves the frame, which cannot undo one of those.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::datatypes::{DataType, Float64Type};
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

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.0.accumulator(arguments)
    }

    fn create_sliding_accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Frame { finite: self.0.create_sliding_accumulator(arguments)?, unusual: [0; 3], is_total: ["sum", "avg"].contains(&self.name()) }))
    }
}

#[derive(Debug)]
struct Frame {
    /// Sees only the rows that are finite.
    finite: Box<dyn Accumulator>,
    /// How many NaNs, positive infinities and negative ones are in the frame.
    unusual: [isize; 3],
    is_total: bool,
}

impl Frame {
    /// `columns` with NULL for each value that is not finite. Those are counted instead.
    fn screen(&mut self, columns: &[ArrayRef], change: isize) -> Vec<ArrayRef> {
        let mut screen = |value: Option<f64>| match value {
            Some(value) if !value.is_finite() => {
                self.unusual[if value.is_nan() { 0 } else { 1 + usize::from(value < 0.0) }] += change;
                None
            }
            other => other,
        };
        let screened = columns.iter().map(|column| column.as_primitive::<Float64Type>().iter().map(&mut screen).collect::<Float64Array>());
        screened.map(|column| Arc::new(column) as ArrayRef).collect()
    }
}

impl Accumulator for Frame {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let finite = self.screen(columns, 1);
        self.finite.update_batch(&finite)
    }

    fn retract_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let finite = self.screen(columns, -1);
        self.finite.retract_batch(&finite)
    }

    fn supports_retract_batch(&self) -> bool {
        self.finite.supports_retract_batch()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(match self.unusual {
            [0, 0, 0] => self.finite.evaluate()?,
            [0, _, 0] if self.is_total => f64::INFINITY.into(),
            [0, 0, _] if self.is_total => f64::NEG_INFINITY.into(),
            _ => f64::NAN.into(),
        })
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.finite.size()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.finite.state()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.finite.merge_batch(states)
    }
}

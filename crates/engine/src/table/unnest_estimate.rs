//! A size for UNNEST. DataFusion has none, and would build a join's hash table from the set instead.

use datafusion::common::stats::Precision;
use datafusion::common::{Result, Statistics};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::operator_statistics::{
    ExtendedStatistics, StatisticsProvider, StatisticsResult,
};
use datafusion::physical_plan::unnest::UnnestExec;

const ASSUMED_ELEMENTS: usize = 10;
const ASSUMED_VALUE_BYTES: usize = 16;

#[derive(Debug)]
pub(crate) struct UnnestEstimate;

impl StatisticsProvider for UnnestEstimate {
    fn compute_statistics(
        &self,
        plan: &dyn ExecutionPlan,
        inputs: &[ExtendedStatistics],
    ) -> Result<StatisticsResult> {
        let input_rows = plan
            .downcast_ref::<UnnestExec>()
            .and(inputs.first())
            .and_then(|input| input.base().num_rows.get_value());
        let Some(rows) = input_rows.map(|rows| rows.saturating_mul(ASSUMED_ELEMENTS)) else {
            return Ok(StatisticsResult::Delegate);
        };
        let schema = plan.schema();
        let bytes = rows.saturating_mul(schema.fields().len() * ASSUMED_VALUE_BYTES);
        let statistics = Statistics::new_unknown(&schema)
            .with_num_rows(Precision::Inexact(rows))
            .with_total_byte_size(Precision::Inexact(bytes));
        Ok(StatisticsResult::Computed(ExtendedStatistics::new(statistics)))
    }
}

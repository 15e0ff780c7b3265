//! The settings and rules that a session needs to run our plans.

mod check_comparisons;
mod short_circuit;

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use datafusion::optimizer::Analyzer;

pub(crate) use check_comparisons::check_json_comparisons;
pub(crate) use short_circuit::short_circuit;

/// Sets a session up for the plans of [`plan`](crate::plan). Call it after `with_config`.
///
/// A plan carries its functions with it, so none is registered, and DataFusion's defaults are not needed.
pub fn configure(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    let options = builder.config().get_or_insert_default().options_mut();
    // Our functions are typed as nullable, where the physical planner may know better.
    options.execution.skip_physical_aggregate_schema_check = true;
    let mut rules = Analyzer::new().rules;
    rules.insert(0, Arc::new(check_comparisons::CheckComparisons));
    builder
        .with_analyzer_rules(rules)
        .with_physical_optimizer_rule(Arc::new(short_circuit::ShortCircuit))
}

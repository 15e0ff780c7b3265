//! From a parsed query to a plan that can run.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use aerospike_arrow::{BinSearch, MAX_BIN_NAME};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::joins::{CrossJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::sql::sqlparser::ast::Query;
use itertools::Itertools;

use crate::catalog::connection::Freshness;
use crate::catalog::table::is_key_type;
use crate::error::{Result, bail, error};
use crate::lineage::key_equality::{self, ComparedTypes};
use crate::memory::batch_bytes;
use crate::resolver::{Reading, Resolved, Resolver};
use crate::run::Run;
use crate::table::{SetTable, access_path, null_skipping};
use crate::wire;

const ASSUMED_ROW_BYTES: u64 = 512;
const BATCH_ROWS: std::ops::RangeInclusive<u64> = 16..=32_768;

/// A query whose names are all resolved.
#[derive(Debug)]
pub(crate) struct Bound {
    pub(crate) plan: LogicalPlan,
    pub(crate) names: Vec<String>,
    pub(crate) parameter_types: Vec<DataType>,
    /// The plan holds the time at which it was made.
    pub(crate) reads_clock: bool,
    pub(crate) resolved: Resolved,
    pub(crate) state: SessionState,
    is_optimized: bool,
    planned_ahead: Option<Arc<dyn ExecutionPlan>>,
}

impl Run {
    /// Plans a query, again and again if that teaches something about its tables.
    pub(crate) async fn bind(&self, query: &Query, mut reading: Reading) -> Result<Bound> {
        let mut state = self.engine.state.clone();
        state.execution_props_mut().query_execution_start_time = Some(self.started);
        if reading.input.is_some() {
            // Sharing an upload among threads would gather its rows, of unknown size, by count.
            state.config_mut().options_mut().execution.target_partitions = 1;
        }
        let context = aeroflight_sql::Context {
            user: self.session.user.clone(),
            catalog: self.catalog(None).ok().map(|catalog| catalog.name().to_owned()),
            schema: self.session.schema.clone(),
            parameters: self.parameters.clone(),
        };
        let mut key_types = None;
        let mut searched = HashSet::new();
        'planning: loop {
            let resolver = Resolver::new(self, &reading, key_types.as_ref());
            let planned = aeroflight_sql::plan(&state, query.clone(), &resolver, &context).await;
            let (resolved, mentions_key) = resolver.finish();
            let has_untyped_key = resolved
                .scans
                .iter()
                .any(|scan| scan.columns()[scan.table.key].data_type.is_null());
            let planned = match planned {
                Ok(planned) => planned,
                Err(aeroflight_sql::Error::UnknownColumn { name, message })
                    if searched.insert(name.clone()) =>
                {
                    match look_for_bin(&resolved.scans, &name).await? {
                        BinSearch::Found(..) => continue,
                        BinSearch::Absent => bail!(InvalidArgument, "{message}"),
                        BinSearch::TimedOut => bail!(
                            InvalidArgument,
                            "{message} (The set is too large to search to its end for such a bin. If it has one, run ANALYZE on it, \
                             or define the table.)"
                        ),
                    }
                }
                Err(_) if has_untyped_key => {
                    key_types = Some(choose_key_types(&resolved.scans, HashMap::new()).await?);
                    continue;
                }
                Err(cause) => return Err(cause.into()),
            };
            if reading.is_copy
                && !planned.uses_wildcard
                && resolved.scans.iter().any(|scan| scan.table.is_inferred())
            {
                reading.is_copy = false;
                continue;
            }
            // A name that went to an outer query may be a bin that an inner table's sample missed.
            for name in &planned.outer_names {
                if searched.insert(name.clone())
                    && matches!(look_for_bin(&resolved.scans, name).await?, BinSearch::Found(..))
                {
                    continue 'planning;
                }
            }
            let parameter_types = planned.parameter_types();
            let key_names = resolved
                .scans
                .iter()
                .map(|scan| scan.catalog.settings.key_name.as_str())
                .unique()
                .collect_vec();
            let (plan, compared) = match mentions_key && !key_names.is_empty() {
                true => key_equality::rewrite(planned.plan, &state, &key_names)?,
                false => (planned.plan, HashMap::new()),
            };
            if has_untyped_key {
                key_types = Some(choose_key_types(&resolved.scans, compared).await?);
                continue;
            }
            let names = planned.names;
            return Ok(Bound {
                plan,
                names,
                parameter_types,
                reads_clock: planned.reads_clock,
                resolved,
                state,
                is_optimized: false,
                planned_ahead: None,
            });
        }
    }
}

/// Searches the inferred tables for a bin that their samples missed.
async fn look_for_bin(scans: &[SetTable], name: &str) -> Result<BinSearch> {
    let mut outcome = BinSearch::Absent;
    let inferred = scans.iter().filter(|scan| {
        scan.table.is_inferred()
            && name.len() <= MAX_BIN_NAME
            && scan.table.resolve_column(name).is_err()
    });
    for scan in inferred.unique_by(|scan| &scan.table.name).collect_vec() {
        match scan.catalog.search_bin(&scan.table, name).await? {
            found @ BinSearch::Found(..) => return Ok(found),
            BinSearch::TimedOut => outcome = BinSearch::TimedOut,
            BinSearch::Absent => {}
        }
    }
    Ok(outcome)
}

/// A key with no declared type takes that of the values it is compared with, or else of stored keys.
async fn choose_key_types(scans: &[SetTable], mut types: ComparedTypes) -> Result<ComparedTypes> {
    types.retain(|_, compared| !compared.is_null());
    for scan in scans.iter().filter(|scan| !scan.table.key_type_known && !scan.table.is_inferred())
    {
        if !types.contains_key(&scan.table.name) {
            let stored = &scan.catalog.connection.sample(&scan.table.set).await?.key;
            if stored.present > 0 {
                types.insert(
                    scan.table.name.clone(),
                    Some(stored.flat_type()).filter(is_key_type).unwrap_or(DataType::LargeUtf8),
                );
            }
        }
    }
    Ok(types)
}

impl Bound {
    pub(crate) fn types(&self) -> impl Iterator<Item = &DataType> {
        self.plan.schema().fields().iter().map(|field| field.data_type())
    }

    pub(crate) fn wire_schema(&self) -> SchemaRef {
        wire::schema(std::iter::zip(self.names.iter().map(String::as_str), self.types()))
    }

    pub(crate) fn optimize(&mut self) -> Result<()> {
        if !self.is_optimized {
            self.plan = null_skipping::mark_scans(self.state.optimize(&self.plan)?)?;
            self.is_optimized = true;
        }
        Ok(())
    }

    pub(crate) async fn physical(&mut self) -> Result<Arc<dyn ExecutionPlan>> {
        self.optimize()?;
        self.check_forced_index().await?;
        let orders_joins = self.resolved.scans.len() > 1;
        let mut record_bytes = if self.resolved.scans.is_empty() { ASSUMED_ROW_BYTES } else { 1 };
        for SetTable { catalog, table, .. } in &self.resolved.scans {
            record_bytes = catalog
                .connection
                .size(&table.set, Freshness::Recent)
                .await?
                .record_bytes
                .max(record_bytes);
            if orders_joins {
                catalog.connection.sample(&table.set).await?;
            }
        }
        let rows = batch_bytes(&self.state) as u64 / record_bytes;
        let rows = rows.clamp(*BATCH_ROWS.start(), *BATCH_ROWS.end());
        self.state
            .config_mut()
            .options_mut()
            .set("datafusion.execution.batch_size", &rows.to_string())?;
        let planner = self.state.query_planner();
        with_yields(planner.create_physical_plan(&self.plan, &self.state).await?)
    }

    /// Does the planning that [`Self::stream`] would.
    pub(crate) async fn plan_ahead(mut self) -> Result<Self> {
        self.planned_ahead = Some(self.physical().await?);
        Ok(self)
    }

    pub(crate) async fn stream(mut self) -> Result<SendableRecordBatchStream> {
        let plan = match self.planned_ahead.take() {
            Some(plan) => plan,
            None => self.physical().await?,
        };
        Ok(execute_stream(plan, self.state.task_ctx())?)
    }

    /// Each scan of the forced index's set uses it or fails. This catches a query with no such scan.
    async fn check_forced_index(&self) -> Result<()> {
        let Some(name) =
            self.resolved.scans.first().and_then(|scan| scan.options.forced_index.as_ref())
        else {
            return Ok(());
        };
        for scan in &self.resolved.scans {
            if access_path::forced_index(scan).await?.is_some() {
                return Ok(());
            }
        }
        Err(error!(
            InvalidArgument,
            "sindex_name is {name}, but no set in this query has that index; the schema's {} table lists the indexes. \
             Change it, or RESET SESSION sindex_name",
            self.resolved.scans[0].catalog.settings.index_table_name
        ))
    }
}

/// DataFusion yields only where rows are read. A product of small inputs would hold its thread for
/// hours, deaf to cancelling, killing and timeouts.
fn with_yields(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let yielding = plan.transform_up(|node| {
        Ok(match node.is::<CrossJoinExec>() || node.is::<NestedLoopJoinExec>() {
            true => Transformed::yes(Arc::new(CooperativeExec::new(node)) as _),
            false => Transformed::no(node),
        })
    });
    Ok(yielding?.data)
}

/// Whether an optimised plan reads only by key, or no table at all.
pub(crate) fn is_light(plan: &LogicalPlan) -> bool {
    let outcome = plan.apply_with_subqueries(|node| {
        Ok(match node {
            LogicalPlan::TableScan(scan)
                if SetTable::of(scan)
                    .is_some_and(|set| set.named_records(&scan.filters).is_some()) =>
            {
                TreeNodeRecursion::Continue
            }
            LogicalPlan::TableScan(_) | LogicalPlan::Unnest(_) | LogicalPlan::RecursiveQuery(_) => {
                TreeNodeRecursion::Stop
            }
            _ => TreeNodeRecursion::Continue,
        })
    });
    matches!(outcome, Ok(TreeNodeRecursion::Continue))
}

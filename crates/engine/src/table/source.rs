//! The physical scan: turns a read plan into reads of the cluster.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use aerospike_arrow::{
    Access, Column, MisfitPolicy, Operand, PARTITIONS, Read, ReadStats, Source, Step, UnknownBins,
};
use arrow::array::{RecordBatch, RecordBatchOptions, new_null_array};
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{TreeNodeIterator, TreeNodeRecursion};
use datafusion::common::{Result, Statistics};
use datafusion::datasource::source::DataSource;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_plan::DisplayFormatType;
use datafusion::physical_plan::filter_pushdown::{FilterPushdownPropagation, PushedDown};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{Stream, StreamExt};
use itertools::Itertools;
use parking_lot::Mutex;

use super::dynamic_filter::DynamicFilter;
use super::output::{Output, Wanted};
use super::read_plan::{ReadPlan, operands};
use super::{SetTable, estimate, misfit, wording};
use crate::catalog::connection::Freshness;
use crate::catalog::table::bin_of;
use crate::error::{Error, bail};
use crate::names::identifier;

/// While a filter is still narrowing, a large scan stops at these partitions to take it up again.
const STAGE_ENDS: [u16; 2] = [32, 512];
const MIN_STAGED_RECORDS: u64 = 2_000;

#[derive(Debug, Clone)]
pub(crate) struct SetSource {
    scan: Arc<SetTable>,
    plan: ReadPlan,
    outputs: Vec<Output>,
    schema: SchemaRef,
    dynamic_filters: Vec<DynamicFilter>,
    received: Arc<ReadStats>,
    /// What dynamic filters made of the read, for EXPLAIN ANALYZE.
    narrowed: Arc<Mutex<Option<String>>>,
}

impl SetSource {
    pub(super) fn new(
        scan: Arc<SetTable>,
        plan: ReadPlan,
        outputs: Vec<Output>,
    ) -> Result<Self, Error> {
        if let Some(output) =
            outputs.iter().find(|output| scan.columns[output.column].source == Source::LastUpdate)
        {
            bail!(
                InvalidArgument,
                "Aerospike does not send {}, so it cannot be selected; it can only be compared with a timestamp in WHERE",
                output.field.name()
            );
        }
        Ok(Self {
            schema: schema_of(&outputs),
            scan,
            plan,
            outputs,
            dynamic_filters: Vec::new(),
            received: Arc::default(),
            narrowed: Arc::default(),
        })
    }

    fn wanted(&self) -> Wanted {
        let table = &self.scan.table;
        let mut wanted = Wanted::default();
        // Batch reads do not return keys, so fetching them would take a second round trip.
        let knows_every_key = matches!(&self.plan.path.access, Access::Digests(digests)
            if self.fills_keys() && self.scan.known_keys.covers(digests));
        for output in &self.outputs {
            if output.column != table.key || !knows_every_key {
                wanted.add(output.column, output.fields.clone());
            }
        }
        if self.fills_keys() {
            wanted.add(table.digest, Vec::new());
        }
        // The filter expression lets misfits through, so that the decoder can report them.
        if self.scan.catalog.settings.misfits == MisfitPolicy::Fail {
            for operand in self
                .plan
                .pushed()
                .filter_map(|condition| condition.predicate.as_ref())
                .flat_map(operands)
            {
                if let Operand::Column {
                    column: Column { name, source: Source::Bin { .. } | Source::Key, .. },
                    path,
                } = operand
                    && let Some(position) = table.position(name)
                {
                    let fields = path.iter().map_while(|step| match step {
                        Step::Field(name) => Some(name.clone()),
                        _ => None,
                    });
                    wanted.add(position, fields.collect());
                }
            }
        }
        wanted
    }

    fn fills_keys(&self) -> bool {
        !self.scan.known_keys.is_empty()
            && self.outputs.iter().any(|output| output.column == self.scan.table.key)
    }

    /// Whether this is a `*` over an inferred table, which must notice bins that it has no column for.
    fn watches_for_bins(&self) -> bool {
        let table = &self.scan.table;
        let is_output = |position| self.outputs.iter().any(|output| output.column == position);
        table.is_inferred() && table.visible().all(is_output)
    }

    fn read(&self, plan: &ReadPlan, columns: Vec<Column>, partitions: Range<u16>) -> Read {
        let SetTable { table, options, catalog, .. } = &*self.scan;
        let mut read = Read::new(table.set.clone(), columns);
        read.access = plan.path.access.clone();
        read.filter = plan.filter.clone();
        read.limit = plan.limit;
        read.partitions = partitions;
        read.misfits = catalog.settings.misfits;
        read.records_per_second = options.rate_limit.clone();
        read.now = options.started;
        read.max_batch_bytes = options.max_batch_bytes;
        read.observer = Arc::clone(&self.received);
        read.walked_records = Some(plan.size.walked_records());
        read.may_drop_empty_records = self.scan.skips_null_rows;
        if self.watches_for_bins() {
            read.known_bins = Some(table.bins().map(str::to_owned).collect());
            read.unknown_bins =
                if options.copies_all_bins { UnknownBins::Fail } else { UnknownBins::Report };
        }
        read
    }

    /// The read plan with what the dynamic filters know by now.
    async fn current_plan(&self, freshness: Option<Freshness>) -> Result<ReadPlan, Error> {
        let learnt = self
            .dynamic_filters
            .iter()
            .flat_map(|filter| filter.conditions(&self.scan))
            .collect_vec();
        if learnt.is_empty() && freshness.is_none() {
            return Ok(self.plan.clone());
        }
        let plan =
            self.plan.narrowed(&self.scan, &learnt, freshness.unwrap_or(Freshness::Recent)).await?;
        let filters = learnt
            .iter()
            .filter_map(|condition| condition.predicate.as_ref())
            .map(wording::predicate)
            .join(" AND ");
        *self.narrowed.lock() =
            Some(format!("{}, with {filters}", wording::access_path(&plan.path)));
        Ok(plan)
    }

    fn batches(self) -> impl Stream<Item = Result<RecordBatch>> {
        async_stream::try_stream! {
            let wanted = self.wanted();
            let positions = self.outputs.iter().map(|output| wanted.position(output.column)).collect_vec();
            let digests = wanted.position(self.scan.table.digest).filter(|_| self.fills_keys());
            let Range { mut start, end } = self.scan.options.partitions;
            let mut second_try = None;
            let _report = ReportUnknownBins(&self);
            while start < end {
                let plan = self.current_plan(second_try).await?;
                plan.check_scan_size(&self.scan)?;
                let stop = self.stage_end(&plan, start).min(end);
                let read = self.read(&plan, wanted.columns(&self.scan.columns), start..stop);
                let mut batches = std::pin::pin!(self.scan.catalog.connection.cluster.read(read).peekable());
                let is_index_gone = matches!(plan.path.access, Access::Index { .. })
                    && matches!(batches.as_mut().peek().await, Some(Err(cause)) if cause.kind() == aerospike_arrow::ErrorKind::NotFound);
                if is_index_gone && second_try.replace(Freshness::Current).is_none() {
                    continue;
                }
                while let Some(batch) = batches.next().await {
                    let batch = match batch {
                        Ok(batch) => batch,
                        Err(cause) => Err(self.explain_failure(cause).await)?,
                    };
                    self.scan.catalog.check_readable(&self.scan.table).await?;
                    yield self.select(&batch, &positions, digests)?;
                }
                start = stop;
            }
            self.scan.catalog.check_readable(&self.scan.table).await?;
        }
    }

    fn stage_end(&self, plan: &ReadPlan, start: u16) -> u16 {
        let is_staged = matches!(plan.path.access, Access::Scan)
            && plan.size.records >= MIN_STAGED_RECORDS
            && self.dynamic_filters.iter().any(DynamicFilter::is_growing);
        STAGE_ENDS.into_iter().find(|&end| is_staged && end > start).unwrap_or(PARTITIONS)
    }

    fn select(
        &self,
        decoded: &RecordBatch,
        positions: &[Option<usize>],
        digests: Option<usize>,
    ) -> Result<RecordBatch> {
        let columns = std::iter::zip(&self.outputs, positions).map(|(output, position)| {
            let values = match position {
                Some(position) => output.extract(decoded.column(*position))?,
                None => new_null_array(output.field.data_type(), decoded.num_rows()),
            };
            match digests.filter(|_| output.column == self.scan.table.key) {
                Some(digests) => self.scan.known_keys.fill(&values, decoded.column(digests)),
                None => Ok(values),
            }
        });
        let options = RecordBatchOptions::new().with_row_count(Some(decoded.num_rows()));
        Ok(RecordBatch::try_new_with_options(
            Arc::clone(&self.schema),
            columns.try_collect()?,
            &options,
        )?)
    }

    async fn explain_failure(&self, cause: aerospike_arrow::Error) -> Error {
        match cause {
            aerospike_arrow::Error::Misfit(found) => misfit::report(&self.scan, &found).await,
            other => Error::from(other).within(format_args!("table {}", self.scan.table.name)),
        }
    }

    /// The lines under this node in EXPLAIN.
    pub(crate) fn details(&self, has_run: bool) -> Vec<String> {
        let mut lines = vec![format!("access path: {}", wording::access_path(&self.plan.path))];
        let pushed = self
            .plan
            .pushed()
            .filter_map(|condition| condition.predicate.as_ref())
            .map(wording::predicate)
            .join(" AND ");
        lines.extend((!pushed.is_empty()).then(|| format!("pushed filter: {pushed}")));
        lines.extend(self.plan.limit.map(|limit| format!("pushed limit: {limit}")));
        let columns = self.wanted().columns(&self.scan.columns);
        let decoded = |column: &Column| {
            let bin = identifier(bin_of(column)?);
            let is_whole = self.scan.columns.contains(column);
            Some(if is_whole {
                bin
            } else {
                format!("{bin} as {}", aeroflight_sql::types::name(&column.data_type))
            })
        };
        let bins = columns.iter().filter_map(decoded).join(", ");
        lines.push(match columns.iter().any(|column| column.source == Source::Record) {
            true => "bins: all".to_owned(),
            false if bins.is_empty() => "bins: none".to_owned(),
            false => format!("bins: {bins}"),
        });
        if !self.dynamic_filters.is_empty() {
            let narrowed = self.narrowed.lock().clone();
            lines.push(format!(
                "narrowed at run time: {}",
                narrowed.as_deref().unwrap_or("by a join or top-N filter, if it can be")
            ));
        }
        if has_run {
            lines.push(format!(
                "received: {} records, {} bytes",
                self.received.records(),
                self.received.bytes()
            ));
        }
        lines.extend(self.plan.path.advice.iter().map(|advice| format!("advice: {advice}")));
        lines
    }
}

/// Adds the bins met under `*` to the inferred table, however the scan ends.
struct ReportUnknownBins<'a>(&'a SetSource);

impl Drop for ReportUnknownBins<'_> {
    fn drop(&mut self) {
        let SetSource { scan, received, .. } = self.0;
        for (bin, met) in received.unknown_bins() {
            scan.catalog.connection.widen(&scan.table.set, Some(&bin), &met);
        }
    }
}

fn schema_of(outputs: &[Output]) -> SchemaRef {
    Arc::new(Schema::new(outputs.iter().map(|output| Arc::clone(&output.field)).collect_vec()))
}

impl DataSource for SetSource {
    fn open(
        &self,
        _partition: usize,
        _context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            Arc::clone(&self.schema),
            self.clone().batches(),
        )))
    }

    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Aerospike table {}", self.scan.table.name)
    }

    /// The reader runs every node in parallel behind one stream.
    fn output_partitioning(&self) -> Partitioning {
        Partitioning::UnknownPartitioning(1)
    }

    fn eq_properties(&self) -> EquivalenceProperties {
        EquivalenceProperties::new(Arc::clone(&self.schema))
    }

    fn partition_statistics(&self, _partition: Option<usize>) -> Result<Arc<Statistics>> {
        Ok(Arc::new(estimate::statistics(&self.scan, &self.plan, &self.outputs)))
    }

    /// The limit came with the logical scan, which knew whether a filter remains.
    fn with_fetch(&self, _limit: Option<usize>) -> Option<Arc<dyn DataSource>> {
        None
    }

    fn fetch(&self) -> Option<usize> {
        None
    }

    fn try_swapping_with_projection(
        &self,
        projection: &ProjectionExprs,
    ) -> Result<Option<Arc<dyn DataSource>>> {
        let selected = projection
            .iter()
            .map(|each| Some(Output::selected_by(&*each.expr, &self.outputs)?.named(&each.alias)));
        let outputs = selected.collect::<Option<Vec<_>>>();
        let outputs = outputs.filter(|outputs| {
            self.scan.options.pushdown || outputs.iter().all(|output| output.fields.is_empty())
        });
        Ok(outputs.map(|outputs| {
            Arc::new(Self { schema: schema_of(&outputs), outputs, ..self.clone() }) as _
        }))
    }

    /// Keeps dynamic filters as hints, and leaves every filter to be applied above as well.
    fn try_pushdown_filters(
        &self,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        _: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn DataSource>>> {
        let outcome = FilterPushdownPropagation::with_parent_pushdown_result(vec![
            PushedDown::No;
            filters.len()
        ]);
        let dynamic = filters
            .iter()
            .filter_map(|filter| DynamicFilter::new(filter, &self.outputs))
            .collect_vec();
        if dynamic.is_empty() || !self.scan.options.pushdown || self.plan.limit.is_some() {
            return Ok(outcome);
        }
        let mut source = self.clone();
        source.dynamic_filters.extend(dynamic);
        Ok(outcome.with_updated_node(Arc::new(source)))
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.dynamic_filters.iter().apply_until_stop(|filter| f(&filter.expr))
    }
}

//! A set as a DataFusion table: pushdown, the choice of access path, and the scan itself.

pub(crate) mod access_path;
mod condition;
mod dynamic_filter;
pub(crate) mod estimate;
pub(crate) mod known_keys;
pub(crate) mod misfit;
mod need;
pub(crate) mod null_skipping;
mod output;
mod read_plan;
pub(crate) mod source;
pub(crate) mod unnest_estimate;
pub(crate) mod wording;

use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use aerospike_arrow::{Column, Digest, RateLimit, Source};
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DFSchema, Result};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    Expr, TableProviderFilterPushDown, TableScan, TableSource, TableType,
};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::FilterExecBuilder;
use itertools::Itertools;

use self::condition::Condition;
use self::known_keys::KnownKeys;
use self::output::Output;
use self::read_plan::ReadPlan;
use self::source::SetSource;
use crate::catalog::OpenCatalog;
use crate::catalog::connection::Freshness;
use crate::catalog::table::{Table, field};

/// What a statement asks of every set that it reads.
#[derive(Debug, Clone)]
pub(crate) struct ScanOptions {
    pub(crate) partitions: Range<u16>,
    pub(crate) pushdown: bool,
    pub(crate) forced_index: Option<String>,
    pub(crate) started: SystemTime,
    pub(crate) rate_limit: Option<RateLimit>,
    pub(crate) freshness: Freshness,
    pub(crate) max_batch_bytes: usize,
    /// The statement copies `*`, so a bin that inference missed would be lost.
    pub(crate) copies_all_bins: bool,
}

/// One use of a table in a statement.
#[derive(Debug, Clone)]
pub(crate) struct SetTable {
    pub(crate) catalog: OpenCatalog,
    pub(crate) table: Arc<Table>,
    pub(crate) options: ScanOptions,
    /// The table's columns, then any that a rewrite has added.
    columns: Vec<Column>,
    schema: SchemaRef,
    pub(crate) known_keys: Arc<KnownKeys>,
    /// Reads these records and no others.
    pub(crate) only: Option<Arc<[Digest]>>,
    /// The plan ignores a row whose columns are all NULL.
    skips_null_rows: bool,
}

impl SetTable {
    pub(crate) fn new(catalog: OpenCatalog, table: Arc<Table>, options: ScanOptions) -> Self {
        Self {
            columns: table.columns.iter().map(|each| each.column.clone()).collect(),
            schema: Arc::clone(&table.schema),
            catalog,
            table,
            options,
            known_keys: Arc::default(),
            only: None,
            skips_null_rows: false,
        }
    }

    /// The table behind a scan, if it is a set.
    pub(crate) fn of(scan: &TableScan) -> Option<Arc<Self>> {
        let provider: Arc<dyn std::any::Any + Send + Sync> =
            source_as_provider(&scan.source).ok()?;
        provider.downcast().ok()
    }

    pub(crate) fn into_source(self) -> Arc<dyn TableSource> {
        provider_as_source(Arc::new(self))
    }

    pub(crate) fn columns(&self) -> &[Column] {
        &self.columns
    }

    pub(crate) fn with_columns(self, columns: Vec<Column>) -> Self {
        let schema = Arc::new(Schema::new(columns.iter().map(field).collect_vec()));
        Self { columns, schema, ..self }
    }

    /// How many records these filters name at most, if they make the read a look-up.
    pub(crate) fn named_records(&self, filters: &[Expr]) -> Option<u64> {
        let conditions = filters.iter().filter_map(|filter| self.condition(filter));
        let needs = conditions.flat_map(|condition| condition.needs);
        needs.filter(|need| need.names_records(&self.table)).map(|need| need.count()).max()
    }

    /// The part of a filter that the read can use, if any.
    fn condition(&self, filter: &Expr) -> Option<Condition> {
        // Only Aerospike can judge the last update, since it never sends it.
        let is_last_update = |name: &str| {
            self.table
                .position(name)
                .is_some_and(|index| self.columns[index].source == Source::LastUpdate)
        };
        let is_wanted = self.options.pushdown
            || filter.column_refs().iter().any(|column| is_last_update(&column.name));
        is_wanted.then(|| Condition::of(filter, self))?
    }
}

#[async_trait]
impl TableProvider for SetTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// `scan` takes full charge of these filters: what Aerospike cannot judge exactly, it puts
    /// in a filter above the source.
    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match self.condition(filter) {
            Some(_) => TableProviderFilterPushDown::Exact,
            None => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let table = Arc::new(self.clone());
        let conditions = filters
            .iter()
            .map(|filter| self.condition(filter).unwrap_or_else(|| Condition::opaque(filter)));
        let plan = ReadPlan::choose(&table, conditions.collect(), limit).await?;
        let residual = conjunction(plan.residual().cloned());

        let mut positions =
            projection.map_or_else(|| (0..self.columns.len()).collect(), <[usize]>::to_vec);
        let projected = positions.len();
        for column in residual.iter().flat_map(Expr::column_refs).sorted() {
            let position = self.schema.index_of(&column.name)?;
            if !positions.contains(&position) {
                positions.push(position);
            }
        }
        let outputs =
            positions.into_iter().map(|position| Output::whole(&self.columns, position)).collect();
        let source = DataSourceExec::from_data_source(SetSource::new(table, plan, outputs)?);
        let Some(residual) = residual else {
            return Ok(source);
        };

        let schema = DFSchema::try_from(source.schema())?;
        let residual = state.create_physical_expr(
            datafusion::logical_expr::expr_rewriter::unnormalize_col(residual),
            &schema,
        )?;
        let filter = FilterExecBuilder::new(residual, source)
            .apply_projection(Some((0..projected).collect()))?
            .with_batch_size(state.config().batch_size())
            .build()?;
        Ok(Arc::new(filter))
    }
}

//! The plan node that reads a table's files.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{TreeNodeIterator, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::datasource::source::DataSource;
use datafusion::error::Result as PlanResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, LexOrdering, Partitioning, PhysicalExpr};
use datafusion::physical_plan::DisplayFormatType;
use datafusion::physical_plan::filter_pushdown::{FilterPushdownPropagation, PushedDown};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, RecordOutput};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use itertools::Itertools;

use crate::error::{Result, error};
use crate::format::parquet::Footer;
use crate::format::{Piece, Request, csv, json, parquet};
use crate::layout::{Format, Layout};
use crate::store::Store;

/// Files are opened ahead, so that many small ones do not each cost a round trip.
const OPEN_FILES: usize = 4;
const TEXT_BYTES_PER_VALUE: usize = 8;

#[derive(Debug, Clone)]
pub(crate) struct Scan {
    store: Arc<dyn Store>,
    layout: Layout,
    table: SchemaRef,
    projection: Vec<usize>,
    schema: SchemaRef,
    /// What each of the plan's partitions reads.
    groups: Arc<[Vec<Piece>]>,
    files: usize,
    /// Estimates, which put the smaller side of a join in memory.
    rows: usize,
    bytes: usize,
    /// Only for skipping parts of Parquet files: the plan above applies them to the rows.
    filters: Vec<Arc<dyn PhysicalExpr>>,
    metrics: ExecutionPlanMetricsSet,
}

impl Scan {
    pub(crate) async fn new(
        store: Arc<dyn Store>,
        layout: Layout,
        table: SchemaRef,
        projection: Vec<usize>,
        pieces: Vec<Piece>,
    ) -> Result<Self> {
        let stored_bytes = pieces.iter().map(|piece| piece.object.size as f64).sum::<f64>();
        let (rows, bytes) = match pieces
            .iter()
            .map(|piece| &piece.object)
            .max_by_key(|object| object.size)
        {
            Some(largest) if layout.format == Format::Parquet => {
                let footer = Footer::read(&*store, largest).await?;
                let rows = footer.rows() as f64 * stored_bytes / largest.size as f64;
                (
                    rows,
                    rows * footer.bytes_per_row().max(TEXT_BYTES_PER_VALUE * table.fields().len())
                        as f64,
                )
            }
            _ => {
                (stored_bytes / (TEXT_BYTES_PER_VALUE * table.fields().len()) as f64, stored_bytes)
            }
        };
        Ok(Self {
            schema: Arc::new(table.project(&projection)?),
            files: pieces.len(),
            rows: rows.ceil() as usize,
            bytes: (bytes * projection.len() as f64 / table.fields().len() as f64) as usize,
            groups: Arc::new([pieces]),
            filters: Vec::new(),
            metrics: ExecutionPlanMetricsSet::new(),
            store,
            layout,
            table,
            projection,
        })
    }

    async fn read(
        self: Arc<Self>,
        piece: Piece,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let (store, request) = (&*self.store, Request::new(&self.table, &self.projection, &piece)?);
        let open = async {
            match self.layout.format {
                Format::Parquet => parquet::read(store, &piece, request, &self.filters).await,
                Format::Json => json::read(store, &piece.object, request).await,
                Format::Csv => csv::read(store, &piece.object, &self.layout.csv, request).await,
            }
        };
        // Parquet's decoders panic on some damaged pages.
        let corrupt =
            error!(DataLoss, "{} is corrupt", store.location().url_of(&piece.object.path));
        let batches =
            AssertUnwindSafe(open).catch_unwind().await.map_err(|_| corrupt.clone())??;
        Ok(AssertUnwindSafe(batches)
            .catch_unwind()
            .map(move |batch| batch.map_err(|_| corrupt.clone())?)
            .boxed())
    }
}

impl DataSource for Scan {
    fn open(
        &self,
        partition: usize,
        _context: Arc<TaskContext>,
    ) -> PlanResult<SendableRecordBatchStream> {
        let baseline = BaselineMetrics::new(&self.metrics, partition);
        let scan = Arc::new(self.clone());
        let batches = stream::iter(self.groups[partition].clone())
            .map(move |piece| Arc::clone(&scan).read(piece))
            .buffered(OPEN_FILES)
            .try_flatten()
            .map_ok(move |batch| batch.record_output(&baseline))
            .err_into();
        Ok(Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches)))
    }

    fn fmt_as(&self, display: DisplayFormatType, formatter: &mut fmt::Formatter) -> fmt::Result {
        let columns = self.schema.fields().iter().map(|field| field.name()).join(", ");
        let mut facts = vec![
            format!("Read files: location={}", self.layout.location),
            format!("format={}", self.layout.format.name()),
            format!("files={}", self.files),
            format!("columns=[{columns}]"),
        ];
        if !self.filters.is_empty() {
            facts.push(format!("prune_by={}", self.filters.iter().join(" AND ")));
        }
        formatter.write_str(&facts.join(if display == DisplayFormatType::TreeRender {
            "\n"
        } else {
            ", "
        }))
    }

    /// Shares the bytes out evenly, and cuts large Parquet files to do so.
    fn repartitioned(
        &self,
        partitions: usize,
        min_bytes_to_cut: usize,
        _: Option<LexOrdering>,
    ) -> PlanResult<Option<Arc<dyn DataSource>>> {
        let pieces = || self.groups.iter().flatten();
        let length = |piece: &Piece| piece.range.end - piece.range.start;
        let share = pieces()
            .map(length)
            .sum::<u64>()
            .div_ceil(partitions as u64)
            .max(min_bytes_to_cut as u64)
            .max(1);
        let step = if self.layout.format == Format::Parquet { share } else { u64::MAX };
        let cut = |piece: &Piece| {
            let part = |start: u64| Piece {
                range: start..piece.range.end.min(start.saturating_add(step)),
                ..piece.clone()
            };
            piece.range.clone().step_by(step as usize).map(part).collect_vec()
        };
        let mut groups = vec![(0, Vec::new()); partitions];
        for piece in pieces().flat_map(cut) {
            if let Some((bytes, group)) = groups.iter_mut().min_by_key(|(bytes, _)| *bytes) {
                *bytes += length(&piece);
                group.push(piece);
            }
        }
        let groups: Arc<[_]> =
            groups.into_iter().map(|(_, group)| group).filter(|group| !group.is_empty()).collect();
        Ok((groups.len() > 1).then(|| Arc::new(Self { groups, ..self.clone() }) as _))
    }

    fn output_partitioning(&self) -> Partitioning {
        Partitioning::UnknownPartitioning(self.groups.len())
    }

    fn eq_properties(&self) -> EquivalenceProperties {
        EquivalenceProperties::new(Arc::clone(&self.schema))
    }

    fn partition_statistics(&self, partition: Option<usize>) -> PlanResult<Arc<Statistics>> {
        let share = |total: usize| {
            Precision::Inexact(total.div_ceil(partition.map_or(1, |_| self.groups.len())))
        };
        Ok(Arc::new(
            Statistics::new_unknown(&self.schema)
                .with_num_rows(share(self.rows))
                .with_total_byte_size(share(self.bytes)),
        ))
    }

    fn with_fetch(&self, _limit: Option<usize>) -> Option<Arc<dyn DataSource>> {
        None
    }

    fn fetch(&self) -> Option<usize> {
        None
    }

    fn metrics(&self) -> ExecutionPlanMetricsSet {
        self.metrics.clone()
    }

    fn try_swapping_with_projection(
        &self,
        _projection: &ProjectionExprs,
    ) -> PlanResult<Option<Arc<dyn DataSource>>> {
        Ok(None)
    }

    fn try_pushdown_filters(
        &self,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        _: &ConfigOptions,
    ) -> PlanResult<FilterPushdownPropagation<Arc<dyn DataSource>>> {
        let declined = FilterPushdownPropagation::with_parent_pushdown_result(vec![
            PushedDown::No;
            filters.len()
        ]);
        if self.layout.format != Format::Parquet || filters.is_empty() {
            return Ok(declined);
        }
        let filters = self.filters.iter().cloned().chain(filters).unique().collect();
        Ok(declined.with_updated_node(Arc::new(Self { filters, ..self.clone() })))
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> PlanResult<TreeNodeRecursion>,
    ) -> PlanResult<TreeNodeRecursion> {
        self.filters.iter().apply_until_stop(visit)
    }
}

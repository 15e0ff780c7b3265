//! An external table, as DataFusion plans it: the files of the folders that a query can match.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::datasource::source::DataSourceExec;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::ExecutionPlan;

use crate::error::{Result, bail};
use crate::format::Piece;
use crate::layout::Layout;
use crate::listing::{Listing, Pruner};
use crate::partition::Folders;
use crate::scan::Scan;
use crate::store::{Object, Store};

#[derive(Debug)]
pub(crate) struct Table {
    store: Arc<dyn Store>,
    layout: Layout,
    schema: SchemaRef,
    partition_columns: Vec<usize>,
    folders: Folders,
}

impl Table {
    pub(crate) fn new(store: Arc<dyn Store>, layout: Layout, schema: SchemaRef) -> Result<Self> {
        let partition_columns = layout.partition_columns(&schema)?;
        Ok(Self {
            store,
            layout,
            partition_columns,
            folders: Folders::new(Arc::clone(&schema)),
            schema,
        })
    }

    fn pieces(&self, files: Vec<Object>, pruner: &FolderFilters) -> Result<Vec<Piece>> {
        let mut pieces = Vec::new();
        for files in files.chunk_by(|left, right| left.folder() == right.folder()) {
            let (folder, url) = (files[0].folder(), self.store.location().url_of(&files[0].path));
            let folder_values: Arc<[_]> =
                self.folders.values(folder).map_err(|error| error.within(&url))?.into();
            if let Some(&column) =
                self.partition_columns.iter().find(|&&column| folder_values[column].is_none())
            {
                let name = self.schema.field(column).name();
                bail!(
                    FailedPrecondition,
                    "{url} is not within a folder named {name}=value, as partitioned_by requires. Move the file"
                );
            }
            if pruner.accepts(&folder_values) {
                let piece = |object: &Object| Piece {
                    object: object.clone(),
                    range: 0..object.size,
                    folder_values: Arc::clone(&folder_values),
                };
                pieces.extend(files.iter().map(piece));
            }
        }
        Ok(pieces)
    }
}

#[async_trait]
impl TableProvider for Table {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::error::Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let store = &*self.store;
        let pruner = FolderFilters {
            table: self,
            filters: filters
                .iter()
                .filter_map(|filter| FolderFilter::new(filter, &self.schema, state))
                .collect(),
        };
        let files =
            Listing::read(store, &pruner).await?.into_table(store, self.layout.generation).await?;
        let projection =
            projection.map_or_else(|| (0..self.schema.fields().len()).collect(), <[_]>::to_vec);
        let pieces = self.pieces(files, &pruner)?;
        let scan = Scan::new(
            Arc::clone(&self.store),
            self.layout.clone(),
            self.schema(),
            projection,
            pieces,
        )
        .await?;
        Ok(DataSourceExec::from_data_source(scan))
    }
}

struct FolderFilters<'a> {
    table: &'a Table,
    filters: Vec<FolderFilter>,
}

impl FolderFilters<'_> {
    fn accepts(&self, values: &[Option<ScalarValue>]) -> bool {
        self.filters.iter().all(|filter| filter.test(values) != Some(false))
    }
}

/// A folder whose name makes no sense is opened: whether that is an error depends on what it holds.
impl Pruner for FolderFilters<'_> {
    fn may_match(&self, folder: &str) -> bool {
        self.table.folders.values(folder).ok().is_none_or(|values| self.accepts(&values))
    }

    fn can_prune_below(&self, folder: &str) -> bool {
        let Ok(values) = self.table.folders.values(folder) else {
            return false;
        };
        self.filters.iter().any(|filter| {
            filter.columns.iter().all(|column| self.table.partition_columns.contains(column))
                && filter.columns.iter().any(|&column| values[column].is_none())
        })
    }
}

/// A filter, over just the columns that it reads.
struct FolderFilter {
    columns: Vec<usize>,
    schema: SchemaRef,
    predicate: Arc<dyn PhysicalExpr>,
}

impl FolderFilter {
    fn new(filter: &Expr, table: &Schema, state: &dyn Session) -> Option<Self> {
        let names: HashSet<_> =
            filter.column_refs().into_iter().map(|column| &column.name).collect();
        let columns: Vec<_> = (0..table.fields().len())
            .filter(|&column| names.contains(table.field(column).name()))
            .collect();
        if filter.is_volatile() || columns.is_empty() {
            return None;
        }
        let schema = Arc::new(table.project(&columns).ok()?);
        let predicate = state
            .create_physical_expr(
                unnormalize_col(filter.clone()),
                &DFSchema::try_from(Arc::clone(&schema)).ok()?,
            )
            .ok()?;
        Some(Self { columns, schema, predicate })
    }

    /// None if the values do not decide it. An error is left for the query's own filter to raise.
    fn test(&self, values: &[Option<ScalarValue>]) -> Option<bool> {
        let row = self
            .columns
            .iter()
            .map(|&column| values[column].as_ref()?.to_array().ok())
            .collect::<Option<_>>()?;
        let verdict = self
            .predicate
            .evaluate(&RecordBatch::try_new(Arc::clone(&self.schema), row).ok()?)
            .ok()?
            .into_array(1)
            .ok()?;
        Some(verdict.as_boolean_opt()?.true_count() == 1)
    }
}

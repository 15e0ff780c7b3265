//! `information_schema`, each schema's table of indexes, and `system.runtime.queries`.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use aerospike_arrow::IndexCollection;
use arrow::array::AsArray;
use arrow::datatypes::DataType::{Int64, Timestamp, Utf8};
use arrow::datatypes::{SchemaRef, TimeUnit};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::{Columns, batch, row, schema};
use crate::catalog::connection::Freshness;
use crate::catalog::objects::Relation;
use crate::catalog::{Entry, EntryKind, INFORMATION_SCHEMA, OpenCatalog};
use crate::error::{Result, bail};
use crate::names::FullName;
use crate::run::{Place, Run};
use crate::statement::Name;
use crate::table::wording;
use crate::{ErrorKind, TableKind};

/// How many sets are sampled at once to list their columns.
const PARALLEL_SAMPLES: usize = 4;

const TABLE_NAME: Columns =
    &[("table_catalog", Utf8), ("table_schema", Utf8), ("table_name", Utf8)];

pub(super) const INFORMATION_TABLES: [(&str, Information); 4] = [
    ("columns", Information::Columns),
    ("schemata", Information::Schemata),
    ("tables", Information::Tables),
    ("views", Information::Views),
];

#[derive(Debug, Clone, Copy)]
pub(super) enum Information {
    Columns,
    Schemata,
    Tables,
    Views,
}

#[derive(Debug)]
enum Contents {
    Information(OpenCatalog, Information),
    Indexes(Place),
    Queries,
}

#[derive(Debug)]
struct SystemTable {
    run: Run,
    contents: Contents,
}

/// The system table of this name, if it is one.
pub(crate) async fn system_table(
    run: &Run,
    name: &Name,
) -> Result<Option<(FullName, Arc<dyn TableProvider>)>> {
    let (full_name, contents) = if name.0.join(".").eq_ignore_ascii_case("system.runtime.queries") {
        (FullName::new("system", "runtime", "queries"), Contents::Queries)
    } else if run.is_information_schema(name.qualifier()) {
        let catalog = run.catalog(run.qualifier(name.qualifier())?.0)?.open(&run.session).await?;
        let Some((table, information)) = INFORMATION_TABLES
            .into_iter()
            .find(|(table, _)| table.eq_ignore_ascii_case(name.last()))
        else {
            bail!(
                NotFound,
                "{INFORMATION_SCHEMA} has no table {}; it has columns, schemata, tables and views",
                name.last()
            );
        };
        (
            FullName::new(catalog.name(), INFORMATION_SCHEMA, table),
            Contents::Information(catalog, information),
        )
    } else if run
        .catalog(run.qualifier(name.qualifier())?.0)?
        .settings
        .index_table_name
        .eq_ignore_ascii_case(name.last())
    {
        let place = run.place(name.qualifier()).await?;
        (place.name(&place.catalog.settings.index_table_name), Contents::Indexes(place))
    } else {
        return Ok(None);
    };
    Ok(Some((full_name, Arc::new(SystemTable { run: run.clone(), contents }))))
}

impl SystemTable {
    async fn rows(&self, state: &dyn Session, filters: &[Expr]) -> Result<Vec<Vec<ScalarValue>>> {
        let (catalog, information) = match &self.contents {
            Contents::Queries => return Ok(self.queries()),
            Contents::Indexes(place) => return self.indexes(place).await,
            Contents::Information(catalog, information) => (catalog, information),
        };
        if let Information::Schemata = information {
            let schemas =
                self.run.schemas(catalog).await?.into_iter().chain([INFORMATION_SCHEMA.to_owned()]);
            return Ok(schemas.map(|schema| row![catalog.name(), schema]).collect());
        }
        let tables = self.tables(catalog, state, filters).await?;
        let rows_of = |(place, entry): (Place, Entry)| {
            async move {
                let name = name_of(&place, &entry);
                let rows = match (information, &entry.kind) {
                    (Information::Columns, _) => self.columns(&place, entry).await?,
                    (Information::Views, EntryKind::Defined(Relation::View(view))) => {
                        vec![row![view.query.as_str()]]
                    }
                    (Information::Tables, _) => {
                        vec![row![if entry.table_kind() == TableKind::View {
                            "VIEW"
                        } else {
                            "BASE TABLE"
                        }]]
                    }
                    _ => Vec::new(),
                };
                Ok(rows.into_iter().map(|rest| [name.clone(), rest].concat()).collect_vec())
            }
            .boxed()
        };
        stream::iter(tables).map(rows_of).buffered(PARALLEL_SAMPLES).try_concat().await
    }

    /// The tables that pass the filters on their names, so that no other is sampled.
    async fn tables(
        &self,
        catalog: &OpenCatalog,
        state: &dyn Session,
        filters: &[Expr],
    ) -> Result<Vec<(Place, Entry)>> {
        let mut tables = Vec::new();
        for schema in catalog.schemas(Freshness::Current).await? {
            let place = Place { catalog: catalog.clone(), schema };
            tables.extend(
                self.run.listed(&place).await?.into_iter().map(|entry| (place.clone(), entry)),
            );
        }
        let Some(filter) = conjunction(filters.iter().cloned().map(unnormalize_col)) else {
            return Ok(tables);
        };
        let names = batch(
            schema(TABLE_NAME),
            tables.iter().map(|(place, entry)| name_of(place, entry)).collect(),
        )?;
        let filter = state.create_physical_expr(filter, &DFSchema::try_from(names.schema())?)?;
        let passes = filter.evaluate(&names)?.into_array(names.num_rows())?;
        Ok(std::iter::zip(tables, passes.as_boolean())
            .filter(|(_, passes)| *passes == Some(true))
            .map(|(table, _)| table)
            .collect())
    }

    async fn columns(&self, place: &Place, entry: Entry) -> Result<Vec<Vec<ScalarValue>>> {
        let relation = place.catalog.relation(&place.schema, entry).await?;
        let columns = match self.run.columns(place, &relation).await {
            // A view whose tables are gone or forbidden has no columns, and must not hide the others.
            Err(cause)
                if matches!(
                    cause.kind(),
                    ErrorKind::NotFound | ErrorKind::InvalidArgument | ErrorKind::PermissionDenied
                ) =>
            {
                Vec::new()
            }
            other => other?,
        };
        let visible = std::iter::zip(1_i64.., columns.into_iter().filter(|column| !column.hidden));
        let rows = visible.map(|(position, column)| {
            row![
                column.name,
                position,
                None::<&str>,
                "YES",
                aeroflight_sql::types::name(&column.data_type),
                column.comment.as_deref()
            ]
        });
        Ok(rows.collect())
    }

    async fn indexes(&self, place: &Place) -> Result<Vec<Vec<ScalarValue>>> {
        let Place { catalog, schema } = place;
        let entries = catalog.entries(schema, Freshness::Current).await?;
        let mut rows = Vec::new();
        for index in catalog.connection.indexes(&schema.namespace, Freshness::Current).await?.iter()
        {
            let is_on = |entry: &&Entry| match &entry.kind {
                EntryKind::Defined(Relation::Table(table)) => table.set.set == index.set,
                EntryKind::Undeclared { .. } => index.set.as_ref() == Some(&entry.name),
                EntryKind::Defined(_) => false,
            };
            let may_see = |entry: &&Entry| {
                self.run.may_see(catalog.name(), Some(&schema.name), Some(&entry.name))
            };
            let table = index.set.as_ref().and_then(|_| entries.iter().filter(is_on).find(may_see));
            if table.is_none() && index.set.is_some() {
                continue;
            }
            let collection = match index.collection {
                IndexCollection::None => "none",
                IndexCollection::List => "list",
                IndexCollection::MapKeys => "map_keys",
                IndexCollection::MapValues => "map_values",
            };
            rows.push(row![
                index.name.as_str(),
                table.map(|table| table.name.as_str()),
                index.set.as_deref(),
                index.bin.as_str(),
                wording::path(&index.path),
                format!("{:?}", index.key_type).to_lowercase(),
                collection,
                if index.ready { "ready" } else { "building" },
                index.entries,
                index.entries_per_value,
            ]);
        }
        Ok(rows)
    }

    fn queries(&self) -> Vec<Vec<ScalarValue>> {
        let rows = self.run.visible_queries().into_iter().map(|record| {
            let end = record.end.get();
            let failure = end.and_then(|(_, failure)| failure.as_ref());
            row![
                record.query_id.as_str(),
                record.state(),
                record.user.as_deref(),
                record.sql.as_str(),
                record.created.timestamp_millis(),
                end.map(|(at, _)| at.timestamp_millis()),
                record.rows.load(Ordering::Relaxed),
                failure.map(|failure| format!("{:?}", failure.kind())).as_deref(),
            ]
        });
        rows.collect()
    }
}

fn name_of(place: &Place, entry: &Entry) -> Vec<ScalarValue> {
    row![place.catalog.name(), place.schema.name.as_str(), entry.name.as_str()]
}

#[async_trait]
impl TableProvider for SystemTable {
    fn schema(&self) -> SchemaRef {
        let of_tables = |more: &[_]| schema(&[TABLE_NAME, more].concat());
        let instant = Timestamp(TimeUnit::Millisecond, Some("UTC".into()));
        match self.contents {
            Contents::Information(_, Information::Schemata) => {
                schema(&[("catalog_name", Utf8), ("schema_name", Utf8)])
            }
            Contents::Information(_, Information::Tables) => of_tables(&[("table_type", Utf8)]),
            Contents::Information(_, Information::Views) => of_tables(&[("view_definition", Utf8)]),
            Contents::Information(_, Information::Columns) => of_tables(&[
                ("column_name", Utf8),
                ("ordinal_position", Int64),
                ("column_default", Utf8),
                ("is_nullable", Utf8),
                ("data_type", Utf8),
                ("comment", Utf8),
            ]),
            Contents::Indexes(_) => schema(&[
                ("sindex_name", Utf8),
                ("table_name", Utf8),
                ("set_name", Utf8),
                ("bin_name", Utf8),
                ("path", Utf8),
                ("index_type", Utf8),
                ("collection_type", Utf8),
                ("state", Utf8),
                ("entries", Int64),
                ("entries_per_value", Int64),
            ]),
            Contents::Queries => schema(&[
                ("query_id", Utf8),
                ("state", Utf8),
                ("user", Utf8),
                ("query", Utf8),
                ("created", instant.clone()),
                ("end", instant),
                ("rows", Int64),
                ("error_type", Utf8),
            ]),
        }
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::common::Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| {
            let is_on_name = filter
                .column_refs()
                .iter()
                .all(|column| TABLE_NAME.iter().any(|(name, _)| *name == column.name));
            if is_on_name {
                TableProviderFilterPushDown::Inexact
            } else {
                TableProviderFilterPushDown::Unsupported
            }
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
        let rows = batch(self.schema(), self.rows(state, filters).await?)?;
        Ok(MemorySourceConfig::try_new_exec(
            &[vec![rows]],
            self.schema(),
            projection.map(<[usize]>::to_vec),
        )?)
    }
}

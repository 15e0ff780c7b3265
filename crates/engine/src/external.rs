//! Tables of files in object storage: creating, filling and appending to them.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use aeroflight_lake::Layout;
use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::ScalarValue;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, lit};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::sql::sqlparser::ast::Query;
use futures::channel::mpsc;
use futures::{SinkExt, StreamExt, TryStreamExt};
use itertools::Itertools;

use crate::catalog::EntryKind;
use crate::catalog::definition::{ColumnDefinition, TableDefinition};
use crate::catalog::directory::Directory;
use crate::catalog::objects::{ExternalTable, Relation, StoredObject};
use crate::ddl::{NewTable, Rows, already_exists, check_vacant};
use crate::dml::{assigned, check_count};
use crate::engine::dispatch::row_values;
use crate::error::{ErrorKind, Result, bail, error};
use crate::names::{self, FullName};
use crate::query::Bound;
use crate::resolver::Reading;
use crate::run::{Place, Run};
use crate::statement::{Change, ColumnElement, IfExists, Insert, Name};
use crate::{Right, wire};

pub(crate) const LOCATION_PROPERTY: &str = "external_location";

impl Run {
    pub(crate) async fn create_external(&self, new: NewTable, rows: Option<Rows>) -> Result<u64> {
        let NewTable { name, if_exists, columns, primary_key, comment, properties } = new;
        let (place, name, existing) = self.vacancy(&name).await?;
        let previous = match (existing.map(|entry| entry.kind), if_exists) {
            (None, _) => None,
            (Some(_), IfExists::Keep) => return Ok(0),
            (Some(EntryKind::Defined(Relation::External(previous))), IfExists::Replace) => {
                Some(previous)
            }
            (Some(_), _) => return Err(already_exists(&name)),
        };
        if primary_key.is_some() {
            bail!(InvalidArgument, "files cannot keep a primary key; leave it out");
        }
        let lake = &self.engine.lake;
        let columns = columns.into_iter().map(declared_column).try_collect()?;
        let definition =
            TableDefinition { comment, ..TableDefinition::new(&name.schema, &name.name, columns) };
        let mut table =
            ExternalTable { definition, layout: Layout::from_properties(properties.0)? };

        let Some(Rows { query, reading }) = rows else {
            if table.definition.columns.is_empty() {
                let inferred = lake.infer(&table.layout).await?;
                table.definition.columns = inferred
                    .fields()
                    .iter()
                    .map(|field| ColumnDefinition::new(field.name(), field.data_type().clone()))
                    .collect();
            }
            lake.check(&table.layout, &table.schema()).await?;
            return publish(&place, &name, table, previous).await.map(|()| 0);
        };
        let all = (0..table.definition.columns.len()).collect_vec();
        let bound = self.rows_for(&table, &name, &all, &query, reading, true).await?;
        let state = bound.state.clone();
        let export = lake
            .create(
                &state,
                &table.layout,
                previous.as_ref().map(|previous| &previous.layout),
                bound.stream().await?,
            )
            .await?;
        table.layout = export.layout().clone();
        // A client that goes away must not come between the definition and its files.
        let commit = tokio::spawn(async move {
            match publish(&place, &name, table, previous).await {
                Ok(()) => Ok(export.commit().await?),
                // The definition may have been stored all the same.
                Err(cause) if cause.kind() == ErrorKind::Unavailable => {
                    let location = export.layout().location().to_owned();
                    export.keep();
                    Err(cause.followed_by(format_args!(
                        "It is not known whether {name} was stored, so its files were left in {location}"
                    )))
                }
                Err(cause) => Err(cause),
            }
        });
        let rows = commit.await.map_err(|cause| error!(Internal, "{cause}"))??;
        Ok(self.rows.fetch_add(rows, Ordering::Relaxed) + rows)
    }

    /// The table of this name, for writing, if it is a table of files.
    pub(crate) async fn external_table(
        &self,
        name: &Name,
    ) -> Result<Option<(Place, Arc<ExternalTable>)>> {
        let place = self.place(name.qualifier()).await?;
        Ok(match self.entry(&place, name.last(), Right::Write).await?.kind {
            EntryKind::Defined(Relation::External(table)) => Some((place, table)),
            _ => None,
        })
    }

    /// The rows that an INSERT would add to a table of files.
    pub(crate) async fn external_insert(
        &self,
        place: &Place,
        table: &ExternalTable,
        change: &Change,
        reading: Reading,
    ) -> Result<Bound> {
        let name = place.name(&table.definition.table_name);
        let Change::Insert(Insert { columns, source, on_conflict: None, .. }) = change else {
            bail!(
                InvalidArgument,
                "{name} is a table of files, which takes only plain INSERT; rewrite it with CREATE OR REPLACE TABLE AS"
            );
        };
        let positions =
            table.positions(&name, &columns.iter().map(String::as_str).collect_vec())?;
        self.rows_for(
            table,
            &name,
            &positions,
            source,
            reading,
            self.parameters.as_ref().is_some_and(|values| !values.is_empty()),
        )
        .await
    }

    /// Runs an INSERT once for each row of parameters, into one set of files.
    pub(crate) async fn change_external(
        &self,
        place: &Place,
        table: &ExternalTable,
        change: &Change,
        parameters: Option<RecordBatch>,
    ) -> Result<()> {
        let bind = async |row: usize| {
            let values = parameters.as_ref().map(|batch| row_values(batch, row));
            let run =
                Self { parameters: Some(values.transpose()?.unwrap_or_default()), ..self.clone() };
            run.external_insert(place, table, change, Reading::default()).await
        };
        let count = parameters.as_ref().map_or(1, RecordBatch::num_rows);
        if count == 0 {
            return Ok(());
        }
        let first = bind(0).await?;
        let state = first.state.clone();
        let (mut sender, later) = mpsc::channel(1);
        let feed = async move {
            for row in 1..count {
                let rows = async { bind(row).await?.stream().await }.await;
                // The export has ended, and has its own error to report.
                if sender.send(rows.map_err(DataFusionError::from)).await.is_err() {
                    break;
                }
            }
        };
        let rows = first.stream().await?.chain(later.try_flatten());
        let rows = Box::pin(RecordBatchStreamAdapter::new(table.schema(), rows));
        let (written, ()) =
            tokio::join!(self.engine.lake.append(&state, &table.layout, rows), feed);
        self.rows.fetch_add(written?, Ordering::Relaxed);
        Ok(())
    }

    pub(crate) async fn append_external(&self, table: &ExternalTable, rows: Bound) -> Result<()> {
        let state = rows.state.clone();
        let written = self.engine.lake.append(&state, &table.layout, rows.stream().await?).await?;
        self.rows.fetch_add(written, Ordering::Relaxed);
        Ok(())
    }

    /// A query's rows with all of the table's columns: its own at `positions`, and NULL elsewhere.
    pub(crate) async fn rows_for(
        &self,
        table: &ExternalTable,
        name: &FullName,
        positions: &[usize],
        query: &Query,
        reading: Reading,
        is_from_client: bool,
    ) -> Result<Bound> {
        let mut bound = self.bind(query, Reading { is_copy: true, ..reading }).await?;
        check_count(name, positions.len(), bound.names.len())?;
        let given = bound
            .plan
            .schema()
            .iter()
            .map(|(relation, field)| (Expr::from((relation, field)), field.data_type()))
            .collect_vec();
        let value = |(position, column): (usize, &ColumnDefinition)| -> Result<Expr> {
            let value = match positions
                .iter()
                .position(|&each| each == position)
                .map(|index| given[index].clone())
            {
                Some((value, from)) => assigned(value, from, &column.sql_type.0, is_from_client)
                    .map_err(|cause| {
                        cause.within(format_args!("table {name}, column {}", column.name))
                    })?,
                None => lit(ScalarValue::try_new_null(&column.sql_type.0)?),
            };
            Ok(value.alias(&column.name))
        };
        let values = table.definition.columns.iter().enumerate().map(value).try_collect()?;
        bound.plan = LogicalPlan::Projection(Projection::try_new(values, Arc::new(bound.plan))?);
        Ok(bound)
    }
}

impl ExternalTable {
    pub(crate) fn schema(&self) -> Arc<Schema> {
        let fields = self
            .definition
            .columns
            .iter()
            .map(|column| Field::new(&column.name, column.sql_type.0.clone(), true));
        Arc::new(Schema::new(fields.collect_vec()))
    }

    /// Where the named columns are, or with none named, all of them.
    pub(crate) fn positions(&self, name: &FullName, typed: &[&str]) -> Result<Vec<usize>> {
        let columns = || self.definition.columns.iter().enumerate();
        if typed.is_empty() {
            return Ok(columns().map(|(position, _)| position).collect());
        }
        let find =
            |typed: &&str| match names::resolve(typed, columns(), |(_, column)| &column.name)? {
                Some((position, _)) => Ok(position),
                None => Err(error!(InvalidArgument, "table {name} has no column {typed}")),
            };
        let positions: Vec<_> = typed.iter().map(find).try_collect()?;
        if !positions.iter().all_unique() {
            bail!(InvalidArgument, "a column of {name} would be written twice; name each once");
        }
        Ok(positions)
    }
}

fn declared_column(element: ColumnElement) -> Result<ColumnDefinition> {
    let ColumnElement { name, data_type, not_null, comment, properties, .. } = element;
    properties.finish("none, for a column of files")?;
    match data_type {
        _ if not_null => bail!(
            InvalidArgument,
            "column {name}: files cannot be kept from lacking a value; remove NOT NULL"
        ),
        None => bail!(InvalidArgument, "column {name} needs a type"),
        Some(data_type) => {
            let stored = |leaf: &DataType| {
                if leaf.is_null() { DataType::Utf8 } else { wire::in_utc(leaf) }
            };
            Ok(ColumnDefinition {
                comment,
                ..ColumnDefinition::new(&name, wire::map_leaves(&data_type, &stored))
            })
        }
    }
}

/// Stores the definition, provided that the one which it replaces is still `previous`.
async fn publish(
    place: &Place,
    name: &FullName,
    table: ExternalTable,
    previous: Option<Arc<ExternalTable>>,
) -> Result<()> {
    let store = |directory: &mut Directory| {
        if let Some(previous) = &previous
            && !matches!(directory.remove_relation(&name.schema, &name.name), Some(Relation::External(current)) if current == *previous)
        {
            bail!(Aborted, "{name} was replaced or dropped while this statement ran; run it again");
        }
        check_vacant(directory, name)?;
        directory.insert(&place.catalog.settings, StoredObject::External(table.clone()))
    };
    place.catalog.store.change(&place.schema.namespace, store).await
}

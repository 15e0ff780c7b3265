//! GetTables, with or without columns.

use std::collections::HashMap;

use aeroflight_engine::{ErrorKind, TableInfo, TableKind};
use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema};
use arrow_flight::sql::CommandGetTables;
use arrow_flight::sql::metadata::GetTablesBuilder;
use futures::StreamExt;

use super::walk::{Table, Walk, whole_name};
use crate::flight::error::Result;

pub(super) const TYPES: [&str; 2] = ["TABLE", "VIEW"];
/// How many tables are sampled at once for their columns.
const SAMPLES_AT_ONCE: usize = 4;
/// With its metadata a column takes about 200 bytes, so this keeps a batch near 1 MiB.
const COLUMNS_PER_BATCH: usize = 5000;

pub(super) fn builder(command: &CommandGetTables) -> GetTablesBuilder {
    CommandGetTables { include_schema: command.include_schema, ..Default::default() }.into_builder()
}

pub(super) async fn list(
    walk: Walk<'_>,
    command: &CommandGetTables,
    hidden_columns: bool,
) -> Result<Vec<RecordBatch>> {
    let pattern = command.table_name_filter_pattern.as_deref();
    let schemas = walk
        .schemas(command.catalog.as_deref(), command.db_schema_filter_pattern.as_deref())
        .await?;
    let mut tables = walk.tables(schemas.clone(), pattern).await?;
    let name = pattern.and_then(whole_name).filter(|name| !name.is_empty());
    if let Some(name) = &name
        && tables.is_empty()
        && command.include_schema
    {
        // Definition files hide other sets from listings, but those can still be queried by name.
        let guess = |[catalog, schema]: [String; 2]| Table {
            path: [catalog, schema, name.clone()],
            kind: TableKind::Table,
        };
        tables = schemas.into_iter().map(guess).collect();
    }
    tables.retain(|table| is_wanted(&table.kind, &command.table_types));

    let describe = |table: Table| async move {
        let schema = match command.include_schema {
            true => columns(walk, &table, hidden_columns).await,
            false => Ok(Schema::empty()),
        };
        (table, schema)
    };
    let mut described =
        futures::stream::iter(tables).map(describe).buffered(SAMPLES_AT_ONCE).boxed();
    let (mut batches, mut batch, mut size) = (Vec::new(), builder(command), 0);
    while let Some((Table { path: [catalog, schema_name, table], kind }, schema)) =
        described.next().await
    {
        let schema = match schema {
            Ok(schema) => schema,
            Err(error) => match error.kind() {
                ErrorKind::NotFound | ErrorKind::PermissionDenied
                    if matches!(kind, TableKind::Table) =>
                {
                    continue;
                }
                // One broken view must not hide the columns of everything beside it.
                ErrorKind::NotFound | ErrorKind::PermissionDenied | ErrorKind::InvalidArgument
                    if name.is_none() =>
                {
                    tracing::warn!(table, cause = error.to_string(), "listed without columns");
                    Schema::empty()
                }
                _ => return Err(error.into()),
            },
        };
        if size >= COLUMNS_PER_BATCH {
            batches.push(std::mem::replace(&mut batch, builder(command)).build()?);
            size = 0;
        }
        size += 1 + schema.fields().len();
        batch.append(catalog, schema_name, table, type_name(&kind), &schema)?;
    }
    batches.push(batch.build()?);
    Ok(batches)
}

fn type_name(kind: &TableKind) -> &'static str {
    TYPES[usize::from(matches!(kind, TableKind::View))]
}

fn is_wanted(kind: &TableKind, types: &[String]) -> bool {
    let is_named = |name: &String| {
        let name = name.trim().to_ascii_uppercase();
        matches!(name.as_str(), "" | "%") || name.trim_start_matches("BASE ") == type_name(kind)
    };
    types.is_empty() || types.iter().any(is_named)
}

async fn columns(
    walk: Walk<'_>,
    table: &Table,
    with_hidden: bool,
) -> aeroflight_engine::Result<Schema> {
    let [catalog, schema, name] = &table.path;
    let TableInfo { schema, hidden, comment, .. } =
        walk.engine.table(walk.session, catalog, schema, name).await?;
    let mut fields = schema.fields().to_vec();
    if with_hidden {
        fields.extend(hidden.fields().iter().map(|field| {
            let mut field = Field::clone(field);
            field.metadata_mut().insert("aeroflight:hidden".to_owned(), "true".to_owned());
            field.into()
        }));
    }
    let remarks = comment.map(|comment| ("ARROW:FLIGHT:SQL:REMARKS".to_owned(), comment));
    Ok(Schema::new_with_metadata(fields, HashMap::<String, String>::from_iter(remarks)))
}

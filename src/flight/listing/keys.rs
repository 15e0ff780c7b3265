//! The four key commands, for which arrow-flight has no builders.

use std::sync::Arc;

use aeroflight_engine::TableKind;
use arrow::array::{ArrayRef, Int32Array, RecordBatch, StringArray};
use arrow::datatypes::DataType::{self, Int32, UInt8, Utf8};
use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow_flight::sql::CommandGetPrimaryKeys;

use super::walk::{Table, Walk, escape};
use crate::flight::error::Result;

pub(super) async fn primary(
    walk: Walk<'_>,
    command: &CommandGetPrimaryKeys,
) -> Result<RecordBatch> {
    let schema = command.db_schema.as_deref().map(escape);
    let schemas = walk.schemas(command.catalog.as_deref(), schema.as_deref()).await?;
    let mut rows = Vec::new();
    for Table { path: [catalog, schema, table], kind } in
        walk.tables(schemas, Some(&escape(&command.table))).await?
    {
        if matches!(kind, TableKind::Table)
            && let Some(column) =
                walk.engine.table(walk.session, &catalog, &schema, &table).await?.primary_key
        {
            let key_name = format!("{table}_pkey");
            rows.push([catalog, schema, table, column, key_name]);
        }
    }
    let text = |index: usize| {
        Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row[index]))) as ArrayRef
    };
    let mut columns: Vec<_> = (0..5).map(text).collect();
    columns.push(Arc::new(Int32Array::from_value(1, rows.len())));
    Ok(RecordBatch::try_new(primary_schema(), columns)?)
}

pub(super) fn primary_schema() -> SchemaRef {
    schema([
        ("catalog_name", Utf8, true),
        ("db_schema_name", Utf8, true),
        ("table_name", Utf8, false),
        ("column_name", Utf8, false),
        ("key_name", Utf8, true),
        ("key_sequence", Int32, false),
    ])
}

pub(super) fn foreign_schema() -> SchemaRef {
    schema([
        ("pk_catalog_name", Utf8, true),
        ("pk_db_schema_name", Utf8, true),
        ("pk_table_name", Utf8, false),
        ("pk_column_name", Utf8, false),
        ("fk_catalog_name", Utf8, true),
        ("fk_db_schema_name", Utf8, true),
        ("fk_table_name", Utf8, false),
        ("fk_column_name", Utf8, false),
        ("key_sequence", Int32, false),
        ("fk_key_name", Utf8, true),
        ("pk_key_name", Utf8, true),
        ("update_rule", UInt8, false),
        ("delete_rule", UInt8, false),
    ])
}

fn schema<const N: usize>(fields: [(&str, DataType, bool); N]) -> SchemaRef {
    let fields = fields.map(|(name, data_type, nullable)| Field::new(name, data_type, nullable));
    Arc::new(Schema::new(fields.to_vec()))
}

//! Flight SQL's metadata commands.

mod keys;
mod sql_info;
mod tables;
mod type_info;
mod walk;

use aeroflight_engine::{Engine, Session};
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow_flight::sql::metadata::{GetCatalogsBuilder, GetDbSchemasBuilder, GetTableTypesBuilder};
use arrow_flight::sql::{CommandGetDbSchemas, CommandGetPrimaryKeys, CommandGetTables};

use self::walk::Walk;
use super::error::Result;

pub(super) enum Listing {
    Catalogs,
    Schemas(CommandGetDbSchemas),
    Tables(CommandGetTables),
    TableTypes,
    SqlInfo(Vec<u32>),
    Types(Option<i32>),
    PrimaryKeys(CommandGetPrimaryKeys),
    /// Aerospike has none, but tools ask.
    ForeignKeys,
}

impl Listing {
    pub(super) fn schema(&self) -> SchemaRef {
        match self {
            Self::Catalogs => GetCatalogsBuilder::new().schema(),
            Self::Schemas(_) => schemas_builder().schema(),
            Self::Tables(command) => tables::builder(command).schema(),
            Self::TableTypes => GetTableTypesBuilder::new().schema(),
            Self::SqlInfo(_) => sql_info::schema(),
            Self::Types(_) => type_info::TYPES.schema(),
            Self::PrimaryKeys(_) => keys::primary_schema(),
            Self::ForeignKeys => keys::foreign_schema(),
        }
    }

    pub(super) async fn run(
        &self,
        gateway: &super::Gateway,
        session: &Session,
        hidden_columns: bool,
    ) -> Result<Vec<RecordBatch>> {
        let walk = Walk { engine: &gateway.engine, session };
        let batch = match self {
            Self::Catalogs => {
                let mut builder = GetCatalogsBuilder::new();
                gateway.engine.catalogs(session).into_iter().for_each(|name| builder.append(name));
                builder.build()?
            }
            Self::Schemas(command) => {
                let pattern = command.db_schema_filter_pattern.as_deref();
                let mut builder = schemas_builder();
                for [catalog, schema] in walk.schemas(command.catalog.as_deref(), pattern).await? {
                    builder.append(catalog, schema);
                }
                builder.build()?
            }
            Self::Tables(command) => return tables::list(walk, command, hidden_columns).await,
            Self::TableTypes => {
                let mut builder = GetTableTypesBuilder::new();
                tables::TYPES.into_iter().for_each(|name| builder.append(name));
                builder.build()?
            }
            Self::SqlInfo(ids) => sql_info::list(ids, gateway.allows_writes)?,
            Self::Types(data_type) => type_info::TYPES.record_batch(*data_type)?,
            Self::PrimaryKeys(command) => keys::primary(walk, command).await?,
            Self::ForeignKeys => RecordBatch::new_empty(keys::foreign_schema()),
        };
        Ok(vec![batch])
    }
}

/// The paths of all tables whose name is LIKE `pattern`.
pub(super) async fn find_tables(
    engine: &Engine,
    session: &Session,
    pattern: Option<&str>,
) -> Result<Vec<[String; 3]>> {
    let walk = Walk { engine, session };
    let tables = walk.tables(walk.schemas(None, None).await?, pattern).await?;
    Ok(tables.into_iter().map(|table| table.path).collect())
}

/// The builders are given no filters, since the walk has applied them.
fn schemas_builder() -> GetDbSchemasBuilder {
    CommandGetDbSchemas::default().into_builder()
}

//! What a descriptor asks for: a Flight SQL command, plain SQL text, or a table's path.

use aeroflight_engine::{Ingest, IngestMode};
use arrow_flight::FlightDescriptor;
use arrow_flight::flight_descriptor::DescriptorType;
use arrow_flight::sql::{self, Any, TableExistsOption, TableNotExistOption};
use bytes::Bytes;
use prost::Message;

use super::error::{Error, Result};
use super::listing::Listing;

pub(super) const NO_TRANSACTIONS: &str =
    "Flight SQL transactions are not supported, since writes cannot be rolled back; use autocommit";
pub(super) const NO_SUBSTRAIT: &str = "Substrait plans are not supported; send SQL";

pub(super) enum Command {
    Query(String),
    Update(String),
    PreparedQuery(Bytes),
    PreparedUpdate(Bytes),
    Ingest(Ingest),
    Listing(Listing),
}

impl Command {
    pub(super) fn from_descriptor(descriptor: &FlightDescriptor) -> Result<Self> {
        match descriptor.r#type() {
            DescriptorType::Cmd => Self::try_decode(descriptor.cmd.clone()),
            DescriptorType::Path => select_all(&descriptor.path).map(Self::Query),
            DescriptorType::Unknown => Err(invalid("a descriptor must be a command or a path")),
        }
    }

    pub(super) fn try_decode(bytes: Bytes) -> Result<Self> {
        match Any::decode(bytes.clone()) {
            // SQL that starts with a newline can pass for protobuf, but not with such a name.
            Ok(any) if any.type_url.starts_with("type.googleapis.com/") => Self::from_any(any),
            _ => String::from_utf8(bytes.into())
                .map(Self::Query)
                .map_err(|_| invalid("a command must be a Flight SQL message or SQL in UTF-8")),
        }
    }

    fn from_any(any: Any) -> Result<Self> {
        use sql::Command as Wire;
        let command = Wire::try_from(any).map_err(|error| Error::Invalid(error.to_string()))?;
        Ok(match command {
            Wire::CommandStatementQuery(statement) => {
                refuse_transaction(statement.transaction_id.as_ref())?;
                Self::Query(statement.query)
            }
            Wire::CommandStatementUpdate(statement) => {
                refuse_transaction(statement.transaction_id.as_ref())?;
                Self::Update(statement.query)
            }
            Wire::CommandPreparedStatementQuery(it) => {
                Self::PreparedQuery(it.prepared_statement_handle)
            }
            Wire::CommandPreparedStatementUpdate(it) => {
                Self::PreparedUpdate(it.prepared_statement_handle)
            }
            Wire::CommandStatementIngest(command) => Self::Ingest(ingest(command)?),
            Wire::CommandGetCatalogs(_) => Self::Listing(Listing::Catalogs),
            Wire::CommandGetDbSchemas(command) => Self::Listing(Listing::Schemas(command)),
            Wire::CommandGetTables(command) => Self::Listing(Listing::Tables(command)),
            Wire::CommandGetTableTypes(_) => Self::Listing(Listing::TableTypes),
            Wire::CommandGetSqlInfo(command) => Self::Listing(Listing::SqlInfo(command.info)),
            Wire::CommandGetXdbcTypeInfo(command) => {
                Self::Listing(Listing::Types(command.data_type))
            }
            Wire::CommandGetPrimaryKeys(command) => Self::Listing(Listing::PrimaryKeys(command)),
            Wire::CommandGetImportedKeys(_)
            | Wire::CommandGetExportedKeys(_)
            | Wire::CommandGetCrossReference(_) => Self::Listing(Listing::ForeignKeys),
            Wire::CommandStatementSubstraitPlan(_) => {
                return Err(Error::Unimplemented(NO_SUBSTRAIT.into()));
            }
            other => {
                return Err(Error::Unimplemented(format!("{} is not a command", other.type_url())));
            }
        })
    }
}

fn invalid(message: &str) -> Error {
    Error::Invalid(message.to_owned())
}

pub(super) fn refuse_transaction(id: Option<&Bytes>) -> Result<()> {
    match id {
        Some(id) if !id.is_empty() => Err(invalid(NO_TRANSACTIONS)),
        _ => Ok(()),
    }
}

/// The query that a path stands for.
pub(super) fn select_all(path: &[String]) -> Result<String> {
    if !(1..=3).contains(&path.len()) {
        return Err(invalid("a path is [table], [schema, table] or [catalog, schema, table]"));
    }
    let quoted: Vec<_> =
        path.iter().map(|name| format!("\"{}\"", name.replace('"', "\"\""))).collect();
    Ok(format!("SELECT * FROM {}", quoted.join(".")))
}

fn ingest(command: sql::CommandStatementIngest) -> Result<Ingest> {
    use {TableExistsOption as Exists, TableNotExistOption as Missing};
    let sql::CommandStatementIngest {
        table_definition_options,
        table,
        schema,
        catalog,
        temporary,
        transaction_id,
        options,
    } = command;
    refuse_transaction(transaction_id.as_ref())?;
    if temporary {
        return Err(Error::Unimplemented("temporary tables are not supported".into()));
    }
    let definition = table_definition_options.unwrap_or_default();
    let mode = match (definition.if_not_exist(), definition.if_exists()) {
        (Missing::Create, Exists::Fail | Exists::Unspecified) => IngestMode::Create,
        (Missing::Create, Exists::Append) => IngestMode::CreateAppend,
        (Missing::Create | Missing::Unspecified, Exists::Replace) => IngestMode::Replace,
        (Missing::Fail | Missing::Unspecified, Exists::Append) => IngestMode::Append,
        _ => {
            return Err(invalid(
                "table_definition_options must mean create, append, create_append, or replace \
                 (which creates a missing table)",
            ));
        }
    };
    let named = |name: Option<String>| name.filter(|name| !name.is_empty());
    Ok(Ingest { catalog: named(catalog), schema: named(schema), table, mode, options })
}

//! Describes, prepares and runs statements.
//!
//! A statement that writes runs in the call that submits it, and its ticket holds only the count.
//! Clients replay tickets and leave them unread, and neither may change what is stored.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use aeroflight_engine::{Outcome, Session};
use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow_flight::{FlightDescriptor, FlightEndpoint, FlightInfo, IpcMessage, SchemaAsIpc};
use bytes::Bytes;
use futures::TryStreamExt;

use super::caller::Caller;
use super::command::Command;
use super::error::{Error, Result};
use super::{listing, sessions};
use crate::proto::actions::ActionCreatePreparedStatementResult;
use crate::proto::ticket::{self, Source};
use crate::proto::{PreparedStatement, Ticket};

/// Pools keep statements for as long as they run. A handle grants nothing, so it may last.
pub(super) const HANDLE_LIFETIME: Duration = Duration::from_secs(21 * 86_400);
/// A handle carries its parameters back to the client, and ADBC takes at most 16 MiB.
const MAX_HANDLE_BYTES: usize = 15 << 20;
/// A larger command is not repeated in its FlightInfo, whose tickets hold it already.
const MAX_ECHOED_BYTES: usize = 64 << 10;
const WRITING_VERBS: [&str; 7] =
    ["INSERT", "UPDATE", "DELETE", "MERGE", "CREATE", "ANALYZE", "EXECUTE"];
const HIDDEN_COLUMNS_HEADER: &str = "aeroflight-hidden-columns";

static ROW_COUNT_SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    let metadata = [("ARROW:FLIGHT:SQL:TYPE_NAME".to_owned(), "bigint".to_owned())];
    let field = Field::new("rows", DataType::Int64, false).with_metadata(HashMap::from(metadata));
    Arc::new(Schema::new(vec![field]))
});

pub(super) fn row_count(rows: u64) -> Result<RecordBatch> {
    let column = Arc::new(Int64Array::from(vec![rows.cast_signed()]));
    Ok(RecordBatch::try_new(Arc::clone(&ROW_COUNT_SCHEMA), vec![column])?)
}

pub(super) fn schema_bytes(schema: &Schema) -> Result<Bytes> {
    let IpcMessage(bytes) = SchemaAsIpc::new(schema, &IpcWriteOptions::default()).try_into()?;
    Ok(bytes)
}

/// SQL with all that it needs to run.
pub(super) struct Statement {
    sql: String,
    session: Session,
    pub(super) parameters: Option<RecordBatch>,
    /// Picks the threads that run it and nothing else, so a guess will do.
    is_update: bool,
}

impl Statement {
    pub(super) fn from_text(caller: &Caller, sql: String) -> Result<Self> {
        let verb = sql.split_whitespace().next().unwrap_or_default();
        let is_update = WRITING_VERBS.iter().any(|known| known.eq_ignore_ascii_case(verb));
        Ok(Self { sql, session: caller.session()?, parameters: None, is_update })
    }

    /// Uses up any parameters that wait for this handle.
    pub(super) fn from_handle(caller: &Caller, handle: &[u8]) -> Result<Self> {
        let mut prepared = open(caller, handle)?;
        let waiting = caller.gateway.bindings.take(&prepared.id);
        if prepared.parameters.is_empty() {
            prepared.parameters = waiting.unwrap_or_default();
        }
        Self::from_prepared(caller, prepared)
    }

    fn from_prepared(caller: &Caller, prepared: PreparedStatement) -> Result<Self> {
        let PreparedStatement { sql, session, is_update, parameters, id: _ } = prepared;
        let session = caller.session_or(Some(sessions::decode(&session)?))?;
        let parameters = match parameters.is_empty() {
            true => None,
            false => StreamReader::try_new(&parameters[..], None)?.next().transpose()?,
        };
        Ok(Self { sql, session, parameters, is_update })
    }

    async fn submit(&self, caller: &Caller) -> Result<Outcome> {
        let engine = &caller.gateway.engine;
        let outcome = engine.submit(&self.session, &self.sql, self.parameters.as_ref()).await?;
        if let Outcome::Session(session) = &outcome {
            caller.keep(session.clone())?;
        }
        Ok(outcome)
    }

    /// Runs a statement for its count, which is -1 for a query.
    pub(super) async fn update(self, caller: &Caller) -> Result<i64> {
        match self.submit(caller).await? {
            Outcome::Rows(rows) => Ok(rows.cast_signed()),
            Outcome::Session(_) => Ok(0),
            Outcome::Query(query) => {
                // Nobody wants the rows, but a query that would fail must still say so.
                for part in &query.parts {
                    let mut batches = caller.gateway.engine.read(caller.user(), part).await?;
                    while batches.try_next().await?.is_some() {}
                }
                Ok(-1)
            }
        }
    }

    async fn query(self, caller: &Caller) -> Result<FlightInfo> {
        let rows = match self.submit(caller).await? {
            Outcome::Rows(rows) => rows,
            Outcome::Session(_) => 0,
            Outcome::Query(query) => {
                let sources = query.parts.into_iter().map(|part| Source::Part(part.into()));
                let info = result(caller, &query.schema, query.is_light, sources)?;
                return Ok(info.with_ordered(query.ordered));
            }
        };
        // ADBC reports `total_records` as the cursor's row count.
        let info = result(caller, &ROW_COUNT_SCHEMA, true, [Source::Rows(rows)])?;
        Ok(info.with_total_records(rows.cast_signed()))
    }
}

pub(super) async fn flight_info(
    caller: Arc<Caller>,
    descriptor: FlightDescriptor,
) -> Result<FlightInfo> {
    let gateway = Arc::clone(&caller.gateway);
    let statement = match Command::from_descriptor(&descriptor)? {
        Command::Query(sql) | Command::Update(sql) => Statement::from_text(&caller, sql)?,
        Command::PreparedQuery(handle) | Command::PreparedUpdate(handle) => {
            Statement::from_handle(&caller, &handle)?
        }
        Command::Listing(listing) => {
            let hidden = caller.header(HIDDEN_COLUMNS_HEADER);
            let source = Source::Listing(ticket::Listing {
                command: descriptor.cmd.clone(),
                session: sessions::encode(&caller.session()?.without_prepared()),
                hidden_columns: hidden.is_some_and(|value| value.eq_ignore_ascii_case("true")),
            });
            return Ok(
                result(&caller, &listing.schema(), true, [source])?.with_descriptor(descriptor)
            );
        }
        Command::Ingest(_) => return Err(ingest_is_an_upload()),
    };
    let lane = gateway.lanes.choose(!statement.is_update);
    let info = lane.run(async move { statement.query(&caller).await }).await?;
    let is_small = descriptor.cmd.len() <= MAX_ECHOED_BYTES;
    Ok(info.with_descriptor(if is_small { descriptor } else { FlightDescriptor::new_cmd("") }))
}

/// The schema that GetFlightInfo would give, without running anything.
pub(super) async fn schema(caller: &Caller, descriptor: &FlightDescriptor) -> Result<SchemaRef> {
    let statement = match Command::from_descriptor(descriptor)? {
        Command::Query(sql) | Command::Update(sql) => Statement::from_text(caller, sql)?,
        Command::PreparedQuery(handle) | Command::PreparedUpdate(handle) => {
            Statement::from_prepared(caller, open(caller, &handle)?)?
        }
        Command::Listing(listing) => return Ok(listing.schema()),
        Command::Ingest(_) => return Err(ingest_is_an_upload()),
    };
    let description = caller.gateway.engine.describe(&statement.session, &statement.sql).await?;
    Ok(if description.is_update { Arc::clone(&ROW_COUNT_SCHEMA) } else { description.schema })
}

fn ingest_is_an_upload() -> Error {
    Error::Invalid("CommandStatementIngest is sent with DoPut".into())
}

/// One flight for each table whose name is LIKE `pattern`. None has a schema, which takes sampling.
pub(super) async fn table_flights(
    caller: &Caller,
    pattern: Option<&str>,
) -> Result<Vec<FlightInfo>> {
    let session = caller.session()?;
    let tables = listing::find_tables(&caller.gateway.engine, &session, pattern).await?;
    let session = sessions::encode(&session.without_prepared());
    let flight = |path: [String; 3]| {
        let scan = ticket::TableScan { path: path.to_vec(), session: session.clone() };
        FlightInfo::new()
            .with_descriptor(FlightDescriptor::new_path(path.into()))
            .with_endpoints(endpoints(caller, false, [Source::TableScan(scan)]))
    };
    Ok(tables.into_iter().map(flight).collect())
}

fn result(
    caller: &Caller,
    schema: &Schema,
    is_light: bool,
    sources: impl IntoIterator<Item = Source>,
) -> Result<FlightInfo> {
    Ok(FlightInfo::new()
        .try_with_schema(schema)?
        .with_endpoints(endpoints(caller, is_light, sources)))
}

/// Endpoints have no location, which is the one way that every driver takes to mean "here".
fn endpoints(
    caller: &Caller,
    is_light: bool,
    sources: impl IntoIterator<Item = Source>,
) -> Vec<FlightEndpoint> {
    let query_id = super::random_id();
    let expires_at = SystemTime::now() + caller.gateway.settings.ticket_lifetime;
    let seconds = expires_at.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let endpoint = |source| {
        let ticket = Ticket { query_id: query_id.clone(), is_light, source: Some(source) };
        let sealed = caller.gateway.auth.sealer().seal(&ticket, caller.user(), Some(expires_at));
        let mut endpoint = FlightEndpoint::new().with_ticket(arrow_flight::Ticket::new(sealed));
        endpoint.expiration_time.get_or_insert_default().seconds = seconds.cast_signed();
        endpoint
    };
    sources.into_iter().map(endpoint).collect()
}

pub(super) async fn prepare(
    caller: &Caller,
    sql: String,
) -> Result<ActionCreatePreparedStatementResult> {
    let session = caller.session()?;
    let description = caller.gateway.engine.describe(&session, &sql).await?;
    let statement = PreparedStatement {
        sql,
        session: sessions::encode(&session.without_prepared()),
        is_update: description.is_update,
        parameters: Bytes::new(),
        id: super::random_id(),
    };
    Ok(ActionCreatePreparedStatementResult {
        prepared_statement_handle: handle(caller, &statement)?,
        // JDBC tells an update by a schema with no fields, and ODBC crashes on no schema at all.
        dataset_schema: schema_bytes(&description.schema)?,
        parameter_schema: schema_bytes(&description.parameters)?,
        is_update: Some(description.is_update),
    })
}

/// A handle with these parameters in place of any that it had.
pub(super) fn bind(
    caller: &Caller,
    sealed: &[u8],
    parameters: Option<RecordBatch>,
) -> Result<Bytes> {
    let mut statement = open(caller, sealed)?;
    statement.parameters = Bytes::new();
    if let Some(batch) = parameters {
        let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
        writer.write(&batch)?;
        statement.parameters = writer.into_inner()?.into();
    }
    let handle = handle(caller, &statement)?;
    caller.gateway.bindings.put(&statement.id, statement.parameters);
    Ok(handle)
}

fn open(caller: &Caller, handle: &[u8]) -> Result<PreparedStatement> {
    Ok(caller.gateway.auth.sealer().open(handle, caller.user())?)
}

fn handle(caller: &Caller, statement: &PreparedStatement) -> Result<Bytes> {
    if prost::Message::encoded_len(statement) > MAX_HANDLE_BYTES {
        return Err(Error::Invalid(format!(
            "a prepared query with its parameters takes at most {} MiB; send more as an update or \
             by bulk ingest",
            MAX_HANDLE_BYTES >> 20
        )));
    }
    let expires_at = SystemTime::now() + HANDLE_LIFETIME;
    Ok(caller.gateway.auth.sealer().seal(statement, caller.user(), Some(expires_at)))
}

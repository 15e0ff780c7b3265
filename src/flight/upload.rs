//! DoPut: binds parameters, runs updates and ingests tables.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use aeroflight_engine::ErrorKind;
use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::concat_batches;
use arrow::compute::kernels::union_extract::union_extract;
use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::root_as_message;
use arrow_flight::FlightData;
use arrow_flight::decode::{DecodedPayload, FlightDataDecoder};
use arrow_flight::error::FlightError;
use arrow_flight::sql::{DoPutPreparedStatementResult, DoPutUpdateResult};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt, future};
use prost::Message;
use tonic::{Code, Status, Streaming};

use super::MAX_MESSAGE_BYTES;
use super::budget::Share;
use super::caller::Caller;
use super::command::Command;
use super::error::{Error, Result};
use super::statements::{self, Statement};

/// What one message may hold once decompressed, and what all of a statement's parameters may.
const MAX_DECODED_BYTES: usize = 256 << 20;

/// An upload's errors are the engine's, so that they keep their kind on the way through it.
type UploadError = aeroflight_engine::Error;
type Batches = BoxStream<'static, Result<RecordBatch, UploadError>>;

/// Returns the metadata of the one `PutResult`.
pub(super) async fn put(caller: Arc<Caller>, mut upload: Streaming<FlightData>) -> Result<Vec<u8>> {
    let first = upload.message().await.map_err(broken_off)?;
    let Some((descriptor, first)) = first.and_then(|it| Some((it.flight_descriptor.clone()?, it)))
    else {
        return Err(Error::Invalid(
            "the upload has no descriptor; to ingest no rows, send one empty batch".into(),
        ));
    };
    let messages = stream::once(future::ok(first)).chain(upload).boxed();
    let gateway = Arc::clone(&caller.gateway);
    let mut share = gateway.uploads.share();
    let count = |record_count| DoPutUpdateResult { record_count }.encode_to_vec();
    match Command::from_descriptor(&descriptor)? {
        Command::PreparedQuery(handle) => {
            let bind = async move {
                let values = parameters(messages, &mut share).await?;
                let handle = statements::bind(&caller, &handle, values)?;
                let result =
                    DoPutPreparedStatementResult { prepared_statement_handle: Some(handle) };
                Ok(result.encode_to_vec())
            };
            gateway.lanes.quick.run(bind).await
        }
        Command::Update(sql) => {
            let statement = Statement::from_text(&caller, sql)?;
            gateway.lanes.heavy.run(async move { statement.update(&caller).await }).await.map(count)
        }
        Command::PreparedUpdate(handle) => {
            let mut statement = Statement::from_handle(&caller, &handle)?;
            let update = async move {
                statement.parameters =
                    parameters(messages, &mut share).await?.or(statement.parameters);
                statement.update(&caller).await
            };
            gateway.lanes.heavy.run(update).await.map(count)
        }
        Command::Ingest(ingest) => {
            let session = caller.session()?;
            let load = async move {
                let no_schema = || Error::Invalid("the upload has no schema".into());
                let (schema, batches) = decode(messages).await?.ok_or_else(no_schema)?;
                let batches = Box::pin(RecordBatchStreamAdapter::new(schema, batches.err_into()));
                Ok(caller.gateway.engine.ingest(&session, ingest, batches).await?.cast_signed())
            };
            gateway.lanes.heavy.run(load).await.map(count)
        }
        Command::Query(_) | Command::Listing(_) => Err(Error::Invalid(
            "DoPut takes a Flight SQL update, prepared statement or ingest; run SQL text with \
             GetFlightInfo"
                .into(),
        )),
    }
}

/// All the rows that were sent, or `None` for a statement without parameters.
async fn parameters(
    messages: BoxStream<'static, Result<FlightData, Status>>,
    share: &mut Share,
) -> Result<Option<RecordBatch>> {
    let Some((schema, mut batches)) = decode(messages).await? else {
        return Ok(None);
    };
    let (mut all, mut bytes) = (Vec::new(), 0);
    while let Some(batch) = batches.try_next().await? {
        // A row or a batch costs memory even if it has no bytes.
        bytes += 1024 + batch.num_rows() * 8;
        for column in batch.columns() {
            bytes += column.to_data().get_slice_memory_size()?;
        }
        if bytes > MAX_DECODED_BYTES {
            return Err(Error::Invalid(format!(
                "a statement's parameters take at most {} MiB; send fewer rows or use bulk ingest",
                MAX_DECODED_BYTES >> 20
            )));
        }
        // Joining the batches copies them.
        share.resize(2 * bytes)?;
        all.push(batch);
    }
    // JDBC sends no columns and no rows to mean "run once".
    let rows: usize = all.iter().map(RecordBatch::num_rows).sum();
    if schema.fields().is_empty() && rows <= 1 {
        return Ok(None);
    }
    let batch = concat_batches(&schema, &all).and_then(without_unions);
    Ok(Some(batch.map_err(malformed)?))
}

/// flightsql-dbapi sends each value in a union of the types that it knows.
fn without_unions(batch: RecordBatch) -> Result<RecordBatch, ArrowError> {
    if batch.num_columns() == 0 {
        return Ok(batch);
    }
    let sole_member = |column: &ArrayRef| {
        let union = column.as_union_opt()?;
        let first = union
            .type_ids()
            .first()
            .filter(|first| union.type_ids().iter().all(|id| id == *first))?;
        let (_, field) = union.fields().iter().find(|(id, _)| id == first)?;
        Some(union_extract(union, field.name()))
    };
    let mut columns = Vec::new();
    for (field, column) in std::iter::zip(batch.schema_ref().fields(), batch.columns()) {
        columns.push(match sole_member(column).transpose()? {
            Some(member) => (Field::new(field.name(), member.data_type().clone(), true), member),
            None => (Field::clone(field), Arc::clone(column)),
        });
    }
    let (fields, columns): (Vec<_>, _) = columns.into_iter().unzip();
    RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)
}

/// The upload's schema and batches, if it has any data.
async fn decode(
    messages: BoxStream<'static, Result<FlightData, Status>>,
) -> Result<Option<(SchemaRef, Batches)>> {
    let checked = messages
        .map_err(broken_off)
        // Some clients send the descriptor in a message of its own.
        .try_filter(|message| future::ready(!message.data_header.is_empty()))
        .and_then(|message| future::ready(check_sizes(&message).map(|()| message)))
        .map_err(|error| FlightError::ExternalError(Box::new(error)));
    // Arrow's reader asserts some of what it should check.
    let decoded = AssertUnwindSafe(FlightDataDecoder::new(checked)).catch_unwind();
    let mut payloads = decoded.map(|outcome| match outcome {
        Ok(Ok(message)) => Ok(message.payload),
        Ok(Err(FlightError::ExternalError(error))) => {
            Err(error.downcast().map_or_else(malformed, |ours| *ours))
        }
        Ok(Err(error)) => Err(malformed(error)),
        Err(_) => Err(malformed("its lengths disagree")),
    });
    let schema = match payloads.try_next().await? {
        None => return Ok(None),
        Some(DecodedPayload::Schema(schema)) => schema,
        Some(_) => return Err(malformed("it must start with a schema").into()),
    };
    let first = Arc::clone(&schema);
    let batches = payloads.try_filter_map(move |payload| {
        future::ready(match payload {
            DecodedPayload::RecordBatch(batch) => Ok(Some(batch)),
            DecodedPayload::Schema(other) if other != first => Err(malformed("its schema changes")),
            DecodedPayload::Schema(_) | DecodedPayload::None => Ok(None),
        })
    });
    Ok(Some((schema, batches.boxed())))
}

/// Refuses a small message that declares a vast content, before memory is set aside for it.
fn check_sizes(message: &FlightData) -> Result<(), UploadError> {
    let header = root_as_message(&message.data_header).map_err(malformed)?;
    let dictionary = || header.header_as_dictionary_batch()?.data();
    let Some(batch) = header.header_as_record_batch().or_else(dictionary) else {
        return Ok(());
    };

    let lengths = batch.nodes().into_iter().flatten().map(|node| node.length());
    // A column of NULLs takes no bytes, however long it is.
    let values = lengths
        .map(i64::cast_unsigned)
        .fold(0, u64::saturating_add)
        .max(batch.length().cast_unsigned());
    let decoded_size = |buffer: &arrow::ipc::Buffer| {
        let stored = buffer.length().cast_unsigned();
        // A compressed buffer starts with its true length, or with -1 if it was left as it is.
        let declared = batch.compression().filter(|_| stored > 0).and_then(|_| {
            let start = message.data_body.get(usize::try_from(buffer.offset()).ok()?..)?;
            u64::try_from(i64::from_le_bytes(*start.first_chunk()?)).ok()
        });
        declared.unwrap_or(stored)
    };
    let bytes =
        batch.buffers().into_iter().flatten().map(decoded_size).fold(0, u64::saturating_add);
    if values > MAX_MESSAGE_BYTES as u64 || bytes > MAX_DECODED_BYTES as u64 {
        return Err(too_large());
    }
    Ok(())
}

fn malformed(cause: impl std::fmt::Display) -> UploadError {
    UploadError::new(
        ErrorKind::InvalidArgument,
        format!("the upload is not valid Arrow data: {cause}"),
    )
}

fn too_large() -> UploadError {
    let message = format!(
        "a message takes at most {} MiB, or {} MiB once decompressed; send smaller batches",
        MAX_MESSAGE_BYTES >> 20,
        MAX_DECODED_BYTES >> 20
    );
    UploadError::new(ErrorKind::ResourceExhausted, message)
}

fn broken_off(status: Status) -> UploadError {
    match status.code() {
        Code::OutOfRange => too_large(),
        Code::ResourceExhausted => UploadError::new(ErrorKind::ResourceExhausted, status.message()),
        _ => UploadError::new(
            ErrorKind::Aborted,
            format!("the upload broke off: {}", status.message()),
        ),
    }
}

//! Frames record batches as gRPC messages without copying them.
//!
//! The usual route copies every byte twice: into an IPC body, and from there into tonic's buffer.
//! Here a `FlightData` is a short hand-written prefix, followed by the batch's own buffers.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow::ipc::root_as_message;
use arrow::ipc::writer::StreamEncoder;
use bytes::{BufMut, Bytes, BytesMut};
use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint, key_len};

const HEADER_FIELD: u32 = 2;
const BODY_FIELD: u32 = 1000;
/// In an IPC stream, a marker and the header's length come before each header.
const IPC_PREFIX_BYTES: usize = 8;
/// Each chunk starts an HTTP/2 frame, which costs more than a copy of this many bytes.
const MIN_CHUNK_BYTES: usize = 16 << 10;

/// One gRPC message, in pieces.
pub(super) type Chunks = Vec<Bytes>;

pub(super) struct Framer {
    schema: SchemaRef,
    encoder: StreamEncoder,
    pub(super) schema_message: Chunks,
    pub(super) empty_batch: Chunks,
}

impl Framer {
    pub(super) fn try_new(schema: SchemaRef) -> Result<Self, ArrowError> {
        let mut encoder = StreamEncoder::try_new(&schema)?;
        // The encoder puts the schema before its first batch.
        let empty = RecordBatch::new_empty(SchemaRef::clone(&schema));
        let mut buffers = encoder.encode(&empty)?.into_iter().map(Bytes::from);
        let schema_message = frame(&next_header(&mut buffers)?, Vec::new());
        Ok(Self { schema, encoder, schema_message, empty_batch: frame_batch(buffers)? })
    }

    pub(super) fn batch(&mut self, batch: &RecordBatch) -> Result<Chunks, ArrowError> {
        // The client reads the buffers by the schema that it was sent, whatever they hold.
        let types = |schema: &SchemaRef| -> Vec<_> {
            schema.fields().iter().map(|field| field.data_type().clone()).collect()
        };
        if batch.schema_ref() != &self.schema && types(batch.schema_ref()) != types(&self.schema) {
            return Err(unexpected("a batch differs from the result's schema"));
        }
        frame_batch(self.encoder.encode(batch)?.into_iter().map(Bytes::from))
    }
}

fn unexpected(what: &str) -> ArrowError {
    ArrowError::IpcError(what.to_owned())
}

/// Takes the buffers of the next IPC message's header.
fn next_header(buffers: &mut impl Iterator<Item = Bytes>) -> Result<Vec<u8>, ArrowError> {
    let mut header = Vec::new();
    let header_end = |header: &[u8]| {
        let length = header.get(4..IPC_PREFIX_BYTES)?.try_into().ok()?;
        Some(IPC_PREFIX_BYTES + u32::from_le_bytes(length) as usize)
    };
    while header_end(&header) != Some(header.len()) {
        header.extend_from_slice(&buffers.next().ok_or_else(|| unexpected("no IPC header"))?);
    }
    header.drain(..IPC_PREFIX_BYTES);
    Ok(header)
}

fn frame_batch(mut buffers: impl Iterator<Item = Bytes>) -> Result<Chunks, ArrowError> {
    let (header, body) = (next_header(&mut buffers)?, buffers.collect::<Vec<_>>());
    let declared = root_as_message(&header).ok().and_then(|it| it.bodyLength().try_into().ok());
    if declared != Some(length(&body)) || length(&body) > i32::MAX as usize - header.len() {
        return Err(unexpected("a batch does not fit in one message"));
    }
    Ok(frame(&header, body))
}

pub(super) fn length(chunks: &[Bytes]) -> usize {
    chunks.iter().map(Bytes::len).sum()
}

fn frame(header: &[u8], body: Vec<Bytes>) -> Chunks {
    let body_bytes = length(&body);
    let field_prefix = |field, bytes: usize| key_len(field) + encoded_len_varint(bytes as u64);
    let body_start = |header_bytes| {
        field_prefix(HEADER_FIELD, header_bytes)
            + header_bytes
            + field_prefix(BODY_FIELD, body_bytes)
    };
    // C++ clients use the body where it lies, so the header is padded until the body is aligned.
    let mut header_bytes = header.len();
    while body_start(header_bytes) % 8 != 0 {
        header_bytes += 1;
    }

    let is_small = |buffer: &Bytes| buffer.len() < MIN_CHUNK_BYTES;
    let copied: usize = body.iter().filter(|buffer| is_small(buffer)).map(Bytes::len).sum();
    let mut pending = BytesMut::with_capacity(5 + body_start(header_bytes) + copied);
    pending.put_u8(0); // not compressed
    pending.put_u32((body_start(header_bytes) + body_bytes) as u32);
    encode_key(HEADER_FIELD, WireType::LengthDelimited, &mut pending);
    encode_varint(header_bytes as u64, &mut pending);
    pending.put_slice(header);
    pending.put_bytes(0, header_bytes - header.len());
    encode_key(BODY_FIELD, WireType::LengthDelimited, &mut pending);
    encode_varint(body_bytes as u64, &mut pending);

    let mut chunks = Vec::new();
    for buffer in body {
        if is_small(&buffer) {
            pending.put_slice(&buffer);
        } else {
            chunks.extend([pending.split().freeze(), buffer]);
        }
    }
    chunks.push(pending.freeze());
    chunks.retain(|chunk| !chunk.is_empty());
    chunks
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Int64Array, ListArray, StringArray};
    use arrow::datatypes::Int32Type;
    use arrow_flight::FlightData;
    use arrow_flight::utils::flight_data_to_batches;
    use bytes::Buf;
    use prost::Message;

    use super::*;

    fn batch(rows: i32) -> RecordBatch {
        let numbers = Int64Array::from_iter((0..rows).map(|n| (n % 3 > 0).then_some(n.into())));
        let texts = StringArray::from_iter_values((0..rows).map(|n| n.to_string()));
        let lists = ListArray::from_iter_primitive::<Int32Type, _, _>(
            (0..rows).map(|n| Some([Some(n), None])),
        );
        let columns: [ArrayRef; 3] = [Arc::new(numbers), Arc::new(texts), Arc::new(lists)];
        RecordBatch::try_from_iter_with_nullable(
            std::iter::zip(["n", "text", "list"], columns)
                .map(|(name, column)| (name, column, true)),
        )
        .unwrap()
    }

    fn decode(chunks: Chunks) -> FlightData {
        let mut message = Bytes::from(chunks.concat());
        assert_eq!((message.get_u8(), message.get_u32() as usize), (0, message.len()));
        let data = FlightData::decode(message.clone()).unwrap();
        assert_eq!((message.len() - data.data_body.len()) % 8, 0, "the body is not aligned");
        data
    }

    #[test]
    fn the_stock_decoder_reads_batches_of_any_size() {
        let batches =
            [batch(0), batch(1), batch(100), batch(20_000), batch(20_000).slice(7, 15_001)];
        let mut framer = Framer::try_new(batches[0].schema()).unwrap();
        let opening = [framer.schema_message.clone(), framer.empty_batch.clone()];
        let mut messages = opening.map(decode).to_vec();
        messages.extend(batches[1..].iter().map(|batch| decode(framer.batch(batch).unwrap())));
        assert_eq!(flight_data_to_batches(&messages).unwrap(), batches);
    }

    #[test]
    fn large_buffers_are_not_copied() {
        let batch = batch(20_000);
        let chunks = Framer::try_new(batch.schema()).unwrap().batch(&batch).unwrap();
        let values = batch.column(0).to_data().buffers()[0].as_ptr();
        assert!(chunks.iter().any(|chunk| chunk.as_ptr() == values));
    }

    #[test]
    fn a_batch_of_other_types_is_refused() {
        let mut framer = Framer::try_new(batch(1).schema()).unwrap();
        assert!(framer.batch(&batch(1).project(&[1, 0, 2]).unwrap()).is_err());
    }
}

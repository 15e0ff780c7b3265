//! A file as text, decompressed and decoded, to be taken a record at a time.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use encoding_rs::{Decoder, DecoderResult, UTF_8};
use futures::stream::{self, BoxStream, StreamExt};

use super::{BATCH_BYTES, BATCH_ROWS};
use crate::error::{Error, Result, bail, error};
use crate::store::{Object, Store};

const CHUNK_BYTES: u64 = 4 << 20;
const MIN_BUFFER_BYTES: usize = 1 << 20;
const MAX_RECORD_BYTES: usize = 32 << 20;

/// The text that has not been taken yet.
#[derive(Clone, Copy)]
pub(super) struct Rest<'a> {
    pub text: &'a str,
    /// Whether the file ends where `text` does.
    pub is_all: bool,
}

/// What came of looking at the front of the text.
pub(super) enum Step {
    /// A row of so many bytes.
    Row(usize),
    /// So many bytes that are not a row.
    Skip(usize),
    Incomplete,
}

/// An error, and how many bytes into the rest of the text it lies.
pub(super) struct Fault(pub usize, pub Error);

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self(0, error)
    }
}

pub(super) struct Text {
    url: String,
    /// None once it has ended.
    chunks: Option<BoxStream<'static, datafusion::error::Result<Bytes>>>,
    decoder: Decoder,
    buffer: String,
    taken: usize,
    lines_before_buffer: usize,
    bytes_before_buffer: usize,
}

impl Text {
    pub(super) async fn open(store: &dyn Store, object: &Object) -> Result<Self> {
        let (url, size) = (store.location().url_of(&object.path), object.size);
        let content = store.open(object).await?;
        let first = content.read(0..size.min(CHUNK_BYTES)).await?;
        let compression = compression(&first).map_err(|error| error.within(&url))?;
        let later =
            stream::iter((CHUNK_BYTES..size).step_by(CHUNK_BYTES as usize)).map(move |start| {
                let content = Arc::clone(&content);
                async move { Ok(content.read(start..size.min(start + CHUNK_BYTES)).await?) }
            });
        let chunks =
            compression.convert_stream(stream::iter([Ok(first)]).chain(later.buffered(2)).boxed());
        Ok(Self {
            url,
            chunks: Some(chunks.map_err(|error| error!(Internal, "{error}"))?),
            // It honours a byte order mark, UTF-16's too.
            decoder: UTF_8.new_decoder(),
            buffer: String::new(),
            taken: 0,
            lines_before_buffer: 0,
            bytes_before_buffer: 0,
        })
    }

    pub(super) fn bytes_taken(&self) -> usize {
        self.bytes_before_buffer + self.taken
    }

    /// Takes a batch of rows, or what is left, and returns their number.
    pub(super) async fn take_batch(
        &mut self,
        mut step: impl FnMut(Rest) -> Result<Step, Fault> + Send,
    ) -> Result<usize> {
        let (mut rows, start) = (0, self.bytes_taken());
        while rows == 0 || (rows < BATCH_ROWS && self.bytes_taken() - start < BATCH_BYTES) {
            let rest = Rest { text: &self.buffer[self.taken..], is_all: self.chunks.is_none() };
            if rest.text.is_empty() && rest.is_all {
                break;
            }
            let outcome = if rest.text.is_empty() { Ok(Step::Incomplete) } else { step(rest) };
            match outcome.map_err(|Fault(offset, error)| self.locate(self.taken + offset, error))? {
                Step::Row(length) => (self.taken, rows) = (self.taken + length, rows + 1),
                Step::Skip(length) => self.taken += length,
                Step::Incomplete => self.fill().await?,
            }
        }
        Ok(rows)
    }

    /// The error, introduced by the file's name and the line of a place in the buffer.
    fn locate(&self, position: usize, error: Error) -> Error {
        let line = 1
            + self.lines_before_buffer
            + count_lines(&self.buffer.as_bytes()[..position.min(self.buffer.len())]);
        error.within(format_args!("{}, line {line}", self.url))
    }

    /// At least doubles the rest, so that a long record is looked at only a few times.
    async fn fill(&mut self) -> Result<()> {
        let rest = self.buffer.len() - self.taken;
        if self.chunks.is_none() {
            return Err(
                self.locate(self.taken, error!(DataLoss, "the file ends in the middle of a row"))
            );
        }
        if rest > MAX_RECORD_BYTES {
            let megabytes = MAX_RECORD_BYTES >> 20;
            let error = error!(
                DataLoss,
                "the row is longer than {megabytes} MiB, or a quote or a bracket in it is never closed"
            );
            return Err(self.locate(self.taken, error));
        }
        self.lines_before_buffer += count_lines(&self.buffer.as_bytes()[..self.taken]);
        self.bytes_before_buffer += self.taken;
        self.buffer.drain(..std::mem::take(&mut self.taken));
        // A small compressed file can expand for a long time without any waiting.
        tokio::task::yield_now().await;
        while let Some(chunks) = &mut self.chunks
            && self.buffer.len() < MIN_BUFFER_BYTES.max(2 * rest)
        {
            let chunk =
                chunks.next().await.transpose().map_err(|error| {
                    match Error::among_causes(&error) {
                        Some(ours) => ours.clone(),
                        None => error!(
                            DataLoss,
                            "{} cannot be decompressed; it is corrupt or cut short: {}",
                            self.url,
                            error.message()
                        ),
                    }
                })?;
            if chunk.is_none() {
                self.chunks = None;
            }
            let chunk = chunk.unwrap_or_default();
            self.buffer.reserve(
                self.decoder
                    .max_utf8_buffer_length_without_replacement(chunk.len())
                    .unwrap_or_default(),
            );
            let (outcome, _) = self.decoder.decode_to_string_without_replacement(
                &chunk,
                &mut self.buffer,
                self.chunks.is_none(),
            );
            if outcome != DecoderResult::InputEmpty {
                let error = error!(
                    DataLoss,
                    "the text is not UTF-8. Save the file as UTF-8, or check the table's format"
                );
                return Err(self.locate(self.buffer.len(), error));
            }
        }
        Ok(())
    }
}

/// Judges by the first bytes, since files need no extension.
fn compression(start: &[u8]) -> Result<FileCompressionType> {
    Ok(match start {
        [0x1f, 0x8b, ..] => FileCompressionType::GZIP,
        [0x28, 0xb5, 0x2f, 0xfd, ..] => FileCompressionType::ZSTD,
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', b'&', ..] => FileCompressionType::BZIP2,
        [0xfd, b'7', b'z', b'X', b'Z', ..] => FileCompressionType::XZ,
        [b'P', b'A', b'R', b'1', 0x15, ..] => {
            bail!(DataLoss, "this is a Parquet file. Set format = 'PARQUET'")
        }
        [b'P', b'K', 3, 4, ..] => {
            bail!(DataLoss, "this is a zip archive or a workbook. Unpack it, or save it as CSV")
        }
        _ => FileCompressionType::UNCOMPRESSED,
    })
}

/// Old Macintosh files end their lines with a carriage return alone.
fn count_lines(text: &[u8]) -> usize {
    match memchr::memchr_iter(b'\n', text).count() {
        0 => memchr::memchr_iter(b'\r', text).count(),
        lines => lines,
    }
}

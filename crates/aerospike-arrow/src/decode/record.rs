//! Records into batches of bounded size.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions, make_array};
use arrow::datatypes::{DataType, SchemaRef};

use super::block::{BLOCK_ROWS, Block, Found};
use super::slots::Target;
use super::{Decoder, Fault, Misfits, Reason, Values, json};
use crate::column::is_bin_name;
use crate::infer::BinObserver;
use crate::msgpack::Unpacker;
use crate::read::{Sink, Tally, unix_seconds};
use crate::span::Span;
use crate::value::{Value, particle};
use crate::wire::bins::{Bin, BinName, Bins};
use crate::wire::response::Message;
use crate::{Column, Digest, Error, JSON, Misfit, Read, Result, Source, UnknownBins};

/// Each batch costs the gateway and the client several wake-ups, so a long read has large ones.
const BATCH_BYTES: usize = 5 << 19;
/// A reader that stalls from the start holds only batches of this size.
const FIRST_BATCH_BYTES: usize = 7 << 17;
const FIRST_BATCHES: usize = 8;
const BATCH_ROWS: usize = 1 << 16;
/// Measuring a batch visits every column, so it is done only about this often.
const MEASURES_PER_BATCH: usize = 16;

#[derive(Debug)]
pub(crate) struct RecordDecoder {
    schema: SchemaRef,
    columns: Vec<Column>,
    decoders: Vec<Decoder>,
    /// The rows whose bins are yet to be decoded, and their digests.
    block: Block,
    digests: [Digest; BLOCK_ROWS],
    bin_columns: Vec<(usize, BinName)>,
    /// The columns that read something other than one bin.
    record_columns: Vec<usize>,
    now: i64,
    misfits: Misfits,
    unknown_policy: UnknownBins,
    unknown: BinObserver,
    tally: Tally,
    rows: usize,
    /// What a row takes even if it is all NULL.
    row_width: usize,
    unmeasured: usize,
    full: bool,
    batch_bytes: usize,
    later_batch_bytes: usize,
    batches: usize,
}

impl RecordDecoder {
    pub(crate) fn new(read: &Read, tally: Tally) -> Result<Self> {
        let decoders = read.columns.iter().map(decoder_for);
        let mut decoders = decoders.collect::<Result<Vec<_>>>()?;
        let bins = read.columns.iter().enumerate();
        let bins = bins.filter_map(|(at, it)| Some((at, BinName::new(it.bin_name()?.as_bytes()))));
        let bin_columns: Vec<_> = bins.collect();
        Ok(Self {
            schema: read.schema(),
            columns: read.columns.clone(),
            row_width: decoders.iter_mut().map(|decoder| decoder.size(1)).sum(),
            decoders,
            block: block_for(read, &bin_columns),
            digests: [Digest::default(); BLOCK_ROWS],
            bin_columns,
            record_columns: (0..read.columns.len())
                .filter(|at| read.columns[*at].bin_name().is_none())
                .collect(),
            now: unix_seconds(read.now),
            misfits: Misfits { policy: read.misfits, read_as_null: 0, path: Vec::new() },
            unknown_policy: read.unknown_bins,
            unknown: BinObserver::default(),
            tally,
            rows: 0,
            unmeasured: 0,
            full: false,
            batch_bytes: FIRST_BATCH_BYTES,
            later_batch_bytes: read.max_batch_bytes.clamp(FIRST_BATCH_BYTES, BATCH_BYTES),
            batches: 0,
        })
    }

    /// Takes a copy of the record, since one whose address a call sees cannot stay in registers.
    #[inline(never)]
    fn put_record_columns(&mut self, digest: &Digest, record: Message<'_>) -> Result<()> {
        for member in 0..self.record_columns.len() {
            let at = self.record_columns[member];
            self.put_record_column(at, digest, &record)
                .map_err(|fault| self.explain(at, digest, fault))?;
        }
        Ok(())
    }

    fn put_record_column(
        &mut self,
        at: usize,
        digest: &Digest,
        record: &Message<'_>,
    ) -> Result<(), Fault> {
        let decoder = &mut self.decoders[at];
        let (row, misfits) = (self.rows, &mut self.misfits);
        let value = match (&self.columns[at].source, record.expiry()) {
            (Source::Key, _) => {
                return record.key.split_first().map_or(Ok(()), |(particle, bytes)| {
                    decoder.claim(row);
                    decoder.put_particle(row, *particle, bytes.into(), misfits)
                });
            }
            (Source::Record, _) => {
                decoder.claim(row);
                let Values::Json(values) = &mut decoder.values else {
                    return Err(Reason::Type.of(Value::Map(0)));
                };
                let written = values.put_with(row, |text| json::write_record(text, record.bins));
                return written.or_else(|fault| decoder.forgive(row, fault, misfits));
            }
            (Source::Digest, _) => Value::Blob(digest),
            (Source::Generation, _) => Value::Integer(record.generation.into()),
            (Source::Ttl, Some(expiry)) => Value::Integer((expiry - self.now).max(0)),
            (Source::Ttl, None) => Value::Integer(-1),
            (Source::Expiry, Some(expiry)) => Value::Integer(expiry * 1000),
            _ => return Ok(()),
        };
        decoder.claim(row);
        decoder.put(row, value, &mut Unpacker::new(Span::default()), misfits)
    }

    /// Notes the bins that are out of the usual order, and gives the end of the record.
    #[inline(never)]
    fn note_other_bins<'a>(&mut self, mut bins: Bins<'a>, digest: &Digest) -> Result<Bins<'a>> {
        while let Some(unknown) = self.block.note(self.rows, &mut bins)? {
            self.meet_unknown(unknown, digest)?;
        }
        Ok(bins)
    }

    #[cold]
    fn meet_unknown(&mut self, bin: Bin<'_>, digest: &Digest) -> Result<()> {
        self.unknown.observe(bin);
        if self.unknown_policy == UnknownBins::Report {
            return Ok(());
        }
        self.publish();
        Err(Error::Misfit(Box::new(Misfit {
            column: bin.name.lossy_text(),
            bin: bin.name.lossy_text(),
            digest: *digest,
            found: Value::of_particle(bin.particle, bin.span)?.0.kind(),
            detail: "the table has no column for this bin".to_owned(),
        })))
    }

    #[cold]
    fn explain(&mut self, at: usize, digest: &Digest, fault: Fault) -> Error {
        let column = &self.columns[at];
        let path: String = self.misfits.path.drain(..).rev().collect();
        match fault {
            Fault::Malformed(malformed) => Error::Corrupt(format!(
                "column {} cannot be read from the record with digest {}: {malformed}",
                column.name,
                hex::encode(digest)
            )),
            Fault::Misfit(found, reason) => Error::Misfit(Box::new(Misfit {
                column: column.name.clone(),
                bin: column.bin_name().unwrap_or_default().to_owned(),
                digest: *digest,
                found,
                detail: match path.as_str() {
                    "" => reason.to_string(),
                    path => format!("at {}{path}, {reason}", column.name),
                },
            })),
        }
    }

    #[inline(always)]
    fn must_measure(&self) -> bool {
        self.unmeasured >= self.batch_bytes / MEASURES_PER_BATCH
    }

    fn publish(&mut self) {
        self.tally.misfits(std::mem::take(&mut self.misfits.read_as_null));
        self.tally.unknown_bins(self.unknown.take());
    }
}

impl Sink for RecordDecoder {
    type Item = RecordBatch;

    #[inline(always)]
    fn accept(&mut self, digest: &Digest, record: &mut Message<'_>) -> Result<()> {
        if !self.record_columns.is_empty() {
            self.put_record_columns(digest, *record)?;
        }
        if self.rows == 0 {
            self.block.expect(record.bins)?;
        }
        let before = record.bins.remaining();
        self.block.note_usual(self.rows, &mut record.bins);
        if !record.bins.is_empty() {
            record.bins = self.note_other_bins(record.bins, digest)?;
        }
        self.digests[self.rows % BLOCK_ROWS] = *digest;
        self.rows += 1;
        self.unmeasured += self.row_width + record.key.len() + before - record.bins.remaining();
        Ok(())
    }

    #[inline(always)]
    fn must_settle(&self) -> bool {
        self.rows.is_multiple_of(BLOCK_ROWS) || self.must_measure()
    }

    #[inline(never)]
    fn settle(&mut self, frame: &[u8]) -> Result<()> {
        let first = self.rows.saturating_sub(1) / BLOCK_ROWS * BLOCK_ROWS;
        for &(at, name) in &self.bin_columns {
            let (decoder, found) = (&mut self.decoders[at], self.block.found(name, frame));
            let outcome = match self.columns[at].source {
                _ if found.rows.0 == 0 => continue,
                Source::RawBin { .. } => copy_raw(decoder, first, found),
                _ => decoder.put_block(first, found, &mut self.misfits),
            };
            if let Err((row, fault)) = outcome {
                return Err(self.explain(at, &{ self.digests[row] }, fault));
            }
        }
        self.block.clear();
        if self.must_measure() {
            self.unmeasured = 0;
            let sizes = self.decoders.iter_mut().map(|column| column.size(self.rows));
            self.full = sizes.sum::<usize>() >= self.batch_bytes;
        }
        Ok(())
    }

    #[inline]
    fn is_full(&self) -> bool {
        self.full || self.rows >= BATCH_ROWS
    }

    fn is_empty(&self) -> bool {
        self.rows == 0
    }

    fn take(&mut self) -> Result<RecordBatch> {
        self.publish();
        let rows = std::mem::take(&mut self.rows);
        (self.unmeasured, self.full) = (0, false);
        self.batches += 1;
        if self.batches == FIRST_BATCHES {
            self.batch_bytes = self.later_batch_bytes;
        }
        let arrays = self.decoders.iter_mut();
        Ok(RecordBatch::try_new_with_options(
            Arc::clone(&self.schema),
            arrays.map(|column| make_array(column.finish(rows))).collect(),
            &RecordBatchOptions::new().with_row_count(Some(rows)),
        )?)
    }
}

fn decoder_for(column: &Column) -> Result<Decoder> {
    let problem = match column.source {
        Source::LastUpdate => "can only be used in filters: the server does not send it",
        Source::Record if column.data_type != JSON => "must be json",
        Source::RawBin { .. } if column.data_type != DataType::Binary => "must be varbinary",
        _ => return Decoder::new(&column.data_type, column.time_format(), 0),
    };
    Err(Error::InvalidInput(format!("column {} {problem}", column.name)))
}

fn block_for(read: &Read, bin_columns: &[(usize, BinName)]) -> Block {
    let known = read.known_bins.iter().flat_map(|names| names.iter());
    let known = known.filter(|name| is_bin_name(name)).map(|name| BinName::new(name.as_bytes()));
    let others = if read.known_bins.is_some() { Target::UNKNOWN } else { Target::SKIP };
    let wanted = bin_columns.iter().map(|(_, name)| *name).collect();
    Block::new(wanted, &known.chain([BinName::MARKER]).collect::<Vec<_>>(), others)
}

/// Puts each value as it is stored, after its particle type.
fn copy_raw(decoder: &mut Decoder, first: usize, found: Found<'_>) -> Result<(), (usize, Fault)> {
    for row in found.rows {
        let (kind, span) = found.value(row).map_err(|cause| (row, cause.into()))?;
        if kind != particle::NIL
            && let Values::Binary(values) = &mut decoder.values
        {
            decoder.validity.claim(first + row);
            let copy = |raw: &mut Vec<u8>| {
                raw.push(kind);
                raw.extend_from_slice(span.bytes());
                Ok(())
            };
            values.put_with(first + row, copy).map_err(|fault| (row, fault))?;
        }
    }
    Ok(())
}

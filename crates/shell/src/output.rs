//! Results on their way out, in any of the formats, a page at a time.

mod cell;
mod delimited;
mod destination;
mod table;

use std::mem;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use indicatif::ProgressBar;
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};

pub(crate) use self::destination::{ClosedPipe, Destination};
use self::table::Table;
pub(crate) use self::table::printable;

/// Rows between chances to notice Ctrl-C, and the most that a table holds back to align them.
const PAGE_ROWS: usize = 1000;
/// A Parquet row group is held in memory until it is this large.
const ROW_GROUP_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum Format {
    /// Aligned columns, for reading
    Table,
    /// Comma-separated values with a header
    Csv,
    /// One object to a line
    #[value(alias = "jsonl", alias = "ndjson")]
    Json,
    /// Apache Parquet, compressed with Snappy
    Parquet,
}

impl Format {
    pub(crate) fn choose(given: Option<Format>, file: Option<&Path>) -> Result<Self> {
        let (None, Some(file)) = (given, file) else {
            return Ok(given.unwrap_or(Format::Table));
        };
        let extension = file.extension().unwrap_or_default().to_string_lossy();
        match clap::ValueEnum::from_str(&extension, true) {
            Ok(format) => Ok(format),
            Err(_) if extension.eq_ignore_ascii_case("txt") => Ok(Format::Table),
            Err(_) => bail!(
                "the name {} implies no format; end it in .csv, .json or .parquet, or give --format",
                file.display()
            ),
        }
    }
}

/// Turns batches into bytes.
enum Encoder {
    Table(Table),
    Csv,
    Json,
    Parquet(Box<ArrowWriter<Vec<u8>>>),
}

pub(crate) struct Output<'a> {
    encoder: Encoder,
    schema: SchemaRef,
    destination: Destination,
    bar: &'a ProgressBar,
    /// Encoded, but not yet written. A header waits here, so that a query that fails prints none.
    text: String,
}

impl<'a> Output<'a> {
    pub(crate) fn new(
        format: Format,
        destination: Destination,
        schema: &SchemaRef,
        bar: &'a ProgressBar,
    ) -> Result<Self> {
        if matches!(format, Format::Json | Format::Parquet) {
            let mut names = std::collections::HashSet::new();
            for field in schema.fields() {
                ensure!(
                    names.insert(field.name()),
                    "two columns are named {}, so readers of this format would lose one; rename it with AS",
                    field.name()
                );
            }
        }
        let mut text = String::new();
        let encoder = match format {
            Format::Table => Encoder::Table(Table::new(schema, destination.terminal_width())),
            Format::Csv => {
                delimited::write_header(schema, &mut text);
                Encoder::Csv
            }
            Format::Json => Encoder::Json,
            Format::Parquet => {
                let columns = ArrowSchemaConverter::new().convert(schema)?;
                let properties = aeroflight_parquet::writer_properties(&columns).build();
                Encoder::Parquet(Box::new(ArrowWriter::try_new(
                    Vec::new(),
                    Arc::clone(schema),
                    Some(properties),
                )?))
            }
        };
        Ok(Output { encoder, schema: Arc::clone(schema), destination, bar, text })
    }

    pub(crate) async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        for start in (0..batch.num_rows()).step_by(PAGE_ROWS) {
            let page = batch.slice(start, PAGE_ROWS.min(batch.num_rows() - start));
            match &mut self.encoder {
                Encoder::Table(table) => table.add(&self.schema, &page, &mut self.text)?,
                Encoder::Csv => delimited::write_csv(&self.schema, &page, &mut self.text)?,
                Encoder::Json => delimited::write_json_lines(&self.schema, &page, &mut self.text)?,
                Encoder::Parquet(writer) => {
                    writer.write(&page)?;
                    if writer.memory_size() > ROW_GROUP_BYTES {
                        writer.flush()?;
                    }
                }
            }
            self.bar.inc(page.num_rows() as u64);
            self.drain()?;
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    pub(crate) fn finish(mut self, may_be_followed: bool) -> Result<()> {
        match &mut self.encoder {
            Encoder::Table(table) => {
                table.write_page(&mut self.text);
                self.text.extend(may_be_followed.then_some('\n'));
            }
            Encoder::Parquet(writer) => _ = writer.finish()?,
            Encoder::Csv | Encoder::Json => {}
        }
        self.drain()?;
        self.destination.commit()
    }

    fn drain(&mut self) -> Result<()> {
        let bytes = match &mut self.encoder {
            Encoder::Parquet(writer) => mem::take(writer.inner_mut()),
            _ => mem::take(&mut self.text).into_bytes(),
        };
        match self.destination.terminal_width() {
            _ if bytes.is_empty() => Ok(()),
            Some(_) => self.bar.suspend(|| self.destination.write(&bytes)),
            None => self.destination.write(&bytes),
        }
    }
}

#[cfg(test)]
mod tests;

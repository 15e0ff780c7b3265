//! Sorts rows into partition folders, in memory that does not grow with their number.
//!
//! One pass writes the first few partitions that it meets. It deals the rest out to temporary
//! files, and each of those gets a pass of its own. So a partition's rows stay in one file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufWriter;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{BatchCoalescer, take_record_batch};
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use arrow::row::{RowConverter, SortField};
use async_stream::try_stream;
use datafusion::error::Result;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SpillFile, SpillWriter};
use foldhash::HashMap;
use futures::StreamExt;
use futures::stream::BoxStream;

use crate::encode::Encoder;
use crate::error::{bail, error};
use crate::partition::folder_name;

const OPEN_PARTITIONS: usize = 16;
const TEMPORARY_FILES: usize = 32;
const MAX_PARTITIONS: usize = 10_000;
const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 4 << 20;

/// One pass.
pub(super) struct FanOut {
    schema: SchemaRef,
    columns: Vec<usize>,
    runtime: Arc<RuntimeEnv>,
    /// The partitions met so far, numbered in order, by their values in Arrow's row format.
    numbers: HashMap<Box<[u8]>, usize>,
    /// Those of the partitions that this pass writes, each with its final slash.
    folders: Vec<String>,
    deferred: BTreeMap<usize, Deferred>,
}

struct Deferred {
    file: Arc<dyn SpillFile>,
    writer: StreamWriter<BufWriter<Box<dyn SpillWriter>>>,
}

impl FanOut {
    pub(super) fn new(schema: &SchemaRef, columns: &[usize], runtime: &Arc<RuntimeEnv>) -> Self {
        Self {
            schema: Arc::clone(schema),
            columns: columns.to_vec(),
            runtime: Arc::clone(runtime),
            numbers: HashMap::default(),
            folders: Vec::new(),
            deferred: BTreeMap::new(),
        }
    }

    /// The rows to write now, by folder.
    pub(super) fn split(&mut self, batch: RecordBatch) -> Result<Vec<(String, RecordBatch)>> {
        if self.columns.is_empty() {
            return Ok(Vec::from_iter((batch.num_rows() > 0).then(|| (String::new(), batch))));
        }
        let keys = batch.project(&self.columns)?;
        let converter = RowConverter::new(
            keys.columns()
                .iter()
                .map(|column| SortField::new(column.data_type().clone()))
                .collect(),
        )?;
        let mut destinations = vec![Vec::new(); OPEN_PARTITIONS + TEMPORARY_FILES];
        for (row, key) in converter.convert_columns(keys.columns())?.iter().enumerate() {
            let number = match self.numbers.get(key.data()) {
                Some(number) => *number,
                None => self.add_partition(key.data(), &keys, row)?,
            };
            let destination = if number < OPEN_PARTITIONS {
                number
            } else {
                OPEN_PARTITIONS + number % TEMPORARY_FILES
            };
            destinations[destination].push(row as u32);
        }
        let mut now = Vec::new();
        for (destination, rows) in
            destinations.into_iter().enumerate().filter(|(_, rows)| !rows.is_empty())
        {
            let rows = take_record_batch(&batch, &UInt32Array::from(rows))?;
            match self.folders.get(destination) {
                Some(folder) => now.push((folder.clone(), rows)),
                None => self.defer(destination, &rows)?,
            }
        }
        Ok(now)
    }

    fn add_partition(
        &mut self,
        key: &[u8],
        keys: &RecordBatch,
        row: usize,
    ) -> crate::Result<usize> {
        let number = self.numbers.len();
        if number == MAX_PARTITIONS {
            bail!(
                InvalidArgument,
                "one statement can write at most {MAX_PARTITIONS} partitions. Partition by columns with fewer values, or INSERT in parts"
            );
        }
        if number < OPEN_PARTITIONS {
            let names = std::iter::zip(keys.schema_ref().fields(), keys.columns()).map(
                |(field, column)| {
                    Ok(folder_name(
                        field.name(),
                        Encoder::new(column)?.text(row, &mut String::new())?,
                    )? + "/")
                },
            );
            self.folders.push(names.collect::<crate::Result<_>>()?);
        }
        self.numbers.insert(key.into(), number);
        Ok(number)
    }

    fn defer(&mut self, destination: usize, rows: &RecordBatch) -> Result<()> {
        if let Some(deferred) = self.deferred.get_mut(&destination) {
            return Ok(deferred.writer.write(rows)?);
        }
        let file = self.runtime.disk_manager.create_tmp_file("an export with many partitions")?;
        let writer = StreamWriter::try_new_buffered(file.open_writer()?, &self.schema)?;
        self.deferred.insert(destination, Deferred { file, writer });
        self.defer(destination, rows)
    }

    /// The rows that were put off, for further passes.
    pub(super) fn into_deferred(self) -> Result<Vec<BoxStream<'static, Result<RecordBatch>>>> {
        let finish = |Deferred { file, writer }| {
            writer
                .into_inner()?
                .into_inner()
                .map_err(std::io::IntoInnerError::into_error)?
                .finish()?;
            Ok(read_back(file, Arc::clone(&self.schema)))
        };
        self.deferred.into_values().map(finish).collect()
    }
}

/// Joins the slivers again, or each pass would cut them smaller.
fn read_back(
    file: Arc<dyn SpillFile>,
    schema: SchemaRef,
) -> BoxStream<'static, Result<RecordBatch>> {
    let batches = try_stream! {
        let path = file.path().ok_or_else(|| error!(Internal, "a temporary file has no path"))?;
        let mut slivers = StreamReader::try_new_buffered(File::open(path)?, None)?.peekable();
        let mut joined = BatchCoalescer::new(schema, BATCH_ROWS);
        while let Some(sliver) = slivers.next() {
            joined.push_batch(sliver?)?;
            if slivers.peek().is_none() || joined.size() > BATCH_BYTES {
                joined.finish_buffered_batch()?;
            }
            while let Some(batch) = joined.next_completed_batch() {
                tokio::task::yield_now().await;
                yield batch;
            }
        }
    };
    batches.boxed()
}

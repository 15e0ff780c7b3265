//! The files that one statement writes, from the first byte to publication or deletion.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnv;
use futures::future::join_all;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use indexmap::IndexMap;
use tokio_util::sync::CancellationToken;

use super::encoding::{Encoding, FileEncoder};
use super::fan_out::FanOut;
use crate::conform::conform;
use crate::error::{Error, bail};
use crate::generation::{Generation, file_name};
use crate::layout::{Format, Layout};
use crate::store::{CONCURRENT_REQUESTS, Store, Upload};

/// For the row groups in progress, of all open files together.
const MAX_BUFFERED_BYTES: usize = 64 << 20;
const MAX_FILE_BYTES: usize = 512 << 20;

/// Dropping it deletes its files, unless it was kept.
pub(super) struct Output {
    store: Arc<dyn Store>,
    runtime: Arc<RuntimeEnv>,
    format: Format,
    generation: Option<Generation>,
    schema: SchemaRef,
    partition_columns: Vec<usize>,
    encoding: Encoding,
    memory: MemoryReservation,
    cancelled: CancellationToken,
    /// By folder.
    open: IndexMap<String, OpenFile>,
    closed: Vec<Box<dyn Upload>>,
    marker: Option<Box<dyn Upload>>,
    is_publishing: bool,
}

struct OpenFile {
    encoder: FileEncoder,
    upload: Box<dyn Upload>,
    bytes: usize,
}

impl OpenFile {
    async fn send(&mut self) -> crate::Result<()> {
        let bytes = self.encoder.take_bytes();
        self.bytes += bytes.len();
        if bytes.is_empty() { Ok(()) } else { self.upload.write(bytes).await }
    }

    async fn close(&mut self) -> crate::Result<()> {
        self.encoder.finish()?;
        self.send().await?;
        self.upload.close().await
    }
}

impl Output {
    pub(super) fn new(
        store: Arc<dyn Store>,
        layout: &Layout,
        schema: &SchemaRef,
        runtime: &Arc<RuntimeEnv>,
        cancelled: CancellationToken,
    ) -> crate::Result<Self> {
        let partition_columns = layout.partition_columns(schema)?;
        Ok(Self {
            store,
            runtime: Arc::clone(runtime),
            format: layout.format,
            generation: layout.generation,
            schema: Arc::clone(schema),
            encoding: Encoding::new(layout, schema, &partition_columns)?,
            partition_columns,
            memory: MemoryConsumer::new("export").register(&runtime.memory_pool),
            cancelled,
            open: IndexMap::new(),
            closed: Vec::new(),
            marker: None,
            is_publishing: false,
        })
    }

    /// Writes and closes every file, and returns the number of rows.
    pub(super) async fn write_all(&mut self, rows: SendableRecordBatchStream) -> Result<u64> {
        let schema = Arc::clone(&self.schema);
        let conformed = rows.map(move |batch| {
            let batch = batch?;
            let columns = std::iter::zip(batch.columns(), schema.fields())
                .map(|(column, field)| conform(column, field.data_type()));
            Ok(RecordBatch::try_new(Arc::clone(&schema), columns.collect::<crate::Result<_>>()?)?)
        });
        let mut passes: Vec<BoxStream<Result<RecordBatch>>> = vec![conformed.boxed()];
        let mut count = 0;
        while let Some(mut batches) = passes.pop() {
            let mut fan_out = FanOut::new(&self.schema, &self.partition_columns, &self.runtime);
            while let Some(batch) =
                self.cancelled.run_until_cancelled(batches.try_next()).await.transpose()?.flatten()
            {
                for (folder, rows) in fan_out.split(batch)? {
                    count += rows.num_rows() as u64;
                    self.write(folder, &rows).await?;
                }
            }
            drop(batches);
            self.check_not_cancelled()?;
            self.close(0).await?;
            passes.extend(fan_out.into_deferred()?);
        }
        self.memory.free();
        Ok(count)
    }

    async fn write(&mut self, folder: String, rows: &RecordBatch) -> Result<()> {
        let index = match self.open.get_index_of(&folder) {
            Some(index) => index,
            None => {
                let upload = self
                    .store
                    .create(&format!("{folder}{}", file_name(self.generation, self.format)))?;
                self.open
                    .insert_full(
                        folder,
                        OpenFile { encoder: self.encoding.start()?, upload, bytes: 0 },
                    )
                    .0
            }
        };
        self.open[index].encoder.write(rows)?;
        self.open[index].send().await?;
        if self.open[index].bytes >= MAX_FILE_BYTES {
            let last = self.open.len() - 1;
            self.open.swap_indices(index, last);
            self.close(last).await?;
        }
        // When the gateway is short of memory, row groups get smaller and the export goes on.
        loop {
            let buffered = self.open.values().map(|file| file.encoder.buffered_bytes()).sum();
            let is_within_limits =
                buffered <= MAX_BUFFERED_BYTES && self.memory.try_resize(buffered).is_ok();
            let largest = self.open.values_mut().max_by_key(|file| file.encoder.buffered_bytes());
            let Some(largest) = largest.filter(|_| buffered > 0 && !is_within_limits) else {
                return Ok(());
            };
            largest.encoder.flush()?;
            largest.send().await?;
        }
    }

    /// Closes the open files from `first` on.
    async fn close(&mut self, first: usize) -> crate::Result<()> {
        let outcomes = join_all(self.open[first..].values_mut().map(OpenFile::close)).await;
        self.closed.extend(self.open.drain(first..).map(|(_, file)| file.upload));
        outcomes.into_iter().collect()
    }

    /// Also gives an empty table one file, from which other programs can learn its columns.
    pub(super) async fn publish_marker(&mut self, generation: Generation) -> Result<()> {
        if self.closed.is_empty()
            && self.partition_columns.is_empty()
            && self.format != Format::Json
        {
            self.write(String::new(), &RecordBatch::new_empty(Arc::clone(&self.schema))).await?;
            self.close(0).await?;
        }
        let marker = self.marker.insert(self.store.create(&generation.marker())?);
        marker.close().await?;
        Ok(marker.publish().await?)
    }

    pub(super) async fn publish(&mut self) -> crate::Result<()> {
        self.is_publishing = true;
        // No request is abandoned halfway, where it might take effect after the clean-up.
        for start in (0..self.closed.len()).step_by(CONCURRENT_REQUESTS) {
            self.check_not_cancelled()?;
            let uploads = self.closed[start..].iter_mut().take(CONCURRENT_REQUESTS);
            join_all(uploads.map(|upload| upload.publish()))
                .await
                .into_iter()
                .collect::<crate::Result<()>>()?;
        }
        Ok(())
    }

    pub(super) fn keep(mut self) -> Arc<dyn Store> {
        self.take_uploads();
        Arc::clone(&self.store)
    }

    /// Deletes the files after `cause`, and returns the error to report.
    pub(super) async fn discard(mut self, cause: DataFusionError) -> DataFusionError {
        match (discard(self.take_uploads()).await, Error::among_causes(&cause)) {
            (Err(_), Some(ours)) if self.is_publishing => {
                let location = self.store.location();
                Error::new(
                    ours.kind(),
                    format!("{ours}. Some of this statement's files may remain in {location}"),
                )
                .into()
            }
            _ => cause,
        }
    }

    fn take_uploads(&mut self) -> [Vec<Box<dyn Upload>>; 2] {
        let files = self.closed.drain(..).chain(self.open.drain(..).map(|(_, file)| file.upload));
        [files.collect(), self.marker.take().into_iter().collect()]
    }

    fn check_not_cancelled(&self) -> crate::Result<()> {
        if self.cancelled.is_cancelled() {
            bail!(Aborted, "the export was cancelled");
        }
        Ok(())
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        let uploads = self.take_uploads();
        if let (Ok(runtime), true) = (
            tokio::runtime::Handle::try_current(),
            uploads.iter().any(|uploads| !uploads.is_empty()),
        ) {
            runtime.spawn(discard(uploads));
        }
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} files", self.open.len() + self.closed.len())
    }
}

/// Deletes the files, and then the marker.
async fn discard(stages: [Vec<Box<dyn Upload>>; 2]) -> crate::Result<()> {
    for uploads in stages {
        let mut requests = Vec::new();
        for mut upload in uploads {
            requests.push(async move { upload.discard().await });
        }
        let outcome =
            stream::iter(requests).buffer_unordered(CONCURRENT_REQUESTS).try_collect::<()>().await;
        outcome.inspect_err(
            |error| tracing::warn!(%error, "could not delete the files of a failed export"),
        )?;
    }
    Ok(())
}

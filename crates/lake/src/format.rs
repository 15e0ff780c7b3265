//! Reads one file in any format.

pub(crate) mod csv;
pub(crate) mod json;
pub(crate) mod parquet;
mod text;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::datatypes::{Fields, SchemaRef};
use datafusion::common::ScalarValue;

use crate::error::{Result, error};
use crate::store::Object;

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 4 << 20;

/// A file to read, or a part of a Parquet file.
#[derive(Debug, Clone)]
pub(crate) struct Piece {
    pub object: Object,
    /// The row groups that start within these bytes.
    pub range: Range<u64>,
    /// For each column of the table, its value if the file's folder gives it.
    pub folder_values: Arc<[Option<ScalarValue>]>,
}

/// The columns that a query wants of one file.
#[derive(Debug, Clone)]
pub(crate) struct Request {
    /// The table's columns, without those that the folder gives.
    pub stored: Fields,
    /// Places in `stored`.
    pub wanted: Vec<usize>,
    /// The query's columns, and where each comes from.
    schema: SchemaRef,
    origins: Vec<Origin>,
}

#[derive(Debug, Clone)]
enum Origin {
    Folder(ScalarValue),
    /// A place in `wanted`.
    File(usize),
}

impl Request {
    pub(crate) fn new(table: &SchemaRef, projection: &[usize], piece: &Piece) -> Result<Self> {
        let stored: Vec<_> = (0..table.fields().len())
            .filter(|&column| piece.folder_values[column].is_none())
            .collect();
        let mut wanted = Vec::new();
        let origin = |&column: &usize| match &piece.folder_values[column] {
            Some(value) => Origin::Folder(value.clone()),
            None => {
                wanted.push(stored.partition_point(|&earlier| earlier < column));
                Origin::File(wanted.len() - 1)
            }
        };
        let origins = projection.iter().map(origin).collect();
        let stored = stored.iter().map(|&column| Arc::clone(&table.fields()[column])).collect();
        Ok(Self { stored, wanted, schema: Arc::new(table.project(projection)?), origins })
    }

    fn wanted_fields(&self) -> Fields {
        self.wanted.iter().map(|&column| Arc::clone(&self.stored[column])).collect()
    }

    /// The query's batch, from the wanted columns. None stands for one that the file lacks.
    fn batch(
        &self,
        wanted: impl IntoIterator<Item = Option<ArrayRef>>,
        rows: usize,
    ) -> Result<RecordBatch> {
        let wanted: Vec<_> = wanted.into_iter().collect();
        let columns =
            std::iter::zip(&self.origins, self.schema.fields()).map(
                |(origin, field)| match origin {
                    Origin::Folder(value) => {
                        value.to_array_of_size(rows).map_err(|error| error!(Internal, "{error}"))
                    }
                    Origin::File(place) => Ok(wanted[*place]
                        .clone()
                        .unwrap_or_else(|| new_null_array(field.data_type(), rows))),
                },
            );
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(
            Arc::clone(&self.schema),
            columns.collect::<Result<_>>()?,
            &options,
        )?)
    }
}

/// How much text is sampled from one file.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Budget {
    pub bytes: usize,
}

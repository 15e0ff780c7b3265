//! Parquet files, whose types need no inference.

use std::sync::Arc;

use anyhow::Result;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::source::Source;
use super::{BATCH_BYTES, BATCH_ROWS, Upload};

pub(super) fn open(source: &Source) -> Result<Upload> {
    let builder = ParquetRecordBatchReaderBuilder::try_new(source.rewound()?)?;
    let groups = builder.metadata().row_groups();
    let row_bytes = groups.iter().map(|group| {
        // A dictionary makes repeated strings small on disk, but not once they are decoded.
        let columns = group.columns().iter().map(|column| {
            column.unencoded_byte_array_data_bytes().unwrap_or(0).max(column.uncompressed_size())
        });
        columns.fold(0, i64::saturating_add) / group.num_rows().max(1)
    });
    let widest_row = usize::try_from(row_bytes.max().unwrap_or(0))?;
    let rows = builder.metadata().file_metadata().num_rows().try_into()?;
    let schema = Arc::clone(builder.schema());
    let reader =
        builder.with_batch_size((BATCH_BYTES / widest_row.max(1)).clamp(1, BATCH_ROWS)).build()?;
    Ok(Upload { schema, rows, batches: Box::new(reader.map(|batch| Ok(batch?))) })
}

//! Holds a statement's changes on disk until all of them are known.

use std::fs::File;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use datafusion::execution::DiskManager;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use crate::error::{Result, error};

/// A statement with less than this stays in memory.
const MEMORY_BYTES: usize = 8 << 20;

type Batches = BoxStream<'static, Result<RecordBatch>>;

/// Reads `batches` to their end, showing each to `check`, and gives them back.
pub(super) async fn spool(
    mut batches: Batches,
    temp_files: &Arc<DiskManager>,
    mut check: impl FnMut(&RecordBatch) -> Result<()>,
) -> Result<Batches> {
    let no_room = |cause| {
        error!(ResourceExhausted, "cannot keep the statement's changes in --spill-dir: {cause}")
    };
    let (mut held, mut bytes, mut overflow) = (Vec::new(), 0, None);
    while let Some(batch) = batches.try_next().await? {
        check(&batch)?;
        bytes += batch.get_array_memory_size();
        if bytes <= MEMORY_BYTES {
            held.push(Ok(batch));
            continue;
        }
        let (_, writer) = match &mut overflow {
            Some(open) => open,
            None => {
                let file = temp_files.create_tmp_file("keeping a statement's changes")?;
                let writer = StreamWriter::try_new_buffered(
                    File::create(path_of(&*file)?).map_err(no_room)?,
                    batch.schema_ref(),
                )?;
                overflow.insert((file, writer))
            }
        };
        writer.write(&batch)?;
    }
    let Some((file, mut writer)) = overflow else {
        return Ok(stream::iter(held).boxed());
    };
    writer.finish()?;
    writer.flush()?;
    let reader =
        StreamReader::try_new_buffered(File::open(path_of(&*file)?).map_err(no_room)?, None)?;
    let rest = reader.map(move |batch| {
        let _deleted_when_dropped = &file;
        Ok(batch?)
    });
    Ok(stream::iter(held.into_iter().chain(rest)).boxed())
}

fn path_of(file: &dyn datafusion::execution::SpillFile) -> Result<&std::path::Path> {
    file.path().ok_or_else(|| error!(Internal, "the spill file has no path"))
}

//! CREATE TABLE AS and INSERT: files are written unseen, and published once all are complete.

mod encoding;
mod fan_out;
mod output;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::runtime_env::RuntimeEnv;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use tokio_util::sync::CancellationToken;

use crate::conform::map_leaves;
use crate::error::{bail, error};
use crate::generation::Generation;
use crate::layout::Layout;
use crate::listing::{Everything, Listing};
use crate::store::{CONCURRENT_REQUESTS, Store};
use output::Output;

/// The files of a new table. Unless it is committed, dropping it deletes them.
#[derive(Debug)]
#[must_use]
pub struct Export {
    layout: Layout,
    schema: SchemaRef,
    rows: u64,
    output: Output,
}

impl Export {
    /// The layout to store.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The columns to store.
    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    /// Leaves both the new files and the old, for when it is not known which definition is stored.
    pub fn keep(self) {
        self.output.keep();
    }

    /// Keeps the files, deletes those that they replace, and returns the number of rows.
    /// Call it as soon as the definition is stored.
    pub async fn commit(self) -> crate::Result<u64> {
        let store = self.output.keep();
        if let Some(generation) = self.layout.generation {
            let retired = tokio::spawn(retire(store, generation))
                .await
                .map_err(|error| error!(Internal, "{error}"))?;
            retired.map_err(|error| {
                error.within(
                    "the table has its new rows, but its old files could not all be deleted",
                )
            })?;
        }
        Ok(self.rows)
    }
}

pub(crate) async fn create(
    store: Arc<dyn Store>,
    runtime: &Arc<RuntimeEnv>,
    layout: &Layout,
    previous: Option<&Layout>,
    rows: SendableRecordBatchStream,
) -> Result<Export> {
    let mut replaced = None;
    if let Some(previous) = previous {
        match layout.location.below(&previous.location) {
            Some([]) => replaced = previous.generation,
            Some(_) => bail!(
                InvalidArgument,
                "{} lies within the table that it would replace. Choose another external_location",
                layout.location
            ),
            None => {}
        }
    }
    let listing = Listing::read(&*store, &Everything).await?;
    listing.check_not_replaced(&*store, replaced)?;
    check_no_other_files(&*store, &listing, replaced)?;
    // Past those that a crash left behind, so that they are deleted too.
    let newest = replaced.and_then(|old| {
        listing
            .generations
            .iter()
            .copied()
            .filter(|other| other.is_related_to(old))
            .chain([old])
            .max()
    });
    let generation = newest.map_or_else(Generation::first, Generation::next);
    let layout = Layout { generation: Some(generation), ..layout.clone() };
    write(
        store,
        runtime,
        layout,
        rows,
        Purpose::Create { generation, markers_before: listing.generations },
    )
    .await
}

pub(crate) async fn append(
    store: Arc<dyn Store>,
    runtime: &Arc<RuntimeEnv>,
    layout: &Layout,
    rows: SendableRecordBatchStream,
) -> Result<u64> {
    if store.find("").await?.is_some_and(|file| file.size > 0) {
        bail!(
            InvalidArgument,
            "{} is a single file. Rows can be added only to a table whose location is a folder",
            layout.location
        );
    }
    Listing::top(&*store).await?.check_not_replaced(&*store, layout.generation)?;
    let export = write(store, runtime, layout.clone(), rows, Purpose::Append).await?;
    let rows = export.rows;
    export.keep();
    Ok(rows)
}

enum Purpose {
    Create { generation: Generation, markers_before: Vec<Generation> },
    Append,
}

/// Works on a task of its own, which outlives a caller that goes away for long enough to clean up.
async fn write(
    store: Arc<dyn Store>,
    runtime: &Arc<RuntimeEnv>,
    layout: Layout,
    rows: SendableRecordBatchStream,
    purpose: Purpose,
) -> Result<Export> {
    let schema = table_schema(&rows.schema());
    let cancelled = CancellationToken::new();
    let _cancel_on_drop = cancelled.clone().drop_guard();
    let mut output = Output::new(Arc::clone(&store), &layout, &schema, runtime, cancelled)?;
    let task = async move {
        let work = async {
            let count = output.write_all(rows).await?;
            publish(&*store, &mut output, &layout, &purpose).await?;
            Ok(count)
        };
        match AssertUnwindSafe(work)
            .catch_unwind()
            .await
            .unwrap_or_else(|_| Err(error!(Internal, "the export panicked").into()))
        {
            Ok(rows) => Ok(Export { layout, schema, rows, output }),
            Err(error) => Err(output.discard(error).await),
        }
    };
    tokio::spawn(task).await.map_err(|error| error!(Internal, "{error}"))?
}

async fn publish(
    store: &dyn Store,
    output: &mut Output,
    layout: &Layout,
    purpose: &Purpose,
) -> Result<()> {
    match purpose {
        Purpose::Create { generation, markers_before } => {
            output.publish_marker(*generation).await?;
            // Of two exports that began at once, at least one sees the other's marker.
            let listing = Listing::read(store, &Everything).await?;
            check_no_other_files(store, &listing, Some(*generation))?;
            if listing
                .generations
                .iter()
                .any(|other| other != generation && !markers_before.contains(other))
            {
                bail!(Aborted, "another statement is creating a table at {}", layout.location);
            }
            output.publish().await?;
        }
        Purpose::Append => {
            output.publish().await?;
            Listing::top(store).await?.check_not_replaced(store, layout.generation)?;
        }
    }
    Ok(())
}

/// Files of any other lineage would be read as the new table's rows, and are not ours to delete.
fn check_no_other_files(
    store: &dyn Store,
    listing: &Listing,
    own: Option<Generation>,
) -> crate::Result<()> {
    let is_own = |path: &str| {
        Generation::of_file(path).zip(own).is_some_and(|(of_file, own)| of_file.is_related_to(own))
    };
    if let Some(other) = listing.files.iter().find(|file| !is_own(&file.path)) {
        bail!(
            AlreadyExists,
            "{} already holds data that this table's CREATE TABLE AS did not write, such as {}. Choose an empty external_location, \
             or delete the files",
            store.location(),
            store.location().url_of(&other.path)
        );
    }
    Ok(())
}

/// Deletes the generations that `current` replaces.
async fn retire(store: Arc<dyn Store>, current: Generation) -> crate::Result<()> {
    if current.is_first() {
        return Ok(());
    }
    // The oldest goes last: until then it is the one that other tables read.
    for old in Listing::top(&*store)
        .await?
        .generations
        .into_iter()
        .rev()
        .filter(|old| old.precedes(current))
    {
        store.delete(&old.marker()).await?;
    }
    let files = Listing::read(&*store, &Everything).await?.files;
    let old: Vec<_> = files
        .into_iter()
        .filter(|file| Generation::of_file(&file.path).is_some_and(|old| old.precedes(current)))
        .collect();
    let store = &*store;
    stream::iter(old)
        .map(Ok)
        .try_for_each_concurrent(CONCURRENT_REQUESTS, |file| async move {
            store.delete(&file.path).await
        })
        .await
}

/// The columns of a table that holds these rows.
fn table_schema(rows: &Schema) -> SchemaRef {
    let stored = &mut |leaf: &DataType| match leaf {
        DataType::Null | DataType::Utf8View => DataType::Utf8,
        DataType::Timestamp(unit, Some(_)) => DataType::Timestamp(*unit, Some("UTC".into())),
        other => other.clone(),
    };
    let fields = rows
        .fields()
        .iter()
        .map(|field| Field::new(field.name(), map_leaves(field.data_type(), stored), true));
    Arc::new(Schema::new(fields.collect::<Fields>()))
}

//! The `load` command: sends a file to a table by bulk ingest.

mod builder;
mod csv;
mod dialect;
mod json_lines;
mod notation;
mod parquet;
mod profile;
mod source;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use arrow_flight::sql::{
    CommandStatementIngest, TableDefinitionOptions, TableExistsOption, TableNotExistOption,
};
use futures::{Stream, StreamExt, stream};
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Code;

use self::source::{FileFormat, Source};
use self::text::{Survey, TextArgs};
use crate::client::{Client, Refusal};
use crate::connect::ConnectArgs;
use crate::script::{self, quote_name};
use crate::{exit, progress};

/// A batch is sent once it has this many rows or about this many bytes.
const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 2 << 20;

/// The arguments of `aeroflight load`.
#[derive(Debug, clap::Args)]
pub struct LoadArgs {
    /// A Parquet, CSV or JSON Lines file, the last two gzipped or not; - for standard input
    file: PathBuf,
    /// The table, as [CATALOG.][SCHEMA.]TABLE
    table: String,
    /// What to do about the table
    #[arg(long, short, default_value = "create", ignore_case = true)]
    mode: Mode,
    /// The column that holds each record's key [default: generated keys]
    #[arg(long, short, value_name = "COLUMN")]
    key: Option<String>,
    /// The file's format [default: by its extension]
    #[arg(long, short, ignore_case = true)]
    format: Option<FileFormat>,
    #[command(flatten)]
    text: TextArgs,
    #[command(flatten)]
    connect: ConnectArgs,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Mode {
    /// Create it, and fail if it exists
    Create,
    /// Add to it, and fail if it does not exist
    Append,
    /// Create it, or swap its columns and rows for the file's once all have arrived
    Replace,
    /// Add to it, creating it if need be
    #[value(name = "create_append", alias = "create-append")]
    CreateAppend,
}

type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// A file that is ready to be sent.
struct Upload {
    schema: SchemaRef,
    rows: u64,
    batches: Batches,
}

/// Runs `aeroflight load`, and reports any error on standard error.
pub async fn load(arguments: LoadArgs) -> ExitCode {
    exit::code(run(arguments).await)
}

async fn run(arguments: LoadArgs) -> Result<()> {
    let LoadArgs { file, table, mode, key, format, text, connect } = arguments;
    let name = script::parse_name(&table)?;
    let unreadable = || format!("cannot load {}", file.display());
    let source = Source::open(&file, format).with_context(unreadable)?;
    let mut client = Client::connect(&connect).await?;
    exit::interruptible(async {
        let upload = if source.format == FileFormat::Parquet {
            parquet::open(&source).with_context(unreadable)?
        } else {
            let is_appending = is_appending(&mut client, &name, mode).await?;
            let survey =
                spawn_blocking(|| Survey::take(source, text)).await?.with_context(unreadable)?;
            let columns = if is_appending {
                Some(describe(&mut client, &name, &survey.names()).await?)
            } else {
                None
            };
            spawn_blocking(|| survey.into_upload(columns)).await?.with_context(unreadable)?
        };
        let bar = progress::loading(upload.rows);
        let counter = bar.downgrade();
        let batches = in_background(upload.batches).inspect(move |batch| {
            if let (Ok(batch), Some(bar)) = (batch, counter.upgrade()) {
                bar.inc(batch.num_rows() as u64);
            }
        });
        let rows = client.ingest(command(name, mode, key), upload.schema, batches).await?;
        bar.finish_and_clear();
        exit::tell(format!(
            "Loaded {} into {table}",
            progress::summary(rows.try_into()?, bar.elapsed())
        ));
        Ok(())
    })
    .await
}

/// Whether the rows will go into columns that already have types.
async fn is_appending(client: &mut Client, table: &[String], mode: Mode) -> Result<bool> {
    if matches!(mode, Mode::Create | Mode::Replace) {
        return Ok(false);
    }
    let is_missing = |error: &anyhow::Error| {
        error.downcast_ref().is_some_and(|refusal: &Refusal| refusal.code == Code::NotFound)
    };
    match describe(client, table, &["__digest"]).await {
        Err(error) if mode == Mode::CreateAppend && is_missing(&error) => Ok(false),
        other => other.map(|_| true),
    }
}

async fn describe(client: &mut Client, table: &[String], columns: &[&str]) -> Result<Schema> {
    let table: Vec<String> = table.iter().map(|part| quote_name(part)).collect();
    let columns: Vec<String> = columns.iter().map(|column| quote_name(column)).collect();
    client.describe(&format!("SELECT {} FROM {}", columns.join(", "), table.join("."))).await
}

fn command(mut name: Vec<String>, mode: Mode, key: Option<String>) -> CommandStatementIngest {
    let (if_not_exist, if_exists) = match mode {
        Mode::Create => (TableNotExistOption::Create, TableExistsOption::Fail),
        Mode::Append => (TableNotExistOption::Fail, TableExistsOption::Append),
        Mode::Replace => (TableNotExistOption::Create, TableExistsOption::Replace),
        Mode::CreateAppend => (TableNotExistOption::Create, TableExistsOption::Append),
    };
    CommandStatementIngest {
        table_definition_options: Some(TableDefinitionOptions {
            if_not_exist: if_not_exist.into(),
            if_exists: if_exists.into(),
        }),
        table: name.pop().unwrap_or_default(),
        schema: name.pop(),
        catalog: name.pop(),
        options: key.map(|key| ("primary_key".to_owned(), key)).into_iter().collect(),
        ..CommandStatementIngest::default()
    }
}

/// Reads on a thread of its own, at most a batch ahead of the upload.
fn in_background(mut batches: Batches) -> impl Stream<Item = Result<RecordBatch>> {
    let (sender, receiver) = mpsc::channel(1);
    let reader = spawn_blocking(move || batches.all(|batch| sender.blocking_send(batch).is_ok()));
    // Were the reader to panic, a stream that merely ended would commit part of the file.
    let failure = stream::once(reader)
        .filter_map(async |outcome| outcome.err().map(|panic| Err(panic.into())));
    ReceiverStream::new(receiver).chain(failure)
}

#[cfg(test)]
mod tests;

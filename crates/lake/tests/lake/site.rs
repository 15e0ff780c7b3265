//! A lake in a temporary folder, and ways to fill and to query it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aeroflight_lake::{Error, ErrorKind, Export, Lake, Layout, S3Settings};
use aeroflight_sql::types;
use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Fields, Schema, SchemaRef};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use bytes::Bytes;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use tempfile::TempDir;

pub(crate) struct Site {
    /// Holds `lake`, which is allowed, and whatever a test puts beside it.
    pub(crate) outside: TempDir,
    pub(crate) lake: Lake,
    pub(crate) context: SessionContext,
}

pub(crate) fn s3_settings(variables: &[(&str, &str)]) -> S3Settings {
    S3Settings {
        endpoint: Some("http://127.0.0.1:1".into()),
        region: None,
        instance_credentials: false,
        variables: variables
            .iter()
            .map(|(name, value)| (name.to_string(), value.to_string()))
            .collect(),
    }
}

/// Reads properties such as `format=csv partitioned_by=a+b`.
pub(crate) fn layout(url: &str, properties: &str) -> aeroflight_lake::Result<Layout> {
    let pairs = properties.split_whitespace().map(|pair| pair.split_once('=').unwrap());
    let mut properties: BTreeMap<_, _> = pairs
        .map(|(name, values)| (name.to_owned(), values.split('+').map(str::to_owned).collect()))
        .collect();
    properties.insert("external_location".into(), vec![url.to_owned()]);
    Layout::from_properties(properties)
}

/// Reads columns as CREATE TABLE lists them.
pub(crate) fn schema(columns: &str) -> SchemaRef {
    match types::parse(&format!("row({columns})")).unwrap() {
        DataType::Struct(fields) => Arc::new(Schema::new(fields)),
        other => panic!("{other}"),
    }
}

pub(crate) fn columns(fields: &Fields) -> String {
    fields
        .iter()
        .map(|field| format!("{} {}", field.name(), types::name(field.data_type())))
        .join(", ")
}

pub(crate) fn rows_of(
    schema: SchemaRef,
    batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
) -> SendableRecordBatchStream {
    Box::pin(RecordBatchStreamAdapter::new(schema, batches))
}

pub(crate) async fn compress(kind: FileCompressionType, text: &str) -> Vec<u8> {
    let plain = stream::iter([Ok(Bytes::from(text.to_owned()))]).boxed();
    kind.convert_to_compress_stream(plain).unwrap().try_collect::<Vec<_>>().await.unwrap().concat()
}

/// Checks an error's kind, and that its message has each of `words`.
#[track_caller]
pub(crate) fn assert_fails<T: std::fmt::Debug, E: std::error::Error + 'static>(
    outcome: Result<T, E>,
    kind: ErrorKind,
    words: &[&str],
) {
    let outer = outcome.expect_err(&format!("expected {words:?}"));
    let error = Error::among_causes(&outer).unwrap_or_else(|| panic!("not the lake's: {outer}"));
    assert_eq!(error.kind(), kind, "{error}");
    for word in words {
        assert!(error.to_string().contains(word), "{word:?} is not in: {error}");
    }
}

impl Site {
    pub(crate) fn new() -> Self {
        let outside = TempDir::new().unwrap();
        std::fs::create_dir(outside.path().join("lake")).unwrap();
        let lake =
            Lake::new(&[format!("file://{}/lake", outside.path().display())], s3_settings(&[]))
                .unwrap();
        let config =
            SessionConfig::new().with_target_partitions(3).with_repartition_file_min_size(1024);
        Self { outside, lake, context: SessionContext::new_with_config(config) }
    }

    /// A path within the table's folder.
    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.outside.path().join("lake/t").join(path)
    }

    pub(crate) fn put(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        std::fs::write(self.path(path), content).unwrap();
        self
    }

    /// Every file in the table's folder, hidden ones too.
    pub(crate) fn files(&self) -> Vec<String> {
        fn walk(path: &Path) -> Vec<PathBuf> {
            match path.read_dir() {
                Ok(entries) => entries.flat_map(|entry| walk(&entry.unwrap().path())).collect(),
                Err(_) => Vec::from_iter(path.exists().then(|| path.to_owned())),
            }
        }
        let top = self.path("");
        walk(&top)
            .iter()
            .map(|path| path.strip_prefix(&top).unwrap().display().to_string())
            .sorted()
            .collect()
    }

    pub(crate) fn layout(&self, properties: &str) -> Layout {
        self.layout_at("t", properties)
    }

    pub(crate) fn layout_at(&self, path: &str, properties: &str) -> Layout {
        layout(&format!("file://{}/lake/{path}", self.outside.path().display()), properties)
            .unwrap()
    }

    pub(crate) async fn infer(&self, properties: &str) -> Result<String> {
        Ok(columns(self.lake.infer(&self.layout(properties)).await?.fields()))
    }

    /// Makes `t` the name of a table. No columns means that they are inferred.
    pub(crate) async fn declare(&self, layout: &Layout, columns: &str) -> Result<()> {
        let schema =
            if columns.is_empty() { self.lake.infer(layout).await? } else { schema(columns) };
        self.context.deregister_table("t")?;
        self.context.register_table("t", self.lake.table(layout, schema)?).map(drop)
    }

    /// The rows, sorted, each with `|` between its values.
    pub(crate) async fn query(&self, sql: &str) -> Result<Vec<String>> {
        let (mut rows, options) = (Vec::new(), FormatOptions::new().with_null("NULL"));
        for batch in self.context.sql(sql).await?.collect().await? {
            let columns: Vec<_> = batch
                .columns()
                .iter()
                .map(|column| ArrayFormatter::try_new(column, &options))
                .try_collect()?;
            rows.extend(
                (0..batch.num_rows())
                    .map(|row| columns.iter().map(|column| column.value(row)).join("|")),
            );
        }
        rows.sort();
        Ok(rows)
    }

    pub(crate) async fn read_with(&self, layout: &Layout, columns: &str) -> Result<Vec<String>> {
        self.declare(layout, columns).await?;
        self.query("SELECT * FROM t").await
    }

    pub(crate) async fn read(&self, properties: &str, columns: &str) -> Result<Vec<String>> {
        self.read_with(&self.layout(properties), columns).await
    }

    pub(crate) async fn rows(&self, sql: &str) -> SendableRecordBatchStream {
        self.context.sql(sql).await.unwrap().execute_stream().await.unwrap()
    }

    pub(crate) async fn start(
        &self,
        layout: &Layout,
        previous: Option<&Layout>,
        sql: &str,
    ) -> Result<Export> {
        self.lake.create(&self.context.state(), layout, previous, self.rows(sql).await).await
    }

    /// CREATE TABLE AS, which gives the layout to store.
    pub(crate) async fn create(
        &self,
        layout: &Layout,
        previous: Option<&Layout>,
        sql: &str,
    ) -> Result<Layout> {
        let export = self.start(layout, previous, sql).await?;
        let stored = serde_json::to_string(export.layout()).unwrap();
        export.commit().await?;
        Ok(serde_json::from_str(&stored).unwrap())
    }

    pub(crate) async fn append(&self, layout: &Layout, sql: &str) -> Result<u64> {
        self.lake.append(&self.context.state(), layout, self.rows(sql).await).await
    }
}

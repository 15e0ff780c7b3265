//! An engine with one session, driven as a client would drive it.

use std::sync::Arc;

use aeroflight_engine::{
    CatalogSettings, Engine, EngineSettings, Error, Ingest, IngestMode, Outcome, Result, Session,
};
use aeroflight_testbed::Testbed;
use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{Stream, TryStreamExt};
use itertools::Itertools;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) struct Gateway {
    pub(crate) engine: Engine,
    pub(crate) session: Mutex<Session>,
    pub(crate) definitions: Arc<TempDir>,
    cluster: String,
}

/// How to set a gateway up. It allows writes.
pub(crate) struct Setup {
    pub(crate) definitions: Vec<Value>,
    pub(crate) properties: Vec<(&'static str, &'static str)>,
    pub(crate) settings: EngineSettings,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            definitions: Vec::new(),
            properties: Vec::new(),
            settings: EngineSettings { allow_writes: true, ..Default::default() },
        }
    }
}

/// The definition of a table in `test`, from `name type` pairs.
pub(crate) fn definition(table: &str, columns: &[&str]) -> Value {
    let columns = columns.iter().filter_map(|column| column.split_once(' '));
    let columns =
        columns.map(|(name, sql_type)| json!({"name": name, "type": sql_type})).collect_vec();
    json!({"schemaName": "test", "tableName": table, "columns": columns})
}

pub(crate) fn catalog(name: &str, seeds: &str, more: &[(&str, &str)]) -> CatalogSettings {
    let properties = [("hostlist", seeds)].into_iter().chain(more.iter().copied());
    let properties = properties
        .map(|(name, value)| (format!("aerospike.{name}"), value.to_owned()))
        .collect_vec();
    CatalogSettings::from_properties(name, &properties).unwrap()
}

impl Gateway {
    pub(crate) async fn on(bed: &Testbed) -> Self {
        Self::with(bed, Setup::default()).await
    }

    pub(crate) async fn defining(
        bed: &Testbed,
        definitions: impl IntoIterator<Item = Value>,
    ) -> Self {
        Self::with(
            bed,
            Setup { definitions: definitions.into_iter().collect(), ..Setup::default() },
        )
        .await
    }

    pub(crate) async fn with(
        bed: &Testbed,
        Setup { definitions, properties, mut settings }: Setup,
    ) -> Self {
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("tables.json"), Value::from(definitions).to_string())
            .unwrap();
        let properties =
            [&properties[..], &[("table-desc-dir", folder.path().to_str().unwrap())]].concat();
        settings.catalogs.insert(0, catalog("aerospike", &bed.seeds(), &properties));
        let mut session = Session::default();
        session.set("schema", "test").unwrap();
        let engine = Engine::start(settings).await.unwrap();
        Self {
            engine,
            session: Mutex::new(session),
            definitions: Arc::new(folder),
            cluster: bed.to_string(),
        }
    }

    /// Another session of the same gateway.
    pub(crate) fn as_user(&self, user: &str) -> Self {
        let mut session = self.session.lock().clone();
        session.user = Some(user.to_owned());
        Self {
            engine: self.engine.clone(),
            session: Mutex::new(session),
            definitions: Arc::clone(&self.definitions),
            cluster: self.cluster.clone(),
        }
    }

    pub(crate) async fn submit(
        &self,
        sql: &str,
        parameters: Option<&RecordBatch>,
    ) -> Result<Outcome> {
        let session = self.session.lock().clone();
        let description = self.engine.describe(&session, sql).await?;
        let outcome = self.engine.submit(&session, sql, parameters).await?;
        assert_eq!(description.is_update, !matches!(outcome, Outcome::Query(_)), "{sql}");
        match &outcome {
            Outcome::Session(changed) => *self.session.lock() = changed.clone(),
            Outcome::Query(query) if parameters.is_none() => {
                assert_eq!(query.schema, description.schema, "{sql}")
            }
            _ => {}
        }
        Ok(outcome)
    }

    /// A query's rows as cells of text, or one row with the count of a write.
    pub(crate) async fn cells(
        &self,
        sql: &str,
        parameters: Option<&RecordBatch>,
    ) -> Result<Vec<Vec<String>>> {
        let query = match self.submit(sql, parameters).await? {
            Outcome::Query(query) => query,
            Outcome::Rows(rows) => return Ok(vec![vec![rows.to_string()]]),
            Outcome::Session(_) => return Ok(Vec::new()),
        };
        let mut rows = Vec::new();
        for part in &query.parts {
            let user = self.session.lock().user.clone();
            for batch in
                self.engine.read(user.as_deref(), part).await?.try_collect::<Vec<_>>().await?
            {
                assert_eq!(batch.schema(), query.schema, "{sql}");
                rows.extend(cells_of(&batch));
            }
        }
        Ok(rows)
    }

    /// Each row as its cells joined by `|`, sorted unless the query orders them.
    pub(crate) async fn rows(&self, sql: &str) -> Vec<String> {
        let cells = self
            .cells(sql, None)
            .await
            .unwrap_or_else(|cause| panic!("on the {}, {sql}: {cause}", self.cluster));
        let rows = cells.into_iter().map(|row| row.join("|"));
        if sql.contains("ORDER BY") { rows.collect() } else { rows.sorted().collect() }
    }

    pub(crate) async fn run(&self, statements: &[&str]) {
        for sql in statements {
            self.rows(sql).await;
        }
    }

    pub(crate) async fn expect(&self, sql: &str, expected: &[&str]) {
        assert_eq!(self.rows(sql).await, expected, "on the {}: {sql}", self.cluster);
    }

    /// Checks that the statement fails with a message that has all these parts.
    pub(crate) async fn refuses(&self, sql: &str, parts: &[&str]) -> Error {
        let error = self.cells(sql, None).await.expect_err(sql);
        for part in parts {
            assert!(
                error.to_string().contains(part),
                "on the {}, {sql}: no {part:?} in: {error}",
                self.cluster
            );
        }
        error
    }

    /// Checks that the plan has the parts, except those that begin with `!`, which it must lack.
    pub(crate) async fn plans(&self, sql: &str, parts: &[&str]) -> String {
        let plan = self.rows(&format!("EXPLAIN {sql}")).await.concat();
        for part in parts {
            let holds = part
                .strip_prefix('!')
                .map_or_else(|| plan.contains(part), |absent| !plan.contains(absent));
            assert!(holds, "on the {}, {sql}: expected {part:?} of\n{plan}", self.cluster);
        }
        plan
    }

    pub(crate) async fn columns(&self, sql: &str) -> Vec<String> {
        let session = self.session.lock().clone();
        let schema = self.engine.describe(&session, sql).await.unwrap().schema;
        schema
            .fields()
            .iter()
            .map(|field| {
                format!("{} {}", field.name(), field.metadata()["ARROW:FLIGHT:SQL:TYPE_NAME"])
            })
            .collect()
    }

    pub(crate) async fn ingest(
        &self,
        table: &str,
        mode: IngestMode,
        batch: &RecordBatch,
    ) -> Result<u64> {
        self.ingest_stream(table, mode, batch, futures::stream::iter([Ok(batch.clone())])).await
    }

    pub(crate) async fn ingest_stream(
        &self,
        table: &str,
        mode: IngestMode,
        like: &RecordBatch,
        batches: impl Stream<Item = datafusion::common::Result<RecordBatch>> + Send + 'static,
    ) -> Result<u64> {
        let session = self.session.lock().clone();
        let ingest = Ingest {
            catalog: None,
            schema: None,
            table: table.to_owned(),
            mode,
            options: Default::default(),
        };
        self.engine
            .ingest(
                &session,
                ingest,
                Box::pin(RecordBatchStreamAdapter::new(like.schema(), batches)),
            )
            .await
    }
}

pub(crate) fn cells_of(batch: &RecordBatch) -> Vec<Vec<String>> {
    let options = FormatOptions::new().with_null("NULL");
    let columns = batch
        .columns()
        .iter()
        .map(|column| ArrayFormatter::try_new(column, &options).unwrap())
        .collect_vec();
    (0..batch.num_rows())
        .map(|row| columns.iter().map(|column| column.value(row).to_string()).collect())
        .collect()
}

/// Waits until `condition` holds, for as long as the design allows a change to take.
pub(crate) async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    for _ in 0..100 {
        if condition().await {
            return;
        }
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
    panic!("after 5 seconds, still not so: {what}");
}

//! Tables, views and functions in memory, and a way to query them.

use std::sync::Arc;

use aeroflight_sql::{BoxError, Context, Planned, Relation, Resolver, SqlFunction, find_name};
use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::{Field, Schema};
use async_trait::async_trait;
use datafusion::common::TableReference;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::physical_plan::collect;
use datafusion::prelude::SessionConfig;
use datafusion::sql::sqlparser::ast::{Ident, Query};
use datafusion::sql::sqlparser::tokenizer::Token;

pub(crate) struct Database {
    pub state: SessionState,
    pub relations: Vec<(String, Relation)>,
    pub functions: Vec<SqlFunction>,
}

pub(crate) fn parse(sql: &str) -> aeroflight_sql::Result<Query> {
    let mut parser = aeroflight_sql::parser(sql)?;
    let query = parser.parse_query()?;
    parser.expect_token(&Token::EOF)?;
    Ok(*query)
}

impl Database {
    pub(crate) fn new() -> Self {
        let builder =
            SessionStateBuilder::new().with_config(SessionConfig::new().with_target_partitions(2));
        Self {
            state: aeroflight_sql::configure(builder).build(),
            relations: Vec::new(),
            functions: Vec::new(),
        }
    }

    /// Columns whose names start with `__` are hidden.
    pub(crate) async fn create_table(&mut self, name: &str, query: &str) {
        let rows = self.query(query).await.unwrap_or_else(|error| panic!("{name}: {error}"));
        let schema = rows.schema();
        let hidden = schema
            .fields()
            .iter()
            .map(|field| field.name().clone())
            .filter(|name| name.starts_with("__"))
            .collect();
        // Slices, in two partitions, find code that forgets offsets or cannot merge.
        let (first, all) = (rows.num_rows().min(1), rows.num_rows());
        let partitions = vec![vec![rows.slice(0, first)], vec![rows.slice(first, all - first)]];
        let source = provider_as_source(Arc::new(MemTable::try_new(schema, partitions).unwrap()));
        self.relations.push((
            name.into(),
            Relation::Table {
                name: TableReference::full("memory", "default", name),
                source,
                hidden,
            },
        ));
    }

    pub(crate) async fn plan(
        &self,
        sql: &str,
        context: &Context,
    ) -> aeroflight_sql::Result<Planned> {
        aeroflight_sql::plan(&self.state, parse(sql)?, self, context).await
    }

    pub(crate) async fn query(&self, sql: &str) -> Result<RecordBatch, BoxError> {
        let (user, catalog, schema) =
            (Some("tester".into()), Some("memory".into()), Some("default".into()));
        self.run(self.plan(sql, &Context { user, catalog, schema, parameters: None }).await?).await
    }

    pub(crate) async fn answer(&self, sql: &str) -> String {
        crate::corpus::to_json(&self.query(sql).await.unwrap())
    }

    pub(crate) async fn refusal(&self, sql: &str) -> String {
        self.query(sql).await.unwrap_err().to_string()
    }

    /// All the rows, under the names and types that planning promised.
    pub(crate) async fn run(&self, planned: Planned) -> Result<RecordBatch, BoxError> {
        let fields = planned.names.iter().zip(planned.plan.schema().fields());
        let schema = Arc::new(Schema::new(
            fields
                .map(|(name, field)| Field::new(name, field.data_type().clone(), true))
                .collect::<Vec<_>>(),
        ));
        let batches =
            collect(self.state.create_physical_plan(&planned.plan).await?, self.state.task_ctx())
                .await?;
        let renamed = |batch: &RecordBatch| {
            RecordBatch::try_new(Arc::clone(&schema), batch.columns().to_vec())
        };
        Ok(concat_batches(&schema, &batches.iter().map(renamed).collect::<Result<Vec<_>, _>>()?)?)
    }
}

#[async_trait]
impl Resolver for Database {
    async fn relation(&self, name: &[Ident]) -> Result<Relation, BoxError> {
        let table = &name[name.len() - 1].value;
        let found = find_name(
            table,
            self.relations.iter().map(|(name, relation)| (name.as_str(), relation)),
        );
        Ok(found.first().copied().ok_or_else(|| format!("table {table} does not exist"))?.clone())
    }

    async fn function(&self, name: &[Ident]) -> Result<Option<SqlFunction>, BoxError> {
        Ok(self
            .functions
            .iter()
            .find(|function| function.name == name[name.len() - 1].value)
            .cloned())
    }
}

//! Sends each kind of statement to what describes, runs or reads it.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::ScalarValue;
use futures::future::BoxFuture;
use futures::stream;
use futures::{FutureExt, StreamExt, TryStreamExt};
use itertools::Itertools;

use super::draft::Planned;
use super::ready::{Batches, Ready};
use super::{Description, Outcome, Query};
use crate::error::{Error, Result, bail};
use crate::part::{Part, Pins, Share, count_parts};
use crate::query::is_light;
use crate::resolver::Reading;
use crate::run::Run;
use crate::statement::{Prepared, Statement, select};
use crate::{Session, explain, wire};

const MAX_PARAMETER_BYTES: usize = 256 << 20;
const MAX_PARTS_BYTES: usize = 12 << 20;

impl Run {
    /// Boxed, because DESCRIBE INPUT describes another statement in turn.
    pub(crate) fn describe(self) -> BoxFuture<'static, Result<Description>> {
        self.description().boxed()
    }

    async fn description(mut self) -> Result<Description> {
        let (statement, arguments) = self.statement().await?;
        self.parameters = arguments.as_ref().map(only_row).transpose()?;
        let (schema, mut types) = match &statement {
            Statement::Query(query) => {
                let bound = self.bind(query, Reading::default()).await?;
                let types = bound.parameter_types.clone();
                (Some(self.keep_draft(bound)?), types)
            }
            Statement::Explain { statement, .. } => {
                (Some(explain::schema()), self.explained(statement, false).await?.parameter_types)
            }
            Statement::Show(show) => (Some(self.show(show).await?.schema()), Vec::new()),
            Statement::Change(change) => (None, self.describe_change(change).await?),
            Statement::Definition(definition) => {
                (None, self.describe_definition(definition).await?)
            }
            Statement::Control(_)
            | Statement::Analyze(_)
            | Statement::Kill { .. }
            | Statement::Execute { .. } => (None, Vec::new()),
        };
        types.retain(|_| arguments.is_none());
        let names = (1..=types.len()).map(|number| format!("${number}")).collect_vec();
        Ok(Description {
            is_update: schema.is_none(),
            schema: schema.unwrap_or_else(|| Arc::new(Schema::empty())),
            parameters: wire::schema(std::iter::zip(names.iter().map(String::as_str), &types)),
        })
    }

    pub(super) async fn submit(mut self, bound: Option<RecordBatch>) -> Result<Outcome> {
        let (statement, arguments) = self.statement().await?;
        let parameters = match (arguments, bound) {
            (Some(_), Some(_)) => bail!(
                InvalidArgument,
                "EXECUTE takes its values from USING, not from bound parameters"
            ),
            (Some(arguments), None) => Some(arguments),
            (None, bound) => bound.as_ref().map(plain_parameters).transpose()?,
        };
        if let Statement::Change(change) = &statement {
            return self.change(change, parameters).boxed().await.map(Outcome::Rows);
        }
        let first = match (&statement, &parameters) {
            (Statement::Query(_), Some(batch)) if batch.num_rows() > 1 => Some(batch.slice(0, 1)),
            _ => parameters.clone(),
        };
        self.parameters = Some(first.as_ref().map(only_row).transpose()?.unwrap_or_default());
        let mut reusable = None;
        let (schema, pins, count, is_light) = match &statement {
            Statement::Query(query) => {
                let draft = if parameters.is_none() { self.take_draft().await } else { None };
                let Planned { schema, pins, bound } = match draft {
                    Some(draft) => draft,
                    None => self.plan(query).await?,
                };
                // Each row of parameters has a plan of its own.
                let is_repeated = parameters.as_ref().is_some_and(|batch| batch.num_rows() > 1);
                let splits = self.session.splits.filter(|_| !is_repeated);
                let count = count_parts(&bound.plan, splits).await?;
                let planned = (schema, pins, count, is_light(&bound.plan));
                reusable =
                    (count == 1 && !is_repeated && !bound.resolved.has_unpinned).then_some(bound);
                planned
            }
            Statement::Explain { analyze, statement } => {
                self.explained(statement, *analyze).await?;
                (explain::schema(), Pins::new(&[])?, 1, !analyze)
            }
            Statement::Show(show) => (self.show(show).await?.schema(), Pins::new(&[])?, 1, true),
            Statement::Control(control) => {
                return self.control(control).await.map(Outcome::Session);
            }
            Statement::Analyze(name) => return self.analyze(name).await.map(Outcome::Rows),
            Statement::Kill { query_id } => return self.kill(query_id).map(Outcome::Rows),
            Statement::Definition(definition) => {
                return self.define(definition.clone()).boxed().await.map(Outcome::Rows);
            }
            Statement::Change(_) | Statement::Execute { .. } => {
                bail!(InvalidArgument, "a prepared statement cannot be an EXECUTE")
            }
        };
        let mut part = Part {
            query_id: self.id.clone(),
            session: if statement.names_prepared() {
                Session::clone(&self.session)
            } else {
                self.session.without_prepared()
            },
            sql: self.sql.to_string(),
            started: self.started,
            pins,
            types: type_names(&schema),
            share: Share::default(),
        };
        if count > 1
            && part.encode(parameters.as_ref())?.len() * usize::from(count) > MAX_PARTS_BYTES
        {
            bail!(
                InvalidArgument,
                "each of {count} endpoints would carry this long statement, which is over {} MiB in all; lower split_number",
                MAX_PARTS_BYTES >> 20
            );
        }
        let parts = (0..count).map(|index| {
            part.share = Share { index, count };
            part.encode(parameters.as_ref())
        });
        let parts: Vec<_> = parts.try_collect()?;
        if let Some(bound) = reusable {
            let ready = Ready::start(Arc::clone(&schema), bound, is_light);
            self.engine.ready_plans.keep(self.id, parts[0].len(), ready);
        }
        Ok(Outcome::Query(Query { parts, schema, ordered: count == 1, is_light }))
    }

    /// The results for each row of parameters, one after another.
    pub(super) async fn read(
        self,
        part: Part,
        parameters: Option<RecordBatch>,
    ) -> Result<(SchemaRef, Batches)> {
        if let Some(ready) = self.engine.ready_plans.take(&self.id) {
            return ready.read(&self).await;
        }
        let Some(parameters) = parameters else {
            return self.read_once(part, Vec::new()).await;
        };
        let rows = parameters.num_rows();
        let read_row = move |row| {
            let (run, part, values) = (self.clone(), part.clone(), row_values(&parameters, row));
            async move { run.read_once(part, values?).await }
        };
        let (schema, first) = read_row(0).await?;
        let others = stream::iter(1..rows).then(read_row).map_ok(|(_, batches)| batches);
        Ok((schema, first.chain(others.try_flatten()).boxed()))
    }

    async fn read_once(
        mut self,
        part: Part,
        parameters: Vec<ScalarValue>,
    ) -> Result<(SchemaRef, Batches)> {
        self.parameters = Some(parameters);
        let (schema, batches) = match Statement::parse(&self.sql)? {
            Statement::Query(query) => {
                let bound = self
                    .bind(
                        &query,
                        Reading {
                            pins: part.pins.open()?,
                            share: part.share,
                            ..Reading::default()
                        },
                    )
                    .await?;
                (bound.wire_schema(), bound.stream().await?.map_err(Error::from).boxed())
            }
            Statement::Explain { analyze, statement } => (
                explain::schema(),
                async move { self.explain(&statement, analyze).await }.into_stream().boxed(),
            ),
            Statement::Show(show) => {
                let rows = self.show(&show).await?;
                (rows.schema(), stream::iter([Ok(rows)]).boxed())
            }
            _ => bail!(InvalidArgument, "the ticket does not hold a query"),
        };
        if type_names(&schema) != part.types {
            bail!(
                Aborted,
                "a function that the query uses was changed after the query was planned; run it again"
            );
        }
        Ok((schema, batches))
    }

    /// Parses the statement. An EXECUTE gives way to what it names, with its arguments as a row.
    async fn statement(&mut self) -> Result<(Statement, Option<RecordBatch>)> {
        let (prepared, arguments) = match Statement::parse(&self.sql)? {
            Statement::Execute { prepared, arguments } => (prepared, arguments),
            other => return Ok((other, None)),
        };
        let arguments = match arguments.is_empty() {
            true => None,
            false => {
                let constants = Self { parameters: Some(Vec::new()), ..self.clone() };
                let bound =
                    constants.bind(&*select(arguments, None, None)?, Reading::default()).await?;
                bound
                    .stream()
                    .await?
                    .try_filter(|batch| std::future::ready(batch.num_rows() > 0))
                    .try_next()
                    .await?
            }
        };
        self.sql = match &prepared {
            Prepared::Named(name) => self.session.prepared(name)?.into(),
            Prepared::Immediate(sql) => sql.as_str().into(),
        };
        Ok((Statement::parse(&self.sql)?, arguments))
    }
}

fn type_names(schema: &Schema) -> Vec<String> {
    schema.fields().iter().filter_map(|field| wire::type_name(field)).map(str::to_owned).collect()
}

fn plain_parameters(batch: &RecordBatch) -> Result<RecordBatch> {
    if batch.num_rows().saturating_mul(wire::unpacked_row_bytes(batch)) > MAX_PARAMETER_BYTES {
        bail!(
            ResourceExhausted,
            "the parameters unpack to over {} MiB; send them in smaller batches",
            MAX_PARAMETER_BYTES >> 20
        );
    }
    wire::conform(batch, &wire::incoming_schema(batch.schema_ref()))
}

fn only_row(batch: &RecordBatch) -> Result<Vec<ScalarValue>> {
    if batch.num_rows() != 1 {
        bail!(
            InvalidArgument,
            "this statement takes one row of parameters, not {}; run it once for each",
            batch.num_rows()
        );
    }
    row_values(batch, 0)
}

pub(crate) fn row_values(batch: &RecordBatch, row: usize) -> Result<Vec<ScalarValue>> {
    Ok(batch
        .columns()
        .iter()
        .map(|column| ScalarValue::try_from_array(column, row))
        .try_collect()?)
}

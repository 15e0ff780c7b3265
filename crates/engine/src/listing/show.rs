//! SHOW and DESCRIBE, with Trino's column names.

use arrow::array::{RecordBatch, StringArray};
use arrow::compute::filter_record_batch;
use arrow::compute::kernels::comparison::like;
use arrow::datatypes::DataType::{Boolean, Float64, Int64, Utf8};
use datafusion::common::ScalarValue;
use itertools::Itertools;

use super::{Columns, batch, create_statement, row, system};
use crate::catalog::INFORMATION_SCHEMA;
use crate::catalog::connection::Freshness;
use crate::error::{Result, bail};
use crate::run::Run;
use crate::statement::{Like, Name, Show, Subject};
use crate::table::estimate::ColumnEstimate;
use crate::{Right, wire};

type Listing = (Columns, Vec<Vec<ScalarValue>>);

impl Run {
    pub(crate) async fn show(&self, show: &Show) -> Result<RecordBatch> {
        let parts =
            |name: &Option<Name>| name.as_ref().map(|name| name.0.clone()).unwrap_or_default();
        let (columns, rows): Listing = match &show.subject {
            Subject::Catalogs => (
                &[("Catalog", Utf8)],
                self.catalogs()
                    .map(|catalog| catalog.name())
                    .sorted()
                    .map(|name| row![name])
                    .collect(),
            ),
            Subject::Schemas(catalog) => {
                let typed = catalog.as_ref().map(|name| name.0.join("."));
                let schemas = self
                    .schemas(&self.catalog(typed.as_deref())?.open(&self.session).await?)
                    .await?;
                (
                    &[("Schema", Utf8)],
                    schemas
                        .into_iter()
                        .chain([INFORMATION_SCHEMA.to_owned()])
                        .sorted()
                        .map(|name| row![name])
                        .collect(),
                )
            }
            Subject::Tables(schema) if self.is_information_schema(&parts(schema)) => (
                &[("Table", Utf8)],
                system::INFORMATION_TABLES.iter().map(|(name, _)| row![*name]).collect(),
            ),
            Subject::Tables(schema) => {
                let entries = self.listed(&self.place(&parts(schema)).await?).await?;
                (&[("Table", Utf8)], entries.into_iter().map(|entry| row![entry.name]).collect())
            }
            Subject::Columns(name) => self.show_columns(name).await?,
            Subject::Functions(schema) => self.show_functions(schema.as_ref()).await?,
            Subject::CreateRelation(name) => {
                let (place, relation) = self.visible_relation(name).await?;
                let (columns, sql) = create_statement::of_relation(&place, &relation);
                (columns, vec![row![sql]])
            }
            Subject::CreateFunction(name) => match self.function(name).await? {
                Some((place, function)) => (
                    &[("Create Function", Utf8)],
                    vec![row![create_statement::of_function(&place, &function)]],
                ),
                None => bail!(NotFound, "there is no SQL function {name}"),
            },
            Subject::Stats(name) => self.show_stats(name).await?,
            Subject::Session => self.show_session(),
            Subject::Input(name) | Subject::Output(name) => {
                let prepared = Self {
                    sql: self.session.prepared(name)?.into(),
                    parameters: None,
                    ..self.clone()
                };
                let description = prepared.describe().await?;
                if matches!(show.subject, Subject::Input(_)) {
                    let parameters = std::iter::zip(0_i64.., description.parameters.fields());
                    (
                        &[("Position", Int64), ("Type", Utf8)],
                        parameters
                            .map(|(position, field)| row![position, wire::type_name(field)])
                            .collect(),
                    )
                } else {
                    let fields = description.schema.fields().iter();
                    (
                        &[("Column Name", Utf8), ("Type", Utf8)],
                        fields
                            .map(|field| row![field.name().as_str(), wire::type_name(field)])
                            .collect(),
                    )
                }
            }
        };
        let listing =
            batch(wire::schema(columns.iter().map(|(name, data_type)| (*name, data_type))), rows)?;
        match &show.like {
            Some(filter) => Ok(filter_record_batch(
                &listing,
                &like(listing.column(0), &StringArray::new_scalar(arrow_pattern(filter)?))?,
            )?),
            None => Ok(listing),
        }
    }

    async fn show_columns(&self, name: &Name) -> Result<Listing> {
        let type_name = aeroflight_sql::types::name;
        let rows = if let Some((_, table)) = system::system_table(self, name).await? {
            table
                .schema()
                .fields()
                .iter()
                .map(|field| row![field.name().as_str(), type_name(field.data_type()), "", ""])
                .collect()
        } else {
            let (place, relation) = self.visible_relation(name).await?;
            let visible =
                self.columns(&place, &relation).await?.into_iter().filter(|column| !column.hidden);
            visible
                .map(|column| {
                    row![
                        column.name,
                        type_name(&column.data_type),
                        "",
                        column.comment.unwrap_or_default()
                    ]
                })
                .collect()
        };
        Ok((&[("Column", Utf8), ("Type", Utf8), ("Extra", Utf8), ("Comment", Utf8)], rows))
    }

    /// A schema's SQL functions, or else the built-in ones.
    async fn show_functions(&self, schema: Option<&Name>) -> Result<Listing> {
        let type_name = aeroflight_sql::types::name;
        let rows = match schema {
            Some(schema) => {
                let functions = self.functions(&self.place(&schema.0).await?).await?;
                let rows = functions.iter().sorted_by_key(|function| &function.function_name).map(
                    |function| {
                        let arguments = function
                            .parameters
                            .iter()
                            .map(|(_, sql_type)| type_name(&sql_type.0))
                            .join(", ");
                        let comment = function.comment.clone().unwrap_or_default();
                        row![
                            function.function_name.as_str(),
                            type_name(&function.returns.0),
                            arguments,
                            "scalar",
                            None::<bool>,
                            comment
                        ]
                    },
                );
                rows.collect()
            }
            None => {
                let functions = aeroflight_sql::functions(&self.engine.state).into_iter();
                functions
                    .map(|each| {
                        row![
                            each.name,
                            each.return_type,
                            each.argument_types,
                            each.kind,
                            each.deterministic,
                            ""
                        ]
                    })
                    .collect()
            }
        };
        const COLUMNS: Columns = &[
            ("Function", Utf8),
            ("Return Type", Utf8),
            ("Argument Types", Utf8),
            ("Function Type", Utf8),
            ("Deterministic", Boolean),
            ("Description", Utf8),
        ];
        Ok((COLUMNS, rows))
    }

    /// A row for each column, then one with the table's row count.
    async fn show_stats(&self, name: &Name) -> Result<Listing> {
        let (place, table) = self.table(name, Right::Read).await?;
        let connection = &place.catalog.connection;
        let (sample, size) = (
            connection.sample(&table.set).await?,
            connection.size(&table.set, Freshness::Current).await?,
        );
        let records = size.records as f64;
        let columns = table.visible().map(|position| table.column(position)).map(|column| {
            let estimate = ColumnEstimate::of(&column.source, &sample, records);
            let range = estimate
                .and_then(|estimate| estimate.range)
                .filter(|_| column.data_type.is_signed_integer());
            let (low, high) = range.map(|(low, high)| (low.to_string(), high.to_string())).unzip();
            row![
                column.name.as_str(),
                estimate
                    .map(|estimate| (estimate.value_bytes * records * (1.0 - estimate.null_share))
                        .round()),
                estimate.map(|estimate| estimate.distinct.round()),
                estimate.map(|estimate| estimate.null_share),
                None::<f64>,
                low.as_deref(),
                high.as_deref(),
            ]
        });
        let (no_text, no_number) = (None::<&str>, None::<f64>);
        let summary = row![
            no_text,
            records * size.record_bytes as f64,
            no_number,
            no_number,
            records,
            no_text,
            no_text
        ];
        const COLUMNS: Columns = &[
            ("column_name", Utf8),
            ("data_size", Float64),
            ("distinct_values_count", Float64),
            ("nulls_fraction", Float64),
            ("row_count", Float64),
            ("low_value", Utf8),
            ("high_value", Utf8),
        ];
        Ok((COLUMNS, columns.chain([summary]).collect()))
    }

    fn show_session(&self) -> Listing {
        let rows = self.session.properties().into_iter().map(|property| {
            row![
                property.name,
                property.value.as_deref().unwrap_or(property.default),
                property.default,
                "varchar",
                property.description
            ]
        });
        (
            &[
                ("Name", Utf8),
                ("Value", Utf8),
                ("Default", Utf8),
                ("Type", Utf8),
                ("Description", Utf8),
            ],
            rows.collect(),
        )
    }
}

/// Arrow always escapes with a backslash, and Trino only with the character that it is given.
fn arrow_pattern(Like { pattern, escape }: &Like) -> Result<String> {
    let Ok(escape) = escape.iter().flat_map(|escape| escape.chars()).at_most_one() else {
        bail!(InvalidArgument, "ESCAPE takes a single character");
    };
    let mut converted = String::new();
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        match character {
            _ if Some(character) == escape => {
                converted.extend(std::iter::once('\\').chain(characters.next()))
            }
            '\\' => converted.push_str("\\\\"),
            plain => converted.push(plain),
        }
    }
    Ok(converted)
}

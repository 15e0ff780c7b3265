//! The stored description of a table's files, and its form in SQL.

use std::collections::BTreeMap;

use arrow::datatypes::{DataType, Schema};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::error::{Result, bail, error, excerpt};
use crate::generation::Generation;
use crate::location::Location;
use crate::names::Names;

const MAX_HEADER_LINES: u16 = 1000;

/// Where a table's files are and what they look like. Its serialised form is kept in the catalog.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Layout {
    pub(crate) location: Location,
    pub(crate) format: Format,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) partitioned_by: Vec<String>,
    #[serde(default, skip_serializing_if = "CsvOptions::is_default")]
    pub(crate) csv: CsvOptions,
    /// Set by CREATE TABLE AS.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) generation: Option<Generation>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Format {
    Parquet,
    Json,
    Csv,
}

impl Format {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Parquet => "PARQUET",
            Self::Json => "JSON",
            Self::Csv => "CSV",
        }
    }
}

/// The CSV properties that the user gave.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CsvOptions {
    pub separator: Option<char>,
    pub quote: Option<char>,
    pub escape: Option<char>,
    pub decimal_separator: Option<char>,
    pub null_format: Option<String>,
    pub header_lines: Option<u16>,
}

impl CsvOptions {
    fn is_default(&self) -> bool {
        *self == Self::default()
    }

    fn check(&self) -> Result<()> {
        let separator = self.separator.unwrap_or(',');
        let quote = self.quote.unwrap_or('"');
        if separator == quote || Some(separator) == self.escape {
            bail!(InvalidArgument, "csv_separator must differ from csv_quote and csv_escape");
        }
        if !matches!(self.decimal_separator, None | Some('.' | ',')) {
            bail!(InvalidArgument, "csv_decimal_separator must be '.' or ','");
        }
        if self
            .null_format
            .as_ref()
            .is_some_and(|text| text.contains([separator, quote, '\r', '\n']))
        {
            bail!(
                InvalidArgument,
                "null_format cannot contain the separator, the quote or a line break"
            );
        }
        Ok(())
    }
}

impl Layout {
    /// Reads a WITH clause. Names are in lower case, and each has one value unless it is an array.
    pub fn from_properties(properties: BTreeMap<String, Vec<String>>) -> Result<Self> {
        let (mut location, mut format) = (None, Format::Parquet);
        let (mut partitioned_by, mut csv) = (Vec::new(), CsvOptions::default());
        for (name, values) in properties {
            let value = || {
                values
                    .iter()
                    .exactly_one()
                    .map_err(|_| error!(InvalidArgument, "{name} takes one value"))
            };
            let character = || match value()?.as_bytes() {
                br"\t" => Ok(Some('\t')),
                [byte] if !byte.is_ascii_alphanumeric() && !b"\r\n".contains(byte) => {
                    Ok(Some(char::from(*byte)))
                }
                _ => Err(error!(
                    InvalidArgument,
                    "{name} must be one punctuation mark, or '\\t' for a tab"
                )),
            };
            match name.as_str() {
                "external_location" => location = Some(Location::parse(value()?)?),
                "format" => format = parse_format(value()?)?,
                "partitioned_by" => partitioned_by = values,
                "csv_separator" => csv.separator = character()?,
                "csv_quote" => csv.quote = character()?,
                "csv_escape" => csv.escape = character()?,
                "csv_decimal_separator" => csv.decimal_separator = character()?,
                "null_format" => csv.null_format = Some(value()?.clone()),
                "skip_header_line_count" => match value()?.parse() {
                    Ok(count @ ..=MAX_HEADER_LINES) => csv.header_lines = Some(count),
                    _ => bail!(
                        InvalidArgument,
                        "{name} must be a number from 0 to {MAX_HEADER_LINES}"
                    ),
                },
                _ => bail!(
                    InvalidArgument,
                    "an external table has no property {}. It takes external_location, format and partitioned_by, and for CSV \
                     csv_separator, csv_quote, csv_escape, csv_decimal_separator, null_format and skip_header_line_count",
                    excerpt(&name)
                ),
            }
        }
        let Some(location) = location else {
            bail!(InvalidArgument, "an external table needs the property external_location");
        };
        if format != Format::Csv && !csv.is_default() {
            bail!(InvalidArgument, "CSV properties need format = 'CSV'");
        }
        csv.check()?;
        if let Some(name) = partitioned_by.iter().duplicates_by(|name| name.to_lowercase()).next() {
            bail!(InvalidArgument, "partitioned_by names {name} twice");
        }
        Ok(Self { location, format, partitioned_by, csv, generation: None })
    }

    /// The WITH clause, as names and SQL literals.
    pub fn properties(&self) -> Vec<(&'static str, String)> {
        let literal = |text: &str| format!("'{}'", text.replace('\'', "''"));
        let character = |c: char| literal(&c.to_string().replace('\t', r"\t"));
        let partitioned_by = self.partitioned_by.iter().map(|name| literal(name)).join(", ");
        let properties = [
            ("external_location", Some(literal(self.location()))),
            ("format", Some(literal(self.format.name()))),
            (
                "partitioned_by",
                (!partitioned_by.is_empty()).then(|| format!("ARRAY[{partitioned_by}]")),
            ),
            ("csv_separator", self.csv.separator.map(character)),
            ("csv_quote", self.csv.quote.map(character)),
            ("csv_escape", self.csv.escape.map(character)),
            ("csv_decimal_separator", self.csv.decimal_separator.map(character)),
            ("null_format", self.csv.null_format.as_deref().map(literal)),
            ("skip_header_line_count", self.csv.header_lines.map(|count| count.to_string())),
        ];
        properties.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }

    /// The URL, as the user wrote it.
    pub fn location(&self) -> &str {
        self.location.as_str()
    }

    /// The positions of the partition columns, having checked that the columns suit this layout.
    pub(crate) fn partition_columns(&self, schema: &Schema) -> Result<Vec<usize>> {
        if let Some(name) = schema.fields().iter().map(|field| field.name()).duplicates().next() {
            bail!(InvalidArgument, "the table has two columns named {name}");
        }
        schema.fields().iter().try_for_each(|field| crate::decode::check(field))?;
        let names = Names::of(schema.fields());
        let position = |name: &String| {
            let Some(index) = names.find(name)? else {
                bail!(
                    InvalidArgument,
                    "partitioned_by names {name}, which is not a column of the table"
                );
            };
            let data_type = schema.field(index).data_type();
            if data_type.is_nested() || matches!(data_type, DataType::Binary | DataType::LargeUtf8)
            {
                let type_name = aeroflight_sql::types::name(data_type);
                bail!(
                    InvalidArgument,
                    "a table cannot be partitioned by {name}, which is of type {type_name}"
                );
            }
            Ok(index)
        };
        let positions: Vec<_> = self.partitioned_by.iter().map(position).collect::<Result<_>>()?;
        if positions.len() == schema.fields().len() {
            bail!(
                InvalidArgument,
                "the table needs at least one column that is not in partitioned_by"
            );
        }
        Ok(positions)
    }
}

fn parse_format(name: &str) -> Result<Format> {
    let known = [Format::Parquet, Format::Json, Format::Csv]
        .into_iter()
        .find(|format| format.name().eq_ignore_ascii_case(name));
    known.ok_or_else(|| {
        error!(InvalidArgument, "format must be 'PARQUET', 'JSON' or 'CSV', not {}", excerpt(name))
    })
}

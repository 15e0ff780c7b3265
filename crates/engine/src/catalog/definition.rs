//! A table's definition, as users write it in JSON and as the stored catalog keeps it.

use aerospike_arrow::TimeFormat;
use serde::{Deserialize, Serialize};

/// The Trino connector's table description, with our optional additions.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a table definition")]
pub(crate) struct TableDefinition {
    pub(crate) schema_name: String,
    pub(crate) table_name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) set: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) primary_key: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) comment: Option<String>,
    pub(crate) columns: Vec<ColumnDefinition>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a column with a name and a type")]
pub(crate) struct ColumnDefinition {
    pub(crate) name: String,
    #[serde(rename = "type")]
    pub(crate) sql_type: SqlType,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) hidden: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) bin: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) format: Option<TimeFormat>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) comment: Option<String>,
}

/// A type that is written in Trino's syntax. Parsing it while the JSON is read gives a bad type
/// name its line number.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct SqlType(pub(crate) arrow::datatypes::DataType);

impl TryFrom<String> for SqlType {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        aeroflight_sql::types::parse(&text)
            .map(Self)
            .map_err(|cause| format!("the type \"{text:.100}\" is not valid ({cause})"))
    }
}

impl From<SqlType> for String {
    fn from(sql_type: SqlType) -> Self {
        aeroflight_sql::types::name(&sql_type.0)
    }
}

impl TableDefinition {
    pub(crate) fn new(schema: &str, table: &str, columns: Vec<ColumnDefinition>) -> Self {
        Self {
            schema_name: schema.to_owned(),
            table_name: table.to_owned(),
            set: None,
            primary_key: None,
            comment: None,
            columns,
        }
    }

    pub(crate) fn set_name(&self) -> &str {
        self.set.as_deref().unwrap_or(&self.table_name)
    }
}

impl ColumnDefinition {
    pub(crate) fn new(name: &str, data_type: arrow::datatypes::DataType) -> Self {
        Self {
            name: name.to_owned(),
            sql_type: SqlType(data_type),
            hidden: false,
            bin: None,
            format: None,
            comment: None,
        }
    }

    pub(crate) fn bin_name(&self) -> &str {
        self.bin.as_deref().unwrap_or(&self.name)
    }
}

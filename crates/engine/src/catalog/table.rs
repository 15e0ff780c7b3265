//! A definition made ready for use: checked, with the record columns added.

use std::collections::HashSet;
use std::sync::Arc;

use aerospike_arrow::{Column, MAX_BIN_NAME, SetName, Source, check_writable};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use serde::{Deserialize, Serialize};

use super::definition::{ColumnDefinition, TableDefinition};
use crate::CatalogSettings;
use crate::error::{Result, bail, error};
use crate::names::{self, FullName};

pub(crate) const MAX_SET_NAME_BYTES: usize = 63;
pub(crate) const GENERATION: &str = "__generation";
pub(crate) const TTL: &str = "__ttl";

/// Where a table's definition comes from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Origin {
    File,
    Inferred,
    Stored(Storage),
}

/// What the stored catalog knows of a table besides its definition.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Storage {
    /// Present if the gateway created the set. It changes whenever the set is filled anew.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) lease: Option<String>,
    /// Seconds that a new record lives.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) ttl: Option<u32>,
    /// Bins of dropped columns, which no new column may use.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) dropped_bins: Vec<String>,
}

/// All that is needed to read a table again on another replica.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct TableSpec {
    pub(crate) namespace: String,
    pub(crate) origin: Origin,
    pub(crate) definition: TableDefinition,
}

#[derive(Debug, Clone)]
pub(crate) struct TableColumn {
    pub(crate) column: Column,
    pub(crate) hidden: bool,
    pub(crate) comment: Option<String>,
}

/// A set seen as a table.
#[derive(Debug)]
pub(crate) struct Table {
    pub(crate) name: FullName,
    pub(crate) set: SetName,
    pub(crate) spec: TableSpec,
    /// The declared columns, then the record columns that were not declared.
    pub(crate) columns: Vec<TableColumn>,
    pub(crate) schema: SchemaRef,
    pub(crate) key: usize,
    pub(crate) digest: usize,
    pub(crate) primary_key: Option<usize>,
    /// Whether anything says what type the keys have. If not, they show as varchar.
    pub(crate) key_type_known: bool,
}

/// All else follows from these.
impl PartialEq for Table {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.spec == other.spec
    }
}

impl Table {
    pub(crate) fn new(settings: &CatalogSettings, spec: TableSpec) -> Result<Arc<Self>> {
        let definition = &spec.definition;
        let name = FullName::new(&settings.name, &definition.schema_name, &definition.table_name);
        Self::build(settings, name.clone(), spec)
            .map(Arc::new)
            .map_err(|cause| cause.within(format_args!("table {name}")))
    }

    fn build(settings: &CatalogSettings, name: FullName, spec: TableSpec) -> Result<Self> {
        let definition = &spec.definition;
        let set = definition.set_name();
        if name.schema.is_empty() || name.name.is_empty() || set.is_empty() {
            bail!(InvalidArgument, "the schema, table and set names cannot be empty");
        }
        if set.len() > MAX_SET_NAME_BYTES {
            bail!(
                InvalidArgument,
                "a set name has at most {MAX_SET_NAME_BYTES} bytes; name the real set with \"set\""
            );
        }
        let record_columns = record_columns(settings);
        let mut columns = Vec::new();
        let mut seen = HashSet::new();
        for declared in &definition.columns {
            if !seen.insert(&declared.name) {
                bail!(InvalidArgument, "column {} is declared twice", declared.name);
            }
            let column = declared_column(declared, &record_columns);
            columns.push(
                column.map_err(|cause| cause.within(format_args!("column {}", declared.name)))?,
            );
        }
        let primary_key = definition.primary_key.as_deref();
        let primary_key = primary_key.map(|key| find_primary_key(key, &columns)).transpose()?;
        let key_type_known = primary_key.is_some() || seen.contains(&settings.key_name);
        for mut column in record_columns.into_iter().filter(|each| !seen.contains(&each.name)) {
            let hidden = match column.source {
                Source::Key => settings.key_hidden != Some(false),
                Source::Digest => settings.digest_hidden,
                _ => true,
            };
            if let (Source::Key, Some(index)) = (&column.source, primary_key) {
                column.data_type = columns[index].column.data_type.clone();
            }
            columns.push(TableColumn { column, hidden, comment: None });
        }
        let position = |source: Source| {
            let found = columns.iter().position(|each| each.column.source == source);
            found.ok_or_else(|| error!(InvalidArgument, "two record columns have the same name"))
        };
        let (key, digest) = (position(Source::Key)?, position(Source::Digest)?);
        // `SELECT *` needs something to show for an empty set.
        if columns.iter().all(|each| each.hidden) {
            columns[key].hidden = false;
        }
        let fields = columns.iter().map(|each| field(&each.column));
        Ok(Self {
            schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())),
            set: SetName {
                namespace: spec.namespace.clone(),
                set: (set != settings.default_set_name).then(|| set.to_owned()),
            },
            name,
            columns,
            key,
            digest,
            primary_key,
            key_type_known,
            spec,
        })
    }

    pub(crate) fn column(&self, index: usize) -> &Column {
        &self.columns[index].column
    }

    pub(crate) fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|each| each.column.name == name)
    }

    /// Finds a column by the name that a user typed.
    pub(crate) fn resolve_column(&self, typed: &str) -> Result<usize> {
        let names = || self.columns.iter().map(|each| each.column.name.as_str());
        match names::resolve(typed, names().enumerate(), |(_, name)| name)? {
            Some((index, _)) => Ok(index),
            None => bail!(
                InvalidArgument,
                "table {} has no column {typed}.{}",
                self.name,
                names::suggestion(typed, names())
            ),
        }
    }

    /// The positions of the columns in `*`.
    pub(crate) fn visible(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.columns.len()).filter(|&index| !self.columns[index].hidden)
    }

    /// The bins that have a column.
    pub(crate) fn bins(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().filter_map(|each| bin_of(&each.column))
    }

    /// The set name as it enters a digest.
    pub(crate) fn digest_set(&self) -> &str {
        self.set.set.as_deref().unwrap_or_default()
    }

    pub(crate) fn is_inferred(&self) -> bool {
        self.spec.origin == Origin::Inferred
    }

    pub(crate) fn storage(&self) -> Option<&Storage> {
        match &self.spec.origin {
            Origin::Stored(storage) => Some(storage),
            Origin::File | Origin::Inferred => None,
        }
    }

    /// The lease on the set, if the gateway created it.
    pub(crate) fn lease(&self) -> Option<&str> {
        self.storage()?.lease.as_deref()
    }

    /// The same table with keys of another type.
    pub(crate) fn with_key_type(
        &self,
        settings: &CatalogSettings,
        key_type: DataType,
    ) -> Result<Arc<Self>> {
        let mut spec = self.spec.clone();
        let mut key = ColumnDefinition::new(&settings.key_name, key_type);
        key.hidden = self.columns[self.key].hidden;
        spec.definition.columns.retain(|column| column.name != key.name);
        spec.definition.columns.push(key);
        Self::new(settings, spec)
    }
}

pub(crate) fn field(column: &Column) -> Field {
    Field::new(&column.name, column.data_type.clone(), true)
}

pub(crate) fn bin_of(column: &Column) -> Option<&str> {
    match &column.source {
        Source::Bin { name, .. } => Some(name),
        _ => None,
    }
}

/// Whether values of this type can be a record's key.
pub(crate) fn is_key_type(data_type: &DataType) -> bool {
    data_type.is_signed_integer() || matches!(data_type, DataType::Utf8 | DataType::Binary)
}

/// Whether `test` holds for the type or for one nested in it.
pub(crate) fn contains_type(data_type: &DataType, test: &impl Fn(&DataType) -> bool) -> bool {
    test(data_type)
        || match data_type {
            DataType::List(item) | DataType::Map(item, _) => contains_type(item.data_type(), test),
            DataType::Struct(fields) => {
                fields.iter().any(|field| contains_type(field.data_type(), test))
            }
            _ => false,
        }
}

/// The types of a map's keys and values.
pub(crate) fn map_types(map: &DataType) -> Option<(&DataType, &DataType)> {
    let DataType::Map(entries, _) = map else {
        return None;
    };
    let DataType::Struct(entry) = entries.data_type() else {
        return None;
    };
    Some((entry.first()?.data_type(), entry.get(1)?.data_type()))
}

pub(crate) fn record_columns(settings: &CatalogSettings) -> Vec<Column> {
    let instant = DataType::Timestamp(TimeUnit::Millisecond, Some("UTC".into()));
    [
        (settings.key_name.as_str(), DataType::Utf8, Source::Key),
        (settings.digest_name.as_str(), DataType::Binary, Source::Digest),
        (GENERATION, DataType::Int64, Source::Generation),
        (TTL, DataType::Int64, Source::Ttl),
        ("__expiry", instant.clone(), Source::Expiry),
        ("__last_update", instant, Source::LastUpdate),
        ("__record", DataType::LargeUtf8, Source::Record),
    ]
    .into_iter()
    .map(|(name, data_type, source)| Column { name: name.to_owned(), data_type, source })
    .collect()
}

fn declared_column(declared: &ColumnDefinition, record_columns: &[Column]) -> Result<TableColumn> {
    let data_type = declared.sql_type.0.clone();
    let type_name = aeroflight_sql::types::name;
    if declared.name.is_empty() {
        bail!(InvalidArgument, "a column needs a name");
    }
    let source = match record_columns.iter().find(|each| each.name == declared.name) {
        Some(_) if declared.bin.is_some() => {
            bail!(InvalidArgument, "a record column has no bin; give the column another name")
        }
        Some(Column { source: Source::Key, .. }) => {
            if !is_key_type(&data_type) && data_type != DataType::LargeUtf8 {
                bail!(
                    InvalidArgument,
                    "a key is bigint, varchar, varbinary or json, not {}",
                    type_name(&data_type)
                );
            }
            Source::Key
        }
        Some(Column { source: Source::LastUpdate, .. }) => {
            bail!(InvalidArgument, "it can only be filtered on, and needs no declaration")
        }
        Some(record) if record.data_type == data_type => record.source.clone(),
        Some(record) => bail!(InvalidArgument, "its type must be {}", type_name(&record.data_type)),
        None => bin_source(declared)?,
    };
    Ok(TableColumn {
        column: Column { name: declared.name.clone(), data_type, source },
        hidden: declared.hidden,
        comment: declared.comment.clone(),
    })
}

fn bin_source(declared: &ColumnDefinition) -> Result<Source> {
    let (bin, data_type) = (declared.bin_name(), &declared.sql_type.0);
    if bin.len() > MAX_BIN_NAME || bin.contains('\0') {
        bail!(
            InvalidArgument,
            "a bin name has at most {MAX_BIN_NAME} bytes and no NUL; name the real bin with \"bin\""
        );
    }
    let is_instant = |each: &DataType| matches!(each, DataType::Date32 | DataType::Timestamp(..));
    if declared.format.is_some() && !contains_type(data_type, &is_instant) {
        bail!(InvalidArgument, "a format applies only to dates and timestamps");
    }
    if check_writable(data_type).is_err() || contains_type(data_type, &DataType::is_null) {
        let name = aeroflight_sql::types::name(data_type);
        bail!(
            InvalidArgument,
            "a table cannot hold the type {name}; cast it, to varchar for example"
        );
    }
    Ok(Source::Bin { name: bin.to_owned(), format: declared.format.unwrap_or_default() })
}

fn find_primary_key(name: &str, columns: &[TableColumn]) -> Result<usize> {
    let found = names::resolve(name, columns.iter().enumerate(), |(_, each)| &each.column.name)?;
    let Some((index, TableColumn { column, .. })) = found else {
        bail!(InvalidArgument, "the primary key {name} is not one of its columns");
    };
    if !is_key_type(&column.data_type) || !matches!(column.source, Source::Bin { .. } | Source::Key)
    {
        bail!(
            InvalidArgument,
            "the primary key {name} must be an integer, varchar or varbinary bin"
        );
    }
    Ok(index)
}

//! The things that SQL can name.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::definition::{SqlType, TableDefinition};
use super::table::{Origin, Storage, Table, TableSpec};
use crate::CatalogSettings;
use crate::error::Result;
use crate::names::FullName;

/// Something that can stand in a FROM clause.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Relation {
    Table(Arc<Table>),
    View(Arc<View>),
    External(Arc<ExternalTable>),
}

/// A table of files in object storage.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExternalTable {
    pub(crate) definition: TableDefinition,
    pub(crate) layout: aeroflight_lake::Layout,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct View {
    pub(crate) schema_name: String,
    pub(crate) view_name: String,
    pub(crate) query: String,
    /// Where the query's short names resolve. No catalog means the view's own, whatever it is called.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) default_catalog: Option<String>,
    pub(crate) default_schema: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) comment: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Function {
    pub(crate) schema_name: String,
    pub(crate) function_name: String,
    pub(crate) parameters: Vec<(String, SqlType)>,
    pub(crate) returns: SqlType,
    pub(crate) body: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) comment: Option<String>,
}

/// An object as the stored catalog and its exports hold it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) enum StoredObject {
    Table { definition: TableDefinition, storage: Storage },
    External(ExternalTable),
    View(View),
    Function(Function),
}

/// A stored object, ready for use.
#[derive(Debug, Clone)]
pub(crate) enum Object {
    Relation(Relation),
    Function(Arc<Function>),
}

impl Relation {
    /// Its schema and its own name.
    pub(crate) fn names(&self) -> (&str, &str) {
        match self {
            Self::Table(table) => (&table.name.schema, &table.name.name),
            Self::External(table) => (&table.definition.schema_name, &table.definition.table_name),
            Self::View(view) => (&view.schema_name, &view.view_name),
        }
    }

    pub(crate) fn full_name(&self, catalog: &str) -> FullName {
        let (schema, name) = self.names();
        FullName::new(catalog, schema, name)
    }

    pub(crate) fn comment(&self) -> Option<&str> {
        match self {
            Self::Table(table) => table.spec.definition.comment.as_deref(),
            Self::External(table) => table.definition.comment.as_deref(),
            Self::View(view) => view.comment.as_deref(),
        }
    }
}

impl StoredObject {
    pub(crate) fn open(self, settings: &CatalogSettings, namespace: &str) -> Result<Object> {
        Ok(match self {
            Self::Table { definition, storage } => {
                let spec = TableSpec {
                    namespace: namespace.to_owned(),
                    origin: Origin::Stored(storage),
                    definition,
                };
                Object::Relation(Relation::Table(Table::new(settings, spec)?))
            }
            Self::External(table) => Object::Relation(Relation::External(Arc::new(table))),
            Self::View(view) => Object::Relation(Relation::View(Arc::new(view))),
            Self::Function(function) => Object::Function(Arc::new(function)),
        })
    }
}

impl Object {
    pub(crate) fn stored(&self) -> StoredObject {
        match self {
            Self::Relation(Relation::Table(table)) => StoredObject::Table {
                definition: table.spec.definition.clone(),
                storage: table.storage().cloned().unwrap_or_default(),
            },
            Self::Relation(Relation::External(table)) => {
                StoredObject::External(ExternalTable::clone(table))
            }
            Self::Relation(Relation::View(view)) => StoredObject::View(View::clone(view)),
            Self::Function(function) => StoredObject::Function(Function::clone(function)),
        }
    }
}

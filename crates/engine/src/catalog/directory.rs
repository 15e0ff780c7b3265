//! The contents of one namespace's stored catalog, in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::objects::{Function, Object, Relation, StoredObject};
use super::table::Table;
use crate::CatalogSettings;
use crate::error::Result;
use crate::names::same_ignoring_case;

/// Sets whose names begin with this belong to the gateway, and are never tables by inference.
pub(crate) const RESERVED_PREFIX: &str = "__aeroflight";

/// The schemas, objects and sets that SQL has created in a namespace.
#[derive(Debug, Clone, Default)]
pub(crate) struct Directory {
    pub(crate) namespace: String,
    /// Gateway schemas. The namespace's own is not among them.
    pub(crate) schemas: BTreeSet<String>,
    /// By the id of the record that holds each. An id is never reused.
    pub(crate) objects: BTreeMap<String, Object>,
    pub(crate) sets: BTreeMap<String, Claim>,
}

/// What a set that the gateway created is being used for. Times are Unix milliseconds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", tag = "state", deny_unknown_fields)]
pub(crate) enum Claim {
    /// Being filled, and not yet a table.
    Staging {
        lease: String,
        renewed: i64,
    },
    Live {
        lease: String,
    },
    /// Replaced. Its records stay a while for the queries that are reading them.
    Retired {
        lease: String,
        table: String,
        since: i64,
    },
    Emptying {
        since: i64,
    },
    Free,
}

impl Directory {
    pub(crate) fn relations(&self) -> impl Iterator<Item = &Relation> {
        self.objects.values().filter_map(|object| match object {
            Object::Relation(relation) => Some(relation),
            Object::Function(_) => None,
        })
    }

    pub(crate) fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.relations().filter_map(|relation| match relation {
            Relation::Table(table) => Some(table),
            _ => None,
        })
    }

    pub(crate) fn functions(&self) -> impl Iterator<Item = &Arc<Function>> {
        self.objects.values().filter_map(|object| match object {
            Object::Function(function) => Some(function),
            Object::Relation(_) => None,
        })
    }

    pub(crate) fn insert(
        &mut self,
        settings: &CatalogSettings,
        object: StoredObject,
    ) -> Result<()> {
        self.objects.insert(new_id(), object.open(settings, &self.namespace)?);
        Ok(())
    }

    pub(crate) fn remove_relation(&mut self, schema: &str, name: &str) -> Option<Relation> {
        let is_named = |_: &String, object: &mut Object| matches!(object, Object::Relation(relation) if relation.names() == (schema, name));
        match self.objects.extract_if(.., is_named).next()? {
            (_, Object::Relation(relation)) => Some(relation),
            (_, Object::Function(_)) => None,
        }
    }

    /// Returns whether there was such a function.
    pub(crate) fn remove_function(&mut self, schema: &str, name: &str) -> bool {
        let before = self.objects.len();
        self.objects.retain(|_, object| match object {
            Object::Function(function) => {
                function.schema_name != schema || !same_ignoring_case(&function.function_name, name)
            }
            Object::Relation(_) => true,
        });
        self.objects.len() < before
    }
}

pub(crate) fn new_id() -> String {
    format!("{:016x}", rand::random::<u64>())
}

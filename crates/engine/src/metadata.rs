//! Catalogs, schemas, tables and columns, as drivers ask for them.

use std::sync::Arc;

use aerospike_arrow::Source;
use arrow::datatypes::{DataType, Schema, SchemaRef};
use itertools::Itertools;

use crate::catalog::connection::Freshness;
use crate::catalog::inference::{Collections, infer};
use crate::catalog::objects::Relation;
use crate::catalog::{Catalog, Entry, EntryKind};
use crate::error::{Result, bail, error};
use crate::resolver::Reading;
use crate::run::{Place, Run};
use crate::statement::Name;
use crate::{Engine, ErrorKind, Right, Session, names, wire};

/// Tells a federating engine which column has the equality of digests, whatever it is named.
const KEY_MARKER: &str = "aeroflight:key";

#[derive(Debug, Clone, PartialEq)]
pub struct TableEntry {
    pub name: String,
    pub kind: TableKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TableKind {
    Table,
    View,
}

/// A table's columns in their wire types, with Flight SQL's column metadata.
#[derive(Debug, Clone)]
pub struct TableInfo {
    /// The columns of `*`.
    pub schema: SchemaRef,
    /// The columns that can only be selected by name.
    pub hidden: SchemaRef,
    pub primary_key: Option<String>,
    pub comment: Option<String>,
}

/// A column of a table or a view.
#[derive(Debug)]
pub(crate) struct ColumnInfo {
    pub(crate) name: String,
    pub(crate) data_type: DataType,
    pub(crate) hidden: bool,
    pub(crate) is_record_key: bool,
    pub(crate) comment: Option<String>,
}

impl ColumnInfo {
    fn plain(name: &str, data_type: &DataType) -> Self {
        Self {
            name: name.to_owned(),
            data_type: data_type.clone(),
            hidden: false,
            is_record_key: false,
            comment: None,
        }
    }
}

impl Entry {
    pub(crate) fn table_kind(&self) -> TableKind {
        match self.kind {
            EntryKind::Defined(Relation::View(_)) => TableKind::View,
            _ => TableKind::Table,
        }
    }
}

impl Run {
    pub(crate) async fn columns(
        &self,
        place: &Place,
        relation: &Relation,
    ) -> Result<Vec<ColumnInfo>> {
        Ok(match relation {
            Relation::Table(table) => {
                let selectable =
                    table.columns.iter().filter(|each| each.column.source != Source::LastUpdate);
                let info = selectable.map(|each| ColumnInfo {
                    name: each.column.name.clone(),
                    data_type: each.column.data_type.clone(),
                    hidden: each.hidden,
                    is_record_key: each.column.source == Source::Key,
                    comment: each.comment.clone(),
                });
                info.collect()
            }
            Relation::External(table) => {
                let columns = table.definition.columns.iter();
                columns
                    .map(|column| ColumnInfo {
                        comment: column.comment.clone(),
                        ..ColumnInfo::plain(&column.name, &column.sql_type.0)
                    })
                    .collect()
            }
            Relation::View(view) => {
                let run =
                    Self { sql: view.query.as_str().into(), parameters: None, ..self.clone() };
                let bound = run
                    .bind(&*run.view_query(view, place.catalog.name()).await?, Reading::default())
                    .await?;
                let columns = std::iter::zip(&bound.names, bound.types());
                columns.map(|(name, data_type)| ColumnInfo::plain(name, data_type)).collect()
            }
        })
    }

    /// A relation whose definition the user may see, which either right allows.
    pub(crate) async fn visible_relation(&self, name: &Name) -> Result<(Place, Relation)> {
        match self.relation(name, Right::Read).await {
            Err(denied) if denied.kind() == ErrorKind::PermissionDenied => {
                self.relation(name, Right::Write).await.or(Err(denied))
            }
            other => other,
        }
    }
}

impl Engine {
    fn metadata(&self, session: &Session) -> Run {
        Run::new(&self.shared, session, "")
    }

    /// The catalogs that the user may see. The first is the default.
    pub fn catalogs(&self, session: &Session) -> Vec<String> {
        self.metadata(session).catalogs().map(Catalog::name).map(str::to_owned).collect()
    }

    pub async fn schemas(&self, session: &Session, catalog: &str) -> Result<Vec<String>> {
        let run = self.metadata(session);
        run.schemas(&run.catalog(Some(catalog))?.open(session).await?).await
    }

    /// Samples no set.
    pub async fn tables(
        &self,
        session: &Session,
        catalog: &str,
        schema: &str,
    ) -> Result<Vec<TableEntry>> {
        let run = self.metadata(session);
        let entries =
            run.listed(&run.place(&[catalog.to_owned(), schema.to_owned()]).await?).await?;
        Ok(entries
            .into_iter()
            .map(|entry| TableEntry { kind: entry.table_kind(), name: entry.name })
            .collect())
    }

    pub async fn table(
        &self,
        session: &Session,
        catalog: &str,
        schema: &str,
        table: &str,
    ) -> Result<TableInfo> {
        let run = self.metadata(session);
        let name = Name([catalog, schema, table].map(str::to_owned).into());
        let (place, relation) = run.visible_relation(&name).await?;
        let name = relation.full_name(place.catalog.name());
        let columns = run.columns(&place, &relation).await?;
        let schema_of = |hidden: bool| {
            let fields = columns.iter().filter(|column| column.hidden == hidden).map(|column| {
                let origin = [
                    ("CATALOG_NAME", &name.catalog),
                    ("DB_SCHEMA_NAME", &name.schema),
                    ("TABLE_NAME", &name.name),
                ];
                let more = origin
                    .into_iter()
                    .chain(column.comment.as_ref().map(|comment| ("REMARKS", comment)));
                let mut field = wire::field(
                    &column.name,
                    &column.data_type,
                    more.map(|(key, value)| (key, value.clone())),
                );
                if column.is_record_key {
                    field.metadata_mut().insert(KEY_MARKER.to_owned(), "true".to_owned());
                }
                field
            });
            Arc::new(Schema::new(fields.collect_vec()))
        };
        let primary_key = match &relation {
            Relation::Table(table) => {
                let shown_key = Some(table.key)
                    .filter(|&key| table.key_type_known && !table.columns[key].hidden);
                table.primary_key.or(shown_key).map(|key| table.column(key).name.clone())
            }
            _ => None,
        };
        Ok(TableInfo {
            schema: schema_of(false),
            hidden: schema_of(true),
            primary_key,
            comment: relation.comment().map(str::to_owned),
        })
    }

    /// A definition of a set in JSON, made from a sample.
    pub async fn infer(
        &self,
        catalog: Option<&str>,
        namespace: &str,
        set: &str,
        nested: bool,
    ) -> Result<String> {
        let run = self.metadata(&Session::default());
        let place =
            run.place(&[run.catalog(catalog)?.name().to_owned(), namespace.to_owned()]).await?;
        let (catalog, namespace) = (&place.catalog, &place.schema.namespace);
        let sets = catalog.connection.sets(namespace, Freshness::Current).await?;
        let known = || {
            sets.iter()
                .map(|set| set.name.as_str())
                .chain([catalog.settings.default_set_name.as_str()])
        };
        let Some(set) = names::resolve(set, known(), |name| name)? else {
            bail!(
                NotFound,
                "namespace {namespace} has no set {set}.{}",
                names::suggestion(set, known())
            );
        };
        let sample = catalog.connection.sample(&catalog.set_name(namespace, set)).await?;
        if sample.records == 0 {
            bail!(
                FailedPrecondition,
                "the set {namespace}.{set} has no records to infer its columns from"
            );
        }
        let collections = if nested { Collections::Nested } else { Collections::Json };
        let definition = infer(&catalog.settings, namespace, set, &sample, collections);
        serde_json::to_string_pretty(&definition).map_err(|cause| error!(Internal, "{cause}"))
    }
}

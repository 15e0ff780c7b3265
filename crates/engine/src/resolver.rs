//! Gives the SQL planner the tables, views and functions that a query names.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use aeroflight_sql::{BoxError, SqlFunction};
use aerospike_arrow::{Digest, RateLimit, SetName};
use arrow::datatypes::DataType;
use async_trait::async_trait;
use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::datasource::provider_as_source;
use datafusion::sql::sqlparser::ast::Ident;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::catalog::OpenCatalog;
use crate::catalog::connection::Freshness;
use crate::catalog::objects::{ExternalTable, Function, Relation, View};
use crate::catalog::table::{Table, TableSpec};
use crate::error::Result;
use crate::lineage::key_equality::ComparedTypes;
use crate::memory::batch_bytes;
use crate::names::{self, FullName};
use crate::part::Share;
use crate::run::{Place, Run};
use crate::statement::Name;
use crate::table::{ScanOptions, SetTable};
use crate::{Right, listing};

/// The name by which a lowered statement reads [`Reading::input`]. No user can type a NUL.
pub(crate) const INPUT: &str = "\0input";

/// How a statement reads its tables.
#[derive(Debug, Clone, Default)]
pub(crate) struct Reading {
    pub(crate) pins: Vec<Pin>,
    pub(crate) share: Share,
    /// Plans by the cluster's state now, not by what was cached a moment ago.
    pub(crate) is_current: bool,
    /// What is read is stored somewhere, so no bin may be left behind.
    pub(crate) is_copy: bool,
    /// Rows that came with the statement.
    pub(crate) input: Option<Arc<dyn TableProvider>>,
    /// Limits the reads of a set to these records.
    pub(crate) only: Option<(SetName, Arc<[Digest]>)>,
    /// A function that is being created, and is not stored yet.
    pub(crate) draft: Option<(Place, Arc<Function>)>,
}

/// What a name meant when a query was planned. Replicas infer apart, so tickets carry these.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Pin {
    typed: Vec<String>,
    catalog: String,
    meaning: Meaning,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
enum Meaning {
    Table(TableSpec),
    External(ExternalTable),
    View(View),
}

/// What one attempt at planning has looked up.
#[derive(Debug, Default)]
pub(crate) struct Resolved {
    relations: HashMap<Vec<String>, (OpenCatalog, Relation)>,
    /// The relations as the catalog has them, before a key is given a type.
    found: Vec<(Name, FullName, Relation)>,
    /// One for each use of a set.
    pub(crate) scans: Vec<SetTable>,
    /// It also used a stored function or a system table, which each read looks up for itself.
    pub(crate) has_unpinned: bool,
}

impl Resolved {
    /// The tables and views that the query reads.
    pub(crate) fn names(&self) -> impl Iterator<Item = FullName> {
        self.relations.values().map(|(catalog, relation)| relation.full_name(catalog.name()))
    }

    /// Whether each name still means the same, and the user may still read it.
    pub(crate) async fn is_current(&self, run: &Run) -> bool {
        for (typed, name, relation) in &self.found {
            let is_same = |(place, now): (Place, Relation)| {
                now == *relation && now.full_name(place.catalog.name()) == *name
            };
            if !run.relation(typed, Right::Read).await.is_ok_and(is_same) {
                return false;
            }
        }
        true
    }

    pub(crate) fn pins(&self) -> Vec<Pin> {
        let pin = |(typed, (catalog, relation)): (&Vec<String>, &(OpenCatalog, Relation))| Pin {
            typed: typed.clone(),
            catalog: catalog.name().to_owned(),
            meaning: match relation {
                Relation::Table(table) => Meaning::Table(table.spec.clone()),
                Relation::External(table) => Meaning::External(ExternalTable::clone(table)),
                Relation::View(view) => Meaning::View(View::clone(view)),
            },
        };
        self.relations.iter().map(pin).collect()
    }
}

#[derive(Debug)]
pub(crate) struct Resolver<'a> {
    run: &'a Run,
    reading: &'a Reading,
    /// Types for keys that have none. Until they are known, such keys are given the NULL type.
    key_types: Option<&'a ComparedTypes>,
    mentions_key: AtomicBool,
    resolved: Mutex<Resolved>,
}

impl<'a> Resolver<'a> {
    pub(crate) fn new(
        run: &'a Run,
        reading: &'a Reading,
        key_types: Option<&'a ComparedTypes>,
    ) -> Self {
        let resolver = Self {
            run,
            reading,
            key_types,
            mentions_key: AtomicBool::new(false),
            resolved: Mutex::default(),
        };
        resolver.note_keys_in(&run.sql);
        resolver
    }

    /// What was looked up, and whether a key column may take part in the statement.
    pub(crate) fn finish(self) -> (Resolved, bool) {
        (self.resolved.into_inner(), self.mentions_key.into_inner())
    }

    fn note_keys_in(&self, sql: &str) {
        let sql = sql.to_lowercase();
        let is_mentioned = self
            .run
            .engine
            .catalogs
            .iter()
            .any(|catalog| sql.contains(&catalog.settings.key_name.to_lowercase()));
        self.mentions_key.fetch_or(is_mentioned, Ordering::Relaxed);
    }

    async fn find(&self, name: &Name) -> Result<(OpenCatalog, Relation)> {
        if let Some(known) = self.resolved.lock().relations.get(&name.0) {
            return Ok(known.clone());
        }
        let (catalog, mut relation) = match self.reading.pins.iter().find(|pin| pin.typed == name.0)
        {
            Some(pin) => self.unpin(pin).await?,
            None => self
                .run
                .relation(name, Right::Read)
                .await
                .map(|(place, relation)| (place.catalog, relation))?,
        };
        let found = (name.clone(), relation.full_name(catalog.name()), relation.clone());
        self.resolved.lock().found.push(found);
        if let Relation::Table(table) = &mut relation
            && !table.key_type_known
            && let Some(key_type) = self.key_types.and_then(|types| types.get(&table.name))
        {
            *table = table.with_key_type(&catalog.settings, key_type.clone())?;
        }
        self.resolved.lock().relations.insert(name.0.clone(), (catalog.clone(), relation.clone()));
        Ok((catalog, relation))
    }

    async fn unpin(&self, pin: &Pin) -> Result<(OpenCatalog, Relation)> {
        let catalog = self.run.catalog(Some(&pin.catalog))?.open(&self.run.session).await?;
        let relation = match pin.meaning.clone() {
            Meaning::Table(spec) => Relation::Table(Table::new(&catalog.settings, spec)?),
            Meaning::External(table) => Relation::External(Arc::new(table)),
            Meaning::View(view) => Relation::View(Arc::new(view)),
        };
        self.run.require(Right::Read, &relation.full_name(catalog.name()))?;
        Ok((catalog, relation))
    }

    async fn scan(&self, catalog: OpenCatalog, table: Arc<Table>) -> Result<SetTable> {
        let Reading { share, is_current, is_copy, only, .. } = self.reading;
        let options = ScanOptions {
            partitions: share.partitions(),
            pushdown: !self.run.session.pushdown_off,
            forced_index: self.run.session.index.clone(),
            started: self.run.started.into(),
            rate_limit: self.run.rate_limit(&catalog, share.count).await?,
            freshness: if *is_current { Freshness::Current } else { Freshness::Recent },
            max_batch_bytes: batch_bytes(&self.run.engine.state),
            copies_all_bins: *is_copy,
        };
        self.mentions_key.fetch_or(!table.columns[table.key].hidden, Ordering::Relaxed);
        let mut scan = SetTable::new(catalog, table, options);
        scan.only = only
            .as_ref()
            .filter(|(set, _)| *set == scan.table.set)
            .map(|(_, digests)| Arc::clone(digests));
        if !scan.table.key_type_known
            && self.key_types.is_none()
            && self.mentions_key.load(Ordering::Relaxed)
        {
            let mut columns = scan.columns().to_vec();
            columns[scan.table.key].data_type = DataType::Null;
            scan = scan.with_columns(columns);
        }
        self.resolved.lock().scans.push(scan.clone());
        Ok(scan)
    }

    async fn planner_relation(&self, name: &Name) -> Result<aeroflight_sql::Relation> {
        let computed = |name: TableReference, provider| aeroflight_sql::Relation::Table {
            name,
            source: provider_as_source(provider),
            hidden: Vec::new(),
        };
        if let Some(input) = self.reading.input.as_ref().filter(|_| name.0 == [INPUT]) {
            return Ok(computed(TableReference::bare(INPUT), Arc::clone(input)));
        }
        if let Some((name, provider)) = listing::system_table(self.run, name).await? {
            self.resolved.lock().has_unpinned = true;
            return Ok(computed(name.reference(), provider));
        }
        let (catalog, relation) = self.find(name).await?;
        let name = relation.full_name(catalog.name());
        Ok(match relation {
            Relation::Table(table) => {
                let hidden = table
                    .columns
                    .iter()
                    .filter(|each| each.hidden)
                    .map(|each| each.column.name.clone())
                    .collect();
                aeroflight_sql::Relation::Table {
                    name: name.reference(),
                    source: self.scan(catalog, table).await?.into_source(),
                    hidden,
                }
            }
            Relation::External(table) => computed(
                name.reference(),
                self.run.engine.lake.table(&table.layout, table.schema())?,
            ),
            Relation::View(view) => {
                self.note_keys_in(&view.query);
                aeroflight_sql::Relation::View {
                    name: name.reference(),
                    query: self.run.view_query(&view, catalog.name()).await?,
                }
            }
        })
    }
}

/// How long the parts of a query go on sharing one rate limit.
pub(crate) const RATE_LIMIT_LIFETIME: Duration = Duration::from_secs(60 * 60);

#[async_trait]
impl aeroflight_sql::Resolver for Resolver<'_> {
    async fn relation(&self, name: &[Ident]) -> Result<aeroflight_sql::Relation, BoxError> {
        Ok(self.planner_relation(&typed(name)).await?)
    }

    async fn function(&self, name: &[Ident]) -> Result<Option<SqlFunction>, BoxError> {
        let name = typed(name);
        let is_draft = |(place, draft): &(Place, Arc<Function>)| {
            let own = [place.catalog.name(), &place.schema.name, &draft.function_name];
            std::iter::zip(own.iter().rev(), name.0.iter().rev())
                .all(|(own, typed)| names::same_ignoring_case(own, typed))
        };
        let found = match self.reading.draft.clone().filter(is_draft) {
            None => self.run.function(&name).await?,
            draft => draft,
        };
        let Some((place, function)) = found else {
            return Ok(None);
        };
        self.note_keys_in(&function.body);
        self.resolved.lock().has_unpinned = true;
        Ok(Some(self.run.planner_function(&place, &function).await?))
    }
}

fn typed(name: &[Ident]) -> Name {
    Name(name.iter().map(|part| part.value.clone()).collect())
}

impl Run {
    /// One limit for all of a query's scans in this gateway. Replicas that serve its parts divide it.
    pub(crate) async fn rate_limit(
        &self,
        catalog: &OpenCatalog,
        parts: u16,
    ) -> Result<Option<RateLimit>> {
        let rate = catalog.settings.records_per_second;
        if rate == 0 {
            return Ok(None);
        }
        let engine = &self.engine;
        let sharing = engine.settings.replicas.clamp(1, parts.max(1).into()) as u32;
        let key = (self.id.clone(), catalog.name().to_owned());
        let limit = async { Ok(RateLimit::new((rate / sharing).max(1))) };
        engine.rate_limits.get(key, RATE_LIMIT_LIFETIME, limit).await.map(Some)
    }
}

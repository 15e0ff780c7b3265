//! Hands out the sets of tables that SQL creates, and takes them back.
//!
//! A namespace never frees a set name, so emptied sets are used again. A lease tells one use of a
//! set from the next, and every reader and writer checks that its own still stands.

use std::time::Duration;

use aerospike_arrow::IndexInfo;
use chrono::Utc;
use itertools::Itertools;

use super::connection::Freshness;
use super::directory::{Claim, Directory, RESERVED_PREFIX, new_id};
use super::table::{MAX_SET_NAME_BYTES, Table};
use super::{OpenCatalog, SchemaName};
use crate::error::{Result, bail};

pub(crate) const RENEWAL_INTERVAL: Duration = Duration::from_secs(30);
/// How long a replaced table's records stay for the queries that are reading them.
const RETIREMENT_MILLIS: i64 = 60_000;
/// A claim that has shown no life for this long belongs to a gateway that died.
const ABANDONMENT_MILLIS: i64 = 300_000;
/// A truncation spares the records of its own millisecond.
const TRUNCATION_MARGIN: Duration = Duration::from_millis(3);

/// One use of a set that the gateway created.
#[derive(Debug, Clone)]
pub(crate) struct Lease {
    pub(crate) namespace: String,
    pub(crate) set: String,
    pub(crate) id: String,
}

impl Lease {
    pub(crate) fn of(table: &Table) -> Option<Self> {
        let id = table.lease()?.to_owned();
        Some(Self {
            namespace: table.set.namespace.clone(),
            set: table.digest_set().to_owned(),
            id,
        })
    }
}

impl Claim {
    fn lease(&self) -> Option<&str> {
        match self {
            Self::Staging { lease, .. } | Self::Live { lease } | Self::Retired { lease, .. } => {
                Some(lease)
            }
            Self::Emptying { .. } | Self::Free => None,
        }
    }
}

impl Directory {
    /// Makes a filled set the one that its table is read from.
    pub(crate) fn publish(&mut self, lease: &Lease) -> Result<()> {
        match self.sets.get_mut(&lease.set) {
            Some(claim) if claim.lease() == Some(&lease.id) => {
                *claim = Claim::Live { lease: lease.id.clone() }
            }
            _ => bail!(
                Aborted,
                "the load was idle for so long that its set was taken back; run it again"
            ),
        }
        Ok(())
    }

    /// Gives up an emptied set to someone else's records. False if the gateway is using the set.
    pub(crate) fn disown(&mut self, set: &str) -> bool {
        self.sets.retain(|name, claim| name != set || *claim != Claim::Free);
        !self.sets.contains_key(set)
    }

    /// Marks the set of a replaced or dropped table for emptying, if the gateway created it.
    pub(crate) fn retire(&mut self, table: &Table) {
        if let Some(lease) = table.lease() {
            let claim = Claim::Retired {
                lease: lease.to_owned(),
                table: owner(&table.name.schema, &table.name.name),
                since: now(),
            };
            self.sets.insert(table.digest_set().to_owned(), claim);
        }
    }
}

impl OpenCatalog {
    /// Fails if the set's records may no longer be the table's.
    pub(crate) async fn check_readable(&self, table: &Table) -> Result<()> {
        self.check_lease(table, |_| true).await
    }

    /// Fails if what is written now would not be the table's.
    pub(crate) async fn check_writable(&self, table: &Table) -> Result<()> {
        self.check_lease(table, |claim| !matches!(claim, Claim::Retired { .. })).await
    }

    async fn check_lease(&self, table: &Table, is_usable: impl Fn(&Claim) -> bool) -> Result<()> {
        let Some(lease) = table.lease() else {
            return Ok(());
        };
        let directory = self.store.directory(&table.set.namespace, Freshness::Current).await?;
        match directory.sets.get(table.digest_set()) {
            Some(claim) if claim.lease() == Some(lease) && is_usable(claim) => Ok(()),
            _ => bail!(
                Aborted,
                "table {} was replaced or dropped while this statement ran; run it again",
                table.name
            ),
        }
    }

    /// Claims the `required` set, or else the one named after the table, or else one of the gateway's.
    pub(crate) async fn lease_set(
        &self,
        schema: &SchemaName,
        table: &str,
        required: Option<&str>,
    ) -> Result<Lease> {
        let namespace = &schema.namespace;
        let owner = owner(&schema.name, table);
        let own = required.unwrap_or(if schema.name == *namespace { table } else { &owner });
        self.reclaim_older_copies(namespace, &owner).await?;
        let existing = self.connection.cluster.sets_of_every_node(namespace).await?;
        let exists = |set: &str| existing.iter().any(|each| each.name == set);
        // Someone else may have written to it since it was emptied.
        let may_have_own = is_set_name(own)
            && own != self.settings.default_set_name
            && (!exists(own) || self.is_empty(namespace, own).await?);
        let (files, id) = (self.files.tables(), new_id());
        let claim = |directory: &mut Directory| {
            let is_unused = |set: &String| {
                let mut tables = directory.tables().chain(files.values());
                directory.sets.get(set).map_or_else(|| !exists(set), |claim| *claim == Claim::Free)
                    && !tables
                        .any(|table| table.set.namespace == *namespace && table.digest_set() == set)
            };
            let pooled = (1_u32..)
                .map(|number| format!("{RESERVED_PREFIX}_{number}"))
                .take_while(|_| required.is_none());
            let Some(set) =
                may_have_own.then(|| own.to_owned()).into_iter().chain(pooled).find(is_unused)
            else {
                bail!(
                    AlreadyExists,
                    "the set {own} is in use, or its name has characters other than letters, digits and _-.$; choose another"
                );
            };
            directory
                .sets
                .insert(set.clone(), Claim::Staging { lease: id.clone(), renewed: now() });
            Ok(set)
        };
        let set = self.store.change(namespace, claim).await?;
        Ok(Lease { namespace: namespace.clone(), set, id })
    }

    /// Shows that the set is still being filled.
    pub(crate) async fn renew(&self, lease: &Lease) -> Result<()> {
        let renew = |directory: &mut Directory| {
            if let Some(Claim::Staging { lease: id, renewed }) = directory.sets.get_mut(&lease.set)
                && *id == lease.id
            {
                *renewed = now();
            }
            Ok(())
        };
        self.store.change(&lease.namespace, renew).await
    }

    /// Deletes the records of a set that is not, or no longer, a table's.
    pub(crate) async fn release(&self, lease: &Lease) -> Result<()> {
        let is_ours = |claim: &Claim| {
            claim.lease() == Some(&lease.id) && !matches!(claim, Claim::Live { .. })
        };
        self.empty(&lease.namespace, &lease.set, is_ours).await
    }

    /// Empties the sets whose time is up.
    pub(crate) async fn collect_garbage(&self, namespace: &str) -> Result<()> {
        let is_due = |claim: &Claim| match claim {
            Claim::Retired { since, .. } => now() - since > RETIREMENT_MILLIS,
            Claim::Staging { renewed: since, .. } | Claim::Emptying { since } => {
                now() - since > ABANDONMENT_MILLIS
            }
            Claim::Live { .. } | Claim::Free => false,
        };
        let directory = self.store.directory(namespace, Freshness::Recent).await?;
        for (set, _) in directory.sets.iter().filter(|(_, claim)| is_due(claim)) {
            self.empty(namespace, set, is_due).await?;
        }
        Ok(())
    }

    /// Keeps only a table's latest retired copy, so that quick reloads take three sets at most.
    async fn reclaim_older_copies(&self, namespace: &str, owner: &str) -> Result<()> {
        let directory = self.store.directory(namespace, Freshness::Current).await?;
        let copies = directory.sets.iter().filter_map(|(set, claim)| match claim {
            Claim::Retired { table, since, .. } if table == owner => Some((since, set, claim)),
            _ => None,
        });
        for (_, set, older) in copies.sorted_by_key(|(since, ..)| -**since).skip(1).collect_vec() {
            self.empty(namespace, set, |claim| claim == older).await?;
        }
        Ok(())
    }

    async fn empty(
        &self,
        namespace: &str,
        set: &str,
        may_empty: impl Fn(&Claim) -> bool,
    ) -> Result<()> {
        let emptying = Claim::Emptying { since: now() };
        let advance = |directory: &mut Directory, from: &dyn Fn(&Claim) -> bool, to: &Claim| {
            Ok(directory
                .sets
                .get_mut(set)
                .filter(|claim| from(claim))
                .map(|claim| *claim = to.clone())
                .is_some())
        };
        if self
            .store
            .change(namespace, |directory| advance(directory, &may_empty, &emptying))
            .await?
        {
            self.truncate(namespace, set).await?;
            for index in self.indexes_on(namespace, set).await? {
                self.connection.cluster.drop_index(namespace, &index.name).await?;
            }
            self.store
                .change(namespace, |directory| {
                    advance(directory, &|claim| *claim == emptying, &Claim::Free)
                })
                .await?;
        }
        Ok(())
    }

    pub(crate) async fn indexes_on(&self, namespace: &str, set: &str) -> Result<Vec<IndexInfo>> {
        let indexes = self.connection.indexes(namespace, Freshness::Current).await?;
        Ok(indexes.iter().filter(|index| index.set.as_deref() == Some(set)).cloned().collect())
    }

    /// Deletes every record that was written to the set before this call, and none written after.
    pub(crate) async fn truncate(&self, namespace: &str, set: &str) -> Result<()> {
        tokio::time::sleep(TRUNCATION_MARGIN).await;
        self.connection.cluster.truncate_set(namespace, set).await?;
        tokio::time::sleep(TRUNCATION_MARGIN).await;
        self.connection.forget_sample(&self.set_name(namespace, set));
        Ok(())
    }
}

fn owner(schema: &str, table: &str) -> String {
    format!("{schema}.{table}")
}

/// Whether the name is safe in info commands, which truncation and indexes need.
fn is_set_name(name: &str) -> bool {
    name.len() <= MAX_SET_NAME_BYTES
        && !name.starts_with(RESERVED_PREFIX)
        && name.chars().all(|c| c.is_alphanumeric() || "_-.$".contains(c))
}

fn now() -> i64 {
    Utc::now().timestamp_millis()
}

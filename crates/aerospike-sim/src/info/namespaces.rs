//! The info commands that describe and change namespaces and sets.

use std::fmt::Write;

use parking_lot::RwLock;

use super::{Answer, Request, bad_parameter, ok};
use crate::config::Namespace;
use crate::store::{MAX_NAME_BYTES, Store};
use crate::stored::Time;

impl Request<'_> {
    pub(super) fn namespace(&self) -> String {
        let Ok(store) = self.cluster.store(self.arguments).map(RwLock::read) else {
            return "type=unknown".to_owned();
        };
        let topology = self.topology();
        let (nodes, copies) = (topology.live.len(), topology.copies());
        let share = |total| topology.share(self.node.number, total);
        let masters = share(store.records.len());
        let replicas = share(store.records.len() * copies.saturating_sub(1));
        let bytes = share(store.sets.values().map(|set| set.bytes).sum::<usize>() * copies);
        format!(
            "ns_cluster_size={nodes};effective_replication_factor={copies};objects={};master_objects={masters};\
             prole_objects={replicas};stop_writes=false;data_used_bytes={bytes};migrate_tx_partitions_remaining=0;\
             migrate_rx_partitions_remaining=0;{}",
            masters + replicas,
            self.settings(&store.settings),
        )
    }

    fn settings(&self, namespace: &Namespace) -> String {
        format!(
            "allow-ttl-without-nsup=false;default-ttl={};max-record-size=1048576;nsup-period={};replication-factor={};\
             single-query-threads=4;strong-consistency=false;storage-engine={}",
            namespace.default_ttl,
            if namespace.nsup { 120 } else { 0 },
            self.cluster.config.replication_factor,
            if namespace.in_memory { "memory" } else { "device" },
        )
    }

    /// Counts include replicas, and expired records, which are never reaped here.
    pub(super) fn sets(&self) -> String {
        let (only_namespace, only_set) =
            self.arguments.split_once('/').unwrap_or((self.arguments, ""));
        if !only_namespace.is_empty() && self.cluster.store(only_namespace).is_err() {
            return "ns_type=unknown".to_owned();
        }
        let topology = self.topology();
        let share = |total| topology.share(self.node.number, total * topology.copies());
        let mut answer = String::new();
        for store in self.stores_named(only_namespace) {
            let store = store.read();
            for (name, set) in store.sets.iter().filter(|(name, _)| !name.is_empty()) {
                if only_set.is_empty() {
                    let _ = write!(answer, "ns={}:set={name}:", store.settings.name);
                } else if only_set != &**name {
                    continue;
                }
                let _ = write!(
                    answer,
                    "objects={}:tombstones=0:data_used_bytes={}:truncate_lut={}:sindexes={}:index_populating=false:\
                     truncating=false:default-read-touch-ttl-pct=0:default-ttl=0:disable-eviction=false:\
                     enable-index={}:stop-writes-count=0:stop-writes-size=0;",
                    share(set.records.len()),
                    share(set.bytes),
                    set.truncated.0,
                    store.indexes.iter().filter(|index| index.definition.set == **name).count(),
                    set.index_enabled,
                );
            }
        }
        answer
    }

    /// One namespace, or all if the name is empty.
    pub(super) fn stores_named(&self, name: &str) -> impl Iterator<Item = &RwLock<Store>> {
        self.cluster
            .stores()
            .iter()
            .filter(move |store| name.is_empty() || store.read().settings.name == name)
    }

    pub(super) fn get_config(&self) -> Answer {
        match self.optional("context") {
            Some("namespace") => Ok(self.settings(&self.store()?.read().settings)),
            None | Some("service") => Ok(format!(
                "batch-max-requests=0;query-threads-limit={}",
                self.cluster.config.query_threads_limit
            )),
            Some(_) => Err(bad_parameter("invalid context")),
        }
    }

    /// The one setting that can change is a set's `enable-index`.
    pub(super) fn set_config(&self) -> Answer {
        let enabled = self
            .required("enable-index")?
            .parse()
            .map_err(|_| bad_parameter("bad 'enable-index'"))?;
        self.store()?
            .write()
            .set(self.required("set")?)
            .map_err(|_| bad_parameter("bad 'set'"))?
            .index_enabled = enabled;
        Ok(ok())
    }

    pub(super) fn truncate(&self, set: &str) -> Answer {
        let now = Time::now();
        let before =
            self.optional("lut").map_or(Ok(now), |nanos| nanos.parse().map(Time::from_unix_nanos));
        let before = before
            .ok()
            .filter(|before| *before <= now)
            .ok_or_else(|| bad_parameter("bad 'lut'"))?;
        if set.len() > MAX_NAME_BYTES {
            return Err(bad_parameter("'set' too long"));
        }
        if let Ok(store) = self.cluster.store(self.required("namespace")?) {
            store.write().truncate(set, before);
        }
        Ok(ok())
    }
}

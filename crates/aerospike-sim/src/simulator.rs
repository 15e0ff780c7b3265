//! The handle by which a program starts, loads and disturbs a simulated cluster.

use std::io;
use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;

use crate::bins::BinName;
use crate::cluster::Cluster;
use crate::code::{self, Code};
use crate::node::Node;
use crate::store::Store;
use crate::stored::{Stored, Time};
use crate::{Activity, Config, Injection, Record, info};

/// A running cluster, which stops when this is dropped.
///
/// Nodes are numbered from 0; a method panics if given the number of no node.
#[derive(Debug)]
pub struct Simulator {
    cluster: Arc<Cluster>,
}

/// A record that the server would have refused.
#[derive(Debug, thiserror::Error)]
#[error("cannot load into {namespace}.{set}: {reason}")]
pub struct LoadError {
    namespace: String,
    set: String,
    reason: &'static str,
}

impl Simulator {
    /// Starts the nodes on free loopback ports, on threads of their own.
    pub fn start(config: Config) -> io::Result<Self> {
        if config.nodes == 0 || config.replication_factor == 0 {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "a cluster needs at least one node and one copy",
            ));
        }
        let nodes = config.nodes;
        let simulator = Simulator { cluster: Arc::new(Cluster::new(config)?) };
        simulator.add_nodes(nodes)?;
        Ok(simulator)
    }

    /// The first node's address, as `host:port`.
    pub fn seeds(&self) -> String {
        self.node(0).clear_address.to_string()
    }

    /// The first node's TLS address, as `host:tls-name:port`.
    pub fn tls_seeds(&self) -> Option<String> {
        let address = self.node(0).tls_address;
        self.cluster
            .config
            .tls
            .as_ref()
            .map(|tls| format!("{}:{}:{}", address.ip(), tls.name, address.port()))
    }

    /// The clear-text address of every node, stopped ones included.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.cluster.nodes.read().iter().map(|node| node.clear_address).collect()
    }

    /// The numbers of the nodes that are not stopped.
    pub fn running(&self) -> Vec<usize> {
        self.cluster.topology().live.clone()
    }

    /// Writes records without the network, replacing any with the same key. An empty `set` is no set.
    pub fn load(
        &self,
        namespace: &str,
        set: &str,
        records: impl IntoIterator<Item = Record>,
    ) -> Result<(), LoadError> {
        let loaded = self.cluster.store(namespace).and_then(|store| {
            records.into_iter().try_for_each(|record| load_record(&mut store.write(), set, &record))
        });
        loaded.map_err(|code| LoadError {
            namespace: namespace.to_owned(),
            set: set.to_owned(),
            reason: match code {
                code::NAMESPACE => "there is no such namespace",
                code::BIN_NAME => "a bin name is over 15 bytes or holds a NUL",
                code::NOT_FOUND => "a record has no bins",
                code::RECORD_TOO_BIG => "a record is over 1 MiB",
                _ => "the namespace does not allow the set name or a time to live",
            },
        })
    }

    /// Answers an info command without the network or a login.
    pub fn info(&self, node: usize, command: &str) -> String {
        info::Request::new(&self.cluster, &self.node(node), command).answer()
    }

    /// Arms a fault.
    pub fn inject(&self, injection: Injection) {
        self.cluster.faults.add(injection);
    }

    /// Disarms every fault.
    pub fn clear_faults(&self) {
        self.cluster.faults.clear();
    }

    /// Closes a node's ports and connections. The others take over its partitions at once.
    pub fn stop(&self, node: usize) {
        self.node(node).stop().expect("a stopped node keeps its ports");
        self.cluster.change_topology(|topology| topology.set_live(node, false));
    }

    /// Brings a stopped node back, on the same ports and with the same partitions.
    pub fn restart(&self, node: usize) {
        self.cluster.change_topology(|topology| topology.set_live(node, true));
        self.restart_alone(node);
    }

    /// Brings a stopped node back as a cluster of one, which claims every partition and has no records.
    /// A real node can be so for some seconds. [`Self::restart`] lets it join the others.
    pub fn restart_alone(&self, node: usize) {
        self.node(node).start(&self.cluster).expect("a node can listen on its own ports");
    }

    /// Freezes a node. It keeps its partitions and its connections, but answers nothing.
    pub fn pause(&self, node: usize) {
        self.node(node).set_paused(true);
    }

    /// Ends a pause.
    pub fn resume(&self, node: usize) {
        self.node(node).set_paused(false);
    }

    /// Starts one more node, spreads the partitions anew, and returns the node's number.
    pub fn add_node(&self) -> usize {
        self.add_nodes(1).expect("a new node finds free ports")
    }

    /// Makes a node the master of some partitions.
    pub fn move_partitions(&self, partitions: Range<u16>, node: usize) {
        self.cluster.change_topology(|topology| topology.move_partitions(partitions, node));
    }

    /// Holds an index in the state of being built, in which queries are refused, or releases it.
    ///
    /// Panics if there is no such index.
    pub fn set_index_building(&self, namespace: &str, index: &str, building: bool) {
        let mut store = self.cluster.store(namespace).expect("the namespace exists").write();
        store
            .indexes
            .iter_mut()
            .find(|other| other.name == index)
            .expect("the index exists")
            .building = building;
    }

    /// Ends every session, so that clients must log in again, on open connections too.
    pub fn expire_sessions(&self) {
        if let Some(authority) = &self.cluster.authority {
            authority.expire_sessions();
        }
    }

    /// What the nodes have done so far.
    pub fn activity(&self) -> Activity {
        let active_queries = self.cluster.nodes.read().iter().map(|node| node.jobs.active()).sum();
        Activity { active_queries, ..*self.cluster.activity.lock() }
    }

    fn node(&self, number: usize) -> Arc<Node> {
        Arc::clone(&self.cluster.nodes.read()[number])
    }

    /// Returns the number of the first new node.
    fn add_nodes(&self, count: usize) -> io::Result<usize> {
        let mut nodes = self.cluster.nodes.write();
        let added = nodes.len()..nodes.len() + count;
        for number in added.clone() {
            nodes.push_mut(Arc::new(Node::new(number)?)).start(&self.cluster)?;
        }
        self.cluster.change_topology(|topology| topology.grow(added.clone()));
        Ok(added.start)
    }
}

impl Drop for Simulator {
    fn drop(&mut self) {
        let nodes = self.cluster.nodes.read().clone();
        for node in nodes {
            // All that can fail is keeping the ports, which are no longer wanted.
            let _ = node.stop();
        }
    }
}

fn load_record(store: &mut Store, set: &str, record: &Record) -> Result<(), Code> {
    let now = Time::now();
    let mut stored = Stored::new(record.digest(set), set);
    if let Some(old) = store.get(&stored.digest, now) {
        (stored.generation, stored.key) = (old.generation, old.key.clone());
    }
    if record.store_key {
        stored.key = Some(record.key_field());
    }
    for (text, value) in &record.bins {
        let name = BinName::new(text.as_bytes()).ok_or(code::BIN_NAME)?;
        stored.bins.put(name, text.as_bytes(), value.particle(), &value.to_bytes());
    }
    code::require(stored.bins.count() > 0, code::NOT_FOUND)?;
    store.advance(&mut stored, record.ttl, now)?;
    store.put(stored)
}

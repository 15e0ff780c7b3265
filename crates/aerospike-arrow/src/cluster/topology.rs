//! The nodes and partition maps of this moment, fetched again when the client sees a change.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::membership::{CLUSTER_KEY, division};
use super::node::Node;
use super::partition_map::PartitionMap;
use crate::Cluster;

/// Many requests fail together, and one fetch serves them all.
const FRESH_FOR: Duration = Duration::from_millis(50);
const INCOMPLETE_FOR: Duration = Duration::from_secs(2);

pub(super) struct Topology {
    pub(super) nodes: Vec<Arc<Node>>,
    pub(super) namespaces: HashMap<String, PartitionMap>,
    /// Whether every node answered.
    pub(super) complete: bool,
    /// Why no records may be read or written, if the nodes are not one cluster.
    pub(super) division: Option<String>,
    /// Nodes that still answer, although the client has dropped them because their peers did.
    departed: Vec<Arc<Node>>,
    stamps: Vec<Stamp>,
    fetched: Instant,
}

/// What the client's polling knew of a node: its partition generation, and whether it answers.
type Stamp = (isize, bool);

fn stamp(peer: &aerospike::Node) -> Stamp {
    (peer.partition_generation(), peer.failures() == 0)
}

/// A node that has missed its last poll would most likely cost a timeout, so it is asked only if all have.
fn is_worth_asking(node: &Node, all: &[Arc<Node>]) -> bool {
    node.peer.failures() == 0 || all.iter().all(|node| node.peer.failures() > 0)
}

impl Topology {
    pub(super) fn responsive(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.nodes.iter().filter(|node| is_worth_asking(node, &self.nodes))
    }

    fn describes(&self, peers: &[Arc<aerospike::Node>]) -> bool {
        let mut known = self.nodes.iter().zip(&self.stamps).zip(peers);
        (self.complete || self.fetched.elapsed() < INCOMPLETE_FOR)
            && (self.division.is_none() || self.fetched.elapsed() < FRESH_FOR)
            && self.nodes.len() == peers.len()
            && known
                .all(|((node, then), peer)| Arc::ptr_eq(&node.peer, peer) && *then == stamp(peer))
    }
}

#[derive(Default)]
pub(super) struct Tracker {
    current: Mutex<Option<Arc<Topology>>>,
    fetching: tokio::sync::Mutex<()>,
}

impl Cluster {
    /// The topology. `doubted` says that a request which followed the last one failed.
    pub(super) async fn topology(&self, doubted: bool) -> Arc<Topology> {
        let tracker = &self.0.tracker;
        let usable = || {
            tracker.current.lock().clone().filter(|topology| {
                topology.describes(&self.client().nodes())
                    && (!doubted || topology.fetched.elapsed() < FRESH_FOR)
            })
        };
        if let Some(topology) = usable() {
            return topology;
        }
        let _fetching = tracker.fetching.lock().await;
        if let Some(topology) = usable() {
            return topology;
        }
        let topology = Arc::new(self.fetch_topology().await);
        *tracker.current.lock() = Some(Arc::clone(&topology));
        topology
    }

    async fn fetch_topology(&self) -> Topology {
        let previous = self.0.tracker.current.lock().clone();
        let node = |peer: Arc<aerospike::Node>| {
            let mut known = previous.iter().flat_map(|topology| &topology.nodes);
            known.find(|node| Arc::ptr_eq(&node.peer, &peer)).cloned().unwrap_or_else(|| {
                let gates = self.0.limits.gates(peer.name());
                Arc::new(Node::new(peer, gates, Arc::clone(&self.0.dialer)))
            })
        };
        let nodes: Vec<_> = self.client().nodes().into_iter().map(node).collect();
        let stamps: Vec<_> = nodes.iter().map(|node| stamp(&node.peer)).collect();
        let known =
            previous.iter().flat_map(|topology| topology.nodes.iter().chain(&topology.departed));
        let dropped = known.filter(|old| nodes.iter().all(|node| node.name() != old.name()));
        let everyone: Vec<_> = nodes.iter().chain(dropped).collect();
        let asking = everyone.iter().map(|node| async {
            match is_worth_asking(node, &nodes) {
                true => Answer::of(node).await,
                false => None,
            }
        });
        let answers = futures::future::join_all(asking).await;
        let answered = || {
            everyone
                .iter()
                .zip(&answers)
                .filter_map(|(node, answer)| Some((*node, answer.as_ref()?)))
        };

        let numbered = (0..).zip(&answers[..nodes.len()]);
        let namespaces = PartitionMap::parse_all(
            numbered.filter_map(|(at, answer)| Some((at, answer.as_ref()?.replicas.as_str()))),
        );
        let keys: Vec<_> =
            answered().map(|(node, answer)| (&**node, answer.key.as_str())).collect();
        let division =
            division(&keys).filter(|_| namespaces.values().any(|map| !map.is_consistent));
        for (node, key) in keys.iter().filter(|_| division.is_none()) {
            *node.trusted_key.lock() = Some((*key).to_owned());
        }
        let present = answers[..nodes.len()].iter().flatten().count();
        Topology {
            namespaces,
            complete: !nodes.is_empty() && present == nodes.len(),
            division,
            departed: answered().skip(present).map(|(node, _)| Arc::clone(node)).collect(),
            nodes,
            stamps,
            fetched: Instant::now(),
        }
    }
}

/// What one node says of the cluster.
struct Answer {
    key: String,
    replicas: String,
}

impl Answer {
    async fn of(node: &Node) -> Option<Self> {
        let answers = node.info(&["node", CLUSTER_KEY, "replicas"]).await.ok()?;
        let [name, key, replicas] = answers.try_into().ok()?;
        // The address of a node that has left may since have gone to another.
        (name == node.name()).then_some(Self { key, replicas })
    }
}

//! Which nodes are up, and which partitions each holds.

use std::ops::Range;
use std::sync::Arc;

use crate::wire::PARTITIONS;

/// Keeps the generation and the cluster key of a lone node apart from the others'.
const ALONE_GENERATIONS: u32 = 1_000_000;

#[derive(Clone, Debug)]
pub(crate) struct Topology {
    /// Rises with every change, which tells clients to fetch the map again.
    pub(crate) generation: u32,
    /// The numbers of the nodes that are up, ascending.
    pub(crate) live: Vec<usize>,
    replication_factor: usize,
    /// Each partition's master while that node is up; otherwise the next one that is takes over.
    homes: Vec<usize>,
    /// Each partition's master, as a position in `live`. The replicas follow it, in a ring.
    masters: Vec<usize>,
}

impl Topology {
    pub(crate) fn new(replication_factor: usize) -> Self {
        Topology {
            generation: 0,
            live: Vec::new(),
            replication_factor,
            homes: Vec::new(),
            masters: Vec::new(),
        }
    }

    /// The cluster as a node sees it. One that has not joined is alone in its own.
    pub(crate) fn seen_from(self: Arc<Self>, node: usize) -> Arc<Self> {
        if self.rank(node).is_some() {
            return self;
        }
        let mut alone =
            Topology { generation: self.generation + ALONE_GENERATIONS, ..Topology::new(1) };
        alone.grow(node..node + 1);
        Arc::new(alone)
    }

    /// The effective replication factor.
    pub(crate) fn copies(&self) -> usize {
        self.replication_factor.min(self.live.len())
    }

    /// Spreads the partitions over nodes `0..nodes`, after `added` have joined.
    pub(crate) fn grow(&mut self, added: Range<usize>) {
        self.homes = (0..usize::from(PARTITIONS)).map(|partition| partition % added.end).collect();
        self.live.extend(added);
        self.assign();
    }

    pub(crate) fn set_live(&mut self, node: usize, live: bool) {
        self.live.retain(|other| *other != node);
        self.live.extend(live.then_some(node));
        self.live.sort_unstable();
        self.assign();
    }

    pub(crate) fn move_partitions(&mut self, partitions: Range<u16>, node: usize) {
        self.homes[partitions.start.into()..partitions.end.into()].fill(node);
        self.assign();
    }

    fn assign(&mut self) {
        let heir = |home: &usize| self.live.iter().position(|node| node >= home).unwrap_or(0);
        self.masters = self.homes.iter().map(heir).collect();
        self.generation += 1;
    }

    /// A node's position among the live ones.
    pub(crate) fn rank(&self, node: usize) -> Option<usize> {
        self.live.iter().position(|other| *other == node)
    }

    /// Which copy of a partition the node of this rank would hold: 0 is the master.
    pub(crate) fn copy_at(&self, rank: usize, partition: u16) -> usize {
        let nodes = self.live.len();
        (rank + nodes - self.masters[partition as usize]) % nodes
    }

    /// A node's part of a total, such that the parts of all live nodes add up to it.
    pub(crate) fn share(&self, node: usize, total: usize) -> usize {
        self.rank(node).map_or(0, |rank| (total + rank) / self.live.len())
    }
}

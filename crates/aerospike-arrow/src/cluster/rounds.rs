//! Sends work to the nodes that hold it, round after round, until all is done or no hope is left.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;

use super::node::Node;
use super::topology::Topology;
use crate::{Cluster, Error, Result};

const FIRST_BACK_OFF: Duration = Duration::from_millis(10);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(1);

/// Work that is spread over the nodes by partition.
pub(crate) trait Errand: Send + Sync + 'static {
    /// The smallest piece that can be sent to another node.
    type Piece: Send + 'static;

    /// Whether a replica can stand in for the master.
    const ANY_REPLICA: bool;

    fn namespace(&self) -> &str;

    fn partition(&self, piece: &Self::Piece) -> u16;

    /// Does the pieces on one node. An error ends the whole errand at once.
    fn serve(
        self: Arc<Self>,
        node: Arc<Node>,
        pieces: Vec<Self::Piece>,
    ) -> impl Future<Output = Result<Option<Setback<Self::Piece>>>> + Send;

    /// Hears that a node's pieces are about to be tried again.
    fn note_retry(&self);
}

/// Pieces that were not done, but may be later or elsewhere.
pub(crate) struct Setback<P> {
    pub(crate) pieces: Vec<P>,
    pub(crate) cause: Error,
    /// Whether the attempt got anywhere, which renews the patience with it.
    pub(crate) progressed: bool,
}

impl<P> Setback<P> {
    fn merge(into: &mut Option<Self>, more: Option<Self>) {
        match (into.as_mut(), more) {
            (Some(all), Some(more)) => {
                all.pieces.extend(more.pieces);
                all.progressed |= more.progressed;
            }
            (None, more) => *into = more,
            (_, None) => {}
        }
    }
}

impl Cluster {
    /// Runs an errand, and gives back the pieces that it had to give up on.
    pub(crate) async fn run<E: Errand>(
        &self,
        errand: Arc<E>,
        mut pieces: Vec<E::Piece>,
    ) -> Result<Option<Setback<E::Piece>>> {
        let mut first = self.topology(false).await;
        let mut topology = Arc::clone(&first);
        let (mut round, mut back_off, mut stuck_since) = (0, FIRST_BACK_OFF, None);
        loop {
            let route = Route { now: &topology, first: &first, round };
            let Some(setback) = self.run_round(&errand, pieces, route).await? else {
                return Ok(None);
            };
            if setback.progressed {
                (back_off, stuck_since) = (FIRST_BACK_OFF, None);
            }
            let patience = match setback.cause {
                Error::Exhausted(_) => self.config().retry_timeout.saturating_mul(4),
                _ => self.config().retry_timeout,
            };
            if stuck_since.get_or_insert_with(Instant::now).elapsed() > patience {
                return Ok(Some(setback));
            }
            tracing::debug!(cause = %setback.cause, left = setback.pieces.len(), "retrying");
            errand.note_retry();
            tokio::time::sleep(back_off.mul_f32(rand::random_range(0.5..1.0))).await;
            back_off = LONGEST_BACK_OFF.min(back_off * 2);
            topology = self.topology(true).await;
            if first.division.is_some() {
                first = Arc::clone(&topology);
            }
            pieces = setback.pieces;
            round += 1;
        }
    }

    async fn run_round<E: Errand>(
        &self,
        errand: &Arc<E>,
        pieces: Vec<E::Piece>,
        route: Route<'_>,
    ) -> Result<Option<Setback<E::Piece>>> {
        let (shares, mut left) = self.share_out(errand.as_ref(), pieces, &route)?;
        let mut tasks = JoinSet::new();
        let at_once = self.config().max_concurrent_nodes;
        for (node, share) in route.now.nodes.iter().zip(shares) {
            if share.is_empty() {
                continue;
            }
            if tasks.len() == at_once
                && let Some(outcome) = tasks.join_next().await
            {
                Setback::merge(&mut left, outcome??);
            }
            tasks.spawn(Arc::clone(errand).serve(Arc::clone(node), share));
        }
        while let Some(outcome) = tasks.join_next().await {
            Setback::merge(&mut left, outcome??);
        }
        Ok(left)
    }

    fn share_out<E: Errand>(
        &self,
        errand: &E,
        pieces: Vec<E::Piece>,
        route: &Route<'_>,
    ) -> Result<Shares<E::Piece>> {
        let (namespace, now) = (errand.namespace(), route.now);
        let stuck = |pieces, cause| Setback { pieces, cause, progressed: false };
        if let Some(division) = &now.division {
            let cause = Error::Unavailable(division.clone());
            return Ok((Vec::new(), Some(stuck(pieces, cause))));
        }
        let Some(map) = now.namespaces.get(namespace) else {
            if !now.complete || now.namespaces.is_empty() || route.round > 0 {
                return Ok((Vec::new(), Some(stuck(pieces, self.unreachable()))));
            }
            return Err(Error::NotFound(format!("the cluster has no namespace {namespace:?}")));
        };
        let mut shares: Vec<Vec<_>> = now.nodes.iter().map(|_| Vec::new()).collect();
        let mut homeless = Vec::new();
        let survival = route.survival(namespace);
        for piece in pieces {
            let partition = errand.partition(&piece);
            let node = match (E::ANY_REPLICA, route.round) {
                (false, _) => map.master(partition),
                (true, 0) => map.holders(partition).next(),
                (true, _) if !survival(partition) => None,
                (true, round) => {
                    let holders = map.holders(partition);
                    holders.clone().nth(round % holders.count().max(1))
                }
            };
            match node {
                Some(node) => shares[usize::from(node)].push(piece),
                None => homeless.push(piece),
            }
        }
        let cause = || {
            Error::Unavailable(format!(
                "some partitions of namespace {namespace} are on no node that answers"
            ))
        };
        Ok((shares, (!homeless.is_empty()).then(|| stuck(homeless, cause()))))
    }
}

/// The pieces for each node, and those that no node can take.
type Shares<P> = (Vec<Vec<P>>, Option<Setback<P>>);

struct Route<'a> {
    now: &'a Topology,
    /// As it was when the errand began.
    first: &'a Topology,
    round: usize,
}

impl Route<'_> {
    /// Tells whether any node that held a partition at first is still here.
    ///
    /// If none is, the cluster has made an empty partition in its place, and reading that would end short.
    fn survival(&self, namespace: &str) -> impl Fn(u16) -> bool {
        let members = self.now.namespaces.get(namespace).map_or(&[][..], |map| &map.members);
        let members = members.iter().map(|at| self.now.nodes[usize::from(*at)].name());
        let is_here = |old: &Arc<Node>| members.clone().any(|name| name == old.name());
        let here: Vec<bool> = self.first.nodes.iter().map(is_here).collect();
        let map = self.first.namespaces.get(namespace);
        move |partition| {
            map.is_none_or(|map| {
                let mut holders = map.holders(partition).peekable();
                match holders.peek() {
                    Some(_) => holders.any(|node| here[usize::from(node)]),
                    None => here.iter().all(|here| *here),
                }
            })
        }
    }
}

//! Which nodes hold each partition, from their answers to `replicas`.

use std::collections::HashMap;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use crate::PARTITIONS;

/// The owners of one namespace's partitions, as positions in a list of nodes.
#[derive(Debug, Default)]
pub(super) struct PartitionMap {
    /// For each rank of replica, master first: the owner of each partition.
    ranks: Vec<Vec<Option<u16>>>,
    /// The nodes that answered, and were believed.
    pub(super) members: Vec<u16>,
    /// A strongly consistent namespace refuses the partitions that it may lack.
    pub(super) is_consistent: bool,
}

/// What one node says that it holds in one namespace.
struct Claim {
    node: u16,
    /// Rises with each change of a strongly consistent cluster.
    regime: u32,
    /// A bit for each partition, for each rank of replica.
    ranks: Vec<Vec<u8>>,
}

impl Claim {
    /// Reads `regime,replicas,bitmap,bitmap`.
    fn parse(node: u16, text: &str) -> Option<Self> {
        let mut parts = text.split(',');
        let regime = parts.next()?.parse().ok()?;
        let bitmap = |text| {
            let bits = BASE64_STANDARD.decode(text).ok();
            bits.filter(|bits| bits.len() * 8 == usize::from(PARTITIONS))
        };
        let ranks = parts.skip(1).map(bitmap).collect::<Option<_>>()?;
        Some(Self { node, regime, ranks })
    }

    fn masters(&self) -> u32 {
        let bits = self.ranks.iter().take(1).flatten();
        bits.map(|byte| byte.count_ones()).sum()
    }
}

impl PartitionMap {
    /// The map of each namespace, from each answering node's position and answer.
    pub(super) fn parse_all<'a>(
        answers: impl Iterator<Item = (u16, &'a str)>,
    ) -> HashMap<String, Self> {
        let mut claims = HashMap::<&str, Vec<Claim>>::new();
        for (node, answer) in answers {
            for (namespace, text) in answer.split(';').filter_map(|entry| entry.split_once(':')) {
                let claim = Claim::parse(node, text);
                claims.entry(namespace).or_default().extend(claim);
            }
        }
        let maps = claims.into_iter();
        maps.map(|(namespace, claims)| (namespace.to_owned(), Self::new(claims))).collect()
    }

    fn new(mut claims: Vec<Claim>) -> Self {
        // A node that is cut off from its peers forms a cluster of one and claims every partition,
        // though it has the records of only some. Reading from it would give a short result.
        if claims.iter().filter(|claim| claim.masters() > 0).count() > 1 {
            claims.retain(|claim| claim.regime > 0 || claim.masters() < PARTITIONS.into());
        }
        claims.sort_by_key(|claim| claim.regime);
        let depth = claims.iter().map(|claim| claim.ranks.len()).max();
        let mut ranks = vec![vec![None; PARTITIONS.into()]; depth.unwrap_or(0)];
        for claim in &claims {
            for (owners, bits) in ranks.iter_mut().zip(&claim.ranks) {
                for (partition, owner) in owners.iter_mut().enumerate() {
                    if bits[partition / 8] & (0x80 >> (partition % 8)) != 0 {
                        *owner = Some(claim.node);
                    }
                }
            }
        }
        let members = claims.iter().map(|claim| claim.node).collect();
        let is_consistent = claims.iter().any(|claim| claim.regime > 0);
        Self { ranks, members, is_consistent }
    }

    pub(super) fn master(&self, partition: u16) -> Option<u16> {
        self.ranks.first()?[usize::from(partition)]
    }

    /// Whether every partition has a master.
    pub(super) fn is_whole(&self) -> bool {
        (0..PARTITIONS).all(|partition| self.master(partition).is_some())
    }

    /// The nodes that hold a partition, master first.
    pub(super) fn holders(&self, partition: u16) -> impl Iterator<Item = u16> + Clone {
        let ranks = self.ranks.iter();
        ranks.filter_map(move |owners| owners[usize::from(partition)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(regime: u32, master_byte: u8, replica_byte: u8) -> String {
        let [masters, replicas] =
            [master_byte, replica_byte].map(|b| BASE64_STANDARD.encode([b; 512]));
        format!("test:{regime},2,{masters},{replicas}")
    }

    fn holders(answers: &[String], partition: u16) -> Vec<u16> {
        let maps = PartitionMap::parse_all((0..).zip(answers.iter().map(String::as_str)));
        maps["test"].holders(partition).collect()
    }

    #[test]
    fn the_master_comes_first() {
        let answers = [answer(0, 0xf0, 0x0f), answer(0, 0x0f, 0xf0)];
        assert_eq!(holders(&answers, 0), [0, 1]);
        assert_eq!(holders(&answers, 4095), [1, 0]);
    }

    #[test]
    fn a_node_that_split_off_alone_is_not_believed() {
        let answers = [answer(0, 0xf0, 0x0f), answer(0, 0x0f, 0xf0), answer(0, 0xff, 0)];
        assert_eq!(holders(&answers, 0), [0, 1]);
        assert_eq!(holders(&answers[2..], 0), [0]);
    }

    #[test]
    fn the_higher_regime_wins() {
        assert_eq!(holders(&[answer(8, 0xf0, 0), answer(7, 0xf0, 0)], 0), [0]);
    }
}

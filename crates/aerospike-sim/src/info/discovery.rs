//! The info commands by which a client finds the nodes and their partitions.

use std::net::SocketAddr;

use base64::prelude::*;

use super::{Answer, Refusal, Request, unrecognized};
use crate::code;
use crate::node::Node;
use crate::wire::PARTITIONS;

/// Which of a node's addresses a command such as `peers-tls-alt` asks for.
struct Endpoint {
    is_tls: bool,
    is_alternate: bool,
}

impl Request<'_> {
    /// For each namespace and each copy, a bitmap of the partitions that this node holds.
    pub(super) fn replicas(&self) -> String {
        let topology = self.topology();
        let mut bitmaps = vec![[0_u8; PARTITIONS as usize / 8]; topology.copies()];
        if let Some(rank) = topology.rank(self.node.number) {
            for partition in 0..PARTITIONS {
                if let Some(bitmap) = bitmaps.get_mut(topology.copy_at(rank, partition)) {
                    bitmap[usize::from(partition / 8)] |= 0x80 >> (partition % 8);
                }
            }
        }
        let bitmaps: Vec<String> =
            bitmaps.iter().map(|bitmap| BASE64_STANDARD.encode(bitmap)).collect();
        let namespaces = self.cluster.config.namespaces.iter();
        let entries = namespaces.map(|namespace| {
            format!("{}:0,{},{}", namespace.name, bitmaps.len(), bitmaps.join(","))
        });
        entries.collect::<Vec<_>>().join(";")
    }

    pub(super) fn peers(&self) -> Answer {
        let endpoint = self.endpoint()?;
        let topology = self.topology();
        let tls_name = self
            .cluster
            .config
            .tls
            .as_ref()
            .filter(|_| endpoint.is_tls)
            .map_or("", |tls| &tls.name);
        let nodes = self.cluster.nodes.read();
        let peers = topology.live.iter().filter(|number| **number != self.node.number).filter_map(
            |number| {
                let node = &nodes[*number];
                Some(format!("[{},{tls_name},[{}]]", node.name(), self.address(node, &endpoint)?))
            },
        );
        let default_port = self
            .address(self.node, &endpoint)
            .map(|own| own.port().to_string())
            .unwrap_or_default();
        Ok(format!(
            "{},{default_port},[{}]",
            topology.generation,
            peers.collect::<Vec<_>>().join(",")
        ))
    }

    pub(super) fn service(&self) -> Answer {
        Ok(self
            .address(self.node, &self.endpoint()?)
            .map(|address| address.to_string())
            .unwrap_or_default())
    }

    fn endpoint(&self) -> Result<Endpoint, Refusal> {
        let parts: Vec<&str> = self.name.split('-').collect();
        let [_, transport @ ("clear" | "tls"), kind @ ("std" | "alt")] = parts[..] else {
            return Err(unrecognized());
        };
        if transport == "tls" && !self.cluster.config.is_enterprise() {
            return Err(Refusal(code::ENTERPRISE_ONLY, "enterprise only".to_owned()));
        }
        Ok(Endpoint { is_tls: transport == "tls", is_alternate: kind == "alt" })
    }

    fn address(&self, node: &Node, endpoint: &Endpoint) -> Option<SocketAddr> {
        let config = &self.cluster.config;
        let address = match (&config.tls, endpoint.is_tls) {
            (Some(_), true) => node.tls_address,
            (None, true) => return None,
            (Some(tls), false) if tls.tls_only => return None,
            (_, false) => node.clear_address,
        };
        match (endpoint.is_alternate, config.alternate_addresses) {
            (true, false) => None,
            (false, true) => Some(self.cluster.dead_end.1),
            _ => Some(address),
        }
    }
}

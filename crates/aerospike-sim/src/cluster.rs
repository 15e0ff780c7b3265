//! The state that all nodes share.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use rustls::ServerConfig;
use socket2::Socket;

use crate::code::{self, Code};
use crate::fault::Faults;
use crate::node::{Node, reserve_port};
use crate::security::Authority;
use crate::store::Store;
use crate::topology::Topology;
use crate::{Activity, Config, Tls};

#[derive(Debug)]
pub(crate) struct Cluster {
    pub(crate) config: Config,
    pub(crate) nodes: RwLock<Vec<Arc<Node>>>,
    pub(crate) faults: Faults,
    pub(crate) activity: Mutex<Activity>,
    pub(crate) authority: Option<Authority>,
    pub(crate) tls: Option<Arc<ServerConfig>>,
    /// A port that refuses connections, held so that nothing else can come to listen on it.
    pub(crate) dead_end: (Socket, SocketAddr),
    topology: RwLock<Arc<Topology>>,
    stores: Vec<RwLock<Store>>,
}

impl Cluster {
    pub(crate) fn new(config: Config) -> io::Result<Self> {
        Ok(Cluster {
            nodes: RwLock::default(),
            faults: Faults::default(),
            activity: Mutex::default(),
            authority: config.security.clone().map(Authority::new),
            tls: config.tls.as_ref().map(Tls::server_config).transpose()?,
            dead_end: reserve_port(0)?,
            topology: RwLock::new(Arc::new(Topology::new(config.replication_factor))),
            stores: config.namespaces.iter().cloned().map(Store::new).map(RwLock::new).collect(),
            config,
        })
    }

    pub(crate) fn store(&self, namespace: &str) -> Result<&RwLock<Store>, Code> {
        let position =
            self.config.namespaces.iter().position(|settings| settings.name == namespace);
        position.map(|position| &self.stores[position]).ok_or(code::NAMESPACE)
    }

    pub(crate) fn stores(&self) -> &[RwLock<Store>] {
        &self.stores
    }

    pub(crate) fn topology(&self) -> Arc<Topology> {
        Arc::clone(&self.topology.read())
    }

    pub(crate) fn change_topology(&self, change: impl FnOnce(&mut Topology)) {
        change(Arc::make_mut(&mut self.topology.write()));
    }
}

//! The Arrow Flight and Flight SQL service.

mod actions;
mod bindings;
mod budget;
mod bursts;
mod caller;
mod command;
mod download;
mod error;
mod frames;
mod lanes;
mod listing;
mod metrics;
mod service;
mod sessions;
mod statements;
mod transport;
mod upload;

use std::time::Duration;

use aeroflight_engine::Engine;
use bytes::Bytes;
use prometheus_client::registry::Registry;

use self::bindings::Bindings;
use self::budget::Budget;
use self::bursts::BurstBudget;
use self::download::Cancelled;
pub(crate) use self::lanes::{Lane, Lanes};
use self::metrics::Metrics;
use self::sessions::Sessions;
pub(crate) use self::transport::{Peer, Transport};
use crate::auth::Authenticator;

/// The largest batch that a client may upload.
const MAX_MESSAGE_BYTES: usize = 64 << 20;

#[derive(Debug, Clone, clap::Args)]
#[group(id = "flight")]
pub(crate) struct Settings {
    /// How long after a query its endpoints may be opened
    #[arg(long, env = "AEROFLIGHT_TICKET_LIFETIME", value_name = "TIME", default_value = "4h", value_parser = crate::duration::parse)]
    ticket_lifetime: Duration,

    /// How long an unused session is kept
    #[arg(long, env = "AEROFLIGHT_SESSION_TIMEOUT", value_name = "TIME", default_value = "8h", value_parser = crate::duration::parse)]
    session_timeout: Duration,
}

/// What all calls share.
pub(crate) struct Gateway {
    pub(crate) engine: Engine,
    auth: Authenticator,
    lanes: Lanes,
    settings: Settings,
    allows_writes: bool,
    sessions: Sessions,
    bindings: Bindings,
    uploads: Budget,
    bursts: BurstBudget,
    cancelled: Cancelled,
    metrics: Metrics,
}

impl Gateway {
    pub(crate) fn new(
        engine: Engine,
        auth: Authenticator,
        lanes: Lanes,
        settings: Settings,
        allows_writes: bool,
    ) -> Self {
        let sessions = Sessions::new(settings.session_timeout);
        let (bindings, uploads, bursts, cancelled, metrics) = Default::default();
        Self {
            engine,
            auth,
            lanes,
            settings,
            allows_writes,
            sessions,
            bindings,
            uploads,
            bursts,
            cancelled,
            metrics,
        }
    }

    pub(crate) fn register_metrics(&self, registry: &mut Registry) {
        self.metrics.register(registry);
    }

    /// Frees what has expired. To be called every second or so.
    pub(crate) fn sweep(&self) {
        self.bindings.sweep();
        self.metrics.sessions.set(self.sessions.sweep() as i64);
    }
}

fn random_id() -> Bytes {
    Bytes::copy_from_slice(&rand::random::<[u8; 16]>())
}

//! One node: its idle connections, its session and its gates.

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use aerospike::{Host, ToHosts, Version};
use parking_lot::Mutex;
use tokio::runtime::{self, Handle};

use super::connection::{Connection, Dialer};
use super::gate::Gates;

use super::login::{Credentials, Session};
use crate::wire::code;
use crate::{ClusterConfig, Error, Result};

const MAX_IDLE_CONNECTIONS: usize = 48;
/// Under the minute after which servers and firewalls commonly close a connection.
const MAX_IDLE_TIME: Duration = Duration::from_secs(50);

struct Idle {
    connection: Connection,
    since: Instant,
    /// A socket is polled by the runtime that opened it, so another's tasks would wait on that one.
    runtime: runtime::Id,
}

pub(crate) struct Node {
    pub(super) peer: Arc<aerospike::Node>,
    pub(crate) gates: Gates,
    /// Its cluster key when the nodes last agreed on one.
    pub(super) trusted_key: Mutex<Option<String>>,
    dialer: Arc<Dialer>,
    idle: Mutex<Vec<Idle>>,
    session: Mutex<Option<Session>>,
}

impl Node {
    pub(super) fn new(peer: Arc<aerospike::Node>, gates: Gates, dialer: Arc<Dialer>) -> Self {
        Self {
            peer,
            gates,
            trusted_key: Mutex::default(),
            dialer,
            idle: Mutex::default(),
            session: Mutex::default(),
        }
    }

    pub(crate) fn name(&self) -> &str {
        self.peer.name()
    }

    pub(crate) fn config(&self) -> &ClusterConfig {
        &self.dialer.config
    }

    /// Whether a query can be told to keep a record that has none of the bins asked for.
    pub(crate) fn keeps_empty_projections(&self) -> bool {
        *self.peer.version() >= Version::new(8, 1, 2, 0)
    }

    /// An idle connection, or a new one that is logged in.
    pub(super) async fn unchecked_connection(&self) -> Result<Connection> {
        while let Some(Idle { connection, since, .. }) = self.take_idle() {
            if since.elapsed() < MAX_IDLE_TIME && connection.is_quiet() {
                return Ok(connection);
            }
        }
        let Some(credentials) = &self.dialer.credentials else {
            return self.open().await;
        };
        let session = self.session.lock().clone().filter(Session::is_fresh);
        if let Some(session) = session {
            match self.resume(credentials, &session).await {
                // A restarted node has forgotten its sessions.
                Err(Error::Unauthenticated(_)) => {}
                outcome => return outcome,
            }
        }
        self.log_in(credentials).await
    }

    /// Takes back a connection whose answer was read to the end.
    pub(crate) fn release(&self, mut connection: Connection) {
        let mut idle = self.idle.lock();
        idle.retain(|idle| idle.since.elapsed() < MAX_IDLE_TIME);
        if connection.settle() && idle.len() < MAX_IDLE_CONNECTIONS {
            idle.push(Idle { connection, since: Instant::now(), runtime: Handle::current().id() });
        }
    }

    /// The error for a request that the node refused with `code`.
    pub(crate) fn refusal(&self, code: u8, doing: impl Display) -> Error {
        let error = code::error(code, format_args!("{doing} on {}", self.peer.host()));
        let session_ended = matches!(code, code::NOT_AUTHENTICATED | code::EXPIRED_SESSION);
        if !session_ended || self.dialer.credentials.is_none() {
            return error;
        }
        self.idle.lock().clear();
        *self.session.lock() = None;
        Error::Unavailable(error.to_string())
    }

    fn take_idle(&self) -> Option<Idle> {
        let (runtime, mut idle) = (Handle::current().id(), self.idle.lock());
        let newest = idle.iter().rposition(|idle| idle.runtime == runtime)?;
        Some(idle.remove(newest))
    }

    async fn open(&self) -> Result<Connection> {
        let encrypt = !self.dialer.encrypts_only_login();
        self.dialer.open(&self.peer.host(), encrypt).await
    }

    async fn resume(&self, credentials: &Credentials, session: &Session) -> Result<Connection> {
        let mut connection = self.open().await?;
        let patience = self.config().connect_timeout;
        credentials.resume(session, &mut connection, patience).await?;
        Ok(connection)
    }

    async fn log_in(&self, credentials: &Credentials) -> Result<Connection> {
        let apart = self.dialer.encrypts_only_login();
        let mut connection = match apart {
            true => self.dialer.open(&self.tls_host().await?, true).await?,
            false => self.open().await?,
        };
        let patience = self.config().connect_timeout;
        let session = credentials.log_in(&mut connection, patience).await?;
        *self.session.lock() = Some(session.clone());
        match apart {
            true => self.resume(credentials, &session).await,
            false => Ok(connection),
        }
    }

    /// The node's TLS address, when the client knows it by its clear one.
    ///
    /// The answer comes in the clear, so the name to verify is taken from the settings, never from it.
    async fn tls_host(&self) -> Result<Host> {
        let command = match self.config().use_services_alternate {
            true => "service-tls-alt",
            false => "service-tls-std",
        };
        let policy = self.config().admin_policy();
        let mut answers = self.peer.info(&policy, &[command]).await?;
        let answer = answers.swap_remove(command).unwrap_or_default();
        let hosts = answer.split(';').flat_map(|entry| entry.to_hosts()).flatten();
        let clear = self.peer.host();
        let mut host = hosts.min_by_key(|host| host.name != clear.name).ok_or_else(|| {
            Error::Unavailable(format!("the node at {clear} has no TLS address to log in at"))
        })?;
        let seeds = &self.dialer.seeds;
        let seed = seeds.iter().min_by_key(|seed| (seed.name != host.name, seed.port != host.port));
        host.tls_name = seed.and_then(|seed| seed.tls_name.clone());
        Ok(host)
    }
}

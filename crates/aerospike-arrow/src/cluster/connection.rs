//! Sockets to nodes, with or without TLS, carrying whole frames.

use std::io;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::time::Duration;

use aerospike::{AuthMode, ClientPolicy, Host, TlsPolicy};
use bytes::BufMut;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

use super::login::Credentials;
use crate::wire::{FRAME_HEADER, INFO_FRAME, MAX_FRAME, MESSAGE_FRAME, SECURITY_FRAME, VERSION};
use crate::{ClusterConfig, Error, Login, Result};

/// How far a read may run into the next frame, so that a small frame takes one system call.
const READ_AHEAD: usize = 8 << 10;

/// Opens connections with one cluster's settings.
pub(crate) struct Dialer {
    pub(crate) config: ClusterConfig,
    pub(super) seeds: Vec<Host>,
    pub(super) credentials: Option<Credentials>,
    tls: Option<Arc<rustls::ClientConfig>>,
}

impl Dialer {
    pub(super) async fn new(config: ClusterConfig) -> Result<Self> {
        let seeds = config.checked_seeds()?;
        let tls = config.tls.as_ref().map(|tls| tls.load()).transpose()?;
        let login = config.login.clone();
        let hashing = tokio::task::spawn_blocking(|| login.map(Credentials::new).transpose());
        Ok(Self { config, seeds, credentials: hashing.await??, tls: tls.map(Arc::new) })
    }

    pub(super) fn encrypts_only_login(&self) -> bool {
        self.config.tls.as_ref().is_some_and(|tls| tls.for_login_only)
    }

    pub(super) fn client_policy(&self) -> ClientPolicy {
        let config = &self.config;
        let tls = self.tls.clone().map(TlsPolicy::new);
        ClientPolicy {
            auth_mode: match config.login.clone() {
                None => AuthMode::None,
                Some(Login::Internal { user, password }) => AuthMode::Internal(user, password),
                Some(Login::External { user, password }) => AuthMode::External(user, password),
                Some(Login::ExternalInsecure { user, password }) => {
                    AuthMode::ExternalInsecure(user, password)
                }
                Some(Login::Pki) => AuthMode::Pki,
            },
            tls_policy: tls.map(|tls| tls.with_login_only(self.encrypts_only_login())),
            timeout: millis(config.connect_timeout),
            tend_interval: millis(config.tend_interval).max(250),
            use_services_alternate: config.use_services_alternate,
            cluster_name: config.cluster_name.clone(),
            // Its circuit breaker would refuse the very commands that stop a failing node's jobs.
            max_error_rate: 0,
            ..ClientPolicy::default()
        }
    }

    /// Connects, with TLS if that is set up and `encrypt` holds.
    pub(super) async fn open(&self, host: &Host, encrypt: bool) -> Result<Connection> {
        let connecting = async {
            let socket = TcpStream::connect((host.name.as_str(), host.port)).await?;
            socket.set_nodelay(true)?;
            let Some(tls) = self.tls.clone().filter(|_| encrypt) else {
                return Ok(Either::Left(socket));
            };
            let name = host.tls_name.as_ref().or(self.config.cluster_name.as_ref());
            let name = ServerName::try_from(name.unwrap_or(&host.name).clone());
            let handshake =
                TlsConnector::from(tls).connect(name.map_err(io::Error::other)?, socket);
            Ok(Either::Right(Box::new(handshake.await?)))
        };
        let stream: io::Result<_> = timeout(self.config.connect_timeout, connecting)
            .await
            .unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()));
        Ok(Connection {
            stream: stream.map_err(|error| {
                Error::Unavailable(format!("cannot connect to the node at {host}: {error}"))
            })?,
            address: host.to_string(),
            is_checked: false,
            buffer: Vec::new(),
            frame_end: 0,
        })
    }

    /// Why the client could not connect. It reports a refused login only as text, so one is tried here.
    pub(super) async fn diagnose(&self, error: &aerospike::Error) -> Error {
        let seeds = &self.config.seeds;
        let error = Error::of_client(format!("cannot connect to Aerospike at {seeds}"), error);
        let refusals = self.seeds.iter().map(|seed| async {
            let mut connection = self.open(seed, true).await.ok()?;
            let patience = self.config.connect_timeout;
            let outcome = match &self.credentials {
                Some(credentials) => credentials.log_in(&mut connection, patience).await.map(drop),
                None => super::login::check_none_needed(&mut connection, patience).await,
            };
            outcome.err().filter(|refusal| {
                matches!(refusal, Error::Unauthenticated(_) | Error::Forbidden(_))
            })
        });
        let refusals = futures::future::join_all(refusals).await;
        refusals.into_iter().flatten().next().unwrap_or(error)
    }
}

pub(super) fn millis(duration: Duration) -> u32 {
    duration.as_millis().try_into().unwrap_or(u32::MAX)
}

/// One socket. After any error, or with an answer unread, it must be dropped.
pub(crate) struct Connection {
    stream: Either<TcpStream, Box<TlsStream<TcpStream>>>,
    pub(crate) address: String,
    /// Whether its node has been found in the cluster that the partition map describes.
    pub(super) is_checked: bool,
    /// The current frame, and then whatever has arrived of the next.
    buffer: Vec<u8>,
    frame_end: usize,
}

impl Connection {
    pub(crate) async fn send(&mut self, frame: &[u8], patience: Duration) -> Result<()> {
        let sending = async {
            self.stream.write_all(frame).await?;
            self.stream.flush().await
        };
        match timeout(patience, sending).await {
            Ok(sent) => sent.map_err(|error| self.broken(error)),
            Err(_) => Err(self.silent()),
        }
    }

    /// The next frame's body.
    pub(crate) async fn receive(&mut self, patience: Duration) -> Result<&[u8]> {
        match self.await_frame(patience).await? {
            true => Ok(self.frame()),
            false => Err(self.silent()),
        }
    }

    /// Moves on to the next frame. False if no byte came for `patience`; it can then be called again.
    pub(crate) async fn await_frame(&mut self, patience: Duration) -> Result<bool> {
        self.buffer.drain(..std::mem::take(&mut self.frame_end));
        loop {
            let end = self.declared_end()?;
            if self.buffer.len() >= end {
                self.frame_end = end;
                return Ok(true);
            }
            let wanted = end - self.buffer.len() + READ_AHEAD;
            if self.buffer.capacity() - self.buffer.len() < wanted {
                // A scan's frames differ a little in size, and doubling would waste a megabyte.
                self.buffer.reserve_exact(wanted + end / 8);
            }
            let mut room = (&mut self.buffer).limit(wanted);
            match timeout(patience, self.stream.read_buf(&mut room)).await {
                Err(_) => return Ok(false),
                Ok(Ok(0)) => return Err(self.broken("the node closed it")),
                Ok(Ok(_)) => {}
                Ok(Err(error)) => return Err(self.broken(error)),
            }
        }
    }

    /// The body of the frame that [`Self::await_frame`] last completed.
    pub(crate) fn frame(&self) -> &[u8] {
        self.buffer.get(FRAME_HEADER..self.frame_end).unwrap_or(&[])
    }

    /// Where the frame in the buffer ends, as far as is known.
    fn declared_end(&self) -> Result<usize> {
        let Some(header) = self.buffer.first_chunk::<FRAME_HEADER>() else {
            return Ok(FRAME_HEADER);
        };
        let length = u64::from_be_bytes(*header) & ((1 << 48) - 1);
        match header {
            [VERSION, INFO_FRAME | MESSAGE_FRAME | SECURITY_FRAME, ..]
                if length <= MAX_FRAME as u64 =>
            {
                Ok(FRAME_HEADER + length as usize)
            }
            _ => Err(Error::Corrupt(format!(
                "{} sent something that is not an Aerospike frame",
                self.address
            ))),
        }
    }

    /// Frees the buffer before the connection idles. False if more came than was asked for.
    pub(super) fn settle(&mut self) -> bool {
        std::mem::take(&mut self.buffer).len() == std::mem::take(&mut self.frame_end)
    }

    /// Whether the node has neither closed an idle connection nor sent anything on it.
    pub(super) fn is_quiet(&self) -> bool {
        let socket = match &self.stream {
            Either::Left(socket) => socket,
            Either::Right(tls) => tls.get_ref().0,
        };
        let peeked = socket2::SockRef::from(socket).peek(&mut [MaybeUninit::uninit()]);
        peeked.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    pub(crate) fn silent(&self) -> Error {
        self.broken("the node stopped answering")
    }

    fn broken(&self, why: impl std::fmt::Display) -> Error {
        Error::Unavailable(format!("the connection to {} failed: {why}", self.address))
    }
}

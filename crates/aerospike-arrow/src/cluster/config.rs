//! How to reach a cluster, and how hard it may be worked.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use aerospike::{AdminPolicy, Host, ToHosts};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

use super::connection::millis;
use crate::{Error, Result};

/// Settings for [`Cluster::connect`](crate::Cluster::connect).
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ClusterConfig {
    /// Comma-separated `host:port` or `host:tls-name:port`.
    pub seeds: String,
    /// The name that the nodes must report.
    pub cluster_name: Option<String>,
    pub use_services_alternate: bool,
    pub login: Option<Login>,
    pub tls: Option<ClusterTls>,
    /// The time allowed for connecting and logging in, and for an info command.
    pub connect_timeout: Duration,
    /// The time allowed for a batch of look-ups or writes. A scan may be silent for longer,
    /// as long as its node says that it is running.
    pub socket_timeout: Duration,
    /// How long a request is retried while it makes no progress; four times this if nodes are only busy.
    pub retry_timeout: Duration,
    /// How often the nodes are polled for changes to the cluster.
    pub tend_interval: Duration,
    /// Scans and index queries in flight. Each takes 4 of a node's 128 query threads by default.
    pub max_scans_per_node: usize,
    /// Batches of key look-ups in flight.
    pub max_lookups_per_node: usize,
    /// Batches of writes in flight.
    pub max_writes_per_node: usize,
    /// How many nodes one read asks at once; 0 for all.
    pub max_concurrent_nodes: usize,
}

impl ClusterConfig {
    /// The defaults, with these seeds.
    pub fn new(seeds: impl Into<String>) -> Self {
        Self {
            seeds: seeds.into(),
            cluster_name: None,
            use_services_alternate: false,
            login: None,
            tls: None,
            connect_timeout: Duration::from_secs(3),
            socket_timeout: Duration::from_secs(30),
            retry_timeout: Duration::from_secs(15),
            tend_interval: Duration::from_secs(1),
            max_scans_per_node: 8,
            max_lookups_per_node: 32,
            max_writes_per_node: 4,
            max_concurrent_nodes: 0,
        }
    }

    pub(super) fn admin_policy(&self) -> AdminPolicy {
        AdminPolicy { timeout: millis(self.socket_timeout) }
    }

    /// The seeds, once the settings are known to go together.
    pub(super) fn checked_seeds(&self) -> Result<Vec<Host>> {
        let problem = match (&self.login, &self.tls) {
            (Some(Login::External { .. }), None) => {
                Some("external login sends the password itself, so it needs TLS to the cluster")
            }
            (Some(Login::Pki), None | Some(ClusterTls { cert_file: None, .. })) => {
                Some("PKI login needs TLS to the cluster, with a client certificate")
            }
            (None, Some(tls)) if tls.for_login_only => {
                Some("TLS for the login only needs a login; without one it encrypts nothing")
            }
            _ => None,
        };
        if let Some(problem) = problem {
            return Err(Error::InvalidInput(problem.to_owned()));
        }
        let mut hosts = Vec::new();
        for seed in self.seeds.split(',').map(str::trim) {
            hosts.extend(seed.to_hosts().map_err(|_| {
                Error::InvalidInput(format!(
                    "cannot read the seed {seed:?}: write host:port, or host:tls-name:port"
                ))
            })?);
        }
        for host in hosts.iter_mut().filter(|_| self.tls.is_some()) {
            let fallback = self.cluster_name.as_ref().unwrap_or(&host.name);
            host.tls_name.get_or_insert_with(|| fallback.clone());
        }
        Ok(hosts)
    }
}

impl Default for ClusterConfig {
    fn default() -> Self {
        Self::new("localhost:3000")
    }
}

/// How to log in to the cluster.
#[derive(Clone, PartialEq, Eq)]
pub enum Login {
    /// A user that the cluster keeps. Only a hash of the password is sent.
    Internal { user: String, password: String },
    /// A user in the cluster's LDAP directory. Needs TLS.
    External { user: String, password: String },
    /// The same, with the password in the clear if there is no TLS.
    ExternalInsecure { user: String, password: String },
    /// The user that the client certificate names.
    Pki,
}

impl Login {
    pub(super) fn user_and_password(&self) -> Option<(&str, &str)> {
        match self {
            Self::Internal { user, password }
            | Self::External { user, password }
            | Self::ExternalInsecure { user, password } => Some((user, password)),
            Self::Pki => None,
        }
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Internal { user, .. } => write!(f, "Internal({user:?})"),
            Self::External { user, .. } => write!(f, "External({user:?})"),
            Self::ExternalInsecure { user, .. } => write!(f, "ExternalInsecure({user:?})"),
            Self::Pki => f.write_str("Pki"),
        }
    }
}

/// TLS to the cluster. The files are PEM.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ClusterTls {
    /// The authorities to trust; the system's if `None`.
    pub ca_file: Option<PathBuf>,
    /// The client's certificate chain.
    pub cert_file: Option<PathBuf>,
    /// The client's private key; looked for in `cert_file` if `None`.
    pub key_file: Option<PathBuf>,
    /// Encrypts only the login, and sends records in the clear.
    pub for_login_only: bool,
}

impl ClusterTls {
    pub(super) fn load(&self) -> Result<ClientConfig> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.ca_file {
            Some(path) => certificates(path)?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        #[allow(deprecated, reason = "the other provider needs more than a C compiler to build")]
        let provider = rustls::crypto::ring::default_provider();
        let builder = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .map_err(|error| Error::Internal(error.to_string()))?
            .with_root_certificates(roots);
        match (&self.cert_file, &self.key_file) {
            (None, None) => Ok(builder.with_no_client_auth()),
            (None, Some(key)) => Err(unusable(key, "private key", "no certificate goes with it")),
            (Some(chain), key) => {
                let path = key.as_ref().unwrap_or(chain);
                let key = PrivateKeyDer::from_pem_file(path)
                    .map_err(|error| unusable(path, "unencrypted private key", error))?;
                builder
                    .with_client_auth_cert(certificates(chain)?, key)
                    .map_err(|error| unusable(path, "private key", error))
            }
        }
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(unusable(path, "certificate", "it holds none")),
        Ok(found) => Ok(found),
        Err(error) => Err(unusable(path, "certificate", error)),
    }
}

fn unusable(path: &Path, content: &str, why: impl fmt::Display) -> Error {
    Error::InvalidInput(format!(
        "cannot use {} as a PEM {content} for the cluster: {why}",
        path.display()
    ))
}

//! What a simulated cluster looks like.

use std::sync::Arc;
use std::{fmt, io};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};

use crate::Security;

/// The settings of a [`Simulator`](crate::Simulator).
#[derive(Clone, Debug)]
pub struct Config {
    pub nodes: usize,
    pub replication_factor: usize,
    pub namespaces: Vec<Namespace>,
    pub cluster_name: Option<String>,
    /// A node refuses new queries while this many query threads are in use.
    pub query_threads_limit: usize,
    /// A query sends nothing until it has this many bytes, or ends.
    pub frame_bytes: usize,
    /// Reports the Enterprise Edition and accepts durable deletes. Security and TLS imply it.
    pub enterprise: bool,
    /// Makes the standard addresses dead ends, so that only the alternate ones reach the nodes.
    pub alternate_addresses: bool,
    pub security: Option<Security>,
    pub tls: Option<Tls>,
}

impl Default for Config {
    fn default() -> Self {
        Config {
            nodes: 3,
            replication_factor: 2,
            namespaces: vec![Namespace::new("test")],
            cluster_name: None,
            query_threads_limit: 128,
            frame_bytes: 1 << 20,
            enterprise: false,
            alternate_addresses: false,
            security: None,
            tls: None,
        }
    }
}

impl Config {
    pub(crate) fn is_enterprise(&self) -> bool {
        self.enterprise || self.security.is_some() || self.tls.is_some()
    }
}

/// The settings of a namespace.
#[derive(Clone, Debug)]
pub struct Namespace {
    pub name: String,
    /// Seconds; 0 means that records never expire.
    pub default_ttl: u32,
    /// Without the expiry supervisor, a write with a time to live is refused.
    pub nsup: bool,
    /// The storage engine to report.
    pub in_memory: bool,
}

impl Namespace {
    /// An in-memory namespace whose records expire only on request.
    pub fn new(name: &str) -> Self {
        Namespace { name: name.to_owned(), default_ttl: 0, nsup: true, in_memory: true }
    }
}

/// Gives each node a second port that speaks TLS.
#[derive(Clone)]
pub struct Tls {
    /// The name that nodes tell clients to expect in the certificate.
    pub name: String,
    pub certificate_pem: String,
    pub key_pem: String,
    /// Demands a client certificate that this authority signed.
    pub client_ca_pem: Option<String>,
    /// Closes the clear-text ports.
    pub tls_only: bool,
}

impl fmt::Debug for Tls {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Tls").field("name", &self.name).finish_non_exhaustive()
    }
}

impl Tls {
    pub(crate) fn server_config(&self) -> io::Result<Arc<ServerConfig>> {
        let certificates = |pem: &str| {
            CertificateDer::pem_slice_iter(pem.as_bytes())
                .collect::<Result<Vec<_>, _>>()
                .map_err(io::Error::other)
        };
        #[expect(deprecated, reason = "ring is the one provider that the workspace builds")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let verifier = match &self.client_ca_pem {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(pem) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(certificates(pem)?);
                WebPkiClientVerifier::builder_with_provider(roots.into(), Arc::clone(&provider))
                    .build()
                    .map_err(io::Error::other)?
            }
        };
        let chain = certificates(&self.certificate_pem)?;
        let key =
            PrivateKeyDer::from_pem_slice(self.key_pem.as_bytes()).map_err(io::Error::other)?;
        ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|builder| {
                builder.with_client_cert_verifier(verifier).with_single_cert(chain, key)
            })
            .map(Arc::new)
            .map_err(io::Error::other)
    }
}

//! TLS toward clients.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tonic::transport::{Certificate, Identity, Server, ServerTlsConfig};

use crate::auth::read_text;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "TLS")]
#[group(id = "tls")]
pub(crate) struct Settings {
    /// The gateway's certificate chain, in PEM
    #[arg(long, env = "AEROFLIGHT_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// Its private key, in PEM
    #[arg(long, env = "AEROFLIGHT_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// Demand a client certificate that this authority has signed
    #[arg(long, env = "AEROFLIGHT_TLS_CLIENT_CA", value_name = "FILE", requires = "tls_cert")]
    tls_client_ca: Option<PathBuf>,
}

impl Settings {
    pub(super) fn is_on(&self) -> bool {
        self.tls_cert.is_some()
    }

    pub(super) fn is_mutual(&self) -> bool {
        self.tls_client_ca.is_some()
    }

    pub(super) fn apply(&self, server: Server) -> Result<Server> {
        let (Some(cert), Some(key)) = (&self.tls_cert, &self.tls_key) else {
            return Ok(server);
        };
        let identity = Identity::from_pem(
            read_pem::<CertificateDer>(cert, "certificate")?,
            read_pem::<PrivateKeyDer>(key, "unencrypted private key")?,
        );
        let mut config = ServerTlsConfig::new().identity(identity).timeout(HANDSHAKE_TIMEOUT);
        if let Some(authority) = &self.tls_client_ca {
            let pem = read_pem::<CertificateDer>(authority, "certificate")?;
            config = config.client_ca_root(Certificate::from_pem(pem));
        }
        let files = || format!("cannot serve TLS with {} and {}", cert.display(), key.display());
        server.tls_config(config).with_context(files)
    }
}

/// Checks the file here, where a message can name it.
fn read_pem<T: PemObject>(path: &Path, what: &str) -> Result<String> {
    let text = read_text(path)?;
    T::from_pem_slice(text.as_bytes())
        .ok()
        .with_context(|| format!("{} holds no {what} in PEM", path.display()))?;
    Ok(text)
}

//! A private certificate authority, with a server and a client certificate, in temporary files.

use std::fs;
use std::path::PathBuf;

use aerospike_sim::Tls;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

/// Paths of PEM files, which are removed when this is dropped.
#[derive(Debug)]
pub struct Certificates {
    pub ca: PathBuf,
    /// Valid for [`Self::TLS_NAME`] and for 127.0.0.1.
    pub server_certificate: PathBuf,
    pub server_key: PathBuf,
    /// Its common name is [`Self::CLIENT_NAME`].
    pub client_certificate: PathBuf,
    pub client_key: PathBuf,
    _folder: TempDir,
}

impl Certificates {
    pub const TLS_NAME: &str = "localhost";
    pub const CLIENT_NAME: &str = "client";

    /// Makes a new authority each time, so a second set serves as an untrusted one.
    pub fn generate() -> Self {
        let folder = TempDir::new().expect("a temporary folder");
        let save = |name: &str, pem: String| {
            let path = folder.path().join(name);
            fs::write(&path, pem).expect("a temporary file");
            path
        };
        let new_key = || KeyPair::generate().expect("a new key");
        let mut authority = parameters("Testbed CA", &[]);
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority =
            CertifiedIssuer::self_signed(authority, new_key()).expect("a CA certificate");
        let issue = |name: &str, hosts: &[&str]| {
            let key = new_key();
            let certificate =
                parameters(name, hosts).signed_by(&key, &authority).expect("a certificate");
            (
                save(&format!("{name}.pem"), certificate.pem()),
                save(&format!("{name}.key"), key.serialize_pem()),
            )
        };
        let (server_certificate, server_key) =
            issue(Self::TLS_NAME, &[Self::TLS_NAME, "127.0.0.1"]);
        let (client_certificate, client_key) = issue(Self::CLIENT_NAME, &[]);
        let ca = save("ca.pem", authority.pem());
        Certificates {
            ca,
            server_certificate,
            server_key,
            client_certificate,
            client_key,
            _folder: folder,
        }
    }

    /// Settings that make a simulator present the server certificate, and if `mutual` demand the client's.
    pub fn simulator_tls(&self, mutual: bool) -> Tls {
        let read = |path| fs::read_to_string(path).expect("a generated file");
        Tls {
            name: Self::TLS_NAME.to_owned(),
            certificate_pem: read(&self.server_certificate),
            key_pem: read(&self.server_key),
            client_ca_pem: mutual.then(|| read(&self.ca)),
            tls_only: false,
        }
    }
}

fn parameters(common_name: &str, hosts: &[&str]) -> CertificateParams {
    let hosts: Vec<String> = hosts.iter().map(ToString::to_string).collect();
    let mut parameters = CertificateParams::new(hosts).expect("valid host names");
    parameters.distinguished_name.push(DnType::CommonName, common_name);
    parameters
}

//! TLS and mutual TLS toward clients.

use aeroflight_testbed::{Certificates, Testbed};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tonic::Code;
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

use crate::client::{Client, assert_refused, statement};
use crate::process::{Files, Gateway, flag};
use crate::samples::{assert_each_once, bulky};

fn serve(certificates: &Certificates, more: &[&str]) -> Gateway {
    let (cert, key) = (
        flag("tls-cert", &certificates.server_certificate),
        flag("tls-key", &certificates.server_key),
    );
    Gateway::serve(Testbed::simulator(), &[&[cert.as_str(), &key], more].concat())
}

fn trusting(certificates: &Certificates) -> ClientTlsConfig {
    ClientTlsConfig::new()
        .ca_certificate(Certificate::from_pem(std::fs::read(&certificates.ca).unwrap()))
}

/// An authority's certificate, and a client of its with this common name.
fn authority_and_client(name: &str) -> (String, Identity) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let (mut client, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    client.distinguished_name.push(DnType::OrganizationName, "Example");
    client.distinguished_name.push(DnType::CommonName, name);
    let certificate = client.signed_by(&key, &authority).unwrap();
    (authority.pem(), Identity::from_pem(certificate.pem(), key.serialize_pem()))
}

#[tokio::test]
async fn a_tls_gateway_serves_only_over_tls() {
    Testbed::simulator().load("encrypted", bulky(2000));
    let certificates = Certificates::generate();
    let gateway = serve(&certificates, &[]);
    assert!(gateway.url.starts_with("grpc+tls://"));
    assert!(gateway.client().query("SELECT 1").await.is_err());
    let client = Client::connect(&gateway.url, Some(trusting(&certificates)));
    client.query("USE test").await.unwrap();
    assert_each_once(&client.batches(statement("SELECT * FROM encrypted")).await.unwrap(), 2000);
}

#[tokio::test]
async fn a_client_certificate_is_demanded_and_names_the_user_unless_there_are_logins() {
    let (certificates, files) = (Certificates::generate(), Files::new());
    let (authority, ann) = authority_and_client("Ann Ö");
    let mutual = files.write("tls-client-ca", "clients.pem", &authority);
    let gateway = serve(&certificates, &[&mutual]);
    let connect = |gateway: &Gateway, identity| {
        Client::connect(&gateway.url, Some(trusting(&certificates).identity(identity)))
    };
    assert!(
        Client::connect(&gateway.url, Some(trusting(&certificates)))
            .query("SELECT 1")
            .await
            .is_err()
    );
    assert!(connect(&gateway, authority_and_client("Ann Ö").1).query("SELECT 1").await.is_err());
    let client = connect(&gateway, ann.clone());
    assert_eq!(client.value("SELECT current_user").await, "Ann Ö");
    assert_eq!(client.log_in("root", "anything").await.value("SELECT current_user").await, "Ann Ö");

    let gateway = serve(&certificates, &[&mutual, &files.users(&[("bo", "second")])]);
    let client = connect(&gateway, ann);
    assert_refused(client.query("SELECT 1").await, Code::Unauthenticated, "needs a login");
    assert_eq!(client.log_in("bo", "second").await.value("SELECT current_user").await, "bo");
}

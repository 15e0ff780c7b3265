//! The official client finds the simulator's nodes and logs in to them.
//!
//! The Community server has no logins or TLS, so this client is the only judge of those.

use std::fs;

use aeroflight_testbed::sim::{Config, Security, Simulator, Tls, User};
use aeroflight_testbed::{Certificates, NAMESPACE};
use aerospike::{
    AuthMode, Bin, Bins, Client, ClientPolicy, Key, PartitionFilter, QueryPolicy, ResultCode,
    Statement, TlsPolicy, WritePolicy,
};
use futures::TryStreamExt;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

fn secured(users: impl IntoIterator<Item = User>, tls: Option<Tls>) -> Simulator {
    Simulator::start(Config { security: Some(Security::new(users)), tls, ..Config::default() })
        .unwrap()
}

fn internal(user: &str, password: &str) -> ClientPolicy {
    ClientPolicy { auth_mode: AuthMode::Internal(user.into(), password.into()), ..anonymous() }
}

fn anonymous() -> ClientPolicy {
    ClientPolicy { timeout: 30_000, login_timeout: 30_000, ..ClientPolicy::default() }
}

fn over_tls(
    auth_mode: AuthMode,
    trusted: &Certificates,
    own: Option<&Certificates>,
) -> ClientPolicy {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(&trusted.ca).unwrap()).unwrap();
    #[expect(deprecated, reason = "ring is the one provider that the workspace builds")]
    let builder = rustls::ClientConfig::builder().with_root_certificates(roots);
    let config = match own {
        None => builder.with_no_client_auth(),
        Some(own) => {
            let chain = vec![CertificateDer::from_pem_file(&own.client_certificate).unwrap()];
            builder
                .with_client_auth_cert(
                    chain,
                    PrivateKeyDer::from_pem_file(&own.client_key).unwrap(),
                )
                .unwrap()
        }
    };
    ClientPolicy { auth_mode, tls_policy: Some(TlsPolicy::new(config)), ..anonymous() }
}

async fn put(client: &Client, set: &str, key: i64) -> aerospike::Result<()> {
    let mut policy = WritePolicy::default();
    policy.base_policy.total_timeout = 30_000;
    client.put(&policy, &Key::new(NAMESPACE, set, key.into())?, &[Bin::new("n", key.into())]).await
}

/// Writes records through every node, and scans them back.
async fn assert_usable(policy: &ClientPolicy, seeds: String) {
    let client = Client::new(policy, &seeds).await.unwrap();
    assert_eq!(client.nodes().len(), 3);
    for key in 0..20 {
        put(&client, "s", key).await.unwrap();
    }
    let records = client
        .query(
            &QueryPolicy::default(),
            PartitionFilter::all(),
            Statement::new(NAMESPACE, "s", Bins::All),
        )
        .await
        .unwrap();
    assert_eq!(records.into_stream().try_collect::<Vec<_>>().await.unwrap().len(), 20);
}

async fn is_refused(policy: ClientPolicy, seeds: String) -> bool {
    Client::new(&policy, &seeds).await.is_err()
}

#[tokio::test]
async fn only_the_right_password_logs_in() {
    let sim = secured([User::internal("ada", "right")], None);
    assert_usable(&internal("ada", "right"), sim.seeds()).await;
    for policy in [internal("ada", "wrong"), internal("nobody", "right"), anonymous()] {
        assert!(is_refused(policy, sim.seeds()).await);
    }
}

#[tokio::test]
async fn a_users_rights_hold_for_each_request() {
    let sim = secured(
        [
            User::internal("ada", "pw").only(NAMESPACE, Some("mine")),
            User::internal("bo", "pw").read_only(),
        ],
        None,
    );
    for (user, set, expected) in [
        ("ada", "mine", None),
        ("ada", "other", Some(ResultCode::RoleViolation)),
        ("bo", "mine", Some(ResultCode::RoleViolation)),
    ] {
        let client = Client::new(&internal(user, "pw"), &sim.seeds()).await.unwrap();
        assert_eq!(
            put(&client, set, 1).await.err().map(|error| error.server_result_code().unwrap()),
            expected
        );
    }
}

#[tokio::test]
async fn an_expired_session_is_refused() {
    let sim = secured([User::internal("ada", "pw")], None);
    let client = Client::new(
        &ClientPolicy { tend_interval: 600_000, ..internal("ada", "pw") },
        &sim.seeds(),
    )
    .await
    .unwrap();
    put(&client, "s", 1).await.unwrap();
    sim.expire_sessions();
    assert_eq!(
        put(&client, "s", 1).await.unwrap_err().server_result_code(),
        Some(ResultCode::NotAuthenticated)
    );
}

#[tokio::test]
async fn an_external_user_logs_in_over_tls_or_over_tls_for_the_login_alone() {
    let (certificates, strangers) = (Certificates::generate(), Certificates::generate());
    let sim = secured([User::external("ada", "right")], Some(certificates.simulator_tls(false)));
    let seeds = || sim.tls_seeds().unwrap();
    let external = |password: &str, trusted| {
        over_tls(AuthMode::External("ada".into(), password.into()), trusted, None)
    };
    let mut policy = external("right", &certificates);
    assert_usable(&policy, seeds()).await;
    policy.tls_policy = policy.tls_policy.map(|tls| tls.with_login_only(true));
    assert_usable(&policy, seeds()).await;
    assert!(is_refused(external("wrong", &certificates), seeds()).await);
    assert!(is_refused(external("right", &strangers), seeds()).await);
}

#[tokio::test]
async fn a_client_certificate_logs_its_user_in() {
    let (certificates, strangers) = (Certificates::generate(), Certificates::generate());
    let user = User::pki(
        Certificates::CLIENT_NAME,
        &fs::read_to_string(&certificates.client_certificate).unwrap(),
    );
    let sim = secured([user], Some(Tls { tls_only: true, ..certificates.simulator_tls(true) }));
    let seeds = || sim.tls_seeds().unwrap();
    assert_usable(&over_tls(AuthMode::Pki, &certificates, Some(&certificates)), seeds()).await;
    assert!(is_refused(over_tls(AuthMode::Pki, &certificates, Some(&strangers)), seeds()).await);
    assert!(is_refused(anonymous(), sim.seeds()).await);
}

#[tokio::test]
async fn alternate_addresses_and_the_cluster_name_must_be_asked_for() {
    let sim = Simulator::start(Config {
        alternate_addresses: true,
        cluster_name: Some("east".into()),
        ..Config::default()
    })
    .unwrap();
    let policy = |name: &str| ClientPolicy {
        use_services_alternate: true,
        cluster_name: Some(name.into()),
        ..anonymous()
    };
    assert_usable(&policy("east"), sim.seeds()).await;
    assert!(is_refused(policy("west"), sim.seeds()).await);
    assert!(
        Client::new(&anonymous(), &sim.seeds()).await.map_or(0, |client| client.nodes().len()) < 3
    );
}

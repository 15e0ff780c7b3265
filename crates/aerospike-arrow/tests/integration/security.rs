//! Logins, TLS and addresses, which only the simulator can offer.

use std::time::Duration;

use aeroflight_testbed::sim::{Config, Security, User};
use aeroflight_testbed::{Certificates, NAMESPACE, Testbed};
use aerospike_arrow::{Cluster, ClusterConfig, ClusterTls, ErrorKind, Login, Read};

use crate::support::*;

fn loaded(config: Config) -> Testbed {
    let bed = own_simulator(Config { nodes: 2, ..config });
    bed.load("s", numbered(50));
    bed
}

fn with_users(users: impl IntoIterator<Item = User>) -> Config {
    Config { security: Some(Security::new(users)), ..Config::default() }
}

fn internal(user: &str, password: &str) -> Option<Login> {
    let (user, password) = (user.into(), password.into());
    Some(Login::Internal { user, password })
}

async fn assert_reads(cluster: &Cluster) {
    assert_eq!(read_integers(cluster, read_n("s")).await, up_to(50));
    let lookup = Read { access: by_keys("s", 0..9), ..read_n("s") };
    assert_eq!(read_integers(cluster, lookup).await, up_to(9));
}

async fn refusal(config: ClusterConfig) -> (ErrorKind, String) {
    let error = Cluster::connect(config).await.unwrap_err();
    (error.kind(), error.to_string())
}

#[tokio::test]
async fn a_login_outlives_its_session_and_its_node() {
    let bed = loaded(with_users([User::internal("ada", "secret")]));
    let config = ClusterConfig {
        login: internal("ada", "secret"),
        tend_interval: Duration::from_millis(250),
        ..ClusterConfig::new(bed.seeds())
    };
    assert!(!format!("{config:?}").contains("secret"));
    let cluster = Cluster::connect(config).await.unwrap();
    assert_reads(&cluster).await;
    bed.sim().unwrap().expire_sessions();
    assert_reads(&cluster).await;
    assert_eq!(cluster.sets(NAMESPACE).await.unwrap()[0].records, 50);
    bed.kill(0);
    bed.restart(0);
    assert_reads(&cluster).await;
}

#[tokio::test]
async fn a_wrong_or_missing_login_is_named_as_the_cause() {
    let bed = loaded(with_users([User::internal("ada", "secret")]));
    for (login, cause) in [(internal("ada", "guess"), "password"), (None, "needs a login")] {
        let (kind, message) =
            refusal(ClusterConfig { login, ..ClusterConfig::new(bed.seeds()) }).await;
        assert_eq!(kind, ErrorKind::Unauthenticated, "{message}");
        assert!(message.contains(cause) && !message.contains("guess"), "{message}");
    }
    if let Some(community) = Testbed::real() {
        let login = internal("ada", "secret");
        let (_, message) =
            refusal(ClusterConfig { login, ..ClusterConfig::new(community.seeds()) }).await;
        assert!(message.contains("Community"), "{message}");
    }
}

#[tokio::test]
async fn another_user_has_only_their_own_rights() {
    let limited = User::internal("bob", "pass").only(NAMESPACE, Some("other"));
    let bed = loaded(with_users([User::internal("ada", "secret"), limited]));
    let login = internal("ada", "secret");
    let ada =
        Cluster::connect(ClusterConfig { login, ..ClusterConfig::new(bed.seeds()) }).await.unwrap();
    assert_reads(&ada).await;
    let bob = ada.login_as("bob", "pass").await.unwrap();
    for read in [read_n("s"), Read { access: by_keys("s", [1]), ..read_n("s") }] {
        assert_eq!(collect(&bob, read).await.unwrap_err().kind(), ErrorKind::Forbidden);
    }
    assert_eq!(ada.login_as("bob", "guess").await.unwrap_err().kind(), ErrorKind::Unauthenticated);
}

#[tokio::test]
async fn each_kind_of_login_works_over_tls() {
    let files = Certificates::generate();
    let certificate = std::fs::read_to_string(&files.client_certificate).unwrap();
    let users = [
        User::internal("ada", "secret"),
        User::external("eve", "ldap"),
        User::pki("pki", &certificate),
    ];
    let mut tls = files.simulator_tls(true);
    tls.tls_only = false;
    let bed = loaded(Config { tls: Some(tls), ..with_users(users) });
    let config = |login, for_login_only| ClusterConfig {
        login,
        tls: Some(ClusterTls {
            ca_file: Some(files.ca.clone()),
            cert_file: Some(files.client_certificate.clone()),
            key_file: Some(files.client_key.clone()),
            for_login_only,
        }),
        ..ClusterConfig::new(bed.sim().unwrap().tls_seeds().unwrap())
    };
    let external = Some(Login::External { user: "eve".into(), password: "ldap".into() });
    for config in [
        config(internal("ada", "secret"), false),
        config(external.clone(), false),
        config(external.clone(), true),
        config(Some(Login::Pki), false),
    ] {
        assert_reads(&Cluster::connect(config).await.unwrap()).await;
    }

    let in_the_clear = ClusterConfig { login: external, ..ClusterConfig::new(bed.seeds()) };
    assert!(refusal(in_the_clear).await.1.contains("needs TLS"));
    let stranger = Certificates::generate();
    for (ca_file, cause) in [(&stranger.ca, "certificate"), (&files.client_key, "holds none")] {
        let mut config = config(Some(Login::Pki), false);
        config.tls.as_mut().unwrap().ca_file = Some(ca_file.clone());
        let (_, message) = refusal(config).await;
        assert!(message.contains(cause), "{message}");
    }
}

#[tokio::test]
async fn alternate_addresses_and_the_cluster_name_are_honoured() {
    let bed = loaded(Config {
        alternate_addresses: true,
        cluster_name: Some("live".into()),
        ..Config::default()
    });
    let config = |name: &str| ClusterConfig {
        use_services_alternate: true,
        cluster_name: Some(name.into()),
        ..ClusterConfig::new(bed.seeds())
    };
    let cluster = Cluster::connect(config("live")).await.unwrap();
    assert_eq!(cluster.metrics().nodes, 2);
    assert_reads(&cluster).await;
    let (_, message) = refusal(config("staging")).await;
    assert!(message.contains("staging"), "{message}");
}

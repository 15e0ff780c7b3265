//! Passwords, bearer tokens and JWTs.

use std::time::Duration;

use aeroflight_testbed::Testbed;
use arrow_flight::{Criteria, Empty, Ticket};
use futures::future::join_all;
use futures::stream;
use jsonwebtoken::jwk::{Jwk, JwkSet};
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp};
use rcgen::KeyPair;
use serde_json::{Value, json};
use tonic::Code;

use crate::client::{Client, assert_refused, statement};
use crate::process::{Files, Gateway, eventually};

const WHO: &str = "SELECT current_user";

#[tokio::test]
async fn with_users_no_call_works_without_a_login() {
    let files = Files::new();
    let gateway = Gateway::serve(
        Testbed::simulator(),
        &[&files.users(&[("ann", "pass:wörd")]), "--log-level=trace"],
    );
    let client = gateway.client();
    for refusal in [
        client.handshake().await.err(),
        client.query(WHO).await.err(),
        client.update(WHO).await.err(),
        client.prepare(WHO).await.err(),
        client.rpc().get_schema(statement(WHO)).await.err(),
        client.rpc().poll_flight_info(statement(WHO)).await.err(),
        client.rpc().do_get(Ticket::default()).await.err(),
        client.rpc().do_exchange(stream::empty()).await.err(),
        client.rpc().list_flights(Criteria::default()).await.err(),
        client.rpc().list_actions(Empty {}).await.err(),
    ] {
        assert_refused(refusal.map_or(Ok(()), Err), Code::Unauthenticated, "needs a login");
    }
    for (user, password) in [("ann", "hunter2"), ("hunter2", "pass:wörd")] {
        assert_refused(
            client.with_password(user, password).handshake().await,
            Code::Unauthenticated,
            "wrong user or password",
        );
    }
    for header in ["Basic !", "Basic YW5u", "Digest x", "Bearer x", "Bearer aeroflight_x"] {
        assert_eq!(
            client.with("authorization", header).query(WHO).await.unwrap_err().code(),
            Code::Unauthenticated
        );
    }

    assert_eq!(client.log_in("ann", "pass:wörd").await.value(WHO).await, "ann");
    assert_eq!(client.with_password("ann", "pass:wörd").value(WHO).await, "ann");
    assert_eq!(client.with("authorization", "basic YW5uOnBhc3M6d8O2cmQ=").value(WHO).await, "ann");
    let log = gateway.log();
    assert!(log.contains("login failed"), "{log}");
    assert!(
        ["hunter2", "wörd", "YW5u", "Bearer"].iter().all(|secret| !log.contains(secret)),
        "{log}"
    );
}

#[tokio::test]
async fn without_users_any_name_gets_in_and_counts_for_nothing() {
    let gateway = Gateway::serve(Testbed::simulator(), &[]);
    let anonymous = gateway.client().value(WHO).await;
    assert_eq!(gateway.client().log_in("admin", "anything").await.value(WHO).await, anonymous);
    assert!(gateway.client().with("authorization", "Bearer anything").handshake().await.is_ok());
}

#[tokio::test]
async fn a_token_expires_and_cannot_renew_itself() {
    let files = Files::new();
    let gateway = Gateway::serve(
        Testbed::simulator(),
        &[&files.users(&[("ann", "first")]), "--token-lifetime=2s"],
    );
    let mut client = gateway.client().log_in("ann", "first").await;
    eventually("the token is refused", async || {
        let renewed = client.handshake().await;
        renewed.map(|token| client = client.with("authorization", &token)).is_err()
    })
    .await;
    assert_refused(client.query(WHO).await, Code::Unauthenticated, "--token-lifetime");
}

#[tokio::test]
async fn edits_to_the_password_file_take_effect_and_a_bad_one_is_ignored() {
    let files = Files::new();
    let gateway = Gateway::serve(
        Testbed::simulator(),
        &[&files.users(&[("ann", "first"), ("bo", "second")])],
    );
    let (ann, bo) = (
        gateway.client().log_in("ann", "first").await,
        gateway.client().log_in("bo", "second").await,
    );
    files.users(&[("cy", "third"), ("ann", "changed")]);
    eventually("the old login ends", async || ann.query(WHO).await.is_err()).await;
    assert_refused(
        ann.with_password("ann", "first").query(WHO).await,
        Code::Unauthenticated,
        "wrong",
    );
    assert_eq!(gateway.client().log_in("cy", "third").await.value(WHO).await, "cy");

    files.write("", "password.db", "nonsense");
    eventually("the edit is logged", async || gateway.log().contains("line 1")).await;
    assert_eq!(bo.value(WHO).await, "bo");
}

#[tokio::test]
async fn guesses_are_limited_even_when_sent_at_once() {
    let files = Files::new();
    let gateway = Gateway::serve(
        Testbed::simulator(),
        &[&files.users(&[("ann", "first"), ("bo", "second")])],
    );
    let client = gateway.client();
    let logged_in = client.log_in("ann", "first").await;
    let guesses = join_all(
        (0..40).map(async |n| client.with_password("ann", &n.to_string()).handshake().await),
    )
    .await;
    let judged = guesses
        .iter()
        .filter(|it| it.as_ref().unwrap_err().code() == Code::Unauthenticated)
        .count();
    assert!((5..=6).contains(&judged), "{judged}");

    assert_refused(
        client.with_password("ann", "first").handshake().await,
        Code::ResourceExhausted,
        "try again in",
    );
    assert_eq!(logged_in.value(WHO).await, "ann");
    assert_eq!(client.log_in("bo", "second").await.value(WHO).await, "bo");
}

fn signing_key(pair: &KeyPair) -> EncodingKey {
    EncodingKey::from_ec_pem(pair.serialize_pem().as_bytes()).unwrap()
}

fn with_jwt(client: &Client, header: &Header, claims: &Value, key: &EncodingKey) -> Client {
    client.with(
        "authorization",
        &format!("Bearer {}", jsonwebtoken::encode(header, claims, key).unwrap()),
    )
}

#[tokio::test]
async fn a_jwt_needs_the_right_key_issuer_audience_and_time() {
    let (files, pair) = (Files::new(), KeyPair::generate().unwrap());
    let key_file = files.write(
        "jwt-key",
        "key.pem",
        &format!("\u{feff}{}", pair.public_key_pem().replace('\n', "\r\n")),
    );
    let gateway = Gateway::serve(
        Testbed::simulator(),
        &[&key_file, "--jwt-issuer=us", "--jwt-audience=gateway"],
    );
    let (client, header, key) =
        (gateway.client(), Header::new(Algorithm::ES384), signing_key(&pair));
    let now = get_current_timestamp();
    let good = json!({"sub": "ann", "iss": "us", "aud": ["gateway", "other"], "exp": now + 600});
    assert_eq!(with_jwt(&client, &header, &good, &key).value(WHO).await, "ann");

    for (claim, value, text) in [
        ("exp", Some(json!(now - 60)), "expired"),
        ("exp", None, "no exp"),
        ("nbf", Some(json!(now + 600)), "not valid yet"),
        ("iss", Some(json!("them")), "--jwt-issuer"),
        ("iss", None, "no iss"),
        ("aud", Some(json!("other")), "--jwt-audience"),
        ("aud", None, "no aud"),
        ("sub", None, "no sub"),
    ] {
        let mut claims = good.as_object().unwrap().clone();
        claims.remove(claim);
        claims.extend(value.map(|value| (claim.to_owned(), value)));
        assert_refused(
            with_jwt(&client, &header, &claims.into(), &key).query(WHO).await,
            Code::Unauthenticated,
            text,
        );
    }
    let other_key = signing_key(&KeyPair::generate().unwrap());
    assert_refused(
        with_jwt(&client, &header, &good, &other_key).query(WHO).await,
        Code::Unauthenticated,
        "signature",
    );
    let public_as_secret = EncodingKey::from_secret(pair.public_key_raw()).unwrap();
    let confused = with_jwt(&client, &Header::new(Algorithm::HS256), &good, &public_as_secret);
    assert_refused(confused.query(WHO).await, Code::Unauthenticated, "algorithm");

    // The token that a JWT is exchanged for ends when the JWT does.
    let brief =
        json!({"sub": "ann", "iss": "us", "aud": "gateway", "exp": get_current_timestamp() + 1});
    let token = with_jwt(&client, &header, &brief, &key).handshake().await.unwrap();
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_refused(
        client.with("authorization", &token).query(WHO).await,
        Code::Unauthenticated,
        "expired",
    );
}

#[tokio::test]
async fn a_jwks_can_be_rotated_and_one_jwt_shares_no_session() {
    let keys = [(); 2].map(|()| signing_key(&KeyPair::generate().unwrap()));
    let files = Files::new();
    let publish = |index: usize| {
        let mut jwk = Jwk::from_encoding_key(&keys[index], Algorithm::ES384).unwrap();
        jwk.common.key_id = Some(index.to_string());
        files.write(
            "jwt-key",
            "jwks.json",
            &serde_json::to_string(&JwkSet { keys: vec![jwk] }).unwrap(),
        )
    };
    let gateway = Gateway::serve(Testbed::simulator(), &[&publish(0), "--jwt-user-claim=email"]);
    let claims = json!({"email": "ann@example.com", "exp": get_current_timestamp() + 600});
    let connect = |index: usize| {
        let header = Header { kid: Some(index.to_string()), ..Header::new(Algorithm::ES384) };
        with_jwt(&gateway.client(), &header, &claims, &keys[index])
    };
    let (first, second) = (connect(0), connect(0));
    assert_eq!(first.value(WHO).await, "ann@example.com");
    first.query("USE test").await.unwrap();
    second.query("USE other").await.unwrap();
    assert_eq!(first.value("SELECT current_schema").await, "test");

    assert_refused(connect(1).query(WHO).await, Code::Unauthenticated, "no key");
    publish(1);
    eventually("the new key works", async || connect(1).query(WHO).await.is_ok()).await;
    assert_refused(first.query(WHO).await, Code::Unauthenticated, "no key");
}

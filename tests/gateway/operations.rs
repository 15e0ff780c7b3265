//! Health, metrics, logs, timeouts and draining.

use aeroflight_testbed::Testbed;
use futures::TryStreamExt;
use tonic::Code;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use crate::client::{assert_refused, statement};
use crate::process::{Files, Gateway, eventually};
use crate::samples::{SLOW_SCANS, assert_each_once, bulky, own_simulator, simulator_with};

async fn health(gateway: &Gateway) -> ServingStatus {
    let mut client = HealthClient::new(gateway.client().channel);
    client.check(HealthCheckRequest::default()).await.unwrap().into_inner().status()
}

#[tokio::test]
async fn readiness_follows_the_cluster_and_needs_no_login() {
    let (bed, files) = (own_simulator(), Files::new());
    let gateway = Gateway::serve(
        &bed,
        &[&files.users(&[("ann", "first")]), "--property=aerospike.clientpolicy.tendInterval=250"],
    );
    assert_eq!((health(&gateway).await, gateway.http("/readyz").0), (ServingStatus::Serving, 200));
    bed.kill(0);
    eventually("it is not serving", async || health(&gateway).await == ServingStatus::NotServing)
        .await;
    assert_eq!((gateway.http("/livez").0, gateway.http("/readyz").0), (200, 503));
    bed.restart(0);
    eventually("it is serving again", async || health(&gateway).await == ServingStatus::Serving)
        .await;
}

#[tokio::test]
async fn a_statement_is_counted_and_leaves_one_json_line() {
    let gateway = Gateway::serve(simulator_with("audited", 100), &["--log-format=json"]);
    let sql = "SELECT name\nFROM test.audited";
    gateway.client().query(sql).await.unwrap();
    gateway.client().query("SELECT * FROM test.absent").await.unwrap_err();
    for labels in [r#"method="DoGet",code="Ok""#, r#"method="GetFlightInfo",code="NotFound""#] {
        assert_eq!(gateway.metric(&format!("aeroflight_flight_calls_total{{{labels}}}")), 1.0);
    }
    assert!(gateway.metric("aeroflight_flight_sent_bytes_total") > 1000.0);
    assert_eq!(gateway.metric("aeroflight_flight_open_streams"), 0.0);

    let lines: Vec<serde_json::Value> =
        gateway.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let mentions =
        |line: &&serde_json::Value| line.as_object().unwrap().values().any(|value| value == sql);
    assert_eq!(lines.iter().filter(mentions).count(), 1, "{lines:?}");
}

#[tokio::test]
async fn a_statement_past_its_timeout_is_stopped() {
    let gateway =
        Gateway::serve(simulator_with("timed", 3000), &[SLOW_SCANS, "--statement-timeout=3s"]);
    assert_refused(
        gateway.client().query("SELECT * FROM test.timed").await,
        Code::DeadlineExceeded,
        "--statement-timeout",
    );
}

#[tokio::test]
async fn sigterm_lets_a_running_stream_finish() {
    let bed = Testbed::simulator();
    bed.load("drained", bulky(5000));
    let mut gateway = Gateway::serve(bed, &["--drain-timeout=5m"]);
    let client = gateway.client();
    let stream = client
        .open(&client.info(statement("SELECT * FROM test.drained")).await.unwrap().endpoint[0])
        .await
        .unwrap();
    gateway.terminate();
    eventually("it is not ready", async || gateway.http("/readyz") == (503, "draining\n".into()))
        .await;
    eventually("it takes no new client", async || {
        gateway.client().query("SELECT 1").await.is_err()
    })
    .await;
    assert_eq!(gateway.exit_status(), None);

    assert_each_once(&stream.try_collect::<Vec<_>>().await.unwrap(), 5000);
    eventually("it has ended", async || gateway.exit_status().is_some()).await;
    assert!(gateway.exit_status().unwrap().success());
}

#[tokio::test]
async fn a_stream_that_outlasts_the_drain_ends_in_an_error() {
    let mut gateway =
        Gateway::serve(simulator_with("undrained", 3000), &[SLOW_SCANS, "--drain-timeout=200ms"]);
    let client = gateway.client();
    let stream = client
        .open(&client.info(statement("SELECT * FROM test.undrained")).await.unwrap().endpoint[0])
        .await
        .unwrap();
    gateway.terminate();
    assert!(stream.try_collect::<Vec<_>>().await.is_err());
    eventually("it has ended", async || gateway.exit_status().is_some()).await;
}

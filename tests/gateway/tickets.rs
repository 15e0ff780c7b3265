//! Endpoints, replicas, refused tickets and cancellation.

use std::time::Duration;

use aeroflight_testbed::Testbed;
use arrow_flight::{
    CancelFlightInfoRequest, CancelFlightInfoResult, CancelStatus, FlightEndpoint, FlightInfo,
    Ticket,
};
use futures::TryStreamExt;
use futures::future::try_join_all;
use prost::Message;
use tonic::{Code, Status};

use crate::client::{Client, Result, assert_refused, prepared, statement};
use crate::process::{Files, Gateway, SECRET, eventually};
use crate::samples::{
    SLOW_SCANS, assert_each_once, bulky, integers, numbers, own_simulator, simulator_with,
};

pub(crate) async fn cancel(client: &Client, info: &FlightInfo) -> Result<CancelStatus> {
    let body =
        client.action("CancelFlightInfo", &CancelFlightInfoRequest::new(info.clone())).await?;
    Ok(CancelFlightInfoResult::decode(body).unwrap().status())
}

#[tokio::test]
async fn two_hundred_endpoints_opened_at_once_can_be_read_one_at_a_time() {
    for bed in Testbed::all() {
        // Each endpoint holds more than the client's window, so the unread ones really stall.
        bed.load("fanned", bulky(20_000));
        bed.enable_set_index("fanned");
        let gateway = Gateway::serve(bed, &[]);
        let client = gateway.client().with("split_number", "200");
        let info = client.info(statement("SELECT n, padding FROM test.fanned")).await.unwrap();
        assert_eq!(info.endpoint.len(), 200);
        let streams =
            try_join_all(info.endpoint.iter().map(|endpoint| client.open(endpoint))).await.unwrap();
        let mut batches = Vec::new();
        for stream in streams.into_iter().rev() {
            batches.extend(stream.try_collect::<Vec<_>>().await.unwrap());
        }
        assert_each_once(&batches, 20_000);

        let sorted = client.info(statement("SELECT n FROM test.fanned ORDER BY n")).await.unwrap();
        assert_eq!((sorted.endpoint.len(), sorted.ordered), (1, true));
    }
}

#[tokio::test]
async fn replicas_with_one_secret_serve_each_others_tokens_handles_and_tickets() {
    let (bed, files) = (simulator_with("shared", 100), Files::new());
    let users = files.users(&[("ann", "open sesame")]);
    let replicas = [(); 2].map(|()| Gateway::serve(bed, &[SECRET, &users]));
    let token = replicas[0].client().with_password("ann", "open sesame").handshake().await.unwrap();
    let [first, second] =
        replicas.each_ref().map(|replica| replica.client().with("authorization", &token));

    first.query("USE test").await.unwrap();
    first.query("SET SESSION split_number = 4").await.unwrap();
    let handle =
        first.prepare("SELECT n FROM shared WHERE n < ?").await.unwrap().prepared_statement_handle;
    let info = second
        .info(prepared(second.bind(handle, integers("0", [60])).await.unwrap()))
        .await
        .unwrap();
    assert_eq!(info.endpoint.len(), 4);
    let another_login = replicas[0].client().log_in("ann", "open sesame").await;
    assert_each_once(&another_login.read(&info).await.unwrap(), 60);

    let stranger = Gateway::serve(bed, &[&users]);
    assert_refused(
        stranger.client().with("authorization", &token).query("SELECT 1").await,
        Code::Unauthenticated,
        "--secret",
    );
    let stranger = stranger.client().log_in("ann", "open sesame").await;
    assert_refused(stranger.read(&info).await, Code::PermissionDenied, "--secret");
}

#[tokio::test]
async fn a_forged_or_foreign_ticket_is_refused() {
    let files = Files::new();
    let users = files.users(&[("ann", "first"), ("bo", "second")]);
    let gateway = Gateway::serve(Testbed::simulator(), &[&users, "--allow-anonymous"]);
    let (ann, bo) = (
        gateway.client().log_in("ann", "first").await,
        gateway.client().log_in("bo", "second").await,
    );
    let info = ann.info(statement("SELECT 'classified'")).await.unwrap();
    let handle = ann.prepare("SELECT 'classified'").await.unwrap().prepared_statement_handle;
    for other in [bo, gateway.client()] {
        assert_refused(other.read(&info).await, Code::PermissionDenied, "another user");
        assert_refused(
            other.info(prepared(handle.clone())).await,
            Code::PermissionDenied,
            "another user",
        );
        assert_refused(cancel(&other, &info).await, Code::PermissionDenied, "another user");
    }

    let mut changed = info.endpoint[0].ticket.clone().unwrap().ticket.to_vec();
    assert!(!String::from_utf8_lossy(&changed).contains("classified"));
    *changed.last_mut().unwrap() ^= 1;
    for forgery in [changed, b"SELECT 1".to_vec(), Vec::new(), handle.to_vec()] {
        let endpoint = FlightEndpoint::new().with_ticket(Ticket::new(forgery));
        assert_refused(
            ann.open(&endpoint).await,
            Code::PermissionDenied,
            "not issued by this gateway",
        );
    }
    assert_eq!(ann.read(&info).await.unwrap()[0].num_rows(), 1);
}

#[tokio::test]
async fn a_ticket_expires() {
    let gateway = Gateway::serve(Testbed::simulator(), &["--ticket-lifetime=100ms"]);
    let info = gateway.client().info(statement("SELECT 1")).await.unwrap();
    assert!(info.endpoint[0].expiration_time.is_some());
    tokio::time::sleep(Duration::from_millis(100)).await;
    assert_refused(
        gateway.client().read(&info).await,
        Code::FailedPrecondition,
        "--ticket-lifetime",
    );
}

#[tokio::test]
async fn cancelling_stops_open_streams_their_scans_and_endpoints_not_yet_opened() {
    let bed = own_simulator();
    bed.load("cancelled", numbers(5000));
    let gateway = Gateway::serve(&bed, &[SLOW_SCANS]);
    let client = gateway.client().with("split_number", "3");
    let info = client.info(statement("SELECT * FROM test.cancelled")).await.unwrap();
    let bystander = client.info(statement("SELECT 1")).await.unwrap();
    let streams = try_join_all(info.endpoint[..2].iter().map(|endpoint| client.open(endpoint)))
        .await
        .unwrap();
    eventually("a scan runs", async || bed.active_queries() > 0).await;

    assert_eq!(cancel(&gateway.client(), &info).await.unwrap(), CancelStatus::Cancelled);
    eventually("no scan runs", async || bed.active_queries() == 0).await;
    for stream in streams {
        assert_refused(
            stream.try_collect::<Vec<_>>().await.map_err(Status::from),
            Code::Cancelled,
            "cancelled",
        );
    }
    assert_refused(client.open(&info.endpoint[2]).await, Code::Cancelled, "cancelled");
    assert_eq!(client.read(&bystander).await.unwrap()[0].num_rows(), 1);
}

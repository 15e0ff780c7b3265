//! Many clients, vanished clients and abandoned state.

use std::time::Duration;

use futures::future::{join_all, try_join_all};
use tokio::net::{TcpListener, TcpStream};

use crate::client::{Client, statement};
use crate::process::{Gateway, eventually, within};
use crate::samples::{
    SLOW_SCANS, assert_each_once, numbers, own_beds, own_simulator, simulator_with,
};

#[tokio::test]
async fn two_hundred_clients_scan_and_look_up_at_once() {
    for bed in own_beds() {
        bed.load("crowded", numbers(2000));
        let gateway = Gateway::serve(&bed, &[]);
        let work = async |n: i64| {
            let client = gateway.client();
            if n % 2 == 0 {
                assert_each_once(
                    &client.batches(statement("SELECT * FROM test.crowded")).await.unwrap(),
                    2000,
                );
            } else {
                assert_eq!(
                    client.value(&format!("SELECT name FROM test.crowded WHERE __key = {n}")).await,
                    format!("name {n}")
                );
            }
        };
        join_all((0..200).map(work)).await;
        if let Some(simulator) = bed.sim() {
            assert!(simulator.activity().peak_queries_per_node <= 32, "{:?}", simulator.activity());
        }
    }
}

#[tokio::test]
async fn look_ups_pass_queries_that_take_every_scan_and_every_core() {
    let bed = own_simulator();
    bed.load("busy", numbers(3000));
    let gateway = Gateway::serve(&bed, &[SLOW_SCANS]);
    let client = gateway.client();
    let scan = client.info(statement("SELECT * FROM test.busy")).await.unwrap();
    let sum = "SELECT sum(a.n * b.n % 7 + c.n) FROM (SELECT n FROM test.busy LIMIT 5) a, \
               UNNEST(sequence(1, 10000)) b(n), UNNEST(sequence(1, 10000)) c(n), UNNEST(sequence(1, 10000)) d(n)";
    let sum = client.info(statement(sum)).await.unwrap();
    let mut streams = Vec::new();
    // The sums come last, since a heavy query waits for its turn even to be opened.
    for (info, count) in [(&scan, 40), (&sum, 2)] {
        let opening = (0..count).map(|_| client.open(&info.endpoint[0]));
        streams.extend(try_join_all(opening).await.unwrap());
    }

    for n in 0..10 {
        assert_eq!(
            gateway.client().value(&format!("SELECT n FROM test.busy WHERE __key = {n}")).await,
            n.to_string()
        );
    }
    assert_eq!(gateway.metric("aeroflight_flight_open_streams"), streams.len() as f64);
}

#[tokio::test]
async fn a_client_that_vanishes_leaves_no_server_job() {
    for bed in own_beds() {
        bed.load("deserted", numbers(5000));
        let gateway = Gateway::serve(&bed, &[SLOW_SCANS]);
        let info = gateway.client().info(statement("SELECT * FROM test.deserted")).await.unwrap();

        // Dropping this relay closes the socket with no word of HTTP/2, as a killed process does.
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let client = Client::connect(&format!("grpc://{}", listener.local_addr().unwrap()), None);
        let mut far = TcpStream::connect(gateway.url.trim_start_matches("grpc://")).await.unwrap();
        let relay = tokio::spawn(async move {
            tokio::io::copy_bidirectional(&mut listener.accept().await?.0, &mut far).await
        });
        let _stream = client.open(&info.endpoint[0]).await.unwrap();
        eventually("the scan runs", async || bed.active_queries() > 0).await;
        relay.abort();
        within(Duration::from_secs(2), "no job is left", async || bed.active_queries() == 0).await;
        assert_eq!(gateway.metric("aeroflight_flight_open_streams"), 0.0);
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn abandoned_sessions_statements_and_tickets_leave_memory_and_descriptors_flat() {
    const CLIENTS: usize = 60;
    const BALLAST: usize = 200_000;
    let gateway = Gateway::serve(simulator_with("abandoned", 10), &["--session-timeout=500ms"]);
    let sql = format!("SELECT n FROM test.abandoned WHERE name <> '{}'", "x".repeat(BALLAST));
    let descriptors = gateway.metric("process_open_fds");
    let round = async || {
        for _ in 0..CLIENTS {
            let client = gateway.client();
            client.prepare(&sql).await.unwrap();
            client.info(statement(&sql)).await.unwrap();
            client.update(&format!("PREPARE kept FROM {sql}")).await.unwrap();
        }
        eventually("no session is held", async || {
            gateway.metric("aeroflight_flight_sessions") == 0.0
        })
        .await;
        gateway.metric("process_resident_memory_bytes")
    };
    round().await;
    let (before, after) = (round().await, [round().await, round().await][1]);
    // To keep even one copy of each statement would take twice this.
    assert!(after - before < (CLIENTS * BALLAST) as f64, "{before} bytes, and then {after}");
    eventually("the sockets are closed", async || {
        gateway.metric("process_open_fds") < descriptors + 20.0
    })
    .await;
}

//! Work that is done between a client's calls changes no answer.

use std::time::Duration;

use aeroflight_engine::{Outcome, Query};
use aeroflight_testbed::Testbed;
use aeroflight_testbed::sim::Record;
use chrono::Utc;
use futures::TryStreamExt;
use itertools::Itertools;
use tokio::time::sleep;

use crate::gateway::{Gateway, cells_of, eventually};

/// A described query's plan lasts until the end of the second.
async fn start_of_a_second() {
    sleep(Duration::from_millis((1000 - Utc::now().timestamp_subsec_millis()).into())).await;
}

async fn describe(gateway: &Gateway, sql: &str) {
    let session = gateway.session.lock().clone();
    gateway.engine.describe(&session, sql).await.unwrap();
}

async fn submit(gateway: &Gateway, sql: &str) -> Query {
    let session = gateway.session.lock().clone();
    match gateway.engine.submit(&session, sql, None).await.unwrap() {
        Outcome::Query(query) => query,
        other => panic!("{other:?}"),
    }
}

async fn read(gateway: &Gateway, query: &Query) -> Vec<String> {
    let batches = gateway.engine.read(None, &query.parts[0]).await.unwrap();
    let batches: Vec<_> = batches.try_collect().await.unwrap();
    batches.iter().flat_map(cells_of).map(|row| row.join("|")).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_sees_what_changed_after_it_was_described() {
    let bed = Testbed::start(Default::default()).unwrap();
    let gateway = Gateway::on(&bed).await;
    let setup = [
        "CREATE TABLE t (id bigint PRIMARY KEY, n bigint)",
        "INSERT INTO t VALUES (1, 10)",
        "CREATE VIEW v AS SELECT 1 AS n",
        "CREATE FUNCTION f() RETURNS bigint RETURN 1",
    ];
    gateway.run(&setup).await;
    for (sql, change, row) in [
        ("SELECT * FROM t WHERE id = 1", "UPDATE t SET n = 11", "1|11"),
        ("SELECT * FROM t WHERE id = 1", "ALTER TABLE t ADD COLUMN m bigint", "1|11|NULL"),
        ("SELECT n FROM v", "CREATE OR REPLACE VIEW v AS SELECT 2 AS n", "2"),
        ("SELECT f()", "CREATE OR REPLACE FUNCTION f() RETURNS bigint RETURN 2", "2"),
        ("SELECT current_schema", "USE other", "other"),
    ] {
        start_of_a_second().await;
        describe(&gateway, sql).await;
        gateway.run(&[change]).await;
        assert_eq!(read(&gateway, &submit(&gateway, sql).await).await, [row], "{change}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_clock_is_read_when_a_query_is_run() {
    let bed = Testbed::start(Default::default()).unwrap();
    bed.load("expiring", [Record::new(1).bin("n", 1).ttl(1000)]);
    let gateway = Gateway::on(&bed).await;
    let run = async |sql| -> f64 {
        read(&gateway, &submit(&gateway, sql).await).await[0].parse().unwrap()
    };

    let now = "SELECT to_unixtime(now())";
    start_of_a_second().await;
    describe(&gateway, now).await;
    sleep(Duration::from_millis(50)).await;
    let before = Utc::now().timestamp_millis();
    assert!((run(now).await * 1000.0).round() as i64 >= before);

    let ttl = "SELECT __ttl FROM expiring";
    start_of_a_second().await;
    let earlier = run(ttl).await;
    sleep(Duration::from_millis(500)).await;
    describe(&gateway, ttl).await;
    start_of_a_second().await;
    assert!(run(ttl).await < earlier);
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_few_keys_are_read_before_the_ticket_comes_back() {
    let bed = Testbed::start(Default::default()).unwrap();
    bed.load("few", (0..40).map(|key| Record::new(key).without_stored_key().bin("n", key)));
    let gateway = Gateway::on(&bed).await;
    let keys = |count: i64| format!("SELECT n FROM few WHERE __key IN ({})", (0..count).join(", "));
    assert_eq!(gateway.rows(&keys(1)).await, ["0"]);
    let activity = || bed.sim().unwrap().activity();
    let before = activity();

    let many = submit(&gateway, &keys(17)).await;
    submit(&gateway, "SELECT n FROM few").await;
    let few = submit(&gateway, &keys(16)).await;
    eventually("the keys are read", async || activity().reads >= before.reads + 16).await;
    assert_eq!((activity().reads, activity().scans), (before.reads + 16, before.scans));

    // The second read of a ticket finds no plan waiting.
    for (query, rows) in [(&few, 16), (&few, 16), (&many, 17)] {
        assert_eq!(read(&gateway, query).await.len(), rows);
    }
}

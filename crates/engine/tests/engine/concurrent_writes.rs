//! Writers that meet each other, and readers that meet a replacement.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use aeroflight_engine::{ErrorKind, IngestMode, Outcome};
use aeroflight_testbed::Testbed;
use aerospike::{Bin, Key, WritePolicy};
use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::error::DataFusionError;
use futures::{StreamExt, stream};

use crate::gateway::{Gateway, eventually};

fn numbers(count: i64) -> RecordBatch {
    RecordBatch::try_from_iter([(
        "n",
        Arc::new(Int64Array::from_iter_values(0..count)) as ArrayRef,
    )])
    .unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn increments_from_two_gateways_and_a_native_writer_are_all_kept() {
    const ROUNDS: i64 = 25;
    for bed in Testbed::all() {
        let (first, second, client) =
            (Gateway::on(bed).await, Gateway::on(bed).await, bed.client().await);
        first
            .run(&[
                "CREATE TABLE counters (id bigint PRIMARY KEY, n bigint)",
                "INSERT INTO counters VALUES (1, 0), (2, 0)",
            ])
            .await;
        bed.enable_set_index("counters");
        let repeat = async |gateway: &Gateway, sql: &str| {
            for _ in 0..ROUNDS {
                gateway.expect(sql, &["2"]).await;
            }
        };
        let native = async {
            for id in (0..ROUNDS * 20).map(|round| round % 2 + 1) {
                let key = Key::new("test", "counters", id.into()).unwrap();
                client
                    .add(&WritePolicy::default(), &key, &[Bin::new("n", 1.into())])
                    .await
                    .unwrap();
                tokio::time::sleep(std::time::Duration::from_millis(2)).await;
            }
        };
        tokio::join!(
            repeat(&first, "UPDATE counters SET n = n + 1"),
            repeat(&second, "UPDATE counters SET n = n + 1 WHERE id IN (1, 2)"),
            repeat(
                &second,
                "INSERT INTO counters VALUES (1, 1), (2, 1) ON CONFLICT DO UPDATE SET n = counters.n + excluded.n"
            ),
            native,
        );
        first.expect("SELECT DISTINCT n FROM counters", &[&(ROUNDS * 13).to_string()]).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn readers_see_the_old_table_or_the_new_and_reloads_reuse_their_sets() {
    for real in Testbed::all().iter().map(|bed| bed.sim().is_none()) {
        let bed =
            Testbed::start(aeroflight_testbed::Options { real, ..Default::default() }).unwrap();
        let (writer, reader) = (Gateway::on(&bed).await, Gateway::on(&bed).await);
        writer.ingest("reloaded", IngestMode::Replace, &numbers(100)).await.unwrap();
        let is_done = AtomicBool::new(false);
        let reload = async {
            for round in 0..12 {
                writer
                    .ingest("reloaded", IngestMode::Replace, &numbers(100 + 100 * (round % 2)))
                    .await
                    .unwrap();
            }
            is_done.store(true, Ordering::Relaxed);
        };
        let read = async {
            while !is_done.load(Ordering::Relaxed) {
                match reader.cells("SELECT count(*) FROM reloaded", None).await {
                    Ok(count) => assert!(count == [["100"]] || count == [["200"]], "{count:?}"),
                    Err(cause) => assert_eq!(cause.kind(), ErrorKind::Aborted, "{cause}"),
                }
            }
        };
        tokio::join!(reload, read);

        reader.expect("SELECT count(*) FROM reloaded", &["200"]).await;
        reader.expect("SHOW TABLES", &["reloaded"]).await;
        // Three for the table, and one for the stored catalog.
        assert_eq!(bed.info("sets/test")[0].matches("set=").count(), 4);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_load_that_fails_or_is_abandoned_leaves_the_old_table() {
    for bed in Testbed::all() {
        let gateway = Gateway::on(bed).await;
        let batch = numbers(10);
        gateway.ingest("kept", IngestMode::Create, &numbers(3)).await.unwrap();

        let broken = stream::iter([
            Ok(batch.clone()),
            Err(DataFusionError::Execution("the upload broke".to_owned())),
        ]);
        assert!(gateway.ingest_stream("kept", IngestMode::Replace, &batch, broken).await.is_err());
        gateway.expect("SELECT count(*) FROM kept", &["3"]).await;

        let endless = stream::iter([Ok(batch.clone())]).chain(stream::pending());
        let has_records = || {
            bed.info("sets/test/abandoned")
                .iter()
                .any(|set| set.contains("objects=") && !set.contains("objects=0:"))
        };
        tokio::select! {
            _ = gateway.ingest_stream("abandoned", IngestMode::Create, &batch, endless) => panic!("the upload has no end"),
            () = async {
                eventually("rows are staged", async || has_records()).await;
                gateway.refuses("SELECT * FROM abandoned", &["does not exist"]).await;
            } => {}
        }
        eventually("the staged rows are deleted", async || !has_records()).await;
        gateway.refuses("SELECT * FROM abandoned", &["does not exist"]).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_ticket_for_a_dropped_table_is_an_error_and_not_an_empty_result() {
    for bed in Testbed::all() {
        let gateway = Gateway::on(bed).await;
        gateway.run(&["CREATE TABLE outlived AS SELECT 1 AS n"]).await;
        let Outcome::Query(query) = gateway.submit("SELECT n FROM outlived", None).await.unwrap()
        else {
            panic!()
        };
        gateway.run(&["DROP TABLE outlived", "CREATE TABLE outlived AS SELECT 2 AS n"]).await;

        let first = gateway.engine.read(None, &query.parts[0]).await.unwrap().next().await;

        assert!(first.unwrap().unwrap_err().to_string().contains("replaced or dropped"));
    }
}

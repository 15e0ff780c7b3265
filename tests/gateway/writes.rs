//! Writes run exactly once on every route, and bulk ingest.

use std::sync::Arc;

use aeroflight_testbed::Testbed;
use arrow::array::{ArrayRef, BinaryArray, RecordBatch};
use arrow::datatypes::Schema;
use arrow_flight::sql::{
    CommandPreparedStatementUpdate, CommandStatementIngest, TableDefinitionOptions,
    TableExistsOption as Exists, TableNotExistOption as Missing,
};
use arrow_flight::{CancelStatus, FlightDescriptor, IpcMessage};
use futures::{StreamExt, stream};
use tonic::Code;

use crate::client::{assert_refused, command, messages, prepared, rows, statement};
use crate::process::{Gateway, eventually};
use crate::samples::{integers, numbers};
use crate::tickets::cancel;

pub(crate) fn ingest(table: &str, if_not_exist: Missing, if_exists: Exists) -> FlightDescriptor {
    let options =
        TableDefinitionOptions { if_not_exist: if_not_exist.into(), if_exists: if_exists.into() };
    command(&CommandStatementIngest {
        table_definition_options: Some(options),
        table: table.into(),
        schema: Some("test".into()),
        ..Default::default()
    })
}

#[tokio::test]
async fn a_write_runs_once_on_every_route() {
    for bed in Testbed::all() {
        bed.load("counter", numbers(1));
        let gateway = Gateway::serve(bed, &["--allow-writes"]);
        let client = gateway.client();
        let (sql, count) = ("UPDATE test.counter SET n = n + 1", async || {
            client.value("SELECT n FROM test.counter").await
        });

        let plan = client.prepare(sql).await.unwrap();
        assert!(Schema::try_from(IpcMessage(plan.dataset_schema)).unwrap().fields().is_empty());
        let described = client.rpc().get_schema(statement(sql)).await.unwrap().into_inner();
        assert_eq!(Schema::try_from(described).unwrap().field(0).name(), "rows");
        assert_eq!(count().await, "0");

        assert_eq!(client.update(sql).await.unwrap(), 1);
        assert_eq!(count().await, "1");

        // JDBC sends a batch of no columns and no rows.
        let handle = plan.prepared_statement_handle;
        let update =
            command(&CommandPreparedStatementUpdate { prepared_statement_handle: handle.clone() });
        let nothing = RecordBatch::new_empty(Arc::new(Schema::empty()));
        assert_eq!(client.put(update, vec![nothing]).await.unwrap(), 1);
        assert_eq!(count().await, "2");

        for (descriptor, expected) in [(statement(sql), "3"), (prepared(handle), "4")] {
            let info = client.info(descriptor).await.unwrap();
            assert_eq!((count().await.as_str(), info.total_records), (expected, 1));
            for _ in 0..2 {
                assert_eq!(rows(&client.read(&info).await.unwrap()), [["1"]]);
            }
            assert_eq!(cancel(&client, &info).await.unwrap(), CancelStatus::NotCancellable);
            assert_eq!(count().await, expected);
        }

        let handle = client
            .prepare("UPDATE test.counter SET n = n + ?")
            .await
            .unwrap()
            .prepared_statement_handle;
        let update =
            command(&CommandPreparedStatementUpdate { prepared_statement_handle: handle.clone() });
        let batches = vec![integers("0", [10, 100]), integers("0", [1000])];
        assert_eq!(client.put(update.clone(), batches).await.unwrap(), 3);
        assert_eq!(client.put(update, vec![integers("0", [])]).await.unwrap(), 0);
        let bound = client.bind(handle, integers("0", [10_000])).await.unwrap();
        assert_eq!(count().await, "1114");
        assert_eq!(client.fetch(prepared(bound)).await.unwrap(), [["1"]]);
        assert_eq!(count().await, "11114");

        // A batch of a statement without parameters has rows but no columns.
        let prepared_statement_handle =
            client.prepare(sql).await.unwrap().prepared_statement_handle;
        let thrice = integers("0", 0..3).project(&[]).unwrap();
        let update = command(&CommandPreparedStatementUpdate { prepared_statement_handle });
        assert_eq!(client.put(update, vec![thrice]).await.unwrap(), 3);
        assert_eq!(count().await, "11117");
    }
}

#[tokio::test]
async fn ingest_creates_appends_and_replaces() {
    for bed in Testbed::all() {
        let gateway = Gateway::serve(bed, &["--allow-writes"]);
        let client = gateway.client();
        let put = async |missing, exists, n| {
            client.put(ingest("ingested", missing, exists), vec![integers("n", [n, n])]).await
        };
        let sum = async || client.value("SELECT sum(n) FROM test.ingested").await;

        assert_refused(put(Missing::Fail, Exists::Append, 1).await, Code::NotFound, "ingested");
        assert_eq!(put(Missing::Create, Exists::Fail, 1).await.unwrap(), 2);
        assert_refused(
            put(Missing::Create, Exists::Fail, 1).await,
            Code::AlreadyExists,
            "ingested",
        );
        put(Missing::Fail, Exists::Append, 10).await.unwrap();
        put(Missing::Create, Exists::Append, 100).await.unwrap();
        assert_eq!(sum().await, "222");
        put(Missing::Create, Exists::Replace, 4).await.unwrap();
        assert_eq!(sum().await, "8");
        assert_refused(
            put(Missing::Fail, Exists::Fail, 1).await,
            Code::InvalidArgument,
            "table_definition_options",
        );
    }
}

#[tokio::test]
async fn an_upload_that_is_cut_off_replaces_nothing() {
    let gateway = Gateway::serve(Testbed::simulator(), &["--allow-writes"]);
    let client = gateway.client();
    let replace = || ingest("cut_off", Missing::Create, Exists::Replace);
    client.put(replace(), vec![integers("n", [7])]).await.unwrap();

    let running = "SELECT count(*) FROM system.runtime.queries WHERE state = 'RUNNING' AND query NOT LIKE 'SELECT%'";
    let begun = stream::iter(messages(replace(), vec![integers("n", 0..100)]).await);
    // Dropping the call resets its stream, which is how gRPC cancels.
    tokio::select! {
        outcome = client.upload(begun.chain(stream::pending())) => panic!("{outcome:?}"),
        () = eventually("the ingest runs", async || client.value(running).await == "1") => {}
    }
    eventually("the ingest has ended", async || client.value(running).await == "0").await;
    assert_eq!(client.value("SELECT n FROM test.cut_off").await, "7");
}

#[tokio::test]
async fn a_message_may_take_64_mib_and_no_more() {
    let gateway = Gateway::serve(Testbed::simulator(), &["--allow-writes"]);
    let put = async |blobs| {
        let column: ArrayRef =
            Arc::new(BinaryArray::from_iter_values(vec![vec![7; 512 << 10]; blobs]));
        let batch = RecordBatch::try_from_iter([("blob", column)]).unwrap();
        gateway
            .client()
            .put(ingest("large_messages", Missing::Create, Exists::Append), vec![batch])
            .await
    };
    assert_eq!(put(128).await.unwrap(), 128);
    assert_refused(put(132).await, Code::ResourceExhausted, "64 MiB");
}

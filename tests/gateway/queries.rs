//! Queries by every route, and the codes that they fail with.

use std::sync::Arc;

use aeroflight_testbed::Testbed;
use aeroflight_testbed::sim::{Record, Value};
use arrow::array::{ArrayRef, Int8Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Schema};
use arrow_flight::sql::{
    ActionClosePreparedStatementRequest, CommandStatementQuery, CommandStatementSubstraitPlan,
    ProstMessageExt,
};
use arrow_flight::{Criteria, Empty, FlightDescriptor, IpcMessage};
use futures::{TryStreamExt, stream};
use tonic::Code;

use crate::client::{assert_refused, command, prepared, statement};
use crate::process::{Files, Gateway, flag};
use crate::samples::{SLOW_SCANS, assert_each_once, bulky, integers, numbers, simulator_with};

fn path(names: &[&str]) -> FlightDescriptor {
    FlightDescriptor::new_path(names.iter().map(|&name| name.to_owned()).collect())
}

#[tokio::test]
async fn every_route_gives_the_same_schema_and_rows() {
    for bed in Testbed::all() {
        bed.load("routes", numbers(3000));
        let gateway = Gateway::serve(bed, &[]);
        let (client, sql) = (gateway.client(), "SELECT * FROM test.routes");
        let plan = client.prepare(sql).await.unwrap();
        let schema = Schema::try_from(IpcMessage(plan.dataset_schema)).unwrap();
        for descriptor in [
            statement(sql),
            prepared(plan.prepared_statement_handle),
            FlightDescriptor::new_cmd(sql),
            // These first bytes also read as a protobuf field of the right length.
            FlightDescriptor::new_cmd(format!("\n {sql:<32}")),
            path(&["test", "routes"]),
            path(&["aerospike", "test", "routes"]),
        ] {
            let described = client.rpc().get_schema(descriptor.clone()).await.unwrap().into_inner();
            assert_eq!(Schema::try_from(described).unwrap(), schema);
            let poll =
                client.rpc().poll_flight_info(descriptor.clone()).await.unwrap().into_inner();
            assert_eq!((poll.flight_descriptor, poll.info.unwrap().endpoint.len()), (None, 1));

            let info = client.info(descriptor).await.unwrap();
            assert_eq!((info.endpoint.len(), info.total_records), (1, -1));
            assert_eq!(info.clone().try_decode_schema().unwrap(), schema);
            assert_each_once(&client.read(&info).await.unwrap(), 3000);
        }
        assert_eq!(client.query("SELECT * FROM test.routes WHERE n < 0").await.unwrap().len(), 0);
    }
}

#[tokio::test]
async fn a_listed_flight_is_read_whole_by_its_one_ticket() {
    let gateway = Gateway::serve(simulator_with("listed_flight", 50), &[]);
    let client = gateway.client().with("split_number", "4");
    let criteria = client.request(Criteria { expression: "listed_fl%".into() });
    let flights: Vec<_> = client
        .rpc()
        .list_flights(criteria)
        .await
        .unwrap()
        .into_inner()
        .try_collect()
        .await
        .unwrap();
    let [flight] = flights.try_into().unwrap();
    assert_eq!(flight.flight_descriptor, Some(path(&["aerospike", "test", "listed_flight"])));
    let batches: Vec<_> =
        client.open(&flight.endpoint[0]).await.unwrap().try_collect().await.unwrap();
    assert_each_once(&batches, 50);
}

#[tokio::test]
async fn a_path_is_a_name_and_never_sql() {
    let gateway = Gateway::serve(simulator_with("quoted", 1), &[]);
    let client = gateway.client();
    assert_refused(client.info(path(&["test", "quoted\" --"])).await, Code::NotFound, "quoted");
    assert_refused(client.info(path(&[])).await, Code::InvalidArgument, "[schema, table]");
    assert_eq!(client.with("schema", "test").fetch(path(&["quoted"])).await.unwrap().len(), 1);
}

#[tokio::test]
async fn parameters_bind_by_position_and_are_cast() {
    let gateway = Gateway::serve(simulator_with("bound", 20), &[]);
    let client = gateway.client();
    let values = |n: i8| {
        let columns: [ArrayRef; 2] =
            [Arc::new(Int8Array::from(vec![n])), Arc::new(StringArray::from(vec!["name 9"]))];
        RecordBatch::try_from_iter(std::iter::zip(["0", "1"], columns)).unwrap()
    };
    for sql in [
        "SELECT n FROM test.bound WHERE n = ? OR name = ? ORDER BY n",
        "SELECT n FROM test.bound WHERE name = $2 OR n = $1 ORDER BY n",
    ] {
        let plan = client.prepare(sql).await.unwrap();
        let parameters = Schema::try_from(IpcMessage(plan.parameter_schema)).unwrap();
        let types: Vec<_> = parameters
            .fields()
            .iter()
            .map(|it| (it.data_type().clone(), it.is_nullable()))
            .collect();
        assert_eq!(types, [(DataType::Int64, true), (DataType::Utf8, true)]);

        // Go binds to the handle that the last bind returned.
        let mut handle = plan.prepared_statement_handle.clone();
        for n in [3, 4] {
            handle = client.bind(handle, values(n)).await.unwrap();
            assert_eq!(
                client.fetch(prepared(handle.clone())).await.unwrap().concat(),
                [&n.to_string(), "9"]
            );
        }
        // Older clients ignore the handle that a bind returns.
        let original = plan.prepared_statement_handle.clone();
        client.bind(original.clone(), values(5)).await.unwrap();
        assert_eq!(client.fetch(prepared(original)).await.unwrap().concat(), ["5", "9"]);

        let too_few = client.bind(handle, integers("0", [1])).await.unwrap();
        assert_refused(client.fetch(prepared(too_few)).await, Code::InvalidArgument, "parameter");
        assert_refused(
            client.fetch(prepared(plan.prepared_statement_handle)).await,
            Code::InvalidArgument,
            "parameter",
        );
    }
}

#[tokio::test]
async fn a_ticket_outlives_its_statement_and_can_be_read_again() {
    let gateway = Gateway::serve(simulator_with("replayed", 10), &[]);
    let client = gateway.client();
    let handle =
        client.prepare("SELECT n FROM test.replayed").await.unwrap().prepared_statement_handle;
    let info = client.info(prepared(handle.clone())).await.unwrap();
    let close = ActionClosePreparedStatementRequest { prepared_statement_handle: handle };
    client.action("ClosePreparedStatement", &close.as_any()).await.unwrap();
    for _ in 0..2 {
        assert_each_once(&gateway.client().read(&info).await.unwrap(), 10);
    }
}

#[tokio::test]
async fn each_failure_has_its_code_and_names_its_cause() {
    let bed = simulator_with("failing", 10);
    bed.load("misfits", [Record::new(1).bin("n", "seven")]);
    bed.load("garbled", [Record::new(1).bin("text", Value::String(vec![b'a', 0xff]))]);
    let files = Files::new();
    let definition = |set, column, kind| {
        format!(
            r#"{{"schemaName": "test", "tableName": "{set}", "columns": [{{"name": "{column}", "type": "{kind}"}}]}}"#
        )
    };
    files.write("", "misfits.json", &definition("misfits", "n", "bigint"));
    files.write("", "garbled.json", &definition("garbled", "text", "varchar"));
    let gateway = Gateway::serve(bed, &[&flag("table-desc-dir", files.path())]);
    let client = gateway.client();
    for (sql, code, text) in [
        ("SELEC 1", Code::InvalidArgument, "SELEC"),
        ("SELECT * FROM test.nowhere", Code::NotFound, "nowhere"),
        ("SELECT * FROM nowhere.failing", Code::NotFound, "nowhere"),
        ("SELECT 1 / (n - n) FROM test.failing", Code::InvalidArgument, "zero"),
        ("SELECT * FROM test.misfits", Code::FailedPrecondition, "strict-schemas"),
        ("SELECT * FROM test.garbled", Code::FailedPrecondition, "UTF-8"),
        ("DELETE FROM test.failing", Code::PermissionDenied, "--allow-writes"),
    ] {
        assert_refused(client.query(sql).await, code, text);
    }

    let long =
        client.query(&format!("SELECT * FROM test.\"{}\"", "é".repeat(20_000))).await.unwrap_err();
    assert!(long.message().len() < 2100 && long.message().contains("éé"), "{long:?}");

    let in_transaction =
        CommandStatementQuery { query: "SELECT 1".into(), transaction_id: Some("t".into()) };
    assert_refused(
        client.info(command(&in_transaction)).await,
        Code::InvalidArgument,
        "autocommit",
    );
    assert_refused(
        client.info(command(&CommandStatementSubstraitPlan::default())).await,
        Code::Unimplemented,
        "Substrait",
    );
    assert_refused(client.action("BeginTransaction", &()).await, Code::Unimplemented, "autocommit");
    assert_refused(client.action("Dance", &()).await, Code::Unimplemented, "Dance");
    assert_refused(
        client.rpc().do_exchange(stream::empty()).await,
        Code::Unimplemented,
        "DoExchange",
    );
    assert_refused(client.upload(stream::empty()).await, Code::InvalidArgument, "descriptor");
}

#[tokio::test]
async fn every_listed_action_exists() {
    let gateway = Gateway::serve(Testbed::simulator(), &[]);
    let client = gateway.client();
    let actions: Vec<_> = client
        .rpc()
        .list_actions(Empty {})
        .await
        .unwrap()
        .into_inner()
        .try_collect()
        .await
        .unwrap();
    assert_eq!(actions.len(), 7);
    for action in actions {
        let code = client.action(&action.r#type, &()).await.err().map(|status| status.code());
        assert!(matches!(code, None | Some(Code::InvalidArgument)), "{}: {code:?}", action.r#type);
    }
}

#[tokio::test]
async fn a_quiet_stream_sends_its_schema_and_then_empty_batches() {
    let gateway = Gateway::serve(simulator_with("quiet", 3000), &[SLOW_SCANS]);
    let client = gateway.client();
    let info = client.info(statement("SELECT sum(n) FROM test.quiet")).await.unwrap();
    let mut stream = client.open(&info.endpoint[0]).await.unwrap();
    assert_eq!(stream.try_next().await.unwrap().unwrap().num_rows(), 0);
}

#[tokio::test]
async fn a_look_up_is_whole_if_it_is_too_large_or_too_slow_for_one_write() {
    let bed = Testbed::simulator();
    bed.load("looked_up", bulky(2000));
    for (options, count) in [(&[][..], 1), (&[], 2000), (&[SLOW_SCANS], 6)] {
        let gateway = Gateway::serve(bed, options);
        let keys: Vec<_> = (0..count).map(|key| key.to_string()).collect();
        let sql = format!("SELECT * FROM test.looked_up WHERE __key IN ({})", keys.join(", "));
        assert_each_once(&gateway.client().batches(statement(&sql)).await.unwrap(), count);
    }
}

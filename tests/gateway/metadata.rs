//! Flight SQL's metadata commands.

use std::collections::BTreeMap;

use aeroflight_testbed::Testbed;
use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Schema, UInt32Type};
use arrow_flight::sql::*;
use arrow_flight::{Criteria, IpcMessage};
use futures::TryStreamExt;

use crate::client::{Client, command};
use crate::process::{Files, Gateway, aeroflight, flag};
use crate::samples::{numbers, own_simulator, simulator_with};

const PEOPLE: &str = r#"{
    "schemaName": "test", "tableName": "Meta_People", "primaryKey": "n", "comment": "Everyone",
    "columns": [{"name": "n", "type": "bigint"}, {"name": "name", "type": "varchar", "hidden": true}]
}"#;

pub(crate) fn tables(pattern: &str, include_schema: bool) -> CommandGetTables {
    CommandGetTables {
        table_name_filter_pattern: Some(pattern.into()),
        include_schema,
        ..Default::default()
    }
}

pub(crate) async fn table_names(client: &Client, listing: CommandGetTables) -> Vec<String> {
    client.fetch(command(&listing)).await.unwrap().into_iter().map(|row| row[2].clone()).collect()
}

async fn columns(client: &Client, pattern: &str) -> Schema {
    let batches = client.batches(command(&tables(pattern, true))).await.unwrap();
    let bytes = batches[0]["table_schema"].as_binary::<i32>().value(0).to_vec();
    Schema::try_from(IpcMessage(bytes.into())).unwrap()
}

#[tokio::test]
async fn catalogs_schemas_and_tables_follow_their_filters() {
    for bed in Testbed::all() {
        for set in ["filter_a", "filterXa", "Filter_B"] {
            bed.load(set, numbers(1));
        }
        let gateway = Gateway::serve(bed, &[]);
        let client = gateway.client();
        assert!(
            client
                .fetch(command(&CommandGetCatalogs {}))
                .await
                .unwrap()
                .concat()
                .contains(&"aerospike".into())
        );
        assert_eq!(
            client.fetch(command(&CommandGetTableTypes {})).await.unwrap(),
            [["TABLE"], ["VIEW"]]
        );
        for (catalog, count) in [
            (None, 1),
            (Some(""), 1),
            (Some("%"), 1),
            (Some("aerospike"), 1),
            (Some("aero_pike"), 0),
        ] {
            let listing = CommandGetDbSchemas {
                catalog: catalog.map(Into::into),
                db_schema_filter_pattern: Some("te%".into()),
            };
            assert_eq!(
                client.fetch(command(&listing)).await.unwrap(),
                vec![["aerospike", "test"]; count]
            );
        }
        for (pattern, expected) in [
            ("filter%", &["filterXa", "filter_a"][..]),
            ("filter_a", &["filterXa", "filter_a"]),
            (r"filter\_a", &["filter_a"]),
            ("FILTER_B", &["Filter_B"]),
            ("FILTER%", &[]),
        ] {
            assert_eq!(table_names(&client, tables(pattern, false)).await, expected, "{pattern}");
        }
        for (kind, count) in [("TABLE", 1), ("BASE TABLE", 1), ("VIEW", 0)] {
            let listing =
                CommandGetTables { table_types: vec![kind.into()], ..tables("Filter%", false) };
            assert_eq!(table_names(&client, listing).await.len(), count, "{kind}");
        }
    }
}

#[tokio::test]
async fn columns_carry_their_types_and_hidden_ones_come_on_request() {
    let files = Files::new();
    files.write("", "people.json", PEOPLE);
    let gateway = Gateway::serve(
        simulator_with("meta_unlisted", 3),
        &[&flag("table-desc-dir", files.path())],
    );
    let client = gateway.client();

    let visible = columns(&client, "Meta_People").await;
    assert_eq!(visible.fields().len(), 1);
    assert_eq!(visible.field(0).metadata()["ARROW:FLIGHT:SQL:TYPE_NAME"], "bigint");
    assert_eq!(visible.metadata()["ARROW:FLIGHT:SQL:REMARKS"], "Everyone");

    let all = columns(&client.with("aeroflight-hidden-columns", "true"), "Meta_People").await;
    let is_hidden =
        |name| all.field_with_name(name).unwrap().metadata().contains_key("aeroflight:hidden");
    assert_eq!(["n", "name", "__digest"].map(is_hidden), [false, true, true]);

    assert_eq!(table_names(&client, tables("meta_un%", true)).await, [""; 0]);
    assert!(columns(&client, "meta_unlisted").await.field_with_name("name").is_ok());
    assert_eq!(table_names(&client, tables("meta_absent", true)).await, [""; 0]);

    let keys =
        |table: &str| command(&CommandGetPrimaryKeys { table: table.into(), ..Default::default() });
    let expected = ["aerospike", "test", "Meta_People", "n", "Meta_People_pkey", "1"];
    assert_eq!(client.fetch(keys("Meta_People")).await.unwrap(), [expected]);
    assert!(client.fetch(keys("Meta%")).await.unwrap().is_empty());
    for descriptor in [
        command(&CommandGetImportedKeys::default()),
        command(&CommandGetExportedKeys::default()),
        command(&CommandGetCrossReference::default()),
    ] {
        let batches = client.batches(descriptor).await.unwrap();
        assert_eq!((batches[0].num_columns(), batches[0].num_rows()), (13, 0));
    }
}

#[tokio::test]
async fn sql_info_has_every_id_as_the_member_that_drivers_cast_to() {
    let gateway = Gateway::serve(Testbed::simulator(), &[]);
    let client = gateway.client();
    let members = |batch: &RecordBatch| -> BTreeMap<u32, i8> {
        let ids = batch["info_name"].as_primitive::<UInt32Type>().values().iter().copied();
        ids.zip(batch["value"].as_union().type_ids().iter().copied()).collect()
    };
    let member = |id| match id {
        0..=2 | 504 | 513 | 514 | 529..=531 => 0,
        503 | 505 | 507 | 541..=555 | 557..=562 => 2,
        8 | 100 | 101 | 522 | 525 | 526 | 528 | 533..=535 | 538 | 540 | 564 | 567..=571 => 3,
        508..=512 => 4,
        517 => 5,
        _ => 1,
    };
    let expected = (0..=5).chain([8, 9, 100, 101]).chain(500..=576).map(|id| (id, member(id)));
    let all = client.batches(command(&CommandGetSqlInfo::default())).await.unwrap();
    assert_eq!(members(&all[0]), expected.collect());

    let some =
        client.fetch(command(&CommandGetSqlInfo { info: vec![3, 8, 10, 99_999] })).await.unwrap();
    assert_eq!(
        some,
        [["3", "{bool_value=true}"], ["8", "{int32_bitmask=0}"], ["10", "{bool_value=false}"]]
    );
}

#[tokio::test]
async fn the_types_and_functions_that_are_advertised_exist() {
    let gateway = Gateway::serve(Testbed::simulator(), &[]);
    let client = gateway.client();
    let types = client.fetch(command(&CommandGetXdbcTypeInfo::default())).await.unwrap();
    assert_eq!(types.len(), 14);
    for row in types {
        assert_eq!(client.value(&format!("SELECT CAST(NULL AS {})", row[0])).await, "NULL");
    }
    let bigint =
        client.fetch(command(&CommandGetXdbcTypeInfo { data_type: Some(-5) })).await.unwrap();
    assert_eq!((bigint.len(), bigint[0][0].as_str()), (1, "bigint"));

    let known: Vec<_> = client
        .query("SHOW FUNCTIONS")
        .await
        .unwrap()
        .into_iter()
        .map(|row| row[0].clone())
        .collect();
    for row in
        client.fetch(command(&CommandGetSqlInfo { info: (509..=512).collect() })).await.unwrap()
    {
        let names = row[1].split(['[', ']']).nth(1).unwrap().split(", ");
        assert_eq!(
            names.filter(|name| !known.iter().any(|it| it == name)).collect::<Vec<_>>(),
            [""; 0]
        );
    }
}

#[tokio::test]
async fn listing_a_thousand_tables_samples_none_and_columns_are_sampled_once() {
    let bed = own_simulator();
    for n in 0..1000 {
        bed.load(&format!("set{n:03}"), numbers(1));
    }
    let gateway = Gateway::serve(&bed, &[]);
    let (client, scans) = (gateway.client(), || bed.sim().unwrap().activity().scans);
    assert_eq!(table_names(&client, tables("set%", false)).await.len(), 1000);
    let flights = client.rpc().list_flights(Criteria { expression: "set%".into() }).await.unwrap();
    assert_eq!(flights.into_inner().try_collect::<Vec<_>>().await.unwrap().len(), 1000);
    assert_eq!(scans(), 0);

    assert_eq!(table_names(&client, tables("set00%", true)).await.len(), 10);
    let sampled = scans();
    assert!(sampled >= 10);
    assert_eq!(table_names(&client, tables("set00%", true)).await.len(), 10);
    assert_eq!(scans(), sampled);
}

#[tokio::test]
async fn a_cluster_that_is_down_leaves_the_others_listed() {
    let (files, down) = (Files::new(), own_simulator());
    let catalog = |name: &str, bed: &Testbed| {
        let text = format!("connector.name=aerospike\naerospike.hostlist={}\n", bed.seeds());
        files.write("catalog", &format!("{name}.properties"), &text)
    };
    let flags = [catalog("east", simulator_with("federated", 1)), catalog("west", &down)];
    down.kill(0);
    let gateway = Gateway::start(aeroflight(["serve"]).args(flags));
    let client = gateway.client();
    assert_eq!(
        client.fetch(command(&tables("federated", false))).await.unwrap(),
        [["east", "test", "federated", "TABLE"]]
    );
    let west = CommandGetDbSchemas { catalog: Some("west".into()), ..Default::default() };
    assert_eq!(client.fetch(command(&west)).await.unwrap_err().code(), tonic::Code::Unavailable);
}

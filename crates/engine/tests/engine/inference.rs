//! Tables with no definition.

use aeroflight_testbed::sim::{Record, Value};
use aeroflight_testbed::{SECOND_NAMESPACE, Testbed};
use serde_json::json;

use crate::gateway::Gateway;

#[tokio::test(flavor = "multi_thread")]
async fn columns_are_alphabetical_and_mixed_types_widen() {
    for bed in Testbed::all() {
        let records = [
            Record::new("a")
                .bin("Number", 1)
                .bin("mixed", 1)
                .bin("doc", json!({"k": [1]}))
                .bin("flag", true),
            Record::new("b").bin("Number", 2.5).bin("mixed", "x"),
        ];
        bed.load("inferred", records);
        let gateway = Gateway::on(bed).await;

        assert_eq!(
            gateway.columns("SELECT * FROM inferred").await,
            ["__key varchar", "doc json", "flag boolean", "mixed json", "Number double"]
        );
        gateway
            .expect(
                "SELECT * FROM INFERRED",
                &[r#"a|{"k":[1]}|true|1|1.0"#, r#"b|NULL|NULL|"x"|2.5"#],
            )
            .await;
        let nested = gateway.engine.infer(None, "test", "inferred", true).await.unwrap();
        assert!(nested.contains("array(bigint)"), "{nested}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_record_without_the_selected_bin_is_still_a_row() {
    for bed in Testbed::all() {
        bed.load(
            "sparse",
            [Record::new(1).bin("a", 1), Record::new(2).bin("b", 2), Record::new(3).bin("b", 3)],
        );
        let gateway = Gateway::on(bed).await;

        gateway.expect("SELECT a FROM sparse", &["1", "NULL", "NULL"]).await;
        gateway.expect("SELECT count(*), sum(a) FROM sparse", &["3|1"]).await;
        gateway.expect("SELECT sum(coalesce(a, 10)), count(a) FROM sparse", &["21|1"]).await;
        gateway.expect("SELECT sum(a), count(a) FROM sparse", &["1|1"]).await;
        gateway.expect("SELECT count(*) FROM sparse WHERE a IS NULL", &["2"]).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_misfit_widens_the_type_so_that_the_retry_works() {
    for bed in Testbed::all() {
        bed.load("widened", [Record::new(1).bin("n", 1)]);
        let gateway = Gateway::on(bed).await;
        gateway.expect("SELECT n FROM widened", &["1"]).await;

        bed.load("widened", [Record::new(2).bin("n", 1.5)]);
        gateway.refuses("SELECT n FROM widened", &["run the query again"]).await;
        gateway.expect("SELECT n FROM widened", &["1.0", "1.5"]).await;

        bed.load("widened", [Record::new("three").bin("n", 3)]);
        gateway.refuses("SELECT * FROM widened", &["__key", "run the query again"]).await;
        gateway.expect("SELECT * FROM widened", &["\"three\"|3.0", "1|1.0", "2|1.5"]).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn bins_that_the_sample_missed_are_found_and_never_lost_in_a_copy() {
    for bed in Testbed::all() {
        let add = |key: i64, bin: &str| {
            bed.load("missed", [Record::new(key).without_stored_key().bin(bin, key)])
        };
        add(1, "a");
        let gateway = Gateway::on(bed).await;
        gateway.expect("SELECT * FROM missed", &["1"]).await;

        add(2, "named");
        gateway.expect("SELECT sum(NAMED) FROM missed", &["2"]).await;
        gateway.refuses("SELECT absent FROM missed", &["absent"]).await;

        bed.load("missed_outer", [Record::new(1).bin("shared", 7)]);
        bed.load("missed_inner", [Record::new(1).bin("a", 1)]);
        gateway.expect("SELECT a FROM missed_inner", &["1"]).await;
        bed.load("missed_inner", [Record::new(2).bin("shared", 8)]);
        gateway.expect("SELECT count(*) FROM missed_outer o WHERE EXISTS (SELECT 1 FROM missed_inner WHERE shared = o.shared)", &["0"]).await;

        add(3, "met");
        assert_eq!(gateway.rows("SELECT * FROM missed").await.len(), 3);
        assert_eq!(
            gateway.columns("SELECT * FROM missed").await,
            ["a bigint", "met bigint", "named bigint"]
        );

        add(4, "copied");
        gateway
            .expect("CREATE TABLE missed_part AS SELECT a, met, named FROM missed", &["4"])
            .await;
        gateway.expect("ANALYZE missed", &["4"]).await;
        add(5, "last");
        gateway
            .refuses(
                "CREATE TABLE missed_copy AS SELECT * FROM missed",
                &["bin last", "run the statement again"],
            )
            .await;
        gateway.expect("CREATE TABLE missed_copy AS SELECT * FROM missed", &["5"]).await;
        gateway.expect("SELECT sum(copied), sum(last) FROM missed_copy", &["4|5"]).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn names_that_differ_only_in_case_both_stay_reachable() {
    for bed in Testbed::all() {
        bed.load("Cased", [Record::new(1).bin("Ab", 1).bin("aB", 2).bin("__digest", 3)]);
        bed.load("CASED", [Record::new(1).bin("x", 4)]);
        let gateway = Gateway::on(bed).await;

        gateway.expect(r#"SELECT "Ab", "aB" FROM "Cased""#, &["1|2"]).await;
        gateway.expect(r#"SELECT * FROM "Cased""#, &["1|1|2|3"]).await;
        gateway.expect(r#"SELECT X FROM "CASED""#, &["4"]).await;
        gateway.refuses("SELECT * FROM cased", &["ambiguous"]).await;
        gateway.refuses(r#"SELECT ab FROM "Cased""#, &["ambiguous"]).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn record_columns_are_selectable_and_the_default_table_has_the_records_in_no_set() {
    for bed in Testbed::all() {
        bed.load_into(SECOND_NAMESPACE, "", [Record::new(1).bin("a", 1).ttl(1_000)]);
        bed.load_into(SECOND_NAMESPACE, "in_a_set", [Record::new(1).bin("a", Value::list([1]))]);
        let gateway = Gateway::on(bed).await;

        let sql = "SELECT a, __generation, __ttl BETWEEN 900 AND 1001, __expiry > now(), __record, length(__digest) FROM other.__default";
        gateway.expect(sql, &[r#"1|1|true|true|{"a":1}|20"#]).await;
        gateway.expect("SELECT __ttl, __expiry FROM other.in_a_set WHERE __last_update > now() - INTERVAL '1' HOUR", &["-1|NULL"]).await;
        gateway.expect("SELECT a FROM other.in_a_set WHERE __last_update < TIMESTAMP '2020-01-01 00:00:00 UTC'", &[]).await;
        gateway.refuses("SELECT __last_update FROM other.in_a_set", &["cannot be selected"]).await;
        gateway.refuses("TRUNCATE TABLE other.__default", &["DELETE FROM"]).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_empty_sample_is_not_cached() {
    for bed in Testbed::all() {
        bed.load("refilled", [Record::new(1).bin("old", 1)]);
        let gateway = Gateway::on(bed).await;
        gateway.run(&["TRUNCATE TABLE refilled"]).await;
        gateway.expect("SELECT * FROM refilled", &[]).await;

        bed.load("refilled", [Record::new(1).bin("new", "x")]);
        gateway.expect("SELECT * FROM refilled", &["1|x"]).await;
    }
}

//! Equality on `__key` is equality of digests, whether or not records store their key.

use std::sync::Arc;

use aeroflight_testbed::Testbed;
use aeroflight_testbed::sim::Record;
use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use itertools::Itertools;

use crate::gateway::{Gateway, definition};

fn keyless(keys: impl IntoIterator<Item = i64>) -> impl Iterator<Item = Record> {
    keys.into_iter().map(|key| Record::new(key).without_stored_key().bin("n", key * 10))
}

#[tokio::test(flavor = "multi_thread")]
async fn unstored_keys_are_found_and_shown_in_every_plan() {
    for bed in Testbed::all() {
        bed.load("keyless", keyless(1..=4));
        bed.load("key_refs", [Record::new(2).bin("id", 2), Record::new(9).bin("id", 9)]);
        let declared =
            Gateway::defining(bed, [definition("keyless", &["__key bigint", "n bigint"])]).await;
        declared.expect("SELECT k FROM (SELECT __key AS k FROM keyless UNION ALL VALUES NULL, 5) WHERE k <> 4", &["5"]).await;
        for (gateway, pushdown) in
            itertools::iproduct!([&declared, &Gateway::on(bed).await], [true, false])
        {
            gateway.run(&[&format!("SET SESSION pushdown = {pushdown}")]).await;
            for (sql, rows) in [
                ("SELECT __key, n FROM keyless WHERE n = 10", &["NULL|10"][..]),
                ("SELECT __key, n FROM keyless WHERE __key = 2", &["2|20"]),
                ("SELECT __key, n FROM keyless WHERE 1 + 1 = __key AND n > 20", &[]),
                ("SELECT __key FROM keyless WHERE __key IN (1, 3, 99, NULL)", &["1", "3"]),
                ("SELECT __key, n FROM keyless WHERE __key = 1 OR n = 40", &["1|10", "NULL|40"]),
                ("SELECT n FROM keyless WHERE __key <> 1 AND NOT __key IN (2, 3)", &["40"]),
                ("SELECT n FROM keyless WHERE __key NOT IN (1, NULL)", &[]),
                ("SELECT n FROM keyless WHERE __key = 2.0 OR __key = 3.5", &["20"]),
                (
                    "SELECT count_if(__key = 1), count_if(__key IS DISTINCT FROM 1) FROM keyless",
                    &["1|3"],
                ),
                ("SELECT k FROM (SELECT __key AS k FROM keyless) WHERE k = 4", &["4"]),
                ("SELECT k FROM (SELECT DISTINCT __key AS k FROM keyless) WHERE k = 4", &["4"]),
                (
                    "SELECT k FROM (SELECT __key AS k FROM keyless UNION ALL SELECT __key FROM keyless) WHERE k = 4",
                    &["4", "4"],
                ),
                ("SELECT k.__key, n FROM key_refs r JOIN keyless k ON k.__key = r.id", &["2|20"]),
                ("SELECT k.__key, n FROM key_refs r, keyless k WHERE r.id = k.__key", &["2|20"]),
                (
                    "SELECT id, k.__key, n FROM key_refs r LEFT JOIN keyless k ON k.__key = r.id",
                    &["2|2|20", "9|NULL|NULL"],
                ),
                ("SELECT id, n FROM key_refs r JOIN keyless k ON k.__key = r.__key", &["2|20"]),
                (
                    "SELECT n FROM key_refs r JOIN keyless k ON k.__key = CAST(r.id AS decimal(38, 0))",
                    &["20"],
                ),
                ("SELECT n FROM key_refs r JOIN keyless k ON k.__key = r.id + 0e0", &["20"]),
                ("SELECT id, n FROM key_refs JOIN keyless USING (__key)", &["2|20"]),
                ("SELECT count(*) FROM keyless a JOIN keyless b ON a.__key = b.__key", &["4"]),
                (
                    "SELECT __key, n FROM keyless WHERE __key IN (SELECT id FROM key_refs)",
                    &["2|20"],
                ),
                (
                    "SELECT count(*) FROM keyless WHERE __key NOT IN (SELECT id FROM key_refs)",
                    &["3"],
                ),
                (
                    "SELECT n FROM keyless WHERE __key IN (SELECT __key FROM keyless WHERE n = 30)",
                    &["30"],
                ),
                ("SELECT id FROM key_refs WHERE id IN (SELECT __key FROM keyless)", &["2"]),
                (
                    "SELECT id FROM key_refs r WHERE EXISTS (SELECT 1 FROM keyless k WHERE k.__key = r.id)",
                    &["2"],
                ),
                (
                    "SELECT n FROM keyless k WHERE EXISTS (SELECT 1 FROM key_refs r WHERE k.__key = r.id)",
                    &["20"],
                ),
            ] {
                gateway.expect(sql, rows).await;
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_compared_value_picks_the_digest_of_a_key_with_no_type() {
    for bed in Testbed::all() {
        let records = [
            Record::new(7).bin("kind", "integer"),
            Record::new("7").bin("kind", "string"),
            Record::new(vec![7_u8]).bin("kind", "blob"),
        ];
        bed.load("untyped", records.map(Record::without_stored_key));
        let gateway = Gateway::on(bed).await;

        assert_eq!(
            gateway.columns("SELECT __key FROM untyped WHERE __key = 7").await,
            ["__key bigint"]
        );
        gateway.expect("SELECT __key, kind FROM untyped WHERE __key = 7", &["7|integer"]).await;
        gateway.expect("SELECT __key, kind FROM untyped WHERE __key = '7'", &["7|string"]).await;
        gateway.expect("SELECT __key, kind FROM untyped WHERE __key = X'07'", &["07|blob"]).await;
        gateway
            .expect(
                "SELECT __key, kind FROM untyped WHERE __key IN (7, '7')",
                &["\"7\"|string", "7|integer"],
            )
            .await;
        let seven =
            RecordBatch::try_from_iter([("0", Arc::new(Int64Array::from(vec![7])) as ArrayRef)])
                .unwrap();
        assert_eq!(
            gateway.cells("SELECT kind FROM untyped WHERE __key = ?", Some(&seven)).await.unwrap(),
            [["integer"]]
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_that_neither_set_stores_cannot_be_joined() {
    for bed in Testbed::all() {
        bed.load("left_keyless", keyless(1..=2));
        bed.load("right_keyless", keyless(1..=2));
        let tables = ["left_keyless", "right_keyless"]
            .map(|table| definition(table, &["__key bigint", "n bigint"]));
        for gateway in [Gateway::defining(bed, tables).await, Gateway::on(bed).await] {
            gateway
                .refuses(
                    "SELECT count(*) FROM left_keyless l JOIN right_keyless r ON l.__key = r.__key",
                    &["do not store"],
                )
                .await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_digests_and_primary_keys_are_looked_up() {
    for bed in Testbed::all() {
        bed.load(
            "looked_up",
            (0..3_000).map(|key| Record::new(key).bin("id", key).bin("n", key % 7)),
        );
        let mut table = definition("looked_up", &["id bigint", "n bigint"]);
        table["primaryKey"] = "id".into();
        let gateway = Gateway::defining(bed, [table]).await;
        let digest =
            hex::encode(aerospike_arrow::digest("looked_up", aerospike_arrow::KeyRef::Integer(5)));

        for (filter, records, rows) in [
            ("__key = 5".to_owned(), 1, &["5"][..]),
            (format!("__digest = X'{digest}'"), 1, &["5"]),
            ("id IN (5, 6, 5, 9999)".to_owned(), 3, &["5", "6"]),
            ("(id = 1 OR id = 2 OR id = 8 OR id = 9) AND n = 1".to_owned(), 4, &["1", "8"]),
            ("id BETWEEN 3 AND 4".to_owned(), 2, &["3", "4"]),
        ] {
            let sql = format!("SELECT __key FROM looked_up WHERE {filter}");
            gateway.expect(&sql, rows).await;
            gateway
                .plans(&sql, &[&format!("key look-up of {records} record"), "!FilterExec"])
                .await;
        }
        for key in ["__key", "id"] {
            let sql = format!(
                "SELECT sum(t.id) FROM UNNEST(sequence(1, 200)) AS u (k) JOIN looked_up t ON t.{key} = u.k"
            );
            gateway.expect(&sql, &["20100"]).await;
            gateway
                .plans(
                    &format!("ANALYZE {sql}"),
                    &["key look-up of 200 records", "received: 200 records"],
                )
                .await;
        }
        let many = (0..20_000).join(", ");
        gateway
            .expect(&format!("SELECT count(*) FROM looked_up WHERE __key IN ({many})"), &["3000"])
            .await;
        gateway.refuses("SELECT n FROM looked_up WHERE __key = '5'", &["varchar"]).await;
    }
}

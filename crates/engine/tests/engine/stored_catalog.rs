//! What SQL creates is shared, lasts, and never takes what is not its own.

use aeroflight_engine::ErrorKind;
use aeroflight_testbed::Testbed;
use aeroflight_testbed::sim::Record;
use tempfile::TempDir;

use crate::gateway::{Gateway, definition};

#[tokio::test(flavor = "multi_thread")]
async fn other_gateways_see_each_change_and_sql_cannot_see_the_catalog_s_set() {
    for bed in Testbed::all() {
        let (first, second) = (Gateway::on(bed).await, Gateway::on(bed).await);
        second.refuses("SELECT * FROM shared", &["does not exist"]).await;
        first
            .run(&[
                "CREATE TABLE shared (a bigint) WITH (ttl = 1000)",
                "INSERT INTO shared VALUES (1)",
            ])
            .await;
        second.expect("SELECT *, __ttl BETWEEN 900 AND 1001 FROM shared", &["1|true"]).await;
        first.run(&["ALTER TABLE shared ADD COLUMN b varchar"]).await;
        second.expect("SELECT * FROM shared", &["1|NULL"]).await;

        let creations = (0..8).map(|number| {
            let gateway = [&first, &second][number % 2];
            async move {
                gateway
                    .cells(&format!("CREATE TABLE raced_{} (a bigint)", number / 2), None)
                    .await
                    .is_ok()
            }
        });
        assert_eq!(
            futures::future::join_all(creations).await.iter().filter(|&&is_ok| is_ok).count(),
            4
        );
        assert_eq!(second.rows("SHOW TABLES LIKE 'raced%'").await.len(), 4);

        second.expect("SHOW TABLES LIKE '%aeroflight%'", &[]).await;
        second.refuses("SELECT * FROM __aeroflight_catalog", &["does not exist"]).await;
        second
            .refuses(
                "CREATE TABLE peek (body varchar) WITH (set = '__aeroflight_catalog')",
                &["belongs to"],
            )
            .await;
        second.refuses("CREATE TABLE peek (a bigint) WITH (set = 'shared')", &["belongs to"]).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn sets_that_the_gateway_did_not_create_are_never_dropped_or_replaced() {
    for bed in Testbed::all() {
        for set in ["foreign", "foreign_defined", "foreign_neighbour"] {
            bed.load(set, [Record::new(1).bin("n", 1)]);
        }
        let gateway = Gateway::defining(bed, [definition("foreign_defined", &["n bigint"])]).await;

        gateway.refuses(r#"DROP TABLE "foreign""#, &["did not create", "TRUNCATE"]).await;
        gateway.refuses("DROP TABLE foreign_defined", &["--table-desc-dir"]).await;
        assert_eq!(
            gateway
                .refuses(r#"CREATE TABLE "foreign" (n bigint)"#, &["WITH (set = 'foreign')"])
                .await
                .kind(),
            ErrorKind::AlreadyExists
        );
        gateway
            .refuses(r#"CREATE OR REPLACE TABLE "foreign" AS SELECT 2 AS n"#, &["did not create"])
            .await;
        gateway.run(&["CREATE TABLE overlay (n integer) WITH (set = 'foreign')"]).await;
        gateway.expect("SELECT * FROM overlay", &["1"]).await;
        gateway.refuses(r#"SELECT * FROM "foreign""#, &["is the table overlay"]).await;
        gateway
            .refuses("CREATE OR REPLACE TABLE overlay AS SELECT 2 AS n", &["did not create"])
            .await;
        gateway.run(&["DROP TABLE overlay"]).await;
        gateway.expect(r#"SELECT n FROM "foreign""#, &["1"]).await;

        gateway.run(&[r#"TRUNCATE TABLE "foreign""#]).await;
        gateway.expect("SELECT n FROM foreign_neighbour", &["1"]).await;

        gateway
            .run(&[
                "CREATE TABLE taken_over (n bigint)",
                "INSERT INTO taken_over VALUES (1)",
                "DROP TABLE taken_over",
            ])
            .await;
        bed.load("taken_over", [Record::new(1).bin("theirs", 5)]);
        gateway.refuses("CREATE TABLE taken_over (n bigint)", &["did not create"]).await;
        gateway.expect("SELECT theirs FROM taken_over", &["5"]).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn views_and_functions_mean_the_same_from_every_schema() {
    let gateway = Gateway::on(Testbed::simulator()).await;
    for (schema, n) in [("first_home", 1), ("second_home", 2)] {
        let statements = [
            format!("CREATE SCHEMA {schema}"),
            format!("USE {schema}"),
            format!("CREATE TABLE t AS SELECT {n} AS n"),
            "CREATE FUNCTION home() RETURNS integer RETURN (SELECT max(n) FROM t)".to_owned(),
            "CREATE VIEW v AS SELECT home() AS n".to_owned(),
        ];
        gateway.run(&statements.each_ref().map(String::as_str)).await;
    }
    gateway.expect("SELECT first_home.home(), home(), n FROM first_home.v", &["1|2|1"]).await;
}

/// This is format 1. It must open in every later release.
const EXPORT: &str = include_str!("../fixtures/catalog-format-1.json");

#[tokio::test(flavor = "multi_thread")]
async fn an_export_imports_into_a_new_cluster_and_exports_the_same() {
    let bed = Testbed::start(Default::default()).unwrap();
    bed.load(
        "shop.orders",
        [Record::new(1).bin("id", 1).bin("total_with_ta~1", "9.50").bin("old", 1)],
    );
    let gateway = Gateway::on(&bed).await;
    let (given, written) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    std::fs::write(given.path().join("test.json"), EXPORT).unwrap();

    assert_eq!(gateway.engine.import_catalog(None, given.path()).await.unwrap(), 3);
    assert_eq!(gateway.engine.import_catalog(None, given.path()).await.unwrap(), 0);

    gateway.expect("SELECT * FROM shop.doubled", &["19.00"]).await;
    let paths = gateway.engine.export_catalog(None, written.path()).await.unwrap();
    let json = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
    assert_eq!(json(&std::fs::read_to_string(&paths[0]).unwrap()), json(EXPORT));
    gateway.refuses("DROP SCHEMA shop", &["not empty"]).await;
    gateway
        .run(&[
            "DROP VIEW shop.doubled",
            "DROP FUNCTION shop.twice",
            "DROP TABLE shop.orders",
            "DROP SCHEMA shop",
        ])
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_catalog_from_a_newer_gateway_is_refused_and_not_overwritten() {
    let bed = Testbed::start(Default::default()).unwrap();
    bed.load(
        "__aeroflight_catalog",
        [Record::new("root").bin("format", 2).bin("revision", "r").bin("body", "{}")],
    );
    Gateway::on(&bed)
        .await
        .refuses("CREATE TABLE t (a bigint)", &["format 2", "upgrade the gateway"])
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn show_create_table_gives_a_statement_that_makes_the_same_table() {
    let gateway = Gateway::on(Testbed::simulator()).await;
    let create = r#"CREATE TABLE shown (id bigint PRIMARY KEY, "a long name with spaces" row("select" timestamp(9)) COMMENT 'it''s') COMMENT 'c' WITH (ttl = 5)"#;
    gateway.run(&[create]).await;
    let shown = gateway.rows("SHOW CREATE TABLE shown").await.concat();
    gateway.run(&["DROP TABLE shown", &shown]).await;
    gateway.expect("SHOW CREATE TABLE shown", &[&shown]).await;
    assert!(
        shown.contains("epoch_nanos")
            && shown.contains("ttl = 5")
            && shown.contains("PRIMARY KEY (id)"),
        "{shown}"
    );
}

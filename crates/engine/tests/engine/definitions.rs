//! Definition files: their rules, their errors and their reloading.

use std::path::Path;

use aeroflight_engine::{Engine, EngineSettings, ErrorKind, Severity};
use aeroflight_testbed::Testbed;
use aeroflight_testbed::sim::{Record, Value};
use serde_json::json;
use tempfile::TempDir;

use crate::gateway::{Gateway, Setup, catalog, definition, eventually};

async fn start_error(folder: &Path) -> String {
    let catalog = catalog(
        "aerospike",
        &Testbed::simulator().seeds(),
        &[("table-desc-dir", folder.to_str().unwrap())],
    );
    Engine::start(EngineSettings { catalogs: vec![catalog], ..Default::default() })
        .await
        .unwrap_err()
        .to_string()
}

#[tokio::test]
async fn bad_files_stop_the_start_and_name_the_file_the_line_and_the_cause() {
    let table = |column: &str| {
        format!("[\n{{\"schemaName\": \"test\", \"tableName\": \"t\",\n\"columns\": [{column}]}}]")
    };
    for (text, parts) in [
        (table(r#"{"name": "a", "type": "varchr"}"#), &["varchr", "line 3"][..]),
        (table(r#"{"name": "a", "typ": "bigint"}"#), &["unknown field `typ`", "line 3"]),
        (
            table(r#"{"name": "a", "type": "date", "format": "julian"}"#),
            &["julian", "epoch_millis"],
        ),
        (
            table(r#"{"name": "sixteen_bytes_ab", "type": "bigint"}"#),
            &["line 2", "sixteen_bytes_ab", "15 bytes"],
        ),
        (table(r#"{"name": "__key", "type": "double"}"#), &["a key is bigint"]),
        (
            table(r#"{"name": "a", "type": "bigint"}, {"name": "a", "type": "bigint"}"#),
            &["declared twice"],
        ),
        (
            table(&format!(
                r#"{{"name": "a", "type": "{}bigint{}"}}"#,
                "array(".repeat(9_999),
                ")".repeat(9_999)
            )),
            &["line 3"],
        ),
        (table("{"), &["line 3"]),
    ] {
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("bad.json"), &text).unwrap();
        let message = start_error(folder.path()).await;
        assert!(parts.iter().chain(&["bad.json"]).all(|part| message.contains(part)), "{message}");
        assert!(message.len() < 1_000, "{} bytes", message.len());
    }
}

#[tokio::test]
async fn a_duplicate_table_names_both_files_and_a_missing_folder_its_setting() {
    let folder = TempDir::new().unwrap();
    for name in ["first.json", "second.json"] {
        std::fs::write(folder.path().join(name), definition("t", &["a bigint"]).to_string())
            .unwrap();
    }
    let message = start_error(folder.path()).await;
    assert!(message.contains("first.json") && message.contains("second.json"), "{message}");

    let message = start_error(&folder.path().join("absent")).await;
    assert!(message.contains("absent") && message.contains("--table-desc-dir"), "{message}");
}

#[tokio::test(flavor = "multi_thread")]
async fn edits_load_through_symlinks_and_a_bad_edit_keeps_the_last_good_state() {
    let bed = Testbed::simulator();
    bed.load("edited", [Record::new(1).bin("a", 1).bin("b", "two")]);
    let gateway = Gateway::on(bed).await;
    let elsewhere = TempDir::new().unwrap();
    let target = elsewhere.path().join("target");
    let shows = async |row: &str| {
        eventually(row, async || gateway.rows("SELECT * FROM edited").await == [row]).await
    };

    std::fs::write(&target, definition("edited", &["a bigint"]).to_string()).unwrap();
    std::os::unix::fs::symlink(&target, gateway.definitions.path().join("link.json")).unwrap();
    std::fs::write(gateway.definitions.path().join("ignored.JSON"), "not read").unwrap();
    shows("1").await;

    let as_windows_saves_it =
        format!("\u{feff}{:#}\n", definition("edited", &["b VARCHAR"])).replace('\n', "\r\n");
    std::fs::write(&target, as_windows_saves_it).unwrap();
    shows("two").await;

    std::fs::write(&target, "{").unwrap();
    tokio::time::sleep(std::time::Duration::from_millis(2_200)).await;
    gateway.expect("SELECT * FROM edited", &["two"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn definitions_hide_other_sets_from_listings_but_not_from_queries() {
    for bed in Testbed::all() {
        bed.load(
            "listed_set",
            [Record::new(1).bin("stored_name", 1).bin("secret", 2).bin("day", 19_782)],
        );
        bed.load("listed_not", [Record::new(1).bin("a", 1)]);
        let columns = json!([
            {"name": "shownName", "type": "integer", "bin": "stored_name"},
            {"name": "secret", "type": "bigint", "hidden": true},
            {"name": "day", "type": "date", "format": "epoch_days"},
        ]);
        let table = json!({"schemaName": "test", "tableName": "listed_table", "set": "listed_set", "columns": columns});
        let gateway = Gateway::defining(bed, [table.clone()]).await;

        gateway.expect("SHOW TABLES LIKE 'listed%'", &["listed_table"]).await;
        gateway.expect("SELECT a FROM listed_not", &["1"]).await;
        gateway.expect("SELECT *, secret FROM listed_table", &["1|2024-02-29|2"]).await;
        assert_eq!(
            gateway.columns("SELECT shownname, SHOWNNAME FROM listed_table").await,
            ["shownName integer"; 2]
        );
        gateway.refuses("SELECT * FROM listed_set", &["is the table listed_table"]).await;
        assert_eq!(
            gateway
                .refuses("SELECT * FROM listed_tabel", &["Did you mean listed_table?"])
                .await
                .kind(),
            ErrorKind::NotFound
        );

        let setup = Setup {
            definitions: vec![table],
            properties: vec![("list-undeclared-sets", "true")],
            ..Setup::default()
        };
        Gateway::with(bed, setup)
            .await
            .expect("SHOW TABLES LIKE 'listed%'", &["listed_not", "listed_table"])
            .await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_misfit_fails_the_query_even_under_a_filter_or_else_reads_as_null() {
    for bed in Testbed::all() {
        bed.load(
            "misfits",
            [
                Record::new(1).bin("n", 1),
                Record::new(2).bin("n", "two"),
                Record::new(3).bin("other", 3),
            ],
        );
        let definitions = vec![definition("misfits", &["n bigint"])];
        let digest =
            hex::encode(aerospike_arrow::digest("misfits", aerospike_arrow::KeyRef::Integer(2)));

        let strict = Gateway::defining(bed, definitions.clone()).await;
        for sql in [
            "SELECT n FROM misfits",
            "SELECT count(*) FROM misfits WHERE n = 1",
            "SELECT sum(n) FROM misfits",
        ] {
            strict
                .refuses(
                    sql,
                    &["aerospike.test.misfits", "column n", &digest, "string", "strict-schemas"],
                )
                .await;
        }

        let lax = Gateway::with(
            bed,
            Setup {
                definitions,
                properties: vec![("strict-schemas", "false")],
                ..Setup::default()
            },
        )
        .await;
        lax.expect("SELECT n FROM misfits", &["1", "NULL", "NULL"]).await;
        lax.expect("SELECT count(*) FROM misfits WHERE n IS NULL", &["2"]).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn check_finds_misfits_misspelt_bins_and_a_wrong_primary_key() {
    for bed in Testbed::all() {
        bed.load(
            "checked",
            (0..20).map(|key| {
                Record::new(key)
                    .bin("id", key + 1)
                    .bin("firstName", "x")
                    .bin("n", Value::from("text"))
            }),
        );
        let mut table = definition("checked", &["id bigint", "firstname varchar", "n bigint"]);
        table["primaryKey"] = "id".into();

        let findings = Gateway::defining(bed, [table]).await.engine.check().await;

        let has = |severity, part: &str| {
            findings.iter().any(|each| {
                each.subject.ends_with(".checked")
                    && each.severity == severity
                    && each.message.contains(part)
            })
        };
        assert!(has(Severity::Error, "not the key of 20 of 20"), "{findings:#?}");
        assert!(has(Severity::Error, "column n"), "{findings:#?}");
        assert!(has(Severity::Warning, "Did you mean firstName?"), "{findings:#?}");
    }
}

//! CREATE TABLE AS, INSERT and replacement.

use std::sync::Arc;
use std::time::Duration;

use aeroflight_lake::ErrorKind::{Aborted, AlreadyExists, InvalidArgument};
use datafusion::error::DataFusionError;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::SessionContext;
use futures::{StreamExt, stream};
use parquet::file::reader::{FileReader, SerializedFileReader};

use crate::site::{Site, assert_fails, columns, rows_of};

impl Site {
    async fn wait_for_files(&self, wanted: impl Fn(&[String]) -> bool) {
        let wait = async {
            while !wanted(&self.files()) {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), wait)
            .await
            .unwrap_or_else(|_| panic!("{:?}", self.files()));
    }
}

#[tokio::test]
async fn every_type_comes_back_from_every_format() {
    const COLUMNS: &str = "b boolean, i tinyint, l bigint, r real, d double, n decimal(38,10), s varchar, y varbinary, day date, \
        t0 timestamp(0), t9 timestamp(9), z timestamp(6) with time zone, clock time(0), j json, a array(double), \
        m map(integer, json), w row(x varchar, y array(row(z date)))";
    let rows = r#"{"b": true, "i": -128, "l": 9223372036854775807, "r": 0.1, "d": 1.234, "n": "-1234567890123456789012345678.0123456789",
        "s": " a,;\"b\"\r\n\\é ", "y": "AP8=", "day": "0001-01-01", "t0": "9999-12-31 23:59:59", "t9": "1969-12-31 23:59:59.999999999",
        "z": "2024-01-31T10:00:00.000001+02:00", "clock": "23:59:59", "j": {"k": [1.10, "x"]}, "a": ["NaN", "-Infinity", null, 1e300],
        "m": {"1": "v", "2": null}, "w": {"x": "inf", "y": [{"z": "2024-02-29"}, null]}}
        {"d": "Infinity", "s": "", "y": "", "j": "", "a": [], "m": {}, "w": {}} {"s": "s", "j": 1} {}"#;
    let site = Site::new();
    let expected = site.put("source", rows).read("format=json", COLUMNS).await.unwrap();

    for (index, properties) in [
        "",
        "format=json",
        "format=csv",
        "format=csv csv_separator=;",
        r"format=csv csv_decimal_separator=, csv_escape=\ null_format=s skip_header_line_count=2",
        "format=csv skip_header_line_count=0",
        "partitioned_by=b+l+d+n+s+day+t0+z",
    ]
    .into_iter()
    .enumerate()
    {
        site.declare(&site.layout("format=json"), COLUMNS).await.unwrap();
        let layout = site
            .create(&site.layout_at(&index.to_string(), properties), None, "SELECT * FROM t")
            .await
            .unwrap();
        assert_eq!(site.read_with(&layout, COLUMNS).await.unwrap(), expected, "{properties}");
    }
    let inferred = columns(site.lake.infer(&site.layout_at("0", "")).await.unwrap().fields());
    assert!(
        inferred.contains("t0 timestamp(3)")
            && inferred.contains("j json, a array(double), m map(integer, json)"),
        "{inferred}"
    );
}

#[tokio::test]
async fn a_csv_export_keeps_rows_that_are_all_null() {
    let site = Site::new();
    let layout = site
        .create(&site.layout("format=csv"), None, "SELECT unnest([NULL, 'a', NULL]) AS a")
        .await
        .unwrap();

    assert_eq!(site.read_with(&layout, "").await.unwrap(), ["NULL", "NULL", "a"]);
}

#[tokio::test]
async fn an_empty_export_still_has_columns() {
    let site = Site::new();
    let layout =
        site.create(&site.layout(""), None, "SELECT 1 AS a, NULL AS b WHERE false").await.unwrap();

    assert_eq!(site.infer("").await.unwrap(), "a bigint, b varchar");
    assert_eq!(site.append(&layout, "SELECT 1 AS a, 'x' AS b").await.unwrap(), 1);
    assert_eq!(site.append(&layout, "SELECT 1 AS a, 'x' AS b WHERE false").await.unwrap(), 0);
    assert_eq!(site.read_with(&layout, "").await.unwrap(), ["1|x"]);
}

#[tokio::test]
async fn a_failed_export_leaves_no_file() {
    let site = Site::new();
    for properties in ["", "format=csv", "format=json partitioned_by=p"] {
        let (layout, state) = (site.layout(properties), site.context.state());
        let failing = async || {
            let rows = site.rows("SELECT value AS n, value % 40 AS p FROM range(200)").await;
            rows_of(
                rows.schema(),
                rows.chain(stream::iter([Err(DataFusionError::Execution(
                    "the source broke".into(),
                ))])),
            )
        };

        let created = site.lake.create(&state, &layout, None, failing().await).await.map(drop);
        let appended = site.lake.append(&state, &layout, failing().await).await.map(drop);

        for outcome in [created, appended] {
            assert!(
                matches!(outcome, Err(DataFusionError::Execution(cause)) if cause == "the source broke")
            );
        }
        assert_eq!(site.files(), [""; 0]);
    }
}

#[tokio::test]
async fn an_export_in_progress_is_unseen_and_goes_when_dropped() {
    let site = Site::new();
    let (layout, state, rows) =
        (site.layout("format=json"), site.context.state(), site.rows("SELECT 1 AS a").await);
    let mut export = Box::pin(site.lake.append(
        &state,
        &layout,
        rows_of(rows.schema(), rows.chain(stream::pending())),
    ));
    tokio::select! {
        outcome = &mut export => panic!("{outcome:?}"),
        () = site.wait_for_files(|files| !files.is_empty()) => {}
    }
    assert!(site.read_with(&layout, "a bigint").await.unwrap().is_empty());

    drop(export);

    site.wait_for_files(<[_]>::is_empty).await;
}

#[tokio::test]
async fn creating_over_other_data_is_refused() {
    let site = Site::new();
    let (layout, sql) = (site.layout("format=json"), "SELECT 1 AS a");
    let stored = site.put("_SUCCESS", "x").create(&layout, None, sql).await.unwrap();
    assert_fails(site.create(&layout, None, sql).await, AlreadyExists, &["aeroflight-"]);
    assert_fails(site.create(&layout, Some(&layout), sql).await, AlreadyExists, &["aeroflight-"]);
    assert_fails(
        site.create(&site.layout_at("t/inner", ""), Some(&stored), sql).await,
        InvalidArgument,
        &["within the table"],
    );

    let before = site.put("theirs", r#"{"a": 2}"#).files();

    assert_fails(site.create(&layout, Some(&stored), sql).await, AlreadyExists, &["t/theirs"]);
    assert_fails(
        site.append(&site.layout_at("t/theirs", "format=json"), sql).await,
        InvalidArgument,
        &["single file"],
    );
    assert_eq!(site.files(), before);
    assert_eq!(site.read_with(&stored, "").await.unwrap(), ["1", "2"]);
}

#[tokio::test]
async fn replacing_in_place_never_mixes_old_and_new_rows() {
    let site = Site::new();
    let declared = site.layout("partitioned_by=p");
    let old = site.create(&declared, None, "SELECT 1 AS a, 'x' AS p").await.unwrap();
    site.append(&old, "SELECT 2 AS a, 'y' AS p").await.unwrap();
    site.declare(&old, "").await.unwrap();

    let export =
        site.start(&declared, Some(&old), "SELECT a * 10 AS a, 'x' AS p FROM t").await.unwrap();
    let new = export.layout().clone();
    for (layout, expected) in
        [(&old, ["1|x", "2|y"]), (&declared, ["1|x", "2|y"]), (&new, ["10|x", "20|x"])]
    {
        assert_eq!(site.read_with(layout, "").await.unwrap(), expected);
    }
    assert_eq!(export.commit().await.unwrap(), 2);

    for layout in [&new, &declared] {
        assert_eq!(site.read_with(layout, "").await.unwrap(), ["10|x", "20|x"]);
    }
    assert_fails(site.read_with(&old, "a bigint, p varchar").await, Aborted, &["replaced"]);
    assert_fails(site.append(&old, "SELECT 3 AS a, 'z' AS p").await, Aborted, &["replaced"]);
    assert_eq!(site.files().len(), 2, "one marker and one file");
    assert!(!site.path("p=y").exists());
}

#[tokio::test]
async fn an_uncommitted_replacement_leaves_the_old_table() {
    let site = Site::new();
    let old = site.create(&site.layout(""), None, "SELECT 1 AS a").await.unwrap();
    let before = site.files();

    drop(site.start(&site.layout("format=csv"), Some(&old), "SELECT 2 AS a").await.unwrap());

    site.wait_for_files(|files| files == before).await;
    assert_eq!(site.read_with(&old, "").await.unwrap(), ["1"]);
}

#[tokio::test]
async fn what_a_crash_leaves_is_ignored_and_goes_with_the_next_replacement() {
    let site = Site::new();
    let old = site.create(&site.layout(""), None, "SELECT 1 AS a").await.unwrap();
    std::mem::forget(
        site.start(
            &site.layout("format=csv partitioned_by=p"),
            Some(&old),
            "SELECT 2 AS a, 2 AS p",
        )
        .await
        .unwrap(),
    );
    assert_eq!(site.read_with(&old, "").await.unwrap(), ["1"]);

    site.create(&site.layout(""), Some(&old), "SELECT 3 AS a").await.unwrap();

    assert_eq!((site.read("", "").await.unwrap(), site.files().len()), (vec!["3".to_owned()], 2));
}

#[tokio::test]
async fn replacing_elsewhere_leaves_the_old_files() {
    let site = Site::new();
    let old = site.create(&site.layout(""), None, "SELECT 1 AS a").await.unwrap();

    let new = site.create(&site.layout_at("t2", ""), Some(&old), "SELECT 2 AS a").await.unwrap();

    assert_eq!(site.read_with(&old, "").await.unwrap(), ["1"]);
    assert_eq!(site.read_with(&new, "").await.unwrap(), ["2"]);
}

#[tokio::test]
async fn of_two_exports_to_one_location_the_slower_is_refused() {
    let site = Site::new();
    let (layout, state, rows) =
        (site.layout("format=json"), site.context.state(), site.rows("SELECT 1 AS a").await);
    let (finish, finished) = tokio::sync::oneshot::channel::<()>();
    let held = rows_of(rows.schema(), rows.chain(stream::pending()).take_until(finished));
    let quicker = async {
        site.wait_for_files(|files| !files.is_empty()).await;
        site.create(&layout, None, "SELECT 2 AS a").await.unwrap();
        drop(finish);
    };

    let (slower, ()) = tokio::join!(site.lake.create(&state, &layout, None, held), quicker);

    assert_fails(slower, AlreadyExists, &[]);
    assert_eq!(
        (site.read("format=json", "").await.unwrap(), site.files().len()),
        (vec!["2".to_owned()], 2)
    );
}

#[tokio::test]
async fn little_memory_makes_row_groups_smaller() {
    let mut site = Site::new();
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(200_000, 1.0).build_arc().unwrap();
    site.context = SessionContext::new_with_config_rt(
        site.context.copied_config().with_target_partitions(1),
        Arc::clone(&runtime),
    );

    site.append(&site.layout(""), "SELECT value AS n FROM range(50000)").await.unwrap();

    let reader =
        SerializedFileReader::new(std::fs::File::open(site.path(&site.files()[0])).unwrap())
            .unwrap();
    assert!(reader.num_row_groups() > 2);
    assert_eq!(
        (reader.metadata().file_metadata().num_rows(), runtime.memory_pool.reserved()),
        (50_000, 0)
    );
}

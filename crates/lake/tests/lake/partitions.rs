//! Hive's partition folders.

use aeroflight_lake::ErrorKind::{DataLoss, FailedPrecondition, InvalidArgument};
use itertools::Itertools;

use crate::site::{Site, assert_fails};

const BY_DAY_AND_CITY: &str = "format=json partitioned_by=day+city";

fn site() -> Site {
    let site = Site::new();
    site.put("Day=2024-01-01/city=New York/data", r#"{"n": 1}"#)
        .put("Day=2024-01-01/city=a%2Fb%3D50%25/data", r#"{"n": 2}"#)
        .put("Day=2024-01-02/city=__HIVE_DEFAULT_PARTITION__/data", r#"{"n": 3}"#);
    site
}

#[tokio::test]
async fn folders_give_typed_columns() {
    let site = site();

    for properties in [BY_DAY_AND_CITY, "format=json"] {
        assert_eq!(site.infer(properties).await.unwrap(), "n bigint, Day date, city varchar");
        let rows = site.read(properties, "city varchar, n bigint, day date").await.unwrap();
        assert_eq!(rows, ["NULL|3|2024-01-02", "New York|1|2024-01-01", "a/b=50%|2|2024-01-01"]);
    }
    assert_fails(
        site.infer("format=json partitioned_by=year").await,
        InvalidArgument,
        &["year=value"],
    );
}

#[tokio::test]
async fn folders_that_cannot_match_are_not_opened() {
    let site = site();
    site.put("Day=2023-01-01/city=Oslo/data", "broken")
        .declare(&site.layout(BY_DAY_AND_CITY), "n bigint, day date, city varchar")
        .await
        .unwrap();
    assert_fails(
        site.query("SELECT n FROM t WHERE n = 1 OR city = 'x'").await,
        DataLoss,
        &["city=Oslo/data"],
    );
    // Listing this folder would fail.
    std::os::unix::fs::symlink("data", site.path("Day=2023-01-01/city=Oslo/link")).unwrap();

    for (filter, expected) in [
        ("day > DATE '2024-01-01'", "3"),
        ("city IS NULL", "3"),
        ("city LIKE 'a/%' AND n > 0", "2"),
        ("lower(city) = 'new york' OR day = DATE '2030-01-01'", "1"),
    ] {
        assert_eq!(
            site.query(&format!("SELECT n FROM t WHERE {filter}")).await.unwrap(),
            [expected],
            "{filter}"
        );
    }
}

#[tokio::test]
async fn a_file_outside_the_scheme_is_an_error() {
    for (path, cause) in
        [("Day=2024-01-01/stray", "city=value"), ("Day=soon/city=x/stray", "'soon' does not fit")]
    {
        let outcome =
            site().put(path, "{}").read(BY_DAY_AND_CITY, "n bigint, day date, city varchar").await;
        assert_fails(outcome, FailedPrecondition, &[path, cause]);
    }
}

#[tokio::test]
async fn any_value_stays_within_its_folder_and_comes_back() {
    let site = Site::new();
    let values = "['../../x', '..', '/', '', ' ', '%2F', 'a=b', 'a\\b', 'é', 'NULL', '__HIVE_DEFAULT_PARTITION__', 'x_$folder$', chr(10), NULL]";
    let sql =
        format!(r#"SELECT p IS NULL AS absent, p AS "_../p" FROM (SELECT unnest({values}) AS p)"#);

    let layout = site.create(&site.layout("partitioned_by=_../p"), None, &sql).await.unwrap();

    assert_eq!(site.read_with(&layout, "").await.unwrap(), site.query(&sql).await.unwrap());
    assert_eq!(site.files().iter().filter(|path| path.matches('/').count() == 1).count(), 14);
    assert_eq!(site.outside.path().join("lake").read_dir().unwrap().count(), 1);
}

#[tokio::test]
async fn many_partitions_get_one_file_each() {
    let site = Site::new();
    let sql = "SELECT value AS n, value % 600 AS p FROM range(20000)";

    let layout = site.create(&site.layout("format=csv partitioned_by=p"), None, sql).await.unwrap();

    let folders = site
        .files()
        .iter()
        .filter_map(|path| Some(path.split_once('/')?.0.to_owned()))
        .collect_vec();
    assert_eq!((folders.len(), folders.iter().unique().count()), (600, 600));
    site.declare(&layout, "").await.unwrap();
    assert_eq!(
        site.query("SELECT count(*), sum(n) FROM t WHERE n % 600 = p").await.unwrap(),
        ["20000|199990000"]
    );
}

#[tokio::test]
async fn too_many_or_too_long_partitions_are_refused() {
    let site = Site::new();
    for (value, cause) in [("value", "at most 10000 partitions"), ("repeat('x', 300)", "255 bytes")]
    {
        let outcome = site
            .create(
                &site.layout("partitioned_by=p"),
                None,
                &format!("SELECT 1 AS n, {value} AS p FROM range(10001)"),
            )
            .await;
        assert_fails(outcome, InvalidArgument, &[cause]);
        assert_eq!(site.files(), [""; 0]);
    }
}

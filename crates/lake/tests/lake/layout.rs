//! Properties, their stored form, and the operator's settings.

use aeroflight_lake::ErrorKind::InvalidArgument;
use aeroflight_lake::{Lake, Layout};

use crate::site::{Site, assert_fails, layout, s3_settings, schema};

#[test]
fn the_stored_form_is_stable() {
    let stored = r#"{"location":"s3a://lake/it's","format":"csv","partitionedBy":["a","b"],"csv":{"separator":"\t"},
        "generation":{"lineage":1,"number":2,"nonce":3}}"#;

    let properties = serde_json::from_str::<Layout>(stored).unwrap().properties();

    let expected = [
        ("external_location", "'s3a://lake/it''s'"),
        ("format", "'CSV'"),
        ("partitioned_by", "ARRAY['a', 'b']"),
        ("csv_separator", r"'\t'"),
    ];
    assert_eq!(properties, expected.map(|(name, value)| (name, value.to_owned())));
    assert_eq!(
        serde_json::to_string(&layout("s3://b/t", "").unwrap()).unwrap(),
        r#"{"location":"s3://b/t","format":"parquet"}"#
    );
}

#[test]
fn properties_that_cannot_be_honoured_are_refused() {
    for (properties, cause) in [
        ("endpoint=x", "no property 'endpoint'"),
        ("format=orc", "not 'orc'"),
        ("format=csv+json", "one value"),
        ("csv_separator=;", "format = 'CSV'"),
        ("format=csv csv_separator=ab", "one punctuation mark"),
        ("format=csv csv_separator=\"", "must differ"),
        ("format=csv skip_header_line_count=-1", "from 0"),
        ("partitioned_by=a+A", "twice"),
    ] {
        assert_fails(layout("s3://b/t", properties), InvalidArgument, &[cause]);
    }
}

#[tokio::test]
async fn columns_must_suit_the_layout() {
    let site = Site::new();
    for (properties, columns, cause) in [
        ("partitioned_by=c", "a bigint, b bigint", "not a column"),
        ("partitioned_by=b", "a bigint, b array(bigint)", "cannot be partitioned by b"),
        ("partitioned_by=A", "a bigint", "at least one column"),
        ("", "a interval day to second", "column a: files cannot hold"),
    ] {
        assert_fails(
            site.lake.check(&site.layout(properties), &schema(columns)).await,
            InvalidArgument,
            &[cause],
        );
    }
}

#[test]
fn a_bucket_needs_credentials_from_the_start() {
    let start = |variables| Lake::new(&["s3://lake".into()], s3_settings(variables));

    assert_fails(start(&[]), InvalidArgument, &["AWS_ACCESS_KEY_ID", "--s3-instance-credentials"]);
    assert_fails(
        start(&[("AWS_ACCESS_KEY_ID", ""), ("AWS_SECRET_ACCESS_KEY", "")]),
        InvalidArgument,
        &["no S3 credentials"],
    );
    assert_fails(start(&[("AWS_ROLE_ARN", "arn")]), InvalidArgument, &["no S3 credentials"]);
    start(&[("AWS_ACCESS_KEY_ID", "id\n"), ("AWS_SECRET_ACCESS_KEY", "secret\n")]).unwrap();
}

#[test]
fn debug_output_has_no_secret_or_endpoint() {
    let settings =
        s3_settings(&[("AWS_ACCESS_KEY_ID", "hush-id"), ("AWS_SECRET_ACCESS_KEY", "hush-key")]);
    let lake = Lake::new(&["s3://lake".into()], settings.clone()).unwrap();
    let table = lake.table(&layout("s3a://lake/t", "").unwrap(), schema("a bigint")).unwrap();

    let shown = format!("{settings:?} {lake:?} {table:?}");

    assert!(
        shown.contains("s3a://lake/t") && !shown.contains("hush") && !shown.contains("127.0.0.1"),
        "{shown}"
    );
}

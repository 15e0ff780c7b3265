//! Reading JSON.

use aeroflight_lake::ErrorKind::{DataLoss, FailedPrecondition, NotFound};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;

use crate::site::{Site, assert_fails, compress};

const JSON: &str = "format=json";

async fn read(content: impl AsRef<[u8]>, columns: &str) -> datafusion::error::Result<Vec<String>> {
    Site::new().put("data", content).read(JSON, columns).await
}

#[tokio::test]
async fn names_match_ignoring_case_at_every_depth() {
    let persons = r#"{"FIRSTNAME": "Ada", "Address": {"City": "London", "zip": 1}, "jobs": [{"JOB": "poet"}, null], "other": [{}]}
        {"firstname": "Bo", "address": null}"#;

    let rows = read(persons, "firstName varchar, address row(street varchar, city varchar), jobs array(row(job varchar, episode varchar))").await;

    assert_eq!(
        rows.unwrap(),
        ["Ada|{street: NULL, city: London}|[{job: poet, episode: NULL}, NULL]", "Bo|NULL|NULL"]
    );
}

#[tokio::test]
async fn an_exact_name_wins_and_a_tie_is_refused() {
    assert_eq!(read(r#"{"ID": 1, "id": 2, "Id": 3}"#, "id bigint").await.unwrap(), ["2"]);
    assert_fails(read(r#"{"ID": 1, "Id": 3}"#, "id bigint").await, FailedPrecondition, &["twice"]);

    let site = Site::new();
    site.put("data", r#"{"a": 1, "A": 2} {"A": 3}"#).declare(&site.layout(JSON), "").await.unwrap();
    assert_eq!(site.query("SELECT a FROM t").await.unwrap(), ["1", "NULL"]);
}

#[tokio::test]
async fn a_json_column_takes_any_value_with_all_its_digits() {
    let text = "{\"v\": {\"a b\": [1.10, NaN,\n -Infinity], \"N\": \"I \\\" \"}} {\"v\": 123456789012345678901234567890} {\"v\": \"x\"} {\"v\": null} {\"v\": true}";

    let rows = read(text, "v json").await.unwrap();

    assert_eq!(
        rows,
        [
            "\"x\"",
            "123456789012345678901234567890",
            "NULL",
            "true",
            r#"{"a b":[1.10,"NaN","-Infinity"],"N":"I \" "}"#
        ]
    );
}

#[tokio::test]
async fn every_common_arrangement_gives_the_same_rows() {
    let lines = "{\"a\":1,\"b\":\"é}\"}\n{\"a\":2}\n";
    let utf16: Vec<_> =
        format!("\u{feff}{lines}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let members = [
        compress(FileCompressionType::GZIP, &lines[..9]).await,
        compress(FileCompressionType::GZIP, &lines[9..]).await,
    ];
    let mut contents = vec![
        lines.as_bytes().to_vec(),
        format!("\u{feff}\r\n{}", lines.replace('\n', "\r\n\r\n")).into(),
        lines.replace('\n', "").into(),
        "{\n  \"a\": 1,\n  \"b\": \"\\u00e9}\"\n}\n{\n  \"a\": 2.0\n}".into(),
        "[\n {\"a\": \"1\", \"b\": \"é}\"},\n {\"a\": 2}\n]\n".into(),
        utf16,
        members.concat(),
    ];
    for kind in [FileCompressionType::ZSTD, FileCompressionType::BZIP2, FileCompressionType::XZ] {
        contents.push(compress(kind, lines).await);
    }
    for content in contents {
        assert_eq!(
            read(&content, "a bigint, b varchar").await.unwrap(),
            ["1|é}", "2|NULL"],
            "{content:?}"
        );
    }
}

#[tokio::test]
async fn markers_and_work_folders_are_skipped() {
    let site = Site::new();
    for junk in [
        "_SUCCESS",
        ".part-0.crc",
        "_temporary/0/part-0",
        ".staging/part-0",
        "x_$folder$",
        "part-1._COPYING_",
    ] {
        site.put(junk, "junk");
    }
    site.put("empty", "").put("part-0", r#"{"a": 1}"#).put("2024/01/part-0", r#"{"a": 2}"#);

    assert_eq!(site.read(JSON, "").await.unwrap(), ["1", "2"]);
    assert_eq!(site.read_with(&site.layout_at("t/part-0", JSON), "").await.unwrap(), ["1"]);
}

#[tokio::test]
async fn each_query_lists_the_files_afresh() {
    let site = Site::new();
    assert_fails(site.infer(JSON).await, NotFound, &["no data"]);
    assert!(site.read(JSON, "a bigint").await.unwrap().is_empty());

    site.put("late", r#"{"a": 1} {}"#);

    assert_eq!(site.query("SELECT count(*) FROM t").await.unwrap(), ["2"]);
}

#[tokio::test]
async fn damage_is_reported_with_the_file_and_the_line() {
    let gzip = compress(FileCompressionType::GZIP, &"{\"a\": 1}\n".repeat(100)).await;
    let cases: [(&[u8], _); 8] = [
        (b"{\"a\": 1}\n{\"a\": 2\n{\"a\": 3}\n", "data, line 3: invalid JSON"),
        (b"{\"a\": 1}\n{\"a\": \"x", "data, line 2: invalid JSON"),
        (b"{\"a\": 1, \"unread\": [1,,2]}", "line 1: invalid JSON"),
        (b"{\"a\": 1}\n\n17\n", "line 3: each row must be a JSON object"),
        (b"[{\"a\": 1},", "data is cut short"),
        (b"{\"a\": 1}\n{\"b\": \"caf\xe9\"}", "line 2: the text is not UTF-8"),
        (&gzip[..gzip.len() - 5], "data cannot be decompressed"),
        (b"PAR1\x15\x04", "format = 'PARQUET'"),
    ];
    for (content, cause) in cases {
        assert_fails(read(content, "a bigint").await, DataLoss, &[cause]);
    }
    let deep = format!("{{\"a\": {}{}}}", "[".repeat(100_000), "]".repeat(100_000));
    assert_fails(read(deep, "a json").await, DataLoss, &["recursion"]);
}

#[tokio::test]
async fn no_value_is_rounded_or_cut_to_fit() {
    for (value, data_type) in [
        ("1.5", "bigint"),
        ("128", "tinyint"),
        ("9223372036854775808", "bigint"),
        ("1.005", "decimal(5,2)"),
        ("1000", "decimal(5,2)"),
        ("1e999", "double"),
        ("\"\"", "bigint"),
        ("2", "boolean"),
        ("\"2024-01-31T10:00:00\"", "date"),
        ("\"01/02/2024\"", "date"),
        ("1706695200", "timestamp"),
        ("\"2024-01-31 10:00:00.0001\"", "timestamp(3)"),
        ("7", "array(bigint)"),
        ("[]", "row(b bigint)"),
    ] {
        let outcome =
            read(format!("{{}}\n{{\"r\": {{\"a\": {value}}}}}"), &format!("r row(a {data_type})"))
                .await;
        assert_fails(outcome, FailedPrecondition, &["line 2: column r.a:", value]);
    }
}

#[tokio::test]
async fn inference_picks_types_that_lose_nothing() {
    let site = Site::new();
    site.put("1", r#"{"id": 1, "x": 1, "long": 9007199254740993, "huge": 18446744073709551615, "mixed": 1, "o": {"a": 1}, "none": null}"#);
    site.put("2", r#"{"ID": 2, "x": 0.5, "long": 0.5, "huge": 1, "mixed": "1", "exact": 0.12345678901234567891, "ok": true, "s": "2024-01-31"}"#);

    let expected = "id bigint, x double, long json, huge decimal(38,0), mixed json, o json, none json, exact json, ok boolean, s varchar";
    assert_eq!(site.infer(JSON).await.unwrap(), expected);
}

#[tokio::test]
async fn rows_may_span_buffers() {
    let site = Site::new();
    let text: String = (0..90)
        .map(|n| {
            format!("{{\"n\": {n}, \"s\": \"{}\"}}\n", "é\\\"".repeat(100) + &"é".repeat(30_000))
        })
        .collect();
    site.put("data", &text).declare(&site.layout(JSON), "n bigint, s varchar").await.unwrap();
    assert_eq!(site.query("SELECT sum(n), count(DISTINCT s) FROM t").await.unwrap(), ["4005|1"]);

    site.put("data", text + "oops");

    assert_fails(site.query("SELECT count(*) FROM t").await, DataLoss, &["line 91"]);
}

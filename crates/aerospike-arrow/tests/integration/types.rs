//! How each stored value reads as each type.

use aeroflight_testbed::sim::{Record, Value};
use aerospike_arrow::{Column, ErrorKind, JSON, MAX_DEPTH, MisfitPolicy, Read, Source, TimeFormat};
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::TimeUnit::{Microsecond, Millisecond, Nanosecond, Second};
use serde_json::json;

use crate::support::*;

struct Case {
    data_type: DataType,
    format: TimeFormat,
    stored: Value,
    /// What it reads as when misfits are NULL.
    reads_as: &'static str,
    /// Part of the message, if it is a misfit.
    misfit: Option<&'static str>,
}

fn case(data_type: DataType, stored: impl Into<Value>, reads_as: &'static str) -> Case {
    Case { data_type, format: TimeFormat::default(), stored: stored.into(), reads_as, misfit: None }
}

fn misfit(data_type: DataType, stored: impl Into<Value>, message: &'static str) -> Case {
    case(data_type, stored, "NULL").failing(message)
}

impl Case {
    fn failing(self, message: &'static str) -> Self {
        let misfit = Some(message);
        Self { misfit, ..self }
    }

    fn stored_as(self, format: TimeFormat) -> Self {
        Self { format, ..self }
    }
}

async fn check(name: &str, cases: Vec<Case>) {
    let records = (0..)
        .zip(&cases)
        .map(|(key, case): (i64, _)| Record::new(key).bin("v", case.stored.clone()));
    for (bed, cluster) in beds_with(name, records).await {
        for (key, case) in (0..).zip(&cases) {
            let source = Source::Bin { name: "v".into(), format: case.format };
            let read = |misfits| Read {
                access: by_keys(name, [key]),
                misfits,
                ..Read::new(
                    set(name),
                    vec![Column::new("c", case.data_type.clone(), source.clone())],
                )
            };
            let context = format!("{bed}: {:?} as {}", case.stored, case.data_type);
            let lenient = read(MisfitPolicy::Null);
            assert_eq!(read_lines(&cluster, lenient.clone()).await, [case.reads_as], "{context}");
            assert_eq!(lenient.observer.misfits() > 0, case.misfit.is_some(), "{context}");
            match (collect(&cluster, read(MisfitPolicy::Fail)).await, case.misfit) {
                (Ok(batch), None) => assert_eq!(lines(&batch), [case.reads_as], "{context}"),
                (Err(error), Some(part)) => {
                    let message = error.to_string();
                    assert_eq!(error.kind(), ErrorKind::Misfit, "{context}");
                    assert!(message.contains(part), "{context}: {message}");
                    assert!(message.contains(&hex::encode(digest_of(name, key))), "{message}");
                }
                (outcome, _) => panic!("{context}: {outcome:?}"),
            }
        }
    }
}

#[tokio::test]
async fn numbers_read_only_where_they_fit() {
    let cases = vec![
        case(Boolean, true, "true"),
        case(Boolean, 0, "false"),
        misfit(Boolean, 2, "range"),
        case(Int8, -128, "-128"),
        misfit(Int8, 128, "range"),
        misfit(Int16, 40_000, "range"),
        misfit(Int32, 1_i64 << 31, "range"),
        case(Int64, i64::MIN, "-9223372036854775808"),
        misfit(Int64, 2.0, "the float"),
        misfit(Int64, "2", "the string"),
        case(Float64, 2, "2.0"),
        case(Float64, 1_i64 << 60, "1.152921504606847e18"),
        misfit(Float64, (1_i64 << 53) + 1, "exactly"),
        misfit(Float64, i64::MAX, "exactly"),
        case(Float32, 0.1, "0.1"),
        case(Float32, f64::NEG_INFINITY, "-inf"),
        misfit(Float32, 1e300, "range"),
        misfit(Float32, (1 << 24) + 1, "exactly"),
    ];
    check("types_numbers", cases).await;
}

#[tokio::test]
async fn decimals_read_text_exactly_and_round_floats() {
    let money = || Decimal128(6, 2);
    let cases = vec![
        case(money(), 12, "12.00"),
        case(money(), "-0.5", "-0.50"),
        case(money(), "+1.2300", "1.23"),
        case(money(), ".5e1", "5.00"),
        case(money(), "1E+3", "1000.00"),
        case(money(), "0e999", "0.00"),
        case(money(), 2.675, "2.68"),
        case(money(), -0.005, "-0.01"),
        case(money(), 5e-300, "0.00"),
        case(money(), 0.1 + 0.2, "0.30"),
        case(Decimal128(38, 0), "9".repeat(38), "99999999999999999999999999999999999999"),
        misfit(Decimal128(38, 0), "9".repeat(60), "range"),
        misfit(money(), 10_000, "range"),
        misfit(money(), 9999.999, "range"),
        misfit(money(), f64::NAN, "range"),
        misfit(money(), "1.239", "exactly"),
        misfit(money(), "1,5", "not a decimal"),
        misfit(money(), "", "not a decimal"),
        misfit(money(), "-.", "not a decimal"),
    ];
    check("types_decimals", cases).await;
}

#[tokio::test]
async fn times_follow_their_format_and_round_towards_the_past() {
    use TimeFormat::*;
    let at = |unit| Timestamp(unit, None);
    let cases = vec![
        case(at(Millisecond), 1500, "1970-01-01T00:00:01.500"),
        case(at(Second), -1, "1969-12-31T23:59:59"),
        case(at(Microsecond), 60, "1970-01-01T00:01:00").stored_as(EpochSeconds),
        case(at(Millisecond), 1999, "1970-01-01T00:00:00.001").stored_as(EpochMicros),
        case(at(Nanosecond), 1, "1970-01-01T00:00:00.000000001").stored_as(EpochNanos),
        case(Date32, 19_723, "2024-01-01").stored_as(EpochDays),
        case(Date32, -1, "1969-12-31"),
        case(Date32, "2024-02-29", "2024-02-29").stored_as(Iso8601),
        case(at(Second), "2024-01-01T23:00:00-05:00", "2024-01-02T04:00:00").stored_as(Iso8601),
        case(Timestamp(Second, Some("UTC".into())), 0, "1970-01-01T00:00:00Z"),
        misfit(Date32, "2023-02-29", "ISO 8601").stored_as(Iso8601),
        misfit(Date32, "2024-01-01", "format"),
        misfit(Date32, i64::MAX, "range").stored_as(EpochDays),
        misfit(at(Nanosecond), i64::MAX, "range"),
    ];
    check("types_times", cases).await;
}

fn nested_lists(depth: usize) -> Value {
    (0..depth).fold(Value::from(1), |inner, _| Value::list([inner]))
}

#[tokio::test]
async fn strings_blobs_and_json_keep_their_bytes() {
    let invalid = || Value::String(vec![b'a', 0xff]);
    let point = r#"{"type":"Point","coordinates":[1,2]}"#;
    let keyed =
        Value::map([(Value::from(1), 1), (Value::from("a"), 2), (Value::Blob(vec![255]), 3)]);
    let cases = vec![
        case(Utf8, "", ""),
        case(Utf8, "żółć\0!", "żółć\0!"),
        misfit(Utf8, invalid(), "UTF-8"),
        misfit(Utf8, vec![1_u8], "the blob"),
        case(Binary, vec![0_u8, 255], "00ff"),
        case(Binary, Value::Particle(7, vec![1, 2]), "0102"),
        misfit(Binary, "text", "the string"),
        case(JSON, "a\"\\\n\u{1}é", r#""a\"\\\n\u0001é""#),
        case(JSON, 2.0, "2.0"),
        case(JSON, vec![1_u8, 2], r#""AQI=""#),
        case(JSON, Value::geojson(point), point),
        case(JSON, Value::list([f64::NAN, f64::NEG_INFINITY]), r#"["NaN","-Infinity"]"#),
        case(JSON, Value::list([Value::Unsigned(u64::MAX)]), "[18446744073709551615]"),
        case(JSON, json!({"a": [null, true, {}, []]}), r#"{"a":[null,true,{},[]]}"#),
        case(JSON, keyed, r#"{"1":1,"a":2,"/w==":3}"#),
        case(JSON, Value::List { items: vec![1.into(), 2.into()], order: 1 }, "[1,2]"),
        case(JSON, Value::Map { entries: vec![("k".into(), 2.into())], order: 1 }, r#"{"k":2}"#),
        misfit(JSON, Value::list([invalid()]), "UTF-8"),
        misfit(JSON, nested_lists(MAX_DEPTH + 1), "levels deep"),
    ];
    check("types_text", cases).await;
}

#[tokio::test]
async fn only_the_innermost_misfit_is_null() {
    let person = || row([("name", Utf8), ("age", Int32)]);
    let cases = vec![
        case(array(Int64), json!([1, null, 3]), "[1, NULL, 3]"),
        case(array(Int64), json!([1, [2, {"a": 2}], 3]), "[1, NULL, 3]").failing("at c[2]"),
        case(array(JSON), json!([{"a": 1}, null]), r#"[{"a":1}, NULL]"#),
        misfit(array(Int64), json!({"a": 1}), "the map"),
        case(person(), json!({"age": 3, "more": [[1]], "Name": "x"}), "{name: NULL, age: 3}"),
        case(array(person()), json!([{"name": 1, "age": 2}, null]), "[{name: NULL, age: 2}, NULL]")
            .failing("at c[1].name"),
        case(map(Utf8, Float64), json!({"a": 1, "b": "x"}), "{a: 1.0, b: NULL}")
            .failing(r#"at c["b"]"#),
        misfit(map(Int64, Int64), json!({"a": 1}), "key"),
        case(
            array(map(Int8, array(person()))),
            Value::list([
                Value::map([(1, json!([{"name": "lost"}, null])), (300, json!([]))]),
                Value::map([(2, json!([{"age": 5}]))]),
            ]),
            "[NULL, {2: [{name: NULL, age: 5}]}]",
        )
        .failing("at c[1][key 300]"),
    ];
    check("types_nested", cases).await;
}

#[tokio::test]
async fn every_nan_is_the_positive_one() {
    use arrow::array::AsArray;
    let negative = f64::from_bits(0xfff8_0000_0000_0001);
    for (bed, cluster) in beds_with("types_nan", [Record::new(1).bin("v", negative)]).await {
        let read = Read::new(set("types_nan"), vec![Column::bin("v", Float64)]);
        let batch = collect(&cluster, read).await.unwrap();
        let value = batch.column(0).as_primitive::<arrow::datatypes::Float64Type>().value(0);
        assert_eq!(value.to_bits(), f64::NAN.to_bits(), "{bed}");
    }
}

#[tokio::test]
async fn broken_msgpack_is_an_error_under_either_policy() {
    let bed = aeroflight_testbed::Testbed::simulator();
    let cluster = connect(bed).await;
    let deep = [vec![0x91; 200_000], vec![1]].concat();
    let values = [vec![0x93, 1], vec![0x91, 0xc1], vec![0xdd, 255, 255, 255, 255], deep];
    bed.load(
        "types_broken",
        (0_i64..)
            .zip(values)
            .map(|(key, bytes)| Record::new(key).bin("v", Value::Particle(20, bytes))),
    );
    let read = |key, data_type, misfits| Read {
        access: by_keys("types_broken", [key]),
        misfits,
        ..Read::new(set("types_broken"), vec![Column::bin("v", data_type)])
    };
    for (key, cause) in [(0, "truncated"), (1, "invalid marker"), (2, "truncated")] {
        for (data_type, misfits) in [(JSON, MisfitPolicy::Null), (array(Int64), MisfitPolicy::Fail)]
        {
            let error = collect(&cluster, read(key, data_type, misfits)).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Corrupt);
            assert!(error.to_string().contains(cause), "{error}");
        }
    }
    assert_eq!(read_lines(&cluster, read(3, array(Int64), MisfitPolicy::Null)).await, ["[NULL]"]);
}

//! What files become, short of sending them.

use std::io::Write;

use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use arrow::util::display::array_value_to_string;
use clap::Parser;

use super::*;

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    text: TextArgs,
}

/// Each column as `name type: value | value`, or the error.
fn read(
    name: &str,
    bytes: &[u8],
    options: &[&str],
    table: Option<Vec<Field>>,
) -> Result<Vec<String>, String> {
    let mut file = tempfile::Builder::new().suffix(name).tempfile().unwrap();
    file.write_all(bytes).unwrap();
    let arguments = Command::parse_from(["load"].iter().chain(options)).text;
    let convert = || -> Result<RecordBatch> {
        let upload = Survey::take(Source::open(file.path(), None)?, arguments)?
            .into_upload(table.map(Schema::new))?;
        let batches: Vec<RecordBatch> = upload.batches.collect::<Result<_>>()?;
        Ok(arrow::compute::concat_batches(&upload.schema, &batches)?)
    };
    let batch = convert().map_err(|error| format!("{error:#}"))?;
    let columns = batch.schema_ref().fields().iter().zip(batch.columns()).map(|(field, column)| {
        let value = |row| {
            if column.is_null(row) {
                "NULL".to_owned()
            } else {
                array_value_to_string(column, row).unwrap()
            }
        };
        let values: Vec<String> = (0..column.len()).map(value).collect();
        let data_type =
            crate::sql_type::type_name(field).map_or(field.data_type().to_string(), str::to_owned);
        format!("{} {data_type}: {}", field.name(), values.join(" | "))
    });
    Ok(columns.collect())
}

fn csv(text: &str, options: &[&str]) -> Result<Vec<String>, String> {
    read(".csv", text.as_bytes(), options, None)
}

/// The inferred type and values of one column.
fn inferred(values: &[&str]) -> String {
    let rows: String = values.iter().map(|value| format!("\"{value}\",x\n")).collect();
    csv(&format!("c,other\n{rows}"), &[])
        .map_or_else(|error| error, |columns| columns[0][2..].to_owned())
}

fn fitted(data_type: DataType, value: &str) -> String {
    let text = format!("c\n\"{}\"\n", value.replace('"', "\"\""));
    let columns = read(".csv", text.as_bytes(), &[], Some(vec![Field::new("c", data_type, true)]));
    columns.map_or_else(
        |error| error,
        |columns| {
            columns[0].rsplit_once("): ").or(columns[0].split_once(": ")).unwrap().1.to_owned()
        },
    )
}

#[track_caller]
fn assert_refused(outcome: Result<Vec<String>, String>, parts: &[&str]) {
    let error = outcome.unwrap_err();
    assert!(parts.iter().all(|part| error.contains(part)), "{error}");
}

#[test]
fn a_type_is_inferred_only_if_it_keeps_every_value() {
    for (values, expected) in [
        (&["1", " -2 ", ""][..], "Int64: 1 | -2 | NULL"),
        (
            &["9223372036854775807", "-9223372036854775808"],
            "Int64: 9223372036854775807 | -9223372036854775808",
        ),
        (&["1", "007"], "Utf8: 1 | 007"),
        (&["+4930123"], "Utf8: +4930123"),
        (&["12E3"], "Utf8: 12E3"),
        (&["9223372036854775808"], "Utf8: 9223372036854775808"),
        (&["1", "2.50", "1.5e3", "NaN"], "Float64: 1.0 | 2.5 | 1500.0 | NaN"),
        (&["0.10000000000000001"], "Float64: 0.1"),
        (&["0.5", "9007199254740993"], "Decimal128(38, 1): 0.5 | 9007199254740993.0"),
        (&["1.0e999"], "Utf8: 1.0e999"),
        (&["Nan", "inf"], "Utf8: Nan | inf"),
        (&["1,234.5", "7"], "Float64: 1234.5 | 7.0"),
        (&["10.100.200.250"], "Utf8: 10.100.200.250"),
        (&["TRUE", "false"], "Boolean: true | false"),
        (&["2024-02-29"], "Date32: 2024-02-29"),
        (&["2023-02-29"], "Utf8: 2023-02-29"),
        (&["01/02/2024", "13/02/2024"], "Date32: 2024-02-01 | 2024-02-13"),
        (&["1/2/24"], "Utf8: 1/2/24"),
        (
            &["2/13/2024 1:05 PM", "2/14/2024"],
            "Timestamp(ms): 2024-02-13T13:05:00 | 2024-02-14T00:00:00",
        ),
        (
            &["2024-01-02T03:04:05.000006+01:00"],
            "Timestamp(µs, \"UTC\"): 2024-01-02T02:04:05.000006Z",
        ),
        (
            &["2024-01-02T03:04:05Z", "2024-01-02T03:04:05"],
            "Utf8: 2024-01-02T03:04:05Z | 2024-01-02T03:04:05",
        ),
        (&["2024-01-02 03:04:05.0000000001"], "Utf8: 2024-01-02 03:04:05.0000000001"),
    ] {
        assert_eq!(inferred(values), expected);
    }
}

#[test]
fn text_after_many_numbers_keeps_the_column_as_text() {
    let columns = csv(&format!("n\n{}late\n", "1\n".repeat(2 * BATCH_ROWS)), &[]).unwrap();
    assert!(columns[0].starts_with("n Utf8: 1 | 1") && columns[0].ends_with("1 | late"));
    assert_eq!(columns[0].matches('|').count(), 2 * BATCH_ROWS);
}

#[test]
fn files_as_spreadsheets_save_them_equal_the_clean_one() {
    let clean = "id,name,price\n1,Zoë,1.5\n2,Al,\n";
    let utf16: Vec<u8> = "\u{feff}id\tname\tprice\r\n1\tZoë\t1.5\r\n2\tAl\t\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(clean.as_bytes()).unwrap();
    for bytes in [
        "\u{feff}id,name,price\r\n1,Zoë,1.5\r\n2,Al,".as_bytes(),
        "id,name,price\r1,Zoë,1.5\r2,Al,\r".as_bytes(),
        "id;name;price\n1;Zoë;1,5\n2;Al;\n".as_bytes(),
        "sep=|\nid|name|price\n1|Zoë|1.5\n2|Al|\n".as_bytes(),
        "\n,,,\nid,name,price,\n1,Zoë,1.5,\n,,,\n\n2,Al,,\n,,,\n".as_bytes(),
        "id, name, price\n1, Zoë, 1.5\n2, Al, \n".as_bytes(),
        "\"id\",\"name\",\"price\"\n\"1\",\"Zoë\",\"1.5\"\n\"2\",\"Al\",\"\"\n".as_bytes(),
        "id,name,price\n1,Zoë,1.5\nid,name,price\n2,Al,\n".as_bytes(),
        &utf16,
        &gzip.finish().unwrap(),
    ] {
        let expected = ["id Int64: 1 | 2", "name Utf8: Zoë | Al", "price Float64: 1.5 | NULL"];
        assert_eq!(
            read(".CSV", bytes, &[], None).unwrap(),
            expected,
            "{}",
            String::from_utf8_lossy(bytes)
        );
    }
}

#[test]
fn ambiguous_files_are_refused_until_an_option_settles_them() {
    for (text, complaint, options, expected) in [
        (
            "d,n\n01/02/2024,1\n",
            "line 2 has '01/02/2024'",
            &["--date-format", "%m/%d/%Y"][..],
            "d Date32: 2024-01-02",
        ),
        ("p,n\n\"1,234\",1\n", "line 2 has '1,234'", &["--decimal-mark", "."], "p Int64: 1234"),
        ("p,n\n\"1,2\",1\n", "line 2 has '1,2'", &["--text", "P"], "p Utf8: 1,2"),
        ("p;n\n1.234;1\n", "line 2 has '1.234'", &["--decimal-mark", ","], "p Int64: 1234"),
        ("Report\n\na;b\n1;2\n3;4\n", "line 3 has 'b'", &["--skip-lines", "2"], "a Int64: 1 | 3"),
        ("a,b\nx,1\nTotal,1\n", "line 3 looks like", &["--rows", "1"], "a Utf8: x"),
        ("1,Ada\n2,Al\n", "line 1 should name", &["--columns", "id,name"], "id Int64: 1 | 2"),
        ("2023,2024\n1,2\n", "line 1 should name", &["--header"], "2023 Int64: 1"),
        ("a,b;c\nx,y;z\n", "could be separated", &["--delimiter", ";"], "a,b Utf8: x,y"),
    ] {
        assert_refused(csv(text, &[]), &[complaint, options[0]]);
        assert_eq!(csv(text, options).unwrap()[0], expected);
    }
    assert_refused(read(".csv", b"name\nZo\xeb\n", &[], None), &["line 2", "--encoding"]);
    assert_eq!(
        read(".csv", b"name\nZo\xeb\n", &["--encoding", "windows-1252"], None).unwrap(),
        ["name Utf8: Zoë"]
    );
}

#[test]
fn damage_is_reported_with_its_line_whatever_the_line_ending() {
    for ending in ["\n", "\r\n"] {
        let refused = |lines: &[&str], parts| assert_refused(csv(&lines.join(ending), &[]), parts);
        refused(&["a,b", "1,\"two", "lines\"", "", "3,\"open", "4,x"], &["line 5 opens a quote"]);
        refused(&["a,b", "", "1,2", "3"], &["line 4 has 1 of the 2"]);
        refused(&["a,b", "1,2", "3,4,5", "6,7"], &["line 3 has '5'"]);
        refused(&["a,a", "1,2"], &["two columns are named a"]);
        refused(&["", ""], &["empty"]);
    }
}

#[test]
fn an_existing_column_takes_only_values_that_it_keeps_unchanged() {
    let millis = || DataType::Timestamp(TimeUnit::Millisecond, None);
    let row = || {
        DataType::Struct(Fields::from(vec![Field::new(
            "a",
            DataType::new_list(DataType::Int8, true),
            true,
        )]))
    };
    let map = Field::new_map(
        "m",
        "entries",
        Field::new("key", DataType::Int64, false),
        Field::new("value", DataType::Utf8, true),
        false,
        true,
    );
    for (data_type, value, expected) in [
        (DataType::Int8, "-128", "-128"),
        (DataType::Int64, "007", "7"),
        (DataType::Int64, "2.0", "2"),
        (DataType::Utf8, "007", "007"),
        (DataType::Boolean, "Yes", "true"),
        (DataType::Binary, "00FF", "00ff"),
        (DataType::Decimal128(4, 2), "-12.300", "-12.30"),
        (DataType::Float32, "-Infinity", "-inf"),
        (millis(), "1969-12-31 23:59:59.5", "1969-12-31T23:59:59.500"),
        (row(), r#"{"A": [1, null]}"#, "{a: [1, ]}"),
        (map.data_type().clone(), r#"{"1": "x"}"#, "{1: x}"),
    ] {
        assert_eq!(fitted(data_type, value), expected);
    }
    for (data_type, value) in [
        (DataType::Int8, "128"),
        (DataType::Int64, "2.5"),
        (DataType::Float32, "1e39"),
        (DataType::Decimal128(4, 2), "1.005"),
        (DataType::Decimal128(4, 2), "100"),
        (DataType::Date32, "2024-01-02 03:04"),
        (millis(), "2024-01-02 03:04:05.0001"),
        (millis(), "2024-01-02 03:04:05+02:00"),
        (row(), r#"{"a": [1.5]}"#),
        (row(), r#"{"b": 1}"#),
    ] {
        let outcome = fitted(data_type, value);
        assert!(outcome.starts_with("line 2, column c: "), "{value} gave {outcome}");
    }
}

#[test]
fn json_lines_keep_their_own_types_and_late_keys() {
    let lines = r#"{"n": 1, "code": "007", "mixed": 1, "doc": {"a": [1]}, "big": 12345678901234567890123}

{"n": 2.5, "code": "", "mixed": "1", "doc": null, "late": true}"#;
    let expected = [
        "n Float64: 1.0 | 2.5",
        "code Utf8: 007 | ",
        r#"mixed json: 1 | "1""#,
        r#"doc json: {"a": [1]} | NULL"#,
        "big Utf8: 12345678901234567890123 | NULL",
        "late Boolean: NULL | true",
    ];
    assert_eq!(read(".jsonl", lines.as_bytes(), &[], None).unwrap(), expected);
    assert_refused(read(".json", b"{}\n{\"a\": 1, \"a\": 2}", &[], None), &["line 2", "twice"]);
    assert_refused(read(".json", b"[\n{\"a\": 1}\n]", &[], None), &["line 1", "one JSON object"]);
}

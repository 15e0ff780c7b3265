//! Reading CSV.

use aeroflight_lake::ErrorKind::{DataLoss, FailedPrecondition};

use crate::site::{Site, assert_fails};

const COLUMNS: &str = "id bigint, name varchar, price double, day date";
const ROWS: [&str; 2] = ["1|Zoë, \"Z\"|1.5|2024-01-31", "2|NULL|NULL|NULL"];

async fn read(
    content: &str,
    properties: &str,
    columns: &str,
) -> datafusion::error::Result<Vec<String>> {
    Site::new().put("data", content).read(&format!("format=csv {properties}"), columns).await
}

#[tokio::test]
async fn files_as_spreadsheets_save_them_give_the_same_rows() {
    let clean = "id,name,price,day\n1,\"Zoë, \"\"Z\"\"\",1.5,2024-01-31\n2,,,\n";
    let semicolons = "id;name;price;day\n1;Zoë, \"Z\";1.5;2024/01/31\n2;;;";
    for content in [
        clean,
        &format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        &clean.replace('\n', "\r"),
        &clean.replace('\n', ",,\n,,,,,\n\n"),
        &clean.replace("\n2", "\nid,name,price,day\n2"),
        &clean
            .replace(",1.5,", ", 1.5, ")
            .replace(",name,price,day", ", name, price, day")
            .replace("2,,,", "2, , , "),
        "id,name,price,day\n\"1\",\"Zoë, \"\"Z\"\"\",\"1.5\",\"2024-01-31\"\n\"2\",\"\",\"\",\"\"\n",
        semicolons,
        &format!("sep=;\r\n{semicolons}"),
        &semicolons.replace(';', "\t"),
        " ID , Name,PRICE,Day\n 1 , \"Zoë, \"\"Z\"\"\" , 1.50 ,2024-01-31\n2,, ,\"\"\n",
    ] {
        assert_eq!(read(content, "", COLUMNS).await.unwrap(), ROWS, "{content}");
        assert_eq!(read(content, "", "").await.unwrap(), ROWS, "{content}");
    }
}

#[tokio::test]
async fn declared_columns_find_their_header() {
    let titled =
        "Sales, by day\n\nday,extra,price,name,id\n2024-01-31,x,1.5,\"Zoë, \"\"Z\"\"\",1\n,,,,2\n";

    assert_eq!(read(titled, "", COLUMNS).await.unwrap(), ROWS);
    assert_eq!(read("id\n2\n", "", COLUMNS).await.unwrap(), ROWS[1..]);
    assert_fails(
        read("id,full name\n2,x\n", "", "id bigint, name varchar").await,
        FailedPrecondition,
        &["'id, full name'", "column name"],
    );
    assert_fails(read(titled, "", "").await, DataLoss, &["line 3", "skip_header_line_count"]);
    assert_eq!(read(titled, "skip_header_line_count=3", "").await.unwrap().len(), 2);
}

#[tokio::test]
async fn properties_describe_other_dialects() {
    for (content, properties) in [
        ("1,'Zoë, \"Z\"',1.5,2024-01-31\n2,,,\n", "skip_header_line_count=0 csv_quote='"),
        (
            "a,b,c,d\n1,\"Zoë, \\\"Z\\\"\",1.5,2024-01-31\n2,\\N,\\N,\n",
            r"skip_header_line_count=1 csv_escape=\ null_format=\N",
        ),
        (
            "id:name:price:day\n1:Zoë, \"Z\":1,5:2024-01-31\n2:::\n",
            "csv_separator=: csv_decimal_separator=,",
        ),
    ] {
        assert_eq!(read(content, properties, COLUMNS).await.unwrap(), ROWS, "{content}");
    }
}

#[tokio::test]
async fn quotes_keep_line_breaks_and_tell_an_empty_string_from_null() {
    assert_eq!(
        read("a,b\n1,\"x\r\ny\"\n2,\"\"\n3,\n", "", "").await.unwrap(),
        ["1|x\r\ny", "2|", "3|NULL"]
    );
}

#[tokio::test]
async fn what_is_ambiguous_gets_a_message() {
    for (content, columns, words) in [
        ("a;b\n1;1.234\n", "a bigint, b double", ["line 2: column b", "csv_decimal_separator"]),
        ("a;b\n1;1,5\n", "a bigint, b double", ["'1,5'", "csv_decimal_separator"]),
        ("a,b\n1,1.000\n", "a bigint, b bigint", ["'1.000'", "grouped"]),
        ("a,b\n1,1.23457E+15\n", "a bigint, b bigint", ["E+15", "rounded"]),
        ("a,b\n1,01/02/2024\n", "a bigint, b date", ["01/02/2024", "date_parse"]),
        ("a,b;c\n1,2;3\n", "", ["line 1", "csv_separator"]),
        ("1,x\n2,y\n", "", ["'1'", "skip_header_line_count"]),
        ("a,a\n1,2\n", "", ["'a'", "twice"]),
        ("a,a\n1,2\n", "a bigint", ["'a'", "twice"]),
    ] {
        assert_fails(read(content, "", columns).await, FailedPrecondition, &words);
    }
}

#[tokio::test]
async fn other_numbers_in_the_file_tell_what_a_point_means() {
    assert_eq!(read("a;b\n0.5;1.234\n", "", "b double").await.unwrap(), ["1.234"]);
    assert_eq!(read("a\tb\nx\t1.234\n", "", "b double").await.unwrap(), ["1.234"]);
    assert_fails(
        read("a\tb\n0,5\t1.234\n", "", "b double").await,
        FailedPrecondition,
        &["csv_decimal_separator"],
    );
}

#[tokio::test]
async fn broken_rows_are_reported_with_their_line() {
    for (content, cause) in [
        ("a,b\n1,x\n2,Smith, J\n", "line 3: the row has 3 cells"),
        ("a,b\r1,x\r2", "line 3: the row has 1 cells"),
        ("a,b\n1,\"x\n2,y\n", "line 2: the quote that opens"),
        ("a,b\n1,\"5\" nail\"\n", "line 2: 'nail\"' follows a closing quote"),
    ] {
        assert_fails(read(content, "", "a bigint, b varchar").await, DataLoss, &[cause]);
    }
}

#[tokio::test]
async fn inference_keeps_as_text_what_a_type_would_change() {
    let site = Site::new();
    site.put("1", "n,zip,phone,x,ok,at,utc,local,none\n1,01234,+4420,1,TRUE,2024-01-31 10:30,2024-01-31T10:30:00Z,01/02/2024,\n");
    site.put("2", "N,x,at\n-2,2.5e3,2024-02-01\n").put("3", "late\n");

    let expected = "n bigint, zip varchar, phone varchar, x double, ok boolean, at timestamp(6), utc timestamp(6) with time zone, \
                    local varchar, none varchar, late varchar";
    assert_eq!(site.infer("format=csv").await.unwrap(), expected);
    assert_eq!(site.read("format=csv", "").await.unwrap().len(), 2);
}

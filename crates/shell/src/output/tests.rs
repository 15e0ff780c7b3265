//! What each format makes of awkward values.

use std::fs;

use arrow::array::*;
use arrow::datatypes::{DataType, Field, Int64Type, Schema};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use super::*;

fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter(columns).unwrap()
}

fn awkward() -> RecordBatch {
    let mut maps = MapBuilder::new(None, Int64Builder::new(), StringBuilder::new());
    maps.keys().append_value(1);
    maps.values().append_value("a\"");
    [true, true, false].into_iter().for_each(|is_valid| maps.append(is_valid).unwrap());
    let lists = ListArray::from_iter_primitive::<Int64Type, _, _>([
        Some(vec![Some(1), None]),
        Some(vec![]),
        None,
    ]);
    batch([
        ("n", Arc::new(Float64Array::from(vec![1.5, f64::NAN, f64::NEG_INFINITY]))),
        ("text", Arc::new(StringArray::from(vec![Some("東京,\n\x1b"), Some(""), None]))),
        ("list", Arc::new(lists)),
        ("map", Arc::new(maps.finish())),
    ])
}

async fn save(format: Format, batch: &RecordBatch, path: &Path) -> Result<()> {
    let bar = ProgressBar::hidden();
    let mut output = Output::new(format, Destination::file(path)?, batch.schema_ref(), &bar)?;
    output.write(batch).await?;
    output.finish(false)
}

async fn written(format: Format, batch: &RecordBatch) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    save(format, batch, file.path()).await.unwrap();
    fs::read_to_string(file.path()).unwrap()
}

#[tokio::test]
async fn a_table_aligns_wide_characters_and_spells_out_control_ones() {
    let expected = r#"        n | text          | list     | map
----------+---------------+----------+------------
      1.5 | 東京,\n\u{1b} | [1,null] | {"1":"a\""}
      NaN |               | []       | {}
-Infinity | NULL          | NULL     | NULL
"#;
    assert_eq!(written(Format::Table, &awkward()).await, expected);
}

#[tokio::test]
async fn a_table_repeats_its_header_only_when_a_later_page_is_wider() {
    let numbers = |last| {
        batch([("n", Arc::new(Int64Array::from_iter_values(repeat_ones(last))) as ArrayRef)])
    };
    fn repeat_ones(last: i64) -> impl Iterator<Item = i64> {
        std::iter::repeat_n(1, 2 * PAGE_ROWS).chain([last])
    }
    assert_eq!(written(Format::Table, &numbers(2)).await.matches('n').count(), 1);
    assert!(written(Format::Table, &numbers(100)).await.ends_with("1\n\n  n\n---\n100\n"));
}

#[test]
fn rows_too_wide_for_the_terminal_are_shown_as_records() {
    let (batch, mut text) = (awkward().slice(2, 1), String::new());
    let mut table = Table::new(batch.schema_ref(), Some(20));
    table.add(batch.schema_ref(), &batch, &mut text).unwrap();
    table.write_page(&mut text);
    assert_eq!(text, "-- row 1 --\nn    | -Infinity\ntext | NULL\nlist | NULL\nmap  | NULL\n");
}

#[tokio::test]
async fn csv_tells_null_from_empty_and_writes_nested_values_as_json() {
    let expected = "n,text,list,map\n1.5,\"東京,\n\x1b\",\"[1,null]\",\"{\"\"1\"\":\"\"a\\\"\"\"\"}\"\nNaN,\"\",[],{}\n-Infinity,,,\n";
    assert_eq!(written(Format::Csv, &awkward()).await, expected);
    assert_eq!(
        written(Format::Csv, &awkward().project(&[1]).unwrap().slice(2, 1)).await,
        "text\n\"\"\n"
    );
    assert_eq!(written(Format::Csv, &awkward().slice(0, 0)).await, "n,text,list,map\n");
}

#[tokio::test]
async fn json_keeps_values_that_are_not_numbers_and_embeds_json_columns() {
    let expected = r#"{"n":1.5,"text":"東京,\n\u001b","list":[1,null],"map":{"1":"a\""}}
{"n":"NaN","text":"","list":[],"map":{}}
{"n":"-Infinity","text":null,"list":null,"map":null}
"#;
    assert_eq!(written(Format::Json, &awkward()).await, expected);

    let schema = Schema::new(vec![crate::sql_type::typed_field("doc", DataType::Utf8, "json")]);
    let documents =
        RecordBatch::try_new(schema.into(), vec![Arc::new(StringArray::from(vec!["{\n\"a\":1}"]))])
            .unwrap();
    assert_eq!(written(Format::Json, &documents).await, "{\"doc\":{ \"a\":1}}\n");
}

#[tokio::test]
async fn parquet_reads_back_as_it_was_written() {
    let file = tempfile::NamedTempFile::new().unwrap();
    save(Format::Parquet, &awkward(), file.path()).await.unwrap();
    let mut reader =
        ParquetRecordBatchReader::try_new(fs::File::open(file.path()).unwrap(), 10).unwrap();
    assert_eq!(reader.next().unwrap().unwrap(), awkward());
}

#[tokio::test]
async fn formats_that_need_distinct_names_refuse_repeated_ones() {
    let repeated =
        RecordBatch::new_empty(Schema::new(vec![Field::new("n", DataType::Int64, true); 2]).into());
    let file = tempfile::NamedTempFile::new().unwrap();
    let error = save(Format::Json, &repeated, file.path()).await.unwrap_err();
    assert!(error.to_string().contains("two columns are named n"));
    assert_eq!(written(Format::Csv, &repeated).await, "n,n\n");
}

#[tokio::test]
async fn an_unfinished_result_leaves_the_old_file_and_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.csv");
    fs::write(&path, "old").unwrap();
    let bar = ProgressBar::hidden();
    let mut output =
        Output::new(Format::Csv, Destination::file(&path).unwrap(), awkward().schema_ref(), &bar)
            .unwrap();
    output.write(&awkward()).await.unwrap();
    drop(output);
    assert_eq!(fs::read_to_string(&path).unwrap(), "old");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

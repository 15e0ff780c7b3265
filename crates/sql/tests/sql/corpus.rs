//! Compares our answers with those that `record.py` took from Trino.
//!
//! An answer is a line of types, then each row as Trino's protocol writes it. Where Trino failed, we
//! must too. A query marked `onlyif trino` is one that we refuse.

use std::path::Path;

use aeroflight_sql::types;
use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, DurationMillisecondType, IntervalYearMonthType};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use base64::Engine;
use itertools::Itertools;
use serde_json::Value;
use sqllogictest::{DefaultColumnType, QueryExpect, Record, SortMode};

use crate::database::{Database, parse};

macro_rules! corpus {
    ($($file:ident),*) => {$(
        #[tokio::test]
        async fn $file() {
            check_file(stringify!($file)).await;
        }
    )*};
}

corpus!(
    aggregates, analytics, arrays, casts, datetime, json, lambdas, maps, math, operators, queries,
    strings, tpch, windows
);

/// The path is relative, since checkouts that share a target folder share this binary.
pub(crate) fn read_corpus_file(name: &str) -> String {
    std::fs::read_to_string(Path::new("tests/corpus").join(name)).unwrap()
}

/// The tables that `queries` mention.
pub(crate) async fn database_for(queries: &str) -> Database {
    let mut database = Database::new();
    for statement in read_corpus_file("tables.sql").split_terminator(";\n") {
        let (table, query) =
            statement.split_once("CREATE TABLE ").unwrap().1.split_once(" AS ").unwrap();
        if queries.contains(table) {
            database.create_table(table, query).await;
        }
    }
    database
}

async fn check_file(name: &str) {
    let text = read_corpus_file(&format!("{name}.slt"));
    let database = database_for(&text).await;
    let (mut failures, mut count) = (Vec::new(), 0);
    for record in sqllogictest::parse::<DefaultColumnType>(&text).unwrap() {
        let Record::Query { sql, expected, conditions, .. } = record else {
            continue;
        };
        count += 1;
        let failure = match (expected, database.query(&sql).await) {
            (QueryExpect::Error(_), Err(_)) => None,
            (QueryExpect::Error(_), Ok(rows)) => {
                Some(format!("ANSWERED {sql}\n  ours  {}", to_json(&rows)))
            }
            (_, Err(error)) => conditions.is_empty().then(|| format!("REFUSED {sql}\n  {error}")),
            (_, Ok(_)) if !conditions.is_empty() => Some(format!("NO LONGER REFUSED {sql}")),
            (QueryExpect::Results { results, sort_mode, .. }, Ok(rows)) => {
                difference(&results, sort_mode == Some(SortMode::RowSort), &rows)
                    .map(|difference| format!("WRONG {sql}\n{difference}"))
            }
        };
        failures.extend(failure);
        // Views are stored as their printed form.
        if let Ok(query) = parse(&sql)
            && parse(&query.to_string()).ok().as_ref() != Some(&query)
        {
            failures.push(format!("MISPRINTED {sql}\n  as {query}"));
        }
    }
    assert!(
        count > 0 && failures.is_empty(),
        "{} of {count} differ:\n{}",
        failures.len(),
        failures.join("\n")
    );
}

fn difference(recorded: &[String], in_any_order: bool, rows: &RecordBatch) -> Option<String> {
    let schema = rows.schema();
    let our_types =
        schema.fields().iter().map(|field| types::name(field.data_type())).collect_vec();
    let their_types = recorded[0][1..recorded[0].len() - 1].split("; ").collect_vec();
    // Arrow keeps no length for a varchar, so their type goes through it too.
    let is_same_type = |(theirs, ours): (&&str, &String)| {
        types::parse(theirs)
            .map_or(theirs.contains("unknown"), |theirs| types::name(&theirs) == *ours)
    };
    if their_types.len() != our_types.len() || !their_types.iter().zip(&our_types).all(is_same_type)
    {
        return Some(format!("  Trino {their_types:?}\n  ours  {our_types:?}"));
    }
    let theirs: Vec<Value> =
        recorded[1..].iter().map(|line| serde_json::from_str(line).unwrap()).collect();
    let ours = to_rows(rows);
    let mut unmatched = ours.iter().collect_vec();
    let all_match = theirs.iter().all(|row| {
        let found = unmatched
            .iter()
            .position(|ours| is_same(row, ours))
            .filter(|index| in_any_order || *index == 0);
        found.map(|index| unmatched.remove(index)).is_some()
    });
    (!all_match || !unmatched.is_empty())
        .then(|| format!("  Trino {}\n  ours  {}", Value::from(theirs), Value::from(ours.clone())))
}

fn is_same(theirs: &Value, ours: &Value) -> bool {
    match (theirs, ours) {
        // The order of a sum, and the last bit of a logarithm, are not fixed.
        (Value::Number(theirs), Value::Number(ours)) if ours.is_f64() => {
            let (theirs, ours) = (theirs.as_f64().unwrap(), ours.as_f64().unwrap());
            (theirs - ours).abs() <= theirs.abs() * 1e-13
        }
        (Value::Array(theirs), Value::Array(ours)) => {
            theirs.len() == ours.len()
                && theirs.iter().zip(ours).all(|(theirs, ours)| is_same(theirs, ours))
        }
        (Value::Object(theirs), Value::Object(ours)) => {
            theirs.len() == ours.len()
                && theirs
                    .iter()
                    .all(|(key, theirs)| ours.get(key).is_some_and(|ours| is_same(theirs, ours)))
        }
        // Arrow keeps no precision for a time either, so ours has nine digits, after a `~`.
        (Value::String(theirs), Value::String(ours))
            if let Some((clock, rest)) = ours.split_once("~.") =>
        {
            let (fraction, zone) = rest.split_at(9);
            let digits = theirs.strip_prefix(clock).and_then(|rest| rest.strip_suffix(zone));
            digits
                .is_some_and(|digits| format!("{:0<9}", digits.trim_start_matches('.')) == fraction)
        }
        _ => theirs == ours,
    }
}

pub(crate) fn to_json(rows: &RecordBatch) -> String {
    Value::from(to_rows(rows)).to_string()
}

fn to_rows(rows: &RecordBatch) -> Vec<Value> {
    (0..rows.num_rows())
        .map(|row| rows.columns().iter().map(|column| to_value(column, row)).collect())
        .collect()
}

fn to_value(array: &dyn Array, row: usize) -> Value {
    let all = |array: &dyn Array| (0..array.len()).map(|row| to_value(array, row)).collect_vec();
    let (clock, timestamp) = (Some("%H:%M:%S~%.9f"), Some("%Y-%m-%d %H:%M:%S~%.9f"));
    let options = FormatOptions::new()
        .with_time_format(clock)
        .with_timestamp_format(timestamp)
        .with_timestamp_tz_format(timestamp);
    let text = || ArrayFormatter::try_new(array, &options).unwrap().value(row).to_string();
    let sign = |amount: i64| if amount < 0 { "-" } else { "" };
    match array.data_type() {
        _ if array.logical_nulls().is_some_and(|nulls| nulls.is_null(row)) => Value::Null,
        DataType::List(_) => all(&array.as_list::<i32>().value(row)).into(),
        DataType::Struct(_) => {
            array.as_struct().columns().iter().map(|field| to_value(field, row)).collect()
        }
        DataType::Map(..) => {
            let entries = array.as_map().value(row);
            let keys = all(entries.column(0))
                .into_iter()
                .map(|key| key.as_str().map_or(key.to_string(), Into::into));
            keys.zip(all(entries.column(1))).collect()
        }
        DataType::Binary => {
            base64::prelude::BASE64_STANDARD.encode(array.as_binary::<i32>().value(row)).into()
        }
        DataType::Timestamp(_, Some(zone)) => format!("{} {zone}", text()).into(),
        DataType::Interval(_) => {
            let months = array.as_primitive::<IntervalYearMonthType>().value(row);
            format!("{}{}-{}", sign(months.into()), months.abs() / 12, months.abs() % 12).into()
        }
        DataType::Duration(_) => {
            let millis = array.as_primitive::<DurationMillisecondType>().value(row);
            let clock = chrono::DateTime::from_timestamp_millis(millis.abs() % 86_400_000)
                .unwrap()
                .format("%H:%M:%S%.3f");
            format!("{}{} {clock}", sign(millis), millis.abs() / 86_400_000).into()
        }
        other if other.is_floating() || other.is_integer() || *other == DataType::Boolean => {
            serde_json::from_str(&text())
                .unwrap_or_else(|_| text().replace("inf", "Infinity").into())
        }
        _ => text().into(),
    }
}

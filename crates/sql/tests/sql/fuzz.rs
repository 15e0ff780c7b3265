//! Seeded random input: it may be refused, but nothing may panic.

use aeroflight_sql::{Context, types};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::corpus::{database_for, read_corpus_file};
use crate::database::Database;

fn random_type(random: &mut StdRng, depth: usize) -> String {
    let simple = [
        "bigint",
        "DOUBLE PRECISION",
        "decimal(38,2)",
        "varchar(3)",
        "json",
        "time(0)",
        "timestamp(6) with time zone",
        "date",
    ];
    let name = *["a", "Mixed", "\"a \"\"b\"", "date", "\"row\""].choose(random).unwrap();
    match if depth == 0 { 0 } else { random.random_range(0..4) } {
        0 => (*simple.choose(random).unwrap()).into(),
        1 => format!("array({})", random_type(random, depth - 1)),
        2 => format!("map({}, {})", random_type(random, 0), random_type(random, depth - 1)),
        _ => format!(
            "row({name} {}, {})",
            random_type(random, depth - 1),
            random_type(random, depth - 1)
        ),
    }
}

/// `text` with a few of its pieces dropped, or replaced by those of `donor`.
fn mutate(random: &mut StdRng, text: &str, donor: &str) -> String {
    let split =
        |text| str::split_inclusive(text, [' ', '(', ')', ',', '[', ']']).collect::<Vec<_>>();
    let (mut pieces, donor) = (split(text), split(donor));
    for _ in 0..random.random_range(1..3) {
        let at = random.random_range(0..pieces.len());
        pieces[at] = if random.random_bool(0.3) { "" } else { donor.choose(random).unwrap() };
    }
    pieces.concat()
}

#[test]
fn a_type_that_parses_is_named_so_that_it_parses_again() {
    let mut random = StdRng::seed_from_u64(1);
    for _ in 0..1_000 {
        let (valid, donor) = (random_type(&mut random, 4), random_type(&mut random, 2));
        let damaged = types::parse(&mutate(&mut random, &valid, &donor)).ok();
        for parsed in [types::parse(&valid).unwrap()].into_iter().chain(damaged) {
            assert_eq!(types::parse(&types::name(&parsed)).unwrap(), parsed);
        }
    }
}

#[tokio::test]
async fn damaged_queries_plan_or_are_refused() {
    let text =
        ["queries.slt", "windows.slt", "lambdas.slt", "json.slt"].map(read_corpus_file).concat();
    let queries: Vec<_> = text
        .lines()
        .filter(|line| line.starts_with("SELECT") || line.starts_with("WITH"))
        .collect();
    let (database, mut random, mut planned) =
        (database_for(&text).await, StdRng::seed_from_u64(2), 0);
    for _ in 0..6_000 {
        let (query, donor) =
            (queries.choose(&mut random).unwrap(), queries.choose(&mut random).unwrap());
        planned += usize::from(
            database.plan(&mutate(&mut random, query, donor), &Context::default()).await.is_ok(),
        );
    }
    assert!(planned > 100, "only {planned} got past the parser and the binder");
}

/// A call with constant arguments is evaluated while it is planned.
#[tokio::test]
async fn extreme_arguments_make_no_function_panic() {
    const INTEGERS: [&str; 7] =
        ["0", "1", "-1", "64", "2147483647", "9223372036854775807", "-9223372036854775808"];
    const DOUBLES: [&str; 5] = ["0E0", "-1.5E0", "1E308", "nan()", "-infinity()"];
    const DECIMALS: [&str; 3] = [
        "0.5",
        "-99999999999999999999999999999999999999.",
        ".99999999999999999999999999999999999999",
    ];
    const TEXTS: [&str; 14] = [
        "''", "'é😀'", "'%'", r"'\'", "'$['", "'(é'", "'day'", "'year'", "'%5$ä'", "'1.é'",
        "'[1]'", "'yyyyé'", "'+é:'", "'$1${'",
    ];
    const TIMES: [&str; 4] = [
        "DATE '-200000-01-01'",
        "DATE '262142-12-31'",
        "TIMESTAMP '0001-01-01 00:00:00 Asia/Tokyo'",
        "TIME '23:59:59.999999999'",
    ];
    const OTHERS: [&str; 7] = [
        "NULL",
        "X''",
        "X'ff'",
        "ARRAY[]",
        "ARRAY[1, NULL]",
        "MAP()",
        "INTERVAL '2000000000' MONTH",
    ];
    let (database, mut random, mut planned) = (Database::new(), StdRng::seed_from_u64(3), 0);
    for function in aeroflight_sql::functions(&database.state)
        .iter()
        .filter(|function| function.kind == "scalar")
    {
        for _ in 0..30 {
            let argument = |pattern: &str| {
                let is = |names: &[&str]| names.iter().any(|name| pattern.starts_with(name));
                let choices: &[&str] = match () {
                    () if is(&["bigint", "INT", "integer"]) => &INTEGERS,
                    () if is(&["double", "FLOAT"]) => &DOUBLES,
                    () if is(&["DECIMAL", "NUMBER"]) => &DECIMALS,
                    () if is(&["varchar", "TEXT"]) => &TEXTS,
                    () if is(&["DATED", "TEMPORAL", "date"]) => &TIMES,
                    () => &OTHERS,
                };
                *choices.choose(&mut random).unwrap()
            };
            let arguments: Vec<_> =
                function.argument_types.split_terminator(", ").map(argument).collect();
            let sql = format!("SELECT {}({})", function.name, arguments.join(", "));
            println!("{sql}");
            planned += usize::from(database.plan(&sql, &Context::default()).await.is_ok());
        }
    }
    assert!(planned > 3_000, "only {planned} calls had the right types");
}

//! Large statements work, and those past a limit are refused.

use aeroflight_sql::limits::{MAX_DEPTH, MAX_SET_OPERATORS, MAX_SQL_BYTES};
use aeroflight_sql::{Context, Error};
use itertools::Itertools;

use crate::database::Database;

async fn database() -> Database {
    let mut database = Database::new();
    database.create_table("t", "SELECT * FROM (VALUES BIGINT '1', 7) t(n)").await;
    database
}

fn nested(open: &str, core: &str, close: &str, depth: usize) -> String {
    [open.repeat(depth), core.into(), close.repeat(depth)].concat()
}

#[tokio::test]
async fn a_long_sum_does_not_overflow_the_stack() {
    assert_eq!(
        database().await.answer(&format!("SELECT max(n{}) FROM t", " + n".repeat(9_999))).await,
        "[[70000]]"
    );
}

#[tokio::test]
async fn a_long_disjunction_does_not_overflow_the_stack() {
    let tests = (2..10_002).map(|value| format!("n = {value}")).join(" OR ");
    assert_eq!(database().await.answer(&format!("SELECT n FROM t WHERE {tests}")).await, "[[7]]");
}

#[tokio::test]
async fn a_long_in_list_is_answered() {
    assert_eq!(
        database()
            .await
            .answer(&format!("SELECT n FROM t WHERE n IN ({})", (2..100_002).join(",")))
            .await,
        "[[7]]"
    );
}

#[test]
fn nesting_just_within_the_limit_is_answered() {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .thread_stack_size(16 << 20)
        .build()
        .unwrap();
    runtime.block_on(runtime.spawn(answer_deep_queries())).unwrap();
}

async fn answer_deep_queries() {
    let (database, depth) = (database().await, MAX_DEPTH - 8);
    for (open, close) in
        [("abs(", ")"), ("coalesce(", ", n + 1)"), ("if(n > 0, ", ")"), ("try(", ")")]
    {
        assert_eq!(
            database
                .answer(&format!("SELECT max({}) FROM t", nested(open, "n", close, depth)))
                .await,
            "[[7]]",
            "{open}"
        );
    }
    let unions = vec!["SELECT 1"; MAX_SET_OPERATORS].join(" UNION ALL ");
    assert_eq!(
        database.answer(&format!("SELECT count(*) FROM ({unions})")).await,
        format!("[[{MAX_SET_OPERATORS}]]")
    );
}

#[tokio::test]
async fn statements_past_a_limit_are_refused() {
    let doubling = (1..40)
        .map(|level| {
            format!(", w{level} AS (SELECT * FROM w{0} UNION ALL SELECT * FROM w{0})", level - 1)
        })
        .join("");
    let statements = [
        format!("SELECT '{}'", "x".repeat(MAX_SQL_BYTES)),
        format!("SELECT {}", nested("(", "1", ")", 10_000)),
        format!("SELECT {}", nested("NOT ", "true", "", 10_000)),
        format!("SELECT {}", nested("- ", "1", "", 10_000)),
        format!("SELECT {}", nested("CASE WHEN true THEN ", "1", " END", 10_000)),
        format!("SELECT {}", nested("", "1", " IS NULL", 10_000)),
        format!("SELECT {}", nested("", "ARRAY[1]", "[1]", 10_000)),
        format!("SELECT {}", nested("ARRAY[", "1", "]", 100)),
        format!("SELECT 1{}", " UNION SELECT 1".repeat(10_000)),
        format!("SELECT 1 FROM t{}", ", t".repeat(10_000)),
        format!("SELECT 1 FROM t GROUP BY CUBE ({})", vec!["n"; 40].join(",")),
        format!("WITH w0 AS (SELECT 1){doubling} SELECT * FROM w39"),
    ];
    let database = database().await;
    for sql in statements {
        let error = database.plan(&sql, &Context::default()).await.err();
        assert!(matches!(error, Some(Error::TooLarge(_))), "{sql:.60}: {error:?}");
    }
}

#[tokio::test]
async fn no_argument_makes_a_function_allocate_without_bound() {
    let database = database().await;
    for call in [
        "lpad('a', 9223372036854775807, 'b')",
        "repeat(repeat(repeat(1, 10000), 10000), 10000)",
        "sequence(-9223372036854775808, 9223372036854775807)",
        "replace(lpad('', 100000, 'a'), 'a', lpad('', 100000, 'b'))",
        "reduce(sequence(1, 99), ARRAY[1], (a, x) -> a || a, a -> a)",
        "format('%999999999999d', 1)",
        "combinations(sequence(1, 1000), 5)",
        "try(lpad('a', 9999999999, 'b'))",
        "json_parse(lpad('', 100000, '['))",
    ] {
        let refusal = database.refusal(&format!("SELECT {call}")).await;
        assert!(refusal.contains("more than") || refusal.contains("elements"), "{call}: {refusal}");
    }
}

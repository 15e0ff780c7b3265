//! The sizes past which a statement is refused.

/// Bytes of SQL text in one statement.
pub const MAX_SQL_BYTES: usize = 8 << 20;
/// Levels of nesting in expressions and queries, views and functions included.
pub const MAX_DEPTH: usize = 128;
/// Levels of nesting in a type or a JSON value.
pub const MAX_TYPE_DEPTH: usize = 64;
/// UNION, INTERSECT and EXCEPT operators in one statement.
pub const MAX_SET_OPERATORS: usize = 500;
/// Joins in one statement, once views and WITH queries are expanded.
pub const MAX_JOINS: usize = 128;
/// SELECTs in one statement, once views and WITH queries are expanded.
pub const MAX_SELECTS: usize = 2_000;
/// Terms in one statement, once views, WITH queries and functions are expanded.
pub const MAX_TERMS: usize = 2_000_000;
/// Parameters in one statement.
pub const MAX_PARAMETERS: usize = 200_000;
/// Grouping sets in one GROUP BY.
pub const MAX_GROUPING_SETS: usize = 2_048;
/// Steps of one WITH RECURSIVE query. A step counts once for each batch of rows that it makes.
pub const MAX_RECURSIVE_STEPS: usize = 10_000;
/// Elements that `sequence` and `repeat` make, as in Trino.
pub const MAX_GENERATED_ELEMENTS: usize = 10_000;
/// Bytes in one value that a function enlarges.
pub const MAX_VALUE_BYTES: usize = 16 << 20;
/// Bytes that one function returns for one batch of rows.
pub const MAX_BATCH_BYTES: usize = 512 << 20;

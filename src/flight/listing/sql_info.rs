//! GetSqlInfo: what drivers may assume about the gateway.
//!
//! Drivers cast each value unchecked and old ones fail on a missing one, so the table is complete
//! and the Rust type of every value matters: it picks the member of the union.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow_flight::sql::metadata::SqlInfoDataBuilder;
use arrow_flight::sql::{
    SqlInfo, SqlSupportedCaseSensitivity, SqlSupportedResultSetConcurrency,
    SqlSupportedResultSetType, SqlTransactionIsolationLevel,
};

use crate::flight::error::Result;
use crate::flight::statements::HANDLE_LIFETIME;

/// Words beyond SQL:2003 that editors should know.
const KEYWORDS: &str = "ANALYZE CATALOGS COLUMNS COMMENT CONFLICT EXPLAIN FUNCTIONS INDEX JSON LIMIT \
    OFFSET REPLACE RESET SCHEMAS SHOW STATS TABLES TINYINT TRUNCATE TRY_CAST USE VARBINARY";
const NUMERIC_FUNCTIONS: &str = "abs acos asin atan atan2 cbrt ceil ceiling cos degrees exp floor ln \
    log10 log2 mod pi power radians random round sign sin sqrt tan truncate";
const STRING_FUNCTIONS: &str = "chr concat length lower lpad ltrim regexp_like regexp_replace replace \
    reverse rpad rtrim split_part starts_with strpos substr substring trim upper";
const SYSTEM_FUNCTIONS: &str = "coalesce nullif typeof uuid";
const DATETIME_FUNCTIONS: &str = "date_add date_diff date_format date_trunc day day_of_week day_of_year \
    from_unixtime hour minute month quarter second to_unixtime week year";

pub(super) fn schema() -> SchemaRef {
    SqlInfoDataBuilder::schema().clone().into()
}

/// The values with these ids, or with none all that every driver knows.
pub(super) fn list(ids: &[u32], allows_writes: bool) -> Result<RecordBatch> {
    let mut table = SqlInfoDataBuilder::new();
    add_texts(&mut table);
    add_flags(&mut table, allows_writes);
    add_numbers(&mut table);
    // JDBC drivers before 18 ask for everything, and then fail on an id that is newer than they are.
    if !ids.is_empty() {
        table.append(SqlInfo::FlightSqlServerBulkIngestion, allows_writes);
        table.append(SqlInfo::FlightSqlServerIngestTransactionsSupported, false);
    }
    // The filter costs a pass for each id, and a client may send millions.
    let mut ids: Vec<_> = ids.iter().map(|&id| id.min(1000)).collect();
    ids.sort_unstable();
    ids.dedup();
    Ok(table.build()?.record_batch(ids)?)
}

fn add_texts(table: &mut SqlInfoDataBuilder) {
    use SqlInfo::*;
    for (id, text) in [
        (FlightSqlServerName, "Aeroflight"),
        (FlightSqlServerVersion, env!("CARGO_PKG_VERSION")),
        (FlightSqlServerArrowVersion, arrow::ARROW_VERSION),
        (SqlIdentifierQuoteChar, "\""),
        (SqlSearchStringEscape, "\\"),
        (SqlExtraNameCharacters, ""),
        (SqlSchemaTerm, "schema"),
        (SqlProcedureTerm, "procedure"),
        (SqlCatalogTerm, "catalog"),
    ] {
        table.append(id, text);
    }
    for (id, words) in [
        (SqlKeywords, KEYWORDS),
        (SqlNumericFunctions, NUMERIC_FUNCTIONS),
        (SqlStringFunctions, STRING_FUNCTIONS),
        (SqlSystemFunctions, SYSTEM_FUNCTIONS),
        (SqlDatetimeFunctions, DATETIME_FUNCTIONS),
    ] {
        table.append(id, words.split(' ').map(str::to_owned).collect::<Vec<_>>());
    }
}

fn add_flags(table: &mut SqlInfoDataBuilder, allows_writes: bool) {
    use SqlInfo::*;
    table.append(FlightSqlServerReadOnly, !allows_writes);
    for id in [SqlDdlSchema, SqlDdlTable, SqlBatchUpdatesSupported] {
        table.append(id, allows_writes);
    }
    for id in [
        FlightSqlServerSql,
        FlightSqlServerCancel,
        SqlAllTablesAreSelectable,
        SqlSupportsColumnAliasing,
        SqlNullPlusNullIsNull,
        SqlSupportsTableCorrelationNames,
        SqlSupportsExpressionsInOrderBy,
        SqlSupportsOrderByUnrelated,
        SqlSupportsLikeEscapeClause,
        SqlCatalogAtStart,
        SqlCorrelatedSubqueriesSupported,
        SqlMaxRowSizeIncludesBlobs,
    ] {
        table.append(id, true);
    }
    for id in [
        FlightSqlServerSubstrait,
        SqlDdlCatalog,
        SqlSupportsDifferentTableCorrelationNames,
        SqlSupportsNonNullableColumns,
        SqlSupportsIntegrityEnhancementFacility,
        SqlSelectForUpdateSupported,
        SqlStoredProceduresSupported,
        SqlTransactionsSupported,
        SqlDataDefinitionCausesTransactionCommit,
        SqlDataDefinitionsInTransactionsIgnored,
        SqlSavepointsSupported,
        SqlNamedParametersSupported,
        SqlLocatorsUpdateCopy,
        SqlStoredFunctionsUsingCallSyntaxSupported,
    ] {
        table.append(id, false);
    }
}

fn add_numbers(table: &mut SqlInfoDataBuilder) {
    use SqlInfo::*;
    let any_case = SqlSupportedCaseSensitivity::SqlCaseSensitivityCaseInsensitive as i64;
    for (id, number) in [
        (SqlIdentifierCase, any_case),
        (SqlQuotedIdentifierCase, any_case),
        (SqlNullOrdering, arrow_flight::sql::SqlNullOrdering::SqlNullsSortedAtEnd as i64),
        (SqlDefaultTransactionIsolation, SqlTransactionIsolationLevel::SqlTransactionNone as i64),
    ] {
        table.append(id, number);
    }
    // Zero stands for "no fixed limit".
    let limits = SqlMaxBinaryLiteralLength as u32..=SqlMaxUsernameLength as u32;
    for id in limits.filter(|&id| id != SqlMaxRowSizeIncludesBlobs as u32) {
        table.append(id, 0_i64);
    }

    let forward_only = 1 << SqlSupportedResultSetType::SqlResultSetTypeForwardOnly as i32;
    let read_only = 1 << SqlSupportedResultSetConcurrency::SqlResultSetConcurrencyReadOnly as i32;
    for (id, bits) in [
        // With transactions advertised, ADBC would begin one on every connection.
        (FlightSqlServerTransaction, 0_i32),
        (FlightSqlServerStatementTimeout, HANDLE_LIFETIME.as_millis() as i32),
        (FlightSqlServerTransactionTimeout, 0),
        (SqlSupportedGroupBy, 0b11), // unrelated, and beyond the select list
        (SqlSupportedGrammar, 0b11), // ODBC's minimum and core
        (SqlAnsi92SupportedLevel, 0b1), // entry
        // The specification has an ordinal here, but JDBC reads a bit mask: limited and full.
        (SqlOuterJoinsSupportLevel, 0b110),
        (SqlSchemasSupportedActions, 0b10), // in index definitions
        (SqlCatalogsSupportedActions, 0b10),
        (SqlSupportedPositionedCommands, 0),
        (SqlSupportedSubqueries, 0b111), // in comparisons, EXISTS and IN
        (SqlSupportedUnions, 0b11),      // UNION and UNION ALL
        (SqlSupportedTransactionsIsolationLevels, 0b1), // none
        (SqlSupportedResultSetTypes, forward_only),
        (SqlSupportedConcurrenciesForResultSetUnspecified, 0),
        (SqlSupportedConcurrenciesForResultSetForwardOnly, read_only),
        (SqlSupportedConcurrenciesForResultSetScrollSensitive, 0),
        (SqlSupportedConcurrenciesForResultSetScrollInsensitive, 0),
    ] {
        table.append(id, bits);
    }
    // Drivers pass `{fn CONVERT(..)}` through, and the gateway knows only CAST.
    table.append(SqlInfo::SqlSupportsConvert, BTreeMap::<i32, Vec<i32>>::new());
}

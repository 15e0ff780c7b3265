//! The sqlparser dialect.

use std::any::TypeId;

use datafusion::sql::sqlparser::ast::Expr;
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};

use super::{infix, prefix};

#[derive(Debug)]
pub(super) struct Trino;

macro_rules! enable {
    ($($feature:ident),*) => { $(fn $feature(&self) -> bool { true })* };
}

impl Dialect for Trino {
    // sqlparser reads UNNEST in FROM only for dialects that it knows by type.
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        character == '"'
    }

    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || character == '_'
    }

    enable!(
        allow_extract_custom,
        supports_comment_on,
        supports_filter_during_aggregation,
        supports_group_by_expr,
        supports_lambda_functions,
        supports_numeric_literal_underscores,
        supports_parens_around_table_factor,
        supports_select_expr_star,
        supports_unicode_string_literal
    );

    fn is_column_alias(&self, keyword: &Keyword, _: &mut Parser) -> bool {
        is_alias(*keyword)
    }

    fn is_table_alias(&self, keyword: &Keyword, _: &mut Parser) -> bool {
        is_alias(*keyword)
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        Some(Ok(infix::precedence(parser)))
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        prefix::parse(parser).transpose()
    }

    fn parse_infix(
        &self,
        parser: &mut Parser,
        left: &Expr,
        precedence: u8,
    ) -> Option<Result<Expr, ParserError>> {
        infix::parse(parser, left, precedence).transpose()
    }
}

/// Whether a word can be an alias without AS.
fn is_alias(keyword: Keyword) -> bool {
    use Keyword::*;
    // Other dialects' joins are here so that they are refused, not read as an alias and a plain join.
    let starts_clause = matches!(
        keyword,
        LIMIT
            | OFFSET
            | FETCH
            | WINDOW
            | TABLESAMPLE
            | SET
            | MATCH_RECOGNIZE
            | QUALIFY
            | RETURNING
            | SEMI
            | ANTI
            | ASOF
            | MINUS
    );
    !starts_clause && !is_reserved(keyword)
}

/// Whether a word must be quoted to serve as a name.
pub(super) fn is_reserved(keyword: Keyword) -> bool {
    use Keyword::*;
    matches!(
        keyword,
        AND | AS
            | BETWEEN
            | BY
            | CASE
            | CROSS
            | DISTINCT
            | ELSE
            | END
            | ESCAPE
            | EXCEPT
            | EXISTS
            | FALSE
            | FOR
            | FROM
            | FULL
            | GROUP
            | HAVING
            | IN
            | INNER
            | INTERSECT
            | INTO
            | IS
            | JOIN
            | LEFT
            | LIKE
            | NATURAL
            | NOT
            | NULL
            | ON
            | OR
            | ORDER
            | OUTER
            | RIGHT
            | SELECT
            | TABLE
            | THEN
            | TRUE
            | UNION
            | USING
            | VALUES
            | WHEN
            | WHERE
            | WITH
    )
}

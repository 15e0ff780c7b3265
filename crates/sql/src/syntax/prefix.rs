//! The start of an expression, where Trino's grammar differs from sqlparser's.

use datafusion::sql::sqlparser::ast::{
    CastKind, DataType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList,
    FunctionArguments, Ident, LambdaFunction, LambdaFunctionParameter, LambdaSyntax, ObjectName,
    OneOrManyWithParens, TypedString, UnaryOperator, Value,
};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::dialect::is_reserved;
use super::take_word;
use crate::types::Type;

pub(super) type Parsed = Result<Expr, ParserError>;

/// Parses the start of an expression, or leaves that to sqlparser.
pub(super) fn parse(parser: &mut Parser) -> Result<Option<Expr>, ParserError> {
    let [first, second] = parser.peek_tokens_ref();
    let keyword = match (&first.token, &second.token) {
        (Token::Word(word), Token::LParen)
            if let Some(parse) = super::json_functions::parser_of(&word.value) =>
        {
            return arguments(parser, parse).map(Some);
        }
        (Token::Number(..), _) => return Ok(Some(Expr::Value(parser.parse_value()?))),
        (Token::SingleQuotedString(_), _) => return Ok(Some(Expr::value(string(parser)?))),
        // As in `x < ALL (VALUES 1, 2)`, where sqlparser has taken the parenthesis.
        (Token::Word(word), Token::LParen) if word.keyword == Keyword::VALUES => {
            return Ok(Some(Expr::Subquery(parser.parse_query()?)));
        }
        // Without parentheses, this would print as a comment.
        (Token::Minus, Token::Minus) => {
            parser.advance_token();
            let operand = Expr::Nested(Box::new(parser.parse_subexpr(super::infix::PRODUCT)?));
            return Ok(Some(Expr::UnaryOp { op: UnaryOperator::Minus, expr: Box::new(operand) }));
        }
        (Token::LParen, Token::Word(word)) if word.keyword == Keyword::VALUES => {
            parser.advance_token();
            let query = parser.parse_query()?;
            parser.expect_token(&Token::RParen)?;
            return Ok(Some(Expr::Subquery(query)));
        }
        (Token::Word(word), _) => word.keyword,
        _ => return Ok(None),
    };
    let parsed = match (keyword, &second.token) {
        (Keyword::NULL | Keyword::TRUE | Keyword::FALSE, _) => Expr::Value(parser.parse_value()?),
        // Called directly: on an error, sqlparser would try these again as names, in exponential time.
        (Keyword::CASE, _) => after_word(parser, Parser::parse_case_expr)?,
        (Keyword::NOT, _) => after_word(parser, Parser::parse_not)?,
        (Keyword::EXISTS, _) => after_word(parser, |parser| parser.parse_exists_expr(false))?,
        (Keyword::EXTRACT, Token::LParen) => after_word(parser, Parser::parse_extract_expr)?,
        (Keyword::SUBSTRING, Token::LParen) => parser.parse_substring()?,
        (Keyword::POSITION, Token::LParen) => arguments(parser, position)?,
        (Keyword::TRIM, Token::LParen) => arguments(parser, trim)?,
        (Keyword::CAST, Token::LParen) => arguments(parser, |parser| cast(parser, CastKind::Cast))?,
        (Keyword::TRY_CAST, Token::LParen) => {
            arguments(parser, |parser| cast(parser, CastKind::TryCast))?
        }
        (Keyword::ARRAY, Token::LBracket) => {
            parser.advance_token();
            after_word(parser, |parser| parser.parse_array_expr(true))?
        }
        (Keyword::INTERVAL, Token::SingleQuotedString(_)) => {
            after_word(parser, Parser::parse_interval)?
        }
        (Keyword::INTERVAL, Token::Plus | Token::Minus)
            if matches!(parser.peek_nth_token_ref(2).token, Token::SingleQuotedString(_)) =>
        {
            after_word(parser, Parser::parse_interval)?
        }
        (Keyword::DOUBLE, Token::Word(word)) if word.keyword == Keyword::PRECISION => {
            parser.advance_token();
            after_word(parser, |parser| typed_literal(parser, "double".into()))?
        }
        (keyword, _) if is_reserved(keyword) => return parser.expected_ref("an expression", first),
        _ => named(parser)?,
    };
    Ok(Some(parsed))
}

/// A call of the function `name`.
pub(super) fn function(name: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    let unnamed = |argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument));
    let name = if name.starts_with('$') { Ident::with_quote('"', name) } else { Ident::new(name) };
    Expr::Function(Function {
        name: ObjectName::from(vec![name]),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args: arguments.into_iter().map(unnamed).collect(),
            clauses: Vec::new(),
        }),
        within_group: Vec::new(),
        filter: None,
        null_treatment: None,
        over: None,
    })
}

fn after_word<'a>(
    parser: &mut Parser<'a>,
    parse: impl FnOnce(&mut Parser<'a>) -> Parsed,
) -> Parsed {
    parser.advance_token();
    parse(parser)
}

/// Parses `word(...)`, with `parse` reading what is between the parentheses.
fn arguments(parser: &mut Parser, parse: impl FnOnce(&mut Parser) -> Parsed) -> Parsed {
    parser.advance_token();
    parser.expect_token(&Token::LParen)?;
    let parsed = parse(parser)?;
    parser.expect_token(&Token::RParen)?;
    Ok(parsed)
}

/// A column, a call, a lambda or a literal such as `DATE '2024-01-31'`.
fn named(parser: &mut Parser) -> Parsed {
    let name = parser.parse_identifier()?;
    match parser.peek_token_ref().token {
        Token::LParen => parser.parse_function(ObjectName::from(vec![name])),
        Token::SingleQuotedString(_) | Token::UnicodeStringLiteral(_)
            if name.quote_style.is_none() =>
        {
            typed_literal(parser, name.value)
        }
        Token::Arrow => {
            parser.advance_token();
            Ok(Expr::Lambda(LambdaFunction {
                params: OneOrManyWithParens::One(LambdaFunctionParameter { name, data_type: None }),
                body: Box::new(parser.parse_expr()?),
                syntax: LambdaSyntax::Arrow,
            }))
        }
        _ => Ok(Expr::Identifier(name)),
    }
}

/// sqlparser prints a plain string wrongly if it has a quote after a quote or a backslash.
fn string(parser: &mut Parser) -> Result<Value, ParserError> {
    let text = parser.parse_literal_string()?;
    Ok(if text.contains("''") || text.contains("\\'") {
        Value::UnicodeStringLiteral(text)
    } else {
        Value::SingleQuotedString(text)
    })
}

fn typed_literal(parser: &mut Parser, type_name: String) -> Parsed {
    Ok(Expr::TypedString(TypedString {
        data_type: type_as_text(type_name),
        value: string(parser)?.into(),
        uses_odbc_syntax: false,
    }))
}

fn cast(parser: &mut Parser, kind: CastKind) -> Parsed {
    let value = parser.parse_expr()?;
    parser.expect_keyword_is(Keyword::AS)?;
    Ok(cast_to(kind, value, &parse_type(parser)?))
}

pub(super) fn cast_to(kind: CastKind, value: Expr, target: &Type) -> Expr {
    Expr::Cast {
        kind,
        expr: Box::new(value),
        data_type: type_as_text(format!("{target:#}")),
        format: None,
    }
}

pub(super) fn parse_type(parser: &mut Parser) -> Result<Type, ParserError> {
    Type::parse_from(parser).map_err(|error| match error {
        crate::Error::Syntax(message) => ParserError::ParserError(message),
        other => ParserError::ParserError(other.to_string()),
    })
}

/// sqlparser's tree cannot hold Trino's types, so they travel as their text.
fn type_as_text(name: String) -> DataType {
    DataType::Custom(ObjectName::from(vec![Ident::new(name)]), Vec::new())
}

fn position(parser: &mut Parser) -> Parsed {
    let needle = parser.parse_subexpr(super::infix::PREDICATE)?;
    parser.expect_keyword_is(Keyword::IN)?;
    Ok(function("strpos", [parser.parse_expr()?, needle]))
}

/// `[[BOTH | LEADING | TRAILING] [characters] FROM] text`, or `text, characters`.
fn trim(parser: &mut Parser) -> Parsed {
    let sides = [("both", "trim"), ("leading", "ltrim"), ("trailing", "rtrim")];
    let side = sides.into_iter().find(|(word, _)| take_word(parser, word));
    let name = side.map_or("trim", |(_, name)| name);
    if parser.parse_keyword(Keyword::FROM) {
        return Ok(function(name, [parser.parse_expr()?]));
    }
    let mut arguments = vec![parser.parse_expr()?];
    if parser.parse_keyword(Keyword::FROM) {
        arguments.insert(0, parser.parse_expr()?);
    } else if parser.consume_token(&Token::Comma) {
        arguments.push(parser.parse_expr()?);
    }
    Ok(function(name, arguments))
}

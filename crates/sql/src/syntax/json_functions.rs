//! The clauses inside the SQL/JSON functions, which become plain arguments of an internal function.

use datafusion::sql::sqlparser::ast::{CastKind, Expr, Value};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::prefix::{Parsed, cast_to, function, parse_type};
use super::take_word;
use crate::types::Type;

type Parse = fn(&mut Parser) -> Parsed;

/// The parser of what is between the parentheses of the function `name`, if it is one of these.
pub(super) fn parser_of(name: &str) -> Option<Parse> {
    let parsers: [(_, Parse); 5] = [
        ("json_value", value),
        ("json_query", query),
        ("json_exists", exists),
        ("json_array", array),
        ("json_object", object),
    ];
    parsers.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, parse)| parse)
}

fn text(word: &str) -> Expr {
    Expr::value(Value::SingleQuotedString(word.into()))
}

/// Consumes all of `phrase`, or nothing.
fn take(parser: &mut Parser, phrase: &str) -> bool {
    let taken = phrase.split(' ').take_while(|word| take_word(parser, word)).count();
    let is_whole = taken == phrase.split(' ').count();
    if !is_whole {
        (0..taken).for_each(|_| parser.prev_token());
    }
    is_whole
}

/// Which of `choices` comes next, followed by `suffix`; the first if none does.
fn choice(parser: &mut Parser, choices: &[&str], suffix: &str) -> Expr {
    text(
        choices
            .iter()
            .find(|choice| take(parser, &format!("{choice} {suffix}")))
            .unwrap_or(&choices[0]),
    )
}

/// `input [FORMAT JSON], path`
fn input_and_path(parser: &mut Parser) -> Members {
    let input = parser.parse_expr()?;
    take(parser, "format json");
    parser.expect_token(&Token::Comma)?;
    Ok(vec![input, parser.parse_expr()?])
}

fn value(parser: &mut Parser) -> Parsed {
    let mut arguments = input_and_path(parser)?;
    let returns = if take(parser, "returning") { parse_type(parser)? } else { Type::VARCHAR };
    let (mut modes, mut defaults) =
        ([text("null"), text("null")], [Expr::value(Value::Null), Expr::value(Value::Null)]);
    while let Some(mode) = ["null", "error", "default"].into_iter().find(|mode| take(parser, mode))
    {
        let default =
            if mode == "default" { parser.parse_expr()? } else { Expr::value(Value::Null) };
        let Some(event) = ["on empty", "on error"].iter().position(|event| take(parser, event))
        else {
            return parser.expected_ref("ON EMPTY or ON ERROR", parser.peek_token_ref());
        };
        (modes[event], defaults[event]) = (text(mode), default);
    }
    arguments.extend(
        modes.into_iter().chain(defaults.map(|default| cast_to(CastKind::Cast, default, &returns))),
    );
    Ok(function("$json_value", arguments))
}

fn query(parser: &mut Parser) -> Parsed {
    const OUTCOMES: [&str; 4] = ["null", "error", "empty array", "empty object"];
    let mut arguments = input_and_path(parser)?;
    take_returning_text(parser);
    let wrappers = ["without", "with conditional", "with unconditional", "with"];
    let wrapper = wrappers.into_iter().find(|kind| {
        take(parser, &format!("{kind} wrapper")) || take(parser, &format!("{kind} array wrapper"))
    });
    arguments
        .extend([text(wrapper.unwrap_or("without")), choice(parser, &["keep", "omit"], "quotes")]);
    take(parser, "on scalar string");
    arguments
        .extend([choice(parser, &OUTCOMES, "on empty"), choice(parser, &OUTCOMES, "on error")]);
    Ok(function("$json_query", arguments))
}

fn exists(parser: &mut Parser) -> Parsed {
    let mut arguments = input_and_path(parser)?;
    arguments.push(choice(parser, &["false", "true", "unknown", "error"], "on error"));
    Ok(function("$json_exists", arguments))
}

fn array(parser: &mut Parser) -> Parsed {
    let elements = members(parser, |parser| Ok(vec![member(parser)?]))?;
    let nulls = choice(parser, &["absent", "null"], "on null");
    take_returning_text(parser);
    Ok(function("$json_array", [nulls].into_iter().chain(elements)))
}

fn object(parser: &mut Parser) -> Parsed {
    let pairs = members(parser, |parser| {
        take(parser, "key");
        let key = parser.parse_expr()?;
        if !take(parser, "value") {
            parser.expect_token(&Token::Colon)?;
        }
        Ok(vec![key, member(parser)?])
    })?;
    let nulls = choice(parser, &["null", "absent"], "on null");
    take_returning_text(parser);
    Ok(function("$json_object", [nulls].into_iter().chain(pairs)))
}

type Members = Result<Vec<Expr>, ParserError>;

fn members(parser: &mut Parser, parse: fn(&mut Parser) -> Members) -> Members {
    Ok(parser.parse_comma_separated0(parse, Token::RParen)?.concat())
}

/// What another of these functions makes is JSON, without FORMAT JSON to say so.
fn member(parser: &mut Parser) -> Parsed {
    let value = parser.parse_expr()?;
    let makes_json =
        |call: &str| ["\"$json_object\"", "\"$json_array\"", "\"$json_query\""].contains(&call);
    let is_json = take(parser, "format json")
        || matches!(&value, Expr::Function(call) if makes_json(&call.name.to_string()));
    Ok(if is_json { function("$json_input", [value]) } else { value })
}

fn take_returning_text(parser: &mut Parser) {
    if take(parser, "returning varchar") {
        take(parser, "format json");
    }
}

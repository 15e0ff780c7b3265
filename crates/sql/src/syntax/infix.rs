//! Trino's operator precedence, and long chains of operators as shallow trees.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, Value, Visit, Visitor};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::prefix::function;
use crate::limits::MAX_DEPTH;

/// The function that stands for a long chain: `"$chain"('+ -', a, b, c)` is `a + b - c`.
pub(crate) const CHAIN: &str = "$chain";
const LONGEST_NESTED_CHAIN: usize = 12;

// On the scale of sqlparser's own levels, which it uses for NOT, BETWEEN and signs.
const OR: u8 = 5;
const AND: u8 = 10;
pub(super) const PREDICATE: u8 = 20;
const CONCAT: u8 = 25;
const SUM: u8 = 30;
pub(super) const PRODUCT: u8 = 40;
const AT_TIME_ZONE: u8 = 41;

pub(super) fn precedence(parser: &Parser) -> u8 {
    let keyword = |ahead| match &parser.peek_nth_token_ref(ahead).token {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    };
    let is_predicate =
        |word| matches!(word, Keyword::IN | Keyword::BETWEEN | Keyword::LIKE | Keyword::ILIKE);
    match parser.peek_token_ref().token {
        Token::Eq | Token::Neq | Token::Lt | Token::LtEq | Token::Gt | Token::GtEq => PREDICATE,
        Token::StringConcat => CONCAT,
        Token::Plus | Token::Minus => SUM,
        Token::Mul | Token::Div | Token::Mod => PRODUCT,
        _ => match keyword(0) {
            Keyword::OR => OR,
            Keyword::AND => AND,
            Keyword::IS => PREDICATE,
            Keyword::NOT if is_predicate(keyword(1)) => PREDICATE,
            Keyword::AT if keyword(1) == Keyword::TIME => AT_TIME_ZONE,
            word if is_predicate(word) => PREDICATE,
            _ => 0,
        },
    }
}

/// Parses what follows `left`, or leaves that to sqlparser.
pub(super) fn parse(
    parser: &mut Parser,
    left: &Expr,
    level: u8,
) -> Result<Option<Expr>, ParserError> {
    // sqlparser's own limit does not count operators, which deepen the tree in a loop.
    if left.visit(&mut Depth(0)).is_break() {
        return Err(ParserError::RecursionLimitExceeded);
    }
    match level {
        PREDICATE => parse_distinct(parser, left),
        AT_TIME_ZONE => Ok(None),
        _ => parse_chain(parser, left.clone(), level).map(Some),
    }
}

fn parse_distinct(parser: &mut Parser, left: &Expr) -> Result<Option<Expr>, ParserError> {
    use Keyword::{DISTINCT, FROM, IS, NOT};
    let build = if parser.parse_keywords(&[IS, DISTINCT, FROM]) {
        Expr::IsDistinctFrom
    } else if parser.parse_keywords(&[IS, NOT, DISTINCT, FROM]) {
        Expr::IsNotDistinctFrom
    } else {
        return Ok(None);
    };
    let right = parser.parse_subexpr(PREDICATE)?;
    Ok(Some(build(Box::new(left.clone()), Box::new(right))))
}

fn parse_chain(parser: &mut Parser, first: Expr, level: u8) -> Result<Expr, ParserError> {
    let (mut operators, mut terms) = (Vec::new(), Vec::new());
    while precedence(parser) == level {
        operators.push(match parser.next_token().token {
            Token::StringConcat => BinaryOperator::StringConcat,
            Token::Plus => BinaryOperator::Plus,
            Token::Minus => BinaryOperator::Minus,
            Token::Mul => BinaryOperator::Multiply,
            Token::Div => BinaryOperator::Divide,
            Token::Mod => BinaryOperator::Modulo,
            _ if level == OR => BinaryOperator::Or,
            _ => BinaryOperator::And,
        });
        terms.push(parser.parse_subexpr(level)?);
    }
    let binary =
        |left, op, right| Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) };
    if level <= AND {
        Ok(balance(first, terms, |left, right| binary(left, operators[0].clone(), right)))
    } else if terms.len() <= LONGEST_NESTED_CHAIN {
        let steps = operators.into_iter().zip(terms);
        Ok(steps.fold(first, |left, (op, right)| binary(left, op, right)))
    } else {
        let operators = Value::SingleQuotedString(itertools::join(operators, " "));
        Ok(function(CHAIN, [Expr::value(operators), first].into_iter().chain(terms)))
    }
}

/// Joins terms with an associative operator, in order, into a tree of logarithmic depth.
pub(crate) fn balance<T>(first: T, mut rest: Vec<T>, join: impl Fn(T, T) -> T + Copy) -> T {
    if rest.is_empty() {
        return first;
    }
    let mut right = rest.split_off(rest.len() / 2);
    let middle = right.remove(0);
    join(balance(first, rest, join), balance(middle, right, join))
}

struct Depth(usize);

impl Visitor for Depth {
    type Break = ();

    fn pre_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.0 += 1;
        if self.0 > MAX_DEPTH { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.0 -= 1;
        ControlFlow::Continue(())
    }
}

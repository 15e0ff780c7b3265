//! The small steps that statements are parsed with.

use std::fmt::{self, Display};

use arrow::datatypes::DataType;
use datafusion::sql::sqlparser::ast::Expr;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use itertools::Itertools;

use crate::error::{Result, bail};
use crate::names::identifier;

const QUERY_STARTS: [&str; 4] = ["SELECT", "WITH", "VALUES", "TABLE"];

/// A dotted name as it was typed, with at least one part.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Name(pub(crate) Vec<String>);

impl Name {
    pub(crate) fn last(&self) -> &str {
        self.0.last().map_or("", String::as_str)
    }

    /// The parts before the last.
    pub(crate) fn qualifier(&self) -> &[String] {
        &self.0[..self.0.len().saturating_sub(1)]
    }
}

impl Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(|part| identifier(part)).join("."))
    }
}

pub(super) struct Tokens<'a> {
    sql: &'a str,
    pub(super) parser: Parser<'static>,
}

impl<'a> Tokens<'a> {
    pub(super) fn new(sql: &'a str) -> Result<Self> {
        Ok(Self { sql, parser: aeroflight_sql::parser(sql)? })
    }

    fn word_at(&self, ahead: usize) -> Option<&str> {
        match &self.parser.peek_nth_token_ref(ahead).token {
            Token::Word(word) if word.quote_style.is_none() => Some(&word.value),
            _ => None,
        }
    }

    /// Whether these words, separated by spaces, come next.
    pub(super) fn is_at(&self, words: &str) -> bool {
        words.split(' ').enumerate().all(|(ahead, word)| {
            self.word_at(ahead).is_some_and(|next| next.eq_ignore_ascii_case(word))
        })
    }

    pub(super) fn is_at_token(&self, token: &Token) -> bool {
        self.parser.peek_token_ref().token == *token
    }

    pub(super) fn is_at_end(&self) -> bool {
        self.is_at_token(&Token::EOF) || self.is_at_token(&Token::SemiColon)
    }

    pub(super) fn is_at_query(&self) -> bool {
        self.is_at_token(&Token::LParen) || QUERY_STARTS.iter().any(|word| self.is_at(word))
    }

    /// Tells `(SELECT ...)` from a list of names or options.
    pub(super) fn is_at_query_in_parentheses(&self) -> bool {
        let starts_query = self
            .word_at(1)
            .is_some_and(|next| QUERY_STARTS.iter().any(|word| next.eq_ignore_ascii_case(word)));
        self.is_at_token(&Token::LParen)
            && (starts_query || self.parser.peek_nth_token_ref(1).token == Token::LParen)
    }

    pub(super) fn take(&mut self, words: &str) -> bool {
        let is_next = self.is_at(words);
        if is_next {
            words.split(' ').for_each(|_| self.parser.advance_token());
        }
        is_next
    }

    pub(super) fn take_token(&mut self, token: &Token) -> bool {
        self.parser.consume_token(token)
    }

    /// Takes the next token if it is a word, and gives it in upper case.
    pub(super) fn next_word(&mut self) -> Option<String> {
        let word = self.word_at(0)?.to_ascii_uppercase();
        self.parser.advance_token();
        Some(word)
    }

    pub(super) fn expect(&mut self, words: &'static str) -> Result<()> {
        self.one_of(&[words]).map(drop)
    }

    pub(super) fn expect_token(&mut self, token: &Token) -> Result<()> {
        Ok(self.parser.expect_token(token).map(drop)?)
    }

    pub(super) fn one_of(&mut self, choices: &[&'static str]) -> Result<&'static str> {
        match choices.iter().find(|words| self.take(words)) {
            Some(words) => Ok(words),
            None => self.expected(&choices.join(" or ")),
        }
    }

    pub(super) fn expected<T>(&self, what: &str) -> Result<T> {
        Ok(self.parser.expected(what, self.parser.peek_token())?)
    }

    /// Parses a clause if the words that introduce it come next.
    pub(super) fn after<T>(
        &mut self,
        words: &str,
        clause: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        self.take(words).then(|| clause(self)).transpose()
    }

    pub(super) fn separated<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.take_token(&Token::Comma) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub(super) fn parenthesized<T>(
        &mut self,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.expect_token(&Token::LParen)?;
        let items = self.separated(item)?;
        self.expect_token(&Token::RParen)?;
        Ok(items)
    }

    pub(super) fn identifier(&mut self) -> Result<String> {
        match self.parser.peek_token().token {
            Token::Word(word) if !word.value.is_empty() => {
                self.parser.advance_token();
                Ok(word.value)
            }
            _ => self.expected("a name"),
        }
    }

    pub(super) fn name(&mut self) -> Result<Name> {
        let mut parts = vec![self.identifier()?];
        while self.take_token(&Token::Period) {
            parts.push(self.identifier()?);
        }
        Ok(Name(parts))
    }

    pub(super) fn string(&mut self) -> Result<String> {
        match self.parser.peek_token().token {
            Token::SingleQuotedString(text) => {
                self.parser.advance_token();
                Ok(text)
            }
            _ => self.expected("a string in single quotes"),
        }
    }

    /// A string, a number or a word, as text.
    pub(super) fn plain_value(&mut self) -> Result<String> {
        let sign = if self.take_token(&Token::Minus) { "-" } else { "" };
        let text = match self.parser.peek_token().token {
            Token::Number(text, _) | Token::SingleQuotedString(text) => text,
            Token::Word(word) => word.value,
            _ => return self.expected("a string or a number"),
        };
        self.parser.advance_token();
        Ok(format!("{sign}{text}"))
    }

    pub(super) fn expr(&mut self) -> Result<Expr> {
        Ok(self.parser.parse_expr()?)
    }

    pub(super) fn data_type(&mut self) -> Result<DataType> {
        Ok(aeroflight_sql::types::parse_from(&mut self.parser)?)
    }

    /// Takes the rest of the statement as it was typed, which is how views and functions are kept.
    pub(super) fn rest(&mut self) -> String {
        let start = self.offset();
        while !self.is_at_end() {
            self.parser.advance_token();
        }
        self.sql.get(start..self.offset()).unwrap_or_default().trim().to_owned()
    }

    /// Where the next token begins, in bytes.
    fn offset(&self) -> usize {
        let next = self.parser.peek_token_ref();
        if next.token == Token::EOF {
            return self.sql.len();
        }
        let (line, column) = (next.span.start.line as usize, next.span.start.column as usize);
        let line_start: usize =
            self.sql.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
        line_start
            + self.sql[line_start..]
                .chars()
                .take(column.saturating_sub(1))
                .map(char::len_utf8)
                .sum::<usize>()
    }

    pub(super) fn end(&mut self) -> Result<()> {
        if !self.is_at_end() {
            return self.expected("the end of the statement");
        }
        while self.take_token(&Token::SemiColon) {}
        if !self.is_at_end() {
            bail!(InvalidArgument, "this is more than one statement; send them one at a time");
        }
        Ok(())
    }
}

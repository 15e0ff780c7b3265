//! Reads and writes types as Trino spells them.

use std::fmt;

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use itertools::Itertools;

use super::{MAX_PRECISION, RowField, Type};
use crate::error::{ensure, invalid, unsupported};
use crate::limits::MAX_TYPE_DEPTH;
use crate::syntax::take_word;
use crate::{Error, Result};

/// The words that Trino reads as a field's name only in quotes.
const RESERVED: &str = "alter and as auto between by case cast constraint create cross cube current_catalog current_date \
    current_path current_role current_schema current_time current_timestamp current_user deallocate delete describe \
    distinct drop else end escape except execute exists extract false for from full group grouping having in inner \
    insert intersect into is join json_array json_exists json_object json_query json_table json_value left like listagg \
    localtime localtimestamp natural normalize not null on or order outer prepare recursive right rollup select skip \
    table then trim true uescape union unnest using values when where with";

impl Type {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let mut parser = crate::parser(text)?;
        let parsed = Self::parse_from(&mut parser)?;
        parser.expect_token(&Token::EOF)?;
        Ok(parsed)
    }

    pub(crate) fn parse_from(parser: &mut Parser) -> Result<Self> {
        parse(parser, 0)
    }
}

fn parse(parser: &mut Parser, depth: usize) -> Result<Type> {
    if depth > MAX_TYPE_DEPTH {
        return Err(Error::TooLarge(format!(
            "a type is nested more than {MAX_TYPE_DEPTH} levels deep"
        )));
    }
    let token = parser.next_token();
    let Token::Word(word) = &token.token else {
        return Ok(parser.expected("a type", token)?);
    };
    Ok(match word.value.to_ascii_lowercase().as_str() {
        "boolean" => Type::Boolean,
        "tinyint" => Type::TinyInt,
        "smallint" => Type::SmallInt,
        "integer" | "int" => Type::Integer,
        "bigint" => Type::BigInt,
        "real" => Type::Real,
        "double" => {
            take_word(parser, "precision");
            Type::Double
        }
        "decimal" | "numeric" | "dec" => decimal(parser)?,
        "varchar" => Type::Varchar(number(parser)?),
        "varbinary" => Type::Varbinary,
        "json" => Type::Json,
        "uuid" => Type::Uuid,
        "date" => Type::Date,
        "time" => match time(parser)? {
            (precision, false) => Type::Time(precision),
            _ => return Err(unsupported!("the type time with time zone")),
        },
        "timestamp" => match time(parser)? {
            (precision, false) => Type::Timestamp(precision),
            (precision, true) => Type::utc(precision),
        },
        "interval" if parser.parse_keywords(&[Keyword::YEAR, Keyword::TO, Keyword::MONTH]) => {
            Type::Months
        }
        "interval" if parser.parse_keywords(&[Keyword::DAY, Keyword::TO, Keyword::SECOND]) => {
            Type::Duration
        }
        "array" => enclosed(parser, |parser| Ok(Type::array(parse(parser, depth + 1)?)))?,
        "map" => enclosed(parser, |parser| {
            let key = parse(parser, depth + 1)?;
            parser.expect_token(&Token::Comma)?;
            Ok(Type::map(key, parse(parser, depth + 1)?))
        })?,
        "row" => enclosed(parser, |parser| row(parser, depth + 1))?,
        "char" | "character" => {
            return Err(invalid!("the type char is not supported: use varchar"));
        }
        _ => return Err(invalid!("unknown type {}", word.value)),
    })
}

/// Parses `(...)`, or the older `<...>`.
fn enclosed(parser: &mut Parser, inside: impl FnOnce(&mut Parser) -> Result<Type>) -> Result<Type> {
    let closing = if parser.consume_token(&Token::Lt) {
        Token::Gt
    } else {
        parser.expect_token(&Token::LParen)?;
        Token::RParen
    };
    let parsed = inside(parser)?;
    parser.expect_token(&closing)?;
    Ok(parsed)
}

fn number(parser: &mut Parser) -> Result<Option<u32>> {
    let number = parser.parse_optional_precision()?;
    number
        .map(|number| {
            u32::try_from(number).map_err(|_| invalid!("{number} is too large for a type"))
        })
        .transpose()
}

fn decimal(parser: &mut Parser) -> Result<Type> {
    let (precision, scale) = parser.parse_optional_precision_scale()?;
    let (precision, scale) = (precision.unwrap_or(MAX_PRECISION.into()), scale.unwrap_or(0));
    ensure!(
        (1..=MAX_PRECISION.into()).contains(&precision) && scale <= precision,
        "decimal({precision},{scale}) needs a precision from 1 to {MAX_PRECISION}, and a scale no larger"
    );
    Ok(Type::Decimal(precision as u8, scale as u8))
}

/// The precision, and whether WITH TIME ZONE follows.
fn time(parser: &mut Parser) -> Result<(u8, bool)> {
    let precision = number(parser)?.unwrap_or(3);
    ensure!(
        precision <= 9,
        "a precision of {precision} is not supported: times have at most 9 digits"
    );
    let zoned = !parser.parse_keywords(&[Keyword::WITHOUT, Keyword::TIME, Keyword::ZONE])
        && parser.parse_keywords(&[Keyword::WITH, Keyword::TIME, Keyword::ZONE]);
    Ok((precision as u8, zoned))
}

fn row(parser: &mut Parser, depth: usize) -> Result<Type> {
    let mut fields = Vec::new();
    loop {
        let is_named = match parser.peek_tokens_ref().map(|token| &token.token) {
            [Token::Word(first), Token::Word(second)] => {
                use Keyword::{DAY, PRECISION, WITH, WITHOUT, YEAR};
                first.quote_style.is_some()
                    || ![PRECISION, WITH, WITHOUT, YEAR, DAY].contains(&second.keyword)
            }
            _ => false,
        };
        let name = if is_named { Some(parser.parse_identifier()?) } else { None };
        let is_folded = name.as_ref().is_some_and(|name| {
            name.quote_style.is_none() && name.value.contains(char::is_uppercase)
        });
        fields.push(RowField {
            name: name.map(|name| name.value),
            ty: parse(parser, depth)?,
            is_folded,
        });
        if !parser.consume_token(&Token::Comma) {
            break;
        }
    }
    if let Some(name) = fields.iter().filter_map(|field| field.name.as_ref()).duplicates().next() {
        return Err(invalid!("a row has two fields named {name}"));
    }
    Ok(Type::Row(fields.into()))
}

/// The alternate form keeps the quotes that keep a field's name from being folded.
impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unknown => out.write_str("unknown"),
            Self::Boolean => out.write_str("boolean"),
            Self::TinyInt => out.write_str("tinyint"),
            Self::SmallInt => out.write_str("smallint"),
            Self::Integer => out.write_str("integer"),
            Self::BigInt => out.write_str("bigint"),
            Self::Real => out.write_str("real"),
            Self::Double => out.write_str("double"),
            Self::Decimal(precision, scale) => write!(out, "decimal({precision},{scale})"),
            Self::Varchar(None) => out.write_str("varchar"),
            Self::Varchar(Some(length)) => write!(out, "varchar({length})"),
            Self::Varbinary => out.write_str("varbinary"),
            Self::Json => out.write_str("json"),
            Self::Uuid => out.write_str("uuid"),
            Self::Date => out.write_str("date"),
            Self::Time(precision) => write!(out, "time({precision})"),
            Self::Timestamp(precision) => write!(out, "timestamp({precision})"),
            Self::Zoned(precision, _) => write!(out, "timestamp({precision}) with time zone"),
            Self::Months => out.write_str("interval year to month"),
            Self::Duration => out.write_str("interval day to second"),
            Self::Array(element) if out.alternate() => write!(out, "array({element:#})"),
            Self::Map(key, value) if out.alternate() => write!(out, "map({key:#}, {value:#})"),
            Self::Row(fields) if out.alternate() => {
                write!(out, "row({:#})", fields.iter().format(", "))
            }
            Self::Array(element) => write!(out, "array({element})"),
            Self::Map(key, value) => write!(out, "map({key}, {value})"),
            Self::Row(fields) => write!(out, "row({})", fields.iter().format(", ")),
        }
    }
}

impl fmt::Display for RowField {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let is_plain = |name: &str| {
            name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
                && name.chars().all(|next| next.is_ascii_alphanumeric() || next == '_')
                && !RESERVED.split(' ').any(|word| word.eq_ignore_ascii_case(name))
        };
        match &self.name {
            Some(name)
                if is_plain(name)
                    && (self.is_folded
                        || !out.alternate()
                        || !name.contains(char::is_uppercase)) =>
            {
                write!(out, "{name} ")?
            }
            Some(name) => write!(out, "\"{}\" ", name.replace('"', "\"\""))?,
            None => {}
        }
        self.ty.fmt(out)
    }
}

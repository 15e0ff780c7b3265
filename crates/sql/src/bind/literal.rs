//! Literals, and the types that Trino gives them.

use datafusion::logical_expr::lit;
use datafusion::sql::sqlparser::ast::{self, DateTimeField, UnaryOperator, Value};

use crate::Result;
use crate::cast::{literal_of, number};
use crate::datum::Datum;
use crate::error::{ensure, excerpt, invalid, unsupported};
use crate::typed::Typed;
use crate::types::{MAX_PRECISION, Type};

pub(super) fn literal(value: &Value) -> Result<Typed> {
    match value {
        Value::Null => Typed::null(Type::Unknown),
        Value::Boolean(value) => Ok(Typed::boolean(lit(*value))),
        Value::Number(digits, false) => number(digits),
        Value::SingleQuotedString(text) | Value::UnicodeStringLiteral(text) => {
            Ok(Typed::new(lit(text), Type::Varchar(u32::try_from(text.chars().count()).ok())))
        }
        Value::HexStringLiteral(digits) => {
            let bytes = hex::decode(digits.replace(' ', ""))
                .map_err(|error| invalid!("a binary literal is not valid: {error}"))?;
            Ok(Typed::new(lit(bytes), Type::Varbinary))
        }
        other => Err(unsupported!("the literal {}", excerpt(&other.to_string()))),
    }
}

/// An integer if it fits, then a bigint; a decimal if it has a point; a double if it has an exponent.
pub(super) fn number(text: &str) -> Result<Typed> {
    let text = text.replace('_', "");
    let out_of_range = || invalid!("the number {} is out of range", excerpt(&text));
    if text.contains(['e', 'E']) {
        Ok(Typed::new(lit(text.parse::<f64>().map_err(|_| out_of_range())?), Type::Double))
    } else if text.contains('.') {
        decimal(&text)
    } else if let Ok(value) = text.parse::<i32>() {
        Ok(Typed::new(lit(value), Type::Integer))
    } else {
        Ok(Typed::bigint(text.parse().map_err(|_| out_of_range())?))
    }
}

fn decimal(text: &str) -> Result<Typed> {
    let unsigned = text.trim_start_matches(['+', '-']);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let precision = (whole.trim_start_matches('0').len() + fraction.len()).max(1);
    ensure!(
        precision <= MAX_PRECISION.into() && !text.contains(['e', 'E']),
        "{} is not a decimal of at most {MAX_PRECISION} digits",
        excerpt(text)
    );
    let scale = fraction.len() as u8;
    Typed::literal(
        &Datum::Decimal(number::parse_decimal(text, scale)?),
        Type::Decimal(precision as u8, scale),
    )
}

/// `DATE '2024-01-31'` and its like.
pub(super) fn typed_literal(type_name: &str, text: &str) -> Result<Typed> {
    match Type::parse(type_name)? {
        Type::Decimal(..) => decimal(text.trim()),
        ty => literal_of(text, &ty),
    }
}

/// `INTERVAL '1 12:30' DAY TO MINUTE` and its like.
pub(super) fn interval(interval: &ast::Interval) -> Result<Typed> {
    use DateTimeField::{Day, Hour, Minute, Month, Second, Year};
    // Each field, what comes before it, and its worth in months or in milliseconds.
    const FIELDS: [(DateTimeField, char, i64); 6] = [
        (Year, ' ', 12),
        (Month, '-', 1),
        (Day, ' ', 86_400_000),
        (Hour, ' ', 3_600_000),
        (Minute, ':', 60_000),
        (Second, ':', 1_000),
    ];
    let malformed = || {
        invalid!(
            "{} is not a valid interval: write one as INTERVAL '3' DAY",
            excerpt(&interval.to_string())
        )
    };
    let (is_negated, value) = match &*interval.value {
        ast::Expr::UnaryOp { op, expr } => (*op == UnaryOperator::Minus, &**expr),
        value => (false, value),
    };
    let ast::Expr::Value(ast::ValueWithSpan { value: Value::SingleQuotedString(text), .. }) = value
    else {
        return Err(malformed());
    };
    let position = |field: Option<&DateTimeField>| {
        FIELDS.iter().position(|known| Some(&known.0) == field).ok_or_else(malformed)
    };
    let first = position(interval.leading_field.as_ref())?;
    let last = position(interval.last_field.as_ref().or(interval.leading_field.as_ref()))?;
    if last < first
        || (first < 2) != (last < 2)
        || interval.leading_precision.or(interval.fractional_seconds_precision).is_some()
    {
        return Err(malformed());
    }

    let (is_negative, mut rest) =
        text.strip_prefix('-').map_or((false, text.as_str()), |rest| (true, rest));
    let mut total = 0_i128;
    for (index, (field, _, worth)) in FIELDS.iter().enumerate().take(last + 1).skip(first) {
        let separator = FIELDS.get(index + 1).filter(|_| index < last).map(|next| next.1);
        let (amount, after) =
            separator.and_then(|separator| rest.split_once(separator)).unwrap_or((rest, ""));
        let (whole, fraction) =
            amount.split_once('.').filter(|_| *field == Second).unwrap_or((amount, ""));
        total += i128::from(whole.parse::<u32>().map_err(|_| malformed())?) * i128::from(*worth);
        total += i128::from(format!("{fraction:0<3.3}").parse::<u16>().map_err(|_| malformed())?);
        rest = after;
        if rest.is_empty() {
            break;
        }
    }
    let total = i64::try_from(if is_negative == is_negated { total } else { -total })
        .map_err(|_| malformed())?;
    Typed::literal(&total.into(), if first < 2 { Type::Months } else { Type::Duration })
}

//! Reads and predicates in words, for EXPLAIN.

use aerospike_arrow::{Access, CompareOp, IndexValue, Literal, Operand, Predicate, Step};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use itertools::Itertools;

use super::access_path::AccessPath;
use crate::names::{identifier, string_literal};

const MAX_LISTED: usize = 8;

pub(super) fn access_path(path: &AccessPath) -> String {
    match &path.access {
        Access::Scan => format!("scan of about {:.0} records", path.records),
        Access::Digests(digests) if digests.len() == 1 => "key look-up of 1 record".to_owned(),
        Access::Digests(digests) => format!("key look-up of {} records", digests.len()),
        Access::Index { index, values } => format!(
            "secondary index {} for {}, about {:.0} records",
            index.name,
            list(values.iter().map(index_value)),
            path.records
        ),
    }
}

fn index_value(value: &IndexValue) -> String {
    match value {
        IndexValue::Range(low, high) if low == high => low.to_string(),
        IndexValue::Range(i64::MIN, high) => format!("up to {high}"),
        IndexValue::Range(low, i64::MAX) => format!("{low} and above"),
        IndexValue::Range(low, high) => format!("{low} to {high}"),
        IndexValue::String(text) => string_literal(text),
        IndexValue::Blob(bytes) => format!("X'{}'", hex::encode(bytes)),
    }
}

fn list(items: impl ExactSizeIterator<Item = String>) -> String {
    let more = items.len().saturating_sub(MAX_LISTED);
    items.take(MAX_LISTED).chain((more > 0).then(|| format!("and {more} more"))).join(", ")
}

#[recursive::recursive]
pub(super) fn predicate(test: &Predicate) -> String {
    match test {
        Predicate::And(terms) => format!("({})", terms.iter().map(predicate).join(" AND ")),
        Predicate::Or(terms) => format!("({})", terms.iter().map(predicate).join(" OR ")),
        Predicate::Not(inner) => match &**inner {
            Predicate::IsNull(value) => format!("{} IS NOT NULL", operand(value)),
            _ => format!("NOT {}", predicate(inner)),
        },
        Predicate::Opaque => "...".to_owned(),
        Predicate::Constant(value) => literal(&value.map_or(Literal::Null, Literal::Boolean)),
        Predicate::Compare(left, op, right) => {
            let op = match op {
                CompareOp::Eq => "=",
                CompareOp::Ne => "<>",
                CompareOp::Lt => "<",
                CompareOp::Le => "<=",
                CompareOp::Gt => ">",
                CompareOp::Ge => ">=",
            };
            format!("{} {op} {}", operand(left), operand(right))
        }
        Predicate::In(value, members) => {
            format!("{} IN ({})", operand(value), list(members.iter().map(literal)))
        }
        Predicate::IsNull(value) => format!("{} IS NULL", operand(value)),
        Predicate::NotDistinct(left, right) => {
            format!("{} IS NOT DISTINCT FROM {}", operand(left), operand(right))
        }
        Predicate::StartsWith(text, prefix) => {
            format!("{} starts with {}", operand(text), string_literal(prefix))
        }
        Predicate::Contains(array, element) => {
            format!("{} contains {}", operand(array), literal(element))
        }
        Predicate::JsonScalarEquals(json, text) => {
            format!("{} as text = {}", operand(json), string_literal(text))
        }
        Predicate::AnyFieldEquals(array, field, value) => {
            format!(
                "{} has an element with {} = {}",
                operand(array),
                identifier(field),
                literal(value)
            )
        }
    }
}

fn operand(operand: &Operand) -> String {
    match operand {
        Operand::Column { column, path: steps } => identifier(&column.name) + &path(steps),
        Operand::Literal(value) => literal(value),
    }
}

/// Positions count from 1, as in SQL.
pub(crate) fn path(steps: &[Step]) -> String {
    let step = |step: &Step| match step {
        Step::Field(name) => format!(".{}", identifier(name)),
        Step::MapKey(key) => format!("[{}]", literal(key)),
        Step::Index(index) => format!("[{}]", index.saturating_add(i64::from(*index >= 0))),
    };
    steps.iter().map(step).collect()
}

fn literal(value: &Literal) -> String {
    match value {
        Literal::Null => "NULL".to_owned(),
        Literal::Boolean(value) => value.to_string(),
        Literal::Integer(value) => value.to_string(),
        Literal::Double(value) => format!("{value:?}"),
        Literal::String(text) => string_literal(text),
        Literal::Bytes(bytes) => format!("X'{}'", hex::encode(bytes)),
        Literal::Date(days) => instant("DATE", ScalarValue::Int32(Some(*days)), &DataType::Date32),
        Literal::Timestamp(value, unit) => instant(
            "TIMESTAMP",
            ScalarValue::Int64(Some(*value)),
            &DataType::Timestamp(*unit, None),
        ),
    }
}

fn instant(keyword: &str, count: ScalarValue, data_type: &DataType) -> String {
    let text = count.cast_to(data_type).and_then(|instant| instant.cast_to(&DataType::Utf8));
    format!("{keyword} '{}'", text.unwrap_or(count))
}

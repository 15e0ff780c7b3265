//! Evaluates predicates over decoded columns, a row at a time, by SQL's rules.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashMap};

use aerospike_arrow::{CompareOp, Literal, Operand, Predicate, Step};
use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int64Type, TimeUnit};
use serde_json::Value as Json;

#[derive(Debug, Clone)]
enum Cell {
    Null,
    /// An integer, a boolean, or a time in nanoseconds.
    Whole(i128),
    Float(f64),
    Bytes(Vec<u8>),
    Json(Json),
    List(Vec<Cell>),
    Keyed(HashMap<Vec<u8>, Cell>),
}

const DAY: i128 = 86_400_000_000_000;

fn nanos(unit: TimeUnit) -> i128 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}

fn cells(array: &ArrayRef) -> Vec<Cell> {
    (0..array.len()).map(|row| cell(&array.slice(row, 1))).collect()
}

fn cell(one: &ArrayRef) -> Cell {
    let whole =
        || i128::from(cast(one, &DataType::Int64).unwrap().as_primitive::<Int64Type>().value(0));
    match one.data_type() {
        _ if one.is_null(0) => Cell::Null,
        DataType::Float32 | DataType::Float64 => Cell::Float(
            cast(one, &DataType::Float64).unwrap().as_primitive::<Float64Type>().value(0),
        ),
        DataType::Date32 => Cell::Whole(whole() * DAY),
        DataType::Timestamp(unit, _) => Cell::Whole(whole() * nanos(*unit)),
        DataType::Utf8 => Cell::Bytes(one.as_string::<i32>().value(0).into()),
        DataType::Binary => Cell::Bytes(one.as_binary::<i32>().value(0).into()),
        DataType::LargeUtf8 => Cell::Json(one.as_string::<i64>().value(0).parse().unwrap()),
        DataType::List(_) => Cell::List(cells(&one.as_list::<i32>().value(0))),
        DataType::Struct(fields) => {
            let names = fields.iter().map(|field| field.name().clone().into());
            Cell::Keyed(names.zip(one.as_struct().columns().iter().map(cell)).collect())
        }
        DataType::Map(..) => {
            let entries = one.as_map().value(0);
            let keys = entries.column(0).as_string::<i32>().iter().flatten().map(Vec::from);
            Cell::Keyed(keys.zip(cells(entries.column(1))).collect())
        }
        _ => Cell::Whole(whole()),
    }
}

fn constant(literal: &Literal) -> Cell {
    match literal {
        Literal::Null => Cell::Null,
        Literal::Boolean(value) => Cell::Whole((*value).into()),
        Literal::Integer(value) => Cell::Whole((*value).into()),
        Literal::Double(value) => Cell::Float(*value),
        Literal::String(text) => Cell::Bytes(text.clone().into()),
        Literal::Bytes(bytes) => Cell::Bytes(bytes.clone()),
        Literal::Date(days) => Cell::Whole(i128::from(*days) * DAY),
        Literal::Timestamp(count, unit) => Cell::Whole(i128::from(*count) * nanos(*unit)),
    }
}

fn descend(cell: Cell, step: &Step) -> Cell {
    let found = match (cell, step) {
        (Cell::List(items), Step::Index(at)) => {
            let at = if *at < 0 { at + items.len() as i64 } else { *at };
            items.get(at as usize).cloned()
        }
        (Cell::Keyed(values), Step::Field(key) | Step::MapKey(Literal::String(key))) => {
            values.get(key.as_bytes()).cloned()
        }
        (Cell::Json(json), Step::Field(key)) => {
            json.pointer(&format!("/{key}")).cloned().map(Cell::Json)
        }
        (Cell::Json(json), Step::Index(at)) => {
            json.pointer(&format!("/{at}")).cloned().map(Cell::Json)
        }
        _ => None,
    };
    found.unwrap_or(Cell::Null)
}

fn order(left: &Cell, right: &Cell) -> Option<Ordering> {
    let float = |cell: &Cell| match cell {
        Cell::Whole(value) => Some(*value as f64),
        Cell::Float(value) if value.is_nan() => Some(f64::NAN),
        // Adding zero makes -0.0 positive.
        Cell::Float(value) => Some(value + 0.0),
        _ => None,
    };
    match (left, right) {
        (Cell::Whole(left), Cell::Whole(right)) => Some(left.cmp(right)),
        (Cell::Bytes(left), Cell::Bytes(right)) => Some(left.cmp(right)),
        _ => Some(float(left)?.total_cmp(&float(right)?)),
    }
}

fn any(truths: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let truths: Vec<_> = truths.collect();
    match truths.contains(&Some(true)) {
        true => Some(true),
        false => (!truths.contains(&None)).then_some(false),
    }
}

fn not(truth: Option<bool>) -> Option<bool> {
    truth.map(|truth| !truth)
}

/// Each record's cells by column name, under its bin `n`.
pub(super) struct Table(HashMap<i64, HashMap<String, Cell>>);

impl Table {
    pub(super) fn new(batch: RecordBatch) -> Self {
        let keys = batch.column(0).as_primitive::<Int64Type>().values();
        let mut rows = HashMap::<_, HashMap<_, _>>::new();
        for (field, column) in batch.schema().fields().iter().zip(batch.columns()) {
            for (key, cell) in keys.iter().zip(cells(column)) {
                rows.entry(*key).or_default().insert(field.name().clone(), cell);
            }
        }
        Self(rows)
    }

    pub(super) fn matching(&self, predicate: &Predicate) -> BTreeSet<i64> {
        let rows = self.0.iter();
        rows.filter(|(_, row)| evaluate(predicate, row) == Some(true))
            .map(|(key, _)| *key)
            .collect()
    }

    pub(super) fn show(&self, key: i64, columns: &[String]) -> String {
        let cells: Vec<_> = columns.iter().map(|name| &self.0[&key][name]).collect();
        format!("{key}: {cells:?}")
    }
}

fn evaluate(predicate: &Predicate, row: &HashMap<String, Cell>) -> Option<bool> {
    let value = |operand: &Operand| match operand {
        Operand::Literal(literal) => constant(literal),
        Operand::Column { column, path } => path.iter().fold(row[&column.name].clone(), descend),
    };
    let equals = |cell: &Cell, literal| order(cell, &constant(literal)).map(Ordering::is_eq);
    match predicate {
        Predicate::And(parts) => not(any(parts.iter().map(|part| not(evaluate(part, row))))),
        Predicate::Or(parts) => any(parts.iter().map(|part| evaluate(part, row))),
        Predicate::Not(inner) => not(evaluate(inner, row)),
        Predicate::Compare(left, op, right) => order(&value(left), &value(right)).map(match op {
            CompareOp::Eq => Ordering::is_eq,
            CompareOp::Ne => Ordering::is_ne,
            CompareOp::Lt => Ordering::is_lt,
            CompareOp::Le => Ordering::is_le,
            CompareOp::Gt => Ordering::is_gt,
            CompareOp::Ge => Ordering::is_ge,
        }),
        Predicate::In(operand, list) => {
            let cell = value(operand);
            any(list.iter().map(|literal| equals(&cell, literal)))
        }
        Predicate::IsNull(operand) => Some(matches!(value(operand), Cell::Null)),
        Predicate::NotDistinct(left, right) => Some(match (value(left), value(right)) {
            (Cell::Null, Cell::Null) => true,
            (left, right) => order(&left, &right) == Some(Ordering::Equal),
        }),
        Predicate::StartsWith(operand, prefix) => match value(operand) {
            Cell::Bytes(text) => Some(text.starts_with(prefix.as_bytes())),
            _ => None,
        },
        Predicate::Contains(operand, element) => match value(operand) {
            Cell::List(items) if *element != Literal::Null => {
                any(items.iter().map(|item| equals(item, element)))
            }
            _ => None,
        },
        Predicate::JsonScalarEquals(operand, text) => match value(operand) {
            Cell::Json(Json::String(scalar)) => Some(scalar == *text),
            Cell::Json(scalar @ (Json::Bool(_) | Json::Number(_))) => {
                Some(text.eq(&scalar.to_string()))
            }
            _ => None,
        },
        other => panic!("{other:?} is never drawn"),
    }
}

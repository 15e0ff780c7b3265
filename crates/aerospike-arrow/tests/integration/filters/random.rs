//! Messy records, and predicates over them, drawn from the values where a filter could go wrong.

use aeroflight_testbed::sim::{Record, Value};
use aerospike_arrow::{
    Column, CompareOp, JSON, Literal, Operand, Predicate, Source, Step, TimeFormat,
};
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::TimeUnit::{Millisecond, Nanosecond, Second};
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use crate::support::{array, map, row};

const INTEGERS: &[i64] = &[
    0,
    0,
    1,
    1,
    2,
    -1,
    127,
    128,
    -129,
    999,
    1000,
    1001,
    -1001,
    86_400_000,
    (1 << 24) + 1,
    1 << 53,
    (1 << 53) + 1,
    1 << 60,
    i64::MAX,
    i64::MAX - 1023,
    i64::MIN,
];
const FLOATS: &[f64] = &[
    0.0,
    -0.0,
    1.0,
    2.0,
    0.1,
    0.1_f32 as f64,
    -1.5,
    1e300,
    9_007_199_254_740_992.0,
    i64::MAX as f64,
    f64::NAN,
    -f64::NAN,
    f64::INFINITY,
    f64::NEG_INFINITY,
];
const STRINGS: &[&str] = &[
    "",
    "a",
    "a",
    "ab",
    "a\0b",
    "b",
    "é",
    "\u{d7ff}",
    "\u{10ffff}",
    "1",
    "2.0",
    "true",
    "NaN",
    "YQ==",
];
const OPERATORS: &[CompareOp] =
    &[CompareOp::Eq, CompareOp::Ne, CompareOp::Lt, CompareOp::Le, CompareOp::Gt, CompareOp::Ge];

fn pick<T: Clone>(rng: &mut StdRng, choices: &[T]) -> T {
    choices.choose(rng).unwrap().clone()
}

pub(super) fn columns() -> Vec<Column> {
    let over = |name: &str, bin: &str, data_type, format| {
        Column::new(name, data_type, Source::Bin { name: bin.into(), format })
    };
    let plain = |name, bin, data_type| over(name, bin, data_type, TimeFormat::EpochMillis);
    let document = row([("a", Float64), ("b", Utf8), ("c", Boolean), ("l", array(Int8))]);
    vec![
        plain("bigint", "i", Int64),
        plain("tinyint", "j", Int8),
        plain("boolean", "b", Boolean),
        plain("double", "f", Float64),
        plain("double2", "g", Float64),
        plain("real", "f", Float32),
        plain("varchar", "s", Utf8),
        plain("varchar2", "t", Utf8),
        plain("varbinary", "x", Binary),
        plain("decimal", "g", Decimal128(5, 1)),
        plain("date", "i", Date32),
        plain("seconds", "j", Timestamp(Second, None)),
        over("nanos", "i", Timestamp(Nanosecond, None), TimeFormat::EpochSeconds),
        over("millis", "j", Timestamp(Millisecond, None), TimeFormat::EpochSeconds),
        plain("numbers", "l", array(Int64)),
        plain("words", "l", array(Utf8)),
        plain("row", "d", document),
        plain("map", "d", map(Utf8, Int64)),
        plain("json", "d", JSON),
        plain("unnameable", "a_name_of_16_byt", Int64),
        Column::new("ttl", Int64, Source::Ttl),
        Column::new("expiry", Timestamp(Millisecond, None), Source::Expiry),
    ]
}

/// Mostly a value of one of the `usual` kinds, and sometimes of any.
fn value(rng: &mut StdRng, usual: &str) -> Value {
    let kinds = if rng.random_ratio(3, 4) { usual } else { "00ifsbxujem" };
    match pick(rng, kinds.as_bytes()) {
        b'i' => pick(rng, INTEGERS).into(),
        b'f' => pick(rng, FLOATS).into(),
        b's' => pick(rng, STRINGS).into(),
        b'b' => rng.random::<bool>().into(),
        b'x' => Value::Blob(pick(rng, STRINGS).into()),
        b'j' => Value::Particle(7, b"ab".to_vec()),
        b'u' => Value::String(b"a\xff".to_vec()),
        b'e' => Value::list([0; 0]),
        b'm' => Value::map([(0, 1)]),
        b'l' => Value::list((0..rng.random_range(1..4)).map(|_| value(rng, "is"))),
        b'd' => {
            let entries = [("a", "if"), ("b", "s"), ("c", "bi"), ("l", "l"), ("0", "s")];
            let mut entries =
                entries.map(|(key, usual)| (Value::from(key), value(rng, usual))).to_vec();
            entries.push((1.into(), value(rng, "s")));
            entries.retain(|_| rng.random_ratio(2, 3));
            Value::map(entries)
        }
        _ => Value::Nil,
    }
}

pub(super) fn record(rng: &mut StdRng, key: i64) -> Record {
    let bins = [
        ("i", "i"),
        ("j", "i"),
        ("b", "bi"),
        ("f", "ffi"),
        ("g", "fi"),
        ("s", "s"),
        ("t", "s"),
        ("x", "x"),
        ("l", "l"),
        ("d", "d"),
    ];
    let record = Record::new(key).bin("n", key).bin("sparse", (key % 5 == 0).then_some(key));
    let record = record.ttl(pick(rng, &[0, 1000, 100_000]));
    bins.into_iter().fold(record, |record, (name, usual)| record.bin(name, value(rng, usual)))
}

/// A column or a value inside one, with its type.
fn operand(rng: &mut StdRng, tested: &mut Vec<String>) -> (Operand, DataType) {
    let column = pick(rng, &columns());
    let (mut path, mut data_type) = (Vec::new(), column.data_type.clone());
    while data_type.is_nested() && rng.random_ratio(2, 3) {
        let (step, inner) = match &data_type {
            List(item) => (Step::Index(rng.random_range(-4..4)), item.data_type().clone()),
            Struct(fields) => {
                let field = pick(rng, fields);
                (Step::Field(field.name().clone()), field.data_type().clone())
            }
            _ => (Step::MapKey(Literal::String(pick(rng, &["a", "c", "z"]).into())), Int64),
        };
        path.push(step);
        data_type = inner;
    }
    tested.push(column.name.clone());
    (Operand::Column { column, path }, data_type)
}

fn literal(rng: &mut StdRng, data_type: &DataType) -> Literal {
    match data_type {
        _ if rng.random_ratio(1, 20) => Literal::Null,
        Boolean => Literal::Boolean(rng.random()),
        Utf8 => Literal::String(pick(rng, STRINGS).into()),
        Binary => Literal::Bytes(pick(rng, STRINGS).into()),
        _ if data_type.is_temporal() && rng.random() => Literal::Date(rng.random_range(-1..3)),
        _ if data_type.is_temporal() => {
            Literal::Timestamp(pick(rng, INTEGERS), pick(rng, &[Second, Millisecond, Nanosecond]))
        }
        _ if rng.random_ratio(if data_type.is_floating() { 4 } else { 1 }, 5) => {
            Literal::Double(pick(rng, FLOATS))
        }
        _ => Literal::Integer(pick(rng, INTEGERS)),
    }
}

/// Notes in `tested` at least the columns that it uses.
pub(super) fn predicate(rng: &mut StdRng, tested: &mut Vec<String>, depth: u32) -> Predicate {
    let mut part = |rng: &mut StdRng| predicate(rng, tested, depth + 1);
    match rng.random_range(if depth < 3 { 0 } else { 4 }..11) {
        0 => Predicate::And(vec![part(rng), part(rng)]),
        1 => Predicate::Or(vec![part(rng), part(rng)]),
        2 | 3 => Predicate::Not(Box::new(part(rng))),
        _ => leaf(rng, tested),
    }
}

fn leaf(rng: &mut StdRng, tested: &mut Vec<String>) -> Predicate {
    let (left, data_type) = operand(rng, tested);
    let right = |rng: &mut StdRng, tested: &mut Vec<String>| {
        let is_number = |of: &DataType| of.is_integer() || of.is_floating();
        for _ in 0..3 {
            let (other, of) = operand(rng, tested);
            if of == data_type
                || (is_number(&of) && is_number(&data_type))
                || (of.is_temporal() && data_type.is_temporal())
            {
                return other;
            }
            tested.pop();
        }
        Operand::Literal(literal(rng, &data_type))
    };
    match (&data_type, rng.random_range(0..8)) {
        (_, 0) | (Struct(_) | Map(..) | Decimal128(..), _) => Predicate::IsNull(left),
        (List(item), _) => Predicate::Contains(left, literal(rng, item.data_type())),
        (LargeUtf8, _) => {
            let field = |name: &str| Step::Field(name.into());
            let path = pick(
                rng,
                &[
                    vec![],
                    vec![field("a")],
                    vec![field("b")],
                    vec![field("c")],
                    vec![field("1")],
                    vec![Step::Index(0)],
                    vec![field("l"), Step::Index(0)],
                ],
            );
            let column = columns().into_iter().find(|column| column.name == "json").unwrap();
            Predicate::JsonScalarEquals(Operand::Column { column, path }, pick(rng, STRINGS).into())
        }
        (Utf8, 1 | 2) => Predicate::StartsWith(left, pick(rng, STRINGS).into()),
        (_, 3) => {
            let length = pick(rng, &[1, 3, 3, 201]);
            Predicate::In(left, (0..length).map(|_| literal(rng, &data_type)).collect())
        }
        (_, 4) => Predicate::NotDistinct(left, right(rng, tested)),
        (_, 5) => Predicate::Compare(right(rng, tested), pick(rng, OPERATORS), left),
        _ => Predicate::Compare(left, pick(rng, OPERATORS), right(rng, tested)),
    }
}

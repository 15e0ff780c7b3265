//! Expressions: type-checked once, then evaluated in three-valued logic for each record.

mod compile;
mod evaluate;

use crate::Value;
use crate::bins::BinName;
use crate::code::{self, Code};
use crate::collection::Context;
use crate::stored::{Stored, Time};
use crate::value::msgpack;
use crate::wire::{Message, field, particle};

/// Operator numbers on the wire.
mod operator {
    pub(super) const UNKNOWN: i64 = 0;
    pub(super) const EQ: i64 = 1;
    pub(super) const NE: i64 = 2;
    pub(super) const GT: i64 = 3;
    pub(super) const GE: i64 = 4;
    pub(super) const LT: i64 = 5;
    pub(super) const LE: i64 = 6;
    pub(super) const AND: i64 = 16;
    pub(super) const OR: i64 = 17;
    pub(super) const NOT: i64 = 18;
    pub(super) const ADD: i64 = 20;
    pub(super) const SUBTRACT: i64 = 21;
    pub(super) const MULTIPLY: i64 = 22;
    pub(super) const ABS: i64 = 27;
    pub(super) const FLOOR: i64 = 28;
    pub(super) const CEIL: i64 = 29;
    pub(super) const TO_INTEGER: i64 = 30;
    pub(super) const TO_FLOAT: i64 = 31;
    pub(super) const DIGEST_MODULO: i64 = 64;
    pub(super) const LAST_UPDATE: i64 = 66;
    pub(super) const SINCE_UPDATE: i64 = 67;
    pub(super) const VOID_TIME: i64 = 68;
    pub(super) const TTL: i64 = 69;
    pub(super) const SET_NAME: i64 = 70;
    pub(super) const KEY_EXISTS: i64 = 71;
    pub(super) const RECORD_SIZE: i64 = 74;
    pub(super) const KEY: i64 = 80;
    pub(super) const BIN: i64 = 81;
    pub(super) const BIN_TYPE: i64 = 82;
    pub(super) const COND: i64 = 123;
    pub(super) const VAR: i64 = 124;
    pub(super) const LET: i64 = 125;
    pub(super) const QUOTE: i64 = 126;
    pub(super) const CALL: i64 = 127;
}

#[derive(Debug)]
pub(crate) struct Expression {
    term: Term,
    /// The particle type of the result.
    particle: u8,
}

#[derive(Debug)]
enum Term {
    Unknown,
    Literal(Value),
    Compare(i64, Box<[Expression; 2]>),
    /// AND or OR, by the value that settles it.
    Junction(bool, Vec<Expression>),
    Unary(i64, Box<Expression>),
    Arithmetic(i64, Vec<Expression>),
    DigestModulo(i64),
    Metadata(i64),
    Key,
    Bin(BinName),
    BinType(BinName),
    /// Pairs of a condition and a result, then the default.
    Cond(Vec<Expression>),
    Let(Vec<Expression>, Box<Expression>),
    Variable(usize),
    Call(Box<Call>),
}

/// A read of a list or a map.
#[derive(Debug)]
struct Call {
    target: Expression,
    context: Context,
    operation: i64,
    arguments: Vec<Expression>,
}

impl Expression {
    /// The filter of a request, if it has one.
    pub(crate) fn filter_of(request: &Message<'_>) -> Result<Option<Self>, Code> {
        let compile = |packed| {
            Expression::compile(&msgpack::parse(packed)?)
                .filter(|filter| filter.particle == particle::BOOL)
        };
        request
            .field(field::FILTER)
            .map(|packed| compile(packed).ok_or(code::PARAMETER))
            .transpose()
    }

    /// An unknown result rejects the record.
    pub(crate) fn accepts(&self, record: &Stored, now: Time) -> bool {
        matches!(self.evaluate(record, now), Some(Value::Bool(true)))
    }
}

//! Evaluates an expression over one record. `None` stands for unknown throughout.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::operator::*;
use super::{Call, Expression, Term};
use crate::stored::{EPOCH_SECONDS, Stored, Time};
use crate::{Value, collection};

struct Evaluation<'a> {
    record: &'a Stored,
    now: Time,
    variables: Vec<Option<Cow<'a, Value>>>,
}

impl Expression {
    pub(crate) fn evaluate(&self, record: &Stored, now: Time) -> Option<Value> {
        Evaluation { record, now, variables: Vec::new() }.value(self).map(Cow::into_owned)
    }
}

impl<'a> Evaluation<'a> {
    fn value(&mut self, expression: &'a Expression) -> Option<Cow<'a, Value>> {
        let typed = |value: &Value| value.particle() == expression.particle;
        Some(Cow::Owned(match &expression.term {
            Term::Unknown => return None,
            Term::Literal(value) => return Some(Cow::Borrowed(value)),
            Term::Variable(slot) => return self.variables[*slot].clone(),
            Term::Cond(parts) => return self.cond(parts),
            Term::Let(definitions, body) => return self.scope(definitions, body),
            Term::Compare(operator, operands) => {
                let (left, right) = (self.value(&operands[0])?, self.value(&operands[1])?);
                Value::Bool(compare(*operator, &left, &right)?)
            }
            Term::Junction(settling, operands) => Value::Bool(self.junction(*settling, operands)?),
            Term::Unary(operator, operand) => unary(*operator, &*self.value(operand)?)?,
            Term::Arithmetic(operator, operands) => self.arithmetic(*operator, operands)?,
            Term::DigestModulo(modulus) => Value::Integer(
                i64::from(u32::from_le_bytes(*self.record.digest.last_chunk()?)) % modulus,
            ),
            Term::Metadata(operator) => self.metadata(*operator),
            Term::Key => {
                let (particle, bytes) = self.record.key.as_ref()?.split_first()?;
                Value::from_bytes(*particle, bytes).filter(typed)?
            }
            Term::Bin(name) => self.record.bins.value(*name).filter(typed)?,
            Term::BinType(name) => Value::Integer(self.record.bins.particle(*name).into()),
            Term::Call(call) => self.call(call).filter(typed)?,
        }))
    }

    fn truth(&mut self, expression: &'a Expression) -> Option<bool> {
        Some(matches!(*self.value(expression)?, Value::Bool(true)))
    }

    fn junction(&mut self, settling: bool, operands: &'a [Expression]) -> Option<bool> {
        let mut result = Some(!settling);
        for operand in operands {
            match self.truth(operand) {
                Some(truth) if truth == settling => return Some(settling),
                Some(_) => {}
                None => result = None,
            }
        }
        result
    }

    /// Unlike SQL's CASE, an unknown condition makes the whole unknown.
    fn cond(&mut self, parts: &'a [Expression]) -> Option<Cow<'a, Value>> {
        let (cases, default) = parts.as_chunks();
        for [condition, result] in cases {
            if self.truth(condition)? {
                return self.value(result);
            }
        }
        self.value(default.first()?)
    }

    fn scope(
        &mut self,
        definitions: &'a [Expression],
        body: &'a Expression,
    ) -> Option<Cow<'a, Value>> {
        let outer = self.variables.len();
        for definition in definitions {
            let value = self.value(definition);
            self.variables.push(value);
        }
        let result = self.value(body);
        self.variables.truncate(outer);
        result
    }

    fn arithmetic(&mut self, operator: i64, operands: &'a [Expression]) -> Option<Value> {
        let (first, rest) = operands.split_first()?;
        let first = self.value(first)?.into_owned();
        if operator == SUBTRACT && rest.is_empty() {
            return unary(SUBTRACT, &first);
        }
        rest.iter().try_fold(first, |left, right| match (operator, left, &*self.value(right)?) {
            (ADD, Value::Integer(a), Value::Integer(b)) => Some(Value::Integer(a.wrapping_add(*b))),
            (SUBTRACT, Value::Integer(a), Value::Integer(b)) => {
                Some(Value::Integer(a.wrapping_sub(*b)))
            }
            (MULTIPLY, Value::Integer(a), Value::Integer(b)) => {
                Some(Value::Integer(a.wrapping_mul(*b)))
            }
            (ADD, Value::Float(a), Value::Float(b)) => Some(Value::Float(a + b)),
            (SUBTRACT, Value::Float(a), Value::Float(b)) => Some(Value::Float(a - b)),
            (MULTIPLY, Value::Float(a), Value::Float(b)) => Some(Value::Float(a * b)),
            _ => None,
        })
    }

    fn metadata(&self, operator: i64) -> Value {
        let record = self.record;
        let unix_nanos = |millis: u64| ((millis + EPOCH_SECONDS * 1000) * 1_000_000) as i64;
        Value::Integer(match operator {
            SET_NAME => return Value::from(&*record.set),
            KEY_EXISTS => return Value::Bool(record.key.is_some()),
            LAST_UPDATE => unix_nanos(record.updated.0),
            SINCE_UPDATE => self.now.0.saturating_sub(record.updated.0) as i64,
            VOID_TIME | TTL if record.void_time == 0 => -1,
            VOID_TIME => unix_nanos(u64::from(record.void_time) * 1000),
            TTL => record.void_time.saturating_sub(self.now.seconds()).max(1).into(),
            _ => record.size() as i64,
        })
    }

    fn call(&mut self, call: &'a Call) -> Option<Value> {
        let arguments = call
            .arguments
            .iter()
            .map(|argument| self.value(argument))
            .collect::<Option<Vec<_>>>()?;
        let target = call.context.descend(self.value(&call.target)?.into_owned())?;
        Some(match collection::read(target, call.operation, &arguments)? {
            Value::Unsigned(wrapping) => Value::Integer(wrapping as i64),
            other => other,
        })
    }
}

fn compare(operator: i64, left: &Value, right: &Value) -> Option<bool> {
    let ordering = match (left, right) {
        (Value::Integer(left), Value::Integer(right)) => Some(left.cmp(right)),
        (Value::Float(left), Value::Float(right)) => left.partial_cmp(right),
        _ if left.holds_unordered_map() || right.holds_unordered_map() => return None,
        _ => Some(left.compare(right)),
    };
    Some(match ordering {
        None => operator == NE,
        Some(Ordering::Less) => matches!(operator, NE | LT | LE),
        Some(Ordering::Equal) => matches!(operator, EQ | LE | GE),
        Some(Ordering::Greater) => matches!(operator, NE | GT | GE),
    })
}

fn unary(operator: i64, operand: &Value) -> Option<Value> {
    const INTEGERS: std::ops::Range<f64> = i64::MIN as f64..-(i64::MIN as f64);
    Some(match (operator, operand) {
        (NOT, Value::Bool(value)) => Value::Bool(!value),
        (SUBTRACT, Value::Integer(value)) => Value::Integer(value.wrapping_neg()),
        (SUBTRACT, Value::Float(value)) => Value::Float(-value),
        (ABS, Value::Integer(value)) => Value::Integer(value.wrapping_abs()),
        (ABS, Value::Float(value)) => Value::Float(value.abs()),
        (FLOOR, Value::Float(value)) => Value::Float(value.floor()),
        (CEIL, Value::Float(value)) => Value::Float(value.ceil()),
        (TO_FLOAT, Value::Integer(value)) => Value::Float(*value as f64),
        // The server's bare C cast gives the lowest integer on x86 for what is out of range.
        (TO_INTEGER, Value::Float(value)) => {
            Value::Integer(if INTEGERS.contains(value) { *value as i64 } else { i64::MIN })
        }
        _ => return None,
    })
}

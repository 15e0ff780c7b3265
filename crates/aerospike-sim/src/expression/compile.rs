//! Builds an expression from its wire form, refusing what the server refuses.

use rmpv::ValueRef;

use super::operator::*;
use super::{Call, Expression, Term};
use crate::Value;
use crate::bins::BinName;
use crate::collection::Context;
use crate::value::msgpack::{integer, items, raw_bytes};
use crate::wire::particle::{BLOB, BOOL, FLOAT, GEOJSON, HLL, INTEGER, LIST, MAP, NIL, STRING};

/// The particle type of each of the types that expressions name.
const TYPES: [u8; 10] = [NIL, BOOL, INTEGER, STRING, LIST, MAP, BLOB, FLOAT, GEOJSON, HLL];
const MAX_COMPILED_BYTES: usize = 1 << 20;
const WITH_CONTEXT: i64 = 0xff;

#[derive(Default)]
struct Compiler {
    variables: Vec<(Vec<u8>, u8)>,
    /// What the server's compiled form would take.
    bytes: usize,
}

impl Expression {
    pub(crate) fn compile(packed: &ValueRef<'_>) -> Option<Self> {
        let mut compiler = Compiler::default();
        compiler.expression(packed).filter(|_| compiler.bytes < MAX_COMPILED_BYTES)
    }

    fn literal(packed: &ValueRef<'_>) -> Option<Self> {
        let value = Value::from_msgpack(packed)?;
        Some(Expression { particle: value.particle(), term: Term::Literal(value) })
    }
}

impl Compiler {
    fn expression(&mut self, packed: &ValueRef<'_>) -> Option<Expression> {
        let expression = match items(packed) {
            Some(list) => {
                let (operator, arguments) = list.split_first()?;
                let (term, particle) = self.term(integer(operator)?, arguments)?;
                Expression { term, particle }
            }
            None => {
                Expression::literal(packed).filter(|literal| TYPES.contains(&literal.particle))?
            }
        };
        self.bytes += match expression.term {
            Term::Call(_) => 256,
            Term::Bin(_) | Term::BinType(_) | Term::Literal(Value::String(_) | Value::Blob(_)) => {
                24
            }
            Term::Literal(_) => 16,
            _ => 8,
        };
        Some(expression)
    }

    fn each(&mut self, packed: &[ValueRef<'_>]) -> Option<Vec<Expression>> {
        packed.iter().map(|packed| self.expression(packed)).collect()
    }

    /// Compiles operands that must share one type, and returns that type too.
    fn alike(&mut self, packed: &[ValueRef<'_>]) -> Option<(Vec<Expression>, u8)> {
        let operands = self.each(packed)?;
        let particle = operands.first()?.particle;
        operands.iter().all(|operand| operand.particle == particle).then_some((operands, particle))
    }

    fn term(&mut self, operator: i64, arguments: &[ValueRef<'_>]) -> Option<(Term, u8)> {
        Some(match (operator, arguments) {
            (UNKNOWN, []) => (Term::Unknown, BOOL),
            (EQ..=LE, _) => {
                let (operands, _) = self
                    .alike(arguments)
                    .filter(|(_, particle)| !matches!(*particle, GEOJSON | HLL))?;
                (Term::Compare(operator, operands.try_into().ok()?), BOOL)
            }
            (AND | OR, [_, _, ..]) => {
                let (operands, BOOL) = self.alike(arguments)? else {
                    return None;
                };
                (Term::Junction(operator == OR, operands), BOOL)
            }
            (ADD | SUBTRACT | MULTIPLY, _) => {
                let (operands, particle @ (INTEGER | FLOAT)) = self.alike(arguments)? else {
                    return None;
                };
                (Term::Arithmetic(operator, operands), particle)
            }
            (NOT | ABS..=TO_FLOAT, [operand]) => {
                let operand = self.expression(operand)?;
                let particle = match (operator, operand.particle) {
                    (NOT, BOOL) => BOOL,
                    (ABS, INTEGER) | (TO_INTEGER, FLOAT) => INTEGER,
                    (ABS | FLOOR | CEIL, FLOAT) | (TO_FLOAT, INTEGER) => FLOAT,
                    _ => return None,
                };
                (Term::Unary(operator, Box::new(operand)), particle)
            }
            (DIGEST_MODULO, [modulus]) => {
                (Term::DigestModulo(integer(modulus).filter(|modulus| *modulus != 0)?), INTEGER)
            }
            (LAST_UPDATE..=TTL | RECORD_SIZE, []) => (Term::Metadata(operator), INTEGER),
            (SET_NAME, []) => (Term::Metadata(operator), STRING),
            (KEY_EXISTS, []) => (Term::Metadata(operator), BOOL),
            (KEY, [kind]) => (
                Term::Key,
                particle_of(kind).filter(|kind| matches!(*kind, INTEGER | STRING | BLOB))?,
            ),
            (BIN, [kind, name]) => (Term::Bin(BinName::new(raw_bytes(name)?)?), particle_of(kind)?),
            (BIN_TYPE, [name]) => (Term::BinType(BinName::new(raw_bytes(name)?)?), INTEGER),
            (COND, [_, _, _, ..]) => self.cond(arguments)?,
            (LET, [definitions @ .., body]) => self.scope(definitions, body)?,
            (VAR, [name]) => {
                let slot = self.slot(raw_bytes(name)?)?;
                (Term::Variable(slot), self.variables[slot].1)
            }
            (QUOTE, [list @ ValueRef::Array(_)]) => {
                (Term::Literal(Value::from_msgpack(list)?), LIST)
            }
            (CALL, [kind, module, operation, target]) if integer(module) == Some(0) => {
                (Term::Call(Box::new(self.call(items(operation)?, target)?)), particle_of(kind)?)
            }
            _ => return None,
        })
    }

    fn cond(&mut self, arguments: &[ValueRef<'_>]) -> Option<(Term, u8)> {
        let parts = self.each(arguments)?;
        let (cases, [default]) = parts.as_chunks() else {
            return None;
        };
        let results = cases.iter().map(|[_, result]| result).chain([default]);
        let known = results.filter(|result| !matches!(result.term, Term::Unknown));
        let types: Vec<u8> = known.map(|result| result.particle).collect();
        let particle = types.first().copied().unwrap_or(BOOL);
        let typed = types.iter().all(|other| *other == particle)
            && cases.iter().all(|[condition, _]| condition.particle == BOOL);
        typed.then_some((Term::Cond(parts), particle))
    }

    fn scope(&mut self, definitions: &[ValueRef<'_>], body: &ValueRef<'_>) -> Option<(Term, u8)> {
        let (definitions @ [_, ..], []) = definitions.as_chunks() else {
            return None;
        };
        let outer = self.variables.len();
        let mut values = Vec::new();
        for [name, value] in definitions {
            let value = self.expression(value)?;
            self.variables.push((raw_bytes(name)?.to_vec(), value.particle));
            values.push(value);
        }
        let body = self.expression(body)?;
        self.variables.truncate(outer);
        let particle = body.particle;
        Some((Term::Let(values, Box::new(body)), particle))
    }

    fn slot(&self, name: &[u8]) -> Option<usize> {
        self.variables.iter().rposition(|variable| variable.0 == name)
    }

    fn call(&mut self, operation: &[ValueRef<'_>], target: &ValueRef<'_>) -> Option<Call> {
        let (context, operation) = match operation {
            [marker, context, inner] if integer(marker) == Some(WITH_CONTEXT) => {
                (Context::parse(context)?, items(inner)?)
            }
            plain => (Context::default(), plain),
        };
        let (operation, arguments) = operation.split_first()?;
        let arguments = arguments.iter().map(|argument| match argument {
            ValueRef::Array(_) => self.expression(argument),
            _ => Expression::literal(argument),
        });
        let arguments = arguments.collect::<Option<_>>()?;
        let target =
            self.expression(target).filter(|target| matches!(target.particle, LIST | MAP))?;
        Some(Call { target, context, operation: integer(operation)?, arguments })
    }
}

fn particle_of(kind: &ValueRef<'_>) -> Option<u8> {
    TYPES.get(usize::try_from(integer(kind)?).ok()?).copied()
}

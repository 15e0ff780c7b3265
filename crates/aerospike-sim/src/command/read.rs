//! Reads of one record, and the read operations that a write may include.

use super::{Command, Reply};
use crate::Value;
use crate::bins::BinName;
use crate::code::{self, Code, require};
use crate::expression::Expression;
use crate::store::Store;
use crate::stored::Stored;
use crate::value::msgpack;
use crate::wire::{Op, flag, op};

/// An expression operation with this flag is skipped, not failed, when its result is unknown.
const EVALUATE_NO_FAIL: i64 = 16;

pub(super) fn execute(store: &Store, command: &Command<'_>) -> Result<Reply, Code> {
    let request = command.request;
    let record = store.get(&command.digest, command.now).ok_or(code::NOT_FOUND)?;
    // In a read, the TTL is the percentage at which to renew the record, which is not imitated.
    require(
        record.void_time == 0 || matches!(request.header.ttl, 0..=100 | u32::MAX),
        code::PARAMETER,
    )?;
    command.check(record)?;
    let mut reply = Reply { header: record.header(), ..Reply::default() };
    if request.has(flag::NO_BINS) {
        return Ok(reply);
    }
    if request.has(flag::ALL_BINS) {
        reply.add_all(record);
        return Ok(reply);
    }
    require(!request.ops.is_empty(), code::PARAMETER)?;
    for operation in &request.ops {
        if !reply.add_read(record, operation, command)? && request.has(flag::RESPOND_ALL_OPS) {
            reply.add(Op::read(operation.name));
        }
    }
    Ok(reply)
}

impl Reply {
    pub(super) fn add(&mut self, bin: Op<'_>) {
        bin.write(&mut self.bins);
        self.bin_count += 1;
    }

    pub(super) fn add_all(&mut self, record: &Stored) {
        self.bins.extend_from_slice(record.bins.encoded());
        self.bin_count += record.bins.count();
    }

    /// Performs a read operation, and returns whether it found a value to add.
    pub(super) fn add_read(
        &mut self,
        record: &Stored,
        operation: &Op<'_>,
        command: &Command<'_>,
    ) -> Result<bool, Code> {
        let name = BinName::new(operation.name).ok_or(code::BIN_NAME)?;
        match operation.kind {
            op::READ => {
                let Some(bin) = record.bins.encoded_bin(name) else {
                    return Ok(false);
                };
                self.bins.extend_from_slice(bin);
                self.bin_count += 1;
            }
            op::READ_EXPRESSION => {
                let value = ExpressionOp::parse(operation)?.evaluate(record, command)?;
                let Some(value) = value.filter(|value| *value != Value::Nil) else {
                    return Ok(false);
                };
                self.add(Op {
                    particle: value.particle(),
                    value: &value.to_bytes(),
                    ..Op::read(operation.name)
                });
            }
            _ => return Err(code::PARAMETER),
        }
        Ok(true)
    }
}

/// An operation that reads or writes the result of an expression.
pub(super) struct ExpressionOp {
    expression: Expression,
    flags: i64,
}

impl ExpressionOp {
    pub(super) fn parse(operation: &Op<'_>) -> Result<Self, Code> {
        let parsed = msgpack::parse(operation.value).and_then(|packed| {
            let (expression, rest) = msgpack::items(&packed)?.split_first()?;
            let flags = rest.first().and_then(msgpack::integer).unwrap_or(0);
            Some(ExpressionOp { expression: Expression::compile(expression)?, flags })
        });
        parsed.ok_or(code::PARAMETER)
    }

    pub(super) fn has(&self, flag: i64) -> bool {
        self.flags & flag != 0
    }

    pub(super) fn evaluate(
        &self,
        record: &Stored,
        command: &Command<'_>,
    ) -> Result<Option<Value>, Code> {
        let value = self.expression.evaluate(record, command.now);
        require(value.is_some() || self.has(EVALUATE_NO_FAIL), code::NOT_APPLICABLE).map(|()| value)
    }
}

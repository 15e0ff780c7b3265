//! Writes and deletes of one record, with the server's policies and its order of checks.

use std::borrow::Cow;

use super::read::ExpressionOp;
use super::{Command, Reply};
use crate::Value;
use crate::bins::{BinName, Bins};
use crate::code::{self, Code, require};
use crate::store::Store;
use crate::stored::Stored;
use crate::wire::{Header, Message, Op, field, flag, op, particle};

const REPLACING: u32 = flag::REPLACE | flag::REPLACE_ONLY;

/// Flags of an operation that writes an expression's result.
const BIN_CREATE_ONLY: i64 = 1;
const BIN_UPDATE_ONLY: i64 = 2;
const BIN_ALLOW_DELETE: i64 = 4;
const BIN_POLICY_NO_FAIL: i64 = 8;

pub(super) fn execute(
    store: &mut Store,
    command: &Command<'_>,
    is_enterprise: bool,
) -> Result<Reply, Code> {
    let request = command.request;
    let may_delete =
        require(is_enterprise || !request.has(flag::DURABLE_DELETE), code::ENTERPRISE_ONLY);
    if request.has(flag::DELETE) {
        return may_delete.and_then(|()| delete(store, command));
    }
    let mut record = admit(store, command)?;
    let had_bins = record.generation != 0 && !request.has(REPLACING);
    store.advance(&mut record, request.header.ttl, command.now)?;
    if request.has(REPLACING) {
        record.bins = Bins::default();
    }
    let mut reply = Reply { header: record.header(), ..Reply::default() };
    for operation in &request.ops {
        apply(&mut record, operation, command, &mut reply)?;
    }
    if record.bins.count() > 0 {
        store.put(record)?;
    } else {
        // A record cannot exist without bins.
        require(had_bins, code::NOT_FOUND).and(may_delete)?;
        store.remove(&command.digest);
        reply.header = Header::default();
    }
    Ok(reply)
}

fn delete(store: &mut Store, command: &Command<'_>) -> Result<Reply, Code> {
    let record = store.get(&command.digest, command.now).ok_or(code::NOT_FOUND)?;
    check_generation(command.request, record)?;
    command.check(record)?;
    store.remove(&command.digest);
    Ok(Reply::default())
}

/// Checks the request against what is stored, and returns the record to change.
fn admit(store: &mut Store, command: &Command<'_>) -> Result<Stored, Code> {
    let request = command.request;
    check_operations(request)?;
    let set = request.name(field::SET);
    let mut record = if let Some(record) = store.get(&command.digest, command.now) {
        require(!request.has(flag::CREATE_ONLY), code::RECORD_EXISTS)?;
        check_generation(request, record)?;
        require(set == &*record.set, code::PARAMETER)?;
        command.check(record)?;
        Stored::clone(record)
    } else {
        // The filter is not consulted for a record that does not exist.
        let touches = request.ops.iter().any(|operation| operation.kind == op::TOUCH);
        require(!touches && !request.has(flag::UPDATE_ONLY | flag::REPLACE_ONLY), code::NOT_FOUND)?;
        let record = Stored::new(command.digest, set);
        check_generation(request, &record)?;
        store.set(set)?;
        record
    };
    if let Some(key) = request.field(field::KEY) {
        record.key = Some(key.to_vec());
    }
    Ok(record)
}

fn check_operations(request: &Message<'_>) -> Result<(), Code> {
    require(!request.ops.is_empty(), code::PARAMETER)?;
    for operation in &request.ops {
        BinName::new(operation.name).ok_or(code::BIN_NAME)?;
        let allowed = match operation.kind {
            op::READ | op::READ_EXPRESSION => request.has(flag::READ),
            op::WRITE if operation.particle != particle::NIL => true,
            op::WRITE_EXPRESSION => true,
            _ => !request.has(REPLACING),
        };
        require(allowed, code::PARAMETER)?;
    }
    Ok(())
}

fn check_generation(request: &Message<'_>, record: &Stored) -> Result<(), Code> {
    let (expected, actual) = (request.header.generation, u32::from(record.generation));
    require(!request.has(flag::GENERATION_EQUAL) || expected == actual, code::GENERATION)?;
    require(!request.has(flag::GENERATION_GREATER) || expected > actual, code::GENERATION)
}

fn apply(
    record: &mut Stored,
    operation: &Op<'_>,
    command: &Command<'_>,
    reply: &mut Reply,
) -> Result<(), Code> {
    let name = BinName::new(operation.name).ok_or(code::BIN_NAME)?;
    let put = |bins: &mut Bins, value: Value| {
        bins.put(name, operation.name, value.particle(), &value.to_bytes())
    };
    let mut responds = command.request.has(flag::RESPOND_ALL_OPS);
    match operation.kind {
        op::TOUCH => responds = false,
        op::WRITE => {
            record.bins.put(name, operation.name, operation.particle, &stored_form(operation)?)
        }
        op::DELETE_ALL => record.bins = Bins::default(),
        op::ADD => {
            let sum = add(record.bins.value(name), operation)?;
            put(&mut record.bins, sum);
        }
        op::WRITE_EXPRESSION => {
            if let Some(value) = compute(record, name, operation, command)? {
                put(&mut record.bins, value);
            }
        }
        op::READ if operation.name.is_empty() && command.request.has(flag::ALL_BINS) => {
            reply.add_all(record)
        }
        _ => {
            let found = reply.add_read(record, operation, command)?;
            responds = !found && (responds || operation.kind == op::READ_EXPRESSION);
        }
    }
    if responds {
        reply.add(Op::read(operation.name));
    }
    Ok(())
}

/// Validates a written value. Lists and maps are repacked, with maps in key order.
fn stored_form<'a>(operation: &Op<'a>) -> Result<Cow<'a, [u8]>, Code> {
    let parse = || Value::from_bytes(operation.particle, operation.value);
    match operation.particle {
        particle::LIST | particle::MAP => {
            let mut value = parse().ok_or(code::UNKNOWN)?;
            value.normalize().ok_or(code::UNKNOWN)?;
            return Ok(Cow::Owned(value.to_bytes()));
        }
        particle::INTEGER | particle::FLOAT | particle::BOOL | particle::GEOJSON => {
            require(parse().is_some(), code::PARAMETER)?
        }
        // Strings, which need not be UTF-8, and the several kinds of blob.
        particle::NIL | particle::STRING | particle::BLOB | 7..=12 | 16 | particle::HLL => {}
        _ => return Err(code::PARAMETER),
    }
    Ok(Cow::Borrowed(operation.value))
}

fn add(current: Option<Value>, operation: &Op<'_>) -> Result<Value, Code> {
    match (current, Value::from_bytes(operation.particle, operation.value)) {
        (None, Some(first @ (Value::Integer(_) | Value::Float(_)))) => Ok(first),
        (Some(Value::Integer(a)), Some(Value::Integer(b))) => Ok(Value::Integer(a.wrapping_add(b))),
        (Some(Value::Float(a)), Some(Value::Float(b))) => Ok(Value::Float(a + b)),
        _ => Err(code::INCOMPATIBLE_TYPE),
    }
}

/// The value that an expression operation writes, or `None` if it leaves the bin alone.
fn compute(
    record: &Stored,
    name: BinName,
    operation: &Op<'_>,
    command: &Command<'_>,
) -> Result<Option<Value>, Code> {
    let operation = ExpressionOp::parse(operation)?;
    let refuse = |code| require(operation.has(BIN_POLICY_NO_FAIL), code).map(|()| None);
    let exists = record.bins.encoded_bin(name).is_some();
    if exists && operation.has(BIN_CREATE_ONLY) {
        return refuse(code::BIN_EXISTS);
    }
    if !exists && operation.has(BIN_UPDATE_ONLY) {
        return refuse(code::BIN_NOT_FOUND);
    }
    match operation.evaluate(record, command)? {
        // Here the server takes any flag at all for the one that forbids failure.
        Some(Value::Nil) if exists && !operation.has(BIN_ALLOW_DELETE) => {
            require(operation.has(!0), code::NOT_APPLICABLE).map(|()| None)
        }
        value => Ok(value),
    }
}

//! Batches: many record commands in one request, each with its own outcome.

use std::io;
use std::rc::Rc;

use super::{Reply, send_status};
use crate::Fault;
use crate::code::{self, Code, require};
use crate::connection::Connection;
use crate::expression::Expression;
use crate::fault::take_fault;
use crate::security::Access;
use crate::wire::{Digest, Header, Message, field, flag, frame, take};

const FRAME_BYTES: usize = 128 << 10;

/// Without this option of a batch, a failed row fails the batch too.
const REPORT_ALL_ERRORS: u8 = 0x04;

/// Bits that say how a row is spelled.
const REPEATS: u8 = 0x01;
pub(crate) const HAS_FLAGS: u8 = 0x02;
pub(crate) const HAS_GENERATION: u8 = 0x04;
pub(crate) const HAS_TTL: u8 = 0x08;
const HAS_INFO4: u8 = 0x10;

struct Batch<'a> {
    options: u8,
    rows: Vec<Row<'a>>,
    filter: Option<Expression>,
}

struct Row<'a> {
    number: u32,
    digest: Digest,
    request: Rc<Message<'a>>,
}

pub(super) fn serve(connection: &mut Connection<'_>, request: &Message<'_>) -> io::Result<()> {
    let batch = match admit(connection, request) {
        Ok(batch) => batch,
        Err(code) => return send_status(connection, flag::LAST, code),
    };
    let set = batch.set();
    super::delay(connection, set);
    connection.cut_after =
        take_fault!(connection, set, Fault::CutBatch { after_bytes } => *after_bytes);
    let frame_bytes = connection.cluster.config.frame_bytes.min(FRAME_BYTES);
    let mut frames = vec![Vec::new()];
    let mut outcome = code::OK;
    for row in &batch.rows {
        let reply = Reply::from(super::execute(
            connection,
            &row.request,
            row.digest,
            batch.filter.as_ref(),
        ));
        let failed = !matches!(reply.header.code, code::OK | code::NOT_FOUND | code::FILTERED_OUT);
        if failed && batch.options & REPORT_ALL_ERRORS == 0 {
            outcome = reply.header.code;
        }
        match frames.last_mut() {
            Some(frame) if frame.len() < frame_bytes => reply.write(row.number, frame),
            _ => reply.write(row.number, frames.push_mut(Vec::new())),
        }
    }
    if batch.rows.iter().any(|row| row.request.has(flag::WRITE)) {
        super::lose_write_reply(connection, set)?;
    }
    for body in &frames {
        connection.send(frame::MESSAGE, body)?;
    }
    send_status(connection, flag::LAST, outcome)
}

fn admit<'a>(connection: &Connection<'_>, request: &Message<'a>) -> Result<Batch<'a>, Code> {
    connection.authorize(Access::Connect)?;
    let packed = request.field(field::BATCH).or(request.field(field::BATCH_WITH_SET));
    let (options, rows) = packed.and_then(parse_rows).ok_or(code::PARAMETER)?;
    let known =
        |row: &Row<'_>| connection.cluster.store(row.request.name(field::NAMESPACE)).is_ok();
    require(!rows.is_empty() && rows.iter().all(known), code::PARAMETER)?;
    let batch = Batch { options, rows, filter: Expression::filter_of(request)? };
    take_fault!(connection, batch.set(), Fault::RejectBatch(code) => *code).map_or(Ok(()), Err)?;
    connection.cluster.activity.lock().batches += 1;
    Ok(batch)
}

impl<'a> Batch<'a> {
    /// The set that faults are matched against.
    fn set(&self) -> &'a str {
        self.rows.first().map_or("", |row| row.request.name(field::SET))
    }
}

fn parse_rows(mut input: &[u8]) -> Option<(u8, Vec<Row<'_>>)> {
    let input = &mut input;
    let count = u32::from_be_bytes(take(input)?);
    let [options] = take(input)?;
    let mut rows: Vec<Row<'_>> = Vec::new();
    for _ in 0..count {
        let number = u32::from_be_bytes(take(input)?);
        let digest = take(input)?;
        let [spelling] = take(input)?;
        let request = if spelling & REPEATS == 0 {
            Rc::new(parse_request(spelling, input)?)
        } else {
            Rc::clone(&rows.last().filter(|row| row.request.field(field::KEY).is_none())?.request)
        };
        rows.push(Row { number, digest, request });
    }
    Some((options, rows))
}

fn parse_request<'a>(spelling: u8, input: &mut &'a [u8]) -> Option<Message<'a>> {
    fn optional<const N: usize>(present: u8, input: &mut &[u8]) -> Option<[u8; N]> {
        if present == 0 { Some([0; N]) } else { take(input) }
    }
    let [info1] = take(input)?;
    let [info2, info3] = optional(spelling & HAS_FLAGS, input)?;
    let [_info4] = optional(spelling & HAS_INFO4, input)?;
    let header = Header {
        flags: u32::from_le_bytes([info1, info2, info3, 0]),
        generation: u16::from_be_bytes(optional(spelling & HAS_GENERATION, input)?).into(),
        ttl: u32::from_be_bytes(optional(spelling & HAS_TTL, input)?),
        ..Header::default()
    };
    Message::parse_body(header, input)
}

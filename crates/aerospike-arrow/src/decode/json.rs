//! Any stored value as JSON text.

use std::hint::cold_path;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use super::block::{Found, Rows};
use super::buffers::ByteStrings;
use super::pen::Pen;
use super::{Fault, Reason, is_utf8};
use crate::MAX_DEPTH;
use crate::msgpack::{Head, Unpacker};
use crate::span::{HALF_WINDOW, Short, WINDOW};
use crate::value::{Value, particle};
use crate::wire::bins::{BinName, Bins};

/// Writes a value that lies inside `depth` lists and maps.
#[inline(always)]
pub(crate) fn write(
    out: &mut Vec<u8>,
    value: Value<'_>,
    contents: &mut Unpacker<'_>,
    depth: usize,
) -> Result<(), Fault> {
    match value {
        Value::Nil => out.extend_from_slice(b"null"),
        Value::Boolean(true) => out.extend_from_slice(b"true"),
        Value::Boolean(false) => out.extend_from_slice(b"false"),
        Value::Integer(integer) => write_any_integer(out, integer),
        Value::Unsigned(integer) => write_any_integer(out, integer),
        Value::Float(float) => write_float(out, float),
        Value::String(text) => write_string(out, text)?,
        Value::Blob(bytes) | Value::Other(bytes) => write_base64(out, bytes),
        Value::GeoJson(text) => write_geojson(out, text)?,
        Value::List(_) | Value::Map(_) if depth >= MAX_DEPTH => return Err(Reason::Depth.of(value)),
        Value::List(length) => write_any_collection(out, Head::List(length), contents, depth)?,
        Value::Map(length) => write_any_collection(out, Head::Map(length), contents, depth)?,
    }
    Ok(())
}

/// Writes a record's bins as one object.
pub(super) fn write_record(out: &mut Vec<u8>, mut bins: Bins<'_>) -> Result<(), Fault> {
    out.push(b'{');
    let start = out.len();
    while let Some(bin) = bins.next()? {
        if bin.name != BinName::MARKER && bin.particle != particle::NIL {
            if out.len() > start {
                out.push(b',');
            }
            bin.name.with_bytes(|name| write_string(out, name))?;
            out.push(b':');
            let (value, mut contents) = Value::of_particle(bin.particle, bin.span)?;
            write(out, value, &mut contents, 0)?;
        }
    }
    out.push(b'}');
    Ok(())
}

#[inline(never)]
fn write_any_collection(
    out: &mut Vec<u8>,
    head: Head,
    contents: &mut Unpacker<'_>,
    depth: usize,
) -> Result<(), Fault> {
    contents.lend(|contents| {
        Pen::over(
            out,
            #[inline(always)]
            |pen| write_members::<true>(pen, head, contents, depth + 1),
        )
        .map_err(|fault| *fault)
    })?;
    Ok(contents.check_end()?)
}

/// Puts the values of the block that starts at `first`, for as long as they are lists or maps with
/// few members. Gives the rows left over, and the fault of the first of them if it failed.
#[inline(never)]
pub(super) fn put_block(
    texts: &mut ByteStrings<i64>,
    first: usize,
    found: Found<'_>,
) -> (Rows, Option<Fault>) {
    texts.write_block(
        first,
        #[inline(always)]
        |pen, ends| {
            found.while_collections(
                #[inline(always)]
                |row, particle, contents| {
                    let head = match particle {
                        particle::MAP => Head::Map(contents.short_map()?),
                        particle::LIST => Head::List(contents.short_list()?),
                        _ => return None,
                    };
                    let outcome = write_members::<true>(pen, head, contents, 1);
                    Some(outcome.map(|()| ends[row] = pen.len() as i64).map_err(|fault| *fault))
                },
            )
        },
    )
}

/// Writes a list or map whose members lie inside `depth` of them, which is within the limit.
///
/// A call costs as much as a few members, so only every second level takes one. With the fault
/// boxed, the compiler sees that the quick paths need no test for one. An unoptimised build gives
/// each inlined copy its own stack, which deep values would overflow, so it does not inline.
#[cfg_attr(not(debug_assertions), inline(always))]
fn write_members<const IS_OUTER: bool>(
    pen: &mut Pen<'_>,
    head: Head,
    contents: &mut Unpacker<'_>,
    depth: usize,
) -> Result<(), Box<Fault>> {
    // The loops count down, which spares a register.
    match head {
        Head::List(0) => pen.write([(b"[]", 2)]),
        Head::Map(0) => pen.write([(b"{}", 2)]),
        Head::List(length) => {
            pen.push(b'[');
            for _ in (0..length).rev() {
                write_member::<IS_OUTER>(pen, contents, depth)?;
            }
            pen.replace_last(b']');
        }
        Head::Map(length) => {
            pen.push(b'{');
            for _ in (0..length).rev() {
                match contents.short_string::<HALF_WINDOW>(Short::is_plain_json) {
                    Some(key) => write_plain(pen, key, b':'),
                    None => {
                        cold_path();
                        pen.lend(|out| contents.lend(|it| write_any_key(out, it, depth)))?;
                    }
                }
                write_member::<IS_OUTER>(pen, contents, depth)?;
            }
            pen.replace_last(b'}');
        }
    }
    Ok(())
}

/// Writes the next value, and a comma.
#[cfg_attr(not(debug_assertions), inline(always))]
fn write_member<const IS_OUTER: bool>(
    pen: &mut Pen<'_>,
    contents: &mut Unpacker<'_>,
    depth: usize,
) -> Result<(), Box<Fault>> {
    if let Some(text) = contents.short_string::<HALF_WINDOW>(Short::is_plain_json) {
        write_plain(pen, text, b',');
    } else if let Some(integer) = contents.common_integer() {
        write_integer(pen, integer, b',');
    } else if IS_OUTER
        && depth < MAX_DEPTH
        && let Some(head) = contents.short_head()
    {
        write_members::<false>(pen, head, contents, depth + 1)?;
        pen.push(b',');
    } else if let Some(text) = contents.short_string::<WINDOW>(Short::is_plain_json) {
        write_plain(pen, text, b',');
    } else {
        cold_path();
        pen.lend(|out| contents.lend(|contents| write_next(out, contents, depth)))?;
        pen.push(b',');
    }
    Ok(())
}

#[inline(never)]
fn write_next(out: &mut Vec<u8>, contents: &mut Unpacker<'_>, depth: usize) -> Result<(), Fault> {
    write(out, contents.next()?, contents, depth)
}

/// Writes a string that needs no escapes, and then a byte.
#[cfg_attr(not(debug_assertions), inline(always))]
fn write_plain<const N: usize>(pen: &mut Pen<'_>, text: Short<'_, N>, after: u8) {
    pen.write([(b"\"", 1), text.piece(), (&[b'"', after], 2)]);
}

/// Writes the next key, and a colon. A key that is not a string becomes its JSON text.
#[inline(never)]
fn write_any_key(
    out: &mut Vec<u8>,
    contents: &mut Unpacker<'_>,
    depth: usize,
) -> Result<(), Fault> {
    let start = out.len();
    if let Some(key) = contents.short_string::<WINDOW>(Short::is_plain_json) {
        Pen::over(out, |pen| write_plain(pen, key, b':'));
        return Ok(());
    } else if let Some(integer) = contents.common_integer() {
        out.push(b'"');
        Pen::over(out, |pen| write_integer(pen, integer, b'"'));
    } else {
        // Each key within a key doubles the escapes, so few levels are allowed here.
        write_next(out, contents, depth.max(MAX_DEPTH - 4))?;
        if out[start] != b'"' {
            let text = out.split_off(start);
            write_string(out, &text)?;
        }
    }
    out.push(b':');
    Ok(())
}

/// The digits of a number below 1,000.
#[derive(Clone, Copy)]
struct Digits {
    /// All three, and a spare byte.
    padded: [u8; 4],
    /// Without leading zeros. The last byte says how many that leaves.
    trimmed: [u8; 4],
}

static DIGITS: [Digits; 1000] = {
    let mut table = [Digits { padded: [0; 4], trimmed: [0; 4] }; 1000];
    let mut number = 0;
    while number < 1000 {
        let digits = (number / 100) | ((number / 10 % 10) << 8) | ((number % 10) << 16);
        let padded = digits | u32::from_le_bytes(*b"000\0");
        let len = 1 + (number >= 10) as u32 + (number >= 100) as u32;
        let trimmed = (padded >> (8 * (3 - len))) | (len << 24);
        table[number as usize] =
            Digits { padded: padded.to_le_bytes(), trimmed: trimmed.to_le_bytes() };
        number += 1;
    }
    table
};

/// Writes an integer, and then a byte.
#[cfg_attr(not(debug_assertions), inline(always))]
fn write_integer(pen: &mut Pen<'_>, integer: i64, after: u8) {
    let padded = |number: u32| (&DIGITS[number as usize].padded[..], 3);
    let trimmed = |number: u32| {
        let digits = &DIGITS[number as usize].trimmed;
        // The remainder changes nothing, but spares the pen a check.
        (&digits[..], usize::from(digits[3] % 4))
    };
    let small = integer as u32;
    match integer {
        0..1000 => pen.write([trimmed(small), (&[after], 1)]),
        1000..1_000_000 => pen.write([trimmed(small / 1000), padded(small % 1000), (&[after], 1)]),
        _ => {
            cold_path();
            pen.lend(|out| write_any_integer(out, integer));
            pen.push(after);
        }
    }
}

#[inline(never)]
fn write_any_integer(out: &mut Vec<u8>, integer: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(integer).as_bytes());
}

fn write_float(out: &mut Vec<u8>, float: f64) {
    let mut buffer = zmij::Buffer::new();
    let text = match float {
        f64::INFINITY => r#""Infinity""#,
        f64::NEG_INFINITY => r#""-Infinity""#,
        _ if float.is_nan() => r#""NaN""#,
        _ => buffer.format_finite(float),
    };
    out.extend_from_slice(text.as_bytes());
}

#[inline(always)]
fn needs_escape(byte: u8) -> bool {
    (byte < 0x20) | (byte == b'"') | (byte == b'\\')
}

fn write_string(out: &mut Vec<u8>, text: &[u8]) -> Result<(), Fault> {
    if !is_utf8(text) {
        return Err(Reason::Utf8.of(Value::String(text)));
    }
    out.reserve(text.len() + 2);
    out.push(b'"');
    // Without an early exit this loop is vectorised.
    if text.iter().fold(false, |any, byte| any | needs_escape(*byte)) {
        write_escaped(out, text);
    } else {
        out.extend_from_slice(text);
    }
    out.push(b'"');
    Ok(())
}

fn write_escaped(out: &mut Vec<u8>, mut text: &[u8]) {
    const HEX: &[u8; 16] = b"0123456789ABCDEF";
    while let Some(at) = text.iter().position(|byte| needs_escape(*byte)) {
        out.extend_from_slice(&text[..at]);
        out.push(b'\\');
        match text[at] {
            byte @ (b'"' | b'\\') => out.push(byte),
            0x08 => out.push(b'b'),
            0x0c => out.push(b'f'),
            b'\n' => out.push(b'n'),
            b'\r' => out.push(b'r'),
            b'\t' => out.push(b't'),
            byte => {
                let byte = usize::from(byte);
                out.extend([b'u', b'0', b'0', HEX[byte >> 4], HEX[byte & 15]]);
            }
        }
        text = &text[at + 1..];
    }
    out.extend_from_slice(text);
}

fn write_base64(out: &mut Vec<u8>, bytes: &[u8]) {
    out.push(b'"');
    let start = out.len();
    out.resize(start + bytes.len().div_ceil(3) * 4, 0);
    let written = BASE64_STANDARD.encode_slice(bytes, &mut out[start..]);
    debug_assert!(written.is_ok());
    out.push(b'"');
}

fn write_geojson(out: &mut Vec<u8>, text: &[u8]) -> Result<(), Fault> {
    if !is_utf8(text) || serde_json::from_slice::<serde::de::IgnoredAny>(text).is_err() {
        return Err(Reason::JsonText.of(Value::GeoJson(text)));
    }
    out.extend_from_slice(text.trim_ascii());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_have_their_digits() {
        // Every value of each half of six digits, and the neighbours of every power of ten.
        let halves = (0..1000).flat_map(|half| [half, half * 1001, half * 1000 + 999]);
        let powers = (0..19).flat_map(|power| [-1, 0, 1].map(|step| 10_i64.pow(power) + step));
        for integer in halves.chain(powers).chain([i64::MAX]).flat_map(|it| [it, !it]) {
            let mut text = Vec::new();
            Pen::over(&mut text, |pen| write_integer(pen, integer, b']'));
            assert_eq!(text, format!("{integer}]").as_bytes());
        }
    }
}

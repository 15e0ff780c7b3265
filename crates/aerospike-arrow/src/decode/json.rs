//! Any stored value as JSON text.

use std::hint::cold_path;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use super::pen::Pen;
use super::{Fault, Reason, is_utf8};
use crate::MAX_DEPTH;
use crate::msgpack::{Head, Unpacker};
use crate::span::{Short, WINDOW};
use crate::value::{Value, particle};
use crate::wire::bins::{BinName, Bins};

/// Most keys fit in half the usual window, which takes half the work.
const KEY_WINDOW: usize = WINDOW / 2;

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
    contents.lend(|contents| write_collection(out, head, contents, depth))
}

/// Writes a list or map that lies inside `depth` others, which is less than the limit.
#[inline(always)]
pub(super) fn write_collection(
    out: &mut Vec<u8>,
    head: Head,
    contents: &mut Unpacker<'_>,
    depth: usize,
) -> Result<(), Fault> {
    Pen::over(
        out,
        #[inline(always)]
        |pen| write_members::<true>(pen, head, contents, depth + 1),
    )
}

/// A call costs as much as a few members, so only every second level takes one.
#[inline(always)]
fn write_members<const IS_OUTER: bool>(
    pen: &mut Pen<'_>,
    head: Head,
    contents: &mut Unpacker<'_>,
    depth: usize,
) -> Result<(), Fault> {
    match head {
        Head::List(0) => pen.write([(b"[]", 2)]),
        Head::Map(0) => pen.write([(b"{}", 2)]),
        Head::List(length) => {
            let mut before = b'[';
            for _ in 0..length {
                write_member::<IS_OUTER>(pen, before, contents, depth)?;
                before = b',';
            }
            pen.push(b']');
        }
        Head::Map(length) => {
            let mut before = b'{';
            for _ in 0..length {
                match contents.short_string::<KEY_WINDOW>(Short::is_plain_json) {
                    Some(key) => write_plain(pen, before, key),
                    None => {
                        cold_path();
                        pen.lend(|out| contents.lend(|it| write_any_key(out, before, it, depth)))?;
                    }
                }
                write_member::<IS_OUTER>(pen, b':', contents, depth)?;
                before = b',';
            }
            pen.push(b'}');
        }
    }
    Ok(())
}

/// Writes a byte, and then the next value.
#[inline(always)]
fn write_member<const IS_OUTER: bool>(
    pen: &mut Pen<'_>,
    before: u8,
    contents: &mut Unpacker<'_>,
    depth: usize,
) -> Result<(), Fault> {
    if let Some(text) = contents.short_string::<WINDOW>(Short::is_plain_json) {
        write_plain(pen, before, text);
    } else if let Some(integer) = contents.common_integer() {
        write_integer(pen, before, integer);
    } else {
        pen.push(before);
        if IS_OUTER
            && depth < MAX_DEPTH
            && let Some(head) = contents.short_head()
        {
            return write_members::<false>(pen, head, contents, depth + 1);
        }
        cold_path();
        return pen.lend(|out| contents.lend(|contents| write_next(out, contents, depth)));
    }
    Ok(())
}

#[inline(never)]
fn write_next(out: &mut Vec<u8>, contents: &mut Unpacker<'_>, depth: usize) -> Result<(), Fault> {
    write(out, contents.next()?, contents, depth)
}

/// Writes a byte, and then a string that needs no escapes.
#[inline(always)]
fn write_plain<const N: usize>(pen: &mut Pen<'_>, before: u8, text: Short<'_, N>) {
    pen.write([(&[before], 1), (b"\"", 1), text.piece(), (b"\"", 1)]);
}

/// Writes a byte, and then the next key. A key that is not a string becomes its JSON text.
#[inline(never)]
fn write_any_key(
    out: &mut Vec<u8>,
    before: u8,
    contents: &mut Unpacker<'_>,
    depth: usize,
) -> Result<(), Fault> {
    if let Some(key) = contents.short_string::<WINDOW>(Short::is_plain_json) {
        Pen::over(out, |pen| write_plain(pen, before, key));
        return Ok(());
    }
    out.push(before);
    let start = out.len();
    if let Some(integer) = contents.common_integer() {
        Pen::over(out, |pen| write_integer(pen, b'"', integer));
        out.push(b'"');
        return Ok(());
    }
    // Each key within a key doubles the escapes, so few levels are allowed here.
    write_next(out, contents, depth.max(MAX_DEPTH - 4))?;
    if out[start] != b'"' {
        let text = out.split_off(start);
        write_string(out, &text)?;
    }
    Ok(())
}

/// The three digits of each number below 1,000, a byte each, from the lowest byte up.
static DIGITS: [u32; 1000] = {
    let mut digits = [0; 1000];
    let mut number = 0;
    while number < 1000 {
        digits[number as usize] =
            (number / 100) | ((number / 10 % 10) << 8) | ((number % 10) << 16);
        number += 1;
    }
    digits
};

/// Writes a byte, and then an integer. Most have up to six digits, which take no branch.
#[inline(always)]
fn write_integer(pen: &mut Pen<'_>, before: u8, integer: i64) {
    let small @ 0..1_000_000 = integer.cast_unsigned() else {
        cold_path();
        pen.push(before);
        return pen.lend(|out| write_any_integer(out, integer));
    };
    let group = |number: u32| u64::from(DIGITS[number as usize]);
    let digits = group(small as u32 / 1000) | (group(small as u32 % 1000) << 24);
    let leading_zeros = (digits | (1 << 40)).trailing_zeros() as usize / 8;
    let text = (digits | u64::from_le_bytes([b'0'; 8])) >> (8 * leading_zeros);
    pen.write([(&[before], 1), (&text.to_le_bytes(), 6 - leading_zeros)]);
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
        // Every value of each half of six and of eight digits, and the neighbours of every power of ten.
        let halves = [1000, 10_000].into_iter().flat_map(|base| {
            (0..base).flat_map(move |half| [half, half * (base + 1), half * base + base - 1])
        });
        let powers = (0..19).flat_map(|power| [-1, 0, 1].map(|step| 10_i64.pow(power) + step));
        for integer in halves.chain(powers).chain([i64::MAX]).flat_map(|it| [it, !it]) {
            let mut text = Vec::new();
            Pen::over(&mut text, |pen| write_integer(pen, b'[', integer));
            assert_eq!(text, format!("[{integer}").as_bytes());
        }
    }
}

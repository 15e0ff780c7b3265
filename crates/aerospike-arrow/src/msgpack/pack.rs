//! Writes msgpack.

use crate::value::{Value, particle};

/// Appends a scalar, or the head of a list or map, in its shortest form.
#[inline]
pub(crate) fn pack(out: &mut Vec<u8>, value: Value<'_>) {
    match value {
        Value::Nil => out.push(0xc0),
        Value::Boolean(value) => out.push(0xc2 + u8::from(value)),
        Value::Integer(value @ -32..=127) => out.push(value as u8),
        Value::Integer(value @ 0..) => pack_unsigned(out, value as u64),
        Value::Integer(value) => {
            let bits = 65 - value.leading_ones();
            pack_number(out, 0xd0, value as u64, bits);
        }
        Value::Unsigned(value) => pack_unsigned(out, value),
        Value::Float(value) => pack_number(out, 0xcb - 3, value.to_bits(), 64),
        Value::String(bytes) => pack_bytes(out, particle::STRING, bytes),
        Value::Blob(bytes) | Value::Other(bytes) => pack_bytes(out, particle::BLOB, bytes),
        Value::GeoJson(bytes) => pack_bytes(out, particle::GEOJSON, bytes),
        Value::List(length @ ..16) => out.push(0x90 + length as u8),
        Value::List(length) => pack_length(out, 0xdc, length),
        Value::Map(length @ ..16) => out.push(0x80 + length as u8),
        Value::Map(length) => pack_length(out, 0xde, length),
    }
}

fn pack_unsigned(out: &mut Vec<u8>, value: u64) {
    pack_number(out, 0xcc, value, 64 - value.leading_zeros());
}

/// The markers for 1, 2, 4 and 8 bytes are consecutive, and `first` is that for 1.
#[inline]
fn pack_number(out: &mut Vec<u8>, first: u8, value: u64, bits: u32) {
    let width = bits.div_ceil(8).next_power_of_two();
    out.push(first + width.trailing_zeros() as u8);
    out.extend_from_slice(&value.to_be_bytes()[8 - width as usize..]);
}

/// Lists and maps have no one-byte length, so `first` is the marker for two.
fn pack_length(out: &mut Vec<u8>, first: u8, length: u32) {
    pack_number(out, first - 1, length.into(), (32 - length.leading_zeros()).max(16));
}

#[inline]
fn pack_bytes(out: &mut Vec<u8>, particle: u8, bytes: &[u8]) {
    match bytes.len() as u32 + 1 {
        length @ ..32 => out.push(0xa0 + length as u8),
        length => pack_number(out, 0xd9, length.into(), 32 - length.leading_zeros()),
    }
    out.push(particle);
    out.extend_from_slice(bytes);
}

//! Aerospike's dialect of MessagePack: typed strings, and an extension that marks ordered collections.

use rmp::encode::{self, ByteBuf, RmpWrite, ValueWriteError};
use rmpv::ValueRef;

use super::Value;

/// The server has no limit; this one fits a connection thread's stack.
const MAX_DEPTH: usize = 4096;
const COMPARISON_EXTENSION: i8 = -1;
const LIST_ORDER_FLAGS: u8 = 1;
const MAP_ORDER_FLAGS: u8 = 3;

/// Reads exactly one plain MessagePack value.
pub(crate) fn parse(mut bytes: &[u8]) -> Option<ValueRef<'_>> {
    let value =
        rmpv::decode::value_ref::read_value_ref_with_max_depth(&mut bytes, MAX_DEPTH).ok()?;
    bytes.is_empty().then_some(value)
}

/// The bytes of a string or a binary, which the server does not tell apart.
pub(crate) fn raw_bytes<'a>(value: &'a ValueRef<'_>) -> Option<&'a [u8]> {
    match value {
        ValueRef::String(text) => Some(text.as_bytes()),
        ValueRef::Binary(bytes) => Some(bytes),
        _ => None,
    }
}

pub(crate) fn integer(value: &ValueRef<'_>) -> Option<i64> {
    match value {
        ValueRef::Integer(number) => number.as_i64(),
        _ => None,
    }
}

pub(crate) fn items<'a, 'b>(value: &'a ValueRef<'b>) -> Option<&'a [ValueRef<'b>]> {
    match value {
        ValueRef::Array(items) => Some(items),
        _ => None,
    }
}

fn order_marker(first: Option<&ValueRef<'_>>) -> Option<u8> {
    match first {
        Some(ValueRef::Ext(flags, _)) if *flags != COMPARISON_EXTENSION => Some(*flags as u8),
        _ => None,
    }
}

impl Value {
    pub(crate) fn from_msgpack(value: &ValueRef<'_>) -> Option<Value> {
        Some(match value {
            ValueRef::Nil => Value::Nil,
            ValueRef::Boolean(value) => Value::Bool(*value),
            ValueRef::Integer(number) => match number.as_i64() {
                Some(value) => Value::Integer(value),
                None => Value::Unsigned(number.as_u64()?),
            },
            ValueRef::F32(value) => Value::Float(f64::from(*value)),
            ValueRef::F64(value) => Value::Float(*value),
            ValueRef::String(_) | ValueRef::Binary(_) => {
                let (kind, bytes) = raw_bytes(value)?.split_first()?;
                Value::from_typed_bytes(*kind, bytes)
            }
            ValueRef::Array(items) => {
                let marker = order_marker(items.first());
                let items = items[marker.iter().len()..].iter().map(Value::from_msgpack);
                Value::List {
                    items: items.collect::<Option<_>>()?,
                    order: marker.unwrap_or(0) & LIST_ORDER_FLAGS,
                }
            }
            ValueRef::Map(entries) => {
                let marker = order_marker(entries.first().map(|entry| &entry.0));
                let entries = entries[marker.iter().len()..].iter().map(|(key, value)| {
                    Some((Value::from_msgpack(key)?, Value::from_msgpack(value)?))
                });
                Value::Map {
                    entries: entries.collect::<Option<_>>()?,
                    order: marker.unwrap_or(0) & MAP_ORDER_FLAGS,
                }
            }
            ValueRef::Ext(COMPARISON_EXTENSION, [0]) => Value::Wildcard,
            ValueRef::Ext(COMPARISON_EXTENSION, [1]) => Value::Infinity,
            ValueRef::Ext(..) => return None,
        })
    }

    /// The value as it is written inside a list, a map or an expression.
    pub fn to_msgpack(&self) -> Vec<u8> {
        let mut out = ByteBuf::new();
        let Ok(()) = self.pack(&mut out);
        out.into_vec()
    }

    fn pack<W: RmpWrite>(&self, out: &mut W) -> Result<(), ValueWriteError<W::Error>> {
        let write_nil =
            |out: &mut W| encode::write_nil(out).map_err(ValueWriteError::InvalidMarkerWrite);
        let write_bytes = |out: &mut W, bytes: &[u8]| {
            out.write_bytes(bytes).map_err(ValueWriteError::InvalidDataWrite)
        };
        match self {
            Value::Nil => write_nil(out)?,
            Value::Bool(value) => {
                encode::write_bool(out, *value).map_err(ValueWriteError::InvalidMarkerWrite)?
            }
            Value::Integer(value) => _ = encode::write_sint(out, *value)?,
            Value::Unsigned(value) => _ = encode::write_uint(out, *value)?,
            Value::Float(value) => encode::write_f64(out, *value)?,
            Value::String(bytes)
            | Value::Blob(bytes)
            | Value::GeoJson(bytes)
            | Value::Particle(_, bytes) => {
                encode::write_str_len(out, bytes.len() as u32 + 1)?;
                write_bytes(out, &[self.particle()])?;
                write_bytes(out, bytes)?;
            }
            Value::List { items, order } => {
                encode::write_array_len(out, items.len() as u32 + u32::from(*order != 0))?;
                if *order != 0 {
                    encode::write_ext_meta(out, 0, *order as i8)?;
                }
                for item in items {
                    item.pack(out)?;
                }
            }
            Value::Map { entries, order } => {
                encode::write_map_len(out, entries.len() as u32 + u32::from(*order != 0))?;
                if *order != 0 {
                    encode::write_ext_meta(out, 0, *order as i8)?;
                    write_nil(out)?;
                }
                for (key, value) in entries {
                    key.pack(out)?;
                    value.pack(out)?;
                }
            }
            Value::Wildcard | Value::Infinity => {
                encode::write_ext_meta(out, 1, COMPARISON_EXTENSION)?;
                write_bytes(out, &[u8::from(*self == Value::Infinity)])?;
            }
        }
        Ok(())
    }
}

//! Aerospike's msgpack, in which strings carry a particle type and collections an order marker.

use crate::error::Malformed;
use crate::span::{Short, Span, WINDOW};
use crate::value::{Value, particle};

/// How to cut an integer out of eight bytes. Widths vary from value to value, so a
/// table is quicker than a branch.
#[derive(Clone, Copy)]
struct IntegerForm {
    /// With the marker. Zero if the marker is no integer's.
    len: u8,
    digits_at: u8,
    shift: u8,
    mask: i64,
}

/// By marker. Unsigned integers of 64 bits are left out.
static INTEGER_FORMS: [IntegerForm; 256] = {
    let mut forms = [IntegerForm { len: 0, digits_at: 0, shift: 0, mask: 0 }; 256];
    let mut marker = 0;
    while marker < forms.len() {
        let (digits_at, width, is_signed) = match marker {
            0x00..=0x7f | 0xe0..=0xff => (0, 1, true),
            0xcc..=0xce => (1, 1 << (marker - 0xcc), false),
            0xd0..=0xd3 => (1, 1 << (marker - 0xd0), true),
            _ => (0, 0, true),
        };
        let mask = if is_signed { -1 } else { (1 << (8 * width)) - 1 };
        forms[marker] =
            IntegerForm { len: digits_at + width, digits_at, shift: 64 - 8 * width, mask };
        marker += 1;
    }
    forms
};

/// A string in its shortest packing, of which the first 16 bytes compare at once.
#[derive(Debug)]
pub(crate) struct PackedKey {
    start: u128,
    mask: u128,
    rest: Box<[u8]>,
    len: usize,
}

impl PackedKey {
    pub(crate) fn new(text: &str) -> Self {
        let mut packed = Vec::new();
        pack(&mut packed, Value::String(text.as_bytes()));
        let (start, rest) = packed.split_at(packed.len().min(size_of::<u128>()));
        Self {
            start: start.iter().rfold(0, |word, byte| word << 8 | u128::from(*byte)),
            mask: u128::MAX >> (8 * (size_of::<u128>() - start.len())),
            rest: rest.into(),
            len: packed.len(),
        }
    }

    #[inline(never)]
    fn ends_like(&self, span: Span<'_>) -> bool {
        span.bytes().get(size_of::<u128>()..self.len) == Some(&self.rest)
    }
}

/// A position in msgpack. Copy it to come back to a value.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Unpacker<'a> {
    rest: Span<'a>,
}

impl<'a> Unpacker<'a> {
    #[inline(always)]
    pub(crate) fn new(rest: Span<'a>) -> Self {
        Self { rest }
    }

    /// The next scalar, or the head of the next list or map.
    #[inline(always)]
    pub(crate) fn next(&mut self) -> Result<Value<'a>, Malformed> {
        Ok(match self.token()? {
            Value::List(length) if length > 0 && self.skip_order_marker(1)? => {
                Value::List(length - 1)
            }
            Value::Map(length) if length > 0 && self.skip_order_marker(2)? => {
                Value::Map(length - 1)
            }
            value => value,
        })
    }

    /// Takes the next value only if it is a short string that passes the test.
    #[inline(always)]
    pub(crate) fn short_string<const N: usize>(
        &mut self,
        test: impl FnOnce(Short<'a, N>) -> bool,
    ) -> Option<Short<'a, N>> {
        let [marker @ 0xa1..=0xbf, particle::STRING, window @ ..] =
            self.rest.peek::<{ 2 + WINDOW }>()?
        else {
            return None;
        };
        let len = usize::from(marker - 0xa1);
        let text = Short::new(window.first_chunk()?, len).filter(|text| test(*text))?;
        self.rest.take(2 + len).map(|_| text)
    }

    /// Takes the next value only if it is this string.
    #[inline(always)]
    pub(crate) fn string_like(&mut self, wanted: &PackedKey) -> Option<()> {
        let start = u128::from_le_bytes(*self.rest.peek()?);
        (start & wanted.mask == wanted.start).then_some(())?;
        if !wanted.rest.is_empty() && !wanted.ends_like(self.rest) {
            return None;
        }
        self.rest.take(wanted.len).map(drop)
    }

    /// Takes the head of the next value only if it is a list of under 16 members, in no order.
    #[inline(always)]
    pub(crate) fn short_list(&mut self) -> Option<u32> {
        match self.rest.peek()? {
            [0x91..=0x9f, 0xc7..=0xc9 | 0xd4..=0xd8] => None,
            [marker @ 0x90..=0x9f, _] => self.rest.take(1).map(|_| (marker & 0x0f).into()),
            _ => None,
        }
    }

    /// Takes the head of the next value only if it is a map of under 16 entries.
    #[inline(always)]
    pub(crate) fn short_map(&mut self) -> Option<u32> {
        match self.rest.peek()? {
            [marker @ 0x81..=0x8f, 0xc7, 0, _, 0xc0] => {
                self.rest.take(5).map(|_| (marker - 0x81).into())
            }
            [0x81..=0x8f, 0xc7..=0xc9 | 0xd4..=0xd8, ..] => None,
            [marker @ 0x80..=0x8f, ..] => self.rest.take(1).map(|_| (marker & 0x0f).into()),
            _ => None,
        }
    }

    /// Takes the next value only if it is an integer that needs no check of its range.
    #[inline(always)]
    pub(crate) fn common_integer(&mut self) -> Option<i64> {
        let window = self.rest.peek::<16>()?;
        let form = Some(&INTEGER_FORMS[usize::from(window[0])]).filter(|form| form.len > 0)?;
        // The remainders change nothing, but show the compiler that all lies within the window.
        let word = i64::from_be_bytes(*window[usize::from(form.digits_at % 2)..].first_chunk()?);
        self.rest.take(usize::from(form.len % 16)).map(|_| (word >> form.shift) & form.mask)
    }

    /// Reads through a copy. A position whose address no call sees can stay in registers.
    #[inline(always)]
    pub(crate) fn lend<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let mut copy = *self;
        let outcome = read(&mut copy);
        *self = copy;
        outcome
    }

    /// Whether the next value is a list that the server keeps sorted.
    pub(crate) fn at_ordered_list(mut self) -> bool {
        matches!(self.token(), Ok(Value::List(1..)))
            && matches!(self.rest.bytes(), [0xc7, _, flags, ..] if flags & 1 != 0)
    }

    /// Passes over the contents of the value that was just read.
    #[inline]
    pub(crate) fn skip_contents(&mut self, head: Value<'_>) -> Result<(), Malformed> {
        match children(head) {
            0 => Ok(()),
            count => self.skip(count),
        }
    }

    /// Passes over whole values, at any depth, without recursion.
    pub(crate) fn skip(&mut self, mut count: u64) -> Result<(), Malformed> {
        while count > 0 {
            count = count - 1 + children(self.token()?);
        }
        Ok(())
    }

    /// Passes over a collection's first member, of this many values, if it only marks the order.
    #[inline(always)]
    fn skip_order_marker(&mut self, values: u64) -> Result<bool, Malformed> {
        match self.rest.bytes() {
            [0xc7, 0, _, 0xc0, ..] if values == 2 => self.take(4).map(|_| true),
            [0xc7..=0xc9 | 0xd4..=0xd8, ..] => self.lend(|it| it.skip(values)).map(|()| true),
            _ => Ok(false),
        }
    }

    #[inline(always)]
    fn token(&mut self) -> Result<Value<'a>, Malformed> {
        let [marker] = self.array()?;
        Ok(match marker {
            0x00..=0x7f | 0xe0..=0xff => Value::Integer((marker as i8).into()),
            0x80..=0x8f => Value::Map((marker & 0x0f).into()),
            0x90..=0x9f => Value::List((marker & 0x0f).into()),
            0xa0..=0xbf => self.typed_bytes((marker & 0x1f).into())?,
            0xc0 => Value::Nil,
            0xc1 => return Err(Malformed::Marker),
            0xc2 | 0xc3 => Value::Boolean(marker == 0xc3),
            0xc4..=0xc6 | 0xd9..=0xdb => {
                let length = self.length(marker - if marker < 0xd9 { 0xc4 } else { 0xd9 })?;
                self.typed_bytes(length as usize)?
            }
            0xc7..=0xc9 => {
                let length = self.length(marker - 0xc7)?;
                Value::Other(self.take(1 + length as usize)?)
            }
            0xca => Value::Float(f32::from_be_bytes(self.array()?).into()),
            0xcb => Value::Float(f64::from_be_bytes(self.array()?)),
            0xcc => Value::Integer(u8::from_be_bytes(self.array()?).into()),
            0xcd => Value::Integer(u16::from_be_bytes(self.array()?).into()),
            0xce => Value::Integer(u32::from_be_bytes(self.array()?).into()),
            0xcf => {
                let value = u64::from_be_bytes(self.array()?);
                i64::try_from(value).map_or(Value::Unsigned(value), Value::Integer)
            }
            0xd0 => Value::Integer(i8::from_be_bytes(self.array()?).into()),
            0xd1 => Value::Integer(i16::from_be_bytes(self.array()?).into()),
            0xd2 => Value::Integer(i32::from_be_bytes(self.array()?).into()),
            0xd3 => Value::Integer(i64::from_be_bytes(self.array()?)),
            0xd4..=0xd8 => Value::Other(self.take(1 + (1 << (marker - 0xd4)))?),
            0xdc | 0xdd => Value::List(self.length(marker - 0xdb)?),
            0xde | 0xdf => Value::Map(self.length(marker - 0xdd)?),
        })
    }

    /// A length of 2^`width` bytes.
    #[inline(always)]
    fn length(&mut self, width: u8) -> Result<u32, Malformed> {
        Ok(match width {
            0 => u8::from_be_bytes(self.array()?).into(),
            1 => u16::from_be_bytes(self.array()?).into(),
            _ => u32::from_be_bytes(self.array()?),
        })
    }

    #[inline(always)]
    fn typed_bytes(&mut self, length: usize) -> Result<Value<'a>, Malformed> {
        Ok(match self.take(length)? {
            [particle, bytes @ ..] => Value::of_bytes(*particle, bytes),
            [] => Value::Other(&[]),
        })
    }

    #[inline(always)]
    fn take(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        self.rest.take(length).map(Span::bytes).ok_or(Malformed::Truncated)
    }

    #[inline(always)]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        self.rest.take(N).and_then(Span::peek).copied().ok_or(Malformed::Truncated)
    }
}

#[inline(always)]
fn children(head: Value<'_>) -> u64 {
    match head {
        Value::List(length) => length.into(),
        Value::Map(length) => 2 * u64::from(length),
        _ => 0,
    }
}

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

//! Aerospike's msgpack, in which strings carry a particle type and collections an order marker.

mod pack;

use std::hint::cold_path;

pub(crate) use self::pack::pack;
use crate::error::Malformed;
use crate::span::{Short, Span};
use crate::value::{Value, particle};

/// The longest string whose marker holds its length, which counts the particle type.
const MAX_SHORT_STRING: usize = 30;

/// How to cut an integer out of the eight bytes after its marker. Widths vary from value to value,
/// so tables are quicker than a branch. Unsigned integers of 64 bits are left out.
struct IntegerForms {
    /// With the marker. `None` if the marker is no integer's.
    len: [Option<IntegerLen>; 256],
    shift: [u8; 256],
    mask: [i64; 256],
    /// The integer that the marker itself holds, or 0.
    held: [i64; 256],
}

/// The bytes that an integer takes. As a type, it shows the compiler that they lie within a glimpse.
#[derive(Clone, Copy)]
enum IntegerLen {
    One = 1,
    Two = 2,
    Three = 3,
    Five = 5,
    Nine = 9,
}

static INTEGER_FORMS: IntegerForms = {
    use IntegerLen::{Five, Nine, One, Three, Two};
    let mut forms =
        IntegerForms { len: [None; 256], shift: [0; 256], mask: [0; 256], held: [0; 256] };
    let mut marker = 0;
    while marker < 256 {
        match marker {
            0x00..=0x7f | 0xe0..=0xff => {
                forms.len[marker] = Some(One);
                forms.held[marker] = marker as i8 as i64;
            }
            0xcc..=0xce | 0xd0..=0xd3 => {
                let (bits, is_signed) = (8 << (marker % 4), marker >= 0xd0);
                forms.len[marker] = Some([Two, Three, Five, Nine][marker % 4]);
                forms.shift[marker] = 64 - bits;
                forms.mask[marker] = if is_signed { -1 } else { (1 << bits) - 1 };
            }
            _ => {}
        }
        marker += 1;
    }
    forms
};

/// By marker. An extension that comes first in a list or map marks its order.
static IS_EXTENSION: [bool; 256] = {
    let mut flags = [false; 256];
    let mut marker = 0;
    while marker < flags.len() {
        flags[marker] = matches!(marker, 0xc7..=0xc9 | 0xd4..=0xd8);
        marker += 1;
    }
    flags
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

/// The start of a list or map, with its number of members or entries.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Head {
    List(u32),
    Map(u32),
}

/// A position in msgpack. Copy it to come back to a value.
///
/// The methods that take a value "only if" it is of some kind are the quick ones. They do not look
/// where the msgpack ends, so [`Self::check_end`] must follow them.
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
        let [marker, particle, window @ ..] = self.rest.glimpse()?;
        // One comparison checks the marker and the particle type.
        let empty = u16::from_le_bytes([0xa1, particle::STRING]);
        let len = usize::from(u16::from_le_bytes([*marker, *particle])).wrapping_sub(empty.into());
        (len <= MAX_SHORT_STRING.min(N)).then_some(())?;
        let text = Short::new(window.first_chunk()?, len).filter(|text| test(*text))?;
        self.rest.pass(2 + len).map(|()| text)
    }

    /// Takes the next value only if it is this string.
    #[inline(always)]
    pub(crate) fn string_like(&mut self, wanted: &PackedKey) -> Option<()> {
        let start = u128::from_le_bytes(*self.rest.glimpse()?.first_chunk()?);
        if start & wanted.mask != wanted.start {
            return None;
        }
        if wanted.len > size_of::<u128>() {
            cold_path();
            wanted.ends_like(self.rest).then_some(())?;
            return self.rest.take(wanted.len).map(drop);
        }
        self.rest.pass(wanted.len)
    }

    /// Takes the head of the next value only if it is a list or map of under 16 members.
    #[inline(always)]
    pub(crate) fn short_head(&mut self) -> Option<Head> {
        self.short_map().map(Head::Map).or_else(|| self.short_list().map(Head::List))
    }

    /// Takes the head of the next value only if it is a list of under 16 members, in no order.
    #[inline(always)]
    pub(crate) fn short_list(&mut self) -> Option<u32> {
        self.unmarked_head(0x90)
    }

    /// Takes the head of the next value only if it is a map of under 16 entries.
    #[inline(always)]
    pub(crate) fn short_map(&mut self) -> Option<u32> {
        self.unmarked_head(0x80).or_else(|| match self.rest.glimpse()? {
            [marker @ 0x81..=0x8f, 0xc7, 0, _, 0xc0, ..] => {
                self.rest.pass(5).map(|()| (marker - 0x81).into())
            }
            _ => None,
        })
    }

    /// Takes a head that counts up from the marker `empty`, unless an order marker follows it.
    #[inline(always)]
    fn unmarked_head(&mut self, empty: u8) -> Option<u32> {
        let [marker, next, ..] = *self.rest.glimpse()?;
        let length = u32::from(marker).wrapping_sub(empty.into());
        if length >= 16 || IS_EXTENSION[usize::from(next)] {
            return None;
        }
        self.rest.pass(1).map(|()| length)
    }

    /// Takes the next value only if it is an integer that needs no check of its range.
    #[inline(always)]
    pub(crate) fn common_integer(&mut self) -> Option<i64> {
        let window = self.rest.glimpse()?;
        let (forms, marker) = (&INTEGER_FORMS, usize::from(window[0]));
        self.rest.pass(forms.len[marker]? as usize)?;
        let word = i64::from_be_bytes(*window[1..].first_chunk()?);
        Some((word >> forms.shift[marker]) & forms.mask[marker] | forms.held[marker])
    }

    /// Takes the next value only if it is a float of 64 bits.
    #[inline(always)]
    pub(crate) fn double(&mut self) -> Option<f64> {
        let [0xcb, bytes @ ..] = self.rest.glimpse()?.first_chunk::<9>()? else { return None };
        self.rest.pass(9).map(|()| f64::from_be_bytes(*bytes))
    }

    /// Reads through a copy. A position whose address no call sees can stay in registers.
    #[inline(always)]
    pub(crate) fn lend<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let mut copy = *self;
        let outcome = read(&mut copy);
        *self = copy;
        outcome
    }

    /// Fails if a quick read has gone beyond the end.
    #[inline(always)]
    pub(crate) fn check_end(&self) -> Result<(), Malformed> {
        if self.rest.is_overrun() { Err(Malformed::Truncated) } else { Ok(()) }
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
            [marker, ..] if IS_EXTENSION[usize::from(*marker)] => {
                self.lend(|it| it.skip(values)).map(|()| true)
            }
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
        self.rest.take(length).ok_or(Malformed::Truncated)
    }

    #[inline(always)]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        self.rest.take(N).and_then(<[u8]>::first_chunk).copied().ok_or(Malformed::Truncated)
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

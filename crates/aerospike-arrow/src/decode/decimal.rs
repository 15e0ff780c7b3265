//! Decimals, from integers, floats and text.

use super::{Fault, Reason};
use crate::value::Value;

#[derive(Debug)]
pub(super) struct DecimalReader {
    scale: u8,
    /// The first magnitude that has too many digits.
    limit: u128,
}

impl DecimalReader {
    pub(super) fn new(precision: u8, scale: i8) -> Option<Self> {
        Some(Self { scale: scale.try_into().ok()?, limit: 10_u128.checked_pow(precision.into())? })
    }

    pub(super) fn read(&self, value: Value<'_>) -> Result<i128, Fault> {
        let scale = u32::from(self.scale);
        match value {
            Value::String(text) => self.parse(text, Excess::Refuse),
            Value::Integer(integer) => self.fit(integer < 0, integer.unsigned_abs().into(), scale),
            Value::Unsigned(integer) => self.fit(false, integer.into(), scale),
            // A float stands for its shortest text: 2.675 rounds up, though its bits are a little less.
            Value::Float(float) if float.is_finite() => {
                let mut text = zmij::Buffer::new();
                self.parse(text.format_finite(float).as_bytes(), Excess::Round)
            }
            Value::Float(_) => Err(Reason::Range),
            _ => Err(Reason::Type),
        }
        .map_err(|reason| reason.of(value))
    }

    /// Reads `[sign] digits [. digits] [e exponent]`.
    fn parse(&self, text: &[u8], excess: Excess) -> Result<i128, Reason> {
        let (negative, text) = match text {
            [sign @ (b'-' | b'+'), rest @ ..] => (*sign == b'-', rest),
            _ => (false, text),
        };
        let (number, exponent) = match text.iter().position(|byte| matches!(byte, b'e' | b'E')) {
            Some(at) => (&text[..at], parse_exponent(&text[at + 1..])?),
            None => (text, 0),
        };
        let (whole, fraction) = match number.iter().position(|byte| *byte == b'.') {
            Some(at) => (&number[..at], &number[at + 1..]),
            None => (number, &[][..]),
        };
        if whole.is_empty() && fraction.is_empty() {
            return Err(Reason::DecimalText);
        }

        // How many more digits belong to the unscaled value.
        let mut places = whole.len() as i64 + exponent + i64::from(self.scale);
        let mut magnitude = 0_u128;
        for byte in whole.iter().chain(fraction) {
            let digit = u128::from(byte.wrapping_sub(b'0'));
            if digit > 9 {
                return Err(Reason::DecimalText);
            } else if places > 0 {
                magnitude = magnitude.saturating_mul(10).saturating_add(digit);
            } else if digit != 0 && excess == Excess::Refuse {
                return Err(Reason::Precision);
            } else if places == 0 && digit >= 5 {
                magnitude = magnitude.saturating_add(1);
            }
            places -= 1;
        }
        self.fit(negative, magnitude, places.clamp(0, 39) as u32)
    }

    /// `magnitude` followed by `zeros` zeros, if the precision allows it.
    fn fit(&self, negative: bool, magnitude: u128, zeros: u32) -> Result<i128, Reason> {
        match magnitude.saturating_mul(10_u128.saturating_pow(zeros)) {
            unscaled if unscaled >= self.limit => Err(Reason::Range),
            unscaled if negative => Ok(-(unscaled as i128)),
            unscaled => Ok(unscaled as i128),
        }
    }
}

/// What becomes of digits beyond the scale.
#[derive(Clone, Copy, PartialEq)]
enum Excess {
    Round,
    Refuse,
}

fn parse_exponent(text: &[u8]) -> Result<i64, Reason> {
    let exponent = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
    exponent.map(|e: i32| e.into()).ok_or(Reason::DecimalText)
}

//! Conversions between numbers, which round half away from zero.

use arrow::datatypes::i256;

use crate::Result;
use crate::datum::Datum;
use crate::error::{ensure, excerpt, invalid};
use crate::types::{MAX_PRECISION, Type};

/// `digits` is at most 38.
pub(crate) fn power_of_ten(digits: u8) -> i128 {
    10_i128.pow(digits.into())
}

/// `divisor` is not zero.
pub(crate) fn divide_rounding(dividend: i128, divisor: i128) -> i128 {
    let rounds_away = (dividend % divisor).unsigned_abs() * 2 >= divisor.unsigned_abs();
    dividend / divisor + i128::from(rounds_away) * dividend.signum() * divisor.signum()
}

pub(crate) fn divide_rounding_wide(dividend: i256, divisor: i256) -> Option<i256> {
    let remainder = dividend.checked_rem(divisor)?.checked_abs()?;
    let rounds_away = remainder.checked_add(remainder)? >= divisor.checked_abs()?;
    let step =
        if rounds_away { dividend.signum().wrapping_mul(divisor.signum()) } else { i256::ZERO };
    dividend.checked_div(divisor)?.checked_add(step)
}

/// Moves a decimal's point.
pub(crate) fn rescale(digits: i128, from: u8, to: u8) -> Option<i128> {
    if to >= from {
        digits.checked_mul(power_of_ten(to - from))
    } else {
        Some(divide_rounding(digits, power_of_ten(from - to)))
    }
}

pub(super) fn convert(value: &Datum, from: &Type, to: &Type) -> Result<Datum<'static>> {
    let out_of_range = || {
        invalid!(
            "{} is out of range for {to}",
            super::text::format(value, from).unwrap_or_default()
        )
    };
    if let Datum::Double(number) = *value {
        return Ok(match to {
            Type::Boolean => (number != 0.0).into(),
            Type::Real => f64::from(number as f32).into(),
            Type::Double => number.into(),
            Type::Decimal(_, scale) => {
                let shortest = if *from == Type::Real {
                    format!("{:e}", number as f32)
                } else {
                    format!("{number:e}")
                };
                Datum::Decimal(parse_decimal(&shortest, *scale).map_err(|_| out_of_range())?)
            }
            _ if number.is_nan() => return Err(invalid!("cannot cast NaN to {to}")),
            _ => i64::try_from(number.round() as i128).map_err(|_| out_of_range())?.into(),
        });
    }
    let digits = if *from == Type::Boolean { value.boolean().into() } else { value.wide() };
    Ok(match to {
        Type::Boolean => (digits != 0).into(),
        Type::Real => f64::from(to_double(digits, from.scale()) as f32).into(),
        Type::Double => to_double(digits, from.scale()).into(),
        Type::Decimal(_, scale) => {
            Datum::Decimal(rescale(digits, from.scale(), *scale).ok_or_else(out_of_range)?)
        }
        _ => rescale(digits, from.scale(), 0)
            .and_then(|whole| i64::try_from(whole).ok())
            .ok_or_else(out_of_range)?
            .into(),
    })
}

pub(crate) fn to_double(digits: i128, scale: u8) -> f64 {
    // Both operands are then exact, so the quotient is correctly rounded.
    if scale == 0 || (digits.unsigned_abs() < 1 << f64::MANTISSA_DIGITS && scale <= 22) {
        digits as f64 / power_of_ten(scale) as f64
    } else {
        format!("{digits}e-{scale}").parse().unwrap_or(f64::NAN)
    }
}

/// The digits of a number such as `-1.5` or `15e-1`, rounded to `scale` places.
pub(crate) fn parse_decimal(text: &str, scale: u8) -> Result<i128> {
    let malformed = || invalid!("cannot cast '{}' to a decimal", excerpt(text));
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i32>().map_err(|_| malformed())?),
        None => (text, 0),
    };
    let unsigned = mantissa.strip_prefix(['+', '-']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let all = || whole.bytes().chain(fraction.bytes());
    if all().next().is_none() || !all().all(|digit| digit.is_ascii_digit()) {
        return Err(malformed());
    }
    let zeros = all().take_while(|digit| *digit == b'0').count();
    let kept = whole.len() as i64 - zeros as i64 + i64::from(exponent) + i64::from(scale);
    if kept < 0 || zeros == whole.len() + fraction.len() {
        return Ok(0);
    }
    ensure!(kept <= MAX_PRECISION.into(), "{} is out of range for a decimal", excerpt(text));
    let mut digits =
        all().skip(zeros).map(|digit| i128::from(digit - b'0')).chain(std::iter::repeat(0));
    let truncated = digits.by_ref().take(kept as usize).fold(0, |total, digit| total * 10 + digit);
    let magnitude = truncated + i128::from(digits.next() >= Some(5));
    Ok(if mantissa.starts_with('-') { -magnitude } else { magnitude })
}

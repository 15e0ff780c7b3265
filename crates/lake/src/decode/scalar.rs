//! Parses scalars exactly: only real and double ever round.

use std::borrow::Cow;
use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryBuilder, BooleanBuilder, PrimitiveBuilder, StringBuilder};
use arrow::compute::kernels::cast_utils::{string_to_datetime, string_to_time_nanoseconds};
use arrow::datatypes::*;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::{DateTime, Utc};

const NANOS_PER_SECOND: i128 = 1_000_000_000;
const NANOS_PER_DAY: i128 = 86_400 * NANOS_PER_SECOND;

pub(super) trait Scalars: Send {
    /// None if the text is not a value of the type.
    fn push(&mut self, text: &str) -> Option<()>;
    fn push_null(&mut self);
    fn take(&mut self) -> ArrayRef;
}

/// None for a type that files cannot hold.
pub(super) fn builder(data_type: &DataType) -> Option<Box<dyn Scalars>> {
    use TimeUnit::*;
    let instant = |nanos_each: i128| move |text: &str| whole_units(epoch_nanos(text)?, nanos_each);
    let time = |nanos_each: i128| {
        move |text: &str| whole_units(string_to_time_nanoseconds(text).ok()?.into(), nanos_each)
    };
    let integer = |text: &str| text.parse().ok().or_else(|| Number::parse(text)?.scaled(0));
    Some(match *data_type {
        DataType::Boolean => Box::new(BooleanBuilder::with_capacity(0)),
        DataType::Utf8 => Box::new(StringBuilder::with_capacity(0, 0)),
        DataType::Binary => Box::new(BinaryBuilder::with_capacity(0, 0)),
        DataType::Int8 => exact::<Int8Type>(data_type, integer),
        DataType::Int16 => exact::<Int16Type>(data_type, integer),
        DataType::Int32 => exact::<Int32Type>(data_type, integer),
        DataType::Int64 => exact::<Int64Type>(data_type, integer),
        DataType::Float32 => primitive::<Float32Type>(data_type, float),
        DataType::Float64 => primitive::<Float64Type>(data_type, float),
        DataType::Decimal128(precision, scale) => exact::<Decimal128Type>(data_type, move |text| {
            Number::parse(text)?
                .scaled(scale.into())
                .filter(|value| Decimal128Type::is_valid_decimal_precision(*value, precision))
        }),
        DataType::Date32 => exact::<Date32Type>(data_type, instant(NANOS_PER_DAY)),
        DataType::Timestamp(Second, _) => {
            exact::<TimestampSecondType>(data_type, instant(NANOS_PER_SECOND))
        }
        DataType::Timestamp(Millisecond, _) => {
            exact::<TimestampMillisecondType>(data_type, instant(1_000_000))
        }
        DataType::Timestamp(Microsecond, _) => {
            exact::<TimestampMicrosecondType>(data_type, instant(1_000))
        }
        DataType::Timestamp(Nanosecond, _) => {
            exact::<TimestampNanosecondType>(data_type, instant(1))
        }
        DataType::Time32(Second) => exact::<Time32SecondType>(data_type, time(NANOS_PER_SECOND)),
        DataType::Time32(Millisecond) => exact::<Time32MillisecondType>(data_type, time(1_000_000)),
        DataType::Time64(Microsecond) => exact::<Time64MicrosecondType>(data_type, time(1_000)),
        DataType::Time64(Nanosecond) => exact::<Time64NanosecondType>(data_type, time(1)),
        _ => return None,
    })
}

/// A number in decimal notation, taken apart.
pub(crate) struct Number<'a> {
    pub is_negative: bool,
    pub whole: &'a str,
    pub fraction: Option<&'a str>,
    pub exponent: Option<i16>,
}

impl<'a> Number<'a> {
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, Some(exponent.parse().ok()?)),
            None => (unsigned, None),
        };
        let (whole, fraction) = mantissa
            .split_once('.')
            .map_or((mantissa, None), |(whole, fraction)| (whole, Some(fraction)));
        let number = Self { is_negative: text.starts_with('-'), whole, fraction, exponent };
        (number.digits().next().is_some() && number.digits().all(|digit| digit.is_ascii_digit()))
            .then_some(number)
    }

    pub(crate) fn digits(&self) -> impl DoubleEndedIterator<Item = u8> + use<'a> {
        self.whole.bytes().chain(self.fraction.unwrap_or_default().bytes())
    }

    /// The value times ten to the `scale`, if that is a whole number.
    pub(crate) fn scaled(&self, scale: i64) -> Option<i128> {
        let zeros = self.digits().rev().take_while(|digit| *digit == b'0').count();
        let mut significant = self.digits().take(self.digits().count() - zeros);
        let value = significant.try_fold(0_i128, |value, digit| {
            value.checked_mul(10)?.checked_add((digit - b'0').into())
        })?;
        if value == 0 {
            return Some(0);
        }
        let shift = scale + i64::from(self.exponent.unwrap_or(0)) + zeros as i64
            - self.fraction.map_or(0, str::len) as i64;
        let value = value.checked_mul(10_i128.checked_pow(shift.try_into().ok()?)?)?;
        Some(if self.is_negative { -value } else { value })
    }
}

/// A date or an instant with the year first. Without an offset it is in UTC.
pub(crate) fn date_time(text: &str) -> Option<DateTime<Utc>> {
    let mut text = Cow::Borrowed(text);
    // Spreadsheets write slashes, and leave out the seconds.
    if text.as_bytes().get(4) == Some(&b'/') {
        text = text.replacen('/', "-", 2).into();
    }
    if text.len() == "2024-01-31 10:30".len() && text.as_bytes()[13] == b':' {
        text += ":00";
    }
    string_to_datetime(&Utc, &text).ok()
}

fn epoch_nanos(text: &str) -> Option<i128> {
    let instant = date_time(text)?;
    Some(
        i128::from(instant.timestamp()) * NANOS_PER_SECOND
            + i128::from(instant.timestamp_subsec_nanos()),
    )
}

fn whole_units(nanos: i128, nanos_each: i128) -> Option<i128> {
    (nanos % nanos_each == 0).then_some(nanos / nanos_each)
}

fn float<T: FromStr + Into<f64> + Copy>(text: &str) -> Option<T> {
    // Too large a number parses as infinity.
    text.parse()
        .ok()
        .filter(|value: &T| (*value).into().is_finite() || Number::parse(text).is_none())
}

fn exact<T: ArrowPrimitiveType<Native: TryFrom<i128>>>(
    data_type: &DataType,
    parse: impl Fn(&str) -> Option<i128> + Send + 'static,
) -> Box<dyn Scalars> {
    primitive::<T>(data_type, move |text| parse(text)?.try_into().ok())
}

fn primitive<T: ArrowPrimitiveType>(
    data_type: &DataType,
    parse: impl Fn(&str) -> Option<T::Native> + Send + 'static,
) -> Box<dyn Scalars> {
    Box::new((PrimitiveBuilder::<T>::with_capacity(0).with_data_type(data_type.clone()), parse))
}

impl<T: ArrowPrimitiveType, Parse: Fn(&str) -> Option<T::Native> + Send> Scalars
    for (PrimitiveBuilder<T>, Parse)
{
    fn push(&mut self, text: &str) -> Option<()> {
        (self.1)(text).map(|value| self.0.append_value(value))
    }

    fn push_null(&mut self) {
        self.0.append_null();
    }

    fn take(&mut self) -> ArrayRef {
        Arc::new(self.0.finish())
    }
}

macro_rules! impl_scalars {
    ($builder:ty, $parse:expr) => {
        impl Scalars for $builder {
            fn push(&mut self, text: &str) -> Option<()> {
                $parse(text).map(|value| self.append_value(value))
            }

            fn push_null(&mut self) {
                self.append_null();
            }

            fn take(&mut self) -> ArrayRef {
                Arc::new(self.finish())
            }
        }
    };
}

impl_scalars!(StringBuilder, Some);
impl_scalars!(BinaryBuilder, |text| BASE64_STANDARD.decode(text).ok());
impl_scalars!(BooleanBuilder, boolean);

fn boolean(text: &str) -> Option<bool> {
    let is_one_of = |words: [&str; 4]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    [(["true", "t", "yes", "1"], true), (["false", "f", "no", "0"], false)]
        .into_iter()
        .find_map(|(words, value)| is_one_of(words).then_some(value))
}

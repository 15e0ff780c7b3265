//! Which stored values read as a column's type: the decoder's rules, as the server can test them.

use std::ops::RangeInclusive;

use aerospike::expressions::{self as exp, ExpType, Expression};
use arrow::datatypes::DataType;

use super::bound::Bound;
use super::place::{Hop, Origin, Place, integer_range};
use crate::column::{NANOS_PER_DAY, tick_of};
use crate::value::particle;

/// The greatest integer that a double equals.
const MAX_EXACT_INTEGER: i64 = i64::MAX - 1023;

impl Place<'_> {
    /// Nanoseconds in one unit of a date or timestamp column.
    pub(super) fn tick(&self) -> Option<i64> {
        match self.data_type {
            DataType::Date32 => Some(NANOS_PER_DAY),
            DataType::Timestamp(unit, _) => Some(tick_of(*unit)),
            _ => None,
        }
    }

    /// The range of the stored integers that fit, for a type that compares by them.
    pub(super) fn integers(&self) -> Option<RangeInclusive<i64>> {
        let fitting = match (self.data_type, self.tick()) {
            (DataType::Boolean, _) => 0..=1,
            (DataType::Float32 | DataType::Float64, _) => i64::MIN..=MAX_EXACT_INTEGER,
            (data_type, Some(tick)) => {
                let (low, high) = match data_type {
                    DataType::Date32 => (i32::MIN.into(), i32::MAX.into()),
                    _ => (i128::from(i64::MIN), i128::from(i64::MAX)),
                };
                let (tick, stored) = (i128::from(tick), i128::from(self.format.tick()?));
                let clamp = |count: i128| count.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
                clamp(low * tick / stored)..=clamp(((high + 1) * tick - 1) / stored)
            }
            (data_type, None) => integer_range(data_type)?,
        };
        // The server gives -1 as the expiry of a record that has none.
        Some(match self.origin {
            Origin::Ttl(_) => -1..=i64::MAX,
            Origin::Expiry => 0..=*fitting.end(),
            _ => fitting,
        })
    }

    /// Keeps stored integers from `low` to `high`. Unknown for any other type.
    pub(super) fn integer_between(&self, low: i64, high: i64) -> Bound {
        let value = || self.value(ExpType::Int);
        let range = between(value, exp::int_val, low..=high, i64::MIN..=i64::MAX);
        let is_always_exact = low >= -(1 << 53) && high <= 1 << 53;
        if *self.data_type != DataType::Float64 || is_always_exact {
            return range;
        }
        let round_trip = exp::to_int(exp::to_float(value()));
        Bound::all([range, Bound::of(exp::eq(round_trip, value()))])
    }

    /// Keeps the records where the value is not NULL, and is inexact if some that it keeps may be misfits.
    /// For a whole bin it is never unknown.
    pub(super) fn fits(&self) -> Bound {
        let text = || self.is_stored_as(particle::STRING).exact_if(false);
        let integer = || match self.integers().map(RangeInclusive::into_inner) {
            Some((low, high)) if self.is_nested() => self.integer_between(low, high),
            None | Some((i64::MIN, i64::MAX)) => self.is_stored_as(particle::INTEGER),
            Some((low, high)) => {
                Bound::all([self.is_stored_as(particle::INTEGER), self.integer_between(low, high)])
            }
        };
        let number = || Bound::any([self.is_stored_as(particle::FLOAT), integer()]);
        let fits = match self.data_type {
            DataType::Boolean => Bound::any([self.is_stored_as(particle::BOOLEAN), integer()]),
            DataType::Float64 => number(),
            DataType::Float32 => number().exact_if(false),
            DataType::Utf8 => text(),
            DataType::List(_) => self.is_stored_as(particle::LIST),
            DataType::Struct(_) => self.is_stored_as(particle::MAP),
            DataType::Map(..) => self.is_stored_as(particle::MAP).exact_if(false),
            _ if self.integers().is_some() => integer(),
            _ if self.tick().is_some() => text(),
            _ if self.is_nested() => self.bin_exists().exact_if(false),
            DataType::Binary => {
                Bound::any([self.is_stored_as(particle::BLOB), self.is_other_blob()])
            }
            DataType::Decimal128(..) => Bound::any([text(), number()]),
            _ => self.bin_exists().exact_if(false),
        };
        fits.exact_if(!self.in_map).needing(self.bin())
    }

    /// Keeps records whose bin is surely a misfit.
    pub(super) fn misfit(&self) -> Bound {
        let fits = match &self.origin {
            Origin::Bin(_, hops) => match hops.first() {
                Some(Hop::Key(_)) => self.bin_has_type(particle::MAP),
                Some(Hop::Index(_)) => self.bin_has_type(particle::LIST),
                None if *self.data_type == crate::JSON => Bound::constant(true),
                None => self.fits(),
            },
            _ => Bound::constant(true),
        };
        Bound::all([fits.negated(), self.bin_exists()])
    }

    /// Keeps the blobs that the decoder reads, but the server does not compare.
    pub(super) fn is_other_blob(&self) -> Bound {
        let Some(name) = self.bin() else {
            return Bound::constant(false);
        };
        let languages = particle::FIRST_LANGUAGE_BLOB.into()..=particle::LAST_LANGUAGE_BLOB.into();
        let is_language = between(|| exp::bin_type(name), exp::int_val, languages, 0..=255);
        Bound::any([is_language, self.bin_has_type(particle::HLL)])
    }

    /// A nested value's type shows only in that a test of it is not unknown.
    fn is_stored_as(&self, particle: u8) -> Bound {
        if !self.is_nested() {
            return self.bin_has_type(particle);
        }
        let value = match particle {
            particle::BOOLEAN => self.value(ExpType::Bool),
            particle::FLOAT => exp::ge(self.value(ExpType::Float), exp::float_val(0.0)),
            particle::STRING => {
                return Bound::of(exp::ge(self.value(ExpType::String), exp::string_val("")));
            }
            particle::LIST => {
                return at_least_none(exp::lists::size(self.value(ExpType::List), &[]));
            }
            particle::MAP => return at_least_none(exp::maps::size(self.value(ExpType::Map), &[])),
            _ => exp::ge(self.value(ExpType::Int), exp::int_val(0)),
        };
        Bound::any([value.clone(), exp::not(value)].map(Bound::of))
    }
}

fn at_least_none(count: Expression) -> Bound {
    Bound::of(exp::ge(count, exp::int_val(0)))
}

/// Keeps values in `range`, testing only the ends that are not those of `all`, but always something.
pub(super) fn between<T: PartialOrd + Copy>(
    value: impl Fn() -> Expression,
    literal: fn(T) -> Expression,
    range: RangeInclusive<T>,
    all: RangeInclusive<T>,
) -> Bound {
    let (low, high) = range.into_inner();
    let from = || Bound::of(exp::ge(value(), literal(low)));
    let to = || Bound::of(exp::le(value(), literal(high)));
    if low == high {
        Bound::of(exp::eq(value(), literal(low)))
    } else if high == *all.end() {
        from()
    } else if low == *all.start() {
        to()
    } else {
        Bound::all([from(), to()])
    }
}

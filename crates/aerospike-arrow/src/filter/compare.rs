//! Comparisons, with a constant or between two columns.
//!
//! The decoder's conversions never reverse the order of two numbers. So the stored numbers that pass
//! a comparison form one or two ranges, whose ends a binary search finds by running the conversion.

use std::cmp::Ordering;
use std::ops::RangeInclusive;

use aerospike::expressions::{self as exp, ExpType, Expression};
use arrow::datatypes::DataType;

use super::bound::Bound;
use super::place::{Origin, Place};
use super::stored::between;
use crate::column::{NANOS_PER_DAY, NANOS_PER_SECOND, tick_of};
use crate::value::particle;
use crate::{CompareOp, Literal};

const INFINITY_RANK: i64 = f64::INFINITY.to_bits() as i64;

impl CompareOp {
    fn holds(self, ordering: Ordering) -> bool {
        match self {
            Self::Eq => ordering.is_eq(),
            Self::Ne => ordering.is_ne(),
            Self::Lt => ordering.is_lt(),
            Self::Le => ordering.is_le(),
            Self::Gt => ordering.is_gt(),
            Self::Ge => ordering.is_ge(),
        }
    }

    fn test(self, left: Expression, right: Expression) -> Bound {
        Bound::of(match self {
            Self::Eq => exp::eq(left, right),
            Self::Ne => exp::ne(left, right),
            Self::Lt => exp::lt(left, right),
            Self::Le => exp::le(left, right),
            Self::Gt => exp::gt(left, right),
            Self::Ge => exp::ge(left, right),
        })
    }
}

/// A test, and whether every value that passes it is known to fit its column.
pub(super) struct Comparison {
    pub(super) bound: Bound,
    pub(super) fits: bool,
}

impl Place<'_> {
    /// Keeps the records where `value op literal` is true. `None` if the server cannot tell.
    pub(super) fn compare(&self, op: CompareOp, literal: &Literal) -> Option<Comparison> {
        let mut fits = !self.in_map;
        let bound = match (self.data_type, literal) {
            (DataType::Utf8, Literal::String(text)) => {
                // The server compares strings that are not UTF-8 like any others.
                fits &= op == CompareOp::Eq;
                op.test(self.value(ExpType::String), exp::string_val(text))
            }
            (DataType::Binary, Literal::Bytes(bytes)) if !self.is_nested() => Bound::any([
                op.test(self.value(ExpType::Blob), exp::blob_val(bytes.clone())),
                self.is_other_blob().exact_if(false),
            ]),
            (DataType::Boolean, Literal::Boolean(literal)) => {
                let passing = [false, true].into_iter().filter(|bit| op.holds(bit.cmp(literal)));
                let as_boolean = passing
                    .map(|bit| CompareOp::Eq.test(self.value(ExpType::Bool), exp::bool_val(bit)));
                let as_integer = self.integers_passing(op, |bit| bit.cmp(&i64::from(*literal)))?;
                Bound::any(as_boolean.chain([as_integer]))
            }
            (DataType::Float32 | DataType::Float64, Literal::Integer(_) | Literal::Double(_)) => {
                fits &= *self.data_type == DataType::Float64;
                self.compare_float(op, literal)?
            }
            (data_type, Literal::Integer(literal)) if data_type.is_integer() => {
                self.integers_passing(op, |stored| self.read_integer(stored).cmp(literal))?
            }
            (data_type, Literal::Double(literal)) if data_type.is_integer() => self
                .integers_passing(op, |stored| {
                    sql_order(self.read_integer(stored) as f64, *literal)
                })?,
            (_, Literal::Date(days)) => self.compare_time(op, (*days).into(), NANOS_PER_DAY)?,
            (_, Literal::Timestamp(count, unit)) => {
                self.compare_time(op, *count, tick_of(*unit))?
            }
            _ => return None,
        };
        let bound = bound.needing(self.bin());
        Some(Comparison { bound, fits })
    }

    /// Keeps the records where `self op other` is true, for two columns that are stored alike.
    pub(super) fn compare_with(&self, op: CompareOp, other: &Self) -> Option<Comparison> {
        let both = |holds: fn(&Self) -> bool| holds(self) && holds(other);
        let compare_as = |as_type| op.test(self.value(as_type), other.value(as_type));
        let is_stored_in_full =
            |place: &Self| place.tick().is_some() && place.format.tick() >= place.tick();
        let test = if self.bin().is_none() || other.bin().is_none() {
            return None;
        } else if both(|place| *place.data_type == DataType::Utf8) {
            compare_as(ExpType::String)
        } else if both(|place| place.data_type.is_integer())
            || (both(is_stored_in_full) && self.format == other.format)
        {
            compare_as(ExpType::Int)
        } else {
            compare_doubles(op, self.as_double()?, other.as_double()?)
        };
        let mut bound = Bound::all([test, self.fits(), other.fits()]);
        let fits = std::mem::replace(&mut bound.exact, true);
        Some(Comparison { bound, fits })
    }

    fn read_integer(&self, stored: i64) -> i64 {
        match self.origin {
            Origin::Ttl(now) if stored >= 0 => (stored / NANOS_PER_SECOND - now).max(0),
            _ => stored,
        }
    }

    fn compare_time(&self, op: CompareOp, count: i64, unit: i64) -> Option<Bound> {
        let (tick, stored_tick) = (i128::from(self.tick()?), i128::from(self.format.tick()?));
        self.integers_passing(op, |stored| {
            let nanos = (i128::from(stored) * stored_tick).div_euclid(tick) * tick;
            nanos.cmp(&(i128::from(count) * i128::from(unit)))
        })
    }

    fn compare_float(&self, op: CompareOp, literal: &Literal) -> Option<Bound> {
        let literal = match literal {
            Literal::Integer(literal) => *literal as f64,
            Literal::Double(literal) => *literal,
            _ => return None,
        };
        let order = |stored: f64| match self.data_type {
            DataType::Float32 => sql_order((stored as f32).into(), literal),
            _ => sql_order(stored, literal),
        };
        let value = || self.value(ExpType::Float);
        let ranges =
            passing(op, -INFINITY_RANK..=INFINITY_RANK, |rank| order(double_of_rank(rank)));
        let floats = ranges.map(|(low, high)| {
            let range = double_of_rank(low)..=double_of_rank(high);
            between(value, exp::float_val, range, f64::NEG_INFINITY..=f64::INFINITY)
        });
        let nan = op.holds(order(f64::NAN)).then(|| is_nan(&value()));
        let integers = self.integers_passing(op, |stored| order(stored as f64))?;
        Some(Bound::any(floats.chain([integers]).chain(nan)))
    }

    fn integers_passing(&self, op: CompareOp, order: impl Fn(i64) -> Ordering) -> Option<Bound> {
        let ranges = passing(op, self.integers()?, order);
        Some(Bound::any(ranges.map(|(low, high)| self.integer_between(low, high))))
    }

    /// A whole bin's number, whichever way it is stored.
    fn as_double(&self) -> Option<Expression> {
        let converted = exp::to_float(self.value(ExpType::Int));
        match self.data_type {
            DataType::Float64 if !self.is_nested() => {
                let is_integer = self.bin_has_type(particle::INTEGER).into_expression();
                Some(exp::cond(vec![is_integer, converted, self.value(ExpType::Float)]))
            }
            data_type => data_type.is_integer().then_some(converted),
        }
    }
}

/// The ranges within `domain` that pass, given how each number's value compares with the constant.
fn passing(
    op: CompareOp,
    domain: RangeInclusive<i64>,
    order: impl Fn(i64) -> Ordering,
) -> impl Iterator<Item = (i64, i64)> {
    let (start, end) = (i128::from(*domain.start()), i128::from(*domain.end()) + 1);
    let first_beyond = |bar: Ordering| {
        let (mut low, mut high) = (start, end);
        while low < high {
            let middle = (low + high).div_euclid(2);
            match order(middle as i64) > bar {
                true => high = middle,
                false => low = middle + 1,
            }
        }
        low
    };
    let (equal, greater) = (first_beyond(Ordering::Less), first_beyond(Ordering::Equal));
    let ranges = match op {
        CompareOp::Eq => [equal..greater, 0..0],
        CompareOp::Ne if equal == greater => [start..end, 0..0],
        CompareOp::Ne => [start..equal, greater..end],
        CompareOp::Lt => [start..equal, 0..0],
        CompareOp::Le => [start..greater, 0..0],
        CompareOp::Gt => [greater..end, 0..0],
        CompareOp::Ge => [equal..end, 0..0],
    };
    let ranges = ranges.into_iter().filter(|range| !range.is_empty());
    ranges.map(|range| (range.start as i64, (range.end - 1) as i64))
}

/// Numbers the doubles in order, with one number for both zeros.
fn double_of_rank(rank: i64) -> f64 {
    f64::from_bits(rank.unsigned_abs()).copysign(rank as f64)
}

/// NaN is above every number, and the zeros are equal.
fn sql_order(left: f64, right: f64) -> Ordering {
    left.partial_cmp(&right).unwrap_or_else(|| left.is_nan().cmp(&right.is_nan()))
}

fn is_nan(value: &Expression) -> Bound {
    CompareOp::Ne.test(value.clone(), value.clone())
}

/// The server follows C, where a NaN fails every test but `!=`.
fn compare_doubles(op: CompareOp, left: Expression, right: Expression) -> Bound {
    let is_nan_if = |nan: bool, value: &Expression| match nan {
        true => is_nan(value),
        false => is_nan(value).negated(),
    };
    let cases = [(false, true), (true, false), (true, true)].into_iter();
    let with_nan = cases
        .filter(|(left, right)| op.holds(left.cmp(right)))
        .map(|nans| Bound::all([is_nan_if(nans.0, &left), is_nan_if(nans.1, &right)]));
    let numbers = match op {
        CompareOp::Ne => &[CompareOp::Lt, CompareOp::Gt],
        _ => std::slice::from_ref(&op),
    };
    let numbers = numbers.iter().map(|op| op.test(left.clone(), right.clone()));
    Bound::any(numbers.chain(with_nan))
}

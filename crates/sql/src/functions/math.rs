//! Mathematical and bitwise functions.

use std::f64::consts;

use datafusion::logical_expr::Operator;

use super::{Body, Call, Registry, RowBody};
use crate::Result;
use crate::cast::number::{divide_rounding, power_of_ten};
use crate::datum::Datum;
use crate::error::{ensure, excerpt, invalid};
use crate::kernel::Row;
use crate::operators::arithmetic;
use crate::typed::Typed;
use crate::types::{MAX_PRECISION, Type};

/// Registers functions of one double, each under the name of Rust's method.
macro_rules! of_double {
    ($registry:ident, $($method:ident),*) => {
        $($registry.strict(stringify!($method), "double -> double", |row| Ok(row[0].double().$method().into()));)*
    };
}

pub(super) fn register(registry: &mut Registry) {
    of_double!(
        registry, sqrt, cbrt, exp, ln, log10, sin, cos, tan, asin, acos, atan, sinh, cosh, tanh
    );
    registry
        .strict("log2", "double -> double", |row| Ok((row[0].double().ln() / consts::LN_2).into()));
    registry.strict("log", "double, double -> double", |row| {
        Ok((row[1].double().ln() / row[0].double().ln()).into())
    });
    registry.strict("degrees", "double -> double", |row| Ok(row[0].double().to_degrees().into()));
    registry.strict("radians", "double -> double", |row| Ok(row[0].double().to_radians().into()));
    registry.strict("atan2", "double, double -> double", |row| {
        Ok(row[0].double().atan2(row[1].double()).into())
    });
    registry.strict("pow|power", "double, double -> double", |row| {
        let (base, exponent) = (row[0].double(), row[1].double());
        Ok(if base.abs() == 1.0 && !exponent.is_finite() { f64::NAN } else { base.powf(exponent) }
            .into())
    });
    registry.strict("e", "-> double", |_| Ok(consts::E.into()));
    registry.strict("pi", "-> double", |_| Ok(consts::PI.into()));
    registry.strict("nan", "-> double", |_| Ok(f64::NAN.into()));
    registry.strict("infinity", "-> double", |_| Ok(f64::INFINITY.into()));
    registry.strict("is_nan", "double -> boolean", |row| Ok(row[0].double().is_nan().into()));
    registry.strict("is_finite", "double -> boolean", |row| Ok(row[0].double().is_finite().into()));
    registry
        .strict("is_infinite", "double -> boolean", |row| Ok(row[0].double().is_infinite().into()));

    registry.composed("$plus", "NUMBER -> NUMBER | INTERVAL -> INTERVAL", |call| Ok(call.value(0)));
    registry.strict("$negate", "NUMBER -> NUMBER | INTERVAL -> INTERVAL", |row| {
        Ok(either(&row[0], |exact| -exact, |float| -float))
    });
    registry.strict("abs", "NUMBER -> NUMBER", |row| Ok(either(&row[0], i128::abs, f64::abs)));
    registry.strict("sign", "DECIMAL -> decimal(1,0) | NUMBER -> NUMBER", |row| {
        Ok(either(&row[0], i128::signum, |float| if float == 0.0 { float } else { float.signum() }))
    });
    registry.composed("mod", "NUMBER, any -> NUMBER", |call| {
        arithmetic(Operator::Modulo, call.value(0), call.value(1))
    });
    register_rounding(registry);

    registry.add("rand|random", "-> double", Body::Volatile(|_| Ok(rand::random::<f64>().into())));
    registry.add(
        "rand|random",
        "INT, INT? -> INT",
        Body::Volatile(|row| {
            let range =
                row.get(1).map_or(0..row[0].integer(), |end| row[0].integer()..end.integer());
            ensure!(!range.is_empty(), "random needs an end that is greater than its start");
            Ok(rand::random_range(range).into())
        }),
    );
    registry.strict("width_bucket", "double, double, double, bigint -> bigint", equal_width_bucket);
    registry.strict("width_bucket", "double, array(double) -> bigint", |row| {
        let bins = row[1].list();
        let is_valid = !bins.is_empty()
            && bins.is_sorted()
            && bins.iter().all(|bin| !bin.is_null() && bin.double().is_finite());
        ensure!(
            is_valid && !row[0].double().is_nan(),
            "width_bucket needs a number, and finite bins in ascending order"
        );
        Ok(bins.partition_point(|bin| bin.double() <= row[0].double()).into())
    });
    registry.strict("wilson_interval_lower", "bigint, bigint, double -> double", |row| {
        wilson_bound(row, -1.0)
    });
    registry.strict("wilson_interval_upper", "bigint, bigint, double -> double", |row| {
        wilson_bound(row, 1.0)
    });
    registry.strict("normal_cdf", "double, double, double -> double", |row| {
        ensure!(row[1].double() > 0.0, "normal_cdf needs a standard deviation above 0");
        Ok(standard_normal_cdf((row[2].double() - row[0].double()) / row[1].double()).into())
    });
    registry.strict("inverse_normal_cdf", "double, double, double -> double", |row| {
        let probability = row[2].double();
        ensure!(
            row[1].double() > 0.0 && probability > 0.0 && probability < 1.0,
            "the deviation must be above 0, and the probability between 0 and 1"
        );
        let halve = |point: f64, step: i32| {
            point
                + 2_f64.powi(-step)
                    * f64::from(probability.total_cmp(&standard_normal_cdf(point)) as i8)
        };
        Ok((row[0].double() + row[1].double() * (-3..60).fold(0.0, halve)).into())
    });
    registry.strict("from_base", "varchar, bigint -> bigint", |row| {
        let (text, radix) = (row[0].text(), radix(row)?);
        Ok(i64::from_str_radix(text, radix)
            .map_err(|_| invalid!("'{}' is not a bigint in base {radix}", excerpt(text)))?
            .into())
    });
    registry.strict("to_base", "bigint, bigint -> varchar(64)", |row| {
        let radix = u64::from(radix(row)?);
        let rests = std::iter::successors(Some(row[0].integer().unsigned_abs()), |rest| {
            Some(rest / radix).filter(|rest| *rest > 0)
        });
        let digits: Vec<_> = rests
            .filter_map(|rest| char::from_digit((rest % radix) as u32, radix as u32))
            .chain((row[0].integer() < 0).then_some('-'))
            .collect();
        Ok(digits.into_iter().rev().collect::<String>().into())
    });
    register_bitwise(registry);
}

/// The range of an exact result is checked when it is written.
fn either(number: &Datum, exact: fn(i128) -> i128, float: fn(f64) -> f64) -> Datum<'static> {
    if let Datum::Double(number) = number {
        float(*number).into()
    } else {
        Datum::Decimal(exact(number.wide()))
    }
}

fn register_rounding(registry: &mut Registry) {
    registry.composed("ceil|ceiling", "DECIMAL -> DECIMAL", |call| {
        to_whole(call, 1, |row| Ok(Datum::Decimal(-(-row[0].wide()).div_euclid(unit(row)))))
    });
    registry.composed("floor", "DECIMAL -> DECIMAL", |call| {
        to_whole(call, 1, |row| Ok(Datum::Decimal(row[0].wide().div_euclid(unit(row)))))
    });
    registry.composed("round", "DECIMAL -> DECIMAL", |call| {
        to_whole(call, 1, |row| Ok(Datum::Decimal(divide_rounding(row[0].wide(), unit(row)))))
    });
    registry.composed("truncate", "DECIMAL -> DECIMAL", |call| {
        to_whole(call, 0, |row| Ok(Datum::Decimal(row[0].wide() / unit(row))))
    });
    registry.strict("ceil|ceiling", "NUMBER -> NUMBER", |row| {
        Ok(either(&row[0], |whole| whole, f64::ceil))
    });
    registry
        .strict("floor", "NUMBER -> NUMBER", |row| Ok(either(&row[0], |whole| whole, f64::floor)));
    registry.composed("truncate", "INT, bigint? -> DECIMAL", |mut call| {
        let (precision, scale) = call.values[0].ty.as_decimal().unwrap_or_default();
        call.values[0] = crate::cast::coerce(call.value(0), &Type::Decimal(precision, scale))?;
        super::call("truncate", call.values)
    });
    registry.strict("truncate", "FLOAT -> FLOAT", |row| Ok(row[0].double().trunc().into()));
    registry.strict("truncate", "DECIMAL, bigint -> DECIMAL", |row| {
        to_places(row, |digits, unit| digits / unit)
    });
    registry.composed("round", "DECIMAL, bigint -> DECIMAL", |call| {
        let (precision, scale) = call.returns.as_decimal().unwrap_or_default();
        call.returning(Type::Decimal(MAX_PRECISION.min(precision + 1), scale), |row| {
            to_places(row, divide_rounding)
        })
    });
    registry.strict("round", "INT, bigint? -> INT", |row| to_places(row, divide_rounding));
    registry.strict("round", "FLOAT, bigint? -> FLOAT", |row| {
        let (number, factor) =
            (row[0].double(), 10_f64.powf(row.get(1).map_or(0, Datum::integer) as f64));
        let scaled = number.abs() * factor;
        Ok(if scaled.is_finite() {
            scaled.round() / factor * if number < 0.0 { -1.0 } else { 1.0 }
        } else {
            number
        }
        .into())
    });
}

/// The value of 1 in the digits of the first argument.
fn unit(row: &Row) -> i128 {
    power_of_ten(row.types[0].scale())
}

/// A decimal without its fraction. `carry` is the digits that dropping one can add.
fn to_whole(call: Call, carry: u8, body: RowBody) -> Result<Typed> {
    let (precision, scale) = call.returns.as_decimal().unwrap_or_default();
    call.returning(Type::Decimal((precision - scale + carry.min(scale)).max(1), 0), body)
}

/// An exact number with zeros past a number of places, which can be negative.
fn to_places(row: &Row, divide: fn(i128, i128) -> i128) -> Result<Datum<'static>> {
    let dropped = i128::from(row.types[0].scale()) - row.get(1).map_or(0, Datum::wide);
    if dropped > MAX_PRECISION.into() {
        return Ok(Datum::Decimal(0));
    }
    let unit = power_of_ten(dropped.max(0) as u8);
    Ok(Datum::Decimal(divide(row[0].wide(), unit) * unit))
}

fn equal_width_bucket<'a>(row: &'a Row<'a>) -> Result<Datum<'a>> {
    let ([number, first, last], count) =
        ([0, 1, 2].map(|index| row[index].double()), row[3].wide());
    ensure!(
        count > 0 && !number.is_nan() && first.is_finite() && last.is_finite() && first != last,
        "width_bucket needs a number, two finite bounds that differ, and at least one bucket"
    );
    let (lower, upper) = (first.min(last), first.max(last));
    let bucket = match number {
        _ if number < lower => 0,
        _ if number >= upper => count + 1,
        _ => (count as f64 * (number - lower) / (upper - lower) + 1.0) as i128,
    };
    Ok(Datum::Decimal(if first > last { count - bucket + 1 } else { bucket }))
}

/// By Marsaglia's series, whose terms all have one sign.
fn standard_normal_cdf(point: f64) -> f64 {
    let point = point.clamp(-9.0, 9.0);
    let terms = (1..200).scan(point, |term, index| {
        Some(std::mem::replace(term, *term * point * point / f64::from(2 * index + 1)))
    });
    (0.5 + terms.sum::<f64>() * (-point * point / 2.0).exp() / consts::TAU.sqrt()).clamp(0.0, 1.0)
}

fn wilson_bound(row: &Row, side: f64) -> Result<Datum<'static>> {
    let (successes, trials, z) =
        (row[0].integer() as f64, row[1].integer() as f64, row[2].double());
    ensure!(
        trials > 0.0 && (0.0..=trials).contains(&successes) && z >= 0.0,
        "a Wilson interval needs trials, no more successes than those, and a z-score from 0 up"
    );
    let rate = successes / trials;
    let spread = z * (rate * (1.0 - rate) / trials + z * z / (4.0 * trials * trials)).sqrt();
    Ok(((rate + z * z / (2.0 * trials) + side * spread) / (1.0 + z * z / trials)).into())
}

fn radix(row: &Row) -> Result<u32> {
    ensure!((2..=36).contains(&row[1].integer()), "a base must be from 2 to 36");
    Ok(row[1].integer() as u32)
}

fn register_bitwise(registry: &mut Registry) {
    registry.strict("bitwise_and", "bigint, bigint -> bigint", |row| {
        Ok((row[0].integer() & row[1].integer()).into())
    });
    registry.strict("bitwise_or", "bigint, bigint -> bigint", |row| {
        Ok((row[0].integer() | row[1].integer()).into())
    });
    registry.strict("bitwise_xor", "bigint, bigint -> bigint", |row| {
        Ok((row[0].integer() ^ row[1].integer()).into())
    });
    registry.strict("bitwise_not", "bigint -> bigint", |row| Ok((!row[0].integer()).into()));
    registry.strict("bit_count", "bigint, bigint -> bigint", |row| {
        let (number, bits) = (row[0].integer(), row[1].integer());
        ensure!(
            (2..=64).contains(&bits) && matches!(number >> (bits - 1), 0 | -1),
            "bit_count needs from 2 to 64 bits, and a number that fits them"
        );
        Ok((number << (64 - bits)).count_ones().into())
    });
    registry.strict("bitwise_left_shift", "INT, bigint -> INT", |row| {
        shift(row, |bits, by| bits << by)
    });
    registry.strict("bitwise_right_shift", "INT, bigint -> INT", |row| {
        shift(row, |bits, by| ((bits as u128) >> by) as i128)
    });
    registry.strict("bitwise_right_shift_arithmetic", "INT, bigint -> INT", |row| {
        shift(row, |bits, by| bits >> by)
    });
}

/// Shifts within the width of the type, by first moving the number to the top of a wider one.
fn shift(row: &Row, apply: fn(i128, i64) -> i128) -> Result<Datum<'static>> {
    ensure!(row[1].integer() >= 0, "cannot shift by a negative number of bits");
    let spare = 128 - 8 * row.returns.to_arrow().primitive_width().unwrap_or(8);
    Ok(Datum::Decimal(apply(row[0].wide() << spare, row[1].integer().min(64)) >> spare))
}

//! The types that hold the columns of several Parquet files.

use aeroflight_sql::types::name;
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, Fields};

use crate::conform::map_type;
use crate::decode::entry_types;
use crate::error::{Result, bail};
use crate::names::Names;

/// The SQL type that holds every value of a Parquet column.
pub(super) fn gateway_type(leaf: &DataType) -> DataType {
    use DataType::*;
    match *leaf {
        UInt8 => Int16,
        UInt16 => Int32,
        UInt32 => Int64,
        UInt64 => Decimal128(20, 0),
        Float16 => Float32,
        FixedSizeBinary(_) => Binary,
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal256(precision @ ..=DECIMAL128_MAX_PRECISION, scale) => {
            Decimal128(precision, scale)
        }
        Decimal256(..) | Interval(_) => Utf8,
        _ => leaf.clone(),
    }
}

/// The fields of both, the earlier first.
pub(super) fn fields(earlier: &Fields, later: &Fields) -> Result<Fields> {
    let positions = Names::of(earlier).positions(later.iter().map(|field| field.name()))?;
    let shared = std::iter::zip(earlier, &positions).map(|(field, position)| {
        let other = position.map_or(&DataType::Null, |position| later[position].data_type());
        let data_type =
            types(field.data_type(), other).map_err(|error| error.in_column(field.name()))?;
        Ok(Field::new(field.name(), data_type, true))
    });
    let mut is_new = vec![true; later.len()];
    positions.iter().flatten().for_each(|&position| is_new[position] = false);
    let new = std::iter::zip(later, is_new)
        .filter(|(_, is_new)| *is_new)
        .map(|(field, _)| Ok(Field::clone(field)));
    shared.chain(new).collect()
}

fn types(earlier: &DataType, later: &DataType) -> Result<DataType> {
    use DataType::*;
    let fits_double =
        |data_type: &DataType| matches!(data_type, Int8 | Int16 | Int32 | Float32 | Float64);
    Ok(match (earlier, later) {
        (known, Null) | (Null, known) => known.clone(),
        _ if earlier == later => earlier.clone(),
        (Struct(earlier), Struct(later)) => Struct(fields(earlier, later)?),
        (List(earlier), List(later)) => {
            DataType::new_list(types(earlier.data_type(), later.data_type())?, true)
        }
        (Map(earlier, _), Map(later, _)) => {
            let (earlier, later) = (entry_types(earlier)?, entry_types(later)?);
            map_type(types(earlier[0], later[0])?, types(earlier[1], later[1])?)
        }
        (Timestamp(one, zone), Timestamp(other, same)) if zone == same => {
            Timestamp(*one.max(other), zone.clone())
        }
        _ if earlier.is_integer() && later.is_integer() => {
            std::cmp::max_by_key(earlier, later, |integer| integer.primitive_width()).clone()
        }
        _ if fits_double(earlier) && fits_double(later) => Float64,
        _ => match digits(earlier)
            .zip(digits(later))
            .map(|(one, other)| (one.0.max(other.0), one.1.max(other.1)))
        {
            Some((whole, scale)) if whole + scale <= DECIMAL128_MAX_PRECISION => {
                Decimal128(whole + scale, scale as i8)
            }
            _ => bail!(
                FailedPrecondition,
                "it is {} here and {} in another file. Declare the table's columns",
                name(later),
                name(earlier)
            ),
        },
    })
}

/// The digits before and after the point, of an exact number type.
fn digits(data_type: &DataType) -> Option<(u8, u8)> {
    match *data_type {
        DataType::Decimal128(precision, scale @ 0..) => {
            Some((precision.saturating_sub(scale as u8), scale as u8))
        }
        _ => data_type.is_integer().then_some((19, 0)),
    }
}

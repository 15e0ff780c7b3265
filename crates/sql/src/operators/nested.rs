//! Making and taking apart arrays and rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, StructArray};
use arrow::datatypes::DataType;
use datafusion::functions::core::get_field;

use super::unify;
use crate::Result;
use crate::datum::Datum;
use crate::error::{ensure, invalid};
use crate::functions::{call, check_length};
use crate::kernel::{Kernel, Nulls};
use crate::names::find_name;
use crate::typed::Typed;
use crate::types::Type;

/// `ARRAY[...]`
pub(crate) fn array(elements: Vec<Typed>) -> Result<Typed> {
    let (elements, ty) = unify(elements, "an ARRAY")?;
    Kernel::rows("$array", Type::array(ty), Nulls::Given, |row| {
        check_length(row.iter().map(Datum::weight).sum())?;
        Ok(row.iter().collect())
    })
    .call(elements)
}

/// `ROW(...)`
pub(crate) fn row(fields: Vec<Typed>) -> Result<Typed> {
    ensure!(!fields.is_empty(), "a row needs at least one field");
    let ty = Type::row(fields.iter().map(|field| field.ty.clone()));
    Kernel::batch("$row", ty, |batch| make_rows(batch.arrays_from(0)?, batch.returns)).call(fields)
}

/// A column of rows of type `ty`, from a column for each field.
pub(crate) fn make_rows(columns: Vec<ArrayRef>, ty: &Type) -> Result<ArrayRef> {
    let DataType::Struct(fields) = ty.to_arrow() else {
        return Err(invalid!("{ty} is not a row"));
    };
    Ok(Arc::new(StructArray::try_new(fields, columns, None)?))
}

/// The fields of a row, or any other value by itself.
pub(crate) fn row_values(value: Typed) -> Result<Vec<Typed>> {
    let Type::Row(fields) = &value.ty else {
        return Ok(vec![value]);
    };
    (0..fields.len()).map(|index| field_at(&value, index)).collect()
}

/// `row.name`
pub(crate) fn field(row: Typed, name: &str) -> Result<Typed> {
    let Type::Row(fields) = &row.ty else {
        let advice = if row.ty == Type::Json {
            ": use json_extract_scalar, or declare the column as a row"
        } else {
            ""
        };
        return Err(invalid!("a value of type {} has no field {name}{advice}", row.ty));
    };
    let names = fields
        .iter()
        .enumerate()
        .filter_map(|(index, field)| Some((field.name.as_deref()?, index)));
    match find_name(name, names)[..] {
        [index] => field_at(&row, index),
        [] => Err(invalid!("{} has no field {name}", row.ty)),
        _ => {
            Err(invalid!("field {name} of {} is ambiguous: quote it in its exact spelling", row.ty))
        }
    }
}

/// `value[index]`
pub(crate) fn subscript(value: Typed, index: Typed) -> Result<Typed> {
    let Type::Row(fields) = &value.ty else {
        return call("$subscript", [value, index]);
    };
    let position =
        index.constant_integer().filter(|position| (1..=fields.len() as i64).contains(position));
    let position = position.ok_or_else(|| {
        invalid!("a subscript of {} must be a constant from 1 to {}", value.ty, fields.len())
    })?;
    field_at(&value, position as usize - 1)
}

fn field_at(row: &Typed, index: usize) -> Result<Typed> {
    let Type::Row(fields) = &row.ty else {
        return Ok(row.clone());
    };
    let ty = fields[index].ty.clone();
    if let Some((_, values)) = Kernel::called(&row.expr, "$row") {
        return Ok(Typed::new(values[index].clone(), ty));
    }
    let constant = row.inspect(|row| Typed::literal(&row.list().get(index).into(), ty.clone()));
    let name = Typed::text(&fields[index].stored_name(index));
    constant.unwrap_or_else(|| Ok(Typed::native(get_field(), vec![row.clone(), name], ty)))
}

//! Comparisons. They stay in DataFusion's own forms, which scans and joins can use, wherever those
//! mean the same. They do not for NaN, which DataFusion takes as the greatest number and as equal to
//! itself, nor for NULLs inside arrays and rows.

use std::cmp::Ordering;

use datafusion::logical_expr::expr::{Between, InList};
use datafusion::logical_expr::{Expr, Operator, binary_expr};

use super::{row_values, unify};
use crate::Result;
use crate::cast::{in_utc, literal_of};
use crate::closure::{is_cheap_to_copy, share};
use crate::datum::Datum;
use crate::error::{ensure, invalid};
use crate::kernel::{Kernel, Nulls};
use crate::syntax::balance;
use crate::typed::Typed;
use crate::types::Type;

/// Whether DataFusion's `=` is Trino's for this type.
pub(crate) fn has_plain_equality(ty: &Type) -> bool {
    !ty.is_float() && !ty.is_nested()
}

/// The values, as the one type in which they are compared.
pub(crate) fn comparable(mut values: Vec<Typed>, what: &str) -> Result<Vec<Typed>> {
    // Trino refuses `day = '2024-02-29'`, but some clients, such as Spark's, write nothing else.
    let is_quoted =
        |ty: &Type| matches!(ty, Type::Boolean | Type::Date | Type::Timestamp(_) | Type::Zoned(..));
    if let Some(column) =
        values.iter().find(|value| value.constant().is_none() && is_quoted(&value.ty))
    {
        let ty = column.ty.clone();
        for value in values.iter_mut().filter(|value| matches!(value.ty, Type::Varchar(_))) {
            *value =
                value.constant_text().map_or(Ok(value.clone()), |text| literal_of(text, &ty))?;
        }
    }
    Ok(unify(values.into_iter().map(in_utc).collect::<Result<_>>()?, what)?.0)
}

/// As [`comparable`], for a test of equality.
pub(crate) fn equatable(values: Vec<Typed>, what: &str) -> Result<Vec<Typed>> {
    if has_untyped_key(&values) { Ok(values) } else { comparable(values, what) }
}

/// The engine rewrites equality on a record's key, whose type it may not know. So that on any such
/// column is left as written, and an analyzer rule refuses what the engine did not take.
fn has_untyped_key(values: &[Typed]) -> bool {
    let is_untyped_key = |value: &Typed| {
        matches!(value.ty, Type::Unknown | Type::Json)
            && matches!(value.expr, Expr::Column(_) | Expr::OuterReferenceColumn(..))
    };
    values.iter().any(is_untyped_key) && values.iter().any(|value| value.ty != Type::Json)
}

pub(crate) fn compare(operator: Operator, left: Typed, right: Typed) -> Result<Typed> {
    use Operator::{Eq, IsDistinctFrom, IsNotDistinctFrom, NotEq};
    let is_ordering = !matches!(operator, Eq | NotEq | IsDistinctFrom | IsNotDistinctFrom);
    let mut pair = vec![left, right];
    if is_ordering || !has_untyped_key(&pair) {
        let is_written_row = |value: &Typed| Kernel::called(&value.expr, "$row").is_some();
        if matches!(operator, Eq | NotEq)
            && pair.iter().any(is_written_row)
            && pair.iter().all(|row| is_written_row(row) || row.constant().is_some())
        {
            return compare_fields(operator, pair);
        }
        pair = comparable(pair, "a comparison")?;
        let ty = &pair[0].ty;
        ensure!(!is_ordering || ty.is_orderable(), "values of type {ty} have no order");
        if *ty == Type::Unknown {
            pair = pair
                .into_iter()
                .map(|value| crate::cast::coerce(value, &Type::Boolean))
                .collect::<Result<_>>()?;
        } else if ty.contains(|ty| matches!(ty, Type::Map(..))) {
            return compare_values(operator, pair);
        } else if !has_plain_equality(ty) && !matches!(operator, IsDistinctFrom | IsNotDistinctFrom)
        {
            return if ty.is_float() {
                compare_floats(operator, pair)
            } else {
                compare_values(operator, pair)
            };
        }
    }
    Ok(plain(operator, pair))
}

fn plain(operator: Operator, mut pair: Vec<Typed>) -> Typed {
    Typed::boolean(binary_expr(pair.remove(0).expr, operator, pair.remove(0).expr))
}

/// `(a, b) = (c, d)` as `a = c AND b = d`.
fn compare_fields(operator: Operator, pair: Vec<Typed>) -> Result<Typed> {
    Type::common_of(pair.iter().map(|row| &row.ty), "a comparison")?;
    if pair.iter().any(|row| row.ty == Type::Unknown) {
        return Typed::null(Type::Boolean);
    }
    let mut sides = pair.into_iter().map(row_values).collect::<Result<Vec<_>>>()?;
    let fields = sides.remove(0).into_iter().zip(sides.remove(0));
    let mut tests = fields
        .map(|(left, right)| Ok(compare(operator, left, right)?.expr))
        .collect::<Result<Vec<_>>>()?;
    let join = if operator == Operator::Eq { Expr::and } else { Expr::or };
    Ok(Typed::boolean(balance(tests.remove(0), tests, join)))
}

fn could_be_nan(value: &Typed) -> bool {
    match &value.expr {
        Expr::Literal(..) => value.inspect(|value| value.double().is_nan()).unwrap_or(true),
        Expr::Placeholder(_) => false,
        _ => true,
    }
}

fn compare_floats(operator: Operator, pair: Vec<Typed>) -> Result<Typed> {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let (left, right) = (&pair[0], &pair[1]);
    let infinity = Typed::literal(&f64::INFINITY.into(), left.ty.clone())?.expr;
    let is_number = |value: &Typed| value.expr.clone().lt_eq(infinity.clone());
    let is_known_number = |value: &Typed| {
        !could_be_nan(value) && value.constant().is_none_or(|value| !value.is_null())
    };
    let copyable = pair.iter().all(|value| is_cheap_to_copy(&value.expr));
    let guard = match operator {
        Eq | NotEq if !could_be_nan(left) || !could_be_nan(right) => None,
        Lt | LtEq if !could_be_nan(right) => None,
        Gt | GtEq if !could_be_nan(left) => None,
        Gt | GtEq if copyable && is_known_number(right) => Some(is_number(left)),
        Lt | LtEq if copyable && is_known_number(left) => Some(is_number(right)),
        Eq if copyable => Some(is_number(left).or(is_number(right))),
        _ => return compare_values(operator, pair),
    };
    let test = plain(operator, pair);
    Ok(guard.map_or(test.clone(), |guard| Typed::boolean(test.expr.and(guard))))
}

fn compare_values(operator: Operator, pair: Vec<Typed>) -> Result<Typed> {
    let (name, holds): (_, fn(Ordering) -> bool) = match operator {
        Operator::Eq | Operator::NotEq => {
            let equal = Kernel::rows("$equal", Type::Boolean, Nulls::Propagate, |row| {
                Ok(row[0].sql_equals(&row[1]).into())
            })
            .call(pair)?;
            return Ok(if operator == Operator::Eq { equal } else { Typed::boolean(!equal.expr) });
        }
        Operator::IsDistinctFrom | Operator::IsNotDistinctFrom => {
            let same = Kernel::rows("$same", Type::Boolean, Nulls::Given, |row| {
                Ok((row[0] == row[1]).into())
            })
            .call(pair)?;
            return Ok(if operator == Operator::IsDistinctFrom {
                Typed::boolean(!same.expr)
            } else {
                same
            });
        }
        Operator::Lt => ("$less", Ordering::is_lt),
        Operator::LtEq => ("$less_or_equal", Ordering::is_le),
        Operator::Gt => ("$greater", Ordering::is_gt),
        _ => ("$greater_or_equal", Ordering::is_ge),
    };
    Kernel::rows(name, Type::Boolean, Nulls::Propagate, move |row| {
        Ok(order(&row[0], &row[1])?.is_some_and(holds).into())
    })
    .call(pair)
}

/// The order that `<` sees, in which NaN has no place.
fn order(left: &Datum, right: &Datum) -> Result<Option<Ordering>> {
    match (left, right) {
        (Datum::Null, _) | (_, Datum::Null) => {
            Err(invalid!("arrays and rows that hold NULL have no order"))
        }
        (Datum::Double(left), Datum::Double(right)) => Ok(left.partial_cmp(right)),
        (Datum::List(left), Datum::List(right)) => {
            for (left, right) in left.iter().zip(right) {
                match order(left, right)? {
                    Some(Ordering::Equal) => {}
                    decided => return Ok(decided),
                }
            }
            Ok(Some(left.len().cmp(&right.len())))
        }
        _ => Ok(Some(left.cmp(right))),
    }
}

/// Whether DataFusion's BETWEEN and IN are Trino's for a value and these others.
fn is_plain_among(value: &Typed, others: &[Typed]) -> bool {
    has_plain_equality(&value.ty) || value.ty.is_float() && !others.iter().any(could_be_nan)
}

/// `values[0] BETWEEN values[1] AND values[2]`
pub(crate) fn between(values: Vec<Typed>) -> Result<Typed> {
    let values = comparable(values, "BETWEEN")?;
    let ty = values[0].ty.clone();
    // DataFusion copies the value.
    if is_plain_among(&values[0], &values[1..])
        && ty.is_orderable()
        && ty != Type::Unknown
        && is_cheap_to_copy(&values[0].expr)
    {
        let [value, low, high] = [0, 1, 2].map(|index| Box::new(values[index].expr.clone()));
        return Ok(Typed::boolean(Expr::Between(Between::new(value, false, low, high))));
    }
    share(values, |values| {
        let above = compare(Operator::GtEq, values[0].clone(), values[1].clone())?;
        Ok(Typed::boolean(
            above.expr.and(compare(Operator::LtEq, values[0].clone(), values[2].clone())?.expr),
        ))
    })
}

/// `values[0] IN (values[1], ...)`
pub(crate) fn in_list(values: Vec<Typed>, negated: bool) -> Result<Typed> {
    let mut list =
        if matches!(values[0].ty, Type::Row(_)) { values } else { equatable(values, "IN")? };
    let value = list.remove(0);
    if is_plain_among(&value, &list) {
        let list = list.into_iter().map(|member| member.expr).collect();
        return Ok(Typed::boolean(Expr::InList(InList::new(Box::new(value.expr), list, negated))));
    }
    share(vec![value], |value| {
        let equals = |member| Ok(compare(Operator::Eq, value[0].clone(), member)?.expr);
        let mut tests = list.into_iter().map(equals).collect::<Result<Vec<_>>>()?;
        let any = balance(tests.remove(0), tests, Expr::or);
        Ok(Typed::boolean(if negated { !any } else { any }))
    })
}

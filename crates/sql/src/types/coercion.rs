//! Which types convert to which without a CAST.

use std::sync::Arc;

use super::{MAX_PRECISION, RowField, Type};
use crate::Result;
use crate::error::invalid;

impl Type {
    /// The narrowest type that both convert to.
    pub(crate) fn common(&self, other: &Self) -> Option<Self> {
        use Type::*;
        if self == other {
            return Some(self.clone());
        }
        let finest = self.scale().max(other.scale());
        Some(match (self, other) {
            (Unknown, known) | (known, Unknown) => known.clone(),
            (Double, number) | (number, Double) if number.is_numeric() => Double,
            (Real, number) | (number, Real) if number.is_numeric() => Real,
            (left, right) if left.is_integer() && right.is_integer() => {
                if left.as_decimal() > right.as_decimal() { left } else { right }.clone()
            }
            (Varchar(left), Varchar(right)) => {
                Varchar(left.zip(*right).map(|(left, right)| left.max(right)))
            }
            (Time(_), Time(_)) => Time(finest),
            (Date | Timestamp(_), Date | Timestamp(_)) => Timestamp(finest),
            (Zoned(_, zone), Date | Timestamp(_) | Zoned(..))
            | (Date | Timestamp(_), Zoned(_, zone)) => Zoned(finest, Arc::clone(zone)),
            (Array(left), Array(right)) => Self::array(left.common(right)?),
            (Map(left_key, left), Map(right_key, right)) => {
                Self::map(left_key.common(right_key)?, left.common(right)?)
            }
            (Row(left), Row(right)) if left.len() == right.len() => {
                let field = |(left, right): (&RowField, &RowField)| {
                    let names = left.name.as_ref().zip(right.name.as_ref());
                    let shared = names.filter(|(left, right)| left.eq_ignore_ascii_case(right));
                    Some(RowField {
                        name: shared.map(|(name, _)| name.clone()),
                        ty: left.ty.common(&right.ty)?,
                        is_folded: left.is_folded,
                    })
                };
                Row(left.iter().zip(right.iter()).map(field).collect::<Option<_>>()?)
            }
            (left, right) => {
                let ((left, left_scale), (right, right_scale)) =
                    (left.as_decimal()?, right.as_decimal()?);
                let whole = (left - left_scale).max(right - right_scale);
                Decimal((whole + finest).min(MAX_PRECISION), finest)
            }
        })
    }

    /// The type that all of `types` convert to. `what` names them in the error.
    pub(crate) fn common_of<'a>(
        types: impl IntoIterator<Item = &'a Self>,
        what: &str,
    ) -> Result<Self> {
        types.into_iter().try_fold(Self::Unknown, |common, next| {
            common
                .common(next)
                .ok_or_else(|| invalid!("{what} cannot mix {common} and {next}: add a CAST"))
        })
    }

    /// Whether a value converts to `target` without a CAST.
    pub(crate) fn coerces_to(&self, target: &Self) -> bool {
        if self.is_nested() && std::mem::discriminant(self) == std::mem::discriminant(target) {
            let (from, to) = (self.children(), target.children());
            return from.len() == to.len()
                && from.iter().zip(to).all(|(from, to)| from.coerces_to(to));
        }
        target.common(self).as_ref() == Some(target)
    }
}

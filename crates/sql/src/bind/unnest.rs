//! UNNEST of arrays, arrays of rows and maps.

use datafusion::common::{NullHandling, UnnestOptions};
use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::TableFactor;

use super::Binder;
use super::scope::{Field, Frame, Rows, extend};
use crate::Result;
use crate::error::{invalid, unsupported};
use crate::functions::call;
use crate::operators::row_values;
use crate::typed::Typed;
use crate::types::Type;

impl<'a> Binder<'a> {
    /// Repeats each row of `left` for the elements of its collections. `keeps_empty` makes it a LEFT JOIN.
    pub(super) fn unnest(
        &mut self,
        left: Rows,
        factor: &'a TableFactor,
        keeps_empty: bool,
    ) -> Result<Rows> {
        let TableFactor::UNNEST {
            alias,
            array_exprs,
            with_ordinality,
            with_offset: false,
            with_offset_alias: None,
        } = factor
        else {
            return Err(unsupported!("UNNEST WITH OFFSET"));
        };
        let collections = self.in_frame(Frame::Columns(left.fields.clone()), |binder| {
            binder.expressions(array_exprs)
        })?;

        // Each array, and whether the fields of its rows become columns.
        let mut arrays = Vec::new();
        for collection in collections {
            match &collection.ty {
                Type::Array(element) => {
                    arrays.push((matches!(**element, Type::Row(_)), collection))
                }
                Type::Map(..) => arrays.push((true, call("map_entries", [collection])?)),
                other => {
                    return Err(invalid!(
                        "UNNEST needs an array or a map, not a value of type {other}"
                    ));
                }
            }
        }
        let (mut elements, mut inputs) = (Vec::new(), Vec::new());
        let add = |binder: &mut Self, array: Typed, spreads: bool, elements: &mut Vec<_>| {
            let column = binder.new_column("element");
            let element = Field::new(None, column.clone(), array.ty.children()[0].clone());
            elements.push((element, spreads, array.ty));
            array.expr.alias(&column.name)
        };
        for (spreads, array) in arrays {
            inputs.push(add(self, array, spreads, &mut elements));
        }
        let mut plan = extend(left.plan, inputs)?;
        if *with_ordinality {
            let whole = |(element, _, ty): &(Field, bool, Type)| {
                Typed::new(element.value().expr, ty.clone())
            };
            let positions = crate::functions::ordinals(elements.iter().map(whole).collect())?;
            plan = extend(plan, vec![add(self, positions, false, &mut elements)])?;
        }

        let handling =
            if keeps_empty { NullHandling::PreserveAndExpandEmpty } else { NullHandling::Drop };
        let options = UnnestOptions { null_handling: handling, recursions: Vec::new() };
        let columns = elements.iter().map(|(element, ..)| element.column.clone()).collect();
        let plan =
            LogicalPlanBuilder::new(plan).unnest_columns_with_options(columns, options)?.build()?;

        let (mut fields, mut spread): (_, Vec<Expr>) = (Vec::new(), Vec::new());
        for (element, spreads, _) in elements {
            let (Type::Row(row), true) = (&element.ty, spreads) else {
                fields.push(element);
                continue;
            };
            for (field, value) in row.iter().zip(row_values(element.value())?) {
                let column = self.new_column(field.name.as_deref().unwrap_or("field"));
                spread.push(value.expr.alias(&column.name));
                fields.push(Field::new(field.name.clone(), column, value.ty));
            }
        }
        let mut rows = Rows { plan: extend(plan, spread)?, fields }.aliased(alias.as_ref())?;
        rows.fields.splice(0..0, left.fields);
        Ok(rows)
    }
}

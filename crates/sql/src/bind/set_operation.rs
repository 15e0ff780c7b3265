//! UNION, INTERSECT and EXCEPT.

use std::sync::Arc;

use datafusion::common::{Column, JoinType, NullEquality};
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Union};
use datafusion::sql::sqlparser::ast::{SetExpr, SetOperator, SetQuantifier};

use super::Binder;
use super::scope::{Field, Rows, project};
use super::window::{WindowSpec, add_windows};
use crate::Result;
use crate::cast::coerce;
use crate::error::{ensure, unsupported};
use crate::types::Type;

impl<'a> Binder<'a> {
    pub(super) fn set_operation(&mut self, mut body: &'a SetExpr) -> Result<Rows> {
        let mut steps = Vec::new();
        while let SetExpr::SetOperation { left, op, set_quantifier, right } = body {
            let keeps_duplicates = match set_quantifier {
                SetQuantifier::All => true,
                SetQuantifier::Distinct | SetQuantifier::None => false,
                other => return Err(unsupported!("{op} {other}")),
            };
            steps.push(((*op, keeps_duplicates), right));
            body = left;
        }
        steps.reverse();
        let mut rows = self.body(body)?;
        // A run of one operator becomes one node, which keeps long unions shallow.
        for run in steps.chunk_by(|left, right| left.0 == right.0 && left.0.0 == SetOperator::Union)
        {
            let (operator, keeps_duplicates) = run[0].0;
            self.joins.spend(1, "joins")?;
            let mut inputs = vec![rows];
            for (_, input) in run {
                inputs.push(self.body(input)?);
            }
            let types = common_types(&inputs, operator)?;
            rows = match operator {
                SetOperator::Union => self.union(inputs, &types, keeps_duplicates)?,
                SetOperator::Intersect => {
                    self.match_rows(inputs, &types, JoinType::LeftSemi, keeps_duplicates)?
                }
                SetOperator::Except => {
                    self.match_rows(inputs, &types, JoinType::LeftAnti, keeps_duplicates)?
                }
                SetOperator::Minus => return Err(unsupported!("MINUS")),
            };
        }
        Ok(rows)
    }

    /// `rows` as `types`, in the columns of `like` or else in new ones.
    pub(super) fn retyped(
        &mut self,
        rows: Rows,
        types: &[Type],
        like: Option<&[Field]>,
    ) -> Result<Rows> {
        let (mut fields, mut expressions) = (Vec::new(), Vec::new());
        for (index, (field, ty)) in rows.fields.into_iter().zip(types).enumerate() {
            let hint = field.name.as_deref().unwrap_or("column");
            let column =
                like.map_or_else(|| self.new_column(hint), |like| like[index].column.clone());
            expressions.push(coerce(field.value(), ty)?.expr.alias(&column.name));
            fields.push(Field::new(field.name, column, ty.clone()));
        }
        Ok(Rows { plan: project(rows.plan, expressions)?, fields })
    }

    fn union(&mut self, inputs: Vec<Rows>, types: &[Type], keeps_duplicates: bool) -> Result<Rows> {
        let (mut fields, mut plans) = (None, Vec::new());
        for input in inputs {
            let input = self.retyped(input, types, fields.as_deref())?;
            fields.get_or_insert(input.fields);
            plans.push(Arc::new(input.plan));
        }
        let all =
            LogicalPlanBuilder::new(LogicalPlan::Union(Union::try_new_with_loose_types(plans)?));
        let plan = if keeps_duplicates { all } else { all.distinct()? }.build()?;
        Ok(Rows { plan, fields: fields.unwrap_or_default() })
    }

    /// The rows of the first input that have, or lack, a match in the second.
    fn match_rows(
        &mut self,
        mut inputs: Vec<Rows>,
        types: &[Type],
        join: JoinType,
        keeps_duplicates: bool,
    ) -> Result<Rows> {
        let left = self.retyped(inputs.remove(0), types, None)?;
        let right = self.retyped(inputs.remove(0), types, None)?;
        let (left_plan, right_plan) = if keeps_duplicates {
            (self.number_duplicates(left.plan)?, self.number_duplicates(right.plan)?)
        } else {
            (LogicalPlanBuilder::new(left.plan).distinct()?.build()?, right.plan)
        };
        let keys: (Vec<Column>, Vec<Column>) =
            (left_plan.schema().columns(), right_plan.schema().columns());
        let joined = LogicalPlanBuilder::new(left_plan).join_detailed(
            right_plan,
            join,
            keys,
            None,
            NullEquality::NullEqualsNull,
        )?;
        let plan =
            project(joined.build()?, left.fields.iter().map(|field| field.value().expr).collect())?;
        Ok(Rows { plan, fields: left.fields })
    }

    /// With ALL, the nth copy of a row matches only the nth copy on the other side.
    fn number_duplicates(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let columns = plan.schema().columns().into_iter().map(Expr::Column).collect();
        let number =
            WindowSpec::ordered(columns, Vec::new()).call(row_number_udwf().into(), Vec::new());
        add_windows(plan, vec![(number, self.new_column("copy"))])
    }
}

fn common_types(inputs: &[Rows], operator: SetOperator) -> Result<Vec<Type>> {
    let width = inputs[0].fields.len();
    ensure!(
        inputs.iter().all(|input| input.fields.len() == width),
        "the parts of {operator} differ in their number of columns"
    );
    let common = |index: usize| {
        Type::common_of(
            inputs.iter().map(|input| &input.fields[index].ty),
            &format!("column {} of {operator}", index + 1),
        )
    };
    (0..width).map(common).collect()
}

//! WITH queries, which are planned anew wherever they are used, as in Trino.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::BooleanArray;
use arrow::datatypes::{Field as ArrowField, Schema};
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{self, Ident, SetExpr, SetOperator, SetQuantifier};

use super::Binder;
use super::scope::{Frame, Rows, filter};
use crate::error::{ensure, invalid, refuse, unsupported};
use crate::kernel::Kernel;
use crate::limits::MAX_RECURSIVE_STEPS;
use crate::names::{find_name, same_ignoring_case};
use crate::types::Type;
use crate::{Error, Result};

pub(super) struct WithQuery<'a> {
    definition: &'a ast::Cte,
    is_recursive: bool,
    /// How many frames were open where it was declared.
    frames: usize,
    /// While its recursive step is being bound: the rows of the previous step, until they are used.
    previous: Option<Option<Rows>>,
}

impl<'a> Binder<'a> {
    pub(super) fn declare(&mut self, with: Option<&'a ast::With>) -> Result<()> {
        let Some(ast::With { recursive, cte_tables, with_token: _ }) = with else {
            return Ok(());
        };
        let mut names = std::collections::HashSet::new();
        for definition in cte_tables {
            let ast::Cte { alias, from, materialized, query: _, closing_paren_token: _ } =
                definition;
            refuse(&[(from.is_some() || materialized.is_some(), "this form of WITH")])?;
            ensure!(
                names.insert(alias.name.value.to_lowercase()),
                "WITH names {} twice",
                alias.name
            );
            let frames = self.frames.len();
            self.with_queries.push(WithQuery {
                definition,
                is_recursive: *recursive,
                frames,
                previous: None,
            });
        }
        Ok(())
    }

    /// The rows of the WITH query of that name, if there is one.
    pub(super) fn with_query(&mut self, name: &Ident) -> Result<Option<Rows>> {
        let names =
            self.with_queries.iter().map(|query| query.definition.alias.name.value.as_str());
        let Some(&index) = find_name(&name.value, names.zip(0..)).last() else {
            return Ok(None);
        };
        let WithQuery { definition, is_recursive, frames, ref mut previous } =
            self.with_queries[index];
        if let Some(previous) = previous {
            ensure!(previous.is_some(), "the recursive query {name} can refer to itself only once");
            return Ok(previous.take());
        }
        let later = self.with_queries.split_off(index);
        let inner = self.frames.split_off(frames);
        let rows = self.in_frame(Frame::Subquery, |binder| {
            if is_recursive && refers_to_itself(definition) {
                binder.recursive(definition)
            } else {
                binder.query(&definition.query)
            }
        })?;
        self.frames.extend(inner);
        self.with_queries.extend(later);
        rows.aliased(Some(&definition.alias)).map(Some)
    }

    fn recursive(&mut self, definition: &'a ast::Cte) -> Result<Rows> {
        let ast::Query {
            with: None, order_by: None, limit_clause: None, fetch: None, body, ..
        } = &*definition.query
        else {
            return Err(unsupported!("WITH, ORDER BY or LIMIT directly in a recursive query"));
        };
        let SetExpr::SetOperation { op: SetOperator::Union, set_quantifier, left, right } = &**body
        else {
            return Err(invalid!("the recursive query {} must be a UNION", definition.alias.name));
        };
        let first = self.body(left)?.aliased(Some(&definition.alias))?;
        // A step often lengthens a string.
        let widen = |ty: &Type| ty.common(&Type::VARCHAR).unwrap_or_else(|| ty.clone());
        let types: Vec<_> = first.fields.iter().map(|field| widen(&field.ty)).collect();
        let first = self.retyped(first, &types, None)?;

        let name = self.new_column(&definition.alias.name.value).name;
        let stored = |field: &super::scope::Field| {
            ArrowField::new(&field.column.name, field.ty.to_arrow(), true)
        };
        let schema = Schema::new(first.fields.iter().map(stored).collect::<Vec<_>>());
        let source = provider_as_source(Arc::new(CteWorkTable::new(&name, Arc::new(schema))));
        let plan = LogicalPlanBuilder::scan(
            datafusion::common::TableReference::bare(name.as_str()),
            source,
            None,
        )?
        .build()?;
        let mut fields = first.fields.clone();
        fields
            .iter_mut()
            .zip(plan.schema().columns())
            .for_each(|(field, column)| field.column = column);
        let previous = Some(Some(Rows { plan, fields }.aliased(Some(&definition.alias))?));

        self.with_queries.push(WithQuery {
            definition,
            is_recursive: true,
            frames: self.frames.len(),
            previous,
        });
        let step = self.body(right)?;
        self.with_queries.pop();
        ensure!(
            step.fields.len() == types.len()
                && step.fields.iter().zip(&types).all(|(field, ty)| field.ty.coerces_to(ty)),
            "the step of the recursive query {} must return the types of its first part",
            definition.alias.name
        );
        let step = self.retyped(step, &types, Some(&first.fields))?;
        let is_distinct = *set_quantifier != SetQuantifier::All;
        let plan = LogicalPlanBuilder::new(first.plan)
            .to_recursive_query(name, limit_steps(step.plan)?, is_distinct)?
            .build()?;
        Ok(Rows { plan, fields: first.fields })
    }
}

/// Ends a recursion that would go on for ever. Each step makes at least one batch, so those are counted.
fn limit_steps(step: LogicalPlan) -> Result<LogicalPlan> {
    let batches = AtomicUsize::new(0);
    let counter = Kernel::batch("$recursion_limit", Type::Boolean, move |batch| {
        if batches.fetch_add(1, Ordering::Relaxed) >= MAX_RECURSIVE_STEPS {
            return Err(Error::TooLarge(format!(
                "a recursive query has not ended after {MAX_RECURSIVE_STEPS} steps"
            )));
        }
        Ok(Arc::new(BooleanArray::from(vec![true; batch.rows])))
    });
    filter(step, counter.volatile().call(Vec::new())?.expr)
}

fn refers_to_itself(definition: &ast::Cte) -> bool {
    let found = ast::visit_relations(&definition.query, |name| match name.0.as_slice() {
        [ast::ObjectNamePart::Identifier(only)]
            if same_ignoring_case(&only.value, &definition.alias.name.value) =>
        {
            std::ops::ControlFlow::Break(())
        }
        _ => std::ops::ControlFlow::Continue(()),
    });
    found.is_break()
}

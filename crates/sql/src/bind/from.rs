//! Tables, views and subqueries in FROM.

use std::sync::Arc;

use datafusion::common::TableReference;
use datafusion::logical_expr::{LogicalPlanBuilder, TableSource, lit};
use datafusion::sql::sqlparser::ast::{
    Ident, TableFactor, TableSample, TableSampleKind, TableSampleMethod, TableSampleModifier,
    TableSampleQuantity,
};

use super::scope::{Field, Rows, Visibility, filter};
use super::{Binder, Lookup, name_parts};
use crate::cast::{coerce, import};
use crate::error::{invalid, refuse, unsupported};
use crate::functions::call;
use crate::types::Type;
use crate::{Relation, Result};

impl<'a> Binder<'a> {
    /// A relation that uses nothing to its left.
    pub(super) fn relation(&mut self, factor: &'a TableFactor) -> Result<Rows> {
        match factor {
            TableFactor::Table {
                name,
                alias,
                sample,
                args,
                with_hints,
                version,
                with_ordinality,
                partitions,
                json_path,
                index_hints,
            } => {
                refuse(&[
                    (args.is_some() || *with_ordinality, "a table function"),
                    (version.is_some(), "reading a past version of a table"),
                    (!with_hints.is_empty() || !index_hints.is_empty(), "a table hint"),
                    (!partitions.is_empty() || json_path.is_some(), "this form of table name"),
                ])?;
                let rows = self.table(name_parts(name)?)?.aliased(alias.as_ref())?;
                self.sample(rows, sample.as_ref())
            }
            TableFactor::Derived { subquery, alias, sample, lateral: _ } => {
                let rows = self.query(subquery)?.aliased(alias.as_ref())?;
                self.sample(rows, sample.as_ref())
            }
            TableFactor::NestedJoin { table_with_joins, alias } => self
                .nested(|binder| binder.from(std::slice::from_ref(table_with_joins)))?
                .aliased(alias.as_ref()),
            TableFactor::UNNEST { .. } => self.unnest(Self::one_row()?, factor, false),
            TableFactor::MatchRecognize { .. } => Err(unsupported!("MATCH_RECOGNIZE")),
            _ => Err(unsupported!("{} in FROM", crate::error::excerpt(&factor.to_string()))),
        }
    }

    pub(super) fn one_row() -> Result<Rows> {
        Ok(Rows { plan: LogicalPlanBuilder::empty(true).build()?, fields: Vec::new() })
    }

    pub(super) fn table(&mut self, name: Vec<Ident>) -> Result<Rows> {
        if let [only] = &name[..]
            && let Some(rows) = self.with_query(only)?
        {
            return Ok(rows);
        }
        let (name, mut rows) = match self.environment.relations.get(&name) {
            None => return Err(self.wait_for(Lookup::Relation(name))),
            Some(Relation::Table { name, source, hidden }) => {
                (name, self.scan(name, source, hidden)?)
            }
            Some(Relation::View { name, query }) => {
                (name, self.inlined(format!("view {name}"), |binder| binder.query(query))?)
            }
        };
        let relation: Arc<[String]> = name.to_vec().into();
        rows.fields.iter_mut().for_each(|field| field.relation = Arc::clone(&relation));
        Ok(rows)
    }

    fn scan(
        &mut self,
        name: &TableReference,
        source: &Arc<dyn TableSource>,
        hidden: &[String],
    ) -> Result<Rows> {
        let mut scan = LogicalPlanBuilder::scan(name.clone(), Arc::clone(source), None)?;
        if !self.qualifiers.insert(name.table().to_owned()) {
            scan = scan.alias(TableReference::bare(self.new_column(name.table()).name))?;
        }
        let plan = scan.build()?;
        let (mut fields, mut conversions) = (Vec::new(), Vec::new());
        for (mut column, stored) in plan.schema().columns().into_iter().zip(plan.schema().fields())
        {
            let value = import(column.clone().into(), stored.data_type())?;
            if value.expr.try_as_col().is_none() {
                column = self.new_column(stored.name());
                conversions.push(value.expr.alias(&column.name));
            }
            let mut field = Field::new(Some(stored.name().clone()), column, value.ty);
            if hidden.contains(stored.name()) {
                field.visibility = Visibility::Hidden;
            }
            fields.push(field);
        }
        Ok(Rows { plan: super::scope::extend(plan, conversions)?, fields })
    }

    /// SYSTEM picks rows one by one too, which is as fair a sample as one by segments.
    fn sample(&mut self, rows: Rows, sample: Option<&'a TableSampleKind>) -> Result<Rows> {
        let Some(
            TableSampleKind::BeforeTableAlias(sample) | TableSampleKind::AfterTableAlias(sample),
        ) = sample
        else {
            return Ok(rows);
        };
        let TableSample {
            modifier: TableSampleModifier::TableSample,
            name: Some(TableSampleMethod::Bernoulli | TableSampleMethod::System),
            quantity: Some(TableSampleQuantity { value, unit: None, parenthesized: true }),
            seed: None,
            bucket: None,
            offset: None,
        } = &**sample
        else {
            return Err(unsupported!("{sample}"));
        };
        let percentage = coerce(self.expression(value)?, &Type::Double)?
            .inspect(|value| value.present().map(|value| value.double()));
        let percentage =
            percentage.flatten().filter(|percentage| (0.0..=100.0).contains(percentage));
        let percentage = percentage
            .ok_or_else(|| invalid!("TABLESAMPLE needs a percentage from 0 to 100, not {value}"))?;
        let is_picked = call("random", [])?.expr.lt(lit(percentage / 100.0));
        Ok(Rows { plan: filter(rows.plan, is_picked)?, fields: rows.fields })
    }
}

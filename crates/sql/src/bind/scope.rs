//! What a name in an expression refers to.

use std::sync::Arc;

use arrow::datatypes::Field as ArrowField;
use datafusion::common::Column;
use datafusion::logical_expr::{Expr, Filter, LogicalPlan, Projection};
use datafusion::sql::sqlparser::ast::{Ident, TableAlias};
use itertools::Itertools;

use super::Binder;
use crate::error::{ensure, invalid, refuse};
use crate::names::{find_name, same_ignoring_case};
use crate::operators::field;
use crate::typed::Typed;
use crate::types::Type;
use crate::{Error, Result};

/// A column as the user knows it.
#[derive(Clone, Debug)]
pub(super) struct Field {
    /// The parts of its table's name, or its table's alias.
    pub relation: Arc<[String]>,
    pub name: Option<String>,
    pub column: Column,
    pub ty: Type,
    pub visibility: Visibility,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Visibility {
    Visible,
    /// Left out of `*`.
    Hidden,
    /// One side's copy of a USING column, which only a qualified name reaches.
    Qualified,
}

impl Field {
    pub(super) fn new(name: Option<String>, column: Column, ty: Type) -> Self {
        Self { relation: Arc::default(), name, column, ty, visibility: Visibility::Visible }
    }

    pub(super) fn value(&self) -> Typed {
        Typed::new(Expr::Column(self.column.clone()), self.ty.clone())
    }

    /// Whether `qualifier` names this field's table.
    fn is_in(&self, qualifier: &[Ident], same: fn(&str, &str) -> bool) -> bool {
        qualifier.len() <= self.relation.len()
            && qualifier
                .iter()
                .rev()
                .zip(self.relation.iter().rev())
                .all(|(typed, part)| same(&typed.value, part))
    }
}

/// The fields of the table that `qualifier` names.
pub(super) fn fields_in<'a>(fields: &'a [Field], qualifier: &[Ident]) -> Vec<&'a Field> {
    let matching = |same| fields.iter().filter(|field| field.is_in(qualifier, same)).collect_vec();
    let exact = matching(|left, right| left == right);
    if exact.is_empty() { matching(same_ignoring_case) } else { exact }
}

/// The field that `name` refers to, if any, in the table that `qualifier` names, if any.
pub(super) fn find_field<'a>(
    fields: &'a [Field],
    qualifier: &[Ident],
    name: &Ident,
) -> Result<Option<&'a Field>> {
    let candidates = fields_in(fields, qualifier).into_iter();
    let reachable = candidates
        .filter(|field| field.visibility != Visibility::Qualified || !qualifier.is_empty());
    let found =
        find_name(&name.value, reachable.filter_map(|field| Some((field.name.as_deref()?, field))));
    ensure!(
        found.len() < 2,
        "column {name} is ambiguous: it could be {}",
        found
            .iter()
            .map(|field| field
                .relation
                .last()
                .into_iter()
                .chain(&field.name)
                .map(|part| format!("\"{part}\""))
                .join("."))
            .join(" or ")
    );
    Ok(found.first().copied())
}

/// A plan, and its columns as the user knows them.
#[derive(Clone)]
pub(super) struct Rows {
    pub plan: LogicalPlan,
    pub fields: Vec<Field>,
}

impl Rows {
    /// Applies `AS name (columns)`.
    pub(super) fn aliased(mut self, alias: Option<&TableAlias>) -> Result<Self> {
        let Some(TableAlias { name, columns, at, explicit: _ }) = alias else {
            return Ok(self);
        };
        refuse(&[
            (at.is_some(), "AT in a table alias"),
            (columns.iter().any(|column| column.data_type.is_some()), "a type in a table alias"),
        ])?;
        self.fields.retain(|field| field.visibility != Visibility::Qualified);
        let relation: Arc<[String]> = Arc::new([name.value.clone()]);
        self.fields.iter_mut().for_each(|field| field.relation = Arc::clone(&relation));
        if !columns.is_empty() {
            let visible = self
                .fields
                .iter_mut()
                .filter(|field| field.visibility == Visibility::Visible)
                .collect_vec();
            ensure!(
                visible.len() == columns.len(),
                "{name} has {} columns, but its alias names {}",
                visible.len(),
                columns.len()
            );
            visible
                .into_iter()
                .zip(columns)
                .for_each(|(field, column)| field.name = Some(column.name.value.clone()));
        }
        Ok(self)
    }
}

pub(super) fn project(plan: LogicalPlan, expressions: Vec<Expr>) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Projection(Projection::try_new(expressions, Arc::new(plan))?))
}

/// `plan` with more columns.
pub(super) fn extend(plan: LogicalPlan, more: Vec<Expr>) -> Result<LogicalPlan> {
    if more.is_empty() {
        return Ok(plan);
    }
    let all = plan.schema().columns().into_iter().map(Expr::Column).chain(more).collect();
    project(plan, all)
}

pub(super) fn filter(plan: LogicalPlan, predicate: Expr) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Filter(Filter::try_new(predicate, Arc::new(plan))?))
}

pub(super) enum Frame {
    /// The columns of a FROM clause.
    Columns(Vec<Field>),
    /// The parameters of a lambda or function.
    Variables(Vec<(String, Typed)>),
    /// The select list, as ORDER BY sees it.
    Outputs(Vec<(String, Typed)>),
    /// The edge of a subquery: columns beyond it belong to an outer query.
    Subquery,
}

impl Binder<'_> {
    pub(super) fn in_frame<T>(
        &mut self,
        frame: Frame,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.frames.push(frame);
        let bound = bind(self);
        self.frames.pop();
        bound
    }

    /// The column or variable that starts `parts`, with the remaining parts as its fields.
    pub(super) fn resolve(&mut self, parts: &[Ident]) -> Result<Typed> {
        let (mut is_outer, mut has_inner_table) = (false, false);
        let in_aggregate = self.collected.as_ref().is_some_and(|collected| collected.in_aggregate);
        for frame in self.frames.iter().rev() {
            let found = match frame {
                Frame::Subquery => {
                    is_outer = true;
                    None
                }
                Frame::Outputs(_) if is_outer || in_aggregate => None,
                Frame::Outputs(outputs) => {
                    let is_row = |(value, _): &(Typed, usize)| {
                        parts.len() == 1 || matches!(value.ty, Type::Row(_))
                    };
                    variable(outputs, &parts[0])?.filter(is_row)
                }
                Frame::Variables(variables) => {
                    let found = variable(variables, &parts[0])?;
                    refuse(&[(
                        is_outer && found.is_some(),
                        "a subquery that uses a parameter of a lambda or function",
                    )])?;
                    found
                }
                Frame::Columns(fields) => column(fields, parts)?.map(|(field, used)| {
                    let mut value = field.value();
                    if is_outer {
                        let stored = ArrowField::new(&field.column.name, field.ty.to_arrow(), true);
                        value.expr =
                            Expr::OuterReferenceColumn(Arc::new(stored), field.column.clone());
                    }
                    (value, used)
                }),
            };
            if let Some((value, used)) = found {
                // Without a FROM of its own, as in UNNEST, there is no inner table to have the name.
                if is_outer && used == 1 && has_inner_table {
                    self.outer_names.insert(parts[0].value.clone());
                }
                return parts[used..].iter().try_fold(value, |row, name| field(row, &name.value));
            }
            has_inner_table |= matches!(frame, Frame::Columns(fields) if !fields.is_empty());
        }
        Err(self.unknown_column(parts))
    }

    fn unknown_column(&self, parts: &[Ident]) -> Error {
        let scopes = self.frames.iter().filter_map(|frame| match frame {
            Frame::Columns(fields) => Some(fields),
            _ => None,
        });
        let names_table = |length: &usize| {
            scopes.clone().any(|fields| !fields_in(fields, &parts[..*length]).is_empty())
        };
        let name = parts[(1..parts.len()).rev().find(names_table).unwrap_or(0)].value.clone();
        let likeness =
            |known: &str| strsim::jaro_winkler(&known.to_lowercase(), &name.to_lowercase());
        let known =
            scopes.flatten().filter_map(|field| field.name.as_deref()).filter(|_| name.len() < 256);
        let nearest = known
            .map(|known| (likeness(known), known))
            .max_by(|left, right| left.0.total_cmp(&right.0));
        let hint = nearest
            .filter(|(score, _)| *score > 0.85)
            .map(|(_, known)| format!(": did you mean {known}?"));
        let message = format!(
            "column {} cannot be resolved{}",
            parts.iter().join("."),
            hint.unwrap_or_default()
        );
        Error::UnknownColumn { name, message }
    }
}

/// The variable of that name, and the one part that it uses up.
fn variable(variables: &[(String, Typed)], name: &Ident) -> Result<Option<(Typed, usize)>> {
    let found =
        find_name(&name.value, variables.iter().map(|(name, value)| (name.as_str(), value)));
    if !found.iter().all_equal() {
        return Err(invalid!("{name} is ambiguous"));
    }
    Ok(found.first().map(|value| ((*value).clone(), 1)))
}

/// The column that the most leading `parts` name, and how many they are.
fn column<'a>(fields: &'a [Field], parts: &[Ident]) -> Result<Option<(&'a Field, usize)>> {
    for qualifiers in (0..parts.len().min(4)).rev() {
        if let Some(field) = find_field(fields, &parts[..qualifiers], &parts[qualifiers])? {
            return Ok(Some((field, qualifiers + 1)));
        }
    }
    Ok(None)
}

//! Resolves names and types by Trino's rules, and builds DataFusion's plan with every coercion explicit.
//!
//! Each column of a statement has a name of its own in the plan, so a plain column passes through
//! subqueries unchanged. The names that users see are kept beside the plan, in [`scope::Field`]s.

mod call;
mod decorrelate;
mod expression;
mod from;
mod grouping;
mod join;
mod literal;
mod parameter;
mod query;
mod scope;
mod select;
mod set_operation;
mod subquery;
mod unnest;
mod window;
mod with;

use std::collections::{HashMap, HashSet};

use chrono::{DateTime, Utc};
use datafusion::common::{Column, ScalarValue};
use datafusion::sql::sqlparser::ast::{self, Ident, ObjectName};
use indexmap::IndexSet;

use crate::error::{ensure, unsupported};
use crate::limits::{MAX_DEPTH, MAX_JOINS, MAX_SELECTS, MAX_TERMS};
use crate::types::Type;
use crate::{Context, Error, Planned, Relation, Result, SqlFunction};
pub(crate) use grouping::Aggregation;
use scope::Frame;

/// What is known before binding starts.
pub(crate) struct Environment<'a> {
    context: &'a Context,
    now: DateTime<Utc>,
    pub relations: HashMap<Vec<Ident>, Relation>,
    pub functions: HashMap<Vec<Ident>, Option<SqlFunction>>,
    pub values: Option<&'a [ScalarValue]>,
    /// The types that an earlier pass found for the parameters.
    pub parameter_types: Vec<Type>,
}

impl<'a> Environment<'a> {
    pub(crate) fn new(context: &'a Context, now: DateTime<Utc>) -> Self {
        let (relations, functions) = Default::default();
        Self { context, now, relations, functions, values: None, parameter_types: Vec::new() }
    }
}

/// A name that the environment lacks.
pub(crate) enum Lookup {
    Relation(Vec<Ident>),
    Function(Vec<Ident>),
}

pub(crate) struct Binder<'a> {
    environment: &'a Environment<'a>,
    lookup: Option<Lookup>,
    /// What names can refer to, innermost last.
    frames: Vec<Frame>,
    with_queries: Vec<with::WithQuery<'a>>,
    /// Where aggregates and window functions go, if they are allowed here.
    collected: Option<grouping::Collected<'a>>,
    /// The views and functions that are being inlined.
    inlining: Vec<String>,
    qualifiers: HashSet<String>,
    parameter_types: Vec<Type>,
    uses_wildcard: bool,
    reads_clock: bool,
    outer_names: IndexSet<String>,
    columns: usize,
    depth: usize,
    joins: Budget<MAX_JOINS>,
    selects: Budget<MAX_SELECTS>,
    terms: Budget<MAX_TERMS>,
}

impl<'a> Binder<'a> {
    /// The plan and its parameters' types, or the name that must be looked up first.
    pub(crate) fn run(
        environment: &'a Environment<'a>,
        query: &'a ast::Query,
    ) -> (Result<(Planned, Vec<Type>)>, Option<Lookup>) {
        let mut binder = Self {
            environment,
            lookup: None,
            frames: Vec::new(),
            with_queries: Vec::new(),
            collected: None,
            inlining: Vec::new(),
            qualifiers: HashSet::new(),
            parameter_types: Vec::new(),
            uses_wildcard: false,
            reads_clock: false,
            outer_names: IndexSet::new(),
            columns: 0,
            depth: 0,
            joins: Budget(0),
            selects: Budget(0),
            terms: Budget(0),
        };
        (binder.statement(query), binder.lookup)
    }

    fn statement(&mut self, query: &'a ast::Query) -> Result<(Planned, Vec<Type>)> {
        let rows = self.query(query)?;
        let name = |(index, field): (usize, scope::Field)| {
            field.name.unwrap_or_else(|| format!("_col{index}"))
        };
        let types = self.parameter_types(&rows.plan)?;
        let stored = |ty: &Type| {
            if *ty == Type::Unknown { Type::VARCHAR.to_arrow() } else { ty.to_arrow() }
        };
        let planned = Planned {
            plan: rows.plan,
            names: rows.fields.into_iter().enumerate().map(name).collect(),
            uses_wildcard: self.uses_wildcard,
            reads_clock: self.reads_clock,
            outer_names: self.outer_names.drain(..).collect(),
            parameters: types.iter().map(stored).collect(),
        };
        Ok((planned, types))
    }

    /// Stops binding until `lookup` is answered.
    fn wait_for(&mut self, lookup: Lookup) -> Error {
        self.lookup = Some(lookup);
        Error::Invalid("a name has not been looked up".into())
    }

    /// A column name that nothing else in the statement has.
    fn new_column(&mut self, hint: &str) -> Column {
        self.columns += 1;
        Column::from_name(format!("{hint}#{}", self.columns))
    }

    /// Runs `bind` one level deeper.
    #[recursive::recursive]
    fn nested<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH {
            return Err(Error::too_deep());
        }
        self.depth += 1;
        let bound = bind(self);
        self.depth -= 1;
        bound
    }

    /// Runs `bind` on the text of a view or function, which sees nothing of the statement around it.
    fn inlined<T>(&mut self, name: String, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        ensure!(!self.inlining.contains(&name), "{name} is defined in terms of itself");
        self.inlining.push(name);
        let around = (
            std::mem::take(&mut self.frames),
            std::mem::take(&mut self.with_queries),
            self.collected.take(),
        );
        let bound = bind(self);
        (self.frames, self.with_queries, self.collected) = around;
        self.inlining.pop();
        bound
    }
}

/// Counts something that views, WITH queries and functions could multiply without end.
struct Budget<const LIMIT: usize>(usize);

impl<const LIMIT: usize> Budget<LIMIT> {
    fn spend(&mut self, amount: usize, what: &str) -> Result<()> {
        self.0 += amount;
        if self.0 > LIMIT {
            return Err(Error::TooLarge(format!(
                "the statement has more than {LIMIT} {what}, with its views, WITH queries and functions written out"
            )));
        }
        Ok(())
    }
}

fn name_parts(name: &ObjectName) -> Result<Vec<Ident>> {
    let part = |part: &ast::ObjectNamePart| {
        part.as_ident().cloned().ok_or_else(|| unsupported!("the name {name}"))
    };
    name.0.iter().map(part).collect()
}

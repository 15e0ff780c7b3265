//! INSERT, UPDATE, DELETE and MERGE.

use datafusion::sql::sqlparser::ast::{Expr, Query, TableFactor};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::tokens::{Name, Tokens};
use crate::error::{Result, bail};

/// A statement that changes rows.
#[derive(Debug, Clone)]
pub(crate) enum Change {
    Insert(Insert),
    /// UPDATE or DELETE.
    Edit {
        target: Target,
        action: Action,
        filter: Option<Expr>,
    },
    Merge {
        target: Target,
        source: Box<TableFactor>,
        on: Expr,
        clauses: Vec<Clause>,
    },
}

#[derive(Debug, Clone)]
pub(crate) struct Insert {
    pub(crate) target: Target,
    /// Empty for all the visible columns.
    pub(crate) columns: Vec<String>,
    pub(crate) source: Box<Query>,
    pub(crate) on_conflict: Option<OnConflict>,
}

#[derive(Debug, Clone)]
pub(crate) struct OnConflict {
    pub(crate) key: Option<String>,
    /// Empty for DO NOTHING.
    pub(crate) assignments: Vec<Assignment>,
    pub(crate) filter: Option<Expr>,
}

#[derive(Debug, Clone)]
pub(crate) struct Target {
    pub(crate) name: Name,
    pub(crate) alias: Option<String>,
}

/// One WHEN of a MERGE.
#[derive(Debug, Clone)]
pub(crate) struct Clause {
    pub(crate) condition: Option<Expr>,
    pub(crate) action: Action,
}

#[derive(Debug, Clone)]
pub(crate) enum Action {
    Insert { columns: Vec<String>, values: Vec<Expr> },
    Update(Vec<Assignment>),
    Delete,
}

pub(crate) type Assignment = (String, Expr);

impl Change {
    pub(crate) fn target(&self) -> &Target {
        match self {
            Self::Insert(Insert { target, .. })
            | Self::Edit { target, .. }
            | Self::Merge { target, .. } => target,
        }
    }

    /// Every column that it names to be written.
    pub(crate) fn written_columns(&self) -> Vec<&str> {
        match self {
            Self::Insert(insert) => insert.columns.iter().map(String::as_str).collect(),
            Self::Edit { action, .. } => action.columns(),
            Self::Merge { clauses, .. } => {
                clauses.iter().flat_map(|clause| clause.action.columns()).collect()
            }
        }
    }
}

impl Action {
    pub(crate) fn columns(&self) -> Vec<&str> {
        match self {
            Self::Insert { columns, .. } => columns.iter().map(String::as_str).collect(),
            Self::Update(assignments) => {
                assignments.iter().map(|(column, _)| column.as_str()).collect()
            }
            Self::Delete => Vec::new(),
        }
    }

    /// The values of [`Self::columns`], in order.
    pub(crate) fn values(&self) -> Vec<&Expr> {
        match self {
            Self::Insert { values, .. } => values.iter().collect(),
            Self::Update(assignments) => assignments.iter().map(|(_, value)| value).collect(),
            Self::Delete => Vec::new(),
        }
    }
}

impl Tokens<'_> {
    pub(super) fn insert(&mut self) -> Result<Change> {
        self.expect("INTO")?;
        let target = Target { name: self.name()?, alias: self.after("AS", Self::identifier)? };
        let columns =
            if self.is_at_query_in_parentheses() { Vec::new() } else { self.column_list()? };
        if !self.is_at_query() {
            return self.expected("VALUES or a query");
        }
        let source = self.parser.parse_query()?;
        Ok(Change::Insert(Insert {
            target,
            columns,
            source,
            on_conflict: self.after("ON CONFLICT", Self::on_conflict)?,
        }))
    }

    fn on_conflict(&mut self) -> Result<OnConflict> {
        let mut keys = self.column_list()?;
        if keys.len() > 1 {
            bail!(InvalidArgument, "a record has one key, so ON CONFLICT takes one column");
        }
        let (assignments, filter) = match self.one_of(&["DO NOTHING", "DO UPDATE"])? {
            "DO NOTHING" => (Vec::new(), None),
            _ => (self.assignments()?, self.after("WHERE", Self::expr)?),
        };
        Ok(OnConflict { key: keys.pop(), assignments, filter })
    }

    pub(super) fn update(&mut self) -> Result<Change> {
        let target = self.target(&["SET"])?;
        let action = Action::Update(self.assignments()?);
        self.edit(target, action)
    }

    pub(super) fn delete(&mut self) -> Result<Change> {
        self.expect("FROM")?;
        let target = self.target(&["WHERE", "USING", "LIMIT", "ORDER", "RETURNING"])?;
        self.edit(target, Action::Delete)
    }

    fn edit(&mut self, target: Target, action: Action) -> Result<Change> {
        if self.is_at("FROM") || self.is_at("USING") {
            bail!(
                InvalidArgument,
                "UPDATE and DELETE take one table; use a subquery or MERGE to bring in another"
            );
        }
        Ok(Change::Edit { target, action, filter: self.after("WHERE", Self::expr)? })
    }

    pub(super) fn merge(&mut self) -> Result<Change> {
        self.expect("INTO")?;
        let target = self.target(&["USING"])?;
        self.expect("USING")?;
        let source = Box::new(self.parser.parse_table_factor()?);
        self.expect("ON")?;
        let on = self.expr()?;
        let mut clauses = vec![self.clause()?];
        while self.is_at("WHEN") {
            clauses.push(self.clause()?);
        }
        Ok(Change::Merge { target, source, on, clauses })
    }

    fn clause(&mut self) -> Result<Clause> {
        let is_matched = self.one_of(&["WHEN MATCHED", "WHEN NOT MATCHED"])? == "WHEN MATCHED";
        let condition = self.after("AND", Self::expr)?;
        self.expect("THEN")?;
        let action =
            match self.one_of(if is_matched { &["UPDATE", "DELETE"] } else { &["INSERT"] })? {
                "UPDATE" => Action::Update(self.assignments()?),
                "DELETE" => Action::Delete,
                _ => {
                    let columns = self.column_list()?;
                    self.expect("VALUES")?;
                    Action::Insert { columns, values: self.parenthesized(Self::expr)? }
                }
            };
        Ok(Clause { condition, action })
    }

    /// A table name and its alias, which cannot be one of the words that may follow.
    fn target(&mut self, following: &[&str]) -> Result<Target> {
        let name = self.name()?;
        let has_alias =
            self.take("AS") || !(self.is_at_end() || following.iter().any(|word| self.is_at(word)));
        Ok(Target { name, alias: has_alias.then(|| self.identifier()).transpose()? })
    }

    fn column_list(&mut self) -> Result<Vec<String>> {
        if self.is_at_token(&Token::LParen) {
            self.parenthesized(Self::identifier)
        } else {
            Ok(Vec::new())
        }
    }

    fn assignments(&mut self) -> Result<Vec<Assignment>> {
        self.expect("SET")?;
        self.separated(|tokens| {
            let column = tokens.name()?;
            if !column.qualifier().is_empty() {
                bail!(
                    InvalidArgument,
                    "SET takes whole columns by their plain names, not {column}"
                );
            }
            tokens.expect_token(&Token::Eq)?;
            Ok((column.last().to_owned(), tokens.expr()?))
        })
    }
}

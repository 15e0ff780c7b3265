//! Turns each kind of change into a query.
//!
//! An INSERT's query is its source. The others select the number of the branch that applies, the
//! record's digest and generation, and then each branch's values.

use aerospike_arrow::{Operation, Source};
use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CaseWhen, Expr, Ident, Join, JoinConstraint, JoinOperator, ObjectName, Query,
    SetExpr, TableFactor, TableWithJoins, Value,
};
use itertools::Itertools;

use super::parameters::bare_parameter;
use crate::catalog::table::{GENERATION, Table};
use crate::error::{Result, bail, error};
use crate::names::{FullName, quoted};
use crate::resolver::INPUT;
use crate::statement::{Action, Change, Clause, Insert, OnConflict, Target, select};

/// How many columns come before the values in a query that reads the target.
pub(super) const IDENTITY_COLUMNS: usize = 3;

/// What to do when an insert meets a record.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum OnExisting {
    Fail,
    Skip,
    JudgeAgain,
}

#[derive(Debug, Clone)]
pub(super) struct Branch {
    pub(super) operation: Operation,
    /// The table's column for each of the branch's values.
    pub(super) columns: Vec<usize>,
}

#[derive(Debug, Clone)]
pub(crate) struct Lowered {
    pub(super) query: Box<Query>,
    pub(super) branches: Vec<Branch>,
    pub(super) reads_target: bool,
    pub(super) is_merge: bool,
    pub(super) on_existing: OnExisting,
    /// Columns that take a client's values, with the parameter that each comes from, if one.
    pub(super) from_client: Vec<(usize, Option<usize>)>,
}

impl Lowered {
    pub(super) fn new(change: &Change, table: &Table) -> Result<Self> {
        match change {
            Change::Insert(insert) => Self::from_insert(insert, table),
            Change::Edit { target, action, filter } => {
                let from = TableWithJoins { relation: target_factor(target)?, joins: Vec::new() };
                Self::reading_target(target, table, number(0), &[action], from, filter.clone())
            }
            Change::Merge { target, source, on, clauses } => {
                Self::merge(target, table, *source.clone(), on.clone(), clauses)
            }
        }
    }

    /// Inserts a query's rows into the named columns, or with none named into the visible ones.
    pub(crate) fn insert(table: &Table, columns: &[&str], query: Box<Query>) -> Result<Self> {
        Ok(Self {
            query,
            branches: vec![branch(table, Operation::Create, columns)?],
            reads_target: false,
            is_merge: false,
            on_existing: OnExisting::Fail,
            from_client: Vec::new(),
        })
    }

    /// Whether hiding a record from the query could turn its source row into an insert.
    pub(super) fn inserts(&self) -> bool {
        self.branches.iter().any(|branch| branch.operation == Operation::Create)
    }

    /// All the values were sent by a client, which cannot always name the exact type.
    pub(crate) fn with_client_values(mut self) -> Self {
        self.from_client = self
            .branches
            .iter()
            .flat_map(|branch| &branch.columns)
            .map(|&column| (column, None))
            .collect();
        self
    }

    fn from_insert(insert: &Insert, table: &Table) -> Result<Self> {
        let mut lowered = Self::insert(
            table,
            &insert.columns.iter().map(String::as_str).collect_vec(),
            insert.source.clone(),
        )?;
        let columns = lowered.branches[0].columns.clone();
        if let SetExpr::Values(values) = &*insert.source.body {
            let cells = values.rows.iter().flat_map(|row| std::iter::zip(&columns, row.iter()));
            lowered.from_client = cells
                .filter_map(|(&column, cell)| Some((column, Some(bare_parameter(cell)?))))
                .collect();
        }
        let Some(OnConflict { key, assignments, filter }) = &insert.on_conflict else {
            return Ok(lowered);
        };
        if let Some(key) = key
            && !is_key(table, table.resolve_column(key)?)
        {
            bail!(
                InvalidArgument,
                "only keys can conflict, and {key} is not the key of {}",
                table.name
            );
        }
        if assignments.is_empty() {
            return Ok(Self { on_existing: OnExisting::Skip, ..lowered });
        }
        let Some(&key) = columns.iter().find(|&&column| is_key(table, column)) else {
            bail!(
                InvalidArgument,
                "ON CONFLICT DO UPDATE needs the key among the inserted columns"
            );
        };
        let names = columns.iter().map(|&column| table.column(column).name.clone()).collect_vec();
        let mut source = table_factor(&format!(
            "(SELECT 1) AS excluded({})",
            names.iter().map(|name| quoted(name)).join(", ")
        ))?;
        if let TableFactor::Derived { subquery, .. } = &mut source {
            subquery.clone_from(&insert.source);
        }
        let key = &table.column(key).name;
        let on = binary(
            column_of(qualifier(&insert.target), key),
            BinaryOperator::Eq,
            column_of("excluded", key),
        );
        let values = names.iter().map(|name| column_of("excluded", name)).collect();
        let clauses = [
            Clause { condition: filter.clone(), action: Action::Update(assignments.clone()) },
            Clause { condition: None, action: Action::Insert { columns: names, values } },
        ];
        let mut merge = Self::merge(&insert.target, table, source, on, &clauses)?;
        merge.from_client.extend(lowered.from_client);
        Ok(merge)
    }

    fn merge(
        target: &Target,
        table: &Table,
        source: TableFactor,
        on: Expr,
        clauses: &[Clause],
    ) -> Result<Self> {
        let digest = || Box::new(column_of(qualifier(target), &table.column(table.digest).name));
        let cases = clauses.iter().enumerate().map(|(position, Clause { condition, action })| {
            let applies = if matches!(action, Action::Insert { .. }) {
                Expr::IsNull(digest())
            } else {
                Expr::IsNotNull(digest())
            };
            let condition = condition.iter().fold(applies, |applies, condition| {
                binary(applies, BinaryOperator::And, condition.clone())
            });
            CaseWhen { condition, result: number(position) }
        });
        let join = Join {
            relation: target_factor(target)?,
            global: false,
            join_operator: JoinOperator::Left(JoinConstraint::On(on)),
        };
        let actions = clauses.iter().map(|clause| &clause.action).collect_vec();
        let from = TableWithJoins { relation: source, joins: vec![join] };
        let lowered =
            Self::reading_target(target, table, case(cases.collect()), &actions, from, None)?;
        Ok(Self { is_merge: true, on_existing: OnExisting::JudgeAgain, ..lowered })
    }

    fn reading_target(
        target: &Target,
        table: &Table,
        selector: Expr,
        actions: &[&Action],
        from: TableWithJoins,
        filter: Option<Expr>,
    ) -> Result<Self> {
        let record_column = |name| column_of(qualifier(target), name);
        let mut items = vec![
            selector.clone(),
            record_column(&table.column(table.digest).name),
            record_column(GENERATION),
        ];
        let (mut branches, mut from_client) = (Vec::new(), Vec::new());
        for (position, action) in actions.iter().enumerate() {
            let operation = match action {
                Action::Insert { .. } => Operation::Create,
                Action::Update(_) => Operation::Update,
                Action::Delete => Operation::Delete,
            };
            let (branch, values) = (branch(table, operation, &action.columns())?, action.values());
            check_count(&table.name, branch.columns.len(), values.len())?;
            for (&column, value) in std::iter::zip(&branch.columns, values) {
                from_client
                    .extend(bare_parameter(value).map(|parameter| (column, Some(parameter))));
                // A value is worked out only for its own branch's rows, since it could fail on others.
                let cannot_fail = matches!(selector, Expr::Value(_))
                    || matches!(
                        value,
                        Expr::Value(_) | Expr::Identifier(_) | Expr::CompoundIdentifier(_)
                    );
                let applies = binary(selector.clone(), BinaryOperator::Eq, number(position));
                items.push(if cannot_fail {
                    value.clone()
                } else {
                    case(vec![CaseWhen { condition: applies, result: value.clone() }])
                });
            }
            branches.push(branch);
        }
        let query = select(items, Some(from), filter)?;
        Ok(Self {
            query,
            branches,
            reads_target: true,
            is_merge: false,
            on_existing: OnExisting::Fail,
            from_client,
        })
    }
}

fn branch(table: &Table, operation: Operation, typed: &[&str]) -> Result<Branch> {
    let columns: Vec<_> = match (operation, typed) {
        (Operation::Create, []) => table.visible().collect(),
        _ => typed.iter().map(|name| table.resolve_column(name)).try_collect()?,
    };
    for &position in &columns {
        let column = table.column(position);
        match column.source {
            _ if operation == Operation::Update && is_key(table, position) => {
                bail!(
                    InvalidArgument,
                    "{} is the record's key, which cannot change; insert a new row and delete this one",
                    column.name
                )
            }
            Source::Bin { .. } | Source::Key | Source::Ttl => {}
            _ => bail!(
                InvalidArgument,
                "{} is kept by Aerospike and cannot be written; leave it out, or rename it with AS",
                column.name
            ),
        }
    }
    let destination = |position: &&usize| match &table.column(**position).source {
        _ if is_key(table, **position) => None,
        Source::Bin { name, .. } => Some(name.as_str()),
        _ => Some(""),
    };
    if let Some(&twice) = columns.iter().duplicates_by(destination).next() {
        bail!(
            InvalidArgument,
            "column {} would be written twice; name it once",
            table.column(twice).name
        );
    }
    Ok(Branch { operation, columns })
}

pub(crate) fn check_count(table: &FullName, columns: usize, values: usize) -> Result<()> {
    if columns != values {
        return Err(error!(
            InvalidArgument,
            "each row has {values} values for {columns} columns of {table}; list the columns to fill"
        ));
    }
    Ok(())
}

pub(super) fn is_key(table: &Table, column: usize) -> bool {
    column == table.key || Some(column) == table.primary_key
}

/// Selects the rows that came with the statement, or these expressions over them.
pub(crate) fn input_query(items: Vec<Expr>) -> Result<Box<Query>> {
    let mut relation = table_factor("input")?;
    if let TableFactor::Table { name, .. } = &mut relation {
        *name = ObjectName::from(vec![Ident::with_quote('"', INPUT)]);
    }
    select(items, Some(TableWithJoins { relation, joins: Vec::new() }), None)
}

fn table_factor(sql: &str) -> Result<TableFactor> {
    Ok(aeroflight_sql::parser(sql)?.parse_table_factor()?)
}

fn target_factor(target: &Target) -> Result<TableFactor> {
    let alias = target.alias.as_deref().map(|alias| format!(" AS {}", quoted(alias)));
    table_factor(
        &(target.name.0.iter().map(|part| quoted(part)).join(".")
            + alias.as_deref().unwrap_or_default()),
    )
}

fn qualifier(target: &Target) -> &str {
    target.alias.as_deref().unwrap_or(target.name.last())
}

fn column_of(table: &str, column: &str) -> Expr {
    Expr::CompoundIdentifier(vec![Ident::with_quote('"', table), Ident::with_quote('"', column)])
}

fn number(value: usize) -> Expr {
    Expr::value(Value::Number(value.to_string(), false))
}

fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) }
}

fn case(conditions: Vec<CaseWhen>) -> Expr {
    Expr::Case {
        case_token: AttachedToken::empty(),
        end_token: AttachedToken::empty(),
        operand: None,
        conditions,
        else_result: None,
    }
}

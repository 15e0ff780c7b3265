//! The statements that the gateway takes. Anything else is refused here.

mod change;
mod definition;
mod tokens;

use datafusion::sql::sqlparser::ast::{Expr, Query, SelectItem, SetExpr, TableWithJoins};
use datafusion::sql::sqlparser::tokenizer::Token;

pub(crate) use self::change::{Action, Change, Clause, Insert, OnConflict, Target};
pub(crate) use self::definition::{
    Alteration, ColumnElement, CreateTable, Definition, IfExists, IndexTarget, ObjectKind,
    Properties,
};
pub(crate) use self::tokens::Name;
use self::tokens::Tokens;
use crate::error::{Result, bail, error};
use crate::session::Password;

#[derive(Debug)]
pub(crate) enum Statement {
    Query(Box<Query>),
    Explain { analyze: bool, statement: Box<Statement> },
    Show(Show),
    Control(Control),
    Execute { prepared: Prepared, arguments: Vec<Expr> },
    Analyze(Name),
    Kill { query_id: String },
    Change(Box<Change>),
    Definition(Definition),
}

#[derive(Debug)]
pub(crate) enum Prepared {
    Named(String),
    Immediate(String),
}

#[derive(Debug)]
pub(crate) struct Show {
    pub(crate) subject: Subject,
    pub(crate) like: Option<Like>,
}

#[derive(Debug)]
pub(crate) enum Subject {
    Catalogs,
    Schemas(Option<Name>),
    Tables(Option<Name>),
    Columns(Name),
    Functions(Option<Name>),
    CreateRelation(Name),
    CreateFunction(Name),
    Stats(Name),
    Session,
    Input(String),
    Output(String),
}

#[derive(Debug)]
pub(crate) struct Like {
    pub(crate) pattern: String,
    pub(crate) escape: Option<String>,
}

/// A statement that changes only the session.
#[derive(Debug)]
pub(crate) enum Control {
    Use(Name),
    /// An empty value resets the property.
    Set {
        property: String,
        value: Password,
    },
    Prepare {
        name: String,
        sql: String,
    },
    Deallocate(String),
    StartTransaction,
    EndTransaction,
}

impl Statement {
    pub(crate) fn parse(sql: &str) -> Result<Self> {
        let mut tokens = Tokens::new(sql)?;
        let statement = tokens.statement()?;
        tokens.end()?;
        Ok(statement)
    }

    /// Whether it names a prepared statement, which could be itself.
    pub(crate) fn names_prepared(&self) -> bool {
        matches!(
            self,
            Self::Execute { .. }
                | Self::Show(Show { subject: Subject::Input(_) | Subject::Output(_), .. })
        )
    }

    /// The query of a CREATE TABLE AS.
    pub(crate) fn source_query(&self) -> Option<&Query> {
        match self {
            Self::Definition(Definition::CreateTable(create)) => create.query.as_deref(),
            _ => None,
        }
    }

    pub(crate) fn parse_expr(sql: &str) -> Result<Expr> {
        let mut tokens = Tokens::new(sql)?;
        let expr = tokens.expr()?;
        tokens.end()?;
        Ok(expr)
    }
}

/// Builds `SELECT items FROM from WHERE filter`.
pub(crate) fn select(
    items: Vec<Expr>,
    from: Option<TableWithJoins>,
    filter: Option<Expr>,
) -> Result<Box<Query>> {
    let mut query = aeroflight_sql::parser("SELECT 1")?.parse_query()?;
    if let SetExpr::Select(select) = &mut *query.body {
        select.projection = items.into_iter().map(SelectItem::UnnamedExpr).collect();
        select.from = from.into_iter().collect();
        select.selection = filter;
    }
    Ok(query)
}

impl Tokens<'_> {
    fn statement(&mut self) -> Result<Statement> {
        if self.is_at_query() {
            return Ok(Statement::Query(self.parser.parse_query()?));
        }
        let first = self.next_word();
        Ok(match first.as_deref().unwrap_or_default() {
            "EXPLAIN" => self.explain()?,
            "SHOW" => Statement::Show(self.show()?),
            "DESCRIBE" | "DESC" => Statement::Show(Show { subject: self.describe()?, like: None }),
            "USE" => Statement::Control(Control::Use(self.name()?)),
            "SET" => Statement::Control(self.set_session()?),
            "RESET" => Statement::Control(Control::Set {
                property: self.property()?,
                value: Default::default(),
            }),
            "PREPARE" => {
                let name = self.identifier()?;
                self.expect("FROM")?;
                Statement::Control(Control::Prepare { name, sql: self.rest() })
            }
            "DEALLOCATE" => {
                self.take("PREPARE");
                Statement::Control(Control::Deallocate(self.identifier()?))
            }
            "EXECUTE" => self.execute()?,
            "START" | "BEGIN" => Statement::Control(self.start_transaction()?),
            "COMMIT" | "ROLLBACK" => {
                self.take("WORK");
                Statement::Control(Control::EndTransaction)
            }
            "ANALYZE" => Statement::Analyze(self.name()?),
            "CALL" => self.call()?,
            "INSERT" => Statement::Change(Box::new(self.insert()?)),
            "UPDATE" => Statement::Change(Box::new(self.update()?)),
            "DELETE" => Statement::Change(Box::new(self.delete()?)),
            "MERGE" => Statement::Change(Box::new(self.merge()?)),
            "CREATE" => Statement::Definition(self.create()?),
            "ALTER" => Statement::Definition(self.alter()?),
            "DROP" => Statement::Definition(self.drop_object()?),
            "COMMENT" => Statement::Definition(self.comment_on()?),
            "TRUNCATE" => {
                self.take("TABLE");
                Statement::Definition(Definition::Truncate(self.name()?))
            }
            _ => bail!(
                InvalidArgument,
                "{}. A statement begins with SELECT, WITH, VALUES, TABLE, SHOW, DESCRIBE, EXPLAIN, ANALYZE, USE, SET SESSION, \
                 RESET SESSION, PREPARE, EXECUTE, DEALLOCATE, INSERT, UPDATE, DELETE, MERGE, TRUNCATE, CREATE, ALTER, DROP, \
                 COMMENT, CALL, START TRANSACTION, COMMIT or ROLLBACK",
                first.map_or("No statement was found".to_owned(), |word| format!(
                    "{word} is not supported"
                ))
            ),
        })
    }

    fn explain(&mut self) -> Result<Statement> {
        let analyze = self.take("ANALYZE");
        if self.is_at("EXPLAIN")
            || (self.is_at_token(&Token::LParen) && !self.is_at_query_in_parentheses())
        {
            bail!(
                InvalidArgument,
                "EXPLAIN takes no options; write EXPLAIN or EXPLAIN ANALYZE before the statement"
            );
        }
        Ok(Statement::Explain { analyze, statement: Box::new(self.statement()?) })
    }

    fn show(&mut self) -> Result<Show> {
        let subject = match self.one_of(&[
            "CATALOGS",
            "SCHEMAS",
            "TABLES",
            "COLUMNS",
            "FUNCTIONS",
            "CREATE",
            "STATS",
            "SESSION",
        ])? {
            "CATALOGS" => Subject::Catalogs,
            "SCHEMAS" => Subject::Schemas(self.container()?),
            "TABLES" => Subject::Tables(self.container()?),
            "FUNCTIONS" => Subject::Functions(self.container()?),
            "COLUMNS" => {
                self.one_of(&["FROM", "IN"])?;
                Subject::Columns(self.name()?)
            }
            "CREATE" => match self.one_of(&["TABLE", "VIEW", "FUNCTION"])? {
                "FUNCTION" => Subject::CreateFunction(self.name()?),
                _ => Subject::CreateRelation(self.name()?),
            },
            "STATS" => {
                self.expect("FOR")?;
                Subject::Stats(self.name()?)
            }
            _ => Subject::Session,
        };
        let pattern = self.after("LIKE", Self::string)?;
        let like = pattern.map(|pattern| {
            Ok::<_, crate::Error>(Like { pattern, escape: self.after("ESCAPE", Self::string)? })
        });
        Ok(Show { subject, like: like.transpose()? })
    }

    fn container(&mut self) -> Result<Option<Name>> {
        (self.take("FROM") || self.take("IN")).then(|| self.name()).transpose()
    }

    fn describe(&mut self) -> Result<Subject> {
        let name = self.name()?;
        let is = |word: &str| {
            matches!(&name.0[..], [only] if only.eq_ignore_ascii_case(word)) && !self.is_at_end()
        };
        Ok(match (is("INPUT"), is("OUTPUT")) {
            (true, _) => Subject::Input(self.identifier()?),
            (_, true) => Subject::Output(self.identifier()?),
            _ => Subject::Columns(name),
        })
    }

    /// Trino puts the catalog before a connector's property. Ours hold for every catalog.
    fn property(&mut self) -> Result<String> {
        self.expect("SESSION")?;
        Ok(self.name()?.last().to_owned())
    }

    fn set_session(&mut self) -> Result<Control> {
        let property = self.property()?;
        // The value may be a password, so no message repeats it.
        let value = self
            .take_token(&Token::Eq)
            .then(|| self.plain_value().ok())
            .flatten()
            .filter(|_| self.is_at_end());
        let value = value
            .ok_or_else(|| error!(InvalidArgument, "write SET SESSION {property} = 'value'"))?;
        Ok(Control::Set { property, value: Password(value) })
    }

    fn execute(&mut self) -> Result<Statement> {
        let prepared = match self.take("IMMEDIATE") {
            true => Prepared::Immediate(self.string()?),
            false => Prepared::Named(self.identifier()?),
        };
        let arguments = self.after("USING", |tokens| tokens.separated(Self::expr))?;
        Ok(Statement::Execute { prepared, arguments: arguments.unwrap_or_default() })
    }

    fn start_transaction(&mut self) -> Result<Control> {
        self.take("TRANSACTION");
        while !self.is_at_end() {
            if self.take("ISOLATION LEVEL") {
                if !self.take("READ UNCOMMITTED") && !self.take("READ COMMITTED") {
                    bail!(
                        InvalidArgument,
                        "Aerospike has no snapshots, so the strongest isolation level is READ COMMITTED"
                    );
                }
            } else {
                self.expect("READ")?;
                self.one_of(&["ONLY", "WRITE"])?;
            }
            self.take_token(&Token::Comma);
        }
        Ok(Control::StartTransaction)
    }

    fn call(&mut self) -> Result<Statement> {
        let name = self.name()?;
        if !name.0.join(".").eq_ignore_ascii_case("system.runtime.kill_query") {
            bail!(
                InvalidArgument,
                "there is no procedure {name}; the only one is system.runtime.kill_query"
            );
        }
        let mut position = 0;
        let arguments = self.parenthesized(|tokens| {
            position += 1;
            let is_id = if tokens.take("QUERY_ID") {
                true
            } else {
                !tokens.take("MESSAGE") && position == 1
            };
            tokens.take_token(&Token::RArrow);
            Ok((is_id, tokens.string()?))
        })?;
        match arguments.into_iter().find(|(is_id, _)| *is_id) {
            Some((_, query_id)) => Ok(Statement::Kill { query_id }),
            None => {
                bail!(InvalidArgument, "kill_query needs a query_id from system.runtime.queries")
            }
        }
    }
}

//! Turns a parsed query into a logical plan, asking the caller for the tables and functions that it names.

use std::sync::Arc;

use arrow::datatypes::DataType;
use async_trait::async_trait;
use chrono::Utc;
use datafusion::common::{ScalarValue, TableReference};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, TableSource};
use datafusion::sql::sqlparser::ast::{self, Ident};

use crate::bind::{Binder, Environment, Lookup};
use crate::{BoxError, Error, Result};

/// Finds what a query names. Names come as typed: [`find_name`](crate::find_name) has the rule for matching them.
#[async_trait]
pub trait Resolver: Send + Sync {
    /// The table or view of a name with one to three parts.
    async fn relation(&self, name: &[Ident]) -> Result<Relation, BoxError>;

    /// The stored function of that name. Never asked about a built-in one.
    async fn function(&self, name: &[Ident]) -> Result<Option<SqlFunction>, BoxError>;
}

/// Something to select from.
#[derive(Clone)]
pub enum Relation {
    /// A table.
    Table {
        /// Its full name, in its true spelling.
        name: TableReference,
        /// Its columns, in their true spelling.
        source: Arc<dyn TableSource>,
        /// The columns that can be selected, but are left out of `*`.
        hidden: Vec<String>,
    },
    /// A view.
    View {
        /// Its full name, in its true spelling.
        name: TableReference,
        /// Its query, with every table name made absolute by [`qualify`](crate::qualify).
        query: Box<ast::Query>,
    },
}

impl std::fmt::Debug for Relation {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (Self::Table { name, .. } | Self::View { name, .. }) = self;
        out.debug_tuple("Relation").field(name).finish()
    }
}

/// A function defined in SQL, which is inlined where it is called.
#[derive(Clone, Debug)]
pub struct SqlFunction {
    /// Its name, for messages.
    pub name: String,
    /// The name and type of each parameter.
    pub parameters: Vec<(String, DataType)>,
    /// The type of its result.
    pub returns: DataType,
    /// What follows RETURN.
    pub body: ast::Expr,
}

/// Who runs a query, and with what.
#[derive(Clone, Debug, Default)]
pub struct Context {
    /// The value of `current_user`.
    pub user: Option<String>,
    /// The value of `current_catalog`.
    pub catalog: Option<String>,
    /// The value of `current_schema`.
    pub schema: Option<String>,
    /// The values of `$1`, `$2` and so on. Without them, the plan can be described but not run.
    pub parameters: Option<Vec<ScalarValue>>,
}

/// A planned query.
#[derive(Clone, Debug)]
pub struct Planned {
    /// The plan, neither analysed nor optimised. Its output names are not for users.
    pub plan: LogicalPlan,
    /// The name of each result column. Names may repeat.
    pub names: Vec<String>,
    /// Whether a `*` was expanded anywhere in the query.
    pub uses_wildcard: bool,
    /// Whether the plan holds the time at which it was made, as for `now()`.
    pub reads_clock: bool,
    /// The unqualified names, as typed, that a subquery took from a query around it. If an inner
    /// table turns out to have such a column after all, the query means something else.
    pub outer_names: Vec<String>,
    pub(crate) parameters: Vec<DataType>,
}

impl Planned {
    /// The type of each parameter, from `$1` on; varchar where the query does not tell.
    pub fn parameter_types(&self) -> Vec<DataType> {
        self.parameters.clone()
    }
}

/// Plans `query`. `state` must come from [`configure`](crate::configure).
pub async fn plan(
    state: &SessionState,
    query: ast::Query,
    resolver: &dyn Resolver,
    context: &Context,
) -> Result<Planned> {
    let now = state.execution_props().query_execution_start_time.unwrap_or_else(Utc::now);
    let mut environment = Environment::new(context, now);
    // A value sent as text takes the type that its place calls for, which a pass without values finds.
    if let Some(values) = context.parameters.as_deref().filter(|values| !values.is_empty()) {
        match bind(&query, resolver, &mut environment).await {
            Err(error @ Error::Resolver(_)) => return Err(error),
            described => {
                environment.parameter_types = described.map(|(_, types)| types).unwrap_or_default()
            }
        }
        environment.values = Some(values);
    } else {
        environment.values = context.parameters.as_deref();
    }
    Ok(bind(&query, resolver, &mut environment).await?.0)
}

/// Binding does no I/O: it stops at the first name that it does not know, and starts again once it does.
async fn bind(
    query: &ast::Query,
    resolver: &dyn Resolver,
    environment: &mut Environment<'_>,
) -> Result<(Planned, Vec<crate::types::Type>)> {
    loop {
        let (outcome, lookup) = Binder::run(environment, query);
        match lookup {
            Some(Lookup::Relation(name)) => {
                let relation = resolver.relation(&name).await.map_err(Error::Resolver)?;
                environment.relations.insert(name, relation);
            }
            Some(Lookup::Function(name)) => {
                let function = resolver.function(&name).await.map_err(Error::Resolver)?;
                environment.functions.insert(name, function);
            }
            None => return outcome,
        }
    }
}

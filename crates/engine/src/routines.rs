//! Finds SQL functions, and prepares them and views for the planner.

use std::ops::ControlFlow;
use std::sync::Arc;

use aeroflight_sql::SqlFunction;
use datafusion::sql::sqlparser::ast::{
    Expr, Ident, ObjectName, ObjectNamePart, Query, SelectItem, SetExpr, visit_expressions_mut,
};

use crate::Right;
use crate::catalog::connection::Freshness;
use crate::catalog::objects::{Function, View};
use crate::error::{Result, bail};
use crate::names;
use crate::run::{Place, Run, unless_absent};
use crate::statement::{Name, Statement, select};

impl Run {
    pub(crate) async fn view_query(&self, view: &View, catalog: &str) -> Result<Box<Query>> {
        let Statement::Query(mut query) = Statement::parse(&view.query)? else {
            bail!(InvalidArgument, "a view must be a query");
        };
        self.qualify(
            &mut query,
            view.default_catalog.as_deref().unwrap_or(catalog),
            &view.default_schema,
        )
        .await?;
        Ok(query)
    }

    pub(crate) async fn planner_function(
        &self,
        place: &Place,
        function: &Function,
    ) -> Result<SqlFunction> {
        let mut query = select(vec![Statement::parse_expr(&function.body)?], None, None)?;
        self.qualify(&mut query, place.catalog.name(), &place.schema.name).await?;
        let body = match *query.body {
            SetExpr::Select(mut select) => select.projection.pop(),
            _ => None,
        };
        let Some(SelectItem::UnnamedExpr(body)) = body else {
            bail!(Internal, "a function's body was lost")
        };
        Ok(SqlFunction {
            name: place.name(&function.function_name).to_string(),
            parameters: function
                .parameters
                .iter()
                .map(|(name, sql_type)| (name.clone(), sql_type.0.clone()))
                .collect(),
            returns: function.returns.0.clone(),
            body,
        })
    }

    /// Completes the names of tables and of the schema's functions, so that they mean the same in every session.
    async fn qualify(&self, query: &mut Query, catalog: &str, schema: &str) -> Result<()> {
        aeroflight_sql::qualify(query, catalog, schema);
        let open = self.catalog(Some(catalog))?.open(&self.session).await?;
        let Some(found) = open.find_schema(schema).await? else {
            return Ok(());
        };
        let directory = open.store.directory(&found.namespace, Freshness::Recent).await?;
        let is_own = |typed: &str| {
            directory.functions().any(|each| {
                each.schema_name == schema && names::same_ignoring_case(&each.function_name, typed)
            })
        };
        let ControlFlow::<std::convert::Infallible>::Continue(()) =
            visit_expressions_mut(query, |expr| {
                if let Expr::Function(call) = expr
                    && let [ObjectNamePart::Identifier(name)] = &call.name.0[..]
                    && is_own(&name.value)
                {
                    call.name = ObjectName::from(
                        [catalog, schema, &name.value]
                            .map(|part| Ident::with_quote('"', part))
                            .to_vec(),
                    );
                }
                ControlFlow::Continue(())
            });
        Ok(())
    }

    /// The SQL functions of a schema that the user may call.
    pub(crate) async fn functions(&self, place: &Place) -> Result<Vec<Arc<Function>>> {
        let directory =
            place.catalog.store.directory(&place.schema.namespace, Freshness::Current).await?;
        let in_schema =
            directory.functions().filter(|function| function.schema_name == place.schema.name);
        Ok(in_schema
            .filter(|function| {
                self.require(Right::Read, &place.name(&function.function_name)).is_ok()
            })
            .cloned()
            .collect())
    }

    /// Finds a SQL function. A plain name means the session schema's, or else the catalog's only one.
    pub(crate) async fn function(&self, name: &Name) -> Result<Option<(Place, Arc<Function>)>> {
        let within = async |place: Place| -> Result<_> {
            let function =
                names::resolve(name.last(), self.functions(&place).await?, |function| {
                    &function.function_name
                })?;
            Ok(function.map(|function| (place, function)))
        };
        if !name.qualifier().is_empty() {
            let Some(place) = unless_absent(true, self.place(name.qualifier()).await)? else {
                return Ok(None);
            };
            self.require(Right::Read, &place.name(name.last()))?;
            return within(place).await;
        }
        let catalog = self.catalog(None)?.open(&self.session).await?;
        let mut found = Vec::new();
        for schema in catalog.schemas(Freshness::Recent).await? {
            let is_current = self.session.schema.as_ref() == Some(&schema.name);
            match within(Place { catalog: catalog.clone(), schema }).await? {
                Some(function) if is_current => return Ok(Some(function)),
                other => found.extend(other),
            }
        }
        if found.len() > 1 {
            bail!(InvalidArgument, "several schemas have a function {name}; write schema.{name}");
        }
        Ok(found.pop())
    }
}

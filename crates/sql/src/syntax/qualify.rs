//! Makes the table names of a query absolute.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Ident, ObjectName, ObjectNamePart, Query, VisitMut, VisitorMut, With,
};

use crate::names::same_ignoring_case;

/// Completes each table name with `catalog` and `schema`, so that a stored view means the same in
/// every session. The names of WITH queries are left alone.
pub fn qualify(query: &mut Query, catalog: &str, schema: &str) {
    let mut qualifier =
        Qualifier { prefix: [catalog, schema], names: Vec::new(), held: Vec::new() };
    let ControlFlow::Continue(()) = query.visit(&mut qualifier);
}

struct Qualifier<'a> {
    prefix: [&'a str; 2],
    /// The WITH queries in scope.
    names: Vec<String>,
    /// For each open query, its WITH clause, which is taken out so that it is not visited twice.
    held: Vec<Option<With>>,
}

impl VisitorMut for Qualifier<'_> {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        let mut with = query.with.take();
        if let Some(With { recursive, cte_tables, .. }) = &mut with {
            for cte in cte_tables {
                if !*recursive {
                    cte.query.visit(self)?;
                }
                self.names.push(cte.alias.name.value.clone());
                if *recursive {
                    cte.query.visit(self)?;
                }
            }
        }
        self.held.push(with);
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        query.with = self.held.pop().flatten();
        let declared = query.with.as_ref().map_or(0, |with| with.cte_tables.len());
        self.names.truncate(self.names.len() - declared);
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, name: &mut ObjectName) -> ControlFlow<Infallible> {
        let is_with_query = matches!(name.0.as_slice(), [ObjectNamePart::Identifier(only)]
            if self.names.iter().any(|name| same_ignoring_case(name, &only.value)));
        if !is_with_query {
            let missing = self.prefix.iter().take(3_usize.saturating_sub(name.0.len()));
            let parts =
                missing.map(|part| ObjectNamePart::Identifier(Ident::with_quote('"', *part)));
            name.0.splice(0..0, parts);
        }
        ControlFlow::Continue(())
    }
}

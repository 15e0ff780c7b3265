//! Statements that change the session or the gateway, and no data.

use std::sync::Arc;

use crate::catalog::INFORMATION_SCHEMA;
use crate::catalog::connection::Freshness;
use crate::error::{Result, bail};
use crate::run::Run;
use crate::running::Record;
use crate::statement::{Control, Name, Statement};
use crate::{Right, Session};

impl Run {
    /// The session after the statement.
    pub(crate) async fn control(&self, control: &Control) -> Result<Session> {
        let mut session = Session::clone(&self.session);
        match control {
            Control::Use(name) => return self.using(&name.0).await,
            Control::Set { property, value } => {
                return self.with_property(property, &value.0).await;
            }
            Control::Prepare { name, sql } => {
                if Statement::parse(sql)?.names_prepared() {
                    bail!(
                        InvalidArgument,
                        "EXECUTE, DESCRIBE INPUT and DESCRIBE OUTPUT cannot be prepared"
                    );
                }
                session.prepare(name, sql.clone())?;
            }
            Control::Deallocate(name) => {
                session.prepared(name)?;
                session.prepared.remove(&name.to_lowercase());
            }
            Control::StartTransaction if session.in_transaction => {
                bail!(FailedPrecondition, "a transaction is already open; COMMIT or ROLLBACK first")
            }
            Control::StartTransaction => session.in_transaction = true,
            Control::EndTransaction if !session.in_transaction => {
                bail!(
                    FailedPrecondition,
                    "no transaction is open; outside one, every statement takes effect at once"
                )
            }
            Control::EndTransaction => session.in_transaction = false,
        }
        Ok(session)
    }

    pub(crate) async fn with_property(&self, name: &str, value: &str) -> Result<Session> {
        let mut session = Session::clone(&self.session);
        session.set(name, value)?;
        if name.eq_ignore_ascii_case("catalog") && !value.is_empty() {
            session.catalog = Some(self.catalog(Some(value))?.name().to_owned());
        } else if name.eq_ignore_ascii_case("schema") && !value.is_empty() {
            return self.using(&[value.to_owned()]).await;
        }
        Ok(session)
    }

    async fn using(&self, schema: &[String]) -> Result<Session> {
        let (catalog, schema) = match self.is_information_schema(schema) {
            true => (
                self.catalog(self.qualifier(schema)?.0)?.name().to_owned(),
                INFORMATION_SCHEMA.to_owned(),
            ),
            false => self
                .place(schema)
                .await
                .map(|place| (place.catalog.name().to_owned(), place.schema.name))?,
        };
        Ok(Session {
            catalog: Some(catalog),
            schema: Some(schema),
            ..Session::clone(&self.session)
        })
    }

    /// Reads a whole set to refresh its statistics and inferred columns, and counts its records.
    pub(crate) async fn analyze(&self, name: &Name) -> Result<u64> {
        let (place, table) = self.table(name, Right::Read).await?;
        let size = place.catalog.connection.size(&table.set, Freshness::Current).await?;
        place.catalog.settings.check_scan_size(&table.name, size.records)?;
        let rate = self.rate_limit(&place.catalog, 1).await?;
        Ok(place.catalog.connection.analyze(&table.set, rate).await?.records)
    }

    /// Stops a query's parts that run in this gateway, and counts them.
    pub(crate) fn kill(&self, query_id: &str) -> Result<u64> {
        let mut parts = self.visible_queries();
        parts.retain(|record| record.query_id == query_id && record.end.get().is_none());
        if parts.is_empty() {
            bail!(
                NotFound,
                "no query {query_id} of yours is running in this gateway; system.runtime.queries lists those that are"
            );
        }
        parts.iter().for_each(|record| record.kill());
        Ok(parts.len() as u64)
    }

    pub(crate) fn visible_queries(&self) -> Vec<Arc<Record>> {
        let mut records = self.engine.running.records();
        let is_admin = self.engine.settings.access.is_admin(self.user());
        records.retain(|record| is_admin || record.user.as_deref() == self.user());
        records
    }
}

//! The plan of a query that was described, kept for when it is submitted.
//!
//! ADBC and JDBC prepare every query just before they run it. The plan is optimised while the
//! description goes to the client, and used only if planning afresh would give the same.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use chrono::{DateTime, Utc};
use datafusion::sql::sqlparser::ast::Query;
use tokio_util::task::AbortOnDropHandle;

use crate::Session;
use crate::error::Result;
use crate::part::Pins;
use crate::query::Bound;
use crate::ready_plans::ReadyPlans;
use crate::resolver::Reading;
use crate::run::Run;

/// By session and SQL.
pub(super) type Drafts = ReadyPlans<(Session, Arc<str>), Draft>;

#[derive(Debug)]
pub(super) struct Draft {
    started: DateTime<Utc>,
    planning: AbortOnDropHandle<Result<Planned>>,
}

/// A query that is planned as far as its ticket needs.
#[derive(Debug)]
pub(super) struct Planned {
    pub(super) schema: SchemaRef,
    pub(super) pins: Pins,
    pub(super) bound: Bound,
}

impl Planned {
    fn new(bound: Bound) -> Result<Self> {
        Ok(Self { schema: bound.wire_schema(), pins: Pins::new(&bound.resolved.pins())?, bound })
    }

    fn optimized(mut self) -> Result<Self> {
        self.bound.optimize()?;
        Ok(self)
    }
}

impl Run {
    pub(super) async fn plan(&self, query: &Query) -> Result<Planned> {
        Planned::new(self.bind(query, Reading::default()).await?)?.optimized()
    }

    /// Keeps a described query's plan if it can serve a later run, and gives the result's schema.
    pub(super) fn keep_draft(&self, bound: Bound) -> Result<SchemaRef> {
        if !bound.parameter_types.is_empty() || bound.reads_clock || bound.resolved.has_unpinned {
            return Ok(bound.wire_schema());
        }
        let planned = Planned::new(bound)?;
        let (schema, bytes) = (Arc::clone(&planned.schema), self.sql.len() + planned.pins.size());
        let planning = AbortOnDropHandle::new(tokio::spawn(async move { planned.optimized() }));
        self.engine.drafts.keep(self.draft_key(), bytes, Draft { started: self.started, planning });
        Ok(schema)
    }

    /// The draft for this run, if it still holds. Planning afresh reports whatever went wrong.
    pub(super) async fn take_draft(&self) -> Option<Planned> {
        let Draft { started, planning } = self.engine.drafts.take(&self.draft_key())?;
        // A scan counts TTLs from the second in which it was bound.
        if started.timestamp() != self.started.timestamp() {
            return None;
        }
        let planned = planning.await.ok()?.ok()?;
        planned.bound.resolved.is_current(self).await.then_some(planned)
    }

    fn draft_key(&self) -> (Session, Arc<str>) {
        (self.session.without_prepared(), Arc::clone(&self.sql))
    }
}

//! The engine's life, and the three steps of a statement: describe, submit and read.

pub(crate) mod dispatch;
mod draft;
mod ready;

use std::sync::{Arc, Weak};
use std::time::Duration;

use aeroflight_lake::Lake;
use aerospike_arrow::RateLimit;
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, SessionState, SessionStateBuilder};
use datafusion::physical_plan::operator_statistics::StatisticsRegistry;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::future::join_all;
use futures::{FutureExt, TryStreamExt};
use itertools::Itertools;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use self::draft::Drafts;
use self::ready::Ready;
use crate::catalog::Catalog;
use crate::catalog::cached::Cache;
use crate::catalog::connection::Freshness;
use crate::error::{Error, Result, bail, error};
use crate::memory::{QueryMemory, max_threads};
use crate::part::Part;
use crate::ready_plans::ReadyPlans;
use crate::resolver::RATE_LIMIT_LIFETIME;
use crate::run::Run;
use crate::running::Registry;
use crate::table::unnest_estimate::UnnestEstimate;
use crate::{EngineSettings, Session, wire};

const UPKEEP_INTERVAL: Duration = Duration::from_secs(10);

/// A join's smaller side becomes key look-ups or index queries if it has at most this many values.
const MAX_JOIN_LOOK_UPS: usize = 20_000;

/// A cheap handle to the gateway's SQL engine.
#[derive(Debug, Clone)]
pub struct Engine {
    pub(crate) shared: Arc<Shared>,
}

#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) settings: EngineSettings,
    pub(crate) catalogs: Vec<Catalog>,
    pub(crate) lake: Lake,
    /// Cloned for each statement.
    pub(crate) state: SessionState,
    pub(crate) running: Arc<Registry>,
    /// By query and catalog.
    pub(crate) rate_limits: Cache<(String, String), RateLimit>,
    drafts: Drafts,
    /// By query.
    ready_plans: ReadyPlans<String, Ready>,
}

/// What a statement would return and take, found without running it.
#[derive(Debug, Clone)]
pub struct Description {
    /// No fields, for an update.
    pub schema: SchemaRef,
    pub parameters: SchemaRef,
    /// It changes data, definitions or the session, and gives a count in place of rows.
    pub is_update: bool,
}

/// What came of a submitted statement.
#[derive(Debug)]
pub enum Outcome {
    /// Planned, and waiting to be read.
    Query(Query),
    /// Done, with the number of rows that it changed.
    Rows(u64),
    /// Done. This is the session to keep.
    Session(Session),
}

#[derive(Debug, Clone)]
pub struct Query {
    pub schema: SchemaRef,
    /// The order of the rows may matter, so there is only one part.
    pub ordered: bool,
    /// It reads only by key, or no table at all.
    pub is_light: bool,
    /// Each is all that [`Engine::read`] needs, on any replica. One can hold a password.
    pub parts: Vec<Vec<u8>>,
}

impl Engine {
    /// Loads the definitions and connects. It fails if no cluster answers, but not if some do.
    pub async fn start(settings: EngineSettings) -> Result<Self> {
        if let Some(name) =
            settings.catalogs.iter().map(|catalog| catalog.name.to_lowercase()).duplicates().next()
        {
            bail!(InvalidArgument, "two catalogs are named {name}; rename one of their files");
        }
        let lake = Lake::new(&settings.external_locations, settings.s3.clone())?;
        let share = |cap: &mut usize| *cap = (*cap / settings.replicas.max(1)).max(1);
        let catalogs = settings.catalogs.iter().cloned().map(|mut catalog| {
            share(&mut catalog.cluster.max_scans_per_node);
            share(&mut catalog.cluster.max_writes_per_node);
            Catalog::new(catalog)
        });
        let catalogs: Vec<_> = catalogs.try_collect()?;

        let gateway = Session::default();
        let outcomes = join_all(catalogs.iter().map(|catalog| catalog.open(&gateway))).await;
        let is_any_up = outcomes.iter().any(Result::is_ok);
        for (catalog, outcome) in std::iter::zip(&catalogs, outcomes) {
            match outcome {
                Err(cause) if !is_any_up && catalog.settings.must_connect => return Err(cause),
                Err(cause) => {
                    tracing::warn!(%cause, "a cluster is down; its catalog will work once it answers")
                }
                Ok(_) => {}
            }
        }
        let shared = Arc::new(Shared {
            state: session_state(&settings)?,
            running: Registry::new(settings.statement_timeout),
            rate_limits: Cache::default(),
            drafts: Drafts::default(),
            ready_plans: ReadyPlans::default(),
            catalogs,
            lake,
            settings,
        });
        tokio::spawn(keep_up(Arc::downgrade(&shared)));
        Ok(Self { shared })
    }

    /// Whether some cluster can be reached.
    pub fn is_ready(&self) -> bool {
        let mut connections = self.shared.catalogs.iter().filter_map(Catalog::connection);
        connections.any(|connection| connection.cluster.client().is_connected())
    }

    /// Sets a session property, and checks that a catalog or schema exists. An empty value resets it.
    pub async fn set_option(&self, session: &mut Session, name: &str, value: &str) -> Result<()> {
        *session = Run::new(&self.shared, session, "").with_property(name, value).await?;
        Ok(())
    }

    /// Has no side effects.
    pub async fn describe(&self, session: &Session, sql: &str) -> Result<Description> {
        let run = Run::new(&self.shared, session, sql);
        let tracker = self.shared.running.track(&run);
        let description = tracker.supervise(run.describe()).await?;
        tracker.dismiss();
        Ok(description)
    }

    /// Plans a query, or carries out any other statement: a write once for each row of `parameters`.
    pub async fn submit(
        &self,
        session: &Session,
        sql: &str,
        parameters: Option<&RecordBatch>,
    ) -> Result<Outcome> {
        let run = Run::new(&self.shared, session, sql);
        let tracker = self.shared.running.track(&run);
        let parameters =
            parameters.filter(|batch| batch.num_columns() > 0 || batch.num_rows() > 1).cloned();
        let outcome = tracker.supervise_writes(run.submit(parameters).boxed()).await?;
        match outcome {
            Outcome::Query(_) => tracker.dismiss(),
            Outcome::Session(_) | Outcome::Rows(_) => tracker.succeed(),
        }
        Ok(outcome)
    }

    /// Runs one of a query's parts, until the stream is dropped. Only a look-up of a few keys starts
    /// before the stream is polled.
    pub async fn read(&self, user: Option<&str>, part: &[u8]) -> Result<SendableRecordBatchStream> {
        let (part, parameters) = Part::decode(part)?;
        if part.session.user.as_deref() != user {
            bail!(PermissionDenied, "the ticket belongs to another user");
        }
        let run = Run {
            id: part.query_id.clone(),
            started: part.started,
            ..Run::new(&self.shared, &part.session, &part.sql)
        };
        let tracker = self.shared.running.track(&run);
        let (schema, mut batches) = tracker.supervise(run.read(part, parameters).boxed()).await?;
        let wire_schema = Arc::clone(&schema);
        let (sender, mut receiver) = mpsc::channel(1);
        let produce = async move {
            let send_all = async {
                while let Some(batch) = batches.try_next().await? {
                    tracker.add_rows(batch.num_rows() as u64);
                    for slice in wire::bounded(wire::conform(&batch, &wire_schema)?) {
                        sender
                            .send(slice)
                            .await
                            .map_err(|_| error!(Cancelled, "the client went away"))?;
                    }
                }
                Ok(())
            };
            tracker.supervise(send_all).await?;
            tracker.succeed();
            Ok::<_, Error>(())
        };
        let supervised = async_stream::try_stream! {
            // On a task of its own, a query can be killed or time out while its client is not reading.
            let producer = AbortOnDropHandle::new(tokio::spawn(produce));
            while let Some(batch) = receiver.recv().await {
                yield batch;
            }
            producer.await.map_err(Error::from)??;
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, supervised)))
    }
}

fn session_state(settings: &EngineSettings) -> Result<SessionState> {
    let spill_mode = settings
        .spill_dir
        .clone()
        .map_or(DiskManagerMode::OsTmpDirectory, |dir| DiskManagerMode::Directories(vec![dir]));
    let runtime = RuntimeEnvBuilder::new()
        .with_memory_pool(Arc::new(QueryMemory::new(settings.memory_limit)))
        .with_disk_manager_builder(DiskManagerBuilder::default().with_mode(spill_mode))
        .build_arc()?;
    let mut state = aeroflight_sql::configure(SessionStateBuilder::new())
        .with_runtime_env(runtime)
        .with_statistics_registry(StatisticsRegistry::with_providers(vec![Arc::new(
            UnnestEstimate,
        )]))
        .build();
    let options = state.config_mut().options_mut();
    options.execution.use_row_number_estimates_to_optimize_partitioning = true;
    options.optimizer.hash_join_inlist_pushdown_max_distinct_values = MAX_JOIN_LOOK_UPS;
    options.optimizer.hash_join_inlist_pushdown_max_size = MAX_JOIN_LOOK_UPS * 256;
    // The pool keeps a share for each sort's merge, so a small sort need not book one.
    options.execution.sort_spill_reservation_bytes = 0;
    options.execution.target_partitions =
        options.execution.target_partitions.min(max_threads(settings.memory_limit));
    Ok(state)
}

/// Reconnects, frees expired state and empties retired sets, for as long as the engine lives.
async fn keep_up(engine: Weak<Shared>) {
    loop {
        tokio::time::sleep(UPKEEP_INTERVAL).await;
        let Some(engine) = engine.upgrade() else {
            return;
        };
        engine.rate_limits.sweep(RATE_LIMIT_LIFETIME);
        engine.drafts.sweep();
        engine.ready_plans.sweep();
        for catalog in &engine.catalogs {
            catalog.sweep();
            let collect = async {
                let open = catalog.open(&Session::default()).await?;
                if engine.settings.allow_writes {
                    for namespace in open.connection.namespaces(Freshness::Recent).await?.iter() {
                        open.collect_garbage(&namespace.name).await?;
                    }
                }
                Ok::<_, Error>(())
            };
            if let Err(cause) = collect.boxed().await {
                tracing::warn!(%cause, "the catalog's upkeep failed, and will be tried again");
            }
        }
    }
}

//! A query running on a node: watched while it is silent, checked when it ends, stopped if it is dropped.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Plan;
use super::query::Query;
use crate::cluster::connection::Connection;
use crate::cluster::gate::Pass;
use crate::cluster::info::Pairs;
use crate::cluster::node::Node;
use crate::wire::code;
use crate::{Error, IndexInfo, Result};

/// A server thread sends nothing until it has a megabyte, so silence alone is no failure.
const SILENCE_BEFORE_ASKING: Duration = Duration::from_secs(2);
/// An abort can overtake the request that starts its job.
const SECOND_ABORT_AFTER: Duration = Duration::from_millis(250);

pub(super) struct Job {
    node: Arc<Node>,
    id: u64,
    /// Present for as long as the server may be running the job.
    connection: Option<Connection>,
    /// The rate limit's, if there is one, and then the node's.
    pub(super) passes: Vec<Pass>,
    pub(super) admitted: Instant,
}

impl Job {
    /// Waits for a place on the node, and connects.
    pub(super) async fn admit(node: &Arc<Node>, plan: &Plan) -> Result<Self> {
        let mut passes = Vec::new();
        if let Some(rate) = &plan.rate {
            passes.push(rate.turn(node.name()).await);
        }
        passes.push(node.gates.scans.enter().await);
        Ok(Self {
            connection: Some(node.connection().await?),
            node: Arc::clone(node),
            id: rand::random_range(1..1 << 63),
            passes,
            admitted: Instant::now(),
        })
    }

    pub(super) async fn start(&mut self, query: &Query<'_>) -> Result<()> {
        let request = query.encode(&self.node, self.id);
        let patience = self.node.config().socket_timeout;
        self.connection()?.send(&request, patience).await
    }

    /// Waits for the next frame for as long as the node says that the job is running.
    pub(super) async fn await_frame(&mut self) -> Result<()> {
        let silence = SILENCE_BEFORE_ASKING.min(self.node.config().socket_timeout);
        let mut is_running = true;
        while !self.connection()?.await_frame(silence).await? {
            if !is_running {
                return Err(self.connection()?.silent());
            }
            let report = self.node.info(&[&self.show_command()]).await?.concat();
            let status = Pairs::list(&report).find_map(|job| job.text("status"));
            is_running = status.is_some_and(|status| status.starts_with("active"));
        }
        Ok(())
    }

    pub(super) fn frame(&self) -> &[u8] {
        self.connection.as_ref().map_or(&[], Connection::frame)
    }

    /// Notes that the server has sent its last message, and gives the failure that it reports.
    pub(super) fn end(&mut self, result: u8, plan: &Plan) -> Result<()> {
        let connection = self.connection.take();
        match result {
            code::OK => {
                connection.into_iter().for_each(|idle| self.node.release(idle));
                Ok(())
            }
            code::FORBIDDEN => Err(Error::Exhausted(format!(
                "cannot read {}: node {} is at its query-threads-limit (Aerospike error 22)",
                plan.set,
                self.node.name()
            ))),
            _ => Err(self.node.refusal(result, format_args!("cannot read {}", plan.set))),
        }
    }

    /// Stops the job if it is running, and asks about the two ways in which it can end well yet short.
    pub(super) async fn close(&mut self, plan: &Plan, index: Option<&IndexInfo>) -> Result<()> {
        let mut commands = vec![self.show_command()];
        commands.extend(index.map(|_| self.node.list_indexes_command(&plan.set.namespace)));
        commands.extend(self.connection.as_ref().map(|_| abort_command(self.id)));
        let commands: Vec<&str> = commands.iter().map(String::as_str).collect();
        let answers = self.node.info(&commands).await?;
        self.connection = None;

        let failed = Pairs::list(&answers[0]).map(|job| job.get::<u64>("recs-failed"));
        match (failed.sum::<u64>(), index) {
            (failed @ 1.., _) => Err(Error::Corrupt(format!(
                "node {} could not read {failed} records of {} from its storage; see its log",
                self.node.name(),
                plan.set
            ))),
            (_, Some(index)) if !index.is_ready_in(&answers[1]) => Err(Error::Conflict(format!(
                "the index {} was dropped or rebuilt while it was being read; run the query again",
                index.name
            ))),
            _ => Ok(()),
        }
    }

    /// Gives up the job's places, charging its records to the rate limit.
    pub(super) fn leave(mut self, plan: &Plan, records: u64) {
        if let Some(rate) = &plan.rate {
            rate.end_turn(self.passes.remove(0), self.admitted.elapsed(), records);
        }
    }

    fn connection(&mut self) -> Result<&mut Connection> {
        let connection = self.connection.as_mut();
        connection.ok_or_else(|| Error::Internal("a job was used after its end".to_owned()))
    }

    fn show_command(&self) -> String {
        format!("query-show:id={}", self.id)
    }
}

fn abort_command(id: u64) -> String {
    format!("query-abort:id={id}")
}

impl Drop for Job {
    /// The server notices a closed socket only when it next sends, which may be minutes away.
    fn drop(&mut self) {
        let (Some(_), Ok(runtime)) = (&self.connection, tokio::runtime::Handle::try_current())
        else {
            return;
        };
        let (node, command) = (Arc::clone(&self.node), abort_command(self.id));
        let passes = std::mem::take(&mut self.passes);
        runtime.spawn(async move {
            let answer = node.info(&[&command]).await;
            drop(passes);
            if !answer.is_ok_and(|answer| answer[0].eq_ignore_ascii_case("ok")) {
                tokio::time::sleep(SECOND_ABORT_AFTER).await;
                if let Err(error) = node.info(&[&command]).await {
                    tracing::debug!(%error, "cannot abort a job");
                }
            }
        });
    }
}

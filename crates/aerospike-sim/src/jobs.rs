//! The queries that a node is running or has just finished, and the threads that they take.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;

use crate::code::{self, Code, require};

const REMEMBERED: usize = 100;

#[derive(Debug, Default)]
pub(crate) struct Job {
    pub(crate) id: u64,
    /// Short queries can be neither listed nor aborted.
    pub(crate) is_short: bool,
    pub(crate) threads: usize,
    /// The part of its `query-show` entry that never changes.
    pub(crate) description: String,
    pub(crate) succeeded: AtomicU64,
    pub(crate) aborted: AtomicBool,
}

impl Job {
    pub(crate) fn is_aborted(&self) -> bool {
        self.aborted.load(Ordering::Relaxed)
    }

    fn describe(&self, threads: usize, status: &str) -> String {
        let Job { id, description, .. } = self;
        let succeeded = self.succeeded.load(Ordering::Relaxed);
        format!(
            "trid={id}:{description}:active-threads={threads}:status={status}:recs-succeeded={succeeded}:recs-failed=0:job-type=basic"
        )
    }
}

#[derive(Debug, Default)]
pub(crate) struct Jobs(Mutex<Lists>);

#[derive(Debug, Default)]
struct Lists {
    active: Vec<Arc<Job>>,
    /// Each with how it ended.
    finished: VecDeque<(Arc<Job>, &'static str)>,
}

impl Lists {
    fn long(&self) -> impl Iterator<Item = &Arc<Job>> {
        self.active.iter().filter(|job| !job.is_short)
    }
}

impl Jobs {
    /// There is no queue: at the thread limit a query is refused.
    pub(crate) fn start(&self, job: Job, thread_limit: usize) -> Result<Arc<Job>, Code> {
        let mut lists = self.0.lock();
        let in_use: usize = lists.active.iter().map(|job| job.threads).sum();
        require(in_use < thread_limit, code::FORBIDDEN)?;
        let is_repeat = lists
            .long()
            .chain(lists.finished.iter().map(|done| &done.0))
            .any(|other| other.id == job.id);
        require(job.is_short || !is_repeat, code::PARAMETER)?;
        let job = Arc::new(Job { threads: job.threads.min(thread_limit - in_use), ..job });
        lists.active.push(Arc::clone(&job));
        Ok(job)
    }

    pub(crate) fn finish(&self, job: &Arc<Job>, outcome: &'static str) {
        let mut lists = self.0.lock();
        lists.active.retain(|other| !Arc::ptr_eq(other, job));
        if !job.is_short {
            lists.finished.push_front((Arc::clone(job), outcome));
            lists.finished.truncate(REMEMBERED);
        }
    }

    pub(crate) fn active(&self) -> usize {
        self.0.lock().active.len()
    }

    /// Returns whether such a job was running.
    pub(crate) fn abort(&self, id: u64) -> bool {
        self.0
            .lock()
            .long()
            .find(|job| job.id == id)
            .inspect(|job| job.aborted.store(true, Ordering::Relaxed))
            .is_some()
    }

    pub(crate) fn abort_all(&self) {
        for job in &self.0.lock().active {
            job.aborted.store(true, Ordering::Relaxed);
        }
    }

    /// The answer to `query-show`, for one job or all.
    pub(crate) fn show(&self, id: Option<u64>) -> String {
        let lists = self.0.lock();
        let active = lists.long().map(|job| (job, job.threads, "active(ok)".to_owned()));
        let finished =
            lists.finished.iter().map(|(job, outcome)| (job, 0, format!("done({outcome})")));
        let entries = active.chain(finished).filter(|(job, ..)| id.is_none_or(|id| job.id == id));
        entries
            .map(|(job, threads, status)| job.describe(threads, &status))
            .collect::<Vec<_>>()
            .join(";")
    }
}

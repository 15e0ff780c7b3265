//! Thread pools that keep slow work from delaying quick work.
//!
//! Tokio runs tasks in turn, so a look-up on a runtime full of scans would wait for each of them at
//! every step. Separate runtimes leave the sharing to the operating system, which favours threads
//! that have been asleep. Sockets, logins and health checks stay on the caller's runtime.

use std::io;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio_util::task::AbortOnDropHandle;

use super::error::Result;

/// Planning recurses once for each level of an expression. Unused stack costs no memory.
const STACK_BYTES: usize = 64 << 20;

#[derive(Debug)]
pub(crate) struct Lanes {
    /// Planning, listings, and queries that scan nothing.
    pub(crate) quick: Lane,
    /// Scans and writes.
    pub(super) heavy: Lane,
}

impl Lanes {
    pub(crate) fn start() -> io::Result<Self> {
        Ok(Self { quick: Lane::start("quick")?, heavy: Lane::start("heavy")? })
    }

    pub(super) fn choose(&self, is_light: bool) -> &Lane {
        if is_light { &self.quick } else { &self.heavy }
    }
}

#[derive(Debug)]
pub(crate) struct Lane {
    handle: Handle,
    runtime: Option<Runtime>,
}

impl Lane {
    pub(crate) fn start(name: &str) -> io::Result<Self> {
        let mut builder = Builder::new_multi_thread();
        let runtime =
            builder.thread_name(name).thread_stack_size(STACK_BYTES).enable_all().build()?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }

    /// Starts work that stops when its handle is dropped, as it is when a client goes away.
    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> AbortOnDropHandle<T> {
        AbortOnDropHandle::new(self.handle.spawn(Box::pin(work)))
    }

    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.spawn(work).await?
    }
}

impl Drop for Lane {
    /// A plain drop blocks, which tokio forbids inside another runtime.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

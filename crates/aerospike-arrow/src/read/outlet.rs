//! Where records go, and how long a reader may keep a node waiting.

use std::time::{Duration, Instant};

use tokio::sync::mpsc;

use super::Sink;
use crate::cluster::gate::Pass;
use crate::{Error, Result};

/// How long a request waits for its reader while other requests wait for its place.
const CONTENDED_PATIENCE: Duration = Duration::from_millis(250);
/// How long it waits otherwise. Well under the 10 seconds after which the server hangs up.
const PATIENCE: Duration = Duration::from_secs(2);
/// How long it may keep a place that is wanted.
const TURN: Duration = Duration::from_secs(5);

/// Makes sinks, and passes their items to the reader.
pub(super) struct Outlet<S: Sink> {
    new_sink: Box<dyn Fn() -> Result<S> + Send + Sync>,
    sender: mpsc::Sender<S::Item>,
}

impl<S: Sink> Outlet<S> {
    pub(super) fn new(
        new_sink: impl Fn() -> Result<S> + Send + Sync + 'static,
    ) -> (Self, mpsc::Receiver<S::Item>) {
        let (sender, receiver) = mpsc::channel(2);
        let new_sink = Box::new(new_sink);
        (Self { new_sink, sender }, receiver)
    }

    pub(super) fn new_sink(&self) -> Result<S> {
        (self.new_sink)()
    }

    /// Waits until the reader has room, so that no request starts for a reader that is not reading.
    pub(super) async fn await_demand(&self) -> Result<()> {
        self.reserve().await.map(drop)
    }

    /// Delivers what the sink holds, however long that takes. The caller must hold nothing of a node's.
    pub(super) async fn flush(&self, sink: &mut S) -> Result<()> {
        if !sink.is_empty() {
            self.reserve().await?.send(sink.take()?);
        }
        Ok(())
    }

    /// Delivers what the sink holds in the midst of a request. False if the request must give way instead.
    pub(super) async fn offer(
        &self,
        sink: &mut S,
        passes: &[Pass],
        since: Instant,
    ) -> Result<bool> {
        let is_wanted = || passes.iter().any(Pass::is_wanted);
        if since.elapsed() > TURN && is_wanted() {
            return Ok(false);
        }
        let start = Instant::now();
        let mut room = std::pin::pin!(self.reserve());
        loop {
            match tokio::time::timeout(CONTENDED_PATIENCE, &mut room).await {
                Ok(room) => {
                    room?.send(sink.take()?);
                    return Ok(true);
                }
                Err(_) if is_wanted() || start.elapsed() >= PATIENCE => return Ok(false),
                Err(_) => {}
            }
        }
    }

    async fn reserve(&self) -> Result<mpsc::Permit<'_, S::Item>> {
        let room = self.sender.reserve().await;
        room.map_err(|_| Error::Internal("the reader has gone".to_owned()))
    }
}

//! The signals that stop the gateway.

use std::io;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use tokio::signal;

/// One item for each request to stop. From this call on, such a request does not kill the process.
#[cfg(unix)]
pub(super) fn stop_requests() -> io::Result<BoxStream<'static, ()>> {
    use signal::unix::SignalKind;
    let requests = |kind| {
        let mut signal = signal::unix::signal(kind)?;
        io::Result::Ok(stream::poll_fn(move |context| signal.poll_recv(context)))
    };
    Ok(stream::select(requests(SignalKind::terminate())?, requests(SignalKind::interrupt())?)
        .boxed())
}

#[cfg(windows)]
pub(super) fn stop_requests() -> io::Result<BoxStream<'static, ()>> {
    let mut signal = signal::windows::ctrl_c()?;
    Ok(stream::poll_fn(move |context| signal.poll_recv(context)).boxed())
}

//! Accepts connections, and gives each an identity.

use std::io;
use std::time::Duration;

use futures::Stream;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpStream};

use super::connection::Connection;
use crate::flight::Peer;

/// The kernel answers these probes. HTTP/2 pings would cut off a client that is merely paused.
const PROBE_AFTER: Duration = Duration::from_secs(30);
const PROBE_INTERVAL: Duration = Duration::from_secs(5);
/// A failure to accept usually means no descriptors, which trying again at once does not mend.
const ACCEPT_PAUSE: Duration = Duration::from_millis(200);

pub(super) fn connections(listener: TcpListener) -> impl Stream<Item = io::Result<Connection>> {
    async_stream::stream! {
        loop {
            match listener.accept().await {
                Ok((socket, address)) => {
                    yield tune(&socket).map(|()| Connection::new(socket, Peer::new(address.ip())));
                }
                Err(cause) => {
                    tracing::warn!(%cause, "cannot accept a connection");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }
}

fn tune(socket: &TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let probes = TcpKeepalive::new().with_time(PROBE_AFTER).with_interval(PROBE_INTERVAL);
    SockRef::from(socket).set_tcp_keepalive(&probes)
}

//! One client's connection: reads requests in turn and sends their replies.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use rustls::{ServerConnection, StreamOwned};

use crate::cluster::Cluster;
use crate::code::{self, Code, require};
use crate::node::Node;
use crate::security::{self, Access, Session};
use crate::wire::{self, frame};
use crate::{command, info};

trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

pub(crate) struct Connection<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) node: &'a Node,
    pub(crate) session: Option<Session>,
    /// The client's certificate under mutual TLS.
    pub(crate) certificate: Option<Vec<u8>>,
    /// How much more of the current reply to send before closing the connection.
    pub(crate) cut_after: Option<usize>,
    socket: &'a TcpStream,
    stream: Box<dyn Stream + 'a>,
}

impl<'a> Connection<'a> {
    pub(crate) fn open(
        cluster: &'a Cluster,
        node: &'a Node,
        socket: &'a TcpStream,
        is_tls: bool,
    ) -> io::Result<Self> {
        cluster.activity.lock().connections += 1;
        socket.set_nodelay(true)?;
        let mut certificate = None;
        let stream: Box<dyn Stream> = match cluster.tls.clone().filter(|_| is_tls) {
            None => Box::new(socket),
            Some(config) => {
                let mut tls = StreamOwned::new(
                    ServerConnection::new(config).map_err(io::Error::other)?,
                    socket,
                );
                tls.conn.complete_io(&mut tls.sock)?;
                certificate =
                    tls.conn.peer_certificates().and_then(<[_]>::first).map(|leaf| leaf.to_vec());
                Box::new(tls)
            }
        };
        Ok(Connection {
            cluster,
            node,
            session: None,
            certificate,
            cut_after: None,
            socket,
            stream,
        })
    }

    pub(crate) fn serve(mut self) -> io::Result<()> {
        loop {
            let (kind, body) = wire::read_frame(&mut self.stream)?;
            self.node.proceed()?;
            self.cut_after = None;
            match kind {
                frame::INFO => {
                    let reply = info::respond(&self, &String::from_utf8_lossy(&body));
                    self.send(frame::INFO, reply.as_bytes())?;
                }
                frame::SECURITY => {
                    let reply = security::respond(&mut self, &body);
                    self.send(frame::SECURITY, &reply)?;
                }
                frame::MESSAGE => command::serve(&mut self, &body)?,
                _ => return Err(io::ErrorKind::InvalidData.into()),
            }
        }
    }

    pub(crate) fn send(&mut self, kind: u8, body: &[u8]) -> io::Result<()> {
        self.node.proceed()?;
        let frame = wire::framed(kind, body);
        let allowed = self.cut_after.map_or(frame.len(), |allowed| allowed.min(frame.len()));
        self.stream.write_all(&frame[..allowed])?;
        self.stream.flush()?;
        self.cut_after = self.cut_after.map(|remaining| remaining - allowed);
        if allowed < frame.len() { Err(io::ErrorKind::ConnectionAborted.into()) } else { Ok(()) }
    }

    /// Bounds each wait for a client that is not reading.
    pub(crate) fn set_send_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.socket.set_write_timeout(timeout)
    }

    /// Whether the node runs without having joined the others, and so holds no records.
    pub(crate) fn is_alone(&self) -> bool {
        self.cluster.topology().rank(self.node.number).is_none()
    }

    pub(crate) fn authorize(&self, access: Access<'_>) -> Result<(), Code> {
        let Some(authority) = &self.cluster.authority else {
            return Ok(());
        };
        let user = self
            .session
            .and_then(|session| authority.user_of(session))
            .ok_or(code::NOT_AUTHENTICATED)?;
        require(user.may(access), code::ROLE_VIOLATION)
    }
}

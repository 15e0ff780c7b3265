//! One node's ports and connections: listening, stopping and pausing.

use std::collections::HashMap;
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::{io, mem};

use parking_lot::{Condvar, Mutex};
use socket2::{Domain, Socket, Type};

use crate::cluster::Cluster;
use crate::connection::Connection;
use crate::jobs::Jobs;

/// Room for the recursion that deeply nested values and expressions take when unoptimised.
const STACK_BYTES: usize = 32 << 20;

/// Binds a loopback port (0 for any free one) without listening on it.
///
/// While the socket is held, the port refuses connections and is handed to nobody else.
pub fn reserve_port(port: u16) -> io::Result<(Socket, SocketAddr)> {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, port)).into())?;
    let address = socket.local_addr()?.as_socket().ok_or(io::ErrorKind::AddrNotAvailable)?;
    Ok((socket, address))
}

#[derive(Debug)]
pub(crate) struct Node {
    pub(crate) number: usize,
    pub(crate) clear_address: SocketAddr,
    pub(crate) tls_address: SocketAddr,
    pub(crate) jobs: Jobs,
    state: Mutex<State>,
    resumed: Condvar,
}

#[derive(Debug, Default)]
struct State {
    running: bool,
    paused: bool,
    /// The ports that are not being listened on.
    reserved: HashMap<SocketAddr, Socket>,
    acceptors: Vec<(SocketAddr, JoinHandle<()>)>,
    connections: HashMap<u64, Arc<TcpStream>>,
    accepted: u64,
}

impl Node {
    pub(crate) fn new(number: usize) -> io::Result<Self> {
        let (clear, clear_address) = reserve_port(0)?;
        let (tls, tls_address) = reserve_port(0)?;
        let reserved = HashMap::from([(clear_address, clear), (tls_address, tls)]);
        Ok(Node {
            number,
            clear_address,
            tls_address,
            jobs: Jobs::default(),
            state: Mutex::new(State { reserved, ..State::default() }),
            resumed: Condvar::new(),
        })
    }

    pub(crate) fn name(&self) -> String {
        format!("{:X}", 0xA1 + self.number)
    }

    pub(crate) fn start(self: &Arc<Self>, cluster: &Arc<Cluster>) -> io::Result<()> {
        let tls = cluster.config.tls.as_ref();
        let clear = tls.is_none_or(|tls| !tls.tls_only).then_some(self.clear_address);
        let mut state = self.state.lock();
        state.running = true;
        for address in clear.into_iter().chain(tls.map(|_| self.tls_address)) {
            let Some(socket) = state.reserved.remove(&address) else {
                continue;
            };
            socket.listen(1024)?;
            let (node, cluster) = (Arc::clone(self), Arc::clone(cluster));
            let accept = move || node.accept(&cluster, &socket.into(), address == node.tls_address);
            state
                .acceptors
                .push((address, thread::Builder::new().name("sim-accept".into()).spawn(accept)?));
        }
        Ok(())
    }

    fn accept(self: &Arc<Self>, cluster: &Arc<Cluster>, listener: &TcpListener, is_tls: bool) {
        for socket in listener.incoming() {
            let mut state = self.state.lock();
            if !state.running {
                return;
            }
            let Ok(socket) = socket.map(Arc::new) else {
                continue;
            };
            state.accepted += 1;
            let id = state.accepted;
            state.connections.insert(id, Arc::clone(&socket));
            let (node, cluster) = (Arc::clone(self), Arc::clone(cluster));
            let serve = move || {
                // However a connection ends, the client learns of it by the closed socket.
                let _ =
                    Connection::open(&cluster, &node, &socket, is_tls).and_then(Connection::serve);
                node.state.lock().connections.remove(&id);
            };
            if thread::Builder::new()
                .name("sim-serve".into())
                .stack_size(STACK_BYTES)
                .spawn(serve)
                .is_err()
            {
                state.connections.remove(&id);
            }
        }
    }

    /// Drops every connection and job, as a killed server would, but keeps the ports.
    pub(crate) fn stop(&self) -> io::Result<()> {
        let acceptors = {
            let mut state = self.state.lock();
            state.running = false;
            for socket in state.connections.values() {
                let _ = socket.shutdown(Shutdown::Both);
            }
            mem::take(&mut state.acceptors)
        };
        self.set_paused(false);
        self.jobs.abort_all();
        for (address, acceptor) in acceptors {
            // Only a connection wakes a blocked accept everywhere; it fails if one just did.
            let _ = TcpStream::connect(address);
            let _ = acceptor.join();
            self.state.lock().reserved.insert(address, reserve_port(address.port())?.0);
        }
        Ok(())
    }

    pub(crate) fn set_paused(&self, paused: bool) {
        self.state.lock().paused = paused;
        self.resumed.notify_all();
    }

    /// Waits out a pause, and fails if the node has been stopped.
    pub(crate) fn proceed(&self) -> io::Result<()> {
        let mut state = self.state.lock();
        self.resumed.wait_while(&mut state, |state| state.paused);
        if state.running { Ok(()) } else { Err(io::ErrorKind::ConnectionAborted.into()) }
    }
}

//! One process of the real server, with its own folder and loopback ports.

use std::io::{self, BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::{env, fs};

use aerospike_sim::reserve_port;
use socket2::Socket;

use crate::relay::Relay;
use crate::{NAMESPACE, Options, SECOND_NAMESPACE};

/// The least that the server accepts for a namespace.
const MIN_DATA_BYTES: u64 = 512 << 20;
const DEFAULT_CONNECTIONS: u32 = 15_000;

#[derive(Debug)]
pub(crate) struct Server {
    pub(crate) address: SocketAddr,
    /// `None` while it is killed.
    pub(crate) pid: Option<u32>,
    pub(crate) is_paused: bool,
    /// The node advertises it as its alternate address.
    pub(crate) relay: Relay,
    heartbeat: SocketAddr,
    folder: PathBuf,
    supervisor: Child,
    replies: BufReader<ChildStdout>,
    /// The server can listen on these, but no other program is handed them, even while it is down.
    _ports: [Socket; 3],
}

pub(crate) fn is_installed() -> bool {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .any(|folder| folder.join("asd").is_file())
}

impl Server {
    /// Starts a server that joins `peers`, without waiting for it.
    pub(crate) fn spawn(options: &Options, peers: &[Server]) -> io::Result<Self> {
        let (service, heartbeat, fabric) = (reserve_port(0)?, reserve_port(0)?, reserve_port(0)?);
        let folder = tempfile::Builder::new().prefix("testbed-").tempdir()?.keep();
        let mut supervisor = Command::new("sh")
            .args(["-c", include_str!("supervisor.sh"), "testbed"])
            .arg(&folder)
            .current_dir(&folder)
            // In a group of its own, it outlives a Ctrl-C for long enough to clean up.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let replies = BufReader::new(supervisor.stdout.take().expect("the output is piped"));
        let mut server = Server {
            address: service.1,
            pid: None,
            is_paused: false,
            relay: Relay::start(service.1)?,
            heartbeat: heartbeat.1,
            folder,
            supervisor,
            replies,
            _ports: [service.0, heartbeat.0, fabric.0],
        };
        fs::create_dir(server.folder.join("smd"))?;
        // The server empties this folder when it starts.
        fs::create_dir(server.folder.join("udf"))?;
        // The server refuses to start if it may not open as many files as it allows connections.
        let connections =
            server.reply()?.map_or(DEFAULT_CONNECTIONS, |files| files.min(DEFAULT_CONNECTIONS));
        fs::write(
            server.folder.join("asd.conf"),
            server.configuration(options, peers, fabric.1, connections),
        )?;
        server.order("start")?;
        Ok(server)
    }

    fn configuration(
        &self,
        options: &Options,
        peers: &[Server],
        fabric: SocketAddr,
        connections: u32,
    ) -> String {
        let folder = self.folder.display();
        // Forming a cluster takes one heartbeat timeout, so a lone node gets the shortest.
        let (interval, missed) =
            if options.nodes == 1 && peers.is_empty() { (50, 3) } else { (100, 10) };
        let seed =
            |peer: &Server| format!("mesh-seed-address-port 127.0.0.1 {}\n", peer.heartbeat.port());
        let namespace = |name: &str, storage: &str| {
            format!(
                "namespace {name} {{\nreplication-factor 2\nnsup-period 10\nmigrate-sleep 0\nstop-writes-sys-memory-pct 100\n{storage}\n}}\n"
            )
        };
        let in_memory = |bytes: u64| {
            format!("storage-engine memory {{\ndata-size {}\n}}", bytes.max(MIN_DATA_BYTES))
        };
        let storage = match options.file_backed {
            true => format!(
                "storage-engine device {{\nfile {folder}/data\nfilesize {}\n}}",
                options.memory.max(MIN_DATA_BYTES)
            ),
            false => in_memory(options.memory),
        };
        format!(
            "service {{
                cluster-name testbed
                node-id {id:x}
                work-directory {folder}
                proto-fd-max {connections}
                migrate-threads 16
                migrate-max-num-incoming 64
            }}
            logging {{
                console {{
                    context any warning
                }}
            }}
            mod-lua {{
                user-path {folder}/udf
            }}
            network {{
                service {{
                    address 127.0.0.1
                    access-address 127.0.0.1
                    port {service}
                    alternate-access-address 127.0.0.1
                    alternate-access-port {relay}
                }}
                heartbeat {{
                    mode mesh
                    address 127.0.0.1
                    port {heartbeat}
                    interval {interval}
                    timeout {missed}
                    connect-timeout-ms {connect}
                    {seeds}
                }}
                fabric {{
                    address 127.0.0.1
                    port {fabric}
                }}
            }}
            {first}{second}",
            id = 0xa1 + peers.len(),
            service = self.address.port(),
            relay = self.relay.address.port(),
            heartbeat = self.heartbeat.port(),
            fabric = fabric.port(),
            connect = interval * missed / 3,
            seeds = peers.iter().map(seed).collect::<String>(),
            first = namespace(NAMESPACE, &storage),
            second = if options.one_namespace {
                String::new()
            } else {
                namespace(SECOND_NAMESPACE, &in_memory(0))
            },
        )
    }

    /// Tells the supervisor `start`, `stop` or the name of a signal, and waits until it is done.
    pub(crate) fn order(&mut self, order: &str) -> io::Result<()> {
        writeln!(self.supervisor.stdin.as_ref().expect("the input is piped"), "{order}")?;
        self.pid = self.reply()?;
        self.is_paused = order == "STOP";
        Ok(())
    }

    /// The supervisor's next line: first its limit on open files, then the server's process id after each order.
    fn reply(&mut self) -> io::Result<Option<u32>> {
        let mut line = String::new();
        self.replies.read_line(&mut line)?;
        Ok(line.trim().parse().ok())
    }

    /// The line with which the server gave up, if it has.
    pub(crate) fn failure(&self) -> Option<String> {
        let log = fs::read_to_string(self.folder.join("asd.log")).ok()?;
        log.lines().find(|line| line.contains("CRITICAL")).map(str::to_owned)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Waiting closes the supervisor's input, which is its order to clean up.
        let _ = self.supervisor.wait();
    }
}

//! A cluster of either kind behind one interface.

use std::net::SocketAddr;
use std::sync::LazyLock;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};
use std::{env, fmt, io, thread};

use aerospike::{Client, ClientPolicy};
use aerospike_sim::{Config, Fault, Namespace, Record, Simulator};
use parking_lot::Mutex;

use crate::relay::CUT_AFTER_BYTES;
use crate::server::{self, Server};
use crate::{Link, NAMESPACE, SECOND_NAMESPACE};

const PATIENCE: Duration = Duration::from_secs(180);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
const RECORDS_PER_BATCH: usize = 200;

/// What to start.
#[derive(Clone, Debug)]
pub struct Options {
    /// The real server, not the simulator.
    pub real: bool,
    pub nodes: usize,
    /// The size in bytes of [`NAMESPACE`] on each real node.
    pub memory: u64,
    /// Keeps [`NAMESPACE`] in a file.
    pub file_backed: bool,
    /// Leaves out [`SECOND_NAMESPACE`], which halves the time that migrations take.
    pub one_namespace: bool,
}

impl Default for Options {
    fn default() -> Self {
        Options { real: false, nodes: 1, memory: 1 << 30, file_backed: false, one_namespace: false }
    }
}

/// A running cluster with two copies of each record. It stops when dropped, or when the process dies.
#[derive(Debug)]
pub struct Testbed(Kind);

#[derive(Debug)]
enum Kind {
    Simulated(Simulator),
    Real(Options, Mutex<Vec<Server>>),
}

impl Testbed {
    /// The shared simulator, then the shared real server if there is one.
    ///
    /// Set `AEROFLIGHT_TESTBED` to `sim` or `real` to keep only one of them.
    pub fn all() -> Vec<&'static Testbed> {
        let simulator = (!is_confined_to("real")).then(Testbed::simulator);
        simulator.into_iter().chain(Testbed::real()).collect()
    }

    /// A simulator of three nodes that the whole process shares, so use set names of your own.
    pub fn simulator() -> &'static Testbed {
        static SHARED: LazyLock<Testbed> = LazyLock::new(|| {
            Testbed::start(Options { nodes: 3, ..Options::default() })
                .expect("the simulator starts")
        });
        &SHARED
    }

    /// A real node that the whole process shares, if the server is installed.
    pub fn real() -> Option<&'static Testbed> {
        static SHARED: LazyLock<Testbed> = LazyLock::new(|| {
            Testbed::start(Options { real: true, ..Options::default() }).expect("the server starts")
        });
        Testbed::has_server().then(|| &*SHARED)
    }

    /// Whether tests should run on the real server too.
    pub fn has_server() -> bool {
        is_confined_to("real") || (server::is_installed() && !is_confined_to("sim"))
    }

    /// Starts a cluster of the caller's own, and waits until it is ready.
    pub fn start(options: Options) -> io::Result<Self> {
        if !options.real {
            let first = Namespace { in_memory: !options.file_backed, ..Namespace::new(NAMESPACE) };
            let second = (!options.one_namespace).then(|| Namespace::new(SECOND_NAMESPACE));
            let namespaces = [first].into_iter().chain(second).collect();
            return Simulator::start(Config {
                nodes: options.nodes,
                namespaces,
                ..Config::default()
            })
            .map(Testbed::from);
        }
        if !server::is_installed() {
            return Err(io::Error::new(
                io::ErrorKind::NotFound,
                "the Aerospike server, asd, is not on PATH",
            ));
        }
        let mut servers = Vec::new();
        for _ in 0..options.nodes {
            servers.push(Server::spawn(&options, &servers)?);
        }
        let testbed = Testbed(Kind::Real(options, Mutex::new(servers)));
        testbed.wait_for("the cluster to form", || testbed.is_stable())?;
        Ok(testbed)
    }

    /// `simulator` or `server`.
    pub fn name(&self) -> &'static str {
        if self.sim().is_some() { "simulator" } else { "server" }
    }

    /// The simulator, if that is what this is.
    pub fn sim(&self) -> Option<&Simulator> {
        match &self.0 {
            Kind::Simulated(simulator) => Some(simulator),
            Kind::Real(..) => None,
        }
    }

    /// The addresses of the nodes that are running.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        match &self.0 {
            Kind::Simulated(simulator) => {
                simulator.running().iter().map(|node| simulator.addresses()[*node]).collect()
            }
            Kind::Real(_, servers) => servers
                .lock()
                .iter()
                .filter(|server| server.pid.is_some() && !server.is_paused)
                .map(|server| server.address)
                .collect(),
        }
    }

    /// The first running node, as `host:port`.
    pub fn seeds(&self) -> String {
        self.addresses()[0].to_string()
    }

    /// The process ids of the real nodes, for measuring what they use.
    pub fn process_ids(&self) -> Vec<u32> {
        match &self.0 {
            Kind::Simulated(_) => Vec::new(),
            Kind::Real(_, servers) => {
                servers.lock().iter().filter_map(|server| server.pid).collect()
            }
        }
    }

    /// A new official client, which belongs to the caller's runtime.
    pub async fn client(&self) -> Client {
        let policy = ClientPolicy { timeout: 30_000, ..ClientPolicy::default() };
        Client::new(&policy, &self.seeds()).await.expect("the official client connects")
    }

    /// Writes records to a set of [`NAMESPACE`], replacing any with the same key.
    pub fn load(&self, set: &str, records: impl IntoIterator<Item = Record>) {
        self.load_into(NAMESPACE, set, records);
    }

    /// Writes records to any namespace. An empty `set` is no set.
    pub fn load_into(&self, namespace: &str, set: &str, records: impl IntoIterator<Item = Record>) {
        if let Some(simulator) = self.sim() {
            return simulator
                .load(namespace, set, records)
                .expect("the simulator takes the records");
        }
        let mut link = Link::open(self.addresses()[0]).expect("the server is up");
        let mut records = records.into_iter().fuse().peekable();
        while records.peek().is_some() {
            let batch: Vec<Record> = records.by_ref().take(RECORDS_PER_BATCH).collect();
            link.load(namespace, set, &batch).expect("the server takes the records");
        }
    }

    /// Each running node's answer to an info command.
    pub fn info(&self, command: &str) -> Vec<String> {
        self.try_info(command).expect("every node answers")
    }

    fn try_info(&self, command: &str) -> io::Result<Vec<String>> {
        match self.sim() {
            Some(simulator) => Ok(simulator
                .running()
                .into_iter()
                .map(|node| simulator.info(node, command))
                .collect()),
            None => self
                .addresses()
                .into_iter()
                .map(|address| Link::open(address)?.info(command))
                .collect(),
        }
    }

    /// Builds an index in [`NAMESPACE`], given a definition such as `bin=age;type=numeric`.
    pub fn create_index(&self, set: &str, name: &str, definition: &str) {
        let set = if set.is_empty() { String::new() } else { format!("set={set};") };
        self.command(&format!(
            "sindex-create:namespace={NAMESPACE};{set}indexname={name};{definition}"
        ));
        let is_ready = |entry: &str| {
            entry.contains(&format!(":indexname={name}:")) && entry.ends_with("state=RW")
        };
        self.wait_for_answers("sindex-list", |answer| answer.split(';').any(is_ready));
    }

    /// Drops an index of [`NAMESPACE`].
    pub fn drop_index(&self, name: &str) {
        let index = format!("namespace={NAMESPACE};indexname={name}");
        self.command(&format!("sindex-delete:{index}"));
        self.wait_for_answers(&format!("sindex-exists:{index}"), |answer| answer == "false");
    }

    /// Gives a set of [`NAMESPACE`] a set index, without which a real scan walks the whole namespace.
    pub fn enable_set_index(&self, set: &str) {
        self.command(&format!(
            "set-config:context=namespace;namespace={NAMESPACE};set={set};enable-index=true"
        ));
        self.wait_for_answers(&format!("sets/{NAMESPACE}/{set}"), |answer| {
            answer.contains("index_populating=false")
        });
    }

    /// The number of scans and index queries that are running, over all nodes.
    pub fn active_queries(&self) -> usize {
        self.info("query-show").iter().map(|jobs| jobs.matches("status=active").count()).sum()
    }

    /// Ends a node without warning.
    pub fn kill(&self, node: usize) {
        self.control(node, Simulator::stop, "stop");
    }

    /// Starts a killed node, without waiting for it to join.
    pub fn restart(&self, node: usize) {
        self.control(node, Simulator::restart, "start");
    }

    /// Freezes a node, leaving its sockets open.
    pub fn pause(&self, node: usize) {
        self.control(node, Simulator::pause, "STOP");
    }

    /// Ends a pause.
    pub fn resume(&self, node: usize) {
        self.control(node, Simulator::resume, "CONT");
    }

    /// Cuts some of a node's next replies in mid-frame. On the real server, this reaches only clients
    /// that start from [`Self::cuttable_seeds`] and use the nodes' alternate addresses.
    pub fn cut_connections(&self, node: usize, times: usize) {
        let after_bytes = CUT_AFTER_BYTES;
        match &self.0 {
            Kind::Simulated(simulator) => {
                for fault in [Fault::CutQuery { after_bytes }, Fault::CutBatch { after_bytes }] {
                    simulator.inject(fault.times(times).on_node(node));
                }
            }
            Kind::Real(_, servers) => {
                servers.lock()[node].relay.cuts.store(times, Ordering::Relaxed)
            }
        }
    }

    /// The seed for a client whose connections are to be cut.
    pub fn cuttable_seeds(&self) -> String {
        match &self.0 {
            Kind::Simulated(_) => self.seeds(),
            Kind::Real(_, servers) => servers.lock()[0].relay.address.to_string(),
        }
    }

    /// Starts one more node, without waiting for it to join, and returns its number.
    pub fn add_node(&self) -> usize {
        match &self.0 {
            Kind::Simulated(simulator) => simulator.add_node(),
            Kind::Real(options, servers) => {
                let mut servers = servers.lock();
                let server = Server::spawn(options, &servers).expect("another server starts");
                servers.push(server);
                servers.len() - 1
            }
        }
    }

    /// Waits until the running nodes form one cluster and have no partition left to migrate.
    pub fn wait_until_stable(&self) {
        self.wait_for("the cluster to settle", || self.is_stable()).expect("the cluster settles");
    }

    fn is_stable(&self) -> bool {
        let command =
            format!("cluster-stable:size={};ignore-migrations=false", self.addresses().len());
        let agree = |keys: Vec<String>| {
            keys.iter().all(|key| *key == keys[0] && !key.starts_with("ERROR") && key != "0")
        };
        let has_map =
            |generations: Vec<String>| generations.iter().all(|generation| generation != "-1");
        self.try_info(&command).is_ok_and(agree)
            && self.try_info("partition-generation").is_ok_and(has_map)
    }

    fn control(&self, node: usize, simulated: fn(&Simulator, usize), order: &str) {
        match &self.0 {
            Kind::Simulated(simulator) => simulated(simulator, node),
            Kind::Real(_, servers) => {
                servers.lock()[node].order(order).expect("the supervisor obeys")
            }
        }
    }

    fn command(&self, command: &str) {
        // A cluster that has only just formed can time out in agreeing on a change.
        self.wait_for_answers(command, |answer| {
            assert!(matches!(answer, "ok" | "ERROR:9:timeout"), "{command} gave {answer}");
            answer == "ok"
        });
    }

    fn wait_for_answers(&self, command: &str, is_done: impl Fn(&str) -> bool) {
        self.wait_for(command, || self.info(command).iter().all(|answer| is_done(answer)))
            .expect("the change takes effect");
    }

    fn wait_for(&self, what: &str, is_done: impl Fn() -> bool) -> io::Result<()> {
        let deadline = Instant::now() + PATIENCE;
        while !is_done() {
            if let Kind::Real(_, servers) = &self.0
                && let Some(failure) = servers.lock().iter().find_map(Server::failure)
            {
                return Err(io::Error::other(failure));
            }
            if Instant::now() > deadline {
                return Err(io::Error::new(
                    io::ErrorKind::TimedOut,
                    format!("gave up waiting for {what}"),
                ));
            }
            thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }
}

impl From<Simulator> for Testbed {
    fn from(simulator: Simulator) -> Self {
        Testbed(Kind::Simulated(simulator))
    }
}

impl fmt::Display for Testbed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

fn is_confined_to(kind: &str) -> bool {
    env::var("AEROFLIGHT_TESTBED").is_ok_and(|chosen| chosen == kind)
}

//! Runs the binary.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use aeroflight_testbed::Testbed;
use tempfile::{NamedTempFile, TempDir};

use crate::client::Client;

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_aeroflight");
pub(crate) const SECRET: &str = "--secret=shared-by-the-replicas";

pub(crate) fn aeroflight(arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
    let mut command = Command::new(BINARY);
    command.args(arguments).current_dir(std::env::temp_dir()).stdin(Stdio::null());
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("AEROFLIGHT_")) {
        command.env_remove(name);
    }
    command
}

/// What a command that must succeed prints.
pub(crate) fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A flag that names a file.
pub(crate) fn flag(name: &str, path: impl AsRef<Path>) -> String {
    format!("--{name}={}", path.as_ref().display())
}

/// A folder of settings files.
pub(crate) struct Files(TempDir);

impl Files {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    /// Writes a file in one step, and returns the flag that names it.
    pub(crate) fn write(&self, flag_name: &str, file: &str, text: &str) -> String {
        let mut draft = NamedTempFile::new_in(self.path()).unwrap();
        draft.write_all(text.as_bytes()).unwrap();
        draft.persist(self.path().join(file)).unwrap();
        flag(flag_name, self.path().join(file))
    }

    /// Adds users with `aeroflight user add`, and returns the flag that names their file.
    pub(crate) fn users(&self, users: &[(&str, &str)]) -> String {
        let file = flag("password-file", self.path().join("password.db"));
        for (name, password) in users {
            let mut command = aeroflight(["user", "add", name, &file]);
            let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
            writeln!(child.stdin.take().unwrap(), "{password}").unwrap();
            assert!(child.wait().unwrap().success());
        }
        file
    }
}

/// A running gateway, killed when dropped.
pub(crate) struct Gateway {
    child: Child,
    pub(crate) url: String,
    http_address: String,
    pub(crate) stdout: BufReader<ChildStdout>,
    log: NamedTempFile,
}

impl Gateway {
    pub(crate) fn serve(bed: &Testbed, flags: &[&str]) -> Self {
        Self::start(aeroflight(["serve", "--hosts", &bed.seeds()]).args(flags))
    }

    pub(crate) fn start(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        command.args(["--listen=127.0.0.1:0", "--http-listen=127.0.0.1:0"]);
        let mut child =
            command.stdout(Stdio::piped()).stderr(log.reopen().unwrap()).spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let mut gateway =
            Self { child, url: String::new(), http_address: String::new(), stdout, log };
        gateway.url = gateway.read_after("Flight SQL listening on ");
        gateway.http_address = gateway.read_after("Health and metrics on http://");
        gateway
    }

    fn read_after(&mut self, prefix: &str) -> String {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        line.trim_end().strip_prefix(prefix).expect("the gateway did not start").to_owned()
    }

    /// A client on a connection of its own.
    pub(crate) fn client(&self) -> Client {
        Client::connect(&self.url, None)
    }

    pub(crate) fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    /// The status and body of an HTTP GET.
    pub(crate) fn http(&self, path: &str) -> (u16, String) {
        let mut socket = TcpStream::connect(&self.http_address).unwrap();
        write!(socket, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        (head.split(' ').nth(1).unwrap().parse().unwrap(), body.to_owned())
    }

    pub(crate) fn metric(&self, name: &str) -> f64 {
        let (_, metrics) = self.http("/metrics");
        let value = metrics.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        value.unwrap_or_else(|| panic!("no {name} in {metrics}")).parse().unwrap()
    }

    pub(crate) fn terminate(&self) {
        output(Command::new("sh").args(["-c", &format!("kill -TERM {}", self.child.id())]));
    }

    pub(crate) fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
        if std::thread::panicking() {
            let log = self.log();
            let last: Vec<_> = log.lines().rev().take(20).collect();
            eprintln!("the gateway's log, latest first:\n{}", last.join("\n"));
        }
    }
}

/// Waits for something that must come to hold. The limit is generous, for a loaded machine.
pub(crate) async fn eventually(what: &str, holds: impl AsyncFnMut() -> bool) {
    within(Duration::from_secs(30), what, holds).await;
}

pub(crate) async fn within(limit: Duration, what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !holds().await {
        assert!(started.elapsed() < limit, "after {limit:?}, it is not so that {what}");
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

//! A bare, blocking connection to one node, for requests that no client library would send.

use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use aerospike_sim::Record;
use aerospike_sim::wire::{self, Digest, Header, Message, Op, field, flag, frame, op};

const TIMEOUT: Duration = Duration::from_secs(60);

/// Batch options: run inline, and report each row's error in its row.
const BATCH_OPTIONS: u8 = 0x01 | 0x04;

/// A connection that has not logged in.
#[derive(Debug)]
pub struct Link(TcpStream);

impl Link {
    pub fn open(address: SocketAddr) -> io::Result<Self> {
        let socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(TIMEOUT))?;
        Ok(Link(socket))
    }

    /// The answer to one info command.
    pub fn info(&mut self, command: &str) -> io::Result<String> {
        self.0.write_all(&wire::framed(frame::INFO, format!("{command}\n").as_bytes()))?;
        let reply = self.receive()?;
        let reply = String::from_utf8_lossy(&reply);
        Ok(reply.split_once('\t').map_or(&*reply, |(_, answer)| answer).trim_end().to_owned())
    }

    pub fn send(&mut self, request: &Message<'_>) -> io::Result<()> {
        let mut body = Vec::new();
        request.write(&mut body);
        self.0.write_all(&wire::framed(frame::MESSAGE, &body))
    }

    /// Sends record commands as one batch, numbered from 0.
    pub fn send_batch(
        &mut self,
        rows: &[(Digest, Message<'_>)],
        filter: Option<&[u8]>,
    ) -> io::Result<()> {
        let mut packed = (rows.len() as u32).to_be_bytes().to_vec();
        packed.push(BATCH_OPTIONS);
        for (number, (digest, request)) in (0..).zip(rows) {
            request.write_row(number, digest, &mut packed);
        }
        let fields = filter
            .map(|filter| (field::FILTER, filter))
            .into_iter()
            .chain([(field::BATCH, packed.as_slice())]);
        let header =
            Header { flags: flag::BATCH, timeout: TIMEOUT.as_millis() as u32, ..Header::default() };
        self.send(&Message { header, fields: fields.collect(), ops: Vec::new() })
    }

    /// The body of the next frame.
    fn receive(&mut self) -> io::Result<Vec<u8>> {
        Ok(wire::read_frame(&mut self.0)?.1)
    }

    /// Passes each message of a reply to `visit`, until it returns false or the last one has come.
    pub fn receive_while(&mut self, mut visit: impl FnMut(&Message<'_>) -> bool) -> io::Result<()> {
        loop {
            let body = self.receive()?;
            let mut rest = body.as_slice();
            while !rest.is_empty() {
                let message = Message::parse(&mut rest).ok_or(io::ErrorKind::InvalidData)?;
                if !visit(&message) || message.has(flag::LAST) {
                    return Ok(());
                }
            }
        }
    }

    /// Replaces records in one batch, which the node forwards to their owners.
    pub(crate) fn load(
        &mut self,
        namespace: &str,
        set: &str,
        records: &[Record],
    ) -> io::Result<()> {
        let encode = |record: &Record| {
            (record.key_field(), record.bins.iter().map(|bin| bin.1.to_bytes()).collect())
        };
        let encoded: Vec<(Vec<u8>, Vec<Vec<u8>>)> = records.iter().map(encode).collect();
        let rows = records.iter().zip(&encoded).map(|(record, (key, values))| {
            let mut fields =
                vec![(field::NAMESPACE, namespace.as_bytes()), (field::SET, set.as_bytes())];
            fields.extend(record.store_key.then_some((field::KEY, key.as_slice())));
            let ops = record.bins.iter().zip(values).map(|((name, value), bytes)| Op {
                kind: op::WRITE,
                particle: value.particle(),
                name: name.as_bytes(),
                value: bytes,
            });
            let header =
                Header { flags: flag::WRITE | flag::REPLACE, ttl: record.ttl, ..Header::default() };
            (record.digest(set), Message { header, fields, ops: ops.collect() })
        });
        self.send_batch(&rows.collect::<Vec<_>>(), None)?;
        let mut last = Header::default();
        self.receive_while(|reply| {
            last = reply.header;
            last.code == 0
        })?;
        match last.code {
            0 => Ok(()),
            code => Err(io::Error::other(format!(
                "result code {code} for key {:?}",
                records[last.timeout as usize].key
            ))),
        }
    }
}

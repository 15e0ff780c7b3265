//! Requests and replies that own their bytes, sent over a bare connection.

use aeroflight_testbed::sim::wire::{Digest, Header, Message, Op, PARTITIONS, field, flag, op};
use aeroflight_testbed::sim::{Record, Value};
use aeroflight_testbed::{Link, NAMESPACE, Testbed};

#[derive(Clone, Debug, Default)]
pub(crate) struct Request {
    pub(crate) header: Header,
    fields: Vec<(u8, Vec<u8>)>,
    ops: Vec<(u8, String, Value)>,
    digest: Digest,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Reply {
    pub(crate) header: Header,
    pub(crate) fields: Vec<(u8, Vec<u8>)>,
    /// Each with its name, its particle type and its bytes.
    pub(crate) bins: Vec<(String, u8, Vec<u8>)>,
}

/// What a query answered.
#[derive(Debug, Default)]
pub(crate) struct Answer {
    pub(crate) records: Vec<Reply>,
    pub(crate) unavailable: Vec<u32>,
    pub(crate) code: u8,
    /// A query that fails to start does not mark its one message as the last.
    pub(crate) has_end: bool,
}

pub(crate) fn link(bed: &Testbed) -> Link {
    Link::open(bed.addresses()[0]).unwrap()
}

impl Request {
    fn new(set: &str, flags: u32) -> Self {
        Request::default().flags(flags).field(field::NAMESPACE, NAMESPACE).field(field::SET, set)
    }

    /// A command for the record with this key.
    pub(crate) fn record(set: &str, key: i64, flags: u32) -> Self {
        let digest = Record::new(key).digest(set);
        Request { digest, ..Request::new(set, flags).field(field::DIGEST, digest) }
    }

    /// A scan of every partition.
    pub(crate) fn scan(set: &str) -> Self {
        Request::new(set, flag::READ | flag::PARTITION_DONE).partitions(0..PARTITIONS)
    }

    pub(crate) fn partitions(self, partitions: impl IntoIterator<Item = u16>) -> Self {
        self.field(
            field::PARTITIONS,
            partitions.into_iter().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
        )
    }

    /// Makes a scan an index query.
    pub(crate) fn range(self, bin: &str, begin: impl Into<Value>, end: impl Into<Value>) -> Self {
        let (begin, end) = (begin.into(), end.into());
        let mut range = [&[1, bin.len() as u8], bin.as_bytes(), &[begin.particle()]].concat();
        for bound in [begin.to_bytes(), end.to_bytes()] {
            range.extend((bound.len() as u32).to_be_bytes().into_iter().chain(bound));
        }
        self.field(field::INDEX_RANGE, range)
    }

    pub(crate) fn flags(mut self, flags: u32) -> Self {
        self.header.flags |= flags;
        self
    }

    /// Sets a field, in place of any of the same type.
    pub(crate) fn field(mut self, kind: u8, data: impl AsRef<[u8]>) -> Self {
        match self.fields.iter_mut().find(|field| field.0 == kind) {
            Some(field) => field.1 = data.as_ref().to_vec(),
            None => self.fields.push((kind, data.as_ref().to_vec())),
        }
        self
    }

    pub(crate) fn without(mut self, kind: u8) -> Self {
        self.fields.retain(|field| field.0 != kind);
        self
    }

    pub(crate) fn op(mut self, kind: u8, bin: &str, value: impl Into<Value>) -> Self {
        self.ops.push((kind, bin.to_owned(), value.into()));
        self
    }

    pub(crate) fn read(self, bin: &str) -> Self {
        self.op(op::READ, bin, Value::Nil)
    }

    pub(crate) fn write(self, bin: &str, value: impl Into<Value>) -> Self {
        self.op(op::WRITE, bin, value)
    }

    fn values(&self) -> Vec<Vec<u8>> {
        self.ops.iter().map(|(_, _, value)| value.to_bytes()).collect()
    }

    fn message<'a>(&'a self, values: &'a [Vec<u8>]) -> Message<'a> {
        let ops = self.ops.iter().zip(values).map(|((kind, name, value), bytes)| Op {
            kind: *kind,
            particle: value.particle(),
            name: name.as_bytes(),
            value: bytes,
        });
        Message {
            header: self.header,
            fields: self.fields.iter().map(|(kind, data)| (*kind, data.as_slice())).collect(),
            ops: ops.collect(),
        }
    }

    /// Sends the request, and leaves the reply to be read.
    pub(crate) fn start(&self, mut link: Link) -> Link {
        link.send(&self.message(&self.values())).unwrap();
        link
    }

    pub(crate) fn command(&self, bed: &Testbed) -> Reply {
        let mut reply = None;
        self.start(link(bed))
            .receive_while(|message| reply.replace(Reply::from(message)).is_some())
            .unwrap();
        reply.unwrap()
    }

    pub(crate) fn query(&self, bed: &Testbed) -> Answer {
        Answer::receive(self.start(link(bed))).unwrap()
    }
}

/// The replies in the order of their rows, and the batch's own result code.
pub(crate) fn batch(
    bed: &Testbed,
    requests: &[Request],
    filter: Option<&[u8]>,
) -> (Vec<Reply>, u8) {
    let requests: Vec<Request> =
        requests.iter().map(|request| request.clone().without(field::DIGEST)).collect();
    let values: Vec<_> = requests.iter().map(Request::values).collect();
    let rows: Vec<_> = requests
        .iter()
        .zip(&values)
        .map(|(request, values)| (request.digest, request.message(values)))
        .collect();
    let (mut link, mut replies) = (link(bed), Vec::new());
    link.send_batch(&rows, filter).unwrap();
    link.receive_while(|message| {
        replies.push(Reply::from(message));
        true
    })
    .unwrap();
    let last = replies.pop().unwrap();
    replies.sort_by_key(|reply| reply.header.timeout);
    (replies, last.header.code)
}

impl From<&Message<'_>> for Reply {
    fn from(message: &Message<'_>) -> Self {
        let bin = |op: &Op<'_>| {
            (String::from_utf8_lossy(op.name).into_owned(), op.particle, op.value.to_vec())
        };
        Reply {
            header: message.header,
            fields: message.fields.iter().map(|(kind, data)| (*kind, data.to_vec())).collect(),
            bins: message.ops.iter().map(bin).collect(),
        }
    }
}

impl Reply {
    pub(crate) fn field(&self, kind: u8) -> &[u8] {
        &self.fields.iter().find(|field| field.0 == kind).unwrap().1
    }

    pub(crate) fn digest(&self) -> Digest {
        self.field(field::DIGEST).try_into().unwrap()
    }

    pub(crate) fn names(&self) -> Vec<&str> {
        self.bins.iter().map(|bin| bin.0.as_str()).collect()
    }

    pub(crate) fn values(&self) -> Vec<Value> {
        self.bins
            .iter()
            .map(|(_, particle, bytes)| Value::from_bytes(*particle, bytes).unwrap())
            .collect()
    }
}

impl Answer {
    pub(crate) fn receive(mut link: Link) -> std::io::Result<Self> {
        let mut answer = Answer::default();
        link.receive_while(|message| {
            if message.has(flag::PARTITION_DONE) {
                answer.unavailable.push(message.header.generation);
            } else if message.has(flag::LAST) || message.header.code != 0 {
                (answer.code, answer.has_end) = (message.header.code, message.has(flag::LAST));
            } else {
                answer.records.push(message.into());
            }
            answer.code == 0
        })?;
        // Threads interleave partitions, but each keeps its order.
        answer
            .records
            .sort_by_key(|record| aeroflight_testbed::sim::wire::partition_of(&record.digest()));
        Ok(answer)
    }

    /// The records' stored integer keys, sorted, of a query that succeeded.
    #[track_caller]
    pub(crate) fn keys(&self) -> Vec<i64> {
        assert_eq!(self.code, 0);
        let mut keys: Vec<i64> = self
            .records
            .iter()
            .map(|record| i64::from_be_bytes(record.field(field::KEY)[1..].try_into().unwrap()))
            .collect();
        keys.sort_unstable();
        keys
    }
}

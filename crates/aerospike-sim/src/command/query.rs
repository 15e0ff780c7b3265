//! Scans and index queries: reads the request, and runs it as a job of the node.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;
use std::{io, mem};

use parking_lot::RwLock;

use super::send_status;
use super::walk::Walk;
use crate::Fault;
use crate::bins::BinName;
use crate::code::{self, Code, require};
use crate::connection::Connection;
use crate::expression::Expression;
use crate::fault::take_fault;
use crate::index::{self, Definition, Index};
use crate::jobs::Job;
use crate::security::Access;
use crate::store::{MAX_NAME_BYTES, Position, Store};
use crate::stored::Projection;
use crate::wire::{Message, PARTITIONS, field, flag, particle, partition_of, take, take_sized};

const THREADS_PER_QUERY: usize = 4;
const DEFAULT_SEND_TIMEOUT_MS: u32 = 10_000;
const DEFAULT_SHORT_TIMEOUT_MS: u32 = 1000;

/// Where a query starts in a partition.
#[derive(Clone, Copy)]
pub(super) enum Start {
    NotAsked,
    Beginning,
    After(Position),
}

/// The index that a query walks.
pub(super) struct Lookup {
    pub(super) index_id: u64,
    pub(super) values: RangeInclusive<i64>,
    /// Whether one record can have several entries in the range.
    pub(super) may_repeat: bool,
}

pub(super) struct Query<'a> {
    pub(super) store: &'a RwLock<Store>,
    /// Empty for the whole namespace.
    pub(super) set: &'a str,
    /// One for each partition.
    pub(super) starts: Vec<Start>,
    pub(super) lookup: Option<Lookup>,
    pub(super) filter: Option<Expression>,
    pub(super) projection: Projection,
    /// Zero means no limit, here and in the rate.
    pub(super) max_records: u64,
    pub(super) records_per_second: u32,
    /// Only a short query has one.
    pub(super) time_limit: Option<Duration>,
    send_timeout: Option<Duration>,
}

pub(super) fn serve<'a>(connection: &mut Connection<'a>, request: &Message<'_>) -> io::Result<()> {
    let (query, job) = match admit(connection, request) {
        Ok(admitted) => admitted,
        // A failure to start carries no end flag.
        Err(code) => return send_status(connection, 0, code),
    };
    connection.cut_after =
        take_fault!(connection, query.set, Fault::CutQuery { after_bytes } => *after_bytes);
    let unavailable =
        take_fault!(connection, query.set, Fault::UnavailablePartitions(range) => range.clone());
    let result = connection
        .set_send_timeout(query.send_timeout)
        .and_then(|()| Walk::new(connection, &query, &job).run(unavailable.unwrap_or_default()));
    let outcome = match &result {
        Ok(code::QUERY_ABORTED) => "user-aborted",
        Ok(_) => "ok",
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => "abandoned-response-timeout",
        Err(_) => "abandoned-response-error",
    };
    connection.node.jobs.finish(&job, outcome);
    send_status(connection, flag::LAST, result?)?;
    connection.set_send_timeout(None)
}

fn admit<'a, 'c: 'a>(
    connection: &Connection<'c>,
    request: &Message<'a>,
) -> Result<(Query<'a>, Arc<Job>), Code> {
    let cluster = connection.cluster;
    let (namespace, set) = (request.name(field::NAMESPACE), request.name(field::SET));
    connection.authorize(Access::Read(namespace, set))?;
    let query = Query::parse(cluster.store(namespace)?, request)?;
    take_fault!(connection, set, Fault::RejectQuery(code) => *code).map_or(Ok(()), Err)?;

    let partitions = query.starts.iter().filter(|start| !matches!(start, Start::NotAsked)).count();
    let (is_short, rate) = (query.time_limit.is_some(), query.records_per_second);
    let id = u64::from_be_bytes(number(request, field::JOB_ID)?.unwrap_or_default());
    let set_entry = if set.is_empty() { String::new() } else { format!(":set={set}") };
    let job = Job {
        id: if id == 0 { rand::random() } else { id },
        is_short,
        threads: if is_short || rate != 0 { 1 } else { partitions.min(THREADS_PER_QUERY) },
        description: format!("ns={namespace}{set_entry}:n-pids-requested={partitions}:rps={rate}"),
        ..Job::default()
    };
    let job = connection.node.jobs.start(job, cluster.config.query_threads_limit)?;

    let mut activity = cluster.activity.lock();
    activity.scans += u64::from(query.lookup.is_none());
    activity.index_queries += u64::from(query.lookup.is_some());
    activity.peak_queries_per_node =
        activity.peak_queries_per_node.max(connection.node.jobs.active());
    Ok((query, job))
}

impl<'a> Query<'a> {
    fn parse(store: &'a RwLock<Store>, request: &Message<'a>) -> Result<Self, Code> {
        require(request.has(flag::PARTITION_DONE) && !request.has(flag::WRITE), code::UNSUPPORTED)?;
        let set = request.name(field::SET);
        let is_short = request.has(flag::SHORT_QUERY);
        let records_per_second =
            number(request, field::RECORDS_PER_SECOND)?.map_or(0, u32::from_be_bytes);
        require(
            set.len() <= MAX_NAME_BYTES && !(is_short && records_per_second != 0),
            code::PARAMETER,
        )?;
        let starts = parse_starts(request).ok_or(code::PARAMETER)?;
        require(
            request.field(field::PARTITIONS).or(request.field(field::RESUME_DIGESTS)).is_some(),
            code::UNSUPPORTED,
        )?;
        let milliseconds = |count: u32| (count != 0).then(|| Duration::from_millis(count.into()));
        Ok(Query {
            store,
            set,
            starts,
            lookup: request
                .field(field::INDEX_RANGE)
                .map(|range| find_index(&store.read(), request, range))
                .transpose()?,
            filter: Expression::filter_of(request)?,
            projection: match request.ops.as_slice() {
                _ if request.has(flag::NO_BINS) => Projection::Nothing,
                [] => Projection::All,
                operations => Projection::Named(
                    operations.iter().filter_map(|read| BinName::new(read.name)).collect(),
                ),
            },
            max_records: number(request, field::MAX_RECORDS)?.map_or(0, u64::from_be_bytes),
            records_per_second,
            time_limit: milliseconds(request.header.timeout)
                .or(milliseconds(DEFAULT_SHORT_TIMEOUT_MS))
                .filter(|_| is_short),
            send_timeout: milliseconds(
                number(request, field::SEND_TIMEOUT)?
                    .map_or(DEFAULT_SEND_TIMEOUT_MS, u32::from_be_bytes),
            ),
        })
    }
}

fn number<const N: usize>(request: &Message<'_>, kind: u8) -> Result<Option<[u8; N]>, Code> {
    request.field(kind).map(|bytes| bytes.try_into().map_err(|_| code::PARAMETER)).transpose()
}

fn parse_starts(request: &Message<'_>) -> Option<Vec<Start>> {
    /// The items of a field, which must have some if it is present.
    fn items<'a, const N: usize>(request: &Message<'a>, kind: u8) -> Option<&'a [[u8; N]]> {
        request
            .field(kind)
            .map_or(Some(&[]), |bytes| Some(bytes.as_chunks().0).filter(|items| !items.is_empty()))
    }
    let mut starts = vec![Start::NotAsked; PARTITIONS.into()];
    let mut ask = |partition: u16, start| {
        let earlier = mem::replace(starts.get_mut(usize::from(partition))?, start);
        matches!(earlier, Start::NotAsked).then_some(())
    };
    for partition in items(request, field::PARTITIONS)? {
        ask(u16::from_le_bytes(*partition), Start::Beginning)?;
    }
    let (digests, values) =
        (items(request, field::RESUME_DIGESTS)?, items(request, field::INDEX_VALUES)?);
    let uses_index = request.field(field::INDEX_RANGE).is_some();
    (values.len() == digests.len() || (!uses_index && !digests.is_empty())).then_some(())?;
    for (number, digest) in digests.iter().enumerate() {
        let position = if uses_index {
            Position::indexed(i64::from_le_bytes(values[number]), digest)
        } else {
            Position::scanned(digest)
        };
        ask(partition_of(digest), Start::After(position))?;
    }
    Some(starts)
}

fn find_index(store: &Store, request: &Message<'_>, range: &[u8]) -> Result<Lookup, Code> {
    let (wanted, values) = parse_range(request, range).ok_or(code::PARAMETER)?;
    let defined_as =
        |wanted: &Definition| store.indexes.iter().find(|index| index.definition == *wanted);
    let index: Option<&Index> = match request.name(field::INDEX_NAME) {
        "" => {
            defined_as(&wanted).or_else(|| defined_as(&Definition { set: String::new(), ..wanted }))
        }
        // By name, neither the set nor the key type is checked.
        name => store.index(name),
    };
    let index = index.ok_or(code::INDEX_NOT_FOUND)?;
    require(!index.building, code::INDEX_NOT_READABLE)?;
    Ok(Lookup {
        index_id: index.id,
        may_repeat: index.definition.collection != 0 && values.start() != values.end(),
        values,
    })
}

fn parse_range(
    request: &Message<'_>,
    mut range: &[u8],
) -> Option<(Definition, RangeInclusive<i64>)> {
    let range = &mut range;
    let [1, name_length] = take(range)? else {
        return None;
    };
    let bin =
        range.split_off(..usize::from(name_length)).filter(|name| BinName::new(name).is_some())?;
    let named_otherwise =
        request.field(field::INDEX_NAME).or(request.field(field::INDEX_EXPRESSION)).is_some();
    (bin.is_empty() == named_otherwise).then_some(())?;
    let [particle] = take(range)?;
    let begin = take_sized(range)?;
    let values = match particle {
        particle::INTEGER => {
            i64::from_be_bytes(begin.try_into().ok()?)
                ..=i64::from_be_bytes(take_sized(range)?.try_into().ok()?)
        }
        // The end is ignored, so a range of strings is an equality on its start.
        particle::STRING | particle::BLOB if begin.len() < index::MAX_VALUE_BYTES => {
            index::hash(begin)..=index::hash(begin)
        }
        _ => return None,
    };
    let bytes = |kind| request.field(kind).unwrap_or_default().to_vec();
    let definition = Definition {
        set: request.name(field::SET).to_owned(),
        bin: String::from_utf8_lossy(bin).into_owned(),
        particle,
        collection: bytes(field::INDEX_COLLECTION).first().copied().unwrap_or(0),
        context: bytes(field::INDEX_CONTEXT),
        expression: bytes(field::INDEX_EXPRESSION),
    };
    (!values.is_empty()).then_some((definition, values))
}

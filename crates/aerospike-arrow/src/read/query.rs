//! Encodes the request for a scan or an index query.

use std::time::Duration;

use bytes::BufMut;

use super::scan::Cursor;
use super::{Plan, Projection};
use crate::cluster::node::Node;
use crate::value::particle;
use crate::wire::request::Body;
use crate::wire::{field, flag};
use crate::{Error, IndexCollection, IndexInfo, IndexKeyType, IndexValue, Result, SetName};

/// The server indexes no longer string or blob.
pub const MAX_INDEXED_BYTES: usize = 2047;

/// One request's share of a plan.
pub(super) struct Query<'a> {
    pub(super) plan: &'a Plan,
    /// The index, and one result of [`encode_ranges`].
    pub(super) range: Option<(&'a IndexInfo, &'a [u8])>,
    pub(super) cursors: &'a [Cursor],
    pub(super) max_records: Option<u64>,
}

impl Query<'_> {
    /// Always a long query: a short one may read a partition that is only partly there.
    pub(super) fn encode(&self, node: &Node, job: u64) -> Vec<u8> {
        let mut body = Body::of_set(&self.plan.set);
        body.field(field::JOB_ID, &job.to_be_bytes());
        if let Some(rate) = &self.plan.rate {
            body.field(field::RECORDS_PER_SECOND, &rate.records_per_second.to_be_bytes());
        }
        if let Some(max_records) = self.max_records {
            body.field(field::MAX_RECORDS, &max_records.to_be_bytes());
        }
        if let Some((index, range)) = self.range {
            put_index(&mut body, index, range);
        }
        if let Some(filter) = &self.plan.filter {
            body.field(field::FILTER, filter);
        }
        self.put_cursors(&mut body);

        let mut flags = flag::READ | flag::PARTITION_DONE;
        match &self.plan.projection {
            Projection::Nothing => flags |= flag::NO_BINS,
            Projection::Only(bins) => body.read_bins(bins),
            Projection::Preferably(bins) if node.keeps_empty_projections() => {
                flags |= flag::RESPOND_ALL_OPS;
                body.read_bins(bins);
            }
            Projection::Preferably(_) | Projection::Everything => {}
        }
        body.message(flags, Duration::ZERO)
    }

    fn put_cursors(&self, body: &mut Body) {
        let (mut partitions, mut digests, mut positions) = (Vec::new(), Vec::new(), Vec::new());
        for cursor in self.cursors {
            match &cursor.after {
                None => partitions.put_u16_le(cursor.partition),
                Some((digest, position)) => {
                    digests.extend_from_slice(digest);
                    positions.extend(self.range.iter().flat_map(|_| position.to_ne_bytes()));
                }
            }
        }
        let fields = [
            (field::PARTITIONS, partitions),
            (field::RESUME_DIGESTS, digests),
            (field::INDEX_POSITIONS, positions),
        ];
        for (kind, data) in fields.iter().filter(|(_, data)| !data.is_empty()) {
            body.field(*kind, data);
        }
    }
}

/// Names the index by its definition. By its name, the server would check neither set nor type.
fn put_index(body: &mut Body, index: &IndexInfo, range: &[u8]) {
    match index.collection {
        IndexCollection::None => {}
        IndexCollection::List => body.field(field::INDEX_COLLECTION, &[1]),
        IndexCollection::MapKeys => body.field(field::INDEX_COLLECTION, &[2]),
        IndexCollection::MapValues => body.field(field::INDEX_COLLECTION, &[3]),
    }
    body.field(field::INDEX_RANGE, range);
    if !index.context.is_empty() {
        body.field(field::INDEX_CONTEXT, &index.context);
    }
}

/// The range field for each value that can match anything.
pub(super) fn encode_ranges(
    set: &SetName,
    index: &IndexInfo,
    values: &[IndexValue],
) -> Result<Vec<Vec<u8>>> {
    let refuse = |why| Error::InvalidInput(format!("the index {} {why}", index.name));
    if !index.is_plain {
        return Err(refuse("is on an expression or a path that cannot be queried"));
    }
    if index.set.is_some() && index.set != set.set {
        return Err(refuse("belongs to another set"));
    }
    let encode = |particle: u8, low: &[u8], high: &[u8]| {
        let mut range = vec![1, index.bin.len() as u8];
        range.extend_from_slice(index.bin.as_bytes());
        range.push(particle);
        for end in [low, high] {
            range.put_u32(end.len() as u32);
            range.extend_from_slice(end);
        }
        range
    };
    let equal_to = |particle, bytes: &[u8]| match bytes.len() {
        ..=MAX_INDEXED_BYTES => Ok(encode(particle, bytes, bytes)),
        _ => Err(refuse("holds no value of 2,048 bytes or more")),
    };
    let mut ranges = Vec::new();
    for value in values {
        ranges.push(match (value, index.key_type) {
            (IndexValue::Range(low, high), IndexKeyType::Integer) if low > high => continue,
            (IndexValue::Range(low, high), IndexKeyType::Integer) => {
                encode(particle::INTEGER, &low.to_be_bytes(), &high.to_be_bytes())
            }
            (IndexValue::String(text), IndexKeyType::String) => {
                equal_to(particle::STRING, text.as_bytes())?
            }
            (IndexValue::Blob(bytes), IndexKeyType::Blob) => equal_to(particle::BLOB, bytes)?,
            _ => return Err(refuse("holds values of another type")),
        });
    }
    Ok(ranges)
}

//! One endpoint's share of a query, in a form that any replica can run.

use std::ops::Range;

use aerospike_arrow::PARTITIONS;
use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use chrono::{DateTime, Utc};
use datafusion::logical_expr::LogicalPlan;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::Session;
use crate::catalog::connection::Freshness;
use crate::error::{Result, error};
use crate::resolver::Pin;
use crate::session::Splits;
use crate::table::SetTable;

/// With `auto`, an endpoint is worth its fixed costs from this many records or bytes.
const RECORDS_PER_SPLIT: u64 = 250_000;
const BYTES_PER_SPLIT: u64 = 64 << 20;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Part {
    pub(crate) query_id: String,
    pub(crate) session: Session,
    pub(crate) sql: String,
    pub(crate) started: DateTime<Utc>,
    pub(crate) pins: Pins,
    /// The result's types, as promised to the client.
    pub(crate) types: Vec<String>,
    pub(crate) share: Share,
}

/// Left as text until needed: most of a ticket, and of no use to the replica that holds its plan.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Pins(Box<RawValue>);

impl Pins {
    pub(crate) fn new(pins: &[Pin]) -> Result<Self> {
        to_raw_value(pins).map(Self).map_err(|cause| error!(Internal, "{cause}"))
    }

    pub(crate) fn size(&self) -> usize {
        self.0.get().len()
    }

    pub(crate) fn open(&self) -> Result<Vec<Pin>> {
        from_ticket(self.0.get().as_bytes())
    }
}

fn from_ticket<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|_| {
        error!(
            InvalidArgument,
            "the ticket comes from another version of the gateway; run the query again"
        )
    })
}

/// Which of a query's equal partition ranges a part reads.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Share {
    pub(crate) index: u16,
    pub(crate) count: u16,
}

impl Default for Share {
    fn default() -> Self {
        Self { index: 0, count: 1 }
    }
}

impl Share {
    pub(crate) fn partitions(self) -> Range<u16> {
        let boundary = |index: u16| {
            (u32::from(PARTITIONS) * u32::from(index) / u32::from(self.count.max(1))) as u16
        };
        boundary(self.index)..boundary(self.index.saturating_add(1))
    }
}

impl Part {
    /// JSON, then a NUL and the parameters as an IPC stream if there are any.
    pub(crate) fn encode(&self, parameters: Option<&RecordBatch>) -> Result<Vec<u8>> {
        let mut bytes = serde_json::to_vec(self).map_err(|cause| error!(Internal, "{cause}"))?;
        if let Some(parameters) = parameters {
            bytes.push(0);
            let mut writer = StreamWriter::try_new(&mut bytes, parameters.schema_ref())?;
            writer.write(parameters)?;
            writer.finish()?;
        }
        Ok(bytes)
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<(Self, Option<RecordBatch>)> {
        let mut halves = bytes.splitn(2, |&byte| byte == 0);
        let part = from_ticket(halves.next().unwrap_or_default())?;
        let parameters =
            halves.next().map(|ipc| StreamReader::try_new(ipc, None)?.next().transpose());
        Ok((part, parameters.transpose()?.flatten()))
    }
}

/// How many parts an optimised plan is cut into.
pub(crate) async fn count_parts(plan: &LogicalPlan, asked: Option<Splits>) -> Result<u16> {
    let (Some(asked), Some((scan, keys))) = (asked, only_scan(plan)) else {
        return Ok(1);
    };
    Ok(match asked {
        Splits::Exactly(count) => count,
        Splits::Auto if keys.is_some() => 1,
        Splits::Auto => {
            let size = scan.catalog.connection.size(&scan.table.set, Freshness::Recent).await?;
            let warranted = size
                .records
                .div_ceil(RECORDS_PER_SPLIT)
                .max(size.records.saturating_mul(size.record_bytes).div_ceil(BYTES_PER_SPLIT));
            warranted.min(scan.catalog.settings.max_auto_splits.into()).clamp(1, PARTITIONS.into())
                as u16
        }
    })
}

/// The set under a plan that treats each record by itself, and how many keys it is read by.
pub(crate) fn only_scan(plan: &LogicalPlan) -> Option<(std::sync::Arc<SetTable>, Option<u64>)> {
    let mut has_subquery = false;
    let visited = plan.apply_subqueries(|_| {
        has_subquery = true;
        Ok(datafusion::common::tree_node::TreeNodeRecursion::Stop)
    });
    match plan {
        _ if has_subquery || visited.is_err() => None,
        LogicalPlan::TableScan(scan) if scan.fetch.is_none() => SetTable::of(scan).map(|set| {
            let keys = set.named_records(&scan.filters);
            (set, keys)
        }),
        LogicalPlan::Projection(_)
        | LogicalPlan::Filter(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Unnest(_) => only_scan(plan.inputs().first()?),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_cover_every_partition_once() {
        for count in [1, 3, 200, 4095, 4096] {
            let covered: Vec<_> =
                (0..count).flat_map(|index| Share { index, count }.partitions()).collect();
            assert_eq!(covered, (0..PARTITIONS).collect::<Vec<_>>(), "{count} shares");
        }
    }
}

//! Statistics for join order. They are all inexact, so that none ever answers a query.

use aerospike_arrow::{Access, IndexValue, Observed, Sample, Source};
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, Statistics};

use super::SetTable;
use super::need::{Collection, Need};
use super::output::Output;
use super::read_plan::ReadPlan;

/// The share of records assumed to pass a filter about which the sample says nothing.
const DEFAULT_SELECTIVITY: f64 = 0.3;
const DEFAULT_VALUE_BYTES: f64 = 16.0;

/// What a sample says of one column, scaled to the whole set.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ColumnEstimate {
    pub(crate) null_share: f64,
    pub(crate) distinct: f64,
    pub(crate) value_bytes: f64,
    pub(crate) range: Option<(i64, i64)>,
}

impl ColumnEstimate {
    pub(crate) fn of(source: &Source, sample: &Sample, records: f64) -> Option<Self> {
        let absent = Observed::default();
        let observed = match source {
            Source::Bin { name, .. } => sample.bins.get(name).unwrap_or(&absent),
            Source::Key => &sample.key,
            _ => return None,
        };
        let sampled = Some(sample.records as f64).filter(|&sampled| sampled > 0.0)?;
        let (present, distinct) = (observed.present as f64, observed.distinct() as f64);
        // Values that hardly repeat in the sample are taken to go on being new.
        let is_unique = !sample.complete && distinct > present * 0.9;
        Some(Self {
            null_share: (1.0 - present / sampled).max(0.0),
            distinct: if is_unique { distinct / sampled * records } else { distinct },
            value_bytes: observed.average_bytes() as f64,
            range: observed.integer_range(),
        })
    }

    fn selectivity(&self, need: &Need) -> f64 {
        let share = |value: &IndexValue| match (value, self.range) {
            (IndexValue::Range(low, high), Some((min, max))) if low < high => {
                (*high.min(&max) as f64 - *low.max(&min) as f64 + 1.0).max(0.0)
                    / (max as f64 - min as f64 + 1.0)
            }
            _ => 1.0 / self.distinct.max(1.0),
        };
        need.values.iter().map(share).sum::<f64>().min(1.0) * (1.0 - self.null_share)
    }
}

pub(super) fn statistics(scan: &SetTable, plan: &ReadPlan, outputs: &[Output]) -> Statistics {
    let sample = scan.catalog.connection.cached_sample(&scan.table.set);
    let records = plan.size.records as f64;
    let estimate = |source: &Source| ColumnEstimate::of(source, sample.as_ref()?, records);

    let mut rows = plan.path.records;
    if matches!(plan.path.access, Access::Scan) {
        let needs = Need::together(plan.pushed().flat_map(|condition| condition.needs.clone()));
        for need in &needs {
            let is_whole_bin =
                need.place.path.is_empty() && need.place.collection == Collection::None;
            let column = estimate(&need.place.source).filter(|_| is_whole_bin);
            rows *= column.map_or(DEFAULT_SELECTIVITY, |column| column.selectivity(need));
        }
        rows *= plan
            .pushed()
            .filter(|condition| condition.needs.is_empty())
            .map(|_| DEFAULT_SELECTIVITY)
            .product::<f64>();
    }
    let rows = rows.min(plan.limit.map_or(f64::MAX, |limit| limit as f64)).max(1.0);

    let inexact = |value: f64| Precision::Inexact(value.ceil() as usize);
    let mut row_bytes = 0.0;
    let column_statistics = outputs.iter().map(|output| {
        let column =
            estimate(&scan.columns[output.column].source).filter(|_| output.fields.is_empty());
        let fixed_width = output.field.data_type().primitive_width().map(|width| width as f64);
        let bytes = fixed_width
            .or(column.map(|column| column.value_bytes + 4.0))
            .unwrap_or(DEFAULT_VALUE_BYTES);
        row_bytes += bytes;
        ColumnStatistics {
            null_count: column
                .map_or(Precision::Absent, |column| inexact(column.null_share * rows)),
            distinct_count: column
                .map_or(Precision::Absent, |column| inexact(column.distinct.min(rows))),
            byte_size: inexact(bytes * rows),
            ..ColumnStatistics::new_unknown()
        }
    });
    let column_statistics = column_statistics.collect();
    Statistics {
        num_rows: inexact(rows),
        total_byte_size: inexact(rows * row_bytes),
        column_statistics,
    }
}

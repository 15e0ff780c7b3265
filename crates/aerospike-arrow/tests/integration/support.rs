//! What the tests share: connecting, loading, and batches as text.

use std::sync::Arc;
use std::time::{Duration, Instant};

use aeroflight_testbed::sim::{Config, Record, Simulator};
use aeroflight_testbed::{NAMESPACE, Testbed};
use aerospike_arrow::{
    Access, Cluster, ClusterConfig, Column, Digest, KeyRef, Read, Result, SetName, Source, digest,
    partition_of,
};
use arrow::array::{AsArray, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Field, Int64Type};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use futures::TryStreamExt;

pub(crate) async fn connect(bed: &Testbed) -> Cluster {
    Cluster::connect(ClusterConfig::new(bed.seeds())).await.unwrap()
}

/// Each shared testbed, with the records loaded into `set`.
pub(crate) async fn beds_with(
    set: &str,
    records: impl IntoIterator<Item = Record>,
) -> Vec<(&'static Testbed, Cluster)> {
    let records: Vec<_> = records.into_iter().collect();
    let mut beds = Vec::new();
    for bed in Testbed::all() {
        bed.enable_set_index(set);
        bed.load(set, records.clone());
        beds.push((bed, connect(bed).await));
    }
    beds
}

/// A simulator for one test alone.
pub(crate) fn own_simulator(config: Config) -> Testbed {
    Testbed::from(Simulator::start(config).unwrap())
}

pub(crate) fn set(name: &str) -> SetName {
    SetName::new(NAMESPACE, name)
}

/// Records whose key and bin `n` count from 0.
pub(crate) fn numbered(count: i64) -> impl Iterator<Item = Record> {
    (0..count).map(|n| Record::new(n).bin("n", n))
}

/// Like [`numbered`], with keys chosen to fall in the first few partitions, which one request covers.
pub(crate) fn crowded(set: &str, partitions: u16, count: i64) -> impl Iterator<Item = Record> {
    let keys = (0..).filter(move |key| partition_of(&digest_of(set, *key)) < partitions);
    (0..count).zip(keys).map(|(n, key)| Record::new(key).bin("n", n))
}

/// A scan of the bin `n`.
pub(crate) fn read_n(name: &str) -> Read {
    Read::new(set(name), vec![Column::bin("n", DataType::Int64)])
}

pub(crate) fn digest_of(set: &str, key: i64) -> Digest {
    digest(set, KeyRef::Integer(key))
}

pub(crate) fn by_keys(set: &str, keys: impl IntoIterator<Item = i64>) -> Access {
    Access::Digests(keys.into_iter().map(|key| digest_of(set, key)).collect())
}

pub(crate) fn key_column() -> Column {
    Column::new("key", DataType::Int64, Source::Key)
}

/// The whole read as one batch, after Arrow's own validation of each part.
pub(crate) async fn collect(cluster: &Cluster, read: Read) -> Result<RecordBatch> {
    let schema = read.schema();
    let batches: Vec<RecordBatch> = cluster.read(read).try_collect().await?;
    for column in batches.iter().flat_map(RecordBatch::columns) {
        column.to_data().validate_full().unwrap();
    }
    Ok(concat_batches(&schema, &batches).unwrap())
}

/// The first column's integers, sorted.
pub(crate) fn integers(batch: &RecordBatch) -> Vec<i64> {
    let column = batch.column(0).as_primitive::<Int64Type>();
    let mut values: Vec<_> = column.iter().flatten().collect();
    values.sort_unstable();
    values
}

pub(crate) async fn read_integers(cluster: &Cluster, read: Read) -> Vec<i64> {
    integers(&collect(cluster, read).await.unwrap())
}

pub(crate) fn up_to(count: i64) -> Vec<i64> {
    (0..count).collect()
}

/// Each row as its values between bars, sorted.
pub(crate) fn lines(batch: &RecordBatch) -> Vec<String> {
    let options = FormatOptions::new().with_null("NULL");
    let columns = batch.columns().iter();
    let columns: Vec<_> =
        columns.map(|column| ArrayFormatter::try_new(column, &options).unwrap()).collect();
    let line = |row| {
        columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join("|")
    };
    let mut lines: Vec<_> = (0..batch.num_rows()).map(line).collect();
    lines.sort();
    lines
}

pub(crate) async fn read_lines(cluster: &Cluster, read: Read) -> Vec<String> {
    lines(&collect(cluster, read).await.unwrap())
}

pub(crate) fn array(item: DataType) -> DataType {
    DataType::new_list(item, true)
}

pub(crate) fn map(key: DataType, value: DataType) -> DataType {
    let pair = vec![Field::new("key", key, false), Field::new("value", value, true)];
    DataType::Map(Arc::new(Field::new_struct("entries", pair, false)), false)
}

pub(crate) fn row<const N: usize>(fields: [(&str, DataType); N]) -> DataType {
    let fields = fields.map(|(name, data_type)| Field::new(name, data_type, true));
    DataType::Struct(fields.into_iter().collect())
}

/// Waits for a condition, with patience enough for a busy machine.
pub(crate) async fn eventually(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(20), "still waiting until {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

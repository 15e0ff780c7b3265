//! The official client scanning a set of scalar bins into Arrow, in this process.

use std::sync::Arc;

use aerospike::{Bins, Client, PartitionFilter, QueryPolicy, Record, Statement, Value};
use aerospike_arrow::PARTITIONS;
use anyhow::{Result, bail};
use arrow::array::{
    ArrayBuilder, ArrayRef, AsArray, BinaryBuilder, Float64Builder, Int64Builder, StringBuilder,
};
use arrow::datatypes::Int64Type;
use futures::{StreamExt, future};
use parking_lot::Mutex;

use crate::{NAMESPACE, shape::Shape};

const BATCH_ROWS: usize = 8192;

#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Scan {
    set: String,
    shape: Shape,
    /// Partition ranges to read at once.
    #[arg(long, default_value_t = 2)]
    ranges: usize,
    /// Takes records from a callback, not from the client's stream.
    #[arg(long)]
    callback: bool,
}

/// Batches, as their columns. The first column is `id`.
pub(crate) struct Batches(Vec<Vec<ArrayRef>>);

impl Batches {
    pub(crate) fn ids(&self) -> impl Iterator<Item = i64> {
        let columns = self.0.iter().map(|batch| batch[0].as_primitive::<Int64Type>());
        columns.flatten().flatten()
    }
}

impl Scan {
    pub(crate) async fn run(&self, client: Client) -> Result<Batches> {
        let client = Arc::new(client);
        let boundary = |range| usize::from(PARTITIONS) * range / self.ranges;
        let tasks = (0..self.ranges).map(|range| {
            let (first, end) = (boundary(range), boundary(range + 1));
            let (scan, client) = (self.clone(), client.clone());
            let partitions = PartitionFilter::by_range(first, end - first);
            tokio::spawn(async move { scan.read(&client, partitions).await })
        });
        let mut batches = Vec::new();
        for range in future::try_join_all(tasks).await? {
            batches.extend(range?);
        }
        Ok(Batches(batches))
    }

    async fn read(&self, client: &Client, range: PartitionFilter) -> Result<Vec<Vec<ArrayRef>>> {
        let policy = QueryPolicy::default();
        let statement = Statement::new(NAMESPACE, &self.set, Bins::All);
        let mut table = Table::new(self.shape)?;
        if !self.callback {
            let mut records = client.query(&policy, range, statement).await?.into_stream();
            while let Some(record) = records.next().await {
                table.append(&record?);
            }
            return Ok(table.finish());
        }
        let table = Arc::new(Mutex::new(table));
        let shared = table.clone();
        // A failure ends the scan short, which the caller's check of the rows notices.
        let append = move |record: aerospike::Result<Record>| {
            future::ready(record.map(|record| shared.lock().append(&record)).is_ok())
        };
        let mut query = client.query_foreach(&policy, range, statement, append).await?;
        query.wait().await?;
        Ok(table.lock().finish())
    }
}

enum Builder {
    Integer(Int64Builder),
    Double(Float64Builder),
    Text(StringBuilder),
    Blob(BinaryBuilder),
}

impl Builder {
    fn append(&mut self, value: Option<&Value>) {
        match (self, value) {
            (Self::Integer(column), Some(Value::Int(value))) => column.append_value(*value),
            (Self::Double(column), Some(Value::Float(value))) => column.append_value(value.into()),
            (Self::Text(column), Some(Value::String(value))) => column.append_value(value),
            (Self::Blob(column), Some(Value::Blob(value))) => column.append_value(value),
            (Self::Integer(column), _) => column.append_null(),
            (Self::Double(column), _) => column.append_null(),
            (Self::Text(column), _) => column.append_null(),
            (Self::Blob(column), _) => column.append_null(),
        }
    }

    fn finish(&mut self) -> ArrayRef {
        match self {
            Self::Integer(column) => ArrayBuilder::finish(column),
            Self::Double(column) => ArrayBuilder::finish(column),
            Self::Text(column) => ArrayBuilder::finish(column),
            Self::Blob(column) => ArrayBuilder::finish(column),
        }
    }
}

struct Table {
    columns: Vec<(&'static str, Builder)>,
    pending_rows: usize,
    batches: Vec<Vec<ArrayRef>>,
}

impl Table {
    fn new(shape: Shape) -> Result<Self> {
        let mut columns = Vec::new();
        for (name, sql_type) in shape.columns() {
            let builder = match sql_type {
                "bigint" => Builder::Integer(Int64Builder::new()),
                "double" => Builder::Double(Float64Builder::new()),
                "varchar" => Builder::Text(StringBuilder::new()),
                "varbinary" => Builder::Blob(BinaryBuilder::new()),
                _ => bail!("this scan reads only scalar bins, and {name} is {sql_type}"),
            };
            columns.push((name, builder));
        }
        Ok(Self { columns, pending_rows: 0, batches: Vec::new() })
    }

    fn append(&mut self, record: &Record) {
        for (position, (name, builder)) in self.columns.iter_mut().enumerate() {
            // Bins mostly come in column order, which saves hashing the name.
            builder.append(match record.bins.get_index(position) {
                Some((bin, value)) if bin == name => Some(value),
                _ => record.bins.get(*name),
            });
        }
        self.pending_rows += 1;
        if self.pending_rows == BATCH_ROWS {
            self.flush();
        }
    }

    fn flush(&mut self) {
        let columns = self.columns.iter_mut().map(|(_, builder)| builder.finish());
        self.batches.push(columns.collect());
        self.pending_rows = 0;
    }

    fn finish(&mut self) -> Vec<Vec<ArrayRef>> {
        self.flush();
        std::mem::take(&mut self.batches)
    }
}

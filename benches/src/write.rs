//! Batch writes by the official client: the loader, and the yardstick for ingest.

use aerospike::{
    BatchOperation, BatchPolicy, BatchWritePolicy, Client, Key, ResultCode, Value, operations,
};
use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};

use crate::{NAMESPACE, shape::Shape};

#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Write {
    set: String,
    shape: Shape,
    records: u64,
    /// Records in each batch.
    #[arg(long, default_value_t = 1000)]
    batch: usize,
    /// Batches in flight.
    #[arg(long, default_value_t = 4)]
    concurrency: usize,
    /// Stores each key, as the gateway's writes do.
    #[arg(long)]
    store_keys: bool,
}

impl Write {
    pub(crate) async fn run(&self, client: Client) -> Result<()> {
        let client = std::sync::Arc::new(client);
        stream::iter((0..self.records).step_by(self.batch))
            .map(|first| {
                let (write, client) = (self.clone(), client.clone());
                tokio::spawn(async move { write.batch_from(first, &client).await })
            })
            .buffer_unordered(self.concurrency)
            .map(|joined| joined?)
            .try_collect()
            .await
    }

    async fn batch_from(&self, first: u64, client: &Client) -> Result<()> {
        let record_policy =
            BatchWritePolicy { send_key: self.store_keys, ..BatchWritePolicy::default() };
        let mut writes = Vec::with_capacity(self.batch);
        for id in (first..self.records).take(self.batch) {
            let key = Key::new(NAMESPACE, &self.set, Value::Int(id as i64))?;
            let puts: Vec<_> = self.shape.record(id).iter().map(operations::put).collect();
            writes.push(BatchOperation::write(&record_policy, key, puts));
        }
        let mut policy = BatchPolicy::write_default();
        policy.base_policy.total_timeout = 60_000;
        client.batch(&policy, &mut writes).await?;
        for write in &writes {
            let code = write.result_code();
            ensure!(code == Some(ResultCode::Ok), "a write ended with {code:?}");
        }
        Ok(())
    }
}

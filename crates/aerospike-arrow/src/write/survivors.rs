//! Finds the records that keep a bin when a write removes all of its own, and so need no marker.

use std::collections::HashSet;

use futures::TryStreamExt;

use super::Writer;
use crate::read::{Plan, Projection, Sink};
use crate::wire::bins::BinName;
use crate::wire::response::Message;
use crate::{Access, Digest, Read, Result};

struct Survivors {
    removed: Vec<BinName>,
    found: Vec<Digest>,
}

impl Sink for Survivors {
    type Item = Vec<Digest>;

    fn accept(&mut self, digest: &Digest, record: &mut Message<'_>) -> Result<()> {
        while let Some(bin) = record.bins.next()? {
            if !self.removed.contains(&bin.name) {
                self.found.push(*digest);
                break;
            }
        }
        Ok(())
    }

    fn is_full(&self) -> bool {
        false
    }

    fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    fn take(&mut self) -> Result<Vec<Digest>> {
        Ok(std::mem::take(&mut self.found))
    }
}

impl Writer {
    pub(super) async fn survivors(&self, digests: Vec<Digest>) -> Result<HashSet<Digest>> {
        if digests.is_empty() {
            return Ok(HashSet::new());
        }
        let read = Read {
            access: Access::Digests(digests.into()),
            ..Read::new(self.write.set.clone(), Vec::new())
        };
        let names = self.write.columns.iter().filter_map(|column| column.bin_name());
        let removed: Vec<_> = names.map(|name| BinName::new(name.as_bytes())).collect();
        let sink = move || Ok(Survivors { removed: removed.clone(), found: Vec::new() });
        let plan = Plan::new(&self.cluster, &read, Projection::Everything)?;
        let found = self.cluster.stream(plan, sink).try_concat().await?;
        Ok(found.into_iter().collect())
    }
}

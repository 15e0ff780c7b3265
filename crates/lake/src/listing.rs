//! Finds the files that hold a table's rows.

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use crate::error::{Error, Result, bail, error};
use crate::generation::Generation;
use crate::store::{CONCURRENT_REQUESTS, Object, Store, is_hidden};

const MAX_FILES: usize = 1_000_000;

/// Decides which partition folders are worth opening.
pub(crate) trait Pruner: Sync {
    /// Whether `folder` may hold rows that the query wants.
    fn may_match(&self, folder: &str) -> bool;

    /// Whether some folders within `folder` might be passed over.
    fn can_prune_below(&self, folder: &str) -> bool;
}

/// Opens every folder.
pub(crate) struct Everything;

impl Pruner for Everything {
    fn may_match(&self, _folder: &str) -> bool {
        true
    }

    fn can_prune_below(&self, _folder: &str) -> bool {
        false
    }
}

/// What is at a location.
#[derive(Debug, Default)]
pub(crate) struct Listing {
    /// Those that are neither hidden nor empty, of every generation, in order of path.
    pub files: Vec<Object>,
    /// The generations that have a marker, oldest first.
    pub generations: Vec<Generation>,
}

impl Listing {
    pub(crate) async fn read(store: &dyn Store, pruner: &dyn Pruner) -> Result<Self> {
        let mut listing = Self::default();
        let (mut folders, mut is_empty) = (vec![String::new()], true);
        while !folders.is_empty() {
            let list = |folder: String| async move {
                store.list(&folder, !pruner.can_prune_below(&folder)).await
            };
            let mut pages = stream::iter(std::mem::take(&mut folders))
                .map(list)
                .buffer_unordered(CONCURRENT_REQUESTS);
            while let Some(entries) = pages.try_next().await? {
                is_empty &= entries.files.is_empty() && entries.folders.is_empty();
                for folder in entries.folders {
                    if is_data_folder(store, &folder)? && pruner.may_match(&folder) {
                        folders.push(folder);
                    }
                }
                for file in entries.files {
                    listing.generations.extend(Generation::of_marker(&file.path));
                    let name = file.path.rsplit('/').next().unwrap_or_default();
                    if is_data_folder(store, file.folder())?
                        && !is_hidden(name, false)
                        && file.size > 0
                    {
                        listing.files.push(file);
                    }
                }
                if listing.files.len() + folders.len() > MAX_FILES {
                    bail!(
                        ResourceExhausted,
                        "{} has over {MAX_FILES} files. Filter on its partition columns",
                        store.location()
                    );
                }
            }
        }
        if is_empty {
            listing.files.extend(store.find("").await?.filter(|file| file.size > 0));
        }
        listing.files.sort_unstable_by(|left, right| left.path.cmp(&right.path));
        listing.generations.sort_unstable();
        Ok(listing)
    }

    /// The markers alone.
    pub(crate) async fn top(store: &dyn Store) -> Result<Self> {
        let entries = store.list("", false).await?;
        entries.folders.iter().try_for_each(|folder| is_data_folder(store, folder).map(drop))?;
        let generations = entries
            .files
            .iter()
            .filter_map(|file| Generation::of_marker(&file.path))
            .sorted()
            .collect();
        Ok(Self { files: Vec::new(), generations })
    }

    /// The files of one table. Of its own lineage those are the files of `own`, and of any other
    /// lineage those of the oldest generation, which stands until its replacement is committed.
    pub(crate) async fn into_table(
        mut self,
        store: &dyn Store,
        own: Option<Generation>,
    ) -> Result<Vec<Object>> {
        self.check_not_replaced(store, own)?;
        let is_own = |generation: Generation| own.is_some_and(|own| own.is_related_to(generation));
        self.generations.retain(|&generation| !is_own(generation) || own == Some(generation));
        self.generations.dedup_by(|later, oldest| later.is_related_to(*oldest));
        for generation in &self.generations {
            if store.find(&generation.marker()).await?.is_none() {
                return Err(replaced(store));
            }
        }
        let is_superseded = |of_file: Generation| {
            let mut current = own.iter().chain(&self.generations);
            current
                .find(|current| current.is_related_to(of_file))
                .is_some_and(|current| *current != of_file)
        };
        self.files.retain(|file| !Generation::of_file(&file.path).is_some_and(is_superseded));
        Ok(self.files)
    }

    pub(crate) fn check_not_replaced(
        &self,
        store: &dyn Store,
        own: Option<Generation>,
    ) -> Result<()> {
        match own {
            Some(own)
                if !self.generations.contains(&own)
                    && self.generations.iter().any(|other| other.is_related_to(own)) =>
            {
                Err(replaced(store))
            }
            _ => Ok(()),
        }
    }
}

fn replaced(store: &dyn Store) -> Error {
    error!(
        Aborted,
        "the table at {} has just been replaced. Run the statement again",
        store.location()
    )
}

fn is_data_folder(store: &dyn Store, folder: &str) -> Result<bool> {
    let table_format = match folder.split('/').find(|name| is_hidden(name, true)) {
        None => return Ok(true),
        Some("_delta_log") => "Delta Lake",
        Some(".hoodie") => "Hudi",
        Some(_) => return Ok(false),
    };
    bail!(
        FailedPrecondition,
        "{} holds a {table_format} table, which is not supported: its files include rows that have been deleted or updated",
        store.location()
    )
}

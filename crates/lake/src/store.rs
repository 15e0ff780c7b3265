//! One table's location, as files. Paths are relative to the location, with `/` between names.

mod disk;
mod s3;

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

use crate::error::{Error, Result, error};
use crate::location::Location;
pub(crate) use disk::Disk;
pub(crate) use s3::S3;
pub use s3::S3Settings;

/// How many small requests, such as listings and deletions, a statement makes at once.
pub(crate) const CONCURRENT_REQUESTS: usize = 16;

#[derive(Debug, Clone)]
pub(crate) struct Object {
    /// Empty if the location is itself a file.
    pub path: String,
    pub size: u64,
    /// Changes when the content does.
    pub version: Option<String>,
}

impl Object {
    pub(crate) fn folder(&self) -> &str {
        self.path.rsplit_once('/').map_or("", |(folder, _)| folder)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Entries {
    pub files: Vec<Object>,
    /// Those that were not looked into.
    pub folders: Vec<String>,
}

#[async_trait]
pub(crate) trait Store: Debug + Send + Sync {
    fn location(&self) -> &Location;

    /// What a folder holds; nothing, if it is missing. With `deep`, the store may list the files
    /// of the folders within, in place of those folders.
    async fn list(&self, folder: &str, deep: bool) -> Result<Entries>;

    /// The file at `path`, if there is one.
    async fn find(&self, path: &str) -> Result<Option<Object>>;

    async fn open(&self, object: &Object) -> Result<Arc<dyn Content>>;

    /// Begins a file that nobody sees until it is published.
    fn create(&self, path: &str) -> Result<Box<dyn Upload>>;

    /// Succeeds if the file is already gone.
    async fn delete(&self, path: &str) -> Result<()>;
}

/// The bytes of a file as it was listed.
#[async_trait]
pub(crate) trait Content: Debug + Send + Sync {
    async fn read(&self, range: Range<u64>) -> Result<Bytes>;
}

#[async_trait]
pub(crate) trait Upload: Send {
    async fn write(&mut self, bytes: Bytes) -> Result<()>;

    /// Stores all that was written, still unseen, and frees the buffers.
    async fn close(&mut self) -> Result<()>;

    /// Makes the whole file appear at once.
    async fn publish(&mut self) -> Result<()>;

    /// Undoes all of the above.
    async fn discard(&mut self) -> Result<()>;
}

/// Whether a name is that of a marker, a checksum or a work folder, by Hadoop's convention.
pub(crate) fn is_hidden(name: &str, is_folder: bool) -> bool {
    match is_folder {
        true => name.starts_with(['_', '.']) && !name.contains('='),
        false => {
            name.starts_with(['_', '.'])
                || name.ends_with("_$folder$")
                || name.ends_with("._COPYING_")
        }
    }
}

fn changed(url: &str) -> Error {
    error!(Aborted, "{url} was changed or deleted while it was being read. Run the statement again")
}

//! Objects in S3 and in servers like it.

mod failure;
mod settings;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{
    GetOptions, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt, PutPayload,
};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::{Content, Entries, Object, Store, Upload, changed};
use crate::error::{Error, ErrorKind, Result, bail, error};
use crate::location::Location;
pub use settings::S3Settings;

/// S3's smallest. Some servers want all parts but the last to be of one size.
const PART_BYTES: usize = 5 << 20;
const CONCURRENT_PARTS: usize = 8;

/// A client for each bucket that the operator allows.
#[derive(Default)]
pub(crate) struct S3 {
    buckets: BTreeMap<String, Arc<dyn ObjectStore>>,
}

impl S3 {
    pub(crate) fn new(allowed: &[Location], settings: &S3Settings) -> Result<Self> {
        let mut buckets = BTreeMap::new();
        for bucket in allowed.iter().filter_map(Location::bucket) {
            if !buckets.contains_key(bucket) {
                buckets.insert(bucket.to_owned(), settings.client(bucket)?);
            }
        }
        Ok(Self { buckets })
    }

    pub(crate) fn store(&self, location: &Location) -> Option<Arc<dyn Store>> {
        Some(Arc::new(Prefix {
            client: Arc::clone(self.buckets.get(location.bucket()?)?),
            location: Arc::new(location.clone()),
            parts_in_flight: Arc::new(Semaphore::new(CONCURRENT_PARTS)),
        }))
    }
}

#[derive(Clone)]
struct Prefix {
    client: Arc<dyn ObjectStore>,
    location: Arc<Location>,
    parts_in_flight: Arc<Semaphore>,
}

/// The client's own form shows the endpoint.
impl std::fmt::Debug for Prefix {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(self.location.as_str())
    }
}

impl Prefix {
    fn key(&self, path: &str) -> Result<Path> {
        let names: Vec<_> = self
            .location
            .segments()
            .iter()
            .map(String::as_str)
            .chain(path.split_terminator('/'))
            .collect();
        Path::parse(names.join("/")).map_err(|error| self.failure(path, &error.into()))
    }

    fn path(&self, key: &Path) -> Result<String> {
        let names: Vec<_> = key.as_ref().split('/').map(str::to_owned).collect();
        match names.strip_prefix(self.location.segments()) {
            Some(rest) => Ok(rest.join("/")),
            None => bail!(Unavailable, "the S3 server listed an object outside {}", self.location),
        }
    }

    fn object(&self, meta: ObjectMeta) -> Result<Object> {
        Ok(Object { path: self.path(&meta.location)?, size: meta.size, version: meta.e_tag })
    }

    fn failure(&self, path: &str, error: &object_store::Error) -> Error {
        failure::describe(&self.location.url_of(path), error)
    }
}

#[async_trait]
impl Store for Prefix {
    fn location(&self) -> &Location {
        &self.location
    }

    async fn list(&self, folder: &str, deep: bool) -> Result<Entries> {
        let key = self.key(folder)?;
        let listed = match deep {
            true => self
                .client
                .list(Some(&key))
                .try_collect()
                .await
                .map(|objects| (objects, Vec::new())),
            false => self
                .client
                .list_with_delimiter(Some(&key))
                .await
                .map(|page| (page.objects, page.common_prefixes)),
        };
        let (objects, folders): (Vec<_>, _) =
            listed.map_err(|error| self.failure(folder, &error))?;
        // Consoles mark a folder with an object of the folder's own name.
        let files =
            objects.into_iter().filter(|meta| meta.location != key).map(|meta| self.object(meta));
        let folders =
            folders.iter().filter(|folder| **folder != key).map(|folder| self.path(folder));
        Ok(Entries {
            files: files.collect::<Result<_>>()?,
            folders: folders.collect::<Result<_>>()?,
        })
    }

    async fn find(&self, path: &str) -> Result<Option<Object>> {
        let key = self.key(path)?;
        if key.as_ref().is_empty() {
            return Ok(None);
        }
        match self.client.head(&key).await {
            Ok(meta) => self.object(meta).map(Some),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            // A policy for `prefix/*` does not cover the key `prefix`.
            Err(object_store::Error::PermissionDenied { .. }) if path.is_empty() => Ok(None),
            Err(error) => Err(self.failure(path, &error)),
        }
    }

    async fn open(&self, object: &Object) -> Result<Arc<dyn Content>> {
        Ok(Arc::new(Download {
            prefix: self.clone(),
            key: self.key(&object.path)?,
            object: object.clone(),
        }))
    }

    fn create(&self, path: &str) -> Result<Box<dyn Upload>> {
        Ok(Box::new(Multipart {
            prefix: self.clone(),
            key: self.key(path)?,
            path: path.to_owned(),
            upload: None,
            unsent: Vec::new(),
            parts: JoinSet::new(),
            may_be_published: false,
        }))
    }

    async fn delete(&self, path: &str) -> Result<()> {
        match self.client.delete(&self.key(path)?).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(self.failure(path, &error)),
        }
    }
}

#[derive(Debug)]
struct Download {
    prefix: Prefix,
    key: Path,
    object: Object,
}

#[async_trait]
impl Content for Download {
    async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let options = GetOptions {
            range: Some(range.into()),
            if_match: self.object.version.clone(),
            ..GetOptions::default()
        };
        let bytes = async { self.prefix.client.get_opts(&self.key, options).await?.bytes().await };
        bytes.await.map_err(|error| match error {
            object_store::Error::NotFound { .. } | object_store::Error::Precondition { .. } => {
                changed(&self.prefix.location.url_of(&self.object.path))
            }
            other => self.prefix.failure(&self.object.path, &other),
        })
    }
}

/// Even a small file goes up in parts, because S3 shows none of it until it is completed.
struct Multipart {
    prefix: Prefix,
    key: Path,
    path: String,
    upload: Option<Box<dyn MultipartUpload>>,
    unsent: Vec<u8>,
    parts: JoinSet<object_store::Result<()>>,
    may_be_published: bool,
}

impl Multipart {
    async fn send_part(&mut self) -> Result<()> {
        while let Some(sent) = self.parts.try_join_next() {
            self.check(sent)?;
        }
        let upload = match self.upload.take() {
            Some(upload) => upload,
            None => self
                .prefix
                .client
                .put_multipart(&self.key)
                .await
                .map_err(|error| self.failure(&error))?,
        };
        let permit = Arc::clone(&self.prefix.parts_in_flight).acquire_owned().await;
        let part = self.upload.insert(upload).put_part(std::mem::take(&mut self.unsent).into());
        self.parts.spawn(async move {
            let _permit = permit;
            part.await
        });
        Ok(())
    }

    fn check(&self, sent: Result<object_store::Result<()>, tokio::task::JoinError>) -> Result<()> {
        sent.map_err(|error| error!(Internal, "{error}"))?.map_err(|error| self.failure(&error))
    }

    fn failure(&self, error: &object_store::Error) -> Error {
        self.prefix.failure(&self.path, error)
    }
}

#[async_trait]
impl Upload for Multipart {
    async fn write(&mut self, mut bytes: Bytes) -> Result<()> {
        while !bytes.is_empty() {
            self.unsent.extend_from_slice(
                &bytes.split_to(bytes.len().min(PART_BYTES - self.unsent.len())),
            );
            if self.unsent.len() == PART_BYTES {
                self.send_part().await?;
            }
        }
        Ok(())
    }

    async fn close(&mut self) -> Result<()> {
        if !self.unsent.is_empty() {
            self.send_part().await?;
        }
        while let Some(sent) = self.parts.join_next().await {
            self.check(sent)?;
        }
        Ok(())
    }

    async fn publish(&mut self) -> Result<()> {
        self.may_be_published = true;
        let published = match &mut self.upload {
            Some(upload) => upload.complete().await,
            None => self.prefix.client.put(&self.key, PutPayload::new()).await,
        };
        published.map_err(|error| self.failure(&error))?;
        self.upload = None;
        Ok(())
    }

    async fn discard(&mut self) -> Result<()> {
        // A part that arrived after the abort would be stored, and paid for, for good.
        while self.parts.join_next().await.is_some() {}
        if self.may_be_published {
            self.prefix.delete(&self.path).await?;
        }
        let Some(mut upload) = self.upload.take() else {
            return Ok(());
        };
        match upload.abort().await.map_err(|error| self.failure(&error)) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }
}

//! Files on the gateway's own file system.
//!
//! Every name below the allowed folder is opened relative to its parent's descriptor, without
//! following links, so that a link put in place after a check cannot lead outside either.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

use super::{Content, Entries, Object, Store, Upload, changed, is_hidden};
use crate::error::{Error, ErrorKind, Result, bail, error};
use crate::location::Location;

const READ: OFlags = OFlags::RDONLY.union(OFlags::CLOEXEC).union(OFlags::NONBLOCK);

#[derive(Debug, Clone)]
pub(crate) struct Disk {
    location: Arc<Location>,
    /// How many of the location's leading names the operator gave. Links among those are followed.
    trusted: usize,
}

impl Disk {
    pub(crate) fn new(location: &Location, allowed: &Location) -> Self {
        Self { location: Arc::new(location.clone()), trusted: allowed.segments().len() }
    }

    /// Opens a file or a folder. With `create`, it and its missing parents are made as folders.
    fn descend(&self, path: &str, create: bool) -> io::Result<OwnedFd> {
        let (trusted, rest) = self.location.segments().split_at(self.trusted);
        let root = PathBuf::from(format!("/{}", trusted.join("/")));
        let mut current = fs::open(&root, READ, Mode::empty()).map_err(|errno| match errno {
            // More likely a volume that is not mounted than an empty table.
            Errno::NOENT => {
                io::Error::other("the folder that --external-location names does not exist")
            }
            other => other.into(),
        })?;
        for name in rest.iter().map(String::as_str).chain(path.split_terminator('/')) {
            if name == ".." {
                return Err(io::ErrorKind::PermissionDenied.into());
            }
            if create {
                match fs::mkdirat(&current, name, Mode::from_raw_mode(0o777)) {
                    Ok(()) => fs::fsync(&current)?,
                    Err(Errno::EXIST) => {}
                    Err(errno) => return Err(errno.into()),
                }
            }
            current = fs::openat(&current, name, READ | OFlags::NOFOLLOW, Mode::empty())?;
        }
        Ok(current)
    }

    fn entries(&self, folder: &str) -> Result<Entries> {
        let failed = |error| self.failure(folder, error);
        let Some(descriptor) = if_present(self.descend(folder, false)).map_err(failed)? else {
            return Ok(Entries::default());
        };
        let mut entries = Entries::default();
        let names = match Dir::read_from(&descriptor) {
            Err(Errno::NOTDIR) => return Ok(entries),
            other => other.map_err(|errno| failed(errno.into()))?,
        };
        for entry in names {
            let entry = entry.map_err(|errno| failed(errno.into()))?;
            let name = entry.file_name().to_string_lossy();
            let path =
                if folder.is_empty() { name.to_string() } else { format!("{folder}/{name}") };
            let stat = fs::statat(&descriptor, entry.file_name(), AtFlags::SYMLINK_NOFOLLOW);
            let Some(stat) = if_present(stat.map_err(io::Error::from)).map_err(failed)? else {
                continue;
            };
            let url = || self.location.url_of(&path);
            match FileType::from_raw_mode(stat.st_mode) {
                _ if name == "." || name == ".." => {}
                _ if entry.file_name().to_str().is_err() => {
                    bail!(FailedPrecondition, "the name of {} is not UTF-8", url())
                }
                FileType::RegularFile => entries.files.push(object(path, &stat)),
                FileType::Directory => entries.folders.push(path),
                _ if is_hidden(&name, true) => {}
                FileType::Symlink => return Err(self.failure(&path, Errno::LOOP.into())),
                _ => bail!(FailedPrecondition, "{} is neither a plain file nor a folder", url()),
            }
        }
        Ok(entries)
    }

    fn file(&self, path: &str) -> io::Result<Option<(File, Object)>> {
        let Some(descriptor) = if_present(self.descend(path, false))? else {
            return Ok(None);
        };
        let stat = fs::fstat(&descriptor)?;
        let is_file = FileType::from_raw_mode(stat.st_mode) == FileType::RegularFile;
        Ok(is_file.then(|| (descriptor.into(), object(path.to_owned(), &stat))))
    }

    /// Removes a file, and the partition folders that it leaves empty.
    fn remove(&self, path: &str) -> io::Result<()> {
        let unlink = |path, flags| {
            let (folder, name) = split(path);
            Ok(fs::unlinkat(self.descend(folder, false)?, name, flags)?)
        };
        if_present(unlink(path, AtFlags::empty()))?;
        let mut folder = split(path).0;
        while !folder.is_empty() && unlink(folder, AtFlags::REMOVEDIR).is_ok() {
            folder = split(folder).0;
        }
        Ok(())
    }

    fn failure(&self, path: &str, error: io::Error) -> Error {
        let url = self.location.url_of(path);
        if Errno::from_io_error(&error) == Some(Errno::LOOP) {
            return error!(
                PermissionDenied,
                "{url} is, or lies behind, a symbolic link. Links within an --external-location are not followed"
            );
        }
        let kind = match error.kind() {
            io::ErrorKind::UnexpectedEof => return changed(&url),
            io::ErrorKind::NotFound | io::ErrorKind::Other => ErrorKind::NotFound,
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
                ErrorKind::PermissionDenied
            }
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                ErrorKind::ResourceExhausted
            }
            io::ErrorKind::InvalidFilename | io::ErrorKind::NotADirectory => {
                ErrorKind::InvalidArgument
            }
            _ => ErrorKind::Unavailable,
        };
        Error::new(kind, format!("{url}: {error}"))
    }

    /// Does blocking work on `path`, away from the async threads.
    async fn run<T: Send + 'static>(
        &self,
        path: &str,
        work: impl FnOnce(&Self, &str) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (disk, owned) = (self.clone(), path.to_owned());
        let outcome = tokio::task::spawn_blocking(move || work(&disk, &owned)).await;
        outcome
            .map_err(|error| error!(Internal, "{error}"))?
            .map_err(|error| self.failure(path, error))
    }
}

#[async_trait]
impl Store for Disk {
    fn location(&self) -> &Location {
        &self.location
    }

    async fn list(&self, folder: &str, _deep: bool) -> Result<Entries> {
        self.run(folder, |disk, folder| Ok(disk.entries(folder))).await?
    }

    async fn find(&self, path: &str) -> Result<Option<Object>> {
        Ok(self.run(path, Self::file).await?.map(|(_, object)| object))
    }

    async fn open(&self, listed: &Object) -> Result<Arc<dyn Content>> {
        match self.run(&listed.path, Self::file).await? {
            Some((file, found)) if found.version == listed.version && found.size == listed.size => {
                Ok(Arc::new(OpenFile {
                    disk: self.clone(),
                    path: found.path,
                    file: Arc::new(file),
                }))
            }
            _ => Err(changed(&self.location.url_of(&listed.path))),
        }
    }

    fn create(&self, path: &str) -> Result<Box<dyn Upload>> {
        Ok(Box::new(Draft { disk: self.clone(), path: path.to_owned(), file: None }))
    }

    async fn delete(&self, path: &str) -> Result<()> {
        self.run(path, Self::remove).await
    }
}

#[derive(Debug)]
struct OpenFile {
    disk: Disk,
    path: String,
    file: Arc<File>,
}

#[async_trait]
impl Content for OpenFile {
    async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let file = Arc::clone(&self.file);
        let read = move |_: &Disk, _: &str| {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            file.read_exact_at(&mut bytes, range.start)?;
            Ok(bytes.into())
        };
        self.disk.run(&self.path, read).await
    }
}

/// A file that is written under a hidden name at the top of the location, and then moved.
struct Draft {
    disk: Disk,
    path: String,
    file: Option<File>,
}

impl Draft {
    fn hidden_name(path: &str) -> String {
        format!(".{}.tmp", split(path).1)
    }

    async fn take_file(&mut self) -> Result<File> {
        let create = |disk: &Disk, path: &str| {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            Ok(fs::openat(
                disk.descend("", true)?,
                Self::hidden_name(path),
                flags,
                Mode::from_raw_mode(0o666),
            )?
            .into())
        };
        match self.file.take() {
            Some(file) => Ok(file),
            None => self.disk.run(&self.path, create).await,
        }
    }
}

#[async_trait]
impl Upload for Draft {
    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        let mut file = self.take_file().await?;
        self.file = Some(
            self.disk.run(&self.path, move |_, _| file.write_all(&bytes).map(|()| file)).await?,
        );
        Ok(())
    }

    async fn close(&mut self) -> Result<()> {
        let file = self.take_file().await?;
        self.disk.run(&self.path, move |_, _| file.sync_data()).await
    }

    async fn publish(&mut self) -> Result<()> {
        let publish = |disk: &Disk, path: &str| {
            let (folder, name) = split(path);
            let folder = disk.descend(folder, true)?;
            fs::renameat(disk.descend("", false)?, Self::hidden_name(path), &folder, name)?;
            Ok(fs::fsync(folder)?)
        };
        self.disk.run(&self.path, publish).await
    }

    async fn discard(&mut self) -> Result<()> {
        self.file = None;
        let discard = |disk: &Disk, path: &str| {
            let hidden = Self::hidden_name(path);
            match disk.file(&hidden)? {
                Some(_) => disk.remove(&hidden),
                None => disk.remove(path),
            }
        };
        self.disk.run(&self.path, discard).await
    }
}

fn object(path: String, stat: &Stat) -> Object {
    let version = format!("{}-{}.{}", stat.st_ino, stat.st_mtime, stat.st_mtime_nsec);
    Object { path, size: stat.st_size as u64, version: Some(version) }
}

/// A path's folder and its last name.
fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

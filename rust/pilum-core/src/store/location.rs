use std::fmt;
use std::io::ErrorKind;
use std::path::{Component, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::UNIX_EPOCH;

use bytes::Bytes;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};

use crate::{Error, Result};

/// A write to it returns only when the file and its folder entry are on disk.
static LOCAL_DISK: LazyLock<Arc<dyn ObjectStore>> = LazyLock::new(|| Arc::new(LocalFileSystem::new().with_fsync(true)));

/// A file or folder in a store.
#[derive(Debug, Clone)]
pub struct Location {
    pub(super) store: Arc<dyn ObjectStore>,
    pub(super) path: Path,
    /// An absolute path on the local disk, or else a URL.
    uri: String,
    local: bool,
}

/// What tells one state of a file from another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    /// The length in bytes.
    pub size: u64,
    /// The time of the last change, in nanoseconds since the Unix epoch.
    pub modified_ns: i64,
}

impl Location {
    /// The place that a path or a `file://` URL names. It need not exist.
    pub fn parse(uri: &str) -> Result<Self> {
        let bad = |cause: &dyn fmt::Display| Error::invalid(format!("cannot use the path {uri:?}: {cause}"));
        let path = match url::Url::parse(uri) {
            Ok(url) if url.scheme() == "file" => url.to_file_path().map_err(|()| bad(&"it names another host"))?,
            Ok(url) if uri.contains("://") => {
                return Err(Error::Unsupported(format!("{}:// is not supported; give a local path", url.scheme())));
            }
            _ => match uri.strip_prefix("~/").zip(std::env::home_dir()) {
                Some((rest, home)) => home.join(rest),
                None => PathBuf::from(uri),
            },
        };
        let path = without_parent_steps(&std::path::absolute(path).map_err(|cause| bad(&cause))?);
        let text = path.to_str().ok_or_else(|| bad(&"it is not UTF-8"))?;
        let in_store = Path::parse(text).map_err(|cause| bad(&cause))?;
        Ok(Self { store: LOCAL_DISK.clone(), path: in_store, uri: text.to_owned(), local: true })
    }

    /// The root of any store. `uri` names it in errors and in cache keys.
    pub fn in_store(store: Arc<dyn ObjectStore>, uri: &str) -> Self {
        Self { store, path: Path::default(), uri: uri.to_owned(), local: false }
    }

    /// The place at a relative `path` below this one.
    pub fn join(&self, path: &str) -> Self {
        let in_store = path.split('/').fold(self.path.clone(), |parent, part| parent.join(part));
        Self { path: in_store, uri: format!("{}/{path}", self.uri), store: self.store.clone(), local: self.local }
    }

    /// An absolute path on the local disk, or else a URL.
    pub fn uri(&self) -> &str {
        &self.uri
    }

    /// The path, if the place is on the local disk.
    pub fn local_path(&self) -> Option<&std::path::Path> {
        self.local.then(|| self.uri.as_ref())
    }

    /// The file's size and modification time, or `None` if there is no such file.
    pub async fn stamp(&self) -> Result<Option<Stamp>> {
        let Some(path) = self.local_path() else {
            let found = self.found(self.store.head(&self.path).await)?;
            let nanos = |meta: &object_store::ObjectMeta| meta.last_modified.timestamp_nanos_opt().unwrap_or(0);
            return Ok(found.map(|meta| Stamp { size: meta.size, modified_ns: nanos(&meta) }));
        };
        Ok(self.found_locally(std::fs::metadata(path))?.map(|meta| {
            let since_epoch = meta.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
            Stamp { size: meta.len(), modified_ns: since_epoch.map_or(0, |since| since.as_nanos() as i64) }
        }))
    }

    /// The whole of a small file, or `None` if there is no such file.
    pub async fn get(&self) -> Result<Option<Bytes>> {
        match self.local_path() {
            Some(path) => Ok(self.found_locally(std::fs::read(path))?.map(Bytes::from)),
            None => self.found(async { self.store.get(&self.path).await?.bytes().await }.await),
        }
    }

    /// The names of the files directly in this folder, in any order.
    pub async fn list(&self) -> Result<Vec<String>> {
        let listing = self.store.list_with_delimiter(Some(&self.path)).await.map_err(|cause| self.failed(cause))?;
        Ok(listing.objects.iter().filter_map(|meta| meta.location.filename().map(String::from)).collect())
    }

    /// Writes the file, atomically and durably, over any that is there.
    pub async fn put(&self, bytes: Vec<u8>) -> Result<()> {
        self.store.put(&self.path, bytes.into()).await.map(drop).map_err(|cause| self.failed(cause))
    }

    /// Writes the file, atomically and durably, and fails if one is there.
    ///
    /// A failure does not show that the write had no effect: the store's reply may have been lost.
    pub async fn put_if_absent(&self, bytes: Vec<u8>) -> Result<()> {
        let put = self.store.put_opts(&self.path, bytes.into(), PutMode::Create.into());
        put.await.map(drop).map_err(|cause| self.failed(cause))
    }

    /// Removes the file, if it is there.
    pub async fn delete(&self) -> Result<()> {
        self.found(self.store.delete(&self.path).await).map(drop)
    }

    pub(super) fn failed(&self, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
        Error::storage(self, cause)
    }

    pub(super) fn found<T>(&self, outcome: object_store::Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            other => other.map(Some).map_err(|cause| self.failed(cause)),
        }
    }

    pub(super) fn found_locally<T>(&self, outcome: std::io::Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            other => other.map(Some).map_err(|cause| self.failed(cause)),
        }
    }
}

/// Stores refuse `..` in a path. Resolve each as the system would, through any symbolic link before it.
fn without_parent_steps(path: &std::path::Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            resolved = resolved.canonicalize().unwrap_or(resolved);
            resolved.pop();
        } else {
            resolved.push(part);
        }
    }
    resolved
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.uri)
    }
}

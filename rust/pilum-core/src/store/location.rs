use std::fmt;
use std::io::ErrorKind;
use std::path::{Component, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};

use super::cloud::Remote;
use super::{Stamp, StorageOptions};
use crate::{Error, Result};

/// A write to it returns only when the file and its folder entry are on disk.
static LOCAL_DISK: LazyLock<Arc<dyn ObjectStore>> = LazyLock::new(|| Arc::new(LocalFileSystem::new().with_fsync(true)));

/// A file or folder in a store.
#[derive(Clone)]
pub struct Location {
    /// `None` for the local disk.
    pub(super) remote: Option<Arc<Remote>>,
    pub(super) path: Path,
    /// An absolute path on the local disk, or else a URL.
    pub(super) uri: String,
    options: Arc<StorageOptions>,
}

impl Location {
    /// The place that a path or a URL names. It need not exist.
    pub fn parse(uri: &str) -> Result<Self> {
        Self::with_options(uri, Arc::default())
    }

    /// The place that a path or a URL names, with the settings that this one has.
    pub fn resolve(&self, uri: &str) -> Result<Self> {
        Self::with_options(uri, self.options.clone())
    }

    pub(super) fn with_options(uri: &str, options: Arc<StorageOptions>) -> Result<Self> {
        let bad = |cause: &dyn fmt::Display| Error::invalid(format!("cannot use the path {uri:?}: {cause}"));
        let is_of_scheme = |byte: u8| byte.is_ascii_alphanumeric() || b"+-".contains(&byte);
        let is_scheme = |text: &str| !text.is_empty() && text.bytes().all(is_of_scheme);
        let path = match uri.split_once("://").filter(|(scheme, _)| is_scheme(scheme)) {
            Some(("file", _)) => url::Url::parse(uri)
                .map_err(|cause| bad(&cause))?
                .to_file_path()
                .map_err(|()| bad(&"it names another host"))?,
            Some((scheme, rest)) => {
                // A key is taken as it is spelled, as the stores' own tools do.
                let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
                let is_signed = key.contains('?') && key.to_lowercase().contains("sig") && key.contains('&');
                if bucket.contains([':', '?']) || is_signed {
                    return Err(Error::invalid(
                        "a URL cannot hold a port or credentials; give those as storage options",
                    ));
                }

                let remote = match &scheme.to_lowercase()[..] {
                    "memory" => Remote::given(&format!("memory://{bucket}"), super::memory::store(bucket)),
                    scheme => Remote::connect(scheme, bucket, &options)?,
                };
                let root = Self { uri: remote.root.clone(), remote: Some(remote), path: Path::default(), options };
                return Ok(root.at(Path::parse(key).map_err(|cause| bad(&cause))?));
            }
            None => match uri.strip_prefix("~/").zip(std::env::home_dir()) {
                Some((rest, home)) => home.join(rest),
                None => PathBuf::from(uri),
            },
        };

        let path = without_parent_steps(&std::path::absolute(path).map_err(|cause| bad(&cause))?);
        let text = path.to_str().ok_or_else(|| bad(&"it is not UTF-8"))?;
        Ok(Self { remote: None, path: Path::parse(text).map_err(|cause| bad(&cause))?, uri: text.to_owned(), options })
    }

    /// The root of any store. `uri` names it in errors and in cache keys.
    pub fn in_store(store: Arc<dyn ObjectStore>, uri: &str) -> Self {
        Self {
            remote: Some(Remote::given(uri, store)),
            path: Path::default(),
            uri: uri.to_owned(),
            options: Arc::default(),
        }
    }

    /// Another place in the same store.
    pub(super) fn at(&self, path: Path) -> Self {
        let root = self.remote.as_ref().map_or("", |remote| &remote.root);
        let uri = if path.as_ref().is_empty() { root.into() } else { format!("{root}/{path}") };
        Self { uri, path, remote: self.remote.clone(), options: self.options.clone() }
    }

    /// The place at a relative `path` below this one.
    pub fn join(&self, path: &str) -> Self {
        self.at(path.split('/').fold(self.path.clone(), |parent, part| parent.join(part)))
    }

    /// An absolute path on the local disk, or else a URL.
    pub fn uri(&self) -> &str {
        &self.uri
    }

    /// The path, if the place is on the local disk.
    pub fn local_path(&self) -> Option<&std::path::Path> {
        self.remote.is_none().then(|| self.uri.as_ref())
    }

    /// The place at a relative `path` below this one, spelled as the store has it. [`Self::join`] escapes some characters.
    pub fn join_verbatim(&self, path: &str) -> Result<Self> {
        let parsed = Path::parse(format!("{}/{path}", self.path));
        Ok(self.at(parsed.map_err(|cause| Error::invalid(format!("cannot use the path {path:?} in {self}: {cause}")))?))
    }

    /// The folder that holds it, unless it is the root of its store.
    pub fn parent(&self) -> Option<Self> {
        self.path.parent().map(|parent| self.at(parent))
    }

    /// The last part of its path.
    pub fn name(&self) -> &str {
        self.path.filename().unwrap_or_default()
    }

    /// This folder as a store of its own, for a library that reads it.
    pub fn as_store(&self) -> Result<Arc<dyn ObjectStore>> {
        Ok(Arc::new(PrefixStore::new(self.store()?, self.path.clone())))
    }

    pub(super) fn store(&self) -> Result<Arc<dyn ObjectStore>> {
        self.remote.as_ref().map_or_else(|| Ok(LOCAL_DISK.clone()), |remote| remote.client())
    }

    /// The file's stamp, or `None` if there is no such file.
    pub async fn stamp(&self) -> Result<Option<Stamp>> {
        match self.local_path() {
            Some(path) => Ok(self.found_locally(std::fs::metadata(path))?.as_ref().map(Stamp::from)),
            None => Ok(self.found(self.store()?.head(&self.path).await)?.as_ref().map(Stamp::from)),
        }
    }

    /// The whole of a small file, or `None` if there is no such file.
    pub async fn get(&self) -> Result<Option<Bytes>> {
        match self.local_path() {
            Some(path) => Ok(self.found_locally(std::fs::read(path))?.map(Bytes::from)),
            None => {
                let store = self.store()?;
                self.found(async { store.get(&self.path).await?.bytes().await }.await)
            }
        }
    }

    /// Fails unless the store refuses to create a file twice. Some stores ignore that condition.
    ///
    /// The test writes and removes a file at this location. A store that has passed is not tested again.
    pub async fn check_conditional_puts(&self) -> Result<()> {
        use object_store::Error::*;
        let Some(remote) = &self.remote else { return Ok(()) };
        if remote.checked_conditional_puts.load(Ordering::Relaxed) {
            return Ok(());
        }

        self.put(Vec::new()).await?;
        let again = self.store()?.put_opts(&self.path, Bytes::new().into(), PutMode::Create.into()).await;
        // A writer need not have the right to delete. A cleanup then takes the file.
        _ = self.delete().await;

        match again {
            Err(AlreadyExists { .. } | Precondition { .. }) => {
                remote.checked_conditional_puts.store(true, Ordering::Relaxed)
            }
            Err(cause)
                if !matches!(cause, NotImplemented { .. } | NotSupported { .. })
                    && !cause.to_string().contains("501 Not") =>
            {
                return Err(self.failed(cause));
            }
            _ => {
                let root = &remote.root;
                return Err(Error::Unsupported(format!(
                    "{root} has no conditional puts, so rival commits could be lost; it can only be read"
                )));
            }
        }
        Ok(())
    }

    /// Removes the file, if it is there.
    pub async fn delete(&self) -> Result<()> {
        match self.local_path() {
            Some(path) => self.found_locally(std::fs::remove_file(path)).map(drop),
            None => self.found(self.store()?.delete(&self.path).await).map(drop),
        }
    }

    /// Removes the folder if it is on the local disk and holds nothing. An object store has no empty folders.
    pub fn remove_if_empty(&self) {
        if let Some(folder) = self.local_path() {
            _ = std::fs::remove_dir(folder);
        }
    }

    /// The error for a failure of the store here, without the secrets that `cause` may quote.
    pub fn failed(&self, cause: impl std::error::Error + Send + Sync + 'static) -> Error {
        match &self.remote {
            Some(remote) => remote.failed(&self.uri, &cause),
            None => Error::storage(self, cause),
        }
    }

    /// `text`, which a library made of a reply of this store, without the store's secrets.
    pub fn without_secrets(&self, text: String) -> String {
        match &self.remote {
            Some(remote) => remote.without_secrets(text),
            None => text,
        }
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

/// The store and its options are left out, as they hold secrets.
impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.uri, f)
    }
}

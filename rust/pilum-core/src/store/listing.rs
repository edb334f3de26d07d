//! What a store tells of its files.

use std::time::{SystemTime, UNIX_EPOCH};

use futures::{StreamExt, TryStreamExt};
use object_store::ObjectMeta;

use super::Location;
use crate::Result;

/// What tells one state of a file from another.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Stamp {
    /// The length in bytes.
    pub size: u64,
    /// The time of the last change, in nanoseconds since the Unix epoch. It is 0 if there is an ETag, since a store
    /// gives the time more finely in a listing than for one file.
    pub modified_ns: i64,
    /// The store's ETag, without quotes; empty on the local disk.
    pub etag: String,
}

/// A file that was listed.
#[derive(Debug, Clone)]
pub struct Entry {
    /// Where it is.
    pub location: Location,
    /// Its state.
    pub stamp: Stamp,
    /// When it was written.
    pub modified: SystemTime,
}

impl From<&std::fs::Metadata> for Stamp {
    fn from(meta: &std::fs::Metadata) -> Self {
        let since_epoch = meta.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Self {
            size: meta.len(),
            modified_ns: since_epoch.map_or(0, |since| since.as_nanos() as i64),
            etag: String::new(),
        }
    }
}

impl From<&ObjectMeta> for Stamp {
    fn from(meta: &ObjectMeta) -> Self {
        let etag = meta.e_tag.as_deref().unwrap_or_default().trim_matches('"').to_owned();
        let modified_ns = meta.last_modified.timestamp_nanos_opt().filter(|_| etag.is_empty()).unwrap_or(0);
        Self { size: meta.size, modified_ns, etag }
    }
}

impl Entry {
    /// The last part of its path.
    pub fn name(&self) -> &str {
        self.location.name()
    }
}

impl Location {
    /// The files in this folder, in any order. On an object store, those in folders below it are among them.
    pub async fn list(&self) -> Result<Vec<Entry>> {
        self.list_first(usize::MAX).await
    }

    /// Whether it is a folder with anything in it.
    pub async fn has_entries(&self) -> Result<bool> {
        match self.local_path() {
            Some(folder) => Ok(self.found_locally(folder.read_dir())?.is_some_and(|mut all| all.next().is_some())),
            None => Ok(!self.list_first(1).await?.is_empty()),
        }
    }

    /// The first `count` files that the store lists.
    pub async fn list_first(&self, count: usize) -> Result<Vec<Entry>> {
        let Some(folder) = self.local_path() else {
            let entry = |meta: ObjectMeta| Entry {
                stamp: (&meta).into(),
                modified: meta.last_modified.into(),
                location: self.at(meta.location),
            };
            let listing = self.store()?.list(Some(&self.path)).take(count).map_ok(entry);
            return listing.try_collect().await.map_err(|cause| self.failed(cause));
        };
        // `object_store` would hide the temporary files that a killed writer leaves.
        let mut entries = Vec::new();
        for found in self.found_locally(folder.read_dir())?.into_iter().flatten().take(count) {
            let found = found.map_err(|cause| self.failed(cause))?;
            let path = found.path().to_str().and_then(|path| object_store::path::Path::parse(path).ok());
            if let Some((path, meta)) = path.zip(self.found_locally(found.metadata())?.filter(|meta| !meta.is_dir())) {
                let modified = meta.modified().map_err(|cause| self.failed(cause))?;
                entries.push(Entry { location: self.at(path), stamp: (&meta).into(), modified });
            }
        }
        Ok(entries)
    }
}

//! Finds versions: one by number or by time, and all.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::SystemTime;

use futures::{StreamExt, TryStreamExt};
use pilum_core::store::{Entry, Location};
use pilum_core::{Error, Result};

use crate::manifest::Manifest;
use crate::{Header, Snapshot, Table};

pub(crate) const VERSIONS: &str = "_versions";
const MANIFEST_SUFFIX: &str = ".manifest";
const MANIFESTS_AT_ONCE: usize = 16;
/// Each retry is another process's cleanup.
pub(crate) const MAX_CLEANUP_RACES: usize = 20;

pub(crate) fn version_of(entry: &Entry) -> Option<u64> {
    Some(u64::MAX - entry.name().strip_suffix(MANIFEST_SUFFIX)?.parse::<u64>().ok()?)
}

impl Table {
    /// One version.
    pub async fn version(&self, version: u64) -> Result<Arc<Snapshot>> {
        let (found, boundary) = futures::try_join!(self.try_version(version), self.boundary())?;
        if (1..=boundary).contains(&version)
            && (found.is_none() || !self.tags().await?.values().any(|&tagged| tagged == version))
        {
            return Err(Error::NotFound(format!(
                "version {version} of {} was removed by a cleanup; open a later one",
                self.root()
            )));
        }
        found.ok_or_else(|| Error::NotFound(format!("there is no version {version} of a dataset at {}", self.root())))
    }

    /// The last version that was committed at or before `time`.
    pub async fn version_as_of(&self, time: SystemTime) -> Result<Arc<Snapshot>> {
        let versions = self.versions().await?;
        let (mut low, mut high) = (0, versions.len());
        let mut found = None;
        while low < high {
            let middle = (low + high) / 2;
            match self.header(versions[middle]).await? {
                Some(header) if header.timestamp() > time => high = middle,
                header => {
                    low = middle + 1;
                    found = header;
                }
            }
        }

        // An older version that a tag kept need not be the one that was current then.
        let was_current = |found: &Header| {
            found.timestamp() == time || versions.get(low).is_none_or(|&next| next == found.version + 1)
        };
        let Some(found) = found.filter(was_current) else {
            let root = self.root();
            return Err(Error::NotFound(format!(
                "{root} has no version of that time: it did not exist yet, or that was cleaned up"
            )));
        };
        self.version(found.version).await
    }

    /// What the commit of each version that opens says of itself, oldest first.
    pub async fn headers(&self) -> Result<Vec<Header>> {
        let headers = futures::stream::iter(self.versions().await?).map(|version| self.header(version));
        let headers: Vec<_> = headers.buffered(MANIFESTS_AT_ONCE).try_collect().await?;
        Ok(headers.into_iter().flatten().collect())
    }

    /// The numbers of all versions that open, oldest first.
    pub async fn versions(&self) -> Result<Vec<u64>> {
        let (listed, boundary, tags) = futures::try_join!(self.stored_versions(), self.boundary(), self.tags())?;
        let tagged = BTreeSet::from_iter(tags.into_values());
        Ok(listed.into_iter().filter(|version| *version > boundary || tagged.contains(version)).collect())
    }

    /// The versions whose manifests are stored, whether or not they open.
    pub async fn stored_versions(&self) -> Result<BTreeSet<u64>> {
        Ok(self.root().join(VERSIONS).list().await?.iter().filter_map(version_of).collect())
    }

    /// The version whose manifest is stored under this number, if one is.
    pub(crate) async fn try_version(&self, version: u64) -> Result<Option<Arc<Snapshot>>> {
        let Some(manifest) = self.read_manifest(version).await? else { return Ok(None) };
        self.decode_unless_removed(manifest).await
    }

    /// The version of `manifest`; `None` if a cleanup has begun to remove the lists that it needs at once.
    pub(crate) async fn decode_unless_removed(&self, manifest: Manifest) -> Result<Option<Arc<Snapshot>>> {
        let version = manifest.header.version;
        match manifest.into_snapshot(self.root()).await {
            Err(Error::CorruptData { .. }) if !self.versions().await?.contains(&version) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    pub(crate) async fn header(&self, version: u64) -> Result<Option<Header>> {
        Ok(self.read_manifest(version).await?.map(|manifest| manifest.header))
    }

    pub(crate) async fn read_manifest(&self, version: u64) -> Result<Option<Manifest>> {
        let location = self.manifest(version);
        let Some(bytes) = location.get().await? else { return Ok(None) };
        let manifest = Manifest::new(bytes, location.clone())?;
        if manifest.header.version != version {
            return Err(Error::damaged(location, format!("it holds version {}", manifest.header.version)));
        }
        Ok(Some(manifest))
    }

    /// Named so that the newest sorts first.
    pub(crate) fn manifest(&self, version: u64) -> Location {
        self.root().join(&format!("{VERSIONS}/{:020}{MANIFEST_SUFFIX}", u64::MAX - version))
    }
}

//! Removes old versions, and the files that no version needs. `docs/transactions.md` says why that is safe.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use futures::{StreamExt, TryStreamExt};
use pilum_core::store::Entry;
use pilum_core::{Error, Result};

use crate::history::{MAX_CLEANUP_RACES, VERSIONS, version_of};
use crate::{Folder, Table};

/// A file that no version names may be a writer's until it is this old.
pub(crate) const GRACE: Duration = Duration::from_secs(7 * 24 * 3600);
const AT_ONCE: usize = 16;

pub(crate) fn is_past_grace(written: SystemTime) -> bool {
    written.elapsed().is_ok_and(|age| age > GRACE)
}

/// What a cleanup is to remove. The latest version and tagged ones always stay.
#[derive(Debug, Clone)]
pub struct Cleanup {
    /// Only versions that were committed longer ago than this.
    pub older_than: Duration,
    /// Only versions that are not among this many newest.
    pub retain_versions: u64,
    /// Also files of any age that no version names.
    pub delete_unverified: bool,
    /// Nothing: only count.
    pub dry_run: bool,
}

/// What a cleanup removed, or would remove.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CleanupStats {
    /// The bytes of all of it.
    pub bytes_removed: u64,
    /// Versions.
    pub old_versions: u64,
    /// Parquet files and page maps.
    pub data_files_removed: u64,
    /// Index segments.
    pub index_files_removed: u64,
    /// Bitmaps of deleted rows.
    pub deletion_files_removed: u64,
}

impl Table {
    /// Removes what `cleanup` says.
    pub async fn clean_up(&self, cleanup: &Cleanup) -> Result<CleanupStats> {
        for _ in 0..MAX_CLEANUP_RACES {
            if let Some(stats) = self.try_clean_up(cleanup).await? {
                return Ok(stats);
            }
        }
        Err(Error::Conflict("a version that must stay is missing; if other cleanups are running, try again".into()))
    }

    /// `None` if a rival cleanup removed a version that this one had to read.
    async fn try_clean_up(&self, cleanup: &Cleanup) -> Result<Option<CleanupStats>> {
        let gone = || Error::NotFound(format!("there is no dataset at {}", self.root()));
        let newest = self.latest().await?.ok_or_else(gone)?.version;
        let (published, mut files) = (self.boundary().await?, Vec::new());
        let Some(boundary) = self.last_expired(published, newest, cleanup).await? else { return Ok(None) };
        for folder in Folder::ALL {
            let listed = self.root().join(folder.name()).list().await?;
            files.extend(listed.into_iter().filter(|entry| folder.made(entry.name())).map(|entry| (folder, entry)));
        }
        if boundary > published && !cleanup.dry_run {
            self.raise_boundary(boundary).await?;
        }
        let held = self.held_versions().await?;
        // Read after the pins, so that it has any restore whose pin is gone.
        let newest = self.latest().await?.ok_or_else(gone)?.version;
        let (needed, complete) = self.files_of(boundary + 1..=newest).await?;
        let (tagged, _) = self.files_of(held.iter().copied()).await?;
        if !complete {
            return Ok(None);
        }
        let (manifests, strays): (Vec<_>, Vec<_>) =
            self.root().join(VERSIONS).list().await?.into_iter().partition(|entry| version_of(entry).is_some());
        let is_expired =
            |entry: &Entry| version_of(entry).is_some_and(|version| version <= boundary && !held.contains(&version));
        let expired = Vec::from_iter(manifests.into_iter().filter(is_expired));
        let (once_named, _) = self.files_of(Vec::from_iter(expired.iter().filter_map(version_of))).await?;
        let is_abandoned = |entry: &Entry| cleanup.delete_unverified || is_past_grace(entry.modified);
        let (mut stats, mut doomed) =
            (CleanupStats { old_versions: expired.len() as u64, ..Default::default() }, Vec::new());
        for (folder, entry) in files {
            let path = format!("{}/{}", folder.name(), entry.name());
            if !needed.contains(&path)
                && !tagged.contains(&path)
                && (once_named.contains(&path) || is_abandoned(&entry))
            {
                *match folder {
                    Folder::Data | Folder::Pages => &mut stats.data_files_removed,
                    Folder::Indices => &mut stats.index_files_removed,
                    Folder::Deletions => &mut stats.deletion_files_removed,
                } += 1;
                doomed.push(entry);
            }
        }
        doomed.extend(strays.into_iter().filter(|entry| entry.name().contains(".manifest#") && is_abandoned(entry)));
        stats.bytes_removed = doomed.iter().chain(&expired).map(|entry| entry.stamp.size).sum();
        if !cleanup.dry_run {
            // Manifests go last, so that after a crash they still show the next cleanup what is spent.
            for entries in [doomed, expired, self.spent_refs(boundary).await?] {
                let removals = futures::stream::iter(entries).map(async |entry| entry.location.delete().await);
                removals.buffer_unordered(AT_ONCE).try_collect::<()>().await?;
            }
            pilum_core::store::close_files();
        }
        Ok(Some(stats))
    }

    /// The last version above `boundary` that `cleanup` gives up, or else `boundary`.
    async fn last_expired(&self, boundary: u64, newest: u64, cleanup: &Cleanup) -> Result<Option<u64>> {
        let (mut low, mut high) = (boundary, newest.saturating_sub(cleanup.retain_versions.max(1)));
        while low < high {
            let middle = high - (high - low) / 2;
            let Some(snapshot) = self.try_version(middle).await? else { return Ok(None) };
            if snapshot.timestamp().elapsed().unwrap_or_default() >= cleanup.older_than {
                low = middle
            } else {
                high = middle - 1
            }
        }
        Ok(Some(low))
    }

    /// The files that `versions` name, and whether all of those versions are there.
    async fn files_of(&self, versions: impl IntoIterator<Item = u64>) -> Result<(HashSet<String>, bool)> {
        let (mut files, mut complete) = (HashSet::new(), true);
        let versions = futures::stream::iter(Vec::from_iter(versions));
        let mut snapshots = versions.map(|version| self.try_version(version)).buffer_unordered(AT_ONCE);
        while let Some(snapshot) = snapshots.try_next().await? {
            complete &= snapshot.is_some();
            files.extend(snapshot.iter().flat_map(|snapshot| snapshot.files()).map(String::from));
        }
        Ok((files, complete))
    }
}

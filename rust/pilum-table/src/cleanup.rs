//! Removes old versions, and the files that no version needs. `docs/transactions.md` says why that is safe.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::{StreamExt, TryStreamExt};
use pilum_core::store::Entry;
use pilum_core::{Error, Result};

use crate::history::{MAX_CLEANUP_RACES, VERSIONS, version_of};
use crate::reach::Reach;
use crate::{Folder, Snapshot, Table};

/// A file that no version names may be a writer's until it is this old.
pub(crate) const GRACE: Duration = Duration::from_secs(7 * 24 * 3600);
const AT_ONCE: usize = 16;
/// A cleanup reads every version and lists every file, so an automatic one waits until it is worth that. It is due when
/// the expired versions are one in this many of the versions and fragments together. It is also due when a version has
/// been expired for this share of the retention, and for at least [`LEAST_WAIT`].
const DUE_SHARE: u32 = 16;
const LEAST_WAIT: Duration = Duration::from_secs(600);

pub(crate) fn is_past_grace(written: SystemTime) -> bool {
    written.elapsed().is_ok_and(|age| age > GRACE)
}

/// What a cleanup is to remove. The latest version and tagged ones always stay.
#[derive(Debug, Clone)]
pub struct Cleanup {
    /// Only versions that stopped being the latest longer ago than this.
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

/// Anything besides the manifests that names a dataset's files, such as a published table.
pub trait Dependents: Sync {
    /// Stops naming the files of the versions up to `boundary`, and returns the bytes that this frees.
    fn release(
        &self,
        table: &Table,
        latest: &Arc<Snapshot>,
        boundary: u64,
        dry_run: bool,
    ) -> impl Future<Output = Result<u64>> + Send;
}

/// Nothing else names them.
impl Dependents for () {
    async fn release(&self, _: &Table, latest: &Arc<Snapshot>, _: u64, _: bool) -> Result<u64> {
        latest.check_unpublished().map(|()| 0)
    }
}

/// A version whose files could not all be found.
struct Incomplete {
    version: u64,
    /// Why one of its lists could not be read; `None` if the version itself is gone.
    damage: Option<Error>,
}

impl Table {
    /// Removes what `cleanup` says, once the `dependents` have let go of it.
    pub async fn clean_up(&self, cleanup: &Cleanup, dependents: &impl Dependents) -> Result<CleanupStats> {
        for _ in 0..MAX_CLEANUP_RACES {
            if let Some(stats) = self.try_clean_up(cleanup, dependents).await? {
                return Ok(stats);
            }
        }
        Err(Error::Conflict("a version that must stay is missing; if other cleanups are running, try again".into()))
    }

    /// Whether enough versions up to `latest` have outlived `retention` to be worth a cleanup.
    pub async fn is_cleanup_due(&self, latest: &Snapshot, retention: Duration) -> Result<bool> {
        let boundary = self.boundary().await?;
        let work = latest.version().saturating_sub(boundary) + latest.totals().fragments;
        let many = boundary + (work / u64::from(DUE_SHARE)).max(1);
        let overdue = retention.saturating_add(LEAST_WAIT.max(retention / DUE_SHARE));
        let (age_of_many, age_of_first) = futures::try_join!(self.age(many), self.age(boundary + 1))?;
        Ok(age_of_many.is_some_and(|age| age >= retention) || age_of_first.is_some_and(|age| age >= overdue))
    }

    /// How long ago `version` stopped being the latest; `None` if the next one is not there.
    async fn age(&self, version: u64) -> Result<Option<Duration>> {
        Ok(self.header(version + 1).await?.map(|next| next.timestamp().elapsed().unwrap_or_default()))
    }

    /// `None` if a rival cleanup removed a version that this one had to read.
    async fn try_clean_up(&self, cleanup: &Cleanup, dependents: &impl Dependents) -> Result<Option<CleanupStats>> {
        let latest = self.writable_latest().await?;
        let old_boundary = self.boundary().await?;
        let Some(boundary) = self.last_expired(old_boundary, latest.version(), cleanup).await? else { return Ok(None) };
        let released = match dependents.release(self, &latest, boundary, cleanup.dry_run).await {
            Err(Error::NotFound(_) | Error::CorruptData { .. }) if self.boundary().await? > old_boundary => {
                return Ok(None);
            }
            released => released?,
        };

        let files = self.list_files().await?;
        if boundary > old_boundary && !cleanup.dry_run {
            self.raise_boundary(boundary).await?;
        }

        let held = self.held_versions().await?;
        let Some(needed) = self.needed_files(boundary, &held).await? else { return Ok(None) };

        let (manifests, strays): (Vec<_>, Vec<_>) =
            self.root().join(VERSIONS).list().await?.into_iter().partition(|entry| version_of(entry).is_some());
        let is_expired =
            |entry: &Entry| version_of(entry).is_some_and(|version| version <= boundary && !held.contains(&version));
        let expired = Vec::from_iter(manifests.into_iter().filter(is_expired));
        let mut once_named = Reach::beyond(&needed);
        // A cleanup that ran before may have removed some of their lists, but only after the files that those name.
        self.reach(expired.iter().filter_map(version_of).collect(), &mut once_named).await?;

        let is_abandoned = |entry: &Entry| cleanup.delete_unverified || is_past_grace(entry.modified);
        let mut stats = CleanupStats { old_versions: expired.len() as u64, ..Default::default() };
        let mut spent = Vec::from_iter(
            strays.into_iter().filter(|entry| entry.name().contains(".manifest#") && is_abandoned(entry)),
        );
        let mut spent_lists = Vec::new();
        for (folder, entry) in files {
            let path = format!("{}/{}", folder.name(), entry.name());
            if !needed.contains(&path) && (once_named.contains(&path) || is_abandoned(&entry)) {
                stats.count(folder);
                if let Folder::Lists = folder { spent_lists.push(entry) } else { spent.push(entry) }
            }
        }
        stats.bytes_removed = spent.iter().chain(&spent_lists).chain(&expired).map(|entry| entry.stamp.size).sum();
        stats.bytes_removed += released;

        if !cleanup.dry_run {
            // A file is removed before the list or manifest that names it. After a crash, the next cleanup can then
            // still find the files that are left.
            for entries in [spent, spent_lists, expired, self.spent_refs(boundary).await?] {
                let removals = futures::stream::iter(entries).map(|entry| async move { entry.location.delete().await });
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
            let Some(age) = self.age(middle).await? else { return Ok(None) };
            if age >= cleanup.older_than { low = middle } else { high = middle - 1 }
        }
        Ok(Some(low))
    }

    /// The files in the dataset's folders whose names Pilum could have made.
    async fn list_files(&self) -> Result<Vec<(Folder, Entry)>> {
        let mut files = Vec::new();
        for folder in Folder::ALL {
            let listed = self.root().join(folder.name()).list().await?;
            files.extend(listed.into_iter().filter(|entry| folder.made(entry.name())).map(|entry| (folder, entry)));
        }
        Ok(files)
    }

    /// The files of the versions above `boundary` and of those that are `held`; `None` if a rival cleanup took some.
    async fn needed_files(&self, boundary: u64, held: &BTreeSet<u64>) -> Result<Option<Reach>> {
        // Read after the pins, so that it has any restore whose pin is gone.
        let newest = self.writable_latest().await?.version();
        let mut needed = Reach::default();
        let versions = BTreeSet::from_iter((boundary + 1..=newest).chain(held.iter().copied()));
        for Incomplete { version, damage } in self.reach(versions, &mut needed).await? {
            match damage {
                Some(damage) if self.versions().await?.contains(&version) => return Err(damage),
                // A pin that was stored after its version was removed holds nothing. An unreadable list is never passed
                // over, since it may name files that other versions need.
                None if version <= boundary => {}
                _ => return Ok(None),
            }
        }
        Ok(Some(needed))
    }

    /// Adds the files of `versions` to `reach`. Returns the versions that are gone, or whose lists are.
    async fn reach(&self, versions: BTreeSet<u64>, reach: &mut Reach) -> Result<Vec<Incomplete>> {
        let read = |version: u64| async move { self.try_version(version).await.map(|snapshot| (version, snapshot)) };
        let mut snapshots = futures::stream::iter(versions).map(read).buffer_unordered(AT_ONCE);
        let mut incomplete = Vec::new();
        while let Some((version, snapshot)) = snapshots.try_next().await? {
            let Some(snapshot) = snapshot else {
                incomplete.push(Incomplete { version, damage: None });
                continue;
            };
            snapshot.check_writable()?;
            match reach.add(&snapshot).await {
                Err(damage @ Error::CorruptData { .. }) => {
                    incomplete.push(Incomplete { version, damage: Some(damage) })
                }
                outcome => outcome?,
            }
        }
        Ok(incomplete)
    }
}

impl CleanupStats {
    fn count(&mut self, folder: Folder) {
        match folder {
            Folder::Data | Folder::Pages => self.data_files_removed += 1,
            Folder::Indices => self.index_files_removed += 1,
            Folder::Deletions | Folder::DeletionVectors | Folder::PositionDeletes => self.deletion_files_removed += 1,
            Folder::Lists => {}
        }
    }
}

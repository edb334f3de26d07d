//! Time travel: versions by number, tag and time; tags; restoring; and cleaning up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use pilum_core::Result;
use pilum_core::store::Uri;
use pilum_table::{Cleanup, CleanupStats, Snapshot, Table};

use crate::Dataset;
use crate::config::follow_renames;
use crate::publish::DEPENDENTS;
use crate::transaction::{CommitOptions, Settings, owned_by_table};

/// Names a version. It converts from a number, a tag and a time.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum At {
    /// The version with this number.
    Version(u64),
    /// The version that has this tag.
    Tag(String),
    /// The version that was the latest at this time.
    Time(SystemTime),
}

impl From<u64> for At {
    fn from(version: u64) -> Self {
        Self::Version(version)
    }
}

impl From<&str> for At {
    fn from(tag: &str) -> Self {
        Self::Tag(tag.into())
    }
}

impl From<SystemTime> for At {
    fn from(time: SystemTime) -> Self {
        Self::Time(time)
    }
}

async fn open_at(table: Table, at: At, settings: Settings) -> Result<Dataset> {
    let snapshot = match at {
        At::Version(version) => table.version(version).await?,
        At::Tag(tag) => table.version(table.tagged(&tag).await?).await?,
        At::Time(time) => table.version_as_of(time).await?,
    };
    Dataset::new(snapshot, table, settings)
}

impl Dataset {
    /// Opens one version of the dataset at a path or a URL.
    pub async fn open_version(uri: impl Into<Uri>, at: impl Into<At>) -> Result<Self> {
        open_at(Table::new(uri.into().locate()?), at.into(), Settings::default()).await
    }

    /// A handle on another version of this dataset.
    pub async fn checkout_version(&self, at: impl Into<At>) -> Result<Self> {
        open_at(self.snapshot.table.clone(), at.into(), self.settings.clone()).await
    }

    /// Commits a new version with the rows, columns, indexes and metadata of this handle's. The config stays.
    pub async fn restore(&mut self) -> Result<()> {
        let transaction = self.begin(CommitOptions::default()).await?;
        let commit = |old: Arc<Snapshot>| async move {
            let mut restore = |latest: &Snapshot| {
                // Only a sync may move the dataset to another version of the table that it follows.
                if latest.followed().zip(old.followed()).is_some_and(|(now, then)| {
                    now.id == then.id && (now.version, now.schema_digest) != (then.version, then.schema_digest)
                }) {
                    return Err(owned_by_table(latest));
                }
                let mut draft = latest.restored(&old)?;
                follow_renames(&mut draft, &latest.schema);
                Ok(draft)
            };
            transaction.commit(&mut restore).await
        };
        let committed = self.snapshot.table.pinned(self.version(), commit).await?;
        *self = Self::after(committed, &self.settings);
        Ok(())
    }

    /// Each tag with its version.
    pub async fn tags(&self) -> Result<BTreeMap<String, u64>> {
        self.snapshot.table.tags().await
    }

    /// Gives a version a new tag. A cleanup keeps tagged versions.
    pub async fn create_tag(&self, tag: &str, version: u64) -> Result<()> {
        self.begin(CommitOptions::default()).await?.table.set_tag(tag, version, false).await
    }

    /// Moves a tag to another version.
    pub async fn update_tag(&self, tag: &str, version: u64) -> Result<()> {
        self.begin(CommitOptions::default()).await?.table.set_tag(tag, version, true).await
    }

    /// Removes a tag.
    pub async fn delete_tag(&self, tag: &str) -> Result<()> {
        self.check_writable()?;
        self.snapshot.table.delete_tag(tag).await
    }

    /// Starts to remove the versions that stopped being the latest longer ago than `older_than`, and the files that only they need.
    ///
    /// The latest version, tagged versions and adopted files always stay.
    pub fn cleanup_old_versions(&self, older_than: Duration) -> CleanupBuilder {
        let cleanup = Cleanup { older_than, retain_versions: 1, delete_unverified: false, dry_run: false };
        CleanupBuilder { dataset: self.clone(), cleanup }
    }
}

/// Removes old versions. See [`Dataset::cleanup_old_versions`].
#[must_use = "a cleanup does nothing until it is executed"]
pub struct CleanupBuilder {
    dataset: Dataset,
    cleanup: Cleanup,
}

impl CleanupBuilder {
    /// Keeps this many of the newest versions, however old they are.
    pub fn retain_versions(mut self, versions: u64) -> Self {
        self.cleanup.retain_versions = versions;
        self
    }

    /// Also removes files that no version names and that are under a week old. This is safe only while no one writes.
    pub fn delete_unverified(mut self, delete: bool) -> Self {
        self.cleanup.delete_unverified = delete;
        self
    }

    /// Only counts what would be removed.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.cleanup.dry_run = dry_run;
        self
    }

    /// Runs the cleanup.
    pub async fn execute(self) -> Result<CleanupStats> {
        self.dataset.check_writable()?;
        self.dataset.snapshot.table.clean_up(&self.cleanup, &DEPENDENTS).await
    }
}

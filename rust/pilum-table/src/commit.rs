//! The commit: a version exists exactly when its manifest does, and only one writer can create that.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use lance_core::utils::backoff::SlotBackoff;
use pilum_core::store::{Created, Stamp};
use pilum_core::{Error, Result, pool};
use uuid::Uuid;

use crate::cleanup::GRACE;
use crate::tree::Packer;
use crate::{Draft, Snapshot, Table, manifest};

/// Each lost race is another writer's success, so this is reached only under sustained, unfair contention.
const MAX_RACES: u32 = 200;
const BACKOFF_SLOT_MS: u32 = 2;
/// By how much the clocks of a writer, a cleanup and the store may differ.
const CLOCK_MARGIN: Duration = Duration::from_secs(24 * 3600);
const UNKNOWN_OUTCOME: &str = "the commit may or may not have landed";

/// One change on its way to a version. Its owner takes [`Self::latest`], edits a copy and offers it to
/// [`Self::store`], until that succeeds.
pub struct Commit {
    table: Table,
    id: Uuid,
    /// The dataset that the change is for, if it existed.
    dataset: Option<Uuid>,
    started: SystemTime,
    backoff: SlotBackoff,
    in_doubt: bool,
}

/// What came of creating a manifest.
enum Put {
    /// The manifest is this commit's. It has no ETag if the store gave none, or if its reply was lost.
    Landed(Option<String>),
    /// A rival has that version.
    Lost,
}

impl Commit {
    /// A change that began to write files longer ago than this is refused.
    pub const LONGEST: Duration = GRACE.saturating_sub(CLOCK_MARGIN);

    /// For a change that began to write files at `started`.
    pub fn new(table: Table, dataset: Option<Uuid>, started: SystemTime) -> Self {
        let backoff = SlotBackoff::default().with_unit(BACKOFF_SLOT_MS);
        Self { table, id: Uuid::new_v4(), dataset, started, backoff, in_doubt: false }
    }

    /// The version to build on.
    pub async fn latest(&self) -> Result<Option<Arc<Snapshot>>> {
        let latest = self.table.latest().await?;
        if self.dataset.is_some() && self.dataset != latest.as_ref().map(|latest| latest.uuid()) {
            return Err(Error::Conflict(format!(
                "the dataset at {} was removed or replaced; open it again",
                self.table.root()
            )));
        }
        latest.iter().try_for_each(|latest| latest.check_writable())?;
        Ok(latest)
    }

    /// After a failure: whether the change may have landed, so that its files must stay.
    pub fn is_in_doubt(&self) -> bool {
        self.in_doubt
    }

    /// Stores `draft`, whose files must be durable, as the version after `latest`. If a rival has that version, it waits a
    /// little and returns `None`.
    pub async fn store(&mut self, latest: Option<&Snapshot>, draft: Draft) -> Result<Option<Arc<Snapshot>>> {
        if self.started.elapsed().is_ok_and(|age| age > Self::LONGEST) {
            return Err(Error::Conflict(
                "the change took so long that a cleanup may have removed its files; run it again".into(),
            ));
        }

        let mut packer = Packer::new(draft.files.clone());
        let outcome = match draft.pack(&mut packer).await {
            Ok(next) => self.store_packed(latest, next).await,
            Err(failure) => Err(failure),
        };
        if !matches!(outcome, Ok(Some(_))) && !self.in_doubt {
            self.table.remove_uncommitted(packer.written).await;
        }
        if let Ok(None) = outcome {
            self.lost().await?;
        }
        outcome
    }

    async fn store_packed(&mut self, latest: Option<&Snapshot>, mut next: Snapshot) -> Result<Option<Arc<Snapshot>>> {
        let version = latest.map_or(0, Snapshot::version) + 1;
        next.header.version = version;
        next.header.timestamp_us = now_us().max(latest.map_or(0, |latest| latest.header.timestamp_us));
        next.header.commit_id = self.id;
        let bytes = manifest::encode(&next)?;
        // If a cleanup has already passed this version, the race is simply lost. After the put, it would be in doubt.
        if self.table.boundary().await? >= version {
            return Ok(None);
        }

        pool::hold_interrupts().await;
        let started = Instant::now();
        let outcome = self.put(version, &bytes).await?;
        let took = started.elapsed();

        // Once a cleanup has removed a version, its number is free again, so its manifest proves nothing either way.
        let unknown = |cause| Error::storage(self.table.manifest(version), format!("{UNKNOWN_OUTCOME}: {cause}"));
        if self.table.boundary().await.map_err(|cause| unknown(cause.to_string()))? >= version {
            return Err(unknown("a cleanup has removed its version; look at the latest before you try again".into()));
        }
        let Put::Landed(etag) = outcome else {
            self.in_doubt = false;
            pool::allow_interrupts();
            return Ok(None);
        };

        self.table.hint_latest(version, etag.as_deref(), &bytes, took).await;
        let next = Arc::new(next);
        let stamp =
            etag.map(|etag| Stamp { size: bytes.len() as u64, modified_ns: 0, etag: etag.trim_matches('"').into() });
        self.table.remember(&next, stamp);
        Ok(Some(next))
    }

    /// Counts a lost race, and waits a little.
    pub async fn lost(&mut self) -> Result<()> {
        if self.backoff.attempt() >= MAX_RACES {
            return Err(Error::Conflict(format!("other writers committed first {MAX_RACES} times; try again")));
        }
        pool::sleep(self.backoff.next_backoff()).await;
        Ok(())
    }

    /// Creates the manifest of `version`, unless a rival has.
    async fn put(&mut self, version: u64, bytes: &[u8]) -> Result<Put> {
        let location = self.table.manifest(version);
        // A put that was given up on can still land later.
        self.in_doubt = true;
        match location.create(bytes.to_vec().into()).await {
            Ok(Created::Now(etag)) => Ok(Put::Landed(etag)),
            // The bytes hold this commit's id, so equal bytes can only be its own.
            Ok(Created::Before(stored)) if stored == bytes => Ok(Put::Landed(None)),
            Ok(Created::Before(_)) => Ok(Put::Lost),
            Err(failure) => Err(Error::storage(location, format!("{UNKNOWN_OUTCOME}: {failure}"))),
        }
    }
}

impl Table {
    /// Removes the files at `paths`, which no version names. A cleanup takes any that this cannot.
    pub async fn remove_uncommitted(&self, paths: Vec<String>) {
        for path in paths {
            // A store that fails once is likely to fail for each of the rest, slowly.
            if let Err(cause) = self.root().join(&path).delete().await {
                return tracing::warn!(%cause, "could not remove a file that was not committed");
            }
        }
    }
}

fn now_us() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as i64)
}

//! Finds the latest version, at a cost that does not grow with the dataset's history. If that is the version which was
//! found last time, no manifest is read.

use std::sync::{Arc, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use pilum_core::store::{Entry, Stamp};
use pilum_core::{Error, Result};

use crate::history::{MAX_CLEANUP_RACES, VERSIONS, version_of};
use crate::manifest::Manifest;
use crate::{Snapshot, Table, hint};

/// A store that lists this many names in order is taken to list all in order.
const ORDERED_SAMPLE: usize = 100;
/// A dataset could be made again within one tick of a file system's clock, so a younger file's time proves nothing.
const CLOCK_TICK: Duration = Duration::from_millis(50);

/// A version that was the latest.
#[derive(Debug, Clone)]
pub(crate) struct Seen {
    snapshot: Arc<Snapshot>,
    /// The stamp of its manifest, if no other manifest could have the same.
    stamp: Option<Stamp>,
}

/// What one listing of the manifests tells.
enum Listing {
    Latest(Arc<Snapshot>),
    NoDataset,
    /// The latest version must be searched for.
    Inconclusive,
}

impl Table {
    /// The latest version, or `None` if there is no dataset.
    pub async fn latest(&self) -> Result<Option<Arc<Snapshot>>> {
        let mut start = None;
        if self.root().local_path().is_some() {
            let hint = self.root().join(hint::NUMBER).get().await?;
            start = hint.and_then(|text| str::from_utf8(&text).ok()?.parse().ok());
        } else {
            match self.first_listed().await? {
                Listing::Latest(snapshot) => return Ok(Some(snapshot)),
                Listing::NoDataset => return Ok(None),
                Listing::Inconclusive => {}
            }
        }

        for _ in 0..MAX_CLEANUP_RACES {
            let mut last = self.last_from(start.take()).await?;
            if last.is_none() {
                let Some(listed) = self.stored_versions().await?.pop_last() else { return Ok(None) };
                last = self.last_from(Some(listed)).await?;
            }
            let Some((version, stamp)) = last else { continue };
            // The boundary is read last. At or below it, the next version may be missing because it was cleaned up.
            match (self.open_latest(version, stamp, None).await?, self.boundary().await?) {
                (Some(snapshot), boundary) if version > boundary => return Ok(Some(snapshot)),
                (_, boundary) => start = boundary.checked_add(1),
            }
        }
        Err(Error::damaged(self.root(), "every version that is left was removed by a cleanup"))
    }

    /// The latest version, which must exist and need no feature that this build lacks to change it.
    pub(crate) async fn writable_latest(&self) -> Result<Arc<Snapshot>> {
        let latest =
            self.latest().await?.ok_or_else(|| Error::NotFound(format!("there is no dataset at {}", self.root())))?;
        latest.check_writable().map(|()| latest)
    }

    /// The last of the versions that follow each other from `start` on, with the stamp of its manifest.
    async fn last_from(&self, start: Option<u64>) -> Result<Option<(u64, Stamp)>> {
        let mut last = None;
        let mut next = start;
        while let Some(version) = next
            && let Some(stamp) = self.manifest(version).stamp().await?
        {
            last = Some((version, stamp));
            next = version.checked_add(1);
        }
        Ok(last)
    }

    /// Looks for the latest version in the start of one listing, since the newest name sorts first.
    async fn first_listed(&self) -> Result<Listing> {
        let folder = self.root().join(VERSIONS);
        let copy = async { if self.seen().is_some() { None } else { self.root().join(hint::COPY).get().await.ok()? } };
        let (listed, copy) = futures::join!(folder.list_first(ORDERED_SAMPLE), copy);
        let listed = listed?;
        if listed.len() == ORDERED_SAMPLE && !listed.is_sorted_by_key(Entry::name) {
            return Ok(Listing::Inconclusive);
        }

        let versions = listed.iter().filter_map(|entry| Some((version_of(entry)?, entry)));
        let Some((version, entry)) = versions.max_by_key(|(version, _)| *version) else {
            return Ok(if listed.is_empty() { Listing::NoDataset } else { Listing::Inconclusive });
        };

        // The hint's copy is of this manifest only if its first line is this manifest's ETag.
        let line = format!("{}\n", entry.stamp.etag);
        let copy = copy.filter(|copy| line.len() > 1 && copy.starts_with(line.as_bytes()));
        let copy = copy.map(|copy| copy.slice(line.len()..));
        let snapshot = self.open_latest(version, entry.stamp.clone(), copy).await?;
        Ok(snapshot.map_or(Listing::Inconclusive, Listing::Latest))
    }

    /// The version whose manifest has this `stamp`, and of which this may be a `copy`; `None` if it is gone.
    async fn open_latest(&self, version: u64, stamp: Stamp, copy: Option<Bytes>) -> Result<Option<Arc<Snapshot>>> {
        let seen = self.seen().filter(|seen| seen.snapshot.version() == version);
        if let Some(seen) = seen.as_ref().filter(|seen| seen.stamp.as_ref() == Some(&stamp)) {
            return Ok(Some(seen.snapshot.clone()));
        }

        let stamp = Some(stamp).filter(is_distinctive);
        let copy = copy.and_then(|copy| Manifest::new(copy, self.manifest(version)).ok());
        let manifest = match copy.filter(|copy| copy.header.version == version) {
            Some(copy) => Some(copy),
            None => self.read_manifest(version).await?,
        };
        let snapshot = match (manifest, seen) {
            (None, _) => None,
            (Some(manifest), Some(seen)) if manifest.header.commit_id == seen.snapshot.header.commit_id => {
                Some(seen.snapshot)
            }
            (Some(manifest), _) => self.decode_unless_removed(manifest).await?,
        };
        Ok(snapshot.inspect(|snapshot| self.remember(snapshot, stamp)))
    }

    fn seen(&self) -> Option<Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn remember(&self, snapshot: &Arc<Snapshot>, stamp: Option<Stamp>) {
        *self.seen.lock().unwrap_or_else(PoisonError::into_inner) = Some(Seen { snapshot: snapshot.clone(), stamp });
    }
}

/// Whether a manifest that is written from now on must have another stamp.
fn is_distinctive(stamp: &Stamp) -> bool {
    let modified = UNIX_EPOCH + Duration::from_nanos(stamp.modified_ns.max(0) as u64);
    // A time in whole seconds may come from a clock that has no finer ones.
    let tick = if stamp.modified_ns % 1_000_000_000 == 0 { Duration::from_secs(2) } else { CLOCK_TICK };
    !stamp.etag.is_empty() || SystemTime::now().duration_since(modified).is_ok_and(|age| age > tick)
}

//! The commit: a version exists exactly when its manifest does, and only one writer can create that.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use lance_core::utils::backoff::SlotBackoff;
use pilum_core::{Error, Result, pool};
use uuid::Uuid;

use crate::{Operation, Snapshot, Table, manifest};

/// Each lost race is another writer's success, so this is reached only under sustained, unfair contention.
const MAX_RACES: usize = 200;
const MAX_STORE_FAILURES: usize = 3;
const BACKOFF_SLOT_MS: u32 = 2;

impl Table {
    /// Applies `operation` to the latest version, and stores the result as the next. Its files must be durable.
    ///
    /// `base` is the version that the operation was prepared against, if there was one.
    pub async fn commit(&self, base: Option<&Snapshot>, operation: &Operation) -> Result<Arc<Snapshot>> {
        let commit_id = Uuid::new_v4();
        let mut backoff = SlotBackoff::default().with_unit(BACKOFF_SLOT_MS);
        for _ in 0..MAX_RACES {
            let latest = self.latest().await?;
            if base.is_some_and(|base| latest.as_ref().is_none_or(|latest| latest.uuid != base.uuid)) {
                return Err(Error::Conflict(format!(
                    "the dataset at {} was removed or replaced; open it again",
                    self.root()
                )));
            }
            let mut next = operation.apply(latest.as_deref())?;
            let (version, time) = latest.map_or((0, 0), |latest| (latest.version, latest.timestamp_us));
            (next.version, next.timestamp_us, next.commit_id) = (version + 1, now_us().max(time), commit_id);
            if self.publish(&next).await? {
                self.hint_latest(next.version).await;
                return Ok(Arc::new(next));
            }
            let pause = backoff.next_backoff();
            pool::spawn(async move { tokio::time::sleep(pause).await }).await;
        }
        Err(Error::Conflict(format!("other writers committed first {MAX_RACES} times; try again")))
    }

    /// Creates the manifest of `next`. Returns false if a rival has that version.
    async fn publish(&self, next: &Snapshot) -> Result<bool> {
        let (location, bytes) = (self.manifest(next.version), manifest::encode(next)?);
        let mut failures = 0;
        loop {
            let Err(failure) = location.put_if_absent(bytes.clone()).await else { return Ok(true) };
            failures += 1;
            // Any failure, even "already exists", may be a lost reply to a put that landed. Only the file can tell.
            match self.try_version(next.version).await {
                Ok(Some(stored)) => return Ok(stored.commit_id == next.commit_id),
                _ if failures < MAX_STORE_FAILURES => {}
                Ok(None) => return Err(failure),
                Err(cause) => {
                    return Err(Error::storage(
                        location,
                        format!("the commit may or may not have landed: {failure}; {cause}"),
                    ));
                }
            }
        }
    }
}

fn now_us() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as i64)
}

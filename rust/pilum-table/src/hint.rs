//! The hints that name a recent version. They only save work, so no commit fails or waits long for one.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Duration;

use futures::channel::oneshot;
use pilum_core::pool;
use pilum_core::store::Location;

use crate::Table;

/// On the local disk, a recent version's number.
pub(crate) const NUMBER: &str = "_refs/latest";
/// On an object store, a recent manifest after a line with its ETag. It saves a round trip.
pub(crate) const COPY: &str = "_refs/latest.copy";
/// A commit waits for the copy at most twice as long as its manifest took, or this long if that is more.
const LEAST_PATIENCE: Duration = Duration::from_millis(50);

/// The copies that are being written, by process and URL. Each may have a newer copy that waits to be written next.
type UnderWay = HashMap<(u32, String), Option<Vec<u8>>>;

static WRITING: LazyLock<Mutex<UnderWay>> = LazyLock::new(Mutex::default);

impl Table {
    /// Points the hint at a `manifest` that `took` so long to write.
    pub(crate) async fn hint_latest(&self, version: u64, etag: Option<&str>, manifest: &[u8], took: Duration) {
        if self.root().local_path().is_some() {
            return put(&self.root().join(NUMBER), version.to_string().into_bytes()).await;
        }
        let Some(etag) = etag else { return };
        let copy = [etag.trim_matches('"').as_bytes(), b"\n", manifest].concat();
        // Some stores take only one write a second to a name, and the client retries until they do.
        if let Some(written) = write_in_background(self.root().join(COPY), copy) {
            futures::future::select(written, std::pin::pin!(pool::sleep(LEAST_PATIENCE.max(2 * took)))).await;
        }
    }
}

async fn put(location: &Location, bytes: Vec<u8>) {
    if let Err(cause) = location.put_unflushed(bytes).await {
        tracing::warn!(%cause, "could not update the latest-version hint");
    }
}

/// Starts to write `copy`, and returns a receiver that is signalled when the writing ends.
///
/// If a write is already under way, `copy` is queued to follow it, and this returns `None`.
fn write_in_background(location: Location, copy: Vec<u8>) -> Option<oneshot::Receiver<()>> {
    let writing = || WRITING.lock().unwrap_or_else(PoisonError::into_inner);
    let key = (std::process::id(), location.uri().to_owned());
    match writing().entry(key.clone()) {
        Entry::Occupied(mut under_way) => {
            under_way.insert(Some(copy));
            return None;
        }
        Entry::Vacant(idle) => _ = idle.insert(None),
    }

    let (done, written) = oneshot::channel();
    pool::detach(async move {
        let mut next = Some(copy);
        while let Some(copy) = next {
            put(&location, copy).await;
            let mut writing = writing();
            next = writing.get_mut(&key).and_then(Option::take);
            if next.is_none() {
                writing.remove(&key);
            }
        }
        _ = done.send(());
    });
    Some(written)
}

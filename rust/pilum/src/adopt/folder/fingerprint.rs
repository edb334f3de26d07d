//! Opens the files that were found, and tells each by its bytes.

use std::sync::Arc;

use futures::Stream;
use pilum_core::store::{Counters, File};
use pilum_core::{Error, Result};
use pilum_parquet::{Reader, Recorded};
use pilum_table::Fingerprint;
use twox_hash::XxHash3_64;

use super::sources::Found;
use crate::adopt::parallel;
use crate::parquet_file::foreign_file;

/// The footers of more files than this would only push each other out of the cache.
const CACHED_FILES: usize = 1000;
/// Small files with different rows can have the same footer, so all of a local one up to this size is digested, and
/// all of an object that came with its footer.
const SMALL_FILE_BYTES: u64 = 1 << 20;
const MAGIC: &[u8] = b"PAR1";

pub(super) async fn open(file: File) -> Result<Reader> {
    Reader::open(file, Recorded::default(), &Counters::default()).await
}

/// The results of `work` on each of `files`, in order. It also gets the file to be read.
pub(super) fn for_each<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
    files: &[Arc<Found>],
    work: impl Fn(Arc<Found>, File) -> F + Send + Sync + 'static,
) -> impl Stream<Item = Result<T>> {
    let is_remote = files.iter().any(|file| file.location.local_path().is_none());
    let is_cached = files.len() <= CACHED_FILES;
    parallel::for_each(files.to_vec(), is_remote, move |found: Arc<Found>| {
        let file = foreign_file(&found.location, &found.stamp);
        work(found, if is_cached { file } else { file.uncached() })
    })
}

pub(super) async fn of(reader: &Reader) -> Result<Fingerprint> {
    let file = reader.file();
    let content = match file.size() {
        size @ ..=SMALL_FILE_BYTES if !file.is_remote() => Some(file.read(0..size, &Counters::default()).await?),
        _ => reader.held_whole(),
    };
    let content = content.map(|bytes| XxHash3_64::oneshot(&bytes));
    Ok(Fingerprint { footer: reader.footer_digest(), content })
}

/// The fingerprint of a file, or `None` if it looks half written: it has changed since it was found, or it starts as
/// Parquet does but does not end so.
pub(super) async fn unless_unfinished(file: File) -> Result<Option<Fingerprint>> {
    let failure = match async { of(&open(file.clone()).await?).await }.await {
        Err(failure @ Error::CorruptData { .. }) => failure,
        outcome => return outcome.map(Some),
    };
    if file.check_stamp().await.is_err() {
        return Ok(None);
    }
    let size = file.size();
    if size == 0 {
        return Ok(None);
    }

    let len = size.min(MAGIC.len() as u64);
    let ends = file.read_ranges(&[0..len, size - len..size], &Counters::default()).await?;
    let is_unfinished = MAGIC.starts_with(&ends[0]) && (ends[1] != MAGIC || size == len);
    if is_unfinished { Ok(None) } else { Err(failure) }
}

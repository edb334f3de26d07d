use std::fmt;
use std::io::ErrorKind;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::ObjectStoreExt;
use quick_cache::sync::Cache;
use twox_hash::XxHash3_128;

use super::{Counters, Location, Stamp};
use crate::{Error, Result};

/// Well below the 256 descriptors that the strictest systems allow a process by default.
const OPEN_FILES: usize = 128;
/// On an object store, skipping fewer bytes than this costs more than reading them.
const REMOTE_GAP: u64 = 256 << 10;
/// Ranges merge up to this size. Locally, it keeps a read within the processor's cache.
const LOCAL_READ: u64 = 256 << 10;
const REMOTE_READ: u64 = 16 << 20;
const REMOTE_REQUESTS: usize = 32;

static HANDLES: LazyLock<Cache<FileId, Arc<std::fs::File>>> = LazyLock::new(|| Cache::new(OPEN_FILES));

/// A digest of a file's dataset, place, size and, if it is foreign, modification time. Cache keys hold it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct FileId(u128);

/// What a file holds, which decides how its reads are counted and whether it can change.
#[derive(Debug, Clone, Copy)]
pub enum FileKind {
    /// Rows, page maps or deletions that Pilum wrote.
    Data,
    /// An index segment.
    Index,
    /// Parquet that someone else owns, as it was at this modification time.
    Foreign {
        /// As in [`Stamp`].
        modified_ns: i64,
    },
}

/// A file of known size, to be read in byte ranges.
///
/// Local reads are `pread` calls on the calling thread. They are not memory-mapped, because a file that is
/// truncated under a mapping kills the process.
#[derive(Debug, Clone)]
pub struct File {
    location: Arc<Location>,
    size: u64,
    kind: FileKind,
    id: FileId,
}

impl File {
    /// The file at `location`, as a part of the dataset with the UUID `dataset`. This does no I/O.
    pub fn new(location: Location, size: u64, kind: FileKind, dataset: &[u8]) -> Self {
        let modified_ns = if let FileKind::Foreign { modified_ns } = kind { modified_ns } else { 0 };
        let identity = [dataset, &size.to_le_bytes(), &modified_ns.to_le_bytes(), location.uri().as_bytes()].concat();
        Self { id: FileId(XxHash3_128::oneshot(&identity)), location: Arc::new(location), size, kind }
    }

    /// The file's identity in the cache.
    pub fn id(&self) -> FileId {
        self.id
    }

    /// The length in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Fails if the file is foreign and no longer as it was.
    pub async fn check_unchanged(&self) -> Result<()> {
        let FileKind::Foreign { modified_ns } = self.kind else { return Ok(()) };
        match self.location.stamp().await? {
            Some(stamp) if stamp == (Stamp { size: self.size, modified_ns }) => Ok(()),
            Some(_) => Err(Error::CorruptData {
                file: self.to_string(),
                reason: "changed after it was adopted or opened; adopt the files again with mode \"overwrite\"".into(),
            }),
            None => Err(self.missing()),
        }
    }

    /// The bytes of one range.
    pub async fn read(&self, range: Range<u64>, counters: &Counters) -> Result<Bytes> {
        Ok(self.read_ranges(&[range], counters).await?.pop().unwrap_or_default())
    }

    /// The bytes of each range. Neighbours in increasing order share a request.
    pub async fn read_ranges(&self, ranges: &[Range<u64>], counters: &Counters) -> Result<Vec<Bytes>> {
        if let Some(range) = ranges.iter().find(|range| range.start > range.end || range.end > self.size) {
            return Err(Error::damaged(self, format!("it refers to bytes {range:?}, but has {}", self.size)));
        }
        let local = self.location.local_path();
        let requests =
            if local.is_some() { merge(ranges, 0, LOCAL_READ) } else { merge(ranges, REMOTE_GAP, REMOTE_READ) };
        let bytes: u64 = requests.iter().map(|(range, _)| range.end - range.start).sum();
        counters.add(|counts| {
            counts.requests += requests.len() as u64;
            *(if matches!(self.kind, FileKind::Index) { &mut counts.index_bytes } else { &mut counts.data_bytes }) +=
                bytes;
        });
        let replies = match local {
            Some(path) => self.read_local(path, &requests)?,
            None => Box::pin(self.read_remote(&requests)).await?,
        };
        if replies.len() == ranges.len() {
            return Ok(replies);
        }
        let mut wanted = ranges.iter();
        let mut parts = Vec::with_capacity(ranges.len());
        for ((request, count), reply) in requests.iter().zip(replies) {
            let at = |offset: u64| (offset - request.start) as usize;
            parts.extend(wanted.by_ref().take(*count).map(|range| reply.slice(at(range.start)..at(range.end))));
        }
        Ok(parts)
    }

    fn read_local(&self, path: &std::path::Path, requests: &[(Range<u64>, usize)]) -> Result<Vec<Bytes>> {
        let handle = match HANDLES.get(&self.id) {
            Some(handle) => handle,
            None => {
                let opened = self.location.found_locally(std::fs::File::open(path))?.ok_or_else(|| self.missing())?;
                let handle = Arc::new(opened);
                HANDLES.insert(self.id, handle.clone());
                handle
            }
        };
        let read = |(range, _): &(Range<u64>, usize)| {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            match handle.read_exact_at(&mut bytes, range.start) {
                Ok(()) => Ok(bytes.into()),
                Err(cause) if cause.kind() == ErrorKind::UnexpectedEof => Err(self.truncated()),
                Err(cause) => Err(self.location.failed(cause)),
            }
        };
        requests.iter().map(read).collect()
    }

    async fn read_remote(&self, requests: &[(Range<u64>, usize)]) -> Result<Vec<Bytes>> {
        let read = |range: Range<u64>| async move {
            let Location { store, path, .. } = &*self.location;
            let len = (range.end - range.start) as usize;
            let bytes = self.location.found(store.get_range(path, range).await)?.ok_or_else(|| self.missing())?;
            if bytes.len() == len { Ok(bytes) } else { Err(self.truncated()) }
        };
        let reads: Vec<_> = requests.iter().map(|(range, _)| read(range.clone())).collect();
        futures::stream::iter(reads).buffered(REMOTE_REQUESTS).try_collect().await
    }

    fn missing(&self) -> Error {
        Error::CorruptData { file: self.to_string(), reason: "is missing; put it back where it was".into() }
    }

    fn truncated(&self) -> Error {
        Error::damaged(self, format!("it is shorter than its {} bytes", self.size))
    }
}

/// The requests that serve `ranges`, each with the number of ranges that it serves.
fn merge(ranges: &[Range<u64>], gap: u64, largest: u64) -> Vec<(Range<u64>, usize)> {
    let mut requests: Vec<(Range<u64>, usize)> = Vec::new();
    for range in ranges {
        match requests.last_mut() {
            Some((last, count))
                if (last.end..=last.end + gap).contains(&range.start) && range.end - last.start <= largest =>
            {
                last.end = range.end;
                *count += 1;
            }
            _ => requests.push((range.clone(), 1)),
        }
    }
    requests
}

impl fmt::Display for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.location.fmt(f)
    }
}

use std::fmt;
use std::io::ErrorKind;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::GetOptions;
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
#[derive(Debug, Clone)]
pub enum FileKind {
    /// Rows, page maps or deletions that Pilum wrote.
    Data,
    /// An index segment.
    Index,
    /// Parquet that someone else owns, as it was with this stamp.
    Foreign(Arc<Stamp>),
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
        let (modified_ns, etag) =
            if let FileKind::Foreign(stamp) = &kind { (stamp.modified_ns, &stamp.etag[..]) } else { (0, "") };
        let identity =
            [dataset, &size.to_le_bytes(), &modified_ns.to_le_bytes(), etag.as_bytes(), location.uri().as_bytes()]
                .concat();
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

    /// Whether a request takes long enough that it pays to ask for more than is needed.
    pub fn is_remote(&self) -> bool {
        self.location.local_path().is_none()
    }

    /// Fails if the file is foreign and no longer as it was, unless each read of it checks that by its ETag.
    pub async fn check_unchanged(&self) -> Result<()> {
        match &self.kind {
            FileKind::Foreign(stamp) if stamp.etag.is_empty() => self.check_stamp().await,
            _ => Ok(()),
        }
    }

    /// Fails if the file is missing, has another size, or is foreign and no longer as it was.
    pub async fn check_stamp(&self) -> Result<()> {
        match (self.location.stamp().await?.ok_or_else(|| self.missing())?, &self.kind) {
            (found, FileKind::Foreign(stamp)) if found != **stamp => Err(self.changed()),
            (found, _) if found.size != self.size => {
                Err(Error::damaged(self, format!("it has {} bytes, not {}", found.size, self.size)))
            }
            _ => Ok(()),
        }
    }

    /// Reads all of the file, and fails unless it has this CRC-32.
    pub async fn check_sum(&self, checksum: u32) -> Result<()> {
        let mut hasher = crc32fast::Hasher::new();
        for start in (0..self.size).step_by(REMOTE_READ as usize) {
            hasher.update(&self.read(start..self.size.min(start + REMOTE_READ), &Counters::default()).await?);
        }
        if hasher.finalize() == checksum { Ok(()) } else { Err(Error::damaged(self, "its checksum does not match")) }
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
            let (store, len) = (self.location.store()?, (range.end - range.start) as usize);
            let etag = if let FileKind::Foreign(stamp) = &self.kind { &stamp.etag[..] } else { "" };
            let if_match = (!etag.is_empty()).then(|| format!("\"{etag}\""));
            let options = GetOptions { range: Some(range.into()), if_match, ..GetOptions::default() };
            let bytes = match async { store.get_opts(&self.location.path, options).await?.bytes().await }.await {
                Err(object_store::Error::Precondition { .. }) => return Err(self.changed()),
                reply => self.location.found(reply)?.ok_or_else(|| self.missing())?,
            };
            if bytes.len() == len { Ok(bytes) } else { Err(self.truncated()) }
        };
        let reads: Vec<_> = requests.iter().map(|(range, _)| read(range.clone())).collect();
        futures::stream::iter(reads).buffered(REMOTE_REQUESTS).try_collect().await
    }

    fn changed(&self) -> Error {
        let reason = "changed after it was adopted or opened; adopt it again with mode \"sync\"".into();
        Error::CorruptData { file: self.to_string(), reason }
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

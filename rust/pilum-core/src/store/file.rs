use std::fmt;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::GetOptions;
use quick_cache::sync::Cache;
use rustix::buffer::spare_capacity;
use rustix::io::{pread, retry_on_intr};
use twox_hash::XxHash3_128;

use super::{Counters, Location, Stamp};
use crate::{Error, Result};

/// Well below the 256 descriptors that the strictest systems allow a process by default.
const OPEN_FILES: usize = 128;
/// Skipping fewer bytes than this costs more than reading them.
const LOCAL_GAP: u64 = 1 << 10;
const REMOTE_GAP: u64 = 256 << 10;
/// Ranges merge up to this size. Locally, it keeps a read within the processor's cache.
const LOCAL_READ: u64 = 256 << 10;
const REMOTE_READ: u64 = 16 << 20;
const REMOTE_REQUESTS: usize = 32;

static HANDLES: LazyLock<Cache<FileId, Arc<std::fs::File>>> = LazyLock::new(|| Cache::new(OPEN_FILES));

/// Closes the local files that are kept open, since one that was removed keeps its space until then.
pub fn close_files() {
    HANDLES.clear();
}

/// A digest of a file's dataset, place, size and, if it is foreign, modification time. Cache keys hold it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct FileId {
    digest: [u8; 16],
    /// Whether what is decoded from the file may be kept in the cache.
    pub(crate) is_cached: bool,
}

/// What a file holds, which decides how its reads are counted and whether it can change.
#[derive(Debug, Clone)]
pub enum FileKind {
    /// Rows, page maps, deletions or lists that Pilum wrote.
    Data,
    /// An index segment.
    Index,
    /// Parquet that someone else owns, as it was with this stamp.
    Foreign(Arc<Stamp>),
    /// A file of a lake table. Those never change under one name, so only its size is checked.
    OfTable(Arc<Stamp>),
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
        let (modified_ns, etag) = match &kind {
            FileKind::Foreign(stamp) | FileKind::OfTable(stamp) => (stamp.modified_ns, &stamp.etag[..]),
            FileKind::Data | FileKind::Index => (0, ""),
        };
        // A table's file can be decoded otherwise than the same file on its own.
        let of_table = [u8::from(matches!(kind, FileKind::OfTable(_)))];
        let state = [&of_table[..], &size.to_le_bytes(), &modified_ns.to_le_bytes(), etag.as_bytes()].concat();
        let identity = [dataset, &state, location.uri().as_bytes()].concat();
        let id = FileId { digest: XxHash3_128::oneshot(&identity).to_le_bytes(), is_cached: true };
        Self { id, location: Arc::new(location), size, kind }
    }

    /// This file, with nothing of it kept in the cache. That suits one pass over very many files.
    pub fn uncached(self) -> Self {
        Self { id: FileId { is_cached: false, ..self.id }, ..self }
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

    /// Whether it belongs to a lake table.
    pub fn is_of_table(&self) -> bool {
        matches!(self.kind, FileKind::OfTable(_))
    }

    /// Fails if the file is foreign and no longer as it was, unless each read of it checks that by its ETag.
    pub async fn check_unchanged(&self) -> Result<()> {
        match &self.kind {
            FileKind::Foreign(stamp) if stamp.etag.is_empty() => self.check_stamp().await,
            FileKind::OfTable(_) if !self.is_remote() => self.check_stamp().await,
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
        let requests = self.requests(ranges, counters)?;
        let replies: Vec<Bytes> = match self.handle()? {
            Some(handle) => requests
                .iter()
                .map(|request| self.read_local(&handle, request).map(Bytes::from))
                .collect::<Result<_>>()?,
            None => Box::pin(self.read_remote(&requests)).await?,
        };
        if replies.len() == ranges.len() {
            return Ok(replies);
        }
        let replies = requests.iter().zip(&replies);
        Ok(replies.flat_map(|(request, reply)| request.parts().map(|part| reply.slice(part))).collect())
    }

    /// As [`read_ranges`](Self::read_ranges), lending the bytes of each range, with its position, to `visit`.
    ///
    /// A local reply is visited and freed before the next is read, so its memory stays in the processor's cache.
    pub async fn visit_ranges(
        &self,
        ranges: &[Range<u64>],
        counters: &Counters,
        mut visit: impl FnMut(usize, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let Some(handle) = self.handle()? else {
            let parts = Box::pin(self.read_ranges(ranges, counters)).await?;
            return parts.iter().enumerate().try_for_each(|(position, part)| visit(position, part));
        };
        let mut positions = 0..;
        for request in self.requests(ranges, counters)? {
            let reply = self.read_local(&handle, &request)?;
            request.parts().zip(&mut positions).try_for_each(|(part, position)| visit(position, &reply[part]))?;
        }
        Ok(())
    }

    /// The results of `reads` of this file. They run at once only if it is remote, since local ones never wait.
    pub async fn each<T, F>(&self, reads: impl ExactSizeIterator<Item = F>) -> Result<Vec<T>>
    where
        F: Future<Output = Result<T>>,
    {
        if self.is_remote() {
            return futures::future::try_join_all(reads).await;
        }
        let mut results = Vec::with_capacity(reads.len());
        for read in reads {
            results.push(read.await?);
        }
        Ok(results)
    }

    /// The requests that serve `ranges`, which are counted here.
    fn requests<'a>(&self, ranges: &'a [Range<u64>], counters: &Counters) -> Result<Vec<Request<'a>>> {
        if let Some(range) = ranges.iter().find(|range| range.start > range.end || range.end > self.size) {
            return Err(Error::damaged(self, format!("it refers to bytes {range:?}, but has {}", self.size)));
        }
        let (gap, largest) = if self.is_remote() { (REMOTE_GAP, REMOTE_READ) } else { (LOCAL_GAP, LOCAL_READ) };
        let requests = Request::merge(ranges, gap, largest);
        let bytes: u64 = requests.iter().map(|request| request.len() as u64).sum();
        counters.budget().admit(bytes as usize)?;
        counters.add(|counts| {
            counts.requests += requests.len() as u64;
            if matches!(self.kind, FileKind::Index) {
                counts.index_bytes += bytes;
            } else {
                counts.data_bytes += bytes;
            }
        });
        Ok(requests)
    }

    /// The open file, if it is local.
    fn handle(&self) -> Result<Option<Arc<std::fs::File>>> {
        let Some(path) = self.location.local_path() else { return Ok(None) };
        if let Some(handle) = HANDLES.get(&self.id) {
            return Ok(Some(handle));
        }
        let handle = Arc::new(self.location.found_locally(std::fs::File::open(path))?.ok_or_else(|| self.missing())?);
        HANDLES.insert(self.id, handle.clone());
        Ok(Some(handle))
    }

    /// Calls `pread` directly, because the standard library would need the buffer zeroed first.
    fn read_local(&self, handle: &std::fs::File, request: &Request<'_>) -> Result<Vec<u8>> {
        let mut reply = Vec::with_capacity(request.len());
        while reply.len() < request.len() {
            let offset = request.bytes.start + reply.len() as u64;
            let read = retry_on_intr(|| pread(handle, spare_capacity(&mut reply), offset));
            if read.map_err(|cause| self.location.failed(std::io::Error::from(cause)))? == 0 {
                return Err(self.truncated());
            }
        }
        Ok(reply)
    }

    async fn read_remote(&self, requests: &[Request<'_>]) -> Result<Vec<Bytes>> {
        let read = |range: Range<u64>| async move {
            let store = self.location.store()?;
            let len = (range.end - range.start) as usize;
            let etag = if let FileKind::Foreign(stamp) = &self.kind { &stamp.etag[..] } else { "" };
            let if_match = (!etag.is_empty()).then(|| format!("\"{etag}\""));
            let options = GetOptions { range: Some(range.into()), if_match, ..GetOptions::default() };

            let bytes = match async { store.get_opts(&self.location.path, options).await?.bytes().await }.await {
                Err(object_store::Error::Precondition { .. }) => return Err(self.changed()),
                reply => self.location.found(reply)?.ok_or_else(|| self.missing())?,
            };
            if bytes.len() == len { Ok(bytes) } else { Err(self.truncated()) }
        };
        let reads: Vec<_> = requests.iter().map(|request| read(request.bytes.clone())).collect();
        futures::stream::iter(reads).buffered(REMOTE_REQUESTS).try_collect().await
    }

    fn changed(&self) -> Error {
        let reason = "changed after it was adopted or opened; sync the dataset to take that up".into();
        Error::CorruptData { file: self.to_string(), reason }
    }

    fn missing(&self) -> Error {
        let reason = match self.kind {
            FileKind::OfTable(_) => "is missing, as after its table's vacuum; call sync() or run `pilum sync`",
            FileKind::Foreign(_) => "is missing; put it back where it was, or sync the dataset",
            FileKind::Data | FileKind::Index => "is missing; put it back where it was",
        };
        Error::CorruptData { file: self.to_string(), reason: reason.into() }
    }

    fn truncated(&self) -> Error {
        Error::damaged(self, format!("it is shorter than its {} bytes", self.size))
    }
}

/// One read, which serves neighbouring ranges.
struct Request<'a> {
    bytes: Range<u64>,
    ranges: &'a [Range<u64>],
}

impl<'a> Request<'a> {
    /// Requests of up to `largest` bytes, which bridge gaps of up to `gap`.
    fn merge(ranges: &'a [Range<u64>], gap: u64, largest: u64) -> Vec<Self> {
        let mut requests: Vec<Self> = Vec::with_capacity(ranges.len());
        for (at, range) in ranges.iter().enumerate() {
            match requests.last_mut() {
                Some(Self { bytes, ranges: served })
                    if (bytes.end..=bytes.end + gap).contains(&range.start) && range.end - bytes.start <= largest =>
                {
                    bytes.end = range.end;
                    *served = &ranges[at - served.len()..=at];
                }
                _ => requests.push(Self { bytes: range.clone(), ranges: &ranges[at..=at] }),
            }
        }
        requests
    }

    fn len(&self) -> usize {
        (self.bytes.end - self.bytes.start) as usize
    }

    /// Where each of its ranges lies in the reply.
    fn parts(&self) -> impl Iterator<Item = Range<usize>> {
        let at = |offset: u64| (offset - self.bytes.start) as usize;
        self.ranges.iter().map(move |range| at(range.start)..at(range.end))
    }
}

impl fmt::Display for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.location.fmt(f)
    }
}

//! The process's one bounded cache, for footers, page maps, statistics, dictionaries and index pages.
//!
//! Stored files never change, so entries are never invalidated. Lookups are not async.

use std::any::{Any, TypeId};
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use quick_cache::Weighter;
use quick_cache::sync::Cache;
use twox_hash::XxHash3_128;

use crate::Result;
use crate::store::FileId;

const DEFAULT_CAPACITY: u64 = 512 << 20;
/// What an entry costs beyond the heap bytes that it reports.
const ENTRY_OVERHEAD: u64 = 160;

static CACHE: LazyLock<Cache<(FileId, TypeId, Part), Entry, ByWeight>> =
    LazyLock::new(|| Cache::with_weighter(100_000, DEFAULT_CAPACITY, ByWeight));

/// Which part of a file an entry holds. Each type of entry gives the numbers its own meaning.
pub type Part = [u64; 2];

/// Something decoded from a file, and worth keeping.
pub trait Cached: Any + Send + Sync {
    /// The heap bytes that it holds.
    fn weight(&self) -> usize;
}

/// `None` records that there is nothing to keep.
impl<T: Cached> Cached for Option<T> {
    fn weight(&self) -> usize {
        self.as_ref().map_or(0, T::weight)
    }
}

#[derive(Clone)]
struct Entry {
    value: Arc<dyn Any + Send + Sync>,
    weight: u64,
}

#[derive(Clone)]
struct ByWeight;

impl<K> Weighter<K, Entry> for ByWeight {
    fn weight(&self, _: &K, entry: &Entry) -> u64 {
        entry.weight
    }
}

/// The part that stands for some ranges of numbers.
pub fn digest(ranges: impl Iterator<Item = Range<u64>>) -> Part {
    let edges = Vec::from_iter(ranges.flat_map(|range| [range.start, range.end]).flat_map(u64::to_le_bytes));
    let hash = XxHash3_128::oneshot(&edges);
    [(hash >> 64) as u64, hash as u64]
}

/// Sets the cache's size in bytes, and evicts what no longer fits.
pub fn set_capacity(bytes: u64) {
    CACHE.set_capacity(bytes);
}

/// The entry of type `T` for `part` of `file`, if it is held.
pub fn get<T: Cached>(file: FileId, part: Part) -> Option<Arc<T>> {
    CACHE.get(&(file, TypeId::of::<T>(), part))?.value.downcast().ok()
}

/// Keeps `value`, if it fits.
pub fn insert<T: Cached>(file: FileId, part: Part, value: T) -> Arc<T> {
    let weight = value.weight() as u64 + ENTRY_OVERHEAD;
    let value = Arc::new(value);
    if file.is_cached {
        CACHE.insert((file, TypeId::of::<T>(), part), Entry { value: value.clone(), weight });
    }
    value
}

/// The held entry, or else the one that `load` gives. Rival loaders do not wait for each other.
///
/// The loader's future is made and boxed only on a miss, which keeps the callers' futures small.
pub async fn get_or_load<T: Cached, F>(file: FileId, part: Part, load: impl FnOnce() -> F) -> Result<Arc<T>>
where
    F: Future<Output = Result<T>>,
{
    match get(file, part) {
        Some(value) => Ok(value),
        None => Ok(insert(file, part, Box::pin(load()).await?)),
    }
}

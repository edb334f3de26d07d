//! Snapshots, lists and staged parts as stored bytes. Each file here has both directions for its messages.

mod changes;
mod format_1;
mod fragment;
mod index;
mod ledger;
mod list;
mod part;
mod publication;
mod root;
mod schema;
mod source;
mod split;

use std::fmt::Display;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use bytes::Bytes;
use pilum_core::{Error, Result, checksum};
use prost::Message;

pub(crate) use self::changes::{decode_changes, encode_changes};
pub use self::list::{Stored, StoredSummary};
pub(crate) use self::list::{decode_list, encode_list};
pub use self::part::Part;
pub(crate) use self::root::{Manifest, encode};
pub use self::split::SplitRows;
use crate::StoredFile;

const FORMAT_VERSION: u32 = 2;
/// Format 1 names this feature if a fragment has deleted rows.
const READER_FEATURES: [&str; 1] = ["deletions"];
const LOCAL_STORE: &str = "file://";
const ZSTD_LEVEL: i32 = 1;

#[allow(clippy::large_enum_variant)]
mod proto {
    include!(concat!(env!("OUT_DIR"), "/pilum.table.rs"));
}

/// The manifest in a block of `file`, unless it needs what this build does not know.
fn supported(block: Bytes, file: &dyn Display) -> Result<proto::Manifest> {
    let bytes = checksum::unseal(block, file)?;
    let needs = proto::Requirements::decode(&bytes[..]).map_err(|cause| Error::damaged(file, cause))?;
    let too_new = |what: String| Err(Error::Unsupported(format!("{file} needs {what}; upgrade Pilum to open it")));
    if needs.format_version > FORMAT_VERSION {
        return too_new(format!("format version {}", needs.format_version));
    }
    if let Some(unknown) = needs.reader_features.iter().find(|name| !READER_FEATURES.contains(&name.as_str())) {
        return too_new(format!("the feature {unknown:?}"));
    }
    proto::Manifest::decode(bytes).map_err(|cause| Error::damaged(file, cause))
}

/// Runs `decode`, any failure of which is damage to `file`. Arrow panics on some malformed schemas.
fn guarded<T>(file: &dyn Display, decode: impl FnOnce() -> Result<T>) -> Result<T> {
    let decoded =
        catch_unwind(AssertUnwindSafe(decode)).unwrap_or_else(|_| Err(Error::invalid("a schema is malformed")));
    decoded.map_err(|cause| Error::damaged(file, cause))
}

fn required<T>(part: Option<T>, name: &str) -> Result<T> {
    part.ok_or_else(|| Error::invalid(format!("it lacks a valid {name}")))
}

fn check(is_valid: bool, name: &str) -> Result<()> {
    required(is_valid.then_some(()), name)
}

fn compress(message: &impl Message) -> Result<Vec<u8>> {
    zstd::bulk::compress(&message.encode_to_vec(), ZSTD_LEVEL).map_err(|cause| Error::storage("a manifest", cause))
}

fn decompress<M: Message + Default>(bytes: &[u8]) -> Result<M> {
    M::decode(&zstd::decode_all(bytes).map_err(Error::invalid)?[..]).map_err(Error::invalid)
}

/// The start and the end of each of `ranges`.
fn edges(ranges: impl IntoIterator<Item = Range<u64>>) -> Vec<u64> {
    ranges.into_iter().flat_map(|range| [range.start, range.end]).collect()
}

fn ranges<C: FromIterator<Range<u64>>>(edges: &[u64]) -> C {
    edges.as_chunks().0.iter().map(|&[start, end]| start..end).collect()
}

/// The root of the store of an adopted file, and its path from there.
fn store_and_path(uri: &str) -> (&str, &str) {
    let third_slash = uri.match_indices('/').nth(2).filter(|_| !uri.starts_with('/'));
    third_slash.map_or((LOCAL_STORE, uri), |(at, _)| uri.split_at(at))
}

fn uri(store: &str, path: String) -> String {
    if store == LOCAL_STORE || store.is_empty() { path } else { format!("{store}{path}") }
}

impl From<&StoredFile> for proto::StoredFile {
    fn from(file: &StoredFile) -> Self {
        Self { path: file.path.clone(), size: file.size }
    }
}

impl From<proto::StoredFile> for StoredFile {
    fn from(file: proto::StoredFile) -> Self {
        Self { path: file.path, size: file.size }
    }
}

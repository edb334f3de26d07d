//! Bounds the size of stored keys: a long one is stored as its start and then a hash of the whole.
//!
//! That keeps its order among all short keys, so a search by short keys stays exact. The hash tells apart long keys with
//! one start, so a search for one of them reads little more than its own rows.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, LargeBinaryBuilder};
use pilum_core::value::{Key, KeyRange, KeySet, KeyType, for_each_key};
use pilum_core::{Result, RowRanges};
use twox_hash::XxHash3_64;

use crate::Matches;

/// A key of more bytes than this is long.
const KEPT: usize = 128;

/// `key` as it is stored.
pub(crate) fn bounded(key: &[u8]) -> Cow<'_, [u8]> {
    if key.len() <= KEPT { key.into() } else { [&key[..KEPT], &XxHash3_64::oneshot(key).to_be_bytes()].concat().into() }
}

/// What a stored key tells of its order.
pub(crate) fn without_hash(stored: &[u8]) -> &[u8] {
    &stored[..stored.len().min(KEPT)]
}

/// Values whose keys are those of `array` as they are stored.
pub(crate) fn bounded_values(array: ArrayRef) -> Result<ArrayRef> {
    let mut has_long = false;
    if KeyType::of(array.data_type()) == Some(KeyType::Bytes) {
        for_each_key(&array, |key| has_long |= key.is_some_and(|key| key.len() > KEPT))?;
    }
    if !has_long {
        return Ok(array);
    }
    let mut keys = LargeBinaryBuilder::new();
    for_each_key(&array, |key| keys.append_option(key.map(bounded)))?;
    Ok(Arc::new(keys.finish()))
}

/// Whether a search for `keys` finds no other rows than theirs.
pub(crate) fn is_exact(keys: &KeySet) -> bool {
    keys.ranges()
        .iter()
        .all(|range| range.start.len() <= KEPT && range.end.as_ref().is_none_or(|end| end.len() <= KEPT))
}

/// What to look for in one segment.
pub(crate) struct StoredKeys {
    pub keys: KeySet,
    is_exact: bool,
}

impl StoredKeys {
    /// The stored forms of `keys`, and perhaps more, in a segment whose keys are bounded or else whole.
    pub fn new(keys: &KeySet, is_bounded: bool) -> Self {
        if !is_bounded || is_exact(keys) {
            return Self { keys: keys.clone(), is_exact: true };
        }
        Self { keys: keys.ranges().iter().map(stored_range).collect(), is_exact: false }
    }

    pub fn is_exact(&self) -> bool {
        self.is_exact
    }

    /// The result of a search that found `rows`.
    pub fn matches(&self, rows: RowRanges) -> Matches {
        if self.is_exact { Matches::Exact(rows) } else { Matches::AtMost(rows) }
    }
}

fn stored_range(range: &KeyRange) -> KeyRange {
    if range.is_point() {
        return KeyRange::point(Key::from(&bounded(&range.start)[..]));
    }
    let start_of = |key: &Key| Key::from(&key[..key.len().min(KEPT)]);
    let end = range.end.clone().and_then(|end| if end.len() > KEPT { start_of(&end).past_prefix() } else { Some(end) });
    KeyRange { start: start_of(&range.start), end }
}

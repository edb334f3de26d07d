use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayAccessor, AsArray, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;

use super::word_ranges::WordRanges;
use super::{Key, Verdict, for_each_key, leading_word, words};
use crate::Result;

/// The keys from `start` up to, but without, `end`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct KeyRange {
    /// The first key; the empty key for a range that is open below.
    pub start: Key,
    /// The first key past the range; `None` for a range that is open above.
    pub end: Option<Key>,
}

impl KeyRange {
    /// The range that holds only `key`.
    pub fn point(key: Key) -> Self {
        Self { end: Some(key.successor()), start: key }
    }

    /// The keys that start with `prefix`.
    pub fn prefixed(prefix: Key) -> Self {
        Self { end: prefix.past_prefix(), start: prefix }
    }

    /// Whether the range holds exactly one key.
    pub fn is_point(&self) -> bool {
        self.end.as_ref().is_some_and(|end| end.split_last() == Some((&0, &self.start[..])))
    }

    fn ends_by(&self, key: &[u8]) -> bool {
        self.end.as_ref().is_some_and(|end| &end[..] <= key)
    }
}

/// An immutable set of keys. Every comparison with constants, and every `AND`, `OR` and `NOT` of them, is one.
#[derive(Debug, Clone, Default)]
pub struct KeySet(Arc<Ranges>);

#[derive(Debug, Default)]
struct Ranges {
    /// Sorted, not empty, and not overlapping. Only points may touch.
    ranges: Vec<KeyRange>,
    /// The same ranges over eight-byte keys.
    words: OnceLock<WordRanges>,
    /// The abbreviations of the keys in the ranges.
    abbreviations: OnceLock<WordRanges>,
}

impl KeySet {
    /// Every key.
    pub fn all() -> Self {
        Self::from_iter([KeyRange { start: Key::default(), end: None }])
    }

    /// The ranges, in order.
    pub fn ranges(&self) -> &[KeyRange] {
        &self.0.ranges
    }

    /// Whether the set is a list of single keys.
    pub fn is_points(&self) -> bool {
        self.ranges().iter().all(KeyRange::is_point)
    }

    /// The keys that are not in the set.
    pub fn complement(&self) -> Self {
        let starts = [Some(Key::default())].into_iter().chain(self.ranges().iter().map(|range| range.end.clone()));
        let ends = self.ranges().iter().map(|range| Some(range.start.clone())).chain([None]);
        starts.zip(ends).filter_map(|(start, end)| Some(KeyRange { start: start?, end })).collect()
    }

    /// The keys that are in any of `sets`.
    pub fn union(sets: impl IntoIterator<Item = Self>) -> Self {
        sets.into_iter().flat_map(|set| set.ranges().to_vec()).collect()
    }

    /// The keys that are in all of `sets`.
    pub fn intersection(sets: impl IntoIterator<Item = Self>) -> Self {
        Self::union(sets.into_iter().map(|set| set.complement())).complement()
    }

    /// Whether `key` is in the set.
    pub fn contains(&self, key: &[u8]) -> bool {
        self.first_ending_after(key).is_some_and(|range| &range.start[..] <= key)
    }

    /// How much of the keys from `min` to `max`, both included, is in the set.
    pub fn covers(&self, min: &[u8], max: &[u8]) -> Verdict {
        match self.first_ending_after(min) {
            Some(range) if &range.start[..] <= min && !range.ends_by(max) => Verdict::All,
            Some(range) if &range.start[..] <= max => Verdict::Some,
            _ => Verdict::None,
        }
    }

    fn first_ending_after(&self, key: &[u8]) -> Option<&KeyRange> {
        self.ranges().get(self.ranges().partition_point(|range| range.ends_by(key)))
    }

    /// For each value of `array`, whether it is in the set. The bit of a null is arbitrary.
    pub fn test(&self, array: &dyn Array) -> Result<BooleanBuffer> {
        if let Some(words) = words(array) {
            let ranges = self.0.words.get_or_init(|| self.ranges().iter().filter_map(word_range).collect());
            return Ok(ranges.test(&words));
        }
        Ok(match array.data_type() {
            DataType::Utf8 => self.test_bytes(array.as_string::<i32>()),
            DataType::LargeUtf8 => self.test_bytes(array.as_string::<i64>()),
            DataType::Utf8View => self.test_bytes(array.as_string_view()),
            DataType::Binary => self.test_bytes(array.as_binary::<i32>()),
            DataType::LargeBinary => self.test_bytes(array.as_binary::<i64>()),
            _ => {
                let mut found = BooleanBufferBuilder::new(array.len());
                for_each_key(array, |key| found.append(key.is_some_and(|key| self.contains(key))))?;
                found.finish()
            }
        })
    }

    /// Tests the [abbreviation] of each key. Only a long key that shares its abbreviation with a bound of a range needs
    /// to be compared in full.
    fn test_bytes(&self, array: impl ArrayAccessor<Item: AsRef<[u8]>>) -> BooleanBuffer {
        let ranges = self.0.abbreviations.get_or_init(|| self.ranges().iter().map(abbreviated_range).collect());
        let words = Vec::from_iter((0..array.len()).map(|row| abbreviation(array.value(row).as_ref())));
        let possible = ranges.test(&words);
        let mut found = BooleanBufferBuilder::new(array.len());
        found.append_buffer(&possible);
        if ranges.bounds().any(is_cut_short) {
            for row in possible.set_indices().filter(|&row| is_cut_short(words[row]) && ranges.is_bound(words[row])) {
                found.set_bit(row, self.contains(array.value(row).as_ref()));
            }
        }
        found.finish()
    }
}

/// The first seven bytes of `key`, and then its length up to 8. They sort as keys do, and only long keys share one.
#[inline]
fn abbreviation(key: &[u8]) -> u64 {
    match key.first_chunk() {
        Some(first) => u64::from_be_bytes(*first) & !0xff | 8,
        None => {
            key.iter().zip((1..8).rev()).fold(key.len() as u64, |word, (&byte, at)| word | u64::from(byte) << (8 * at))
        }
    }
}

fn is_cut_short(abbreviation: u64) -> bool {
    abbreviation & 0xff == 8
}

/// The first and last abbreviation of the keys in `range`, which is not empty.
fn abbreviated_range(range: &KeyRange) -> (u64, u64) {
    let last = |end: u64| if is_cut_short(end) { end } else { end - 1 };
    (abbreviation(&range.start), range.end.as_deref().map(abbreviation).map_or(u64::MAX, last))
}

/// The first and last word whose key is in `range`, if there is one.
fn word_range(range: &KeyRange) -> Option<(u64, u64)> {
    let first_word_from = |key: &Key| u128::from(leading_word(key)) + u128::from(key.len() > 8);
    let (first, end) = (first_word_from(&range.start), range.end.as_ref().map_or(1 << 64, first_word_from));
    (first < end).then(|| (first as u64, (end - 1) as u64))
}

/// The union of ranges, which may come in any order, overlap or be empty.
impl FromIterator<KeyRange> for KeySet {
    fn from_iter<I: IntoIterator<Item = KeyRange>>(ranges: I) -> Self {
        let mut ranges: Vec<_> = ranges.into_iter().filter(|range| !range.ends_by(&range.start)).collect();
        ranges.sort_unstable_by(|a, b| a.start.cmp(&b.start));
        ranges.dedup_by(|next, kept| {
            let touches = kept.end.as_ref() == Some(&next.start);
            let joins = !kept.ends_by(&next.start) || touches && !(kept.is_point() && next.is_point());
            if joins {
                kept.end = kept.end.take().zip(next.end.take()).map(|(a, b)| a.max(b));
            }
            joins
        });
        Self(Arc::new(Ranges { ranges, ..Ranges::default() }))
    }
}

impl PartialEq for KeySet {
    fn eq(&self, other: &Self) -> bool {
        self.ranges() == other.ranges()
    }
}

impl Eq for KeySet {}

impl Hash for KeySet {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.ranges().hash(state);
    }
}

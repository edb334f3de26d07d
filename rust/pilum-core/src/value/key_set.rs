use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;

use super::{Key, Sieve, Verdict, for_each_key, leading_word, words};
use crate::Result;

/// So about one word in this many that are in no range gets through the sieve, to be searched for.
const SIEVE_BITS_PER_RANGE: u64 = 256;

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
    /// The same ranges over eight-byte keys, as first and last word.
    words: OnceLock<Vec<(u64, u64)>>,
    sieve: OnceLock<Sieve>,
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
        let Some(words) = words(array) else {
            let mut found = BooleanBufferBuilder::new(array.len());
            match self.ranges() {
                [only] if only.is_point() => for_each_key(array, |key| found.append(key == Some(&only.start)))?,
                _ => for_each_key(array, |key| found.append(key.is_some_and(|key| self.contains(key))))?,
            }
            return Ok(found.finish());
        };
        let ranges = self.0.words.get_or_init(|| self.ranges().iter().filter_map(word_range).collect());
        Ok(match ranges[..] {
            [(first, last)] => {
                BooleanBuffer::collect_bool(words.len(), |row| words[row].wrapping_sub(first) <= last - first)
            }
            _ => {
                let bits = ranges.len() as u64 * SIEVE_BITS_PER_RANGE;
                let sieve = self.0.sieve.get_or_init(|| Sieve::new(ranges.iter().copied(), bits));
                let holds = |word: u64| {
                    ranges.get(ranges.partition_point(|range| range.1 < word)).is_some_and(|range| range.0 <= word)
                };
                if sieve.is_exact() {
                    BooleanBuffer::collect_bool(words.len(), |row| sieve.passes(words[row]))
                } else {
                    BooleanBuffer::collect_bool(words.len(), |row| sieve.passes(words[row]) && holds(words[row]))
                }
            }
        })
    }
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

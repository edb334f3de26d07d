use arrow::buffer::BooleanBuffer;

use super::{Sieve, mask_of};

/// So about one word in this many that are in no range gets through the sieve, to be searched for.
const SIEVE_BITS_PER_RANGE: u64 = 256;

/// Ranges of words, each a first and a last one, for testing many words at once.
#[derive(Debug)]
pub(super) struct WordRanges {
    /// In order. Neighbours share at most a bound.
    ranges: Vec<(u64, u64)>,
    sieve: Sieve,
}

impl WordRanges {
    pub fn test(&self, words: &[u64]) -> BooleanBuffer {
        let Self { ranges, sieve } = self;
        match ranges[..] {
            [(first, last)] => mask_of(words, |word| word.wrapping_sub(first) <= last - first),
            _ if sieve.is_exact() => mask_of(words, |word| sieve.passes(word)),
            _ => mask_of(words, |word| {
                sieve.passes(word) && self.first_reaching(word).is_some_and(|(first, _)| first <= word)
            }),
        }
    }

    pub fn bounds(&self) -> impl Iterator<Item = u64> {
        self.ranges.iter().flat_map(|&(first, last)| [first, last])
    }

    pub fn is_bound(&self, word: u64) -> bool {
        self.first_reaching(word).is_some_and(|(first, last)| first == word || last == word)
    }

    fn first_reaching(&self, word: u64) -> Option<(u64, u64)> {
        self.ranges.get(self.ranges.partition_point(|range| range.1 < word)).copied()
    }
}

impl FromIterator<(u64, u64)> for WordRanges {
    fn from_iter<I: IntoIterator<Item = (u64, u64)>>(ranges: I) -> Self {
        let ranges = Vec::from_iter(ranges);
        Self { sieve: Sieve::new(ranges.iter().copied(), ranges.len() as u64 * SIEVE_BITS_PER_RANGE), ranges }
    }
}

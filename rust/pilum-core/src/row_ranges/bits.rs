//! Operations on bitmaps that Arrow lacks, or does too slowly.

use arrow::buffer::BooleanBuffer;
use arrow::util::bit_chunk_iterator::BitChunks;

/// `places`, with its set bits in turn replaced by the bits of `values`, which has as many.
pub(super) fn deposit(values: &BooleanBuffer, places: &BooleanBuffer) -> BooleanBuffer {
    // The extra word lets the last read take two words, as the others do.
    let values = Vec::from_iter(values.bit_chunks().iter_padded().chain([0]));
    let mut taken = 0;
    let fill = |mut places: u64| {
        let count = places.count_ones();
        let pair = u128::from(values[taken / 64 + 1]) << 64 | u128::from(values[taken / 64]);
        let mut bits = ((pair >> (taken % 64)) & ((1 << count) - 1)) as u64;
        taken += count as usize;
        if places == u64::MAX {
            return bits;
        }

        let mut word = 0;
        while bits != 0 {
            // The lowest place that is left takes the lowest bit that is left.
            word |= places & places.wrapping_neg() & (bits & 1).wrapping_neg();
            places &= places - 1;
            bits >>= 1;
        }
        word
    };
    BooleanBuffer::new(places.bit_chunks().iter_padded().map(fill).collect(), 0, places.len())
}

/// The first place from `at` on where `bits` has `wanted`, or else their length.
///
/// Finding a nearby bit this way is faster than setting up one of Arrow's iterators.
pub(super) fn next_bit(bits: &BooleanBuffer, mut at: usize, wanted: bool) -> usize {
    while at < bits.len() {
        let (byte, shift) = ((bits.offset() + at) / 8, (bits.offset() + at) % 8);
        let (word, len) = match bits.values()[byte..].first_chunk() {
            Some(eight) => (u64::from_le_bytes(*eight), 64),
            None => (u64::from(bits.values()[byte]), 8),
        };
        let hits = if wanted { word } else { !word };
        let found = (hits >> shift).trailing_zeros() as usize;
        if found < len - shift {
            return (at + found).min(bits.len());
        }
        at += len - shift;
    }
    bits.len()
}

pub(super) fn last_set_bit(bits: &BooleanBuffer) -> Option<usize> {
    let last_in_word = |start: usize| {
        let word = BitChunks::new(bits.values(), bits.offset() + start, 64.min(bits.len() - start));
        Some(start + word.iter_padded().next()?.checked_ilog2()? as usize)
    };
    (0..bits.len()).step_by(64).rev().find_map(last_in_word)
}

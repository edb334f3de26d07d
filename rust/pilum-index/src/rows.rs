use std::ops::Range;

use arrow::array::BooleanBufferBuilder;
use pilum_core::RowRanges;

/// The rows that a search finds, in any order. A few are sorted; many are marked in a bitmap.
pub(crate) enum Rows {
    Few(Vec<Range<u64>>, u64),
    Many(BooleanBufferBuilder),
}

impl Rows {
    pub fn new(expected: u64, of: u64) -> Self {
        if expected < of / 512 {
            return Self::Few(Vec::with_capacity(expected as usize), of);
        }
        let mut bits = BooleanBufferBuilder::new(of as usize);
        bits.append_n(of as usize, false);
        Self::Many(bits)
    }

    /// Returns false for a row that the segment does not have.
    #[inline]
    pub fn add(&mut self, row: u64) -> bool {
        match self {
            Self::Few(rows, of) if row < *of => rows.push(row..row + 1),
            Self::Many(bits) if row < bits.len() as u64 => bits.set_bit(row as usize, true),
            _ => return false,
        }
        true
    }

    pub fn finish(self) -> RowRanges {
        match self {
            Self::Few(rows, _) => rows.into_iter().collect(),
            Self::Many(mut bits) => RowRanges::from_mask(0, &bits.finish()),
        }
    }
}

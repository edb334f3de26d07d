use std::ops::Range;

use arrow::array::BooleanBufferBuilder;
use bytes::Bytes;
use pilum_core::cache::Cached;
use pilum_core::{Error, Result, RowRanges};
use roaring::RoaringTreemap;

use crate::segment::Page;

/// Rows are few if they are under one in this many.
const FEW_SHARE: u64 = 512;
const SORT_NS: f64 = 25.0;

/// The rows that a search finds, in any order. A few are sorted; many are marked in a bitmap.
pub(crate) enum Rows {
    Few(Vec<Range<u64>>, u64),
    Many(BooleanBufferBuilder),
}

impl Rows {
    pub fn new(expected: u64, of: u64) -> Self {
        if expected < of / FEW_SHARE {
            return Self::Few(Vec::with_capacity(expected as usize), of);
        }
        let mut bits = BooleanBufferBuilder::new(of as usize);
        bits.append_n(of as usize, false);
        Self::Many(bits)
    }

    /// The time to put `rows` of them in order. The bitmap costs about what sorting the most that are sorted does.
    pub fn ordering_ns(rows: u64, of: u64) -> f64 {
        rows.min(of / FEW_SHARE) as f64 * SORT_NS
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

    /// As [`Self::add`] of each of `rows`, but quicker for many.
    #[inline]
    pub fn add_all(&mut self, mut rows: impl Iterator<Item = u64>) -> bool {
        let Self::Many(bits) = self else { return rows.all(|row| self.add(row)) };
        let (len, bytes) = (bits.len() as u64, bits.as_slice_mut());
        for row in rows {
            if row >= len {
                return false;
            }
            bytes[row as usize / 8] |= 1 << (row % 8);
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

pub(crate) fn to_bitmap(rows: &RowRanges) -> RoaringTreemap {
    let mut bitmap = RoaringTreemap::new();
    rows.iter().for_each(|run| _ = bitmap.insert_range(run));
    bitmap
}

/// The runs of consecutive rows in `bitmap`.
pub(crate) fn runs(bitmap: &RoaringTreemap) -> impl Iterator<Item = Range<u64>> {
    bitmap.bitmaps().flat_map(|(high, lows)| {
        let mut lows = lows.iter();
        let row = move |low: &u32| u64::from(high) << 32 | u64::from(*low);
        std::iter::from_fn(move || lows.next_range().map(|run| row(run.start())..row(run.end()).saturating_add(1)))
    })
}

pub(crate) fn serialize(mut bitmap: RoaringTreemap) -> Result<Vec<u8>> {
    bitmap.optimize();
    let mut bytes = Vec::with_capacity(bitmap.serialized_size());
    bitmap.serialize_into(&mut bytes).map_err(|cause| Error::storage("an index", cause))?;
    Ok(bytes)
}

/// A page that holds the null rows of a segment.
pub(crate) struct Nulls(pub RowRanges);

impl Page for Nulls {
    fn decode(bytes: Bytes) -> Option<Self> {
        Some(Self(runs(&RoaringTreemap::deserialize_from(&bytes[..]).ok()?).collect()))
    }
}

impl Cached for Nulls {
    fn weight(&self) -> usize {
        self.0.heap_bytes()
    }
}

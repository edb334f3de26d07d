//! The exact length of each row, in pages.

use bytes::Bytes;

use super::packing::{Packed, pack_after_width};

pub(super) const PAGE_ROWS: usize = 1 << 18;

/// How many terms each row has. A page holds one more than that, or 0 for a null.
#[derive(Clone)]
pub(in crate::text) struct Lengths(Vec<Bytes>);

#[derive(Default)]
pub(in crate::text) struct LengthsBuilder(Vec<u32>);

impl Lengths {
    pub fn builder() -> LengthsBuilder {
        LengthsBuilder::default()
    }

    pub fn new(pages: Vec<Bytes>) -> Self {
        Self(pages)
    }

    /// `None` for a null.
    #[inline]
    pub fn get(&self, row: u32) -> Option<u32> {
        let page = self.0.get(row as usize / PAGE_ROWS)?;
        Packed::after_width(page, 0).get(row as usize % PAGE_ROWS).checked_sub(1)
    }

    #[inline]
    pub fn of(&self, row: u32) -> u32 {
        self.page_of(row).of(row)
    }

    /// The page that has `row`, for reading many lengths of it.
    #[inline]
    pub fn page_of(&self, row: u32) -> LengthsPage<'_> {
        let packed = self.0.get(row as usize / PAGE_ROWS).map(|page| Packed::after_width(page, 0));
        LengthsPage { packed: packed.unwrap_or_default(), end: (row | (PAGE_ROWS as u32 - 1)).saturating_add(1) }
    }
}

pub(in crate::text) struct LengthsPage<'a> {
    packed: Packed<'a>,
    /// The first row of the next page.
    pub end: u32,
}

impl LengthsPage<'_> {
    /// 0 for a null.
    #[inline]
    pub fn of(&self, row: u32) -> u32 {
        self.packed.get(row as usize % PAGE_ROWS).saturating_sub(1)
    }
}

impl LengthsBuilder {
    /// Adds the next row, and returns the page that it fills, if any.
    pub fn push(&mut self, length: Option<u32>) -> Option<Vec<u8>> {
        self.0.push(length.map_or(0, |length| length.saturating_add(1)));
        if self.0.len() == PAGE_ROWS { self.finish() } else { None }
    }

    /// The page of the rows that are left, if any are.
    pub fn finish(&mut self) -> Option<Vec<u8>> {
        let (lengths, mut page) = (std::mem::take(&mut self.0), Vec::new());
        pack_after_width(&lengths, &mut page);
        (!lengths.is_empty()).then_some(page)
    }
}

/// A length in one byte, rounded down to its five highest bits. It is enough for an upper bound on a score.
#[derive(Clone, Copy)]
pub(super) struct CoarseLength(u8);

impl CoarseLength {
    pub fn new(length: u32) -> Self {
        let shift = (u32::BITS - length.leading_zeros()).saturating_sub(5);
        Self(((shift << 4) + (length >> shift)).min(u8::MAX.into()) as u8)
    }

    pub fn at_least(self) -> u32 {
        let shift = u32::from(self.0 >> 4).saturating_sub(1);
        (u32::from(self.0) - (shift << 4)) << shift
    }
}

#[test]
fn a_coarse_length_is_a_close_lower_bound() {
    for length in (0..70_000).chain([u32::MAX]) {
        let least = CoarseLength::new(length).at_least();
        assert!(least <= length && (length == u32::MAX || length - least <= length / 16), "{length} gave {least}");
    }
}

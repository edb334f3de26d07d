//! The postings of one term, in blocks of 128 rows. Blocks are stored in *chunks*, each of which can be read alone.
//!
//! A chunk has a page of rows and a page of positions. The first holds the length of its blocks' headers, those headers,
//! and then for each block its packed gaps between rows and its packed counts, both less one.

use std::ops::Range;

use bytes::Bytes;

use super::packing::{GROUP, Packed, pack, pack_after_width, packed_len, put_varint, take_varint};

pub(super) const BLOCK_ROWS: usize = 128;
/// A chunk ends once either of its pages has this many bytes.
const CHUNK_BYTES: usize = 256 << 10;
/// A block's bound is in steps of one over this.
const BOUND_STEPS: f64 = 255.0;

#[derive(Clone, Default)]
pub(in crate::text) struct Chunk<T> {
    pub rows: T,
    /// Empty if the index has none, or if they were not asked for.
    pub positions: T,
}

impl<T> Chunk<T> {
    pub fn map<U>(self, convert: impl Fn(T) -> U) -> Chunk<U> {
        Chunk { rows: convert(self.rows), positions: convert(self.positions) }
    }
}

/// Takes a term's postings in row order, and gives chunks.
#[derive(Default)]
pub(in crate::text) struct Encoder {
    /// Of the block that is being filled: its rows, their counts less one, the gaps between their positions, and the
    /// greatest saturation.
    rows: Vec<u32>,
    counts: Vec<u32>,
    position_gaps: Vec<u32>,
    saturation: f64,
    /// Of the chunk that is being filled: its headers, the rest of it, and its last row.
    headers: Vec<u8>,
    chunk: Chunk<Vec<u8>>,
    last_row: u32,
    finished: Vec<Chunk<Vec<u8>>>,
}

impl Encoder {
    /// The term's `saturation` in the row must be no more than is given.
    #[inline]
    pub fn push(&mut self, row: u32, count: u32, positions: &[u32], saturation: f64) {
        self.rows.push(row);
        self.counts.push(count - 1);
        let mut previous = 0;
        self.position_gaps
            .extend(positions.iter().map(|&position| position - std::mem::replace(&mut previous, position)));
        self.saturation = self.saturation.max(saturation);
        if self.rows.len() == BLOCK_ROWS {
            self.end_block();
        }
    }

    fn end_block(&mut self) {
        let Some((&first, &last)) = self.rows.first().zip(self.rows.last()) else { return };
        let gaps = Vec::from_iter(self.rows.windows(2).map(|pair| pair[1] - pair[0] - 1));
        let gap_width = pack(&gaps, &mut self.chunk.rows);
        let count_width = pack(&self.counts, &mut self.chunk.rows);
        let positions_start = self.chunk.positions.len();
        if !self.position_gaps.is_empty() {
            pack_after_width(&self.position_gaps, &mut self.chunk.positions);
        }

        put_varint(&mut self.headers, (first - self.last_row).into());
        put_varint(&mut self.headers, (last - first).into());
        put_varint(&mut self.headers, (self.chunk.positions.len() - positions_start) as u64);
        let bound = (self.saturation * BOUND_STEPS).floor() + 1.0;
        self.headers.extend([gaps.len() as u8, gap_width, count_width, bound as u8]);

        self.last_row = last;
        self.saturation = 0.0;
        [&mut self.rows, &mut self.counts, &mut self.position_gaps].into_iter().for_each(Vec::clear);
        if self.chunk.rows.len().max(self.chunk.positions.len()) + self.headers.len() >= CHUNK_BYTES {
            self.end_chunk();
        }
    }

    fn end_chunk(&mut self) {
        if !self.headers.is_empty() {
            let Chunk { rows: blocks, positions } = std::mem::take(&mut self.chunk);
            let mut rows = Vec::new();
            put_varint(&mut rows, self.headers.len() as u64);
            rows.append(&mut self.headers);
            rows.extend(blocks);
            self.finished.push(Chunk { rows, positions });
            self.last_row = 0;
        }
    }

    /// Finishes the term's last chunk. The next posting is of another term.
    pub fn end_term(&mut self) {
        self.end_block();
        self.end_chunk();
    }

    /// The chunks that have been finished since the last call.
    pub fn take_chunks(&mut self) -> Vec<Chunk<Vec<u8>>> {
        std::mem::take(&mut self.finished)
    }
}

/// A block's header, and where the rest of it is.
pub(super) struct Block {
    pub first: u32,
    pub last: u32,
    /// How many rows the blocks before it have.
    rows_before: u32,
    chunk: u32,
    start: u32,
    positions_start: u32,
    /// One less than its rows.
    pub gaps: u8,
    gap_width: u8,
    count_width: u8,
    bound: u8,
}

/// A term's postings in one segment.
pub(in crate::text) struct PostingList {
    chunks: Vec<Chunk<Bytes>>,
    pub(super) blocks: Vec<Block>,
    rows: u32,
}

impl PostingList {
    /// `None` if the bytes make no sense.
    pub fn new(chunks: Vec<Chunk<Bytes>>) -> Option<Self> {
        let (mut blocks, mut rows) = (Vec::<Block>::new(), 0u32);
        for (chunk, Chunk { rows: page, .. }) in (0..).zip(&chunks) {
            let mut rest = &page[..];
            let headers_len = take_varint(&mut rest)?;
            let mut headers = rest.split_off(..headers_len as usize)?;

            let mut start = page.len() - rest.len();
            let mut positions_start = 0u32;
            let mut last = 0u32;
            while !headers.is_empty() {
                let mut number = || u32::try_from(take_varint(&mut headers)?).ok();
                let first = last.checked_add(number()?)?;
                last = first.checked_add(number()?).filter(|&last| last < super::END)?;
                let positions_len = number()?;
                let [gaps, gap_width, count_width, bound] = *headers.split_off(..4)?.as_array()?;
                if blocks.last().is_some_and(|before| before.last >= first) {
                    return None;
                }

                let start_here = u32::try_from(start).ok()?;
                blocks.push(Block {
                    first,
                    last,
                    rows_before: rows,
                    chunk,
                    start: start_here,
                    positions_start,
                    gaps,
                    gap_width,
                    count_width,
                    bound,
                });
                let len = Some(usize::from(gaps) + 1).filter(|&len| len <= BLOCK_ROWS)?;
                rows = rows.checked_add(len as u32)?;
                start += packed_len(len - 1, gap_width) + packed_len(len, count_width);
                positions_start = positions_start.checked_add(positions_len)?;
            }
        }
        Some(Self { chunks, blocks, rows })
    }

    /// How many rows have the term.
    pub fn rows(&self) -> u64 {
        self.rows.into()
    }

    /// How many of those are in `range`.
    pub fn rows_within(&self, range: &Range<u32>) -> u64 {
        let before = |row: u32| match self.block_from(row) {
            None => self.rows,
            Some(block) if row <= block.first => block.rows_before,
            Some(block) => {
                let mut rows = [0; BLOCK_ROWS];
                block.rows_before + self.unpack_rows(block, &mut rows).partition_point(|&held| held < row) as u32
            }
        };
        before(range.end).saturating_sub(before(range.start)).into()
    }

    /// The first block with a row from `row` on.
    fn block_from(&self, row: u32) -> Option<&Block> {
        self.blocks.get(self.blocks.partition_point(|block| block.last < row))
    }

    /// The last row of that block.
    pub fn block_last(&self, row: u32) -> Option<u32> {
        self.block_from(row).map(|block| block.last)
    }

    /// The term's saturation in any of `rows` is at most this, under the mean length of its segment.
    pub fn bound(&self, rows: Range<u32>) -> f64 {
        let from = &self.blocks[self.blocks.partition_point(|block| block.last < rows.start)..];
        let bound = from.iter().take_while(|block| block.first < rows.end).map(|block| block.bound).max();
        f64::from(bound.unwrap_or(0)) / BOUND_STEPS
    }

    /// Puts the rows of `block` at the start of `out`.
    #[inline]
    pub(super) fn unpack_rows<'a>(&self, block: &Block, out: &'a mut [u32; BLOCK_ROWS]) -> &'a [u32] {
        let gaps = Packed::new(&self.chunks[block.chunk as usize].rows, block.start as usize, block.gap_width);
        let len = usize::from(block.gaps) + 1;
        let mut row = block.first;
        for (number, group) in out.as_chunks_mut().0.iter_mut().enumerate().take(len.div_ceil(GROUP)) {
            gaps.get_group(number, group);
            for slot in group {
                let next = row.wrapping_add(slot.wrapping_add(1));
                *slot = std::mem::replace(&mut row, next);
            }
        }
        let rows = &mut out[..len];
        // So that a seek ends in the block, whatever the gaps are.
        rows[usize::from(block.gaps)] = block.last;
        rows
    }

    /// The count of each row of `block`, less one.
    #[inline]
    pub(super) fn counts(&self, block: &Block) -> Packed<'_> {
        let start = block.start as usize + packed_len(block.gaps.into(), block.gap_width);
        Packed::new(&self.chunks[block.chunk as usize].rows, start, block.count_width)
    }

    /// For each row of `block`, its first position and then the gaps to the others; and at most how many those are.
    pub(super) fn position_gaps(&self, block: &Block) -> (Packed<'_>, usize) {
        let page = &self.chunks[block.chunk as usize].positions;
        (Packed::after_width(page, block.positions_start as usize), page.len() * 8)
    }
}

//! Goes through a term's postings, and passes over whole blocks unread.

use std::ops::Range;

use super::packing::Packed;
use super::postings::{BLOCK_ROWS, PostingList};

/// What a seek gives when no row is left.
pub(in crate::text) const END: u32 = u32::MAX;

pub(in crate::text) struct Cursor<'a> {
    list: &'a PostingList,
    /// The first block that it has not reached. The current one is the one before.
    next_block: usize,
    /// Of the current block.
    rows: [u32; BLOCK_ROWS],
    counts: Packed<'a>,
    /// One past its last row; 0 before the first seek.
    end: u32,
    /// The current posting's place in the block.
    at: usize,
    /// A place in the block, and how many positions the postings before that have.
    positions_before: (usize, usize),
}

/// How often a row has the term. It is unpacked only when asked for.
pub(in crate::text) struct Count<'a> {
    counts: Packed<'a>,
    at: usize,
}

impl Count<'_> {
    #[inline]
    pub fn get(self) -> u32 {
        self.counts.get(self.at).saturating_add(1)
    }
}

impl<'a> Cursor<'a> {
    pub fn new(list: &'a PostingList) -> Self {
        let counts = Packed::default();
        Self { list, next_block: 0, rows: [0; BLOCK_ROWS], counts, end: 0, at: 0, positions_before: (0, 0) }
    }

    pub fn list(&self) -> &'a PostingList {
        self.list
    }

    /// Moves to the first row from `target` on, and returns it. It never moves back.
    #[inline(always)]
    pub fn seek(&mut self, target: u32) -> u32 {
        if target >= self.end && !self.enter_block(target) {
            return END;
        }
        if self.rows[self.at] < target {
            self.at += 1;
            if self.rows[self.at] < target {
                self.at = self.place_of(target);
            }
        }
        // A damaged block's rows may be out of order.
        self.rows[self.at].max(target)
    }

    /// Calls `visit` with each of its rows among `rows`, and with that row's count. It stops at or before the next row.
    #[inline]
    pub fn visit(&mut self, rows: Range<u32>, mut visit: impl FnMut(u32, Count<'a>)) {
        let mut next = self.seek(rows.start);
        while next < rows.end {
            let last = usize::from(self.list.blocks[self.next_block - 1].gaps);
            for at in self.at..=last {
                if self.rows[at] >= rows.end {
                    self.at = at;
                    return;
                }
                visit(self.rows[at], Count { counts: self.counts, at });
            }
            next = self.seek(self.end);
        }
    }

    /// The place in the block of the first row from `target` on. The last row is one such.
    fn place_of(&self, target: u32) -> usize {
        let last = usize::from(self.list.blocks[self.next_block - 1].gaps);
        self.at + self.rows[self.at..last].partition_point(|&row| row < target)
    }

    fn enter_block(&mut self, target: u32) -> bool {
        let ahead = &self.list.blocks[self.next_block..];
        let is_next = ahead.first().is_some_and(|block| block.last >= target);
        let passed = if is_next { 0 } else { ahead.partition_point(|block| block.last < target) };
        self.next_block += passed;
        let Some(block) = ahead.get(passed) else {
            self.end = 0;
            return false;
        };

        self.next_block += 1;
        self.list.unpack_rows(block, &mut self.rows);
        self.counts = self.list.counts(block);
        self.end = block.last + 1;
        self.at = 0;
        self.positions_before = (0, 0);
        true
    }

    /// How often the current row has the term.
    #[inline]
    pub fn count(&self) -> u32 {
        Count { counts: self.counts, at: self.at }.get()
    }

    /// Puts where the current row has the term in `out`, in order.
    pub fn positions(&mut self, out: &mut Vec<u32>) {
        let (counted, before) = self.positions_before;
        let first = before + (counted..self.at).map(|at| self.counts.get(at) as usize + 1).sum::<usize>();
        self.positions_before = (self.at, first);

        let (gaps, most) = self.list.position_gaps(&self.list.blocks[self.next_block - 1]);
        let mut position = 0u32;
        out.clear();
        out.extend((first..first + (self.count() as usize).min(most)).map(|index| {
            position = position.saturating_add(gaps.get(index));
            position
        }));
    }
}

/// The first row from `target` on at which `seek` finds every one of `parts`. The rarest should come first.
#[inline]
pub(in crate::text) fn next_in_all<T>(parts: &mut [T], mut target: u32, seek: impl Fn(&mut T, u32) -> u32) -> u32 {
    let mut agreeing = 0;
    while agreeing < parts.len() && target != END {
        let found = seek(&mut parts[agreeing], target);
        agreeing = if found == target || agreeing == 0 { agreeing + 1 } else { 0 };
        target = found;
    }
    target
}

//! The external sort of keys with their rows. Runs are sorted in parallel, spill past the memory limit, and are merged.

mod batches;
mod records;

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};
use std::fs::File;
use std::io::{self, Write};
use std::ops::{Range, RangeInclusive};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

pub use self::batches::{BatchSorter, SortKeys, Sorted};
pub use self::records::{Record, RowCodec};
use crate::value::{for_each_key, leading_word};
use crate::{Error, Result, RowRanges, memory, pool};
use arrow::array::{ArrayRef, BooleanBufferBuilder};
use futures::TryStreamExt;
use futures::stream::BoxStream;

const RUN_ROWS: usize = 1 << 20;
/// A record is the key's length, the row within its run, and the key.
const RECORD_HEADER: usize = 8;
/// This many keys are brought into the processor's cache before they are copied.
const GATHERED: usize = 128;
/// A merge reads about this much of a spilled run at once, and less if there are many.
const READ_AHEAD: RangeInclusive<usize> = 1 << 10..=64 << 10;

/// Every key of `values` in order, and the rows that are null.
pub async fn sort(mut values: BoxStream<'_, Result<ArrayRef>>) -> Result<(Merge, RowRanges)> {
    let mut sorter = Sorter::default();
    while let Some(array) = values.try_next().await? {
        sorter.push(array).await?;
    }
    sorter.finish().await
}

/// Takes values, and numbers them from 0 as their rows.
pub struct Sorter {
    runs: Runs,
    /// The runs that are being sorted, each with the number of its first row.
    sorting: VecDeque<(u64, pool::Task<Result<Vec<u8>>>)>,
    nulls: BooleanBufferBuilder,
    /// The values of the next run, its first row, and its bytes.
    held: Vec<ArrayRef>,
    first_row: usize,
    held_bytes: usize,
}

impl Default for Sorter {
    fn default() -> Self {
        // A quarter of the limit is for the sorted runs.
        let runs = Runs { cursors: Vec::new(), room: memory::limit() / 4, spill: None };
        Self {
            runs,
            sorting: VecDeque::new(),
            nulls: BooleanBufferBuilder::new(0),
            held: Vec::new(),
            first_row: 0,
            held_bytes: 0,
        }
    }
}

impl Sorter {
    /// The bytes of a run. An array that is much larger makes the sort pass the memory limit.
    pub fn run_bytes() -> usize {
        // A run being sorted is held about four times over.
        memory::limit() / (12 * (pool::threads() + 1))
    }

    /// Adds the next values.
    pub async fn push(&mut self, array: ArrayRef) -> Result<()> {
        match array.logical_nulls() {
            Some(valid) => self.nulls.append_buffer(&!valid.inner()),
            None => self.nulls.append_n(array.len(), false),
        }
        self.held_bytes += array.get_buffer_memory_size() + 32 * array.len();
        self.held.push(array);
        if self.held_bytes >= Self::run_bytes() || self.nulls.len() - self.first_row >= RUN_ROWS {
            self.end_run(pool::threads()).await?;
        }
        Ok(())
    }

    /// Starts to sort what is held, and waits until only `in_flight` runs are being sorted.
    async fn end_run(&mut self, in_flight: usize) -> Result<()> {
        let arrays = std::mem::take(&mut self.held);
        self.sorting.push_back((self.first_row as u64, pool::spawn(async move { sort_run(&arrays) })));
        self.first_row = self.nulls.len();
        self.held_bytes = 0;

        while self.sorting.len() > in_flight
            && let Some((first_row, records)) = self.sorting.pop_front()
        {
            self.runs.add(first_row, records.await?).map_err(Error::spill_failed)?;
        }
        Ok(())
    }

    /// Every key in order, and the rows that are null.
    pub async fn finish(mut self) -> Result<(Merge, RowRanges)> {
        self.end_run(0).await?;
        let read_ahead = (memory::limit() / 4 / self.runs.cursors.len()).clamp(*READ_AHEAD.start(), *READ_AHEAD.end());
        let mut heap = BinaryHeap::new();
        for mut cursor in self.runs.cursors {
            cursor.read_ahead = read_ahead;
            if cursor.advance().map_err(Error::spill_failed)? {
                heap.push(Reverse((leading_word(cursor.key()), Box::new(cursor))));
            }
        }
        Ok((Merge(heap), RowRanges::from_mask(0, &self.nulls.finish())))
    }
}

/// How many bytes `a` and `b` start with in common.
pub fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

/// The records of the values of `arrays` that are not null, by key and then by row.
fn sort_run(arrays: &[ArrayRef]) -> Result<Vec<u8>> {
    // The key of a row is `bytes[ends[row]..ends[row + 1]]`. `order` has a word to sort by, and a row, for each key.
    let mut bytes = Vec::new();
    let mut ends = vec![0];
    let mut order = Vec::new();
    for array in arrays {
        for_each_key(array, |key| {
            order.extend(key.map(|_| (0, ends.len() as u32 - 1)));
            bytes.extend_from_slice(key.unwrap_or_default());
            ends.push(bytes.len());
        })?;
    }
    let key = |row: u32| &bytes[ends[row as usize]..ends[row as usize + 1]];

    // Sort by the eight bytes that follow the prefix which all keys share, and break ties by the whole key.
    let first = order.first().map_or(&[][..], |&(_, row)| key(row));
    let shared = order.iter().fold(first.len(), |len, &(_, row)| common_prefix(&first[..len], key(row)));
    order.iter_mut().for_each(|(word, row)| *word = leading_word(&key(*row)[shared..]));
    let words_suffice = first.len() <= shared + 8 && order.iter().all(|&(_, row)| key(row).len() == first.len());
    order.sort_unstable();
    if !words_suffice {
        order.chunk_by_mut(|a, b| a.0 == b.0).for_each(|tied| tied.sort_by_key(|&(_, row)| key(row)));
    }

    let mut records = Vec::with_capacity(bytes.len() + RECORD_HEADER * order.len());
    for batch in order.chunks(GATHERED) {
        // Prefetch the keys. These loads miss the cache in parallel, whereas the copies would miss it one by one.
        let ends_of = |key: &[u8]| key.first().unwrap_or(&0) ^ key.last().unwrap_or(&0);
        std::hint::black_box(batch.iter().fold(0, |all, &(_, row)| all ^ ends_of(key(row))));
        for &(_, row) in batch {
            records.extend([key(row).len() as u32, row].map(u32::to_le_bytes).as_flattened());
            records.extend_from_slice(key(row));
        }
    }
    Ok(records)
}

struct Runs {
    cursors: Vec<Cursor>,
    /// How many more bytes of runs may stay in memory.
    room: usize,
    /// One nameless file for all spilled runs, and its length.
    spill: Option<(Arc<File>, u64)>,
}

impl Runs {
    fn add(&mut self, first_row: u64, records: Vec<u8>) -> io::Result<()> {
        let mut cursor = Cursor { key: 0..0, row: 0, first_row, buffer: Vec::new(), spilled: None, read_ahead: 0 };
        if records.len() <= self.room {
            self.room -= records.len();
            cursor.buffer = records;
        } else {
            let (file, len) = match &mut self.spill {
                Some(spill) => spill,
                none => none.insert((Arc::new(tempfile::tempfile()?), 0)),
            };
            file.write_all(&records)?;
            cursor.spilled = Some((file.clone(), *len..*len + records.len() as u64));
            *len += records.len() as u64;
        }
        self.cursors.push(cursor);
        Ok(())
    }
}

/// The current record of one run.
struct Cursor {
    /// Where the key is in `buffer`. The next record follows it.
    key: Range<usize>,
    row: u64,
    first_row: u64,
    buffer: Vec<u8>,
    /// What is left of the run on disk.
    spilled: Option<(Arc<File>, Range<u64>)>,
    read_ahead: usize,
}

impl Cursor {
    fn key(&self) -> &[u8] {
        &self.buffer[self.key.clone()]
    }

    /// Moves to the next record, if there is one.
    fn advance(&mut self) -> io::Result<bool> {
        loop {
            let start = self.key.end + RECORD_HEADER;
            if let Some(header) = self.buffer[self.key.end..].first_chunk().copied().map(u64::from_le_bytes)
                && let end = start + header as u32 as usize
                && end <= self.buffer.len()
            {
                self.key = start..end;
                self.row = self.first_row + (header >> 32);
                return Ok(true);
            }

            // The buffer holds no whole record, so read more of the run from disk.
            let Some((file, left)) = self.spilled.as_mut().filter(|(_, left)| !left.is_empty()) else {
                return Ok(false);
            };
            self.buffer.drain(..std::mem::take(&mut self.key).end);
            let held = self.buffer.len();
            // A long record is read in steps that grow.
            let more = self.read_ahead.max(held / 4).min((left.end - left.start) as usize);
            self.buffer.resize(held + more, 0);
            file.read_exact_at(&mut self.buffer[held..], left.start)?;
            left.start += more as u64;
        }
    }
}

impl Ord for Cursor {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        (self.key(), self.row).cmp(&(other.key(), other.row))
    }
}

impl PartialOrd for Cursor {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Cursor {}

/// The entries of all runs, in order.
///
/// Each cursor is paired with the leading word of its key, which decides most comparisons within the heap.
pub struct Merge(BinaryHeap<Reverse<(u64, Box<Cursor>)>>);

impl Merge {
    /// The current key and its row; `None` at the end.
    pub fn peek(&self) -> Option<(&[u8], u64)> {
        self.0.peek().map(|Reverse((_, cursor))| (cursor.key(), cursor.row))
    }

    /// Moves to the next entry.
    pub fn advance(&mut self) -> Result<()> {
        let Some(mut top) = self.0.peek_mut() else { return Ok(()) };
        let Reverse((lead, cursor)) = &mut *top;
        if cursor.advance().map_err(Error::spill_failed)? {
            *lead = leading_word(cursor.key());
        } else {
            PeekMut::pop(top);
        }
        Ok(())
    }
}

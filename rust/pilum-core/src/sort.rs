//! An external sort of keys with their rows. Runs are sorted in parallel, spill past the memory limit, and are merged.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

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
const READ_AHEAD: usize = 64 << 10;

/// Every key of `values` in order, and the rows that are null.
pub async fn sort(mut values: BoxStream<'_, Result<ArrayRef>>) -> Result<(Merge, RowRanges)> {
    // A run being sorted is held about four times over. A quarter of the limit is for the sorted runs.
    let run_bytes = memory::limit() / (12 * (pool::threads() + 1));
    let mut runs = Runs { cursors: Vec::new(), room: memory::limit() / 4, spill: None };
    let (mut sorting, mut nulls) = (VecDeque::new(), BooleanBufferBuilder::new(0));
    let (mut arrays, mut first_row, mut bytes) = (Vec::new(), 0, 0);
    loop {
        let next = values.try_next().await?;
        if let Some(array) = &next {
            match array.logical_nulls() {
                Some(valid) => nulls.append_buffer(&!valid.inner()),
                None => nulls.append_n(array.len(), false),
            }
            bytes += array.get_buffer_memory_size() + 32 * array.len();
            arrays.push(array.clone());
        }
        if next.is_none() || bytes >= run_bytes || nulls.len() - first_row >= RUN_ROWS {
            let (arrays, first) = (std::mem::take(&mut arrays), std::mem::replace(&mut first_row, nulls.len()));
            sorting.push_back((first as u64, pool::spawn(async move { sort_run(&arrays) })));
            bytes = 0;
        }
        while sorting.len() > if next.is_some() { pool::threads() } else { 0 }
            && let Some((first_row, records)) = sorting.pop_front()
        {
            runs.add(first_row, records.await?).map_err(Error::spill_failed)?;
        }
        if next.is_none() {
            let heap = runs
                .cursors
                .into_iter()
                .map(|cursor| Reverse((leading_word(cursor.key()), Box::new(cursor))))
                .collect();
            return Ok((Merge(heap), RowRanges::from_mask(0, &nulls.finish())));
        }
    }
}

/// How many bytes `a` and `b` start with in common.
pub fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

/// The records of the values of `arrays` that are not null, by key and then by row.
fn sort_run(arrays: &[ArrayRef]) -> Result<Vec<u8>> {
    let (mut bytes, mut ends, mut order) = (Vec::new(), vec![0], Vec::new());
    for array in arrays {
        for_each_key(array, |key| {
            order.extend(key.map(|_| (0, ends.len() as u32 - 1)));
            bytes.extend_from_slice(key.unwrap_or_default());
            ends.push(bytes.len());
        })?;
    }
    let key = |row: u32| &bytes[ends[row as usize]..ends[row as usize + 1]];
    let first = order.first().map_or(&[][..], |&(_, row)| key(row));
    let shared = order.iter().fold(first.len(), |len, &(_, row)| common_prefix(&first[..len], key(row)));
    order.iter_mut().for_each(|(word, row)| *word = leading_word(&key(*row)[shared..]));
    let words_settle = first.len() <= shared + 8 && order.iter().all(|&(_, row)| key(row).len() == first.len());
    order.sort_unstable();
    if !words_settle {
        order.chunk_by_mut(|a, b| a.0 == b.0).for_each(|tied| tied.sort_by_key(|&(_, row)| key(row)));
    }
    let mut records = Vec::with_capacity(bytes.len() + RECORD_HEADER * order.len());
    for batch in order.chunks(GATHERED) {
        // These loads wait for memory together. Those of the copies would wait one after another.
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
        let mut cursor = Cursor { key: 0..0, row: 0, first_row, buffer: Vec::new(), spilled: None };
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
        if cursor.advance()? {
            self.cursors.push(cursor);
        }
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
                (self.key, self.row) = (start..end, self.first_row + (header >> 32));
                return Ok(true);
            }
            let Some((file, left)) = self.spilled.as_mut().filter(|(_, left)| !left.is_empty()) else {
                return Ok(false);
            };
            self.buffer.drain(..std::mem::take(&mut self.key).end);
            let (held, more) = (self.buffer.len(), READ_AHEAD.min((left.end - left.start) as usize));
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
/// Each cursor comes after the leading word of its key, which settles most comparisons within the heap.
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

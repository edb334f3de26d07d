//! Sorted runs of batches whose last column is their key: made, spilled and merged.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use arrow::array::{AsArray, LargeBinaryArray, RecordBatch};
use arrow::compute::interleave_record_batch;
use arrow::datatypes::Schema;
use pilum_core::value::leading_word;
use pilum_core::{Result, size};

use crate::spool::SpoolWriter;

/// Batches in key order, none of them empty.
pub(super) type Run = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

fn keys(batch: &RecordBatch) -> &LargeBinaryArray {
    batch.column(batch.num_columns() - 1).as_binary()
}

fn row_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|column| size::unpacked_bytes(column)).sum::<usize>().div_ceil(batch.num_rows())
}

fn gather(batches: &[RecordBatch], places: &[(usize, usize)]) -> Result<RecordBatch> {
    Ok(interleave_record_batch(&Vec::from_iter(batches), places)?)
}

/// The rows of `batches` in a stable order, as batches of about `batch_bytes`.
pub(super) fn sort(batches: Vec<RecordBatch>, batch_bytes: usize) -> Run {
    let (all_keys, widths): (Vec<_>, Vec<_>) = batches.iter().map(|batch| (keys(batch), row_bytes(batch))).unzip();
    let key = |batch: u32, row: u32| all_keys[batch as usize].value(row as usize);
    let places = (0..)
        .zip(&all_keys)
        .flat_map(|(batch, keys)| (0..keys.offsets().len() as u32 - 1).map(move |row| (batch, row)));
    // A key's first byte only tells a value from a null.
    let lead = |key: &[u8]| if key[0] == 0 { leading_word(&key[1..]) } else { u64::MAX };
    let mut order: Vec<_> = places.map(|(batch, row)| (lead(key(batch, row)), batch, row)).collect();
    order.sort_unstable();
    order.chunk_by_mut(|a, b| a.0 == b.0).for_each(|tied| tied.sort_by_key(|&(_, batch, row)| key(batch, row)));
    let mut order = order.into_iter();
    Box::new(std::iter::from_fn(move || {
        let (mut places, mut bytes) = (Vec::new(), 0);
        while bytes < batch_bytes
            && let Some((_, batch, row)) = order.next()
        {
            places.push((batch as usize, row as usize));
            bytes += widths[batch as usize];
        }
        (!places.is_empty()).then(|| gather(&batches, &places))
    }))
}

/// The same run, read back from a nameless temporary file.
pub(super) fn spill(run: Run, schema: &Schema) -> Result<Run> {
    let mut spool = SpoolWriter::new(schema)?;
    for batch in run {
        spool.write(&batch?)?;
    }
    Ok(Box::new(spool.finish()?.read()?))
}

/// One run of all rows of `runs`. Of equal keys, those of an earlier run come first.
pub(super) fn merge(runs: impl Iterator<Item = Run>, batch_bytes: usize) -> Result<Run> {
    let mut merge = Merge { cursors: Vec::new(), heap: BinaryHeap::new(), batch_bytes };
    for mut run in runs {
        if let Some(batch) = run.next().transpose()? {
            merge.heap.push(Reverse((keys(&batch).value(0).to_vec(), merge.cursors.len())));
            merge.cursors.push(Cursor { run, row_bytes: row_bytes(&batch), batch, row: 0 });
        }
    }
    Ok(Box::new(std::iter::from_fn(move || merge.next_batch().transpose())))
}

struct Cursor {
    run: Run,
    batch: RecordBatch,
    row: usize,
    row_bytes: usize,
}

struct Merge {
    cursors: Vec<Cursor>,
    /// The current key of each run that has not ended, with the run's number.
    heap: BinaryHeap<Reverse<(Vec<u8>, usize)>>,
    batch_bytes: usize,
}

impl Merge {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let mut sources: Vec<_> = self.cursors.iter().map(|cursor| cursor.batch.clone()).collect();
        let (mut source_of, mut places, mut bytes) = (Vec::from_iter(0..sources.len()), Vec::new(), 0);
        while bytes < self.batch_bytes
            && let Some(mut top) = self.heap.peek_mut()
        {
            let Reverse((key, run)) = &mut *top;
            let cursor = &mut self.cursors[*run];
            places.push((source_of[*run], cursor.row));
            (bytes, cursor.row) = (bytes + cursor.row_bytes, cursor.row + 1);
            if cursor.row == cursor.batch.num_rows() {
                let Some(batch) = cursor.run.next().transpose()? else {
                    std::collections::binary_heap::PeekMut::pop(top);
                    continue;
                };
                source_of[*run] = sources.len();
                sources.push(batch.clone());
                (cursor.row, cursor.row_bytes, cursor.batch) = (0, row_bytes(&batch), batch);
            }
            keys(&cursor.batch).value(cursor.row).clone_into(key);
        }
        (!places.is_empty()).then(|| gather(&sources, &places)).transpose()
    }
}

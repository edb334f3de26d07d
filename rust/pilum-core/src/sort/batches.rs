//! A stable sort of whole rows, within the memory limit.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{ArrayRef, LargeBinaryArray, LargeBinaryBuilder, RecordBatch};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use super::{Merge, Record, RowCodec, Sorter};
use crate::pool::{self, Task};
use crate::{Result, size};

/// Rows are converted about this many bytes at a time, which stay in the processor's cache.
const BATCH_BYTES: usize = 512 << 10;
/// What a record has beside its values, at least.
const RECORD_OVERHEAD: usize = 32;

/// Says what rows are sorted by.
pub trait SortKeys: Send + Sync + 'static {
    /// The key of each row of `batch`, none of which starts another; and the columns that are to be carried.
    fn split(&self, batch: RecordBatch) -> Result<(LargeBinaryArray, Vec<ArrayRef>)>;

    /// Whether it may be given the next batches in any order.
    fn is_settled(&self) -> bool {
        true
    }
}

impl<F: Fn(RecordBatch) -> Result<(LargeBinaryArray, Vec<ArrayRef>)> + Send + Sync + 'static> SortKeys for F {
    fn split(&self, batch: RecordBatch) -> Result<(LargeBinaryArray, Vec<ArrayRef>)> {
        self(batch)
    }
}

/// Takes batches, and numbers their rows from 0.
pub struct BatchSorter {
    keys: Arc<dyn SortKeys>,
    codec: Arc<RowCodec>,
    encoding: VecDeque<Task<Result<ArrayRef>>>,
    sorter: Sorter,
    rows: u64,
}

/// Rows in order.
pub struct Sorted {
    codec: Arc<RowCodec>,
    records: Merge,
}

fn batch_bytes() -> usize {
    BATCH_BYTES.min(Sorter::run_bytes() / 2)
}

impl BatchSorter {
    /// The `codec` is for the columns that `keys` carries.
    pub fn new(codec: Arc<RowCodec>, keys: impl SortKeys) -> Self {
        Self { keys: Arc::new(keys), codec, encoding: VecDeque::new(), sorter: Sorter::default(), rows: 0 }
    }

    /// How many rows it has taken.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// Adds the next rows.
    pub async fn push(&mut self, mut batch: RecordBatch) -> Result<()> {
        while batch.num_rows() > 0 {
            let (piece, _) = size::prefix(&batch, batch_bytes().div_ceil(RECORD_OVERHEAD), batch_bytes());
            batch = batch.slice(piece.num_rows(), batch.num_rows() - piece.num_rows());

            let keys = self.keys.clone();
            let codec = self.codec.clone();
            let first_row = self.rows;
            self.rows += piece.num_rows() as u64;
            self.encoding.push_back(pool::spawn(async move { records_of(piece, first_row, &*keys, &codec) }));

            let in_flight = if self.keys.is_settled() { 2 * pool::threads() } else { 0 };
            self.sort_encoded(in_flight).await?;
        }
        Ok(())
    }

    async fn sort_encoded(&mut self, in_flight: usize) -> Result<()> {
        while self.encoding.len() > in_flight
            && let Some(records) = self.encoding.pop_front()
        {
            self.sorter.push(records.await?).await?;
        }
        Ok(())
    }

    /// All the rows.
    pub async fn finish(mut self) -> Result<Sorted> {
        self.sort_encoded(0).await?;
        Ok(Sorted { codec: self.codec, records: self.sorter.finish().await?.0 })
    }
}

fn records_of(batch: RecordBatch, first_row: u64, keys: &dyn SortKeys, codec: &RowCodec) -> Result<ArrayRef> {
    let rows = batch.num_rows();
    let (keys, columns) = keys.split(batch)?;
    let values = codec.encode(&columns, rows)?;
    let record = |row| Record { key: keys.value(row), number: first_row + row as u64, values: values.value(row) };
    Ok(Record::store_all((0..rows).map(record)))
}

impl Sorted {
    /// The current row; `None` at the end.
    pub fn peek(&self) -> Option<Record<'_>> {
        self.records.peek().map(|(record, _)| Record::of(record))
    }

    /// Moves to the next row.
    pub fn advance(&mut self) -> Result<()> {
        self.records.advance()
    }

    /// The rest of the rows, with the schema of the codec.
    pub fn into_batches(mut self) -> BoxStream<'static, Result<RecordBatch>> {
        let codec = self.codec.clone();
        let decode = move |rows: LargeBinaryArray| {
            let codec = codec.clone();
            pool::spawn(async move { codec.decode(&rows) })
        };
        let encoded = futures::stream::iter(std::iter::from_fn(move || self.next_values().transpose()));
        encoded.map_ok(decode).try_buffered(2 * pool::threads()).boxed()
    }

    /// The values of the next batch; `None` at the end.
    fn next_values(&mut self) -> Result<Option<LargeBinaryArray>> {
        let mut rows = LargeBinaryBuilder::new();
        let mut bytes = 0;
        let most_bytes = batch_bytes();
        while bytes < most_bytes
            && let Some(record) = self.peek()
        {
            rows.append_value(record.values);
            bytes += record.key.len() + record.values.len() + size_of::<u64>();
            self.advance()?;
        }
        Ok((bytes > 0).then(|| rows.finish()))
    }
}

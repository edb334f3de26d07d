//! Sorts the rows of one plan. The best few are kept in memory, and more go through the external sort.

use std::sync::Arc;

use arrow::array::{BooleanArray, LargeBinaryArray, RecordBatch};
use arrow::compute::{filter_record_batch, interleave_record_batch};
use futures::{StreamExt, TryStreamExt};
use pilum_core::sort::{BatchSorter, RowCodec};
use pilum_core::types::conform;
use pilum_core::value::{Key, KeyPredicate, KeySet, directed_row_keys, for_each_key};
use pilum_core::{Result, memory};
use pilum_planner::SortColumn;

use crate::scan::take::places_in;
use crate::scan::{BatchStream, Plan};

/// More rows than this are sorted faster by the external sort, which is parallel.
const MOST_HELD_ROWS: usize = 256 << 10;
/// The held rows become one batch, so they must stay far below the size at which 32-bit offsets overflow.
const MOST_HELD_BYTES: usize = 256 << 20;
/// Rows are dropped only once this many more than are wanted have gathered.
const SPARE_ROWS: usize = 1024;

/// Pairs of a position in a batch and the sort column that is there.
type SortedBy = Vec<(usize, SortColumn)>;

/// At least the first `wanted` plain rows of `plan` in order, or all. Equal rows stay in dataset order.
pub(super) async fn sort(plan: &Arc<Plan>, order: SortedBy, wanted: Option<u64>) -> Result<BatchStream> {
    let wanted = wanted.map_or(usize::MAX, |wanted| wanted as usize);
    let mut best = Best { order, wanted, held: Vec::new(), rows: 0, bytes: 0, may_enter: None };
    let mut batches = plan.plain_stream();
    while let Some(batch) = batches.try_next().await? {
        best.offer(batch)?;
        plan.budget().admit(2 * best.bytes)?;
        let is_full = best.rows > MOST_HELD_ROWS || best.bytes > MOST_HELD_BYTES.min(memory::limit() / 4);
        if is_full && plan.budget().bytes().is_none() {
            let all = futures::stream::iter(best.held).map(Ok).chain(batches).boxed();
            return sort_externally(plan, best.order, all).await;
        }
    }
    best.sort()?;
    Ok(futures::stream::iter(best.held).map(Ok).boxed())
}

fn keys_of(batch: &RecordBatch, order: &SortedBy) -> Result<LargeBinaryArray> {
    directed_row_keys(&Vec::from_iter(order.iter().map(|(position, by)| (batch.column(*position), by.direction))))
}

async fn sort_externally(plan: &Plan, order: SortedBy, mut batches: BatchStream) -> Result<BatchStream> {
    let schema = plan.output.plain.clone();
    let split = move |batch: RecordBatch| Ok((keys_of(&batch, &order)?, batch.columns().to_vec()));
    let mut sorter = BatchSorter::new(Arc::new(RowCodec::new(schema.fields())?), split);
    while let Some(batch) = batches.try_next().await? {
        sorter.push(batch).await?;
    }

    let as_plain = move |batch: Result<RecordBatch>| {
        let batch = batch?;
        let columns =
            batch.columns().iter().zip(schema.fields()).map(|(array, field)| conform(array, field.data_type()));
        Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_, _>>()?)?)
    };
    Ok(sorter.finish().await?.into_batches().map(as_plain).boxed())
}

/// The rows so far that may be among the first `wanted`. Of equal ones, the earlier in the dataset is held first.
struct Best {
    order: SortedBy,
    wanted: usize,
    held: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
    /// Once it has enough rows, what the first sort column of a later one must pass to displace any.
    may_enter: Option<KeyPredicate>,
}

impl Best {
    fn offer(&mut self, mut batch: RecordBatch) -> Result<()> {
        if let Some(predicate) = &self.may_enter {
            let entering = predicate.evaluate(batch.column(self.order[0].0))?;
            batch = filter_record_batch(&batch, &BooleanArray::new(entering, None))?;
        }
        self.hold(batch);
        let has_spare_bytes = self.rows > self.wanted && self.bytes > memory::limit() / 8;
        if has_spare_bytes || self.rows > self.wanted.saturating_mul(2).saturating_add(SPARE_ROWS) {
            self.sort()?;
            self.may_enter = self.held.last().map(|sorted| self.before_last_of(sorted)).transpose()?;
        }
        Ok(())
    }

    fn hold(&mut self, batch: RecordBatch) {
        if batch.num_rows() > 0 {
            self.rows += batch.num_rows();
            self.bytes += batch.get_array_memory_size();
            self.held.push(batch);
        }
    }

    /// Makes one sorted batch of those that are wanted.
    fn sort(&mut self) -> Result<()> {
        let held = std::mem::take(&mut self.held);
        let keys = held.iter().map(|batch| keys_of(batch, &self.order)).collect::<Result<Vec<_>>>()?;
        let mut rows = Vec::from_iter(places_in(&held).map(|(batch, row)| (keys[batch].value(row), (batch, row))));
        if rows.len() > self.wanted {
            rows.select_nth_unstable(self.wanted);
            rows.truncate(self.wanted);
        }
        rows.sort_unstable();

        (self.rows, self.bytes) = (0, 0);
        if !rows.is_empty() {
            let places = Vec::from_iter(rows.into_iter().map(|(_, place)| place));
            self.hold(interleave_record_batch(&Vec::from_iter(&held), &places)?);
        }
        Ok(())
    }

    /// The values of the first sort column with which a later row may come before the last of `sorted`.
    fn before_last_of(&self, sorted: &RecordBatch) -> Result<KeyPredicate> {
        let (position, by) = self.order[0];
        let mut last = None;
        for_each_key(&sorted.column(position).slice(sorted.num_rows() - 1, 1), |key| last = key.map(Key::from))?;

        // A row that ties on the first column can still come earlier if there is another sort column.
        let ties_may_win = self.order.len() > 1;
        let nulls_first = by.direction.nulls_first;
        Ok(match last {
            Some(last) if ties_may_win => KeyPredicate { keys: by.up_to(&last), null: nulls_first },
            Some(last) => KeyPredicate { keys: by.before(&last), null: nulls_first },
            None => {
                KeyPredicate { keys: if nulls_first { KeySet::default() } else { KeySet::all() }, null: ties_may_win }
            }
        })
    }
}

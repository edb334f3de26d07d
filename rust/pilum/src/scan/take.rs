//! Rows by position or by address: read each once, in dataset order, and then put them in the order that was asked for.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::compute::interleave_record_batch;
use futures::{StreamExt, TryStreamExt};
use lance_core::utils::address::RowAddress;
use pilum_core::size::batch_bytes;
use pilum_core::{Budget, Error, Result, RowRanges};
use pilum_planner::Filter;
use pilum_table::FragmentIds;

use super::output::Output;
use super::plan::Input;
use super::{BatchStream, Plan, Scan, collect};

/// A reordered batch holds about this many bytes, far from where 32-bit offsets overflow.
const BATCH_BYTES: usize = 256 << 20;

pub(super) async fn take(scan: &Scan, positions: &[u64]) -> Result<Vec<RecordBatch>> {
    if positions.contains(&u64::MAX) {
        return Err(Error::OutOfRange { position: u64::MAX, rows: scan.snapshot.totals.live_rows });
    }
    let rows: RowRanges = positions.iter().map(|&position| position..position + 1).collect();
    let plan = Plan::new(&Scan { positions: Some(rows.clone()), ..scan.clone() }).await?;
    if positions.is_sorted_by(|a, b| a < b) {
        return collect(plan.schema().clone(), held_within(plan.stream(), plan.budget().clone())).await;
    }
    reordered(&plan, rows.iter().flatten().collect(), positions).await
}

/// Reads the result of `plan`, and puts it in another order.
///
/// `numbers` gives a number to each row of the plan, in increasing order. `positions` lists the numbers of the rows to
/// return, in the order that is wanted.
pub(super) async fn reordered(plan: &Arc<Plan>, numbers: Vec<u64>, positions: &[u64]) -> Result<Vec<RecordBatch>> {
    let read = read_whole(plan).await?;
    let places: Vec<_> = numbers.into_iter().zip(places_in(&read)).collect();
    let place = |position: &u64| places[places.partition_point(|(row, _)| row < position)].1;
    arranged(&plan.output, plan.budget(), &read, &Vec::from_iter(positions.iter().map(place)))
}

/// The columns that `plan` returns, of the rows with these `addresses`, in that order.
pub(super) async fn at_addresses(plan: &Plan, addresses: &[u64]) -> Result<Vec<RecordBatch>> {
    let mut numbers = addresses.to_vec();
    numbers.sort_unstable();
    numbers.dedup();

    let by_id = numbers.chunk_by(|a, b| a >> 32 == b >> 32).map(|same| {
        let offsets = same.iter().map(|&address| u64::from(RowAddress::from(address).row_offset()));
        (RowAddress::from(same[0]).fragment_id(), RowRanges::from_iter(offsets.map(|offset| offset..offset + 1)))
    });
    let mut by_id = HashMap::<_, _>::from_iter(by_id);
    let ids = FragmentIds::from_iter(by_id.keys().copied());
    let files = &plan.snapshot.files;
    let mut fragments = plan.fragments().find(files, |list| ids.may_be_in(list), |each| ids.contains(each.id)).await?;
    fragments.sort_unstable_by_key(|fragment| fragment.id);

    let rows = fragments.into_iter().filter_map(|fragment| by_id.remove(&fragment.id).map(|rows| (fragment, rows)));
    let mut part = plan.part(Filter::Constant(true), plan.output.clone());
    part.input = Input::at(rows.collect());
    reordered(&Arc::new(part), numbers, addresses).await
}

/// All the plain batches of `plan`.
pub(super) async fn read_whole(plan: &Arc<Plan>) -> Result<Vec<RecordBatch>> {
    held_within(plan.plain_stream(), plan.budget().clone()).try_collect().await
}

/// For each row of `batches`: its batch, and its position in that.
pub(super) fn places_in(batches: &[RecordBatch]) -> impl Iterator<Item = (usize, usize)> {
    batches.iter().enumerate().flat_map(|(batch, read)| (0..read.num_rows()).map(move |row| (batch, row)))
}

/// The rows at `places` in the plain batches that were `read`, with the declared types of `output`.
pub(super) fn arranged(
    output: &Output,
    budget: &Budget,
    read: &[RecordBatch],
    places: &[(usize, usize)],
) -> Result<Vec<RecordBatch>> {
    if budget.bytes().is_some() {
        // A row that is asked for many times takes its bytes each time.
        let sizes = Vec::from_iter(read.iter().map(batch_bytes));
        let at_most = places.iter().map(|&(batch, _)| sizes[batch]).sum();
        let exactly = || places.iter().map(|&(batch, row)| batch_bytes(&read[batch].slice(row, 1))).sum::<usize>();
        budget.admit(at_most).or_else(|_| budget.admit(sizes.iter().sum::<usize>() + exactly()))?;
    }

    let row_bytes = read.iter().map(|batch| batch.get_array_memory_size() / batch.num_rows()).max().unwrap_or(0);
    let batch_rows = (BATCH_BYTES / row_bytes.max(1)).max(1);
    let sources: Vec<_> = read.iter().collect();

    let mut batches = Vec::new();
    for places in places.chunks(batch_rows) {
        let plain = if output.schema.fields().is_empty() {
            let rows = RecordBatchOptions::new().with_row_count(Some(places.len()));
            RecordBatch::try_new_with_options(output.schema.clone(), Vec::new(), &rows)?
        } else {
            interleave_record_batch(&sources, places)?
        };
        output.finish(plain, &mut batches)?;
    }
    Ok(batches)
}

/// `batches`, which fail once they are together more than `budget` can hold.
pub(crate) fn held_within(batches: BatchStream, budget: Budget) -> BatchStream {
    if budget.bytes().is_none() {
        return batches;
    }
    let mut held = 0;
    let count = move |batch: Result<RecordBatch>| {
        held += batch.as_ref().map_or(0, batch_bytes);
        budget.admit(held).and(batch)
    };
    batches.map(count).boxed()
}

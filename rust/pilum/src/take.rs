//! Rows by position: read each once, in dataset order, and then put them in the order that was asked for.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;
use futures::TryStreamExt;
use pilum_core::{Error, Result, RowRanges};

use crate::Scanner;
use crate::scan::Plan;

/// A reordered batch holds about this many bytes, far from where 32-bit offsets overflow.
const BATCH_BYTES: usize = 256 << 20;

pub(crate) async fn take(scanner: &Scanner, positions: &[u64]) -> Result<Vec<RecordBatch>> {
    if scanner.narrows_rows() {
        return Err(Error::invalid("take cannot be combined with a filter, a limit, an offset, row ranges or nearest"));
    }
    if positions.contains(&u64::MAX) {
        return Err(Error::OutOfRange { position: u64::MAX, rows: scanner.version.live_rows });
    }
    let rows: RowRanges = positions.iter().map(|&position| position..position + 1).collect();
    let scanner = scanner.clone().row_ranges(rows.clone());
    if positions.is_sorted_by(|a, b| a < b) {
        return scanner.to_batches().await;
    }
    reordered(&Plan::new(&scanner).await?, rows.iter().flatten().collect(), positions).await
}

/// The result of `plan`, whose rows have the increasing `numbers`, in the order of `positions` among those.
pub(crate) async fn reordered(plan: &Arc<Plan>, numbers: Vec<u64>, positions: &[u64]) -> Result<Vec<RecordBatch>> {
    let read: Vec<_> = plan.plain_stream().try_collect().await?;
    let places = read.iter().enumerate().flat_map(|(batch, read)| (0..read.num_rows()).map(move |row| (batch, row)));
    let places: Vec<_> = numbers.into_iter().zip(places).collect();
    let place = |position: &u64| places[places.partition_point(|(row, _)| row < position)].1;
    let row_bytes = read.iter().map(|batch| batch.get_array_memory_size() / batch.num_rows()).max().unwrap_or(0);
    let (sources, mut batches) = (read.iter().collect::<Vec<_>>(), Vec::new());
    for positions in positions.chunks((BATCH_BYTES / row_bytes.max(1)).max(1)) {
        let plain = if plan.schema().fields().is_empty() {
            let rows = arrow::array::RecordBatchOptions::new().with_row_count(Some(positions.len()));
            RecordBatch::try_new_with_options(plan.schema().clone(), Vec::new(), &rows)?
        } else {
            interleave_record_batch(&sources, &positions.iter().map(place).collect::<Vec<_>>())?
        };
        plan.finish(plain, &mut batches)?;
    }
    Ok(batches)
}

pub(crate) fn sample(rows: u64, count: usize) -> Result<Vec<u64>> {
    if count as u64 > rows {
        return Err(Error::invalid(format!("cannot sample {count} rows: there are {rows}")));
    }
    // Seeded afresh, so that forked processes do not all draw the same rows.
    let mut random = <rand::rngs::StdRng as rand::SeedableRng>::from_os_rng();
    Ok(rand::seq::index::sample(&mut random, rows as usize, count)
        .into_iter()
        .map(|position| position as u64)
        .collect())
}

//! Looks for a key that is null or repeated.

use std::sync::Arc;

use arrow::array::{Array, LargeBinaryArray, RecordBatch};
use futures::{FutureExt, TryStreamExt};
use pilum_core::sort::Sorter;
use pilum_core::value::{Key, row_keys};
use pilum_core::{FieldTree, Result, memory, pool, size};
use pilum_planner::{Filter, KeyColumns};
use pilum_table::Fragment;

use super::required;
use crate::scan::Scan;
use crate::snapshot::OpenSnapshot;

/// Looking keys up costs more than sorting all, once they are more than one in this many.
const LOOKED_UP_SHARE: u64 = 8;
const KEYS_AT_ONCE: usize = 64 << 10;
const LEAST_KEYS_PER_THREAD: usize = 256;

/// What is wrong with the keys of `snapshot`, if it has a primary key and anything is.
pub(crate) async fn find_breach(snapshot: &Arc<OpenSnapshot>) -> Result<Option<String>> {
    match snapshot.primary_key() {
        Some(_) => among_all(Scan::new(snapshot), &required(snapshot)?).await,
        None => Ok(None),
    }
}

/// As [`find_breach`], where the key is known to hold among the rows outside the `suspects`.
pub(super) async fn find_breach_by(snapshot: &Arc<OpenSnapshot>, suspects: &[Arc<Fragment>]) -> Result<Option<String>> {
    let key = required(snapshot)?;
    if suspects.iter().map(|fragment| fragment.live_rows()).sum::<u64>() > snapshot.totals.live_rows / LOOKED_UP_SHARE {
        return among_all(Scan::new(snapshot), &key).await;
    }

    let mut batches = Scan::new(snapshot).plain_columns(&key.columns()).within(suspects).into_stream();
    while let Some(mut rest) = batches.try_next().await? {
        while rest.num_rows() > 0 {
            let (batch, _) = size::prefix(&rest, KEYS_AT_ONCE, memory::limit() / 256);
            rest = rest.slice(batch.num_rows(), rest.num_rows() - batch.num_rows());
            if let Some(breach) = by_lookup(snapshot, &key, &batch).await? {
                return Ok(Some(breach));
            }
        }
    }
    Ok(None)
}

/// Counts the rows that have the keys of `batch`, which are themselves among those.
async fn by_lookup(snapshot: &Arc<OpenSnapshot>, key: &KeyColumns, batch: &RecordBatch) -> Result<Option<String>> {
    let keys = row_keys(batch.columns())?;
    if let Some(breach) = find_null(batch, &keys, key, snapshot.schema.fields()) {
        return Ok(Some(breach));
    }
    let mut distinct = Vec::from_iter(keys.iter().flatten().map(Key::from));
    distinct.sort_unstable();
    distinct.dedup();

    // Scattered keys each need a leaf of the index, so the threads share them.
    let share = distinct.len().div_ceil(pool::threads()).max(LEAST_KEYS_PER_THREAD);
    let holders_of = |keys: &[Key]| (Scan::new(snapshot).passing(Filter::of_rows(key, keys.into())), keys.len() as u64);
    let parts = Arc::<[_]>::from_iter(distinct.chunks(share).map(holders_of));
    let shared = parts.clone();
    let count = move |number: usize| {
        let (holders, _) = shared[number].clone();
        async move { holders.count().await }.boxed()
    };

    for ((holders, expected), found) in parts.iter().zip(pool::share(parts.len(), count).await) {
        if found? > *expected {
            return among_all(holders.clone(), key).await;
        }
    }
    Ok(None)
}

/// Sorts the keys of all the rows of `scan`.
async fn among_all(scan: Scan, key: &KeyColumns) -> Result<Option<String>> {
    let fields = scan.snapshot.schema.fields().clone();
    let mut batches = scan.plain_columns(&key.columns()).into_stream();
    let mut sorter = Sorter::default();
    while let Some(batch) = batches.try_next().await? {
        let keys = row_keys(batch.columns())?;
        if let Some(breach) = find_null(&batch, &keys, key, &fields) {
            return Ok(Some(breach));
        }
        sorter.push(Arc::new(keys)).await?;
    }

    let (mut sorted, _) = sorter.finish().await?;
    let mut previous = Vec::new();
    while let Some((row_key, _)) = sorted.peek() {
        if row_key == previous {
            let (names, values) = (key.describe(&fields), key.describe_key(row_key, &fields));
            return Ok(Some(format!("the primary key must be unique, but several rows have {names} = {values}")));
        }
        row_key.clone_into(&mut previous);
        sorted.advance()?;
    }
    Ok(None)
}

fn find_null(batch: &RecordBatch, keys: &LargeBinaryArray, key: &KeyColumns, fields: &FieldTree) -> Option<String> {
    let nulls =
        batch.columns().iter().filter_map(|column| column.logical_nulls()).find(|nulls| nulls.null_count() > 0)?;
    let row = nulls.iter().position(|is_valid| !is_valid)?;
    let (names, values) = (key.describe(fields), key.describe_key(keys.value(row), fields));
    Some(format!("the primary key cannot be null, but a row has {names} = {values}"))
}

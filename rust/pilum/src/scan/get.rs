//! Rows by primary key: read each once, in dataset order, and then put them in the order of the keys.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions, new_null_array};
use pilum_core::Result;
use pilum_core::value::{Key, row_keys};
use pilum_planner::{Filter, Param};

use super::output::Output;
use super::take::{arranged, places_in, read_whole};
use super::{Plan, Scan};
use crate::primary_key;

pub(super) async fn get(scan: &Scan, keys: &[Param]) -> Result<Vec<RecordBatch>> {
    let snapshot = &scan.snapshot;
    let key = primary_key::required(&scan.snapshot)?;
    let wanted = scan.budget.enter(|| snapshot.planner.row_keys(&key, keys))?;

    let mut plan = Plan::unsearched(scan).await?;
    plan.filter = Filter::of_rows(&key, wanted.iter().flatten().cloned().collect());
    let output = Arc::unwrap_or_clone(plan.output).nullable();

    // The key columns are read only to match rows to keys, which a single key does not need.
    let identifying = if keys.len() > 1 { key.columns() } else { Vec::new() };
    let columns = output.columns_after(&identifying);
    plan.output = Arc::new(Output::plain(snapshot.schema.fields(), &columns, scan.returned.with_row_address));
    let read = read_whole(&plan.search().await?).await?;

    let mut found = read.iter().map(|batch| output.project_batch(&columns, batch)).collect::<Result<Vec<_>>>()?;
    let places = match &found[..] {
        _ if keys.len() > 1 => places_by_key(&read, identifying.len(), &wanted)?,
        [only] if only.num_rows() == 1 => {
            let mut finished = Vec::new();
            return output.finish(only.clone(), &mut finished).map(|()| finished);
        }
        _ => vec![places_in(&found).next(); keys.len()],
    };
    if places.is_empty() {
        return Ok(vec![RecordBatch::new_empty(output.schema.clone())]);
    }

    // Every key that has no row points to one row of nulls, in a batch after the others.
    let missing = (found.len(), 0);
    if places.contains(&None) {
        let nulls = output.plain.fields().iter().map(|field| new_null_array(field.data_type(), 1)).collect();
        let one_row = RecordBatchOptions::new().with_row_count(Some(1));
        found.push(RecordBatch::try_new_with_options(output.plain.clone(), nulls, &one_row)?);
    }
    let places = Vec::from_iter(places.into_iter().map(|place| place.unwrap_or(missing)));
    arranged(&output, &scan.budget, &found, &places)
}

/// The batch and the row of each `wanted` key in `read`. The key is the first `columns` columns of each batch.
fn places_by_key(read: &[RecordBatch], columns: usize, wanted: &[Option<Key>]) -> Result<Vec<Option<(usize, usize)>>> {
    let keys = read.iter().map(|batch| row_keys(&batch.columns()[..columns])).collect::<Result<Vec<_>>>()?;
    let by_key: HashMap<_, _> = places_in(read).map(|(batch, row)| (keys[batch].value(row), (batch, row))).collect();
    Ok(wanted.iter().map(|key| by_key.get(key.as_deref()?).copied()).collect())
}

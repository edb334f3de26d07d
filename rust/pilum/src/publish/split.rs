//! Writes fragments again with a file for each partition, as a partitioned Delta table needs.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array};
use futures::TryStreamExt;
use pilum_core::store::Counters;
use pilum_core::value::{for_each_key, push_terminated};
use pilum_core::{Result, RowRanges};
use pilum_table::{FieldId, Fragment, Rewrite, Snapshot};

use crate::files::{FileOptions, Files, new_rows};
use crate::scan::Scan;
use crate::snapshot::OpenSnapshot;
use crate::transaction::Transaction;

/// The rows of a fragment that have the same values of some columns.
struct Partition {
    values: Vec<ArrayRef>,
    rows: Vec<u64>,
}

/// Each new fragment also has its values of the fields `partitions` as constants, since its bounds may be cut short.
pub(super) async fn write(
    transaction: &Transaction,
    snapshot: &Snapshot,
    fragments: Vec<Arc<Fragment>>,
    partitions: &[FieldId],
    options: &FileOptions,
) -> Result<Rewrite> {
    let schema = &snapshot.schema;
    let source = transaction.read(snapshot)?;

    let (mut groups, mut written) = (Vec::new(), Vec::new());
    for fragment in fragments {
        let before = written.len();
        for Partition { values, rows } in find(&source, &fragment, partitions).await? {
            let rows = RowRanges::from_iter(rows.into_iter().map(|row| row..row + 1));
            let scan = Scan::new(&source).plain_columns(schema.fields().roots()).at(vec![(fragment.clone(), rows)]);
            let mut batches = scan.into_stream();
            let mut files = Files::new(transaction, schema, options.clone());
            while let Some(batch) = batches.try_next().await? {
                files.write(batch).await?;
            }
            for mut new in files.finish().await? {
                new.fragment.constants = partitions.iter().copied().zip(values.iter().cloned()).collect();
                written.push(new);
            }
        }
        groups.push((vec![fragment], written.len() - before));
    }
    Ok(Rewrite { groups, rows: new_rows(schema, Some(snapshot), written)? })
}

/// The partitions of the live rows of `fragment`, in the order of their first rows.
async fn find(source: &Arc<OpenSnapshot>, fragment: &Arc<Fragment>, fields: &[FieldId]) -> Result<Vec<Partition>> {
    let columns = Vec::from_iter(fields.iter().filter_map(|&field| source.schema.node(field)));
    let live = Vec::from_iter(source.files.live_rows(fragment, &Counters::default()).await?.iter());
    let mut live = live.into_iter().flatten();
    let mut batches = Scan::new(source).plain_columns(&columns).within(std::slice::from_ref(fragment)).into_stream();

    let (mut partitions, mut by_key) = (Vec::<Partition>::new(), HashMap::new());
    while let Some(batch) = batches.try_next().await? {
        for ((position, key), row) in (0..).zip(keys(batch.columns(), batch.num_rows())?).zip(live.by_ref()) {
            let number = *by_key.entry(key).or_insert(partitions.len());
            if number == partitions.len() {
                let values = arrow::compute::take_arrays(batch.columns(), &UInt32Array::from(vec![position]), None)?;
                partitions.push(Partition { values, rows: Vec::new() });
            }
            partitions[number].rows.push(row);
        }
    }
    Ok(partitions)
}

/// For each row, bytes that only rows with the same values have.
fn keys(columns: &[ArrayRef], rows: usize) -> Result<Vec<Vec<u8>>> {
    let mut keys = vec![Vec::new(); rows];
    for column in columns {
        let mut each = keys.iter_mut();
        for_each_key(column, |value| {
            let Some(key) = each.next() else { return };
            key.push(value.is_some().into());
            push_terminated(value.unwrap_or_default(), key);
        })?;
    }
    Ok(keys)
}

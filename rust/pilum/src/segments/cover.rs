//! Gives new rows their segments before they are committed.

use std::sync::Arc;

use pilum_core::{Error, Result};
use pilum_table::{Fragment, IndexDefinition, NewRows, NewSegments, Snapshot};

use super::build;
use crate::transaction::Transaction;

/// A write of fewer rows is left for queries to scan, until upkeep indexes several such together.
pub(crate) const INDEXED_WRITE_ROWS: u64 = 10_000;

/// Gives `rows` a segment for each index of `latest` that it has none for, if they are enough to be worth one.
pub(crate) async fn cover_if_many(transaction: &Transaction, latest: &Snapshot, rows: &mut NewRows) -> Result<()> {
    if rows.row_count() >= INDEXED_WRITE_ROWS {
        let (as_written, fragments) = readable(latest, rows);
        for index in lacking(latest, rows) {
            rows.indexed.push(build(transaction, &as_written, index, fragments.clone()).await?);
        }
    }
    Ok(())
}

/// As [`cover_if_many`], for any number of rows that the dataset has already accepted. A fragment with a value that an
/// index refuses is left for queries to scan, as it was.
pub(crate) async fn cover_rewritten(transaction: &Transaction, latest: &Snapshot, rows: &mut NewRows) -> Result<()> {
    let (as_written, fragments) = readable(latest, rows);
    for index in lacking(latest, rows) {
        rows.indexed.push(build_accepted(transaction, &as_written, index, fragments.clone()).await?.0);
    }
    Ok(())
}

/// Segments over those of `fragments` that have no value which `index` refuses; and the refusal, if any has.
pub(crate) async fn build_accepted(
    transaction: &Transaction,
    snapshot: &Snapshot,
    index: &IndexDefinition,
    fragments: Vec<Arc<Fragment>>,
) -> Result<(NewSegments, Option<Error>)> {
    let refusal = match build(transaction, snapshot, index, fragments.clone()).await {
        Err(refusal @ Error::InvalidInput(_)) => refusal,
        built => return Ok((built?, None)),
    };

    // Try each fragment alone to find those that the index accepts. If there is only one, it was just refused.
    let mut segments = Vec::new();
    for fragment in fragments.iter().filter(|_| fragments.len() > 1) {
        match build(transaction, snapshot, index, vec![fragment.clone()]).await {
            Err(Error::InvalidInput(_)) => {}
            built => segments.extend(built?.segments),
        }
    }
    Ok((NewSegments { index: index.clone(), segments }, Some(refusal)))
}

/// The indexes of `latest` that `rows` could have segments for, and has none.
fn lacking<'a>(latest: &'a Snapshot, rows: &NewRows) -> Vec<&'a IndexDefinition> {
    let indexes = latest.indices.iter().filter(|_| rows.dataset == Some(latest.uuid())).map(|index| &index.definition);
    indexes.filter(|index| rows.indexed.iter().all(|built| built.index != **index)).collect()
}

/// The fragments of `rows`, and a snapshot with their columns.
fn readable(latest: &Snapshot, rows: &NewRows) -> (Snapshot, Vec<Arc<Fragment>>) {
    let mut as_written = latest.clone();
    as_written.schema = rows.schema.clone();
    (as_written, rows.fragments.iter().cloned().map(Arc::new).collect())
}

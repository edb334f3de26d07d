//! Writes the live rows of fragments again, for a compaction or for upkeep.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use pilum_core::Result;
use pilum_table::{Draft, Fragment, Rewrite, Snapshot};

use crate::files::{FileOptions, OrderedFiles, new_rows};
use crate::geometry;
use crate::scan::Scan;
use crate::transaction::Transaction;

/// Writes the live rows of each of `groups` of `snapshot` as new fragments.
pub(crate) async fn write(
    transaction: &Transaction,
    snapshot: &Snapshot,
    groups: Vec<Vec<Arc<Fragment>>>,
    options: &FileOptions,
) -> Result<Rewrite> {
    let schema = &snapshot.schema;
    let scan = Scan::new(&transaction.read(snapshot)?).plain_columns(schema.fields().roots());
    let total = groups.iter().flatten().map(|fragment| fragment.live_rows()).sum();

    let mut written = Vec::new();
    // Each group, with the number of fragments that replace it.
    let mut counted = Vec::new();
    let mut done = 0;
    for group in groups {
        let mut batches = scan.clone().within(&group).into_stream();
        let mut files = OrderedFiles::new(transaction, schema, options.clone())?;
        while let Some(batch) = batches.try_next().await? {
            done += RecordBatch::num_rows(&batch) as u64;
            files.write(batch).await?;
            transaction.settings.reporter.report("rewriting rows", done, Some(total));
        }
        let new = files.finish().await?;
        counted.push((group, new.len()));
        written.extend(new);
    }
    Ok(Rewrite { groups: counted, rows: new_rows(schema, Some(snapshot), written)? })
}

/// Puts the new fragments of `rewrite` in the place of its old ones.
pub(crate) async fn apply(rewrite: &Rewrite, draft: &mut Draft) -> Result<()> {
    let rows = geometry::fit(draft, &rewrite.rows).await?;
    draft.rewrite(Rewrite { groups: rewrite.groups.clone(), rows }).await
}

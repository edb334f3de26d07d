//! Reads more of entries than their rows: their keys, and the values that are stored beside them.

use std::ops::ControlFlow;

use arrow::array::{Array, RecordBatch};
use arrow::compute::interleave;
use futures::future::BoxFuture;
use pilum_core::Result;

use super::search::{Leaf, Tree};
use super::{Btree, stored};
use crate::Search;
use crate::long_keys::without_hash;
use crate::sorted::{Milestones, SortedSearch, StoredRows, Stride};

impl SortedSearch for Btree {
    fn milestones<'a>(&self, search: Search<'a>, stride: Stride) -> BoxFuture<'a, Result<Milestones>> {
        Box::pin(milestones(search, stride))
    }

    fn stored_rows<'a>(
        &self,
        search: Search<'a>,
        columns: &'a [usize],
        most_bytes: usize,
    ) -> BoxFuture<'a, Result<Option<StoredRows>>> {
        Box::pin(stored_rows(search, columns, most_bytes))
    }
}

async fn milestones(search: Search<'_>, stride: Stride) -> Result<Milestones> {
    let tree = Tree::open(search).await?;
    let ranks = tree.ranks(&tree.stored_keys(&search.keys()?.keys).keys).await?;
    let entries = ranks.row_count();

    let passed = (1..=stride.stops.min(entries / stride.entries)).map(|stop| stop * stride.entries);
    let positions = passed.map(|passed| if stride.descending { entries - passed } else { passed - 1 });
    let stops = ranks.at_positions(&positions.map(|position| position..position + 1).collect());

    let (mut keys, mut key) = (Vec::new(), Vec::new());
    let add = |Leaf { node, entries, .. }: Leaf<'_>| {
        for entry in entries.iter().flatten() {
            node.copy_key(node.holding(entry), &mut key)?;
            keys.push(without_hash(&key).into());
        }
        Some(ControlFlow::Continue(()))
    };
    _ = tree.visit_leaves(&stops, add).await?;
    Ok(Milestones { keys, entries })
}

async fn stored_rows(search: Search<'_>, columns: &[usize], most_bytes: usize) -> Result<Option<StoredRows>> {
    let tree = Tree::open(search).await?;
    let types = tree.footer.stored_types.as_ref().filter(|types| columns.iter().all(|&at| at < types.fields().len()));
    let types = types.ok_or_else(|| search.segment.damaged())?;
    let ranks = tree.ranks(&tree.stored_keys(&search.keys()?.keys).keys).await?;

    // Each row comes with its leaf among those that were read, and its entry in that.
    let mut found: Vec<(u64, (usize, usize))> = Vec::new();
    let mut leaves: Vec<RecordBatch> = Vec::new();
    let mut held = 0;
    let add = |Leaf { bytes, node, entries }: Leaf<'_>| {
        let values =
            stored::read(bytes, types, Some(columns)).filter(|values| values.num_rows() == node.numbers.len())?;
        let entries = entries.iter().flatten().map(|entry| entry as usize);
        found.extend(entries.map(|entry| (node.numbers.get(entry), (leaves.len(), entry))));
        leaves.push(values);
        held += bytes.len();
        Some(if held > most_bytes { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    };
    if tree.visit_leaves(&ranks, add).await?.is_break() {
        return Ok(None);
    }

    found.sort_unstable();
    let (rows, places): (Vec<_>, Vec<_>) = found.into_iter().unzip();
    if rows.last().is_some_and(|&last| last >= search.segment.rows()) {
        return Err(search.segment.damaged());
    }
    let in_row_order = |column| {
        let arrays: Vec<&dyn Array> = leaves.iter().map(|leaf| leaf.column(column).as_ref()).collect();
        interleave(&arrays, &places)
    };
    let columns = (0..columns.len()).filter(|_| !rows.is_empty()).map(in_row_order).collect::<Result<_, _>>()?;
    Ok(Some(StoredRows { rows, columns }))
}

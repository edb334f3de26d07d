//! The places in a version where a value can outlive its row.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::BooleanArray;
use arrow::compute::filter;
use futures::TryStreamExt;
use pilum_core::Result;
use pilum_core::sort::RowCodec;
use pilum_core::types::Categories;
use pilum_core::value::{Bounds, Extent};
use pilum_table::{DataFile, Fragment, Index, Origin, Schema, Segment, Snapshot};

use crate::scan::Scan;
use crate::segments::has_model;
use crate::snapshot::OpenSnapshot;

/// Whether a fragment has deleted rows, or a file that Pilum wrote with a column that was dropped or filled anew.
pub(super) fn has_dead_values(fragment: &Fragment, schema: &Schema) -> bool {
    let has_dead_column = |file: &DataFile| {
        matches!(file.origin, Origin::Written(_))
            && file.layout.stored.ids().iter().any(|&id| schema.node(id).is_none())
    };
    !fragment.deletions.is_empty() || fragment.files.iter().any(has_dead_column)
}

/// The fragments of those segments of `index` that may still reveal values of removed rows.
///
/// A segment can inherit bounds or a model from the segments that it was made of, unless its file `is_fresh`.
pub(super) async fn in_doubted_segments(
    snapshot: &Snapshot,
    index: &Index,
    is_fresh: impl Fn(&str) -> bool,
) -> Result<Vec<Arc<Fragment>>> {
    let has_bounds_of = |segment: &Segment, fragments: &[Arc<Fragment>]| {
        let is_on_values = !index.is_composite() && index.path().is_none();
        let each = fragments.iter().map(|fragment| fragment.bounds.get(&index.field).filter(|_| is_on_values));
        let all = each.fold(Bounds::EMPTY, |all, one| all.merge(one.unwrap_or(&Bounds::UNKNOWN)));
        let stated = &segment.file.bounds.extent;
        !matches!(stated, Extent::Between(..)) || *stated == all.extent
    };

    let positions = Vec::from_iter(0..index.segments.len());
    let mut doubted = Vec::new();
    for (segment, fragments) in index.segments.iter().zip(snapshot.placed_in(index, &positions).await?) {
        let is_whole = segment.placed_rows == segment.row_count();
        let is_its_own = !has_model(index) && has_bounds_of(segment, &fragments);
        if !(is_whole && (is_its_own || is_fresh(&segment.file.stored.path))) {
            doubted.extend(fragments);
        }
    }
    Ok(doubted)
}

/// The schema of `snapshot` with only the categories that its rows have; `None` if it has no others.
pub(super) async fn with_live_categories(snapshot: &Arc<OpenSnapshot>) -> Result<Option<Arc<Schema>>> {
    let mut schema = Schema::clone(&snapshot.schema);
    let mut has_changed = false;
    for (id, categories) in &snapshot.schema.categories {
        let live = match snapshot.schema.node(*id) {
            Some(column) => live_among(snapshot, column, categories).await?,
            None => BooleanArray::from(vec![false; categories.values().len()]),
        };
        has_changed |= live.false_count() > 0;
        schema.categories.insert(*id, Arc::new(Categories::new(filter(categories.values(), &live)?)));
    }
    schema.categories.retain(|_, categories| !categories.values().is_empty());
    Ok(has_changed.then(|| Arc::new(schema)))
}

/// For each of `categories`, whether any row has it in `column`.
async fn live_among(snapshot: &Arc<OpenSnapshot>, column: usize, categories: &Categories) -> Result<BooleanArray> {
    let codec = RowCodec::new([&snapshot.schema.fields()[column].plain])?;
    let listed = codec.encode(std::slice::from_ref(categories.values()), categories.values().len())?;
    let mut unseen = HashSet::<Box<[u8]>>::from_iter(listed.iter().flatten().map(Into::into));

    let mut batches = Scan::new(snapshot).plain_columns(&[column]).into_stream();
    while !unseen.is_empty()
        && let Some(batch) = batches.try_next().await?
    {
        for value in codec.encode(batch.columns(), batch.num_rows())?.iter().flatten() {
            unseen.remove(value);
        }
    }
    Ok(listed.iter().flatten().map(|value| Some(!unseen.contains(value))).collect())
}

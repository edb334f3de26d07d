//! Makes one segment of several.

use pilum_core::value::Bounds;
use pilum_core::{Result, pool};
use pilum_index::{MergeInput, Ranks, SegmentWriter};
use pilum_table::{Folder, Fragment, Index, NewSegments, Snapshot};

use super::{build, new_segment, segment_file};
use crate::snapshot::{known_kind, segment_reader};
use crate::transaction::Transaction;

/// A segment with this many rows is not worth building again from its values just to be rid of a smaller one.
pub(crate) const LARGE_SEGMENT_ROWS: u64 = 1 << 20;

/// Whether the segments of `index` stop growing at [`LARGE_SEGMENT_ROWS`]. A merge of vectors encodes them all again.
pub(crate) fn has_ceiling(index: &Index) -> bool {
    has_model(index)
}

/// Whether each segment of `index` holds a model, which may have been trained on the rows of other segments.
pub(crate) fn has_model(index: &Index) -> bool {
    matches!(known_kind(index).and_then(|kind| kind.ranks(&index.parameters)), Some(Ranks::Vectors(..)))
}

/// One segment with those fragments of the segments at `positions` that are `wanted`. The positions must be in order.
///
/// It streams from the segments if their kind can, and otherwise reads the column again.
pub(crate) async fn merge(
    transaction: &Transaction,
    snapshot: &Snapshot,
    index: &Index,
    positions: &[usize],
    wanted: impl Fn(&Fragment) -> bool,
) -> Result<NewSegments> {
    let mut inputs = Vec::new();
    let mut fragments = Vec::new();
    let mut rows = 0;
    let mut bounds = Bounds::EMPTY;
    for (&position, placed) in positions.iter().zip(snapshot.placed_in(index, positions).await?) {
        let segment = &index.segments[position];
        let mut input = MergeInput::new(segment_reader(&snapshot.files, segment));
        for fragment in placed.into_iter().filter(|fragment| wanted(fragment)) {
            let Some((_, held)) = fragment.rows_in(index.id).and_then(|rows| index.locate(rows)) else { continue };
            input.keep(held, rows);
            rows += fragment.rows;
            fragments.push(fragment);
        }
        inputs.push(input);
        bounds = bounds.merge(&segment.file.bounds);
    }

    if let Some(kind) = known_kind(index).filter(|_| rows > 0) {
        let (path, location) = transaction.new_file(Folder::Indices);
        if let Some(written) = pool::spawn(kind.merge(inputs, SegmentWriter::new(location))).await? {
            return Ok(new_segment(snapshot, index, segment_file(path, written, bounds), &fragments));
        }
    }
    build(transaction, snapshot, index, fragments).await
}

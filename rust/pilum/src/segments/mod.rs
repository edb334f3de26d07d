//! Builds index segments from a column's values, or by a merge of others.

mod bounds;
mod columns;
mod cover;
mod fit;
mod merge;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use futures::StreamExt;
use pilum_core::value::Bounds;
use pilum_core::{Error, Result, pool};
use pilum_index::{SegmentInput, SegmentReader, SegmentWriter, Written};
use pilum_table::{Folder, Fragment, IndexDefinition, NewSegment, NewSegments, SegmentFile, Snapshot, StoredFile};

pub(crate) use self::bounds::FoundBounds;
pub(crate) use self::columns::IndexColumns;
pub(crate) use self::cover::{INDEXED_WRITE_ROWS, build_accepted, cover_if_many, cover_rewritten};
pub(crate) use self::fit::{check_fit, kinds_where};
pub(crate) use self::merge::{LARGE_SEGMENT_ROWS, has_ceiling, has_model, merge};
use crate::scan::Scan;
use crate::snapshot::{known_kind, segment_reader};
use crate::transaction::Transaction;

pub(crate) fn rows_of(fragments: &[Arc<Fragment>]) -> u64 {
    fragments.iter().map(|fragment| fragment.rows).sum()
}

/// A new segment of `index` over `fragments`, which have the columns of `snapshot`. There is none if they have no rows,
/// or if this build does not know the index.
pub(crate) async fn build(
    transaction: &Transaction,
    snapshot: &Snapshot,
    index: &IndexDefinition,
    fragments: Vec<Arc<Fragment>>,
) -> Result<NewSegments> {
    Ok(build_measuring(transaction, snapshot, index, fragments).await?.0)
}

/// As [`build`], but it takes nothing over from the segments that the index has.
pub(crate) async fn build_anew(
    transaction: &Transaction,
    snapshot: &Snapshot,
    index: &IndexDefinition,
    fragments: Vec<Arc<Fragment>>,
) -> Result<NewSegments> {
    let mut unindexed = snapshot.clone();
    unindexed.indices.clear();
    build(transaction, &unindexed, index, fragments).await
}

/// As [`build`], with the bounds of the values that it read.
pub(crate) async fn build_measuring(
    transaction: &Transaction,
    snapshot: &Snapshot,
    index: &IndexDefinition,
    mut fragments: Vec<Arc<Fragment>>,
) -> Result<(NewSegments, Option<FoundBounds>)> {
    fragments.retain(|fragment| fragment.rows > 0);
    let known = known_kind(index).zip(IndexColumns::of(index, &snapshot.schema));
    let Some((kind, columns)) = known.filter(|_| !fragments.is_empty()) else {
        return Ok((NewSegments { index: index.clone(), segments: Vec::new() }, None));
    };
    let node = &snapshot.schema.fields()[columns.key[0]];
    let stored = columns.stored_fields(&snapshot.schema);
    let found = FoundBounds::new(index, node.plain.data_type());

    let rows = rows_of(&fragments);
    let scan = Scan::new(&transaction.read(snapshot)?).at_all_rows_of(&fragments);
    let measuring = found.clone();
    let measured = fragments.clone();
    let reporter = transaction.settings.reporter.clone();
    let values = move || {
        let mut values = columns.values(scan.clone());
        if let Some(found) = &measuring {
            values = found.measure(values, measured.clone());
        }
        reporter.track("indexing rows", Some(rows), values, ArrayRef::len).boxed()
    };

    let parameters = index.parameters.clone();
    let earlier = largest_segment(snapshot, index);
    let source = SegmentInput { values: Box::new(values), stored, rows, parameters, earlier };
    let (path, location) = transaction.new_file(Folder::Indices);
    let written = pool::spawn(kind.build(source, SegmentWriter::new(location))).await.map_err(|error| match error {
        Error::InvalidInput(cause) => Error::invalid(format!("{} cannot index {:?}: {cause}", kind.name(), node.name)),
        other => other,
    })?;

    let bounds = found.as_ref().map_or(Bounds::UNKNOWN, |found| found.of(&fragments));
    Ok((new_segment(snapshot, index, segment_file(path, written, bounds), &fragments), found))
}

fn largest_segment(snapshot: &Snapshot, index: &IndexDefinition) -> Option<SegmentReader> {
    let existing = snapshot.indices.iter().find(|existing| existing.definition == *index)?;
    let largest = existing.segments.iter().max_by_key(|segment| segment.row_count())?;
    Some(segment_reader(&snapshot.files, largest))
}

fn segment_file(path: String, written: Written, bounds: Bounds) -> SegmentFile {
    SegmentFile {
        stored: StoredFile { path, size: written.size },
        checksum: Some(written.checksum),
        footer_len: written.footer_len,
        bounds,
    }
}

/// `index` with only the segment that is `file`, which numbers the rows of `fragments` in their order.
fn new_segment(
    snapshot: &Snapshot,
    index: &IndexDefinition,
    file: SegmentFile,
    fragments: &[Arc<Fragment>],
) -> NewSegments {
    let fragments = fragments.iter().map(|fragment| fragment.as_ref().into()).collect();
    let types = index.fields().map(|id| snapshot.schema.plain_type(id).cloned()).collect::<Option<_>>();
    NewSegments {
        index: index.clone(),
        segments: Vec::from_iter(types.map(|types| NewSegment { file, types, fragments })),
    }
}

//! A manifest of format 1, which has every fragment itself, and whose segments name their fragments.

use std::collections::HashMap;
use std::sync::Arc;

use pilum_core::Result;

use super::{check, part, proto};
use crate::snapshot::NextIds;
use crate::{
    DatasetFiles, Fragment, FragmentId, Header, Index, IndexedFragment, LedgerEntry, NewRows, NewSegment, Segment,
    Snapshot,
};

pub(super) fn decode(mut stored: proto::Manifest, files: DatasetFiles, header: Header) -> Result<Snapshot> {
    let mut ledger = Vec::from_iter(stored.ledger.drain(..).map(LedgerEntry::from));
    ledger.sort_by(|a, b| a.path.cmp(&b.path));
    let next_ids =
        NextIds { field: stored.next_field_id, fragment: stored.next_fragment_id, index: stored.indices.len() as u32 };
    let NewRows { schema, mut fragments, indexed, .. } = part::decode_rows(stored)?;

    let count = fragments.len();
    let mut by_id: HashMap<_, _> = fragments.iter_mut().map(|fragment| (fragment.id, fragment)).collect();
    check(by_id.len() == count, "list of fragments")?;
    let mut indices = Vec::new();
    for (id, new) in (0..).zip(indexed) {
        let mut index = Index::new(new.index, id);
        for segment in new.segments {
            if segment.fits(&index, &schema) {
                place(segment, &mut index, &mut by_id)?;
            }
        }
        indices.push(index);
    }

    Ok(Snapshot {
        fragments: fragments.into_iter().map(Arc::new).collect(),
        indices,
        ledger: ledger.into_iter().map(Arc::new).collect(),
        next_ids,
        ..Snapshot::empty(files, header, schema)
    })
}

/// Adds `segment` to `index`, and tells its fragments where their rows are.
fn place(segment: NewSegment, index: &mut Index, fragments: &mut HashMap<FragmentId, &mut Fragment>) -> Result<()> {
    let first_row = index.next_row;
    let mut placed_rows = 0;
    for IndexedFragment { id, rows, .. } in segment.fragments {
        if let Some(fragment) = fragments.get_mut(&id) {
            check(fragment.rows == rows && fragment.rows_in(index.id).is_none(), "list of fragments")?;
            fragment.placements.push((index.id, index.next_row));
            placed_rows += rows;
        }
        index.next_row += rows;
    }
    index.segments.push(Arc::new(Segment { file: segment.file, rows: first_row..index.next_row, placed_rows }));
    Ok(())
}

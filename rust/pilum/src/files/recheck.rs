//! Looks again at the files that were adopted before their statistics were checked. A sync, a compaction and a new
//! index do this. It gives them bounds, and gives their columns the Parquet annotations that rewritten files must keep.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{FieldRef, Schema as ArrowSchema};
use futures::{StreamExt, TryStreamExt};
use pilum_core::store::Counters;
use pilum_core::value::Trust;
use pilum_core::{Result, pool};
use pilum_parquet::{Reader, with_annotations_of};
use pilum_table::{DataFile, Draft, Fragment, Schema, Snapshot, Summary};

use super::FileStatistics;
use crate::fragment::open_file;

/// What was found of one file.
struct Checked {
    statistics: FileStatistics,
    row_groups: u32,
}

pub(crate) async fn recheck(draft: &mut Draft) -> Result<()> {
    let has_unchecked = |list: &Summary| list.totals.unchecked_files > 0;
    let fragments = draft.fragments.find(&draft.files, has_unchecked, |_| true).await?;
    let files = fragments.iter().flat_map(|fragment| &fragment.files).filter(|file| file.trust == Trust::Unchecked);
    let files = Vec::from_iter(files.cloned());

    let mut by_path = HashMap::new();
    let mut schema = draft.schema.clone();
    let mut checks = futures::stream::iter(files).map(|file| check(file, draft)).buffered(2 * pool::threads());
    while let Some(outcome) = checks.try_next().await? {
        if let Some((file, reader, checked)) = outcome {
            schema = annotated(&schema, &file, &reader)?;
            by_path.insert(file.path, checked);
        }
    }
    drop(checks);

    let record = |fragment: &Fragment| {
        fragment.files.iter().find(|file| by_path.contains_key(&file.path))?;
        let mut fragment = fragment.clone();
        for file in &mut fragment.files {
            if let Some(checked) = by_path.remove(&file.path) {
                file.trust = checked.statistics.trust;
                file.null_counts = checked.statistics.null_counts;
                file.row_groups = Some(checked.row_groups);
                Arc::make_mut(&mut fragment.bounds).extend(checked.statistics.bounds);
            }
        }
        Some(fragment)
    };
    draft.edit_fragments(has_unchecked, record).await?;
    draft.set_schema(schema).await
}

/// A file that has changed or gone stays unchecked.
async fn check(stored: DataFile, snapshot: &Snapshot) -> Result<Option<(DataFile, Reader, Checked)>> {
    if snapshot.files.data_file(&stored)?.check_stamp().await.is_err() {
        return Ok(None);
    }
    let reader = open_file(&snapshot.files, &stored, &Counters::default()).await?;
    let statistics = FileStatistics::check(&reader, stored.layout.stored.ids(), &snapshot.schema).await?;
    let checked = Checked { statistics, row_groups: reader.row_groups().len() as u32 };
    Ok(Some((stored, reader, checked)))
}

/// `schema`, with the annotations that its columns have in `file`.
fn annotated(schema: &Arc<Schema>, file: &DataFile, reader: &Reader) -> Result<Arc<Schema>> {
    let annotate = |&root: &usize| -> FieldRef {
        let declared = &schema.fields()[root].declared;
        let stored = file.layout.locate(schema.ids()[root]).and_then(|(leaf, depth)| reader.column_at(leaf, depth));
        stored.map_or(declared.clone(), |stored| {
            Arc::new(with_annotations_of(declared, &reader.fields()[stored].declared))
        })
    };
    let fields = Vec::from_iter(schema.fields().roots().iter().map(annotate));
    let arrow = ArrowSchema::new_with_metadata(fields, schema.arrow().metadata().clone());
    if arrow.fields() == schema.arrow().fields() { Ok(schema.clone()) } else { schema.with_arrow(arrow) }
}

//! Checks a version against its files.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::FutureExt;
use futures::TryStreamExt;
use pilum_core::geo::{Boxes, corner_fields};
use pilum_core::store::{Counters, FileKind};
use pilum_core::types::field_at;
use pilum_core::value::{Bounds, KeyType};
use pilum_core::{Error, Result, RowRanges};
use pilum_table::{Fragment, Index, Origin, Segment, Snapshot};

use crate::fragment::OpenFragment;
use crate::scan::Scan;
use crate::segments::IndexColumns;
use crate::snapshot::{OpenSnapshot, known_kind, segment_reader};
use crate::{Dataset, primary_key};

/// About this many rows of each segment, spread over all its fragments, are looked up in it.
const PROBED_ROWS: u64 = 512;

impl Dataset {
    /// Checks this version: every file's size and checksum, the deletions, that every row reads and lies within the
    /// manifest's bounds, that the page indexes and statistics of adopted files are true, that each index segment
    /// finds a spread of its rows, and that the primary key holds.
    ///
    /// Damage is an error that names the file. What changes no answer but is likely a mistake is returned, as an
    /// inverted box is, or false metadata that reads do not rely on.
    pub async fn validate(&self) -> Result<Vec<String>> {
        self.snapshot.unless_removed(self.check().boxed()).await
    }

    async fn check(&self) -> Result<Vec<String>> {
        let snapshot = &self.snapshot;
        snapshot.check_lists().await?;

        for segment in Vec::from_iter(snapshot.indices.iter().flat_map(|index| index.segments.iter())) {
            check_segment_file(snapshot, segment).await?;
        }

        // All that reads a fragment is done at once, while its footers are still in the cache.
        let mut remarks = Vec::new();
        let mut inverted = HashMap::new();
        let mut done = 0;
        for fragment in &snapshot.all_fragments().await? {
            check_files(snapshot, fragment).await?;
            remarks.extend(audit_adopted(snapshot, fragment).await?);
            check_rows(snapshot, fragment, &mut inverted).await?;
            for index in &snapshot.indices {
                check_indexed(snapshot, index, fragment).await?;
            }
            done += fragment.live_rows();
            self.settings.reporter.report("checking rows", done, Some(snapshot.totals.live_rows));
        }

        if let Some(breach) = primary_key::find_breach(snapshot).await? {
            return Err(Error::damaged(snapshot.table.root(), breach));
        }

        let fields = snapshot.schema.fields();
        let remark = |(node, rows): (usize, usize)| {
            format!("{:?} has {rows} boxes with a minimum above its maximum", fields[node].name)
        };
        remarks.extend(inverted.into_iter().filter(|(_, rows)| *rows > 0).map(remark));
        remarks.sort_unstable();
        Ok(remarks)
    }
}

async fn check_files(snapshot: &Snapshot, fragment: &Fragment) -> Result<()> {
    for stored in &fragment.files {
        let file = snapshot.files.data_file(stored)?;
        file.check_stamp().await?;
        if let Origin::Written(Some(checksum)) = stored.origin {
            file.check_sum(checksum).await?;
        }
    }
    let page_maps = fragment.files.iter().flat_map(|file| &file.page_maps);
    for block in Vec::from_iter(page_maps.chain(fragment.deletions.files())) {
        snapshot.files.check_block(block).await?;
    }
    for copy in Vec::from_iter(fragment.deletions.copy_files()) {
        snapshot.files.stored_file(copy, FileKind::Data).check_stamp().await?;
    }
    snapshot.files.live_rows(fragment, &Counters::default()).await.map(drop)
}

/// Compares the metadata of a fragment's adopted files with their rows.
async fn audit_adopted(snapshot: &Arc<OpenSnapshot>, fragment: &Arc<Fragment>) -> Result<Vec<String>> {
    let mut fragment = OpenFragment::new(snapshot, fragment.clone());
    let counters = Counters::default();
    let mut remarks = Vec::new();
    if !fragment.fragment().is_written() {
        fragment.open(snapshot.schema.fields().roots(), &counters).await?;
        for reader in Vec::from_iter(fragment.readers()) {
            remarks.extend(reader.audit(&counters).await?);
        }
    }
    Ok(remarks)
}

/// Reads every row, and counts the inverted boxes of each column into `inverted`.
async fn check_rows(
    snapshot: &Arc<OpenSnapshot>,
    fragment: &Arc<Fragment>,
    inverted: &mut HashMap<usize, usize>,
) -> Result<()> {
    let (schema, fields) = (&snapshot.schema, snapshot.schema.fields());
    let mut batches =
        Scan::new(snapshot).plain_columns(fields.roots()).within(std::slice::from_ref(fragment)).into_stream();
    while let Some(batch) = batches.try_next().await? {
        for (column, node) in fields.nodes().iter().enumerate() {
            let path = fields.path_to(column);
            let array = field_at(RecordBatch::column(&batch, path[0]), &path[1..])?;
            if corner_fields(array.data_type()).is_some() {
                *inverted.entry(column).or_default() +=
                    Boxes::of(&array)?.comparable().flatten().filter(|each| each.is_inverted()).count();
            }
            if let Some(stated) =
                fragment.bounds.get(&schema.ids()[column]).filter(|_| KeyType::of(array.data_type()).is_some())
                && !stated.contains(&Bounds::of(&array)?)
            {
                let files = Vec::from_iter(fragment.files.iter().map(|file| &file.path[..])).join(" or ");
                return Err(Error::damaged(files, format!("column {:?} has values outside its statistics", node.name)));
            }
        }
    }
    Ok(())
}

async fn check_segment_file(snapshot: &Snapshot, segment: &Segment) -> Result<()> {
    let file = snapshot.files.stored_file(&segment.file.stored, FileKind::Index);
    file.check_stamp().await?;
    match segment.file.checksum {
        Some(checksum) => file.check_sum(checksum).await,
        None => Ok(()),
    }
}

/// Looks up some rows of `fragment` in `index`, if that covers it.
async fn check_indexed(snapshot: &Arc<OpenSnapshot>, index: &Index, fragment: &Arc<Fragment>) -> Result<()> {
    let Some((kind, columns)) = known_kind(index).zip(IndexColumns::of(index, &snapshot.schema)) else { return Ok(()) };
    let Some((position, held)) = fragment.rows_in(index.id).and_then(|rows| index.locate(rows)) else { return Ok(()) };
    let segment = &index.segments[position];

    let step = segment.row_count().div_ceil(PROBED_ROWS).max(1) as usize;
    let probed = RowRanges::from_iter((0..fragment.rows).rev().step_by(step).map(|row| row..row + 1));
    let scan = Scan::new(snapshot).at(vec![(fragment.clone(), probed.clone())]);
    let arrays: Vec<_> = columns.keys(scan).try_collect().await?;
    let values = Vec::from_iter(arrays.iter().flat_map(|array| (0..array.len()).map(|row| array.slice(row, 1))));

    let reader = segment_reader(&snapshot.files, segment);
    for (value, row) in values.iter().zip(Vec::from_iter(probed.iter().flatten())) {
        let is_in_bounds =
            KeyType::of(value.data_type()).is_none() || segment.file.bounds.contains(&Bounds::of(value)?);
        if !is_in_bounds || !kind.finds(&reader, value, held.start + row).await? {
            let (name, id) = (&index.name, fragment.id);
            return Err(Error::damaged(
                snapshot.files.stored_file(&segment.file.stored, FileKind::Index),
                format!("the index {name:?} misses row {row} of fragment {id}; create it again"),
            ));
        }
    }
    Ok(())
}

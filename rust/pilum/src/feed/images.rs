//! Finds the rows that one commit may have changed, without reading any.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::ArrayRef;
use pilum_core::store::Counters;
use pilum_core::{Result, RowRanges};
use pilum_table::{Changes, FieldId, Fragment};

use super::view::View;
use crate::scan::Addresses;

/// The operations whose rows are all meant as changes, even where a new one equals an old one.
const DELIBERATE: [&str; 3] = ["update", "merge_insert", "overwrite"];

/// Rows as they were before a commit, and rows as they are after it.
#[derive(Default)]
pub(super) struct Images {
    pub old_rows: Addresses,
    pub new_rows: Addresses,
    /// Whether a row that is the same on both sides has only moved or stayed, as in a file that a table wrote again.
    pub may_be_equal: bool,
}

/// The two versions of one commit.
struct Commit<'a> {
    old: &'a View,
    new: &'a View,
    changes: Changes,
    /// The ids that the columns which are read, and their fields, have in each.
    ids: Vec<(FieldId, FieldId)>,
}

impl Images {
    /// Finds the rows that may differ in `columns` between two views. There is no `old` view before the first version.
    pub async fn between(old: Option<&View>, new: &View, columns: &[usize]) -> Result<Self> {
        let mut images = Self::default();
        let Some(old) = old else {
            for fragment in new.snapshot.all_fragments().await? {
                add(&mut images.new_rows, &fragment, live_rows(new, &fragment).await?);
            }
            return Ok(images);
        };

        let commit = Commit::new(old, new, columns).await?;
        let (before, after) = match commit.has_other_columns() {
            true => (old.snapshot.all_fragments().await?, new.snapshot.all_fragments().await?),
            false => new.snapshot.unshared_fragments(&old.snapshot).await?,
        };
        let mut staying = HashMap::<_, _>::from_iter(after.iter().map(|fragment| (fragment.id, (fragment, None))));
        for fragment in &before {
            let rows = match staying.get_mut(&fragment.id) {
                Some((now, new_rows)) => {
                    let (old_rows, changed) = commit.rows_of_kept(fragment, now).await?;
                    *new_rows = Some(changed);
                    old_rows
                }
                None => commit.old_rows_of_removed(fragment).await?,
            };
            add(&mut images.old_rows, fragment, rows);
        }
        for fragment in &after {
            let rows = match staying.remove(&fragment.id).and_then(|(_, rows)| rows) {
                Some(rows) => rows,
                None => commit.new_rows_of_added(fragment).await?,
            };
            add(&mut images.new_rows, fragment, rows);
        }

        images.may_be_equal = !DELIBERATE.contains(&&new.snapshot.header.operation[..]);
        Ok(images)
    }
}

fn add(side: &mut Addresses, fragment: &Arc<Fragment>, rows: RowRanges) {
    if !rows.is_empty() {
        side.push((fragment.clone(), rows));
    }
}

async fn live_rows(view: &View, fragment: &Fragment) -> Result<RowRanges> {
    view.snapshot.files.live_rows(fragment, &Counters::default()).await
}

impl<'a> Commit<'a> {
    async fn new(old: &'a View, new: &'a View, columns: &[usize]) -> Result<Self> {
        let fields = new.snapshot.schema.fields();
        let is_read = |&node: &usize| {
            std::iter::successors(Some(node), |&node| fields[node].parent).any(|node| columns.contains(&node))
        };
        let ids = (0..fields.nodes().len())
            .filter(is_read)
            .map(|node| (old.snapshot.schema.ids()[node], new.snapshot.schema.ids()[node]));
        Ok(Self { old, new, changes: new.snapshot.changes().await?.unwrap_or_default(), ids: ids.collect() })
    }

    /// Whether a column that is read was added or dropped, so that a fragment can differ without being edited.
    fn has_other_columns(&self) -> bool {
        self.ids.iter().any(|(old, new)| old != new)
    }

    /// Whether the rows that the commit moved kept their values. A move can change values too, since a published
    /// dataset rewrites the fragments that it fills.
    fn only_moves_rows(&self) -> bool {
        !self.changes.replaced && self.changes.filled.is_empty() && !self.has_other_columns()
    }

    /// The old rows of a fragment that the commit removed.
    async fn old_rows_of_removed(&self, fragment: &Fragment) -> Result<RowRanges> {
        if self.changes.moved_from.contains(fragment.id) && self.only_moves_rows() {
            return Ok(self.changes.deleted.get(&fragment.id).cloned().unwrap_or_default());
        }
        live_rows(self.old, fragment).await
    }

    /// The new rows of a fragment that the commit added.
    async fn new_rows_of_added(&self, fragment: &Fragment) -> Result<RowRanges> {
        if self.changes.moved_to.contains(fragment.id) && self.only_moves_rows() {
            return Ok(RowRanges::EMPTY);
        }
        live_rows(self.new, fragment).await
    }

    /// The old rows and the new rows of a fragment that both versions have, given as it `was` and as it `is`.
    async fn rows_of_kept(&self, was: &Fragment, is: &Fragment) -> Result<(RowRanges, RowRanges)> {
        if let Some(filled) = self.changes.filled.get(&is.id) {
            return Ok((filled.clone(), filled.clone()));
        }
        let has_same_values =
            was.revision == is.revision && self.ids.iter().all(|&(old, new)| place_of(old, was) == place_of(new, is));
        if has_same_values && was.deletions == is.deletions {
            return Ok(Default::default());
        }
        if let Some(deleted) = self.changes.deleted.get(&is.id).filter(|_| has_same_values) {
            return Ok((deleted.clone(), RowRanges::EMPTY));
        }
        let (old_rows, new_rows) = (live_rows(self.old, was).await?, live_rows(self.new, is).await?);
        Ok(if has_same_values { (&old_rows - &new_rows, &new_rows - &old_rows) } else { (old_rows, new_rows) })
    }
}

/// Where a fragment has a field's values: the size of the file and the leaf in it, or a constant. A file may be moved.
#[derive(PartialEq)]
enum Place<'a> {
    Stored(u64, usize),
    Constant(&'a ArrayRef),
    Absent,
}

fn place_of(field: FieldId, fragment: &Fragment) -> Place<'_> {
    let stored = fragment.files.iter().find_map(|file| Some(Place::Stored(file.size, file.layout.locate(field)?.0)));
    stored.or_else(|| fragment.constants.get(&field).map(Place::Constant)).unwrap_or(Place::Absent)
}

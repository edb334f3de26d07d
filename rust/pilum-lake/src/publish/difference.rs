//! How the files of one published version differ from those of the version before.

use std::collections::HashMap;
use std::sync::Arc;

use pilum_core::Result;
use pilum_table::{Changes, Fragment, Snapshot, TableFormat};

/// Files that leave and files that come. One that is described anew does both.
#[derive(Default)]
pub(super) struct Step {
    pub removed: Vec<Arc<Fragment>>,
    pub added: Vec<Arc<Fragment>>,
    /// The fragments of which only the deleted rows have changed, each as it was and as it is.
    pub redeleted: Vec<(Arc<Fragment>, Arc<Fragment>)>,
}

#[derive(Default)]
pub(super) struct Difference {
    /// The changes that leave the table's rows as they are, such as those of a compaction.
    pub moves: Step,
    /// All other changes.
    pub edits: Step,
}

impl Step {
    pub fn is_empty(&self) -> bool {
        self.removed.is_empty() && self.added.is_empty() && self.redeleted.is_empty()
    }
}

impl Difference {
    /// All the files of `next`, as new ones.
    pub async fn whole(next: &Snapshot) -> Result<Self> {
        Ok(Self { edits: Step { added: next.all_fragments().await?, ..Step::default() }, moves: Step::default() })
    }

    /// With `restates`, every file that stays is described anew.
    pub async fn between(previous: &Snapshot, next: &Snapshot, format: TableFormat, restates: bool) -> Result<Self> {
        let (before, after) = match restates {
            true => (previous.all_fragments().await?, next.all_fragments().await?),
            false => next.unshared_fragments(previous).await?,
        };
        let changes = next.changes().await?.filter(|changes| moves_alone(changes, previous, next)).unwrap_or_default();
        let mut leaving = HashMap::<_, _>::from_iter(before.iter().map(|old| (identity(old), old)));

        let mut difference = Self::default();
        for new in &after {
            let Some(old) = leaving.remove(&identity(new)) else {
                difference.step(changes.moved_to.contains(new.id)).added.push(new.clone());
                continue;
            };
            let step = difference.step(old.deletions == new.deletions);
            if restates || is_outdated(old, new, next) {
                step.removed.push(old.clone());
                step.added.push(new.clone());
            } else if old.deletions.copy(format) != new.deletions.copy(format) {
                step.redeleted.push((old.clone(), new.clone()));
            }
        }
        for old in before.iter().filter(|old| leaving.contains_key(&identity(old))) {
            difference.step(changes.moved_from.contains(old.id)).removed.push(old.clone());
        }
        Ok(difference)
    }

    fn step(&mut self, is_move: bool) -> &mut Step {
        if is_move { &mut self.moves } else { &mut self.edits }
    }
}

/// Whether `next` has a field that was dropped before `previous`, so that the files' entries may say nothing of it.
pub(super) fn restores_field(previous: &Snapshot, next: &Snapshot) -> bool {
    next.schema.ids().iter().any(|&id| id < previous.next_field_id() && previous.schema.node(id).is_none())
}

/// A file that was adopted again at the same path is another fragment.
fn identity(fragment: &Fragment) -> (u32, Option<&str>) {
    (fragment.id, fragment.files.first().map(|file| &file.path[..]))
}

/// Whether the rows that a commit moved are just as they were in the version before.
fn moves_alone(changes: &Changes, previous: &Snapshot, next: &Snapshot) -> bool {
    !changes.replaced
        && changes.filled.is_empty()
        && next.schema.ids().iter().all(|&id| previous.schema.node(id).is_some())
        && changes.deleted.keys().all(|&id| !changes.moved_from.contains(id))
}

/// Whether bounds that were published for `old` are no longer known to hold.
fn is_outdated(old: &Fragment, new: &Fragment, next: &Snapshot) -> bool {
    let mut published = old.bounds.iter().filter(|(id, _)| next.schema.node(**id).is_some());
    !Arc::ptr_eq(&old.bounds, &new.bounds)
        && published.any(|(id, bounds)| !new.bounds.get(id).is_some_and(|now| bounds.contains(now)))
}

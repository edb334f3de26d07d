//! Changes to rows: [`delete`], [`update`] and [`merge`]. Each marks some rows as deleted, and may add new ones.

mod delete;
mod merge;
mod update;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use pilum_core::{Result, RowRanges};
use pilum_table::{Deletion, Draft, Folder, Fragment, FragmentId, NewRows, Snapshot};

pub use self::delete::DeleteBuilder;
pub use self::merge::{FillBuilder, MergeBuilder, MergeStats};
pub use self::update::UpdateBuilder;
use crate::scan::{Addresses, Scan, row_count};
use crate::snapshot::OpenSnapshot;
use crate::transaction::{Change, Transaction};
use crate::upkeep::Upkeep;
use crate::{CommitOptions, Dataset, geometry, segments};

const WRITES_AT_ONCE: usize = 16;

/// What an editor is to look at.
#[derive(Clone, Copy)]
struct Target<'a> {
    snapshot: &'a Arc<OpenSnapshot>,
    /// If it has seen the rest before, only these fragments.
    only: Option<&'a [Arc<Fragment>]>,
}

impl Target<'_> {
    fn scan(self) -> Scan {
        let scan = Scan::new(self.snapshot);
        match self.only {
            Some(fragments) => scan.within(fragments),
            None => scan,
        }
    }
}

/// Finds what one operation does to the rows.
trait Editor: Send + Sync {
    const NAME: &'static str;

    /// Adds to `edits` what it does to `target`.
    ///
    /// Returns false if the rows of `target` invalidate its earlier edits, so that it must start again.
    fn edit(
        &self,
        transaction: &Transaction,
        target: Target<'_>,
        edits: &mut Edits,
    ) -> impl Future<Output = Result<bool>> + Send;
}

/// What an operation has done so far.
#[derive(Default)]
struct Edits {
    /// The fragments that have rows on which it depends, as they were.
    read: Vec<Arc<Fragment>>,
    deletions: BTreeMap<FragmentId, Deletion>,
    added: Vec<NewRows>,
    stats: MergeStats,
}

impl Edits {
    /// Marks `rows` of `snapshot` as deleted. Returns how many they are.
    async fn delete(&mut self, transaction: &Transaction, snapshot: &Snapshot, rows: Addresses) -> Result<u64> {
        let count = row_count(&rows);
        self.read.extend(rows.iter().map(|(fragment, _)| fragment.clone()));

        let prepare = |(fragment, rows): (Arc<Fragment>, RowRanges)| async move {
            let new_path = || transaction.new_file(Folder::Deletions).0;
            snapshot.files.prepare_deletion(&fragment, rows, new_path).await.map(|deletion| (fragment.id, deletion))
        };
        let prepared = futures::stream::iter(rows).map(prepare).buffered(WRITES_AT_ONCE);
        self.deletions.extend(prepared.try_collect::<Vec<_>>().await?);
        Ok(count)
    }
}

/// After a lost race, an editor's work stands if the rows that it depends on are as they were. It then looks only at
/// the fragments that are new, so a trickle of appends cannot starve it.
struct RowChange<E> {
    editor: E,
    /// The last version that `edits` holds for.
    seen: Option<Arc<Snapshot>>,
    edits: Edits,
    upkeep: Upkeep,
}

impl<E: Editor> RowChange<E> {
    async fn run(editor: E, dataset: &mut Dataset, options: CommitOptions) -> Result<MergeStats> {
        let mut change = Self { editor, seen: None, edits: Edits::default(), upkeep: Upkeep::default() };
        let committed = dataset.begin(options).await?.commit(&mut change).await?;
        let stats = if committed.is_new { change.edits.stats } else { MergeStats::default() };
        *dataset = Dataset::after(committed, &dataset.settings);
        Ok(stats)
    }

    /// Extends the edits over the rows of `latest` that the editor has not seen. Returns false if it must start again.
    async fn catch_up(&mut self, transaction: &Transaction, latest: &Arc<OpenSnapshot>) -> Result<bool> {
        let Some(seen) = self.seen.take() else { return Ok(false) };
        if !seen.schema.same_fields(&latest.schema) || !latest.has_unchanged(&self.edits.read).await? {
            return Ok(false);
        }
        // A restore can bring deleted rows back, so any other deletions make a fragment new.
        let unseen = latest.changed_since(&seen).await?;
        let target = Target { snapshot: latest, only: Some(&unseen) };
        Ok(unseen.is_empty() || self.editor.edit(transaction, target, &mut self.edits).await?)
    }
}

impl<E: Editor> Change for RowChange<E> {
    async fn apply(&mut self, transaction: &Transaction, latest: &Arc<OpenSnapshot>) -> Result<Option<Draft>> {
        if !self.catch_up(transaction, latest).await? {
            self.edits = Edits::default();
            self.editor.edit(transaction, Target { snapshot: latest, only: None }, &mut self.edits).await?;
        }
        self.seen = Some(latest.stored.clone());
        let Edits { deletions, added, .. } = &mut self.edits;
        added.retain(|rows| !rows.fragments.is_empty());
        if deletions.is_empty() && added.is_empty() {
            return Ok(None);
        }

        let mut draft = latest.next(E::NAME);
        draft.delete(deletions).await?;
        for rows in added.iter_mut() {
            segments::cover_if_many(transaction, latest, rows).await?;
            let fitted = geometry::fit(&mut draft, rows).await?;
            draft.append(fitted).await?;
            geometry::drop_coverings_not_in(&mut draft, rows).await?;
        }
        Ok(Some(if added.is_empty() { draft } else { self.upkeep.added_to(draft, transaction, latest).await }))
    }
}

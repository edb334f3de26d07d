//! Changes to rows: [`delete`], [`update`] and [`merge`]. Each marks some rows as deleted, and may add new ones.

mod delete;
mod merge;
mod update;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use pilum_core::store::Counters;
use pilum_core::{Result, RowRanges};
use pilum_table::{Deletions, Folder, Fragment, FragmentId, NewRows, Snapshot};

pub use self::merge::{MergeBuilder, MergeStats};
pub use self::update::UpdateBuilder;
use crate::maintain::Upkeep;
use crate::scan::Addresses;
use crate::staging::{Change, Staging};
use crate::version::Version;
use crate::write::FileSizes;
use crate::{Dataset, index};

const WRITES_AT_ONCE: usize = 16;

/// Finds what one operation does to the rows.
trait Editor: Send + Sync {
    const NAME: &'static str;

    /// Adds to `edits` what it does to `version`; or with `only`, to those fragments, which it has not seen before.
    ///
    /// Returns false if what it has done so far would have been different with those fragments there.
    fn edit(
        &self,
        staging: &Staging,
        version: &Arc<Version>,
        only: Option<&[FragmentId]>,
        edits: &mut Edits,
    ) -> impl Future<Output = Result<bool>> + Send;
}

/// What an operation has done so far.
#[derive(Default)]
struct Edits {
    /// The fragments that have rows on which it depends, as they were.
    read: Vec<Arc<Fragment>>,
    deletions: BTreeMap<FragmentId, Deletions>,
    added: Vec<NewRows>,
    stats: MergeStats,
}

impl Edits {
    /// Marks `rows` of `version` as deleted. Returns how many they are.
    async fn delete(&mut self, staging: &Staging, version: &Version, rows: Addresses) -> Result<u64> {
        let (Version { table, snapshot, .. }, count) = (version, rows.values().map(RowRanges::row_count).sum());
        self.read.extend(rows.keys().map(|&position| snapshot.fragments[position].clone()));
        let write = |(position, rows): (usize, RowRanges)| async move {
            let fragment = &snapshot.fragments[position];
            let live = &table.live_rows(snapshot.uuid, fragment, &Counters::default()).await? - &rows;
            let deleted = &RowRanges::from(0..fragment.rows) - &live;
            Ok::<_, pilum_core::Error>((
                fragment.id,
                table.write_deletions(staging.new_file(Folder::Deletions).0, &deleted).await?,
            ))
        };
        let written = futures::stream::iter(rows).map(write).buffered(WRITES_AT_ONCE);
        self.deletions.extend(written.try_collect::<Vec<_>>().await?);
        Ok(count)
    }
}

/// Whether `snapshot` has each of `fragments` with the same rows.
pub(crate) fn has_unchanged<'a>(snapshot: &Snapshot, fragments: impl IntoIterator<Item = &'a Arc<Fragment>>) -> bool {
    let deletions: HashMap<_, _> =
        snapshot.fragments.iter().map(|fragment| (fragment.id, &fragment.deletions)).collect();
    fragments.into_iter().all(|fragment| deletions.get(&fragment.id) == Some(&&fragment.deletions))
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
    async fn run(editor: E, dataset: &mut Dataset) -> Result<MergeStats> {
        let mut change =
            Self { editor, seen: None, edits: Edits::default(), upkeep: Upkeep::new(FileSizes::default()) };
        dataset.commit(&mut change).await?;
        Ok(change.edits.stats)
    }

    /// The fragments of `latest` that may have rows which the editor has not seen, unless it must start again.
    fn unseen(&self, seen: &Snapshot, latest: &Snapshot) -> Option<Vec<FragmentId>> {
        // A restore can bring deleted rows back, so any other deletions make a fragment new.
        let known = HashSet::<_>::from_iter(seen.fragments.iter().map(identity));
        let unseen = latest.fragments.iter().filter(|fragment| !known.contains(&identity(fragment)));
        let stands = seen.schema.same_fields(&latest.schema) && has_unchanged(latest, &self.edits.read);
        stands.then(|| unseen.map(|fragment| fragment.id).collect())
    }
}

fn identity(fragment: &Arc<Fragment>) -> (FragmentId, Option<&str>) {
    (fragment.id, fragment.deletions.as_ref().map(|deletions| &deletions.file.path[..]))
}

impl<E: Editor> Change for RowChange<E> {
    async fn apply(&mut self, staging: &Staging, latest: &Arc<Version>) -> Result<Option<Snapshot>> {
        let caught_up = match self.seen.take().and_then(|seen| self.unseen(&seen, &latest.snapshot)) {
            Some(unseen) => {
                unseen.is_empty() || self.editor.edit(staging, latest, Some(&unseen), &mut self.edits).await?
            }
            None => false,
        };
        if !caught_up {
            self.edits = Edits::default();
            self.editor.edit(staging, latest, None, &mut self.edits).await?;
        }
        self.seen = Some(latest.snapshot.clone());
        let Edits { deletions, added, .. } = &mut self.edits;
        added.retain(|rows| !rows.fragments.is_empty());
        if deletions.is_empty() && added.is_empty() {
            return Ok(None);
        }
        let mut next = latest.snapshot.next(E::NAME);
        next.set_deletions(deletions);
        for rows in added.iter_mut() {
            index::cover_if_many(staging, &latest.snapshot, rows).await?;
            next.add_rows(rows)?;
            next.drop_coverings_not_in(rows)?;
        }
        Ok(Some(if added.is_empty() { next } else { self.upkeep.added_to(next, staging, &latest.snapshot).await }))
    }
}

/// A scan of `version`, or of `only` these of its fragments.
fn scan(version: &Arc<Version>, only: Option<&[FragmentId]>) -> crate::Scanner {
    only.into_iter().fold(version.scan(), |scanner, ids| scanner.fragments(ids.iter().copied()))
}

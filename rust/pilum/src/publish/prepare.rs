//! Makes a draft of a published dataset into one that the formats can describe.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::datatypes::Fields;
use futures::{StreamExt, TryStreamExt};
use pilum_core::{Error, Result};
use pilum_lake::publish::{Misfit, MissingCopy, Review};
use pilum_table::{DeletionCopy, Deletions, Draft, FieldId, Fragment, FragmentIds, Rewrite, Snapshot, TableFormat};

use super::split;
use crate::files::{FileOptions, FileSizes};
use crate::transaction::Transaction;
use crate::{columns, rewrite, segments};

const COPIES_AT_ONCE: usize = 16;

/// Writes the files that publishing a draft needs. After a lost race, it reuses those that still hold.
#[derive(Default)]
pub(super) struct Preparer {
    rewrites: Vec<(Shape, Rewrite)>,
    /// By the path of a data file.
    copies: HashMap<(String, TableFormat), (Deletions, DeletionCopy)>,
    /// What the last draft needed.
    misfits: Vec<(Arc<Fragment>, Misfit)>,
}

/// What decides the files that a fragment is written again as.
#[derive(PartialEq)]
struct Shape {
    fields: (Fields, Vec<FieldId>),
    stored_names: BTreeMap<FieldId, String>,
    partitions: Vec<FieldId>,
}

impl Preparer {
    /// Prepares `draft`, which was made of `latest`. It is an error if that cannot be published.
    pub async fn prepare(
        &mut self,
        transaction: &Transaction,
        latest: Option<&Snapshot>,
        draft: &mut Draft,
    ) -> Result<()> {
        self.misfits.clear();
        if draft.publications.is_empty() {
            return Ok(());
        }
        if let Some(table) = draft.followed() {
            let format = table.format;
            return Err(Error::invalid(format!(
                "a dataset cannot both follow a {format} table and be published; other engines can read that table itself"
            )));
        }
        let Review { publications, misfits, stored_names, examined } = Review::of(latest, draft).await?;
        let fields = (draft.schema.arrow().fields().clone(), draft.schema.ids().to_vec());
        let shape = Shape { fields, stored_names, partitions: publications.partition_fields().to_vec() };
        self.misfits = misfits;
        draft.set_publications(publications);
        self.copy_deletions(transaction, draft, &examined).await?;
        self.rewrite(transaction, draft, shape).await
    }

    /// The fragments that the last draft needed written again.
    pub fn rewritten(&self) -> Vec<Arc<Fragment>> {
        self.misfits.iter().map(|(fragment, _)| fragment.clone()).collect()
    }

    /// Says what a commit of `operation` wrote again, where its caller would not expect that.
    pub fn warning(&self, operation: &str) -> Option<String> {
        let mut counts = BTreeMap::<Misfit, (u64, u64)>::new();
        for (fragment, misfit) in self.misfits.iter().filter(|(each, _)| operation == "publish" || !each.is_written()) {
            let (fragments, rows) = counts.entry(*misfit).or_default();
            *fragments += 1;
            *rows += fragment.live_rows();
        }
        let part = |(misfit, (fragments, rows))| {
            format!(
                "{rows} rows of {fragments} fragment{}, each because {misfit}",
                if fragments == 1 { "" } else { "s" }
            )
        };
        let parts = Vec::from_iter(counts.into_iter().map(part));
        (!parts.is_empty()).then(|| format!("publishing copied {}", parts.join("; and ")))
    }

    async fn copy_deletions(
        &mut self,
        transaction: &Transaction,
        draft: &mut Draft,
        fragments: &[Arc<Fragment>],
    ) -> Result<()> {
        let lacking = fragments.iter().flat_map(|fragment| {
            MissingCopy::all_of(fragment, draft).into_iter().map(move |missing| (fragment.clone(), missing))
        });
        let lacking = Vec::from_iter(lacking);
        let key = |fragment: &Fragment, missing: &MissingCopy| (fragment.files[0].path.clone(), missing.format);

        let (mut keys, mut writes) = (Vec::new(), Vec::new());
        for (fragment, missing) in &lacking {
            let kept = self.copies.get(&key(fragment, missing));
            if !kept.is_some_and(|(deletions, copy)| *deletions == fragment.deletions && missing.is(copy)) {
                keys.push((key(fragment, missing), fragment.deletions.clone()));
                writes.push(missing.write(fragment, draft, transaction.new_file(missing.folder())));
            }
        }
        let written: Vec<_> = futures::stream::iter(writes).buffered(COPIES_AT_ONCE).try_collect().await?;
        self.copies.extend(keys.into_iter().zip(written).map(|((key, deletions), copy)| (key, (deletions, copy))));

        let mut edited = HashMap::new();
        for (fragment, missing) in &lacking {
            let copy = self.copies.get(&key(fragment, missing)).map(|(_, copy)| copy.clone());
            let revised = edited.entry(fragment.id).or_insert_with(|| Fragment::clone(fragment));
            revised.deletions.set_copy(missing.format, copy);
        }
        let ids = FragmentIds::from_iter(edited.keys().copied());
        draft.edit_fragments(|list| ids.may_be_in(list), |fragment| edited.remove(&fragment.id)).await
    }

    async fn rewrite(&mut self, transaction: &Transaction, draft: &mut Draft, shape: Shape) -> Result<()> {
        let mut left = self.rewritten();
        let mut due = HashMap::<_, _>::from_iter(left.iter().map(|fragment| (paths(fragment), fragment.clone())));
        let alike = self.rewrites.iter().filter(|(earlier, _)| *earlier == shape);
        let mut rewrites = Vec::from_iter(alike.map(|(_, rewrite)| part_for(rewrite, &mut due)));

        let reused = FragmentIds::from_iter(rewrites.iter().flat_map(Rewrite::old_fragments).map(|old| old.id));
        left.retain(|fragment| !reused.contains(fragment.id));
        if !left.is_empty() {
            let rewrite = write(transaction, draft, &shape, left).await?;
            self.rewrites.push((shape, rewrite.clone()));
            rewrites.push(rewrite);
        }
        for rewrite in rewrites.iter().filter(|rewrite| !rewrite.groups.is_empty()) {
            rewrite::apply(rewrite, draft).await?;
        }
        Ok(())
    }
}

/// What tells a fragment from others in any draft. A new one's id may change.
fn paths(fragment: &Fragment) -> Vec<String> {
    fragment.files.iter().map(|file| file.path.clone()).collect()
}

/// The part of an earlier `rewrite` that can be reused for fragments that are `due`. Removes those from `due`.
fn part_for(rewrite: &Rewrite, due: &mut HashMap<Vec<String>, Arc<Fragment>>) -> Rewrite {
    let mut part = Rewrite { groups: Vec::new(), rows: rewrite.rows.clone() };
    let mut new = std::mem::take(&mut part.rows.fragments).into_iter();
    for (old, count) in &rewrite.groups {
        let old = &old[0];
        let fragments = Vec::from_iter(new.by_ref().take(*count));
        let is_same = |now: &Arc<Fragment>| !now.files.is_empty() && now.deletions == old.deletions;
        if due.get(&paths(old)).is_some_and(is_same) {
            part.groups.push((Vec::from_iter(due.remove(&paths(old))), *count));
            part.rows.fragments.extend(fragments);
        }
    }
    part
}

/// Writes each of `fragments` again, as one file with all columns, or as one for each of Delta's partitions.
async fn write(
    transaction: &Transaction,
    draft: &Draft,
    shape: &Shape,
    fragments: Vec<Arc<Fragment>>,
) -> Result<Rewrite> {
    let mut snapshot = Snapshot::clone(draft);
    snapshot.schema = columns::renamed(&draft.schema, &shape.stored_names)?;
    let mut options = FileOptions::of(&snapshot, FileSizes { rows: u32::MAX.into(), page: None });
    options.order.clear();
    options.parquet.hides_arrow_schema = true;

    let mut rewrite = match &shape.partitions[..] {
        [] => {
            let groups = fragments.into_iter().map(|fragment| vec![fragment]).collect();
            rewrite::write(transaction, &snapshot, groups, &options).await?
        }
        partitions => split::write(transaction, &snapshot, fragments, partitions, &options).await?,
    };
    segments::cover_rewritten(transaction, draft, &mut rewrite.rows).await?;
    Ok(rewrite)
}

//! Brings up to date the files that a table still has: their place, their fields and their deleted rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use futures::TryStreamExt;
use pilum_core::store::Counters;
use pilum_core::types::conform;
use pilum_core::{Result, RowRanges};
use pilum_lake::LiveFile;
use pilum_table::{Deletion, Deletions, FieldId, Fragment, FragmentId, Layout, LedgerEntry, Schema, Snapshot};

use super::columns::Columns;
use super::compare::KnownFile;
use super::fragments::{any_remote, deletion, entry_of, refused};
use crate::adopt::difference::Difference;
use crate::adopt::parallel::for_each;
use crate::transaction::Transaction;

/// What a table's deletes do to a fragment.
enum Outcome {
    Deleted(Deletion),
    /// Some rows have come back, and these are all the deletions.
    Revived(Deletions),
    Unchanged,
}

/// Adds to `difference` what has changed of `known_files`. Returns those that must be adopted again.
pub(super) async fn update(
    transaction: &Transaction,
    base: &Snapshot,
    columns: &Columns,
    has_new_schema: bool,
    known_files: Vec<KnownFile>,
    difference: &mut Difference,
) -> Result<Vec<LiveFile>> {
    let mut files = Vec::new();
    for known in known_files {
        let entry = LedgerEntry { fragment: known.entry.fragment, ..entry_of(&known.file, known.stamp.clone())? };
        if has_new_schema || entry != *known.entry {
            files.push((known, entry));
        }
    }
    difference.examine(base, &Vec::from_iter(files.iter().map(|(known, _)| &*known.entry))).await?;
    if has_new_schema {
        difference.doubted_fields = columns.refilled_structs(&base.schema);
    }

    let (mut again, mut with_deletes) = (Vec::new(), Vec::new());
    for (KnownFile { entry, file, .. }, new_entry) in files {
        let has_new_deletes = new_entry.deletes_digest != entry.deletes_digest;
        let has_new_fields = has_new_schema || new_entry.partition_digest != entry.partition_digest;
        let fragment = difference.fragment(&entry);
        let stays = match &fragment {
            // All its rows were deleted, and some may be back.
            None => file.deletes.follow_on(entry.deletes_digest),
            Some(fragment) => !has_new_fields || remap(&file, fragment, columns, &base.schema, difference)?,
        };
        if !stays {
            difference.remove(&entry);
            again.push(file);
            continue;
        }
        if new_entry != *entry {
            difference.replace(&entry, new_entry);
        }
        if has_new_deletes && let Some(fragment) = fragment {
            with_deletes.push((file, fragment, entry.deletes_digest));
        }
    }

    apply_deletes(transaction, with_deletes, difference).await?;
    Ok(again)
}

/// Gives `fragment` the table's fields as they are now, without opening its file. Returns false, and does nothing, if a field
/// that the `old` schema has too would get other values.
fn remap(
    file: &LiveFile,
    fragment: &Fragment,
    columns: &Columns,
    old: &Schema,
    difference: &mut Difference,
) -> Result<bool> {
    let [stored] = &fragment.files[..] else { return Ok(false) };
    let before = &stored.layout;
    let mapped =
        columns.map(file, before.stored.arrow().fields(), &before.leaves).map_err(|cause| refused(file, cause))?;
    let constants = columns.constants(file, &mapped).map_err(|cause| refused(file, cause))?;

    let keeps_values = |&id: &FieldId| {
        before.locate(id) == mapped.layout.locate(id)
            && is_same_constant(fragment.constants.get(&id), constants.get(&id))
    };
    if !columns.schema.ids().iter().filter(|&&id| old.node(id).is_some()).all(keeps_values) {
        return Ok(false);
    }
    if !is_same_layout(before, &mapped.layout) || !are_equal(&fragment.constants, &constants) {
        let revised = difference.revise(fragment);
        revised.files[0].layout = mapped.layout.clone();
        columns.set_constants(revised, constants)?;
    }
    Ok(true)
}

fn is_same_layout(a: &Layout, b: &Layout) -> bool {
    a.stored.ids() == b.stored.ids() && a.renamed == b.renamed
}

fn are_equal(a: &BTreeMap<FieldId, ArrayRef>, b: &BTreeMap<FieldId, ArrayRef>) -> bool {
    a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| a.as_ref() == b.as_ref())
}

/// Whether both are the same value, whatever their types. A struct's fields are compared on their own.
fn is_same_constant(old: Option<&ArrayRef>, new: Option<&ArrayRef>) -> bool {
    match (old, new) {
        (Some(_), Some(new)) if matches!(new.data_type(), DataType::Struct(_)) => true,
        (Some(old), Some(new)) => conform(old, new.data_type()).is_ok_and(|old| old.as_ref() == new.as_ref()),
        _ => old.is_none() && new.is_none(),
    }
}

/// Each of `files` comes with its fragment, and the digest of the deletes that the fragment has.
async fn apply_deletes(
    transaction: &Transaction,
    files: Vec<(LiveFile, Arc<Fragment>, u64)>,
    difference: &mut Difference,
) -> Result<()> {
    let total = files.len() as u64;
    let is_remote = any_remote(files.iter().map(|(file, ..)| file));
    let shared = Arc::new(transaction.clone());
    let work = move |(file, fragment, known): (LiveFile, Arc<Fragment>, u64)| {
        let transaction = shared.clone();
        async move { Ok((fragment.id, outcome(&transaction, &file, &fragment, known).await?)) }
    };
    let outcomes =
        transaction.settings.reporter.track("reading deletes", Some(total), for_each(files, is_remote, work), |_| 1);
    for (id, outcome) in outcomes.try_collect::<Vec<(FragmentId, _)>>().await? {
        match outcome {
            Outcome::Deleted(deletion) => _ = difference.deletions.insert(id, deletion),
            Outcome::Revived(deletions) => _ = difference.revived.insert(id, deletions),
            Outcome::Unchanged => {}
        }
    }
    Ok(())
}

async fn outcome(transaction: &Transaction, file: &LiveFile, fragment: &Fragment, known: u64) -> Result<Outcome> {
    let deleted = file.deleted_rows(known).await?;
    let live = transaction.files().live_rows(fragment, &Counters::default()).await?;
    let all = RowRanges::from(0..fragment.rows);

    // A row has come back if the fragment has it as deleted, and the table's complete set of deleted rows does not.
    if deleted.are_all && !(&(&all - &live) - &deleted.rows).is_empty() {
        let undeleted = Fragment { deletions: Deletions::default(), ..fragment.clone() };
        return Ok(Outcome::Revived(deletion(transaction, &undeleted, &all & &deleted.rows).await?.result));
    }

    let newly_deleted = &live & &deleted.rows;
    if newly_deleted.is_empty() {
        return Ok(Outcome::Unchanged);
    }
    deletion(transaction, fragment, newly_deleted).await.map(Outcome::Deleted)
}

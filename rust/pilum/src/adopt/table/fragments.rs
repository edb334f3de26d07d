//! Makes fragments of a table's new files.

use std::sync::Arc;

use futures::TryStreamExt;
use pilum_core::store::Stamp;
use pilum_core::{Error, Result, RowRanges};
use pilum_lake::LiveFile;
use pilum_table::{Deletion, Folder, Fragment, LedgerEntry, NewRows, Origin, Snapshot};

use super::columns::Columns;
use crate::adopt::parallel::for_each;
use crate::files::{NewFile, NewFragment, map_pages_if_due, new_rows};
use crate::transaction::Transaction;

/// A fragment and an entry for each of `files`. If the ids of `columns` are a dataset's, `base` is a version of that.
pub(super) async fn of(
    transaction: &Transaction,
    columns: &Arc<Columns>,
    files: Vec<LiveFile>,
    base: Option<&Snapshot>,
) -> Result<(NewRows, Vec<LedgerEntry>)> {
    let total = files.len() as u64;
    let is_remote = any_remote(&files);
    let shared = Arc::new((transaction.clone(), columns.clone()));
    let work = move |file: LiveFile| {
        let shared = shared.clone();
        async move { fragment(&shared.0, &shared.1, &file).await }
    };
    let mut made =
        transaction.settings.reporter.track("adopting files", Some(total), for_each(files, is_remote, work), |_| 1);

    let mut rows = new_rows(&columns.schema, base, Vec::new())?;
    let mut entries = Vec::new();
    while let Some((new, entry)) = made.try_next().await? {
        new.add_to(&mut rows)?;
        entries.push(entry);
    }
    Ok((rows, entries))
}

pub(super) fn any_remote<'a>(files: impl IntoIterator<Item = &'a LiveFile>) -> bool {
    files.into_iter().any(|file| file.location.local_path().is_none())
}

/// `cause`, as the reason for which `file` cannot be one of the dataset's.
pub(super) fn refused(file: &LiveFile, cause: Error) -> Error {
    let text = format!("cannot adopt {}: {cause}", file.location);
    if matches!(cause, Error::Unsupported(_)) { Error::Unsupported(text) } else { Error::InvalidInput(text) }
}

/// The ledger's entry for `file`, but for its fragment.
pub(super) fn entry_of(file: &LiveFile, stamp: Arc<Stamp>) -> Result<LedgerEntry> {
    Ok(LedgerEntry {
        deletes_digest: file.deletes.digest(),
        partition_digest: file.partition_digest()?,
        ..LedgerEntry::new(file.location.uri().into(), stamp)
    })
}

async fn fragment(transaction: &Transaction, columns: &Columns, file: &LiveFile) -> Result<(NewFragment, LedgerEntry)> {
    let (reader, stamp) = file.open().await?;
    let leaves = Vec::from_iter((0..reader.fields().nodes().len()).map(|node| reader.first_leaf(node) as u32));
    let mapped = columns.map(file, &reader.parquet_fields()?, &leaves).map_err(|cause| refused(file, cause))?;
    if mapped.layout.stored.ids().len() != leaves.len() {
        return Err(Error::damaged(&file.location, "its Arrow schema does not match its columns"));
    }
    let constants = columns.constants(file, &mapped).map_err(|cause| refused(file, cause))?;

    let path = file.location.uri().to_owned();
    let entry = entry_of(file, stamp.clone())?;
    let page_maps = map_pages_if_due(transaction, &reader).await?;
    let new = NewFile { reader, path, origin: Origin::Adopted(stamp), page_maps };
    let mut new = new.with_layout(&columns.schema, mapped.layout.clone()).await?;
    columns.set_constants(&mut new.fragment, constants)?;

    let deleted = file.deleted_rows(0).await?.rows.within(0..new.fragment.rows);
    new.fragment.deletions = deletion(transaction, &new.fragment, deleted).await?.result;
    Ok((new, entry))
}

/// What deletes `rows` of `fragment`, which are live.
pub(super) async fn deletion(transaction: &Transaction, fragment: &Fragment, rows: RowRanges) -> Result<Deletion> {
    if transaction.is_rehearsal || rows.is_empty() {
        return Ok(Deletion::in_memory(fragment, rows));
    }
    let files = transaction.files();
    files.prepare_deletion(fragment, rows, || transaction.new_file(Folder::Deletions).0).await
}

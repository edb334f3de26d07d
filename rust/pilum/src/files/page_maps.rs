//! Page maps for adopted files that have no sound offset index. Without those, a lookup would read whole column chunks.

use std::collections::HashMap;

use futures::{StreamExt, TryStreamExt};
use pilum_core::store::Counters;
use pilum_core::{Result, pool};
use pilum_parquet::Reader;
use pilum_table::{DataFile, Draft, Folder, Fragment, Origin, StoredFile, Summary};

use crate::fragment::open_file;
use crate::transaction::Transaction;

/// On an object store, most of the time is waiting.
const FILES_AT_ONCE: usize = 8;

/// As [`map_pages`], for a file that is being adopted. On an object store, mapping reads all of the file, so that waits
/// for a first index.
pub(crate) async fn map_pages_if_due(transaction: &Transaction, reader: &Reader) -> Result<Option<StoredFile>> {
    let is_indexed = transaction.base.as_ref().is_some_and(|base| !base.indices.is_empty());
    let is_due = !transaction.is_rehearsal && (is_indexed || !reader.file().is_remote());
    if is_due { map_pages(transaction, reader).await } else { Ok(None) }
}

/// Stores the page maps of a file, unless it has a sound offset index for every column.
async fn map_pages(transaction: &Transaction, reader: &Reader) -> Result<Option<StoredFile>> {
    let Some(maps) = reader.map_pages(&Counters::default()).await? else { return Ok(None) };
    let size = maps.len() as u64;
    let (path, location) = transaction.new_file(Folder::Pages);
    location.put(maps).await?;
    Ok(Some(StoredFile { path, size }))
}

/// The maps that adoption left out for files on object stores, by the path and the state of their file. They come with
/// the first index, and are kept across the tries of its commit.
#[derive(Default)]
pub(crate) struct RemotePageMaps(HashMap<(String, Origin), Option<StoredFile>>);

impl RemotePageMaps {
    /// Gives the files of `draft` the maps that they lack.
    pub async fn add_to(&mut self, draft: &mut Draft, transaction: &Transaction) -> Result<()> {
        let files = draft.files.clone();
        let key = |file: &DataFile| (file.path.clone(), file.origin.clone());
        let lacks = |file: &DataFile| {
            matches!(file.origin, Origin::Adopted(_)) && files.is_remote(file) && file.page_maps.is_none()
        };
        let has_adopted = |list: &Summary| list.totals.adopted_rows > 0;
        let fragments = draft.fragments.find(&files, has_adopted, |fragment| fragment.files.iter().any(lacks)).await?;
        let lacking = fragments.iter().flat_map(|fragment| &fragment.files).filter(|file| lacks(file));
        let unmapped = Vec::from_iter(lacking.filter(|file| !self.0.contains_key(&key(file))).cloned());

        let total = Some(unmapped.len() as u64);
        let map = |stored: DataFile| {
            let files = &files;
            async move {
                let reader = open_file(files, &stored, &Counters::default()).await?;
                Ok((key(&stored), map_pages(transaction, &reader).await?))
            }
        };
        let mapped = futures::stream::iter(unmapped).map(map).buffered(FILES_AT_ONCE.max(pool::threads()));
        let mapped = transaction.settings.reporter.track("mapping files", total, mapped, |_| 1);
        self.0.extend(mapped.try_collect::<Vec<_>>().await?);

        let maps_of = |file: &DataFile| self.0.get(&key(file)).filter(|_| lacks(file)).cloned().flatten();
        let add = |fragment: &Fragment| {
            fragment.files.iter().find_map(maps_of)?;
            let mut fragment = fragment.clone();
            for file in &mut fragment.files {
                file.page_maps = maps_of(file).or(file.page_maps.take());
            }
            Some(fragment)
        };
        draft.edit_fragments(has_adopted, add).await
    }
}

//! The trees that are in the order of a key: the files that were adopted, and the work that was committed.

use std::sync::Arc;

use pilum_core::Result;
use pilum_core::store::Stamp;

use crate::tree::Item;
use crate::{DatasetFiles, Entry, FragmentId, Tree};

/// An entry in the ledger of adopted files, which outlives the file's fragment.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LedgerEntry {
    /// The file's absolute path or URL.
    pub path: String,
    /// As it was when it was adopted.
    pub stamp: Arc<Stamp>,
    /// The fragment that it became, unless it had no live rows.
    pub fragment: Option<FragmentId>,
    /// Identifies it under another name or stamp. Format 1 did not record that, and a table's files need none.
    pub fingerprint: Option<Fingerprint>,
    /// For a table's file: the digest of the deletes that the table had for it, or 0 if it had none.
    pub deletes_digest: u64,
    /// For a table's file: the digest of the partition values that the table gave it.
    pub partition_digest: u64,
    /// If it was named itself, rather than found in a folder or by a glob: what all the files of its list share.
    pub list_id: Option<u64>,
    /// Whether the last sync found it.
    pub presence: Presence,
}

/// Digests of a file's bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Fingerprint {
    /// The digest of its footer.
    pub footer: u64,
    /// The digest of all of it, if it is small.
    pub content: Option<u64>,
}

/// Whether an adopted file is in its source. An entry outlives its file only if the file's return would undo something.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    /// It is.
    Present,
    /// It left after all its rows had been copied or deleted.
    Gone,
    /// It left, and its edited rows were dropped. This is the last version that had them.
    GoneWithEdits(u64),
}

impl LedgerEntry {
    /// The entry of a file which is present, and of which no more is known.
    pub fn new(path: String, stamp: Arc<Stamp>) -> Self {
        Self {
            path,
            stamp,
            fragment: None,
            fingerprint: None,
            deletes_digest: 0,
            partition_digest: 0,
            list_id: None,
            presence: Presence::Present,
        }
    }
}

/// Shows that some work has been committed, so that it is not committed again.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Receipt {
    pub key: String,
    pub number: u64,
}

/// The least and the greatest key of a list.
#[derive(Debug)]
pub struct KeySpan {
    pub first: String,
    pub last: String,
}

/// An item of a ledger.
pub trait Keyed: Item<Summary = KeySpan> {
    fn key(&self) -> &str;
}

impl KeySpan {
    fn of<T: Keyed>(entries: &[Entry<T>]) -> Self {
        Self { first: keys(&entries[0]).0.into(), last: keys(&entries[entries.len() - 1]).1.into() }
    }

    /// Whether any of `sorted` lies within it.
    fn holds_any(&self, sorted: &[&str]) -> bool {
        sorted.get(sorted.partition_point(|key| *key < &self.first[..])).is_some_and(|key| *key <= &self.last[..])
    }
}

fn keys<T: Keyed>(entry: &Entry<T>) -> (&str, &str) {
    match entry {
        Entry::Item(item) => (item.key(), item.key()),
        Entry::List(list) => (&list.summary.first, &list.summary.last),
    }
}

fn sorted<'a>(keys: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let mut keys = Vec::from_iter(keys);
    keys.sort_unstable();
    keys
}

impl<T: Keyed> Tree<T> {
    /// The items that have any of `keys`.
    pub(crate) async fn get(&self, files: &DatasetFiles, keys: Vec<&str>) -> Result<Vec<Arc<T>>> {
        let keys = sorted(keys);
        self.find(files, |span| span.holds_any(&keys), |item| keys.binary_search(&item.key()).is_ok()).await
    }

    /// Adds `items`, whose keys are not here.
    pub(crate) async fn insert(&mut self, files: &DatasetFiles, items: Vec<Arc<T>>) -> Result<()> {
        let new_keys = sorted(items.iter().map(|item| item.key()));
        *self = self.flattened(&self.load(files, |span| span.holds_any(&new_keys)).await?);
        self.0.extend(items.into_iter().map(Entry::Item));
        self.0.sort_by(|a, b| keys(a).0.cmp(keys(b).0));
        Ok(())
    }

    /// Removes the items that have any of `keys`.
    pub(crate) async fn remove(&mut self, files: &DatasetFiles, keys: Vec<&str>) -> Result<()> {
        let keys = sorted(keys);
        let loaded = self.load(files, |span| span.holds_any(&keys)).await?;
        self.edit(&loaded, &mut |item| keys.binary_search(&item.key()).is_ok().then(Vec::new));
        Ok(())
    }

    /// Removes the items with keys from `start` up to, but without, `end`.
    pub(crate) async fn remove_between(&mut self, files: &DatasetFiles, start: &str, end: &str) -> Result<()> {
        let loaded = self.load(files, |span| &span.first[..] < end && start <= &span.last[..]).await?;
        self.edit(&loaded, &mut |item| (start..end).contains(&item.key()).then(Vec::new));
        Ok(())
    }
}

impl Keyed for LedgerEntry {
    fn key(&self) -> &str {
        &self.path
    }
}

impl Keyed for Receipt {
    fn key(&self) -> &str {
        &self.key
    }
}

impl Item for LedgerEntry {
    type Summary = KeySpan;

    fn summarise(entries: &[Entry<Self>]) -> KeySpan {
        KeySpan::of(entries)
    }

    fn weight(&self) -> usize {
        size_of::<Self>() + self.path.len() + size_of::<Stamp>() + self.stamp.etag.len()
    }
}

impl Item for Receipt {
    type Summary = KeySpan;

    fn summarise(entries: &[Entry<Self>]) -> KeySpan {
        KeySpan::of(entries)
    }

    fn weight(&self) -> usize {
        size_of::<Self>() + self.key.len()
    }
}

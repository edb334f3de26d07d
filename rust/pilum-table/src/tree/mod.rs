//! A sequence of items, most of which lie in stored lists that versions share.
//!
//! An entry is an item, or a reference to a list of further entries with a summary of its items. So a search reads only
//! the lists whose summaries allow what it seeks. An edit puts the entries of each list that it changes in place of the
//! reference, and the commit [packs](pack) them into new lists.

mod pack;

use std::collections::{HashMap, HashSet};
use std::fmt::Debug;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use pilum_core::cache::{self, Cached};
use pilum_core::store::{Counters, FileKind};
use pilum_core::{Error, Result};

pub(crate) use self::pack::Packer;
use crate::manifest::{self, Stored, StoredSummary};
use crate::{DatasetFiles, StoredFile};

const LISTS_AT_ONCE: usize = 32;

/// What a [`Tree`] holds.
pub trait Item: Stored + Debug + Send + Sync + 'static {
    /// What a reference tells of the items of its list.
    type Summary: StoredSummary + Debug + Send + Sync;

    /// The summary of `entries`, of which there is at least one.
    fn summarise(entries: &[Entry<Self>]) -> Self::Summary;

    /// About how many bytes it takes in memory.
    fn weight(&self) -> usize;
}

/// An item, or a list that stands for many.
#[derive(Debug)]
pub enum Entry<T: Item> {
    /// One item.
    Item(Arc<T>),
    /// The items of a stored list.
    List(Arc<List<T>>),
}

/// A reference to a stored list.
#[derive(Debug)]
pub struct List<T: Item> {
    pub(crate) file: StoredFile,
    /// 1 if it has only items.
    pub(crate) height: u32,
    /// How many entries it has.
    pub(crate) len: usize,
    /// What holds for all its items.
    pub summary: T::Summary,
}

/// A sequence of entries.
#[derive(Debug)]
pub struct Tree<T: Item>(pub(crate) Vec<Entry<T>>);

/// Some of the lists below a tree, by their paths.
pub(crate) struct Loaded<T: Item>(HashMap<String, Arc<Tree<T>>>);

impl<T: Item> Entry<T> {
    /// The item, if it is one.
    pub fn item(&self) -> Option<&Arc<T>> {
        if let Self::Item(item) = self { Some(item) } else { None }
    }

    /// The list, if it is one.
    pub fn list(&self) -> Option<&Arc<List<T>>> {
        if let Self::List(list) = self { Some(list) } else { None }
    }

    fn height(&self) -> u32 {
        self.list().map_or(0, |list| list.height)
    }
}

impl<T: Item> List<T> {
    /// Whether it refers to further lists.
    pub fn is_branch(&self) -> bool {
        self.height > 1
    }

    /// Its entries, from the cache if they are there.
    pub async fn read(&self, files: &DatasetFiles, counters: &Counters) -> Result<Arc<Tree<T>>> {
        let file = files.stored_file(&self.file, FileKind::Data);
        let load = || async {
            let tree = manifest::decode_list(&files.read_block(&self.file, counters).await?, &file)?;
            // Heights must decrease, so that no list can lead back to itself.
            if tree.0.iter().any(|entry| entry.height() >= self.height) {
                return Err(Error::damaged(&file, "it refers to a list that is not below it"));
            }
            Ok(tree)
        };
        cache::get_or_load(file.id(), [0, 0], load).await
    }

    /// The entries of each of `lists`, in order.
    pub async fn read_all(lists: &[Arc<Self>], files: &DatasetFiles, counters: &Counters) -> Result<Vec<Arc<Tree<T>>>> {
        let reads = Vec::from_iter(lists.iter().map(|list| list.read(files, counters)));
        futures::stream::iter(reads).buffered(LISTS_AT_ONCE).try_collect().await
    }
}

impl<T: Item> Tree<T> {
    /// The entries, in order.
    pub fn entries(&self) -> &[Entry<T>] {
        &self.0
    }

    /// The items that are in no list. In a draft, all that are new or changed are among them.
    pub fn unlisted(&self) -> impl Iterator<Item = &Arc<T>> {
        self.0.iter().filter_map(Entry::item)
    }

    /// The lists that it refers to itself.
    pub fn lists(&self) -> impl Iterator<Item = &Arc<List<T>>> {
        self.0.iter().filter_map(Entry::list)
    }

    /// Reads the lists whose summaries are `wanted`, and those below them that are.
    pub(crate) async fn load(&self, files: &DatasetFiles, wanted: impl Fn(&T::Summary) -> bool) -> Result<Loaded<T>> {
        let wanted_in = |tree: &Self| Vec::from_iter(tree.lists().filter(|list| wanted(&list.summary)).cloned());
        let mut loaded = HashMap::new();
        let mut level = wanted_in(self);
        while !level.is_empty() {
            let trees = List::read_all(&level, files, &Counters::default()).await?;
            let below = trees.iter().flat_map(|tree| wanted_in(tree)).collect();
            loaded.extend(level.iter().map(|list| list.file.path.clone()).zip(trees));
            level = below;
        }
        Ok(Loaded(loaded))
    }

    /// The entries in order, with those of each loaded list in its place.
    pub(crate) fn flattened(&self, loaded: &Loaded<T>) -> Self {
        let mut flat = Vec::new();
        for entry in &self.0 {
            match loaded.of(entry) {
                Some(tree) => flat.append(&mut tree.flattened(loaded).0),
                None => flat.push(entry.clone()),
            }
        }
        Self(flat)
    }

    /// The items, in order, that pass `keep`. They are sought only in the lists whose summaries are `wanted`.
    pub async fn find(
        &self,
        files: &DatasetFiles,
        wanted: impl Fn(&T::Summary) -> bool,
        keep: impl Fn(&T) -> bool,
    ) -> Result<Vec<Arc<T>>> {
        let flat = self.flattened(&self.load(files, wanted).await?);
        Ok(flat.unlisted().filter(|item| keep(item)).cloned().collect())
    }

    /// Every item, in order.
    pub async fn all(&self, files: &DatasetFiles) -> Result<Vec<Arc<T>>> {
        self.find(files, |_| true, |_| true).await
    }

    /// The last `count` entries, in order, with those of each list that is `wanted` in its place.
    pub async fn tail(
        &self,
        files: &DatasetFiles,
        count: usize,
        wanted: impl Fn(&T::Summary) -> bool,
    ) -> Result<Vec<Entry<T>>> {
        let mut rest = self.0[self.0.len().saturating_sub(count)..].to_vec();
        let mut tail = Vec::new();
        while tail.len() < count
            && let Some(entry) = rest.pop()
        {
            match entry.list().filter(|list| wanted(&list.summary)) {
                Some(list) => rest.extend_from_slice(&list.read(files, &Counters::default()).await?.0),
                None => tail.push(entry),
            }
        }
        tail.reverse();
        Ok(tail)
    }

    /// Puts what `edit` returns, if anything, in the place of each item that is unlisted or in a loaded list.
    ///
    /// A list in which nothing changes stays as it is stored. Returns whether anything changed.
    pub(crate) fn edit(&mut self, loaded: &Loaded<T>, edit: &mut impl FnMut(&Arc<T>) -> Option<Vec<Arc<T>>>) -> bool {
        let mut has_changed = false;
        for entry in std::mem::take(&mut self.0) {
            let replacement = match (&entry, loaded.of(&entry)) {
                (Entry::Item(item), _) => edit(item).map(|items| items.into_iter().map(Entry::Item).collect()),
                (_, Some(tree)) => {
                    let mut tree = tree.clone();
                    tree.edit(loaded, edit).then_some(tree.0)
                }
                (_, None) => None,
            };
            has_changed |= replacement.is_some();
            match replacement {
                Some(entries) => self.0.extend(entries),
                None => self.0.push(entry),
            }
        }
        has_changed
    }

    /// The items of each tree that are not in a list which the other has too. Those shared lists are not read.
    pub(crate) async fn unshared(mut both: [Self; 2], files: &DatasetFiles) -> Result<[Vec<Arc<T>>; 2]> {
        loop {
            let paths =
                both.each_ref().map(|tree| HashSet::<_>::from_iter(tree.lists().map(|list| list.file.path.clone())));
            for (tree, others) in both.iter_mut().zip(paths.iter().rev()) {
                tree.0.retain(|entry| entry.list().is_none_or(|list| !others.contains(&list.file.path)));
            }
            let Some(height) = both.iter().flat_map(Self::lists).map(|list| list.height).max() else {
                return Ok(both.map(|tree| tree.unlisted().cloned().collect()));
            };
            // A lower list may yet turn up within a higher one of the other tree.
            for tree in &mut both {
                let highest = Vec::from_iter(tree.lists().filter(|list| list.height == height).cloned());
                let trees = List::read_all(&highest, files, &Counters::default()).await?;
                *tree = tree.flattened(&Loaded(highest.iter().map(|list| list.file.path.clone()).zip(trees).collect()));
            }
        }
    }
}

impl<T: Item> Loaded<T> {
    fn of(&self, entry: &Entry<T>) -> Option<&Tree<T>> {
        self.0.get(&entry.list()?.file.path).map(Arc::as_ref)
    }
}

impl<T: Item> Cached for Tree<T> {
    fn weight(&self) -> usize {
        /// A summary has bounds, as a fragment has.
        const REFERENCE_BYTES: usize = 2 << 10;
        self.0.iter().map(|entry| entry.item().map_or(REFERENCE_BYTES, |item| item.weight())).sum()
    }
}

impl<T: Item> Clone for Entry<T> {
    fn clone(&self) -> Self {
        match self {
            Self::Item(item) => Self::Item(item.clone()),
            Self::List(list) => Self::List(list.clone()),
        }
    }
}

impl<T: Item> Clone for Tree<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Item> Default for Tree<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Item> FromIterator<Arc<T>> for Tree<T> {
    fn from_iter<I: IntoIterator<Item = Arc<T>>>(items: I) -> Self {
        Self(items.into_iter().map(Entry::Item).collect())
    }
}

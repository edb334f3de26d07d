//! Finds the files that versions need. A list that several of them share is read once.

use std::collections::HashSet;

use pilum_core::Result;
use pilum_core::store::Counters;

use crate::changes::ChangeRecord;
use crate::tree::Item;
use crate::{DatasetFiles, List, Snapshot, StoredFile, Tree};

/// So many lists are held at once.
const LISTS_AT_ONCE: usize = 32;

/// The files inside a dataset that some of its versions need.
#[derive(Default)]
pub(crate) struct Reach {
    paths: HashSet<String>,
    /// Those among them that are lists or change records.
    lists: Vec<StoredFile>,
}

impl Reach {
    /// A search that skips the lists of `other`, since the files that those lead to are already known.
    pub fn beyond(other: &Self) -> Self {
        Self { paths: other.lists.iter().map(|list| list.path.clone()).collect(), lists: Vec::new() }
    }

    pub fn contains(&self, path: &str) -> bool {
        self.paths.contains(path)
    }

    /// Adds the files of `snapshot`, but for its manifest.
    pub async fn add(&mut self, snapshot: &Snapshot) -> Result<()> {
        let files = &snapshot.files;
        self.walk(&snapshot.fragments, files, |fragment| fragment.own_files().map(String::from).collect()).await?;
        self.walk(&snapshot.ledger, files, |_| Vec::new()).await?;
        self.walk(&snapshot.receipts, files, |_| Vec::new()).await?;
        for index in &snapshot.indices {
            self.paths.extend(index.own_files().map(String::from));
            self.walk(&index.stored_segments, files, |_| Vec::new()).await?;
        }
        if let ChangeRecord::Stored(file) = &snapshot.changes {
            self.add_list(file);
        }
        Ok(())
    }

    async fn walk<T: Item>(
        &mut self,
        tree: &Tree<T>,
        files: &DatasetFiles,
        paths_of: fn(&T) -> Vec<String>,
    ) -> Result<()> {
        let mut unread = Vec::new();
        let mut visit = |tree: &Tree<T>, unread: &mut Vec<_>| {
            self.paths.extend(tree.unlisted().flat_map(|item| paths_of(item)));
            unread.extend(tree.lists().filter(|list| self.add_list(&list.file)).cloned());
        };
        visit(tree, &mut unread);
        while !unread.is_empty() {
            let lists = unread.split_off(unread.len().saturating_sub(LISTS_AT_ONCE));
            for tree in List::read_all(&lists, files, &Counters::default()).await? {
                visit(&tree, &mut unread);
            }
        }
        Ok(())
    }

    /// Returns whether it is new.
    fn add_list(&mut self, file: &StoredFile) -> bool {
        let is_new = self.paths.insert(file.path.clone());
        if is_new {
            self.lists.push(file.clone());
        }
        is_new
    }
}

impl Snapshot {
    /// Reads each of its lists from the store, whatever is cached, and checks its checksum.
    pub async fn check_lists(&self) -> Result<()> {
        let mut reach = Reach::default();
        reach.add(self).await?;
        for list in &reach.lists {
            self.files.check_block(list).await?;
        }
        Ok(())
    }
}

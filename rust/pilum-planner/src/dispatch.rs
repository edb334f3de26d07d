//! Which indexes could serve a leaf, in two phases.
//!
//! *Reference* collects every index on the leaf's column, blind to the operator. *Capability* then asks each whether it
//! serves this predicate. So an index that cannot serve never hides one that can.

use std::collections::HashMap;

use pilum_index::{Capability, IndexKind};

use crate::{JsonPath, Leaf};

/// What the planner knows of one index.
pub struct IndexEntry {
    /// Its name.
    pub name: String,
    /// Its kind.
    pub kind: &'static dyn IndexKind,
    /// The column that it is on.
    pub column: usize,
    /// The path in that column, if it indexes JSON.
    pub path: Option<JsonPath>,
    /// The rows of each of its segments.
    pub segment_rows: Vec<u64>,
    /// The rows of the dataset that no segment covers.
    pub uncovered_rows: u64,
}

/// The indexes of one version of a dataset. It is shared by all its queries, and never changed.
pub struct IndexTable {
    entries: Vec<IndexEntry>,
    by_column: HashMap<usize, Vec<usize>>,
}

impl IndexTable {
    /// An index is known by its position in `entries`.
    pub fn new(entries: Vec<IndexEntry>) -> Self {
        let mut by_column: HashMap<_, Vec<_>> = HashMap::new();
        entries.iter().enumerate().for_each(|(index, entry)| by_column.entry(entry.column).or_default().push(index));
        // The order in which they were created must never matter.
        by_column.values_mut().for_each(|indexes| indexes.sort_by_key(|&index| &entries[index].name));
        Self { entries, by_column }
    }

    /// The reference phase: every index on the column of `leaf`, and on its path if it has one.
    pub(crate) fn covering(&self, leaf: &Leaf) -> impl Iterator<Item = usize> {
        self.on_column(leaf.column).filter(move |&index| self.entries[index].path.as_ref() == leaf.path())
    }

    /// The indexes on `column`, by name.
    pub fn on_column(&self, column: usize) -> impl Iterator<Item = usize> {
        self.by_column.get(&column).into_iter().flatten().copied()
    }
}

impl std::ops::Index<usize> for IndexTable {
    type Output = IndexEntry;

    fn index(&self, index: usize) -> &IndexEntry {
        &self.entries[index]
    }
}

impl IndexEntry {
    /// The capability phase: how this index would serve `leaf`, if it can.
    pub(crate) fn parse(&self, leaf: &Leaf) -> Option<Capability> {
        let nothing = Capability { estimate_ns: 0.0, ..self.kind.parse(&leaf.predicate, 0)? };
        self.segment_rows.iter().try_fold(nothing, |all, &rows| {
            let one = self.kind.parse(&leaf.predicate, rows)?;
            Some(Capability { estimate_ns: all.estimate_ns + one.estimate_ns, ..one })
        })
    }
}

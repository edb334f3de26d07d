//! Which indexes could serve a leaf, in two phases.
//!
//! *Reference* collects every index on the leaf's column, blind to the operator. *Capability* then asks each whether it
//! serves this predicate. So an index that cannot serve never hides one that can. A [composite](crate::composite) index
//! is asked about the leaf's whole conjunction.

use std::collections::HashMap;

use pilum_core::Predicate;
use pilum_core::value::{Bounds, Verdict};
use pilum_index::{Capability, FilterSearch, IndexKind};

use crate::filter::Source;
use crate::{JsonPath, KeyColumns, Leaf};

/// What the planner knows of one index.
pub struct IndexEntry {
    /// Its name.
    pub name: String,
    /// Its kind.
    pub kind: &'static dyn IndexKind,
    /// How it finds the rows that pass a predicate, if it does.
    pub filters: Option<&'static dyn FilterSearch>,
    /// The column that it is on, or the first of those.
    pub column: usize,
    /// If its keys are row keys, their columns.
    pub key: Option<KeyColumns>,
    /// The columns whose values it stores, in their order there.
    pub stored: Vec<usize>,
    /// The path in that column, if it indexes JSON.
    pub path: Option<JsonPath>,
    /// Its segments.
    pub segments: Vec<SegmentEntry>,
    /// The rows of the dataset that no segment covers.
    pub uncovered_rows: u64,
}

/// What the planner knows of one segment.
pub struct SegmentEntry {
    /// How many rows it has.
    pub rows: u64,
    /// Those of its keys.
    pub bounds: Bounds,
}

impl SegmentEntry {
    /// Whether its bounds show that no key passes `predicate`, so that it need not be opened.
    pub fn excludes(&self, predicate: &Predicate) -> bool {
        predicate.keys().is_some_and(|keys| keys.judge(&self.bounds) == Verdict::None)
    }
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
        for (index, entry) in entries.iter().enumerate() {
            let columns = entry.key.as_ref().map_or_else(|| vec![entry.column], KeyColumns::columns);
            columns.into_iter().for_each(|column| by_column.entry(column).or_default().push(index));
        }
        // The order in which they were created must never matter.
        by_column.values_mut().for_each(|indexes| indexes.sort_by_key(|&index| &entries[index].name));
        Self { entries, by_column }
    }

    /// The reference phase: every index on the column of `leaf`, and on its path if it has one.
    pub(crate) fn covering(&self, leaf: &Leaf) -> impl Iterator<Item = usize> {
        // A row is served through the leaves on its columns.
        let is_row = matches!(leaf.source, Source::Row { .. });
        self.on_column(leaf.column).filter(move |&index| !is_row && self.entries[index].path.as_ref() == leaf.path())
    }

    pub(crate) fn has_composite(&self) -> bool {
        self.entries.iter().any(|entry| entry.key.is_some())
    }

    /// The indexes that have `column` in their key, by name.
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
    /// The capability phase: how this index would serve a predicate on its keys, if it can.
    pub(crate) fn parse(&self, predicate: &Predicate) -> Option<Capability> {
        let filters = self.filters?;
        let nothing = Capability { estimate_ns: 0.0, ..filters.parse(predicate, 0)? };
        self.segments.iter().filter(|segment| !segment.excludes(predicate)).try_fold(nothing, |all, segment| {
            let one = filters.parse(predicate, segment.rows)?;
            Some(Capability { estimate_ns: all.estimate_ns + one.estimate_ns, ..one })
        })
    }
}

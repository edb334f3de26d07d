//! The order of a result, and the indexes whose keys have the rows of a filter in that order.

use pilum_core::Predicate;
use pilum_core::value::{Direction, Key, KeyPredicate, KeyRange, KeySet, KeyType};

use crate::composite::{Prefixes, comparison_on, ranges_after};
use crate::{Filter, IndexTable};

/// A cursor looks at each of its runs at every step, so it has no more than this many.
const MOST_RUNS: usize = 512;

/// One of the scalar columns that a result is sorted by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SortColumn {
    /// The column.
    pub column: usize,
    /// Which way it sorts.
    pub direction: Direction,
}

impl SortColumn {
    /// The keys that come before `key`.
    pub fn before(self, key: &Key) -> KeySet {
        let range = match self.direction.descending {
            true => KeyRange { start: key.successor(), end: None },
            false => KeyRange { start: Key::default(), end: Some(key.clone()) },
        };
        KeySet::from_iter([range])
    }

    /// The keys that come no later than `key`.
    pub fn up_to(self, key: &Key) -> KeySet {
        let range = match self.direction.descending {
            true => KeyRange { start: key.clone(), end: None },
            false => KeyRange { start: Key::default(), end: Some(key.successor()) },
        };
        KeySet::from_iter([range])
    }
}

impl Filter {
    /// The values that `column` can have in the rows that pass, as far as a comparison of it tells.
    pub fn values_of(&self, column: usize) -> KeyPredicate {
        let compared = comparison_on(&self.required_leaves(), column).map(|(_, predicate)| predicate.clone());
        compared.unwrap_or_else(|| KeyPredicate { keys: KeySet::all(), null: true })
    }

    /// Whether `column` has the same key in all the rows that pass.
    pub fn fixes(&self, column: usize) -> bool {
        comparison_on(&self.required_leaves(), column).is_some_and(|(_, KeyPredicate { keys, null })| {
            keys.ranges().len() + usize::from(*null) == 1 && keys.is_points()
        })
    }
}

/// How an index has the values of one column in order: in one *run* for each segment, and for each row of values that the
/// filter allows in the columns before it.
pub struct OrderedRuns {
    /// The index's position in the table.
    pub index: usize,
    /// Whether the filter asks nothing else of a row, so that every live entry of a run passes.
    pub settles_filter: bool,
    /// If its keys are row keys: how those start in each run of a segment, and the type of the column's own.
    prefixes: Option<(Vec<Vec<u8>>, KeyType)>,
}

impl IndexTable {
    /// The runs that have `column` in order, in the index that serves the most of `filter`.
    pub fn ordered_runs(&self, filter: &Filter, column: usize, ignored: &[String]) -> Option<OrderedRuns> {
        let leaves = filter.required_leaves();
        let own_leaves = usize::from(comparison_on(&leaves, column).is_some());
        let candidate = |index: usize| {
            let entry = &self[index];
            let (prefixes, served) = match &entry.key {
                None => (None, 0),
                Some(key) => {
                    let position = key.position(column)?;
                    let Prefixes { keys, columns, leaves } = Prefixes::of(&key.0[..position], &leaves);
                    if columns < position || keys.len() * entry.segments.len() > MOST_RUNS {
                        return None;
                    }
                    (Some((keys, key.0[position].1)), leaves.len())
                }
            };
            let settles_filter = served + own_leaves == filter.conjuncts().len();
            Some((served, OrderedRuns { index, settles_filter, prefixes }))
        };

        let is_usable = |&index: &usize| {
            let entry = &self[index];
            entry.kind.sorted().is_some() && entry.path.is_none() && !ignored.contains(&entry.name)
        };
        let candidates = self.on_column(column).filter(is_usable).filter_map(candidate);
        let rank =
            |(served, runs): &(usize, OrderedRuns)| (std::cmp::Reverse(*served), self[runs.index].uncovered_rows);
        candidates.min_by_key(rank).map(|(_, runs)| runs)
    }
}

impl OrderedRuns {
    /// For each run of a segment, what the index's keys pass where the column has one of `keys`.
    pub fn predicates(&self, keys: &KeySet) -> Vec<Predicate> {
        let own = KeyPredicate { keys: keys.clone(), null: false };
        let Some((prefixes, key_type)) = &self.prefixes else { return vec![Predicate::Keys(own)] };
        let in_run =
            |prefix: &Vec<u8>| KeyPredicate { keys: ranges_after(prefix, *key_type, &own).collect(), null: false };
        prefixes.iter().map(in_run).map(Predicate::Keys).collect()
    }

    /// The column's key within a key of the index from the run at this position, as far as that has it.
    pub fn key_in(&self, run: usize, stored: Key) -> Option<Key> {
        let Some((prefixes, key_type)) = &self.prefixes else { return Some(stored) };
        key_type.take_part(&mut stored.get(prefixes[run].len()..)?)
    }
}

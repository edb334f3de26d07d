//! What is known of many fragments without reading their list.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{AddAssign, Range};

use pilum_core::RowRanges;
use pilum_core::value::{Bounds, Trust};

use crate::tree::Item;
use crate::{DataFile, Entry, FieldId, Fragment, FragmentId, IndexId};

/// A summary describes a set of numbers by at most this many ranges.
const MOST_SPANS: usize = 8;

/// What holds for all the fragments of a list.
#[derive(Debug)]
pub struct Summary {
    /// The sums over them.
    pub totals: Totals,
    /// Ranges that hold all their ids.
    pub(crate) id_spans: Vec<Range<u64>>,
    /// For the fields of which every one has bounds.
    pub(crate) bounds: BTreeMap<FieldId, Bounds>,
    /// The geometry columns whose covering box may prune all their rows.
    pub(crate) covered_geometries: BTreeSet<FieldId>,
    /// For each index, what it covers of them, and ranges that hold those rows as it numbers them.
    pub(crate) indexed: BTreeMap<IndexId, (Coverage, Vec<Range<u64>>)>,
}

/// Sums over some fragments.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Totals {
    /// How many they are.
    pub fragments: u64,
    /// Their rows, deleted ones included.
    pub rows: u64,
    /// Their rows that are not deleted.
    pub live_rows: u64,
    /// The live rows of those that have an adopted file.
    pub adopted_rows: u64,
    /// The row groups of the files that state theirs.
    pub row_groups: u64,
    /// The files that do not.
    pub uncounted_files: u64,
    /// The files whose statistics are [unchecked](Trust::Unchecked).
    pub unchecked_files: u64,
    /// The files whose statistics are not [exact](Trust::Exact).
    pub inexact_files: u64,
    /// The fragments that are [mostly deleted](Fragment::is_mostly_deleted).
    pub mostly_deleted: u64,
}

/// How much of some fragments an index covers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Coverage {
    /// Rows, deleted ones included.
    pub rows: u64,
    /// Rows that are not deleted.
    pub live_rows: u64,
}

/// A set of fragment ids.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct FragmentIds(pub(crate) RowRanges);

impl FragmentIds {
    /// Whether it has `id`.
    pub fn contains(&self, id: FragmentId) -> bool {
        self.0.contains(id.into())
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a list with this summary may have any of them.
    pub fn may_be_in(&self, summary: &Summary) -> bool {
        summary.id_spans.iter().any(|span| self.0.touches(span.clone()))
    }

    /// The ids, in increasing order.
    pub fn iter(&self) -> impl Iterator<Item = FragmentId> {
        self.0.iter().flatten().map(|id| id as FragmentId)
    }

    pub(crate) fn add(&mut self, others: &Self) {
        self.0 = &self.0 | &others.0;
    }
}

impl FromIterator<FragmentId> for FragmentIds {
    fn from_iter<I: IntoIterator<Item = FragmentId>>(ids: I) -> Self {
        Self(ids.into_iter().map(|id| u64::from(id)..u64::from(id) + 1).collect())
    }
}

impl Summary {
    /// How much of its fragments an index covers.
    pub fn coverage(&self, index: IndexId) -> Coverage {
        self.indexed.get(&index).map(|(coverage, _)| *coverage).unwrap_or_default()
    }

    /// Ranges that hold all the rows that an index covers of its fragments, as the index numbers them.
    pub fn index_spans(&self, index: IndexId) -> &[Range<u64>] {
        self.indexed.get(&index).map_or(&[], |(_, spans)| spans)
    }
}

impl Entry<Fragment> {
    /// The sums over its fragments.
    pub fn totals(&self) -> Totals {
        match self {
            Self::Item(fragment) => Totals::of(fragment),
            Self::List(list) => list.summary.totals,
        }
    }

    /// How many of its rows are not deleted.
    pub fn live_rows(&self) -> u64 {
        match self {
            Self::Item(fragment) => fragment.live_rows(),
            Self::List(list) => list.summary.totals.live_rows,
        }
    }

    /// The bounds of a field, if any are known.
    pub fn bounds(&self, field: FieldId) -> Option<&Bounds> {
        self.all_bounds().get(&field)
    }

    fn all_bounds(&self) -> &BTreeMap<FieldId, Bounds> {
        match self {
            Self::Item(fragment) => &fragment.bounds,
            Self::List(list) => &list.summary.bounds,
        }
    }

    /// Whether the bounds of a field, if it is an integer, a decimal or a time, are values that occur.
    pub fn has_exact_bounds(&self, field: FieldId) -> bool {
        let is_exact = |file: &DataFile| file.trust == Trust::Exact || file.layout.locate(field).is_none();
        match self {
            Self::Item(fragment) => fragment.files.iter().all(is_exact),
            Self::List(list) => list.summary.totals.inexact_files == 0,
        }
    }

    /// Whether the covering box of a geometry column may prune all its rows.
    pub fn is_covered(&self, geometry: FieldId) -> bool {
        match self {
            Self::Item(fragment) => fragment.coverings.get(&geometry).is_some_and(RowRanges::is_empty),
            Self::List(list) => list.summary.covered_geometries.contains(&geometry),
        }
    }

    /// How much of it an index covers.
    pub fn coverage(&self, index: IndexId) -> Coverage {
        match self {
            Self::Item(fragment) if fragment.rows_in(index).is_some() => {
                Coverage { rows: fragment.rows, live_rows: fragment.live_rows() }
            }
            Self::Item(_) => Coverage::default(),
            Self::List(list) => list.summary.coverage(index),
        }
    }
}

impl Item for Fragment {
    type Summary = Summary;

    fn summarise(entries: &[Entry<Self>]) -> Summary {
        let mut totals = Totals::default();
        let mut id_spans = Vec::new();
        let mut geometries = BTreeSet::new();
        let mut index_spans = BTreeMap::<IndexId, Vec<_>>::new();
        for entry in entries {
            totals += entry.totals();
            match entry {
                Entry::Item(fragment) => {
                    id_spans.push(u64::from(fragment.id)..u64::from(fragment.id) + 1);
                    geometries.extend(fragment.coverings.keys());
                    for &(index, first_row) in &fragment.placements {
                        index_spans.entry(index).or_default().push(first_row..first_row + fragment.rows);
                    }
                }
                Entry::List(list) => {
                    id_spans.extend_from_slice(&list.summary.id_spans);
                    geometries.extend(&list.summary.covered_geometries);
                    for (&index, (_, spans)) in &list.summary.indexed {
                        index_spans.entry(index).or_default().extend_from_slice(spans);
                    }
                }
            }
        }

        let merged = |&field: &FieldId| {
            let bounds = entries.iter().try_fold(Bounds::EMPTY, |all, entry| Some(all.merge(entry.bounds(field)?)));
            Some((field, bounds?))
        };
        let covered =
            |(index, spans)| (index, (entries.iter().map(|entry| entry.coverage(index)).sum(), few_spans(spans)));
        geometries.retain(|&geometry| entries.iter().all(|entry| entry.is_covered(geometry)));
        Summary {
            totals,
            id_spans: few_spans(id_spans),
            bounds: entries[0].all_bounds().keys().filter_map(merged).collect(),
            covered_geometries: geometries,
            indexed: index_spans.into_iter().map(covered).collect(),
        }
    }

    fn weight(&self) -> usize {
        let files: usize =
            self.files.iter().map(|file| size_of_val(file) + file.path.len() + 96 + 24 * file.null_counts.len()).sum();
        let bounds = self.bounds.len().next_multiple_of(11) * (size_of::<Bounds>() + 32);
        size_of::<Self>() + files + bounds + 1024 * self.constants.len() + self.deletions.recent.heap_bytes()
    }
}

/// At most [`MOST_SPANS`] ranges that hold all of `spans`. Only the widest gaps between those are kept.
fn few_spans(spans: Vec<Range<u64>>) -> Vec<Range<u64>> {
    let runs = Vec::from_iter(RowRanges::from_iter(spans).iter());
    let mut cuts = Vec::from_iter(1..runs.len());
    cuts.sort_by_key(|&cut| std::cmp::Reverse(runs[cut].start - runs[cut - 1].end));
    cuts.truncate(MOST_SPANS - 1);
    cuts.extend([0, runs.len()]);
    cuts.sort_unstable();
    cuts.dedup();
    cuts.windows(2).map(|cut| runs[cut[0]].start..runs[cut[1] - 1].end).collect()
}

impl Totals {
    fn of(fragment: &Fragment) -> Self {
        let files = |counts: fn(&DataFile) -> bool| fragment.files.iter().filter(|file| counts(file)).count() as u64;
        Self {
            fragments: 1,
            rows: fragment.rows,
            live_rows: fragment.live_rows(),
            adopted_rows: if fragment.is_written() { 0 } else { fragment.live_rows() },
            row_groups: fragment.files.iter().filter_map(|file| file.row_groups).map(u64::from).sum(),
            uncounted_files: files(|file| file.row_groups.is_none()),
            unchecked_files: files(|file| file.trust == Trust::Unchecked),
            inexact_files: files(|file| file.trust != Trust::Exact),
            mostly_deleted: fragment.is_mostly_deleted().into(),
        }
    }
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.fragments += other.fragments;
        self.rows += other.rows;
        self.live_rows += other.live_rows;
        self.adopted_rows += other.adopted_rows;
        self.row_groups += other.row_groups;
        self.uncounted_files += other.uncounted_files;
        self.unchecked_files += other.unchecked_files;
        self.inexact_files += other.inexact_files;
        self.mostly_deleted += other.mostly_deleted;
    }
}

impl std::iter::Sum for Coverage {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |all, one| Self {
            rows: all.rows + one.rows,
            live_rows: all.live_rows + one.live_rows,
        })
    }
}

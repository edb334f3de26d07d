//! The indexes that could serve each leaf, and where each stands.

use pilum_core::FieldTree;
use pilum_index::Capability;

use super::{AccessPath, ChoiceOptions, IndexUse, Probe};
use crate::cost::ReadCost;
use crate::{Filter, IndexEntry, IndexTable, Leaf, Lookup, composite};

/// Where an index stands for a leaf.
#[derive(Debug, Clone, Copy)]
pub(super) enum Status {
    Off,
    Ignored,
    Incapable,
    /// The leaf's column is not its first.
    NotFirst,
    /// The leaf is in an `OR` with a side that no index serves.
    Unneeded,
    /// Not estimated; it costs at least this.
    AtLeast(f64, Capability),
    Estimated {
        rows: u64,
        cost: f64,
        search_ns: f64,
        /// As [`AccessPath::spared_ns`].
        spared_ns: f64,
        /// Whether the query would take values from it.
        reads_stored: bool,
    },
}

/// One index for one leaf.
pub(super) struct Candidate {
    pub index: usize,
    pub lookup: Lookup,
    pub status: Status,
}

/// All the indexes for one leaf.
pub(super) struct Candidates<'a> {
    pub leaf: &'a Leaf,
    /// Whether no row passes the filter without passing it.
    pub required: bool,
    pub read: ReadCost,
    pub indexes: Vec<Candidate>,
    /// The other leaves of its conjunction that a composite index could settle.
    pub neighbours: Vec<usize>,
}

impl Candidate {
    fn new(
        index: usize,
        entry: &IndexEntry,
        conjunction: &[&Leaf],
        of: &Candidates<'_>,
        options: ChoiceOptions<'_>,
    ) -> Self {
        let leaf = of.leaf;
        let own = Lookup { predicate: leaf.predicate.clone(), leaves: vec![leaf.number] };
        let lookup = match &entry.key {
            _ if options.index_use == IndexUse::Never => return Self { index, lookup: own, status: Status::Off },
            _ if options.ignored.contains(&entry.name) => return Self { index, lookup: own, status: Status::Ignored },
            None => own,
            Some(_) if entry.column != leaf.column => return Self { index, lookup: own, status: Status::NotFirst },
            Some(key) if let Some(lookup) = leaf.compared_keys().and_then(|_| composite::lookup(key, conjunction)) => {
                lookup
            }
            Some(_) => return Self { index, lookup: own, status: Status::Incapable },
        };
        let status = entry.parse(&lookup.predicate).map_or(Status::Incapable, |capability| {
            let recheck = if capability.exact { 0 } else { capability.granule.min(options.rows) };
            Status::AtLeast(capability.estimate_ns + of.read.scan(recheck), capability)
        });
        Self { index, lookup, status }
    }

    fn least_cost(&self) -> Option<f64> {
        if let Status::AtLeast(cost, _) = self.status { Some(cost) } else { None }
    }
}

impl<'a> Candidates<'a> {
    /// Those of each leaf of `filter`, by its number.
    pub fn of_all(table: &IndexTable, fields: &FieldTree, filter: &'a Filter, options: ChoiceOptions<'_>) -> Vec<Self> {
        let mut all = Vec::new();
        for (position, conjunction) in filter.conjunctions().into_iter().enumerate() {
            let first = all.len();
            for &leaf in &conjunction {
                let read = ReadCost::of(leaf, fields, options.storage);
                let mut candidates =
                    Self { leaf, required: position == 0, read, indexes: Vec::new(), neighbours: Vec::new() };
                let candidate = |index| Candidate::new(index, &table[index], &conjunction, &candidates, options);
                candidates.indexes = table.covering(leaf).map(candidate).collect();
                all.push(candidates);
            }

            if table.has_composite() {
                let settled = settled_by_composites(table, &all[first..]);
                for candidates in &mut all[first..] {
                    candidates.neighbours =
                        settled.iter().copied().filter(|&other| other != candidates.leaf.number).collect();
                }
            }
        }
        all.sort_by_key(|candidates| candidates.leaf.number);
        all
    }

    /// The candidate that a probe of this leaf names.
    pub fn of_index(&self, index: usize) -> &Candidate {
        self.indexes.iter().find(|candidate| candidate.index == index).expect("a probe is made of a candidate")
    }

    pub fn set_status(&mut self, index: usize, status: Status) {
        self.indexes.iter_mut().filter(|candidate| candidate.index == index).for_each(|found| found.status = status);
    }

    /// The index that may cost least, and what it costs at least.
    pub fn cheapest_unestimated(&self) -> Option<(usize, f64)> {
        self.cheapest_unestimated_among(|_| true)
    }

    pub fn cheapest_unestimated_among(&self, wanted: impl Fn(usize) -> bool) -> Option<(usize, f64)> {
        let among = self.indexes.iter().filter(|candidate| wanted(candidate.index));
        among
            .filter_map(|candidate| Some((candidate.index, candidate.least_cost()?)))
            .min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// The cheapest of the indexes that have been estimated.
    pub fn best(&self) -> Option<AccessPath> {
        let path = |candidate: &Candidate| {
            let Status::Estimated { rows, cost, search_ns, spared_ns, .. } = candidate.status else { return None };
            let probes = vec![Probe { leaf: self.leaf.number, index: candidate.index }];
            Some(AccessPath { probes, rows, cost, search_ns, reads: vec![self.read], spared_ns })
        };
        self.indexes.iter().filter_map(path).min_by(|a, b| a.cost.total_cmp(&b.cost))
    }
}

/// The composite indexes that can serve any of `leaves`.
fn capable_composites<'a>(
    table: &'a IndexTable,
    leaves: impl IntoIterator<Item = &'a Candidates<'a>>,
) -> impl Iterator<Item = &'a Candidate> {
    let all = leaves.into_iter().flat_map(|candidates| &candidates.indexes);
    all.filter(|candidate| table[candidate.index].key.is_some() && candidate.least_cost().is_some())
}

/// The numbers of the leaves that those could settle.
fn settled_by_composites(table: &IndexTable, leaves: &[Candidates<'_>]) -> Vec<usize> {
    let mut settled =
        Vec::from_iter(capable_composites(table, leaves).flat_map(|candidate| candidate.lookup.leaves.clone()));
    settled.sort_unstable();
    settled.dedup();
    settled
}

/// Those of the `returned` columns, and of the ones that are left to check, which a capable index stores.
pub(super) fn storable(
    table: &IndexTable,
    filter: &Filter,
    leaves: &[Candidates<'_>],
    returned: &[usize],
) -> Vec<usize> {
    let mut columns = Vec::new();
    for Candidate { index, lookup, .. } in capable_composites(table, leaves.iter().filter(|each| each.required)) {
        let is_settled = |part: &&Filter| matches!(part, Filter::Leaf(leaf) if lookup.leaves.contains(&leaf.number));
        let checked = filter.conjuncts().iter().filter(|part| !is_settled(part)).flat_map(Filter::columns);
        columns.extend(returned.iter().copied().chain(checked).filter(|column| table[*index].stored.contains(column)));
    }
    columns.sort_unstable();
    columns.dedup();
    columns
}

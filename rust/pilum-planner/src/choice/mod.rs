//! Chooses, by cost, between the indexes that can serve a filter's leaves and a scan.
//!
//! The caller does the I/O: it answers each [`Probe`] with an estimate, counts the rows that statistics leave if
//! [`Choice::scan_rows_wanted`] asks, and then calls [`Choice::decide`].

mod candidates;
mod explain;

use pilum_core::FieldTree;
use pilum_index::Estimate;

use self::candidates::{Candidate, Candidates, Status};
use crate::cost::{self, ReadCost, Storage};
use crate::{Filter, IndexTable, Lookup};

/// When a scan searches indexes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum IndexUse {
    /// When that costs less than a scan.
    #[default]
    ByCost,
    /// Never.
    Never,
    /// Whenever one can serve.
    Always,
}

/// What a query tells the choice.
#[derive(Clone, Copy)]
pub struct ChoiceOptions<'a> {
    /// When to search.
    pub index_use: IndexUse,
    /// The names of indexes to leave out.
    pub ignored: &'a [String],
    /// The columns that the query returns. A scan would have read the filter's already.
    pub returned: &'a [usize],
    /// The rows that the query ranges over.
    pub rows: u64,
    /// Where they are.
    pub storage: Storage,
    /// How many matches the query needs at most, if it stops early.
    pub limit: Option<u64>,
}

/// One index with one leaf.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Probe {
    /// The leaf's number.
    pub leaf: usize,
    /// The index's position in the table.
    pub index: usize,
}

/// A way to answer a part of the filter from indexes.
struct AccessPath {
    probes: Vec<Probe>,
    rows: u64,
    cost: f64,
    search_ns: f64,
    /// What a scan would pay to evaluate that part.
    reads: Vec<ReadCost>,
    /// What a scan would then pay for work that a composite index can spare.
    spared_ns: f64,
}

/// The choice for one query.
pub struct Choice<'a> {
    table: &'a IndexTable,
    filter: &'a Filter,
    options: ChoiceOptions<'a>,
    leaves: Vec<Candidates<'a>>,
    /// The columns that the query reads for its matches, and that an index could give it instead.
    storable: Vec<(usize, ReadCost)>,
    /// The leaves before this one need no more estimates.
    next_leaf: usize,
    /// Among the required leaves before `next_leaf`, the fewest rows to which an index narrows any one.
    fewest_rows: Option<u64>,
    chosen: Vec<Probe>,
    scan_won: bool,
}

impl<'a> Choice<'a> {
    /// Dispatches every leaf of `filter`.
    pub fn new(table: &'a IndexTable, fields: &FieldTree, filter: &'a Filter, options: ChoiceOptions<'a>) -> Self {
        let leaves = Candidates::of_all(table, fields, filter, options);
        let storable = candidates::storable(table, filter, &leaves, options.returned).into_iter();
        let storable = storable.map(|column| (column, ReadCost::of_column(column, fields, options.storage))).collect();
        let mut choice = Self {
            table,
            filter,
            options,
            leaves,
            storable,
            next_leaf: 0,
            fewest_rows: None,
            chosen: Vec::new(),
            scan_won: false,
        };
        choice.set_aside_unneeded(filter);
        choice
    }

    fn candidate(&self, probe: Probe) -> &Candidate {
        self.leaves[probe.leaf].of_index(probe.index)
    }

    /// What to ask the index of `probe`, which this choice gave.
    pub fn lookup(&self, probe: Probe) -> &Lookup {
        &self.candidate(probe).lookup
    }

    /// The columns that the query is to take from the index of `probe`, instead of from the data files.
    pub fn stored_columns(&self, probe: Probe) -> Vec<usize> {
        match self.candidate(probe).status {
            Status::Estimated { reads_stored: true, .. } => {
                self.stored_in(probe.index).map(|(column, _)| *column).collect()
            }
            _ => Vec::new(),
        }
    }

    fn stored_in(&self, index: usize) -> impl Iterator<Item = &(usize, ReadCost)> {
        self.storable.iter().filter(move |(column, _)| self.table[index].stored.contains(column))
    }

    /// The time to read some columns of so many matches from the data files.
    fn reading<'c>(&self, columns: impl IntoIterator<Item = &'c (usize, ReadCost)>, rows: u64) -> f64 {
        columns.into_iter().map(|(_, read)| read.scattered(self.returned(rows), self.options.rows)).sum()
    }

    /// How many of so many matches the query returns.
    fn returned(&self, matches: u64) -> u64 {
        matches.min(self.options.limit.unwrap_or(u64::MAX))
    }

    /// Returns whether indexes can narrow `part`. In an `OR` that they cannot narrow, no index is worth asking.
    fn set_aside_unneeded(&mut self, part: &Filter) -> bool {
        match part {
            Filter::Leaf(leaf) => self.leaves[leaf.number].cheapest_unestimated().is_some(),
            // Every part must be visited, so this counts them and does not stop at the first.
            Filter::And(parts) => parts.iter().filter(|part| self.set_aside_unneeded(part)).count() > 0,
            Filter::Or(parts) if parts.iter().all(|part| self.set_aside_unneeded(part)) => true,
            _ => {
                for leaf in part.leaves() {
                    for candidate in &mut self.leaves[leaf.number].indexes {
                        if matches!(candidate.status, Status::AtLeast(..)) {
                            candidate.status = Status::Unneeded;
                        }
                    }
                }
                false
            }
        }
    }

    /// The probes whose estimate is an exact count for the whole filter, if that costs less than a scan.
    pub fn counting_probes(&self) -> impl Iterator<Item = Probe> {
        let of_leaf = |candidates: &'_ Candidates<'_>| {
            let counts = |candidate: &&Candidate| {
                let scan = self.scan_to_beat(candidates.read);
                candidate.lookup.leaves.len() == self.filter.conjuncts().len()
                    && matches!(candidate.status, Status::AtLeast(cost, capability) if capability.counts && cost < scan)
            };
            let leaf = candidates.leaf.number;
            Vec::from_iter(
                candidates.indexes.iter().filter(counts).map(|candidate| Probe { leaf, index: candidate.index }),
            )
        };
        self.leaves.iter().filter(|candidates| candidates.required).flat_map(of_leaf)
    }

    fn scan_to_beat(&self, read: ReadCost) -> f64 {
        if self.options.index_use == IndexUse::Always { f64::INFINITY } else { read.scan(self.options.rows) }
    }

    /// For a leaf that must hold, the cost of checking it on the rows that another such leaf's index leaves.
    fn check_to_beat(&self, candidates: &Candidates<'_>) -> f64 {
        let left = self.fewest_rows.filter(|_| candidates.required && self.options.index_use == IndexUse::ByCost);
        left.map_or(f64::INFINITY, |rows| candidates.read.scattered(rows, self.options.rows))
    }

    /// The next index to ask for an estimate. One that cannot beat the best so far, or the scan, is never asked.
    pub fn next_probe(&mut self) -> Option<Probe> {
        while let Some(candidates) = self.leaves.get(self.next_leaf) {
            // What a composite index spares is known only once it is estimated.
            let spared = self.reading(&self.storable, self.options.rows);
            if let Some((index, least)) = candidates.cheapest_unestimated_among(|index| self.table[index].key.is_some())
                && least < self.scan_to_beat(candidates.read) + spared
            {
                return Some(Probe { leaf: self.next_leaf, index });
            }

            let scan = self.scan_to_beat(candidates.read).min(self.check_to_beat(candidates));
            let to_beat = candidates.best().map_or(scan, |path| path.cost.min(scan));
            match candidates.cheapest_unestimated() {
                Some((index, least)) if least < to_beat => return Some(Probe { leaf: self.next_leaf, index }),
                _ => {
                    let pays = |path: &AccessPath| candidates.required && path.cost < scan + path.spared_ns;
                    let rows = candidates.best().filter(pays).map(|path| path.rows);
                    self.fewest_rows = self.fewest_rows.into_iter().chain(rows).min();
                    self.next_leaf += 1;
                }
            }
        }
        None
    }

    /// Takes in the estimates of each segment for `probe`.
    pub fn record(&mut self, probe: Probe, segments: &[Estimate]) {
        let Candidates { leaf, read, required, neighbours, .. } = &self.leaves[probe.leaf];
        let Candidate { status: Status::AtLeast(_, capability), lookup, .. } = self.candidate(probe) else { return };
        let found: u64 = segments.iter().map(|segment| segment.rows).sum();
        let search_ns: f64 = segments.iter().map(|segment| segment.search_ns).sum();
        let uncovered = self.table[probe.index].uncovered_rows;

        let storable = if *required { &self.storable[..] } else { &[] };
        let is_read_again = |column: &usize| {
            self.options.returned.contains(column) && storable.iter().all(|(other, _)| other != column)
        };
        let read_again = match capability.exact {
            false => read.scattered(found.div_ceil(capability.granule), self.options.rows).max(read.scan(found)),
            true if leaf.columns().iter().all(is_read_again) => read.scattered(self.returned(found), self.options.rows),
            true => 0.0,
        };

        // A composite index can save checking the neighbouring leaves and reading the stored columns. To compare
        // indexes fairly, each is charged for all that work, less the part that it does save.
        let check = |number: &usize| self.leaves[*number].read.scattered(found, self.options.rows);
        let spared_ns = self.reading(storable, found) + neighbours.iter().map(check).sum::<f64>();
        let settled_ns: f64 = neighbours.iter().filter(|number| lookup.leaves.contains(number)).map(check).sum();
        let stored_gain = self.reading(self.stored_in(probe.index), found) - found as f64 * cost::STORED_ROW_NS;
        let reads_stored = *required && stored_gain > 0.0;
        let rest = spared_ns - settled_ns - if reads_stored { stored_gain } else { 0.0 };

        let cost = capability.estimate_ns + search_ns + read_again + read.scan(uncovered) + rest;
        let status = Status::Estimated { rows: found + uncovered, cost, search_ns, spared_ns, reads_stored };
        self.leaves[probe.leaf].set_status(probe.index, status);
    }

    /// The best way to narrow `part` by indexes.
    fn best_path(&self, part: &Filter) -> Option<AccessPath> {
        let absorb = |path: &mut AccessPath, other: AccessPath| {
            path.probes.extend(other.probes);
            path.search_ns += other.search_ns;
        };
        match part {
            Filter::Leaf(leaf) => self.leaves[leaf.number].best(),
            Filter::Or(parts) => {
                let paths: Vec<_> = parts.iter().map(|part| self.best_path(part)).collect::<Option<_>>()?;
                paths.into_iter().reduce(|mut all, mut one| {
                    all.rows += one.rows;
                    all.cost += one.cost;
                    all.spared_ns += one.spared_ns;
                    all.reads.append(&mut one.reads);
                    absorb(&mut all, one);
                    all
                })
            }
            Filter::And(parts) => {
                let mut paths: Vec<_> = parts.iter().filter_map(|part| self.best_path(part)).collect();
                paths.sort_by(|a, b| a.cost.total_cmp(&b.cost));
                // A further index pays if searching it costs less than checking its part on the rows that are left.
                paths.into_iter().reduce(|mut all, one| {
                    let check: f64 = one.reads.iter().map(|read| read.scattered(all.rows, self.options.rows)).sum();
                    let pays = self.options.index_use == IndexUse::Always
                        || one.search_ns < check && one.rows < self.options.rows / 2;
                    if pays && !one.probes.iter().all(|probe| self.serving(&all.probes, probe.leaf).is_some()) {
                        all.rows = all.rows.min(one.rows);
                        absorb(&mut all, one);
                    }
                    all
                })
            }
            Filter::Constant(_) | Filter::Residual(_) => None,
        }
    }

    /// The one of `probes` that settles a leaf.
    fn serving(&self, probes: &[Probe], leaf: usize) -> Option<Probe> {
        probes.iter().copied().find(|&probe| self.lookup(probe).leaves.contains(&leaf))
    }

    /// At most how many rows pass, as far as the indexes that were asked can tell.
    pub fn estimated_rows(&self) -> Option<u64> {
        self.best_path(self.filter).map(|path| path.rows.min(self.options.rows))
    }

    /// Whether the choice depends on how many rows statistics leave for a scan to check. If so, this is the count at
    /// which the caller can stop counting, because the indexes then win.
    pub fn scan_rows_wanted(&self) -> Option<u64> {
        let path = self.best_path(self.filter).filter(|_| self.options.index_use == IndexUse::ByCost)?;
        let full_scan = path.scan(self.options.rows);
        let index_cost = path.cost - path.spared_ns;
        // At best, statistics leave a scan one page.
        let best_scan = cost::sweep(self.options.rows) + path.scan(1);

        let is_undecided = best_scan < index_cost && index_cost < full_scan;
        is_undecided.then(|| (1.1 * index_cost / full_scan * self.options.rows as f64) as u64)
    }

    /// Decides, given the rows that a scan would check if [`Self::scan_rows_wanted`] asked. Returns what to search.
    pub fn decide(&mut self, scan_rows: Option<u64>) -> &[Probe] {
        if let Some(path) = self.best_path(self.filter) {
            // A scan stops once it has enough matches, and a search never does.
            let share = self.options.limit.map_or(1.0, |limit| limit as f64 / path.rows.max(1) as f64);
            let stops_at = ((share * self.options.rows as f64) as u64).max(cost::LEAST_SCANNED);
            let scanned = scan_rows.unwrap_or(self.options.rows).min(stops_at);
            self.scan_won =
                self.options.index_use == IndexUse::ByCost && path.scan(scanned) + path.spared_ns <= path.cost;
            self.chosen = if self.scan_won { Vec::new() } else { path.probes };
        }
        &self.chosen
    }
}

impl AccessPath {
    fn scan(&self, rows: u64) -> f64 {
        self.reads.iter().map(|read| read.scan(rows)).sum()
    }
}

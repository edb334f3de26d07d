//! Chooses, by cost, between the indexes that can serve a filter's leaves and a scan.
//!
//! The caller does the I/O: it answers each [`Probe`] with an estimate, counts the rows that statistics leave if
//! [`Choice::scan_rows_wanted`] asks, and then calls [`Choice::decide`].

use std::collections::HashSet;
use std::fmt::Write;

use pilum_core::FieldTree;
use pilum_index::{Capability, Estimate};

use crate::cost::{self, ReadCost};
use crate::{Filter, IndexTable, Leaf};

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
    /// The share of them that is in adopted files.
    pub adopted: f64,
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

/// Where an index stands for a leaf.
#[derive(Debug, Clone, Copy)]
enum Standing {
    Off,
    Ignored,
    Incapable,
    /// The leaf is in an `OR` with a side that no index serves.
    Unneeded,
    /// Not estimated; it costs at least this.
    AtLeast(f64, Capability),
    Estimated {
        rows: u64,
        cost: f64,
        search_ns: f64,
    },
}

struct Candidates<'a> {
    leaf: &'a Leaf,
    /// Whether no row passes the filter without passing it.
    required: bool,
    read: ReadCost,
    standings: Vec<(usize, Standing)>,
}

/// A way to answer a part of the filter from indexes.
struct Way {
    probes: Vec<Probe>,
    rows: u64,
    cost: f64,
    search_ns: f64,
    /// What a scan would pay to evaluate that part.
    reads: Vec<ReadCost>,
}

/// The choice for one query.
pub struct Choice<'a> {
    table: &'a IndexTable,
    filter: &'a Filter,
    options: ChoiceOptions<'a>,
    leaves: Vec<Candidates<'a>>,
    /// The leaves before this one need no more estimates.
    settled: usize,
    /// The fewest rows that an index leaves for any of those that is required.
    fewest_rows: Option<u64>,
    chosen: Vec<Probe>,
    scan_won: bool,
}

impl<'a> Choice<'a> {
    /// Dispatches every leaf of `filter`.
    pub fn new(table: &'a IndexTable, fields: &FieldTree, filter: &'a Filter, options: ChoiceOptions<'a>) -> Self {
        let number = |part: &Filter| if let Filter::Leaf(leaf) = part { Some(leaf.number) } else { None };
        let required: HashSet<_> = filter.conjuncts().iter().filter_map(number).collect();
        let candidates = |leaf: &'a Leaf| {
            let read = ReadCost::of(leaf, fields, options.adopted);
            let standing = |index: usize| match table[index].parse(leaf) {
                _ if options.index_use == IndexUse::Never => Standing::Off,
                _ if options.ignored.contains(&table[index].name) => Standing::Ignored,
                None => Standing::Incapable,
                Some(capability) => {
                    let recheck = if capability.exact { 0 } else { capability.granule.min(options.rows) };
                    Standing::AtLeast(capability.estimate_ns + read.scan(recheck), capability)
                }
            };
            Candidates {
                leaf,
                read,
                required: required.contains(&leaf.number),
                standings: table.covering(leaf).map(|index| (index, standing(index))).collect(),
            }
        };
        let leaves = filter.leaves().into_iter().map(candidates).collect();
        let mut choice =
            Self { table, filter, options, leaves, settled: 0, fewest_rows: None, chosen: Vec::new(), scan_won: false };
        choice.set_aside_unneeded(filter);
        choice
    }

    /// Returns whether indexes can narrow `part`. In an `OR` that they cannot narrow, no index is worth asking.
    fn set_aside_unneeded(&mut self, part: &Filter) -> bool {
        match part {
            Filter::Leaf(leaf) => self.leaves[leaf.number].cheapest_unestimated().is_some(),
            Filter::And(parts) => parts.iter().filter(|part| self.set_aside_unneeded(part)).count() > 0,
            Filter::Or(parts) if parts.iter().all(|part| self.set_aside_unneeded(part)) => true,
            _ => {
                for leaf in part.leaves() {
                    let standings = self.leaves[leaf.number].standings.iter_mut().map(|(_, standing)| standing);
                    standings
                        .filter(|standing| matches!(standing, Standing::AtLeast(..)))
                        .for_each(|standing| *standing = Standing::Unneeded);
                }
                false
            }
        }
    }

    /// The indexes whose estimate for `leaf` is an exact count, if that costs less than a scan.
    pub fn exact_indexes(self, leaf: &Leaf) -> impl Iterator<Item = usize> + use<> {
        let Candidates { read, standings, .. } = &self.leaves[leaf.number];
        let scan = self.scan_to_beat(*read);
        let exact = move |(_, standing): &(usize, Standing)| matches!(standing, Standing::AtLeast(cost, capability) if capability.counts && *cost < scan);
        standings.clone().into_iter().filter(exact).map(|(index, _)| index)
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
        while let Some(candidates) = self.leaves.get(self.settled) {
            let scan = self.scan_to_beat(candidates.read).min(self.check_to_beat(candidates));
            let to_beat = candidates.best().map_or(scan, |way| way.cost.min(scan));
            match candidates.cheapest_unestimated() {
                Some((index, least)) if least < to_beat => return Some(Probe { leaf: self.settled, index }),
                _ => {
                    let rows =
                        candidates.best().filter(|way| candidates.required && way.cost < scan).map(|way| way.rows);
                    self.fewest_rows = self.fewest_rows.into_iter().chain(rows).min();
                    self.settled += 1;
                }
            }
        }
        None
    }

    /// Takes in the estimates of each segment for `probe`.
    pub fn record(&mut self, probe: Probe, segments: &[Estimate]) {
        let Candidates { leaf, read, standings, .. } = &mut self.leaves[probe.leaf];
        let Some((_, standing)) = standings.iter_mut().find(|(index, _)| *index == probe.index) else { return };
        let Standing::AtLeast(_, capability) = *standing else { return };
        let found: u64 = segments.iter().map(|segment| segment.rows).sum();
        let search_ns: f64 = segments.iter().map(|segment| segment.search_ns).sum();
        let read_again = match capability.exact {
            false => read.scattered(found.div_ceil(capability.granule), self.options.rows).max(read.scan(found)),
            true if leaf.columns().iter().all(|column| self.options.returned.contains(column)) => {
                read.scattered(found, self.options.rows)
            }
            true => 0.0,
        };
        let uncovered = self.table[probe.index].uncovered_rows;
        let cost = capability.estimate_ns + search_ns + read_again + read.scan(uncovered);
        *standing = Standing::Estimated { rows: found + uncovered, cost, search_ns };
    }

    /// The best way to narrow `part` by indexes.
    fn way(&self, part: &Filter) -> Option<Way> {
        let absorb = |way: &mut Way, other: Way| {
            way.probes.extend(other.probes);
            way.search_ns += other.search_ns;
        };
        match part {
            Filter::Leaf(leaf) => self.leaves[leaf.number].best(),
            Filter::Or(parts) => {
                let ways: Vec<_> = parts.iter().map(|part| self.way(part)).collect::<Option<_>>()?;
                ways.into_iter().reduce(|mut all, mut one| {
                    (all.rows, all.cost) = (all.rows + one.rows, all.cost + one.cost);
                    all.reads.append(&mut one.reads);
                    absorb(&mut all, one);
                    all
                })
            }
            Filter::And(parts) => {
                let mut ways: Vec<_> = parts.iter().filter_map(|part| self.way(part)).collect();
                ways.sort_by(|a, b| a.cost.total_cmp(&b.cost));
                // A further index pays if searching it costs less than checking its part on the rows that are left.
                ways.into_iter().reduce(|mut all, one| {
                    let check: f64 = one.reads.iter().map(|read| read.scattered(all.rows, self.options.rows)).sum();
                    if self.options.index_use == IndexUse::Always
                        || one.search_ns < check && one.rows < self.options.rows / 2
                    {
                        all.rows = all.rows.min(one.rows);
                        absorb(&mut all, one);
                    }
                    all
                })
            }
            Filter::Constant(_) | Filter::Residual(_) => None,
        }
    }

    /// At most how many rows pass, as far as the indexes that were asked can tell.
    pub fn estimated_rows(&self) -> Option<u64> {
        self.way(self.filter).map(|way| way.rows.min(self.options.rows))
    }

    /// If the choice hangs on how many rows statistics leave to be checked: a count past which it no longer does.
    pub fn scan_rows_wanted(&self) -> Option<u64> {
        let way = self.way(self.filter).filter(|_| self.options.index_use == IndexUse::ByCost)?;
        let full = way.scan(self.options.rows);
        (cost::sweep(self.options.rows) < way.cost && way.cost < full)
            .then(|| (1.1 * way.cost / full * self.options.rows as f64) as u64)
    }

    /// Decides, given the rows that a scan would check if [`Self::scan_rows_wanted`] asked. Returns what to search.
    pub fn decide(&mut self, scan_rows: Option<u64>) -> &[Probe] {
        if let Some(way) = self.way(self.filter) {
            // A scan stops once it has enough matches, and a search never does.
            let share = self.options.limit.map_or(1.0, |limit| limit as f64 / way.rows.max(1) as f64);
            let stops_at = ((share * self.options.rows as f64) as u64).max(cost::LEAST_SCANNED);
            let scanned = scan_rows.unwrap_or(self.options.rows).min(stops_at);
            self.scan_won = self.options.index_use == IndexUse::ByCost && way.scan(scanned) <= way.cost;
            self.chosen = if self.scan_won { Vec::new() } else { way.probes };
        }
        &self.chosen
    }

    /// For each leaf, the indexes that cover it, the one that was chosen, and why each other was passed over.
    ///
    /// With `box_pruning`, it shows what statistics prune a box predicate by.
    pub fn explain(&self, fields: &FieldTree, box_pruning: bool) -> String {
        let mut text = String::new();
        for (number, candidates) in self.leaves.iter().enumerate() {
            let chosen = self.chosen.iter().find(|probe| probe.leaf == number).map(|probe| probe.index);
            let outcome = chosen.map_or("scan".into(), |index| format!("search {}", self.table[index].name));
            _ = writeln!(text, "  {}: {outcome}", candidates.leaf.describe(fields));
            if let Some(conditions) = candidates.leaf.describe_pruning(fields).filter(|_| box_pruning) {
                _ = writeln!(text, "    prunes by {conditions}");
            }
            let rival = match chosen {
                Some(index) => format!("{} costs less", self.table[index].name),
                None if self.scan_won || self.chosen.is_empty() => "a scan costs less".into(),
                None => "checking the rows that are left costs less".into(),
            };
            for &(index, standing) in &candidates.standings {
                let reason = match standing {
                    Standing::Off => "passed over, indexes are turned off".into(),
                    Standing::Ignored => "passed over, ignored by request".into(),
                    Standing::Incapable => "passed over, cannot serve this operator".into(),
                    Standing::Unneeded => "passed over, another side of the OR has no index".into(),
                    Standing::AtLeast(cost, _) => format!("passed over, {rival} (at least {:.0} µs)", cost / 1e3),
                    Standing::Estimated { rows, cost, .. } if chosen == Some(index) => {
                        format!("chosen ({rows} rows, {:.0} µs)", cost / 1e3)
                    }
                    Standing::Estimated { rows, cost, .. } => {
                        format!("passed over, {rival} ({rows} rows, {:.0} µs)", cost / 1e3)
                    }
                };
                _ = writeln!(text, "    {} {}: {reason}", self.table[index].kind.name(), self.table[index].name);
            }
        }
        text
    }
}

impl Way {
    fn scan(&self, rows: u64) -> f64 {
        self.reads.iter().map(|read| read.scan(rows)).sum()
    }
}

impl Candidates<'_> {
    fn cheapest_unestimated(&self) -> Option<(usize, f64)> {
        let least = |&(index, standing): &(usize, Standing)| {
            if let Standing::AtLeast(cost, _) = standing { Some((index, cost)) } else { None }
        };
        self.standings.iter().filter_map(least).min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// The cheapest of the indexes that have been estimated.
    fn best(&self) -> Option<Way> {
        let way = |&(index, standing): &(usize, Standing)| {
            let Standing::Estimated { rows, cost, search_ns } = standing else { return None };
            Some(Way {
                probes: vec![Probe { leaf: self.leaf.number, index }],
                rows,
                cost,
                search_ns,
                reads: vec![self.read],
            })
        };
        self.standings.iter().filter_map(way).min_by(|a, b| a.cost.total_cmp(&b.cost))
    }
}

//! Walks a btree's keys in either direction, and cuts them into steps that each hold about as many rows as are wanted.

use std::collections::VecDeque;

use futures::future::try_join_all;
use pilum_core::Result;
use pilum_core::value::{Key, KeyPredicate, KeyRange, KeySet};
use pilum_index::sorted::Stride;
use pilum_planner::{Filter, IndexUse, OrderedRuns, SortColumn};

use super::deciding;
use crate::scan::Plan;
use crate::scan::search::{self, search_of};

/// Each step covers at least this many times as many entries as the one before.
const GROWTH: u64 = 4;
/// To find where a step ends among several sorted runs, each run is sampled at this many keys for a step.
const MILESTONES: u64 = 16;

/// A filter for rows that come after those of all earlier steps, and before those of all later ones.
pub(super) enum Step {
    /// The rows all have the same value in the column.
    Ties(Filter),
    Range(Filter),
}

/// Where a step ends.
struct StepEnd {
    last: Key,
    /// Whether so many entries have that key that they need a step of their own.
    has_many_ties: bool,
}

pub(super) struct Cursor {
    column: SortColumn,
    runs: OrderedRuns,
    /// The values that no step has had yet.
    rest: KeyPredicate,
    ready: VecDeque<Step>,
    /// How many more rows are wanted.
    wanted: u64,
    /// How many entries the last step covered.
    entries: u64,
}

impl Cursor {
    /// Opens a cursor for the first `wanted` rows of `plan` that pass `filter`, unless sorting them all costs less.
    pub async fn open(plan: &Plan, filter: &Filter, wanted: Option<u64>) -> Result<Option<Self>> {
        let index_use = plan.skipping.index_use;
        let first = deciding(plan, filter).first().copied().filter(|_| index_use != IndexUse::Never);
        let Some((column, wanted)) = first.zip(wanted) else { return Ok(None) };
        let runs = plan.snapshot.index_table.ordered_runs(filter, column.column, &plan.skipping.ignored_indices);
        let Some(runs) = runs.filter(|_| !matches!(filter, Filter::Constant(false))) else { return Ok(None) };

        let rest = filter.values_of(column.column);
        let cursor = Self { column, runs, rest, ready: VecDeque::new(), wanted, entries: 0 };
        let pays = cursor.runs.settles_filter || index_use == IndexUse::Always || cursor.pays(plan, filter).await?;
        Ok(pays.then_some(cursor))
    }

    /// Whether it would pass over fewer entries than there are rows that pass, as far as other indexes tell.
    async fn pays(&self, plan: &Plan, filter: &Filter) -> Result<bool> {
        let decision = search::decide(&plan.part(filter.clone(), plan.output.clone())).await?;
        let Some(passing) = decision.estimated_rows else { return Ok(true) };
        let (_, entries) = self.milestones(plan, |_| (1, 0)).await?;
        Ok(self.wanted as f64 * entries as f64 / passing.max(1) as f64 <= passing as f64)
    }

    /// The position in the table of the index that it walks.
    pub fn index(&self) -> usize {
        self.runs.index
    }

    pub fn wanted(&self) -> u64 {
        self.wanted
    }

    /// Records that a step has returned this many rows.
    pub fn count(&mut self, rows: u64) {
        self.wanted = self.wanted.saturating_sub(rows);
    }

    /// The next part of `filter`; `None` once there are enough rows, or no more.
    pub async fn next(&mut self, plan: &Plan, filter: &Filter) -> Result<Option<Step>> {
        let has_keys = !self.rest.keys.ranges().is_empty();
        if self.wanted == 0 || !self.ready.is_empty() {
            return Ok(self.ready.pop_front().filter(|_| self.wanted > 0));
        }
        if self.rest.null && (self.column.direction.nulls_first || !has_keys) {
            self.rest.null = false;
            let is_null = KeyPredicate { keys: KeySet::default(), null: true };
            return Ok(Some(Step::Ties(filter.and(self.column.column, is_null))));
        }
        if !has_keys {
            return Ok(None);
        }

        Ok(Some(match self.next_end(plan).await? {
            None => Step::Range(self.take(filter, KeySet::all())),
            Some(StepEnd { last, has_many_ties: false }) => Step::Range(self.take(filter, self.column.up_to(&last))),
            Some(StepEnd { last, has_many_ties: true }) => {
                let before = Step::Range(self.take(filter, self.column.before(&last)));
                let ties = Step::Ties(self.take(filter, KeySet::from_iter([KeyRange::point(last)])));
                self.ready.push_back(ties);
                before
            }
        }))
    }

    /// Removes `keys` from the keys that are left, and returns `filter` narrowed to those that it removed.
    fn take(&mut self, filter: &Filter, keys: KeySet) -> Filter {
        let taken = KeySet::intersection([self.rest.keys.clone(), keys.clone()]);
        self.rest.keys = KeySet::intersection([self.rest.keys.clone(), keys.complement()]);
        filter.and(self.column.column, KeyPredicate { keys: taken, null: false })
    }

    /// The end of the next step, or `None` if the step is to take all the keys that are left.
    async fn next_end(&mut self, plan: &Plan) -> Result<Option<StepEnd>> {
        let totals = plan.snapshot.totals;
        let with_deleted = (self.wanted as f64 * totals.rows as f64 / totals.live_rows.max(1) as f64).ceil() as u64;
        let is_first = self.entries == 0;
        self.entries = with_deleted.max(self.entries.saturating_mul(GROWTH)).max(1);
        // Where most entries fail the rest of the filter, one scan costs less than further steps.
        let is_wasteful =
            !is_first && !self.runs.settles_filter && self.entries > plan.snapshot.storage.scan_threshold();
        if is_wasteful || self.entries > totals.rows {
            return Ok(None);
        }

        // Sample two steps' worth of keys. If the second step would end at the same key, that key has many ties.
        let entries = self.entries;
        let mut stops = 1;
        let stride = |runs: usize| {
            let apart = if runs > 1 { entries.div_ceil(MILESTONES) } else { entries };
            stops = entries.div_ceil(apart);
            (apart, 2 * stops)
        };
        let (keys, _) = self.milestones(plan, stride).await?;
        let stops = stops as usize;
        let Some(last) = keys.get(stops - 1) else { return Ok(None) };
        let has_many_ties = keys.get(2 * stops - 1) == Some(last);
        Ok(Some(StepEnd { last: last.clone(), has_many_ties }))
    }

    /// Keys from the start of what is left of every run, in order; and how many entries are left.
    ///
    /// Given the number of runs, `stride` says how many entries lie between two keys of a run, and how many to take.
    async fn milestones(&self, plan: &Plan, stride: impl FnOnce(usize) -> (u64, u64)) -> Result<(Vec<Key>, u64)> {
        let entry = &plan.snapshot.index_table[self.index()];
        let Some(kind) = entry.kind.sorted() else { return Ok(Default::default()) };
        let predicates = self.runs.predicates(&self.rest.keys);
        let all = (0..entry.segments.len()).flat_map(|segment| (0..predicates.len()).map(move |run| (segment, run)));
        let runs = Vec::from_iter(all.filter(|&(segment, run)| !entry.segments[segment].excludes(&predicates[run])));

        let (entries, stops) = stride(runs.len());
        let stride = Stride { descending: self.column.direction.descending, entries, stops };
        let ask = |&(segment, run): &(usize, usize)| {
            kind.milestones(search_of(plan, &predicates[run], self.index(), segment), stride)
        };
        let found = try_join_all(Vec::from_iter(runs.iter().map(ask))).await?;

        let mut keys = Vec::new();
        let mut entries = 0;
        for ((_, run), milestones) in runs.into_iter().zip(found) {
            keys.extend(milestones.keys.into_iter().filter_map(|stored| self.runs.key_in(run, stored)));
            entries += milestones.entries;
        }
        keys.sort_unstable();
        if stride.descending {
            keys.reverse();
        }
        Ok((keys, entries))
    }
}

//! Fetches the estimates that the planner asks for, and searches the indexes that it chooses.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, PoisonError};

use futures::FutureExt;
use futures::future::try_join_all;
use pilum_core::{Predicate, Result, RowRanges};
use pilum_index::{Estimate, FilterSearch, Matches, Search};
use pilum_planner::{Choice, ChoiceOptions, Filter, Lookup, Probe};
use pilum_table::{Entry, Fragment};

use super::Plan;
use super::select::Selector;
use super::stored::{self, StoredColumns, StoredValues};

/// What one index found for some leaves.
pub(super) struct Searched {
    /// Its position in the table.
    pub index: usize,
    /// The numbers of the leaves.
    pub leaves: Vec<usize>,
    /// For each of its segments.
    matches: Vec<Matches>,
    /// For each of its segments, the values that were taken from it, if any were.
    stored: Vec<Option<Arc<StoredValues>>>,
}

impl Searched {
    /// If the index covers `fragment`: the position of its segment, and the fragment's rows among the segment's.
    fn locate(&self, plan: &Plan, fragment: &Fragment) -> Option<(usize, Range<u64>)> {
        let index = &plan.snapshot.open_indexes[self.index].stored;
        index.locate(fragment.rows_in(index.id)?)
    }

    /// If the index covers `fragment`: what its segment found, and the fragment's rows among the segment's.
    pub fn matches_in(&self, plan: &Plan, fragment: &Fragment) -> Option<(&Matches, Range<u64>)> {
        self.locate(plan, fragment).map(|(segment, rows)| (&self.matches[segment], rows))
    }

    /// The columns that it gave for its matches in `fragment`.
    pub fn stored_in(&self, plan: &Plan, fragment: &Fragment) -> Option<StoredColumns> {
        let (segment, rows) = self.locate(plan, fragment).filter(|_| !self.stored.is_empty())?;
        Some(StoredColumns::new(self.stored[segment].clone()?, rows.start))
    }

    /// Whether `entry` may have a row that the index found, or one that it does not cover.
    pub fn may_match(&self, plan: &Plan, entry: &Entry<Fragment>) -> bool {
        let summary = match entry {
            Entry::Item(fragment) => {
                return self.matches_in(plan, fragment).is_none_or(|(matches, rows)| matches.rows().touches(rows));
            }
            Entry::List(list) => &list.summary,
        };
        let index = &plan.snapshot.open_indexes[self.index].stored;
        let has_match = |span: &Range<u64>| {
            index.segments_in(span).any(|segment| {
                let first = index.segments[segment].rows.start;
                self.matches[segment].rows().touches(span.start.saturating_sub(first)..span.end - first)
            })
        };
        summary.coverage(index.id).rows < summary.totals.rows || summary.index_spans(index.id).iter().any(has_match)
    }
}

/// The searches that a plan is to make.
#[derive(Default)]
pub(super) struct Decision {
    chosen: Vec<Chosen>,
    /// At most how many rows pass, if any index can tell.
    pub estimated_rows: Option<u64>,
}

struct Chosen {
    index: usize,
    lookup: Lookup,
    /// The columns to take from it.
    stored: Vec<usize>,
    /// For each of its segments.
    estimates: Vec<Estimate>,
}

impl Decision {
    /// Whether an index is to give all of `columns`.
    pub fn gives(&self, columns: &[usize]) -> bool {
        self.chosen.iter().any(|chosen| columns.iter().all(|column| chosen.stored.contains(column)))
    }
}

fn begin(plan: &Plan) -> Choice<'_> {
    let options = ChoiceOptions {
        index_use: plan.skipping.index_use,
        ignored: &plan.skipping.ignored_indices,
        returned: &plan.output.columns,
        rows: plan.input.rows,
        storage: plan.snapshot.storage,
        limit: plan.window.end(),
    };
    Choice::new(&plan.snapshot.index_table, plan.snapshot.schema.fields(), &plan.filter, options)
}

pub(super) fn search_of<'a>(plan: &'a Plan, predicate: &'a Predicate, index: usize, segment: usize) -> Search<'a> {
    Search { segment: &plan.snapshot.open_indexes[index].readers[segment], predicate, counters: &plan.counters }
}

fn filters_of(plan: &Plan, index: usize) -> &'static dyn FilterSearch {
    plan.snapshot.index_table[index].filters.expect("the planner asks only an index that serves its predicate")
}

/// The estimate of each segment. One whose bounds exclude the predicate is not opened.
async fn estimate(plan: &Plan, predicate: &Predicate, index: usize) -> Result<Vec<Estimate>> {
    let entry = &plan.snapshot.index_table[index];
    let filters = filters_of(plan, index);
    let asked =
        Vec::from_iter((0..entry.segments.len()).filter(|&segment| !entry.segments[segment].excludes(predicate)));
    let answers =
        Vec::from_iter(asked.iter().map(|&segment| filters.estimate(search_of(plan, predicate, index, segment))));

    let mut estimates = vec![Estimate::found(Matches::Exact(RowRanges::EMPTY)); entry.segments.len()];
    for (segment, answer) in asked.into_iter().zip(try_join_all(answers).await?) {
        estimates[segment] = answer;
    }
    Ok(estimates)
}

/// The planner's choice, with the estimates of the probes that it chose.
pub(super) async fn choose(plan: &Plan) -> Result<(Choice<'_>, Vec<(Probe, Vec<Estimate>)>)> {
    let mut choice = begin(plan);
    let mut estimates = HashMap::new();
    while let Some(probe) = choice.next_probe() {
        let segments = estimate(plan, &choice.lookup(probe).predicate, probe.index).await?;
        choice.record(probe, &segments);
        estimates.insert(probe, segments);
    }

    let may_price = plan.skipping.use_stats && plan.skipping.prices_by_stats;
    let (scan_rows, priced) = match choice.scan_rows_wanted().filter(|_| may_price) {
        Some(enough) => Selector::price(plan, enough).boxed().await.map(|(rows, priced)| (Some(rows), priced))?,
        None => (None, None),
    };

    let chosen = Vec::from_iter(choice.decide(scan_rows).iter().filter_map(|probe| estimates.remove_entry(probe)));
    if chosen.is_empty() {
        *plan.priced.lock().unwrap_or_else(PoisonError::into_inner) = priced;
    }
    Ok((choice, chosen))
}

pub(super) async fn decide(plan: &Plan) -> Result<Decision> {
    if plan.snapshot.open_indexes.is_empty() || matches!(plan.filter, Filter::Constant(_)) {
        return Ok(Decision::default());
    }
    let (choice, probes) = choose(plan).await?;
    let chosen = |(probe, estimates): (Probe, _)| Chosen {
        index: probe.index,
        lookup: choice.lookup(probe).clone(),
        stored: choice.stored_columns(probe),
        estimates,
    };
    Ok(Decision { chosen: probes.into_iter().map(chosen).collect(), estimated_rows: choice.estimated_rows() })
}

pub(super) async fn search(plan: &Plan, decision: Decision) -> Result<Vec<Searched>> {
    let mut searched = Vec::new();
    for Chosen { index, lookup: Lookup { predicate, leaves }, stored, estimates } in decision.chosen {
        let (filters, predicate) = (filters_of(plan, index), &predicate);
        let segments = estimates.into_iter().enumerate().map(|(segment, estimate)| async move {
            match estimate.matches {
                Some(matches) => Ok(matches),
                None => filters.search(search_of(plan, predicate, index, segment)).await,
            }
        });
        let matches = try_join_all(segments).await?;
        let stored = match &stored[..] {
            [] => Vec::new(),
            columns => stored::fetch(plan, index, predicate, &matches, columns).boxed().await?,
        };
        searched.push(Searched { index, leaves, matches, stored });
    }
    Ok(searched)
}

/// The rows that pass, if an exact index settles the whole filter and covers exactly the rows that are scanned.
pub(super) async fn count(plan: &Plan) -> Result<Option<u64>> {
    let is_whole = |probe: &Probe| {
        let entry = &plan.snapshot.index_table[probe.index];
        entry.uncovered_rows == 0 && entry.segments.iter().map(|segment| segment.rows).sum::<u64>() == plan.input.rows
    };
    let choice = begin(plan);
    let Some(probe) = choice.counting_probes().find(is_whole) else { return Ok(None) };
    let segments = estimate(plan, &choice.lookup(probe).predicate, probe.index).await?;
    Ok(Some(segments.iter().map(|segment| segment.rows).sum()))
}

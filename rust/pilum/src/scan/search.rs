//! Fetches the estimates that the planner asks for, and searches the indexes that it chooses.

use std::collections::HashMap;

use futures::future::try_join_all;
use pilum_core::Result;
use pilum_index::{Estimate, Matches, Search};
use pilum_planner::{Choice, ChoiceOptions, Filter, Leaf, Probe};

use super::select::Selector;
use super::{Plan, Scanner};

/// What one index found for one leaf.
pub(super) struct Searched {
    pub probe: Probe,
    /// For each of its segments.
    pub matches: Vec<Matches>,
}

/// A choice that has been decided.
pub(super) struct Decision<'a> {
    pub choice: Choice<'a>,
    chosen: Vec<(Probe, Vec<Estimate>)>,
}

fn begin<'a>(plan: &'a Plan, scanner: &'a Scanner) -> Choice<'a> {
    let options = ChoiceOptions {
        index_use: scanner.index_use,
        ignored: &scanner.ignored_indices,
        returned: &plan.output.columns,
        rows: plan.rows,
        adopted: plan.version.adopted_share,
        limit: plan.limit.map(|limit| limit.saturating_add(plan.offset)),
    };
    Choice::new(&plan.version.index_table, plan.version.snapshot.schema.fields(), &plan.filter, options)
}

fn searches<'a>(plan: &'a Plan, leaf: &'a Leaf, index: usize) -> impl Iterator<Item = Search<'a>> {
    plan.version.indexes[index].segments.iter().map(|segment| Search {
        segment,
        predicate: &leaf.predicate,
        counters: &plan.counters,
    })
}

async fn estimate(plan: &Plan, leaf: &Leaf, index: usize) -> Result<Vec<Estimate>> {
    let kind = plan.version.index_table[index].kind;
    try_join_all(searches(plan, leaf, index).map(|search| kind.estimate(search))).await
}

pub(super) async fn decide<'a>(plan: &'a Plan, scanner: &'a Scanner) -> Result<Decision<'a>> {
    let (mut choice, leaves, mut estimates) = (begin(plan, scanner), plan.filter.leaves(), HashMap::new());
    while let Some(probe) = choice.next_probe() {
        let segments = estimate(plan, leaves[probe.leaf], probe.index).await?;
        choice.record(probe, &segments);
        estimates.insert(probe, segments);
    }
    let scan_rows = match choice.scan_rows_wanted().filter(|_| plan.use_stats) {
        Some(enough) => Some(Box::pin(rows_to_check(plan, enough)).await?),
        None => None,
    };
    let chosen = choice.decide(scan_rows).iter().filter_map(|probe| estimates.remove_entry(probe)).collect();
    Ok(Decision { choice, chosen })
}

/// How many rows a scan would have to check after pruning; all of them, once the count passes `enough`.
async fn rows_to_check(plan: &Plan, enough: u64) -> Result<u64> {
    let (mut selector, mut rows) = (Selector::default(), 0);
    while let Some((_, selection)) = selector.next(plan).await? {
        rows += selection.unsure.iter().map(|unsure| unsure.row_count()).max().unwrap_or(0);
        if rows > enough {
            return Ok(plan.rows);
        }
    }
    Ok(rows)
}

pub(super) async fn search(plan: &Plan, scanner: &Scanner) -> Result<Vec<Searched>> {
    let leaves = plan.filter.leaves();
    let mut searched = Vec::new();
    for (probe, estimates) in decide(plan, scanner).await?.chosen {
        let kind = plan.version.index_table[probe.index].kind;
        let segments =
            searches(plan, leaves[probe.leaf], probe.index).zip(estimates).map(|(search, estimate)| async move {
                match estimate.matches {
                    Some(matches) => Ok(matches),
                    None => kind.search(search).await,
                }
            });
        searched.push(Searched { probe, matches: try_join_all(segments).await? });
    }
    Ok(searched)
}

/// The rows that pass, if the filter is one leaf and an exact index covers exactly the rows that are scanned.
pub(super) async fn count(plan: &Plan, scanner: &Scanner) -> Result<Option<u64>> {
    let Filter::Leaf(leaf) = &plan.filter else { return Ok(None) };
    let whole = |&index: &usize| {
        let entry = &plan.version.index_table[index];
        entry.uncovered_rows == 0 && entry.segment_rows.iter().sum::<u64>() == plan.rows
    };
    match begin(plan, scanner).exact_indexes(leaf).find(whole) {
        Some(index) => Ok(Some(estimate(plan, leaf, index).await?.iter().map(|segment| segment.rows).sum())),
        None => Ok(None),
    }
}

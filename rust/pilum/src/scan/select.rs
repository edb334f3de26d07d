//! Narrows each fragment to the rows that may pass: by its bounds, by what indexes found, and then by the statistics
//! of row groups and of pages. It goes down a level only where that can pay.

use std::collections::VecDeque;
use std::sync::{Arc, PoisonError};

use futures::FutureExt;
use futures::future::try_join_all;
use pilum_core::value::Verdict;
use pilum_core::{Predicate, Result, RowRanges};
use pilum_planner::{Known, Leaf, Selection};
use pilum_table::{Entry, Fragment};

use super::Plan;
use super::walk::{Pruning, Visit, Walk, verdict};
use crate::fragment::OpenFragment;

/// When an index leaves no more of a fragment than this, reading it costs less than judging statistics.
const NARROW_ROWS: u64 = 8192;

/// On an object store, this many fragments are opened and pruned at once.
const REMOTE_FRAGMENTS: usize = 32;

/// The pricing of a scan keeps at most this many pruned fragments for the scan itself.
const MOST_KEPT: usize = 256;

/// Goes through the fragments of a plan.
pub(super) struct Selector {
    walk: Walk,
    /// How many candidates it has found.
    found: usize,
    ready: VecDeque<(OpenFragment, Selection)>,
}

/// A fragment in which rows may pass, as far as can be told without reading.
struct Candidate {
    fragment: Arc<Fragment>,
    /// Which of its live rows to consider; all, if `None`.
    positions: Option<RowRanges>,
    /// For each leaf.
    known: Vec<Known>,
    is_indexed: bool,
    selection: Selection,
}

/// The rows of a fragment that may pass. Deleted ones may be among them.
#[derive(Clone)]
pub(crate) struct Possible {
    pub fragment: Arc<Fragment>,
    pub rows: RowRanges,
    /// Whether all the live ones do.
    pub is_exact: bool,
}

/// What the manifest and the searched indexes tell of the rows of `plan`. It opens no file of any fragment.
pub(super) async fn possible_rows(plan: &Plan) -> Result<Vec<Possible>> {
    let mut selector = Selector::new(plan);
    let leaves = plan.filter.judged_leaves();

    let mut found = Vec::new();
    while let Some(Candidate { fragment, selection, .. }) = selector.next_candidate(plan, &leaves).await? {
        found.push(Possible { fragment, is_exact: selection.is_settled(), rows: selection.rows });
    }
    Ok(found)
}

impl Selector {
    fn new(plan: &Plan) -> Self {
        Self { walk: Walk::new(plan), found: 0, ready: VecDeque::new() }
    }

    /// Resumes from the pruning that priced the plan's scan, if that was kept, and otherwise starts afresh.
    pub fn resume(plan: &Plan) -> Self {
        let priced = plan.priced.lock().unwrap_or_else(PoisonError::into_inner).take();
        priced.unwrap_or_else(|| Self::new(plan))
    }

    /// How many rows a scan would have to check after pruning; all of them, once the count passes `enough`. Also returns
    /// a selector that need not do that pruning again, unless it would hold too much.
    pub async fn price(plan: &Plan, enough: u64) -> Result<(u64, Option<Self>)> {
        let mut selector = Self::new(plan);
        let mut rows = 0;
        // This becomes `None` once there are too many fragments to keep.
        let mut pruned = Some(VecDeque::new());
        while rows <= enough
            && let Some((fragment, selection)) = selector.next(plan).await?
        {
            rows += selection.unsure.iter().map(RowRanges::row_count).max().unwrap_or(0);
            pruned = pruned.filter(|pruned| pruned.len() < MOST_KEPT);
            if let Some(pruned) = &mut pruned {
                pruned.push_back((fragment, selection));
            }
        }

        let resumed = pruned.map(|mut ready| {
            ready.append(&mut selector.ready);
            Self { ready, ..selector }
        });
        Ok((if rows > enough { plan.input.rows } else { rows }, resumed))
    }

    /// The next fragment in which any row may pass, and those rows.
    pub async fn next(&mut self, plan: &Plan) -> Result<Option<(OpenFragment, Selection)>> {
        let leaves = &plan.filter.judged_leaves();
        while self.ready.is_empty()
            && let Some(first) = self.next_candidate(plan, leaves).await?
        {
            if first.fragment.files.iter().any(|file| plan.snapshot.files.is_remote(file)) {
                self.open_together(first, plan, leaves).boxed().await?;
            } else {
                self.ready.extend(first.narrow(plan, leaves).await?);
            }
        }
        Ok(self.ready.pop_front())
    }

    async fn open_together(&mut self, first: Candidate, plan: &Plan, leaves: &[&Leaf]) -> Result<()> {
        // A query with a limit may end at any fragment.
        let most = if plan.window.limit.is_some() { self.found.min(REMOTE_FRAGMENTS) } else { REMOTE_FRAGMENTS };
        let mut opening = vec![first.narrow_and_open(plan, leaves)];
        while opening.len() < most
            && let Some(candidate) = self.next_candidate(plan, leaves).await?
        {
            opening.push(candidate.narrow_and_open(plan, leaves));
        }
        self.ready.extend(try_join_all(opening).await?.into_iter().flatten());
        Ok(())
    }

    async fn next_candidate(&mut self, plan: &Plan, leaves: &[&Leaf]) -> Result<Option<Candidate>> {
        while let Some(visit) = self.walk.next(plan).await? {
            let candidate = Candidate::new(plan, leaves, visit);
            if !candidate.selection.rows.is_empty() {
                self.found += 1;
                return Ok(Some(candidate));
            }
        }
        Ok(None)
    }
}

impl Candidate {
    /// With what the manifest's bounds and the searched indexes tell of each leaf.
    fn new(plan: &Plan, leaves: &[&Leaf], visit: Visit<Arc<Fragment>>) -> Self {
        let Visit { what: fragment, first_position, slot } = visit;
        let window = first_position..first_position + fragment.live_rows();
        let positions = plan.input.positions.as_ref().map(|positions| positions.slice(window));
        let rows = plan.input.at.as_ref().map_or_else(|| (0..fragment.rows).into(), |at| at[slot].1.clone());

        let entry = Entry::Item(fragment.clone());
        let mut known = Vec::from_iter(leaves.iter().map(|leaf| Known::judged(&rows, verdict(plan, leaf, &entry))));
        let mut is_indexed = false;
        for searched in &plan.searched {
            if let Some((matches, window)) = searched.matches_in(plan, &fragment) {
                let matched = Known::matched(matches, window);
                searched.leaves.iter().for_each(|&leaf| known[leaf].learn(&matched));
                is_indexed = true;
            }
        }
        Self { selection: plan.filter.select(&rows, &known), fragment, positions, known, is_indexed }
    }

    /// Leaves out the deleted rows, and what statistics exclude.
    async fn narrow(self, plan: &Plan, leaves: &[&Leaf]) -> Result<Option<(OpenFragment, Selection)>> {
        let Self { fragment, positions, mut known, is_indexed, mut selection } = self;
        if positions.is_some() || !fragment.deletions.is_empty() && plan.input.at.is_none() {
            let live = plan.snapshot.files.live_rows(&fragment, &plan.counters).await?;
            let rows = positions.map_or_else(|| live.clone(), |positions| live.at_positions(&positions));
            selection = plan.filter.select(&rows, &known);
        }

        let mut open = OpenFragment::new(&plan.snapshot, fragment);
        let is_narrow = is_indexed && selection.rows.row_count() <= NARROW_ROWS;
        if plan.skipping.use_stats && !selection.is_settled() && !is_narrow {
            selection = prune(plan, leaves, &mut open, selection, &mut known).boxed().await?;
        }
        Ok((!selection.rows.is_empty()).then_some((open, selection)))
    }

    async fn narrow_and_open(self, plan: &Plan, leaves: &[&Leaf]) -> Result<Option<(OpenFragment, Selection)>> {
        let Some((mut fragment, selection)) = self.narrow(plan, leaves).await? else { return Ok(None) };
        let unsure = if selection.is_settled() { Vec::new() } else { plan.filter.columns() };
        let mut columns = [&plan.output.columns[..], &unsure].concat();
        if let Some(stored) = plan.stored_columns(fragment.fragment()) {
            columns.retain(|&column| !stored.has(column));
        }
        fragment.open(&columns, &plan.counters).await?;
        Ok(Some((fragment, selection)))
    }
}

/// If statistics may judge `leaf` in `fragment`, the rows that they must not exclude.
fn exempt_rows(plan: &Plan, leaf: &Leaf, fragment: &Fragment) -> Option<RowRanges> {
    match Pruning::of(plan, leaf) {
        Pruning::Never => None,
        Pruning::Always => Some(RowRanges::EMPTY),
        Pruning::WhereCovered(geometry) => fragment.coverings.get(&geometry).cloned(),
    }
}

/// Narrows `selection` by the statistics of row groups, and then by those of the pages of the groups that are left.
async fn prune(
    plan: &Plan,
    leaves: &[&Leaf],
    fragment: &mut OpenFragment,
    mut selection: Selection,
    known: &mut [Known],
) -> Result<Selection> {
    for by_page in [false, true] {
        let unsure = selection.unsure.iter().fold(RowRanges::EMPTY, |all, unsure| &all | unsure);
        for (leaf, known) in leaves.iter().zip(&mut *known) {
            let open = known.open_among(&unsure);
            if let Some(exempt) = exempt_rows(plan, leaf, fragment.fragment()).filter(|_| !open.is_empty()) {
                fragment.open(&[leaf.column], &plan.counters).await?;
                judge(plan, leaf, fragment, by_page.then_some(&open), known).await?;
                known.possible = &known.possible | &exempt;
            }
        }
        selection = plan.filter.select(&selection.rows, known);
    }
    Ok(selection)
}

/// Adds what the file's statistics tell of `leaf` to `known`.
///
/// Without `pages_of`, it judges each row group. With it, it consults the bloom filters, and then judges each page of
/// the row groups that hold any of those rows.
async fn judge(
    plan: &Plan,
    leaf: &Leaf,
    fragment: &OpenFragment,
    pages_of: Option<&RowRanges>,
    known: &mut Known,
) -> Result<()> {
    let Some((reader, column)) = fragment.locate(leaf.column) else { return Ok(()) };
    let data_type = plan.snapshot.schema.fields()[leaf.column].plain.data_type();
    let (predicate, runs) = match (&leaf.predicate, pages_of) {
        (Predicate::Keys(keys), None) => (keys, vec![Some(reader.group_bounds(column, data_type))]),
        (Predicate::Keys(keys), Some(open)) => {
            let excluded = reader.excluded_by_bloom_filters(column, data_type, keys, open, &plan.counters).await?;
            known.learn_verdicts(excluded.into_iter().map(|rows| (rows, Verdict::None)));
            let open = known.open_among(open);
            let groups = reader.row_groups().enumerate().filter(|(_, rows)| !open.within(rows.clone()).is_empty());
            (
                keys,
                try_join_all(groups.map(|(group, _)| reader.page_bounds(group, column, data_type, &plan.counters)))
                    .await?,
            )
        }
        (Predicate::Boxes(boxes), _) => {
            known.learn_verdicts(reader.judge_geometries(column, *boxes).filter(|_| pages_of.is_none()));
            return Ok(());
        }
        (Predicate::Labels(_) | Predicate::Substrings(_) | Predicate::Tokens(_), _) => return Ok(()),
    };
    let runs = runs.iter().flatten().flat_map(|runs| runs.iter());
    known.learn_verdicts(runs.map(|(rows, bounds)| (rows.clone(), predicate.judge(bounds))));
    Ok(())
}

//! Narrows each fragment to the rows that may pass: by its bounds, by what indexes found, and then by the statistics
//! of row groups and of pages. It goes down a level only where that can pay.

use std::collections::VecDeque;

use futures::future::try_join_all;
use pilum_core::value::Verdict;
use pilum_core::{Predicate, Result, RowRanges};
use pilum_index::Matches;
use pilum_planner::{Filter, Known, Leaf, Role, Selection};
use pilum_table::Fragment;

use super::Plan;
use crate::fragment::OpenFragment;

/// When an index leaves no more of a fragment than this, reading it costs less than judging statistics.
const NARROW_ROWS: u64 = 8192;

/// On an object store, this many fragments are opened and pruned at once.
const REMOTE_FRAGMENTS: usize = 32;

/// Goes through the fragments of a plan.
#[derive(Default)]
pub(super) struct Selector {
    /// How many of them have been passed, and their live rows.
    fragments: usize,
    rows: u64,
    ready: VecDeque<(OpenFragment, Selection)>,
}

/// A fragment in which rows may pass, as far as can be told without reading.
struct Candidate {
    position: usize,
    /// Which of its live rows to consider; all, if `None`.
    positions: Option<RowRanges>,
    known: Vec<Known>,
    indexed: bool,
    selection: Selection,
}

impl Selector {
    /// The next fragment in which any row may pass, and those rows.
    pub async fn next(&mut self, plan: &Plan) -> Result<Option<(OpenFragment, Selection)>> {
        let leaves = &plan.filter.judged_leaves();
        while self.ready.is_empty()
            && let Some(first) = self.next_candidate(plan, leaves)
        {
            if !plan.version.is_remote(first.position) {
                self.ready.extend(first.narrow(plan, leaves).await?);
                continue;
            }
            // A query with a limit may end at any fragment.
            let more = if plan.limit.is_some() { self.fragments.min(REMOTE_FRAGMENTS) } else { REMOTE_FRAGMENTS } - 1;
            let others = Vec::from_iter(std::iter::from_fn(|| self.next_candidate(plan, leaves)).take(more));
            let open = [first].into_iter().chain(others).map(|candidate| candidate.narrow_and_open(plan, leaves));
            self.ready.extend(Box::pin(try_join_all(open)).await?.into_iter().flatten());
        }
        Ok(self.ready.pop_front())
    }

    fn next_candidate(&mut self, plan: &Plan, leaves: &[&Leaf]) -> Option<Candidate> {
        while let Some(&position) = plan.fragments.get(self.fragments) {
            let fragment = &plan.version.snapshot.fragments[position];
            let window = self.rows..self.rows + fragment.live_rows();
            (self.fragments, self.rows) = (self.fragments + 1, window.end);
            let positions = plan.positions.as_ref().map(|positions| positions.slice(window));
            if positions.as_ref().is_some_and(RowRanges::is_empty) || is_missed_by_index(plan, fragment) {
                continue;
            }
            let rows = plan.at.as_ref().map_or_else(|| (0..fragment.rows).into(), |at| at[&position].clone());
            let (known, indexed) = known_without_reading(plan, leaves, fragment, &rows);
            let selection = plan.filter.select(&rows, &known);
            if !selection.rows.is_empty() {
                return Some(Candidate { position, positions, known, indexed, selection });
            }
        }
        None
    }
}

/// A shortcut for a lookup, whose time would otherwise grow with the fragments that it has nothing to do with.
fn is_missed_by_index(plan: &Plan, fragment: &Fragment) -> bool {
    let (Filter::Leaf(_), [searched]) = (&plan.filter, &plan.searched[..]) else { return false };
    plan.version.indexes[searched.probe.index].coverage.get(&fragment.id).is_some_and(|&(segment, start)| {
        let (Matches::Exact(rows) | Matches::AtMost(rows)) = &searched.matches[segment];
        rows.span().end <= start || start + fragment.rows <= rows.span().start
    })
}

impl Candidate {
    /// Leaves out the deleted rows, and what statistics exclude.
    async fn narrow(self, plan: &Plan, leaves: &[&Leaf]) -> Result<Option<(OpenFragment, Selection)>> {
        let (Self { position, positions, mut known, indexed, mut selection }, version) = (self, &plan.version);
        let fragment = &version.snapshot.fragments[position];
        if positions.is_some() || fragment.deletions.is_some() && !plan.with_deleted_rows && plan.at.is_none() {
            let live = version.table.live_rows(version.snapshot.uuid, fragment, &plan.counters).await?;
            selection = plan
                .filter
                .select(&positions.map_or_else(|| live.clone(), |positions| live.at_positions(&positions)), &known);
        }
        let mut open = OpenFragment::new(version, position);
        if plan.use_stats && !selection.is_settled() && !(indexed && selection.rows.row_count() <= NARROW_ROWS) {
            selection = Box::pin(prune(plan, leaves, &mut open, selection, &mut known)).await?;
        }
        Ok((!selection.rows.is_empty()).then_some((open, selection)))
    }

    async fn narrow_and_open(self, plan: &Plan, leaves: &[&Leaf]) -> Result<Option<(OpenFragment, Selection)>> {
        let Some((mut fragment, selection)) = self.narrow(plan, leaves).await? else { return Ok(None) };
        let unsure = if selection.is_settled() { Vec::new() } else { plan.filter.columns() };
        fragment.open(&[&plan.output.columns[..], &unsure].concat(), &plan.counters).await?;
        Ok(Some((fragment, selection)))
    }
}

/// If statistics may judge `leaf` in `fragment`, the rows that they must not exclude.
fn exempt_rows<'a>(plan: &Plan, leaf: &Leaf, fragment: &'a Fragment) -> Option<&'a RowRanges> {
    static NONE: RowRanges = RowRanges::EMPTY;
    match (leaf.role, &leaf.predicate) {
        (Role::Own, Predicate::Keys(_)) => (plan.use_stats && leaf.path().is_none()).then_some(&NONE),
        (_, Predicate::Labels(_) | Predicate::Substrings(_)) => None,
        _ if !plan.use_spatial_stats => None,
        (Role::Covering(geometry), _) => fragment.coverings.get(&plan.version.snapshot.schema.ids()[geometry]),
        (Role::Inequality, _) => Some(&NONE),
        // A box column is judged by its inequalities, never by the statistics of a geometry.
        (Role::Own, Predicate::Boxes(_)) => leaf.is_on_geometry().then_some(&NONE),
    }
}

/// What the manifest's bounds and the searched indexes tell of each leaf, and whether any index covers the fragment.
fn known_without_reading(plan: &Plan, leaves: &[&Leaf], fragment: &Fragment, rows: &RowRanges) -> (Vec<Known>, bool) {
    let verdict = |leaf: &Leaf| {
        let bounds = fragment.bounds.get(&plan.version.snapshot.schema.ids()[leaf.column])?;
        exempt_rows(plan, leaf, fragment).filter(|exempt| exempt.is_empty())?;
        Some(leaf.predicate.keys()?.judge(bounds))
    };
    let mut known: Vec<_> =
        leaves.iter().map(|leaf| Known::judged(rows, verdict(leaf).unwrap_or(Verdict::Some))).collect();
    let mut indexed = false;
    for searched in &plan.searched {
        if let Some(&(segment, start)) = plan.version.indexes[searched.probe.index].coverage.get(&fragment.id) {
            known[searched.probe.leaf].learn(&Known::matched(&searched.matches[segment], start..start + fragment.rows));
            indexed = true;
        }
    }
    (known, indexed)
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
            if let Some(exempt) = exempt_rows(plan, leaf, fragment.fragment()).filter(|_| !open.is_empty()).cloned() {
                fragment.open(&[leaf.column], &plan.counters).await?;
                judge(plan, leaf, fragment, by_page.then_some(&open), known).await?;
                known.possible = &known.possible | &exempt;
            }
        }
        selection = plan.filter.select(&selection.rows, known);
    }
    Ok(selection)
}

/// Adds the verdicts on `leaf` of each row group, or else of the bloom filter and of each page in the groups that hold any of `pages_of`.
async fn judge(
    plan: &Plan,
    leaf: &Leaf,
    fragment: &OpenFragment,
    pages_of: Option<&RowRanges>,
    known: &mut Known,
) -> Result<()> {
    let Some((reader, column)) = fragment.locate(leaf.column) else { return Ok(()) };
    let data_type = plan.version.snapshot.schema.fields()[leaf.column].plain.data_type();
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
        (Predicate::Labels(_) | Predicate::Substrings(_), _) => return Ok(()),
    };
    let runs = runs.iter().flatten().flat_map(|runs| runs.iter());
    known.learn_verdicts(runs.map(|(rows, bounds)| (rows.clone(), predicate.judge(bounds))));
    Ok(())
}

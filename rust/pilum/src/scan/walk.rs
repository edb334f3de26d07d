//! Goes down the lists of fragments in dataset order, and only into those in which a row may pass.

use std::collections::VecDeque;
use std::sync::Arc;

use pilum_core::value::Verdict;
use pilum_core::{Predicate, Result};
use pilum_planner::{Leaf, Role};
use pilum_table::{Entry, FieldId, Fragment, List};

use super::Plan;

/// On an object store, this many lists are read at once.
const REMOTE_LISTS: usize = 16;

/// What is to be visited, and where it is.
pub(super) struct Visit<T> {
    pub what: T,
    /// The position of its first live row among those of the plan's fragments.
    pub first_position: u64,
    /// Its place among the entries that hold it.
    pub slot: usize,
}

pub(super) struct Walk {
    pending: VecDeque<Visit<Entry<Fragment>>>,
}

impl Walk {
    pub fn new(plan: &Plan) -> Self {
        Self { pending: wanted(plan, plan.entries(), 0).collect() }
    }

    /// The next fragment that its bounds and the searched indexes do not exclude.
    pub async fn next(&mut self, plan: &Plan) -> Result<Option<Visit<Arc<Fragment>>>> {
        while self.pending.front().is_some_and(|visit| visit.what.list().is_some()) {
            Box::pin(self.open_lists(plan)).await?;
        }
        let fragment = |Visit { what, first_position, slot }: Visit<Entry<Fragment>>| {
            Some(Visit { what: what.item()?.clone(), first_position, slot })
        };
        Ok(self.pending.pop_front().and_then(fragment))
    }

    /// Puts the entries of the first lists in their place.
    async fn open_lists(&mut self, plan: &Plan) -> Result<()> {
        let at_once = if is_remote(plan) && plan.window.limit.is_none() { REMOTE_LISTS } else { 1 };
        let lists = Vec::from_iter(self.pending.iter().take(at_once).map_while(|visit| visit.what.list().cloned()));
        let trees = List::read_all(&lists, &plan.snapshot.files, &plan.counters).await?;

        let opened = self.pending.drain(..lists.len()).zip(&trees);
        let entries = Vec::from_iter(opened.flat_map(|(list, tree)| wanted(plan, tree.entries(), list.first_position)));
        entries.into_iter().rev().for_each(|visit| self.pending.push_front(visit));
        Ok(())
    }
}

/// On an object store, brings the few highest lists into the cache while indexes are searched. That saves a round.
pub(super) async fn fetch_branches(plan: &Plan) -> Result<()> {
    if is_remote(plan) {
        let lists = wanted(plan, plan.entries(), 0).filter_map(|visit| visit.what.list().cloned());
        let branches = Vec::from_iter(lists.filter(|list| list.is_branch()).take(REMOTE_LISTS));
        Box::pin(List::read_all(&branches, &plan.snapshot.files, &plan.counters)).await?;
    }
    Ok(())
}

fn is_remote(plan: &Plan) -> bool {
    plan.snapshot.files.root.local_path().is_none()
}

/// Those of `entries`, whose live rows start at `position`, in which a row may pass.
fn wanted<'a>(
    plan: &'a Plan,
    entries: &'a [Entry<Fragment>],
    mut position: u64,
) -> impl Iterator<Item = Visit<Entry<Fragment>>> + Send {
    entries.iter().enumerate().filter_map(move |(slot, entry)| {
        let first_position = position;
        position += entry.live_rows();
        let is_asked_for = plan.input.positions.as_ref().is_none_or(|asked| asked.touches(first_position..position));
        let may_pass = |leaf: &Leaf| is_in_indexes(plan, leaf, entry) && verdict(plan, leaf, entry) != Verdict::None;
        (is_asked_for && plan.filter.may_pass(&may_pass)).then(|| Visit { what: entry.clone(), first_position, slot })
    })
}

fn is_in_indexes(plan: &Plan, leaf: &Leaf, entry: &Entry<Fragment>) -> bool {
    let mut searched = plan.searched.iter().filter(|searched| searched.leaves.contains(&leaf.number));
    searched.all(|searched| searched.may_match(plan, entry))
}

/// How statistics may judge a leaf.
pub(super) enum Pruning {
    Never,
    Always,
    /// Only in the rows where the covering box of this geometry column is sound.
    WhereCovered(FieldId),
}

impl Pruning {
    pub fn of(plan: &Plan, leaf: &Leaf) -> Self {
        let always_if = |allowed: bool| if allowed { Self::Always } else { Self::Never };
        match (leaf.role, &leaf.predicate) {
            _ if !plan.skipping.use_stats => Self::Never,
            (Role::Own, Predicate::Keys(_)) => always_if(leaf.compared_keys().is_some()),
            (_, Predicate::Labels(_) | Predicate::Substrings(_) | Predicate::Tokens(_)) => Self::Never,
            _ if !plan.skipping.use_spatial_stats => Self::Never,
            (Role::Covering(geometry), _) => Self::WhereCovered(plan.snapshot.schema.ids()[geometry]),
            (Role::Inequality, _) => Self::Always,
            // A box column is judged by its inequalities, never by the statistics of a geometry.
            (Role::Own, Predicate::Boxes(_)) => always_if(leaf.is_on_geometry()),
        }
    }
}

/// What the manifest's bounds tell of `leaf` in all rows of `entry`.
pub(super) fn verdict(plan: &Plan, leaf: &Leaf, entry: &Entry<Fragment>) -> Verdict {
    let may_judge = match Pruning::of(plan, leaf) {
        Pruning::Never => false,
        Pruning::Always => true,
        Pruning::WhereCovered(geometry) => entry.is_covered(geometry),
    };
    let judged = || Some(leaf.predicate.keys()?.judge(entry.bounds(plan.snapshot.schema.ids()[leaf.column])?));
    may_judge.then(judged).flatten().unwrap_or(Verdict::Some)
}

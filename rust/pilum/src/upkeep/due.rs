//! What upkeep is due.
//!
//! Things are merged only when the result is several times the size of the largest of them. So they fall into tiers, and
//! a row is rewritten only a few times however long the trickle of writes goes on.

use std::sync::Arc;

use pilum_core::Result;
use pilum_table::{Draft, Entry, Fragment, Index, Summary};

use crate::segments::{INDEXED_WRITE_ROWS, LARGE_SEGMENT_ROWS, has_ceiling, rows_of};

/// How many small neighbours, segments or uncovered fragments must gather before they are merged or indexed.
const FRAGMENTS: usize = 32;
const SEGMENTS: usize = 8;
const UNCOVERED: usize = 4;
/// How many times the size of its largest part a merge must be.
const GROWTH: u64 = 3;
/// Small neighbours are sought among this many last fragments, which is where writes put them.
const RECENT_FRAGMENTS: usize = 512;
/// The most bytes of small files that one write rewrites.
const MERGED_BYTES: u64 = 64 << 20;
/// The most bytes of live rows that one write copies out of mostly deleted fragments.
const RESCUED_BYTES: u64 = 256 << 20;
/// The most bytes of files that one write indexes a column of.
const INDEXED_BYTES: u64 = 256 << 20;

/// The groups of fragments to rewrite, among those that earlier commits left in `draft`.
pub(super) async fn rewrites(draft: &Draft, most_rows: u64) -> Result<Vec<Vec<Arc<Fragment>>>> {
    let has_written = |list: &Summary| list.totals.adopted_rows < list.totals.live_rows;
    let recent = draft.fragments.tail(&draft.files, RECENT_FRAGMENTS, has_written).await?;
    let is_small = |fragment: &Fragment| {
        fragment.is_written()
            && fragment.live_rows() <= most_rows / GROWTH
            && !draft.changes().added.contains(fragment.id)
    };
    let runs = recent.split(|entry| entry.item().is_none_or(|fragment| !is_small(fragment)));
    let runs = Vec::from_iter(runs.map(|run| Vec::from_iter(run.iter().filter_map(Entry::item).cloned())));
    let merged = cheapest_merge(&runs, most_rows).unwrap_or_default();

    let is_due = |fragment: &Fragment| {
        fragment.is_mostly_deleted()
            && live_bytes(fragment) <= RESCUED_BYTES
            && merged.iter().all(|other| other.id != fragment.id)
    };
    let mut deleted = draft.fragments.find(&draft.files, |list| list.totals.mostly_deleted > 0, is_due).await?;
    // These are limited by their bytes alone, so their rows count as 0.
    let sizes = deleted.iter().take(FRAGMENTS).map(|fragment| (0, live_bytes(fragment)));
    let count = fitting(sizes, 0, RESCUED_BYTES);
    deleted.truncate(count);

    let groups = deleted.into_iter().map(|fragment| vec![fragment]).chain([merged.to_vec()]);
    Ok(groups.filter(|group| !group.is_empty()).collect())
}

fn live_bytes(fragment: &Fragment) -> u64 {
    (fragment.size() as f64 * fragment.live_rows() as f64 / fragment.rows as f64) as u64
}

/// The cheapest part of any of `runs` that is worth merging into one fragment of at most `most_rows`.
fn cheapest_merge(runs: &[Vec<Arc<Fragment>>], most_rows: u64) -> Option<&[Arc<Fragment>]> {
    let size = |fragment: &Arc<Fragment>| (fragment.live_rows(), fragment.size());
    let windows = runs.iter().flat_map(|run| run.windows(FRAGMENTS));
    let parts = windows.map(|window| &window[..fitting(window.iter().map(size), most_rows, MERGED_BYTES)]);
    parts.filter(|part| grows(part.iter().map(|fragment| fragment.live_rows()))).min_by_key(|part| rows_of(part))
}

/// Those of `uncovered` fragments that are to get a segment.
pub(super) fn to_index(mut uncovered: Vec<Arc<Fragment>>) -> Vec<Arc<Fragment>> {
    uncovered.sort_by_key(|fragment| fragment.rows);
    let sizes = uncovered.iter().map(|fragment| (fragment.rows, fragment.size()));
    uncovered.truncate(fitting(sizes, LARGE_SEGMENT_ROWS, INDEXED_BYTES));
    if uncovered.len() < UNCOVERED && rows_of(&uncovered) < INDEXED_WRITE_ROWS {
        uncovered.clear();
    }
    uncovered.sort_by_key(|fragment| fragment.id);
    uncovered
}

/// The positions, in order, of the smallest segments that are worth merging among the first `count` of `index`.
pub(super) fn to_merge(index: &Index, count: usize) -> Vec<usize> {
    let rows = |position: &usize| index.segments[*position].placed_rows;
    let mut by_size = Vec::from_iter(0..count);
    by_size.sort_by_key(rows);

    let most_rows = if has_ceiling(index) { LARGE_SEGMENT_ROWS } else { u64::MAX };
    let windows = by_size.windows(SEGMENTS);
    let mut parts = windows.map(|window| &window[..fitting(window.iter().map(|each| (rows(each), 0)), most_rows, 0)]);
    let mut chosen = parts.find(|part| grows(part.iter().map(rows))).unwrap_or_default().to_vec();
    chosen.sort_unstable();
    chosen
}

/// How many of `parts`, each with its rows and bytes, fit within the limits from the first on.
fn fitting(parts: impl Iterator<Item = (u64, u64)>, most_rows: u64, most_bytes: u64) -> usize {
    let totals = parts.scan((0, 0), |total, (rows, bytes)| {
        *total = (total.0 + rows, u64::saturating_add(total.1, bytes));
        Some(*total)
    });
    totals.take_while(|(rows, bytes)| *rows <= most_rows && *bytes <= most_bytes).count()
}

/// Whether a merge of parts with these `rows` would be at least [`GROWTH`] times the size of the largest.
fn grows(rows: impl Iterator<Item = u64> + Clone) -> bool {
    rows.clone().max().is_some_and(|largest| rows.sum::<u64>() >= GROWTH * largest)
}

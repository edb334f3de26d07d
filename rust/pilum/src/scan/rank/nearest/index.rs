//! Chooses between an index and an exact search, and searches by way of the index.

use std::sync::Arc;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use pilum_core::{Result, RowRanges};
use pilum_index::top::Top;
use pilum_index::vector::{Effort, Metric, Shortlist, VectorSearch, VectorSegment};

use super::{VectorRanker, exact};
use crate::scan::rank::Search;
use crate::scan::rank::places::{Places, place};
use crate::snapshot::{OpenIndex, OpenSnapshot};

const DEFAULT_REFINE_FACTOR: usize = 2;
/// A search whose candidates were too near asks for this many times more.
const WIDENING: usize = 4;
/// The queries of a batch share their reads in groups of this many, or of fewer that have this many candidates.
const QUERIES_AT_ONCE: usize = 128;
const CANDIDATES_AT_ONCE: usize = 256 << 10;
/// Up to this many rows are searched exactly whatever that costs, since an index can miss a neighbour.
const ALWAYS_EXACT_ROWS: u64 = 1024;
/// The times to read one scattered vector, to compare one of a partition, and to pass over one.
const READ_NS: f64 = 1_000.0;
const COMPARE_NS: f64 = 15.0;
const SKIP_NS: f64 = 2.0;

/// How the rows that pass are searched.
pub(super) struct Route {
    pub search: Search,
    pub index: Option<VectorIndex>,
    /// The rows that are searched exactly.
    pub unindexed: Places,
    /// The segments that hold the other rows. Row numbers run on from each segment to the next.
    segments: Vec<Arc<VectorSegment>>,
    /// For each fragment of those segments that has passing rows: the number of its first row, and its slot. Sorted.
    slots: Vec<(u64, usize)>,
    /// How many rows pass the filter.
    passing: u64,
}

#[derive(Clone, Copy)]
pub(super) struct VectorIndex {
    /// Its position in the version's table.
    pub position: usize,
    kind: &'static dyn VectorSearch,
    pub metric: Metric,
}

/// The vector indexes on `column`, by name.
pub(super) fn indexes(snapshot: &OpenSnapshot, column: usize) -> impl Iterator<Item = VectorIndex> {
    snapshot.index_table.on_column(column).filter_map(|position| {
        snapshot.open_indexes[position].vectors.map(|(kind, metric)| VectorIndex { position, kind, metric })
    })
}

impl Route {
    pub async fn choose(ranker: &VectorRanker, search: Search) -> Result<Self> {
        let plan = search.plan.clone();
        let snapshot = &plan.snapshot;

        // Every row starts out in the exact search, and moves to the index if probing its segment costs less.
        let unindexed = search.among.places();
        let passing = unindexed.row_count();
        let mut route = Self { search, index: None, passing, unindexed, segments: Vec::new(), slots: Vec::new() };

        let serves = |index: &VectorIndex| index.metric == ranker.metric && !route.ignores(index);
        let may_use = ranker.nearest.use_index && route.passing > ALWAYS_EXACT_ROWS;
        let Some(index) = indexes(snapshot, ranker.column).find(serves).filter(|_| may_use) else { return Ok(route) };

        let OpenIndex { stored, readers, .. } = &snapshot.open_indexes[index.position];
        let mut covered = vec![Vec::new(); readers.len()];
        for (slot, fragment) in route.search.among.fragments().enumerate() {
            if let Some((segment, rows)) = fragment.rows_in(stored.id).and_then(|rows| stored.locate(rows)) {
                covered[segment].push((rows.start, slot));
            }
        }

        for (segment, mut fragments) in covered.into_iter().enumerate().filter(|(_, fragments)| !fragments.is_empty()) {
            let total = readers[segment].rows();
            let passing: u64 = fragments.iter().map(|(_, slot)| route.unindexed.0[slot].row_count()).sum();
            let compared =
                index.kind.expected_rows(&readers[segment], ranker.effort(), &plan.counters).await?.min(passing);
            let probing_ns = compared as f64 * (COMPARE_NS + SKIP_NS * total as f64 / passing as f64)
                + ranker.candidates() as f64 * READ_NS;
            if probing_ns < passing as f64 * READ_NS {
                fragments.sort_unstable();
                let rows = fragments.iter().filter_map(|(start, slot)| Some((*start, route.unindexed.0.remove(slot)?)));
                let rows = Vec::from_iter(rows);
                let allowed = (passing < total).then(|| mask(&rows, total));

                let first_number = route.segments.last().map_or(0, |last| last.first_number + last.reader.rows());
                route.segments.push(Arc::new(VectorSegment {
                    reader: readers[segment].clone(),
                    first_number,
                    allowed,
                }));
                route.slots.extend(fragments.into_iter().map(|(start, slot)| (first_number + start, slot)));
                route.index = Some(index);
            }
        }
        Ok(route)
    }

    /// The place of the row with this number.
    fn place(&self, number: u64) -> u64 {
        let (first, slot) = self.slots[self.slots.partition_point(|(first, _)| *first <= number) - 1];
        place(slot, number - first)
    }

    fn name_of(&self, index: &VectorIndex) -> &String {
        &self.search.plan.snapshot.index_table[index.position].name
    }

    fn ignores(&self, index: &VectorIndex) -> bool {
        self.search.plan.skipping.ignored_indices.contains(self.name_of(index))
    }

    pub fn explain(&self, ranker: &VectorRanker) -> String {
        let exact = self.unindexed.row_count();
        let fitting = indexes(&self.search.plan.snapshot, ranker.column).find(|index| index.metric == ranker.metric);
        let reason = match fitting {
            None => "no index has this metric",
            Some(_) if !ranker.nearest.use_index => "indexes are turned off",
            Some(index) if self.ignores(&index) => "the index is ignored by request",
            Some(_) if self.passing <= ALWAYS_EXACT_ROWS => "so few rows pass",
            Some(_) => "the index does not cover them, or would cost more",
        };

        let probed = self.index.as_ref().map(|index| {
            let name = self.name_of(index);
            let rows = self.passing - exact;
            let candidates = ranker.candidates();
            format!("  probe {name} for {rows} rows, and re-rank {candidates} candidates on their exact vectors\n")
        });
        let compared = (exact > 0 || probed.is_none()).then(|| format!("  exact search of {exact} rows: {reason}\n"));
        probed.into_iter().chain(compared).collect()
    }
}

impl VectorRanker {
    fn candidates(&self) -> usize {
        self.nearest.k * self.nearest.refine_factor.unwrap_or(DEFAULT_REFINE_FACTOR)
    }

    fn effort(&self) -> Effort {
        Effort {
            k: self.nearest.k,
            candidates: self.candidates(),
            keeps_doubtful: self.nearest.refine_factor.is_none(),
            least_distance: self.nearest.least_distance,
            partitions: self.nearest.nprobes,
        }
    }
}

/// A mask over a segment's `total` rows. Each of `fragments` is where a fragment starts, and the rows of it to set.
fn mask(fragments: &[(u64, RowRanges)], total: u64) -> BooleanBuffer {
    let mut bits = BooleanBufferBuilder::new(total as usize);
    for (start, rows) in fragments {
        bits.append_n(*start as usize - bits.len(), false);
        bits.append_buffer(&rows.to_mask(0..rows.span().end));
    }
    bits.append_n(total as usize - bits.len(), false);
    bits.finish()
}

/// For each query, the nearest of the rows that `route` gives to `index`.
pub(super) async fn search(ranker: &Arc<VectorRanker>, route: &Route, index: VectorIndex) -> Result<Vec<Top>> {
    let mut found = vec![Top::new(ranker.nearest.k); ranker.queries.len()];
    let mut effort = ranker.effort();
    // The numbers of the queries that still need neighbours.
    let mut open = Vec::from_iter(0..found.len());
    while !open.is_empty() {
        let mut unfinished = Vec::new();
        for numbers in open.chunks(QUERIES_AT_ONCE.min(CANDIDATES_AT_ONCE.div_ceil(effort.candidates))) {
            let queries = Vec::from_iter(numbers.iter().map(|&number| ranker.queries[number].clone()));
            let shortlists = index.kind.nearest(&route.segments, &queries, effort, &route.search.plan.counters).await?;
            let mut shortlists = Vec::from_iter(numbers.iter().copied().zip(shortlists));
            compare_likely(ranker, route, &shortlists, &mut found).await?;

            // Rows that are too near count among the candidates, so more are asked for until enough others come.
            let is_short = |(number, shortlist): &mut (usize, Shortlist)| {
                let may_have_more = shortlist.likely().count() >= effort.candidates;
                may_have_more && !found[*number].is_full() && effort.least_distance > f32::NEG_INFINITY
            };
            unfinished.extend(shortlists.extract_if(.., is_short).map(|(number, _)| number));
            compare_doubtful(ranker, route, shortlists, &mut found).await?;
        }
        open = unfinished;
        effort = Effort { k: effort.k * WIDENING, candidates: effort.candidates * WIDENING, ..effort };
    }
    Ok(found)
}

/// Sets what is `found` for each query to the nearest of its likely rows.
async fn compare_likely(
    ranker: &VectorRanker,
    route: &Route,
    shortlists: &[(usize, Shortlist)],
    found: &mut [Top],
) -> Result<()> {
    let mut pairs = Vec::new();
    for (query, shortlist) in shortlists {
        found[*query] = Top::new(ranker.nearest.k);
        pairs.extend(shortlist.likely().map(|row| (route.place(row), *query)));
    }
    exact::compare_pairs(ranker, &route.search, pairs, found).await
}

/// Compares each query with the rows that may still beat what has been `found` for it.
async fn compare_doubtful(
    ranker: &VectorRanker,
    route: &Route,
    shortlists: Vec<(usize, Shortlist)>,
    found: &mut [Top],
) -> Result<()> {
    let mut pairs = Vec::new();
    for (query, shortlist) in shortlists {
        let to_beat = found[query].bar().min(ranker.nearest.distance_limit);
        pairs.extend(shortlist.doubtful(to_beat).into_iter().map(|row| (route.place(row), query)));
        if pairs.len() >= CANDIDATES_AT_ONCE {
            exact::compare_pairs(ranker, &route.search, std::mem::take(&mut pairs), found).await?;
        }
    }
    exact::compare_pairs(ranker, &route.search, pairs, found).await
}

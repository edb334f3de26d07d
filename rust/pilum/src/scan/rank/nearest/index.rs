//! Chooses between an index and an exact search, and searches by way of the index.

use std::sync::Arc;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use futures::future::try_join_all;
use pilum_core::{Result, RowRanges};
use pilum_index::top::Top;
use pilum_index::vector::{Metric, VectorQuery, VectorSearch};

use super::{VectorRanker, exact};
use crate::scan::rank::Search;
use crate::scan::rank::places::{Places, place};
use crate::snapshot::{OpenIndex, OpenSnapshot};

const DEFAULT_REFINE_FACTOR: usize = 2;
/// A search whose candidates were too near asks for this many times more.
const WIDENING: usize = 4;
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
    /// The segments that have any of the others.
    segments: Vec<Part>,
    passing: u64,
}

struct Part {
    segment: usize,
    /// The slots of its fragments that have rows which pass, each after where its rows start in the segment.
    fragments: Vec<(u64, usize)>,
    /// `None` if all its rows pass.
    allowed: Option<BooleanBuffer>,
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
        let (plan, among) = (search.plan.clone(), search.among.places());
        let snapshot = &plan.snapshot;
        let mut route =
            Self { search, index: None, passing: among.row_count(), unindexed: among, segments: Vec::new() };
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
                index.kind.expected_rows(&readers[segment], ranker.query(0), &plan.counters).await?.min(passing);
            let probing_ns = compared as f64 * (COMPARE_NS + SKIP_NS * total as f64 / passing as f64)
                + ranker.candidates() as f64 * READ_NS;
            if probing_ns < passing as f64 * READ_NS {
                fragments.sort_unstable();
                let rows = fragments.iter().filter_map(|(start, slot)| Some((*start, route.unindexed.0.remove(slot)?)));
                let rows = Vec::from_iter(rows);
                route.segments.push(Part {
                    segment,
                    fragments,
                    allowed: (passing < total).then(|| mask(&rows, total)),
                });
                route.index = Some(index);
            }
        }
        Ok(route)
    }

    fn name_of(&self, index: &VectorIndex) -> &String {
        &self.search.plan.snapshot.index_table[index.position].name
    }

    fn ignores(&self, index: &VectorIndex) -> bool {
        self.search.plan.skipping.ignored_indices.contains(self.name_of(index))
    }

    pub fn explain(&self, ranker: &VectorRanker) -> String {
        let exact = self.unindexed.row_count();
        let reason =
            match indexes(&self.search.plan.snapshot, ranker.column).find(|index| index.metric == ranker.metric) {
                None => "no index has this metric",
                Some(_) if !ranker.nearest.use_index => "indexes are turned off",
                Some(index) if self.ignores(&index) => "the index is ignored by request",
                Some(_) if self.passing <= ALWAYS_EXACT_ROWS => "so few rows pass",
                Some(_) => "the index does not cover them, or would cost more",
            };
        let probed = self.index.as_ref().map(|index| {
            let (name, rows, candidates) = (self.name_of(index), self.passing - exact, ranker.candidates());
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

    fn query(&self, number: usize) -> VectorQuery<'_> {
        VectorQuery {
            query: &self.queries[number],
            k: self.nearest.k,
            candidates: self.candidates(),
            partitions: self.nearest.nprobes,
            allowed: None,
        }
    }
}

/// A bit for each of a segment's `total` rows, from the rows of its fragments, each after where it starts.
fn mask(fragments: &[(u64, RowRanges)], total: u64) -> BooleanBuffer {
    let mut bits = BooleanBufferBuilder::new(total as usize);
    for (start, rows) in fragments {
        bits.append_n(*start as usize - bits.len(), false);
        bits.append_buffer(&rows.to_mask(0..rows.span().end));
    }
    bits.append_n(total as usize - bits.len(), false);
    bits.finish()
}

/// The nearest to one query of the rows that `route` gives to its index.
pub(super) async fn search(ranker: Arc<VectorRanker>, route: Arc<Route>, number: usize) -> Result<Top> {
    let mut query = ranker.query(number);
    loop {
        let candidates = probe(&route, query).await?;
        let found = exact::search(&ranker, &route.search, &candidates, number..number + 1).await?.remove(0);
        // An index cannot leave out the rows that are too near, so it is asked for more until enough others are among them.
        let may_have_more = candidates.row_count() >= query.candidates as u64;
        if found.is_full() || !may_have_more || ranker.nearest.least_distance == f32::NEG_INFINITY {
            return Ok(found);
        }
        query = VectorQuery { k: query.k * WIDENING, candidates: query.candidates * WIDENING, ..query };
    }
}

/// The rows that seem nearest to the index of `route`.
async fn probe(route: &Route, query: VectorQuery<'_>) -> Result<Places> {
    let (plan, mut candidates) = (&route.search.plan, Top::new(query.candidates));
    let probes = route.index.iter().flat_map(|index| route.segments.iter().map(move |part| (index, part)));
    let probes = probes.map(|(index, part)| {
        let segment = &plan.snapshot.open_indexes[index.position].readers[part.segment];
        index.kind.nearest(segment, VectorQuery { allowed: part.allowed.as_ref(), ..query }, &plan.counters)
    });
    for (part, nearest) in route.segments.iter().zip(try_join_all(Vec::from_iter(probes)).await?) {
        for (distance, row) in nearest.into_sorted() {
            let (start, slot) = part.fragments[part.fragments.partition_point(|(start, _)| *start <= row) - 1];
            candidates.offer(distance, place(slot, row - start));
        }
    }
    Ok(candidates.into_sorted().map(|(_, place)| place).collect())
}

//! Compares queries with the stored vectors of some rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use futures::TryStreamExt;
use pilum_core::{Error, Result, pool};
use pilum_index::top::Top;
use pilum_index::vector::Vectors;

use super::VectorRanker;
use crate::scan::plan::Input;
use crate::scan::rank::Search;
use crate::scan::rank::places::Places;

/// Fewer distances than this are computed where the vectors arrive.
const TASK_DISTANCES: usize = 8192;
/// A task has about this many at most, since a search that is dropped stops only between tasks.
const MOST_DISTANCES: usize = 1 << 20;

pub(super) fn wrong_length(query: usize, stored: usize) -> Error {
    Error::invalid(format!("the query has {query} values, but the column's vectors have {stored}"))
}

/// For each query, the nearest of `rows` that are not too near.
pub(super) async fn search(ranker: &Arc<VectorRanker>, search: &Search, rows: &Places) -> Result<Vec<Top>> {
    let queries = ranker.queries.len();
    let mut found = vec![Top::new(ranker.nearest.k); queries];
    if rows.0.is_empty() {
        return Ok(found);
    }
    let mut plan = search.reading(ranker.column, Input::at(search.among.addresses(rows)));
    plan.batch_size = (MOST_DISTANCES / queries).max(64);

    let mut places = rows.iter();
    let compare = |batch: RecordBatch| {
        let here = Vec::from_iter(places.by_ref().take(batch.num_rows()));
        let is_small = here.len() * queries < TASK_DISTANCES;
        let ranker = ranker.clone();
        let work = async move { compare_all(&ranker, batch.column(0), &here) };
        async move { if is_small { work.await } else { pool::spawn(work).await } }
    };
    let mut compared = Arc::new(plan).stream().map_ok(compare).try_buffered(pool::threads());
    while let Some(closest) = compared.try_next().await? {
        found.iter_mut().zip(closest).for_each(|(found, closest)| found.absorb(closest));
    }
    Ok(found)
}

fn compare_all(ranker: &VectorRanker, array: &ArrayRef, places: &[u64]) -> Result<Vec<Top>> {
    let mut found = vec![Top::new(ranker.nearest.k); ranker.queries.len()];
    for (row, vector) in ranker.vectors(array)?.iter() {
        for (query, top) in found.iter_mut().enumerate() {
            ranker.offer(query, vector, places[row], top);
        }
    }
    Ok(found)
}

/// For each pair of a row's place and a query's number, offers that row to the query's entry in `found`. A row is read
/// once, however many queries it is paired with.
pub(super) async fn compare_pairs(
    ranker: &VectorRanker,
    search: &Search,
    mut pairs: Vec<(u64, usize)>,
    found: &mut [Top],
) -> Result<()> {
    if pairs.is_empty() {
        return Ok(());
    }
    pairs.sort_unstable();
    let by_row = Vec::from_iter(pairs.chunk_by(|a, b| a.0 == b.0));
    let rows = Places::from_iter(by_row.iter().map(|same| same[0].0));

    let mut batches = Arc::new(search.reading(ranker.column, Input::at(search.among.addresses(&rows)))).stream();
    let mut passed = 0;
    while let Some(batch) = batches.try_next().await? {
        for (row, vector) in ranker.vectors(batch.column(0))?.iter() {
            for &(place, query) in by_row[passed + row] {
                ranker.offer(query, vector, place, &mut found[query]);
            }
        }
        passed += batch.num_rows();
    }
    Ok(())
}

impl VectorRanker {
    fn vectors(&self, array: &ArrayRef) -> Result<Vectors> {
        let vectors = Vectors::of(array)?;
        let dimensions = self.queries[0].len();
        if let Some(stored) = vectors.other_length(dimensions) {
            return Err(wrong_length(dimensions, stored));
        }
        Ok(vectors)
    }

    #[inline]
    fn offer(&self, query: usize, vector: &[f32], place: u64, found: &mut Top) {
        let distance = self.metric.distance(&self.queries[query], vector);
        if distance >= self.nearest.least_distance {
            found.offer(distance, place);
        }
    }
}

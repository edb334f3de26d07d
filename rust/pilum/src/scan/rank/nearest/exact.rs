//! Compares queries with the stored vectors of some rows.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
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

/// For each of `queries`, the nearest of `rows` that are not too near.
pub(super) async fn search(
    ranker: &Arc<VectorRanker>,
    search: &Search,
    rows: &Places,
    queries: Range<usize>,
) -> Result<Vec<Top>> {
    let mut found = vec![Top::new(ranker.nearest.k); queries.len()];
    if rows.0.is_empty() {
        return Ok(found);
    }
    let mut plan = search.reading(ranker.column, Input::at(search.among.addresses(rows)));
    plan.batch_size = (MOST_DISTANCES / queries.len()).max(64);

    let mut places = rows.iter();
    let compare = |batch: arrow::array::RecordBatch| {
        let (here, small) =
            (Vec::from_iter(places.by_ref().take(batch.num_rows())), batch.num_rows() * queries.len() < TASK_DISTANCES);
        let (ranker, queries) = (ranker.clone(), queries.clone());
        let work = async move { compare(&ranker, batch.column(0), &here, queries) };
        async move { if small { work.await } else { pool::spawn(work).await } }
    };
    let mut compared = Arc::new(plan).stream().map_ok(compare).try_buffered(pool::threads());
    while let Some(closest) = compared.try_next().await? {
        found.iter_mut().zip(closest).for_each(|(found, closest)| found.absorb(closest));
    }
    Ok(found)
}

fn compare(ranker: &VectorRanker, array: &ArrayRef, places: &[u64], queries: Range<usize>) -> Result<Vec<Top>> {
    let (vectors, queries) = (Vectors::of(array)?, &ranker.queries[queries]);
    if let Some(stored) = vectors.other_length(queries[0].len()) {
        return Err(wrong_length(queries[0].len(), stored));
    }
    let mut found = vec![Top::new(ranker.nearest.k); queries.len()];
    for (row, vector) in vectors.iter() {
        for (query, top) in queries.iter().zip(&mut found) {
            let distance = ranker.metric.distance(query, vector);
            if distance >= ranker.nearest.least_distance {
                top.offer(distance, places[row]);
            }
        }
    }
    Ok(found)
}

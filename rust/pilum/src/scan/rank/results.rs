//! Reads the columns of the best rows, and puts their scores beside them.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float32Array, Int32Array, RecordBatch};
use futures::{StreamExt, TryStreamExt, stream};
use pilum_core::Result;
use pilum_planner::Filter;

use super::places::Places;
use super::{Hit, Rank, Search};
use crate::scan::plan::Input;
use crate::scan::take::reordered;
use crate::scan::{BatchStream, Plan};

/// This many rows are read and held at once.
const ROWS_AT_ONCE: usize = 64 << 10;

/// The result for `hits`, which are pairs of a query's number and a hit.
pub(super) fn stream(rank: Arc<Rank>, search: Search, hits: Vec<(i32, Hit)>) -> BatchStream {
    let starts = stream::iter((0..hits.len()).step_by(ROWS_AT_ONCE));
    let read = move |start: usize| {
        let (rank, search) = (rank.clone(), search.clone());
        let hits = hits[start..hits.len().min(start + ROWS_AT_ONCE)].to_vec();
        async move { read(&rank, &search, &hits).await.map(|batches| stream::iter(batches).map(Ok)) }
    };
    starts.then(read).try_flatten().boxed()
}

async fn read(rank: &Rank, search: &Search, mut hits: &[(i32, Hit)]) -> Result<Vec<RecordBatch>> {
    let plan = &search.plan;
    let wanted = Vec::from_iter(hits.iter().map(|(_, hit)| hit.place));
    let places = Places::from_iter(wanted.iter().copied());
    let input = Input::at(search.among.addresses(&places));
    let part = Arc::new(Plan { input, ..plan.part(Filter::Constant(true), plan.output.clone()) });

    let mut batches = Vec::new();
    for own in reordered(&part, places.iter().collect(), &wanted).await? {
        let here = hits.split_off(..own.num_rows()).unwrap_or_default();
        let whole = with_scores(rank, own, here)?;
        let starts = (0..here.len()).step_by(plan.batch_size);
        batches.extend(starts.map(|start| whole.slice(start, plan.batch_size.min(here.len() - start))));
    }
    Ok(batches)
}

fn with_scores(rank: &Rank, own: RecordBatch, hits: &[(i32, Hit)]) -> Result<RecordBatch> {
    let mut columns = Vec::<ArrayRef>::new();
    if rank.is_batch {
        columns.push(Arc::new(Int32Array::from_iter_values(hits.iter().map(|(query, _)| *query))));
    }
    columns.extend(own.into_parts().1);
    for number in 0..rank.schema.fields().len() - columns.len() {
        let scores = hits.iter().map(|(_, hit)| Some(hit.scores[number]).filter(|score| !score.is_nan()));
        columns.push(Arc::new(Float32Array::from_iter(scores)));
    }
    Ok(RecordBatch::try_new(rank.schema.clone(), columns)?)
}

//! Vector search. The candidates are searched [`exact`]ly, or by way of an [`index`].

mod exact;
mod index;
mod query;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt};
use pilum_core::{Result, pool};
use pilum_index::top::Top;
use pilum_index::vector::Metric;

use self::index::Route;
pub use self::query::Nearest;
use super::{DISTANCE, Hit, Ranker, Search};
use crate::scan::Scan;

pub(super) struct VectorRanker {
    nearest: Arc<Nearest>,
    column: usize,
    metric: Metric,
    /// Prepared for the metric.
    queries: Vec<Vec<f32>>,
}

impl VectorRanker {
    pub fn new(scan: &Scan, nearest: &Arc<Nearest>) -> Result<Self> {
        let fields = scan.snapshot.schema.fields();
        let column = fields.resolve_name(&nearest.column)?;
        let indexed_metric = || index::indexes(&scan.snapshot, column).next().map(|index| index.metric);
        let metric = nearest.metric.or_else(indexed_metric).unwrap_or_default();
        Ok(Self { queries: nearest.prepared(&fields[column], metric)?, nearest: nearest.clone(), column, metric })
    }

    /// For each query, the nearest of the rows that `route` gives to its index.
    async fn probe(self: &Arc<Self>, route: &Arc<Route>) -> Result<Vec<Top>> {
        let probe = |query: usize| index::search(self.clone(), route.clone(), query);
        if self.queries.len() == 1 {
            return Ok(vec![probe(0).await?]);
        }
        let tasks = futures::stream::iter(0..self.queries.len()).map(|query| pool::spawn(probe(query)));
        tasks.buffered(2 * pool::threads()).try_collect().await
    }
}

impl Ranker for VectorRanker {
    fn score_fields(&self) -> Vec<Field> {
        vec![Field::new(DISTANCE, DataType::Float32, false)]
    }

    fn rank(self: Arc<Self>, search: Search) -> BoxFuture<'static, Result<Vec<Vec<Hit>>>> {
        Box::pin(async move {
            let route = Arc::new(Route::choose(&self, search).await?);
            let mut found = exact::search(&self, &route.search, &route.unindexed, 0..self.queries.len()).await?;
            if let Some(index) = route.index {
                route.search.used(index.position);
                found.iter_mut().zip(self.probe(&route).await?).for_each(|(found, probed)| found.absorb(probed));
            }
            let is_near = |(distance, _): &(f32, u64)| *distance < self.nearest.distance_limit;
            Ok(found.into_iter().map(|top| top.into_sorted().take_while(is_near).map(Hit::new).collect()).collect())
        })
    }

    fn explain(self: Arc<Self>, search: Search) -> BoxFuture<'static, Result<String>> {
        Box::pin(async move {
            let (Nearest { column, k, .. }, when) = (&*self.nearest, search.when_filtered());
            let route = Route::choose(&self, search).await?;
            Ok(format!("Nearest: {k} by {} on {column}{when}\n{}", self.metric, route.explain(&self)))
        })
    }
}

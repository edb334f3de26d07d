//! Vector search. The candidates are searched [`exact`]ly, or by way of an [`index`].

mod exact;
mod index;
mod query;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use futures::future::BoxFuture;
use pilum_core::Result;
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
}

impl Ranker for VectorRanker {
    fn score_fields(&self) -> Vec<Field> {
        vec![Field::new(DISTANCE, DataType::Float32, false)]
    }

    fn rank(self: Arc<Self>, search: Search) -> BoxFuture<'static, Result<Vec<Vec<Hit>>>> {
        Box::pin(async move {
            let route = Route::choose(&self, search).await?;
            let mut found = exact::search(&self, &route.search, &route.unindexed).await?;
            if let Some(index) = route.index {
                route.search.used(index.position);
                let probed = index::search(&self, &route, index).await?;
                found.iter_mut().zip(probed).for_each(|(found, probed)| found.absorb(probed));
            }
            let is_near = |(distance, _): &(f32, u64)| *distance < self.nearest.distance_limit;
            Ok(found.into_iter().map(|top| top.into_sorted().take_while(is_near).map(Hit::new).collect()).collect())
        })
    }

    fn explain(self: Arc<Self>, search: Search) -> BoxFuture<'static, Result<String>> {
        Box::pin(async move {
            let Nearest { column, k, .. } = &*self.nearest;
            let when = search.when_filtered();
            let route = Route::choose(&self, search).await?;
            Ok(format!("Nearest: {k} by {} on {column}{when}\n{}", self.metric, route.explain(&self)))
        })
    }
}

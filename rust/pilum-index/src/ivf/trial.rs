//! Finds the true neighbours of a few held-out vectors during a build, which shows how many partitions a search needs.

use std::sync::{Mutex, PoisonError};

use super::centroids::Points;
use super::model::{Model, by_distance};
use crate::top::Top;
use crate::vector::Metric;

pub(super) const QUERIES: usize = 128;
/// Ten, and the query itself, which is the nearest of all.
const NEIGHBOURS: usize = 11;
/// The share of the neighbours that the default probes hold. It leaves room for queries unlike the data.
const RECALL: f64 = 0.985;

pub(super) struct Trial {
    metric: Metric,
    queries: Points,
    /// For each query, the partitions of its nearest vectors so far.
    neighbours: Mutex<Vec<Top>>,
}

impl Trial {
    pub fn new(metric: Metric, queries: Points) -> Self {
        let neighbours = Mutex::new(vec![Top::new(NEIGHBOURS); queries.len()]);
        Self { metric: by_distance(metric), queries, neighbours }
    }

    /// Compares the queries with some vectors, each of which comes with its partition.
    pub fn observe<'a>(&self, vectors: impl Iterator<Item = (&'a [f32], usize)>) {
        let mut here = vec![Top::new(NEIGHBOURS); self.queries.len()];
        for (vector, partition) in vectors {
            for (query, closest) in self.queries.iter().zip(&mut here) {
                closest.offer(self.metric.distance(query, vector), partition as u64);
            }
        }
        let mut all = self.neighbours.lock().unwrap_or_else(PoisonError::into_inner);
        all.iter_mut().zip(here).for_each(|(all, here)| all.absorb(here));
    }

    /// How many of the partitions nearest to a query hold nearly all its neighbours.
    pub fn probes(&self, model: &Model) -> u32 {
        let neighbours = std::mem::take(&mut *self.neighbours.lock().unwrap_or_else(PoisonError::into_inner));
        let mut ranks = Vec::new();
        for (query, closest) in self.queries.iter().zip(neighbours) {
            let centroids = model.centroids.points.iter();
            let distances = Vec::from_iter(centroids.map(|centroid| self.metric.distance(query, centroid)));
            let rank = |(_, partition): (f32, u64)| {
                distances.iter().filter(|other| **other <= distances[partition as usize]).count()
            };
            ranks.extend(closest.into_sorted().skip(1).map(rank));
        }
        ranks.sort_unstable();
        ranks.get((ranks.len() as f64 * RECALL) as usize).map_or(model.centroids.len(), |rank| rank + 1) as u32
    }
}

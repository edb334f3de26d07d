//! Lloyd's k-means, with each pass spread over the pool.

use std::sync::Arc;

use futures::StreamExt;
use pilum_core::pool;
use rand::Rng;

use crate::vector::squared_distance;

const PASSES: usize = 12;
/// The distances that one task computes.
const TASK_DISTANCES: usize = 1 << 19;

/// Vectors of one length, end to end.
#[derive(Clone, Default)]
pub(super) struct Points {
    pub dimensions: usize,
    pub values: Vec<f32>,
}

impl Points {
    pub fn len(&self) -> usize {
        self.values.len().checked_div(self.dimensions).unwrap_or(0)
    }

    pub fn get(&self, point: usize) -> &[f32] {
        &self.values[point * self.dimensions..][..self.dimensions]
    }

    pub fn get_mut(&mut self, point: usize) -> &mut [f32] {
        &mut self.values[point * self.dimensions..][..self.dimensions]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[f32]> {
        self.values.chunks_exact(self.dimensions.max(1))
    }

    /// The number of the point that is nearest to `vector`.
    pub fn nearest(&self, vector: &[f32]) -> usize {
        let distances = self.iter().map(|point| squared_distance(point, vector)).enumerate();
        distances.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(point, _)| point)
    }
}

/// `count` centroids for `sample`, which has at least that many points.
pub(super) async fn train(sample: Points, count: usize, random: &mut impl Rng) -> Points {
    let (dimensions, sample) = (sample.dimensions, Arc::new(sample));
    let first =
        rand::seq::index::sample(random, sample.len(), count).into_iter().flat_map(|point| sample.get(point)).copied();
    let (mut centroids, mut before) = (Points { dimensions, values: first.collect() }, Vec::new());
    for _ in 0..PASSES {
        let owners = assign(&sample, Arc::new(centroids.clone())).await;
        if owners == before {
            break;
        }
        let (mut sums, mut sizes) = (vec![0.0f64; count * dimensions], vec![0u32; count]);
        for (point, &owner) in sample.iter().zip(&owners) {
            sums[owner * dimensions..].iter_mut().zip(point).for_each(|(sum, value)| *sum += f64::from(*value));
            sizes[owner] += 1;
        }
        for (centroid, (sums, &size)) in sums.chunks(dimensions).zip(&sizes).enumerate() {
            match size {
                // A point at random is likely to be in a large cluster, which this then splits.
                0 => centroids.get_mut(centroid).copy_from_slice(sample.get(random.random_range(0..sample.len()))),
                _ => centroids
                    .get_mut(centroid)
                    .iter_mut()
                    .zip(sums)
                    .for_each(|(mean, sum)| *mean = (sum / f64::from(size)) as f32),
            }
        }
        before = owners;
    }
    centroids
}

/// For each point, its nearest centroid.
async fn assign(sample: &Arc<Points>, centroids: Arc<Points>) -> Vec<usize> {
    let step = TASK_DISTANCES.div_ceil(centroids.len());
    let tasks = futures::stream::iter((0..sample.len()).step_by(step)).map(|start| {
        let (sample, centroids) = (sample.clone(), centroids.clone());
        pool::spawn(async move {
            Vec::from_iter((start..sample.len().min(start + step)).map(|point| centroids.nearest(sample.get(point))))
        })
    });
    tasks.buffered(2 * pool::threads()).concat().await
}

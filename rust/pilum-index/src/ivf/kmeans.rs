//! Lloyd's k-means, with each pass spread over the pool.

use std::sync::Arc;

use futures::StreamExt;
use pilum_core::pool;
use rand::Rng;

use super::centroids::{Centroids, Points};

const PASSES: usize = 12;
/// The distances that one task computes.
const TASK_DISTANCES: usize = 1 << 19;

/// `count` centroids for `sample`, which has at least that many points.
pub(super) async fn train(sample: &Arc<Points>, count: usize, random: &mut impl Rng) -> Points {
    let dimensions = sample.dimensions;
    let seeds = rand::seq::index::sample(random, sample.len(), count);
    let values = seeds.into_iter().flat_map(|point| sample.get(point)).copied().collect();
    let mut centroids = Points { dimensions, values };

    let mut previous_owners = Vec::new();
    for _ in 0..PASSES {
        let owners = assign(sample, Arc::new(Centroids::new(centroids.clone()))).await;
        if owners == previous_owners {
            break;
        }

        let mut sums = vec![0.0f64; count * dimensions];
        let mut sizes = vec![0u32; count];
        for (point, &owner) in sample.iter().zip(&owners) {
            sums[owner * dimensions..].iter_mut().zip(point).for_each(|(sum, value)| *sum += f64::from(*value));
            sizes[owner] += 1;
        }

        for (number, (sums, &size)) in sums.chunks(dimensions).zip(&sizes).enumerate() {
            let centroid = centroids.get_mut(number);
            if size == 0 {
                // An empty cluster moves to a random point. That is likely to be in a large cluster, which then splits.
                centroid.copy_from_slice(sample.get(random.random_range(0..sample.len())));
            } else {
                centroid.iter_mut().zip(sums).for_each(|(mean, sum)| *mean = (sum / f64::from(size)) as f32);
            }
        }
        previous_owners = owners;
    }
    centroids
}

/// For each point, its nearest centroid.
async fn assign(sample: &Arc<Points>, centroids: Arc<Centroids>) -> Vec<usize> {
    let step = TASK_DISTANCES.div_ceil(centroids.len());
    let tasks = futures::stream::iter((0..sample.len()).step_by(step)).map(|start| {
        let (sample, centroids) = (sample.clone(), centroids.clone());
        pool::spawn(async move {
            Vec::from_iter((start..sample.len().min(start + step)).map(|point| centroids.nearest(sample.get(point)).0))
        })
    });
    tasks.buffered(2 * pool::threads()).concat().await
}

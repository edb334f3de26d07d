//! What a build learns of the vectors: the centroids and the quantizer.

use std::sync::Arc;

use pilum_core::Result;
use rand::rngs::StdRng;
use twox_hash::XxHash3_128;

use super::centroids::{Centroids, Points};
use super::quantizer::{self, Quantizer};
use super::{Ivf, Settings, kmeans};
use crate::proto::IvfFooter;
use crate::vector::Metric;

/// A model is trained anew for a segment with this many times the vectors that it was made for.
const MOST_GROWTH: u64 = 4;
/// A model is also trained anew once the mean squared distance from a vector to its centroid has grown by this factor.
const MOST_DRIFT: f32 = 2.0;
const DRIFT_SAMPLE: usize = 256;

pub(super) struct Model {
    pub metric: Metric,
    pub centroids: Centroids,
    pub quantizer: Box<dyn Quantizer>,
    trained_rows: u64,
    mean_square: f32,
}

/// The metric that orders prepared vectors as `metric` does, at the least cost.
pub(super) fn by_distance(metric: Metric) -> Metric {
    if metric == Metric::Cosine { Metric::L2 } else { metric }
}

/// Prepared vectors in random order.
pub(super) struct Sample {
    pub training: Arc<Points>,
    /// Vectors that are kept out of training, to show how a model does on ones that it has not seen.
    pub held_out: Points,
    /// How many vectors they were drawn from.
    pub population: usize,
}

impl Sample {
    fn mean_square(&self, centroids: &Centroids) -> f32 {
        let points = if self.held_out.len() > 0 { &self.held_out } else { &*self.training };
        let squares = points.iter().take(DRIFT_SAMPLE).map(|vector| centroids.nearest(vector).1);
        squares.sum::<f32>() / points.len().clamp(1, DRIFT_SAMPLE) as f32
    }
}

impl Model {
    pub async fn train(
        kind: Ivf,
        settings: &Settings,
        partitions: usize,
        sample: &Sample,
        random: &mut StdRng,
    ) -> Result<Self> {
        let points = match partitions {
            0 => Points::default(),
            _ => kmeans::train(&sample.training, partitions, random).await,
        };
        let centroids = Centroids::new(points);

        let metric = settings.metric;
        let quantizer =
            quantizer::train(kind, settings, by_distance(metric), &centroids, &sample.training, random).await?;
        let mean_square = sample.mean_square(&centroids);
        Ok(Self { metric, centroids, quantizer, trained_rows: sample.population as u64, mean_square })
    }

    /// Whether the model can be reused for the vectors that `sample` was drawn from.
    pub fn suits(&self, sample: &Sample) -> bool {
        self.centroids.len() > 0
            && self.centroids.points.dimensions == sample.training.dimensions
            && sample.population as u64 <= self.trained_rows.saturating_mul(MOST_GROWTH)
            && sample.mean_square(&self.centroids) <= MOST_DRIFT * self.mean_square
    }

    /// A footer with no partitions yet.
    pub fn describe(&self) -> IvfFooter {
        let mut footer = IvfFooter {
            dimensions: self.centroids.points.dimensions as u32,
            metric: self.metric.to_string(),
            centroids: self.centroids.points.values.clone(),
            trained_rows: self.trained_rows,
            mean_square: self.mean_square,
            ..IvfFooter::default()
        };
        self.quantizer.describe(&mut footer);
        footer
    }

    /// The model that `footer` describes, unless that makes no sense.
    pub fn load(footer: &IvfFooter) -> Option<Self> {
        let points = Points { dimensions: footer.dimensions as usize, values: footer.centroids.clone() };
        let count = footer.partitions.len();
        if points.len() != count || points.values.len() != count * points.dimensions {
            return None;
        }

        let metric: Metric = footer.metric.parse().ok()?;
        let centroids = Centroids::new(if count == 0 { Points::default() } else { points });
        let quantizer = quantizer::load(footer, by_distance(metric), &centroids)?;
        Some(Self { metric, centroids, quantizer, trained_rows: footer.trained_rows, mean_square: footer.mean_square })
    }

    /// A hash of the model, by which a search finds the segments that share one.
    pub fn digest(&self) -> u128 {
        XxHash3_128::oneshot(&prost::Message::encode_to_vec(&self.describe()))
    }
}

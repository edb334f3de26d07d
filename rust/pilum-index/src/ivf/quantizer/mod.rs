//! How a vector is stored in its partition, and how its distance from a query is estimated from that.

mod flat;
mod product;
mod rabitq;
mod rotated;
mod rotation;
mod scalar;

use pilum_core::Result;
use rand::rngs::StdRng;

use self::flat::Flat;
use self::product::Product;
use self::rabitq::Rabitq;
use self::rotated::Rotated;
use self::rotation::Rotation;
use self::scalar::Scalar;
use super::centroids::{Centroids, Points};
use super::stored::Partition;
use super::{Ivf, Settings};
use crate::proto::{IvfFooter, IvfPage};
use crate::vector::Metric;

pub(super) trait Quantizer: Send + Sync {
    /// Adds `vector`, whose partition has `centroid`, to `page`.
    fn encode(&self, vector: &[f32], centroid: &[f32], page: &mut IvfPage);

    fn estimator(&self, query: &[f32]) -> Box<dyn Estimator>;

    /// Records in `footer` what [`load`] needs.
    fn describe(&self, footer: &mut IvfFooter);
}

/// Estimates distances from one query.
pub(super) trait Estimator: Send {
    /// Fills in `out` for the wanted rows of a page. `None` if the page makes no sense.
    fn estimate(&mut self, visit: &Visit<'_>, out: &mut Estimates) -> Option<()>;
}

/// For each row of a page, with room for whole blocks.
#[derive(Default)]
pub(super) struct Estimates {
    pub distances: Vec<f32>,
    /// Their standard errors. It stays empty if those are too small to matter.
    pub errors: Vec<f32>,
}

/// One page, as a search comes to it.
pub(super) struct Visit<'a> {
    pub page: &'a Partition,
    /// The positions in it that are wanted; all, if `None`.
    pub rows: Option<&'a [u32]>,
    pub centroid: &'a [f32],
    /// The distance of the query from the centroid.
    pub distance: f32,
}

/// How many vectors the quantizer of `kind` is best trained on.
pub(super) fn sample_size(kind: Ivf) -> usize {
    if kind == Ivf::Product { Product::SAMPLE } else { 0 }
}

/// The quantizer of `kind` for vectors like `sample`. `metric` is L2 or the dot product.
pub(super) async fn train(
    kind: Ivf,
    settings: &Settings,
    metric: Metric,
    centroids: &Centroids,
    sample: &Points,
    random: &mut StdRng,
) -> Result<Box<dyn Quantizer>> {
    let dimensions = sample.dimensions;
    Ok(match kind {
        _ if centroids.len() == 0 => Box::new(Flat(metric)),
        Ivf::Flat => Box::new(Flat(metric)),
        Ivf::Scalar => Box::new(Scalar(metric)),
        Ivf::Rabitq => {
            let rotation = Rotation::random(Rabitq::padded(dimensions), random);
            Box::new(Rotated::new(Rabitq, rotation, metric, centroids).calibrated(centroids, sample))
        }
        Ivf::Product => {
            let rotation = Rotation::random(dimensions, random);
            let codebook = Product::train(settings, &rotation, centroids, sample).await?;
            Box::new(Rotated::new(codebook, rotation, metric, centroids).calibrated(centroids, sample))
        }
    })
}

/// The quantizer that `footer` describes, unless that makes no sense.
pub(super) fn load(footer: &IvfFooter, metric: Metric, centroids: &Centroids) -> Option<Box<dyn Quantizer>> {
    let dimensions = centroids.points.dimensions;
    Some(if footer.sub_vectors > 0 {
        let rotation = Rotation::from_signs(dimensions, &footer.signs)?;
        let codebook = Product::load(footer)?;
        Box::new(Rotated::new(codebook, rotation, metric, centroids).with_error_cosine(footer.error_cosine))
    } else if !footer.signs.is_empty() {
        let rotation = Rotation::from_signs(Rabitq::padded(dimensions), &footer.signs)?;
        Box::new(Rotated::new(Rabitq, rotation, metric, centroids).with_error_cosine(footer.error_cosine))
    } else if footer.quantized {
        Box::new(Scalar(metric))
    } else {
        Box::new(Flat(metric))
    })
}

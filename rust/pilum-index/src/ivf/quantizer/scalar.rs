//! `IVF_SQ` keeps a vector's difference from its centroid as a scale, and a byte for each value.

use super::{Estimates, Estimator, Quantizer, Visit};
use crate::ivf::centroids::difference;
use crate::ivf::kernels::{byte_products, quantize};
use crate::proto::{IvfFooter, IvfPage};
use crate::vector::{Metric, dot};

pub(super) struct Scalar(pub Metric);

struct ScalarQuery {
    metric: Metric,
    query: Vec<f32>,
    codes: Vec<i8>,
}

impl Quantizer for Scalar {
    fn encode(&self, vector: &[f32], centroid: &[f32], page: &mut IvfPage) {
        let residual = difference(vector, centroid);
        let mut codes = vec![0; vector.len()];
        page.scales.push(quantize(&residual, &mut codes));
        page.squares.push(dot(&residual, &residual));
        page.codes.extend(codes.into_iter().map(|code| code as u8));
    }

    fn estimator(&self, query: &[f32]) -> Box<dyn Estimator> {
        Box::new(ScalarQuery { metric: self.0, query: query.into(), codes: vec![0; query.len()] })
    }

    fn describe(&self, footer: &mut IvfFooter) {
        footer.quantized = true;
    }
}

impl Estimator for ScalarQuery {
    fn estimate(&mut self, &Visit { page, rows, centroid, distance }: &Visit<'_>, out: &mut Estimates) -> Option<()> {
        let distances = &mut out.distances;
        if !page.has_codes_of(self.query.len()) || !page.errors.is_empty() {
            return None;
        }
        let (weight, own_weight) = match self.metric {
            Metric::Dot => (quantize(&self.query, &mut self.codes), 0.0),
            _ => (2.0 * quantize(&difference(&self.query, centroid), &mut self.codes), 1.0),
        };
        byte_products(&self.codes, &page.codes, rows, distances);

        let estimate =
            |product: f32, scale: f32, square: f32| distance + own_weight * square - weight * scale * product;
        match rows {
            Some(rows) => rows.iter().map(|&row| row as usize).for_each(|row| {
                distances[row] = estimate(distances[row], page.scales[row], page.squares[row]);
            }),
            None => {
                distances.iter_mut().zip(&page.scales).zip(&page.squares).for_each(|((product, &scale), &square)| {
                    *product = estimate(*product, scale, square);
                })
            }
        }
        Some(())
    }
}

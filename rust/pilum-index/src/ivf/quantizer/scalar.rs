//! `IVF_SQ` keeps a vector's difference from its centroid as a scale, and a byte for each value.

use std::borrow::Cow;

use super::{Estimates, Estimator, Quantizer, Visit};
use crate::ivf::centroids::difference;
use crate::ivf::kernels::{byte_products, quantize};
use crate::proto::{IvfFooter, IvfPage};
use crate::vector::{Metric, dot};

/// With up to this many dimensions, neighbours can lie closer together than the steps of their codes.
const FEW_DIMENSIONS: usize = 16;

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
        // L2 is the distance to the centroid, plus the square of the residual, less twice the product.
        let (query, factor, own_weight) = match self.metric {
            Metric::Dot => (Cow::from(&self.query[..]), 1.0, 0.0),
            _ => (Cow::from(difference(&self.query, centroid)), 2.0, 1.0),
        };
        let query_scale = quantize(&query, &mut self.codes);
        let weight = factor * query_scale;
        byte_products(&self.codes, &page.codes, rows, distances);

        if query.len() <= FEW_DIMENSIONS {
            // Rounding to a step leaves a variance of a twelfth of its square, on both sides of the product.
            let query_square = dot(&query, &query);
            let error = |(scale, square): (&f32, &f32)| {
                factor * ((query_square * scale.powi(2) + square * query_scale.powi(2)) / 12.0).sqrt()
            };
            out.errors.clear();
            out.errors.extend(page.scales.iter().zip(&page.squares).map(error));
        }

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

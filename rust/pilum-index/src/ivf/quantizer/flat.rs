//! `IVF_FLAT` keeps each value as a float.

use super::{Estimates, Estimator, Quantizer, Visit};
use crate::proto::{IvfFooter, IvfPage};
use crate::vector::Metric;

pub(super) struct Flat(pub Metric);

struct FlatQuery {
    metric: Metric,
    query: Vec<f32>,
}

impl Quantizer for Flat {
    fn encode(&self, vector: &[f32], _: &[f32], page: &mut IvfPage) {
        page.vectors.extend(vector);
    }

    fn estimator(&self, query: &[f32]) -> Box<dyn Estimator> {
        Box::new(FlatQuery { metric: self.0, query: query.into() })
    }

    fn describe(&self, _: &mut IvfFooter) {}
}

impl Estimator for FlatQuery {
    fn estimate(&mut self, visit: &Visit<'_>, out: &mut Estimates) -> Option<()> {
        let dimensions = self.query.len();
        for at in 0..visit.rows.map_or(visit.page.rows.len(), <[u32]>::len) {
            let row = visit.rows.map_or(at, |rows| rows[at] as usize);
            let vector = visit.page.vectors.get(row * dimensions..(row + 1) * dimensions)?;
            out.distances[row] = self.metric.distance(&self.query, vector);
        }
        Some(())
    }
}

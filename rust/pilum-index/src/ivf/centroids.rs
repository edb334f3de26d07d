//! Finds the centroids nearest to a vector. A copy of them in bytes gives a lower bound of each distance, so only a few
//! distances are computed from floats, and the result is still exact.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::kernels::{byte_products, quantize};
use crate::top::sortable;
use crate::vector::{Metric, dot, squared_distance};

/// The share of a sum of squares that the rounding of floats may take.
const ROUNDING: f32 = 1e-5;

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

    /// The median of each dimension. Unlike the mean, a stray point does not move it.
    fn median(&self) -> Vec<f32> {
        let median = |dimension: usize| {
            let mut values = Vec::from_iter(self.iter().map(|point| point[dimension]));
            *values.select_nth_unstable_by(self.len() / 2, f32::total_cmp).1
        };
        (0..self.dimensions).map(median).collect()
    }
}

pub(super) fn difference(a: &[f32], b: &[f32]) -> Vec<f32> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

pub(super) struct Centroids {
    pub points: Points,
    pub median: Vec<f32>,
    /// Each centroid less the median, in bytes.
    codes: Vec<u8>,
    coarse: Vec<Coarse>,
}

/// What turns a vector's bytes back into numbers.
struct Coarse {
    scale: f32,
    length: f32,
    /// The distance between the vector and its rounded form.
    error: f32,
}

impl Coarse {
    fn of(vector: &[f32]) -> (Self, Vec<i8>) {
        let mut codes = vec![0; vector.len()];
        let scale = quantize(vector, &mut codes);
        let rounded = Vec::from_iter(codes.iter().map(|&code| scale * f32::from(code)));

        let length = dot(vector, vector).sqrt();
        let error = squared_distance(vector, &rounded).sqrt();
        (Self { scale, length, error }, codes)
    }
}

impl Centroids {
    pub fn new(points: Points) -> Self {
        let median = points.median();
        let mut codes = Vec::with_capacity(points.values.len());
        let mut coarse = Vec::new();
        for point in points.iter() {
            let (own, bytes) = Coarse::of(&difference(point, &median));
            codes.extend(bytes.into_iter().map(|byte| byte as u8));
            coarse.push(own);
        }
        Self { points, median, codes, coarse }
    }

    pub fn len(&self) -> usize {
        self.coarse.len()
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(&self.points.values[..]) + self.codes.len() + size_of_val(&self.coarse[..])
    }

    /// For each centroid, a lower bound of its distance from `vector`. The metric is L2 or the dot product.
    fn lower_bounds(&self, vector: &[f32], metric: Metric) -> Vec<f32> {
        let mut bounds = vec![0.0; self.len()];
        if bounds.is_empty() {
            return bounds;
        }
        let is_dot = metric == Metric::Dot;
        let (own, codes) = if is_dot { Coarse::of(vector) } else { Coarse::of(&difference(vector, &self.median)) };
        let base = if is_dot { metric.distance(vector, &self.median) } else { own.length * own.length };

        byte_products(&codes, &self.codes, None, &mut bounds);
        for (bound, other) in bounds.iter_mut().zip(&self.coarse) {
            let slack = own.length * other.error + own.error * (other.length + other.error);
            let most_product = *bound * own.scale * other.scale + slack;
            let (square, weight) = if is_dot { (0.0, 1.0) } else { (other.length * other.length, 2.0) };
            *bound = base + square - weight * most_product - ROUNDING * (base.abs() + square);
        }
        bounds
    }

    /// The number of the centroid that is nearest to `vector` by L2, and its distance.
    pub fn nearest(&self, vector: &[f32]) -> (usize, f32) {
        let bounds = self.lower_bounds(vector, Metric::L2);
        let measured = |number: usize| (number, squared_distance(vector, self.points.get(number)));
        let likely = (0..bounds.len()).min_by_key(|&number| sortable(bounds[number])).unwrap_or(0);

        let mut best = measured(likely);
        for (number, &bound) in bounds.iter().enumerate() {
            if bound < best.1 && number != likely {
                best = std::cmp::min_by(best, measured(number), |a, b| a.1.total_cmp(&b.1));
            }
        }
        best
    }
}

/// The centroids in the order of their distance from a query, worked out as far as they are asked for.
pub(super) struct Ranking {
    metric: Metric,
    /// The numbers of the centroids that have not been returned yet. Each is ordered by its lower bound until it is
    /// measured, and by its distance after that.
    waiting: BinaryHeap<Reverse<(i32, u32)>>,
    measured: Vec<Option<f32>>,
}

impl Ranking {
    pub fn new(centroids: &Centroids, query: &[f32], metric: Metric) -> Self {
        let bounds = centroids.lower_bounds(query, metric);
        let waiting = bounds.into_iter().zip(0..).map(|(bound, number)| Reverse((sortable(bound), number))).collect();
        Self { metric, waiting, measured: vec![None; centroids.len()] }
    }

    /// The next centroid's number and distance.
    pub fn next(&mut self, centroids: &Centroids, query: &[f32]) -> Option<(usize, f32)> {
        loop {
            let Reverse((_, number)) = self.waiting.pop()?;
            if let Some(distance) = self.measured[number as usize] {
                return Some((number as usize, distance));
            }
            let distance = self.metric.distance(query, centroids.points.get(number as usize));
            self.measured[number as usize] = Some(distance);
            self.waiting.push(Reverse((sortable(distance), number)));
        }
    }
}

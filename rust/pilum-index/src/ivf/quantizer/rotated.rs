//! What `IVF_RQ` and `IVF_PQ` share. A vector's difference from its centroid is rotated, and a code gives its direction.
//!
//! The estimate is that of RaBitQ (Gao and Long, SIGMOD 2024), which holds for any code. Let `r` be the difference and `d`
//! the code's direction. Then `<q, d> |r|² / <r, d>` estimates `<q, r>`, and errs by the product of `q` with a vector of
//! length `|r| tan(r, d)`. In `n` dimensions the cosine of those two is about `1 / √(n - 1)`. It is larger where a
//! codebook has learnt the few directions in which the data varies, so a build measures it.

use super::rotation::Rotation;
use super::{Estimates, Estimator, Quantizer, Visit};
use crate::ivf::centroids::{Centroids, Points, difference};
use crate::ivf::kernels::{byte_sums, nibble_sums};
use crate::proto::{IvfFooter, IvfPage};
use crate::vector::{Metric, dot};

/// A code whose direction has a smaller cosine with its vector says nothing of it.
const LEAST_COSINE: f32 = 0.05;
const CALIBRATION_SAMPLE: usize = 2048;

/// Turns rotated vectors into codes.
pub(super) trait Codebook: Send + Sync {
    /// Adds the code of `rotated` to `codes`, and returns its direction.
    fn encode(&self, rotated: &[f32], codes: &mut Vec<u8>) -> Vec<f32>;

    fn tables(&self, rotated_query: &[f32]) -> Tables;

    fn describe(&self, _footer: &mut IvfFooter) {}
}

/// For each part of a code, the product of a query with what each of its values stands for.
pub(super) enum Tables {
    /// A product is `offset` plus `step` times the sum of the entries.
    Nibbles {
        pairs: Vec<[[u8; 16]; 2]>,
        offset: f32,
        step: f32,
    },
    Bytes(Vec<[f32; 256]>),
}

impl Tables {
    /// Rounds the entries to bytes, which a processor looks up many at a time.
    pub fn of_nibbles(exact: &[[f32; 16]]) -> Self {
        let pick = |table: &[f32; 16], better: fn(f32, f32) -> bool| {
            table.iter().fold(table[0], |best, &entry| if better(entry, best) { entry } else { best })
        };
        let lowest = Vec::from_iter(exact.iter().map(|table| pick(table, |a, b| a < b)));
        let ranges = exact.iter().zip(&lowest).map(|(table, low)| pick(table, |a, b| a > b) - low);
        let step = (ranges.fold(0.0, f32::max) / 255.0).max(f32::MIN_POSITIVE);

        // Adding this leaves the nearest integer in the low bits.
        const ROUNDER: f32 = (3 << 22) as f32;
        let mut pairs = vec![[[0; 16]; 2]; exact.len().div_ceil(2)];
        for ((rounded, table), low) in pairs.as_flattened_mut().iter_mut().zip(exact).zip(&lowest) {
            *rounded = table.map(|entry| ((entry - low) * step.recip() + ROUNDER).to_bits() as u8);
        }
        Self::Nibbles { pairs, offset: lowest.iter().sum(), step }
    }
}

pub(super) struct Rotated<C> {
    codebook: C,
    rotation: Rotation,
    metric: Metric,
    /// Queries are taken relative to this, which keeps the entries of their tables small.
    origin: Vec<f32>,
    /// The root mean square of the cosine between a code's error and a query.
    error_cosine: f32,
}

impl<C: Codebook> Rotated<C> {
    pub fn new(codebook: C, rotation: Rotation, metric: Metric, centroids: &Centroids) -> Self {
        let origin = if metric == Metric::Dot { vec![0.0; centroids.median.len()] } else { centroids.median.clone() };
        let error_cosine = ((rotation.dimensions().max(2) - 1) as f32).sqrt().recip();
        Self { codebook, rotation, metric, origin, error_cosine }
    }

    pub fn with_error_cosine(self, measured: f32) -> Self {
        Self { error_cosine: self.error_cosine.max(measured), ..self }
    }

    /// Measures `error_cosine` on some vectors of `sample`. For each, another vector of its partition is the query.
    pub fn calibrated(self, centroids: &Centroids, sample: &Points) -> Self {
        let vectors = sample.iter().take(CALIBRATION_SAMPLE);
        let mut assigned = Vec::from_iter(vectors.map(|vector| (centroids.nearest(vector).0, vector)));
        assigned.sort_by_key(|(partition, _)| *partition);

        let mut sum = 0.0f32;
        let mut count = 0;
        for pair in assigned.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
            let centroid = centroids.points.get(pair[0].0);
            let residual = self.rotation.apply(&difference(pair[0].1, centroid));
            let query = difference(pair[1].1, if self.metric == Metric::Dot { &self.origin } else { centroid });
            let query = self.rotation.apply(&query);

            let direction = self.codebook.encode(&residual, &mut Vec::new());
            let scale = dot(&residual, &residual) / dot(&residual, &direction);
            let error = Vec::from_iter(direction.iter().zip(&residual).map(|(along, value)| scale * along - value));
            let square_cosine = dot(&error, &query).powi(2) / dot(&error, &error) / dot(&query, &query);
            if square_cosine.is_finite() {
                sum += square_cosine;
                count += 1;
            }
        }
        self.with_error_cosine((sum / count.max(1) as f32).sqrt())
    }
}

impl<C: Codebook> Quantizer for Rotated<C> {
    fn encode(&self, vector: &[f32], centroid: &[f32], page: &mut IvfPage) {
        let residual = self.rotation.apply(&difference(vector, centroid));
        let direction = self.codebook.encode(&residual, &mut page.codes);

        let square = dot(&residual, &residual);
        let along = dot(&residual, &direction);
        let cosine = along / square.sqrt() / dot(&direction, &direction).sqrt();
        let (scale, spread) = if cosine > LEAST_COSINE {
            let tangent = (1.0 - cosine * cosine).max(0.0).sqrt() / cosine;
            (square / along, tangent * self.error_cosine)
        } else {
            (0.0, 1.0)
        };
        let error = square.sqrt() * spread;

        let (scale, square, error) = if self.metric == Metric::Dot {
            (scale, 0.0, error)
        } else {
            let centre = self.rotation.apply(&difference(centroid, &self.origin));
            (2.0 * scale, square + 2.0 * scale * dot(&centre, &direction), 2.0 * error)
        };
        page.scales.push(scale);
        page.squares.push(square);
        page.errors.push(error);
    }

    fn estimator(&self, query: &[f32]) -> Box<dyn Estimator> {
        let rotated = self.rotation.apply(&difference(query, &self.origin));
        let length = dot(&rotated, &rotated).sqrt();
        Box::new(RotatedQuery { tables: self.codebook.tables(&rotated), metric: self.metric, length })
    }

    fn describe(&self, footer: &mut IvfFooter) {
        footer.signs = self.rotation.signs();
        footer.error_cosine = self.error_cosine;
        self.codebook.describe(footer);
    }
}

struct RotatedQuery {
    tables: Tables,
    metric: Metric,
    /// The query's distance from the origin.
    length: f32,
}

impl Estimator for RotatedQuery {
    fn estimate(&mut self, &Visit { page, distance, .. }: &Visit<'_>, out: &mut Estimates) -> Option<()> {
        let has_blocks_of = |width: usize| page.has_codes_of(width) && !page.errors.is_empty();
        let (offset, step, rounding_error) = match &self.tables {
            Tables::Nibbles { pairs, offset, step } if has_blocks_of(pairs.len()) => {
                nibble_sums(pairs, &page.codes, &mut out.distances);
                // Rounding an entry has a variance of a twelfth of a step squared.
                (*offset, *step, step * (2.0 * pairs.len() as f32 / 12.0).sqrt())
            }
            Tables::Bytes(tables) if has_blocks_of(tables.len()) => {
                byte_sums(tables, &page.codes, &mut out.distances);
                (0.0, 1.0, 0.0)
            }
            _ => return None,
        };
        for ((sum, scale), square) in out.distances.iter_mut().zip(&page.scales).zip(&page.squares) {
            *sum = distance + square - scale * (offset + step * *sum);
        }

        let reach = if self.metric == Metric::Dot { self.length } else { distance.sqrt() };
        out.errors.clear();
        out.errors
            .extend(page.errors.iter().zip(&page.scales).map(|(error, scale)| error * reach + scale * rounding_error));
        Some(())
    }
}

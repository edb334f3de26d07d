//! `IVF_PQ` cuts a rotated vector into parts, and keeps the number of the codeword that is nearest to each.

use std::ops::Range;
use std::sync::Arc;

use futures::StreamExt;
use pilum_core::{Error, Result, pool};

use super::rotated::{Codebook, Tables};
use super::rotation::Rotation;
use crate::ivf::Settings;
use crate::ivf::centroids::{Centroids, Points, difference};
use crate::ivf::kernels::nearest_codeword;
use crate::proto::IvfFooter;
use crate::vector::SUB_VECTORS;

const DEFAULT_BITS: usize = 8;
const SAMPLE_PER_CODEWORD: usize = 64;
const PASSES: usize = 8;

pub(super) struct Product {
    dimensions: usize,
    parts: usize,
    /// For each dimension, that coordinate of each codeword of its part.
    codewords: Vec<f32>,
}

impl Product {
    /// The most vectors that training takes.
    pub const SAMPLE: usize = SAMPLE_PER_CODEWORD << DEFAULT_BITS;

    pub async fn train(
        settings: &Settings,
        rotation: &Rotation,
        centroids: &Centroids,
        sample: &Points,
    ) -> Result<Self> {
        let dimensions = sample.dimensions;
        let bits = settings.bits.unwrap_or(DEFAULT_BITS);
        // By default a code has one bit for each value.
        let parts = settings.sub_vectors.unwrap_or(dimensions.div_ceil(bits));
        if parts > dimensions {
            return Err(Error::invalid(format!("{SUB_VECTORS} is {parts}, but its vectors have {dimensions} values")));
        }

        let residual =
            |vector: &[f32]| rotation.apply(&difference(vector, centroids.points.get(centroids.nearest(vector).0)));
        let residuals = sample.iter().take(SAMPLE_PER_CODEWORD << bits).flat_map(residual);
        let residuals = Arc::new(Points { dimensions, values: residuals.collect() });

        let mut product = Self { dimensions, parts, codewords: Vec::new() };
        let spans = Vec::from_iter(product.spans());
        let tasks = futures::stream::iter(spans).map(|span| {
            let residuals = residuals.clone();
            pool::spawn(async move { train_part(&residuals, span, 1 << bits) })
        });
        product.codewords = tasks.buffered(2 * pool::threads()).concat().await;
        Ok(product)
    }

    pub fn load(footer: &IvfFooter) -> Option<Self> {
        let (dimensions, parts) = (footer.dimensions as usize, footer.sub_vectors as usize);
        let is_whole = parts <= dimensions && [16 * dimensions, 256 * dimensions].contains(&footer.codewords.len());
        is_whole.then(|| Self { dimensions, parts, codewords: footer.codewords.clone() })
    }

    fn codewords_per_part(&self) -> usize {
        self.codewords.len() / self.dimensions
    }

    /// The dimensions of each part.
    fn spans(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.parts).map(|part| part * self.dimensions / self.parts..(part + 1) * self.dimensions / self.parts)
    }

    fn codewords_of(&self, span: &Range<usize>) -> &[f32] {
        let count = self.codewords_per_part();
        &self.codewords[span.start * count..span.end * count]
    }

    fn products<const COUNT: usize>(&self, query: &[f32]) -> Vec<[f32; COUNT]> {
        let table = |span: Range<usize>| {
            let mut products = [0.0; COUNT];
            for (coordinates, value) in self.codewords_of(&span).chunks_exact(COUNT).zip(&query[span]) {
                products.iter_mut().zip(coordinates).for_each(|(product, coordinate)| *product += coordinate * value);
            }
            products
        };
        self.spans().map(table).collect()
    }
}

/// `count` codewords for the dimensions `span` of `sample`, by Lloyd's k-means. The sample is in random order.
fn train_part(sample: &Points, span: Range<usize>, count: usize) -> Vec<f32> {
    let parts = Vec::from_iter(sample.iter().flat_map(|vector| &vector[span.clone()]).copied());

    // The codewords start as the first vectors of the sample, which repeat if there are too few.
    let first = |at: usize| {
        let dimension = at / count;
        let vector = at % count % sample.len();
        parts[vector * span.len() + dimension]
    };
    let mut codewords = Vec::from_iter((0..span.len() * count).map(first));

    for _ in 0..PASSES {
        let mut sums = vec![0.0; codewords.len()];
        let mut sizes = vec![0u32; count];
        for part in parts.chunks_exact(span.len()) {
            let nearest = usize::from(nearest_codeword(&codewords, part));
            sums[nearest..].iter_mut().step_by(count).zip(part).for_each(|(sum, value)| *sum += value);
            sizes[nearest] += 1;
        }
        for ((coordinate, sum), &size) in codewords.iter_mut().zip(sums).zip(sizes.iter().cycle()) {
            if size > 0 {
                *coordinate = sum / size as f32;
            }
        }
    }
    codewords
}

impl Codebook for Product {
    fn encode(&self, rotated: &[f32], codes: &mut Vec<u8>) -> Vec<f32> {
        let count = self.codewords_per_part();
        let mut numbers = Vec::new();
        let mut direction = Vec::new();
        for span in self.spans() {
            let codewords = self.codewords_of(&span);
            let nearest = nearest_codeword(codewords, &rotated[span]);
            direction.extend(codewords[nearest.into()..].iter().step_by(count));
            numbers.push(nearest);
        }

        // Codes of four bits are packed two to a byte.
        match count {
            16 => codes.extend(numbers.chunks(2).map(|pair| pair[0] | pair.get(1).map_or(0, |high| high << 4))),
            _ => codes.extend(numbers),
        }
        direction
    }

    fn tables(&self, rotated_query: &[f32]) -> Tables {
        match self.codewords_per_part() {
            16 => Tables::of_nibbles(&self.products(rotated_query)),
            _ => Tables::Bytes(self.products(rotated_query)),
        }
    }

    fn describe(&self, footer: &mut IvfFooter) {
        footer.sub_vectors = self.parts as u32;
        footer.codewords.clone_from(&self.codewords);
    }
}

//! A segment's footer and pages, as a search holds them.

use std::sync::Arc;

use bytes::Bytes;
use pilum_core::cache::Cached;
use prost::Message;

use super::kernels::into_blocks;
use super::model::Model;
use crate::proto::{IvfFooter, IvfPage, IvfPartition, Place};
use crate::segment::Page;
use crate::vector::Effort;

/// The default probes are for this many neighbours.
const USUAL_K: usize = 10;

pub(super) struct Footer {
    pub model: Arc<Model>,
    pub model_digest: u128,
    pub partitions: Vec<IvfPartition>,
    /// How many partitions hold nearly all of a query's ten neighbours.
    pub usual_probes: u32,
    weight: usize,
}

impl Footer {
    /// How many partitions a search visits at least.
    pub fn probes(&self, effort: Effort) -> usize {
        let usual = f64::from(self.usual_probes) * (effort.k as f64 / USUAL_K as f64).max(1.0).sqrt();
        effort.partitions.unwrap_or(usual as usize).max(1).min(self.partitions.len())
    }
}

impl Page for Footer {
    fn decode(bytes: Bytes) -> Option<Self> {
        let footer = IvfFooter::decode(bytes).ok()?;
        let model = Model::load(&footer)?;
        let weight = model.centroids.heap_bytes()
            + size_of_val(&footer.codewords[..])
            + footer.partitions.len() * (size_of::<IvfPartition>() + size_of::<Place>());
        let model_digest = model.digest();
        let model = Arc::new(model);
        Some(Self { model, model_digest, partitions: footer.partitions, usual_probes: footer.probes, weight })
    }
}

impl Cached for Footer {
    fn weight(&self) -> usize {
        self.weight
    }
}

/// One page of a partition. Each list has an item for each row, or is empty.
pub(super) struct Partition {
    pub rows: Vec<u64>,
    pub last_row: u64,
    pub vectors: Vec<f32>,
    /// In [blocks](super::kernels::BLOCK) if there are `errors`, and else one code after another.
    pub codes: Vec<u8>,
    code_len: usize,
    pub scales: Vec<f32>,
    pub squares: Vec<f32>,
    pub errors: Vec<f32>,
}

impl Partition {
    /// Whether each row has a code of `len` bytes, a scale and a square.
    pub fn has_codes_of(&self, len: usize) -> bool {
        self.code_len == len && self.scales.len() == self.rows.len() && self.squares.len() == self.rows.len()
    }
}

impl Page for Partition {
    fn decode(bytes: Bytes) -> Option<Self> {
        let IvfPage { rows, vectors, mut codes, scales, squares, errors } = IvfPage::decode(bytes).ok()?;
        // This also refuses a page with no rows, which would divide by zero below.
        let last_row = *rows.iter().max()?;
        let code_len = codes.len() / rows.len();
        if codes.len() != code_len * rows.len() || !errors.is_empty() && (errors.len() != rows.len() || code_len == 0) {
            return None;
        }
        if !errors.is_empty() {
            codes = into_blocks(&codes, code_len);
        }
        Some(Self { rows, last_row, vectors, codes, code_len, scales, squares, errors })
    }
}

impl Cached for Partition {
    fn weight(&self) -> usize {
        let floats = [&self.vectors, &self.scales, &self.squares, &self.errors].map(Vec::capacity);
        self.codes.len() + 8 * self.rows.capacity() + 4 * floats.into_iter().sum::<usize>()
    }
}

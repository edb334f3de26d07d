//! A random rotation that takes O(n log n) steps. It spreads each vector evenly over all dimensions, which makes the
//! errors of a code independent of the query.

use std::f32::consts::FRAC_1_SQRT_2;

use rand::Rng;

use crate::ivf::kernels::hadamard;

const ROUNDS: usize = 4;

#[derive(Clone)]
pub(super) struct Rotation {
    /// For each round, 1 or -1 for each dimension.
    factors: Vec<f32>,
}

impl Rotation {
    pub fn random(dimensions: usize, random: &mut impl Rng) -> Self {
        Self { factors: (0..ROUNDS * dimensions).map(|_| if random.random() { -1.0 } else { 1.0 }).collect() }
    }

    pub fn from_signs(dimensions: usize, signs: &[u8]) -> Option<Self> {
        let factor = |at: usize| if signs[at / 8] >> (at % 8) & 1 == 1 { -1.0 } else { 1.0 };
        let is_whole = dimensions > 0 && signs.len() == (ROUNDS * dimensions).div_ceil(8);
        is_whole.then(|| Self { factors: (0..ROUNDS * dimensions).map(factor).collect() })
    }

    pub fn signs(&self) -> Vec<u8> {
        let byte = |factors: &[f32]| factors.iter().rfold(0, |byte, &factor| byte << 1 | u8::from(factor < 0.0));
        self.factors.chunks(8).map(byte).collect()
    }

    pub fn dimensions(&self) -> usize {
        self.factors.len() / ROUNDS
    }

    /// `vector`, padded with zeros and rotated.
    pub fn apply(&self, vector: &[f32]) -> Vec<f32> {
        let dimensions = self.dimensions();
        let mut values = vector.to_vec();
        values.resize(dimensions, 0.0);

        // The transform needs a power of two, so rounds take the first and the last that many in turn.
        let window = 1 << dimensions.ilog2();
        for (round, factors) in self.factors.chunks_exact(dimensions).enumerate() {
            values.iter_mut().zip(factors).for_each(|(value, factor)| *value *= factor);
            hadamard(&mut values[round % 2 * (dimensions - window)..][..window]);
            if window < dimensions {
                let (low, high) = values.split_at_mut(dimensions / 2);
                for (a, b) in low.iter_mut().zip(high) {
                    (*a, *b) = ((*a + *b) * FRAC_1_SQRT_2, (*a - *b) * FRAC_1_SQRT_2);
                }
            }
        }
        values
    }
}

//! `IVF_RQ` keeps the sign of each value of a rotated vector.

use super::rotated::{Codebook, Tables};

pub(super) struct Rabitq;

impl Rabitq {
    /// How many dimensions a vector is rotated into. More make the estimates of short vectors better.
    pub fn padded(dimensions: usize) -> usize {
        dimensions.next_multiple_of(64)
    }
}

impl Codebook for Rabitq {
    fn encode(&self, rotated: &[f32], codes: &mut Vec<u8>) -> Vec<f32> {
        let byte = |values: &[f32]| values.iter().rfold(0, |byte, &value| byte << 1 | u8::from(value > 0.0));
        codes.extend(rotated.chunks(8).map(byte));
        rotated.iter().map(|&value| if value > 0.0 { 1.0 } else { -1.0 }).collect()
    }

    fn tables(&self, rotated_query: &[f32]) -> Tables {
        let table = |values: &[f32; 4]| {
            let signed = |nibble: usize, bit: usize| if nibble >> bit & 1 == 1 { values[bit] } else { -values[bit] };
            std::array::from_fn(|nibble| signed(nibble, 0) + signed(nibble, 1) + signed(nibble, 2) + signed(nibble, 3))
        };
        Tables::of_nibbles(&Vec::from_iter(rotated_query.as_chunks().0.iter().map(table)))
    }
}

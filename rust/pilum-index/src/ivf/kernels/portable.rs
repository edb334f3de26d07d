//! The kernels for any processor.

use simsimd::SpatialSimilarity;

use super::BLOCK;

pub(super) fn byte_products(query: &[i8], codes: &[u8], rows: Option<&[u32]>, out: &mut [f32]) {
    let mut signed = vec![0; query.len()];
    for at in 0..rows.map_or(codes.len() / query.len(), <[u32]>::len) {
        let row = rows.map_or(at, |rows| rows[at] as usize);
        signed.iter_mut().zip(&codes[row * query.len()..]).for_each(|(signed, &byte)| *signed = byte as i8);
        out[row] = i8::dot(query, &signed).unwrap_or(0.0) as f32;
    }
}

pub(super) fn nibble_sums(tables: &[[[u8; 16]; 2]], blocks: &[u8], out: &mut [f32]) {
    sums(tables, blocks, out, |[low, high], byte| f32::from(low[byte & 15]) + f32::from(high[byte >> 4]));
}

pub(super) fn byte_sums(tables: &[[f32; 256]], blocks: &[u8], out: &mut [f32]) {
    sums(tables, blocks, out, |table, byte| table[byte]);
}

fn sums<Table>(tables: &[Table], blocks: &[u8], out: &mut [f32], entry: impl Fn(&Table, usize) -> f32) {
    for (block, sums) in blocks.chunks_exact(BLOCK * tables.len()).zip(out.chunks_exact_mut(BLOCK)) {
        sums.fill(0.0);
        for (bytes, table) in block.chunks_exact(BLOCK).zip(tables) {
            sums.iter_mut().zip(bytes).for_each(|(sum, &byte)| *sum += entry(table, byte.into()));
        }
    }
}

#[inline(always)]
pub(super) fn nearest_codeword(codewords: &[f32], part: &[f32]) -> u8 {
    const LANES: usize = 16;
    let (lanes, _) = codewords.as_chunks::<LANES>();
    let per_dimension = lanes.len() / part.len();

    // A distance is never negative, so its bits sort as it does. The codeword's number replaces its lowest byte, so
    // that one minimum finds both.
    let mut least = [u32::MAX; LANES];
    for first in 0..per_dimension {
        let mut distances = [0.0f32; LANES];
        for (dimension, value) in part.iter().enumerate() {
            let coordinates = &lanes[dimension * per_dimension + first];
            for lane in 0..LANES {
                distances[lane] += (coordinates[lane] - value) * (coordinates[lane] - value);
            }
        }
        for lane in 0..LANES {
            least[lane] = least[lane].min(distances[lane].to_bits() & !0xff | (first * LANES + lane) as u32);
        }
    }
    least.into_iter().min().unwrap_or(0) as u8
}

#[inline(always)]
pub(super) fn hadamard(values: &mut [f32]) {
    let scale = (values.len() as f32).sqrt().recip();
    let mut half = 1;
    if values.len() >= 8 {
        // The first three steps stay within eight values, where a loop over slices would not be vectorised.
        for eight in values.as_chunks_mut::<8>().0 {
            for half in [1, 2, 4] {
                let old = *eight;
                *eight = std::array::from_fn(|at| if at & half == 0 { old[at] } else { -old[at] } + old[at ^ half]);
            }
        }
        half = 8;
    }
    while half < values.len() {
        for pair in values.chunks_exact_mut(2 * half) {
            let (low, high) = pair.split_at_mut(half);
            low.iter_mut().zip(high).for_each(|(a, b)| (*a, *b) = (*a + *b, *a - *b));
        }
        half *= 2;
    }
    values.iter_mut().for_each(|value| *value *= scale);
}

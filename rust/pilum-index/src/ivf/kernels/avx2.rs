//! The kernels for processors with AVX2. One shuffle looks up 32 table entries, which no compiler makes of plain code.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::{BLOCK, portable};

/// The entries of this many pairs of tables add up to less than 2^16.
pub(super) const PAIRS_PER_SUM: usize = 128;
/// A scan prefetches this many bytes ahead. It would stall otherwise, since the hardware prefetcher stops at each page.
pub(super) const AHEAD: usize = 2048;

/// Whether the processor can run this module.
pub(super) fn is_detected() -> bool {
    is_x86_feature_detected!("avx2")
}

#[inline]
#[target_feature(enable = "avx2")]
fn load<Byte: Copy>(bytes: &[Byte; 32]) -> __m256i {
    const { assert!(size_of::<Byte>() == 1) };
    // SAFETY: it reads the 32 bytes of the array, which need no alignment.
    unsafe { _mm256_loadu_si256(bytes.as_ptr().cast()) }
}

/// Prefetches the cache line `distance` bytes after the start of `bytes`. That may lie beyond the slice.
#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn prefetch(bytes: &[u8], distance: usize) {
    _mm_prefetch::<_MM_HINT_T0>(bytes.as_ptr().wrapping_add(distance).cast());
}

/// The table in both halves of a register.
#[inline]
#[target_feature(enable = "avx2")]
fn load_twice(table: &[u8; 16]) -> __m256i {
    // SAFETY: it reads the 16 bytes of the array, which need no alignment.
    _mm256_broadcastsi128_si256(unsafe { _mm_loadu_si128(table.as_ptr().cast()) })
}

#[target_feature(enable = "avx2")]
pub(super) fn byte_products(query: &[i8], codes: &[u8], rows: Option<&[u32]>, out: &mut [f32]) {
    for &row in rows.into_iter().flatten() {
        let code = &codes[row as usize * query.len()..][..query.len()];
        code.chunks(64).take(4).for_each(|line| prefetch(line, 0));
    }
    let width = query.len();
    let count = rows.map_or(codes.len() / width, <[u32]>::len);
    for first in (0..count).step_by(4) {
        // The last row stands in for any that are missing.
        let row = |at: usize| at.min(count - 1);
        let row = |at: usize| rows.map_or(row(at), |rows| rows[row(at)] as usize);
        let four = [row(first), row(first + 1), row(first + 2), row(first + 3)];
        let code = |at: usize| &codes[four[at] * width..][..width];

        let ahead = if rows.is_none() { AHEAD } else { 0 };
        let products = four_products(query, [code(0), code(1), code(2), code(3)], ahead);
        for (row, product) in four.into_iter().zip(products) {
            out[row] = product as f32;
        }
    }
}

/// Four codes share each load of the query, and the last steps of their sums.
#[inline]
#[target_feature(enable = "avx2")]
fn four_products(query: &[i8], codes: [&[u8]; 4], ahead: usize) -> [i32; 4] {
    let (whole, rest) = query.as_chunks::<32>();
    let mut sums = [_mm256_setzero_si256(); 4];
    for (at, query) in whole.iter().enumerate() {
        let query = load(query);
        let magnitudes = _mm256_abs_epi8(query);
        for (sum, code) in sums.iter_mut().zip(codes) {
            let code = &code.as_chunks::<32>().0[at];
            prefetch(code, ahead);
            // One factor must have no sign. Neither is below -127, so a pair of products fits 16 bits.
            let pairs = _mm256_maddubs_epi16(magnitudes, _mm256_sign_epi8(load(code), query));
            *sum = _mm256_add_epi32(*sum, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
        }
    }
    let halves = _mm256_hadd_epi32(_mm256_hadd_epi32(sums[0], sums[1]), _mm256_hadd_epi32(sums[2], sums[3]));
    let totals = _mm_add_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256::<1>(halves));
    // SAFETY: both are 16 bytes of integers.
    let mut totals: [i32; 4] = unsafe { std::mem::transmute(totals) };

    if !rest.is_empty() {
        for (total, code) in totals.iter_mut().zip(codes) {
            let pairs = rest.iter().zip(code.as_chunks::<32>().1);
            *total = pairs.fold(*total, |sum, (&a, &b)| sum.wrapping_add(i32::from(a) * i32::from(b as i8)));
        }
    }
    totals
}

#[target_feature(enable = "avx2")]
pub(super) fn nibble_sums(tables: &[[[u8; 16]; 2]], blocks: &[u8], out: &mut [f32]) {
    let nibble = _mm256_set1_epi8(15);
    let (columns, _) = blocks.as_chunks::<BLOCK>();
    for (block, sums) in columns.chunks_exact(tables.len()).zip(out.as_chunks_mut::<BLOCK>().0) {
        sums.fill(0.0);
        for (block, tables) in block.chunks(PAIRS_PER_SUM).zip(tables.chunks(PAIRS_PER_SUM)) {
            // Each lane of 16 bits has an even vector's entry in its low byte, and an odd one's in its high byte.
            let (mut both, mut odd) = (_mm256_setzero_si256(), _mm256_setzero_si256());
            for (bytes, [low, high]) in block.iter().zip(tables) {
                prefetch(bytes, AHEAD);
                let bytes = load(bytes);
                let low = _mm256_shuffle_epi8(load_twice(low), _mm256_and_si256(bytes, nibble));
                let high =
                    _mm256_shuffle_epi8(load_twice(high), _mm256_and_si256(_mm256_srli_epi16::<4>(bytes), nibble));
                both = _mm256_add_epi16(both, _mm256_add_epi16(low, high));
                odd =
                    _mm256_add_epi16(odd, _mm256_add_epi16(_mm256_srli_epi16::<8>(low), _mm256_srli_epi16::<8>(high)));
            }
            add_in_order(sums, both, odd);
        }
    }
}

/// Adds to the `sums` of a block. `odd` has the odd vectors' parts, and `both` the even ones' plus 256 times those.
#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn add_in_order(sums: &mut [f32; BLOCK], both: __m256i, odd: __m256i) {
    let even = _mm256_sub_epi16(both, _mm256_slli_epi16::<8>(odd));
    let (first, second) = (_mm256_unpacklo_epi16(even, odd), _mm256_unpackhi_epi16(even, odd));
    let in_order = [_mm256_permute2x128_si256::<0x20>(first, second), _mm256_permute2x128_si256::<0x31>(first, second)];
    // SAFETY: both are 64 bytes of integers.
    let in_order: [u16; BLOCK] = unsafe { std::mem::transmute(in_order) };
    sums.iter_mut().zip(in_order).for_each(|(sum, part)| *sum += f32::from(part));
}

#[target_feature(enable = "avx2")]
pub(super) fn byte_sums(tables: &[[f32; 256]], blocks: &[u8], out: &mut [f32]) {
    let (columns, _) = blocks.as_chunks::<BLOCK>();
    for (block, out) in columns.chunks_exact(tables.len()).zip(out.as_chunks_mut::<BLOCK>().0) {
        let mut sums = [_mm256_setzero_ps(); BLOCK / 8];
        for (bytes, table) in block.iter().zip(tables) {
            for (sum, eight) in sums.iter_mut().zip(bytes.as_chunks::<8>().0) {
                let places = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(i64::from_le_bytes(*eight)));
                // SAFETY: each place is a byte, and the table has an entry for every byte.
                *sum = _mm256_add_ps(*sum, unsafe { _mm256_i32gather_ps::<4>(table.as_ptr(), places) });
            }
        }
        // SAFETY: both are 32 floats.
        *out = unsafe { std::mem::transmute::<[__m256; BLOCK / 8], [f32; BLOCK]>(sums) };
    }
}

#[target_feature(enable = "avx2")]
pub(super) fn nearest_codeword(codewords: &[f32], part: &[f32]) -> u8 {
    portable::nearest_codeword(codewords, part)
}

#[target_feature(enable = "avx2")]
pub(super) fn hadamard(values: &mut [f32]) {
    portable::hadamard(values);
}

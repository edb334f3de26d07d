//! The two kernels that bound a batch of queries, for processors with AVX-512 and its byte instructions.
//!
//! On a page that is in the cache, they are about 2.5 and 1.7 times as fast as with AVX2. Where the page comes from
//! memory, as for a single query, they save about a tenth.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::BLOCK;
use super::avx2::{self, AHEAD, PAIRS_PER_SUM, add_in_order, prefetch};

/// Whether the processor can run this module.
pub(super) fn is_detected() -> bool {
    is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512vbmi")
        && is_x86_feature_detected!("avx512vnni")
}

/// Up to 64 of `bytes`, and then zeros.
#[inline]
#[target_feature(enable = "avx512bw")]
fn load<Byte: Copy>(bytes: &[Byte]) -> __m512i {
    const { assert!(size_of::<Byte>() == 1) };
    let mask = if bytes.len() < 64 { (1 << bytes.len()) - 1 } else { u64::MAX };
    // SAFETY: it reads only the bytes under the mask, which are in the slice and need no alignment.
    unsafe { _mm512_maskz_loadu_epi8(mask, bytes.as_ptr().cast()) }
}

#[target_feature(enable = "avx512bw,avx512vnni")]
pub(super) fn byte_products(query: &[i8], codes: &[u8], rows: Option<&[u32]>, out: &mut [f32]) {
    // Scattered rows wait for memory, however wide the registers are.
    if rows.is_some() {
        return avx2::byte_products(query, codes, rows, out);
    }
    // One factor must have no sign. So 128 is added to each byte of a code, and its share is taken off again.
    let excess = query.iter().fold(0i32, |sum, &value| sum.wrapping_add(128 * i32::from(value)));

    let mut fours = codes.chunks_exact(4 * query.len());
    let done = 4 * fours.len();
    for (four, out) in fours.by_ref().zip(out[..done].as_chunks_mut::<4>().0) {
        let products = _mm_sub_epi32(four_raised_products(query, four), _mm_set1_epi32(excess));
        // SAFETY: both are four floats.
        *out = unsafe { std::mem::transmute::<__m128, [f32; 4]>(_mm_cvtepi32_ps(products)) };
    }
    avx2::byte_products(query, fours.remainder(), None, &mut out[done..]);
}

/// The products of `query` with `four` codes, each byte of which is raised by 128.
#[inline]
#[target_feature(enable = "avx512bw,avx512vnni")]
fn four_raised_products(query: &[i8], four: &[u8]) -> __m128i {
    let code = |number: usize| four[number * query.len()..][..query.len()].as_chunks::<64>();
    let codes = [code(0), code(1), code(2), code(3)];
    let add = |sum: __m512i, code: &[u8], query: __m512i| {
        prefetch(code, AHEAD);
        _mm512_dpbusd_epi32(sum, _mm512_xor_si512(load(code), _mm512_set1_epi8(i8::MIN)), query)
    };

    let mut sums = [_mm512_setzero_si512(); 4];
    let (whole, rest) = query.as_chunks::<64>();
    for (at, query) in whole.iter().enumerate() {
        for (sum, (code, _)) in sums.iter_mut().zip(codes) {
            *sum = add(*sum, &code[at], load(query));
        }
    }
    if !rest.is_empty() {
        for (sum, (_, code)) in sums.iter_mut().zip(codes) {
            *sum = add(*sum, code, load(rest));
        }
    }

    // Each quarter of `mixed` has a part of all four sums.
    let pair = |a, b| _mm512_add_epi32(_mm512_unpacklo_epi32(a, b), _mm512_unpackhi_epi32(a, b));
    let (first, second) = (pair(sums[0], sums[1]), pair(sums[2], sums[3]));
    let mixed = _mm512_add_epi32(_mm512_unpacklo_epi64(first, second), _mm512_unpackhi_epi64(first, second));
    let halves = _mm256_add_epi32(_mm512_castsi512_si256(mixed), _mm512_extracti64x4_epi64::<1>(mixed));
    _mm_add_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256::<1>(halves))
}

/// A register holds two bytes of each code of a block, and another holds their four tables.
#[target_feature(enable = "avx512bw,avx512vbmi")]
pub(super) fn nibble_sums(tables: &[[[u8; 16]; 2]], blocks: &[u8], out: &mut [f32]) {
    let by_half = |first: i8, second: i8| _mm512_inserti64x4::<1>(_mm512_set1_epi8(first), _mm256_set1_epi8(second));
    let (low_tables, high_tables) = (by_half(0, 32), by_half(16, 48));
    let look_up = |nibbles: __m512i, starts: __m512i, tables: __m512i| {
        _mm512_permutexvar_epi8(_mm512_or_si512(_mm512_and_si512(nibbles, _mm512_set1_epi8(15)), starts), tables)
    };
    let add_halves = |sums| _mm256_add_epi16(_mm512_castsi512_si256(sums), _mm512_extracti64x4_epi64::<1>(sums));

    let tables = tables.as_flattened().as_flattened();
    for (block, sums) in blocks.chunks_exact(tables.len()).zip(out.as_chunks_mut::<BLOCK>().0) {
        sums.fill(0.0);
        for (block, tables) in block.chunks(PAIRS_PER_SUM * BLOCK).zip(tables.chunks(PAIRS_PER_SUM * BLOCK)) {
            // Each lane of 16 bits has an even vector's entry in its low byte, and an odd one's in its high byte.
            let (mut both, mut odd) = (_mm512_setzero_si512(), _mm512_setzero_si512());
            let mut add = |bytes: &[u8], tables: &[u8]| {
                prefetch(bytes, AHEAD);
                let (bytes, tables) = (load(bytes), load(tables));
                let low = look_up(bytes, low_tables, tables);
                let high = look_up(_mm512_srli_epi16::<4>(bytes), high_tables, tables);
                both = _mm512_add_epi16(both, _mm512_add_epi16(low, high));
                odd =
                    _mm512_add_epi16(odd, _mm512_add_epi16(_mm512_srli_epi16::<8>(low), _mm512_srli_epi16::<8>(high)));
            };
            let (whole, rest) = block.as_chunks::<64>();
            let (whole_tables, rest_tables) = tables.as_chunks::<64>();
            whole.iter().zip(whole_tables).for_each(|(bytes, tables)| add(bytes, tables));
            if !rest.is_empty() {
                add(rest, rest_tables);
            }
            add_in_order(sums, add_halves(both), add_halves(odd));
        }
    }
}

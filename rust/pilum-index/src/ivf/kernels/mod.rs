//! The inner loops of a build and a search. Each runs with the widest instructions that it and the processor have, and
//! gives the same result with any, but for the rounding of floats.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod portable;

/// Codes are scanned in blocks of this many vectors. A block has the first byte of each code, then the second, and so on.
pub(super) const BLOCK: usize = 32;

/// Defines a function that calls its namesake in the first of some modules that the processor can run.
macro_rules! dispatched {
    ($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),*) $(-> $output:ty)?, in $($module:ident),+) => {
        $(#[$doc])*
        pub(super) fn $name($($argument: $type),*) $(-> $output)? {
            dispatched!(@try $name ($($argument),*) $($module)+);
            portable::$name($($argument),*)
        }
    };
    (@try $name:ident $arguments:tt $($module:ident)+) => {$(
        #[cfg(target_arch = "x86_64")]
        if $module::is_detected() {
            #[allow(unsafe_code)]
            // SAFETY: the function needs only what its module has just detected.
            return unsafe { $module::$name $arguments };
        }
    )+};
}

dispatched! {
    /// Sets `out` to the dot product of `query` with each row of `codes`, or with those at `rows` alone.
    fn byte_products(query: &[i8], codes: &[u8], rows: Option<&[u32]>, out: &mut [f32]), in avx512, avx2
}

dispatched! {
    /// For each code in `blocks`, the sum of what its halves of bytes look up. `tables` has two for each byte.
    fn nibble_sums(tables: &[[[u8; 16]; 2]], blocks: &[u8], out: &mut [f32]), in avx512, avx2
}

dispatched! {
    /// For each code in `blocks`, the sum of what its bytes look up.
    fn byte_sums(tables: &[[f32; 256]], blocks: &[u8], out: &mut [f32]), in avx2
}

dispatched! {
    /// The codeword nearest to `part`. `codewords` has the first coordinate of each, then the second, and so on; their
    /// number is a multiple of 16.
    fn nearest_codeword(codewords: &[f32], part: &[f32]) -> u8, in avx2
}

dispatched! {
    /// The Walsh-Hadamard transform of values whose number is a power of two, scaled to keep their length.
    fn hadamard(values: &mut [f32]), in avx2
}

/// Writes `values` to `codes` as signed bytes, and returns what to multiply those by.
pub(super) fn quantize(values: &[f32], codes: &mut [i8]) -> f32 {
    // The bits of floats with no sign sort as the floats do, and integers are compared several at a time.
    let largest = f32::from_bits(values.iter().map(|value| value.abs().to_bits()).max().unwrap_or(0));
    let factor = if (127.0 / largest).is_finite() { 127.0 / largest } else { 0.0 };
    // Adding this leaves the nearest integer in the low bits.
    const ROUNDER: f32 = (3 << 22) as f32;
    codes.iter_mut().zip(values).for_each(|(code, value)| *code = (value * factor + ROUNDER).to_bits() as i8);
    largest / 127.0
}

/// Codes of `width` bytes, one after another, as blocks. The last block is padded.
pub(super) fn into_blocks(codes: &[u8], width: usize) -> Vec<u8> {
    let mut blocks = vec![0; (codes.len() / width).next_multiple_of(BLOCK) * width];
    for (row, code) in codes.chunks_exact(width).enumerate() {
        let places = blocks[row / BLOCK * BLOCK * width + row % BLOCK..].iter_mut().step_by(BLOCK);
        places.zip(code).for_each(|(place, byte)| *place = *byte);
    }
    blocks
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    const ROWS: usize = 70;
    const WIDTHS: [usize; 8] = [1, 31, 32, 64, 100, 128, 129, 300];

    mod without_avx512 {
        use super::*;

        dispatched!(fn byte_products(query: &[i8], codes: &[u8], rows: Option<&[u32]>, out: &mut [f32]), in avx2);
        dispatched!(fn nibble_sums(tables: &[[[u8; 16]; 2]], blocks: &[u8], out: &mut [f32]), in avx2);
    }

    #[test]
    fn every_processor_gives_the_products_of_bytes() {
        let mut random = StdRng::seed_from_u64(0);
        for width in WIDTHS {
            let mut signed = |count| Vec::from_iter((0..count).map(|_| random.random_range(-127..=127i8)));
            let (query, rows) = (signed(width), signed(ROWS * width));
            let product = |row: &[i8]| row.iter().zip(&query).map(|(&a, &b)| f32::from(a) * f32::from(b)).sum::<f32>();
            let codes = Vec::from_iter(rows.iter().map(|&code| code as u8));

            for kernel in [byte_products, without_avx512::byte_products, portable::byte_products] {
                let mut out = [0.0; ROWS];
                kernel(&query, &codes, None, &mut out);
                assert_eq!(out[..], Vec::from_iter(rows.chunks(width).map(product)));

                let (some, mut picked) = ([1, 2, 17, 40, 68], [0.0; ROWS]);
                kernel(&query, &codes, Some(&some), &mut picked);
                let expected = (0..).zip(out).map(|(row, product)| if some.contains(&row) { product } else { 0.0 });
                assert_eq!(picked[..], Vec::from_iter(expected));
            }
        }
    }

    #[test]
    fn every_processor_gives_the_sums_of_table_entries() {
        let mut random = StdRng::seed_from_u64(0);
        for width in WIDTHS {
            let codes = Vec::from_iter((0..ROWS * width).map(|_| random.random::<u8>()));
            // Large entries would overflow a sum of 16 bits that went on for too long.
            let halves =
                Vec::from_iter((0..width).map(|_| random.random::<[[u8; 16]; 2]>().map(|t| t.map(|e| e | 224))));
            let entry =
                |[low, high]: &[[u8; 16]; 2], byte: usize| f32::from(low[byte & 15]) + f32::from(high[byte >> 4]);
            let whole = Vec::from_iter(halves.iter().map(|pair| std::array::from_fn(|byte| entry(pair, byte))));
            let sum = |code: &[u8]| code.iter().zip(&halves).map(|(&byte, pair)| entry(pair, byte.into())).sum::<f32>();
            let (expected, blocks) = (Vec::from_iter(codes.chunks(width).map(sum)), into_blocks(&codes, width));

            let mut outs = [[f32::NAN; ROWS.next_multiple_of(BLOCK)]; 5];
            nibble_sums(&halves, &blocks, &mut outs[0]);
            portable::nibble_sums(&halves, &blocks, &mut outs[1]);
            byte_sums(&whole, &blocks, &mut outs[2]);
            portable::byte_sums(&whole, &blocks, &mut outs[3]);
            without_avx512::nibble_sums(&halves, &blocks, &mut outs[4]);
            outs.iter().for_each(|out| assert_eq!(out[..ROWS], expected));
        }
    }
}

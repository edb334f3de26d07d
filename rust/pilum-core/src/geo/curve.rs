//! The position of a box's centre on a Hilbert curve, so that boxes which sort together lie together.
//!
//! The grid is fixed, not fitted to the data. So one pass is enough, and all writes of a dataset agree on the order.

use super::Box2D;

/// The bytes of a position: 48 bits for each axis.
pub const CURVE_KEY_LEN: usize = 12;

const BITS: u32 = 48;
/// Up to here, which holds degrees and the metres of any map projection, cells are even and 2^-21 wide.
const EVEN_UP_TO: f64 = (1u64 << 25) as f64;
const EVEN_CELLS: u64 = 1 << (BITS - 2);

/// For each of the curve's four turns and each two bits of x and of y: four bits of the position, and the next turn.
const STEPS: [u8; 64] = {
    let (mut steps, mut entry) = ([0; 64], 0);
    while entry < 64 {
        // A turn is whether the axes are exchanged (1), and whether both are reversed (2).
        let (mut turn, mut position, mut bit) = (entry >> 4, 0, 2);
        while bit > 0 {
            bit -= 1;
            let (x, y) = ((entry >> (2 + bit) ^ turn >> 1) & 1, (entry >> bit ^ turn >> 1) & 1);
            let (x, y) = if turn & 1 == 1 { (y, x) } else { (x, y) };
            position = position << 2 | (3 * x) ^ y;
            turn ^= if y == 0 { 1 | x << 1 } else { 0 };
        }
        steps[entry] = (position << 2 | turn) as u8;
        entry += 1;
    }
    steps
};

/// Bytes that sort as the centres of boxes lie along the curve.
pub fn curve_key(of: &Box2D) -> [u8; CURVE_KEY_LEN] {
    let (x, y) = (cell(of.xmin / 2.0 + of.xmax / 2.0), cell(of.ymin / 2.0 + of.ymax / 2.0));
    let (mut position, mut turn) = (0u128, 0);
    for shift in (0..BITS).step_by(2).rev() {
        let step = STEPS[turn << 4 | ((x >> shift & 3) << 2 | y >> shift & 3) as usize];
        (position, turn) = (position << 4 | u128::from(step >> 2), usize::from(step & 3));
    }
    position.to_be_bytes().last_chunk().copied().unwrap_or_default()
}

/// Beyond the even cells, they widen as floats do.
fn cell(coordinate: f64) -> u64 {
    let distance = coordinate.abs();
    let steps = if distance >= EVEN_UP_TO {
        EVEN_CELLS + ((distance.to_bits() - EVEN_UP_TO.to_bits()) >> (64 - BITS))
    } else {
        (distance / EVEN_UP_TO * EVEN_CELLS as f64) as u64
    };
    if coordinate < 0.0 { 2 * EVEN_CELLS - 1 - steps } else { 2 * EVEN_CELLS + steps }
}

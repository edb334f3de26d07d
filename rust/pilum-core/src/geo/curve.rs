//! The position of a box's centre on a Hilbert curve, so that boxes which sort together lie together.
//!
//! The grid is fixed, not fitted to the data. So one pass is enough, and all writes of a dataset agree on the order.

use super::Box2D;

/// The bytes of a position: 48 bits for each axis.
pub const CURVE_KEY_LEN: usize = 12;

const BITS: u32 = 48;
/// Cells are all 2^-21 wide up to this distance from 0, which covers degrees and the metres of any map projection.
const EVEN_UP_TO: f64 = (1u64 << 25) as f64;
const EVEN_CELLS: u64 = 1 << (BITS - 2);

/// The curve as a state machine. The index is one of its four orientations, two bits of x and two bits of y. The entry
/// is four bits of the position, and the next orientation.
const STEPS: [u8; 64] = {
    let mut steps = [0; 64];
    let mut entry = 0;
    while entry < 64 {
        // An orientation says whether the axes are exchanged (1), and whether both are reversed (2).
        let mut orientation = entry >> 4;
        let mut position = 0;
        let mut bit = 2;
        while bit > 0 {
            bit -= 1;
            let reversed = orientation >> 1;
            let x = ((entry >> (2 + bit)) ^ reversed) & 1;
            let y = ((entry >> bit) ^ reversed) & 1;
            let (x, y) = if orientation & 1 == 1 { (y, x) } else { (x, y) };
            position = position << 2 | (3 * x) ^ y;
            orientation ^= if y == 0 { 1 | x << 1 } else { 0 };
        }
        steps[entry] = (position << 2 | orientation) as u8;
        entry += 1;
    }
    steps
};

/// Bytes that sort as the centres of boxes lie along the curve.
pub fn curve_key(of: &Box2D) -> [u8; CURVE_KEY_LEN] {
    let x = cell(of.xmin / 2.0 + of.xmax / 2.0);
    let y = cell(of.ymin / 2.0 + of.ymax / 2.0);

    let mut position = 0u128;
    let mut orientation = 0;
    for shift in (0..BITS).step_by(2).rev() {
        let step = STEPS[orientation << 4 | ((x >> shift & 3) << 2 | y >> shift & 3) as usize];
        position = position << 4 | u128::from(step >> 2);
        orientation = usize::from(step & 3);
    }
    position.to_be_bytes().last_chunk().copied().unwrap_or_default()
}

/// The cell of the grid that holds `coordinate`. Past [`EVEN_UP_TO`], cells widen as the gaps between floats do.
fn cell(coordinate: f64) -> u64 {
    let distance = coordinate.abs();
    let steps = if distance >= EVEN_UP_TO {
        EVEN_CELLS + ((distance.to_bits() - EVEN_UP_TO.to_bits()) >> (64 - BITS))
    } else {
        (distance / EVEN_UP_TO * EVEN_CELLS as f64) as u64
    };
    if coordinate < 0.0 { 2 * EVEN_CELLS - 1 - steps } else { 2 * EVEN_CELLS + steps }
}

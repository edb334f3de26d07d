//! A node as it is stored: its entries end to end, in little-endian words. Each is a box, and then in a leaf its row, or
//! in a branch the offset and length of the child that the box bounds.

use std::ops::Range;

use pilum_core::geo::Box2D;

/// The entries of a full node. A leaf then takes 4 KiB.
pub(super) const FAN_OUT: usize = 102;
pub(super) const BOX_LEN: usize = 32;

pub(super) fn box_bytes(bounds: Box2D) -> [[u8; 8]; 4] {
    <[f64; 4]>::from(bounds).map(f64::to_le_bytes)
}

/// The box that `words` start with.
#[inline]
pub(super) fn read_box(words: &[[u8; 8]]) -> Box2D {
    [words[0], words[1], words[2], words[3]].map(f64::from_le_bytes).into()
}

/// The boxes of a leaf, with their rows.
pub(super) fn entries(leaf: &[u8]) -> impl Iterator<Item = (Box2D, u64)> {
    leaf.as_chunks::<8>().0.as_chunks::<5>().0.iter().map(|entry| (read_box(entry), u64::from_le_bytes(entry[4])))
}

/// The children of a branch: their bounds, and where they are.
pub(super) fn children(branch: &[u8]) -> impl Iterator<Item = (Box2D, Range<u64>)> {
    branch.as_chunks::<8>().0.as_chunks::<6>().0.iter().map(|entry| {
        let [offset, len] = [entry[4], entry[5]].map(u64::from_le_bytes);
        (read_box(entry), offset..offset.saturating_add(len))
    })
}

/// Gathers the entries of one node.
#[derive(Default)]
pub(super) struct NodeBuilder {
    pub bytes: Vec<u8>,
    pub len: usize,
    pub bounds: Option<Box2D>,
}

impl NodeBuilder {
    pub fn push(&mut self, bounds: Box2D, words: &[u64]) {
        self.bytes.extend(box_bytes(bounds).as_flattened());
        self.bytes.extend(words.iter().flat_map(|word| word.to_le_bytes()));
        self.bounds = Some(self.bounds.map_or(bounds, |all| all.union(&bounds)));
        self.len += 1;
    }
}

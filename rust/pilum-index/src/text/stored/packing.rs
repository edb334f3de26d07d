//! Integers in few bytes: varints, and runs of any length that are packed to one width and read at any place.

use bitpacking::{BitPacker, BitPacker1x};

/// This many packed values can be unpacked at once.
pub(super) const GROUP: usize = BitPacker1x::BLOCK_LEN;

pub(in crate::text) fn put_varint(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline]
pub(in crate::text) fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

/// Appends `values`, lowest bits first, and returns their width in bits.
pub(super) fn pack(values: &[u32], out: &mut Vec<u8>) -> u8 {
    let width = u32::BITS - values.iter().fold(0, |all, value| all | value).leading_zeros();
    let (mut pending, mut bits) = (0u64, 0);
    for &value in values {
        pending |= u64::from(value) << bits;
        bits += width;
        if bits >= u32::BITS {
            out.extend((pending as u32).to_le_bytes());
            pending >>= u32::BITS;
            bits -= u32::BITS;
        }
    }
    out.extend(&pending.to_le_bytes()[..bits.div_ceil(8) as usize]);
    width as u8
}

pub(super) fn packed_len(count: usize, width: u8) -> usize {
    (count * usize::from(width)).div_ceil(8)
}

/// Values that [`pack`] wrote. Any past the end of the bytes is 0.
#[derive(Clone, Copy, Default)]
pub(super) struct Packed<'a> {
    bytes: &'a [u8],
    width: usize,
}

impl<'a> Packed<'a> {
    /// Those from `start` on.
    #[inline]
    pub fn new(bytes: &'a [u8], start: usize, width: u8) -> Self {
        Self { bytes: bytes.get(start..).unwrap_or_default(), width: usize::from(width).min(32) }
    }

    /// Those that follow a byte with their width.
    #[inline]
    pub fn after_width(bytes: &'a [u8], start: usize) -> Self {
        Self::new(bytes, start + 1, bytes.get(start).copied().unwrap_or(0))
    }

    #[inline]
    pub fn get(self, index: usize) -> u32 {
        let bit = index * self.width;
        let rest = self.bytes.get(bit / 8..).unwrap_or_default();
        let word = rest.first_chunk().map_or_else(|| short_word(rest), |word| u64::from_le_bytes(*word));
        (word >> (bit % 8) & ((1 << self.width) - 1)) as u32
    }

    /// Puts the group of values with this number in `out`.
    #[inline]
    pub fn get_group(self, number: usize, out: &mut [u32; GROUP]) {
        let len = GROUP * self.width / 8;
        match self.bytes.get(number * len..(number + 1) * len) {
            Some(bytes) => _ = BitPacker1x::new().decompress(bytes, out, self.width as u8),
            None => out.iter_mut().zip(number * GROUP..).for_each(|(value, index)| *value = self.get(index)),
        }
    }
}

#[cold]
fn short_word(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
}

/// Appends a byte with the width of `values`, and then those.
pub(super) fn pack_after_width(values: &[u32], out: &mut Vec<u8>) {
    let start = out.len();
    out.push(0);
    out[start] = pack(values, out);
}

#[test]
fn packed_values_of_every_width_read_back() {
    for width in 0..=32u8 {
        let values = Vec::from_iter((0..37).map(|at| (((1u64 << width) - 1) >> (at % 5)) as u32));
        let mut bytes = Vec::new();
        assert_eq!(pack(&values, &mut bytes), width);
        assert_eq!(bytes.len(), packed_len(values.len(), width));
        assert_eq!(Vec::from_iter((0..values.len()).map(|at| Packed::new(&bytes, 0, width).get(at))), values);
    }
}

//! The integers that Parquet's encodings are made of.

use std::ops::Range;

use bitpacking::{BitPacker, BitPacker1x};

use crate::damage::{Damage, Decoded};

/// This many packed values can be unpacked at once.
pub(crate) const GROUP: usize = BitPacker1x::BLOCK_LEN;
/// Fewer values of a group are quicker one by one.
const LEAST_OF_GROUP: usize = 8;

/// Takes `len` bytes off the front of `rest`.
#[inline]
pub(crate) fn take<'a>(rest: &mut &'a [u8], len: usize) -> Decoded<&'a [u8]> {
    rest.split_off(..len).ok_or_else(Damage::truncated)
}

/// Takes a four-byte length, and then that many bytes, off the front of `rest`.
#[inline]
pub(crate) fn take_prefixed<'a>(rest: &mut &'a [u8]) -> Decoded<&'a [u8]> {
    let (len, after) = rest.split_first_chunk().ok_or_else(Damage::truncated)?;
    *rest = after;
    take(rest, u32::from_le_bytes(*len) as usize)
}

/// Takes an unsigned LEB128 integer off the front of `rest`.
#[inline]
pub(crate) fn varint(rest: &mut &[u8]) -> Decoded<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = rest.split_off_first().ok_or_else(Damage::truncated)?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Ok(value);
        }
    }
    Err(Damage::new("a page holds an integer of more than 64 bits"))
}

/// Takes a zigzag-encoded signed integer off the front of `rest`.
#[inline]
pub(crate) fn zigzag(rest: &mut &[u8]) -> Decoded<i64> {
    varint(rest).map(|value| (value >> 1) as i64 ^ -((value & 1) as i64))
}

/// Value `index` of values packed at `width` bits each, least significant bit first. `width` is 1 to 64.
#[inline(always)]
pub(crate) fn unpack(packed: &[u8], index: usize, width: usize) -> u64 {
    let (byte, shift) = (index * width / 8, index * width % 8);
    let word = match packed.get(byte..byte + 8) {
        Some(eight) if width <= 56 => u64::from_le_bytes(eight.try_into().unwrap_or_default()) >> shift,
        _ => (padded(packed, byte) >> shift) as u64,
    };
    word & (u64::MAX >> (64 - width))
}

/// Puts the group of values from `first` on, of those that [`unpack`] reads, in `out`. Returns false if they must be
/// read one by one.
#[inline(always)]
pub(crate) fn unpack_group(packed: &[u8], first: usize, width: usize, out: &mut [u32; GROUP]) -> bool {
    // Any eighth value starts at a whole byte.
    let bytes = packed.get(first * width / 8..(first + GROUP) * width / 8);
    let Some(bytes) = bytes.filter(|_| first.is_multiple_of(8) && width <= 32) else { return false };
    BitPacker1x::new().decompress(bytes, out, width as u8);
    true
}

/// Appends the values at `part` of those that [`unpack`] reads to `out`. `width` is 1 to 32.
#[inline]
pub(crate) fn unpack_into(packed: &[u8], mut part: Range<usize>, width: usize, out: &mut Vec<u32>) {
    let mut values = [0; GROUP];
    while part.len() >= LEAST_OF_GROUP
        && let first = part.start / 8 * 8
        && unpack_group(packed, first, width, &mut values)
    {
        let end = GROUP.min(part.end - first);
        match end - (part.start - first) {
            // A copy of a constant length needs no call.
            GROUP => out.extend_from_slice(&values),
            _ => out.extend_from_slice(&values[part.start - first..end]),
        }
        part.start = first + end;
    }
    out.extend(part.map(|index| unpack(packed, index, width) as u32));
}

/// Folds the values at `part` of those that [`unpack`] reads. `width` is 0 to 64.
#[inline(always)]
pub(crate) fn fold_packed<T>(
    packed: &[u8],
    mut part: Range<usize>,
    width: usize,
    mut state: T,
    mut step: impl FnMut(T, u64) -> T,
) -> T {
    if width == 0 {
        return part.fold(state, |state, _| step(state, 0));
    }
    let mut values = [0; GROUP];
    while !part.is_empty() {
        let first = part.start / GROUP * GROUP;
        let here = part.start..part.end.min(first + GROUP);
        part.start = here.end;
        state = if here.len() >= LEAST_OF_GROUP && unpack_group(packed, first, width, &mut values) {
            values[here.start - first..here.end - first].iter().fold(state, |state, &value| step(state, value.into()))
        } else {
            here.fold(state, |state, index| step(state, unpack(packed, index, width)))
        };
    }
    state
}

/// The sixteen bytes at `byte`, with zeros past the end.
fn padded(packed: &[u8], byte: usize) -> u128 {
    let rest = packed.get(byte..).unwrap_or_default();
    u128::from_le_bytes(rest.first_chunk().copied().unwrap_or_else(|| {
        let mut bytes = [0; 16];
        bytes[..rest.len()].copy_from_slice(rest);
        bytes
    }))
}

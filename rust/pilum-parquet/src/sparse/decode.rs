//! Picks values out of the value section of one data page, for each encoding.

use std::ops::Range;

use arrow::buffer::MutableBuffer;
use arrow::datatypes::ArrowNativeType;
use parquet::basic::{Encoding, Type};

use super::Dictionary;
use super::delta::Delta;
use super::values::Values;
use crate::damage::{Damage, Decoded};
use crate::page::bits::{take, take_prefixed};
use crate::page::hybrid::Hybrid;
use crate::page::is_dictionary;

/// Once one in this many differences is wanted, it is quicker to decode them all than to stop and start.
const DELTA_WHOLE_SHARE: usize = 64;
/// The bytes of the longest byte array that is copied with a few vector moves.
const SHORT_VALUE: usize = 64;

/// Appends the values at `runs`, which count the page's values that are not null, to `out`.
///
/// Returns false, having appended nothing, for an encoding that only the stock reader knows.
pub(super) fn pick(
    encoding: Encoding,
    data: &[u8],
    runs: &[Range<usize>],
    dictionary: Option<&Dictionary>,
    out: &mut Values,
) -> Decoded<bool> {
    match (encoding, out.physical, out.width, dictionary) {
        _ if runs.is_empty() => {}
        _ if out.are_indices && !is_dictionary(encoding) => return Ok(false),
        (Encoding::PLAIN, Type::BOOLEAN, ..) => plain_booleans(data, runs, out)?,
        (Encoding::RLE, Type::BOOLEAN, ..) => {
            let picked = hybrid(Hybrid::new(data.get(4..).ok_or_else(Damage::truncated)?, 1)?, runs)?;
            picked.into_iter().for_each(|value| out.data.push(value as u8));
        }
        (_, Type::BOOLEAN, ..) => return Ok(false),
        (Encoding::PLAIN, _, Some(width), _) => plain_fixed(data, width, runs, out)?,
        (Encoding::PLAIN, _, None, _) => plain_byte_arrays(data, runs, out)?,
        (Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY, _, _, Some(dictionary)) => {
            let (width, indices) = data.split_first().ok_or_else(Damage::truncated)?;
            dictionary.gather(&hybrid(Hybrid::new(indices, *width)?, runs)?, out)?;
        }
        (Encoding::DELTA_BINARY_PACKED, Type::INT32, ..) => delta(data, runs, out, |value| value as i32)?,
        (Encoding::DELTA_BINARY_PACKED, Type::INT64, ..) => delta(data, runs, out, |value| value)?,
        (Encoding::DELTA_LENGTH_BYTE_ARRAY, Type::BYTE_ARRAY, ..) => delta_lengths(data, runs, out)?,
        (Encoding::DELTA_BYTE_ARRAY, Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY, ..) => {
            delta_prefixes(data, runs, out)?
        }
        (Encoding::BYTE_STREAM_SPLIT, _, Some(width), _) => byte_streams(data, width, runs, out)?,
        _ => return Ok(false),
    }
    Ok(true)
}

/// For each run, how many values lie between it and the run before, and its length.
pub(super) fn steps(runs: &[Range<usize>]) -> impl Iterator<Item = (usize, usize)> {
    runs.iter().scan(0, |passed, run| Some((run.start - std::mem::replace(passed, run.end), run.len())))
}

fn plain_booleans(data: &[u8], runs: &[Range<usize>], out: &mut Values) -> Decoded<()> {
    for index in runs.iter().cloned().flatten() {
        out.data.push(data.get(index / 8).ok_or_else(Damage::truncated)? >> (index % 8) & 1);
    }
    Ok(())
}

pub(super) fn plain_fixed(data: &[u8], width: usize, runs: &[Range<usize>], out: &mut Values) -> Decoded<()> {
    for run in runs {
        out.data.extend_from_slice(data.get(run.start * width..run.end * width).ok_or_else(Damage::truncated)?);
    }
    Ok(())
}

fn plain_byte_arrays(mut data: &[u8], runs: &[Range<usize>], out: &mut Values) -> Decoded<()> {
    for (skip, len) in steps(runs) {
        (0..skip).try_for_each(|_| take_prefixed(&mut data).map(drop))?;
        (0..len).try_for_each(|_| copy_byte_array(&mut data, out))?;
    }
    Ok(())
}

/// Moves the value at the front of `data` to `out`.
#[inline]
fn copy_byte_array(data: &mut &[u8], out: &mut Values) -> Decoded<()> {
    let with_prefix = data.first_chunk::<{ 4 + SHORT_VALUE }>();
    let value = take_prefixed(data)?;

    let start = out.data.len();
    match with_prefix {
        // Copying a fixed length, and dropping the excess, needs no call and no branch on the value's length.
        Some(bytes) if value.len() <= SHORT_VALUE && start + SHORT_VALUE <= out.data.capacity() => {
            out.data.extend_from_slice(&bytes[4..]);
            out.data.truncate(start + value.len());
        }
        _ => out.data.extend_from_slice(value),
    }
    out.offsets.push(out.data.len() as i64);
    Ok(())
}

fn hybrid(mut values: Hybrid<'_>, runs: &[Range<usize>]) -> Decoded<Vec<u32>> {
    let mut picked = Vec::with_capacity(runs.iter().map(Range::len).sum());
    for (skip, len) in steps(runs) {
        values.skip(skip)?;
        values.read(len, &mut picked)?;
    }
    Ok(picked)
}

fn delta<T: ArrowNativeType>(
    data: &[u8],
    runs: &[Range<usize>],
    out: &mut Values,
    narrow: impl Fn(i64) -> T,
) -> Decoded<()> {
    let mut values = Delta::new(data)?;
    let end = runs.last().map_or(0, |run| run.end);
    let wanted: usize = runs.iter().map(Range::len).sum();
    if wanted * DELTA_WHOLE_SHARE < end {
        for (skip, len) in steps(runs) {
            values.skip(skip)?;
            values.read(len, |value| out.data.push(narrow(value)))?;
        }
        return Ok(());
    }

    if wanted == end {
        return values.append(end, narrow, &mut out.data);
    }
    let mut all = MutableBuffer::new(end * size_of::<T>());
    values.append(end, narrow, &mut all)?;
    let all = all.typed_data::<T>();
    runs.iter().cloned().flatten().for_each(|at| out.data.push(all[at]));
    Ok(())
}

/// The lengths at the front of `data`, up to the last that `runs` need, and the bytes after all of them.
fn lengths<'a>(data: &'a [u8], runs: &[Range<usize>]) -> Decoded<(Vec<u32>, &'a [u8])> {
    let mut decoder = Delta::new(data)?;
    let needed = runs.last().map_or(0, |run| run.end);
    let mut lengths = Vec::with_capacity(needed.min(data.len()));
    decoder.read(needed, |len| lengths.push(len as u32))?;
    Ok((lengths, decoder.after()?))
}

fn delta_lengths(data: &[u8], runs: &[Range<usize>], out: &mut Values) -> Decoded<()> {
    let mut lengths = Delta::new(data)?;
    let mut bytes = lengths.after()?;
    for (skip, len) in steps(runs) {
        let (mut skipped, mut end) = (0, out.data.len());
        lengths.read(skip, |len| skipped += len as u32 as usize)?;
        take(&mut bytes, skipped)?;
        lengths.read(len, |len| {
            end += len as u32 as usize;
            out.offsets.push(end as i64);
        })?;
        out.data.extend_from_slice(take(&mut bytes, end - out.data.len())?);
    }
    Ok(())
}

fn delta_prefixes(data: &[u8], runs: &[Range<usize>], out: &mut Values) -> Decoded<()> {
    let (prefixes, data) = lengths(data, runs)?;
    let (suffixes, mut bytes) = lengths(data, runs)?;
    let mut parts = prefixes.into_iter().zip(suffixes);
    let mut value = Vec::new();
    for (skip, len) in steps(runs) {
        for (index, (prefix, suffix)) in parts.by_ref().take(skip + len).enumerate() {
            value.truncate(prefix as usize);
            value.extend_from_slice(take(&mut bytes, suffix as usize)?);
            if index >= skip {
                out.push(&value)?;
            }
        }
    }
    Ok(())
}

fn byte_streams(data: &[u8], width: usize, runs: &[Range<usize>], out: &mut Values) -> Decoded<()> {
    let count = data.len() / width;
    if runs.last().is_some_and(|run| run.end > count) {
        return Err(Damage::truncated());
    }
    for index in runs.iter().cloned().flatten() {
        (0..width).for_each(|stream| out.data.push(data[stream * count + index]));
    }
    Ok(())
}

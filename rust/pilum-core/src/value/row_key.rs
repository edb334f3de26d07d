//! Row keys: the keys of several columns as one string of bytes, which sorts as the row does.
//!
//! Each column gives one *part*: a byte that tells a value from a null, and then the value's key. A key of no fixed
//! width is [terminated](push_terminated). So no row key is the start of another of the same columns.

use arrow::array::{ArrayRef, LargeBinaryArray};
use arrow::buffer::OffsetBuffer;

use super::{Key, KeyRange, KeyType, for_each_key, push_terminated};
use crate::Result;

/// The first byte of a part, where nulls come last.
const PRESENT: u8 = 0;
const NULL: u8 = 1;

/// Which way a column sorts. By default it ascends, with its nulls last.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Direction {
    /// Whether greater values come first.
    pub descending: bool,
    /// Whether nulls come before all values.
    pub nulls_first: bool,
}

/// The row key of each row of `columns`, of which there is at least one.
pub fn row_keys(columns: &[ArrayRef]) -> Result<LargeBinaryArray> {
    directed_row_keys(&Vec::from_iter(columns.iter().map(|column| (column, Direction::default()))))
}

/// As [`row_keys`], where each column sorts in its own direction.
pub fn directed_row_keys(columns: &[(&ArrayRef, Direction)]) -> Result<LargeBinaryArray> {
    let is_terminated = |column: &ArrayRef| KeyType::of(column.data_type()) == Some(KeyType::Bytes);

    // Measure each row key. It starts at one byte for each column, which tells a value from a null.
    let mut lengths = vec![columns.len(); columns.first().map_or(0, |(column, _)| column.len())];
    for (column, _) in columns {
        let is_terminated = is_terminated(column);
        let mut lengths = lengths.iter_mut();
        for_each_key(column, |key| {
            if let (Some(length), Some(key)) = (lengths.next(), key) {
                let overhead = if is_terminated { 2 + key.iter().filter(|&&byte| byte == 0).count() } else { 0 };
                *length += key.len() + overhead;
            }
        })?;
    }

    // Write the parts, a column at a time.
    let offsets = OffsetBuffer::<i64>::from_lengths(lengths);
    let mut bytes = vec![0; offsets[offsets.len() - 1] as usize];
    let mut ends = Vec::from_iter(offsets.iter().map(|&offset| offset as usize));
    let mut terminated = Vec::new();
    for (column, direction) in columns {
        let is_terminated = is_terminated(column);
        let mut ends = ends.iter_mut();
        for_each_key(column, |key| {
            let Some(end) = ends.next() else { return };
            let marker = if key.is_some() { PRESENT } else { NULL };
            bytes[*end] = marker ^ u8::from(direction.nulls_first);
            *end += 1;

            let Some(mut key) = key else { return };
            if is_terminated {
                terminated.clear();
                push_terminated(key, &mut terminated);
                key = &terminated;
            }
            let part = &mut bytes[*end..*end + key.len()];
            part.copy_from_slice(key);
            if direction.descending {
                part.iter_mut().for_each(|byte| *byte = !*byte);
            }
            *end += key.len();
        })?;
    }
    Ok(LargeBinaryArray::try_new(offsets, bytes.into(), None)?)
}

impl KeyType {
    /// The length of its keys, if they all have one.
    pub fn width(self) -> Option<usize> {
        match self {
            Self::Signed | Self::Unsigned | Self::Float => Some(8),
            Self::Wide => Some(32),
            Self::Bytes => None,
        }
    }

    /// Whether a value of this type can have `key`.
    pub fn may_have(self, key: &[u8]) -> bool {
        self.width().is_none_or(|width| width == key.len())
    }

    /// Appends the part for `key`, or for a null, to a row key.
    pub fn push_part(self, key: Option<&[u8]>, row_key: &mut Vec<u8>) {
        row_key.push(if key.is_some() { PRESENT } else { NULL });
        match key {
            Some(key) if self == Self::Bytes => push_terminated(key, row_key),
            Some(key) => row_key.extend_from_slice(key),
            None => {}
        }
    }

    /// Takes one part off the start of `rest`, and gives its key, or `None` for a null.
    ///
    /// A part that is cut short gives the start of its key.
    pub fn take_part(self, rest: &mut &[u8]) -> Option<Key> {
        if *rest.split_off_first()? != PRESENT {
            return None;
        }
        if let Some(width) = self.width() {
            return rest.split_off(..width.min(rest.len())).map(Key::from);
        }
        let mut key = Vec::new();
        while let Some(&byte) = rest.split_off_first() {
            if byte == 0 && rest.split_off_first() != Some(&1) {
                break;
            }
            key.push(byte);
        }
        Some(key[..].into())
    }

    /// The row keys that start with `prefix`, and whose next part has a key in `range`.
    pub fn part_range(self, prefix: &[u8], range: &KeyRange) -> KeyRange {
        let past_all = Key::from(&[prefix, &[NULL]].concat()[..]);
        let first_from = |bound: &Key| {
            let mut start = prefix.to_vec();
            self.push_part(Some(&bound[..bound.len().min(self.width().unwrap_or(usize::MAX))]), &mut start);
            let start = Key::from(&start[..]);
            // A bound that is longer than a key lies just above the key that it starts with.
            let is_above = self.width().is_some_and(|width| bound.len() > width);
            if is_above { start.past_prefix().unwrap_or_else(|| past_all.clone()) } else { start }
        };
        KeyRange { start: first_from(&range.start), end: Some(range.end.as_ref().map_or(past_all.clone(), first_from)) }
    }
}

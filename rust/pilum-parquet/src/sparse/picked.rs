//! The values that have been picked from one leaf, and the nulls among them.

use std::ops::Range;

use arrow::array::{ArrayRef, UInt32Array, new_null_array};
use arrow::datatypes::DataType;
use parquet::schema::types::ColumnDescriptor;

use super::decode::steps;
use super::values::Values;
use crate::chunk::Chunk;
use crate::damage::Decoded;
use crate::page::hybrid::Hybrid;

pub(super) struct Picked {
    pub values: Values,
    /// How many values every row has, if that is known.
    pub items: Option<usize>,
    /// The definition level of each row or item. It stays empty until a page may have a null, or has lists to find.
    levels: Vec<u32>,
    /// How many rows came before that.
    unrecorded: usize,
    max_level: u32,
    is_repeated: bool,
    /// For the items of a list: where the levels of each row end.
    pub row_ends: Vec<usize>,
}

/// How much a [`Picked`] held at some time.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    rows: usize,
    bytes: usize,
    offsets: usize,
}

impl Picked {
    pub fn new(column: &ColumnDescriptor, items: Option<usize>, values: Values) -> Self {
        let (max_level, is_repeated) = (column.max_def_level() as u32, column.max_rep_level() > 0);
        Self { values, items, levels: Vec::new(), unrecorded: 0, max_level, is_repeated, row_ends: Vec::new() }
    }

    /// Makes room for `rows` that are like those of `chunk`.
    pub fn reserve(&mut self, chunk: &Chunk<'_>, rows: usize) {
        let text_bytes = chunk.metadata.unencoded_byte_array_data_bytes().unwrap_or(0).max(0) as usize;
        self.values.reserve(rows.saturating_mul(self.items.unwrap_or(1)), text_bytes / chunk.rows().max(1));
    }

    /// Counts `rows` that each have all their [items](Self::items), none of them null.
    pub fn take_full_rows(&mut self, rows: usize) {
        self.unrecorded += rows;
        if !self.levels.is_empty() {
            self.record_levels();
        }
    }

    /// Gives levels to the rows that have only been counted.
    pub fn record_levels(&mut self) {
        let (rows, items) = (std::mem::take(&mut self.unrecorded), self.items.unwrap_or(1));
        let start = self.levels.len();
        self.levels.resize(start + rows * items, self.max_level);
        if self.is_repeated {
            self.row_ends.extend((1..=rows).map(|row| start + row * items));
        }
    }

    pub fn mark(&self) -> Mark {
        Mark {
            rows: self.unrecorded + self.levels.len(),
            bytes: self.values.data.len(),
            offsets: self.values.offsets.len(),
        }
    }

    /// Drops what has been picked of a scalar since `mark`.
    pub fn go_back(&mut self, mark: Mark) {
        self.unrecorded = self.unrecorded.min(mark.rows);
        self.levels.truncate(mark.rows);
        self.values.data.truncate(mark.bytes);
        self.values.offsets.truncate(mark.offsets);
    }

    /// Records the levels of `rows` of a page that has `len`, and returns where those that are not null lie among its
    /// values. `room` may be used for that.
    pub fn take_levels<'a>(
        &mut self,
        definition: &[u8],
        len: usize,
        rows: &'a [Range<usize>],
        room: &'a mut Vec<Range<usize>>,
    ) -> Decoded<&'a [Range<usize>]> {
        let (mut levels, max_level) = (Hybrid::levels(definition, self.max_level), self.max_level);
        if max_level == 0 || levels.starts_with_run(max_level, len) {
            let count: usize = rows.iter().map(Range::len).sum();
            match self.is_repeated || !self.levels.is_empty() {
                true => self.levels.resize(self.levels.len() + count, max_level),
                false => self.unrecorded += count,
            }
            return Ok(rows);
        }

        self.record_levels();
        room.clear();
        let mut passed = 0;
        for (skip, len) in steps(rows) {
            passed += levels.skip_counting(skip, max_level)?;
            levels.read(len, &mut self.levels)?;
            let present = self.levels[self.levels.len() - len..].iter().filter(|&&level| level == max_level).count();
            if present > 0 {
                room.push(passed..passed + present);
            }
            passed += present;
        }
        Ok(room)
    }

    /// The array, with a null wherever the leaf or a struct above it is null, and the levels, unless none is null.
    pub fn into_array(self, data_type: &DataType) -> Decoded<(ArrayRef, Vec<u32>)> {
        let Self { values, levels, unrecorded, max_level, .. } = self;
        if *data_type == DataType::Null {
            return Ok((new_null_array(data_type, unrecorded + levels.len()), levels));
        }
        let present = values.into_array(data_type)?;
        if levels.is_empty() || present.len() == levels.len() {
            return Ok((present, levels));
        }
        let mut next = 0..;
        let places: UInt32Array =
            levels.iter().map(|&level| if level == max_level { next.next() } else { None }).collect();
        let spread = if present.is_empty() {
            new_null_array(data_type, levels.len())
        } else {
            arrow::compute::take(&present, &places, None)?
        };
        Ok((spread, levels))
    }
}

use bytes::Bytes;
use parquet::schema::types::ColumnDescriptor;
use pilum_core::cache::Cached;

use super::values::{Values, width};
use crate::damage::{Damage, Decoded};
use crate::page::bits::take_prefixed;

/// A decompressed dictionary page, ready for lookups.
pub(crate) struct Dictionary {
    /// The values, in the plain encoding.
    pub page: Bytes,
    pub len: usize,
    /// For byte arrays: where the length prefix of each starts, and then where the last ends.
    starts: Vec<u32>,
}

impl Dictionary {
    pub fn new(page: Bytes, len: usize, column: &ColumnDescriptor) -> Decoded<Self> {
        let mut starts = Vec::new();
        match width(column) {
            Some(width) if len * width > page.len() => return Err(Damage::truncated()),
            Some(_) => {}
            None => {
                let mut rest = &page[..];
                starts.push(0);
                for _ in 0..len {
                    take_prefixed(&mut rest)?;
                    starts.push((page.len() - rest.len()) as u32);
                }
            }
        }
        Ok(Self { page, len, starts })
    }

    /// The bytes of its longest byte array.
    pub fn longest(&self) -> usize {
        self.starts.windows(2).map(|pair| (pair[1] - pair[0]) as usize).max().unwrap_or(0)
    }

    /// Appends all its values to `out`.
    pub fn gather_all(&self, out: &mut Values) -> Decoded<()> {
        match out.width {
            Some(width) => out.data.extend_from_slice(&self.page[..self.len * width]),
            None => self.gather(&Vec::from_iter(0..self.len as u32), out)?,
        }
        Ok(())
    }

    /// Appends the values at `indices` to `out`, or the indices themselves if that is what it holds.
    pub fn gather(&self, indices: &[u32], out: &mut Values) -> Decoded<()> {
        if indices.iter().copied().max().is_some_and(|most| most as usize >= self.len) {
            return Err(Damage::new("a page refers past the end of its dictionary"));
        }
        if out.are_indices {
            out.data.extend_from_slice(indices);
            return Ok(());
        }
        let mut indices = indices.iter().map(|&index| index as usize);
        match out.width {
            Some(4) => self.gather_fixed::<4>(indices, out),
            Some(8) => self.gather_fixed::<8>(indices, out),
            Some(width) => indices.for_each(|index| out.data.extend_from_slice(&self.page[index * width..][..width])),
            None => {
                let value = |index: usize| &self.page[self.starts[index] as usize + 4..self.starts[index + 1] as usize];
                indices.try_for_each(|index| out.push(value(index)))?;
            }
        }
        Ok(())
    }

    /// With the width as a constant, each copy compiles to a move instead of a call to `memcpy`.
    fn gather_fixed<const WIDTH: usize>(&self, indices: impl Iterator<Item = usize>, out: &mut Values) {
        let (values, _) = self.page.as_chunks::<WIDTH>();
        indices.for_each(|index| out.data.extend_from_slice(&values[index]));
    }
}

impl Cached for Dictionary {
    fn weight(&self) -> usize {
        self.page.len() + size_of_val(&self.starts[..])
    }
}

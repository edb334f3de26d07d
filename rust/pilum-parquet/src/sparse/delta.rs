//! `DELTA_BINARY_PACKED`: a first value, and then blocks of bit-packed differences.

use std::ops::Range;

use arrow::buffer::MutableBuffer;
use arrow::datatypes::ArrowNativeType;

use crate::damage::{Damage, Decoded};
use crate::page::bits::{GROUP, fold_packed, take, unpack_group, varint, zigzag};

/// A cursor over delta-encoded integers. Sums wrap, so 32-bit values are right in their low half.
#[derive(Clone)]
pub(crate) struct Delta<'a> {
    /// What follows the current miniblock.
    rest: &'a [u8],
    miniblocks: usize,
    miniblock_len: usize,
    /// The values that have not been passed.
    remaining: usize,
    last: i64,
    min_delta: i64,
    /// The bit widths of the block's further miniblocks.
    widths: &'a [u8],
    width: usize,
    packed: &'a [u8],
    /// The values of the current miniblock that have not been passed.
    left: Range<usize>,
}

impl<'a> Delta<'a> {
    pub fn new(mut rest: &'a [u8]) -> Decoded<Self> {
        let mut size = || Ok::<_, Damage>(u32::try_from(varint(&mut rest)?)? as usize);
        let (block_len, miniblocks, remaining) = (size()?, size()?, size()?);
        let miniblock_len = block_len.checked_div(miniblocks).filter(|len| *len > 0 && len % 8 == 0);
        let miniblock_len = miniblock_len.ok_or_else(|| Damage::new("a delta page has an invalid block size"))?;
        let last = zigzag(&mut rest)?;
        // The first value acts as a miniblock of one zero difference.
        Ok(Self {
            rest,
            miniblocks,
            miniblock_len,
            remaining,
            last,
            min_delta: 0,
            widths: &[],
            width: 0,
            packed: &[],
            left: 0..1,
        })
    }

    pub fn remaining(&self) -> usize {
        self.remaining
    }

    pub fn skip(&mut self, count: usize) -> Decoded<()> {
        self.advance(count, |this, part| {
            let base = this.min_delta.wrapping_mul(part.len() as i64);
            let sum =
                if this.width == 0 { 0 } else { fold_packed(this.packed, part, this.width, 0, u64::wrapping_add) };
            this.last = this.last.wrapping_add(base).wrapping_add(sum as i64);
        })
    }

    /// Calls `visit` with each of the next `count` values.
    pub fn read(&mut self, count: usize, mut visit: impl FnMut(i64)) -> Decoded<()> {
        self.advance(count, |this, part| {
            let min_delta = this.min_delta;
            this.last = fold_packed(this.packed, part, this.width, this.last, |last, delta| {
                let value = last.wrapping_add(min_delta.wrapping_add(delta as i64));
                visit(value);
                value
            });
        })
    }

    /// Appends the next `count` values to `out`. For many, it is quicker than [`Self::read`].
    pub fn append<T: ArrowNativeType>(
        &mut self,
        count: usize,
        narrow: impl Fn(i64) -> T,
        out: &mut MutableBuffer,
    ) -> Decoded<()> {
        let mut deltas = [0; GROUP];
        self.advance(count, |this, mut part| {
            let min_delta = this.min_delta;
            let add = |last: i64, delta: u64| last.wrapping_add(min_delta.wrapping_add(delta as i64));
            let mut last = this.last;

            while part.len() >= GROUP && unpack_group(this.packed, part.start, this.width, &mut deltas) {
                let mut values = [T::default(); GROUP];
                for (value, &delta) in values.iter_mut().zip(&deltas) {
                    last = add(last, delta.into());
                    *value = narrow(last);
                }
                out.extend_from_slice(&values);
                part.start += GROUP;
            }
            this.last = fold_packed(this.packed, part, this.width, last, |last, delta| {
                out.push(narrow(add(last, delta)));
                add(last, delta)
            });
        })
    }

    /// The bytes that follow the last value.
    pub fn after(&self) -> Decoded<&'a [u8]> {
        let mut end = self.clone();
        end.advance(self.remaining, |_, _| {})?;
        Ok(end.rest)
    }

    #[inline]
    fn advance(&mut self, mut count: usize, mut visit: impl FnMut(&mut Self, Range<usize>)) -> Decoded<()> {
        self.remaining = self.remaining.checked_sub(count).ok_or_else(Damage::truncated)?;
        while count > 0 {
            if self.left.is_empty() {
                self.next_miniblock(self.remaining + count)?;
            }
            let part = self.left.start..self.left.start + count.min(self.left.len());
            (self.left.start, count) = (part.end, count - part.len());
            visit(self, part);
        }
        Ok(())
    }

    fn next_miniblock(&mut self, values_left: usize) -> Decoded<()> {
        if self.widths.is_empty() {
            self.min_delta = zigzag(&mut self.rest)?;
            self.widths = take(&mut self.rest, self.miniblocks)?;
        }
        self.width = take(&mut self.widths, 1)?[0].into();
        if self.width > 64 || (values_left.min(self.miniblock_len) * self.width).div_ceil(8) > self.rest.len() {
            return Err(Damage::truncated());
        }
        (self.packed, self.left) = (self.rest, 0..self.miniblock_len);
        self.rest = self.rest.get(self.miniblock_len * self.width / 8..).unwrap_or_default();
        Ok(())
    }
}

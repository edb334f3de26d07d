//! The hybrid of run-length encoding and bit packing, used for levels, dictionary indices and booleans.

use std::ops::Range;

use arrow::util::bit_chunk_iterator::UnalignedBitChunk;

use super::bits::{take, unpack, unpack_into, varint};
use crate::damage::{Damage, Decoded};

/// A cursor that passes over values without unpacking them.
#[derive(Clone)]
pub(crate) struct Hybrid<'a> {
    /// What follows the current run.
    rest: &'a [u8],
    width: usize,
    run: Run<'a>,
    /// The values of the current run that have not been passed.
    left: Range<usize>,
}

#[derive(Clone, Copy)]
enum Run<'a> {
    Repeated(u32),
    /// The slice goes on past the run, so that unpacking can load whole words.
    Packed(&'a [u8]),
}

impl<'a> Hybrid<'a> {
    pub fn new(data: &'a [u8], width: u8) -> Decoded<Self> {
        if width > 32 {
            return Err(Damage::new("a page packs indices wider than 32 bits"));
        }
        Ok(Self { rest: data, width: width.into(), run: Run::Repeated(0), left: 0..0 })
    }

    /// Levels that go up to `max`.
    pub fn levels(data: &'a [u8], max: u32) -> Self {
        Self { rest: data, width: (u32::BITS - max.leading_zeros()) as usize, run: Run::Repeated(0), left: 0..0 }
    }

    /// Whether the values start with one run of `value`, at least `len` long.
    pub fn starts_with_run(&self, value: u32, len: usize) -> bool {
        let mut first = self.clone();
        first.next_run().is_ok()
            && matches!(first.run, Run::Repeated(repeated) if repeated == value)
            && first.left.len() >= len
    }

    pub fn skip(&mut self, count: usize) -> Decoded<()> {
        self.advance(count, |_, _| {})
    }

    /// Passes `count` values, and returns how many of them equal `wanted`.
    pub fn skip_counting(&mut self, count: usize, wanted: u32) -> Decoded<usize> {
        let (width, mut found) = (self.width, 0);
        self.advance(count, |run, part| {
            found += match run {
                Run::Repeated(value) => usize::from(value == wanted) * part.len(),
                Run::Packed(bits) if width == 1 && wanted == 1 => {
                    UnalignedBitChunk::new(bits, part.start, part.len()).count_ones()
                }
                Run::Packed(packed) => part.filter(|&index| unpack(packed, index, width) == u64::from(wanted)).count(),
            }
        })?;
        Ok(found)
    }

    /// Where the first `most` zeros are among the next `count` values.
    pub fn zeros(mut self, count: usize, most: usize) -> Decoded<Vec<usize>> {
        let (width, mut passed, mut found) = (self.width, 0, Vec::new());
        self.advance(count, |run, part| {
            let (places, room) = ((passed..).zip(part.clone()), most - found.len());
            match run {
                Run::Repeated(0) => found.extend(places.map(|(place, _)| place).take(room)),
                Run::Repeated(_) => {}
                Run::Packed(packed) => found.extend(
                    places.filter(|(_, at)| unpack(packed, *at, width) == 0).map(|(place, _)| place).take(room),
                ),
            }
            passed += part.len();
        })?;
        Ok(found)
    }

    /// Appends the next `count` values to `out`.
    pub fn read(&mut self, count: usize, out: &mut Vec<u32>) -> Decoded<()> {
        let width = self.width;
        self.advance(count, |run, part| match run {
            Run::Repeated(value) => out.resize(out.len() + part.len(), value),
            Run::Packed(packed) => unpack_into(packed, part, width, out),
        })
    }

    #[inline]
    fn advance(&mut self, mut count: usize, mut visit: impl FnMut(Run<'a>, Range<usize>)) -> Decoded<()> {
        while count > 0 {
            if self.left.is_empty() {
                self.next_run()?;
            }
            let end = self.left.start + count.min(self.left.len());
            visit(self.run, self.left.start..end);
            count -= end - self.left.start;
            self.left.start = end;
        }
        Ok(())
    }

    fn next_run(&mut self) -> Decoded<()> {
        let header = u32::try_from(varint(&mut self.rest)?)? as usize;
        let len = header >> 1;
        (self.run, self.left) = if header & 1 == 0 {
            let bytes = take(&mut self.rest, self.width.div_ceil(8))?;
            (Run::Repeated(bytes.iter().rfold(0, |value, &byte| value << 8 | u32::from(byte))), 0..len)
        } else if self.width == 0 {
            (Run::Repeated(0), 0..len * 8)
        } else {
            // Some writers leave out the padding of the last group.
            let (packed, bytes) = (self.rest, (len * self.width).min(self.rest.len()));
            self.rest = &packed[bytes..];
            (Run::Packed(packed), 0..bytes * 8 / self.width)
        };
        Ok(())
    }
}

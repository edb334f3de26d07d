//! Decompresses a page only as far as it is needed, and a Snappy page from part of the way in.

use std::cell::RefCell;
use std::hint::select_unpredictable;

use parquet::basic::Compression;
use zstd::stream::raw::{Decoder, Operation};

use super::bits::varint;
use crate::damage::{Damage, Decoded};

/// Snappy's compressors cut their input into blocks of this size, and no block refers to another. The format does not
/// promise that, so a reference to bytes before the block at which a read started is an error.
pub(crate) const SNAPPY_BLOCK: usize = 64 << 10;
/// Short runs of bytes are copied as this many, which is quicker, and the surplus is overwritten later.
const WORD: usize = 16;
/// The room that a buffer has beyond the page: for the longest reference, copied in words.
const SLACK: usize = 64 + WORD;

thread_local! {
    static ZSTD: RefCell<Option<Decoder<'static>>> = const { RefCell::new(None) };
}

/// A place at which decompression can start.
#[derive(Clone, Copy, Default)]
pub(crate) struct Restart {
    /// Its offset in the compressed bytes.
    pub stored: usize,
    /// Its offset in the decompressed bytes.
    pub plain: usize,
}

/// A page that is being decompressed. A thread has one Zstandard decoder, so it must work on one page at a time.
pub(crate) struct Partial<'a> {
    is_snappy: bool,
    start: Restart,
    /// The compressed bytes from `start` on, and how many of them have been used.
    stored: &'a [u8],
    used: usize,
    /// The plain bytes from `start` on, and how many of them are there.
    plain: &'a mut [u8],
    done: usize,
    /// The starts of the Snappy blocks that decompression has reached.
    pub restarts: Vec<Restart>,
}

impl<'a> Partial<'a> {
    pub fn knows(codec: Compression) -> bool {
        matches!(codec, Compression::SNAPPY | Compression::ZSTD(_))
    }

    /// `stored` is the compressed bytes from `start` on, of a page that has `size` plain ones.
    pub fn new(
        codec: Compression,
        stored: &'a [u8],
        start: Restart,
        size: usize,
        buffer: &'a mut Vec<u8>,
    ) -> Decoded<Self> {
        let room = size.checked_sub(start.plain).ok_or_else(Damage::truncated)? + SLACK;
        if buffer.len() < room {
            *buffer = vec![0; room];
        }

        let is_snappy = codec == Compression::SNAPPY;
        let mut rest = stored;
        if !is_snappy {
            ZSTD.with_borrow_mut(|decoder| match decoder {
                Some(decoder) => decoder.reinit(),
                None => Decoder::new().map(|new| *decoder = Some(new)),
            })?;
        } else if start.stored == 0 && varint(&mut rest)? != size as u64 {
            return Err(Damage::new("a page has another size than its header says"));
        }

        let used = stored.len() - rest.len();
        Ok(Self { is_snappy, start, stored, used, plain: &mut buffer[..room], done: 0, restarts: Vec::new() })
    }

    /// The plain bytes from the page's offset `from` on: at least `len` of them, and any more that are there.
    #[inline]
    pub fn bytes(&mut self, from: usize, len: usize) -> Decoded<&[u8]> {
        let start = from.checked_sub(self.start.plain).ok_or_else(Damage::truncated)?;
        if start.saturating_add(len) > self.done {
            self.fill(start.saturating_add(len))?;
        }
        Ok(&self.plain[start..self.done])
    }

    /// Decompresses up to about the page's offset `end`, if the bytes reach that far. It saves many small steps.
    pub fn read_ahead(&mut self, end: usize) -> Decoded<()> {
        let end = end.saturating_sub(self.start.plain).min(self.plain.len() - SLACK);
        if self.is_snappy { self.fill_snappy(end) } else { self.fill_zstd(end) }
    }

    fn fill(&mut self, end: usize) -> Decoded<()> {
        self.read_ahead(self.start.plain.saturating_add(end))?;
        if self.done < end { Err(Damage::truncated()) } else { Ok(()) }
    }

    fn fill_zstd(&mut self, end: usize) -> Decoded<()> {
        ZSTD.with_borrow_mut(|decoder| {
            let decoder = decoder.as_mut().ok_or_else(Damage::truncated)?;
            while self.done < end {
                let step = decoder.run_on_buffers(&self.stored[self.used..], &mut self.plain[self.done..end])?;
                if step.bytes_read + step.bytes_written == 0 {
                    break;
                }
                self.used += step.bytes_read;
                self.done += step.bytes_written;
            }
            Ok(())
        })
    }

    fn fill_snappy(&mut self, end: usize) -> Decoded<()> {
        while self.done < end && self.used < self.stored.len() {
            let block_end = (self.done + 1).next_multiple_of(SNAPPY_BLOCK);
            let outcome = snappy(self.stored, self.used, self.plain, self.done, end.min(block_end));
            (self.used, self.done) = outcome.ok_or_else(|| Damage::new("a page is not valid Snappy"))?;
            if self.done > self.plain.len() - SLACK {
                return Err(Damage::new("a page has another size than its header says"));
            }
            if self.done == block_end {
                let restart = Restart { stored: self.start.stored + self.used, plain: self.start.plain + self.done };
                self.restarts.push(restart);
            }
        }
        Ok(())
    }
}

/// Decodes the elements of `stored` from `used` on into `plain` from `done` on, until that reaches `end` or they run out.
/// Returns both positions, or `None` for an element that is malformed or refers to bytes before `plain`.
fn snappy(stored: &[u8], mut used: usize, plain: &mut [u8], mut done: usize, end: usize) -> Option<(usize, usize)> {
    while done < end && used < stored.len() {
        if let Some((stored_len, plain_len)) = short_element(stored, used, plain, done) {
            used += stored_len;
            done += plain_len;
            continue;
        }

        let tag = usize::from(stored[used]);
        let following = match stored.get(used + 1..used + 5) {
            Some(four) => u32::from_le_bytes(four.try_into().ok()?),
            None => stored[used + 1..].iter().rfold(0, |word, &byte| word << 8 | u32::from(byte)),
        } as usize;
        let first_bytes = |count: usize| following & (u32::MAX >> (32 - 8 * count)) as usize;

        // The tag's two low bits give the element's kind. Kind 0 is a literal.
        if tag & 3 == 0 {
            let (len, length_bytes) = match tag >> 2 {
                short @ ..60 => (short + 1, 0),
                long => (first_bytes(long - 59) + 1, long - 59),
            };
            used += 1 + length_bytes;
            match stored.get(used..used + WORD).filter(|_| len <= WORD) {
                Some(word) => plain.get_mut(done..done + WORD)?.copy_from_slice(word),
                None => plain.get_mut(done..done + len)?.copy_from_slice(stored.get(used..used + len)?),
            }
            used += len;
            done += len;
            continue;
        }

        // Kinds 1, 2 and 3 refer to earlier bytes, with an offset of 1, 2 or 4 bytes.
        let is_near = tag & 3 == 1;
        let offset_bytes = 1 << ((tag & 3) - 1);
        let len = if is_near { (tag >> 2 & 7) + 4 } else { (tag >> 2) + 1 };
        let distance = first_bytes(offset_bytes) | if is_near { tag >> 5 << 8 } else { 0 };
        used += 1 + offset_bytes;
        if distance == 0 || distance > done || used > stored.len() || done + SLACK > plain.len() {
            return None;
        }
        repeat(plain, done, distance, len);
        done += len;
    }
    Some((used, done))
}

/// Decodes the element at `used` if it is at most a word long and does not overlap itself, as most are. Returns its stored
/// and its plain length. Literals and references alternate at random, so it does not branch on which it has.
#[inline(always)]
fn short_element(stored: &[u8], used: usize, plain: &mut [u8], done: usize) -> Option<(usize, usize)> {
    let [tag, literal @ ..] = stored.get(used..)?.first_chunk::<{ WORD + 1 }>()?;
    let (tag, kind) = (usize::from(*tag), usize::from(tag & 3));
    let (is_literal, is_near) = (kind == 0, kind == 1);

    let len = select_unpredictable(is_near, (tag >> 2 & 7) + 4, (tag >> 2) + 1);
    let high = select_unpredictable(is_near, tag >> 5, usize::from(literal[1]));
    let distance = select_unpredictable(is_literal, WORD, high << 8 | usize::from(literal[0]));
    if kind == 3 || len > WORD || distance < len {
        return None;
    }

    let earlier = plain.get(done.checked_sub(distance)?..)?.first_chunk::<WORD>()?;
    let word = *select_unpredictable(is_literal, literal, earlier);
    *plain.get_mut(done..)?.first_chunk_mut()? = word;
    Some((select_unpredictable(is_literal, (tag >> 2) + 2, kind + 1), len))
}

/// Copies `len` bytes to `to` from `distance` before it. They may overlap, and then repeat.
#[inline]
fn repeat(plain: &mut [u8], to: usize, distance: usize, len: usize) {
    let from = to - distance;
    if len <= distance.min(WORD) {
        plain.copy_within(from..from + WORD, to);
    } else if distance >= 8 {
        (0..len).step_by(8).for_each(|at| plain.copy_within(from + at..from + at + 8, to + at));
    } else {
        (0..len).for_each(|at| plain[to + at] = plain[from + at]);
    }
}

//! The pages that list a segment's terms in order, each with its postings or their place.

use std::ops::Range;

use bytes::Bytes;
use pilum_core::cache::Cached;

use super::packing::{put_varint, take_varint};
use super::postings::Chunk;
use crate::segment::Page;

/// Pages are large, so that a few requests bring a whole dictionary from an object store.
pub(super) const PAGE_BYTES: usize = 256 << 10;
/// Postings of up to this many bytes lie in the dictionary itself.
pub(super) const INLINE_BYTES: usize = 24;

const INLINE: u8 = 0;
const PLACED: u8 = 1;

/// What a dictionary says of a term.
pub(in crate::text) struct Entry {
    /// How many rows have it.
    pub rows: u64,
    pub(super) postings: Postings,
}

pub(super) enum Postings {
    Inline(Chunk<Bytes>),
    /// The places of its chunks' pages, which lie end to end. A page of no positions is not stored.
    Placed(Vec<Chunk<Range<u64>>>),
}

impl Entry {
    /// Appends it to a page.
    pub(super) fn write(&self, term: &[u8], page: &mut Vec<u8>) {
        let mut body = Vec::new();
        put_varint(&mut body, self.rows);
        match &self.postings {
            Postings::Inline(chunk) => {
                body.push(INLINE);
                put_sized(&mut body, &chunk.rows);
                body.extend(&chunk.positions);
            }
            Postings::Placed(chunks) => {
                body.push(PLACED);
                put_varint(&mut body, chunks.first().map_or(0, |chunk| chunk.rows.start));
                let places = chunks.iter().flat_map(|chunk| [&chunk.rows, &chunk.positions]);
                places.for_each(|place| put_varint(&mut body, place.end - place.start));
            }
        }
        put_sized(page, term);
        put_sized(page, &body);
    }

    fn read(mut body: &[u8]) -> Option<Self> {
        let rows = take_varint(&mut body)?;
        if *body.split_off_first()? == INLINE {
            let chunk = Chunk { rows: take_sized(&mut body)?, positions: body };
            return Some(Self { rows, postings: Postings::Inline(chunk.map(Bytes::copy_from_slice)) });
        }

        let (mut offset, mut chunks) = (take_varint(&mut body)?, Vec::new());
        while !body.is_empty() {
            let mut place = || {
                let start = offset;
                offset = start.checked_add(take_varint(&mut body)?)?;
                Some(start..offset)
            };
            chunks.push(Chunk { rows: place()?, positions: place()? });
        }
        Some(Self { rows, postings: Postings::Placed(chunks) })
    }
}

fn put_sized(out: &mut Vec<u8>, bytes: &[u8]) {
    put_varint(out, bytes.len() as u64);
    out.extend(bytes);
}

#[inline]
fn take_sized<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = take_varint(bytes)?;
    bytes.split_off(..len as usize)
}

pub(super) struct DictionaryPage {
    bytes: Bytes,
    /// Where each term is.
    starts: Vec<u32>,
}

impl DictionaryPage {
    pub fn len(&self) -> usize {
        self.starts.len()
    }

    #[inline]
    fn term_at(&self, start: u32) -> &[u8] {
        take_sized(&mut &self.bytes[start as usize..]).unwrap_or_default()
    }

    #[inline]
    pub fn term(&self, number: usize) -> &[u8] {
        self.term_at(self.starts[number])
    }

    pub fn find(&self, term: &[u8]) -> Option<usize> {
        self.starts.binary_search_by(|&start| self.term_at(start).cmp(term)).ok()
    }

    /// `None` if it makes no sense.
    pub fn entry(&self, number: usize) -> Option<Entry> {
        let mut rest = &self.bytes[self.starts[number] as usize..];
        take_sized(&mut rest)?;
        Entry::read(take_sized(&mut rest)?)
    }
}

impl Page for DictionaryPage {
    fn decode(bytes: Bytes) -> Option<Self> {
        let (mut rest, mut starts) = (&bytes[..], Vec::new());
        while !rest.is_empty() {
            starts.push(u32::try_from(bytes.len() - rest.len()).ok()?);
            take_sized(&mut rest)?;
            take_sized(&mut rest)?;
        }
        Some(Self { bytes, starts })
    }
}

impl Cached for DictionaryPage {
    fn weight(&self) -> usize {
        self.bytes.len() + size_of_val(&self.starts[..])
    }
}

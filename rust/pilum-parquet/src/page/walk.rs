//! Finds the pages of a column chunk that has no offset index, by going from header to header.

use std::ops::Range;

use bytes::Bytes;
use pilum_core::Result;
use pilum_core::store::Counters;

use super::hybrid::Hybrid;
use super::{Header, Kind, RawPage};
use crate::chunk::Chunk;
use crate::damage::Decoded;
use crate::proto::ChunkMap;

/// Most headers fit this. One with long statistics takes further reads.
const HEADER_GUESS: u64 = 512;
const REMOTE_READ: u64 = 8 << 20;

/// The map of `chunk`.
pub(crate) async fn walk(chunk: &Chunk<'_>, counters: &Counters) -> Result<ChunkMap> {
    let mut map = ChunkMap { row_group: chunk.group as u32, leaf: chunk.leaf as u32, ..Default::default() };
    let repeated = chunk.metadata.column_descr().max_rep_level() > 0;
    let (mut offset, mut values) = (chunk.start(), 0);
    let (mut divisible, mut source) = (true, ReadAhead { chunk, counters, start: 0, held: Bytes::new() });
    while values < chunk.metadata.num_values() as usize {
        let header = read_header(&mut source, offset).await?;
        let end = offset + (header.len + header.stored_size) as u64;
        let (rows, starts_row) = match header.kind {
            _ if !header.is_data() => (0, false),
            Kind::DataV2 { rows, .. } if repeated => (rows, true),
            _ if repeated => {
                let page = source.read(offset..end).await?;
                let counted = chunk.decoded(count_rows(chunk, &page))?;
                divisible &= counted.is_some();
                counted.unwrap_or((0, true))
            }
            _ => (header.values, true),
        };
        match map.sizes.last_mut().zip(map.rows.last_mut()) {
            Some((size, entry_rows)) if !starts_row => {
                (*size, *entry_rows) = (*size + end - offset, *entry_rows + rows as u64)
            }
            None if !header.is_data() => map.offset = end,
            last => {
                if last.is_none() {
                    map.offset = offset;
                }
                map.sizes.push(end - offset);
                map.rows.push(rows as u64);
            }
        }
        values += if header.is_data() { header.values } else { 0 };
        offset = end;
    }
    if !divisible {
        (map.sizes, map.rows) = (vec![offset - map.offset], vec![chunk.rows() as u64]);
    }
    Ok(map)
}

/// On an object store, a request for each header would take far longer than reading the pages between them.
struct ReadAhead<'a> {
    chunk: &'a Chunk<'a>,
    counters: &'a Counters,
    start: u64,
    held: Bytes,
}

impl ReadAhead<'_> {
    async fn read(&mut self, range: Range<u64>) -> Result<Bytes> {
        if range.start < self.start || range.end > self.start + self.held.len() as u64 || range.is_empty() {
            let (file, chunk_end) =
                (self.chunk.file(), self.chunk.start() + self.chunk.metadata.compressed_size() as u64);
            let ahead = if file.is_remote() {
                (range.start + REMOTE_READ).min(chunk_end + HEADER_GUESS).min(file.size())
            } else {
                0
            };
            (self.start, self.held) = (range.start, file.read(range.start..range.end.max(ahead), self.counters).await?);
        }
        Ok(self.held.slice((range.start - self.start) as usize..(range.end - self.start) as usize))
    }
}

async fn read_header(source: &mut ReadAhead<'_>, offset: u64) -> Result<Header> {
    let chunk = source.chunk;
    let (file, mut len) = (chunk.file(), HEADER_GUESS);
    loop {
        let end = (offset + len).min(file.size());
        match Header::parse(&source.read(offset..end).await?) {
            Err(_) if end < file.size() && len < chunk.metadata.compressed_size() as u64 => len *= 16,
            parsed => return chunk.decoded(parsed),
        }
    }
}

/// How many rows start in a version 1 page of a repeated column, and whether one starts with the page.
fn count_rows(chunk: &Chunk<'_>, mut bytes: &[u8]) -> Decoded<Option<(usize, bool)>> {
    let (raw, mut buffer) = (RawPage::take(&mut bytes)?, Vec::new());
    let Some(page) = raw.open(chunk.metadata, &mut buffer)? else { return Ok(None) };
    let mut levels = Hybrid::levels(page.repetition, chunk.metadata.column_descr().max_rep_level() as u32);
    let first = levels.skip_counting(1, 0)?;
    Ok(Some((first + levels.skip_counting(raw.header.values - 1, 0)?, first == 1)))
}

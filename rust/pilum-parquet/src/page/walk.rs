//! Finds the pages of a column chunk that has no usable offset index, by going from header to header.

use std::ops::Range;

use bytes::Bytes;
use pilum_core::store::Counters;
use pilum_core::{Error, Result};

use super::hybrid::Hybrid;
use super::{Header, Kind, RawPage};
use crate::chunk::Chunk;
use crate::damage::Decoded;
use crate::proto::ChunkMap;

/// Most headers fit this. One with long statistics takes further reads.
const HEADER_GUESS: u64 = 512;
const REMOTE_READ: u64 = 8 << 20;

/// The rows that start in one page.
struct RowCount {
    rows: usize,
    /// Whether the page's first value starts a row, instead of continuing a list from the page before.
    starts_row: bool,
}

/// The map of `chunk`.
pub(crate) async fn walk(chunk: &Chunk<'_>, counters: &Counters) -> Result<ChunkMap> {
    let mut map = ChunkMap { row_group: chunk.group as u32, leaf: chunk.leaf as u32, ..Default::default() };
    let mut offset = chunk.start();
    let mut values = 0;
    let mut source = ReadAhead::new(chunk, REMOTE_READ, counters);
    let mut divisible = true;

    while values < chunk.metadata.num_values() as usize {
        let header = read_header(&mut source, offset).await?;
        let end = offset + (header.len + header.stored_size) as u64;
        let counted = count_rows(&mut source, offset, &header).await?;
        divisible &= counted.is_some();
        let RowCount { rows, starts_row } = counted.unwrap_or(RowCount { rows: 0, starts_row: true });

        match map.sizes.last_mut().zip(map.rows.last_mut()) {
            Some((size, entry_rows)) if !starts_row => {
                *size += end - offset;
                *entry_rows += rows as u64;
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

    // If the rows of any page could not be counted, the whole chunk is one entry.
    if !divisible {
        map.sizes = vec![offset - map.offset];
        map.rows = vec![chunk.rows() as u64];
    }
    Ok(map)
}

/// The rows of the page at `bytes`, if those hold exactly one data page that starts with a row.
pub(super) async fn rows_of_page(chunk: &Chunk<'_>, bytes: Range<u64>, counters: &Counters) -> Result<Option<usize>> {
    let is_repeated = chunk.metadata.column_descr().max_rep_level() > 0;
    let mut source = ReadAhead::new(chunk, if is_repeated { bytes.end - bytes.start } else { 0 }, counters);
    let counted = async {
        let header = read_header(&mut source, bytes.start).await?;
        let is_whole = (header.len + header.stored_size) as u64 == bytes.end - bytes.start;
        if is_whole { count_rows(&mut source, bytes.start, &header).await } else { Ok(None) }
    };
    match counted.await {
        Ok(Some(RowCount { rows, starts_row: true })) => Ok(Some(rows)),
        Ok(_) | Err(Error::CorruptData { .. }) => Ok(None),
        Err(failure) => Err(failure),
    }
}

/// On an object store, a request for each header would take far longer than reading the pages between them.
struct ReadAhead<'a> {
    chunk: &'a Chunk<'a>,
    counters: &'a Counters,
    /// How much one request asks for.
    request_len: u64,
    start: u64,
    held: Bytes,
}

impl<'a> ReadAhead<'a> {
    fn new(chunk: &'a Chunk<'a>, request_len: u64, counters: &'a Counters) -> Self {
        Self { chunk, counters, request_len, start: 0, held: Bytes::new() }
    }

    async fn read(&mut self, range: Range<u64>) -> Result<Bytes> {
        if range.start < self.start || range.end > self.start + self.held.len() as u64 || range.is_empty() {
            let file = self.chunk.file();
            let chunk_end = self.chunk.start() + self.chunk.metadata.compressed_size() as u64;
            let ahead = if file.is_remote() {
                (range.start + self.request_len).min(chunk_end + HEADER_GUESS).min(file.size())
            } else {
                0
            };
            self.held = file.read(range.start..range.end.max(ahead), self.counters).await?;
            self.start = range.start;
        }
        Ok(self.held.slice((range.start - self.start) as usize..(range.end - self.start) as usize))
    }
}

async fn read_header(source: &mut ReadAhead<'_>, offset: u64) -> Result<Header> {
    let chunk = source.chunk;
    let file = chunk.file();
    let mut len = HEADER_GUESS;
    loop {
        let end = (offset + len).min(file.size());
        match Header::parse(&source.read(offset..end).await?) {
            Err(_) if end < file.size() && len < chunk.metadata.compressed_size() as u64 => len *= 16,
            parsed => return chunk.decoded(parsed),
        }
    }
}

/// The rows that start in the page at `offset`. `None` if its levels are in the deprecated bit-packed encoding.
async fn count_rows(source: &mut ReadAhead<'_>, offset: u64, header: &Header) -> Result<Option<RowCount>> {
    let chunk = source.chunk;
    let max_level = chunk.metadata.column_descr().max_rep_level() as u32;
    let count = |repetition: &[u8]| -> Decoded<_> {
        let mut levels = Hybrid::levels(repetition, max_level);
        let first = levels.skip_counting(1, 0)?;
        let later = levels.skip_counting(header.values - 1, 0)?;
        Ok(RowCount { rows: first + later, starts_row: first == 1 })
    };
    let body = offset + header.len as u64;
    match header.kind {
        _ if !header.is_data() => Ok(Some(RowCount { rows: 0, starts_row: false })),
        _ if max_level == 0 => Ok(Some(RowCount { rows: header.values, starts_row: true })),
        Kind::DataV2 { repetition_len, .. } => {
            chunk.decoded(count(&source.read(body..body + repetition_len as u64).await?).map(Some))
        }
        _ => {
            let stored = source.read(offset..body + header.stored_size as u64).await?;
            let mut buffer = Vec::new();
            let page = RawPage::take(&mut &stored[..]).and_then(|raw| raw.open(chunk.metadata, &mut buffer));
            chunk.decoded(page.and_then(|page| page.map(|page| count(page.repetition)).transpose()))
        }
    }
}

//! Reads a chunk's offset index, and checks it as far as that is cheap.

use std::ops::Range;

use pilum_core::store::Counters;
use pilum_core::{Result, checksum};

use super::PageMap;
use super::walk::rows_of_page;
use crate::chunk::Chunk;
use crate::foreign::Writer;

/// The fewest bytes in which an offset index can give one page.
const LEAST_PAGE_LOCATION: usize = 7;

/// The map that the chunk's offset index gives, unless it has none or a false one.
pub(crate) async fn from_offset_index(chunk: &Chunk<'_>, counters: &Counters) -> Result<Option<PageMap>> {
    let Some(range) = chunk.offset_index_range() else { return Ok(None) };
    let footer = &chunk.reader.footer;
    if footer.is_sealed {
        return with_checksums(chunk, range, counters).await.map(Some);
    }
    let encoded = footer.read_ranges(chunk.file(), &[range], counters).await?.remove(0);
    let map = PageMap::from_offset_index(&encoded, chunk.rows());
    if footer.writer == Writer::Pilum {
        return chunk.decoded(map).map(Some);
    }
    match map {
        Ok(map) if fills(chunk, &map) && ends_hold_their_rows(chunk, &map, counters).await? => Ok(Some(map)),
        _ => Ok(None),
    }
}

/// In a sealed file, the index is a block, and a block of the pages' checksums follows it.
async fn with_checksums(chunk: &Chunk<'_>, index: Range<u64>, counters: &Counters) -> Result<PageMap> {
    let (file, index_len) = (chunk.file(), (index.end - index.start) as usize);
    let table_len = |pages: usize| (1 + pages) * size_of::<u32>() + checksum::LEN;
    let at_most = checksum::LEN + table_len(index_len / LEAST_PAGE_LOCATION);
    let range = index.start..file.size().min(index.end + at_most as u64);
    let mut stored = chunk.reader.footer.read_ranges(file, &[range], counters).await?.remove(0);
    let mut next_block = |len: usize| checksum::unseal(stored.split_to(len.min(stored.len())), file);

    let mut map = chunk.decoded(PageMap::from_offset_index(&next_block(index_len + checksum::LEN)?, chunk.rows()))?;
    map.set_checksums(&next_block(table_len(map.len()))?);
    Ok(map)
}

/// Whether the pages lie end to end, from the dictionary or the chunk's start to the chunk's end.
fn fills(chunk: &Chunk<'_>, map: &PageMap) -> bool {
    let Some(last) = map.len().checked_sub(1) else { return false };
    let has_dictionary = chunk.metadata.encodings().any(super::is_dictionary);
    let first_byte = map.bytes(0).start;
    (if has_dictionary { first_byte > chunk.start() } else { first_byte == chunk.start() })
        && (0..last).all(|entry| map.bytes(entry).end == map.bytes(entry + 1).start)
        && map.bytes(last).end == chunk.start() + chunk.metadata.compressed_size() as u64
}

/// Whether the first and the last page have the rows that `map` gives them. If a writer counted something other than
/// rows, the error adds up from page to page, and shows in the last.
async fn ends_hold_their_rows(chunk: &Chunk<'_>, map: &PageMap, counters: &Counters) -> Result<bool> {
    let has_no_null = chunk.metadata.column_descr().max_def_level() == 0
        || chunk.reader.footer.writer.counts_nulls()
            && chunk.metadata.statistics().is_some_and(|known| known.null_count_opt() == Some(0));
    let has_one_value_per_row = chunk.metadata.num_values() as usize == chunk.rows() && has_no_null;
    // With one value in each row there is nothing else to count, which is worth a round trip to an object store.
    if map.len() == 1 || has_one_value_per_row && chunk.file().is_remote() {
        return Ok(true);
    }
    let holds = async |entry| {
        Ok::<_, pilum_core::Error>(
            rows_of_page(chunk, map.bytes(entry), counters).await? == Some(map.rows(entry).len()),
        )
    };
    let (first, last) = futures::try_join!(holds(0), holds(map.len() - 1))?;
    Ok(first && last)
}

use std::ops::Range;

use parquet::file::page_index::index_reader::decode_offset_index;
use pilum_core::cache::Cached;

use crate::damage::{Damage, Decoded, guarded};
use crate::proto;

/// Where the data pages of one column chunk are, and which rows each holds.
///
/// An entry starts at a row. It is one page, unless a row of a repeated column runs on into the next.
pub(crate) struct PageMap {
    bytes: Vec<Range<u64>>,
    /// The first row of each entry, and then the number of rows.
    starts: Vec<u32>,
}

/// The maps that were stored for a file when it was adopted.
pub(crate) struct StoredMaps(pub proto::PageMaps);

impl PageMap {
    /// From a serialised offset index of a chunk of `rows` rows.
    pub fn from_offset_index(index: &[u8], rows: usize) -> Decoded<Self> {
        let index = guarded(|| Ok(decode_offset_index(index)?))?;
        let pages = index.page_locations().iter().map(|page| {
            let offset = u64::try_from(page.offset)?;
            Ok((offset..offset + u64::try_from(page.compressed_page_size)?, u32::try_from(page.first_row_index)?))
        });
        let (bytes, mut starts): (_, Vec<_>) = pages.collect::<Decoded<_>>()?;
        starts.push(rows as u32);
        Self { bytes, starts }.checked(rows)
    }

    /// From the result of a walk over the page headers of a chunk of `rows` rows.
    pub fn from_walk(walked: &proto::ChunkMap, rows: usize) -> Decoded<Self> {
        let mut map = Self { bytes: Vec::new(), starts: vec![0] };
        let (mut offset, mut row) = (walked.offset, 0u64);
        for (size, rows) in walked.sizes.iter().zip(&walked.rows) {
            map.bytes.push(offset..offset.saturating_add(*size));
            (offset, row) = (offset.saturating_add(*size), row.saturating_add(*rows));
            map.starts.push(row.try_into()?);
        }
        map.checked(rows)
    }

    fn checked(self, rows: usize) -> Decoded<Self> {
        let whole = self.starts.first() == Some(&0) && self.starts.last() == Some(&(rows as u32));
        let ordered = self.starts.is_sorted() && self.bytes.is_sorted_by(|a, b| a.end <= b.start);
        if whole && ordered { Ok(self) } else { Err(Damage::new("the pages of a column do not add up to its rows")) }
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn bytes(&self, entry: usize) -> Range<u64> {
        self.bytes[entry].clone()
    }

    pub fn rows(&self, entry: usize) -> Range<usize> {
        self.starts[entry] as usize..self.starts[entry + 1] as usize
    }

    /// The entries that hold any row of `runs`, which are in order and within the chunk.
    pub fn touched(&self, runs: &[Range<usize>]) -> Vec<usize> {
        let mut entries = Vec::new();
        let mut covered = 0;
        for run in runs {
            while covered < run.end {
                let row = covered.max(run.start);
                let entry = self.starts.partition_point(|&start| start as usize <= row) - 1;
                entries.push(entry);
                covered = self.rows(entry).end;
            }
        }
        entries
    }
}

impl StoredMaps {
    pub fn find(&self, group: usize, leaf: usize) -> Option<&proto::ChunkMap> {
        let place = |chunk: &proto::ChunkMap| (chunk.row_group as usize, chunk.leaf as usize);
        self.0.chunks.binary_search_by_key(&(group, leaf), place).ok().map(|at| &self.0.chunks[at])
    }
}

impl Cached for PageMap {
    fn weight(&self) -> usize {
        size_of_val(&self.bytes[..]) + size_of_val(&self.starts[..])
    }
}

impl Cached for StoredMaps {
    fn weight(&self) -> usize {
        self.0.chunks.iter().map(|chunk| size_of_val(chunk) + 16 * chunk.sizes.len()).sum()
    }
}

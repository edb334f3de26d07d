//! An encoded column chunk on its way into a file. The `parquet` crate writes no checksums, so its pages are caught as
//! it makes them, and are given theirs while they are still in the processor's cache.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use parquet::basic::{ConvertedType, LogicalType};
use parquet::column::page_store::{PageKey, PageStore, PageStoreArgs, PageStoreFactory};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::geospatial::statistics::GeospatialStatistics;
use parquet::schema::types::ColumnDescPtr;

use crate::damage::Damage;
use crate::field_numbers::page;
use crate::thrift::Struct;

/// Catches the pages that the writers of some leaves make.
#[derive(Debug, Clone)]
pub(super) struct PageCatcher(Arc<Mutex<Vec<Pages>>>);

/// The crate gives it a header and then a body for each page.
struct LeafCatcher {
    catcher: PageCatcher,
    leaf: usize,
    header: Option<Bytes>,
}

impl PageCatcher {
    /// For leaves whose pages take about `sizes` bytes, or fewer.
    pub fn new(sizes: impl Iterator<Item = usize>) -> Self {
        let pages = |size| Pages { data: Vec::with_capacity(size), ..Pages::default() };
        Self(Arc::new(Mutex::new(sizes.map(pages).collect())))
    }

    fn leaves(&self) -> MutexGuard<'_, Vec<Pages>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The chunk of `leaf`, whose writer has been `closed`.
    pub fn take(&self, leaf: usize, closed: ColumnCloseResult) -> SealedChunk {
        let mut pages = std::mem::take(&mut self.leaves()[leaf]);
        pages.data.shrink_to_fit();
        SealedChunk { closed, pages }
    }
}

impl PageStoreFactory for PageCatcher {
    fn create(&self, args: &PageStoreArgs<'_>) -> Result<Box<dyn PageStore>> {
        Ok(Box::new(LeafCatcher { catcher: self.clone(), leaf: args.column_index(), header: None }))
    }
}

impl PageStore for LeafCatcher {
    fn put(&mut self, value: Bytes) -> Result<PageKey> {
        match self.header.take() {
            None => self.header = Some(value),
            Some(header) => self.catcher.leaves()[self.leaf].add(&header, &value)?,
        }
        Ok(PageKey::new(0))
    }

    fn take(&mut self, _: PageKey) -> Result<Bytes> {
        Err(ParquetError::General("the pages were caught".into()))
    }
}

/// The pages of a chunk, with checksums. The dictionary is apart, since it is made last and stored first.
#[derive(Debug, Default)]
struct Pages {
    dictionary: Vec<u8>,
    dictionary_seal: Seal,
    data: Vec<u8>,
    data_seals: Vec<Seal>,
}

#[derive(Debug, Clone, Copy, Default)]
struct Seal {
    len: usize,
    /// Of the header and the body. Parquet's own covers only the body.
    checksum: u32,
}

impl Pages {
    fn add(&mut self, mut header: &[u8], body: &[u8]) -> Result<()> {
        let mut header = Struct::take(&mut header).map_err(Damage::into_parquet)?;
        header.set_i32(page::CRC, crc32fast::hash(body) as i32);

        let append_to = |bytes: &mut Vec<u8>| {
            let start = bytes.len();
            bytes.extend(header.encode());
            bytes.extend_from_slice(body);
            Seal { len: bytes.len() - start, checksum: crc32fast::hash(&bytes[start..]) }
        };
        if header.has(page::DICTIONARY_HEADER) {
            self.dictionary_seal = append_to(&mut self.dictionary);
        } else {
            self.data_seals.push(append_to(&mut self.data));
        }
        Ok(())
    }
}

/// A chunk whose pages have checksums.
pub(super) struct SealedChunk {
    /// Until the chunk is placed, this describes the pages as the crate made them.
    pub closed: ColumnCloseResult,
    pages: Pages,
}

impl SealedChunk {
    /// The checksums of the dictionary page, or 0, and of each data page.
    pub fn checksums(&self) -> Vec<u8> {
        let Pages { dictionary_seal, data_seals, .. } = &self.pages;
        [dictionary_seal].into_iter().chain(data_seals).flat_map(|seal| seal.checksum.to_le_bytes()).collect()
    }

    /// Takes the bytes of the dictionary page, if there is one, and then those of the data pages.
    pub fn take_bytes(&mut self) -> impl Iterator<Item = Bytes> + use<> {
        let parts = [&mut self.pages.dictionary, &mut self.pages.data].map(std::mem::take);
        parts.into_iter().filter(|part| !part.is_empty()).map(Bytes::from)
    }

    /// Makes its metadata and its offset index those of a chunk of `leaf` that starts at byte `start`.
    ///
    /// `geometry` is `Some` if it holds geometries, and then has any statistics of them.
    pub fn place(
        &mut self,
        start: u64,
        leaf: ColumnDescPtr,
        geometry: Option<Option<GeospatialStatistics>>,
    ) -> Result<()> {
        let first_page = (start + self.pages.dictionary_seal.len as u64) as i64;
        let mut offset = first_page;
        let locations = self.closed.offset_index.iter_mut().flat_map(|index| &mut index.page_locations);
        for (location, page) in locations.zip(&self.pages.data_seals) {
            (location.offset, location.compressed_page_size) = (offset, page.len.try_into()?);
            offset += page.len as i64;
        }

        let encoded = &self.closed.metadata;
        let mut statistics = encoded.statistics().cloned();
        if geometry.is_some() || has_no_order(&leaf) {
            statistics = statistics.map(without_bounds);
            self.closed.column_index = None;
        }
        let growth = (self.pages.dictionary.len() + self.pages.data.len()) as i64 - encoded.compressed_size();
        let mut placed = ColumnChunkMetaData::builder(leaf)
            .set_compression(encoded.compression())
            .set_encodings_mask(*encoded.encodings_mask())
            .set_page_encoding_stats(encoded.page_encoding_stats().cloned().unwrap_or_default())
            .set_num_values(encoded.num_values())
            .set_total_compressed_size(encoded.compressed_size() + growth)
            .set_total_uncompressed_size(encoded.uncompressed_size() + growth)
            .set_unencoded_byte_array_data_bytes(encoded.unencoded_byte_array_data_bytes())
            .set_repetition_level_histogram(encoded.repetition_level_histogram().cloned())
            .set_definition_level_histogram(encoded.definition_level_histogram().cloned())
            .set_dictionary_page_offset((self.pages.dictionary_seal.len > 0).then_some(start as i64))
            .set_data_page_offset(first_page);
        if let Some(statistics) = statistics {
            placed = placed.set_statistics(statistics);
        }
        if let Some(known) = geometry.flatten() {
            placed = placed.set_geo_statistics(Box::new(known));
        }
        self.closed.metadata = placed.build()?;
        Ok(())
    }
}

/// Such a leaf was encoded as plain bytes, whose order means nothing for it.
fn has_no_order(leaf: &ColumnDescPtr) -> bool {
    matches!(leaf.logical_type_ref(), Some(LogicalType::Geometry(_) | LogicalType::Geography(_)))
        || leaf.converted_type() == ConvertedType::INTERVAL
}

fn without_bounds(statistics: Statistics) -> Statistics {
    let nulls = statistics.null_count_opt();
    match statistics {
        Statistics::FixedLenByteArray(_) => Statistics::fixed_len_byte_array(None, None, None, nulls, false),
        _ => Statistics::byte_array(None, None, None, nulls, false),
    }
}

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use bytes::Bytes;
use futures::future::join;
use parquet::file::metadata::ColumnChunkMetaData;
use pilum_core::cache::{self, Part};
use pilum_core::store::{Counters, File};
use pilum_core::{Result, checksum};

use crate::Reader;
use crate::damage::{Damage, Decoded};
use crate::page::{Kind, PageMap, RawPage, StoredMaps, from_offset_index, verify, walk};
use crate::sparse::{Dictionary, Values};

/// One leaf column of one row group: fetches, and caches, what both paths need of it.
pub(crate) struct Chunk<'a> {
    pub reader: &'a Reader,
    pub group: usize,
    pub leaf: usize,
    pub metadata: &'a ColumnChunkMetaData,
}

impl<'a> Chunk<'a> {
    pub fn new(reader: &'a Reader, group: usize, leaf: usize) -> Self {
        Self { reader, group, leaf, metadata: reader.footer.metadata.row_group(group).column(leaf) }
    }

    pub fn file(&self) -> &File {
        &self.reader.file
    }

    pub fn rows(&self) -> usize {
        self.reader.footer.metadata.row_group(self.group).num_rows() as usize
    }

    /// Where the first page is. Some writers give 0 for the offset of a page that they did not write.
    pub fn start(&self) -> u64 {
        let offsets = [self.metadata.dictionary_page_offset(), Some(self.metadata.data_page_offset())];
        offsets.into_iter().flatten().filter(|&offset| offset > 0).min().unwrap_or(0) as u64
    }

    pub fn decoded<T>(&self, outcome: Decoded<T>) -> Result<T> {
        outcome.map_err(|damage| damage.of(self.file()))
    }

    pub fn part(&self) -> Part {
        [self.group as u64, self.leaf as u64]
    }

    /// Where the chunk's offset index is, if it has one within the file.
    pub fn offset_index_range(&self) -> Option<Range<u64>> {
        self.metadata.offset_index_range().filter(|range| range.end <= self.file().size())
    }

    /// Where the chunk's column index is, if it has one and an offset index within the file.
    pub fn column_index_range(&self) -> Option<Range<u64>> {
        let unlisted = || self.reader.footer.unlisted_column_index(self.group, self.leaf);
        self.offset_index_range()
            .and(self.metadata.column_index_range().or_else(unlisted))
            .filter(|range| range.end <= self.file().size())
    }

    /// The bytes of the chunk's column index, if it has one.
    pub async fn column_index(&self, counters: &Counters) -> Result<Option<Bytes>> {
        let Some(mut range) = self.column_index_range() else { return Ok(None) };
        let is_sealed = self.reader.footer.is_sealed;
        range.end += if is_sealed { checksum::LEN as u64 } else { 0 };
        let stored = self.read(&[range], counters).await?.remove(0);
        if is_sealed { checksum::unseal(stored, self.file()).map(Some) } else { Ok(Some(stored)) }
    }

    async fn read(&self, ranges: &[Range<u64>], counters: &Counters) -> Result<Vec<Bytes>> {
        self.reader.footer.read_ranges(self.file(), ranges, counters).await
    }

    /// From the maps stored at adoption, or a sound offset index, or else a walk.
    pub async fn page_map(&self, counters: &Counters) -> Result<Arc<PageMap>> {
        let load = || async {
            let stored = stored_maps(self.reader.page_maps.as_ref(), counters).await?;
            if let Some(walked) = stored.as_ref().and_then(|maps| maps.find(self.group, self.leaf)) {
                return self.decoded(PageMap::from_walk(walked, self.rows()));
            }
            match from_offset_index(self, counters).await? {
                Some(map) => Ok(map),
                None => self.decoded(PageMap::from_walk(&walk(self, counters).await?, self.rows())),
            }
        };
        cache::get_or_load(self.file().id(), self.part(), load).await
    }

    /// The bytes of the dictionary page; empty if there is none.
    pub fn dictionary_bytes(&self, map: &PageMap) -> Range<u64> {
        self.start()..if map.len() == 0 { self.start() } else { map.bytes(0).start.max(self.start()) }
    }

    pub async fn dictionary(&self, map: &PageMap, counters: &Counters) -> Result<Arc<Dictionary>> {
        let load = || async {
            let bytes = self.read(&[self.dictionary_bytes(map)], counters).await?.remove(0);
            self.decoded(verify(&bytes, map.dictionary_checksum()))?;
            let page = self.decoded(RawPage::take(&mut &bytes[..]))?.shared(&bytes);
            if !matches!(page.header.kind, Kind::Dictionary) {
                return Err(Damage::new("a column lacks its dictionary page").of(self.file()));
            }

            counters.budget().admit(page.header.size)?;
            let plain = self.decoded(page.decompress(self.metadata))?;
            self.decoded(Dictionary::new(plain, page.header.values, self.metadata.column_descr()))
        };
        cache::get_or_load(self.file().id(), self.part(), load).await
    }

    /// The dictionary as an array of `data_type`, if there is one of at `most` so many values.
    pub async fn dictionary_values(
        &self,
        data_type: &DataType,
        most: usize,
        counters: &Counters,
    ) -> Result<Option<ArrayRef>> {
        let map = self.page_map(counters).await?;
        if self.dictionary_bytes(&map).is_empty() {
            return Ok(None);
        }
        let dictionary = self.dictionary(&map, counters).await?;
        if dictionary.len > most {
            return Ok(None);
        }

        let mut values = Values::new(self.metadata.column_descr());
        self.decoded(dictionary.gather_all(&mut values))?;
        self.decoded(values.into_array(data_type)).map(Some)
    }

    /// Fetches `entries` of the map, and the dictionary if one of them needs it.
    pub async fn fetch(&self, map: &PageMap, entries: &[usize], counters: &Counters) -> Result<Fetched> {
        let ranges: Vec<_> = entries.iter().map(|&entry| map.bytes(entry)).collect();
        let (read, early) = if self.file().is_remote() && !self.dictionary_bytes(map).is_empty() {
            // Waiting to see whether the pages need it would take a further round trip.
            let (read, dictionary) = Box::pin(join(self.read(&ranges, counters), self.dictionary(map, counters))).await;
            (read, Some(dictionary))
        } else {
            (self.read(&ranges, counters).await, None)
        };
        let stored = read?;

        let mut pages = Vec::with_capacity(entries.len());
        let mut ends = Vec::with_capacity(entries.len());
        for (&entry, bytes) in entries.iter().zip(&stored) {
            self.decoded(verify(bytes, map.checksum(entry)))?;
            let mut rest = &bytes[..];
            while let Some(page) = self.decoded(RawPage::take_data(&mut rest))? {
                pages.push(page.shared(bytes));
            }
            ends.push(pages.len());
        }
        counters.budget().admit(pages.iter().map(|page| page.header.size).sum())?;

        let needs_dictionary = pages.iter().any(|page| page.header.uses_dictionary());
        let dictionary = match early {
            _ if !needs_dictionary => None,
            Some(early) => Some(early?),
            None => Some(self.dictionary(map, counters).await?),
        };
        Ok(Fetched { stored, pages, ends, dictionary })
    }

    /// As [`fetch`](Self::fetch), lending each entry's bytes to `visit` as they are read.
    pub async fn visit(
        &self,
        map: &PageMap,
        entries: &[usize],
        counters: &Counters,
        mut visit: impl FnMut(usize, &[u8], Option<&Dictionary>) -> Decoded<()>,
    ) -> Result<()> {
        let has_dictionary = !self.dictionary_bytes(map).is_empty();
        let dictionary = if has_dictionary { cache::get(self.file().id(), self.part()) } else { None };
        // Only the pages tell whether the dictionary must be loaded.
        if has_dictionary && dictionary.is_none() || self.file().is_remote() {
            let Fetched { stored, dictionary, .. } = Box::pin(self.fetch(map, entries, counters)).await?;
            let mut stored = entries.iter().zip(&stored);
            return self.decoded(stored.try_for_each(|(&entry, bytes)| visit(entry, bytes, dictionary.as_deref())));
        }
        let ranges: Vec<_> = entries.iter().map(|&entry| map.bytes(entry)).collect();
        let visit = |at: usize, bytes: &[u8]| {
            self.decoded(verify(bytes, map.checksum(entries[at])))?;
            self.admit_data_pages(bytes, counters)?;
            self.decoded(visit(entries[at], bytes, dictionary.as_deref()))
        };
        self.file().visit_ranges(&ranges, counters, visit).await
    }

    /// Fails if one of the `stored` pages would pass the query's budget once it is decompressed.
    fn admit_data_pages(&self, mut stored: &[u8], counters: &Counters) -> Result<()> {
        if counters.budget().bytes().is_some() {
            while let Some(page) = self.decoded(RawPage::take_data(&mut stored))? {
                counters.budget().admit(page.header.size)?;
            }
        }
        Ok(())
    }
}

pub(crate) async fn stored_maps(file: Option<&File>, counters: &Counters) -> Result<Option<Arc<StoredMaps>>> {
    let Some(file) = file else { return Ok(None) };
    let load = || async { checksum::unseal_message(file.read(0..file.size(), counters).await?, file).map(StoredMaps) };
    cache::get_or_load(file.id(), [0, 0], load).await.map(Some)
}

/// The data pages of some entries of a page map.
pub(crate) struct Fetched {
    /// The bytes of each entry.
    stored: Vec<Bytes>,
    pub pages: Vec<RawPage<Bytes>>,
    /// For each entry, where its pages end in `pages`.
    pub ends: Vec<usize>,
    pub dictionary: Option<Arc<Dictionary>>,
}

//! The dense path: the stock reader decodes, from pages that are fetched and counted here.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::compute::{FilterBuilder, FilterPredicate, concat};
use arrow::error::ArrowError;
use bytes::Bytes;
use futures::future::try_join_all;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups, RowSelection};
use parquet::arrow::{FieldLevels, ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::{Encoding, Type};
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use pilum_core::store::Counters;
use pilum_core::types::{conform, field_at};
use pilum_core::{Result, RowRanges};

use crate::Reader;
use crate::chunk::{Chunk, Fetched};
use crate::damage::{Damage, Decoded, guarded};
use crate::footer::Footer;
use crate::page::{DataPage, PageMap, RawPage};
use crate::sparse::Delta;

/// The rows to read of one row group, as long runs and a mask over the rows of those runs.
pub(crate) struct Selection {
    pub runs: Vec<Range<usize>>,
    mask: Option<FilterPredicate>,
}

impl Selection {
    /// `rows` count from the start of the row group.
    pub fn new(rows: &RowRanges) -> Self {
        let runs = Vec::from_iter(rows.bridged().into_iter().map(|run| run.start as usize..run.end as usize));
        let len: usize = runs.iter().map(Range::len).sum();
        let mask = (len as u64 != rows.row_count()).then(|| {
            let mut mask = arrow::array::BooleanBufferBuilder::new(len);
            runs.iter().for_each(|run| mask.append_buffer(&rows.to_mask(run.start as u64..run.end as u64)));
            FilterBuilder::new(&BooleanArray::new(mask.finish(), None)).optimize().build()
        });
        Self { runs, mask }
    }

    pub fn row_count(&self) -> usize {
        self.mask.as_ref().map_or_else(|| self.runs.iter().map(Range::len).sum(), FilterPredicate::count)
    }

    /// The selected rows of `array`, which has all those of the runs.
    pub fn narrow(&self, array: ArrayRef) -> Result<ArrayRef, ArrowError> {
        self.mask.as_ref().map_or(Ok(array.clone()), |mask| mask.filter(&array))
    }
}

/// The selected rows of a column in one row group.
pub(crate) async fn read(
    reader: &Reader,
    group: usize,
    column: usize,
    selection: &Selection,
    counters: &Counters,
) -> Result<ArrayRef> {
    let footer = &reader.footer;
    let fetch = |leaf| async move {
        let chunk = Chunk::new(reader, group, leaf);
        let map = chunk.page_map(counters).await?;
        let entries = map.touched(&selection.runs);
        let fetched = chunk.fetch(&map, &entries, counters).await?;
        counters.add(|counts| counts.dense_pages += fetched.pages.len() as u64);
        Ok::<_, pilum_core::Error>(Some(Pages {
            footer: footer.clone(),
            group,
            leaf,
            map,
            entries,
            fetched,
            entry: 0,
            taken: 0,
            page: 0,
        }))
    };
    let leaves = footer.columns[column].leaves.clone();
    let first_leaf = leaves.start;
    let pages = try_join_all(leaves.map(fetch)).await?;
    let source = FetchedGroup { footer, group, first_leaf, leaves: Mutex::new(pages) };
    guarded(|| decode(&source, column, selection)).map_err(|damage| damage.of(&reader.file))
}

fn decode(source: &FetchedGroup<'_>, column: usize, selection: &Selection) -> Decoded<ArrayRef> {
    let footer = source.footer;
    let len: usize = selection.runs.iter().map(Range::len).sum();
    let end = selection.runs.last().map_or(0, |run| run.end);
    let stock_selection = RowSelection::from_consecutive_ranges(selection.runs.iter().cloned(), end);
    let stock =
        ParquetRecordBatchReader::try_new_with_row_groups(levels(footer, column)?, source, len, Some(stock_selection))?;

    let parts = stock.map(|batch| Ok(batch?.column(0).clone())).collect::<Decoded<Vec<_>>>()?;
    let mut array = match &parts[..] {
        [only] => only.clone(),
        parts => concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?,
    };
    if array.len() != len {
        return Err(Damage::new("a column has fewer rows than its row group"));
    }

    // Of each struct above the column, only the field on the way to it was read.
    array = field_at(&array, &vec![0; footer.fields[column].depth])?;
    Ok(conform(&selection.narrow(array)?, footer.fields[column].plain.data_type())?)
}

fn levels(footer: &Footer, column: usize) -> Decoded<&FieldLevels> {
    let column = &footer.columns[column];
    if let Some(levels) = column.levels.get() {
        return Ok(levels);
    }
    let schema = footer.metadata.file_metadata().schema_descr();
    let mask = ProjectionMask::leaves(schema, column.leaves.clone());
    let levels = parquet_to_arrow_field_levels(schema, mask, Some(&footer.plain_fields))?;
    Ok(column.levels.get_or_init(|| levels))
}

/// One row group, as the stock reader asks for it.
struct FetchedGroup<'a> {
    footer: &'a Footer,
    group: usize,
    first_leaf: usize,
    leaves: Mutex<Vec<Option<Pages>>>,
}

impl RowGroups for FetchedGroup<'_> {
    fn num_rows(&self) -> usize {
        self.footer.metadata.row_group(self.group).num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> ParquetResult<Box<dyn PageIterator>> {
        let mut leaves = self.leaves.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(Box::new(OneChunk(leaves.get_mut(leaf - self.first_leaf).and_then(Option::take))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.footer.metadata.row_group(self.group)))
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.footer.metadata
    }
}

struct OneChunk(Option<Pages>);

impl Iterator for OneChunk {
    type Item = ParquetResult<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(|pages| Ok(Box::new(pages) as _))
    }
}

impl PageIterator for OneChunk {}

/// The pages of one chunk. Those that were not fetched can only be skipped.
struct Pages {
    footer: Arc<Footer>,
    group: usize,
    leaf: usize,
    map: Arc<PageMap>,
    /// The entries of the map that were fetched.
    entries: Vec<usize>,
    fetched: Fetched,
    /// The current entry of the map.
    entry: usize,
    /// How many of `entries` have been passed.
    taken: usize,
    /// How many of the fetched pages have been passed.
    page: usize,
}

impl Pages {
    fn is_mid_entry(&self) -> bool {
        self.page > self.taken.checked_sub(1).map_or(0, |before| self.fetched.ends[before])
    }

    /// DuckDB takes the differences of 32-bit integers in 64 bits, and the stock reader refuses those that overflow.
    fn may_have_wide_deltas(&self, page: &RawPage<Bytes>, chunk: &ColumnChunkMetaData) -> bool {
        !self.footer.is_sealed
            && chunk.column_type() == Type::INT32
            && page.header.encoding == Encoding::DELTA_BINARY_PACKED
    }

    fn next_entry(&mut self) {
        if self.entries.get(self.taken) == Some(&self.entry) {
            self.page = self.fetched.ends[self.taken];
            self.taken += 1;
        }
        self.entry += 1;
    }
}

/// A page of delta-encoded 32-bit integers, as a plain page for the stock reader.
fn without_deltas(page: &RawPage<Bytes>, chunk: &ColumnChunkMetaData) -> Decoded<Page> {
    let mut buffer = Vec::new();
    let lent = RawPage { header: page.header, body: &page.body[..] };
    let Some(parts) = lent.open(chunk, &mut buffer)?.filter(|parts| !parts.values.is_empty()) else {
        return page.to_stock(chunk);
    };

    let mut deltas = Delta::new(parts.values)?;
    let mut plain = Vec::new();
    deltas.read(deltas.remaining().min(page.header.values), |value| plain.extend((value as i32).to_le_bytes()))?;
    Ok(DataPage { values: &plain, ..parts }.to_stock(chunk, page.header.values as u32, Encoding::PLAIN))
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> ParquetResult<Option<Page>> {
        if let Some(dictionary) = self.fetched.dictionary.take() {
            let (buf, num_values) = (dictionary.page.clone(), dictionary.len as u32);
            return Ok(Some(Page::DictionaryPage { buf, num_values, encoding: Encoding::PLAIN, is_sorted: false }));
        }
        while self.entry < self.map.len() && self.map.rows(self.entry).is_empty() {
            self.entry += 1;
        }
        if self.entry == self.map.len() {
            return Ok(None);
        }
        if self.entries.get(self.taken) != Some(&self.entry) || self.page == self.fetched.ends[self.taken] {
            return Err(ParquetError::General("a page does not hold the rows that its map says".into()));
        }
        let chunk = self.footer.metadata.row_group(self.group).column(self.leaf);
        let page = &self.fetched.pages[self.page];
        let page =
            if self.may_have_wide_deltas(page, chunk) { without_deltas(page, chunk) } else { page.to_stock(chunk) };
        self.page += 1;
        if self.page == self.fetched.ends[self.taken] {
            self.next_entry();
        }
        page.map(Some).map_err(Damage::into_parquet)
    }

    fn peek_next_page(&mut self) -> ParquetResult<Option<PageMetadata>> {
        let is_dict = self.fetched.dictionary.is_some();
        // A row count tells the stock reader that a row starts here, and that it may skip the entry whole.
        let rows = || (!is_dict && !self.is_mid_entry()).then(|| self.map.rows(self.entry).len());
        Ok((self.entry < self.map.len()).then(|| PageMetadata { num_rows: rows(), num_levels: None, is_dict }))
    }

    fn skip_next_page(&mut self) -> ParquetResult<()> {
        self.next_entry();
        Ok(())
    }
}

impl Iterator for Pages {
    type Item = ParquetResult<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

//! Parquet's statistics as [`Bounds`]. What cannot be trusted becomes unknown.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::DataType;
use parquet::basic::{ColumnOrder, SortOrder, Type};
use parquet::data_type::AsBytes;
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::index_reader::decode_column_index;
use pilum_core::Result;
use pilum_core::cache::{self, Cached};
use pilum_core::store::Counters;
use pilum_core::types::conform;
use pilum_core::value::{Bounds, Extent, Key, KeyType, for_each_key};

use crate::Reader;
use crate::chunk::Chunk;
use crate::damage::{Decoded, guarded};
use crate::foreign::Writer;
use crate::page::PageMap;
use crate::sparse::Values;

/// Runs of rows, counted from the start of the file, each with the bounds of one column over it.
pub struct RunBounds(Vec<(Range<u64>, Bounds)>);

impl std::ops::Deref for RunBounds {
    type Target = [(Range<u64>, Bounds)];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl RunBounds {
    fn merged(&self) -> Bounds {
        self.iter().fold(Bounds::EMPTY, |all, (_, bounds)| all.merge(bounds))
    }
}

impl Cached for RunBounds {
    fn weight(&self) -> usize {
        let keys =
            |bounds: &Bounds| if let Extent::Between(min, max) = &bounds.extent { min.len() + max.len() } else { 0 };
        size_of_val(&self.0[..]) + self.0.iter().map(|(_, bounds)| keys(bounds)).sum::<usize>()
    }
}

/// The statistics of a row group or a page, as they are stored.
struct Stored<'a> {
    rows: Range<u64>,
    extremes: Option<(&'a [u8], &'a [u8])>,
    nulls: Option<u64>,
    nans: Option<u64>,
}

/// How statistics are taken.
#[derive(Clone, Copy, PartialEq)]
enum Interpretation {
    /// At their word.
    AsStated,
    /// Allowing for what writers get wrong.
    WithCaution,
}

impl Reader {
    /// The bounds of a scalar `column` in each row group, with its values taken as `data_type`.
    pub fn group_bounds(&self, column: usize, data_type: &DataType) -> Arc<RunBounds> {
        let part = [u64::MAX, self.digest(column, data_type)];
        if let Some(bounds) = cache::get(self.file.id(), part) {
            return bounds;
        }
        let stored = (0..self.row_groups().len()).map(|group| self.stored_group(group, column)).collect();
        let mut bounds = self.to_bounds(column, data_type, stored, Interpretation::WithCaution);
        if !self.uses_statistics {
            bounds.0.iter_mut().for_each(|(_, bounds)| *bounds = Bounds::UNKNOWN);
        }
        cache::insert(self.file.id(), part, bounds)
    }

    /// The bounds of a scalar `column` in the whole file.
    pub fn file_bounds(&self, column: usize, data_type: &DataType) -> Bounds {
        self.group_bounds(column, data_type).merged()
    }

    /// How many rows of the whole file are null in a scalar `column`, if its statistics say.
    pub fn null_count(&self, column: usize) -> Option<u64> {
        let groups = (0..self.row_groups().len()).map(|group| self.stored_group(group, column).nulls);
        let is_counted = self.uses_statistics && self.footer.writer.counts_nulls();
        groups.filter(|_| is_counted).reduce(|a, b| a?.checked_add(b?))?
    }

    /// The bounds of a scalar `column` in each page of a row group, if the file has a page index.
    pub async fn page_bounds(
        &self,
        group: usize,
        column: usize,
        data_type: &DataType,
        counters: &Counters,
    ) -> Result<Option<Arc<RunBounds>>> {
        let chunk = Chunk::new(self, group, self.first_leaf(column));
        if chunk.column_index_range().is_none() || !self.uses_statistics {
            return Ok(None);
        }
        let load = || async {
            let pages = self.read_pages(&chunk, column, data_type, Interpretation::WithCaution, counters).await?;
            // Between them, the pages must allow for all that the chunk is said to hold.
            let whole =
                self.to_bounds(column, data_type, vec![self.stored_group(group, column)], Interpretation::AsStated);
            let is_sound = |pages: &RunBounds| {
                whole[0].1.extent == Extent::Unknown || pages.merged().extent.contains(&whole[0].1.extent)
            };
            let unknown = || RunBounds(vec![(self.footer.group_rows(group), Bounds::UNKNOWN)]);
            Ok(pages.filter(|pages| self.footer.writer == Writer::Pilum || is_sound(pages)).unwrap_or_else(unknown))
        };
        cache::get_or_load(self.file.id(), [group as u64, self.digest(column, data_type)], load).await.map(Some)
    }

    /// What the file states of a scalar `column` in a row group and in each of its pages, be it true or not.
    pub(crate) async fn stated_bounds(
        &self,
        group: usize,
        column: usize,
        data_type: &DataType,
        counters: &Counters,
    ) -> Result<Vec<(Range<u64>, Bounds)>> {
        let chunk = Chunk::new(self, group, self.first_leaf(column));
        let whole = self.to_bounds(column, data_type, vec![self.stored_group(group, column)], Interpretation::AsStated);
        let pages = self.read_pages(&chunk, column, data_type, Interpretation::AsStated, counters).await?;
        Ok([whole].into_iter().chain(pages).flat_map(|runs| runs.0).collect())
    }

    /// Whether the encoded column index of a chunk has nulls or numbers that the chunk's own bounds leave out.
    pub(crate) fn column_index_refutes_chunk(
        &self,
        group: usize,
        column: usize,
        data_type: &DataType,
        index: &[u8],
    ) -> bool {
        let chunk = Chunk::new(self, group, self.first_leaf(column));
        let Some(index) = decode_index(&chunk, index) else { return false };
        let (rows, whole) = &self.group_bounds(column, data_type)[group];
        let pages = 0..index.num_pages() as usize;
        if !whole.maybe_null && pages.clone().any(|page| index.null_count(page) > Some(0)) {
            return true;
        }
        // The bounds of text are often shortened in the index alone, and so are wider there.
        if KeyType::of(data_type) == Some(KeyType::Bytes) {
            return false;
        }
        let stored = pages.map(|page| self.stored_page(&chunk, &index, page, rows.clone())).collect();
        let pages = self.to_bounds(column, data_type, stored, Interpretation::WithCaution);
        pages.iter().any(|(_, page)| matches!(page.extent, Extent::Between(..)) && !whole.extent.contains(&page.extent))
    }

    /// The bounds in a chunk's column index, if it has one that has its pages and its nulls.
    async fn read_pages(
        &self,
        chunk: &Chunk<'_>,
        column: usize,
        data_type: &DataType,
        interpretation: Interpretation,
        counters: &Counters,
    ) -> Result<Option<RunBounds>> {
        let (Some(bytes), map) = futures::try_join!(chunk.column_index(counters), chunk.page_map(counters))? else {
            return Ok(None);
        };
        let chunk_nulls = chunk.metadata.statistics().and_then(|known| known.null_count_opt());
        let fits = |index: &ColumnIndexMetaData| {
            let page_nulls = (0..index.num_pages() as usize)
                .try_fold(0u64, |sum, page| sum.checked_add(index.null_count(page)?.try_into().ok()?));
            map.is_from_offset_index()
                && index.num_pages() == map.len() as u64
                && page_nulls.zip(chunk_nulls).is_none_or(|(pages, chunk)| pages == chunk)
        };
        let index = decode_index(chunk, &bytes).filter(fits);
        Ok(index.map(|index| self.to_bounds(column, data_type, self.stored_pages(chunk, &index, &map), interpretation)))
    }

    fn stored_group(&self, group: usize, column: usize) -> Stored<'_> {
        let leaf = self.first_leaf(column);
        let known = self.footer.metadata.row_group(group).column(leaf).statistics();
        let ordered = known.filter(|known| self.has_order(leaf, known.is_min_max_deprecated()));
        Stored {
            rows: self.footer.group_rows(group),
            extremes: ordered.and_then(|known| known.min_bytes_opt().zip(known.max_bytes_opt())),
            nulls: known.and_then(|known| known.null_count_opt()),
            nans: known.and_then(|known| known.nan_count_opt()),
        }
    }

    fn stored_pages<'a>(&self, chunk: &Chunk<'_>, index: &'a ColumnIndexMetaData, map: &PageMap) -> Vec<Stored<'a>> {
        let first_row = self.footer.group_starts[chunk.group];
        let rows = |page: usize| first_row + map.rows(page).start as u64..first_row + map.rows(page).end as u64;
        (0..map.len()).map(|page| self.stored_page(chunk, index, page, rows(page))).collect()
    }

    fn stored_page<'a>(
        &self,
        chunk: &Chunk<'_>,
        index: &'a ColumnIndexMetaData,
        page: usize,
        rows: Range<u64>,
    ) -> Stored<'a> {
        // Some writers mark a page as all null, and count none, when they have no statistics for it.
        let is_plausible = |nulls: &u64| !index.is_null_page(page) || *nulls == rows.end - rows.start;
        Stored {
            extremes: extremes(index, page).filter(|_| self.has_order(chunk.leaf, false)),
            nulls: index.null_count(page).and_then(|count| count.try_into().ok()).filter(is_plausible),
            nans: index.nan_count(page).and_then(|count| count.try_into().ok()),
            rows,
        }
    }

    /// Whether the file says that a leaf's minimum and maximum are in the order of its type.
    fn has_order(&self, leaf: usize, deprecated_fields: bool) -> bool {
        let metadata = self.footer.metadata.file_metadata();
        let column = &metadata.schema_descr().columns()[leaf];
        let bytes = matches!(column.physical_type(), Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY);
        match (column.physical_type(), metadata.column_order(leaf)) {
            (Type::INT96, _) | (_, ColumnOrder::UNKNOWN) => false,
            // Before files declared their order, everything was compared as signed.
            (physical, order) if deprecated_fields || order == ColumnOrder::UNDEFINED => {
                physical == Type::BOOLEAN || !bytes && column.sort_order() != SortOrder::UNSIGNED
            }
            (_, order) => order.sort_order() != SortOrder::UNDEFINED,
        }
    }

    /// Takes out of `stored` what the file's writer is known to get wrong.
    fn apply_caution(&self, column: usize, stored: &mut [Stored<'_>]) {
        let writer = self.footer.writer;
        let leaf = self.footer.metadata.file_metadata().schema_descr().column(self.first_leaf(column));
        let is_dictionary = matches!(self.fields()[column].declared.data_type(), DataType::Dictionary(..));
        let misstated = writer.misstates_bounds(&leaf, is_dictionary || !self.footer.has_arrow_schema);
        for stored in stored {
            stored.extremes = stored.extremes.filter(|_| !misstated);
            stored.nulls = stored.nulls.filter(|_| writer.counts_nulls());
        }
    }

    fn to_bounds(
        &self,
        column: usize,
        data_type: &DataType,
        mut stored: Vec<Stored<'_>>,
        interpretation: Interpretation,
    ) -> RunBounds {
        let is_foreign = interpretation == Interpretation::WithCaution && self.footer.writer != Writer::Pilum;
        if is_foreign {
            self.apply_caution(column, &mut stored);
        }
        let raw = stored.iter().filter_map(|stored| stored.extremes).flat_map(|(min, max)| [min, max]);
        let mut keys = self.to_keys(column, data_type, raw).unwrap_or_default().into_iter();

        let is_float = KeyType::of(data_type) == Some(KeyType::Float);
        let nan = Key::float(f64::NAN);
        let required = self.footer.columns[column].level == 0;
        // Some writers cut a long maximum short without rounding it up, and nothing in the file shows that.
        let may_be_cut = |max: &Key| match data_type {
            DataType::FixedSizeBinary(width) => is_foreign && max.len() < *width as usize,
            _ => is_foreign && KeyType::of(data_type) == Some(KeyType::Bytes),
        };
        let bounds = |stored: Stored<'_>| {
            let extent = match stored.extremes.map(|_| keys.next().zip(keys.next())) {
                Some(Some((min, max))) if min > max || is_float && max == nan => Extent::Unknown,
                Some(Some((min, max))) if may_be_cut(&max) => {
                    max.past_prefix().map_or(Extent::Unknown, |max| Extent::Between(min, max))
                }
                Some(Some((min, max))) => Extent::Between(min, max),
                _ if !required && stored.nulls == Some(stored.rows.end - stored.rows.start) => Extent::Empty,
                _ => Extent::Unknown,
            };
            let maybe_nan = is_float && stored.nans != Some(0) && extent != Extent::Empty;
            (stored.rows, Bounds { extent, maybe_null: !required && stored.nulls != Some(0), maybe_nan })
        };
        RunBounds(stored.into_iter().map(bounds).collect())
    }

    pub(crate) fn to_keys<'a>(
        &self,
        column: usize,
        data_type: &DataType,
        raw: impl Iterator<Item = &'a [u8]>,
    ) -> Decoded<Vec<Key>> {
        // Bounds of text may be cut anywhere, even within a character, so they are never decoded.
        if KeyType::of(data_type) == Some(KeyType::Bytes) {
            return Ok(raw.map(Key::from).collect());
        }
        let mut values =
            Values::new(&self.footer.metadata.file_metadata().schema_descr().columns()[self.first_leaf(column)]);
        raw.into_iter().try_for_each(|value| values.push(value))?;
        let array = conform(&values.into_array(self.fields()[column].plain.data_type())?, data_type)?;
        let mut keys = Vec::with_capacity(array.len());
        for_each_key(&array, |key| keys.extend(key.map(Key::from)))?;
        Ok(keys)
    }

    /// What tells these bounds from others of the same file in the cache.
    fn digest(&self, column: usize, data_type: &DataType) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new().hash_one((column, data_type, self.uses_statistics))
    }
}

fn decode_index(chunk: &Chunk<'_>, bytes: &[u8]) -> Option<ColumnIndexMetaData> {
    guarded(|| Ok(decode_column_index(bytes, chunk.metadata.column_type())?)).ok()
}

fn extremes(index: &ColumnIndexMetaData, page: usize) -> Option<(&[u8], &[u8])> {
    fn bytes<'a, T: AsBytes>(min: Option<&'a T>, max: Option<&'a T>) -> Option<(&'a [u8], &'a [u8])> {
        Some((min?.as_bytes(), max?.as_bytes()))
    }
    use ColumnIndexMetaData::*;
    match index {
        BOOLEAN(index) => bytes(index.min_value(page), index.max_value(page)),
        INT32(index) => bytes(index.min_value(page), index.max_value(page)),
        INT64(index) => bytes(index.min_value(page), index.max_value(page)),
        FLOAT(index) => bytes(index.min_value(page), index.max_value(page)),
        DOUBLE(index) => bytes(index.min_value(page), index.max_value(page)),
        BYTE_ARRAY(index) | FIXED_LEN_BYTE_ARRAY(index) => index.min_value(page).zip(index.max_value(page)),
        INT96(_) => None,
    }
}

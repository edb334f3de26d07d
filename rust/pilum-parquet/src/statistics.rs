//! Parquet's statistics as [`Bounds`]. What cannot be trusted becomes unknown.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::DataType;
use parquet::basic::{ColumnOrder, SortOrder, Type};
use parquet::data_type::AsBytes;
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::index_reader::decode_column_index;
use parquet::geospatial::statistics::GeospatialStatistics;
use pilum_core::Result;
use pilum_core::cache::{self, Cached};
use pilum_core::geo::{Box2D, BoxPredicate, Relation};
use pilum_core::store::Counters;
use pilum_core::types::conform;
use pilum_core::value::{Bounds, Extent, Key, KeyType, Verdict, for_each_key};

use crate::Reader;
use crate::chunk::Chunk;
use crate::damage::{Decoded, guarded};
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

impl Reader {
    /// The bounds of a scalar `column` in each row group, with its values taken as `data_type`.
    pub fn group_bounds(&self, column: usize, data_type: &DataType) -> Arc<RunBounds> {
        let (leaf, part) = (self.first_leaf(column), [u64::MAX, digest(column, data_type)]);
        if let Some(bounds) = cache::get(self.file.id(), part) {
            return bounds;
        }
        let stored = self.row_groups().enumerate().map(|(group, rows)| {
            let known = self.footer.metadata.row_group(group).column(leaf).statistics();
            let ordered = known.filter(|known| self.trusts_order(leaf, known.is_min_max_deprecated()));
            Stored {
                rows,
                extremes: ordered.and_then(|known| known.min_bytes_opt().zip(known.max_bytes_opt())),
                nulls: known.and_then(|known| known.null_count_opt()),
                nans: known.and_then(|known| known.nan_count_opt()),
            }
        });
        cache::insert(self.file.id(), part, self.to_bounds(column, data_type, stored.collect()))
    }

    /// The bounds of a scalar `column` in the whole file.
    pub fn file_bounds(&self, column: usize, data_type: &DataType) -> Bounds {
        self.group_bounds(column, data_type).iter().fold(Bounds::EMPTY, |all, (_, bounds)| all.merge(bounds))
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
        let Some(range) = chunk.metadata.offset_index_range().and(chunk.metadata.column_index_range()) else {
            return Ok(None);
        };
        let load = || async {
            let (bytes, map) = futures::try_join!(self.file.read(range, counters), chunk.page_map(counters))?;
            let index = guarded(|| Ok(decode_column_index(&bytes, chunk.metadata.column_type())?));
            let stored = match &index {
                Ok(index) if index.num_pages() == map.len() as u64 => self.stored_pages(&chunk, index, &map),
                _ => vec![Stored { rows: self.footer.group_rows(group), extremes: None, nulls: None, nans: None }],
            };
            Ok(self.to_bounds(column, data_type, stored))
        };
        cache::get_or_load(self.file.id(), [group as u64, digest(column, data_type)], load).await.map(Some)
    }

    /// What the geospatial statistics of each row group tell of a predicate on the boxes of a geometry `column`.
    pub fn judge_geometries(
        &self,
        column: usize,
        predicate: BoxPredicate,
    ) -> impl Iterator<Item = (Range<u64>, Verdict)> {
        let groups = self
            .footer
            .metadata
            .row_groups()
            .iter()
            .map(move |group| group.column(self.first_leaf(column)).geo_statistics());
        let misses = move |known: &GeospatialStatistics| {
            let (Some(extent), Box2D { xmin, ymin, xmax, ymax }) = (known.bounding_box(), predicate.window) else {
                return false;
            };
            let (east_of, west_of) = (xmin > extent.get_xmax(), xmax < extent.get_xmin());
            // An extent with `xmin > xmax` wraps around. No vertex lies in its gap, but the box of a geometry with
            // vertices on both sides spans the gap.
            let only_points = known
                .geospatial_types()
                .is_some_and(|codes| !codes.is_empty() && codes.iter().all(|code| code % 1000 == 1));
            let misses_x = match extent.get_xmin() > extent.get_xmax() {
                true => east_of && west_of && (only_points || predicate.relation == Relation::Within),
                false => east_of || west_of,
            };
            misses_x || extent.get_ymin() <= extent.get_ymax() && (ymin > extent.get_ymax() || ymax < extent.get_ymin())
        };
        let verdict = move |known: Option<_>| {
            if predicate.is_positive() && known.is_some_and(misses) { Verdict::None } else { Verdict::Some }
        };
        self.row_groups().zip(groups.map(verdict))
    }

    fn stored_pages<'a>(&self, chunk: &Chunk<'_>, index: &'a ColumnIndexMetaData, map: &PageMap) -> Vec<Stored<'a>> {
        let (first_row, ordered) = (self.footer.group_starts[chunk.group], self.trusts_order(chunk.leaf, false));
        let page = |page: usize| Stored {
            rows: first_row + map.rows(page).start as u64..first_row + map.rows(page).end as u64,
            extremes: extremes(index, page).filter(|_| ordered),
            nulls: index.null_count(page).and_then(|count| count.try_into().ok()),
            nans: index.nan_count(page).and_then(|count| count.try_into().ok()),
        };
        (0..map.len()).map(page).collect()
    }

    /// Whether the writer found a leaf's minimum and maximum in the order of its type.
    fn trusts_order(&self, leaf: usize, deprecated_fields: bool) -> bool {
        let metadata = self.footer.metadata.file_metadata();
        let column = &metadata.schema_descr().columns()[leaf];
        let bytes = matches!(column.physical_type(), Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY);
        let decimal = column.type_precision() > 0;
        match (column.physical_type(), metadata.column_order(leaf)) {
            (Type::INT96, _) | (_, ColumnOrder::UNKNOWN) => false,
            // Several writers have misordered decimals of varying length, and Arrow before 4.0 those of fixed length.
            (Type::BYTE_ARRAY, _) if decimal => false,
            _ if bytes && decimal && self.footer.written_by("parquet-cpp version") => false,
            // Before files declared their order, everything was compared as signed.
            (physical, order) if deprecated_fields || order == ColumnOrder::UNDEFINED => {
                physical == Type::BOOLEAN || !bytes && column.sort_order() != SortOrder::UNSIGNED
            }
            (_, order) => order.sort_order() != SortOrder::UNDEFINED,
        }
    }

    fn to_bounds(&self, column: usize, data_type: &DataType, stored: Vec<Stored<'_>>) -> RunBounds {
        let raw = stored.iter().filter_map(|stored| stored.extremes).flat_map(|(min, max)| [min, max]);
        let mut keys = self.to_keys(column, data_type, raw).unwrap_or_default().into_iter();
        let (float, nan) = (KeyType::of(data_type) == Some(KeyType::Float), Key::float(f64::NAN));
        let required = self.footer.columns[column].level == 0;
        let bounds = |stored: Stored<'_>| {
            let extent = match stored.extremes.and_then(|_| keys.next().zip(keys.next())) {
                Some((min, max)) if min <= max && !(float && max == nan) => Extent::Between(min, max),
                None if !required && stored.nulls == Some(stored.rows.end - stored.rows.start) => Extent::Empty,
                _ => Extent::Unknown,
            };
            let maybe_nan = float && stored.nans != Some(0) && extent != Extent::Empty;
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
}

fn digest(column: usize, data_type: &DataType) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one((column, data_type))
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

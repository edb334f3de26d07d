//! The bloom filters that other writers put into their files. They hash the stored bytes of a value, not its key.

use std::ops::Range;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Float64Type};
use futures::future::try_join_all;
use parquet::basic::Type;
use parquet::bloom_filter::Sbbf;
use pilum_core::cache::{self, Cached};
use pilum_core::store::Counters;
use pilum_core::value::{Key, KeyPredicate, KeyType, leading_word, value_of};
use pilum_core::{Result, RowRanges};
use twox_hash::XxHash64;

use crate::Reader;
use crate::chunk::Chunk;
use crate::damage::guarded;
use crate::page::bloom_filter_len;

/// With more keys than this, some false match is all but sure.
const MOST_KEYS: usize = 1024;
const HEADER_BYTES: u64 = 64;

/// `None` for one that cannot be read, which then excludes nothing.
struct Filter(Option<Sbbf>);

impl Cached for Filter {
    fn weight(&self) -> usize {
        self.0.as_ref().map_or(0, |filter| 32 * filter.num_blocks())
    }
}

impl Reader {
    /// The rows of those row groups that hold any of `among`, but whose bloom filter shows that no row passes.
    pub async fn excluded_by_bloom_filters(
        &self,
        column: usize,
        data_type: &DataType,
        predicate: &KeyPredicate,
        among: &RowRanges,
        counters: &Counters,
    ) -> Result<Vec<Range<u64>>> {
        if !self.uses_statistics || !self.footer.writer.has_sound_bloom_filters() {
            return Ok(Vec::new());
        }
        let chunks = (0..self.row_groups().len()).map(|group| Chunk::new(self, group, self.first_leaf(column)));
        let wanted = |chunk: &Chunk<'_>| {
            chunk.metadata.bloom_filter_offset().is_some()
                && !among.within(self.footer.group_rows(chunk.group)).is_empty()
        };
        let chunks: Vec<_> = chunks.filter(wanted).collect();
        let Some(hashes) = chunks.first().and_then(|_| self.hashes(column, data_type, predicate)) else {
            return Ok(Vec::new());
        };

        let filters =
            chunks.iter().map(|chunk| cache::get_or_load(self.file.id(), chunk.part(), || load(chunk, counters)));
        let filters = try_join_all(filters).await?;

        let excludes = |filter: &Filter| {
            filter.0.as_ref().is_some_and(|filter| filter.check_hashes(&hashes).count_set_bits() == 0)
        };
        let excluded = chunks.iter().zip(filters).filter(|(_, filter)| excludes(filter));
        Ok(excluded.map(|(chunk, _)| self.footer.group_rows(chunk.group)).collect())
    }

    /// The hash of every stored value that passes, if those are few and known.
    fn hashes(&self, column: usize, data_type: &DataType, predicate: &KeyPredicate) -> Option<Vec<u64>> {
        let keys = predicate.keys.ranges();
        if predicate.null || keys.len() > MOST_KEYS || !predicate.keys.is_points() {
            return None;
        }
        let leaf = self.footer.metadata.file_metadata().schema_descr().column(self.first_leaf(column));
        let mut hashes = Vec::new();
        for key in keys.iter().map(|point| &point.start) {
            for bytes in plain_encodings(key, KeyType::of(data_type)?, leaf.physical_type(), leaf.type_length())? {
                // A file that stores the column in another unit or scale reads these bytes as another value.
                self.to_keys(column, data_type, [&bytes[..]].into_iter())
                    .ok()
                    .filter(|read| read.first() == Some(key))?;
                hashes.push(XxHash64::oneshot(0, &bytes));
            }
        }
        Some(hashes)
    }
}

/// Every plain encoding that the value of `key` can have, or `None` if they cannot be listed.
fn plain_encodings(key: &Key, keys: KeyType, physical: Type, width: i32) -> Option<Vec<Vec<u8>>> {
    if keys == KeyType::Float {
        let value = value_of(key, &DataType::Float64)?.as_primitive::<Float64Type>().value(0);
        let encode = |value: f64| match physical {
            // NaN has too many bit patterns.
            _ if value.is_nan() => None,
            Type::FLOAT => Some((value as f32).to_le_bytes().into()),
            Type::DOUBLE => Some(value.to_le_bytes().into()),
            _ => None,
        };
        return if value == 0.0 { [0.0, -0.0].into_iter().map(encode).collect() } else { Some(vec![encode(value)?]) };
    }
    // A number in two's complement, big-endian, in as many bytes as any type has.
    let number = match keys {
        KeyType::Bytes => return Some(vec![key.to_vec()]),
        KeyType::Unsigned => [&[0; 24], &key[..]].concat(),
        _ => {
            let sign = vec![if leading_word(key) >> 63 == 0 { 0xff } else { 0 }; 32usize.checked_sub(key.len())?];
            [&sign[..], &[key.first()? ^ 0x80], &key[1..]].concat()
        }
    };
    Some(vec![match physical {
        Type::INT32 => number.iter().rev().take(4).copied().collect(),
        Type::INT64 => number.iter().rev().take(8).copied().collect(),
        Type::FIXED_LEN_BYTE_ARRAY => number.get(number.len().checked_sub(width.try_into().ok()?)?..)?.into(),
        _ => return None,
    }])
}

async fn load(chunk: &Chunk<'_>, counters: &Counters) -> Result<Filter> {
    let (file, start) = (chunk.file(), chunk.metadata.bloom_filter_offset().unwrap_or(0) as u64);
    let within = |len: u64| start.min(file.size())..start.saturating_add(len).min(file.size());
    let len = match chunk.metadata.bloom_filter_length() {
        Some(len) => len.max(0) as usize,
        None => bloom_filter_len(&file.read(within(HEADER_BYTES), counters).await?).unwrap_or(0),
    };
    let bytes = file.read(within(len as u64), counters).await?;
    Ok(Filter(guarded(|| Ok(Sbbf::from_bytes(&bytes)?)).ok().filter(|filter| filter.num_blocks() > 0)))
}

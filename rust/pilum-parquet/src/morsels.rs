//! Cuts a read into parts that each fit in memory.

use parquet::basic::Type;
use parquet::file::metadata::ColumnChunkMetaData;
use pilum_core::store::Counters;
use pilum_core::{Result, RowRanges};

use crate::chunk::Chunk;
use crate::foreign::Writer;
use crate::{DEFAULT_PAGE_SIZE, Reader};

/// A morsel spans at most this many rows and, by estimate, this many decoded bytes.
const MORSEL_ROWS: u64 = 256 << 10;
const MORSEL_BYTES: u64 = 64 << 20;
/// Under a budget, this many morsels fit it.
const MORSELS_PER_BUDGET: u64 = 16;
/// A guess at the size of another writer's pages, used only to decide how to spread work.
const FOREIGN_PAGE_SIZE: u64 = 128 << 10;

/// Rows of one row group that are few enough to hold in memory at once: the unit of parallel work.
#[derive(Debug, Clone)]
pub struct Morsel {
    /// The rows, counted from the start of the file.
    pub rows: RowRanges,
    /// Roughly how many bytes must be decoded for them.
    pub work: u64,
}

impl Reader {
    /// Cuts a read of `columns` at `rows` into morsels, in order.
    pub fn morsels(&self, rows: &RowRanges, columns: &[usize]) -> Result<Vec<Morsel>> {
        let mut morsels = Vec::new();
        for (group, in_group) in self.by_group(rows)? {
            let row_bytes = self.mean_row_bytes(group, columns);
            morsels.extend(self.cut(group, &in_group, rows, columns, row_bytes, MORSEL_BYTES));
        }
        Ok(morsels)
    }

    /// As [`Self::morsels`], each a small part of the budget of `counters`, if they have one.
    pub async fn morsels_within(
        &self,
        rows: &RowRanges,
        columns: &[usize],
        counters: &Counters,
    ) -> Result<Vec<Morsel>> {
        let Some(budget) = counters.budget().bytes() else { return self.morsels(rows, columns) };
        let most_bytes = (budget as u64 / MORSELS_PER_BUDGET).min(MORSEL_BYTES);
        let mut morsels = Vec::new();
        for (group, in_group) in self.by_group(rows)? {
            let mut row_bytes = self.mean_row_bytes(group, columns);
            // One row alone is as small as a morsel gets.
            if in_group.row_count() > 1 {
                for leaf in self.leaves(columns) {
                    row_bytes += longest_in_dictionary(&Chunk::new(self, group, leaf), most_bytes, counters).await?;
                }
            }
            morsels.extend(self.cut(group, &in_group, rows, columns, row_bytes, most_bytes));
        }
        Ok(morsels)
    }

    /// About how many bytes a row of `column` takes, judged by the first row group that has rows.
    pub fn row_bytes(&self, column: usize) -> u64 {
        self.row_groups().position(|rows| !rows.is_empty()).map_or(0, |group| self.mean_row_bytes(group, &[column]))
    }

    fn leaves(&self, columns: &[usize]) -> impl Iterator<Item = usize> {
        columns.iter().flat_map(|&column| self.footer.columns[column].leaves.clone())
    }

    fn chunks(&self, group: usize, columns: &[usize]) -> impl Iterator<Item = &ColumnChunkMetaData> {
        self.leaves(columns).map(move |leaf| self.footer.metadata.row_group(group).column(leaf))
    }

    fn mean_row_bytes(&self, group: usize, columns: &[usize]) -> u64 {
        let decoded = |chunk| plain_size(chunk).max(chunk.unencoded_byte_array_data_bytes().unwrap_or(0));
        let span = self.footer.group_rows(group);
        self.chunks(group, columns).map(decoded).fold(0, i64::saturating_add) as u64 / (span.end - span.start) + 1
    }

    /// The morsels of those of `rows` that are `in_group`.
    fn cut(
        &self,
        group: usize,
        in_group: &RowRanges,
        rows: &RowRanges,
        columns: &[usize],
        row_bytes: u64,
        most_bytes: u64,
    ) -> impl Iterator<Item = Morsel> {
        let page = if self.footer.writer == Writer::Pilum { DEFAULT_PAGE_SIZE as u64 } else { FOREIGN_PAGE_SIZE };
        let span = self.footer.group_rows(group);
        let most_rows = (most_bytes / row_bytes).clamp(1, MORSEL_ROWS);
        let step = if in_group.row_count() <= most_rows { span.end - span.start } else { most_rows };
        let parts =
            span.clone().step_by(step as usize).map(move |start| rows.within(start..(start + step).min(span.end)));
        parts.filter(|rows| !rows.is_empty()).map(move |rows| {
            let runs = rows.iter().take(1024).count() as u64;
            let pages: u64 = self.chunks(group, columns).map(|chunk| (runs * page).min(plain_size(chunk) as u64)).sum();
            Morsel { work: pages.saturating_add(rows.row_count() * row_bytes), rows }
        })
    }
}

/// The bytes of a chunk without compression, or with it if its writer states less.
fn plain_size(chunk: &ColumnChunkMetaData) -> i64 {
    chunk.uncompressed_size().max(chunk.compressed_size())
}

/// The most that a row can take by way of the chunk's dictionary, unless the whole chunk is known to take at most
/// `harmless` bytes. A small file can stand for any number of copies of a long value.
async fn longest_in_dictionary(chunk: &Chunk<'_>, harmless: u64, counters: &Counters) -> Result<u64> {
    let is_small = chunk.metadata.unencoded_byte_array_data_bytes().is_some_and(|bytes| bytes as u64 <= harmless);
    let values_per_row = (chunk.metadata.num_values() as u64).div_ceil(chunk.rows() as u64);
    match chunk.metadata.column_type() {
        Type::FIXED_LEN_BYTE_ARRAY => return Ok(chunk.metadata.column_descr().type_length() as u64 * values_per_row),
        Type::BYTE_ARRAY if !is_small => {}
        _ => return Ok(0),
    }
    let map = chunk.page_map(counters).await?;
    if chunk.dictionary_bytes(&map).is_empty() {
        return Ok(0);
    }
    Ok(chunk.dictionary(&map, counters).await?.longest() as u64 * values_per_row)
}

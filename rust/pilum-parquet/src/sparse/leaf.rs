//! Picks rows from one leaf column, which is a scalar or the items of one list.

use std::ops::Range;

use arrow::array::{ArrayRef, UInt32Array, new_null_array};
use arrow::datatypes::DataType;
use parquet::basic::{Compression, Encoding, Type};
use pilum_core::Result;
use pilum_core::store::Counters;

use super::decode::{self, steps};
use super::hybrid::Hybrid;
use super::values::{Values, width};
use crate::chunk::{Chunk, Fetched};
use crate::damage::{Damage, Decoded};
use crate::page::PageMap;
use crate::write::CREATED_BY;

/// Writers known to put nothing after a page's last value, and no checksum that needs the whole page before it.
const BARE_PAGE_WRITERS: [&str; 2] = [CREATED_BY, "parquet-rs"];

/// The picked rows of a leaf.
pub(super) struct Picked {
    values: Values,
    /// The definition level of each row; empty if no row can be null.
    levels: Vec<u32>,
    max_level: u32,
    /// For the items of a list: where the levels of each row end.
    pub row_ends: Vec<usize>,
}

impl Picked {
    /// The array, with a null wherever the leaf or a struct above it is null, and the levels.
    pub fn into_array(self, data_type: &DataType) -> Decoded<(ArrayRef, Vec<u32>)> {
        let Self { values, levels, max_level, .. } = self;
        if *data_type == DataType::Null {
            return Ok((new_null_array(data_type, levels.len()), levels));
        }
        let present = values.into_array(data_type)?;
        if levels.is_empty() || present.len() == levels.len() {
            return Ok((present, levels));
        }
        let mut next = 0..;
        let places: UInt32Array =
            levels.iter().map(|&level| if level == max_level { next.next() } else { None }).collect();
        let spread = if present.is_empty() {
            new_null_array(data_type, levels.len())
        } else {
            arrow::compute::take(&present, &places, None)?
        };
        Ok((spread, levels))
    }
}

/// The rows at `runs` of `chunk`, or `None` if a page needs the stock reader.
///
/// `items` is how many values every row has, if that is known.
pub(super) async fn pick(
    chunk: &Chunk<'_>,
    runs: &[Range<usize>],
    items: Option<usize>,
    counters: &Counters,
) -> Result<Option<Picked>> {
    let column = chunk.metadata.column_descr();
    let map = chunk.page_map(counters).await?;
    let entries = map.touched(runs);
    let mut picked = Picked {
        values: Values::new(column),
        levels: Vec::new(),
        max_level: column.max_def_level() as u32,
        row_ends: Vec::new(),
    };
    if let Some((width, ranges)) = items.and_then(|items| addressed_directly(chunk, &map, &entries, runs, items)) {
        let mut in_page = Vec::new();
        for (&entry, bytes) in entries.iter().zip(chunk.file().read_ranges(&ranges, counters).await?) {
            let wanted = wanted_span(runs, map.rows(entry));
            clip(runs, wanted, &mut in_page);
            chunk.decoded(decode::plain_fixed(&bytes, width, &in_page, &mut picked.values))?;
        }
    } else {
        let fetched = chunk.fetch(&map, &entries, counters).await?;
        if !chunk.decoded(pick_from_pages(chunk, &map, &entries, &fetched, runs, &mut picked))? {
            return Ok(None);
        }
    }
    counters.add(|counts| counts.sparse_pages += entries.len() as u64);
    Ok(Some(picked))
}

/// The width of a row, and for each entry the bytes from its first wanted value to its last, if the pages are
/// plain, uncompressed and without nulls. Such a page ends with its values, so nothing else of it need be read.
fn addressed_directly(
    chunk: &Chunk<'_>,
    map: &PageMap,
    entries: &[usize],
    runs: &[Range<usize>],
    items: usize,
) -> Option<(usize, Vec<Range<u64>>)> {
    let (metadata, column) = (chunk.metadata, chunk.metadata.column_descr());
    let width = width(column).filter(|_| column.physical_type() != Type::BOOLEAN)? * items;
    let direct = metadata.compression() == Compression::UNCOMPRESSED
        && metadata.num_values() as usize == chunk.rows().saturating_mul(items)
        && chunk.dictionary_bytes(map).is_empty()
        && metadata.page_encoding_stats_mask().is_some_and(|encodings| encodings.is_only(Encoding::PLAIN))
        && (column.max_def_level() == 0
            || metadata.statistics().is_some_and(|known| known.null_count_opt() == Some(0)))
        && BARE_PAGE_WRITERS.iter().any(|writer| chunk.reader.footer.written_by(writer));
    let values = |&entry: &usize| {
        let (rows, page) = (map.rows(entry), map.bytes(entry));
        let wanted = wanted_span(runs, rows.clone());
        let place = |row: usize| page.end.checked_sub(((rows.end - row) * width) as u64).filter(|at| *at > page.start);
        Some(place(wanted.start)?..place(wanted.end)?)
    };
    if direct { Some((width, entries.iter().map(values).collect::<Option<_>>()?)) } else { None }
}

fn pick_from_pages(
    chunk: &Chunk<'_>,
    map: &PageMap,
    entries: &[usize],
    fetched: &Fetched,
    runs: &[Range<usize>],
    picked: &mut Picked,
) -> Decoded<bool> {
    let (mut rows, mut values) = (Vec::new(), Vec::new());
    let repeated = chunk.metadata.column_descr().max_rep_level() > 0;
    if fetched.pages.len() != entries.len() {
        // A list runs on from one page into the next.
        return if repeated { Ok(false) } else { Err(wrong_rows()) };
    }
    for (&entry, raw) in entries.iter().zip(&fetched.pages) {
        let Some(page) = raw.open(chunk.metadata)? else { return Ok(false) };
        clip(runs, map.rows(entry), &mut rows);
        if repeated {
            rows = find_items(
                Hybrid::levels(&page.repetition, 1),
                raw.header.values,
                map.rows(entry).len(),
                &rows,
                &mut picked.row_ends,
            )?;
        } else if raw.header.values != map.rows(entry).len() {
            return Err(wrong_rows());
        }
        let wanted = if picked.max_level == 0 {
            &rows
        } else {
            find_values(Hybrid::levels(&page.definition, picked.max_level), &rows, picked, &mut values)?;
            &values
        };
        if !decode::pick(raw.header.encoding, &page.values, wanted, fetched.dictionary.as_deref(), &mut picked.values)?
        {
            return Ok(false);
        }
    }
    Ok(true)
}

fn wrong_rows() -> Damage {
    Damage::new("a page does not hold the rows that its map says")
}

/// Where `rows` of a page of `page_rows` lists lie among its `len` levels. Adds the end of each to `row_ends`.
fn find_items(
    repetition: Hybrid<'_>,
    len: usize,
    page_rows: usize,
    rows: &[Range<usize>],
    row_ends: &mut Vec<usize>,
) -> Decoded<Vec<Range<usize>>> {
    let mut starts = repetition.zeros(len, page_rows + 1)?;
    if starts.len() != page_rows || starts.first() != Some(&0) {
        return Err(wrong_rows());
    }
    starts.push(len);
    for row in rows.iter().cloned().flatten() {
        row_ends.push(row_ends.last().unwrap_or(&0) + starts[row + 1] - starts[row]);
    }
    Ok(rows.iter().map(|run| starts[run.start]..starts[run.end]).collect())
}

/// Records the levels of `rows`, and sets `values` to where those that are not null lie among the page's values.
fn find_values(
    mut levels: Hybrid<'_>,
    rows: &[Range<usize>],
    picked: &mut Picked,
    values: &mut Vec<Range<usize>>,
) -> Decoded<()> {
    values.clear();
    let mut passed = 0;
    for (skip, len) in steps(rows) {
        passed += levels.skip_counting(skip, picked.max_level)?;
        levels.read(len, &mut picked.levels)?;
        let present = picked.levels.iter().rev().take(len).filter(|&&level| level == picked.max_level).count();
        if present > 0 {
            values.push(passed..passed + present);
        }
        passed += present;
    }
    Ok(())
}

fn touching<'a>(runs: &'a [Range<usize>], window: &Range<usize>) -> &'a [Range<usize>] {
    let runs = &runs[runs.partition_point(|run| run.end <= window.start)..];
    &runs[..runs.partition_point(|run| run.start < window.end)]
}

/// From the first row of `runs` in `window` to the last.
fn wanted_span(runs: &[Range<usize>], window: Range<usize>) -> Range<usize> {
    let runs = touching(runs, &window);
    runs.first().zip(runs.last()).map_or(0..0, |(first, last)| first.start.max(window.start)..last.end.min(window.end))
}

/// Sets `out` to the parts of `runs` in `window`, counted from its start.
fn clip(runs: &[Range<usize>], window: Range<usize>, out: &mut Vec<Range<usize>>) {
    let relative = |row: usize| row.clamp(window.start, window.end) - window.start;
    out.clear();
    out.extend(touching(runs, &window).iter().map(|run| relative(run.start)..relative(run.end)));
}

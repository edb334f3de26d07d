//! Picks rows from one leaf column, which is a scalar or the items of one list.

use std::cell::Cell;
use std::ops::Range;

use parquet::basic::{Compression, Encoding, Type};
use pilum_core::Result;
use pilum_core::cache::{self, Part};
use pilum_core::store::{Counters, FileId};

use super::large_page::{Guide, LEAST_STORED_BYTES, may_guide};
use super::picked::Picked;
use super::values::width;
use super::{Dictionary, Reading, decode};
use crate::chunk::Chunk;
use crate::damage::{Damage, Decoded};
use crate::page::hybrid::Hybrid;
use crate::page::{Header, PageMap, RawPage, verify};

/// A larger buffer is not kept. Most writers' pages hold about a megabyte.
const SPARE_BUFFER_BYTES: usize = 4 << 20;

thread_local! {
    /// For decompressed pages. A new one would have to be zeroed for each lookup.
    static SPARE_BUFFER: Cell<Vec<u8>> = Cell::default();
}

/// Adds the rows at `runs` of `chunk` to `picked`. Returns false if a page needs the stock reader.
pub(super) async fn pick(
    chunk: &Chunk<'_>,
    runs: &[Range<usize>],
    reading: Reading,
    picked: &mut Picked,
    counters: &Counters,
) -> Result<bool> {
    let map = chunk.page_map(counters).await?;
    let entries = map.touched(runs);

    let mut cursor = Cursor { chunk, runs, rows: Vec::new(), values: Vec::new(), buffer: SPARE_BUFFER.take() };
    let mut is_supported = true;

    // A bulk read has whole pages anyway, so it need not take another writer's word that they have no nulls.
    let trusts_counts = chunk.reader.footer.is_sealed || reading == Reading::Few && chunk.reader.uses_statistics;
    let may_address = trusts_counts || chunk.metadata.column_descr().max_def_level() == 0;
    let items = picked.items.filter(|_| may_address);
    if let Some((width, ranges)) = items.and_then(|items| addressed_directly(chunk, &map, &entries, runs, items)) {
        picked.take_full_rows(runs.iter().map(Range::len).sum());
        let mut pick = |entry: usize, values: &[u8]| {
            let wanted = wanted_span(&mut cursor.runs, map.rows(entry));
            cursor.move_to(wanted);
            decode::plain_fixed(values, width, &cursor.rows, &mut picked.values)
        };
        if chunk.reader.footer.is_sealed || chunk.reader.footer.holds(&ranges) {
            // A checksum needs the whole page.
            let mut ranges = ranges.iter();
            let pick_from_page = |entry: usize, page: &[u8], _: Option<&Dictionary>| {
                let values = ranges.next().ok_or_else(wrong_rows)?;
                let start = map.bytes(entry).start;
                pick(entry, &page[(values.start - start) as usize..(values.end - start) as usize])
            };
            chunk.visit(&map, &entries, counters, pick_from_page).await?;
        } else {
            let pick = |at: usize, values: &[u8]| chunk.decoded(pick(entries[at], values));
            chunk.file().visit_ranges(&ranges, counters, pick).await?;
        }
    } else {
        // On an object store, the pages of a chunk are best fetched all at once.
        let may_guide = reading == Reading::Few
            && !chunk.file().is_remote()
            && !chunk.reader.footer.is_sealed
            && may_guide(chunk.metadata);
        let is_large = |entry: usize| may_guide && map.bytes(entry).end - map.bytes(entry).start >= LEAST_STORED_BYTES;
        for entries in entries.chunk_by(|&a, &b| !is_large(a) && !is_large(b)) {
            if is_large(entries[0]) && Box::pin(cursor.pick_large(&map, entries[0], picked, counters)).await? {
                continue;
            }
            let pick = |entry: usize, bytes: &[u8], dictionary: Option<&Dictionary>| {
                is_supported = is_supported && cursor.pick(map.rows(entry), bytes, dictionary, picked)?;
                Ok(())
            };
            chunk.visit(&map, entries, counters, pick).await?;
        }
    }

    if cursor.buffer.len() <= SPARE_BUFFER_BYTES {
        SPARE_BUFFER.set(cursor.buffer);
    }
    if !is_supported {
        return Ok(false);
    }
    counters.add(|counts| match reading {
        Reading::Few => counts.sparse_pages += entries.len() as u64,
        Reading::Bulk => counts.dense_pages += entries.len() as u64,
    });
    Ok(true)
}

/// The width of a row, and for each entry the bytes from its first wanted value to its last, if the pages are
/// plain, uncompressed and without nulls. Such a page ends with its values, so nothing else of it need be decoded.
fn addressed_directly(
    chunk: &Chunk<'_>,
    map: &PageMap,
    entries: &[usize],
    mut runs: &[Range<usize>],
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
        && chunk.reader.footer.writer.writes_bare_pages();
    let values = |&entry: &usize| {
        let (rows, page) = (map.rows(entry), map.bytes(entry));
        let wanted = wanted_span(&mut runs, rows.clone());
        let place = |row: usize| page.end.checked_sub(((rows.end - row) * width) as u64).filter(|at| *at > page.start);
        Some(place(wanted.start)?..place(wanted.end)?)
    };
    if direct { Some((width, entries.iter().map(values).collect::<Option<_>>()?)) } else { None }
}

/// Goes through the pages of a chunk in order, with buffers that they share.
struct Cursor<'a> {
    chunk: &'a Chunk<'a>,
    /// The runs that have not been passed.
    runs: &'a [Range<usize>],
    /// The wanted rows of the current page, counted from its start.
    rows: Vec<Range<usize>>,
    /// Where those lie among its values.
    values: Vec<Range<usize>>,
    buffer: Vec<u8>,
}

impl Cursor<'_> {
    fn move_to(&mut self, page: Range<usize>) {
        let relative = |row: usize| row.clamp(page.start, page.end) - page.start;
        self.rows.clear();
        self.rows.extend(touching(&mut self.runs, &page).iter().map(|run| relative(run.start)..relative(run.end)));
    }

    /// Picks from the entry that holds `rows`. Returns false if it needs the stock reader.
    fn pick(
        &mut self,
        rows: Range<usize>,
        mut bytes: &[u8],
        dictionary: Option<&Dictionary>,
        picked: &mut Picked,
    ) -> Decoded<bool> {
        let metadata = self.chunk.metadata;
        let repeated = metadata.column_descr().max_rep_level() > 0;
        let raw = RawPage::take_data(&mut bytes)?.ok_or_else(wrong_rows)?;
        if RawPage::take_data(&mut bytes)?.is_some() {
            // A list runs on from one page into the next.
            return if repeated { Ok(false) } else { Err(wrong_rows()) };
        }
        self.move_to(rows.clone());
        let Some(page) = raw.open(metadata, &mut self.buffer)? else { return Ok(false) };
        let len = raw.header.values;
        if repeated {
            picked.record_levels();
            let repetition = Hybrid::levels(page.repetition, 1);
            self.rows = find_items(repetition, len, rows.len(), &self.rows, &mut picked.row_ends)?;
        } else if len != rows.len() {
            return Err(wrong_rows());
        }
        let wanted = picked.take_levels(page.definition, len, &self.rows, &mut self.values)?;
        decode::pick(raw.header.encoding, page.values, wanted, dictionary, &mut picked.values)
    }

    /// The cache key of a page's guide.
    fn guide_key(&self, map: &PageMap, entry: usize) -> (FileId, Part) {
        (self.chunk.file().id(), [map.bytes(entry).start, self.chunk.leaf as u64])
    }

    /// Picks from a large page of plain values, and decompresses only what that needs. Returns false, having picked
    /// nothing, for any other page.
    async fn pick_large(
        &mut self,
        map: &PageMap,
        entry: usize,
        picked: &mut Picked,
        counters: &Counters,
    ) -> Result<bool> {
        let chunk = self.chunk;
        let page = map.bytes(entry);
        let (file, part) = self.guide_key(map, entry);
        // A cached `None` marks a page that is known to have no guide.
        let cached = cache::get::<Option<Guide>>(file, part);

        // Making a guide needs the whole page, and so does checking a checksum.
        let mut whole = None;
        if cached.as_deref().is_none_or(|guide| guide.as_ref().is_some_and(|guide| guide.has_checksum)) {
            let stored = chunk.file().read(page.clone(), counters).await?;
            chunk.decoded(verify(&stored, None))?;
            whole = Some(stored);
        }

        let cached = match (cached, &whole) {
            (None, Some(stored)) => {
                counters.budget().admit(chunk.decoded(Header::parse(stored))?.size)?;
                let guide = chunk.decoded(Guide::new(stored, chunk.metadata, &mut self.buffer))?;
                cache::insert(file, part, guide.filter(|guide| guide.rows == map.rows(entry).len()))
            }
            (cached, _) => cached.unwrap_or_default(),
        };
        let Some(guide) = &*cached else { return Ok(false) };
        counters.budget().admit(guide.size)?;

        self.move_to(map.rows(entry));
        let before = picked.mark();
        let wanted = picked.take_levels(&guide.definition, guide.rows, &self.rows, &mut self.values);
        for stretch in guide.stretches(chunk.decoded(wanted)?) {
            let Range { start, end } = stretch.bytes;
            let stored = match &whole {
                Some(whole) => whole.slice(start..end),
                None => chunk.file().read(page.start + start as u64..page.start + end as u64, counters).await?,
            };
            let Ok(better) = guide.pick(&stretch, &stored, &mut self.buffer, &mut picked.values) else {
                // Its blocks refer to each other, or it is damaged, which decompressing it whole will tell.
                cache::insert(file, part, None::<Guide>);
                picked.go_back(before);
                return Ok(false);
            };
            if better.is_some() {
                cache::insert(file, part, better);
            }
        }
        Ok(true)
    }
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

/// Passes the `runs` that end before `window`, and returns those that have rows in it.
fn touching<'a>(runs: &mut &'a [Range<usize>], window: &Range<usize>) -> &'a [Range<usize>] {
    *runs = &runs[runs.iter().take_while(|run| run.end <= window.start).count()..];
    &runs[..runs.iter().take_while(|run| run.start < window.end).count()]
}

/// From the first row of `runs` in `window` to the last.
fn wanted_span(runs: &mut &[Range<usize>], window: Range<usize>) -> Range<usize> {
    let runs = touching(runs, &window);
    runs.first().zip(runs.last()).map_or(0..0, |(first, last)| first.start.max(window.start)..last.end.min(window.end))
}

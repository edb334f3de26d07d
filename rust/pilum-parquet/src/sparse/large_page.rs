//! Picks values from the large compressed pages of other writers, without decompressing them whole.
//!
//! A read stops at its last wanted value. It also leaves a [`Guide`] in the cache, with the places at which a Snappy
//! page can be entered. A later read starts at the nearest of those, and fetches only the bytes that it decompresses.

use std::ops::Range;

use parquet::basic::{Compression, Encoding, Type};
use parquet::file::metadata::ColumnChunkMetaData;
use pilum_core::cache::Cached;

use super::values::Values;
use crate::damage::{Damage, Decoded};
use crate::page::partial::{Partial, Restart};
use crate::page::{Kind, RawPage};

/// A smaller page is quicker to decompress whole.
pub(super) const LEAST_STORED_BYTES: u64 = 16 << 10;
/// While it passes over byte arrays, it decompresses this much at a time.
const STEP: usize = 4 << 10;

/// What is known of one page of plain values.
#[derive(Clone)]
pub(super) struct Guide {
    codec: Compression,
    /// Its rows, nulls included.
    pub rows: usize,
    /// In the hybrid run-length encoding; empty if the column cannot be null.
    pub definition: Box<[u8]>,
    /// Whether it has a checksum, so that it is always read whole.
    pub has_checksum: bool,
    /// Where the compressed bytes lie, counted from the start of the page's header.
    compressed: Range<usize>,
    /// Their length once they are decompressed.
    pub size: usize,
    /// The start of the values, and then each restart up to which the page has been decompressed.
    entrances: Vec<Entrance>,
}

/// A restart, and the first value that begins at or after it.
#[derive(Clone, Copy)]
struct Entrance {
    restart: Restart,
    value: usize,
    offset: usize,
}

/// Some wanted values that are decompressed in one go.
pub(super) struct Stretch<'a> {
    entrance: usize,
    /// The bytes of the page that it needs.
    pub bytes: Range<usize>,
    values: &'a [Range<usize>],
}

impl Cached for Guide {
    fn weight(&self) -> usize {
        size_of::<Self>() + self.definition.len() + size_of_val(&self.entrances[..])
    }
}

/// Whether pages of `chunk` may have guides.
pub(super) fn may_guide(chunk: &ColumnChunkMetaData) -> bool {
    Partial::knows(chunk.compression())
        && chunk.column_descr().max_rep_level() == 0
        && chunk.column_type() != Type::BOOLEAN
        && chunk.page_encoding_stats_mask().is_none_or(|encodings| encodings.is_set(Encoding::PLAIN))
}

impl Guide {
    /// The guide of the page that is `stored`, if that is one page of compressed plain values.
    pub fn new(stored: &[u8], chunk: &ColumnChunkMetaData, buffer: &mut Vec<u8>) -> Decoded<Option<Self>> {
        let mut rest = stored;
        let page = RawPage::take(&mut rest)?;
        if !rest.is_empty() || !page.header.is_data() || page.header.encoding != Encoding::PLAIN {
            return Ok(None);
        }
        let (levels_len, codec) = page.compression(chunk)?;
        if !Partial::knows(codec) {
            return Ok(None);
        }
        let compressed = page.header.len + levels_len..stored.len();
        let size = page.header.size - levels_len;

        let (definition, offset) = match page.header.kind {
            Kind::DataV2 { repetition_len, .. } => (page.body[repetition_len..levels_len].into(), 0),
            _ if chunk.column_descr().max_def_level() == 0 => (Box::default(), 0),
            Kind::DataV1 { definition: Encoding::RLE, .. } => {
                let mut partial = Partial::new(codec, page.body, Restart::default(), size, buffer)?;
                let len = length_at(&mut partial, 0)?;
                (partial.bytes(4, len)?[..len].into(), 4 + len)
            }
            _ => return Ok(None),
        };
        Ok(Some(Self {
            codec,
            rows: page.header.values,
            definition,
            has_checksum: page.header.crc.is_some(),
            compressed,
            size,
            entrances: vec![Entrance { restart: Restart::default(), value: 0, offset }],
        }))
    }

    /// Cuts a read of `values`, which count those that are not null, wherever an entrance lets it skip.
    pub fn stretches<'a>(&self, values: &'a [Range<usize>]) -> Vec<Stretch<'a>> {
        let before = |value: usize| self.entrances.partition_point(|entrance| entrance.value <= value) - 1;
        let stretch = |values: &'a [Range<usize>]| {
            let entrance = before(values[0].start);
            // The value after the last wanted one begins before this entrance, so all the wanted ones end before it.
            let past = before(values[values.len() - 1].end) + 1;
            let stored = |entrance: &Entrance| self.compressed.start + entrance.restart.stored;
            let bytes = stored(&self.entrances[entrance])..self.entrances.get(past).map_or(self.compressed.end, stored);
            Stretch { entrance, bytes, values }
        };
        values.chunk_by(|a, b| before(b.start) <= before(a.end)).map(stretch).collect()
    }

    /// Appends the values of `stretch`, whose bytes are `stored`, to `out`. If that passed new entrances, returns a
    /// guide that has them.
    pub fn pick(
        &self,
        stretch: &Stretch<'_>,
        stored: &[u8],
        buffer: &mut Vec<u8>,
        out: &mut Values,
    ) -> Decoded<Option<Self>> {
        let entrance = self.entrances[stretch.entrance];
        let mut partial = Partial::new(self.codec, stored, entrance.restart, self.size, buffer)?;
        let found = match out.width {
            Some(width) => pick_fixed(&mut partial, self.entrances[0].offset, width, stretch.values, out)?,
            None => pick_byte_arrays(&mut partial, entrance, stretch.values, out)?,
        };

        let last_known = self.entrances[self.entrances.len() - 1].restart.plain;
        let unexplored = last_known + 1..self.size;
        let new = Vec::from_iter(found.into_iter().filter(|found| unexplored.contains(&found.restart.plain)));
        Ok((!new.is_empty()).then(|| Self { entrances: [&self.entrances[..], &new].concat(), ..self.clone() }))
    }
}

fn length_at(partial: &mut Partial<'_>, offset: usize) -> Decoded<usize> {
    let prefix = partial.bytes(offset, 4)?.first_chunk().ok_or_else(Damage::truncated)?;
    Ok(u32::from_le_bytes(*prefix) as usize)
}

/// Picks values of one `width` from a page whose values start at the offset `first`. Returns the entrances passed.
fn pick_fixed(
    partial: &mut Partial<'_>,
    first: usize,
    width: usize,
    values: &[Range<usize>],
    out: &mut Values,
) -> Decoded<Vec<Entrance>> {
    for run in values {
        let len = run.len() * width;
        out.data.extend_from_slice(&partial.bytes(first + run.start * width, len)?[..len]);
    }
    let entrance = |&restart: &Restart| {
        let value = restart.plain.saturating_sub(first).div_ceil(width);
        Entrance { restart, value, offset: first + value * width }
    };
    Ok(partial.restarts.iter().map(entrance).collect())
}

/// Picks byte arrays by going from one length prefix to the next. Returns the entrances passed.
fn pick_byte_arrays(
    partial: &mut Partial<'_>,
    Entrance { mut value, mut offset, .. }: Entrance,
    values: &[Range<usize>],
    out: &mut Values,
) -> Decoded<Vec<Entrance>> {
    let mut passed = Vec::new();
    for run in values {
        while value < run.end {
            partial.read_ahead(offset + STEP)?;
            let len = length_at(partial, offset)?;
            partial.bytes(offset + 4, len)?;

            let reached = partial.restarts[passed.len()..].iter().take_while(|restart| restart.plain <= offset);
            passed.extend(reached.map(|&restart| Entrance { restart, value, offset }));
            let next_restart = partial.restarts.get(passed.len()).map_or(usize::MAX, |restart| restart.plain);

            // Takes the values that are already decompressed. It stops at the next restart, to record its entrance.
            let mut rest = partial.bytes(offset, 0)?;
            while value < run.end
                && offset < next_restart
                && let Some((prefix, after)) = rest.split_first_chunk()
                && let Some((bytes, after)) = after.split_at_checked(u32::from_le_bytes(*prefix) as usize)
            {
                if value >= run.start {
                    out.push(bytes)?;
                }
                value += 1;
                offset += 4 + bytes.len();
                rest = after;
            }
        }
    }
    Ok(passed)
}

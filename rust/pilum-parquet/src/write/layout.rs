//! Chooses each leaf's encoding, codec and page length by encoding a sample in each way.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{FieldRef, Schema};
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::{ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::{Compression, Encoding, Type, ZstdLevel};
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescriptor;
use pilum_core::size::unpacked_bytes;

use super::chunk::{PageCatcher, SealedChunk};
use super::geometry::as_bytes;
use super::{Codec, DEFAULT_PAGE_SIZE, WriteOptions};

const SAMPLE_ROWS: usize = 4096;
const SAMPLE_BYTES: usize = 256 << 10;
const SAMPLE_PLACES: usize = 4;
/// A first read of a chunk loads its dictionary, so one is used only while it stays this small.
const DICTIONARY_BYTES: usize = 64 << 10;
/// Page statistics keep this much of a long value.
const PAGE_BOUND_BYTES: usize = 24;

// Decompressing a page costs several times what the rest of a read does. So a costlier way is taken only if it
// leaves at most this share of the bytes.
const COMPRESSED_TEXT_SHARE: f64 = 0.75;
const COMPRESSED_NUMBER_SHARE: f64 = 0.3;
/// A small page of zstd takes four times as long to decompress as one of LZ4.
const ZSTD_OVER_LZ4_SHARE: f64 = 0.5;
/// Zstd spends about 30 ns on each value of text, however short, so it must save this many bytes of each.
const ZSTD_LEAST_SAVING_PER_TEXT: f64 = 12.0;
const DELTA_NUMBER_SHARE: f64 = 0.8;
const DICTIONARY_SHARE: f64 = 0.9;
/// A dictionary's pages need no decompressing, so it may take this much more room than a way that does.
const DICTIONARY_OVER_COMPRESSED: f64 = 1.5;
/// Zstandard is asked for to save room, so a leaf then gets pages of this size if they leave at most this share.
const LONG_PAGE_SIZE: usize = 16 << 10;
const LONG_PAGE_SHARE: f64 = 0.93;
/// Below this there is too little to save.
const COMPRESSED_LEAST_BYTES_PER_ROW: f64 = 0.5;

/// How one leaf is written.
#[derive(Clone, Copy)]
struct Layout {
    dictionary: bool,
    encoding: Encoding,
    codec: Compression,
    page_size: usize,
    /// What the sample took without compression; it sets the rows of a page.
    bytes_per_row: f64,
    values_per_row: f64,
}

impl Layout {
    fn is_compressed(&self) -> bool {
        self.codec != Compression::UNCOMPRESSED
    }

    /// The bytes that should hold the pages of `rows`, with a margin for their checksums and for the sample's error.
    fn room_for(&self, rows: usize) -> usize {
        (1.05 * self.bytes_per_row * rows as f64) as usize
    }
}

/// A top-level column of one row group.
struct Column<'a> {
    field: &'a FieldRef,
    leaves: SchemaDescriptor,
    page_size: usize,
    /// The codec of every page, if the choice is not left to trials.
    codec: Option<Compression>,
}

/// Encodes `array` as a column chunk for each of its leaves.
pub(super) fn encode(field: &FieldRef, array: &ArrayRef, options: &WriteOptions) -> Result<Vec<SealedChunk>> {
    let leaves = ArrowSchemaConverter::new().convert(&Schema::new(vec![as_bytes(field)]))?;
    let codec = match options.codec {
        Codec::Auto => None,
        Codec::Zstd => Some(Compression::ZSTD(ZstdLevel::try_new(3)?)),
        Codec::Snappy => Some(Compression::SNAPPY),
        Codec::None => Some(Compression::UNCOMPRESSED),
    };
    let column = Column { field, leaves, page_size: options.page_size.unwrap_or(DEFAULT_PAGE_SIZE), codec };
    let sample = sample(array)?;

    let tried = codec.unwrap_or(Compression::ZSTD(ZstdLevel::try_new(1)?));
    let plain = column.trial(&sample, false, tried, |_| Encoding::PLAIN)?;
    let mut direct = plain.clone();
    let delta_of = |leaf| delta_encoding(column.leaves.column(leaf).physical_type());
    if (0..direct.len()).any(|leaf| delta_of(leaf) != Encoding::PLAIN) {
        let delta = column.trial(&sample, false, tried, delta_of)?;
        direct = plain.iter().zip(&delta).map(|(plain, delta)| without_dictionary(plain, delta)).collect();
    }
    if codec.is_none() && direct.iter().any(|trial| trial.layout.is_compressed()) {
        let lz4 = column.trial(&sample, false, Compression::LZ4_RAW, |leaf| direct[leaf].layout.encoding)?;
        direct = direct.iter().zip(&lz4).map(|(zstd, lz4)| with_quicker_codec(zstd, lz4)).collect();
    }
    let packed = column.trial(&sample, true, Compression::UNCOMPRESSED, |_| Encoding::PLAIN)?;
    let choose = |((direct, plain), packed)| with_dictionary(direct, plain, packed, sample.len(), array.len());
    let mut layouts: Vec<_> = direct.iter().zip(&plain).zip(&packed).map(choose).collect();
    let encode = |layouts: &[Layout]| {
        let mut layouts = at_the_mean_length(layouts, &sample, array);
        layouts.iter_mut().for_each(|layout| layout.codec = column.codec.unwrap_or(layout.codec));
        if options.codec == Codec::Zstd && options.page_size.is_none() {
            column.lengthen_pages(&sample, &mut layouts)?;
        }
        column.encode(array, &layouts)
    };
    let chunks = encode(&layouts)?;

    // A dictionary that outgrew its limit leaves pages laid out for indices but holding values.
    let mut outgrown = false;
    for ((layout, chunk), direct) in layouts.iter_mut().zip(&chunks).zip(&direct) {
        if layout.dictionary && fell_back(&chunk.closed.metadata) {
            (*layout, outgrown) = (direct.layout, true);
        }
    }
    if outgrown { encode(&layouts) } else { Ok(chunks) }
}

/// `layouts`, corrected for a sample whose values are shorter or longer than the column's.
fn at_the_mean_length(layouts: &[Layout], sample: &ArrayRef, array: &ArrayRef) -> Vec<Layout> {
    let mean = |array: &ArrayRef| unpacked_bytes(array).max(1) as f64 / array.len() as f64;
    let scale = mean(array) / mean(sample);
    layouts.iter().map(|layout| Layout { bytes_per_row: layout.bytes_per_row * scale, ..*layout }).collect()
}

/// Runs of rows from a few places in `array`.
fn sample(array: &ArrayRef) -> Result<ArrayRef> {
    let rows = (SAMPLE_BYTES * array.len() / unpacked_bytes(array).max(1)).clamp(SAMPLE_PLACES, SAMPLE_ROWS);
    if rows >= array.len() {
        return Ok(array.clone());
    }
    let places =
        (0..SAMPLE_PLACES).map(|place| array.slice(place * (array.len() / SAMPLE_PLACES), rows / SAMPLE_PLACES));
    let runs: Vec<_> = places.collect();
    Ok(arrow::compute::concat(&runs.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
}

/// Text has none: Spark 3.5 misreads `DELTA_LENGTH_BYTE_ARRAY`.
fn delta_encoding(physical: Type) -> Encoding {
    match physical {
        Type::INT32 | Type::INT64 => Encoding::DELTA_BINARY_PACKED,
        _ => Encoding::PLAIN,
    }
}

fn fell_back(chunk: &ColumnChunkMetaData) -> bool {
    let stats = chunk.page_encoding_stats().into_iter().flatten();
    stats
        .filter(|pages| pages.page_type != parquet::basic::PageType::DICTIONARY_PAGE)
        .any(|pages| pages.encoding != Encoding::RLE_DICTIONARY)
}

/// What one way of writing a leaf made of the sample.
#[derive(Clone, Copy)]
struct Trial {
    layout: Layout,
    /// The bytes of its data pages.
    size: f64,
    /// The bytes of its dictionary page.
    dictionary_size: f64,
    /// How many values are not null, if it is text.
    texts: Option<f64>,
}

fn without_dictionary(plain: &Trial, delta: &Trial) -> Trial {
    let share = match (plain.layout.is_compressed(), delta.layout.is_compressed()) {
        (true, false) => 1.0 / COMPRESSED_NUMBER_SHARE,
        (true, true) => 1.0,
        (false, _) => DELTA_NUMBER_SHARE,
    };
    if delta.size < plain.size * share { *delta } else { *plain }
}

fn with_quicker_codec(zstd: &Trial, lz4: &Trial) -> Trial {
    let zstd_pays = if lz4.layout.is_compressed() {
        zstd.size <= lz4.size * ZSTD_OVER_LZ4_SHARE
    } else {
        zstd.texts.is_none_or(|texts| lz4.size - zstd.size >= texts * ZSTD_LEAST_SAVING_PER_TEXT)
    };
    if zstd_pays { *zstd } else { *lz4 }
}

fn with_dictionary(direct: &Trial, plain: &Trial, packed: &Trial, sampled: usize, rows: usize) -> Layout {
    // Unless most sampled values repeat, the dictionary would go on growing with the column.
    let repeats = packed.dictionary_size < 0.6 * plain.layout.bytes_per_row * sampled as f64;
    let size = packed.size + packed.dictionary_size * sampled as f64 / rows as f64;
    let share = if direct.layout.is_compressed() { DICTIONARY_OVER_COMPRESSED } else { DICTIONARY_SHARE };
    if packed.layout.dictionary && repeats && size < direct.size * share { packed.layout } else { direct.layout }
}

impl Column<'_> {
    /// Encodes `sample`, with the `encoding` for each leaf's number. A `codec` that saves too little is left out.
    fn trial(
        &self,
        sample: &ArrayRef,
        dictionary: bool,
        codec: Compression,
        encoding: impl Fn(usize) -> Encoding,
    ) -> Result<Vec<Trial>> {
        let rows = sample.len() as f64;
        let layouts: Vec<_> = (0..self.leaves.num_columns())
            .map(|leaf| Layout {
                dictionary,
                encoding: encoding(leaf),
                codec,
                page_size: self.page_size,
                bytes_per_row: 0.0,
                values_per_row: 1.0,
            })
            .collect();
        let measure = |(chunk, layout): (SealedChunk, &Layout)| {
            let chunk = &chunk.closed.metadata;
            // Until a chunk goes into a file, its dictionary page is its last.
            let dictionary_size =
                chunk.dictionary_page_offset().map_or(0, |start| chunk.compressed_size() - start) as f64;
            let (plain, packed) = (chunk.uncompressed_size() as f64 - dictionary_size, chunk.compressed_size() as f64);
            let text = chunk.column_type() == Type::BYTE_ARRAY;
            let share = if text { COMPRESSED_TEXT_SHARE } else { COMPRESSED_NUMBER_SHARE };
            let saves_enough = packed < plain * share && plain > rows * COMPRESSED_LEAST_BYTES_PER_ROW;
            let pays = layout.is_compressed() && (saves_enough || self.codec.is_some());
            let layout = Layout {
                dictionary: dictionary_size > 0.0 && !fell_back(chunk),
                encoding: layout.encoding,
                codec: if pays { codec } else { Compression::UNCOMPRESSED },
                page_size: layout.page_size,
                bytes_per_row: plain / rows,
                values_per_row: chunk.num_values() as f64 / rows,
            };
            let nulls = chunk.statistics().and_then(|statistics| statistics.null_count_opt()).unwrap_or(0);
            let texts = text.then(|| chunk.num_values() as f64 - nulls as f64);
            Trial { layout, size: if pays { packed } else { plain }, dictionary_size, texts }
        };
        Ok(self.encode(sample, &layouts)?.into_iter().zip(&layouts).map(measure).collect())
    }

    /// Gives longer pages to the leaves that those compress much better.
    fn lengthen_pages(&self, sample: &ArrayRef, layouts: &mut [Layout]) -> Result<()> {
        let longer = Vec::from_iter(layouts.iter().map(|layout| Layout { page_size: LONG_PAGE_SIZE, ..*layout }));
        let (short, long) = (self.encode(sample, layouts)?, self.encode(sample, &longer)?);
        let size = |chunk: &SealedChunk| chunk.closed.metadata.compressed_size() as f64;
        for ((layout, short), long) in layouts.iter_mut().zip(&short).zip(&long) {
            if size(long) <= size(short) * LONG_PAGE_SHARE {
                layout.page_size = LONG_PAGE_SIZE;
            }
        }
        Ok(())
    }

    fn encode(&self, array: &ArrayRef, layouts: &[Layout]) -> Result<Vec<SealedChunk>> {
        // The batch size is one setting for a whole file, so each column gets a throwaway file of its own.
        let file = SerializedFileWriter::new(
            std::io::sink(),
            self.leaves.root_schema_ptr(),
            Arc::new(self.properties(layouts)),
        )?;
        let catcher = PageCatcher::new(layouts.iter().map(|layout| layout.room_for(array.len())));
        let factory = ArrowRowGroupWriterFactory::try_new(&file, Arc::new(Schema::new([self.field.clone()])))?;
        let writers = factory.with_page_store_factory(Arc::new(catcher.clone())).create_column_writers(0)?;

        let mut chunks = Vec::new();
        for (mut writer, leaf) in writers.into_iter().zip(compute_leaves(self.field, array)?) {
            writer.write(&leaf)?;
            let closed = writer.close()?.close().clone();
            chunks.push(catcher.take(chunks.len(), closed));
        }
        Ok(chunks)
    }

    fn properties(&self, layouts: &[Layout]) -> WriterProperties {
        let mut properties = WriterProperties::builder()
            .set_dictionary_page_size_limit(DICTIONARY_BYTES)
            .set_column_index_truncate_length(Some(PAGE_BOUND_BYTES));
        let mut batch = 1024;
        for (leaf, layout) in self.leaves.columns().iter().zip(layouts) {
            // The writer looks at a page's size only between batches, so a page is ended by its rows, in a whole
            // number of batches. Counting a byte for each row keeps pages of tiny values quick to decode.
            let rows = (layout.page_size as f64 / layout.bytes_per_row.max(1.0)) as usize;
            let rows = if rows < 8 { rows.max(1) } else { rows / 4 * 4 };
            let values = (rows as f64 * layout.values_per_row) as usize;
            batch = batch.min(if layout.bytes_per_row > 0.0 { (values / 4).max(1) } else { 64 });
            properties = properties
                .set_column_dictionary_enabled(leaf.path().clone(), layout.dictionary)
                .set_column_encoding(leaf.path().clone(), layout.encoding)
                .set_column_compression(leaf.path().clone(), layout.codec)
                .set_column_data_page_size_limit(leaf.path().clone(), layout.page_size)
                .set_column_data_page_row_count_limit(leaf.path().clone(), rows);
        }
        properties.set_write_batch_size(batch).build()
    }
}

//! The writer: streams batches into one Parquet file, and encodes its columns in parallel.

mod chunk;
mod floats;
mod geometry;
mod layout;
mod options;
mod schema;
mod stored;
mod tail;
mod validate;

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use bytes::Bytes;
use parquet::arrow::{ARROW_SCHEMA_META_KEY, encode_arrow_schema};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use pilum_core::geo::{GeoMetadata, GeometrySummary};
use pilum_core::pool::{self, Task};
use pilum_core::store::{Location, Upload, Uploaded};
use pilum_core::{Error, FieldTree, Result, memory, size};

use self::chunk::SealedChunk;
use self::geometry::{Covering, Geometries};
pub use self::options::{Codec, DEFAULT_PAGE_SIZE, GeoParquet, WriteOptions};
pub use self::schema::{inner_field_ids, parquet_field_id};
pub use self::stored::{plain_column, stored_schema, stored_type};
use self::tail::Tail;
use crate::file_schema::HIDDEN_SCHEMA_KEY;

pub(crate) const CREATED_BY: &str = "pilum";
const MAGIC: &[u8] = b"PAR1";

/// Row groups are the unit of parallel scans, and each has a page map that a first read must load.
const GROUP_ROWS: usize = 128 << 10;
const GROUP_BYTES: usize = 64 << 20;

/// Writes one Parquet file with the random-access layout.
pub struct Writer {
    encoder: Arc<Encoder>,
    group_bytes: usize,
    groups_in_flight: usize,
    gathered: Gathered,
    encoding: VecDeque<Vec<Task<Result<Encoded>>>>,
    /// GeoParquet's metadata must describe this file, and so is written last.
    geometries: Option<Geometries>,
    tail: Tail,
    upload: Upload,
}

/// The row group that is being gathered, as slices of the input.
#[derive(Default)]
struct Gathered {
    pieces: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
}

/// What the encoding of any column needs.
struct Encoder {
    declared: SchemaRef,
    stored: Schema,
    options: WriteOptions,
}

/// A column of one row group, encoded.
struct Encoded {
    /// One for each of its leaves.
    chunks: Vec<SealedChunk>,
    /// If it is a geometry: what it holds, and whether any covering box holds that.
    geometry: Option<(GeometrySummary, bool)>,
}

impl Writer {
    /// Starts a file of `schema` at `location`. A type that Parquet cannot hold is refused here.
    pub fn new(location: Location, schema: SchemaRef, options: WriteOptions) -> Result<Self> {
        let mut stored = stored_schema(&schema)?;
        stored.fields = stored.fields.iter().map(schema::without_ids).collect();
        let geometries = Geometries::of(&schema, &FieldTree::new(schema.fields())?, options.geoparquet);
        if geometries.is_some() || GeoMetadata::of(&schema).is_some() {
            stored.metadata.remove(GeoMetadata::KEY);
        }
        let marked = geometry::marked(&stored, geometries.as_ref(), options.geoparquet);
        let parquet = schema::parquet_schema(&marked, options.field_ids.as_deref()).map_err(refused)?;

        // A row group in flight is held as input, as converted values and as pages.
        let groups_in_flight = pool::threads().div_ceil(schema.fields().len().max(1)) + 1;
        Ok(Self {
            encoder: Arc::new(Encoder { declared: schema, stored, options }),
            group_bytes: (memory::limit() / (4 * (groups_in_flight + 1))).clamp(1 << 20, GROUP_BYTES),
            groups_in_flight,
            gathered: Gathered::default(),
            encoding: VecDeque::new(),
            geometries,
            tail: Tail::new(Arc::new(parquet)),
            upload: Upload::new(location),
        })
    }

    /// Appends `batch`, whose columns are in the schema's order and hold the same values, in any Arrow form.
    pub async fn write(&mut self, mut batch: RecordBatch) -> Result<()> {
        while batch.num_rows() > 0 {
            let gathered = &mut self.gathered;
            let (piece, bytes) = size::prefix(&batch, GROUP_ROWS - gathered.rows, self.group_bytes - gathered.bytes);
            batch = batch.slice(piece.num_rows(), batch.num_rows() - piece.num_rows());
            gathered.rows += piece.num_rows();
            gathered.bytes += bytes;
            gathered.pieces.push(piece);

            if batch.num_rows() > 0 || gathered.rows == GROUP_ROWS || gathered.bytes >= self.group_bytes {
                self.start_group();
                self.store_groups(self.groups_in_flight - 1).await?;
            }
        }
        Ok(())
    }

    /// Completes the file durably.
    pub async fn finish(mut self) -> Result<Uploaded> {
        if self.gathered.rows > 0 {
            self.start_group();
        }
        self.store_groups(0).await?;

        let stored = &self.encoder.stored;
        let hint = match (&self.geometries, self.encoder.options.geoparquet) {
            (Some(geometries), GeoParquet::V1_1) => geometries.unmarked(stored),
            _ => stored.clone(),
        };

        let mut key_values = stored.metadata.clone();
        key_values.remove(HIDDEN_SCHEMA_KEY);
        key_values.remove(ARROW_SCHEMA_META_KEY);
        let shown = (!self.encoder.options.hides_arrow_schema).then(|| stored::without_views(&hint));
        if let Some(shown) = &shown {
            key_values.insert(ARROW_SCHEMA_META_KEY, encode_arrow_schema(shown));
        }
        if shown.as_ref() != Some(&hint) {
            key_values.insert(HIDDEN_SCHEMA_KEY, encode_arrow_schema(&hint));
        }
        if let Some(geometries) = self.geometries {
            key_values.insert(GeoMetadata::KEY, geometries.finish().to_string());
        }
        let mut key_values =
            Vec::from_iter(key_values.iter().map(|(key, value)| KeyValue::new(key.clone(), value.clone())));
        key_values.sort_by(|a, b| a.key.cmp(&b.key));

        let tail = self.tail.finish(self.upload.position(), key_values).map_err(refused)?;
        self.upload.write(tail.into()).await?;
        self.upload.finish().await
    }

    fn start_group(&mut self) {
        let pieces: Arc<[RecordBatch]> = std::mem::take(&mut self.gathered).pieces.into();
        let encode = |column: usize| {
            let (encoder, pieces) = (self.encoder.clone(), pieces.clone());
            let geometries = self.geometries.as_ref().filter(|geometries| geometries.holds_wkb(column));
            let covering = geometries.map(|geometries| geometries.covering_of(column));
            pool::spawn(async move { encoder.encode(&pieces, column, covering) })
        };
        self.encoding.push_back((0..self.encoder.stored.fields().len()).map(encode).collect());
    }

    /// Waits for the oldest row groups and sends them to the store, until `keep` are left in flight.
    async fn store_groups(&mut self, keep: usize) -> Result<()> {
        if self.upload.position() == 0 {
            self.upload.write(Bytes::from_static(MAGIC)).await?;
        }
        while self.encoding.len() > keep
            && let Some(columns) = self.encoding.pop_front()
        {
            self.store_group(futures::future::try_join_all(columns).await?).await?;
        }
        Ok(())
    }

    async fn store_group(&mut self, columns: Vec<Encoded>) -> Result<()> {
        let start = self.upload.position();
        let mut placed = Vec::new();
        for (column, Encoded { chunks, geometry }) in columns.into_iter().enumerate() {
            let statistics = self
                .geometries
                .as_mut()
                .zip(geometry)
                .map(|(all, (summary, covered))| all.add(column, summary, covered));
            for mut chunk in chunks {
                let leaf = self.tail.schema.column(placed.len());
                chunk.place(self.upload.position(), leaf, statistics.clone()).map_err(refused)?;
                for bytes in chunk.take_bytes() {
                    self.upload.write(bytes).await?;
                }
                placed.push(chunk);
            }
        }
        self.tail.add_group(start, placed).map_err(refused)
    }
}

impl Encoder {
    /// Encodes one `column` of `pieces`. `covering` is `Some` if it holds geometries, and then has any box that covers them.
    fn encode(&self, pieces: &[RecordBatch], column: usize, covering: Option<Option<Covering>>) -> Result<Encoded> {
        let whole = |column: usize| {
            let arrays = Vec::from_iter(pieces.iter().map(|piece| piece.column(column).clone()));
            plain_column(&arrays, self.declared.field(column))
        };
        let plain = whole(column)?;
        let geometry = match covering {
            Some(covering) => {
                let covered = covering.map_or(Ok(true), |covering| covering.holds(&plain, whole))?;
                Some((GeometrySummary::of(&plain)?, covered))
            }
            None => None,
        };

        let field = &self.stored.fields()[column];
        let chunks = layout::encode(field, &stored::to_stored(&plain, field)?, &self.options).map_err(refused)?;
        Ok(Encoded { chunks, geometry })
    }
}

/// The encoder writes to memory, so it fails only on what it was given.
fn refused(cause: ParquetError) -> Error {
    Error::Unsupported(format!("Parquet cannot hold this data: {cause}"))
}

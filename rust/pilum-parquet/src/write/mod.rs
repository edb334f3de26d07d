//! The writer: streams batches into one Parquet file, and encodes its columns in parallel.

mod geometry;
mod layout;
mod stored;
mod validate;

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowColumnChunk;
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use pilum_core::geo::{GeoMetadata, GeometrySummary};
use pilum_core::pool::{self, Task};
use pilum_core::store::{Location, Upload, Uploaded};
use pilum_core::{Error, FieldTree, Result, memory, size};

use self::geometry::Geometries;
pub use self::stored::{plain_column, stored_schema, stored_type};

/// The size that data pages aim for, before compression. Reading one value decodes one page.
pub const DEFAULT_PAGE_SIZE: usize = 4096;
pub(crate) const CREATED_BY: &str = "pilum";

/// Row groups are the unit of parallel scans, and each has a page map that a first read must load.
const GROUP_ROWS: usize = 128 << 10;
const GROUP_BYTES: usize = 64 << 20;

/// A column of one row group, encoded.
struct Encoded {
    /// One for each of its leaves.
    chunks: Vec<ArrowColumnChunk>,
    /// If it is a geometry: what it holds, and whether any covering box holds that.
    geometry: Option<(GeometrySummary, bool)>,
}

/// Writes one Parquet file with the random-access layout.
pub struct Writer {
    schema: SchemaRef,
    stored: SchemaRef,
    page_size: usize,
    group_bytes: usize,
    groups_in_flight: usize,
    /// The row group being gathered: slices of the input, their rows and their bytes.
    gathered: (Vec<RecordBatch>, usize, usize),
    encoding: VecDeque<Vec<Task<Result<Encoded>>>>,
    /// GeoParquet's metadata must describe this file, and so is written last.
    geometries: Option<Geometries>,
    file: SerializedFileWriter<Vec<u8>>,
    upload: Upload,
}

impl Writer {
    /// Starts a file of `schema` at `location`. A type that Parquet cannot hold is refused here.
    pub fn new(location: Location, schema: SchemaRef, page_size: usize) -> Result<Self> {
        let mut stored = stored_schema(&schema)?;
        let geometries = Geometries::of(&schema, &FieldTree::new(schema.fields())?);
        if geometries.is_some() || GeoMetadata::of(&schema).is_some() {
            stored.metadata.remove(GeoMetadata::KEY);
        }
        let stored = Arc::new(stored);
        let mut metadata: Vec<_> =
            stored.metadata().iter().map(|(key, value)| KeyValue::new(key.clone(), value.clone())).collect();
        metadata.sort_by(|a, b| a.key.cmp(&b.key));
        let properties = WriterProperties::builder()
            .set_created_by(format!("{CREATED_BY} version {}", env!("CARGO_PKG_VERSION")))
            .set_key_value_metadata(Some(metadata));
        let arrow = ArrowWriter::try_new(Vec::new(), stored.clone(), Some(properties.build())).map_err(refused)?;
        let (file, _) = arrow.into_serialized_writer().map_err(refused)?;
        // A row group in flight is held as input, as converted values and as pages.
        let groups_in_flight = pool::threads().div_ceil(schema.fields().len().max(1)) + 1;
        let group_bytes = (memory::limit() / (4 * (groups_in_flight + 1))).clamp(1 << 20, GROUP_BYTES);
        let (gathered, encoding, upload) = (Default::default(), VecDeque::new(), Upload::new(location));
        Ok(Self {
            schema,
            stored,
            page_size,
            group_bytes,
            groups_in_flight,
            gathered,
            encoding,
            geometries,
            file,
            upload,
        })
    }

    /// Appends `batch`, whose columns are in the schema's order and hold the same values, in any Arrow form.
    pub async fn write(&mut self, mut batch: RecordBatch) -> Result<()> {
        while batch.num_rows() > 0 {
            let (pieces, rows, bytes) = &mut self.gathered;
            let (piece, piece_bytes) = size::prefix(&batch, GROUP_ROWS - *rows, self.group_bytes - *bytes);
            batch = batch.slice(piece.num_rows(), batch.num_rows() - piece.num_rows());
            (*rows, *bytes) = (*rows + piece.num_rows(), *bytes + piece_bytes);
            pieces.push(piece);
            if batch.num_rows() > 0 || *rows == GROUP_ROWS || *bytes >= self.group_bytes {
                self.start_group();
                self.store_groups(self.groups_in_flight - 1).await?;
            }
        }
        Ok(())
    }

    /// Completes the file durably.
    pub async fn finish(mut self) -> Result<Uploaded> {
        if self.gathered.1 > 0 {
            self.start_group();
        }
        self.store_groups(0).await?;
        if let Some(geo) = self.geometries.map(Geometries::finish) {
            self.file.append_key_value_metadata(KeyValue::new(GeoMetadata::KEY.into(), geo.to_string()));
        }
        self.upload.write(self.file.into_inner().map_err(refused)?.into()).await?;
        self.upload.finish().await
    }

    fn start_group(&mut self) {
        let pieces: Arc<[RecordBatch]> = std::mem::take(&mut self.gathered).0.into();
        let encode = |at: usize| {
            let (pieces, schema, stored, page_size) =
                (pieces.clone(), self.schema.clone(), self.stored.fields()[at].clone(), self.page_size);
            let geometries = self.geometries.as_ref().filter(|geometries| geometries.holds_wkb(at));
            let covering = geometries
                .map(|geometries| geometries.coverings.iter().find(|covering| covering.geometry == at).cloned());
            pool::spawn(async move {
                let column = |at: usize| {
                    plain_column(&Vec::from_iter(pieces.iter().map(|piece| piece.column(at).clone())), schema.field(at))
                };
                let plain = column(at)?;
                let geometry = match covering {
                    Some(covering) => Some((
                        GeometrySummary::of(&plain)?,
                        covering.map_or(Ok(true), |covering| covering.holds(&plain, column))?,
                    )),
                    None => None,
                };
                Ok(Encoded {
                    chunks: layout::encode(&stored, &stored::to_stored(&plain, &stored)?, page_size)
                        .map_err(refused)?,
                    geometry,
                })
            })
        };
        self.encoding.push_back((0..self.schema.fields().len()).map(encode).collect());
    }

    /// Waits for the oldest row groups and sends them to the store, until `keep` are left in flight.
    async fn store_groups(&mut self, keep: usize) -> Result<()> {
        for columns in self.encoding.drain(..self.encoding.len().saturating_sub(keep)) {
            let columns = futures::future::try_join_all(columns).await?;
            let mut leaves = self.file.schema_descr().columns().to_vec().into_iter();
            let mut group = self.file.next_row_group().map_err(refused)?;
            for (at, Encoded { chunks, geometry }) in columns.into_iter().enumerate() {
                for (mut chunk, leaf) in chunks.into_iter().zip(&mut leaves) {
                    geometry::label(&mut chunk, leaf, geometry.as_ref().map(|(summary, _)| summary))
                        .map_err(refused)?;
                    chunk.append_to_row_group(&mut group).map_err(refused)?;
                }
                self.geometries
                    .iter_mut()
                    .zip(geometry)
                    .for_each(|(all, (summary, covered))| all.add(at, summary, covered));
            }
            group.close().map_err(refused)?;
            self.upload.write(std::mem::take(self.file.inner_mut()).into()).await?;
        }
        Ok(())
    }
}

/// The encoder writes to memory, so it fails only on what it was given.
fn refused(cause: ParquetError) -> Error {
    Error::Unsupported(format!("Parquet cannot hold this data: {cause}"))
}

//! The writer: streams batches into one Parquet file, and encodes its columns in parallel.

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
use pilum_core::store::{Location, Upload};
use pilum_core::{Error, FieldTree, Result, memory, size};

pub use self::stored::{plain_column, stored_schema};

/// The size that data pages aim for, before compression. Reading one value decodes one page.
pub const DEFAULT_PAGE_SIZE: usize = 4096;
pub(crate) const CREATED_BY: &str = "pilum";

/// Row groups are the unit of parallel scans, and each has a page map that a first read must load.
const GROUP_ROWS: usize = 128 << 10;
const GROUP_BYTES: usize = 64 << 20;

/// A column of one row group being encoded: a chunk for each of its leaves, and a summary if it is a geometry.
type Encoding = Task<Result<(Vec<ArrowColumnChunk>, Option<GeometrySummary>)>>;

/// Writes one Parquet file with the random-access layout.
pub struct Writer {
    schema: SchemaRef,
    stored: SchemaRef,
    page_size: usize,
    group_bytes: usize,
    groups_in_flight: usize,
    /// The row group being gathered: slices of the input, their rows and their bytes.
    gathered: (Vec<RecordBatch>, usize, usize),
    encoding: VecDeque<Vec<Encoding>>,
    /// GeoParquet's metadata, which must describe this file and so is written last.
    geo: Option<GeoMetadata>,
    /// For each column that it declares as WKB, what that has held.
    geometries: Vec<Option<GeometrySummary>>,
    file: SerializedFileWriter<Vec<u8>>,
    upload: Upload,
}

impl Writer {
    /// Starts a file of `schema` at `location`. A type that Parquet cannot hold is refused here.
    pub fn new(location: Location, schema: SchemaRef, page_size: usize) -> Result<Self> {
        let mut stored = stored_schema(&schema)?;
        let geo = GeoMetadata::for_file(&schema, &FieldTree::new(schema.fields())?);
        if geo.is_some() || GeoMetadata::of(&schema).is_some() {
            stored.metadata.remove(GeoMetadata::KEY);
        }
        let geometries =
            schema.fields().iter().map(|field| geo.as_ref()?.holds_wkb(field).then(GeometrySummary::default)).collect();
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
            geo,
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

    /// Completes the file durably, and returns its size.
    pub async fn finish(mut self) -> Result<u64> {
        if self.gathered.1 > 0 {
            self.start_group();
        }
        self.store_groups(0).await?;
        if let Some(mut geo) = self.geo {
            for (field, summary) in self.schema.fields().iter().zip(&self.geometries) {
                summary.iter().for_each(|summary| geo.describe(field.name(), summary));
            }
            self.file.append_key_value_metadata(KeyValue::new(GeoMetadata::KEY.into(), geo.to_string()));
        }
        self.upload.write(self.file.into_inner().map_err(refused)?.into()).await?;
        self.upload.finish().await
    }

    fn start_group(&mut self) {
        let (pieces, ..) = std::mem::take(&mut self.gathered);
        let fields = self.schema.fields().iter().zip(self.stored.fields());
        let columns = fields.enumerate().map(|(at, (declared, stored))| {
            let pieces: Vec<_> = pieces.iter().map(|piece| piece.column(at).clone()).collect();
            let (declared, stored, page_size) = (declared.clone(), stored.clone(), self.page_size);
            let is_geometry = self.geometries[at].is_some();
            pool::spawn(async move {
                let plain = plain_column(&pieces, &declared)?;
                let summary = is_geometry.then(|| GeometrySummary::of(&plain)).transpose()?;
                Ok((
                    layout::encode(&stored, &stored::to_stored(&plain, &stored)?, page_size).map_err(refused)?,
                    summary,
                ))
            })
        });
        self.encoding.push_back(columns.collect());
    }

    /// Waits for the oldest row groups and sends them to the store, until `keep` are left in flight.
    async fn store_groups(&mut self, keep: usize) -> Result<()> {
        for columns in self.encoding.drain(..self.encoding.len().saturating_sub(keep)) {
            let columns = futures::future::try_join_all(columns).await?;
            let mut group = self.file.next_row_group().map_err(refused)?;
            for ((chunks, summary), all) in columns.into_iter().zip(&mut self.geometries) {
                chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group)).map_err(refused)?;
                all.iter_mut().zip(summary).for_each(|(all, summary)| all.merge(summary));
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

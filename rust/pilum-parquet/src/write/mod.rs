//! The writer: streams batches into one Parquet file, and encodes its columns in parallel.

mod layout;
mod size;
mod stored;

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{FieldRef, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowColumnChunk;
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use pilum_core::pool::{self, Task};
use pilum_core::store::{Location, Upload};
use pilum_core::{Error, Result, memory};

pub use self::stored::stored_schema;

/// The size that data pages aim for, before compression. Reading one value decodes one page.
pub const DEFAULT_PAGE_SIZE: usize = 4096;
pub(crate) const CREATED_BY: &str = "pilum";

/// Row groups are the unit of parallel scans, and each has a page map that a first read must load.
const GROUP_ROWS: usize = 128 << 10;
const GROUP_BYTES: usize = 64 << 20;

/// A column of one row group being encoded, with a chunk for each of its leaves.
type Encoding = Task<Result<Vec<ArrowColumnChunk>>>;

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
    file: SerializedFileWriter<Vec<u8>>,
    upload: Upload,
}

impl Writer {
    /// Starts a file of `schema` at `location`. A type that Parquet cannot hold is refused here.
    pub fn new(location: Location, schema: SchemaRef, page_size: usize) -> Result<Self> {
        let stored = Arc::new(stored_schema(&schema)?);
        let mut metadata: Vec<_> =
            schema.metadata().iter().map(|(key, value)| KeyValue::new(key.clone(), value.clone())).collect();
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
        Ok(Self { schema, stored, page_size, group_bytes, groups_in_flight, gathered, encoding, file, upload })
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
        self.upload.write(self.file.into_inner().map_err(refused)?.into()).await?;
        self.upload.finish().await
    }

    fn start_group(&mut self) {
        let (pieces, ..) = std::mem::take(&mut self.gathered);
        let fields = self.schema.fields().iter().zip(self.stored.fields());
        let columns = fields.enumerate().map(|(at, (declared, stored))| {
            let pieces: Vec<_> = pieces.iter().map(|piece| piece.column(at).clone()).collect();
            let (declared, stored, page_size) = (declared.clone(), stored.clone(), self.page_size);
            pool::spawn(async move { encode_column(&pieces, &declared, &stored, page_size) })
        });
        self.encoding.push_back(columns.collect());
    }

    /// Waits for the oldest row groups and sends them to the store, until `keep` are left in flight.
    async fn store_groups(&mut self, keep: usize) -> Result<()> {
        for columns in self.encoding.drain(..self.encoding.len().saturating_sub(keep)) {
            let chunks = futures::future::try_join_all(columns).await?;
            let mut group = self.file.next_row_group().map_err(refused)?;
            chunks
                .into_iter()
                .flatten()
                .try_for_each(|chunk| chunk.append_to_row_group(&mut group))
                .map_err(refused)?;
            group.close().map_err(refused)?;
            self.upload.write(std::mem::take(self.file.inner_mut()).into()).await?;
        }
        Ok(())
    }
}

fn encode_column(
    pieces: &[ArrayRef],
    declared: &FieldRef,
    stored: &FieldRef,
    page_size: usize,
) -> Result<Vec<ArrowColumnChunk>> {
    let array = stored::to_stored(pieces, declared, stored)
        .map_err(|cause| Error::invalid(format!("cannot write column {:?}: {cause}", declared.name())))?;
    layout::encode(stored, &array, page_size).map_err(refused)
}

/// The encoder writes to memory, so it fails only on what it was given.
fn refused(cause: ParquetError) -> Error {
    Error::Unsupported(format!("Parquet cannot hold this data: {cause}"))
}

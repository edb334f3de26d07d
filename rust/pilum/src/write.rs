//! Writes rows as new Parquet files.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader, new_null_array};
use arrow::datatypes::SchemaRef;
use futures::{Stream, TryStreamExt};
use pilum_core::store::{Counters, File, FileKind};
use pilum_core::types::conform;
use pilum_core::{Error, FieldTree, Result, pool};
use pilum_parquet::{DEFAULT_PAGE_SIZE, Reader, Writer, stored_schema};
use pilum_table::{Folder, Operation, Origin, Schema, WriteMode};

use crate::Dataset;
use crate::categories::Recorder;
use crate::cluster::Clusterer;
use crate::staging::{NewFile, NewFragment, Staging};

const PAGE_SIZES: std::ops::RangeInclusive<usize> = 64..=256 << 20;

/// Creates a dataset, appends to one or overwrites one. The input is streamed, and committed whole or not at all.
#[derive(Debug, Clone)]
#[must_use = "a write does nothing until it is executed"]
pub struct WriteBuilder {
    uri: String,
    mode: WriteMode,
    max_rows_per_file: u64,
    page_size: usize,
    cluster_by: Vec<String>,
}

impl WriteBuilder {
    /// A write that creates a dataset at a path.
    pub fn new(uri: &str) -> Self {
        Self {
            uri: uri.into(),
            mode: WriteMode::Create,
            max_rows_per_file: 1 << 20,
            page_size: DEFAULT_PAGE_SIZE,
            cluster_by: Vec::new(),
        }
    }

    /// What to do if the dataset exists. An append matches columns by name.
    pub fn mode(self, mode: WriteMode) -> Self {
        Self { mode, ..self }
    }

    /// The most rows in one file, which is one fragment. The default is 1,048,576.
    pub fn max_rows_per_file(self, rows: u64) -> Self {
        Self { max_rows_per_file: rows, ..self }
    }

    /// The bytes that a page aims for; 4,096 by default. Larger pages make full scans faster and lookups slower.
    pub fn page_size(self, bytes: usize) -> Self {
        Self { page_size: bytes, ..self }
    }

    /// Puts the rows of this write in the order of these columns, so that statistics can prune on them.
    ///
    /// A scalar column sorts ascending with nulls last, and a box or a geometry along a Hilbert curve. Equal rows keep
    /// their order. Past the [memory limit](crate::set_memory_limit), the sort spills to disk.
    pub fn cluster_by(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { cluster_by: columns.into_iter().map(Into::into).collect(), ..self }
    }

    /// Writes the batches of `reader`, which is pulled on the calling thread. Returns the new version.
    pub async fn execute(self, reader: impl RecordBatchReader + Send) -> Result<Dataset> {
        let schema = reader.schema();
        let batches = reader.map(|batch| {
            batch.map_err(|cause| Error::invalid(format!("the input failed, so nothing was written: {cause}")))
        });
        self.execute_stream(schema, futures::stream::iter(batches)).await
    }

    /// Writes a stream of batches of `schema`. Returns the new version.
    pub async fn execute_stream(
        self,
        schema: SchemaRef,
        batches: impl Stream<Item = Result<RecordBatch>> + Send,
    ) -> Result<Dataset> {
        if !(1..=u32::MAX.into()).contains(&self.max_rows_per_file) {
            return Err(Error::invalid(format!(
                "max_rows_per_file must be from 1 to {}, not {}",
                u32::MAX,
                self.max_rows_per_file
            )));
        }
        if !PAGE_SIZES.contains(&self.page_size) {
            return Err(Error::invalid(format!("page_size must be from 64 bytes to 256 MiB, not {}", self.page_size)));
        }
        let staging = Staging::for_rows(&self.uri, self.mode).await?;
        let operation = self.stage(&staging, schema, std::pin::pin!(batches)).await;
        staging.commit(operation).await
    }

    async fn stage(
        &self,
        staging: &Staging,
        given: SchemaRef,
        mut batches: impl Stream<Item = Result<RecordBatch>> + Unpin,
    ) -> Result<Operation> {
        stored_schema(&given)?;
        let schema = match staging.kept_schema(self.mode) {
            Some(kept) => kept.clone(),
            None => Arc::new(new_schema(given.clone())?),
        };
        let mut order = (column_order(&schema, &given)?, given);
        let mut files =
            Files { options: self, staging, schema: &schema, open: None, finishing: None, fragments: Vec::new() };
        let mut clusterer =
            (!self.cluster_by.is_empty()).then(|| Clusterer::new(&schema, &self.cluster_by)).transpose()?;
        let mut categories = Recorder::new(&schema);
        while let Some(batch) = batches.try_next().await? {
            if batch.schema_ref().fields() != order.1.fields() {
                order = (column_order(&schema, batch.schema_ref())?, batch.schema());
            }
            categories.record_batch(&batch)?;
            match &mut clusterer {
                Some(clusterer) => clusterer.push(batch.project(&order.0)?).await?,
                None => files.write(batch.project(&order.0)?).await?,
            }
        }
        if let Some(clusterer) = clusterer {
            for batch in clusterer.finish().await? {
                files.write(batch?).await?;
            }
        }
        let fragments = files.finish().await?;
        staging.add_fragments(self.mode, categories.finish(), fragments).await
    }
}

fn new_schema(given: SchemaRef) -> Result<Schema> {
    let schema = Schema::new(given, 0..)?;
    for node in schema.fields().roots().iter().map(|&root| &schema.fields()[root]) {
        if conform(&new_null_array(node.plain.data_type(), 0), node.declared.data_type()).is_err() {
            let (name, declared, plain) = (&node.name, node.declared.data_type(), node.plain.data_type());
            return Err(Error::Unsupported(format!(
                "column {name:?} could not be read back as {declared}; cast it to {plain}"
            )));
        }
    }
    Ok(schema)
}

/// For each column of `schema`, its position in `given`. Whether there are nulls is left for the values to show.
fn column_order(schema: &Schema, given: &SchemaRef) -> Result<Vec<usize>> {
    let fields = FieldTree::new(given.fields())?;
    schema.match_by_name(&fields, |_, _| true)?;
    schema.check_same_space(given, &fields)?;
    schema.arrow().fields().iter().map(|field| Ok(given.index_of(field.name())?)).collect()
}

/// The files of one write. Each is completed and synced while the next is being encoded.
struct Files<'a> {
    options: &'a WriteBuilder,
    staging: &'a Staging,
    schema: &'a Arc<Schema>,
    open: Option<OpenFile>,
    finishing: Option<pool::Task<Result<NewFragment>>>,
    fragments: Vec<NewFragment>,
}

struct OpenFile {
    writer: Writer,
    path: String,
    room: u64,
}

impl Files<'_> {
    async fn write(&mut self, mut batch: RecordBatch) -> Result<()> {
        while batch.num_rows() > 0 {
            let file = match &mut self.open {
                Some(file) => file,
                none => {
                    let (path, location) = self.staging.new_file(Folder::Data);
                    let writer = Writer::new(location, self.schema.arrow().clone(), self.options.page_size)?;
                    none.insert(OpenFile { writer, path, room: self.options.max_rows_per_file })
                }
            };
            let rows = batch.num_rows().min(file.room as usize);
            file.writer.write(batch.slice(0, rows)).await?;
            (batch, file.room) = (batch.slice(rows, batch.num_rows() - rows), file.room - rows as u64);
            if file.room == 0 {
                self.close().await?;
            }
        }
        Ok(())
    }

    /// Waits for the file that was being completed, and starts to complete the open one.
    async fn close(&mut self) -> Result<()> {
        if let Some(previous) = self.finishing.take() {
            self.fragments.push(previous.await?);
        }
        let (schema, root) = (self.schema.clone(), self.staging.table.root().clone());
        self.finishing = self.open.take().map(|OpenFile { writer, path, .. }| {
            pool::spawn(async move {
                let file = File::new(root.join(&path), writer.finish().await?, FileKind::Data, &[]);
                let reader = Reader::open(file, None, None, &Counters::default()).await?;
                NewFile { reader, path, origin: Origin::Written, page_maps: None }
                    .into_fragment(&schema, schema.ids().to_vec())
                    .await
            })
        });
        Ok(())
    }

    async fn finish(mut self) -> Result<Vec<NewFragment>> {
        while self.open.is_some() || self.finishing.is_some() {
            self.close().await?;
        }
        Ok(self.fragments)
    }
}

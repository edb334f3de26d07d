//! Streams batches into new fragments. Each file is completed and synced while the next is being encoded.

use std::sync::Arc;

use arrow::array::RecordBatch;
use pilum_core::store::{Counters, File, FileKind};
use pilum_core::{Error, Result, pool};
use pilum_parquet::{DEFAULT_PAGE_SIZE, Reader, Writer};
use pilum_table::{Folder, Origin, Schema};

use super::{NewFile, NewFragment};
use crate::staging::Staging;

const PAGE_SIZES: std::ops::RangeInclusive<usize> = 64..=256 << 20;

/// How large new files and their pages are.
#[derive(Debug, Clone, Copy)]
pub(crate) struct FileSizes {
    pub rows: u64,
    pub page: usize,
}

impl Default for FileSizes {
    fn default() -> Self {
        Self { rows: 1 << 20, page: DEFAULT_PAGE_SIZE }
    }
}

impl FileSizes {
    /// An error calls the rows by the caller's name for them.
    pub fn check(self, rows_option: &str) -> Result<()> {
        if !(1..=u32::MAX.into()).contains(&self.rows) {
            return Err(Error::invalid(format!("{rows_option} must be from 1 to {}, not {}", u32::MAX, self.rows)));
        }
        if !PAGE_SIZES.contains(&self.page) {
            return Err(Error::invalid(format!("page_size must be from 64 bytes to 256 MiB, not {}", self.page)));
        }
        Ok(())
    }
}

pub(crate) struct Files<'a> {
    sizes: FileSizes,
    staging: &'a Staging,
    schema: Arc<Schema>,
    open: Option<OpenFile>,
    finishing: Option<pool::Task<Result<NewFragment>>>,
    fragments: Vec<NewFragment>,
}

struct OpenFile {
    writer: Writer,
    path: String,
    room: u64,
}

impl<'a> Files<'a> {
    pub fn new(staging: &'a Staging, schema: &Arc<Schema>, sizes: FileSizes) -> Self {
        Self { sizes, staging, schema: schema.clone(), open: None, finishing: None, fragments: Vec::new() }
    }

    /// The batch has the schema's columns, in its order.
    pub async fn write(&mut self, mut batch: RecordBatch) -> Result<()> {
        while batch.num_rows() > 0 {
            let file = match &mut self.open {
                Some(file) => file,
                none => {
                    let (path, location) = self.staging.new_file(Folder::Data);
                    let writer = Writer::new(location, self.schema.arrow().clone(), self.sizes.page)?;
                    none.insert(OpenFile { writer, path, room: self.sizes.rows })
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
                let uploaded = writer.finish().await?;
                let file = File::new(root.join(&path), uploaded.size, FileKind::Data, &[]);
                let reader = Reader::open(file, None, None, &Counters::default()).await?;
                NewFile { reader, path, origin: Origin::Written(Some(uploaded.checksum)), page_maps: None }
                    .into_fragment(&schema, schema.ids().to_vec())
                    .await
            })
        });
        Ok(())
    }

    pub async fn finish(mut self) -> Result<Vec<NewFragment>> {
        while self.open.is_some() || self.finishing.is_some() {
            self.close().await?;
        }
        Ok(self.fragments)
    }
}

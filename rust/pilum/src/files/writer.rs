//! Streams batches into new fragments. Each file is completed and synced while the next is being encoded.

use std::sync::Arc;

use arrow::array::RecordBatch;
use pilum_core::store::{Counters, File, FileKind};
use pilum_core::{Result, pool};
use pilum_parquet::{Reader, Recorded, Writer};
use pilum_table::{Folder, Origin, Schema};

use super::{FileOptions, Layouts, NewFile, NewFragment};
use crate::transaction::Transaction;

pub(crate) struct Files<'a> {
    options: FileOptions,
    layouts: Arc<Layouts>,
    transaction: &'a Transaction,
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
    pub fn new(transaction: &'a Transaction, schema: &Arc<Schema>, mut options: FileOptions) -> Self {
        options.parquet.hides_arrow_schema |=
            transaction.base.as_ref().is_some_and(|base| !base.publications.is_empty());
        Self {
            options,
            layouts: Arc::default(),
            transaction,
            schema: schema.clone(),
            open: None,
            finishing: None,
            fragments: Vec::new(),
        }
    }

    /// The batch has the schema's columns, in its order.
    pub async fn write(&mut self, mut batch: RecordBatch) -> Result<()> {
        while batch.num_rows() > 0 {
            let file = match &mut self.open {
                Some(file) => file,
                none => {
                    let (path, location) = self.transaction.new_file(Folder::Data);
                    let writer = Writer::new(location, self.schema.arrow().clone(), self.options.parquet.clone())?;
                    none.insert(OpenFile { writer, path, room: self.options.rows })
                }
            };
            let rows = batch.num_rows().min(file.room as usize);
            file.writer.write(batch.slice(0, rows)).await?;
            batch = batch.slice(rows, batch.num_rows() - rows);
            file.room -= rows as u64;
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

        let schema = self.schema.clone();
        let root = self.transaction.table.root().clone();
        let layouts = self.layouts.clone();
        self.finishing = self.open.take().map(|OpenFile { writer, path, .. }| {
            pool::spawn(async move {
                let uploaded = writer.finish().await?;
                let file = File::new(root.join(&path), uploaded.size, FileKind::Data, &[]);
                let recorded = Recorded { is_sealed: true, ..Recorded::default() };
                let reader = Reader::open(file, recorded, &Counters::default()).await?;

                let new = NewFile { reader, path, origin: Origin::Written(Some(uploaded.checksum)), page_maps: None };
                new.into_fragment(&schema, schema.ids().to_vec(), &layouts).await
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

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use pilum_core::Result;
use pilum_core::sort::BatchSorter;
use pilum_table::Schema;

use super::{FileOptions, Files, NewFragment};
use crate::cluster;
use crate::transaction::Transaction;

/// [`Files`] whose rows are in the order of some columns, or with none in the order that they come.
pub(crate) struct OrderedFiles<'a> {
    files: Files<'a>,
    sorter: Option<BatchSorter>,
}

impl<'a> OrderedFiles<'a> {
    pub fn new(transaction: &'a Transaction, schema: &Arc<Schema>, options: FileOptions) -> Result<Self> {
        let sorter = (!options.order.is_empty()).then(|| cluster::sorter(schema, &options.order)).transpose()?;
        Ok(Self { files: Files::new(transaction, schema, options), sorter })
    }

    pub async fn write(&mut self, batch: RecordBatch) -> Result<()> {
        match &mut self.sorter {
            Some(sorter) => sorter.push(batch).await,
            None => self.files.write(batch).await,
        }
    }

    pub async fn finish(mut self) -> Result<Vec<NewFragment>> {
        if let Some(sorter) = self.sorter {
            let mut batches = sorter.finish().await?.into_batches();
            while let Some(batch) = batches.try_next().await? {
                self.files.write(batch).await?;
            }
        }
        self.files.finish().await
    }
}

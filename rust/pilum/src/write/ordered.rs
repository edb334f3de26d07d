use std::sync::Arc;

use arrow::array::RecordBatch;
use pilum_core::Result;
use pilum_table::Schema;

use super::{FileSizes, Files, NewFragment};
use crate::cluster::Clusterer;
use crate::staging::Staging;

/// [`Files`] whose rows are in the order of some columns, or with none in the order that they come.
pub(crate) struct OrderedFiles<'a> {
    files: Files<'a>,
    clusterer: Option<Clusterer>,
}

impl<'a> OrderedFiles<'a> {
    pub fn new(staging: &'a Staging, schema: &Arc<Schema>, sizes: FileSizes, by: Option<&[String]>) -> Result<Self> {
        let clusterer = by.map(|by| Clusterer::new(schema, by)).transpose()?;
        Ok(Self { files: Files::new(staging, schema, sizes), clusterer })
    }

    pub async fn write(&mut self, batch: RecordBatch) -> Result<()> {
        match &mut self.clusterer {
            Some(clusterer) => clusterer.push(batch).await,
            None => self.files.write(batch).await,
        }
    }

    pub async fn finish(mut self) -> Result<Vec<NewFragment>> {
        if let Some(clusterer) = self.clusterer {
            for batch in clusterer.finish().await? {
                self.files.write(batch?).await?;
            }
        }
        self.files.finish().await
    }
}

//! Batches kept in a nameless temporary file, to be read again any number of times, one pass after another.

use std::fs::File;
use std::io::{BufWriter, Seek};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Field, FieldRef, Schema};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use pilum_core::types::{conform, with_type, without_views};
use pilum_core::{Error, FieldNode, Result};
use pilum_parquet::plain_column;

pub(crate) struct SpoolWriter(StreamWriter<BufWriter<File>>);

pub(crate) struct Spool(File);

impl SpoolWriter {
    pub fn new(schema: &Schema) -> Result<Self> {
        let file = tempfile::tempfile().map_err(Error::spill_failed)?;
        StreamWriter::try_new_buffered(file, schema).map(Self).map_err(Error::spill_failed)
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.0.write(batch).map_err(Error::spill_failed)
    }

    pub fn finish(self) -> Result<Spool> {
        let buffered = self.0.into_inner().map_err(Error::spill_failed)?;
        buffered.into_inner().map(Spool).map_err(|cause| Error::spill_failed(cause.into_error()))
    }
}

impl Spool {
    pub fn read(&self) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
        let mut file = self.0.try_clone().map_err(Error::spill_failed)?;
        file.rewind().map_err(Error::spill_failed)?;
        Ok(StreamReader::try_new_buffered(file, None)
            .map_err(Error::spill_failed)?
            .map(|batch| batch.map_err(Error::spill_failed)))
    }
}

/// The field that a column is spooled as.
pub(crate) fn spooled_field(node: &FieldNode) -> FieldRef {
    Arc::new(with_type(&node.plain, without_views(node.plain.data_type())))
}

/// A user's `array` of a `declared` column, as its [`spooled_field`].
pub(crate) fn spooled_column(array: &ArrayRef, declared: &Field, spooled: &Field) -> Result<ArrayRef> {
    Ok(conform(&plain_column(std::slice::from_ref(array), declared)?, spooled.data_type())?)
}

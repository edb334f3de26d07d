//! Copies of a fragment's deleted rows in the forms that the formats read.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema};
use pilum_core::store::{Counters, Location};
use pilum_core::{Result, RowRanges};
use pilum_table::{DeletionCopy, Folder, Fragment, Snapshot, StoredFile, TableFormat};
use roaring::RoaringTreemap;
use twox_hash::XxHash3_64;

use super::{iceberg, parquet_bytes};
use crate::deletes::{POSITION_FIELDS, vector_file};

const POSITIONS_IN_BATCH: usize = 4096;

/// A copy that a fragment needs, and lacks.
#[derive(Debug, Clone)]
pub struct MissingCopy {
    /// The format that needs it.
    pub format: TableFormat,
    /// The path of the data file, if the copy names that.
    target: Option<String>,
}

impl MissingCopy {
    /// Those of `fragment` of `snapshot`.
    pub fn all_of(fragment: &Fragment, snapshot: &Snapshot) -> Vec<Self> {
        if fragment.deletions.is_empty() {
            return Vec::new();
        }
        let delta = snapshot.publications.delta.as_ref().map(|_| Self { format: TableFormat::Delta, target: None });
        let iceberg = snapshot.publications.iceberg.as_ref().map(|publication| Self {
            format: TableFormat::Iceberg,
            target: Some(iceberg::data_path(publication, fragment)),
        });
        let is_missing = |needed: &Self| !fragment.deletions.copy(needed.format).is_some_and(|copy| needed.is(copy));
        delta.into_iter().chain(iceberg).filter(is_missing).collect()
    }

    /// Whether `copy`, which is of the same rows and in the same format, will do.
    pub fn is(&self, copy: &DeletionCopy) -> bool {
        copy.target_digest == self.target_digest()
    }

    /// Where it belongs.
    pub fn folder(&self) -> Folder {
        if self.target.is_some() { Folder::PositionDeletes } else { Folder::DeletionVectors }
    }

    /// Stores it at a new `path` of the dataset, which is at `location`.
    pub async fn write(
        &self,
        fragment: &Fragment,
        snapshot: &Snapshot,
        (path, location): (String, Location),
    ) -> Result<DeletionCopy> {
        let live = snapshot.files.live_rows(fragment, &Counters::default()).await?;
        let deleted = &RowRanges::from(0..fragment.rows) - &live;
        let bytes = match &self.target {
            Some(target) => position_deletes(target, &deleted)?,
            None => {
                let mut bitmap = RoaringTreemap::new();
                deleted.iter().for_each(|run| _ = bitmap.insert_range(run));
                vector_file(bitmap)?
            }
        };
        let file = StoredFile { path, size: bytes.len() as u64 };
        location.put(bytes).await?;
        Ok(DeletionCopy { file, target_digest: self.target_digest() })
    }

    fn target_digest(&self) -> u64 {
        self.target.as_ref().map_or(0, |target| XxHash3_64::oneshot(target.as_bytes()))
    }
}

fn position_deletes(target: &str, deleted: &RowRanges) -> Result<Vec<u8>> {
    let field = |((name, id), data_type): ((&str, i64), DataType)| {
        let mut field = Field::new(name, data_type, false);
        field.metadata_mut().insert("PARQUET:field_id", id.to_string());
        field
    };
    let fields = POSITION_FIELDS.into_iter().zip([DataType::Utf8, DataType::Int64]).map(field);
    let schema = Arc::new(Schema::new(Vec::from_iter(fields)));

    let paths = StringArray::new_repeated(target, POSITIONS_IN_BATCH.min(deleted.row_count() as usize));
    let mut rows = deleted.iter().flatten().map(|row| row as i64).peekable();
    let batches = std::iter::from_fn(|| {
        rows.peek()?;
        let positions = Int64Array::from_iter_values(Vec::from_iter(rows.by_ref().take(POSITIONS_IN_BATCH)));
        let columns: Vec<ArrayRef> = vec![Arc::new(paths.slice(0, positions.len())), Arc::new(positions)];
        Some(RecordBatch::try_new(schema.clone(), columns).map_err(Into::into))
    });
    parquet_bytes(schema.clone(), batches)
}

//! The columns of an index, and the values that its segments are built from.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StructArray};
use arrow::datatypes::{DataType, Field, Fields};
use futures::{StreamExt, TryStreamExt};
use pilum_core::value::row_keys;
use pilum_core::{Result, pool};
use pilum_index::Values;
use pilum_planner::JsonPath;
use pilum_table::{IndexDefinition, Schema};

use crate::scan::Scan;

/// The nodes of an index's fields in one schema.
#[derive(Clone)]
pub(crate) struct IndexColumns {
    pub key: Vec<usize>,
    /// The columns whose values the index stores: the key columns and then the included ones, or none if it includes
    /// none. Key columns are stored too, since a key does not keep the sign of a zero or the end of a long value.
    pub stored: Vec<usize>,
    pub is_composite: bool,
    pub path: Option<JsonPath>,
}

impl IndexColumns {
    /// `None` if `schema` lacks any of them, or if this build cannot read the index's path.
    pub fn of(index: &IndexDefinition, schema: &Schema) -> Option<Self> {
        let all: Vec<_> = index.fields().map(|id| schema.node(id)).collect::<Option<_>>()?;
        Some(Self {
            key: all[..index.key_fields().count()].to_vec(),
            stored: if index.included_fields.is_empty() { Vec::new() } else { all },
            is_composite: index.is_composite(),
            path: index.path().map(JsonPath::parse).transpose().ok()?,
        })
    }

    /// The plain fields of those that are stored.
    pub fn stored_fields(&self, schema: &Schema) -> Fields {
        let field = |&column: &usize| Field::new("", schema.fields()[column].plain.data_type().clone(), true);
        self.stored.iter().map(field).collect()
    }

    /// The keys of the rows of `scan`.
    pub fn keys(&self, scan: Scan) -> Values {
        Self { stored: Vec::new(), ..self.clone() }.values(scan)
    }

    /// What a segment over the rows of `scan` is built from.
    pub fn values(&self, scan: Scan) -> Values {
        let batches = scan.plain_columns(if self.stored.is_empty() { &self.key } else { &self.stored }).into_stream();
        if !self.is_composite && self.path.is_none() {
            return batches.map_ok(|batch| batch.column(0).clone()).boxed();
        }
        let columns = Arc::new(self.clone());
        let convert = move |batch: RecordBatch| {
            let columns = columns.clone();
            pool::spawn(async move { columns.convert(batch.columns()) })
        };
        batches.map_ok(convert).try_buffered(pool::threads()).boxed()
    }

    fn convert(&self, read: &[ArrayRef]) -> Result<ArrayRef> {
        if let Some(path) = &self.path {
            return path.keys(&read[0]);
        }
        let keys: ArrayRef = Arc::new(row_keys(&read[..self.key.len()])?);
        if self.stored.is_empty() {
            return Ok(keys);
        }
        let arrays = Vec::from_iter([keys].into_iter().chain(read.iter().cloned()));
        let fields = arrays.iter().map(|array| Field::new("", DataType::clone(array.data_type()), true)).collect();
        Ok(Arc::new(StructArray::try_new(fields, arrays, None)?))
    }
}

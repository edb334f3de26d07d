//! Which values the manifest keeps for each top-level dictionary column, so that they come back in their order.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::DataType;
use pilum_core::types::{Categories, conform};
use pilum_core::{Result, size};
use pilum_table::Schema;

/// A larger dictionary is a compression, not a list of categories, unless it is declared to be ordered.
const MOST_UNORDERED_BYTES: usize = 64 << 10;

/// Takes the dictionaries of new rows into a schema.
#[derive(Clone)]
pub(crate) struct Recorder {
    schema: Schema,
    /// The last dictionary of each column. The batches of one table share it, and it need be looked at only once.
    last: HashMap<usize, ArrayRef>,
}

/// The top-level dictionary columns of `schema`.
pub(crate) fn columns(schema: &Schema) -> Vec<usize> {
    let fields = schema.fields();
    fields
        .roots()
        .iter()
        .copied()
        .filter(|&root| matches!(fields[root].declared.data_type(), DataType::Dictionary(..)))
        .collect()
}

impl Recorder {
    pub fn new(schema: &Schema) -> Self {
        Self { schema: schema.clone(), last: HashMap::new() }
    }

    /// Records each dictionary of `batch`.
    pub fn record_batch(&mut self, batch: &RecordBatch) -> Result<()> {
        for column in columns(&self.schema) {
            let array = batch.column_by_name(self.schema.fields()[column].declared.name());
            if let Some(dictionary) = array.and_then(|array| array.as_any_dictionary_opt()) {
                self.record(column, dictionary.values())?;
            }
        }
        Ok(())
    }

    /// Records one dictionary of `column`.
    pub fn record(&mut self, column: usize, values: &ArrayRef) -> Result<()> {
        let (node, id) = (&self.schema.fields()[column], self.schema.ids()[column]);
        let seen =
            self.last.insert(column, values.clone()).is_some_and(|last| last.to_data().ptr_eq(&values.to_data()));
        let wanted = node.declared.dict_is_ordered() == Some(true)
            || !self.schema.categories.contains_key(&id) && size::unpacked_bytes(values) <= MOST_UNORDERED_BYTES;
        if seen || !wanted || values.is_empty() {
            return Ok(());
        }
        // A copy, so that the manifest holds no part of a larger buffer.
        let values = conform(values, node.plain.data_type())?;
        let values =
            arrow::compute::take(&values, &arrow::array::UInt32Array::from_iter_values(0..values.len() as u32), None)?;
        self.schema.add_categories(id, &Arc::new(Categories::new(values)))
    }

    pub fn finish(self) -> Arc<Schema> {
        Arc::new(self.schema)
    }
}

//! The order and the unused values of a dictionary column. Parquet's writer forgets them, so the manifest keeps them.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use pilum_core::Result;
use pilum_core::types::conform;
use pilum_table::Schema;

/// A larger dictionary is a compression, not a list of categories, unless it is declared to be ordered.
const MOST_UNORDERED_BYTES: usize = 16 << 10;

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

/// Records `values` as those that the dictionaries of `column` start with.
pub(crate) fn record(schema: &mut Schema, column: usize, values: &ArrayRef) -> Result<()> {
    let node = &schema.fields()[column];
    let values = conform(values, node.plain.data_type())?;
    if node.declared.dict_is_ordered() == Some(true)
        || values.to_data().get_slice_memory_size()? <= MOST_UNORDERED_BYTES
    {
        schema.categories.insert(schema.ids()[column], values);
    }
    Ok(())
}

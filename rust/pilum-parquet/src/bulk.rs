//! Reads many rows of the commonest columns with the sparse path's decoders. They decode each page while it is in the
//! processor's cache, and can leave a column as indices into its dictionary.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, DictionaryArray, UInt32Array};
use arrow::datatypes::{DataType, UInt32Type};
use parquet::basic::{Compression, Encoding, Type};
use pilum_core::Result;
use pilum_core::store::Counters;

use crate::Reader;
use crate::chunk::Chunk;
use crate::dense::Selection;
use crate::sparse::{self, GroupRuns, Reading};

/// Some rows of a column, as indices into the dictionary of their row group.
pub struct DictionaryRows {
    /// The dictionary, which may have values that no row has.
    pub values: ArrayRef,
    /// Null for a null row.
    pub indices: UInt32Array,
}

impl DictionaryRows {
    /// The value of each row.
    pub fn unpack(&self) -> Result<ArrayRef> {
        Ok(arrow::compute::take(&self.values, &self.indices, None)?)
    }

    /// The rows as a dictionary array, with no copy.
    pub fn into_array(self) -> Result<ArrayRef> {
        Ok(Arc::new(DictionaryArray::try_new(self.indices, self.values)?))
    }
}

/// The selected rows of a column in one row group; `None` if it is left to the stock reader.
pub(crate) async fn read(
    reader: &Reader,
    group: usize,
    column: usize,
    selection: &Selection,
    counters: &Counters,
) -> Result<Option<ArrayRef>> {
    if let Some(rows) = read_indices(reader, group, column, selection, counters).await? {
        return rows.unpack().map(Some);
    }
    let data_type = reader.fields()[column].plain.data_type();
    if !may_read(reader, column, counters)
        || !decodes_by_copying(&Chunk::new(reader, group, reader.first_leaf(column)), data_type)
    {
        return Ok(None);
    }
    let wanted = [GroupRuns { group, runs: &selection.runs }];
    let read = sparse::read(reader, column, &wanted, Reading::Bulk, counters).await?;
    read.map(|array| Ok(selection.narrow(array)?)).transpose()
}

/// As [`read`], if every page of the column holds indices, and its dictionary has no more values than are selected.
pub(crate) async fn read_indices(
    reader: &Reader,
    group: usize,
    column: usize,
    selection: &Selection,
    counters: &Counters,
) -> Result<Option<DictionaryRows>> {
    let data_type = reader.fields()[column].plain.data_type();
    if !may_read(reader, column, counters) || data_type.is_nested() || data_type.is_null() {
        return Ok(None);
    }
    let chunk = Chunk::new(reader, group, reader.first_leaf(column));
    let dictionary_encodings = [Encoding::RLE_DICTIONARY, Encoding::PLAIN_DICTIONARY];
    // On an object store, waiting for the dictionary before the pages would take a further round trip.
    if chunk.file().is_remote() || !dictionary_encodings.into_iter().any(|encoding| has_only(&chunk, encoding)) {
        return Ok(None);
    }
    let Some(values) = chunk.dictionary_values(data_type, selection.row_count(), counters).await? else {
        return Ok(None);
    };

    let Some(indices) = sparse::read_indices(&chunk, &selection.runs, counters).await? else { return Ok(None) };
    let indices = selection.narrow(indices)?.as_primitive::<UInt32Type>().clone();
    Ok((!values.is_empty()).then_some(DictionaryRows { values, indices }))
}

/// A read under a budget is left to the dense path, which checks the pages' sizes before it decompresses them.
fn may_read(reader: &Reader, column: usize, counters: &Counters) -> bool {
    let column = &reader.footer.columns[column];
    column.sparse && column.leaves.len() == 1 && counters.budget().bytes().is_none()
}

fn has_only(chunk: &Chunk<'_>, encoding: Encoding) -> bool {
    chunk.metadata.page_encoding_stats_mask().is_some_and(|encodings| encodings.is_only(encoding))
}

/// Whether the chunk has no nulls, and its values become an array of `data_type` with little more than a copy.
fn decodes_by_copying(chunk: &Chunk<'_>, data_type: &DataType) -> bool {
    let metadata = chunk.metadata;
    let is_plain = has_only(chunk, Encoding::PLAIN);
    let has_no_nulls = metadata.column_descr().max_def_level() == 0
        || metadata.statistics().is_some_and(|known| known.null_count_opt() == Some(0));
    let is_number = |width: usize| match metadata.column_type() {
        Type::INT32 | Type::FLOAT => width == 4,
        Type::INT64 | Type::DOUBLE => width >= 8,
        _ => false,
    };

    has_no_nulls
        && match data_type {
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => is_plain,
            DataType::Binary | DataType::LargeBinary | DataType::BinaryView => is_plain,
            DataType::FixedSizeList(item, _) => {
                is_plain && metadata.compression() == Compression::UNCOMPRESSED && item.data_type().is_floating()
            }
            DataType::Decimal256(..) => false,
            _ => {
                (is_plain || has_only(chunk, Encoding::DELTA_BINARY_PACKED))
                    && data_type.primitive_width().is_some_and(is_number)
            }
        }
}

//! Measures batches, so that what is held of them has a bounded size whatever they are like.

use arrow::array::{Array, AsArray, GenericListArray, OffsetSizeTrait, RecordBatch};
use arrow::datatypes::DataType;

/// A start of `batch` with at most `rows` rows and, unless it is one row, at most `bytes` bytes; and its bytes.
pub fn prefix(batch: &RecordBatch, rows: usize, bytes: usize) -> (RecordBatch, usize) {
    let mut rows = rows.min(batch.num_rows());
    loop {
        let piece = batch.slice(0, rows);
        let size = batch_bytes(&piece);
        if size <= bytes || rows == 1 {
            return (piece, size);
        }
        rows = (rows * bytes / size).min(rows - rows / 8 - 1).max(1);
    }
}

/// The [`unpacked_bytes`] of all the columns of `batch`.
pub fn batch_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|column| unpacked_bytes(column)).sum()
}

/// About how many bytes the rows of `array` take when unpacked. Arrow's own measures count what a slice shares.
pub fn unpacked_bytes(array: &dyn Array) -> usize {
    use DataType::*;
    let len = array.len();
    let at_the_mean_of = |values: &dyn Array| len * unpacked_bytes(values).div_ceil(values.len().max(1));
    match array.data_type() {
        Struct(_) => array.as_struct().columns().iter().map(|field| unpacked_bytes(field)).sum(),
        List(_) => list_bytes(array.as_list::<i32>()),
        LargeList(_) => list_bytes(array.as_list::<i64>()),
        FixedSizeList(..) => unpacked_bytes(array.as_fixed_size_list().values()),
        Map(..) => {
            let (map, offsets) = (array.as_map(), array.as_map().offsets());
            4 * len + unpacked_bytes(&map.entries().slice(offsets[0] as usize, (offsets[len] - offsets[0]) as usize))
        }
        ListView(_) => view_bytes(array.as_list_view::<i32>()),
        LargeListView(_) => view_bytes(array.as_list_view::<i64>()),
        Utf8View => array.as_string_view().lengths().map(|len| 16 + len as usize).sum(),
        BinaryView => array.as_binary_view().lengths().map(|len| 16 + len as usize).sum(),
        Dictionary(..) => at_the_mean_of(array.as_any_dictionary().values()),
        RunEndEncoded(..) => at_the_mean_of(&arrow::array::make_array(array.to_data().child_data()[1].clone())),
        _ => array.to_data().get_slice_memory_size().unwrap_or(len),
    }
}

fn list_bytes<O: OffsetSizeTrait>(list: &GenericListArray<O>) -> usize {
    let (first, last) = (list.offsets()[0].as_usize(), list.offsets()[list.len()].as_usize());
    size_of::<O>() * list.len() + unpacked_bytes(&list.values().slice(first, last - first))
}

fn view_bytes<O: OffsetSizeTrait>(list: &arrow::array::GenericListViewArray<O>) -> usize {
    let items: usize = list.sizes().iter().map(|size| size.as_usize()).sum();
    size_of::<O>() * list.len() + items * unpacked_bytes(list.values()).div_ceil(list.values().len().max(1))
}

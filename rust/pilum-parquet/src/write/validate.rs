//! Arrow does not check what crosses its C interface. These faults would be written without complaint, and then be
//! unreadable or read back as other values.

use arrow::array::{Array, AsArray, GenericListArray, GenericStringArray, OffsetSizeTrait};
use arrow::datatypes::{DataType, Decimal128Type, Decimal256Type};
use arrow::error::ArrowError;

/// Checks the text and the decimals of an array of a stored type. Arrow's own check reads all that a slice shares.
pub(super) fn validate(array: &dyn Array) -> Result<(), ArrowError> {
    use DataType::*;
    match array.data_type() {
        Utf8 => text(array.as_string::<i32>()),
        LargeUtf8 => text(array.as_string::<i64>()),
        Utf8View => array
            .as_string_view()
            .bytes_iter()
            .try_for_each(|bytes| str::from_utf8(bytes).map(drop).map_err(Into::into)),
        Decimal128(digits, _) => array.as_primitive::<Decimal128Type>().validate_decimal_precision(*digits),
        Decimal256(digits, _) => array.as_primitive::<Decimal256Type>().validate_decimal_precision(*digits),
        Struct(_) => array.as_struct().columns().iter().try_for_each(|field| validate(field)),
        List(_) => items(array.as_list::<i32>()),
        LargeList(_) => items(array.as_list::<i64>()),
        FixedSizeList(..) => validate(array.as_fixed_size_list().values()),
        Map(..) => {
            let (map, offsets) = (array.as_map(), array.as_map().offsets());
            validate(&map.entries().slice(offsets[0] as usize, (offsets[map.len()] - offsets[0]) as usize))
        }
        _ => Ok(()),
    }
}

fn text<O: OffsetSizeTrait>(array: &GenericStringArray<O>) -> Result<(), ArrowError> {
    let offsets = array.value_offsets();
    let bytes = |row: usize, rows: usize| &array.value_data()[offsets[row].as_usize()..offsets[row + rows].as_usize()];
    if bytes(0, array.len()).is_ascii() {
        return Ok(());
    }
    (0..array.len())
        .filter(|&row| array.is_valid(row))
        .try_for_each(|row| str::from_utf8(bytes(row, 1)).map(drop).map_err(Into::into))
}

fn items<O: OffsetSizeTrait>(list: &GenericListArray<O>) -> Result<(), ArrowError> {
    let (first, last) = (list.offsets()[0].as_usize(), list.offsets()[list.len()].as_usize());
    validate(&list.values().slice(first, last - first))
}

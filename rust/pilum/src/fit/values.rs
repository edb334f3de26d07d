//! Converts values to another type, and refuses any that would change. A double may round to a narrower float.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeListArray, LargeListArray, MapArray, StructArray, UInt64Array, new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use pilum_core::types::{Lists, conform, field_at, item_type, plain_type, same_values, widens};
use pilum_core::value::{Key, for_each_key};
use pilum_core::{Error, Result};
use pilum_planner::sql::cast;

/// What a conversion may do besides keeping each value.
#[derive(Clone, Copy)]
pub(super) struct Leeway {
    /// Whether a float may round to a narrower one.
    pub rounds: bool,
    /// Whether a field that a struct lacks becomes null.
    pub fills_fields: bool,
}

/// `array` as values of the column `wanted`, in any layout. Whether it may have nulls is left to the writer.
pub(super) fn fit_values(array: &ArrayRef, wanted: &Field, leeway: Leeway) -> Result<ArrayRef> {
    let plain = conform(array, &plain_type(array.data_type()))?;
    fit(&plain, &plain_type(wanted.data_type()), leeway)
        .map_err(|cause| Error::invalid(format!("cannot write column {:?}: {cause}", wanted.name())))
}

fn nullable(name: &str, data_type: &DataType) -> FieldRef {
    Arc::new(Field::new(name, data_type.clone(), true))
}

/// Both types are plain.
fn fit(array: &ArrayRef, to: &DataType, leeway: Leeway) -> Result<ArrayRef> {
    match (array.data_type(), to) {
        (from, _) if same_values(&nullable("", from), &nullable("", to), &|_, _| true) => Ok(array.clone()),
        _ if array.logical_null_count() == array.len() => Ok(new_null_array(to, array.len())),
        (DataType::Struct(_), DataType::Struct(fields)) => fit_structs(array, fields, leeway),
        (DataType::Map(..), DataType::Map(entries, _)) => fit_maps(array.as_map(), entries, leeway),
        (from, _) if let (Some(_), Some(item)) = (item_type(from), item_type(to)) => fit_lists(array, item, to, leeway),
        (from, _) if is_same_family(from, to) => fit_scalars(array, to, leeway),
        (from, _) => {
            let row = array.logical_nulls().and_then(|nulls| nulls.valid_indices().next()).unwrap_or(0);
            Err(Error::invalid(format!("it is {from}, not {to}, as in {}; cast it first", shown(array, row))))
        }
    }
}

fn shown(array: &ArrayRef, row: usize) -> String {
    let formatter = ArrayFormatter::try_new(array, &FormatOptions::default());
    let text = formatter.and_then(|formatter| formatter.value(row).try_to_string());
    format!("{:.80}", text.unwrap_or_else(|_| "a value".into()))
}

fn fit_structs(array: &ArrayRef, wanted: &Fields, leeway: Leeway) -> Result<ArrayRef> {
    let given = array.as_struct().fields();
    if let Some(unknown) = given.iter().find(|field| wanted.find(field.name()).is_none()) {
        return Err(Error::invalid(format!("it has no field {:?}", unknown.name())));
    }
    let child = |field: &FieldRef| match given.find(field.name()) {
        Some((position, _)) => fit(&field_at(array, &[position])?, field.data_type(), leeway),
        None if leeway.fills_fields => Ok(new_null_array(field.data_type(), array.len())),
        None => Err(Error::invalid(format!("its field {:?} is missing", field.name()))),
    };
    let children = wanted.iter().map(child).collect::<Result<Vec<_>>>()?;
    let fields = wanted.iter().zip(&children).map(|(field, child)| nullable(field.name(), child.data_type())).collect();
    Ok(Arc::new(StructArray::try_new(fields, children, array.nulls().cloned())?))
}

fn fit_maps(maps: &MapArray, entries: &FieldRef, leeway: Leeway) -> Result<ArrayRef> {
    let DataType::Struct(wanted) = entries.data_type() else { return Err(Error::invalid("its map type is malformed")) };
    // A slice still holds the entries of the whole.
    let maps = take(maps, &UInt64Array::from_iter_values(0..maps.len() as u64), None)?;
    let maps = maps.as_map();
    let (keys, values) =
        (fit(maps.keys(), wanted[0].data_type(), leeway)?, fit(maps.values(), wanted[1].data_type(), leeway)?);

    let key = Arc::new(Field::new(wanted[0].name(), keys.data_type().clone(), false));
    let fields = Fields::from([key, nullable(wanted[1].name(), values.data_type())]);
    let pairs = StructArray::try_new(fields, vec![keys, values], None)?;
    let entries = Arc::new(Field::new(entries.name(), pairs.data_type().clone(), false));
    Ok(Arc::new(MapArray::try_new(entries, maps.offsets().clone(), pairs, maps.nulls().cloned(), false)?))
}

fn fit_lists(array: &ArrayRef, item: &DataType, to: &DataType, leeway: Leeway) -> Result<ArrayRef> {
    let (lists, rows) = (Lists::of(array)?, 0..array.len());
    // The items that a null list may have are no one's values, so they are left behind.
    let fit_items = |places: UInt64Array| fit(&take(&lists.items, &places, None)?, item, leeway);

    let &DataType::FixedSizeList(_, size) = to else {
        let items = fit_items(rows.clone().flat_map(|row| lists.span(row)).map(|place| place as u64).collect())?;
        let offsets = OffsetBuffer::from_lengths(rows.map(|row| lists.span(row).len()));
        let item = nullable("item", items.data_type());
        return Ok(Arc::new(LargeListArray::try_new(item, offsets, items, lists.nulls.clone())?));
    };

    if let Some(row) = rows.clone().find(|&row| array.is_valid(row) && lists.span(row).len() != size as usize) {
        let (value, len) = (shown(array, row), lists.span(row).len());
        return Err(Error::invalid(format!("{value} has {len} items, not {size}")));
    }
    let padded =
        |row| lists.span(row).map(|place| Some(place as u64)).chain(std::iter::repeat(None)).take(size as usize);
    let items = fit_items(rows.flat_map(padded).collect())?;
    let item = nullable("item", items.data_type());
    Ok(Arc::new(FixedSizeListArray::try_new(item, size, items, lists.nulls.clone())?))
}

/// Whether both are numbers, or both instants, and so on. A time with a zone and one without mean different things.
fn is_same_family(a: &DataType, b: &DataType) -> bool {
    use DataType::*;
    let families: [fn(&DataType) -> bool; 6] = [
        DataType::is_numeric,
        |each| matches!(each, Timestamp(_, Some(_))),
        |each| matches!(each, Timestamp(_, None) | Date32 | Date64),
        |each| matches!(each, Time32(_) | Time64(_)),
        |each| matches!(each, Duration(_)),
        |each| matches!(each, Binary | LargeBinary | BinaryView | FixedSizeBinary(_)),
    ];
    families.iter().any(|is_member| is_member(a) && is_member(b))
}

/// Arrow seldom says which value failed, so that is found by halving.
fn fit_scalars(array: &ArrayRef, to: &DataType, leeway: Leeway) -> Result<ArrayRef> {
    if let Some(converted) = unchanged(array, to, leeway) {
        return Ok(converted);
    }
    let mut suspects = array.clone();
    while suspects.len() > 1 {
        let half = suspects.len() / 2;
        let first = suspects.slice(0, half);
        suspects =
            if unchanged(&first, to, leeway).is_none() { first } else { suspects.slice(half, suspects.len() - half) };
    }
    Err(Error::invalid(format!("{} does not fit {to}", shown(&suspects, 0))))
}

/// `array` as `to`, if each value is then what it was.
fn unchanged(array: &ArrayRef, to: &DataType, leeway: Leeway) -> Option<ArrayRef> {
    let from = array.data_type();
    // Between floats and decimals, the value is the one that is printed: 0.1 is a tenth.
    let convert = |array: &ArrayRef, to: &DataType| {
        let from = array.data_type();
        if from.is_floating() && to.is_decimal() || from.is_decimal() && to.is_floating() {
            return cast(&cast(array, &DataType::Utf8View).ok()?, to).ok();
        }
        match (from, to) {
            (DataType::BinaryView, _) | (_, DataType::BinaryView) => {
                cast(&cast(array, &DataType::LargeBinary).ok()?, to).ok()
            }
            _ => cast(array, to).ok(),
        }
    };
    let converted = convert(array, to)?;
    let is_sure = leeway.rounds && from.is_floating() && to.is_floating()
        || from.is_integer() && to.is_integer()
        || widens(from, to);
    (is_sure || keys(&convert(&converted, from)?)? == keys(array)?).then_some(converted)
}

fn keys(array: &ArrayRef) -> Option<Vec<Option<Key>>> {
    let mut keys = Vec::with_capacity(array.len());
    for_each_key(array, |key| keys.push(key.map(Key::from))).ok()?;
    Some(keys)
}

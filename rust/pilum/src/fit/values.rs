//! Converts values of any depth to another type, and names the first that does not fit.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeListArray, LargeListArray, ListArray, MapArray, StructArray, UInt64Array,
    new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use pilum_core::types::{Lists, conform, field_at, item_type, plain_type, same_values};
use pilum_core::{Error, Result};

use super::Purpose;
use super::kinds::cast_kind;
use super::scalars::convert;

/// `array` as values of the type `wanted`, in any layout. Whether it may have nulls is left to the writer.
pub(crate) fn fit_values(array: &ArrayRef, wanted: &DataType, purpose: Purpose) -> Result<ArrayRef> {
    fit(&conform(array, &plain_type(array.data_type()))?, &plain_type(wanted), purpose)
}

fn nullable(name: &str, data_type: &DataType) -> FieldRef {
    Arc::new(Field::new(name, data_type.clone(), true))
}

/// Both types are plain.
fn fit(array: &ArrayRef, to: &DataType, purpose: Purpose) -> Result<ArrayRef> {
    match (array.data_type(), to) {
        (from, _) if same_values(&nullable("", from), &nullable("", to), &|_, _| true) => Ok(array.clone()),
        _ if array.logical_null_count() == array.len() => Ok(new_null_array(to, array.len())),
        (DataType::Struct(_), DataType::Struct(fields)) => fit_structs(array, fields, purpose),
        (DataType::Map(..), DataType::Map(entries, _)) => fit_maps(array.as_map(), entries, purpose),
        (from, _) if let (Some(_), Some(item)) = (item_type(from), item_type(to)) => {
            fit_lists(array, item, to, purpose)
        }
        (DataType::Map(..), _) if purpose == Purpose::Cast && item_type(to).is_some() => {
            fit(&entries_of(array.as_map())?, to, purpose)
        }
        (from, DataType::Map(entries, _)) if purpose == Purpose::Cast && item_type(from).is_some() => {
            fit(&as_maps(array, entries)?, to, purpose)
        }
        _ => fit_scalars(array, to, purpose),
    }
}

fn shown(array: &ArrayRef, row: usize) -> String {
    let formatter = ArrayFormatter::try_new(array, &FormatOptions::default());
    let text = formatter.and_then(|formatter| formatter.value(row).try_to_string());
    format!("{:.80}", text.unwrap_or_else(|_| "a value".into()))
}

fn fit_structs(array: &ArrayRef, wanted: &Fields, purpose: Purpose) -> Result<ArrayRef> {
    let given = array.as_struct().fields();
    if let Some(unknown) = given.iter().find(|field| wanted.find(field.name()).is_none()) {
        return Err(Error::invalid(format!("it has no field {:?}", unknown.name())));
    }
    if let Some((_, twice)) =
        given.iter().enumerate().find(|(at, field)| given.find(field.name()).is_some_and(|(first, _)| first < *at))
    {
        return Err(Error::invalid(format!("it has two fields named {:?}", twice.name())));
    }
    let child = |field: &FieldRef| match given.find(field.name()) {
        Some((position, _)) => fit(&field_at(array, &[position])?, field.data_type(), purpose),
        None if purpose.fills_fields() => Ok(new_null_array(field.data_type(), array.len())),
        None => Err(Error::invalid(format!("its field {:?} is missing", field.name()))),
    };
    let children = wanted.iter().map(child).collect::<Result<Vec<_>>>()?;
    let fields = wanted.iter().zip(&children).map(|(field, child)| nullable(field.name(), child.data_type())).collect();
    Ok(Arc::new(StructArray::try_new(fields, children, array.nulls().cloned())?))
}

fn fit_maps(maps: &MapArray, entries: &FieldRef, purpose: Purpose) -> Result<ArrayRef> {
    let DataType::Struct(wanted) = entries.data_type() else { return Err(Error::invalid("its map type is malformed")) };
    // A slice still holds the entries of the whole.
    let maps = take(maps, &UInt64Array::from_iter_values(0..maps.len() as u64), None)?;
    let maps = maps.as_map();
    let of_keys = if maps.keys().data_type().is_floating() && wanted[0].data_type().is_floating() {
        Purpose::Key
    } else {
        purpose
    };
    let keys = fit(maps.keys(), wanted[0].data_type(), of_keys)?;
    let values = fit(maps.values(), wanted[1].data_type(), purpose)?;

    let key = Arc::new(Field::new(wanted[0].name(), keys.data_type().clone(), false));
    let fields = Fields::from([key, nullable(wanted[1].name(), values.data_type())]);
    let pairs = StructArray::try_new(fields, vec![keys, values], None)?;
    let entries = Arc::new(Field::new(entries.name(), pairs.data_type().clone(), false));
    Ok(Arc::new(MapArray::try_new(entries, maps.offsets().clone(), pairs, maps.nulls().cloned(), false)?))
}

/// Each map as a list of its entries.
fn entries_of(maps: &MapArray) -> Result<ArrayRef> {
    let entries = Arc::new(maps.entries().clone());
    let item = nullable("item", entries.data_type());
    Ok(Arc::new(ListArray::try_new(item, maps.offsets().clone(), entries, maps.nulls().cloned())?))
}

/// Lists of pairs as maps. The key is the field that is named as in `entries`, or else the first.
fn as_maps(array: &ArrayRef, entries: &FieldRef) -> Result<ArrayRef> {
    let lists = Lists::of(array)?;
    let rows = 0..array.len();
    let places = UInt64Array::from_iter_values(rows.clone().flat_map(|row| lists.span(row)).map(|place| place as u64));
    let items = take(&lists.items, &places, None)?;
    let (Some(pairs), DataType::Struct(wanted)) = (items.as_struct_opt(), entries.data_type()) else {
        return Err(Error::invalid(format!("it is {}, which is no list of pairs", array.data_type())));
    };
    let key = pairs.fields().find(wanted[0].name()).map_or(0, |(position, _)| position);
    if pairs.num_columns() != 2 || pairs.null_count() > 0 || pairs.column(key).logical_null_count() > 0 {
        return Err(Error::invalid("each entry of a map must be a key that is not null, and a value"));
    }

    let (keys, values) = (pairs.column(key).clone(), pairs.column(1 - key).clone());
    let fields = [Arc::new(Field::new("key", keys.data_type().clone(), false)), nullable("value", values.data_type())];
    let pairs = StructArray::try_new(fields.into(), vec![keys, values], None)?;
    let entries = Arc::new(Field::new("entries", pairs.data_type().clone(), false));
    let offsets = OffsetBuffer::from_lengths(rows.map(|row| lists.span(row).len()));
    Ok(Arc::new(MapArray::try_new(entries, offsets, pairs, lists.nulls.clone(), false)?))
}

fn fit_lists(array: &ArrayRef, item: &DataType, to: &DataType, purpose: Purpose) -> Result<ArrayRef> {
    let lists = Lists::of(array)?;
    let rows = 0..array.len();
    // Arrow lets a null list have items. They belong to no row, so they are not converted.
    let fit_items = |places: UInt64Array| fit(&take(&lists.items, &places, None)?, item, purpose);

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

/// Arrow seldom says which value failed, so that is found by halving.
fn fit_scalars(array: &ArrayRef, to: &DataType, purpose: Purpose) -> Result<ArrayRef> {
    let from = array.data_type();
    let attempt = |array: &ArrayRef| match purpose {
        _ if purpose.converts(from, to) => Some(convert(array, to, purpose)),
        Purpose::Cast => cast_kind(array, to),
        _ => None,
    };
    let mut misfit = match attempt(array) {
        Some(Ok(converted)) => return Ok(converted),
        Some(Err(misfit)) => misfit,
        None => {
            let row = array.logical_nulls().and_then(|nulls| nulls.valid_indices().next()).unwrap_or(0);
            let remedy = purpose.remedy();
            return Err(Error::invalid(format!("it is {from}, not {to}, as in {}{remedy}", shown(array, row))));
        }
    };

    let mut suspects = array.clone();
    while suspects.len() > 1 {
        let half = suspects.len() / 2;
        let (first, second) = (suspects.slice(0, half), suspects.slice(half, suspects.len() - half));
        suspects = if matches!(attempt(&first), Some(Ok(_))) { second } else { first };
    }
    if let Some(Err(own)) = attempt(&suspects) {
        misfit = own;
    }
    let reason = misfit.0.map(|reason| format!(": {reason}")).unwrap_or_default();
    Err(Error::invalid(format!("{} does not fit {to}{reason}", shown(&suspects, 0))))
}

//! The forms that one logical Arrow type takes, and the conversions between them.

mod dictionary;
mod lists;
mod names;

use std::cell::RefCell;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeListArray, GenericListArray, MapArray, OffsetSizeTrait, StructArray, make_array,
    new_empty_array, new_null_array,
};
use arrow::buffer::NullBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, TimeUnit};
use arrow::error::ArrowError;

pub use self::dictionary::Categories;
pub use self::lists::{Lists, item_type};
pub use self::names::{inner_fields, with_inner_fields, with_names_of};

/// `data_type` with `change` applied to it and to every type inside it, innermost first.
pub fn map_type(data_type: &DataType, change: &impl Fn(DataType) -> DataType) -> DataType {
    let field = |field: &FieldRef| Arc::new(with_type(field, map_type(field.data_type(), change)));
    change(match data_type {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(field).collect()),
        DataType::List(item) => DataType::List(field(item)),
        DataType::LargeList(item) => DataType::LargeList(field(item)),
        DataType::ListView(item) => DataType::ListView(field(item)),
        DataType::LargeListView(item) => DataType::LargeListView(field(item)),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(field(item), *size),
        DataType::Map(entries, sorted) => DataType::Map(field(entries), *sorted),
        DataType::Dictionary(key, value) => DataType::Dictionary(key.clone(), Box::new(map_type(value, change))),
        DataType::RunEndEncoded(ends, values) => DataType::RunEndEncoded(ends.clone(), field(values)),
        other => other.clone(),
    })
}

/// A type that is `wanted`, among `data_type` and the types inside it.
pub fn find_type(data_type: &DataType, wanted: impl Fn(&DataType) -> bool) -> Option<DataType> {
    let found = RefCell::new(None);
    map_type(data_type, &|inner| {
        if wanted(&inner) {
            found.replace(Some(inner.clone()));
        }
        inner
    });
    found.into_inner()
}

/// `field` with another type.
pub fn with_type(field: &Field, data_type: DataType) -> Field {
    field.clone().with_data_type(data_type)
}

/// The type that the engine works in: dictionaries, run ends and list views are unpacked.
pub fn plain_type(data_type: &DataType) -> DataType {
    map_type(data_type, &|inner| match inner {
        DataType::Dictionary(_, value) => *value,
        DataType::RunEndEncoded(_, values) => values.data_type().clone(),
        DataType::ListView(item) => DataType::List(item),
        DataType::LargeListView(item) => DataType::LargeList(item),
        other => other,
    })
}

/// A plain type with large text and binary for their views. Rows picked from a view keep all of its buffers alive.
pub fn without_views(data_type: &DataType) -> DataType {
    map_type(data_type, &|inner| match inner {
        DataType::Utf8View => DataType::LargeUtf8,
        DataType::BinaryView => DataType::LargeBinary,
        other => other,
    })
}

/// `field` with its [`plain_type`].
pub fn plain_field(field: &Field) -> Field {
    with_type(field, plain_type(field.data_type()))
}

/// Whether every value of `given` is a value of `wanted`, as they differ only in how Arrow lays them out.
///
/// Struct fields match by name. Nullability is left to `fits_nulls`, which gets the given and the wanted field.
pub fn same_values(given: &Field, wanted: &Field, fits_nulls: &impl Fn(&Field, &Field) -> bool) -> bool {
    use DataType::*;
    let same = |a: &FieldRef, b: &FieldRef| same_values(a, b, fits_nulls);
    fits_nulls(given, wanted)
        && match (&plain_type(given.data_type()), &plain_type(wanted.data_type())) {
            (Null, _) => true,
            (Utf8 | LargeUtf8 | Utf8View, Utf8 | LargeUtf8 | Utf8View) => true,
            (Binary | LargeBinary | BinaryView, Binary | LargeBinary | BinaryView) => true,
            (List(a) | LargeList(a) | FixedSizeList(a, _), List(b) | LargeList(b)) => same(a, b),
            (FixedSizeList(a, m), FixedSizeList(b, n)) => m == n && same(a, b),
            (Map(a, _), Map(b, _)) => match (a.data_type(), b.data_type()) {
                (Struct(a), Struct(b)) => a.iter().zip(b).all(|(a, b)| same(a, b)),
                _ => false,
            },
            (Struct(a), Struct(b)) => {
                a.len() == b.len() && b.iter().all(|b| a.find(b.name()).is_some_and(|(_, a)| same(a, b)))
            }
            (Timestamp(a, Some(_)), Timestamp(b, Some(_))) => a == b,
            (a, b) => a == b,
        }
}

/// Whether every value of the plain type `from` is exactly a value of the plain type `to`.
pub fn widens(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    // Digits before and after the point.
    let digits = |data_type: &DataType| match data_type {
        Decimal32(all, scale) | Decimal64(all, scale) | Decimal128(all, scale) | Decimal256(all, scale) => {
            Some((i16::from(*all) - i16::from(*scale), *scale))
        }
        Int8 | UInt8 => Some((3, 0)),
        Int16 | UInt16 => Some((5, 0)),
        Int32 | UInt32 => Some((10, 0)),
        Int64 => Some((19, 0)),
        UInt64 => Some((20, 0)),
        _ => None,
    };
    let wider = from.primitive_width() < to.primitive_width();
    match (from, to) {
        _ if from == to => true,
        (Null, _) | (Date32, Date64) => !to.is_nested() || item_type(to).is_some(),
        (List(a) | LargeList(a) | FixedSizeList(a, _), List(b) | LargeList(b)) => item_widens(a, b),
        (FixedSizeList(a, m), FixedSizeList(b, n)) => m == n && item_widens(a, b),
        _ if from.is_integer() && to.is_integer() => wider && (to.is_signed_integer() || from.is_unsigned_integer()),
        _ if to.is_floating() => wider && (from.is_floating() || from.is_integer()),
        _ if to.is_decimal() => digits(from).zip(digits(to)).is_some_and(|(a, b)| a.0 <= b.0 && a.1 <= b.1),
        // The small forms are left out as targets, since 32-bit offsets hold less.
        _ => {
            from.is_string() && matches!(to, LargeUtf8 | Utf8View)
                || from.is_binary() && matches!(to, LargeBinary | BinaryView)
        }
    }
}

fn item_widens(from: &Field, to: &Field) -> bool {
    fits_nulls(from, to) && widens(from.data_type(), to.data_type())
}

/// `array` as exactly `wanted`, names and metadata of inner fields included. A value that does not fit is an error.
///
/// The fields of structs match by name, and one that is missing is null.
pub fn conform(array: &ArrayRef, wanted: &DataType) -> Result<ArrayRef, ArrowError> {
    use DataType::*;
    Ok(match (array.data_type(), wanted) {
        (given, _) if given == wanted => array.clone(),
        (Null, _) => new_null_array(wanted, array.len()),
        (Struct(given), Struct(fields)) => {
            let places = fields.iter().map(|field| given.find(field.name()).map(|(at, _)| at));
            Arc::new(conform_struct(array.as_struct(), fields, places)?)
        }
        (List(_), List(item)) => conform_list(array.as_list::<i32>(), item)?,
        (List(given), LargeList(_)) => conform(&cast(array, &LargeList(given.clone()))?, wanted)?,
        (LargeList(_), LargeList(item)) => conform_list(array.as_list::<i64>(), item)?,
        (FixedSizeList(_, given), FixedSizeList(item, size)) if given == size => {
            let values = conform(array.as_fixed_size_list().values(), item.data_type())?;
            Arc::new(FixedSizeListArray::try_new(item.clone(), *size, values, array.nulls().cloned())?)
        }
        (Map(..), Map(entries, sorted)) => {
            let (map, Struct(fields)) = (array.as_map(), entries.data_type()) else { return cast(array, wanted) };
            let pairs = conform_struct(map.entries(), fields, [Some(0), Some(1)].into_iter())?;
            Arc::new(MapArray::try_new(entries.clone(), map.offsets().clone(), pairs, map.nulls().cloned(), *sorted)?)
        }
        (given, Dictionary(_, values)) if given != values.as_ref() => conform(&conform(array, values)?, wanted)?,
        (_, Dictionary(key, values)) => Categories::new(new_empty_array(values)).pack(array, key)?,
        _ => cast(array, wanted)?,
    })
}

fn cast(array: &dyn Array, wanted: &DataType) -> Result<ArrayRef, ArrowError> {
    cast_with_options(array, wanted, &CastOptions { safe: false, ..Default::default() })
}

fn conform_struct(
    array: &StructArray,
    fields: &Fields,
    places: impl Iterator<Item = Option<usize>>,
) -> Result<StructArray, ArrowError> {
    let children = places.zip(fields).map(|(at, field)| match at.and_then(|at| array.columns().get(at)) {
        Some(child) => conform(child, field.data_type()),
        None if field.is_nullable() => Ok(new_null_array(field.data_type(), array.len())),
        None => Err(ArrowError::SchemaError(format!("the struct has no field {:?}", field.name()))),
    });
    StructArray::try_new(fields.clone(), children.collect::<Result<_, _>>()?, array.nulls().cloned())
}

fn conform_list<O: OffsetSizeTrait>(list: &GenericListArray<O>, item: &FieldRef) -> Result<ArrayRef, ArrowError> {
    // A slice of a list still holds all the items of the whole; convert only its own.
    let (first, last) = (list.offsets()[0], list.offsets()[list.len()]);
    let values = conform(&list.values().slice(first.as_usize(), (last - first).as_usize()), item.data_type())?;
    let offsets = arrow::buffer::OffsetBuffer::new(list.offsets().iter().map(|&offset| offset - first).collect());
    Ok(Arc::new(GenericListArray::try_new(item.clone(), offsets, values, list.nulls().cloned())?))
}

/// How many of `unit` make a second.
pub fn ticks_per_second(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    }
}

/// The field of nested structs at these positions, null wherever a struct above it is.
pub fn field_at(array: &ArrayRef, path: &[usize]) -> Result<ArrayRef, ArrowError> {
    path.iter().try_fold(array.clone(), |parent, &position| {
        let child = parent.as_struct().column(position);
        if parent.null_count() == 0 || child.data_type().is_null() {
            return Ok(child.clone());
        }
        Ok(make_array(child.to_data().into_builder().nulls(NullBuffer::union(parent.nulls(), child.nulls())).build()?))
    })
}

/// Whether a field that is `wanted` can hold the nulls that a `given` one may have.
pub fn fits_nulls(given: &Field, wanted: &Field) -> bool {
    wanted.is_nullable() || !given.is_nullable()
}

/// The digits after the point of a decimal or an integer.
pub fn scale(data_type: &DataType) -> Option<i8> {
    use DataType::*;
    match data_type {
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale) => Some(*scale),
        _ => data_type.is_integer().then_some(0),
    }
}

//! Hive partitions: folders named `column=value`, which become columns with one value in each file.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::{DataType, Field, TimeUnit};
use arrow::util::display::array_value_to_string;
use percent_encoding::percent_decode_str;
use pilum_core::types::conform;
use pilum_core::{Error, Result};

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// A column's name, and its value unless that is null.
pub(super) type Partition = (String, Option<String>);

fn parse(folder: &str) -> Option<Partition> {
    let (name, value) = folder.split_once('=').filter(|(name, _)| !name.is_empty())?;
    let decode = |text| percent_decode_str(text).decode_utf8().map_or(String::from(text), String::from);
    Some((decode(name), (value != NULL).then(|| decode(value))))
}

/// The partitions of `file`: its folders below `base`, and `base` and those right above it for as long as they are such.
pub(super) fn of(file: &str, base: &str) -> Vec<Partition> {
    let folder = file.rsplit_once('/').map_or("", |(folder, _)| folder);
    let (above, below) = folder.split_at(base.len().min(folder.len()));
    let mut partitions = Vec::from_iter(above.rsplit('/').map_while(parse));
    partitions.reverse();
    partitions.extend(below.split('/').filter_map(parse));
    partitions
}

/// `value` as an array of one.
pub(super) fn constant(name: &str, value: Option<&str>, data_type: &DataType) -> Result<ArrayRef> {
    let text: ArrayRef = Arc::new(StringArray::from(vec![value]));
    // Arrow's cast would cut a time down to its date.
    let exact = |array| conform(array, &DataType::Timestamp(TimeUnit::Nanosecond, None)).ok();
    let typed = conform(&text, data_type).ok();
    let is_cut = data_type.is_temporal()
        && typed.as_ref().and_then(exact).zip(exact(&text)).is_some_and(|(kept, given)| kept != given);
    typed.clone().filter(|_| !is_cut).ok_or_else(|| {
        Error::invalid(format!("its folder has {name}={}, but that column is {data_type}", value.unwrap_or(NULL)))
    })
}

/// The column for these `values`. It is text unless another type would spell each of them just so, which `007` it would not.
pub(super) fn column<'a>(name: &str, values: impl Iterator<Item = &'a str> + Clone) -> Field {
    use DataType::*;
    let spells = |data_type: &DataType| {
        values.clone().all(|value| {
            let spelled =
                constant(name, Some(value), data_type).ok().and_then(|array| array_value_to_string(&array, 0).ok());
            spelled.is_some_and(|spelled| match data_type {
                Float64 => spelled == value || spelled.strip_suffix(".0") == Some(value),
                Timestamp(..) => without_idle_zeros(&spelled) == without_idle_zeros(&value.replacen(' ', "T", 1)),
                _ => spelled == value,
            })
        })
    };
    let types = [Int64, Float64, Boolean, Date32, Timestamp(TimeUnit::Microsecond, None)];
    Field::new(
        name,
        types.into_iter().find(|data_type| values.clone().next().is_some() && spells(data_type)).unwrap_or(Utf8),
        true,
    )
}

/// Writers pad a time's fraction to different lengths.
fn without_idle_zeros(time: &str) -> &str {
    if time.contains('.') { time.trim_end_matches('0').trim_end_matches('.') } else { time }
}

//! Hive partitions: folders named `column=value`, which become columns with one value in each file.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use arrow::compute::kernels::cast_utils::string_to_datetime;
use arrow::datatypes::{DataType, Field, TimeUnit};
use arrow::util::display::array_value_to_string;
use chrono::Utc;
use percent_encoding::percent_decode_str;
use pilum_core::types::conform;
use pilum_core::{Error, Result};

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
/// How older DuckDB spells a null. In a column of text, it is text.
const NULL_UNLESS_TEXT: &str = "NULL";

/// A column's name, and its value unless that is null.
pub(super) type Partition = (String, Option<String>);

fn parse(folder: &str) -> Option<Partition> {
    let (name, value) = folder.split_once('=').filter(|(name, _)| !name.is_empty())?;
    let decode = |text| percent_decode_str(text).decode_utf8().map_or(String::from(text), String::from);
    Some((decode(name), (value != NULL).then(|| decode(value))))
}

/// The partitions of `file`, outermost first. They are all its `column=value` folders below `base`, and the unbroken
/// run of such folders that ends at `base`.
pub(super) fn of(file: &str, base: &str) -> Vec<Partition> {
    let folder = file.rsplit_once('/').map_or("", |(folder, _)| folder);
    let (above, below) = folder.split_at(base.len().min(folder.len()));
    let mut partitions = Vec::from_iter(above.rsplit('/').map_while(parse));
    partitions.reverse();
    partitions.extend(below.split('/').filter_map(parse));
    partitions
}

/// Every partition that the folders of `file` name, wherever a source starts.
pub(super) fn all_of(file: &str) -> Vec<Partition> {
    of(file, "")
}

/// `value` as an array of one.
pub(super) fn constant(name: &str, value: Option<&str>, data_type: &DataType) -> Result<ArrayRef> {
    let value = value.filter(|value| *value != NULL_UNLESS_TEXT || data_type.is_string() || data_type.is_binary());
    let text: ArrayRef = Arc::new(StringArray::from(vec![value]));
    let typed = conform(&text, data_type).ok();
    typed.filter(|typed| value.is_none_or(|value| !is_cut(value, typed))).ok_or_else(|| {
        Error::invalid(format!("its folder has {name}={}, but that column is {data_type}", value.unwrap_or(NULL)))
    })
}

/// Whether `typed` has lost part of `value`. Arrow's cast truncates a time to its date, or to the type's unit.
fn is_cut(value: &str, typed: &ArrayRef) -> bool {
    let Some(kept) = array_value_to_string(typed, 0).ok().filter(|_| typed.data_type().is_temporal()) else {
        return false;
    };
    let instants = string_to_datetime(&Utc, value).ok().zip(string_to_datetime(&Utc, &kept).ok());
    instants.is_some_and(|(given, kept)| match typed.data_type() {
        // The value may be a wall-clock time in the column's zone.
        DataType::Timestamp(_, Some(_)) => given.timestamp_subsec_nanos() != kept.timestamp_subsec_nanos(),
        _ => given != kept,
    })
}

/// The column for these `values`. It is text unless another type would print each of them as it is written, so `007`
/// stays text.
pub(super) fn column<'a>(name: &str, values: impl Iterator<Item = &'a str> + Clone) -> Field {
    use DataType::*;
    let values = values.filter(|value| *value != NULL_UNLESS_TEXT);
    let times = [None, Some("UTC".into())]
        .into_iter()
        .flat_map(|zone| [TimeUnit::Microsecond, TimeUnit::Nanosecond].map(|unit| Timestamp(unit, zone.clone())));
    let mut types = [Int64, Float64, Boolean, Date32].into_iter().chain(times);
    let fits =
        |data_type: &DataType| values.clone().next().is_some() && values.clone().all(|value| spells(data_type, value));
    Field::new(name, types.find(fits).unwrap_or(Utf8), true)
}

/// Whether `value` is how a writer would spell a value of `data_type`.
fn spells(data_type: &DataType, value: &str) -> bool {
    let Ok(typed) = constant("", Some(value), data_type) else { return false };
    let Ok(spelled) = array_value_to_string(&typed, 0) else { return false };
    match data_type {
        DataType::Float64 => spelled == value || spelled.strip_suffix(".0") == Some(value),
        DataType::Timestamp(_, None) => {
            without_idle_zeros(&spelled) == without_idle_zeros(&value.replacen(' ', "T", 1))
        }
        DataType::Timestamp(unit, Some(_)) => {
            without_offset(value).is_some_and(|wall_clock| spells(&DataType::Timestamp(*unit, None), wall_clock))
        }
        _ => spelled == value,
    }
}

/// What comes before the `Z`, `+01`, `+0100` or `-01:00` that ends a time, if one does.
fn without_offset(time: &str) -> Option<&str> {
    let after_date = "2024-12-31".len();
    let offset = time.rfind(['Z', '+', '-']).filter(|&start| start > after_date)?;
    let is_numeric = time[offset + 1..].bytes().all(|byte| byte.is_ascii_digit() || byte == b':');
    is_numeric.then(|| &time[..offset])
}

/// Writers pad a time's fraction to different lengths.
fn without_idle_zeros(time: &str) -> &str {
    if time.contains('.') { time.trim_end_matches('0').trim_end_matches('.') } else { time }
}

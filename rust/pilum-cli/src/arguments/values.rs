//! The kinds of value that options take.

use std::time::SystemTime;

use arrow::compute::kernels::cast_utils::string_to_datetime;
use arrow::datatypes::{DataType, TimeUnit};
use pilum::ColumnOrdering;
pub(super) use pilum_core::units::{bytes, duration};

pub(super) fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.into(), value.into()))
        .ok_or("it needs a = between a name and a value")
}

/// A column's name, and then perhaps `asc` or `desc`, and `nulls first` or `nulls last`, as in SQL.
pub(super) fn ordering(text: &str) -> Result<ColumnOrdering, &'static str> {
    fn without<'a>(text: &'a str, word: &str) -> Option<&'a str> {
        let (rest, last) = text.trim_end().rsplit_once(' ')?;
        last.eq_ignore_ascii_case(word).then_some(rest.trim())
    }
    let nulls = |place| without(without(text, place)?, "nulls");
    let (rest, nulls_first) = match nulls("first") {
        Some(rest) => (rest, true),
        None => (nulls("last").unwrap_or(text.trim()), false),
    };

    let ordering = match without(rest, "desc") {
        Some(name) => ColumnOrdering::descending(name),
        None => ColumnOrdering::ascending(without(rest, "asc").unwrap_or(rest)),
    };
    if rest.is_empty() { Err("give a column's name") } else { Ok(ordering.nulls_first(nulls_first)) }
}

pub(super) fn transaction(text: &str) -> Result<(String, u64), &'static str> {
    let parsed = text.rsplit_once('=').and_then(|(name, number)| Some((name.into(), number.trim().parse().ok()?)));
    parsed.ok_or("give an application's name and a whole number, such as loader=41")
}

pub(super) fn time(text: &str) -> Result<SystemTime, &'static str> {
    string_to_datetime(&chrono::Local, text)
        .map(Into::into)
        .map_err(|_| "give a time such as '2024-12-31 23:59:00', with an offset unless it is local")
}

pub(super) fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        [byte] => Ok(*byte),
        _ => Err("give one ASCII character, or tab"),
    }
}

pub(super) fn typed(text: &str) -> Result<(String, DataType), String> {
    let (name, spelled) = text.rsplit_once('=').ok_or("it needs a = between a column and a type")?;
    Ok((name.into(), data_type(spelled)?))
}

pub(super) fn table_format(text: &str) -> Result<pilum::TableFormat, &'static str> {
    pilum::TableFormat::named(&text.to_lowercase()).ok_or("give delta or iceberg")
}

/// A type by its everyday name, or as Arrow spells it.
fn data_type(text: &str) -> Result<DataType, String> {
    use DataType::*;
    let lower = text.to_lowercase().replace(' ', "");
    let numbers = [Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Float32, Float64];
    Ok(match &lower[..] {
        "text" | "string" => Utf8,
        "int" | "integer" => Int64,
        "float" | "double" => Float64,
        "bool" | "boolean" => Boolean,
        "date" => Date32,
        "time" => Time64(TimeUnit::Microsecond),
        "timestamp" => Timestamp(TimeUnit::Microsecond, None),
        "timestamptz" => Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        _ if let Some(number) = numbers.into_iter().find(|number| number.to_string().to_lowercase() == lower) => number,
        _ => lower.strip_prefix("decimal(").map_or(text.into(), |rest| format!("Decimal128({rest}")).parse().map_err(|_| {
            format!("no type {text:?}; some are text, int32, int64, float64, decimal(18,2), boolean, date, timestamp and timestamptz")
        })?,
    })
}

//! A file's statistics and partition values, as the text that Delta's log holds.

use std::collections::BTreeMap;

use arrow::datatypes::{Decimal128Type, DecimalType};
use chrono::{DateTime, Datelike, Utc};
use pilum_core::value::Trust;
use pilum_table::{FieldId, Fragment};
use serde_json::Value as Json;

use crate::publish::columns::{Column, Kind};
use crate::publish::values::{Partition, Statistics, Value};

/// Some readers take a number in JSON for a double, which holds this many digits.
const DECIMAL_DIGITS: u32 = 15;
const SECONDS_IN_DAY: i64 = 86_400;

/// The `stats` of `fragment` for `columns`, which have these physical `names`.
pub(super) fn text(fragment: &Fragment, columns: &[&Column], names: &BTreeMap<FieldId, String>) -> String {
    let [min, max, nulls] = objects(fragment, columns, names);
    let is_tight = fragment.deletions.is_empty() && fragment.files.iter().all(|file| file.trust == Trust::Exact);
    let rows = fragment.rows;
    format!(
        r#"{{"numRecords":{rows},"minValues":{min},"maxValues":{max},"nullCount":{nulls},"tightBounds":{is_tight}}}"#
    )
}

/// The least values, the greatest, and the counts of nulls. They are joined as text, which keeps a decimal's digits.
fn objects(fragment: &Fragment, columns: &[&Column], names: &BTreeMap<FieldId, String>) -> [String; 3] {
    let mut members = [const { Vec::new() }; 3];
    for column in columns {
        let Some(name) = column.field.and_then(|field| names.get(&field)) else { continue };
        let values = if column.kind == Kind::Struct {
            objects(fragment, &Vec::from_iter(&column.inner), names).map(|object| (object != "{}").then_some(object))
        } else {
            let Statistics { bounds, nulls, .. } = Statistics::of(fragment, column);
            let stated = |(min, max)| bound(min, column.kind, false).zip(bound(max, column.kind, true));
            // `deltalake` takes bounds that come with no count of nulls to mean that there are none.
            let (min, max) = bounds.filter(|_| nulls.is_some()).and_then(stated).unzip();
            [min, max, nulls.map(|nulls| nulls.to_string())]
        };
        for (members, value) in members.iter_mut().zip(values) {
            members.extend(value.map(|value| format!("{}:{value}", Json::from(&name[..]))));
        }
    }
    members.map(|members| format!("{{{}}}", members.join(",")))
}

/// A bound as JSON, if every reader will take it for what it is.
fn bound(value: Value, kind: Kind, is_upper: bool) -> Option<String> {
    match (value, kind) {
        (Value::Integer(days), Kind::Date) => Some(format!("\"{}\"", date(days)?)),
        (Value::Integer(microseconds), Kind::Timestamp { is_zoned }) => {
            // Bounds have only milliseconds. Not every reader makes up for that, so an upper one is rounded up.
            let milliseconds = microseconds.checked_add(if is_upper { 999 } else { 0 })?.div_euclid(1000);
            let time = with_four_digits(DateTime::from_timestamp_millis(milliseconds)?)?;
            Some(format!("\"{}{}\"", time.format("%Y-%m-%dT%H:%M:%S%.3f"), if is_zoned { "Z" } else { "" }))
        }
        (Value::Integer(number), _) => Some(number.to_string()),
        (Value::Float(number), _) => number.is_finite().then(|| Json::from(number).to_string()),
        (Value::Decimal(unscaled), Kind::Decimal(digits, scale)) => {
            let fits_double = unscaled.unsigned_abs() < 10u128.pow(DECIMAL_DIGITS);
            fits_double.then(|| Decimal128Type::format_decimal(unscaled, digits, scale))
        }
        (Value::Text(text), _) => Some(Json::from(text).to_string()),
        _ => None,
    }
}

fn date(days: i64) -> Option<String> {
    let time = with_four_digits(DateTime::from_timestamp(days.checked_mul(SECONDS_IN_DAY)?, 0)?)?;
    Some(time.date_naive().to_string())
}

fn with_four_digits(time: DateTime<Utc>) -> Option<DateTime<Utc>> {
    (1..=9999).contains(&time.year()).then_some(time)
}

/// Whether a partition can have any value that `fragment` has of `column`. Delta reads an empty text as null.
pub(super) fn can_all_be_partitions(fragment: &Fragment, column: &Column) -> bool {
    match (column.kind, Statistics::of(fragment, column)) {
        (Kind::Text, Statistics { bounds: Some((Value::Text(min), _)), .. }) => !min.is_empty(),
        (Kind::Date, Statistics { bounds: Some((Value::Integer(min), Value::Integer(max))), .. }) => {
            date(min).and(date(max)).is_some()
        }
        (Kind::Text | Kind::Date, Statistics { nulls, .. }) => nulls == Some(fragment.rows),
        _ => true,
    }
}

/// The value that `column` has in all of `fragment`, if it has one that a partition can. Null is `Some(None)`.
pub(super) fn partition_text(fragment: &Fragment, column: &Column) -> Option<Option<String>> {
    let text = match Partition::of(fragment, column) {
        Partition::Null => return Some(None),
        Partition::Value(Value::Boolean(value)) => value.to_string(),
        Partition::Value(Value::Integer(days)) if column.kind == Kind::Date => date(days)?,
        Partition::Value(Value::Integer(number)) => number.to_string(),
        Partition::Value(Value::Text(text)) if !text.is_empty() => text,
        _ => return None,
    };
    Some(Some(text))
}

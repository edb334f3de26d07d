//! Casts that change the kind of a value, such as from text to a number, and still lose nothing.

use arrow::array::{Array, ArrayRef, AsArray, make_array};
use arrow::compute::can_cast_types;
use arrow::datatypes::{DataType, TimeUnit};
use pilum_core::types::{scale, ticks_per_second};
use pilum_planner::sql::cast;

use super::Purpose;
use super::scalars::{Converted, Misfit, convert, differing, rounded};

/// `array` as `to`, which is of another kind. `None` if there is no such cast.
pub(super) fn cast_kind(array: &ArrayRef, to: &DataType) -> Option<Converted> {
    use DataType::*;
    let from = array.data_type();
    let exact = |array: ArrayRef| convert(&array, to, Purpose::Cast);
    let through = |between: DataType| exact(cast(array, &between)?);

    Some(match (from, to) {
        _ if from.is_nested() || to.is_nested() => return None,
        _ if from.is_string() && to.is_binary() => through(LargeBinary),
        _ if from.is_binary() && to.is_string() => as_text(array),
        _ if from.is_string() && can_cast_types(from, to) => parsed(array, to),
        _ if to.is_string() => cast(array, to).map_err(Misfit::from),

        (Boolean, _) if to.is_numeric() => through(Int8),
        (_, Boolean) if from.is_numeric() => as_flags(array),
        _ if from.is_numeric() && to.is_temporal() => from_ticks(array, to),
        _ if from.is_temporal() && to.is_integer() => relabelled(array, ticks_type(from)).and_then(exact),

        (Timestamp(unit, Some(_)), Timestamp(_, None)) => relabelled(array, Timestamp(*unit, None)).and_then(exact),
        (Timestamp(_, Some(_)), Date32 | Date64) => exact(array.clone()),
        (Timestamp(_, None) | Date32 | Date64, Timestamp(unit, Some(_))) => {
            convert(array, &Timestamp(*unit, None), Purpose::Cast).and_then(|wall_clock| rounded(&wall_clock, to))
        }
        (Timestamp(..), Time32(_) | Time64(_)) => Err(Misfit(Some("its date would be lost"))),
        _ => return None,
    })
}

fn as_text(bytes: &ArrayRef) -> Converted {
    cast(&cast(bytes, &DataType::LargeBinary)?, &DataType::LargeUtf8).map_err(|_| Misfit(Some("it is not UTF-8")))
}

fn as_flags(numbers: &ArrayRef) -> Converted {
    let misfit = || Misfit(Some("it is neither 0 nor 1"));
    let small = convert(numbers, &DataType::Int8, Purpose::Cast).map_err(|_| misfit())?;
    let flags = cast(&small, &DataType::Boolean)?;
    if differing(&small, &cast(&flags, &DataType::Int8)?)?.is_empty() { Ok(flags) } else { Err(misfit()) }
}

/// The integer in which a type of time counts its unit.
fn ticks_type(time: &DataType) -> DataType {
    if time.primitive_width() == Some(4) { DataType::Int32 } else { DataType::Int64 }
}

/// The same bytes as another type. A cast would take the numbers for wall-clock times.
fn relabelled(array: &ArrayRef, to: DataType) -> Converted {
    array.to_data().into_builder().data_type(to).build().map(make_array).map_err(|_| Misfit(None))
}

/// Whole numbers as counts of the unit of `to`.
fn from_ticks(numbers: &ArrayRef, to: &DataType) -> Converted {
    let ticks = convert(numbers, &ticks_type(to), Purpose::Cast)?;
    match to {
        DataType::Time32(_) | DataType::Time64(_) => Ok(cast(&ticks, to)?),
        DataType::Date64 => {
            let instants = relabelled(&ticks, DataType::Timestamp(TimeUnit::Millisecond, None))?;
            convert(&convert(&instants, &DataType::Date32, Purpose::Cast)?, to, Purpose::Cast)
        }
        _ => relabelled(&ticks, to.clone()),
    }
}

fn parsed(texts: &ArrayRef, to: &DataType) -> Converted {
    use DataType::*;
    let texts = cast(texts, &Utf8View)?;
    let each = || texts.as_string_view().iter().flatten().map(str::trim);
    let digits_kept = match to {
        Date32 | Date64 => return parsed_dates(&texts, to),
        // Arrow would take a number for a count of the unit, and a leap second for the end of the day.
        Time32(_) | Time64(_) if each().any(|text| !text.contains(':') || text.contains(":60")) => {
            return Err(Misfit(None));
        }
        Timestamp(unit, _) | Time32(unit) | Time64(unit) => Some(ticks_per_second(*unit).ilog10().into()),
        _ => scale(to).filter(|_| to.is_decimal()).map(i64::from),
    };

    let converted = rounded(&texts, to)?;
    if digits_kept.is_some_and(|kept| each().any(|text| fraction_digits(text) > kept)) {
        return Err(Misfit(Some("it would be rounded")));
    }
    Ok(converted)
}

/// `texts` are views.
fn parsed_dates(texts: &ArrayRef, to: &DataType) -> Converted {
    let dates = convert(&parsed(texts, &DataType::Timestamp(TimeUnit::Microsecond, None))?, to, Purpose::Cast)?;
    let days = cast(&cast(&dates, &DataType::Date32)?, &DataType::Utf8View)?;
    let mut pairs = texts.as_string_view().iter().flatten().zip(days.as_string_view().iter().flatten());
    if pairs.all(|(text, day)| text.trim().starts_with(day)) {
        Ok(dates)
    } else {
        Err(Misfit(Some("in UTC it is another day")))
    }
}

/// How many digits after the point a number or a time needs.
fn fraction_digits(text: &str) -> i64 {
    let (number, exponent) = text.trim().split_once(['e', 'E']).unwrap_or((text.trim(), "0"));
    let Ok(exponent) = exponent.parse::<i32>() else { return fraction_digits(number) };
    let (whole, rest) = number.split_once('.').unwrap_or((number, ""));
    let fraction = rest.split(|letter: char| !letter.is_ascii_digit()).next().unwrap_or_default();

    let significant = match (whole.trim_end_matches('0'), fraction.trim_end_matches('0')) {
        ("" | "-" | "+", "") => return i64::MIN,
        (rounder, "") => rounder.len() as i64 - whole.len() as i64,
        (_, fraction) => fraction.len() as i64,
    };
    significant - i64::from(exponent)
}

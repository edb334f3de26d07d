//! Converts scalars to another type of the same kind, and checks that no value has changed.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, LargeStringArray};
use arrow::compute::filter;
use arrow::datatypes::{DataType, Float64Type};
use pilum_core::types::widens;
use pilum_core::value::{Key, for_each_key};
use pilum_planner::sql::cast;

use super::Purpose;

/// Some value does not fit. It holds the reason, if the value and the type do not show that.
pub(super) struct Misfit(pub Option<&'static str>);

impl From<pilum_core::Error> for Misfit {
    fn from(_: pilum_core::Error) -> Self {
        Self(None)
    }
}

pub(super) type Converted = Result<ArrayRef, Misfit>;

/// `array` as `to`, if [`Purpose::converts`] allows that and every value fits.
pub(super) fn convert(array: &ArrayRef, to: &DataType, purpose: Purpose) -> Converted {
    let from = array.data_type();
    if purpose.rounds(from, to) {
        return rounded(array, to);
    }
    let converted = by_digits(array, to)?;
    if widens(from, to) || from.is_integer() && to.is_integer() {
        return Ok(converted);
    }

    let mut changed = differing(array, &by_digits(&converted, from)?)?;
    if from.is_decimal() && to.is_floating() && !changed.is_empty() {
        // A decimal may have more of a float's digits than are printed.
        changed = differing(&changed, &cast(&by_digits(&changed, to)?, from)?)?;
    }
    if changed.is_empty() { Ok(converted) } else { Err(Misfit(Some(loss(from, to)))) }
}

fn loss(from: &DataType, to: &DataType) -> &'static str {
    match to {
        DataType::Date32 | DataType::Date64 => "its time of day would be lost",
        _ if to.is_integer() && from.is_numeric() => "it has a fraction; round it first",
        _ => "it would be rounded",
    }
}

/// `array` as SQL would cast it, unless that makes a number infinite.
pub(super) fn rounded(array: &ArrayRef, to: &DataType) -> Converted {
    const UNCLEAR: &str = "it is out of range, or is a time that the zone skips or repeats; give it an offset";
    let has_zone = |each: &DataType| matches!(each, DataType::Timestamp(_, Some(_)));
    let reason = match array.data_type() {
        from if has_zone(to) && !has_zone(from) => Some(UNCLEAR),
        from if from.is_floating() && to.is_floating() => Some("it is too large"),
        _ => None,
    };
    let converted = cast(array, to).map_err(|_| Misfit(reason))?;

    let may_overflow = to.is_floating() && !array.data_type().is_floating();
    if may_overflow && infinities(&converted)? > infinities(array)? {
        return Err(Misfit(Some("it is too large")));
    }
    Ok(converted)
}

fn infinities(array: &ArrayRef) -> Result<usize, Misfit> {
    if array.data_type().is_string() {
        let texts = cast(array, &DataType::Utf8View)?;
        return Ok(texts.as_string_view().iter().flatten().filter(|text| text.contains(['i', 'I'])).count());
    }
    let doubles = cast(array, &DataType::Float64)?;
    Ok(doubles.as_primitive::<Float64Type>().iter().flatten().filter(|value| value.is_infinite()).count())
}

/// A cast in which a float with a fraction stands for the digits that it is printed with: 0.1 is a tenth.
fn by_digits(array: &ArrayRef, to: &DataType) -> Converted {
    let from = array.data_type();
    let between = match (from, to) {
        _ if from.is_floating() && to.is_decimal() => return Ok(cast(&digits_of(array)?, to)?),
        _ if from.is_decimal() && to.is_floating() => DataType::Utf8View,
        // Arrow has no cast between views and bytes of a fixed size.
        (DataType::BinaryView, _) | (_, DataType::BinaryView) => DataType::LargeBinary,
        _ => return Ok(cast(array, to)?),
    };
    Ok(cast(&cast(array, &between)?, to)?)
}

/// A large whole float is printed with fewer digits than it has, so those are spelled out.
fn digits_of(floats: &ArrayRef) -> Converted {
    let (printed, doubles) = (cast(floats, &DataType::LargeUtf8)?, cast(floats, &DataType::Float64)?);
    let digits = |(text, value): (Option<&str>, Option<f64>)| match value? {
        whole if whole.fract() == 0.0 => Some(format!("{whole:.0}")),
        _ => text.map(String::from),
    };
    let pairs = printed.as_string::<i64>().iter().zip(doubles.as_primitive::<Float64Type>());
    Ok(Arc::new(LargeStringArray::from_iter(pairs.map(digits))))
}

/// The values of `given` that are not the same in `returned`, which has its type.
pub(super) fn differing(given: &ArrayRef, returned: &ArrayRef) -> Converted {
    if given == returned {
        return Ok(given.slice(0, 0));
    }
    let keys = |array: &ArrayRef| {
        let mut keys = Vec::with_capacity(array.len());
        for_each_key(array, |key| keys.push(key.map(Key::from))).map(|()| keys)
    };
    let differs = BooleanArray::from_iter(keys(given)?.into_iter().zip(keys(returned)?).map(|(a, b)| Some(a != b)));
    filter(given, &differs).map_err(|_| Misfit(None))
}

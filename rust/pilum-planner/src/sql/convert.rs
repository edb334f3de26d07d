//! Casts, where Arrow's would refuse, round the wrong way or overflow in silence.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{
    Array, ArrayRef, AsArray, Decimal128Array, FixedSizeBinaryArray, Int64Array, StringArray, new_null_array,
};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{
    DataType, Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type, DecimalType, Field, FieldRef, Float64Type,
    Int64Type, IntervalMonthDayNanoType, IntervalUnit, TimeUnit,
};
use arrow::util::display::array_value_to_string;
use datafusion_common::{Result, exec_datafusion_err, exec_err};
use datafusion_expr::{
    Cast, ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};
use pilum_core::types::{conform, plain_type};
use uuid::Uuid;

use super::functions::ONE_ARGUMENT;
use super::time::{DAY, instant_of, parse_instant, tick};

pub(super) const UUID: DataType = DataType::FixedSizeBinary(16);
/// Every time and span is a number of nanoseconds of this type.
pub(super) const NANOSECONDS: DataType = DataType::Decimal128(38, 0);

/// `expr`, which is of the plain type `from`, as a value of `to`.
pub(super) fn converted(expr: Expr, from: &DataType, to: &DataType) -> Expr {
    match Conversion::between(from, to) {
        _ if from == to => expr,
        Some(_) => Convert::new(Field::new("", to.clone(), true).into(), false).apply(expr),
        None => Expr::Cast(Cast::new(Box::new(expr), to.clone())),
    }
}

/// Undoes [`converted`] as far as a plain cast, which unlike a function leaves the name of a column as it is. The
/// rewrite converts it again.
pub(super) fn as_plain_cast(expr: &mut Expr) {
    if let Expr::ScalarFunction(call) = expr
        && let Some(Convert { to, forced: None, .. }) = call.func.inner().downcast_ref()
    {
        *expr = Expr::Cast(Cast::new_from_field(Box::new(call.args.remove(0)), to.clone()));
    }
}

/// `expr`, which is a time or a span, as [`NANOSECONDS`].
pub(super) fn as_nanoseconds(expr: Expr) -> Expr {
    let to = Field::new("", NANOSECONDS, true).into();
    Convert { to, lenient: false, forced: Some(Conversion::Nanoseconds) }.apply(expr)
}

/// `expr`, which is a number, as `to`. A value with too many digits for that is an overflow, of which `remedy` tells more.
pub fn within_range(expr: Expr, to: &DataType, remedy: &'static str) -> Expr {
    let to = Field::new("", to.clone(), true).into();
    Convert { to, lenient: false, forced: Some(Conversion::WithinRange(remedy)) }.apply(expr)
}

/// `array` as the plain type `to`, as `CAST` would give it.
pub(super) fn convert(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    match Conversion::between(array.data_type(), to) {
        Some(conversion) => conversion.run(array, to, false),
        None => Ok(conform(array, to)?),
    }
}

/// A `CAST` or, if `lenient`, a `TRY_CAST`.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Convert {
    to: FieldRef,
    lenient: bool,
    /// In place of the one that the types call for.
    forced: Option<Conversion>,
}

impl Convert {
    pub fn new(to: FieldRef, lenient: bool) -> Self {
        Self { to, lenient, forced: None }
    }

    /// Whether Arrow's cast between these plain types will not do.
    pub fn is_needed(from: &DataType, to: &DataType) -> bool {
        Conversion::between(from, to).is_some()
    }

    pub fn apply(self, subject: Expr) -> Expr {
        ScalarUDF::from(self).call(vec![subject])
    }
}

impl ScalarUDFImpl for Convert {
    fn name(&self) -> &str {
        "convert"
    }

    fn schema_name(&self, args: &[Expr]) -> Result<String> {
        Ok(format!("convert({} AS {})", args[0].schema_name(), self.to.data_type()))
    }

    fn signature(&self) -> &Signature {
        &ONE_ARGUMENT
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.to.data_type().clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let nullable = self.lenient || call.arg_fields.iter().any(|field| field.is_nullable());
        Ok(Field::clone(&self.to).with_nullable(nullable).into())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let to = self.to.data_type();
        let given = call.args[0].to_array(call.number_rows)?;
        let values = conform(&given, &plain_type(given.data_type()))?;
        Ok(ColumnarValue::Array(match self.forced.or(Conversion::between(values.data_type(), to)) {
            Some(conversion) => conversion.run(&values, to, self.lenient)?,
            None => cast_with_options(&values, to, &CastOptions { safe: self.lenient, ..Default::default() })?,
        }))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Conversion {
    ToUuid,
    FromUuid,
    /// To a timestamp: down to a coarser unit, or from a wall-clock time into a zone.
    ToTimestamp,
    /// From an interval with no months, or a time of day.
    ToDuration,
    ToTimeOfDay,
    ToNarrowFloat,
    Nanoseconds,
    WithinRange(&'static str),
}

impl Conversion {
    fn between(from: &DataType, to: &DataType) -> Option<Self> {
        use DataType::*;
        Some(match (from, to) {
            _ if from == to => return None,
            (_, &UUID) if from.is_string() => Self::ToUuid,
            (&UUID, _) if to.is_string() => Self::FromUuid,
            (Timestamp(from, _), Timestamp(to, _)) if to < from => Self::ToTimestamp,
            (Timestamp(_, None) | Date32 | Date64, Timestamp(_, Some(_))) => Self::ToTimestamp,
            (_, Timestamp(_, Some(_))) if from.is_string() => Self::ToTimestamp,
            (Interval(_) | Time32(_) | Time64(_), Duration(_)) => Self::ToDuration,
            (_, Time32(_) | Time64(_)) if from.is_integer() => Self::ToTimeOfDay,
            (Float64, Float32) | (Float64 | Float32, Float16) => Self::ToNarrowFloat,
            (_, Float32 | Float16) if from.is_string() => Self::ToNarrowFloat,
            _ => return None,
        })
    }

    fn run(self, values: &ArrayRef, to: &DataType, lenient: bool) -> Result<ArrayRef> {
        let converted = self.run_leniently(values, to)?;
        if lenient || converted.null_count() <= values.logical_null_count() {
            return Ok(converted);
        }

        // The error names the first value that became null.
        let is_lost = |row: &usize| values.is_valid(*row) && converted.is_null(*row);
        let Some(row) = (0..values.len()).find(is_lost) else { return Ok(converted) };
        let value = array_value_to_string(values, row)?;
        match (self, to) {
            (Self::ToUuid, _) => exec_err!("'{value:.80}' is not a UUID"),
            (Self::WithinRange(remedy), _) => exec_err!("arithmetic overflow: {value} does not fit {to}{remedy}"),
            (_, DataType::Timestamp(_, Some(zone))) => {
                exec_err!("cannot cast '{value:.80}' to {to}; give an offset for a time that {zone} skips or repeats")
            }
            (Self::ToNarrowFloat, _) => exec_err!("cannot cast '{value:.80}' to {to}: it is too large, or no number"),
            _ => exec_err!("cannot cast '{value:.80}' to {to}"),
        }
    }

    /// With a null for each value that cannot be converted.
    fn run_leniently(self, values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        if values.data_type().is_null() {
            return Ok(new_null_array(to, values.len()));
        }
        Ok(match (self, to) {
            (Self::ToUuid, _) => {
                let text = cast(values, &DataType::Utf8View)?;
                let parsed = text.as_string_view().iter().map(|text| parse_uuid(text?));
                Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(parsed, 16)?)
            }
            (Self::FromUuid, _) => {
                let spelled = values.as_fixed_size_binary().iter().map(|bytes| spell_uuid(bytes?));
                cast(&StringArray::from_iter(spelled), to)?
            }
            (Self::ToTimestamp, DataType::Timestamp(unit, zone)) => {
                let zone = zone.as_deref().map(str::parse).transpose()?;
                from_nanos(instants(values, zone)?, *unit, to)?
            }
            (Self::ToDuration, DataType::Duration(unit)) => from_nanos(to_nanos(values, None)?, *unit, to)?,
            (Self::ToTimeOfDay, DataType::Time32(unit) | DataType::Time64(unit)) => {
                let ticks = cast(values, &DataType::Int64)?;
                let in_day = |ticks: &i64| (0..DAY).contains(&(i128::from(*ticks) * tick(*unit)));
                let times = ticks.as_primitive::<Int64Type>().iter().map(|ticks| ticks.filter(in_day));
                let stored = if matches!(to, DataType::Time32(_)) { DataType::Int32 } else { DataType::Int64 };
                cast(&cast(&Int64Array::from_iter(times), &stored)?, to)?
            }
            (Self::ToNarrowFloat, _) => {
                let narrow = cast(values, to)?;
                let given = cast(values, &DataType::Float64)?;
                let kept = cast(&narrow, &DataType::Float64)?;
                let given = given.as_primitive::<Float64Type>().values();
                let kept = kept.as_primitive::<Float64Type>().values();
                let pairs = given.iter().zip(kept);
                let overflowed = pairs.map(|(given, kept)| Some(given.is_finite() && kept.is_infinite())).collect();
                arrow::compute::nullif(&narrow, &overflowed)?
            }
            (Self::Nanoseconds, _) => {
                // Where a month must have a length, it has 30 days, as in other databases.
                Arc::new(Decimal128Array::from(to_nanos(values, Some(30 * DAY))?).with_data_type(NANOSECONDS))
            }
            _ => within_precision(&cast(values, to)?),
        })
    }
}

pub(super) fn parse_uuid(text: &str) -> Option<[u8; 16]> {
    Uuid::try_parse(text).ok().map(Uuid::into_bytes)
}

pub(super) fn spell_uuid(bytes: &[u8]) -> Option<String> {
    Uuid::from_slice(bytes).ok().map(|uuid| uuid.to_string())
}

fn within_precision(values: &ArrayRef) -> ArrayRef {
    use DataType::*;
    macro_rules! checked {
        ($decimal:ty, $digits:expr) => {{
            let decimals = values.as_primitive::<$decimal>();
            if decimals.values().iter().all(|&value| <$decimal>::is_valid_decimal_precision(value, $digits)) {
                values.clone()
            } else {
                Arc::new(decimals.null_if_overflow_precision($digits).with_data_type(values.data_type().clone()))
            }
        }};
    }
    match *values.data_type() {
        Decimal32(digits, _) => checked!(Decimal32Type, digits),
        Decimal64(digits, _) => checked!(Decimal64Type, digits),
        Decimal128(digits, _) => checked!(Decimal128Type, digits),
        Decimal256(digits, _) => checked!(Decimal256Type, digits),
        _ => values.clone(),
    }
}

/// Dates, timestamps or their text as instants. One with no zone is a wall-clock time in `zone`.
fn instants(values: &ArrayRef, zone: Option<Tz>) -> Result<Vec<Option<i128>>> {
    let place = |time: i128, has_zone: bool| match zone.filter(|_| !has_zone) {
        Some(zone) => instant_of(time, zone).single(),
        None => Some(time),
    };
    if values.data_type().is_string() {
        let text = cast(values, &DataType::Utf8View)?;
        let parsed = text.as_string_view().iter().map(|text| parse_instant(text?));
        return Ok(parsed.map(|parsed| parsed.and_then(|(time, has_offset)| place(time, has_offset))).collect());
    }
    let has_zone = matches!(values.data_type(), DataType::Timestamp(_, Some(_)));
    Ok(to_nanos(values, None)?.into_iter().map(|time| place(time?, has_zone)).collect())
}

/// Times or spans in nanoseconds. An interval with months is null unless a `month` has a length.
pub(super) fn to_nanos(values: &ArrayRef, month: Option<i128>) -> Result<Vec<Option<i128>>> {
    use DataType::*;
    let (integer, tick) = match values.data_type() {
        Interval(_) => {
            let spans = cast(values, &Interval(IntervalUnit::MonthDayNano))?;
            let nanos = spans.as_primitive::<IntervalMonthDayNanoType>().iter().map(|span| {
                let span = span?;
                let months = if span.months == 0 { 0 } else { i128::from(span.months) * month? };
                Some(months + i128::from(span.days) * DAY + i128::from(span.nanoseconds))
            });
            return Ok(nanos.collect());
        }
        Date32 => (Int32, DAY),
        Date64 => (Int64, tick(TimeUnit::Millisecond)),
        Time32(unit) => (Int32, tick(*unit)),
        Time64(unit) | Timestamp(unit, _) | Duration(unit) => (Int64, tick(*unit)),
        other => return exec_err!("{other} is not a time"),
    };
    let ticks = cast(&cast(values, &integer)?, &Int64)?;
    Ok(ticks.as_primitive::<Int64Type>().iter().map(|ticks| Some(i128::from(ticks?) * tick)).collect())
}

/// Timestamps or durations of the type `to`, rounded down to its `unit`; null where they do not fit.
fn from_nanos(nanos: Vec<Option<i128>>, unit: TimeUnit, to: &DataType) -> Result<ArrayRef> {
    let ticks = nanos.into_iter().map(|nanos| nanos?.div_euclid(tick(unit)).try_into().ok());
    // A cast would take the numbers for wall-clock times.
    let relabelled = Int64Array::from_iter(ticks).into_data().into_builder().data_type(to.clone()).build()?;
    Ok(arrow::array::make_array(relabelled))
}

/// `change` of each of some timestamps, in nanoseconds, as the timestamp type `to`.
pub(super) fn map_nanos(times: &ArrayRef, to: &DataType, change: impl Fn(i128) -> Option<i128>) -> Result<ArrayRef> {
    let DataType::Timestamp(unit, _) = to else { return exec_err!("{to} is not a timestamp") };
    let changed = from_nanos(to_nanos(times, None)?.into_iter().map(|time| change(time?)).collect(), *unit, to)?;
    let overflow = || exec_datafusion_err!("arithmetic overflow: a time is out of the range of {to}");
    (changed.null_count() == times.null_count()).then_some(changed).ok_or_else(overflow)
}

//! `now`, `date_trunc` and `date_bin`, in place of DataFusion's, which work in nanoseconds.

use std::sync::{Arc, LazyLock};

use arrow::array::timezone::Tz;
use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use chrono::{DateTime, Datelike, MappedLocalTime, Months, NaiveDate, NaiveDateTime, NaiveTime};
use datafusion_common::{Result, ScalarValue, exec_datafusion_err, exec_err, plan_err};
use datafusion_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
};
use pilum_core::types::plain_type;

use super::{DAY, SECOND, instant_of, is_date, wall_clock_of};
use crate::sql::context::UTC;
use crate::sql::convert::{convert, map_nanos};
use crate::sql::literal::{duration, nanos};

pub(in crate::sql) fn functions() -> Vec<Arc<ScalarUDF>> {
    let now = ScalarUDF::from(Now).with_aliases(["current_timestamp"]);
    let truncate = ScalarUDF::from(RoundDown::Truncate).with_aliases(["datetrunc"]);
    [now, truncate, RoundDown::Bin.into()].map(Arc::new).into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Now;

impl ScalarUDFImpl for Now {
    fn name(&self) -> &str {
        "now"
    }

    fn signature(&self) -> &Signature {
        static NO_ARGUMENT: LazyLock<Signature> = LazyLock::new(|| Signature::nullary(Volatility::Stable));
        &NO_ARGUMENT
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into())))
    }

    fn return_field_from_args(&self, _: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(Field::new(self.name(), self.return_type(&[])?, false).into())
    }

    fn simplify(&self, args: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        let Some(start) = context.query_execution_start_time() else { return Ok(ExprSimplifyResult::Original(args)) };
        let now = ScalarValue::TimestampMicrosecond(Some(start.timestamp_micros()), Some(UTC.into()));
        Ok(ExprSimplifyResult::Simplified(lit(now)))
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        exec_err!("now() has a value only within a query")
    }
}

/// A function whose second argument is a time, which it rounds down.
#[derive(Debug, PartialEq, Eq, Hash)]
enum RoundDown {
    Truncate,
    Bin,
}

impl RoundDown {
    fn datafusion_function(&self) -> Arc<ScalarUDF> {
        match self {
            Self::Truncate => datafusion_functions::datetime::date_trunc(),
            Self::Bin => datafusion_functions::datetime::date_bin(),
        }
    }
}

impl ScalarUDFImpl for RoundDown {
    fn name(&self) -> &str {
        match self {
            Self::Truncate => "date_trunc",
            Self::Bin => "date_bin",
        }
    }

    fn signature(&self) -> &Signature {
        static OWN: LazyLock<Signature> = LazyLock::new(|| Signature::user_defined(Volatility::Immutable));
        &OWN
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        use DataType::*;
        let time = |given: &DataType| match plain_type(given) {
            time @ (Timestamp(..) | Time32(_) | Time64(_)) => Ok(time),
            other if is_date(&other) || other.is_string() || other.is_null() => {
                Ok(Timestamp(TimeUnit::Microsecond, None))
            }
            other => plan_err!("{} takes a date or a time, not {other}", self.name()),
        };
        let stride = Interval(arrow::datatypes::IntervalUnit::MonthDayNano);
        match (self, given) {
            (Self::Truncate, [_, source]) => Ok(vec![Utf8, time(source)?]),
            (Self::Bin, [_, source]) => Ok(vec![stride, time(source)?]),
            (Self::Bin, [_, source, origin]) if origin.is_string() => Ok(vec![stride, time(source)?, time(source)?]),
            (Self::Bin, [_, source, origin]) => Ok(vec![stride, time(source)?, time(origin)?]),
            (Self::Truncate, _) => plan_err!("date_trunc takes a unit and a time"),
            (Self::Bin, _) => plan_err!("date_bin takes an interval, a time and perhaps an origin"),
        }
    }

    fn return_type(&self, args: &[DataType]) -> Result<DataType> {
        Ok(args[1].clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let DataType::Timestamp(_, zone) = call.args[1].data_type() else {
            // A time of day fits nanoseconds.
            return self.datafusion_function().invoke_with_args(call);
        };
        let constant = |at: usize| match call.args.get(at) {
            Some(ColumnarValue::Scalar(value)) if !value.is_null() => Ok(Some(value)),
            None => Ok(None),
            _ => exec_err!("all arguments of {} but the time must be constant, and not null", self.name()),
        };
        let step = constant(0)?.unwrap_or(&ScalarValue::Null);
        let times = call.args[1].to_array(call.number_rows)?;

        let rounded = match self {
            Self::Truncate => {
                let period = Period::named(step.try_as_str().flatten().unwrap_or_default())?;
                let zone: Option<Tz> = zone.as_deref().map(str::parse).transpose()?;
                map_nanos(&times, times.data_type(), |time| period.start_in(zone, time))
            }
            Self::Bin => {
                let in_zone = |origin: &ScalarValue| match origin.data_type() {
                    DataType::Timestamp(unit, None) => {
                        let zoned = convert(&origin.to_array()?, &DataType::Timestamp(unit, zone.clone()))?;
                        ScalarValue::try_from_array(&zoned, 0)
                    }
                    _ => Ok(origin.clone()),
                };
                let origin = constant(2)?.map(in_zone).transpose()?.as_ref().and_then(nanos).unwrap_or(0);
                let period = Period::of_stride(step, origin)?;
                map_nanos(&times, times.data_type(), |time| period.start(time))
            }
        };
        rounded.map(ColumnarValue::Array)
    }
}

/// Periods that follow each other, one of which starts at `origin`.
#[derive(Clone, Copy)]
enum Period {
    Fixed { nanos: i128, origin: i128 },
    Months { count: i32, origin: NaiveDateTime },
}

impl Period {
    fn named(name: &str) -> Result<Self> {
        let fixed = |nanos| Self::Fixed { nanos, origin: 0 };
        let months = |count| Self::Months { count, origin: NaiveDate::default().and_time(NaiveTime::MIN) };
        let lower = name.to_lowercase();
        Ok(match lower.strip_suffix('s').unwrap_or(&lower) {
            "microsecond" => fixed(1_000),
            "millisecond" => fixed(1_000_000),
            "second" => fixed(SECOND),
            "minute" => fixed(60 * SECOND),
            "hour" => fixed(3600 * SECOND),
            "day" => fixed(DAY),
            // The first Monday of 1970.
            "week" => Self::Fixed { nanos: 7 * DAY, origin: 4 * DAY },
            "month" => months(1),
            "quarter" => months(3),
            "year" => months(12),
            _ => {
                let units = "microsecond, millisecond, second, minute, hour, day, week, month, quarter and year";
                return exec_err!("date_trunc has no unit '{name:.40}'; the units are {units}");
            }
        })
    }

    fn of_stride(stride: &ScalarValue, origin: i128) -> Result<Self> {
        match (stride, duration(stride)) {
            (_, Some(nanos)) if nanos > 0 => Ok(Self::Fixed { nanos, origin }),
            (ScalarValue::IntervalMonthDayNano(Some(span)), _)
                if span.months > 0 && (span.days, span.nanoseconds) == (0, 0) =>
            {
                let origin = to_calendar(origin).ok_or_else(|| exec_datafusion_err!("the origin is out of range"))?;
                Ok(Self::Months { count: span.months, origin })
            }
            _ => exec_err!("the interval of date_bin must be above zero, and either whole months or free of months"),
        }
    }

    /// The start of the period that holds `time`.
    fn start(self, time: i128) -> Option<i128> {
        let (count, origin) = match self {
            Self::Fixed { nanos, origin } => return Some(time - (time - origin).rem_euclid(nanos)),
            Self::Months { count, origin } => (count, origin),
        };
        let time = to_calendar(time)?;
        let after = |months: i32| match Months::new(months.unsigned_abs()) {
            span if months < 0 => origin.checked_sub_months(span),
            span => origin.checked_add_months(span),
        };
        let elapsed = (time.year() - origin.year()) * 12 + time.month() as i32 - origin.month() as i32;
        let whole = elapsed - elapsed.rem_euclid(count);
        let start = after(whole).filter(|start| *start <= time).or_else(|| after(whole.checked_sub(count)?))?.and_utc();
        Some(i128::from(start.timestamp()) * SECOND + i128::from(start.timestamp_subsec_nanos()))
    }

    /// As [`Self::start`], for periods of the wall-clock time in `zone`.
    fn start_in(self, zone: Option<Tz>, time: i128) -> Option<i128> {
        let Some(zone) = zone else { return self.start(time) };
        let start = self.start(wall_clock_of(time, zone)?)?;
        match instant_of(start, zone) {
            MappedLocalTime::Single(instant) => Some(instant),
            // An hour that comes twice is two periods, but a day whose midnight comes twice is one.
            MappedLocalTime::Ambiguous(first, second) => {
                let is_short = matches!(self, Self::Fixed { nanos, .. } if nanos < DAY);
                Some(if is_short && second <= time { second } else { first })
            }
            // The clocks skipped it, so the period began when they would have shown it.
            MappedLocalTime::None => Some(instant_of(start - DAY, zone).earliest()? + DAY),
        }
    }
}

fn to_calendar(nanos: i128) -> Option<NaiveDateTime> {
    let time = DateTime::from_timestamp(nanos.div_euclid(SECOND).try_into().ok()?, nanos.rem_euclid(SECOND) as u32)?;
    Some(time.naive_utc())
}

//! The casts that a user writes.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion_common::{DFSchemaRef, Result};
use datafusion_expr::{Cast, Expr, TryCast};

use super::context::type_of;
use super::convert::Convert;
use super::time::{parse_instant, unit_for};

/// Marks the type of a cast to `TIMESTAMP` with no precision.
const ANY_PRECISION: &str = "pilum.any_precision";

/// The type `TIMESTAMP`, until it is known what is cast to it.
pub(super) fn timestamp_of_any_precision(zone: Option<Arc<str>>) -> FieldRef {
    let mut field = Field::new("", DataType::Timestamp(TimeUnit::Nanosecond, zone), true);
    field.metadata_mut().insert(ANY_PRECISION, "");
    field.into()
}

/// `CAST(subject AS to)` or, if `lenient`, `TRY_CAST`.
pub(super) fn rewrite(subject: &Expr, to: &FieldRef, lenient: bool, schema: &DFSchemaRef) -> Result<Expr> {
    let from = type_of(subject, schema)?;
    let to = match to.data_type() {
        DataType::Timestamp(_, zone) if to.metadata().contains_key(ANY_PRECISION) => {
            Field::new("", DataType::Timestamp(precision_for(subject, &from), zone.clone()), true).into()
        }
        _ => to.clone(),
    };
    let is_time_literal = subject.as_literal().is_some() && from.is_string() && to.data_type().is_temporal();
    if Convert::is_needed(&from, to.data_type()) && !is_time_literal {
        return Ok(Convert::new(to, lenient).apply(subject.clone()));
    }

    let subject = Box::new(subject.clone());
    Ok(if lenient {
        Expr::TryCast(TryCast::new_from_field(subject, to))
    } else {
        Expr::Cast(Cast::new_from_field(subject, to))
    })
}

/// Microseconds, as in standard SQL, unless the subject is known to be finer. A number of nanoseconds stays one.
fn precision_for(subject: &Expr, data_type: &DataType) -> TimeUnit {
    let text = subject.as_literal().and_then(|value| value.try_as_str().flatten());
    match data_type {
        DataType::Timestamp(unit, _) => TimeUnit::Microsecond.max(*unit),
        _ if let Some((nanos, _)) = text.and_then(parse_instant) => TimeUnit::Microsecond.max(unit_for(nanos)),
        _ if data_type.is_numeric() => TimeUnit::Nanosecond,
        _ => TimeUnit::Microsecond,
    }
}

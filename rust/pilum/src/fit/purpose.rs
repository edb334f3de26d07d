//! What values are converted for, which decides what a conversion may do.

use arrow::compute::can_cast_types;
use arrow::datatypes::{DataType, Field};
use pilum_core::types::item_type;

/// Why values are converted. Unless a purpose says otherwise, each value stays what it was, but a float may round to a
/// narrower one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// New rows. A field that a struct lacks becomes null.
    Append,
    /// Values that take the place of stored ones. A struct must have all its fields, or those would be lost.
    Replace,
    /// The stored values of a column that gets another type.
    Narrow,
    /// A key. It is never rounded, since it would then match another row.
    Key,
    /// A type that the user has asked for, so a value may also [change its kind](super::kinds).
    Cast,
    /// The result of an update's SQL. As in SQL, text is parsed, decimals round too, and times are cut.
    Update,
}

impl Purpose {
    pub(super) fn fills_fields(self) -> bool {
        matches!(self, Self::Append | Self::Cast)
    }

    /// What the user can do about values of another kind.
    pub(super) fn remedy(self) -> &'static str {
        match self {
            Self::Cast => "",
            Self::Narrow => "; add a column with a CAST, and drop this one",
            _ => "; cast it first",
        }
    }

    /// Whether a scalar of `from` may become one of `to` directly, if its value fits.
    pub(super) fn converts(self, from: &DataType, to: &DataType) -> bool {
        use DataType::*;
        if self != Self::Update {
            return is_same_kind(from, to);
        }
        let is_instant = |each: &DataType| matches!(each, Date32 | Date64 | Timestamp(..));
        let is_span_or_time = |each: &DataType| each.is_temporal() && !is_instant(each);
        match (from, to) {
            (Interval(_), Duration(_)) => true,
            (_, FixedSizeBinary(16)) if from.is_string() => true,
            _ if !can_cast_types(from, to) || from.is_nested() != to.is_nested() => false,
            _ => {
                from.is_string()
                    || from == to
                    || is_same_kind(from, to)
                    || is_instant(from) && is_instant(to)
                    || is_span_or_time(from) && is_span_or_time(to)
            }
        }
    }

    /// Whether a scalar may lose digits on its way from `from` to `to`. No fraction is ever cut off for an integer.
    pub(super) fn rounds(self, from: &DataType, to: &DataType) -> bool {
        match self {
            Self::Key => false,
            Self::Update => !(from.is_numeric() && to.is_integer()),
            _ => from.is_floating() && to.is_floating(),
        }
    }
}

/// Whether an update may give values of the plain type `from` to a column of the plain type `to`.
pub(crate) fn may_assign(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        (DataType::Null, _) => true,
        (DataType::Struct(given), DataType::Struct(wanted)) => {
            let fits = |wanted: &Field| {
                given.find(wanted.name()).is_some_and(|(_, given)| may_assign(given.data_type(), wanted.data_type()))
            };
            given.len() == wanted.len() && wanted.iter().all(|wanted| fits(wanted))
        }
        _ if let Some((from, to)) = item_type(from).zip(item_type(to)) => may_assign(from, to),
        _ => Purpose::Update.converts(from, to),
    }
}

/// Whether both are numbers, or both instants, and so on. A time with a zone and one without mean different things.
fn is_same_kind(a: &DataType, b: &DataType) -> bool {
    use DataType::*;
    let kinds: [fn(&DataType) -> bool; 7] = [
        DataType::is_numeric,
        DataType::is_string,
        DataType::is_binary,
        |each| matches!(each, Timestamp(_, Some(_))),
        |each| matches!(each, Timestamp(_, None) | Date32 | Date64),
        |each| matches!(each, Time32(_) | Time64(_)),
        |each| matches!(each, Duration(_)),
    ];
    kinds.iter().any(|is_member| is_member(a) && is_member(b))
}

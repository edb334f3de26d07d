use arrow::array::Array;
use arrow::buffer::BooleanBuffer;

use super::{Bounds, Extent, Key, KeySet, Verdict};
use crate::Result;

/// The values of one scalar column for which a condition is true.
///
/// A row for which the condition is false and one for which it is null are alike here: neither passes. So a
/// predicate is never negated; the planner pushes `NOT` down before it makes one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KeyPredicate {
    /// The keys that pass.
    pub keys: KeySet,
    /// Whether a null passes.
    pub null: bool,
}

impl KeyPredicate {
    /// Which rows of `array` pass.
    pub fn evaluate(&self, array: &dyn Array) -> Result<BooleanBuffer> {
        let found = self.keys.test(array)?;
        Ok(match array.logical_nulls() {
            None => found,
            Some(valid) if self.null => &found | &!valid.inner(),
            Some(valid) => &found & valid.inner(),
        })
    }

    /// What `bounds` tell of how many rows pass.
    pub fn judge(&self, bounds: &Bounds) -> Verdict {
        let whole = |passes: bool| if passes { Verdict::All } else { Verdict::None };
        let values = match &bounds.extent {
            Extent::Empty => None,
            Extent::Between(min, max) => Some(self.keys.covers(min, max)),
            Extent::Unknown => Some(match self.keys.ranges() {
                [] => Verdict::None,
                [only] if only.start.is_empty() && only.end.is_none() => Verdict::All,
                _ => Verdict::Some,
            }),
        };
        let nulls = bounds.maybe_null.then(|| whole(self.null));
        let nans = bounds.maybe_nan.then(|| whole(self.keys.contains(&Key::float(f64::NAN))));
        let parts = [values, nulls, nans].into_iter().flatten();
        parts.reduce(|a, b| if a == b { a } else { Verdict::Some }).unwrap_or(Verdict::None)
    }
}

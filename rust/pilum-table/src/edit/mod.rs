//! The edits that make the next snapshot from a copy of the latest. They do no I/O, and name files that are already
//! stored, so a writer that lost a race makes them again on the winner's snapshot.

mod columns;
mod indices;
mod rows;

use std::collections::HashSet;

use pilum_core::Error;
use pilum_core::value::same_keys;

pub use self::rows::{NewRows, Rewrite, WriteMode};
use crate::{FragmentId, Snapshot};

/// In a segment, it stands for rows that a newer segment covers. No fragment gets it.
const NO_FRAGMENT: FragmentId = FragmentId::MAX;

fn out_of_ids() -> Error {
    Error::invalid("the dataset has used up its ids; copy it to a new one")
}

impl Snapshot {
    /// A copy to be edited by the operation with this name.
    pub fn next(&self, operation: &str) -> Self {
        Self { operation: operation.into(), ..self.clone() }
    }

    /// The version after this one that has the rows, columns and indexes of `old`.
    pub fn restored(&self, old: &Self) -> Self {
        Self { next_field_id: self.next_field_id, next_fragment_id: self.next_fragment_id, ..old.next("restore") }
    }

    /// Drops fragments with no rows left, indexes whose column is gone, and segments that can no longer answer.
    pub fn tidy(&mut self) {
        self.fragments.retain(|fragment| fragment.live_rows() > 0);
        let (schema, live) = (&self.schema, HashSet::<_>::from_iter(self.fragments.iter().map(|fragment| fragment.id)));
        self.indices.retain_mut(|index| {
            let Some(data_type) = schema.plain_type(index.field) else { return false };
            index.segments.retain(|segment| {
                same_keys(&segment.key_type, data_type) && segment.fragments.iter().any(|(id, _)| live.contains(id))
            });
            true
        });
    }
}

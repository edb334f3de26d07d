//! Building a segment reads all of a column. So it finds the bounds of the segment's keys, and the column's true bounds in
//! adopted files, whatever those claim.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use futures::{StreamExt, TryStreamExt};
use pilum_core::Result;
use pilum_core::value::{Bounds, KeyType};
use pilum_index::Values;
use pilum_table::{Draft, FieldId, Fragment, FragmentId, FragmentIds, IndexDefinition};

/// The bounds of an index's keys in each fragment whose values have all been seen. Clones share them.
#[derive(Clone)]
pub(crate) struct FoundBounds {
    /// The field and its type, if the keys are its values.
    field: Option<(FieldId, DataType)>,
    /// Each with the revision that it had.
    by_fragment: Arc<Mutex<BTreeMap<FragmentId, (u64, Bounds)>>>,
}

impl FoundBounds {
    /// `None` unless `index`, on a field of this type, has scalar keys.
    pub(super) fn new(index: &IndexDefinition, data_type: &DataType) -> Option<Self> {
        KeyType::of(data_type)?;
        Some(Self {
            field: (index.path().is_none() && !index.is_composite()).then(|| (index.field, data_type.clone())),
            by_fragment: Arc::default(),
        })
    }

    fn found(&self) -> MutexGuard<'_, BTreeMap<FragmentId, (u64, Bounds)>> {
        self.by_fragment.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The bounds that need not be measured, since Pilum wrote them.
    fn recorded<'a>(&self, fragment: &'a Fragment) -> Option<&'a Bounds> {
        fragment.bounds.get(&self.field.as_ref()?.0).filter(|_| fragment.is_written())
    }

    /// Passes on `values`, which are the keys in every row of `fragments`, and measures them on the way.
    pub(super) fn measure(&self, values: Values, fragments: Vec<Arc<Fragment>>) -> Values {
        let mut cursor = Cursor { found: self.clone(), fragments, position: 0, row: 0, bounds: Bounds::EMPTY };
        values.and_then(move |array| std::future::ready(cursor.pass(array.clone()).map(|()| array))).boxed()
    }

    /// Those of all of `fragments` together.
    pub(super) fn of(&self, fragments: &[Arc<Fragment>]) -> Bounds {
        let found = self.found();
        let each = fragments
            .iter()
            .map(|fragment| self.recorded(fragment).or(found.get(&fragment.id).map(|(_, bounds)| bounds)));
        each.fold(Bounds::EMPTY, |all, one| all.merge(one.unwrap_or(&Bounds::UNKNOWN)))
    }

    /// Gives the adopted fragments of `draft` the bounds that were found, unless the field has changed its type since.
    pub async fn record_in(&self, draft: &mut Draft) -> Result<()> {
        let Some((field, _)) = self.field.as_ref().filter(|(id, was)| draft.schema.plain_type(*id) == Some(was)) else {
            return Ok(());
        };
        let ids = FragmentIds::from_iter(self.found().keys().copied());
        let mend = |fragment: &Fragment| {
            let (revision, bounds) = self.found().get(&fragment.id)?.clone();
            if revision != fragment.revision || fragment.is_written() {
                return None;
            }
            let mut fragment = fragment.clone();
            fragment.mend_bounds(*field, bounds);
            Some(fragment)
        };
        draft.edit_fragments(|list| ids.may_be_in(list), mend).await
    }
}

/// A place among the rows of some fragments.
struct Cursor {
    found: FoundBounds,
    fragments: Vec<Arc<Fragment>>,
    position: usize,
    row: u64,
    /// Of the current fragment's rows so far.
    bounds: Bounds,
}

impl Cursor {
    fn pass(&mut self, values: ArrayRef) -> Result<()> {
        // Stored values come in a struct, after their keys.
        let mut values = values.as_struct_opt().map_or(&values, |stored| stored.column(0)).clone();
        while let Some(fragment) = self.fragments.get(self.position).filter(|_| !values.is_empty()) {
            let is_measured = self.found.recorded(fragment).is_none();
            let len = values.len().min((fragment.rows - self.row) as usize);
            if is_measured {
                self.bounds = Bounds::of(&values.slice(0, len))?.merge(&self.bounds);
            }
            values = values.slice(len, values.len() - len);
            self.row += len as u64;

            if self.row == fragment.rows {
                let bounds = std::mem::replace(&mut self.bounds, Bounds::EMPTY);
                if is_measured {
                    self.found.found().insert(fragment.id, (fragment.revision, bounds.shortened()));
                }
                self.position += 1;
                self.row = 0;
            }
        }
        Ok(())
    }
}

//! Rows that are stored but not committed, and how they are fitted to the version that takes them.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use pilum_core::types::fits_nulls;
use pilum_core::{Error, Result};
use uuid::Uuid;

use super::Draft;
use super::rows::NO_FRAGMENT;
use crate::{FieldId, Fragment, FragmentId, Layout, NewSegments, Schema};

/// Fragments whose files are stored, but which no version has yet.
#[derive(Debug, Clone)]
pub struct NewRows {
    /// The schema whose ids `fragments` and `indexed` use.
    pub schema: Arc<Schema>,
    /// The dataset that gave those ids, if one did. Otherwise columns are matched by name.
    pub dataset: Option<Uuid>,
    /// The fragments, with ids that are their own among these.
    pub fragments: Vec<Fragment>,
    /// Segments over them, for indexes that the dataset has.
    pub indexed: Vec<NewSegments>,
}

/// The live rows of some fragments, in new files.
#[derive(Debug, Clone)]
pub struct Rewrite {
    /// Each run of neighbours that was read, and how many of the new fragments take its place.
    pub groups: Vec<(Vec<Arc<Fragment>>, usize)>,
    /// The new fragments of all groups, in order.
    pub rows: NewRows,
}

impl Rewrite {
    /// Joins rewrites of the same version into one; `None` if there are none.
    pub fn concat(rewrites: Vec<Self>) -> Option<Self> {
        let rows = NewRows { fragments: Vec::new(), indexed: Vec::new(), ..rewrites.first()?.rows.clone() };
        let mut all = Self { groups: Vec::new(), rows };
        for Self { groups, rows } in rewrites {
            let mut new_ids = HashMap::new();
            for fragment in rows.fragments {
                let id = all.rows.fragments.len() as FragmentId;
                new_ids.insert(fragment.id, id);
                all.rows.fragments.push(Fragment { id, ..fragment });
            }
            for mut new in rows.indexed {
                for fragment in new.segments.iter_mut().flat_map(|segment| &mut segment.fragments) {
                    fragment.id = new_ids.get(&fragment.id).copied().unwrap_or(NO_FRAGMENT);
                }
                match all.rows.indexed.iter_mut().find(|known| known.index == new.index) {
                    Some(known) => known.segments.extend(new.segments),
                    None => all.rows.indexed.push(new),
                }
            }
            all.groups.extend(groups);
        }
        Some(all)
    }

    /// The fragments that were read.
    pub fn old_fragments(&self) -> Vec<Arc<Fragment>> {
        self.groups.iter().flat_map(|(old, _)| old).cloned().collect()
    }
}

impl Draft {
    /// `rows` with the field ids of this draft, which takes in their categories. Only such rows may be added to it.
    pub fn fit(&mut self, rows: &NewRows) -> Result<NewRows> {
        // Ids outlast a rename, a drop or a widening that another writer made meanwhile.
        let mut rows = if rows.dataset == Some(self.uuid()) && self.schema.can_read(&rows.schema) {
            rows.clone()
        } else {
            let changed = |cause| Error::Conflict(format!("another writer changed the columns meanwhile, and {cause}"));
            rows.renumbered(&self.schema.match_by_name(rows.schema.fields(), fits_nulls).map_err(changed)?)?
        };

        for (&id, categories) in &rows.schema.categories {
            if rows.schema.plain_type(id) == self.schema.plain_type(id) {
                Arc::make_mut(&mut self.snapshot.schema).add_categories(id, categories)?;
            }
        }
        let outdated = self.schema.outdated_since(&rows.schema);
        rows.fragments.iter_mut().for_each(|fragment| fragment.forget_bounds(&outdated));
        Ok(rows)
    }
}

impl NewRows {
    /// How many they are.
    pub fn row_count(&self) -> u64 {
        self.fragments.iter().map(|fragment| fragment.rows).sum()
    }

    /// These rows with `ids` for the nodes of their schema.
    fn renumbered(&self, ids: &[FieldId]) -> Result<Self> {
        let mut rows = self.clone();
        if ids == self.schema.ids() {
            return Ok(rows);
        }
        let field = |id: FieldId| self.schema.node(id).map_or(id, |node| ids[node]);
        rows.schema = Arc::new(self.schema.renumbered(&field)?);
        rows.indexed.iter_mut().for_each(|new| new.index.renumber(field));

        let mut layouts = HashMap::new();
        for fragment in &mut rows.fragments {
            fragment.bounds = Arc::new(rekeyed(&fragment.bounds, field));
            fragment.constants = rekeyed(&fragment.constants, field);
            fragment.coverings = rekeyed(&fragment.coverings, field);
            for file in &mut fragment.files {
                file.layout = match layouts.entry(Arc::as_ptr(&file.layout)) {
                    Entry::Occupied(seen) => Arc::clone(seen.get()),
                    Entry::Vacant(new) => {
                        let stored = file.layout.stored.renumbered(&field)?;
                        let layout = Layout { stored, has_field_ids: false, ..Layout::clone(&file.layout) };
                        new.insert(Arc::new(layout)).clone()
                    }
                };
            }
        }
        Ok(rows)
    }
}

fn rekeyed<T: Clone>(by_field: &BTreeMap<FieldId, T>, field: impl Fn(FieldId) -> FieldId) -> BTreeMap<FieldId, T> {
    by_field.iter().map(|(&id, value)| (field(id), value.clone())).collect()
}

//! Changes the schema.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::Schema as ArrowSchema;
use pilum_core::Result;
use pilum_core::geo::GeoMetadata;
use pilum_core::value::same_keys;

use super::out_of_ids;
use crate::{FieldId, Fragment, NewRows, Schema, Snapshot};

/// The fields of which what a fragment recorded under one schema does not hold under another.
pub(crate) struct Outdated {
    bounds: BTreeSet<FieldId>,
    coverings: bool,
}

impl Schema {
    pub(crate) fn outdated_since(&self, old: &Self) -> Outdated {
        let keeps_keys = |id| old.plain_type(id).zip(self.plain_type(id)).is_some_and(|(old, new)| same_keys(old, new));
        // A covering was checked against the declaration that its writer saw, with room for that type's rounding.
        let coverings = self.coverings();
        let same_coverings = BTreeSet::from_iter(&coverings) == BTreeSet::from_iter(&old.coverings())
            && coverings.iter().flatten().all(|&id| old.plain_type(id) == self.plain_type(id));
        Outdated {
            bounds: old.ids().iter().copied().filter(|&id| !keeps_keys(id)).collect(),
            coverings: !same_coverings,
        }
    }
}

impl Outdated {
    pub fn forget(&self, fragment: &mut Fragment) {
        fragment.bounds.retain(|id, _| !self.bounds.contains(id));
        fragment.coverings.retain(|_, _| !self.coverings);
    }
}

impl Snapshot {
    /// The first id that no field has ever had.
    pub fn next_field_id(&self) -> FieldId {
        self.next_field_id
    }

    /// Stops declaring each covering box that was found not to hold the geometries of `rows`.
    pub fn drop_coverings_not_in(&mut self, rows: &NewRows) -> Result<()> {
        let is_broken =
            |geometry: &FieldId| rows.fragments.iter().any(|fragment| !fragment.coverings.contains_key(geometry));
        let broken = self.schema.coverings().into_iter().map(|[geometry, ..]| geometry).filter(is_broken);
        for node in Vec::from_iter(broken.filter_map(|geometry| self.schema.node(geometry))) {
            let mut arrow = ArrowSchema::clone(self.schema.arrow());
            if let Some(mut geo) = GeoMetadata::of(&arrow) {
                geo.drop_covering(self.schema.fields()[node].declared.name());
                arrow.metadata.insert(GeoMetadata::KEY, geo.to_string());
            }
            self.set_schema(self.schema.with_arrow(arrow)?)?;
        }
        Ok(())
    }

    /// Takes `schema`, whose fields keep their ids or have new ones, and lets go of what only dropped fields needed.
    pub fn set_schema(&mut self, schema: Arc<Schema>) -> Result<()> {
        let past_last = schema.ids().iter().max().map_or(Some(0), |last| last.checked_add(1)).ok_or_else(out_of_ids)?;
        let outdated = schema.outdated_since(&self.schema);
        for fragment in self.fragments.iter_mut().map(Arc::make_mut) {
            outdated.forget(fragment);
            fragment.constants.retain(|&id, _| schema.node(id).is_some());
            fragment.files.retain(|file| file.layout.stored.ids().iter().any(|&id| schema.node(id).is_some()));
        }
        (self.schema, self.next_field_id) = (schema, self.next_field_id.max(past_last));
        self.tidy();
        Ok(())
    }
}

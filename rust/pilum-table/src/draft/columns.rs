//! Changes the schema.

use std::collections::BTreeSet;
use std::sync::Arc;

use pilum_core::Result;

use super::{Draft, out_of_ids, take_id};
use crate::{FieldId, Fragment, Layout, Schema};

impl Draft {
    /// Takes `schema`, whose fields keep their ids or have new ones.
    ///
    /// It lets go of what only dropped fields needed, and of the bounds and segments of fields whose keys have changed.
    pub async fn set_schema(&mut self, schema: Arc<Schema>) -> Result<()> {
        let outdated = schema.outdated_since(&self.schema);
        self.take_schema(schema.clone())?;
        if outdated.is_empty() {
            return Ok(());
        }

        self.snapshot.indices.retain(|index| index.key_fields().all(|id| schema.node(id).is_some()));
        self.empty_indices(|index| index.fields().any(|id| outdated.contains(&id)))?;
        for index in &mut self.snapshot.indices {
            index.definition.included_fields.retain(|&id| schema.node(id).is_some());
        }

        let narrow = |fragment: &Fragment| {
            let mut fragment = fragment.clone();
            fragment.forget_bounds(&outdated);
            fragment.constants.retain(|&id, _| schema.node(id).is_some());
            fragment.files.retain(|file| file.layout.stored.ids().iter().any(|&id| schema.node(id).is_some()));
            Some(fragment)
        };
        self.edit_fragments(|_| true, narrow).await
    }

    /// Takes `schema` with ids that were never used.
    pub(super) fn number_anew(&mut self, schema: &Schema) -> Result<()> {
        let first = self.next_field_id();
        first.checked_add(schema.ids().len() as u32).ok_or_else(out_of_ids)?;
        self.take_schema(Arc::new(schema.renumbered(&|id| first + schema.node(id).unwrap_or(0) as u32)?))
    }

    fn take_schema(&mut self, schema: Arc<Schema>) -> Result<()> {
        let mut past_last = schema.ids().iter().copied().max().unwrap_or(0);
        if take_id(&mut past_last)? >= Layout::FIRST_SPARE_ID {
            return Err(out_of_ids());
        }
        self.snapshot.next_ids.field = past_last.max(self.next_field_id());
        self.snapshot.schema = schema;
        Ok(())
    }
}

impl Fragment {
    pub(super) fn forget_bounds(&mut self, fields: &BTreeSet<FieldId>) {
        if fields.iter().any(|id| self.bounds.contains_key(id)) {
            Arc::make_mut(&mut self.bounds).retain(|id, _| !fields.contains(id));
        }
    }
}

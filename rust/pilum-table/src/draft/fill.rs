//! Gives fragments other files for some of their columns.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use pilum_core::{Result, RowRanges};

use super::Draft;
use crate::{FieldId, Fragment, FragmentId, FragmentIds, Index, Layout};

/// New values for some columns of one fragment.
#[derive(Debug, Clone)]
pub struct Filling {
    /// A fragment with as many rows, and only those columns.
    pub values: Fragment,
    /// The rows whose values may differ from what they were.
    pub rows: RowRanges,
}

impl Draft {
    /// Has each of these fragments take `fields`, which are whole columns, from its filling.
    ///
    /// The fragments leave the indexes that depend on any of those fields, and stay in the others.
    pub async fn fill(&mut self, fields: &BTreeSet<FieldId>, fillings: &BTreeMap<FragmentId, Filling>) -> Result<()> {
        let ids = FragmentIds::from_iter(fillings.keys().copied());
        let is_outdated = |index: &Index| index.fields().any(|id| fields.contains(&id));
        let outdated = Vec::from_iter(self.indices.iter().filter(|index| is_outdated(index)).map(|index| index.id));

        let mut filled = HashMap::new();
        let mut layouts = HashMap::new();
        for old in self.fragments_by_id(&ids).await? {
            let mut new = self.without_fields(&old, fields, &mut layouts)?;
            let Filling { values, rows } = &fillings[&old.id];
            new.files.extend(values.files.iter().cloned());
            Arc::make_mut(&mut new.bounds).extend(values.bounds.as_ref().clone());
            new.placements.retain(|(index, _)| !outdated.contains(index));
            new.revision = self.version() + 1;

            self.snapshot.indices.iter_mut().filter(|index| is_outdated(index)).for_each(|index| index.release(&old));
            self.changes.filled.insert(old.id, rows.clone());
            filled.insert(old.id, new);
        }
        self.snapshot.indices.iter_mut().for_each(Index::drop_spent_segments);
        self.edit_fragments(|list| ids.may_be_in(list), |fragment| filled.remove(&fragment.id)).await
    }

    /// `fragment` with nothing of `fields`. Files that had one layout share their new one, through `layouts`.
    fn without_fields(
        &self,
        fragment: &Fragment,
        fields: &BTreeSet<FieldId>,
        layouts: &mut HashMap<usize, Arc<Layout>>,
    ) -> Result<Fragment> {
        let mut fragment = fragment.clone();
        fragment.forget_bounds(fields);
        fragment.constants.retain(|id, _| !fields.contains(id));

        let holds_any = |layout: &Layout| layout.stored.ids().iter().any(|id| fields.contains(id));
        for file in fragment.files.iter_mut().filter(|file| holds_any(&file.layout)) {
            file.layout = match layouts.entry(Arc::as_ptr(&file.layout).addr()) {
                Entry::Occupied(seen) => seen.get().clone(),
                Entry::Vacant(new) => new.insert(Arc::new(file.layout.without(fields)?)).clone(),
            };
        }
        fragment.files.retain(|file| file.layout.stored.ids().iter().any(|&id| self.schema.node(id).is_some()));
        Ok(fragment)
    }
}

//! Adds, deletes and rewrites rows, and records that it did.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use pilum_core::Result;

use super::{Draft, NewRows, Rewrite, take_id};
use crate::{Deletion, Deletions, Entry, Fragment, FragmentId, FragmentIds, IndexedFragment, NewSegments};

/// In a new segment, it stands for rows that no fragment has. No fragment gets it.
pub(super) const NO_FRAGMENT: FragmentId = FragmentId::MAX;

impl Draft {
    /// Puts [fitted](Self::fit) `rows` after the others. Returns the id of each fragment that has live rows.
    pub async fn append(&mut self, mut rows: NewRows) -> Result<Vec<Option<FragmentId>>> {
        self.give_ids(&mut rows)?;
        let ids = Vec::from_iter(rows.fragments.iter().map(|each| (each.live_rows() > 0).then_some(each.id)));

        rows.fragments.retain(|fragment| fragment.live_rows() > 0);
        self.changes.added.add(&ids.iter().flatten().copied().collect());
        self.snapshot.fragments.0.extend(rows.fragments.into_iter().map(Arc::new).map(Entry::Item));
        self.add_all_segments(&rows.indexed).await.map(|()| ids)
    }

    /// Deletes rows, as they were prepared for the fragments that are here. One with no row left is removed.
    pub async fn delete(&mut self, deletions: &BTreeMap<FragmentId, Deletion>) -> Result<()> {
        let mut emptied = Vec::new();
        let delete = |old: &Arc<Fragment>| {
            let new = Fragment { deletions: deletions.get(&old.id)?.result.clone(), ..Fragment::clone(old) };
            if new.live_rows() > 0 {
                return Some(vec![Arc::new(new)]);
            }
            emptied.push(old.clone());
            Some(Vec::new())
        };
        let ids = FragmentIds::from_iter(deletions.keys().copied());
        self.replace_fragments(|list| ids.may_be_in(list), delete).await?;

        self.release(&emptied);
        self.changes.removed.add(&emptied.iter().map(|fragment| fragment.id).collect());
        let in_part = deletions.iter().filter(|(id, _)| !self.changes.removed.contains(**id));
        self.changes.deleted.extend(in_part.map(|(&id, deletion)| (id, deletion.rows.clone())));
        Ok(())
    }

    /// Deletes all rows of those of these fragments that are here.
    pub async fn remove_fragments(&mut self, ids: &FragmentIds) -> Result<()> {
        let removed = self.substitute(ids.iter().map(|id| (id, Vec::new())).collect()).await?;
        self.changes.removed.add(&removed);
        Ok(())
    }

    /// Gives fragments other deletions, which bring some rows back. Returns the new id of each.
    ///
    /// The change record can only add whole fragments, so each becomes a new one, with the same place and indexes.
    pub async fn revive(
        &mut self,
        deletions: &BTreeMap<FragmentId, Deletions>,
    ) -> Result<BTreeMap<FragmentId, FragmentId>> {
        let mut new_ids = BTreeMap::new();
        for &id in deletions.keys() {
            new_ids.insert(id, take_id(&mut self.snapshot.next_ids.fragment)?);
        }
        let revive = |old: &Arc<Fragment>| {
            let id = *new_ids.get(&old.id)?;
            let deletions = deletions[&old.id].clone();
            Some(vec![Arc::new(Fragment { id, deletions, ..Fragment::clone(old) })])
        };
        let old_ids = FragmentIds::from_iter(deletions.keys().copied());
        self.replace_fragments(|list| old_ids.may_be_in(list), revive).await?;

        self.changes.removed.add(&old_ids);
        self.changes.added.add(&new_ids.values().copied().collect());
        Ok(new_ids)
    }

    /// Puts the new fragments of each group where its old ones are, which must all be here.
    ///
    /// The new fragments may have deleted rows already, where rivals deleted those from the old ones.
    pub async fn rewrite(&mut self, rewrite: Rewrite) -> Result<()> {
        let Rewrite { groups, mut rows } = rewrite;
        self.give_ids(&mut rows)?;

        let mut new = rows.fragments.into_iter().map(Arc::new);
        let mut substitutes = HashMap::new();
        let (mut added, mut moved_to) = (Vec::new(), Vec::new());
        for (old, count) in groups {
            let mut group = Vec::from_iter(new.by_ref().take(count).filter(|fragment| fragment.live_rows() > 0));
            let are_new = old.iter().all(|fragment| self.changes.added.contains(fragment.id));
            let ids = if are_new { &mut added } else { &mut moved_to };
            ids.extend(group.iter().map(|fragment| fragment.id));

            // The first old fragment is replaced by the whole group, and the others by nothing.
            substitutes.extend(old.iter().map(|fragment| (fragment.id, std::mem::take(&mut group))));
        }

        let gone = self.substitute(substitutes).await?;
        self.changes.record_rewrite(&gone, &added.into_iter().collect(), &moved_to.into_iter().collect());
        self.add_all_segments(&rows.indexed).await
    }

    /// Puts any number of others in the place of each of some fragments. Returns those that were here.
    async fn substitute(&mut self, mut substitutes: HashMap<FragmentId, Vec<Arc<Fragment>>>) -> Result<FragmentIds> {
        let ids = FragmentIds::from_iter(substitutes.keys().copied());
        let mut gone = Vec::new();
        let substitute = |old: &Arc<Fragment>| substitutes.remove(&old.id).inspect(|_| gone.push(old.clone()));
        self.replace_fragments(|list| ids.may_be_in(list), substitute).await?;

        self.release(&gone);
        Ok(gone.iter().map(|fragment| fragment.id).collect())
    }

    /// Gives the fragments of `rows` ids that were never used, there and in their segments.
    fn give_ids(&mut self, rows: &mut NewRows) -> Result<()> {
        let mut final_ids = HashMap::new();
        for fragment in &mut rows.fragments {
            let id = take_id(&mut self.snapshot.next_ids.fragment)?;
            final_ids.insert(std::mem::replace(&mut fragment.id, id), id);
        }
        let segments = rows.indexed.iter_mut().flat_map(|new| &mut new.segments);
        for IndexedFragment { id, .. } in segments.flat_map(|segment| &mut segment.fragments) {
            *id = final_ids.get(id).copied().unwrap_or(NO_FRAGMENT);
        }
        Ok(())
    }

    async fn add_all_segments(&mut self, indexed: &[NewSegments]) -> Result<()> {
        for new in indexed {
            self.add_segments(new).await?;
        }
        Ok(())
    }
}

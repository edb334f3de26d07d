//! Creates, extends and drops indexes.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use pilum_core::{Error, Result};

use super::{Draft, take_id};
use crate::{Fragment, FragmentIds, Index, IndexDefinition, IndexedFragment, NewSegments, Segment, Snapshot};

impl Draft {
    /// Adds an index with no segments, and returns its definition. If that has no name, one is chosen.
    pub fn create_index(&mut self, given: &IndexDefinition, replace: bool) -> Result<IndexDefinition> {
        let replaced = || Error::Conflict("the indexed column was replaced meanwhile".into());
        let nodes = given.fields().map(|id| self.schema.node(id).ok_or_else(replaced)).collect::<Result<Vec<_>>>()?;
        let names = nodes.iter().take(given.key_fields().count()).map(|&node| &self.schema.fields()[node].name[..]);
        let columns = Vec::from_iter(names).join("_");
        let name = if given.name.is_empty() { self.default_name(given, &columns) } else { given.name.clone() };

        if let Ok(other) = self.index(&name) {
            if !other.has_keys_of(given) || given.name.is_empty() && other.kind != given.kind {
                return Err(Error::invalid(format!(
                    "another index is already named {name:?}; give this one another name"
                )));
            }
            if !replace {
                return Err(Error::invalid(format!(
                    "the index {name:?} already exists; replace it, or give another name"
                )));
            }
        }

        let definition = IndexDefinition { name, ..given.clone() };
        let id = take_id(&mut self.snapshot.next_ids.index)?;
        let is_primary_key =
            self.primary_key().is_some_and(|key| key.name == definition.name && key.kind == given.kind);
        self.snapshot.indices.retain(|other| other.name != definition.name);
        self.snapshot.indices.push(Index { is_primary_key, ..Index::new(definition.clone(), id) });
        Ok(definition)
    }

    /// Makes the keys of the index with this name the primary key, or with `None` has no key. It checks no row.
    pub fn set_primary_key(&mut self, name: Option<&str>) {
        self.snapshot.indices.iter_mut().for_each(|index| index.is_primary_key = Some(&index.name[..]) == name);
    }

    /// `{column}_idx`, or `{column}_{kind}_idx` if the same index has that name or another has the short one.
    fn default_name(&self, index: &IndexDefinition, column: &str) -> String {
        let steps = index.path().unwrap_or_default().split(['$', '.', '[', ']', '"']).filter(|step| !step.is_empty());
        let stem = steps.fold(column.replace('"', ""), |name, step| format!("{name}_{step}"));
        let short = format!("{stem}_idx");
        let long = format!("{stem}_{}_idx", index.kind.to_lowercase());

        let is_same = |other: &Index| other.has_keys_of(index) && other.kind == index.kind;
        if self.index(&long).is_ok_and(is_same) || self.index(&short).is_ok_and(|other| !is_same(other)) {
            long
        } else {
            short
        }
    }

    /// Removes an index. What fragments record of it means nothing from then on.
    pub fn drop_index(&mut self, name: &str) -> Result<()> {
        self.index(name)?;
        self.snapshot.indices.retain(|index| index.name != name);
        Ok(())
    }

    /// Takes all segments from the indexes that are `chosen`.
    pub fn empty_indices(&mut self, chosen: impl Fn(&Index) -> bool) -> Result<()> {
        let Snapshot { indices, next_ids, .. } = &mut self.snapshot;
        for index in indices.iter_mut().filter(|index| chosen(index)) {
            let emptied = Index::new(index.definition.clone(), take_id(&mut next_ids.index)?);
            *index = Index { is_primary_key: index.is_primary_key, ..emptied };
            self.doubted.all_keys |= index.is_primary_key;
        }
        Ok(())
    }

    /// Takes these fragments out of every index.
    pub async fn uncover(&mut self, ids: &FragmentIds) -> Result<()> {
        self.doubted.fragments.add(ids);
        let fragments = self.fragments_by_id(ids).await?;
        self.release(&fragments);
        let uncover = |old: &Fragment| ids.contains(old.id).then(|| Fragment { placements: Vec::new(), ..old.clone() });
        self.edit_fragments(|list| ids.may_be_in(list), uncover).await
    }

    /// Adds the segments of `new` to the same index here, unless that was dropped or its keys changed meanwhile. They take
    /// over from any that cover the same fragments.
    pub async fn add_segments(&mut self, new: &NewSegments) -> Result<()> {
        let Some(position) = self.indices.iter().position(|index| index.definition == new.index) else { return Ok(()) };
        let mut index = self.indices[position].clone();
        let mut numbers = HashMap::new();
        for segment in new.segments.iter().filter(|segment| segment.fits(&new.index, &self.schema)) {
            let first_row = index.next_row;
            for &indexed in &segment.fragments {
                numbers.insert(indexed.id, (indexed, index.next_row..index.next_row + indexed.rows));
                index.next_row += indexed.rows;
            }
            index.segments.push(Arc::new(Segment {
                file: segment.file.clone(),
                rows: first_row..index.next_row,
                placed_rows: 0,
            }));
        }

        let other_indexes = Vec::from_iter(self.indices.iter().map(|other| other.id).filter(|&id| id != index.id));
        let place = |fragment: &Fragment| {
            let (_, rows) =
                numbers.get(&fragment.id).filter(|(indexed, _)| *indexed == IndexedFragment::from(fragment))?;
            index.release(fragment);
            index.count_placed(rows.clone(), u64::saturating_add);

            let mut fragment = fragment.clone();
            fragment.placements.retain(|(id, _)| other_indexes.contains(id));
            fragment.placements.push((index.id, rows.start));
            Some(fragment)
        };
        let ids = FragmentIds::from_iter(numbers.keys().copied());
        self.edit_fragments(|list| ids.may_be_in(list), place).await?;

        index.drop_spent_segments();
        self.snapshot.indices[position] = index;
        Ok(())
    }

    /// Takes the rows of fragments that have left out of each index.
    pub(super) fn release(&mut self, fragments: &[Arc<Fragment>]) {
        for index in &mut self.snapshot.indices {
            fragments.iter().for_each(|fragment| index.release(fragment));
            index.drop_spent_segments();
        }
    }
}

impl Index {
    pub(super) fn release(&mut self, fragment: &Fragment) {
        if let Some(rows) = fragment.rows_in(self.id) {
            self.count_placed(rows, u64::saturating_sub);
        }
    }

    /// Changes the count of placed rows of the segment that holds `rows` by as many.
    fn count_placed(&mut self, rows: Range<u64>, change: fn(u64, u64) -> u64) {
        if let Some((position, rows)) = self.locate(rows) {
            let segment = Arc::make_mut(&mut self.segments[position]);
            segment.placed_rows = change(segment.placed_rows, rows.end - rows.start);
        }
    }

    pub(super) fn drop_spent_segments(&mut self) {
        self.segments.retain(|segment| segment.placed_rows > 0);
    }
}

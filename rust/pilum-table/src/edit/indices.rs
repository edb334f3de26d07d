//! Creates, extends and drops indexes.

use std::collections::HashSet;

use pilum_core::{Error, Result};

use super::NO_FRAGMENT;
use crate::{Index, Snapshot};

impl Snapshot {
    /// Adds `index`, and returns it as it was added. If its name is empty, one is chosen.
    pub fn create_index(&mut self, index: &Index, replace: bool) -> Result<Index> {
        let node = self.schema.node(index.field);
        let column = &self.schema.fields()
            [node.ok_or_else(|| Error::Conflict("the indexed column was replaced meanwhile".into()))?]
        .name;
        let holder = |name: &str| self.indices.iter().find(|other| other.name == name);
        let is_twin =
            |other: &Index| other.field == index.field && other.kind == index.kind && other.path() == index.path();
        let name = if index.name.is_empty() {
            let steps = index
                .path()
                .into_iter()
                .flat_map(|path| path.split(['$', '.', '[', ']', '"']))
                .filter(|step| !step.is_empty());
            let column = steps.fold(column.replace('"', ""), |name, step| format!("{name}_{step}"));
            let [short, long] = [format!("{column}_idx"), format!("{column}_{}_idx", index.kind.to_lowercase())];
            if holder(&long).is_some_and(is_twin) || holder(&short).is_some_and(|other| !is_twin(other)) {
                long
            } else {
                short
            }
        } else {
            index.name.clone()
        };
        match holder(&name) {
            Some(other)
                if other.field != index.field
                    || other.path() != index.path()
                    || index.name.is_empty() && !is_twin(other) =>
            {
                return Err(Error::invalid(format!(
                    "another index is already named {name:?}; give this one another name"
                )));
            }
            Some(_) if !replace => {
                return Err(Error::invalid(format!(
                    "the index {name:?} already exists; replace it, or give another name"
                )));
            }
            _ => {}
        }
        let named = Index { name, ..index.clone() };
        self.indices.retain(|other| other.name != named.name);
        self.indices.push(named.clone());
        Ok(named)
    }

    /// Removes an index.
    pub fn drop_index(&mut self, name: &str) -> Result<()> {
        let position =
            self.indices.iter().position(|index| index.name == name).ok_or_else(|| self.no_such_index(name))?;
        self.indices.remove(position);
        Ok(())
    }

    /// Adds the segments of `new` to the same index here, unless that was dropped or replaced meanwhile. They take over
    /// from any that cover the same fragments.
    pub fn add_segments(&mut self, new: &Index) {
        let Some(index) = self.indices.iter_mut().find(|index| index.is_same(new)) else { return };
        let taken: HashSet<_> = new.covered().collect();
        let covered = index.segments.iter_mut().flat_map(|segment| &mut segment.fragments);
        covered.filter(|(id, _)| taken.contains(id)).for_each(|(id, _)| *id = NO_FRAGMENT);
        index.segments.extend(new.segments.iter().cloned());
    }
}

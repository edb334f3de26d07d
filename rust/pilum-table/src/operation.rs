//! What each operation makes of a snapshot. An operation is applied to whichever snapshot is the latest, which is how
//! a writer that lost a race rebases.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use pilum_core::{Error, Result};
use uuid::Uuid;

use crate::{FieldId, Fragment, FragmentId, Index, Layout, Origin, Schema, Snapshot, Source};

/// What a write does if the dataset exists. If it does not, every mode creates it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum WriteMode {
    /// Fail.
    #[default]
    Create,
    /// Add the rows after the others.
    Append,
    /// Make a version with only the new rows and schema, and no indexes.
    Overwrite,
}

/// A change whose files are already stored.
#[derive(Debug)]
pub enum Operation {
    /// Adds fragments.
    Write {
        /// What to do with the rows that are there.
        mode: WriteMode,
        /// The schema whose ids `fragments` and `indexed` use. The commit translates them by name.
        schema: Arc<Schema>,
        /// The new fragments.
        fragments: Vec<Fragment>,
        /// Segments over the new fragments, for indexes that the dataset has.
        indexed: Vec<Index>,
    },
    /// Adds an index.
    CreateIndex {
        /// The index. If its name is empty, the commit chooses one.
        index: Index,
        /// Whether it may replace an index of that name.
        replace: bool,
    },
    /// Removes an index.
    DropIndex {
        /// Its name.
        name: String,
    },
}

impl Operation {
    /// The snapshot that follows `base`, but for its version, time and commit id.
    pub fn apply(&self, base: Option<&Snapshot>) -> Result<Snapshot> {
        let gone = || Error::Conflict("the dataset was removed during the commit".into());
        let (mut next, name) = match (self, base) {
            (Self::Write { mode: WriteMode::Create, .. }, Some(_)) => return Err(already_exists()),
            (Self::Write { mode: WriteMode::Append, schema, fragments, indexed }, Some(base)) => {
                (append(base.clone(), schema, fragments, indexed)?, "append")
            }
            (Self::Write { schema, fragments, .. }, _) => (
                append(emptied(base, schema)?, schema, fragments, &[])?,
                if base.is_some() { "overwrite" } else { "create" },
            ),
            (Self::CreateIndex { index, replace }, _) => {
                (create_index(base.ok_or_else(gone)?, index, *replace)?, "create_index")
            }
            (Self::DropIndex { name }, _) => (drop_index(base.ok_or_else(gone)?, name)?, "drop_index"),
        };
        next.operation = name.into();
        Ok(next)
    }
}

fn already_exists() -> Error {
    Error::Conflict("the dataset already exists; append to it, or overwrite it".into())
}

fn out_of_ids() -> Error {
    Error::invalid("the dataset has used up its ids; copy it to a new one")
}

/// A snapshot with no rows, and with `schema` under ids that were never used.
fn emptied(base: Option<&Snapshot>, schema: &Schema) -> Result<Snapshot> {
    let first = base.map_or(0, |base| base.next_field_id);
    let next_field_id = first.checked_add(schema.ids().len() as u32).ok_or_else(out_of_ids)?;
    Ok(Snapshot {
        uuid: base.map_or_else(Uuid::new_v4, |base| base.uuid),
        version: 0,
        commit_id: Uuid::nil(),
        timestamp_us: 0,
        operation: String::new(),
        schema: Arc::new(schema.renumbered(&|id| first + schema.node(id).unwrap_or(0) as u32)?),
        fragments: Vec::new(),
        indices: Vec::new(),
        sources: Vec::new(),
        next_field_id,
        next_fragment_id: base.map_or(0, |base| base.next_fragment_id),
    })
}

fn append(mut next: Snapshot, schema: &Schema, fragments: &[Fragment], indexed: &[Index]) -> Result<Snapshot> {
    let ids = next.schema.match_by_name(schema.fields(), |given, wanted| wanted.is_nullable() || !given.is_nullable());
    let ids =
        ids.map_err(|cause| Error::Conflict(format!("another writer changed the columns meanwhile, and {cause}")))?;
    let field = |id: FieldId| schema.node(id).map_or(id, |node| ids[node]);

    let same_coverings = schema.coverings().into_iter().map(|ids| ids.map(field)).eq(next.schema.coverings());
    next.schema = next.schema.widened_for([&**schema.arrow()])?;
    for (&id, categories) in &schema.categories {
        Arc::make_mut(&mut next.schema).add_categories(field(id), categories)?;
    }

    let mut layouts: HashMap<*const Layout, Arc<Layout>> = HashMap::new();
    let mut adopted: HashSet<String> = next.sources.iter().map(|source| source.path.clone()).collect();
    let mut final_ids: HashMap<FragmentId, FragmentId> = HashMap::new();
    for fragment in fragments {
        let mut fragment = fragment.clone();
        final_ids.insert(std::mem::replace(&mut fragment.id, next.next_fragment_id), fragment.id);
        next.next_fragment_id = next.next_fragment_id.checked_add(1).ok_or_else(out_of_ids)?;
        (fragment.bounds, fragment.constants) = (rekeyed(fragment.bounds, field), rekeyed(fragment.constants, field));
        // A covering was checked against the declaration that the writer saw.
        fragment.coverings = if same_coverings { rekeyed(fragment.coverings, field) } else { BTreeMap::new() };
        for file in &mut fragment.files {
            file.layout = match layouts.entry(Arc::as_ptr(&file.layout)) {
                Entry::Occupied(seen) => seen.get().clone(),
                Entry::Vacant(new) => {
                    let stored = file.layout.stored.renumbered(&field)?;
                    new.insert(Arc::new(Layout { stored, leaves: file.layout.leaves.clone() })).clone()
                }
            };
            if let Origin::Adopted { modified_ns } = file.origin {
                if !adopted.insert(file.path.clone()) {
                    return Err(Error::invalid(format!(
                        "{} is already in the dataset; adopt each file once",
                        file.path
                    )));
                }
                next.sources.push(Source {
                    path: file.path.clone(),
                    size: file.size,
                    modified_ns,
                    fragment: fragment.id,
                });
            }
        }
        if fragment.rows > 0 {
            next.fragments.push(Arc::new(fragment));
        }
    }

    // Segments of an index that was dropped meanwhile are left out.
    for new in indexed {
        let same =
            |index: &&mut Index| index.name == new.name && index.kind == new.kind && index.field == field(new.field);
        if let Some(index) = next.indices.iter_mut().find(same) {
            index.segments.extend(new.segments.iter().cloned().map(|mut segment| {
                segment.fragments.iter_mut().for_each(|(id, _)| *id = final_ids[id]);
                segment
            }));
        }
    }
    Ok(next)
}

fn rekeyed<T>(by_field: BTreeMap<FieldId, T>, field: impl Fn(FieldId) -> FieldId) -> BTreeMap<FieldId, T> {
    by_field.into_iter().map(|(id, value)| (field(id), value)).collect()
}

fn create_index(base: &Snapshot, index: &Index, replace: bool) -> Result<Snapshot> {
    let node = base.schema.node(index.field);
    let column = &base.schema.fields()
        [node.ok_or_else(|| Error::Conflict("the indexed column was replaced meanwhile".into()))?]
    .name;
    let holder = |name: &str| base.indices.iter().find(|other| other.name == name);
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
            return Err(Error::invalid(format!("another index is already named {name:?}; give this one another name")));
        }
        Some(_) if !replace => {
            return Err(Error::invalid(format!("the index {name:?} already exists; replace it, or give another name")));
        }
        _ => {}
    }
    let mut next = base.clone();
    next.indices.retain(|other| other.name != name);
    next.indices.push(Index { name, ..index.clone() });
    Ok(next)
}

fn drop_index(base: &Snapshot, name: &str) -> Result<Snapshot> {
    let mut next = base.clone();
    next.indices.retain(|index| index.name != name);
    if next.indices.len() == base.indices.len() {
        return Err(base.no_such_index(name));
    }
    Ok(next)
}

//! Adds, deletes and rewrites rows.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use pilum_core::types::fits_nulls;
use pilum_core::{Error, Result};
use uuid::Uuid;

use super::{NO_FRAGMENT, out_of_ids};
use crate::{Deletions, FieldId, Fragment, FragmentId, Index, Layout, Origin, Schema, Snapshot, Source, manifest};

/// What a write does if the dataset exists. If it does not, every mode creates it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WriteMode {
    /// Fail.
    #[default]
    Create,
    /// Add the rows after the others.
    Append,
    /// Make a version with only the new rows and schema, and no indexes.
    Overwrite,
}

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
    pub indexed: Vec<Index>,
}

/// The live rows of some fragments, in new files.
#[derive(Debug, Clone)]
pub struct Rewrite {
    /// Each run of neighbours that was read, and how many of the new fragments take its place.
    pub groups: Vec<(Vec<Arc<Fragment>>, usize)>,
    /// The new fragments of all groups, in order.
    pub rows: NewRows,
}

impl Snapshot {
    /// The version that a write of `rows` makes of `latest`.
    pub fn written(latest: Option<&Self>, mode: WriteMode, rows: &NewRows) -> Result<Self> {
        let mut next = match (mode, latest) {
            (WriteMode::Create, Some(_)) => {
                return Err(Error::Conflict("the dataset already exists; append to it, or overwrite it".into()));
            }
            (WriteMode::Append, Some(latest)) => latest.next("append"),
            _ => emptied(latest, &rows.schema)?,
        };
        next.add_rows(rows)?;
        Ok(next)
    }

    /// Puts `rows` after the others.
    pub fn add_rows(&mut self, rows: &NewRows) -> Result<()> {
        let NewRows { schema, fragments, indexed, .. } = rows;
        // Ids outlast a rename, a drop or a widening that another writer made meanwhile.
        let ids = if rows.dataset == Some(self.uuid) && self.schema.can_read(schema) {
            schema.ids().to_vec()
        } else {
            let ids = self.schema.match_by_name(schema.fields(), fits_nulls);
            ids.map_err(|cause| Error::Conflict(format!("another writer changed the columns meanwhile, and {cause}")))?
        };
        let field = |id: FieldId| schema.node(id).map_or(id, |node| ids[node]);
        let written_as = schema.renumbered(&field)?;
        self.schema = self.schema.widened_for([&**schema.arrow()])?;
        for (&id, categories) in &written_as.categories {
            if written_as.plain_type(id) == self.schema.plain_type(id) {
                Arc::make_mut(&mut self.schema).add_categories(id, categories)?;
            }
        }
        let outdated = self.schema.outdated_since(&written_as);
        let mut layouts: HashMap<*const Layout, Arc<Layout>> = HashMap::new();
        let mut adopted = None;
        let mut final_ids: HashMap<FragmentId, FragmentId> = HashMap::new();
        for fragment in fragments {
            let mut fragment = fragment.clone();
            final_ids.insert(std::mem::replace(&mut fragment.id, self.next_fragment_id), fragment.id);
            self.next_fragment_id =
                Some(self.next_fragment_id.saturating_add(1)).filter(|&id| id != NO_FRAGMENT).ok_or_else(out_of_ids)?;
            (fragment.bounds, fragment.constants) =
                (rekeyed(fragment.bounds, field), rekeyed(fragment.constants, field));
            fragment.coverings = rekeyed(fragment.coverings, field);
            outdated.forget(&mut fragment);
            for file in &mut fragment.files {
                file.layout = match layouts.entry(Arc::as_ptr(&file.layout)) {
                    Entry::Occupied(seen) => seen.get().clone(),
                    Entry::Vacant(new) => {
                        let stored = file.layout.stored.renumbered(&field)?;
                        new.insert(Arc::new(Layout { stored, leaves: file.layout.leaves.clone() })).clone()
                    }
                };
                if let Origin::Adopted(stamp) = &file.origin {
                    let known = || HashSet::<_>::from_iter(self.sources.iter().map(|source| source.path.clone()));
                    if !adopted.get_or_insert_with(known).insert(file.path.clone()) {
                        return Err(Error::invalid(format!(
                            "{} is already in the dataset; adopt each file once",
                            file.path
                        )));
                    }
                    self.sources.push(Source {
                        path: file.path.clone(),
                        stamp: stamp.clone(),
                        fragment: (fragment.rows > 0).then_some(fragment.id),
                    });
                }
            }
            self.fragments.push(Arc::new(fragment));
        }
        for mut index in indexed.iter().cloned() {
            let covered = index.segments.iter_mut().flat_map(|segment| &mut segment.fragments);
            covered.for_each(|(id, _)| *id = final_ids.get(id).copied().unwrap_or(NO_FRAGMENT));
            self.add_segments(&Index { field: field(index.field), ..index });
        }
        Ok(())
    }

    /// Gives each of these fragments its new list of all deleted rows.
    pub fn set_deletions(&mut self, deletions: &BTreeMap<FragmentId, Deletions>) {
        for fragment in &mut self.fragments {
            if let Some(deleted) = deletions.get(&fragment.id) {
                Arc::make_mut(fragment).deletions = Some(deleted.clone());
            }
        }
    }

    /// Puts the new fragments of each group where its old ones are, which must all be here. Returns the new ids.
    pub fn rewrite(&mut self, rewrite: &Rewrite) -> Result<Vec<FragmentId>> {
        let old_count = self.fragments.len();
        self.add_rows(&rewrite.rows)?;
        let new = self.fragments.split_off(old_count);
        let ids = new.iter().map(|fragment| fragment.id).collect();
        let (mut new, mut replacements) = (new.into_iter(), HashMap::new());
        for (old, count) in &rewrite.groups {
            let mut group = Vec::from_iter(new.by_ref().take(*count));
            replacements.extend(old.iter().map(|fragment| (fragment.id, std::mem::take(&mut group))));
        }
        let replace = |fragment: Arc<Fragment>| replacements.remove(&fragment.id).unwrap_or_else(|| vec![fragment]);
        self.fragments = std::mem::take(&mut self.fragments).into_iter().flat_map(replace).collect();
        Ok(ids)
    }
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
        operation: if base.is_some() { "overwrite" } else { "create" }.into(),
        schema: Arc::new(schema.renumbered(&|id| first + schema.node(id).unwrap_or(0) as u32)?),
        fragments: Vec::new(),
        indices: Vec::new(),
        sources: Vec::new(),
        next_field_id,
        next_fragment_id: base.map_or(0, |base| base.next_fragment_id),
    })
}

fn rekeyed<T>(by_field: BTreeMap<FieldId, T>, field: impl Fn(FieldId) -> FieldId) -> BTreeMap<FieldId, T> {
    by_field.into_iter().map(|(id, value)| (field(id), value)).collect()
}

impl NewRows {
    /// The rows as bytes for another process, with the time when their first file was begun. They are a manifest.
    pub fn encode(&self, started: SystemTime) -> Result<Vec<u8>> {
        let since_epoch = started.duration_since(UNIX_EPOCH).unwrap_or_default();
        manifest::encode(&Snapshot {
            uuid: self.dataset.unwrap_or_default(),
            timestamp_us: since_epoch.as_micros() as i64,
            schema: self.schema.clone(),
            fragments: self.fragments.iter().cloned().map(Arc::new).collect(),
            indices: self.indexed.clone(),
            ..emptied(None, &self.schema)?
        })
    }

    /// Reads what [`Self::encode`] gave.
    pub fn decode(bytes: &[u8]) -> Result<(Self, SystemTime)> {
        let snapshot = manifest::decode(bytes.to_vec().into(), &"a staged part")?;
        let (started, dataset) = (snapshot.timestamp(), Some(snapshot.uuid).filter(|uuid| !uuid.is_nil()));
        let fragments = snapshot.fragments.into_iter().map(Arc::unwrap_or_clone).collect();
        Ok((Self { schema: snapshot.schema, dataset, fragments, indexed: snapshot.indices }, started))
    }
}

//! The columns that a dataset gets from plain files, and the names under which it has theirs.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema as ArrowSchema};
use futures::TryStreamExt;
use pilum_core::store::Counters;
use pilum_core::{Error, FieldTree, Result};
use pilum_table::{FieldId, Fragment, NewRows, Origin, Schema, Snapshot};

use super::fingerprint::{for_each, open};
use super::fragments::refused;
use super::partitions;
use super::sources::Found;
use super::unify::{numbered, unify};
use crate::files::categories::{self, Recorder};
use crate::parquet_file::foreign_file;
use crate::transaction::Transaction;

/// What has become of the fields of earlier files. In a sync, a new file's column does not undo a rename or a drop.
#[derive(Default)]
pub(super) struct Naming {
    /// The field that each became, by its dotted name in files.
    known: BTreeMap<String, FieldId>,
    /// By their dotted names in files: the last part of each field's name in the dataset, or `None` if it was dropped.
    changed: BTreeMap<String, Option<String>>,
}

impl Naming {
    /// That of a sync of `base`.
    pub async fn of(base: &Snapshot) -> Result<Self> {
        let known = match &base.source {
            Some(source) => source.field_ids.clone(),
            // Format 1 remembers no source.
            None => names_in(base.all_fragments().await?.iter().map(Arc::as_ref)),
        };
        let fields = base.schema.fields();
        let from_files = HashSet::<_>::from_iter(known.values());
        let mut changed = BTreeMap::new();
        for (stored, &id) in &known {
            // A column that was added under the name of a dropped one is filled by the files that have such a column.
            let has_successor =
                || fields.named(stored).is_some_and(|node| !from_files.contains(&base.schema.ids()[node]));
            match base.schema.node(id).map(|node| &fields[node]) {
                Some(node) if node.name != *stored => {
                    _ = changed.insert(stored.clone(), Some(node.declared.name().clone()))
                }
                None if !has_successor() => _ = changed.insert(stored.clone(), None),
                _ => {}
            }
        }
        Ok(Self { known, changed })
    }

    /// Whether any field was renamed or dropped.
    pub fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    /// The dataset's name for a partition column, unless it was dropped.
    pub fn of_partition<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        self.changed.get(name).map_or(Some(name), Option::as_deref)
    }

    /// Those of a file's `siblings` that the dataset takes, each with its name there.
    fn taken<'a>(&'a self, file: &'a FieldTree, siblings: &[usize]) -> Vec<(usize, &'a str)> {
        let renamed =
            Vec::from_iter(siblings.iter().filter_map(|&node| self.changed.get(&file[node].name)?.as_deref()));
        let take = |&node: &usize| match self.changed.get(&file[node].name) {
            Some(name) => Some((node, name.as_deref()?)),
            None => Some((node, &file[node].declared.name()[..])).filter(|(_, own)| !renamed.contains(own)),
        };

        let mut taken = Vec::from_iter(siblings.iter().filter_map(take));
        let mut seen = HashSet::new();
        taken.retain(|(_, name)| seen.insert(*name));
        taken
    }

    /// A file's `siblings` as the dataset calls them.
    fn translate(&self, file: &FieldTree, siblings: &[usize]) -> Fields {
        let translate = |(node, name): (usize, &str)| {
            let field = Field::clone(&file[node].declared).with_name(name);
            match field.data_type() {
                DataType::Struct(_) => {
                    field.with_data_type(DataType::Struct(self.translate(file, &file[node].children)))
                }
                _ => field,
            }
        };
        self.taken(file, siblings).into_iter().map(translate).collect()
    }

    /// For each node of a file, the field of `schema` that it is, if any.
    pub fn ids(&self, file: &FieldTree, schema: &Schema) -> Vec<Option<FieldId>> {
        let mut ids = vec![None; file.nodes().len()];
        let mut parents = vec![(file.roots(), None)];
        while let Some((siblings, parent)) = parents.pop() {
            for (node, name) in self.taken(file, siblings) {
                let Some(found) = schema.fields().child(parent, name) else { continue };
                ids[node] = Some(schema.ids()[found]);
                parents.push((&file[node].children, Some(found)));
            }
        }
        ids
    }

    /// The id of each column and partition, by its name in earlier files or in the new `files`, whose rows are `rows`.
    pub fn field_ids(&self, rows: &NewRows, files: &[Arc<Found>]) -> BTreeMap<String, FieldId> {
        let mut ids = self.known.clone();
        ids.extend(names_in(&rows.fragments).into_iter().filter(|(_, id)| rows.schema.node(*id).is_some()));
        for name in BTreeSet::from_iter(files.iter().flat_map(|file| &file.partitions).map(|(name, _)| name)) {
            let node = self.of_partition(name).and_then(|name| rows.schema.fields().child(None, name));
            ids.extend(node.map(|node| (name.clone(), rows.schema.ids()[node])));
        }
        ids
    }
}

/// The ids of the fields of the adopted files of `fragments`, by their names there.
fn names_in<'a>(fragments: impl IntoIterator<Item = &'a Fragment>) -> BTreeMap<String, FieldId> {
    let files = fragments.into_iter().flat_map(|fragment| &fragment.files);
    let mut seen = HashSet::new();
    let mut ids = BTreeMap::new();
    for file in files.filter(|file| matches!(file.origin, Origin::Adopted(_))) {
        // Files that are alike share a layout, which need be read only once.
        if !seen.insert(Arc::as_ptr(&file.layout)) {
            continue;
        }
        let stored = &file.layout.stored;
        ids.extend(stored.fields().nodes().iter().map(|node| node.name.clone()).zip(stored.ids().iter().copied()));
    }
    ids
}

/// The columns of `files` and of their folders. If the dataset keeps `base`, its fields keep their ids; and unless the
/// files are to replace all its rows, they all stay.
pub(super) async fn of(
    transaction: &Transaction,
    files: &[Arc<Found>],
    naming: &Arc<Naming>,
    base: Option<&Snapshot>,
    replaces_rows: bool,
) -> Result<Arc<Schema>> {
    let kept = base.filter(|_| !replaces_rows || files.is_empty()).map(|base| ArrowSchema::clone(base.schema.arrow()));
    let mut unified = of_files(transaction, files, naming, kept).await?;

    let mut values = BTreeMap::<_, (usize, BTreeSet<_>)>::new();
    for (name, value) in files.iter().flat_map(|file| &file.partitions) {
        let Some(name) = naming.of_partition(name) else { continue };
        // Partition columns are added in the order in which they are first seen.
        let order = values.len();
        let (_, distinct) = values.entry(name).or_insert((order, BTreeSet::new()));
        distinct.extend(value.as_deref());
    }
    let mut values = Vec::from_iter(values);
    values.sort_by_key(|(_, (order, _))| *order);
    let added = values.iter().filter(|(name, _)| unified.fields.find(name).is_none());
    let added = added.map(|(name, (_, values))| Arc::new(partitions::column(name, values.iter().copied())));
    unified.fields = unified.fields.iter().cloned().chain(added).collect();

    match (numbered(unified, base), files.first().filter(|_| base.is_none())) {
        (Ok(schema), Some(first)) => with_categories(schema, first).await,
        (Err(cause), Some(first)) => Err(refused(first, cause)),
        (Err(_), None) if files.is_empty() => {
            Err(Error::NotFound("there are no whole, committed files to adopt yet".into()))
        }
        (schema, None) => schema.map(Arc::new),
    }
}

/// The columns of `files`, unified with those that are `kept`.
async fn of_files(
    transaction: &Transaction,
    files: &[Arc<Found>],
    naming: &Arc<Naming>,
    kept: Option<ArrowSchema>,
) -> Result<ArrowSchema> {
    let naming = naming.clone();
    let read = move |found: Arc<Found>, file| {
        let naming = naming.clone();
        async move {
            let reader = open(file).await?;
            let fields = naming.translate(reader.fields(), reader.fields().roots());
            Ok((ArrowSchema::new_with_metadata(fields, reader.schema().metadata().clone()), found))
        }
    };
    let mut schemas =
        transaction.settings.reporter.track("reading footers", Some(files.len() as u64), for_each(files, read), |_| 1);

    let mut unified = kept;
    let mut last = Fields::empty();
    while let Some((schema, file)) = schemas.try_next().await? {
        let known = unified.get_or_insert_with(|| schema.clone());
        let previous = std::mem::replace(&mut last, schema.fields);
        if previous != last {
            if !last.iter().any(|field| known.fields.find(field.name()).is_some()) {
                return Err(refused(&file, Error::invalid("it has no column in common with the others")));
            }
            known.fields = unify(&known.fields, &last, "").map_err(|cause| refused(&file, cause))?;
        }
    }
    Ok(unified.unwrap_or_else(ArrowSchema::empty))
}

async fn with_categories(schema: Schema, first: &Found) -> Result<Arc<Schema>> {
    let reader = open(foreign_file(&first.location, &first.stamp)).await?;
    let mut recorder = Recorder::new(&schema);
    for column in categories::columns(&schema) {
        if let Some(stored) = reader.fields().named(&schema.fields()[column].name)
            && let Some(values) = reader.first_dictionary(stored, &Counters::default()).await?
        {
            recorder.record(column, &values)?;
        }
    }
    Ok(recorder.finish())
}

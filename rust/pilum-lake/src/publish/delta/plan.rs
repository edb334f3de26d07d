//! Chooses the partitions, the column mapping and the features with which Delta describes a dataset's files.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use pilum_table::{ColumnMapping, DeltaPublication, Draft, FieldId, Fragment, Layout, Schema};

use super::statistics::{can_all_be_partitions, partition_text};
use crate::publish::columns::{self, Column, Kind};
use crate::publish::fit::Misfit;
use crate::publish::review::Examined;
use crate::publish::values::needs_partition;

pub(super) const COLUMN_MAPPING: &str = "columnMapping";
pub(super) const DELETION_VECTORS: &str = "deletionVectors";
const TIMESTAMP_NTZ: &str = "timestampNtz";

/// The physical name of each field.
type Names = BTreeMap<FieldId, String>;
/// What a reader finds a field by: the struct that holds it, if any, and its name in lower case.
type Place = (Option<FieldId>, String);

/// Whether the plan for `draft` may change with the fragments that it has `changed`, so that all must be looked at.
pub fn depends_on_all(delta: &DeltaPublication, draft: &Draft, changed: &[Arc<Fragment>]) -> bool {
    let has_rewritten = draft.changes().moved_from.iter().next().is_some();
    !delta.partition_fields.is_empty()
        || changed.iter().any(|fragment| !fragment.constants.is_empty())
        || has_rewritten && delta.column_mapping == ColumnMapping::Name
}

/// Brings `delta` up to date. It was made for the schema `previous`, unless it is new.
pub fn plan(delta: &mut DeltaPublication, previous: Option<&Schema>, examined: &mut Examined<'_>) {
    let schema = examined.draft.schema.clone();
    if examined.is_whole {
        delta.partition_fields = choose_partitions(examined);
        choose_mapping(delta, previous, examined);
    }
    let mut readable = Readable::new(delta.column_mapping, physical_names(delta, &schema), &schema);
    examined.reject(Misfit::Names, |fragment| !readable.has(fragment));

    let has_naive = |column: &&Column| column.kind == Kind::Timestamp { is_zoned: false };
    let needed = [
        (COLUMN_MAPPING, delta.column_mapping != ColumnMapping::None),
        (DELETION_VECTORS, examined.fitting().any(|fragment| !fragment.deletions.is_empty())),
        (TIMESTAMP_NTZ, columns::flattened(examined.columns).iter().any(has_naive)),
    ];
    delta.reader_features.extend(needed.into_iter().filter(|(_, is_needed)| *is_needed).map(|(name, _)| name.into()));
}

/// The names that a new file must have for some fields, in place of the dataset's.
pub fn stored_names(delta: &DeltaPublication) -> Names {
    if delta.column_mapping == ColumnMapping::Name { delta.physical_names.clone() } else { Names::new() }
}

pub(super) fn physical_names(delta: &DeltaPublication, schema: &Schema) -> Names {
    let mut names = logical_names(schema);
    names.extend(delta.physical_names.clone());
    names
}

fn logical_names(schema: &Schema) -> Names {
    schema.ids().iter().zip(schema.fields().nodes()).map(|(&id, node)| (id, node.declared.name().clone())).collect()
}

/// Delta states a constant only as a partition, and then every file must have one value of that column. So either the
/// files with constants are written again, or those with several values are split. Only new rows may change their order.
fn choose_partitions(examined: &mut Examined<'_>) -> Vec<FieldId> {
    let (draft, columns) = (examined.draft, examined.columns);
    let needs_any = |fragment: &Fragment| columns.iter().any(|column| needs_partition(fragment, column));
    let with_constants =
        Vec::from_iter(examined.fitting().filter(|each| !each.constants.is_empty() && needs_any(each)));
    let is_needed = |column: &&Column| with_constants.iter().any(|fragment| needs_partition(fragment, column));
    let partitions = Vec::from_iter(columns.iter().filter(is_needed));

    let is_mixed = |fragment: &Fragment| partitions.iter().any(|column| partition_text(fragment, column).is_none());
    let mixed = Vec::from_iter(examined.all().iter().filter(|fragment| is_mixed(fragment)));
    let can_split = |fragment: &&Arc<Fragment>| {
        draft.changes().added.contains(fragment.id)
            && !needs_any(fragment)
            && partitions.iter().all(|column| can_all_be_partitions(fragment, column))
    };
    if partitions.len() < columns.len() && mixed.iter().all(can_split) && rows(&mixed) <= rows(&with_constants) {
        examined.reject(Misfit::Constants, is_mixed);
        return partitions.iter().filter_map(|column| column.field).collect();
    }
    examined.reject(Misfit::Constants, needs_any);
    Vec::new()
}

fn rows(fragments: &[&Arc<Fragment>]) -> u64 {
    fragments.iter().map(|fragment| fragment.rows).sum()
}

/// Leaves the columns unmapped for as long as every file has the dataset's names. After that, it chooses whichever of
/// mapping by id and mapping by name has fewer rows written again.
fn choose_mapping(delta: &mut DeltaPublication, previous: Option<&Schema>, examined: &Examined<'_>) {
    let schema = &examined.draft.schema;
    let unreadable_rows = |mapping, names: &Names| -> u64 {
        let mut readable = Readable::new(mapping, names.clone(), schema);
        examined.fitting().filter(|fragment| !readable.has(fragment)).map(|fragment| fragment.rows).sum()
    };
    let logical = logical_names(schema);
    if delta.column_mapping == ColumnMapping::None && unreadable_rows(ColumnMapping::None, &logical) == 0 {
        return;
    }

    let earlier = previous.map(|previous| physical_names(delta, previous)).unwrap_or_default();
    let mut names = choose_names(schema, &earlier, examined);
    let is_by_id = unreadable_rows(ColumnMapping::Id, &names) <= unreadable_rows(ColumnMapping::Name, &names);
    delta.column_mapping = if is_by_id { ColumnMapping::Id } else { ColumnMapping::Name };
    names.retain(|id, name| logical.get(id) != Some(name));
    delta.physical_names = names;
}

/// For each field: its name in the files that have no ids, or else its `earlier` one, or one that nothing else has.
fn choose_names(schema: &Schema, earlier: &Names, examined: &Examined<'_>) -> Names {
    let mut seen = HashSet::new();
    let layouts = examined.fitting().map(|fragment| &fragment.files[0].layout);
    let layouts = Vec::from_iter(layouts.filter(|layout| seen.insert(Arc::as_ptr(layout))));
    let mut in_files: HashMap<_, HashSet<_>> = HashMap::new();
    for (id, place) in layouts.iter().flat_map(|layout| places(&layout.stored)) {
        in_files.entry(place).or_default().insert(id);
    }

    // The fields that have a name already choose first, so that they keep it.
    let mut fields = Vec::from_iter(places(schema).map(|(id, (parent, _))| (id, parent)));
    fields.sort_by_key(|(id, _)| !earlier.contains_key(id));

    let logical = logical_names(schema);
    let mut names = Names::new();
    let mut taken = HashSet::new();
    for (id, parent) in fields {
        let place_of = |name: &String| (parent, name.to_lowercase());
        let is_only_its_own =
            |name: &String| in_files.get(&place_of(name)).is_none_or(|ids| ids.iter().all(|&other| other == id));
        let name_in = |layout: &&Arc<Layout>| {
            layout.stored.node(id).map(|node| layout.stored.fields()[node].declared.name().clone())
        };
        let without_ids = layouts.iter().filter(|layout| !layout.has_field_ids).find_map(name_in);
        let numbered = (id..).map(|number| format!("{}-{number}", logical[&id]));
        let fresh = layouts.iter().filter_map(name_in).chain([logical[&id].clone()]).chain(numbered);

        let mut choices = without_ids.into_iter().chain(earlier.get(&id).cloned()).chain(fresh.filter(is_only_its_own));
        if let Some(name) = choices.find(|name| !taken.contains(&place_of(name))) {
            taken.insert(place_of(&name));
            names.insert(id, name);
        }
    }
    names
}

/// Each field, with its place.
fn places(schema: &Schema) -> impl Iterator<Item = (FieldId, Place)> {
    schema
        .ids()
        .iter()
        .zip(schema.fields().nodes())
        .map(|(&id, node)| (id, (node.parent.map(|parent| schema.ids()[parent]), node.declared.name().to_lowercase())))
}

/// Tells whether a reader finds each field in a file, and takes no other for it.
struct Readable {
    mapping: ColumnMapping,
    names: Names,
    places: HashSet<Place>,
    judged: HashMap<*const Layout, bool>,
}

impl Readable {
    fn new(mapping: ColumnMapping, mut names: Names, schema: &Schema) -> Self {
        names.retain(|&id, _| schema.node(id).is_some());
        let places = places(schema).map(|(id, (parent, _))| (parent, names[&id].to_lowercase())).collect();
        Self { mapping, names, places, judged: HashMap::new() }
    }

    fn has(&mut self, fragment: &Fragment) -> bool {
        let layout = &fragment.files[0].layout;
        if self.mapping == ColumnMapping::Id {
            return layout.has_field_ids;
        }
        *self.judged.entry(Arc::as_ptr(layout)).or_insert_with(|| {
            places(&layout.stored).zip(layout.stored.fields().nodes()).all(|((id, place), node)| {
                match self.names.get(&id) {
                    Some(name) => name == node.declared.name(),
                    None => !self.places.contains(&place),
                }
            })
        })
    }
}

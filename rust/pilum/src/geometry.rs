//! Keeps what a schema's `geo` metadata claims, and the covering boxes of fragments, true as rows and columns change.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::Schema as ArrowSchema;
use pilum_core::Result;
use pilum_core::geo::GeoMetadata;
use pilum_table::{Draft, FieldId, Fragment, NewRows, Schema};

/// For each geometry column with a covering box: its id, and those of the box's four corners.
pub(crate) fn coverings(schema: &Schema) -> BTreeSet<[FieldId; 5]> {
    let declared = GeoMetadata::of(schema.arrow()).map(|geo| geo.coverings(schema.fields())).unwrap_or_default();
    declared.into_iter().map(|(geometry, [a, b, c, d])| [geometry, a, b, c, d].map(|node| schema.ids()[node])).collect()
}

/// The schema under which to write rows that came with `given`: it claims nothing of them that cannot be checked.
pub(crate) fn for_rows_of(schema: &Arc<Schema>, given: &ArrowSchema) -> Result<Arc<Schema>> {
    edited(schema, |geo| geo.keep_orientations_of(given))
}

/// `schema`, with what it claims of types and extents made true for the rows of `other` too.
pub(crate) fn widened_for(schema: &Arc<Schema>, other: &ArrowSchema) -> Result<Arc<Schema>> {
    edited(schema, |geo| geo.widen(GeoMetadata::of(other).as_ref()))
}

/// `schema`, claiming nothing that other values in `fields` could make false.
pub(crate) fn for_filled(schema: &Arc<Schema>, fields: &BTreeSet<FieldId>) -> Result<Arc<Schema>> {
    let name = |id: FieldId| Some(schema.fields()[schema.node(id)?].declared.name());
    let touched = coverings(schema).into_iter().filter(|ids| ids.iter().any(|id| fields.contains(id)));
    let is_geometry =
        |geo: &GeoMetadata, id| schema.node(id).is_some_and(|node| geo.holds_wkb(&schema.fields()[node].plain));
    edited(schema, |geo| {
        touched.filter_map(|[geometry, ..]| name(geometry)).for_each(|name| geo.drop_covering(name));
        if fields.iter().any(|&id| is_geometry(geo, id)) {
            geo.widen(None);
        }
    })
}

/// `schema`, with no extents or types of geometries.
pub(crate) fn without_extents(schema: &Arc<Schema>) -> Result<Arc<Schema>> {
    edited(schema, |geo| geo.widen(None))
}

/// `schema` with its `geo` metadata, if it has any, changed.
fn edited(schema: &Arc<Schema>, edit: impl FnOnce(&mut GeoMetadata)) -> Result<Arc<Schema>> {
    let Some(declared) = GeoMetadata::of(schema.arrow()) else { return Ok(schema.clone()) };
    let mut changed = declared.clone();
    edit(&mut changed);
    if changed == declared {
        return Ok(schema.clone());
    }
    let mut arrow = ArrowSchema::clone(schema.arrow());
    arrow.metadata.insert(GeoMetadata::KEY, changed.to_string());
    schema.with_arrow(arrow)
}

/// Whether coverings that were checked under `old` no longer count. They were checked against its declaration, with
/// room for the rounding of its types.
fn outdates_coverings(new: &Schema, old: &Schema) -> bool {
    let checked = coverings(old);
    let keeps_types = checked.iter().flatten().all(|&id| old.plain_type(id) == new.plain_type(id));
    !checked.is_empty() && (coverings(new) != checked || !keeps_types)
}

/// As [`Draft::set_schema`], and forgets the coverings that `schema` outdates.
pub(crate) async fn set_schema(draft: &mut Draft, schema: Arc<Schema>) -> Result<()> {
    if outdates_coverings(&schema, &draft.schema) {
        let forget = |fragment: &Fragment| {
            (!fragment.coverings.is_empty()).then(|| Fragment { coverings: Default::default(), ..fragment.clone() })
        };
        draft.edit_fragments(|_| true, forget).await?;
    }
    draft.set_schema(schema).await
}

/// As [`Draft::fit`], and makes the draft's claims true for the rows too.
pub(crate) async fn fit(draft: &mut Draft, rows: &NewRows) -> Result<NewRows> {
    let mut rows = draft.fit(rows)?;
    if outdates_coverings(&draft.schema, &rows.schema) {
        rows.fragments.iter_mut().for_each(|fragment| fragment.coverings.clear());
    }
    draft.set_schema(widened_for(&draft.schema, rows.schema.arrow())?).await?;
    Ok(rows)
}

/// Stops declaring each covering box that was found not to hold the geometries of `rows`.
pub(crate) async fn drop_coverings_not_in(draft: &mut Draft, rows: &NewRows) -> Result<()> {
    let schema = draft.schema.clone();
    let is_broken =
        |geometry: &FieldId| rows.fragments.iter().any(|fragment| !fragment.coverings.contains_key(geometry));
    let broken = coverings(&schema).into_iter().map(|[geometry, ..]| geometry).filter(is_broken);
    let names = broken.filter_map(|geometry| Some(schema.fields()[schema.node(geometry)?].declared.name()));
    let narrowed = edited(&schema, |geo| names.for_each(|name| geo.drop_covering(name)))?;
    set_schema(draft, narrowed).await
}

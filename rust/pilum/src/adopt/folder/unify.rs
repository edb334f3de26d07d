//! One schema for files whose columns differ. Columns and struct fields match by name.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema as ArrowSchema};
use pilum_core::types::{fits_nulls, plain_type, same_values, ticks_per_second, widens};
use pilum_core::{Error, FieldTree, Result};
use pilum_table::{Schema, Snapshot};

/// The fields of both. One that either lacks is nullable, and one that both have gets the wider of their types.
pub(super) fn unify(known: &Fields, found: &Fields, parent: &str) -> Result<Fields> {
    let nullable = |field: &FieldRef| Field::clone(field).with_nullable(true);
    let both = |field: &FieldRef| {
        found.find(field.name()).map_or(Ok(nullable(field)), |(_, other)| unify_field(field, other, parent))
    };
    let added = found.iter().filter(|field| known.find(field.name()).is_none()).map(|field| Ok(nullable(field)));
    known.iter().map(both).chain(added).collect()
}

fn unify_field(known: &Field, found: &Field, parent: &str) -> Result<Field> {
    use DataType::*;
    let name = format!("{parent}{}", known.name());
    let holds = |a: &Field, b: &Field| same_values(&a.clone().with_nullable(false), b, &fits_nulls);
    let (ours, theirs) = (plain_type(known.data_type()), plain_type(found.data_type()));
    let data_type = match (&ours, &theirs) {
        (_, Struct(theirs)) if let Struct(ours) = known.data_type() => {
            Struct(unify(ours, theirs, &format!("{name}."))?)
        }
        _ if holds(found, known) || widens(&theirs, &ours) => known.data_type().clone(),
        _ if holds(known, found) || widens(&ours, &theirs) => found.data_type().clone(),
        (List(a) | LargeList(a), List(b) | LargeList(b)) => {
            let item = Arc::new(unify_field(a, b, &format!("{name}."))?);
            if matches!((&ours, &theirs), (List(_), List(_))) { List(item) } else { LargeList(item) }
        }
        (Timestamp(a, zone), Timestamp(b, other)) if zone.is_some() == other.is_some() => {
            Timestamp(if ticks_per_second(*a) < ticks_per_second(*b) { *b } else { *a }, zone.clone())
        }
        _ => return Err(Error::invalid(format!("column {name:?} is {theirs} in it, but {ours} in the others"))),
    };
    Ok(known.clone().with_data_type(data_type).with_nullable(known.is_nullable() || found.is_nullable()))
}

/// `unified` with ids. A field that `base` has keeps its own.
pub(super) fn numbered(unified: ArrowSchema, base: Option<&Snapshot>) -> Result<Schema> {
    let Some(base) = base else { return Schema::new(Arc::new(unified), 0..) };
    let old = &base.schema;
    let mut unused = base.next_field_id()..u32::MAX;
    let fields = FieldTree::new(unified.fields())?;
    let ids = fields
        .nodes()
        .iter()
        .map_while(|node| old.fields().named(&node.name).map(|at| old.ids()[at]).or_else(|| unused.next()));
    let mut schema = Schema::new(Arc::new(unified), ids)?;
    schema.keep_categories(old);
    Ok(schema)
}

//! A dataset's columns, grown to take the columns of new rows.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema as ArrowSchema};
use pilum_core::types::{item_type, plain_type, same_values, widens, with_type};
use pilum_core::{FieldTree, Result};
use pilum_table::{Schema, Snapshot};

/// What an append does with columns that the dataset lacks, or has with a narrower type.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SchemaMode {
    /// It refuses a new column, and any value that does not fit.
    #[default]
    Strict,
    /// It adds new columns and struct fields, and widens numbers, in the same commit.
    Merge,
}

/// The schema of `snapshot` with room for rows of `given`; `None` if it has that.
pub(crate) fn evolved(snapshot: &Snapshot, given: &ArrowSchema) -> Result<Option<Arc<Schema>>> {
    let old = &snapshot.schema;
    let fields = merged(old.arrow().fields(), given.fields());
    if fields == *old.arrow().fields() {
        return Ok(None);
    }

    let tree = FieldTree::new(&fields)?;
    let mut unused = snapshot.next_field_id()..;
    let id = |name: &String| old.fields().named(name).map(|node| old.ids()[node]).or_else(|| unused.next());
    let ids = Vec::from_iter(tree.nodes().iter().map(|node| &node.name).filter_map(id));
    let mut schema =
        Schema::new(Arc::new(ArrowSchema::new_with_metadata(fields, old.arrow().metadata().clone())), ids)?;
    schema.keep_categories(old);
    Ok(Some(Arc::new(schema)))
}

/// The `old` fields, and then the `given` ones that are new.
fn merged(old: &Fields, given: &Fields) -> Fields {
    let kept = old.iter().map(|field| given.find(field.name()).map_or(field.clone(), |(_, given)| grown(field, given)));
    let new = given.iter().filter(|field| old.find(field.name()).is_none());
    kept.chain(new.map(|field| Arc::new(Field::clone(field).with_nullable(true)))).collect()
}

fn grown(old: &FieldRef, given: &Field) -> FieldRef {
    let data_type = match (old.data_type(), &plain_type(given.data_type())) {
        _ if old.extension_type_name().is_some() || same_values(given, old, &|_, _| true) => return old.clone(),
        (DataType::Struct(old), DataType::Struct(given)) => DataType::Struct(merged(old, given)),
        (old, given) if widens(old, given) && is_same_kind(old, given) => given.clone(),
        _ => return old.clone(),
    };
    Arc::new(with_type(old, data_type))
}

/// A data frame turns integers with a missing value into floats, and fixed-size vectors into plain lists. Neither is a
/// reason to change a column's type.
fn is_same_kind(old: &DataType, given: &DataType) -> bool {
    match item_type(old).zip(item_type(given)) {
        Some((a, b)) => !matches!(old, DataType::FixedSizeList(..)) && is_same_kind(a, b),
        None => old.is_null() || old.is_floating() == given.is_floating() && old.is_numeric(),
    }
}

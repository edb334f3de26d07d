//! Which kinds can index which columns.

use std::collections::HashSet;

use arrow::datatypes::DataType;
use pilum_core::types::find_type;
use pilum_core::{Error, FieldNode, Result};
use pilum_index::{IndexKind, KINDS};
use pilum_table::{IndexDefinition, Schema};

/// The names of the kinds that are `wanted`, with commas between them.
pub(crate) fn kinds_where(wanted: impl Fn(&dyn IndexKind) -> bool) -> String {
    Vec::from_iter(KINDS.iter().filter(|kind| wanted(**kind)).map(|kind| kind.name())).join(", ")
}

/// Fails, naming the kinds that would do, unless `index` can be on those of its fields that `schema` has.
pub(crate) fn check_fit(kind: &dyn IndexKind, index: &IndexDefinition, schema: &Schema) -> Result<()> {
    let node = |id| Some(&schema.fields()[schema.node(id)?]);
    if index.is_composite() && (kind.sorted().is_none() || index.path().is_some()) {
        let subject = if index.path().is_some() { "an index on a path in JSON" } else { kind.name() };
        let fitting = kinds_where(|kind| kind.sorted().is_some());
        return Err(Error::invalid(format!(
            "{subject} is on one column, and includes no other; use {fitting} on columns"
        )));
    }

    let mut seen = HashSet::new();
    if let Some(twice) = index.fields().find(|&id| !seen.insert(id)).and_then(node) {
        return Err(Error::invalid(format!(
            "the index names {:?} twice; it stores its keys without include",
            twice.name
        )));
    }
    index.key_fields().filter_map(node).try_for_each(|node| check_key(kind, index, node))?;
    index.included_fields.iter().copied().filter_map(node).try_for_each(check_included)
}

/// A struct's fields can be renamed and dropped without a new index, so no stored value has any.
fn check_included(node: &FieldNode) -> Result<()> {
    if find_type(node.plain.data_type(), |inner| matches!(inner, DataType::Struct(_))).is_some() {
        let (name, declared) = (&node.name, node.declared.data_type());
        return Err(Error::invalid(format!(
            "an index cannot include {name:?}, which is {declared}; include scalars or lists, such as the fields of a struct"
        )));
    }
    Ok(())
}

fn check_key(kind: &dyn IndexKind, index: &IndexDefinition, node: &FieldNode) -> Result<()> {
    let (name, declared, plain) = (&node.name, node.declared.data_type(), node.plain.data_type());
    let (subject, keys) = match index.path() {
        Some(_) if !plain.is_string() => {
            return Err(Error::invalid(format!("{name:?} is {declared}, not JSON text, so it has no paths")));
        }
        Some(_) => ("a path in JSON".into(), &DataType::Int64),
        None => (format!("{name:?}, which is {declared}"), plain),
    };
    if kind.fits(keys) {
        return Ok(());
    }
    let remedy = match kinds_where(|kind| kind.fits(keys)) {
        none if none.is_empty() => {
            "index a scalar, a list of scalars, a geometry, or a box with the float fields xmin, ymin, xmax and ymax"
                .into()
        }
        fitting => format!("use {fitting}"),
    };
    Err(Error::invalid(format!("{} cannot index {subject}; {remedy}", kind.name())))
}

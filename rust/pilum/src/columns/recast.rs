//! Gives columns a type that does not hold every value of their own. They are written again, as new fields.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, FieldRef, Schema as ArrowSchema};
use pilum_core::types::{conform, with_type};
use pilum_core::{Error, Result};
use pilum_table::{Draft, FieldId, Index, IndexDefinition, Schema};

use super::values::NewColumns;
use super::written::{Padding, WrittenColumns};
use crate::fit::{Purpose, fit_values};
use crate::snapshot::OpenSnapshot;
use crate::transaction::Transaction;
use crate::{geometry, primary_key};

/// Rewrites the columns of `latest` that hold the nodes of `types`, and puts them in `draft`. Their indexes are left
/// with no segments. `written` keeps the files for another attempt at the commit.
pub(super) async fn recast(
    transaction: &Transaction,
    latest: &Arc<OpenSnapshot>,
    types: &HashMap<usize, &DataType>,
    written: &mut Option<WrittenColumns>,
    draft: &mut Draft,
) -> Result<()> {
    let old = &latest.schema;
    let root_of = |node: usize| old.fields().roots()[old.fields().path_to(node)[0]];
    let roots = BTreeSet::from_iter(types.keys().map(|&node| root_of(node)));
    let keys = Vec::from_iter(primary_key::fields_of(latest).into_iter().filter_map(|id| old.node(id)).map(root_of));

    let columns = Vec::from_iter(roots.iter().map(|&root| retyped(old, root, types)));
    let purposes = roots.iter().map(|root| if keys.contains(root) { Purpose::Key } else { Purpose::Narrow });
    let columns = Arc::new(ArrowSchema::new(columns));
    let mut values = converting(columns.clone(), purposes.collect()).into_values().await?;

    let mut files = match written.take().filter(|files| files.fit(latest)) {
        Some(files) => files,
        None => WrittenColumns::new(&latest.stored, columns, Padding::LiveValue)?,
    };
    files.extend(transaction, latest, &mut values).await?;
    let new = files.schema();

    // Nodes are numbered depth first in both schemas.
    let replaced = (0..old.ids().len()).filter(|&node| roots.contains(&root_of(node)));
    let new_ids = HashMap::from_iter(replaced.map(|node| old.ids()[node]).zip(new.ids().iter().copied()));
    let schema = in_place(old, &new, &new_ids)?;
    geometry::set_schema(draft, geometry::for_filled(&schema, &new_ids.values().copied().collect())?).await?;
    files.add_to(draft).await?;
    for index in latest.indices.iter().filter(|index| index.fields().any(|id| new_ids.contains_key(&id))) {
        carry_over(index, &new_ids, draft)?;
    }
    *written = Some(files);
    Ok(())
}

/// The field of `node`, with `types` for it or for the fields within it.
fn retyped(schema: &Schema, node: usize, types: &HashMap<usize, &DataType>) -> Field {
    let field = &schema.fields()[node];
    match types.get(&node) {
        Some(&wanted) => with_type(&field.declared, wanted.clone()),
        None if field.children.is_empty() => Field::clone(&field.declared),
        None => {
            let children = field.children.iter().map(|&child| retyped(schema, child, types));
            with_type(&field.declared, DataType::Struct(children.collect()))
        }
    }
}

/// The stored values of the columns that are named as `columns` are, with the types of those.
fn converting(columns: Arc<ArrowSchema>, purposes: Vec<Purpose>) -> NewColumns<'static> {
    let quoted = columns.fields().iter().map(|field| format!("\"{}\"", field.name().replace('"', "\"\"")));
    let names = quoted.collect();
    NewColumns::function(Some(names), move |batch| {
        let convert = |((array, field), &purpose): ((_, &FieldRef), &Purpose)| {
            let fitted = fit_values(array, field.data_type(), purpose);
            let fitted = fitted.and_then(|array| Ok(conform(&array, field.data_type())?));
            fitted.map_err(|cause| Error::invalid(format!("cannot cast column {:?}: {cause}", field.name())))
        };
        let arrays = batch.columns().iter().zip(columns.fields()).zip(&purposes).map(convert);
        Ok(RecordBatch::try_new(columns.clone(), arrays.collect::<Result<_>>()?)?)
    })
}

/// `old` with the columns of `new` in the places of those with the same names.
fn in_place(old: &Schema, new: &Schema, new_ids: &HashMap<FieldId, FieldId>) -> Result<Arc<Schema>> {
    let chosen = |field: &FieldRef| new.arrow().fields().find(field.name()).map_or(field, |(_, new)| new).clone();
    let fields = Vec::from_iter(old.arrow().fields().iter().map(chosen));
    let ids = old.ids().iter().map(|id| *new_ids.get(id).unwrap_or(id));

    let mut schema =
        Schema::new(Arc::new(ArrowSchema::new_with_metadata(fields, old.arrow().metadata().clone())), ids)?;
    schema.keep_categories(old);
    schema.categories.extend(new.categories.clone());
    Ok(Arc::new(schema))
}

/// Defines `index` again on the new fields.
fn carry_over(index: &Index, new_ids: &HashMap<FieldId, FieldId>, draft: &mut Draft) -> Result<()> {
    let new_id = |id: &FieldId| *new_ids.get(id).unwrap_or(id);
    let definition = IndexDefinition {
        field: new_id(&index.field),
        further_fields: index.further_fields.iter().map(new_id).collect(),
        included_fields: index.included_fields.iter().map(new_id).collect(),
        ..index.definition.clone()
    };
    draft.create_index(&definition, true)?;
    if index.is_primary_key {
        draft.set_primary_key(Some(&index.name));
    }
    Ok(())
}

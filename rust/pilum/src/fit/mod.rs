//! Makes incoming rows fit a dataset's columns. Whatever fits without loss goes in, judged by its values.

mod evolve;
mod values;

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions, new_null_array};
use arrow::datatypes::{Field, Schema};
use pilum_core::types::same_values;
use pilum_core::{Error, Result};

pub use self::evolve::SchemaMode;
pub(crate) use self::evolve::evolved;
use self::values::{Leeway, fit_values};

/// A batch of a merge's source, with the types that `dataset` has for its columns.
///
/// A key `on` which rows match is not rounded, since it would then match another row. A struct must have all its
/// fields, since a missing one would be lost from the row that it updates.
pub(crate) fn for_merge(dataset: &pilum_table::Schema, on: &[String], batch: RecordBatch) -> Result<RecordBatch> {
    let fields = dataset.fields();
    let keys = on.iter().filter_map(|name| fields.resolve_name(name).ok());
    let roots = Vec::from_iter(keys.map(|key| fields[fields.roots()[fields.path_to(key)[0]]].declared.name()));
    with_types_of(dataset.arrow(), batch, |name| Leeway { rounds: !roots.contains(&name), fills_fields: false })
}

/// `batch` with the types that `dataset` has for its columns. Any other column stays as it is.
fn with_types_of(dataset: &Schema, batch: RecordBatch, leeway: impl Fn(&String) -> Leeway) -> Result<RecordBatch> {
    let wanted = |given: &Field| {
        let (_, wanted) = dataset.fields.find(given.name())?;
        (!same_values(given, wanted, &|_, _| true)).then_some(wanted)
    };
    if batch.schema_ref().fields().iter().all(|given| wanted(given).is_none()) {
        return Ok(batch);
    }

    let (given, mut arrays, rows) = batch.into_parts();
    let mut fields = given.fields().to_vec();
    for (field, array) in fields.iter_mut().zip(&mut arrays) {
        if let Some(wanted) = wanted(field) {
            *array = fit_values(array, wanted, leeway(wanted.name()))?;
            *field = Arc::new(Field::clone(field).with_data_type(array.data_type().clone()));
        }
    }
    let schema = Arc::new(Schema::new_with_metadata(fields, given.metadata().clone()));
    Ok(RecordBatch::try_new_with_options(schema, arrays, &RecordBatchOptions::new().with_row_count(Some(rows)))?)
}

/// A batch of an append, with the types of `dataset` and with nulls for each of its columns that `batch` lacks.
pub(crate) fn for_append(dataset: &Schema, batch: RecordBatch) -> Result<RecordBatch> {
    let batch = with_types_of(dataset, batch, |_| Leeway { rounds: true, fills_fields: true })?;
    let given = batch.schema();
    let missing = Vec::from_iter(dataset.fields().iter().filter(|field| given.fields.find(field.name()).is_none()));
    // A column that the dataset lacks may be a misspelling of a missing one, and the caller's error then names both.
    if missing.is_empty() || given.fields().iter().any(|field| dataset.fields.find(field.name()).is_none()) {
        return Ok(batch);
    }
    if let Some(required) = missing.iter().find(|field| !field.is_nullable()) {
        return Err(Error::invalid(format!("column {:?} is missing, and may not be null", required.name())));
    }

    let nulls = missing.iter().map(|field| new_null_array(field.data_type(), batch.num_rows()));
    let arrays = batch.columns().iter().cloned().chain(nulls).collect();
    let fields = Vec::from_iter(given.fields().iter().chain(missing).cloned());
    Ok(RecordBatch::try_new(Arc::new(Schema::new_with_metadata(fields, given.metadata().clone())), arrays)?)
}

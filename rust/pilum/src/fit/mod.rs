//! The one conversion of values to a column's type. Whatever fits without loss goes in, judged by its values.

mod evolve;
mod kinds;
mod purpose;
mod scalars;
mod values;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::compute::CastOptions;
use arrow::datatypes::{DataType, Field, Schema};
use pilum_core::types::{conform, same_values};
use pilum_core::{Error, Result};

pub use self::evolve::SchemaMode;
pub(crate) use self::evolve::evolved;
pub(crate) use self::purpose::{Purpose, may_assign};
pub(crate) use self::values::fit_values;

/// `array` as exactly `wanted`, for a user who has named that type. An error names the first value that would change.
pub fn cast_without_loss(array: &ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
    // A dictionary keeps its order and its unused values.
    if let (Some(given), DataType::Dictionary(_, values)) = (array.as_any_dictionary_opt(), wanted) {
        let converted = given.with_values(cast_without_loss(given.values(), values)?);
        return Ok(arrow::compute::cast_with_options(
            &converted,
            wanted,
            &CastOptions { safe: false, ..Default::default() },
        )?);
    }
    Ok(conform(&fit_values(array, wanted, Purpose::Cast)?, wanted)?)
}

/// A batch of a merge's source, with the types that `dataset` has for its columns.
pub(crate) fn for_merge(dataset: &pilum_table::Schema, on: &[String], batch: RecordBatch) -> Result<RecordBatch> {
    let fields = dataset.fields();
    let keys = on.iter().filter_map(|name| fields.resolve_name(name).ok());
    let roots = Vec::from_iter(keys.map(|key| fields[fields.roots()[fields.path_to(key)[0]]].declared.name()));
    with_types_of(dataset.arrow(), batch, |name| if roots.contains(&name) { Purpose::Key } else { Purpose::Replace })
}

/// `batch` with the types that `dataset` has for its columns. Any other column stays as it is.
fn with_types_of(dataset: &Schema, batch: RecordBatch, purpose: impl Fn(&String) -> Purpose) -> Result<RecordBatch> {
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
            *array = fit_values(array, wanted.data_type(), purpose(wanted.name()))
                .map_err(|cause| Error::invalid(format!("cannot write column {:?}: {cause}", wanted.name())))?;
            *field = Arc::new(Field::clone(field).with_data_type(array.data_type().clone()));
        }
    }
    let schema = Arc::new(Schema::new_with_metadata(fields, given.metadata().clone()));
    Ok(RecordBatch::try_new_with_options(schema, arrays, &RecordBatchOptions::new().with_row_count(Some(rows)))?)
}

/// A batch of an append, with the types of `dataset` and with nulls for each of its columns that `batch` lacks.
pub(crate) fn for_append(dataset: &Schema, batch: RecordBatch) -> Result<RecordBatch> {
    let batch = with_types_of(dataset, batch, |_| Purpose::Append)?;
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

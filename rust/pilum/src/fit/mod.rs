//! Makes incoming rows fit a dataset's columns. Whatever fits without loss goes in, judged by its values.

mod evolve;
mod values;

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions, new_null_array};
use arrow::datatypes::{Field, Schema, SchemaRef};
use pilum_core::types::same_values;
use pilum_core::{Error, Result};

pub use self::evolve::SchemaMode;
pub(crate) use self::evolve::evolved;
pub(crate) use self::values::fit_values;

/// `batch` with the types that `dataset` has for its columns. Any other column stays as it is.
pub(crate) fn with_types_of(dataset: &Schema, batch: RecordBatch) -> Result<RecordBatch> {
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
            *array = fit_values(array, wanted)?;
            *field = Arc::new(Field::clone(field).with_data_type(array.data_type().clone()));
        }
    }
    let schema = Arc::new(Schema::new_with_metadata(fields, given.metadata().clone()));
    Ok(RecordBatch::try_new_with_options(schema, arrays, &RecordBatchOptions::new().with_row_count(Some(rows)))?)
}

/// What [`with_types_of`] makes of batches of `given`.
pub(crate) fn schema_with_types_of(dataset: &Schema, given: SchemaRef) -> Result<SchemaRef> {
    Ok(with_types_of(dataset, RecordBatch::new_empty(given))?.schema())
}

/// As [`with_types_of`], and with nulls for each column of `dataset` that `batch` lacks.
pub(crate) fn with_columns_of(dataset: &Schema, batch: RecordBatch) -> Result<RecordBatch> {
    let batch = with_types_of(dataset, batch)?;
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

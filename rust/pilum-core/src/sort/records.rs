//! Whole rows as strings of bytes, which the sort can carry. These are only ever temporary, since Arrow may change its
//! row format.

use std::sync::Arc;

use arrow::array::{ArrayRef, LargeBinaryArray, LargeBinaryBuilder, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use arrow::row::{RowConverter, Rows, SortField};

use crate::Result;
use crate::types::{conform, without_views};

/// One row on its way through the sort. It is stored as its key, its number, its values, and the length of those.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    /// What it is sorted by. No key may be the start of another.
    pub key: &'a [u8],
    /// What equal keys are sorted by.
    pub number: u64,
    /// Its columns, as a [`RowCodec`] encodes them.
    pub values: &'a [u8],
}

impl<'a> Record<'a> {
    /// The record that is stored as `bytes`.
    pub fn of(bytes: &'a [u8]) -> Self {
        let (rest, len) = bytes.split_last_chunk().unwrap_or((&[], &[0; 4]));
        let (rest, values) = rest.split_at(rest.len() - u32::from_le_bytes(*len) as usize);
        let (key, number) = rest.split_last_chunk().unwrap_or((&[], &[0; 8]));
        Self { key, number: u64::from_be_bytes(*number), values }
    }

    /// The stored form of each of `records`.
    pub fn store_all(records: impl Iterator<Item = Self> + Clone) -> ArrayRef {
        let sizes = records.clone().map(|record| record.key.len() + record.values.len() + 12);
        let (count, bytes) = sizes.fold((0, 0), |(count, bytes), size| (count + 1, bytes + size));
        let mut stored = LargeBinaryBuilder::with_capacity(count, bytes);
        let mut one = Vec::new();
        for Self { key, number, values } in records {
            one.clear();
            one.extend_from_slice(key);
            one.extend_from_slice(&number.to_be_bytes());
            one.extend_from_slice(values);
            one.extend_from_slice(&(values.len() as u32).to_le_bytes());
            stored.append_value(&one);
        }
        Arc::new(stored.finish())
    }
}

/// Turns rows into strings of bytes, and back. Two rows are equal just if their bytes are.
pub struct RowCodec {
    schema: SchemaRef,
    converter: RowConverter,
}

impl RowCodec {
    /// For columns of plain types.
    pub fn new<'a>(fields: impl IntoIterator<Item = &'a FieldRef>) -> Result<Self> {
        let fields = fields.into_iter().map(|field| Field::new(field.name(), without_views(field.data_type()), true));
        let schema = Schema::new(Vec::from_iter(fields));
        let sort_fields = schema.fields().iter().map(|field| SortField::new(field.data_type().clone()));
        Ok(Self { converter: RowConverter::new(sort_fields.collect())?, schema: Arc::new(schema) })
    }

    /// That of the batches which it decodes. They have no views, and may have nulls.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The bytes of each of the `rows` rows of `columns`.
    pub fn encode(&self, columns: &[ArrayRef], rows: usize) -> Result<LargeBinaryArray> {
        if columns.is_empty() {
            return Ok(LargeBinaryArray::from_iter_values(std::iter::repeat_n([], rows)));
        }
        let columns = columns.iter().zip(self.schema.fields()).map(|(array, field)| conform(array, field.data_type()));
        let encoded: Rows = self.converter.convert_columns(&columns.collect::<Result<Vec<_>, _>>()?)?;
        let mut stored = LargeBinaryBuilder::with_capacity(rows, encoded.lengths().sum());
        encoded.iter().for_each(|row| stored.append_value(row.data()));
        Ok(stored.finish())
    }

    /// The rows that were encoded as `rows`.
    pub fn decode(&self, rows: &LargeBinaryArray) -> Result<RecordBatch> {
        let parser = self.converter.parser();
        let columns = self.converter.convert_rows(rows.iter().flatten().map(|row| parser.parse(row)))?;
        let options = RecordBatchOptions::new().with_row_count(Some(arrow::array::Array::len(rows)));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
    }
}

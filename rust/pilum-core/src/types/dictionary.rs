use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray, DictionaryArray, UInt32Array, downcast_integer};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use arrow::row::{RowConverter, Rows, SortField};

/// The values that a column's dictionaries start with, in order. Parquet alone forgets their order, and unused ones.
#[derive(Debug)]
pub struct Categories {
    values: ArrayRef,
    positions: OnceLock<HashMap<Box<[u8]>, u32>>,
}

fn as_rows(array: &ArrayRef) -> Result<Rows, ArrowError> {
    RowConverter::new(vec![SortField::new(array.data_type().clone())])?.convert_columns(std::slice::from_ref(array))
}

impl Categories {
    /// From values of a plain type.
    pub fn new(values: ArrayRef) -> Self {
        Self { values, positions: OnceLock::new() }
    }

    /// The values.
    pub fn values(&self) -> &ArrayRef {
        &self.values
    }

    fn positions(&self) -> Result<&HashMap<Box<[u8]>, u32>, ArrowError> {
        if let Some(positions) = self.positions.get() {
            return Ok(positions);
        }
        let positions = as_rows(&self.values)?.iter().map(|value| value.data().into()).zip(0..).collect();
        Ok(self.positions.get_or_init(|| positions))
    }

    /// Whether `other`'s values are all among these, and in the same order.
    pub fn includes(&self, other: &Self) -> Result<bool, ArrowError> {
        let positions = self.positions()?;
        let theirs = as_rows(&other.values)?;
        let found: Option<Vec<_>> = theirs.iter().map(|value| positions.get(value.data())).collect();
        Ok(found.is_some_and(|found| found.is_sorted()))
    }

    /// `plain` as a dictionary array with keys of `key_type`. Its dictionary is these values, and then any others.
    pub fn pack(&self, plain: &ArrayRef, key_type: &DataType) -> Result<ArrayRef, ArrowError> {
        let known = self.positions()?;
        let rows = as_rows(plain)?;
        let nulls = plain.logical_nulls();

        // A value that is not among these takes the next key, and is copied from the first row that has it.
        let mut others = HashMap::new();
        let mut first_rows = Vec::new();
        let key = |(row, value): (usize, arrow::row::Row<'_>)| {
            nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| match known.get(value.data()) {
                Some(&position) => position,
                None => *others.entry(Box::<[u8]>::from(value.data())).or_insert_with(|| {
                    first_rows.push(row as u32);
                    (self.values.len() + first_rows.len() - 1) as u32
                }),
            })
        };
        let keys = super::cast(&rows.iter().enumerate().map(key).collect::<UInt32Array>(), key_type)?;
        let values = match UInt32Array::from(first_rows) {
            none if none.is_empty() => self.values.clone(),
            more => arrow::compute::concat(&[&self.values, &arrow::compute::take(plain, &more, None)?])?,
        };

        macro_rules! with_keys {
            ($key:ty) => {
                Ok(Arc::new(DictionaryArray::try_new(keys.as_primitive::<$key>().clone(), values)?))
            };
        }
        downcast_integer! {
            key_type => (with_keys),
            other => Err(ArrowError::CastError(format!("a dictionary cannot have keys of {other}"))),
        }
    }
}

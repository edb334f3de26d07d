use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray, DictionaryArray, UInt32Array, downcast_integer};
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, UInt32Type};
use arrow::error::ArrowError;
use arrow::row::{RowConverter, Rows, SortField};
use foldhash::fast::RandomState;

/// The key of each value, by its bytes in Arrow's row format.
type Positions = HashMap<Box<[u8]>, u32, RandomState>;

/// The values that a column's dictionaries start with, in order. Parquet alone forgets their order, and unused ones.
#[derive(Debug)]
pub struct Categories {
    values: ArrayRef,
    positions: OnceLock<Positions>,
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

    fn positions(&self) -> Result<&Positions, ArrowError> {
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

    /// `array` as a dictionary array with keys of `key_type`. Its dictionary is these values, and then any others that
    /// its rows have. `array` is plain, or is `u32` indices into plain values, as a file has them.
    pub fn pack(&self, array: &ArrayRef, key_type: &DataType) -> Result<ArrayRef, ArrowError> {
        let (keys, values) = match array.as_dictionary_opt::<UInt32Type>() {
            Some(coded) => self.encode_coded(coded)?,
            None => self.encode(array)?,
        };
        let keys = super::cast(&keys, key_type)?;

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

    /// The key of each row, and the dictionary.
    fn encode(&self, plain: &ArrayRef) -> Result<(UInt32Array, ArrayRef), ArrowError> {
        let known = self.positions()?;
        let rows = as_rows(plain)?;
        let nulls = plain.logical_nulls();

        // A value that is not among these takes the next key, and is copied from the first row that has it.
        let mut others = HashMap::with_hasher(RandomState::default());
        let mut first_rows = Vec::new();
        let key = |row: usize| {
            let value = rows.row(row).data();
            nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| match known.get(value) {
                Some(&position) => position,
                None => *others.entry(value).or_insert_with(|| {
                    first_rows.push(row as u32);
                    (self.values.len() + first_rows.len() - 1) as u32
                }),
            })
        };
        let keys = (0..plain.len()).map(key).collect();
        let values = match UInt32Array::from(first_rows) {
            none if none.is_empty() => self.values.clone(),
            more => concat(&[&self.values, &take(plain, &more, None)?])?,
        };
        Ok((keys, values))
    }

    /// As [`Self::encode`] of its values, but each distinct one is looked up only once.
    fn encode_coded(&self, coded: &DictionaryArray<UInt32Type>) -> Result<(UInt32Array, ArrayRef), ArrowError> {
        let used = used_indices(coded);
        let (keys_of_used, values) = self.encode(&take(coded.values(), &used, None)?)?;

        let mut key_of_index = vec![0; coded.values().len()];
        for (&index, &key) in used.values().iter().zip(keys_of_used.values()) {
            key_of_index[index as usize] = key;
        }
        // Under a null, the index can be anything.
        let keys = coded.keys().unary(|index| key_of_index.get(index as usize).copied().unwrap_or(0));
        Ok((keys, values))
    }
}

/// The indices that any row has, in the order in which they first occur.
fn used_indices(coded: &DictionaryArray<UInt32Type>) -> UInt32Array {
    let mut is_seen = vec![false; coded.values().len()];
    let is_new = |&index: &u32| !std::mem::replace(&mut is_seen[index as usize], true);
    UInt32Array::from_iter_values(coded.keys().iter().flatten().filter(is_new).take(coded.values().len()))
}

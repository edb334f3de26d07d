use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, GenericListArray, OffsetSizeTrait};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;

use crate::{Error, Result};

/// The type of the items of a plain list type.
pub fn item_type(data_type: &DataType) -> Option<&DataType> {
    use DataType::*;
    if let List(item) | LargeList(item) | FixedSizeList(item, _) = data_type { Some(item.data_type()) } else { None }
}

/// A column of lists, whichever of Arrow's plain layouts it has.
pub struct Lists {
    /// The items of these rows and no others.
    pub items: ArrayRef,
    /// Which rows are not null.
    pub nulls: Option<NullBuffer>,
    starts: Vec<usize>,
}

impl Lists {
    /// The lists of `array`.
    pub fn of(array: &dyn Array) -> Result<Self> {
        fn parts<O: OffsetSizeTrait>(list: &GenericListArray<O>) -> (ArrayRef, Vec<usize>) {
            let first = list.offsets()[0].as_usize();
            let starts: Vec<_> = list.offsets().iter().map(|offset| offset.as_usize() - first).collect();
            (list.values().slice(first, starts[list.len()]), starts)
        }
        let (items, starts) = match array.data_type() {
            DataType::List(_) => parts(array.as_list::<i32>()),
            DataType::LargeList(_) => parts(array.as_list::<i64>()),
            DataType::FixedSizeList(_, size) => {
                let starts = (0..=array.len()).map(|row| row * *size as usize);
                (array.as_fixed_size_list().values().clone(), starts.collect())
            }
            other => return Err(Error::invalid(format!("{other} is not a list"))),
        };
        Ok(Self { items, starts, nulls: array.nulls().cloned() })
    }

    /// How many rows there are.
    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Where a row's items are. A null row has none.
    pub fn span(&self, row: usize) -> Range<usize> {
        let null = self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
        self.starts[row]..self.starts[row + usize::from(!null)]
    }
}

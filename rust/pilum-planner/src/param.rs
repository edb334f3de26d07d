use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::DataType;
use datafusion_common::ScalarValue;
use pilum_core::geo::Box2D;
use pilum_core::types::{conform, plain_type};
use pilum_core::{Error, Result};

use crate::sql::{box_value, invalid};

/// The values of `$name` placeholders, by name without the `$`.
pub type Params = HashMap<String, Param>;

/// The value of a `$name` placeholder. It is never read as SQL.
///
/// It converts from Rust's numbers, booleans and strings and from a [`Box2D`], from an `Option` of those, and from a `Vec` or a tuple of them. In
/// `x IN ($name)`, a list stands for its elements.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Param(pub(crate) Value);

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Value {
    One(ScalarValue),
    List(Arc<[Param]>),
}

impl Param {
    /// The only value of `array`, which may be of any Arrow type.
    pub fn from_array(array: &ArrayRef) -> Result<Self> {
        if array.len() != 1 {
            return Err(Error::invalid(format!("a parameter is one value, not {}", array.len())));
        }
        Self::at(&conform(array, &plain_type(array.data_type()))?, 0)
    }

    /// For each row of `batch`, its one value, or else a list of its values.
    pub fn from_rows(batch: &RecordBatch) -> Result<Vec<Self>> {
        let plain = batch.columns().iter().map(|array| conform(array, &plain_type(array.data_type())));
        let plain = plain.collect::<Result<Vec<_>, _>>()?;
        let of_row = |row| match &plain[..] {
            [only] => Self::at(only, row),
            _ => plain.iter().map(|array| Self::at(array, row)).collect::<Result<Vec<_>>>().map(Self::from),
        };
        (0..batch.num_rows()).map(of_row).collect()
    }

    /// Its items if it is a list, and otherwise itself.
    pub(crate) fn items(&self) -> &[Self] {
        if let Value::List(items) = &self.0 { items } else { std::slice::from_ref(self) }
    }

    /// About how many bytes it takes in an expression.
    pub(crate) fn size(&self) -> usize {
        match &self.0 {
            Value::One(value) => size_of::<datafusion_expr::Expr>() + value.size(),
            Value::List(items) => items.iter().map(Self::size).sum(),
        }
    }

    fn at(array: &ArrayRef, row: usize) -> Result<Self> {
        let items = match array.data_type() {
            DataType::List(_) if array.is_valid(row) => array.as_list::<i32>().value(row),
            DataType::LargeList(_) if array.is_valid(row) => array.as_list::<i64>().value(row),
            _ => return Ok(Self(Value::One(ScalarValue::try_from_array(array, row).map_err(invalid)?))),
        };
        Ok(Self(Value::List((0..items.len()).map(|item| Self::at(&items, item)).collect::<Result<_>>()?)))
    }
}

macro_rules! param_from {
    ($($type:ty),*) => {$(
        impl From<$type> for Param {
            fn from(value: $type) -> Self {
                Self(Value::One(value.into()))
            }
        }
    )*};
}

param_from!(bool, i32, i64, u32, u64, f32, f64, &str, String);

impl From<Box2D> for Param {
    fn from(window: Box2D) -> Self {
        Self(Value::One(box_value(window)))
    }
}

impl From<&[u8]> for Param {
    fn from(bytes: &[u8]) -> Self {
        Self(Value::One(ScalarValue::Binary(Some(bytes.into()))))
    }
}

impl<T: Into<Param>> From<Option<T>> for Param {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self(Value::One(ScalarValue::Null)), Into::into)
    }
}

impl<T: Into<Param>> From<Vec<T>> for Param {
    fn from(values: Vec<T>) -> Self {
        Self(Value::List(values.into_iter().map(Into::into).collect()))
    }
}

impl<A: Into<Param>, B: Into<Param>> From<(A, B)> for Param {
    fn from((a, b): (A, B)) -> Self {
        vec![a.into(), b.into()].into()
    }
}

impl<A: Into<Param>, B: Into<Param>, C: Into<Param>> From<(A, B, C)> for Param {
    fn from((a, b, c): (A, B, C)) -> Self {
        vec![a.into(), b.into(), c.into()].into()
    }
}

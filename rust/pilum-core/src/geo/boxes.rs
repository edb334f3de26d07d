use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, StructArray};
use arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, Field, Fields, Float64Type};

use super::{Box2D, CORNERS, wkb};
use crate::value::for_each_key;
use crate::{Error, Result};

/// If `data_type` is a box, the positions of its [`CORNERS`] among its fields.
///
/// A box is a struct with those four float fields, in any order and beside any others.
pub fn corner_fields(data_type: &DataType) -> Option<[usize; 4]> {
    let DataType::Struct(fields) = data_type else { return None };
    let find = |name| fields.find(name).filter(|(_, field)| field.data_type().is_floating()).map(|(at, _)| at);
    let [xmin, ymin, xmax, ymax] = CORNERS.map(find);
    Some([xmin?, ymin?, xmax?, ymax?])
}

/// Whether values of this plain type can be geometries in WKB.
pub fn is_geometry(data_type: &DataType) -> bool {
    data_type.is_binary()
}

/// A column of boxes, in `f64`.
#[derive(Debug, Clone)]
pub struct Boxes {
    corners: [ScalarBuffer<f64>; 4],
    nulls: Option<NullBuffer>,
}

impl Boxes {
    /// The type of the boxes that Pilum makes.
    pub fn data_type() -> DataType {
        DataType::Struct(fields())
    }

    /// The boxes of a box column or of a geometry column.
    pub fn of(array: &dyn Array) -> Result<Self> {
        match corner_fields(array.data_type()) {
            Some(places) => {
                let boxes = Self::from_corners(places.map(|at| array.as_struct().column(at)))?;
                Ok(Self { nulls: NullBuffer::union(array.nulls(), boxes.nulls()), ..boxes })
            }
            None => Self::of_geometries(array, None),
        }
    }

    /// From an array of numbers for each of the [`CORNERS`]. A box is null where any of them is.
    pub fn from_corners(corners: [&ArrayRef; 4]) -> Result<Self> {
        let [xmin, ymin, xmax, ymax] = corners.map(|corner| arrow::compute::cast(corner, &DataType::Float64));
        let corners = [xmin?, ymin?, xmax?, ymax?];
        let nulls = corners.iter().fold(None, |all, corner| NullBuffer::union(all.as_ref(), corner.nulls()));
        Ok(Self { corners: corners.map(|corner| corner.as_primitive::<Float64Type>().values().clone()), nulls })
    }

    /// The box around the vertices of each geometry; null for an empty one, and for a row that is not `wanted`.
    pub fn of_geometries(array: &dyn Array, wanted: Option<&BooleanBuffer>) -> Result<Self> {
        if !is_geometry(array.data_type()) && !array.data_type().is_null() {
            return Err(Error::invalid(format!("it is {}, which is neither a box nor WKB", array.data_type())));
        }

        let mut corners = [(); 4].map(|()| Vec::with_capacity(array.len()));
        let mut valid = Vec::with_capacity(array.len());
        let mut outcome = Ok(());
        for_each_key(array, |bytes| {
            let row = valid.len();
            let bytes = bytes.filter(|_| outcome.is_ok() && wanted.is_none_or(|wanted| wanted.value(row)));
            let bounds = match bytes.map(wkb::measure) {
                Some(Ok(measured)) => measured.bounds,
                Some(Err(cause)) => {
                    outcome = Err(cause);
                    None
                }
                None => None,
            };

            valid.push(bounds.is_some());
            corners.iter_mut().zip(bounds.map_or([0.0; 4], Into::into)).for_each(|(corner, value)| corner.push(value));
        })?;
        outcome.map_err(|cause| Error::invalid(format!("it holds malformed WKB: {cause}")))?;
        Ok(Self { corners: corners.map(Into::into), nulls: Some(valid.into()) })
    }

    /// How many rows there are.
    pub fn len(&self) -> usize {
        self.corners[0].len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Which rows are not null.
    pub fn nulls(&self) -> Option<&NullBuffer> {
        self.nulls.as_ref()
    }

    /// The box in a row; any box if the row is null.
    #[inline]
    pub fn value(&self, row: usize) -> Box2D {
        let [xmin, ymin, xmax, ymax] = &self.corners;
        Box2D { xmin: xmin[row], ymin: ymin[row], xmax: xmax[row], ymax: ymax[row] }
    }

    /// The box in each row, or `None` if it is null or has a NaN coordinate: no relation holds for those.
    pub fn comparable(&self) -> impl Iterator<Item = Option<Box2D>> {
        let present = |row: &usize| self.nulls().is_none_or(|nulls| nulls.is_valid(*row));
        let ordered = |stored: &Box2D| !<[f64; 4]>::from(*stored).iter().any(|corner| corner.is_nan());
        (0..self.len()).map(move |row| Some(row).filter(present).map(|row| self.value(row)).filter(ordered))
    }

    /// The boxes as an array of [`Self::data_type`].
    pub fn into_array(self) -> StructArray {
        let corners = self.corners.map(|corner| Arc::new(Float64Array::new(corner, self.nulls.clone())) as ArrayRef);
        StructArray::new(fields(), corners.into(), self.nulls)
    }
}

impl From<Box2D> for Boxes {
    fn from(only: Box2D) -> Self {
        Self { corners: <[f64; 4]>::from(only).map(|corner| vec![corner].into()), nulls: None }
    }
}

fn fields() -> Fields {
    static FIELDS: std::sync::LazyLock<Fields> = std::sync::LazyLock::new(|| {
        CORNERS.into_iter().map(|name| Field::new(name, DataType::Float64, true)).collect()
    });
    FIELDS.clone()
}

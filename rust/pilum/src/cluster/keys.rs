//! One string of bytes for each row, which sorts as the row should.

use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, LargeBinaryArray, NullArray};
use pilum_core::geo::{Boxes, GeoMetadata, corner_fields, curve_key, is_geometry};
use pilum_core::types::field_at;
use pilum_core::value::{KeyType, row_keys};
use pilum_core::{Error, Result};
use pilum_table::Schema;

pub(super) struct ClusterKeys(Vec<KeyColumn>);

struct KeyColumn {
    name: String,
    /// Its position among the columns, and then among the fields of each struct on the way to it.
    path: Vec<usize>,
    /// Whether it holds geometries or boxes, which sort along a space-filling curve. For a binary column that no
    /// metadata declares as a geometry, this is unset until its first value shows whether it is WKB.
    on_curve: OnceLock<bool>,
}

impl ClusterKeys {
    pub fn new(schema: &Schema, by: &[String]) -> Result<Self> {
        let fields = schema.fields();
        let geo = GeoMetadata::for_file(schema.arrow(), fields);
        let column = |name: &String| {
            let node = fields.resolve_name(name)?;
            let name = fields[node].name.clone();
            let data_type = fields[node].plain.data_type();
            if corner_fields(data_type).is_none() && KeyType::of(data_type).is_none() {
                let fitting = "a scalar, a geometry, or a box with the float fields xmin, ymin, xmax and ymax";
                return Err(Error::invalid(format!(
                    "cannot cluster by {name:?}, which is {data_type}; it must be {fitting}"
                )));
            }

            let declared =
                fields[node].parent.is_none() && geo.as_ref().is_some_and(|geo| geo.holds_wkb(&fields[node].plain));
            let on_curve = declared || corner_fields(data_type).is_some();
            let on_curve = if on_curve || !is_geometry(data_type) { on_curve.into() } else { OnceLock::new() };
            Ok(KeyColumn { name, path: fields.path_to(node), on_curve })
        };
        by.iter().map(column).collect::<Result<_>>().map(Self)
    }

    /// Whether it is known of every column how it sorts.
    pub fn are_settled(&self) -> bool {
        self.0.iter().all(|column| column.on_curve.get().is_some())
    }

    /// The keys of the rows of `columns`, which have plain types.
    pub fn of(&self, columns: &[ArrayRef]) -> Result<LargeBinaryArray> {
        let scalars = |column: &KeyColumn| {
            column
                .scalars(columns)
                .map_err(|cause| Error::invalid(format!("cannot cluster by {:?}: {cause}", column.name)))
        };
        row_keys(&self.0.iter().map(scalars).collect::<Result<Vec<_>>>()?)
    }
}

impl KeyColumn {
    /// Values that sort as its own should.
    fn scalars(&self, columns: &[ArrayRef]) -> Result<ArrayRef> {
        let array = field_at(&columns[self.path[0]], &self.path[1..])?;
        let Some(first) = (0..array.len()).find(|&row| array.is_valid(row)) else {
            return Ok(Arc::new(NullArray::new(array.len())));
        };
        if !*self.on_curve.get_or_init(|| Boxes::of(&array.slice(first, 1)).is_ok()) {
            return Ok(array);
        }
        let boxes = Boxes::of(&array)?;
        Ok(Arc::new(LargeBinaryArray::from_iter(boxes.comparable().map(|each| each.map(|each| curve_key(&each))))))
    }
}

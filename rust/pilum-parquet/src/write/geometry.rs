//! What a file says of its geometries: Parquet's geospatial statistics, and GeoParquet's metadata.
//!
//! Both come from Pilum's own reading of the WKB, which is what filters use. The `parquet` crate's reading misjudges some
//! valid geometries and panics on others, so they are encoded as plain bytes and labelled afterwards.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use parquet::geospatial::bounding_box::BoundingBox;
use parquet::geospatial::statistics::GeospatialStatistics;
use pilum_core::geo::{Box2D, Boxes, GeoMetadata, GeometrySummary};
use pilum_core::types::field_at;
use pilum_core::{FieldTree, Result};

use super::GeoParquet;
use crate::annotation::with_children;

const GEOARROW_WKB: &str = "geoarrow.wkb";
const EXTENSION_TYPE_NAME_KEY: &str = "ARROW:extension:name";
const EXTENSION_TYPE_METADATA_KEY: &str = "ARROW:extension:metadata";

/// The geometry columns of one file, and what has been seen of them.
pub(super) struct Geometries {
    metadata: GeoMetadata,
    /// For each column that holds WKB, its name and what it has held.
    summaries: Vec<Option<(String, GeometrySummary)>>,
    coverings: Vec<Covering>,
}

/// A declared covering box: the paths to its geometry and to its corners.
#[derive(Clone)]
pub(super) struct Covering {
    geometry: usize,
    corners: [Vec<usize>; 4],
    narrow: bool,
}

impl Geometries {
    pub fn of(schema: &Schema, fields: &FieldTree, version: GeoParquet) -> Option<Self> {
        let mut metadata = GeoMetadata::for_file(schema, fields)?;
        metadata.set_version(version == GeoParquet::V2_0);
        let summary =
            |field: &Arc<Field>| metadata.holds_wkb(field).then(|| (field.name().clone(), GeometrySummary::default()));
        let summaries: Vec<_> = schema.fields().iter().map(summary).collect();
        let covering = |(geometry, corners): (usize, [usize; 4])| Covering {
            geometry: fields.path_to(geometry)[0],
            narrow: corners.iter().any(|&corner| *fields[corner].plain.data_type() != DataType::Float64),
            corners: corners.map(|corner| fields.path_to(corner)),
        };
        let coverings = metadata
            .coverings(fields)
            .into_iter()
            .map(covering)
            .filter(|covering| summaries[covering.geometry].is_some())
            .collect();
        Some(Self { metadata, summaries, coverings })
    }

    pub fn holds_wkb(&self, column: usize) -> bool {
        self.summaries[column].is_some()
    }

    /// `stored` without GeoArrow's mark on the columns that the `geo` metadata describes. Polars 1.20 cannot open a file
    /// whose Arrow schema has an extension type.
    pub fn unmarked(&self, stored: &Schema) -> Schema {
        let unmark = |(column, field): (usize, &FieldRef)| {
            let mut field = Field::clone(field);
            if self.holds_wkb(column) {
                field.metadata_mut().remove(EXTENSION_TYPE_NAME_KEY);
                field.metadata_mut().remove(EXTENSION_TYPE_METADATA_KEY);
            }
            field
        };
        Schema::new_with_metadata(
            Vec::from_iter(stored.fields().iter().enumerate().map(unmark)),
            stored.metadata().clone(),
        )
    }

    pub fn covering_of(&self, column: usize) -> Option<Covering> {
        self.coverings.iter().find(|covering| covering.geometry == column).cloned()
    }

    /// Takes in one row group of `column`, and returns its statistics if its edges are straight.
    ///
    /// Unless the row group was `covered`, the file declares no covering for the column.
    pub fn add(&mut self, column: usize, summary: GeometrySummary, covered: bool) -> Option<GeospatialStatistics> {
        let (name, all) = self.summaries[column].as_mut()?;
        let known = summary.known().filter(|_| self.metadata.is_planar(name));
        all.merge(summary);
        if !covered {
            self.metadata.drop_covering(name);
        }
        let (codes, bounds) = known?;
        let bounds = bounds.map(|bounds| BoundingBox::new(bounds.xmin, bounds.xmax, bounds.ymin, bounds.ymax));
        Some(GeospatialStatistics::new(bounds, Some(codes)))
    }

    pub fn finish(mut self) -> GeoMetadata {
        self.summaries.iter().flatten().for_each(|(name, summary)| self.metadata.describe(name, summary));
        self.metadata
    }
}

impl Covering {
    /// Whether each of `geometries` lies in its covering box. `column` gives a top-level column with its plain type.
    pub fn holds(&self, geometries: &ArrayRef, column: impl Fn(usize) -> Result<ArrayRef>) -> Result<bool> {
        let [xmin, ymin, xmax, ymax] = self
            .corners
            .each_ref()
            .map(|path| field_at(&column(path[0])?, &path[1..]).map_err(pilum_core::Error::from));
        let covers = Boxes::from_corners([&xmin?, &ymin?, &xmax?, &ymax?])?;
        let Ok(boxes) = Boxes::of(geometries) else { return Ok(false) };

        let holds = |cover: Box2D, inner: Box2D| {
            // The covering's writer may have rounded each edge to the nearest narrow float.
            let inner =
                if self.narrow { <[f64; 4]>::from(inner).map(|edge| f64::from(edge as f32)).into() } else { inner };
            // A box that wraps around has no simple range of x, so only y is compared.
            let wraps = cover.xmin > cover.xmax;
            let cover = if wraps { Box2D { xmin: inner.xmin, xmax: inner.xmax, ..cover } } else { cover };
            cover.contains(&inner)
        };
        Ok(covers
            .comparable()
            .zip(boxes.comparable())
            .all(|(cover, inner)| inner.is_none_or(|inner| cover.is_some_and(|cover| holds(cover, inner)))))
    }
}

/// `field` with no geometry marked as one, at any depth.
pub(super) fn as_bytes(field: &FieldRef) -> FieldRef {
    let field = with_children(field, |children| children.iter().map(as_bytes).collect());
    let is_geometry = field.extension_type_name() == Some(GEOARROW_WKB);
    Arc::new(if is_geometry { Field::new(field.name(), field.data_type().clone(), field.is_nullable()) } else { field })
}

/// `stored`, marked as GeoArrow wherever the file is to have Parquet's type for geometries, and nowhere else.
pub(super) fn marked(stored: &Schema, geometries: Option<&Geometries>, version: GeoParquet) -> Schema {
    let mark = |(column, field): (usize, &FieldRef)| match geometries.filter(|all| all.holds_wkb(column)) {
        _ if version == GeoParquet::V1_1 => as_bytes(field),
        Some(all) => {
            let mut marked = Field::clone(field);
            marked.metadata_mut().insert(EXTENSION_TYPE_NAME_KEY, GEOARROW_WKB);
            marked.metadata_mut().insert(EXTENSION_TYPE_METADATA_KEY, all.metadata.as_geoarrow(field.name()));
            Arc::new(marked)
        }
        None => field.clone(),
    };
    Schema::new(Vec::from_iter(stored.fields().iter().enumerate().map(mark)))
}

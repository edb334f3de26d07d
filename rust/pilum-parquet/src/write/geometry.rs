//! What a file says of its geometries: Parquet's geospatial statistics, and GeoParquet's metadata.
//!
//! Both come from Pilum's own reading of the WKB, which is what filters use. The `parquet` crate's reading misjudges some
//! valid geometries and panics on others, so they are encoded as plain bytes and labelled afterwards.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, Schema};
use parquet::arrow::arrow_writer::ArrowColumnChunk;
use parquet::basic::LogicalType;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::geospatial::bounding_box::BoundingBox;
use parquet::geospatial::statistics::GeospatialStatistics;
use parquet::schema::types::ColumnDescPtr;
use pilum_core::geo::{Box2D, Boxes, GeoMetadata, GeometrySummary};
use pilum_core::types::field_at;
use pilum_core::{FieldTree, Result};

/// The geometry columns of one file, and what has been seen of them.
pub(super) struct Geometries {
    metadata: GeoMetadata,
    /// For each column that holds WKB, its name and what it has held.
    summaries: Vec<Option<(String, GeometrySummary)>>,
    pub coverings: Vec<Covering>,
}

/// A declared covering box: the paths to its geometry and to its corners.
#[derive(Clone)]
pub(super) struct Covering {
    pub geometry: usize,
    corners: [Vec<usize>; 4],
    narrow: bool,
}

impl Geometries {
    pub fn of(schema: &Schema, fields: &FieldTree) -> Option<Self> {
        let metadata = GeoMetadata::for_file(schema, fields)?;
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

    /// Takes in one row group of `column`. Unless that was `covered`, the file declares no covering for it.
    pub fn add(&mut self, column: usize, summary: GeometrySummary, covered: bool) {
        if let Some((name, all)) = &mut self.summaries[column] {
            all.merge(summary);
            if !covered {
                self.metadata.drop_covering(name);
            }
        }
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
        let (covers, Ok(boxes)) = (Boxes::from_corners([&xmin?, &ymin?, &xmax?, &ymax?])?, Boxes::of(geometries))
        else {
            return Ok(false);
        };
        let holds = |cover: Box2D, inner: Box2D| {
            // A writer may round to the nearest narrow float, and a box that wraps around says nothing plain of x.
            let inner =
                if self.narrow { <[f64; 4]>::from(inner).map(|edge| f64::from(edge as f32)).into() } else { inner };
            if cover.xmin > cover.xmax { Box2D { xmin: inner.xmin, xmax: inner.xmax, ..cover } } else { cover }
                .contains(&inner)
        };
        Ok(covers
            .comparable()
            .zip(boxes.comparable())
            .all(|(cover, inner)| inner.is_none_or(|inner| cover.is_some_and(|cover| holds(cover, inner)))))
    }
}

/// `field` with no geometry marked as one, at any depth.
pub(super) fn as_bytes(field: &Field) -> Field {
    use DataType::*;
    let inner = |field: &Arc<Field>| Arc::new(as_bytes(field));
    let data_type = match field.data_type() {
        Struct(fields) => Struct(fields.iter().map(inner).collect()),
        List(item) => List(inner(item)),
        LargeList(item) => LargeList(inner(item)),
        FixedSizeList(item, size) => FixedSizeList(inner(item), *size),
        Map(entries, sorted) => Map(inner(entries), *sorted),
        other => other.clone(),
    };
    match field.extension_type_name() {
        Some("geoarrow.wkb") => Field::new(field.name(), data_type, field.is_nullable()),
        _ => field.clone().with_data_type(data_type),
    }
}

/// Makes a chunk of plain bytes into one of `leaf`, if that is a geometry. The order of its bytes then means nothing.
pub(super) fn label(
    chunk: &mut ArrowColumnChunk,
    leaf: ColumnDescPtr,
    summary: Option<&GeometrySummary>,
) -> parquet::errors::Result<()> {
    let planar = match leaf.logical_type_ref() {
        Some(LogicalType::Geometry(_)) => true,
        Some(LogicalType::Geography(_)) => false,
        _ => return Ok(()),
    };
    let (closed, plain) = (chunk.close().metadata.clone(), chunk.close_mut());
    let nulls = closed.statistics().and_then(Statistics::null_count_opt);
    let mut labelled = ColumnChunkMetaData::builder(leaf)
        .set_compression(closed.compression())
        .set_encodings_mask(*closed.encodings_mask())
        .set_page_encoding_stats(closed.page_encoding_stats().cloned().unwrap_or_default())
        .set_num_values(closed.num_values())
        .set_total_compressed_size(closed.compressed_size())
        .set_total_uncompressed_size(closed.uncompressed_size())
        .set_unencoded_byte_array_data_bytes(closed.unencoded_byte_array_data_bytes())
        .set_data_page_offset(closed.data_page_offset())
        .set_dictionary_page_offset(closed.dictionary_page_offset())
        .set_statistics(Statistics::byte_array(None, None, None, nulls, false));
    if let Some((codes, bounds)) = summary.filter(|_| planar).and_then(GeometrySummary::known) {
        let bounds = bounds.map(|bounds| BoundingBox::new(bounds.xmin, bounds.xmax, bounds.ymin, bounds.ymax));
        labelled = labelled.set_geo_statistics(Box::new(GeospatialStatistics::new(bounds, Some(codes))));
    }
    (plain.metadata, plain.column_index) = (labelled.build()?, None);
    Ok(())
}

use std::collections::BTreeSet;
use std::fmt;

use arrow::array::Array;
use arrow::datatypes::{Field, Schema};
use serde_json::{Map, Value, json};

use super::space::{Space, is_planar};
use super::{Box2D, CORNERS, is_geometry, wkb};
use crate::types::plain_type;
use crate::value::for_each_key;
use crate::{FieldTree, Result};

const ORIENTATION: &str = "orientation";
const TYPES: [&str; 7] =
    ["Point", "LineString", "Polygon", "MultiPoint", "MultiLineString", "MultiPolygon", "GeometryCollection"];

/// The types and the extent of some geometries.
#[derive(Debug, Clone, Default)]
pub struct GeometrySummary {
    /// Their ISO codes; 0 for one that is malformed.
    codes: BTreeSet<u32>,
    bounds: Option<Box2D>,
    heights: Option<[f64; 2]>,
    /// Whether any outer ring runs clockwise, or any hole the other way.
    misoriented: bool,
}

impl GeometrySummary {
    /// The summary of a geometry column.
    pub fn of(array: &dyn Array) -> Result<Self> {
        let mut summary = Self::default();
        for_each_key(array, |bytes| match bytes.map(wkb::measure) {
            Some(Ok(one)) => {
                summary.add([one.code], one.bounds, Some(one.heights).filter(|[low, _]| !low.is_nan()));
                summary.misoriented |= one.misoriented;
            }
            Some(Err(_)) => summary.add([0], None, None),
            None => {}
        })?;
        Ok(summary)
    }

    /// Their ISO codes and the box around them, unless one is malformed.
    pub fn known(&self) -> Option<(Vec<i32>, Option<Box2D>)> {
        (!self.codes.contains(&0)).then(|| (self.codes.iter().map(|&code| code as i32).collect(), self.bounds))
    }

    /// Takes in the geometries of `other`.
    pub fn merge(&mut self, other: Self) {
        self.misoriented |= other.misoriented;
        self.add(other.codes, other.bounds, other.heights);
    }

    fn add(&mut self, codes: impl IntoIterator<Item = u32>, bounds: Option<Box2D>, heights: Option<[f64; 2]>) {
        self.heights = self.heights.into_iter().chain(heights).reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]);
        self.codes.extend(codes);
        self.bounds = self.bounds.into_iter().chain(bounds).reduce(|a, b| a.union(&b));
    }
}

/// GeoParquet's `geo` metadata. What Pilum does not know of it is kept.
#[derive(Debug, Clone, PartialEq)]
pub struct GeoMetadata(Map<String, Value>);

impl GeoMetadata {
    /// Its key in a schema's or a file's metadata.
    pub const KEY: &str = "geo";

    /// The metadata that `schema` has, if it is well formed.
    pub fn of(schema: &Schema) -> Option<Self> {
        let geo: Map<_, _> = serde_json::from_str(schema.metadata().get(Self::KEY)?).ok()?;
        geo.get("columns")?.as_object()?.values().all(Value::is_object).then_some(Self(geo))
    }

    /// The metadata for a new file of `schema`, which claims nothing of types or extents until it is told.
    ///
    /// It has the columns that the schema declares and still holds, and any others that GeoArrow marks as WKB.
    pub fn for_file(schema: &Schema, fields: &FieldTree) -> Option<Self> {
        let mut geo = Self::of(schema).map(|declared| declared.0).unwrap_or_default();
        let mut declared = geo.remove("columns");
        let mut columns = Map::new();
        for field in schema.fields() {
            let column = declared.as_mut().and_then(|declared| declared.get_mut(field.name())?.as_object_mut());
            let column = column.map(std::mem::take);
            if let Some(space) = Space::of(field, column.as_ref(), schema) {
                let mut column = column.unwrap_or_else(|| Map::from_iter([("encoding".into(), "WKB".into())]));
                space.state_in(&mut column);
                column.remove("bbox");
                column.insert("geometry_types".into(), json!([]));
                if covering(&column, fields).is_none() {
                    column.remove("covering");
                }
                columns.insert(field.name().clone(), column.into());
            }
        }
        if geo.get("primary_column").and_then(Value::as_str).is_none_or(|name| !columns.contains_key(name)) {
            geo.insert("primary_column".into(), columns.keys().next()?.clone().into());
        }
        geo.entry("version").or_insert("1.1.0".into());
        geo.insert("columns".into(), columns.into());
        Some(Self(geo))
    }

    fn columns(&self) -> impl Iterator<Item = (&String, &Map<String, Value>)> {
        let columns = self.0.get("columns").and_then(Value::as_object).into_iter().flatten();
        columns.filter_map(|(name, column)| Some((name, column.as_object()?)))
    }

    fn column(&self, name: &str) -> Option<&Map<String, Value>> {
        self.0.get("columns")?.get(name)?.as_object()
    }

    fn column_mut(&mut self, name: &str) -> Option<&mut Map<String, Value>> {
        self.0.get_mut("columns")?.get_mut(name)?.as_object_mut()
    }

    /// States GeoParquet 2 for a file that has Parquet's own type for geometries, and version 1 for any other.
    pub fn set_version(&mut self, has_parquet_type: bool) {
        let is_first =
            self.0.get("version").and_then(Value::as_str).is_some_and(|stated| stated.starts_with(['0', '1']));
        if has_parquet_type || !is_first {
            self.0.insert("version".into(), if has_parquet_type { "2.0.0" } else { "1.1.0" }.into());
        }
    }

    /// Whether the edges of a column are straight lines between coordinates.
    pub fn is_planar(&self, name: &str) -> bool {
        self.column(name).is_some_and(is_planar)
    }

    /// The CRS and the edges of a column, as the metadata of GeoArrow's extension type.
    pub fn as_geoarrow(&self, name: &str) -> String {
        let stated = |key: &str| self.column(name).and_then(|column| column.get(key)).cloned();
        let crs = stated("crs").unwrap_or("OGC:CRS84".into());
        let edges = stated("edges").filter(|_| !self.is_planar(name)).unwrap_or_default();
        let both = [("crs".to_owned(), crs), ("edges".to_owned(), edges)];
        Value::Object(both.into_iter().filter(|(_, value)| !value.is_null()).collect()).to_string()
    }

    /// Whether `field` is declared to hold WKB, and can.
    pub fn holds_wkb(&self, field: &Field) -> bool {
        let declared = |(name, column): (&String, &Map<_, _>)| {
            name == field.name() && column.get("encoding") == Some(&json!("WKB"))
        };
        is_geometry(&plain_type(field.data_type())) && self.columns().any(declared)
    }

    /// For each geometry column with a covering box, its node and those of the box's [`CORNERS`].
    pub fn coverings(&self, fields: &FieldTree) -> Vec<(usize, [usize; 4])> {
        self.columns().filter_map(|(name, column)| fields.child(None, name).zip(covering(column, fields))).collect()
    }

    /// Declares no covering box for a column.
    pub fn drop_covering(&mut self, name: &str) {
        self.column_mut(name).map(|column| column.remove("covering"));
    }

    /// Follows a change of columns. `moved` gives the new path of names for an old one, or `None` if it is gone.
    ///
    /// Returns `None` if no geometry is left.
    pub fn follow(mut self, moved: impl Fn(&[String]) -> Option<Vec<String>>) -> Option<Self> {
        let renamed = |name: &str| moved(&[name.into()])?.pop();
        let follow_column = |(name, column): (&String, &Map<String, Value>)| {
            let mut column = column.clone();
            let corners = column.get_mut("covering").and_then(|covering| covering.get_mut("bbox")?.as_object_mut());
            let mut paths = corners.into_iter().flat_map(Map::values_mut);
            let follow_path = |path: &mut Value| {
                let old = serde_json::from_value::<Vec<String>>(path.take()).ok()?;
                moved(&old).map(|new| *path = new.into())
            };
            if paths.try_for_each(follow_path).is_none() {
                drop(paths);
                column.remove("covering");
            }
            Some((renamed(name)?, Value::Object(column)))
        };

        let columns: Map<_, _> = self.columns().filter_map(follow_column).collect();
        let primary = self.0.get("primary_column").and_then(Value::as_str).and_then(renamed);
        self.0.insert("primary_column".into(), primary.or(columns.keys().next().cloned())?.into());
        self.0.insert("columns".into(), columns.into());
        Some(self)
    }

    /// Fails if a geometry column of `added` is stated to have another CRS, epoch or kind of edge than in `schema`.
    pub fn check_same_space(schema: &Schema, added: &Schema) -> Result<()> {
        let (ours, theirs) = (Self::of(schema), Self::of(added));
        let space = |schema: &Schema, geo: &Option<Self>, name: &str| {
            Space::of(schema.fields.find(name)?.1, geo.as_ref().and_then(|geo| geo.column(name)), schema)
        };
        schema.fields.iter().map(|field| field.name()).try_for_each(|name| {
            let both = space(schema, &ours, name).zip(space(added, &theirs, name));
            both.map_or(Ok(()), |(ours, theirs)| ours.check_same(&theirs, name))
        })
    }

    /// Stops claiming an orientation of rings on a sphere that `added` does not claim. Their vertices cannot show it.
    pub fn keep_orientations_of(&mut self, added: &Schema) {
        let theirs = Self::of(added);
        let is_lost = |(name, column): &(&String, &Map<String, Value>)| {
            let claimed = theirs.as_ref().and_then(|theirs| theirs.column(name)?.get(ORIENTATION));
            !is_planar(column) && added.fields.find(name).is_some() && column.get(ORIENTATION) != claimed
        };
        for name in Vec::from_iter(self.columns().filter(is_lost).map(|(name, _)| name.clone())) {
            self.column_mut(&name).map(|column| column.remove(ORIENTATION));
        }
    }

    /// States what a column holds, as far as GeoParquet 1.1 can say it.
    pub fn describe(&mut self, name: &str, summary: &GeometrySummary) {
        let Some(column) = self.column_mut(name) else { return };
        let types: Option<Vec<_>> = summary.codes.iter().copied().map(type_name).collect();
        column.insert("geometry_types".into(), types.unwrap_or_default().into());

        let extent = summary.bounds.map(|Box2D { xmin, ymin, xmax, ymax }| match summary.heights {
            Some([zmin, zmax]) => vec![xmin, ymin, zmin, xmax, ymax, zmax],
            None => vec![xmin, ymin, xmax, ymax],
        });
        if summary.misoriented && is_planar(column) {
            column.remove(ORIENTATION);
        }
        // On a sphere, an edge can bulge past its ends.
        let known = !summary.codes.contains(&0) && is_planar(column);
        if let Some(extent) = extent.filter(|extent| known && extent.iter().all(|edge| edge.is_finite())) {
            column.insert("bbox".into(), extent.into());
        }
    }

    /// Widens the types, extents and orientations so that they also hold for further rows, whose metadata is `added`.
    pub fn widen(&mut self, added: Option<&Self>) {
        for name in Vec::from_iter(self.columns().map(|(name, _)| name.clone())) {
            let added = added.and_then(|added| added.0.get("columns")?.get(&name));
            let Some(column) = self.column_mut(&name) else { continue };
            if column.get(ORIENTATION) != added.and_then(|added| added.get(ORIENTATION)) {
                column.remove(ORIENTATION);
            }
            widen_types(column, added);
            widen_extent(column, added);
        }
    }
}

impl fmt::Display for GeoMetadata {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Value::Object(self.0.clone()).fmt(f)
    }
}

/// The name that GeoParquet 1.1 gives to an ISO code, if it has one.
fn type_name(code: u32) -> Option<String> {
    let shape = TYPES.get((code as usize % 1000).checked_sub(1)?)?;
    match code / 1000 {
        0 => Some(shape.to_string()),
        1 => Some(format!("{shape} Z")),
        _ => None,
    }
}

/// Makes a column's `geometry_types` take in those of the `added` column.
fn widen_types(column: &mut Map<String, Value>, added: Option<&Value>) {
    let Some(Value::Array(types)) = column.get_mut("geometry_types") else { return };
    let more = added.and_then(|added| added.get("geometry_types")?.as_array());
    // An empty list says that any type may occur.
    match more.filter(|more| !more.is_empty() && !types.is_empty()) {
        Some(more) => types.extend(Vec::from_iter(more.iter().filter(|one| !types.contains(one)).cloned())),
        None => types.clear(),
    }
}

/// Makes a column's `bbox` take in that of the `added` column, or removes it if their union is not known.
fn widen_extent(column: &mut Map<String, Value>, added: Option<&Value>) {
    let ours = column.get("bbox");
    let theirs = added.and_then(|added| added.get("bbox"));
    if ours == theirs {
        return;
    }

    // Heights are not merged, so an extent that has them is removed.
    let has_heights = ours.and_then(Value::as_array).is_some_and(|edges| edges.len() > 4);
    match extent(ours).zip(extent(theirs)).filter(|_| !has_heights) {
        Some((ours, theirs)) if ours.contains(&theirs) => {}
        Some((ours, theirs)) => {
            let union = <[f64; 4]>::from(ours.union(&theirs));
            column.insert("bbox".into(), union.to_vec().into());
        }
        None => _ = column.remove("bbox"),
    }
}

/// The part in two dimensions of an extent that does not wrap around.
fn extent(bbox: Option<&Value>) -> Option<Box2D> {
    match serde_json::from_value::<Vec<f64>>(bbox?.clone()).ok()?[..] {
        [xmin, ymin, xmax, ymax] | [xmin, ymin, _, xmax, ymax, _] => Box2D::new(xmin, ymin, xmax, ymax).ok(),
        _ => None,
    }
}

/// The nodes of the [`CORNERS`] of a column's covering box, if it declares one and they are all floats.
fn covering(column: &Map<String, Value>, fields: &FieldTree) -> Option<[usize; 4]> {
    let paths = column.get("covering")?.get("bbox")?;
    let [xmin, ymin, xmax, ymax] = CORNERS.map(|corner| {
        let names = paths.get(corner)?.as_array()?;
        let node = names.iter().try_fold(None, |parent, name| fields.child(parent, name.as_str()?).map(Some))??;
        fields[node].plain.data_type().is_floating().then_some(node)
    });
    Some([xmin?, ymin?, xmax?, ymax?])
}

//! What the coordinates of a geometry column mean: their CRS, its epoch, and the edges between them.

use arrow::datatypes::{Field, Schema};
use serde_json::{Map, Value};

use crate::{Error, Result};

/// Coordinates in WKB have one order of axes, so these are one CRS.
const LONGITUDE_LATITUDE: [&str; 2] = ["OGC:CRS84", "EPSG:4326"];
/// An SRID in this range is EPSG's code. Others mean something only to the database that gave them.
const EPSG_CODES: std::ops::RangeInclusive<u32> = 1024..=32767;
const PLANAR: &str = "planar";

/// The space of one column.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Space {
    crs: Crs,
    epoch: Option<f64>,
    edges: String,
}

#[derive(Debug, Clone, PartialEq)]
enum Crs {
    Unknown,
    LongitudeLatitude,
    /// PROJJSON, or text that PROJ reads.
    Defined(Value),
    /// A name that other readers cannot resolve.
    Opaque(String),
}

impl Crs {
    fn parse(stated: &Value, schema: &Schema) -> Self {
        let Some(text) = stated.as_str() else {
            return if stated.is_null() { Self::Unknown } else { Self::Defined(stated.clone()) };
        };
        let projjson = |text: &str| serde_json::from_str(text).ok().filter(Value::is_object).map(Self::Defined);
        let srid = text.strip_prefix("srid:").unwrap_or(text).parse::<u32>();
        match (srid, text.strip_prefix("projjson:")) {
            _ if LONGITUDE_LATITUDE.contains(&text) => Self::LongitudeLatitude,
            (Ok(0), _) => Self::Unknown,
            (Ok(code), _) if EPSG_CODES.contains(&code) => Self::parse(&format!("EPSG:{code}").into(), schema),
            // The rest is a key of the file's metadata.
            (_, Some(key)) if let Some(crs) = schema.metadata().get(key).and_then(|text| projjson(text)) => crs,
            (Ok(_), _) | (_, Some(_)) => Self::Opaque(text.into()),
            _ if text.starts_with("srid:") => Self::Opaque(text.into()),
            _ => projjson(text).unwrap_or_else(|| Self::Defined(stated.clone())),
        }
    }

    /// Text that is the same for the same CRS.
    fn name(&self) -> Option<String> {
        let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_uppercase);
        let name = match self {
            Self::Unknown => return None,
            Self::LongitudeLatitude => LONGITUDE_LATITUDE[0].into(),
            Self::Opaque(name) => name.clone(),
            Self::Defined(crs) => match crs.get("id") {
                Some(id) => format!("{}:{}", plain(&id["authority"]), plain(&id["code"])),
                None => plain(crs),
            },
        };
        Some(if LONGITUDE_LATITUDE.contains(&&name[..]) { LONGITUDE_LATITUDE[0].into() } else { name })
    }
}

impl Space {
    /// The space of `field`, by its `declared` GeoParquet metadata or else by GeoArrow's. `None` if it has neither.
    pub fn of(field: &Field, declared: Option<&Map<String, Value>>, schema: &Schema) -> Option<Self> {
        let is_geoarrow = field.extension_type_name() == Some("geoarrow.wkb");
        let extension = field.extension_type_metadata().filter(|_| is_geoarrow);
        let extension: Value = extension.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        let own_edges = extension["edges"].as_str();
        let Some(declared) = declared else {
            let crs = Crs::parse(&extension["crs"], schema);
            return is_geoarrow.then(|| Self { crs, epoch: None, edges: own_edges.unwrap_or(PLANAR).into() });
        };
        let edges = declared.get("edges").and_then(Value::as_str).unwrap_or(PLANAR);
        Some(Self {
            crs: declared.get("crs").map_or(Crs::LongitudeLatitude, |crs| Crs::parse(crs, schema)),
            epoch: declared.get("epoch").and_then(Value::as_f64),
            // GeoParquet 1.1 has one word for all edges that are not planar.
            edges: own_edges.filter(|own| edges != PLANAR && *own != PLANAR).unwrap_or(edges).into(),
        })
    }

    /// Writes it into a column's GeoParquet metadata, in terms that other readers know.
    pub fn state_in(&self, column: &mut Map<String, Value>) {
        // GeoParquet leaves `crs` out for longitude and latitude, and sets it to null if it is unknown. It asks for
        // PROJJSON, but a name is written as it is: readers take that too, and null would lose it.
        match &self.crs {
            Crs::LongitudeLatitude => column.remove("crs"),
            Crs::Defined(crs) => column.insert("crs".into(), crs.clone()),
            Crs::Unknown | Crs::Opaque(_) => column.insert("crs".into(), Value::Null),
        };
        if self.edges != PLANAR {
            column.insert("edges".into(), self.edges.clone().into());
        }
    }

    /// Fails if `added`, for the column of this `name`, is stated to be another space.
    pub fn check_same(&self, added: &Self, name: &str) -> Result<()> {
        let differs = |how: String| Err(Error::invalid(format!("column {name:?} {how}")));
        if let Some((ours, theirs)) = self.crs.name().zip(added.crs.name()).filter(|(ours, theirs)| ours != theirs) {
            return differs(format!("is in {theirs:.80}, but the dataset's is in {ours:.80}; reproject it first"));
        }
        if let Some((ours, theirs)) = self.epoch.zip(added.epoch).filter(|(ours, theirs)| ours != theirs) {
            return differs(format!("has the epoch {theirs}, but the dataset's has {ours}; reproject it first"));
        }
        // A bare array of WKB has no CRS, and is planar only by default, so it makes no claim about edges.
        let says_nothing = added.crs == Crs::Unknown && added.edges == PLANAR;
        if self.edges != added.edges && !says_nothing {
            return differs(format!("has {} edges, but the dataset's has {} edges", added.edges, self.edges));
        }
        Ok(())
    }
}

/// Whether a column's GeoParquet metadata says that its edges are straight lines between coordinates.
pub(super) fn is_planar(column: &Map<String, Value>) -> bool {
    column.get("edges").is_none_or(|edges| edges == PLANAR)
}

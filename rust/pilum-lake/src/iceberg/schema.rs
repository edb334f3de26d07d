//! An Iceberg table's schemas, which its metadata has as JSON.

use std::collections::HashMap;

use arrow::datatypes::{DataType, TimeUnit};
use pilum_core::store::Location;
use pilum_core::{Error, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use twox_hash::XxHash3_64;

use super::metadata::{Metadata, Snapshot};
use super::values::default_value;
use crate::TableSchema;
use crate::schema::{Matching, TableField, TableType};

const NAME_MAPPING: &str = "schema.name-mapping.default";
const DEFAULT_CRS: &str = "OGC:CRS84";

/// All the schemas that a table has had.
pub(super) struct Schemas<'a> {
    metadata: &'a Metadata,
    file: &'a Location,
    /// What files without ids call each field, if the table has a name mapping.
    stored_names: Option<HashMap<i64, Vec<String>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct MappedField {
    field_id: Option<i64>,
    #[serde(default)]
    names: Vec<String>,
    fields: Option<Vec<MappedField>>,
}

impl<'a> Schemas<'a> {
    pub fn new(metadata: &'a Metadata, file: &'a Location) -> Result<Self> {
        let mapping = metadata.property(NAME_MAPPING).map(serde_json::from_str::<Vec<MappedField>>).transpose();
        let mapping =
            mapping.map_err(|cause| Error::damaged(file, format!("its name mapping is malformed: {cause}")))?;
        let flatten = |mut fields: Vec<MappedField>| {
            let mut names = HashMap::new();
            while let Some(field) = fields.pop() {
                names.extend(field.field_id.map(|id| (id, field.names)));
                fields.extend(field.fields.into_iter().flatten());
            }
            names
        };
        Ok(Self { metadata, file, stored_names: mapping.map(flatten) })
    }

    /// The schema of `snapshot`, or else the current one; and a digest of all that it was made from.
    pub fn of(&self, snapshot: Option<&Snapshot>) -> Result<(TableSchema, u64)> {
        let id = snapshot.and_then(|snapshot| snapshot.schema_id).or(self.metadata.current_schema_id);
        let listed = self.metadata.schemas.iter().find(|schema| id.is_some() && schema["schema-id"].as_i64() == id);
        let schema =
            listed.or(self.metadata.schema.as_ref()).ok_or_else(|| self.malformed("it has no current schema"))?;

        let described = format!("{}{:?}", schema["fields"], self.metadata.property(NAME_MAPPING));
        Ok((self.schema(self.fields(&schema["fields"])?), XxHash3_64::oneshot(described.as_bytes())))
    }

    /// A schema of just the fields with these ids, each as the last schema that had it did, and all of them optional.
    pub fn with_only(&self, ids: &[i64]) -> Result<TableSchema> {
        let mut fields = Vec::new();
        for &id in ids {
            let path =
                self.path_to(id).ok_or_else(|| self.malformed(&format!("none of its schemas has the field {id}")))?;
            graft(&path, &mut fields);
        }
        if fields.is_empty() {
            return Err(self.malformed("an equality delete file compares no fields"));
        }
        Ok(self.schema(self.fields(&Value::Array(fields))?))
    }

    /// The type that a field last had, if it is a scalar outside lists and maps.
    pub fn last_type(&self, id: i64) -> Option<DataType> {
        scalar(self.path_to(id)?.last()?["type"].as_str()?)
    }

    /// The field with this id, after the structs that hold it.
    fn path_to(&self, id: i64) -> Option<Vec<&'a Value>> {
        fn search(parent: &Value, id: i64) -> Option<Vec<&Value>> {
            parent["fields"].as_array()?.iter().find_map(|field| {
                let below = if field["id"] == id { Vec::new() } else { search(&field["type"], id)? };
                Some([vec![field], below].concat())
            })
        }
        self.metadata.schemas.iter().rev().chain(&self.metadata.schema).find_map(|schema| search(schema, id))
    }

    fn schema(&self, columns: Vec<TableField>) -> TableSchema {
        TableSchema::new(columns, if self.stored_names.is_some() { Matching::IdsOrNames } else { Matching::Ids })
    }

    fn fields(&self, fields: &Value) -> Result<Vec<TableField>> {
        let fields = fields.as_array().ok_or_else(|| self.malformed("a struct has no fields"))?;
        fields.iter().map(|field| self.field(field)).collect()
    }

    fn field(&self, json: &Value) -> Result<TableField> {
        let Some((id, name)) = json["id"].as_i64().zip(json["name"].as_str()) else {
            return Err(self.malformed("a field has no id or name"));
        };
        let key = id.to_string();
        let mut field = self.table_type(&json["type"], &key, name)?.field(name, json["required"] != true, key);
        field.id = Some(id);
        field.stored_names = self.stored_names.as_ref().and_then(|names| names.get(&id)).cloned().unwrap_or_default();

        let default = &json["initial-default"];
        if !default.is_null() {
            let unknown = || Error::Unsupported(format!("the default value {default} of {name:?} is not supported"));
            field.default = Some(default_value(default, &field).ok_or_else(unknown)?);
        }
        Ok(match json["type"].as_str().map(name_and_arguments) {
            Some(("uuid", _)) => field.with_extension("arrow.uuid", ""),
            Some((kind @ ("geometry" | "geography"), arguments)) => {
                field.with_extension("geoarrow.wkb", &geoarrow(kind, &arguments))
            }
            _ => field,
        })
    }

    fn table_type(&self, json: &Value, key: &str, name: &str) -> Result<TableType> {
        let inner = |part: &str| self.table_type(&json[part], key, name);
        let unknown =
            || Error::Unsupported(format!("column {name:?} has the Iceberg type {json}, which is not supported"));
        Ok(match json.as_str().or(json["type"].as_str()).ok_or_else(unknown)? {
            "struct" => TableType::structure(self.fields(&json["fields"])?),
            "list" => TableType::list(inner("element")?, json["element-required"] != true),
            "map" => TableType::map(inner("key")?, inner("value")?, json["value-required"] != true),
            "variant" => TableType::variant(key),
            other => TableType::scalar(scalar(other).ok_or_else(unknown)?),
        })
    }

    fn malformed(&self, how: &str) -> Error {
        Error::damaged(self.file, how)
    }
}

/// Adds the field at the end of `path` to `fields`, within the structs before it.
fn graft(path: &[&Value], fields: &mut Vec<Value>) {
    let Some((&first, below)) = path.split_first() else { return };
    let position = fields.iter().position(|field| field["id"] == first["id"]).unwrap_or_else(|| {
        let mut field = first.clone();
        // A dropped field's name may have been given to another.
        field["name"] = first["id"].to_string().into();
        field["required"] = false.into();
        if !below.is_empty() {
            field["type"] = json!({"type": "struct", "fields": []});
        }
        fields.push(field);
        fields.len() - 1
    });
    if let Some(Value::Array(inner)) = fields[position].pointer_mut("/type/fields") {
        graft(below, inner);
    }
}

/// The parts of a type such as `decimal(9, 2)` or `fixed[16]`.
fn name_and_arguments(text: &str) -> (&str, Vec<&str>) {
    match text.strip_suffix([')', ']']).and_then(|text| text.split_once(['(', '['])) {
        Some((name, arguments)) => (name.trim(), arguments.split(',').map(str::trim).collect()),
        None => (text, Vec::new()),
    }
}

fn scalar(text: &str) -> Option<DataType> {
    use TimeUnit::{Microsecond, Nanosecond};
    let (name, arguments) = name_and_arguments(text);
    Some(match (name, &arguments[..]) {
        ("unknown", []) => DataType::Null,
        ("boolean", []) => DataType::Boolean,
        ("int", []) => DataType::Int32,
        ("long", []) => DataType::Int64,
        ("float", []) => DataType::Float32,
        ("double", []) => DataType::Float64,
        ("decimal", [precision, scale]) => DataType::Decimal128(precision.parse().ok()?, scale.parse().ok()?),
        ("date", []) => DataType::Date32,
        ("time", []) => DataType::Time64(Microsecond),
        ("timestamp", []) => DataType::Timestamp(Microsecond, None),
        ("timestamptz", []) => DataType::Timestamp(Microsecond, Some("UTC".into())),
        ("timestamp_ns", []) => DataType::Timestamp(Nanosecond, None),
        ("timestamptz_ns", []) => DataType::Timestamp(Nanosecond, Some("UTC".into())),
        ("string", []) => DataType::Utf8,
        ("uuid", []) => DataType::FixedSizeBinary(16),
        ("fixed", [len]) => DataType::FixedSizeBinary(len.parse().ok().filter(|len| *len > 0)?),
        ("binary", []) | ("geometry" | "geography", _) => DataType::Binary,
        _ => return None,
    })
}

/// GeoArrow's metadata for `geometry(crs)` or `geography(crs, algorithm)`.
fn geoarrow(kind: &str, arguments: &[&str]) -> String {
    let argument = |position: usize| arguments.get(position).map(|text| text.trim_matches(['\'', '"']));
    let crs = argument(0).unwrap_or(DEFAULT_CRS);
    match kind {
        "geometry" => json!({"crs": crs}).to_string(),
        _ => json!({"crs": crs, "edges": argument(1).unwrap_or("spherical").to_lowercase()}).to_string(),
    }
}

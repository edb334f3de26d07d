//! The entries of manifests and of manifest lists, and the Avro files that hold them.

use std::sync::LazyLock;

use apache_avro::types::Value as Avro;
use apache_avro::{Codec, Schema, Writer};
use pilum_core::store::Location;
use pilum_core::{Error, Result};
use pilum_table::{Fragment, StoredFile};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::metadata::Spec;
use crate::deletes::POSITION_FIELDS;
use crate::iceberg::avro::{self, Record};
use crate::publish::columns::{self, Column, Kind};
use crate::publish::values::{Partition, Statistics, Value};
use crate::table::missing;

/// What a manifest's files hold.
pub(super) const DATA: i32 = 0;
pub(super) const DELETES: i32 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    Existing = 0,
    Added = 1,
    Deleted = 2,
}

/// An entry of a manifest.
pub(super) struct Entry {
    pub status: Status,
    /// The snapshot that added it, or that deleted it.
    pub snapshot_id: i64,
    /// That of the snapshot that added it.
    pub sequence: i64,
    /// Its `data_file`.
    pub file: Avro,
}

/// An entry of a manifest list.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename = "manifest_file")]
pub(super) struct Listed {
    pub manifest_path: String,
    pub manifest_length: i64,
    pub partition_spec_id: i32,
    pub content: i32,
    pub sequence_number: i64,
    pub min_sequence_number: i64,
    pub added_snapshot_id: i64,
    pub added_files_count: i32,
    pub existing_files_count: i32,
    pub deleted_files_count: i32,
    pub added_rows_count: i64,
    pub existing_rows_count: i64,
    pub deleted_rows_count: i64,
    /// Summaries of its partitions, which are left out.
    pub partitions: Option<Vec<()>>,
}

impl Entry {
    pub fn path(&self) -> &str {
        avro::record(&self.file).and_then(|file| file.text("file_path")).unwrap_or_default()
    }

    pub fn rows(&self) -> i64 {
        avro::record(&self.file).and_then(|file| file.number("record_count")).unwrap_or(0)
    }

    fn decode(entry: Record<'_>) -> Option<Self> {
        Some(Self {
            status: *[Status::Existing, Status::Added, Status::Deleted].get(entry.number("status")? as usize)?,
            snapshot_id: entry.number("snapshot_id")?,
            sequence: entry.number("sequence_number")?,
            file: entry.get("data_file")?.clone(),
        })
    }

    fn encode(self) -> Avro {
        record([
            ("status", Avro::Int(self.status as i32)),
            ("snapshot_id", present(Avro::Long(self.snapshot_id))),
            ("sequence_number", present(Avro::Long(self.sequence))),
            ("file_sequence_number", present(Avro::Long(self.sequence))),
            ("data_file", self.file),
        ])
    }
}

/// What an entry says of the columns of its file, by their ids.
#[derive(Default)]
struct Metrics {
    values: Vec<Avro>,
    nulls: Vec<Avro>,
    nans: Vec<Avro>,
    lower: Vec<Avro>,
    upper: Vec<Avro>,
}

/// The `data_file` of `fragment`, which is at `path` and has this `partition`.
pub(super) fn data_file(fragment: &Fragment, path: &str, partition: Avro, columns: &[Column]) -> Avro {
    let mut metrics = Metrics::default();
    for column in columns::flattened(columns) {
        let Some(id) = column.id else { continue };
        let Statistics { bounds, nulls, has_no_nan } = Statistics::of(fragment, column);
        if let Some(nulls) = nulls {
            metrics.values.push(pair(id, Avro::Long(fragment.rows as i64)));
            metrics.nulls.push(pair(id, Avro::Long(nulls as i64)));
        }
        if has_no_nan && matches!(column.kind, Kind::Float | Kind::Double) {
            metrics.nans.push(pair(id, Avro::Long(0)));
        }
        let encoded = |(lower, upper)| single_value(lower, column.kind).zip(single_value(upper, column.kind));
        if let Some((lower, upper)) = bounds.and_then(encoded) {
            metrics.lower.push(pair(id, Avro::Bytes(lower)));
            metrics.upper.push(pair(id, Avro::Bytes(upper)));
        }
    }
    content_file(DATA, path, partition, (fragment.rows, fragment.size()), metrics)
}

/// The `data_file` of a `file` at `path` that deletes `rows` of `target`. Its bounds tell readers that it has no others.
pub(super) fn delete_file(file: &StoredFile, path: &str, partition: Avro, rows: u64, target: &str) -> Avro {
    let bound = || vec![pair(POSITION_FIELDS[0].1 as i32, Avro::Bytes(target.into()))];
    let metrics = Metrics { lower: bound(), upper: bound(), ..Metrics::default() };
    content_file(DELETES, path, partition, (rows, file.size), metrics)
}

fn content_file(content: i32, path: &str, partition: Avro, (rows, size): (u64, u64), metrics: Metrics) -> Avro {
    record([
        ("content", Avro::Int(content)),
        ("file_path", Avro::String(path.into())),
        ("file_format", Avro::String("PARQUET".into())),
        ("partition", partition),
        ("record_count", Avro::Long(rows as i64)),
        ("file_size_in_bytes", Avro::Long(size as i64)),
        ("value_counts", present(Avro::Array(metrics.values))),
        ("null_value_counts", present(Avro::Array(metrics.nulls))),
        ("nan_value_counts", present(Avro::Array(metrics.nans))),
        ("lower_bounds", present(Avro::Array(metrics.lower))),
        ("upper_bounds", present(Avro::Array(metrics.upper))),
    ])
}

/// The values that `fragment` has of the columns of `spec`.
pub(super) fn partition(fragment: &Fragment, spec: &Spec, columns: &[Column]) -> Avro {
    let value = |column: &Column| match (Partition::of(fragment, column), column.kind) {
        (Partition::Value(Value::Boolean(value)), _) => present(Avro::Boolean(value)),
        (Partition::Value(Value::Integer(days)), Kind::Date) => present(Avro::Date(days as i32)),
        (Partition::Value(Value::Integer(number)), Kind::Long) => present(Avro::Long(number)),
        (Partition::Value(Value::Integer(number)), _) => present(Avro::Int(number as i32)),
        (Partition::Value(Value::Text(text)), _) => present(Avro::String(text)),
        _ => Avro::Union(0, Box::new(Avro::Null)),
    };
    Avro::Record(sources(spec, columns).map(|(name, _, column)| (name.into(), value(column))).collect())
}

/// The name, the id and the column of each field of `spec`.
fn sources<'a>(spec: &'a Spec, columns: &'a [Column]) -> impl Iterator<Item = (&'a str, i32, &'a Column)> {
    spec.fields.iter().filter_map(|field| {
        Some((&field.name[..], field.field_id, columns.iter().find(|column| column.id == Some(field.source_id))?))
    })
}

/// Iceberg's binary form of one value.
fn single_value(value: Value, kind: Kind) -> Option<Vec<u8>> {
    Some(match (value, kind) {
        (Value::Boolean(value), _) => vec![value.into()],
        (Value::Integer(number), Kind::Byte | Kind::Short | Kind::Int | Kind::Date) => {
            i32::try_from(number).ok()?.to_le_bytes().into()
        }
        (Value::Integer(number), _) => number.to_le_bytes().into(),
        (Value::Float(number), Kind::Float) => (number as f32).to_le_bytes().into(),
        (Value::Float(number), _) => number.to_le_bytes().into(),
        (Value::Decimal(unscaled), _) => {
            let sign_bits = if unscaled < 0 { unscaled.leading_ones() } else { unscaled.leading_zeros() };
            unscaled.to_be_bytes()[(sign_bits as usize - 1) / 8..].into()
        }
        (Value::Text(text), _) => text.into(),
        (Value::Bytes(bytes), _) => bytes,
    })
}

fn record<const N: usize>(fields: [(&str, Avro); N]) -> Avro {
    Avro::Record(fields.into_iter().map(|(name, value)| (name.into(), value)).collect())
}

fn present(value: Avro) -> Avro {
    Avro::Union(1, Box::new(value))
}

fn pair(id: i32, value: Avro) -> Avro {
    record([("key", Avro::Int(id)), ("value", value)])
}

pub(super) type Header = Vec<(&'static str, String)>;

pub(super) fn encode_manifest(entries: Vec<Entry>, spec: &Spec, columns: &[Column], header: Header) -> Result<Vec<u8>> {
    static UNPARTITIONED: LazyLock<Option<Schema>> = LazyLock::new(|| Schema::parse(entry_schema(Vec::new())).ok());
    let field = |(name, id, column): (&str, i32, &Column)| match column.kind {
        Kind::Date => optional(name, id, json!({ "type": "int", "logicalType": "date" })),
        other => optional(name, id, super::schema::type_name(other).into()),
    };
    let partitioned;
    let schema = match &*UNPARTITIONED {
        Some(schema) if spec.fields.is_empty() => schema,
        _ => {
            partitioned = Schema::parse(entry_schema(sources(spec, columns).map(field).collect())).map_err(failed)?;
            &partitioned
        }
    };
    let mut writer = writer(schema, header)?;
    for entry in entries {
        writer.unvalidated_append_value(entry.encode()).map_err(failed)?;
    }
    writer.into_inner().map_err(failed)
}

pub(super) fn encode_list(manifests: &[Listed], header: Header) -> Result<Vec<u8>> {
    let schema = Schema::parse(list_schema()).map_err(failed)?;
    let mut writer = writer(&schema, header)?;
    writer.extend_ser(manifests).map_err(failed)?;
    writer.into_inner().map_err(failed)
}

pub(super) async fn read_manifest(file: &Location) -> Result<Vec<Entry>> {
    let bytes = file.get().await?.ok_or_else(|| missing(file))?;
    avro::parse(avro::open(&bytes, file)?, file, Entry::decode)
}

pub(super) async fn read_list(file: &Location) -> Result<Vec<Listed>> {
    let bytes = file.get().await?.ok_or_else(|| missing(file))?;
    let reader = apache_avro::Reader::new(&bytes[..]).map_err(|cause| Error::damaged(file, cause))?;
    let listed = reader.map(|value| apache_avro::from_value(&value?));
    listed.collect::<Result<_, _>>().map_err(|cause| Error::damaged(file, cause))
}

fn writer(schema: &Schema, header: Header) -> Result<Writer<'_, Vec<u8>>> {
    // The library names no codec if there is none, and PyIceberg then refuses the file.
    let mut writer = Writer::with_codec(schema, Vec::new(), Codec::Deflate(Default::default())).map_err(failed)?;
    for (key, value) in header.into_iter().chain([("format-version", "2".into())]) {
        writer.add_user_metadata(key.into(), value).map_err(failed)?;
    }
    Ok(writer)
}

fn failed(cause: apache_avro::Error) -> Error {
    Error::storage("an Iceberg manifest", cause)
}

fn required(name: &str, id: i32, avro_type: Json) -> Json {
    json!({ "name": name, "field-id": id, "type": avro_type })
}

fn optional(name: &str, id: i32, avro_type: Json) -> Json {
    json!({ "name": name, "field-id": id, "type": ["null", avro_type], "default": null })
}

fn record_type(name: &str, fields: Vec<Json>) -> Json {
    json!({ "type": "record", "name": name, "fields": fields })
}

fn entry_schema(partition: Vec<Json>) -> Json {
    let map = |name, id, key_id: i32, value_type: &str| {
        let pair = vec![required("key", key_id, "int".into()), required("value", key_id + 1, value_type.into())];
        let items = record_type(&format!("k{key_id}_v{}", key_id + 1), pair);
        optional(name, id, json!({ "type": "array", "logicalType": "map", "items": items }))
    };
    let file = vec![
        required("content", 134, "int".into()),
        required("file_path", 100, "string".into()),
        required("file_format", 101, "string".into()),
        required("partition", 102, record_type("r102", partition)),
        required("record_count", 103, "long".into()),
        required("file_size_in_bytes", 104, "long".into()),
        map("value_counts", 109, 119, "long"),
        map("null_value_counts", 110, 121, "long"),
        map("nan_value_counts", 137, 138, "long"),
        map("lower_bounds", 125, 126, "bytes"),
        map("upper_bounds", 128, 129, "bytes"),
    ];
    let entry = vec![
        required("status", 0, "int".into()),
        optional("snapshot_id", 1, "long".into()),
        optional("sequence_number", 3, "long".into()),
        optional("file_sequence_number", 4, "long".into()),
        required("data_file", 2, record_type("r2", file)),
    ];
    record_type("manifest_entry", entry)
}

fn list_schema() -> Json {
    let summary = vec![
        required("contains_null", 509, "boolean".into()),
        optional("contains_nan", 518, "boolean".into()),
        optional("lower_bound", 510, "bytes".into()),
        optional("upper_bound", 511, "bytes".into()),
    ];
    let listed = vec![
        required("manifest_path", 500, "string".into()),
        required("manifest_length", 501, "long".into()),
        required("partition_spec_id", 502, "int".into()),
        required("content", 517, "int".into()),
        required("sequence_number", 515, "long".into()),
        required("min_sequence_number", 516, "long".into()),
        required("added_snapshot_id", 503, "long".into()),
        required("added_files_count", 504, "int".into()),
        required("existing_files_count", 505, "int".into()),
        required("deleted_files_count", 506, "int".into()),
        required("added_rows_count", 512, "long".into()),
        required("existing_rows_count", 513, "long".into()),
        required("deleted_rows_count", 514, "long".into()),
        optional(
            "partitions",
            507,
            json!({ "type": "array", "element-id": 508, "items": record_type("r508", summary) }),
        ),
    ];
    record_type("manifest_file", listed)
}

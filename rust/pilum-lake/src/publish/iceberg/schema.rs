//! A dataset's columns as the fields of an Iceberg schema.

use pilum_table::TableFormat;
use serde_json::{Value as Json, json};

use crate::publish::columns::{Column, Kind};

/// How the types of the fields that two versions share have changed, from the least change to the greatest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Types {
    Same,
    /// Only in ways that Iceberg lets a schema evolve.
    Promoted,
    Other,
}

impl Types {
    pub fn between(old: &[Column], new: &[Column]) -> Self {
        let change = |new: &Column| {
            let old = new.counterpart_in(old)?;
            Some(if type_name(old.kind) == type_name(new.kind) {
                Self::between(&old.inner, &new.inner)
            } else if old.kind.reads_as(new.kind, TableFormat::Iceberg) {
                Self::Promoted
            } else {
                Self::Other
            })
        };
        new.iter().filter_map(change).max().unwrap_or(Self::Same)
    }
}

pub(super) fn fields(columns: &[Column]) -> Json {
    let field = |column: &Column| json!({ "id": column.id, "name": column.name, "required": column.is_required, "type": data_type(column) });
    columns.iter().map(field).collect()
}

fn data_type(column: &Column) -> Json {
    match (column.kind, &column.inner[..]) {
        (Kind::List, [element]) => json!({
            "type": "list",
            "element-id": element.id,
            "element": data_type(element),
            "element-required": element.is_required,
        }),
        (Kind::Map, [key, value]) => json!({
            "type": "map",
            "key-id": key.id,
            "key": data_type(key),
            "value-id": value.id,
            "value": data_type(value),
            "value-required": value.is_required,
        }),
        (Kind::Struct, inner) => json!({ "type": "struct", "fields": fields(inner) }),
        (scalar, _) => type_name(scalar).into(),
    }
}

pub(super) fn type_name(kind: Kind) -> String {
    match kind {
        Kind::Boolean => "boolean".into(),
        Kind::Byte | Kind::Short | Kind::Int => "int".into(),
        Kind::Long => "long".into(),
        Kind::Float => "float".into(),
        Kind::Double => "double".into(),
        Kind::Decimal(digits, scale) => format!("decimal({digits}, {scale})"),
        Kind::Date => "date".into(),
        Kind::Time => "time".into(),
        Kind::Timestamp { is_zoned: true } => "timestamptz".into(),
        Kind::Timestamp { is_zoned: false } => "timestamp".into(),
        Kind::Text => "string".into(),
        Kind::Fixed(len) => format!("fixed[{len}]"),
        Kind::Uuid => "uuid".into(),
        _ => "binary".into(),
    }
}

//! A dataset's columns in the terms that both formats share.

use std::collections::HashSet;
use std::ops::Range;

use arrow::datatypes::{DataType, Field, TimeUnit};
use pilum_core::types::inner_fields;
use pilum_core::{Error, Result};
use pilum_parquet::{inner_field_ids, is_annotated, parquet_field_id, stored_type};
use pilum_table::{FieldId, Schema, TableFormat};

const REFUSALS_SHOWN: usize = 8;

/// A column, or any field inside one.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Column {
    /// Its id in the dataset. What lies inside a list or a map has none.
    pub field: Option<FieldId>,
    /// The id that it has in the Parquet files which Pilum writes.
    pub id: Option<i32>,
    pub name: String,
    pub is_required: bool,
    /// Its plain type.
    pub data_type: DataType,
    pub kind: Kind,
    /// A struct's fields, a list's element, or a map's key and value.
    pub inner: Vec<Column>,
}

/// What the stored values of a column are to a table format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Boolean,
    Byte,
    Short,
    Int,
    UnsignedInt,
    Long,
    Float,
    Double,
    Decimal(u8, i8),
    Date,
    Time,
    Timestamp {
        is_zoned: bool,
    },
    Text,
    Binary,
    Fixed(i32),
    Uuid,
    Struct,
    List,
    Map,
    /// Neither format has it, but it can be cast to this.
    Other(&'static str),
}

/// The columns of a dataset, or of one of its files.
pub(super) fn of(schema: &Schema) -> Vec<Column> {
    schema.fields().roots().iter().map(|&root| of_node(schema, root)).collect()
}

fn of_node(schema: &Schema, number: usize) -> Column {
    let (node, field) = (&schema.fields()[number], schema.ids()[number]);
    let inner = match node.plain.data_type() {
        DataType::Struct(_) => node.children.iter().map(|&child| of_node(schema, child)).collect(),
        other => inside(other, &mut inner_field_ids(field)),
    };
    Column { field: Some(field), ..Column::new(&node.plain, parquet_field_id(field), inner) }
}

/// What a list or a map holds, or a struct inside one, numbered depth first.
fn inside(data_type: &DataType, ids: &mut Range<i32>) -> Vec<Column> {
    let (holder, names) = match data_type {
        DataType::Map(entries, _) => (entries.data_type(), &["key", "value"][..]),
        DataType::Struct(_) => (data_type, &[][..]),
        _ => (data_type, &["element"][..]),
    };
    let mut columns = Vec::new();
    for (position, field) in inner_fields(holder).iter().enumerate() {
        let id = ids.next();
        let mut column = Column::new(field, id, inside(field.data_type(), ids));
        if let Some(&name) = names.get(position) {
            column.name = name.into();
        }
        columns.push(column);
    }
    columns
}

/// `columns` and all that is inside them, depth first.
pub(super) fn flattened(columns: &[Column]) -> Vec<&Column> {
    columns.iter().flat_map(|column| std::iter::once(column).chain(flattened(&column.inner))).collect()
}

/// Fails unless `format` can tell `columns` apart, and has a type for each.
pub(super) fn check(columns: &[Column], format: TableFormat) -> Result<()> {
    let mut refusals = Vec::from_iter(columns.iter().filter_map(|column| refusal(column, format)));
    refusals.extend(match format {
        TableFormat::Delta => name_in_two_cases(columns).map(|name| {
            format!("Delta cannot tell the name {name:?} from another that differs only in letter case; rename one")
        }),
        _ => repeated_path(columns, "", &mut HashSet::new())
            .map(|path| format!("Iceberg cannot tell apart two fields that both have the path {path:?}; rename one")),
    });
    if refusals.len() > REFUSALS_SHOWN {
        let more = refusals.split_off(REFUSALS_SHOWN).len();
        refusals.push(format!("There are {more} more"));
    }
    if refusals.is_empty() { Ok(()) } else { Err(Error::Unsupported(refusals.join(".\n"))) }
}

fn refusal(column: &Column, format: TableFormat) -> Option<String> {
    let name = &column.name;
    let parts = flattened(std::slice::from_ref(column));
    if let Some((held, cast)) = parts.iter().find_map(|part| Some((&part.data_type, part.kind.cast_for(format)?))) {
        return Some(format!(
            "column {name:?} holds {held}, which cannot be published as {format}; cast that to {cast}"
        ));
    }
    let lacks_ids = parts.iter().any(|part| part.id.is_none());
    lacks_ids.then(|| format!("column {name:?} has too many fields to be published as {format}; split it"))
}

fn name_in_two_cases(siblings: &[Column]) -> Option<&str> {
    let mut seen = HashSet::new();
    let repeated = siblings.iter().find(|column| !seen.insert(column.name.to_lowercase()));
    repeated.map(|column| &column.name[..]).or_else(|| siblings.iter().find_map(|each| name_in_two_cases(&each.inner)))
}

/// Iceberg joins names with dots, and does not escape the dots in them.
fn repeated_path(siblings: &[Column], prefix: &str, seen: &mut HashSet<String>) -> Option<String> {
    siblings.iter().find_map(|column| {
        let path = format!("{prefix}{}", column.name);
        if seen.insert(path.clone()) { repeated_path(&column.inner, &format!("{path}."), seen) } else { Some(path) }
    })
}

impl Column {
    fn new(plain: &Field, id: Option<i32>, inner: Vec<Self>) -> Self {
        Self {
            field: None,
            id,
            name: plain.name().clone(),
            is_required: !plain.is_nullable(),
            data_type: plain.data_type().clone(),
            kind: Kind::of(plain),
            inner,
        }
    }

    /// The one among `siblings` that is the same field as this.
    pub fn counterpart_in<'a>(&self, siblings: &'a [Self]) -> Option<&'a Self> {
        siblings.iter().find(|other| other.field == self.field && (self.field.is_some() || other.name == self.name))
    }
}

impl Kind {
    fn of(plain: &Field) -> Self {
        use DataType::*;
        match stored_type(plain.data_type()) {
            Struct(_) if is_annotated(plain) => Self::Other("JSON text"),
            FixedSizeBinary(_) if is_annotated(plain) => Self::Other("a number of days or of microseconds"),
            Boolean => Self::Boolean,
            Int8 => Self::Byte,
            Int16 | UInt8 => Self::Short,
            Int32 | UInt16 => Self::Int,
            UInt32 => Self::UnsignedInt,
            Int64 => Self::Long,
            UInt64 => Self::Other("int64 or decimal128(20, 0)"),
            Float16 => Self::Other("float32"),
            Float32 => Self::Float,
            Float64 => Self::Double,
            Decimal128(digits, scale) => Self::Decimal(digits, scale),
            Decimal256(..) => Self::Other("string, or a decimal of at most 38 digits"),
            Date32 => Self::Date,
            Time64(TimeUnit::Microsecond) => Self::Time,
            Time32(_) | Time64(_) => Self::Other("time64[us] for Iceberg, or string"),
            Timestamp(TimeUnit::Nanosecond, _) => Self::Other("timestamp[us]"),
            Timestamp(_, zone) => Self::Timestamp { is_zoned: zone.is_some() },
            Duration(_) | Interval(_) => Self::Other("int64"),
            Utf8 | LargeUtf8 | Utf8View => Self::Text,
            Binary | LargeBinary | BinaryView => Self::Binary,
            FixedSizeBinary(16) if plain.extension_type_name() == Some("arrow.uuid") => Self::Uuid,
            FixedSizeBinary(len) => Self::Fixed(len),
            Struct(_) => Self::Struct,
            List(_) | LargeList(_) | FixedSizeList(..) => Self::List,
            Map(..) => Self::Map,
            _ => Self::Other("string or any other type"),
        }
    }

    /// If `format` lacks it, a type that it can be cast to.
    pub fn cast_for(self, format: TableFormat) -> Option<&'static str> {
        match (self, format) {
            (Self::Other(cast), _) => Some(cast),
            (Self::Time, TableFormat::Delta) => Some("string"),
            // Iceberg's readers take the stored 32 bits to have a sign.
            (Self::UnsignedInt, TableFormat::Iceberg) => Some("int64"),
            _ => None,
        }
    }

    /// Whether readers of `format` take values that are stored as this kind for a column of the kind `wanted`.
    ///
    /// Delta has a feature for more, but `deltalake` and Polars refuse a table that has it.
    pub fn reads_as(self, wanted: Self, format: TableFormat) -> bool {
        use Kind::*;
        match (self, wanted, format) {
            (Byte, Short | Int, _) | (Short, Int, _) | (UnsignedInt, Long, TableFormat::Delta) => true,
            (Byte | Short | Int, Long, TableFormat::Iceberg) | (Float, Double, TableFormat::Iceberg) => true,
            (Decimal(digits, scale), Decimal(more, same), TableFormat::Iceberg) => digits <= more && scale == same,
            _ => self == wanted,
        }
    }
}

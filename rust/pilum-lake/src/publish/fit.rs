//! Tells whether a format's readers would get a fragment's rows from its file as that is.

use arrow::datatypes::{DataType, FieldRef, Fields, TimeUnit};
use pilum_core::Result;
use pilum_core::store::Counters;
use pilum_core::types::{find_type, inner_fields, plain_type};
use pilum_parquet::{Reader, Recorded};
use pilum_table::{DataFile, DatasetFiles, Fragment, Layout, TableFormat};

use super::columns::{self, Column, Kind};
use super::values::{Partition, needs_partition};

const FIELD_ID_KEY: &str = "PARQUET:field_id";
const UTC: [&str; 4] = ["UTC", "+00:00", "Etc/UTC", "Z"];

/// Why a fragment must be written again before it is published.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Misfit {
    /// Its columns are not in one file.
    Files,
    /// Its file stores a column as another type.
    Types,
    /// It has a constant that cannot be published as a partition.
    Constants,
    /// Its file's names for its fields are not those of the other files.
    Names,
    /// Its file has another table's field ids.
    FieldIds,
    /// Its file's Arrow schema has a type that PyIceberg refuses.
    ArrowSchema,
    /// Its file's Arrow schema has a dictionary where those of other files have none.
    Dictionaries,
}

impl std::fmt::Display for Misfit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Files => "its columns were not in one file",
            Self::Types => "its file stored a column as another type",
            Self::Constants => "its partition values could not be published as such",
            Self::Names => "its file had other names for the columns",
            Self::FieldIds => "its file had another table's field ids",
            Self::ArrowSchema => {
                "its file's Arrow schema had a type that PyIceberg refuses, such as a time zone or a view"
            }
            Self::Dictionaries => {
                "its file's Arrow schema had a dictionary, which PyIceberg cannot join with plain values"
            }
        })
    }
}

/// Judges what depends on a fragment alone, and not on the others.
pub(super) struct Judge<'a> {
    pub files: &'a DatasetFiles,
    pub columns: &'a [Column],
    pub formats: &'a [TableFormat],
}

impl Judge<'_> {
    /// Why `fragment` must be written again, as far as its entry in the manifest shows.
    pub fn misfit(&self, fragment: &Fragment) -> Option<Misfit> {
        let [file] = &fragment.files[..] else { return Some(Misfit::Files) };
        if !self.has_types(&file.layout) {
            return Some(Misfit::Types);
        }
        let is_unstatable = |column: &Column| {
            let is_mixed = needs_partition(fragment, column) && Partition::of(fragment, column) == Partition::Mixed;
            is_mixed || columns::flattened(&column.inner).iter().any(|inner| needs_partition(fragment, inner))
        };
        (!fragment.constants.is_empty() && self.columns.iter().any(is_unstatable)).then_some(Misfit::Constants)
    }

    fn has_types(&self, layout: &Layout) -> bool {
        let stored = columns::of(&layout.stored);
        // PyIceberg converts the whole schema of a file, with the columns that were dropped.
        let is_readable =
            |column: &&Column| column.id.is_some() && column.kind.cast_for(TableFormat::Iceberg).is_none();
        layout.renamed.is_empty()
            && self.formats.iter().all(|&format| holds(&stored, self.columns, format))
            && (!self.has_iceberg() || columns::flattened(&stored).iter().all(is_readable))
    }

    /// What only the footer of a fragment's one file shows.
    pub async fn misfit_of_footer(&self, file: &DataFile) -> Result<Option<Misfit>> {
        let may_be_refused = self.has_iceberg() && is_refused_by_pyiceberg(file.layout.stored.arrow().fields());
        if file.layout.has_field_ids && !may_be_refused {
            return Ok(None);
        }
        let recorded = Recorded { footer_len: Some(file.footer_len), page_maps: None, is_sealed: file.is_sealed };
        let reader = Reader::open(self.files.data_file(file)?.uncached(), recorded, &Counters::default()).await?;
        let parquet = reader.parquet_fields()?;

        let found = Vec::from_iter(parquet.iter().flat_map(field_ids));
        let wanted = Vec::from_iter(columns::flattened(&columns::of(&file.layout.stored)).iter().map(|each| each.id));
        let stored = file.layout.stored.fields();
        let is_live = |position: usize| {
            let field = stored.roots().get(position).map(|&root| file.layout.stored.ids()[root]);
            self.has_iceberg() || self.columns.iter().any(|column| column.field == field)
        };
        if parquet.iter().enumerate().any(|(position, field)| is_live(position) && has_nanoseconds(field)) {
            return Ok(Some(Misfit::Types));
        }
        // Delta's readers too go by any ids that they find, once its columns are mapped.
        if found.iter().any(Option::is_some) && found != wanted {
            return Ok(Some(Misfit::FieldIds));
        }
        let is_refused = may_be_refused && reader.shown_fields().is_some_and(|shown| is_refused_by_pyiceberg(&shown));
        Ok(is_refused.then_some(Misfit::ArrowSchema))
    }

    fn has_iceberg(&self) -> bool {
        self.formats.contains(&TableFormat::Iceberg)
    }
}

/// Whether the `stored` fields give readers of `format` the `wanted` ones. One that is missing reads as null.
fn holds(stored: &[Column], wanted: &[Column], format: TableFormat) -> bool {
    let is_held = |column: &Column| match column.counterpart_in(stored) {
        Some(counterpart) => {
            counterpart.kind.reads_as(column.kind, format)
                && (column.inner.is_empty() || holds_inner(counterpart, column, format))
        }
        None => column.field.is_some(),
    };
    wanted.iter().any(|column| column.counterpart_in(stored).is_some()) && wanted.iter().all(is_held)
}

/// The fields inside a list or a map are numbered by their places, so those must be the same.
fn holds_inner(stored: &Column, wanted: &Column, format: TableFormat) -> bool {
    let has_own_ids = wanted.kind == Kind::Struct && wanted.field.is_some();
    let is_alike = stored.inner.len() == wanted.inner.len()
        && stored.inner.iter().zip(&wanted.inner).all(|(a, b)| a.id == b.id && a.name == b.name);
    (has_own_ids || is_alike) && holds(&stored.inner, &wanted.inner, format)
}

/// The Parquet field ids of `field` and of all that is inside it, depth first.
fn field_ids(field: &FieldRef) -> Vec<Option<i32>> {
    let inner = match field.data_type() {
        DataType::Map(entries, _) => inner_fields(entries.data_type()),
        other => inner_fields(other),
    };
    let own = field.metadata().get(FIELD_ID_KEY).and_then(|id| id.parse().ok());
    std::iter::once(own).chain(inner.iter().flat_map(field_ids)).collect()
}

/// Whether `field` holds a timestamp in nanoseconds at any depth. Parquet's `INT96` counts as one.
fn has_nanoseconds(field: &FieldRef) -> bool {
    find_type(field.data_type(), |inner| matches!(inner, DataType::Timestamp(TimeUnit::Nanosecond, _))).is_some()
}

/// Whether PyIceberg, or Polars with it, fails on a file whose Arrow schema has these fields.
fn is_refused_by_pyiceberg(fields: &Fields) -> bool {
    use DataType::*;
    let is_refused = |data_type: &DataType| match data_type {
        Timestamp(_, Some(zone)) => !UTC.contains(&&**zone),
        Utf8View | BinaryView | ListView(_) | LargeListView(_) | RunEndEncoded(..) => true,
        Decimal32(..) | Decimal64(..) | Decimal256(..) | Date64 => true,
        _ => false,
    };
    fields.iter().any(|field| has_extension(field) || find_type(field.data_type(), is_refused).is_some())
}

fn has_extension(field: &FieldRef) -> bool {
    field.extension_type_name().is_some_and(|name| name != "arrow.uuid")
        || inner_fields(&plain_type(field.data_type())).iter().any(has_extension)
}

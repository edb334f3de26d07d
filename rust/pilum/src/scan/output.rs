//! The columns that a scan returns, and how they are made from those that it reads.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, DictionaryArray, RecordBatch, RecordBatchOptions, UInt32Array, UInt64Array, new_empty_array,
};
use arrow::compute::concat;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use arrow::error::ArrowError;
use lance_core::utils::address::RowAddress;
use pilum_core::types::{Categories, conform, plain_field, plain_type, with_type};
use pilum_core::{Error, FieldTree, Result, RowRanges};
use pilum_planner::{Columns, Projection};

use super::Scan;

const ROW_ADDRESS: &str = "_rowaddr";
/// Rows have no other id than their address.
const ROW_ID: &str = "_rowid";

/// The columns that were asked for.
#[derive(Clone, Default)]
pub(crate) enum Requested {
    #[default]
    All,
    Named(Vec<String>),
    /// Names with their SQL.
    Computed(Vec<(String, String)>),
    /// Columns with their plain types.
    Plain(Vec<usize>),
}

#[derive(Clone)]
pub(crate) struct Output {
    /// `None` stands for the address.
    projections: Vec<Option<Projection>>,
    /// For each projection, the values that its dictionary starts with.
    categories: Vec<Option<Arc<Categories>>>,
    /// The columns that must be read, each once.
    pub columns: Vec<usize>,
    /// Those of `columns` that are only returned, as dictionaries. They need not be unpacked to be finished.
    pub dictionaries: Vec<usize>,
    /// The result with plain types, in which batches are joined and reordered.
    pub plain: SchemaRef,
    pub schema: SchemaRef,
}

impl Output {
    pub fn new(scan: &Scan) -> Result<Self> {
        let schema = &scan.snapshot.schema;
        let planner = &scan.snapshot.planner;
        let fields = schema.fields();

        // `stored`, `named` and `computed` each give one column of the result, as its field and its projection.
        let stored = |column: usize, name: Option<&str>| {
            let node = &fields[column];
            let renamed = |name: &str| {
                Arc::new(Field::clone(&node.declared).with_name(name).with_nullable(node.plain.is_nullable()))
            };
            let name = name.or(node.parent.map(|_| &node.name[..]));
            (name.map_or_else(|| node.declared.clone(), renamed), Some(Projection::Column(column)))
        };
        let is_address = |name: &str| [ROW_ADDRESS, ROW_ID].contains(&name) && fields.named(name).is_none();
        let named = |name: &String| {
            Ok(if is_address(name) { (address_field(name), None) } else { stored(fields.resolve_name(name)?, None) })
        };
        let computed = |(name, sql): &(String, String)| {
            if is_address(sql) {
                return Ok((address_field(name), None));
            }
            Ok(match planner.projection(sql, &scan.params)? {
                Projection::Column(column) => stored(column, Some(name)),
                Projection::Computed(value) => {
                    (Arc::new(Field::new(name, value.data_type().clone(), true)), Some(Projection::Computed(value)))
                }
            })
        };

        let (mut declared, mut projections): (Vec<FieldRef>, Vec<_>) = match &scan.returned.columns {
            Requested::All => fields.roots().iter().map(|&column| stored(column, None)).unzip(),
            Requested::Named(names) => {
                let own = names.iter().filter(|name| !scan.ranking.adds(name) || fields.named(name).is_some());
                own.map(named).collect::<Result<_>>()?
            }
            Requested::Computed(columns) => columns.iter().map(computed).collect::<Result<_>>()?,
            Requested::Plain(columns) => {
                columns.iter().map(|&column| (fields[column].plain.clone(), Some(Projection::Column(column)))).unzip()
            }
        };

        let added = [(ROW_ID, scan.returned.with_row_id), (ROW_ADDRESS, scan.returned.with_row_address)];
        for (name, _) in added.into_iter().filter(|(_, is_wanted)| *is_wanted) {
            if !is_address(name) || declared.iter().all(|field| field.name() != name) {
                declared.push(address_field(name));
                projections.push(None);
            }
        }

        let declared = match scan.returned.columns {
            Requested::All if projections.iter().all(Option::is_some) => schema.arrow().clone(),
            Requested::Plain(_) => Arc::new(Schema::new(declared)),
            _ => {
                let mut names = HashSet::new();
                if let Some(twice) = declared.iter().find(|field| !names.insert(field.name())) {
                    return Err(Error::invalid(format!("the result would have two columns named {:?}", twice.name())));
                }
                Arc::new(Schema::new_with_metadata(declared, schema.arrow().metadata().clone()))
            }
        };

        let categories = |projection: &Option<Projection>| match projection {
            Some(Projection::Column(column)) => schema.categories.get(&schema.ids()[*column]).cloned(),
            _ => None,
        };
        Ok(Self {
            categories: projections.iter().map(categories).collect(),
            columns: columns_of(&projections),
            dictionaries: dictionaries_of(&projections, &declared),
            plain: plain_schema(&declared),
            schema: declared,
            projections,
        })
    }

    /// These columns with their plain types, in this order, and perhaps then the address.
    pub fn plain(fields: &FieldTree, columns: &[usize], with_row_address: bool) -> Self {
        let plain = columns.iter().map(|&column| fields[column].plain.clone());
        let address = with_row_address.then(|| address_field(ROW_ADDRESS));
        let schema = Arc::new(Schema::new(Vec::from_iter(plain.chain(address))));

        let stored = columns.iter().map(|&column| Some(Projection::Column(column)));
        let projections = Vec::from_iter(stored.chain(with_row_address.then_some(None)));
        Self {
            categories: vec![None; projections.len()],
            columns: columns_of(&projections),
            dictionaries: Vec::new(),
            plain: schema.clone(),
            schema,
            projections,
        }
    }

    /// Whether any of its columns is the address.
    pub fn has_addresses(&self) -> bool {
        self.projections.iter().any(Option::is_none)
    }

    /// The same columns, any of which may be null.
    pub fn nullable(self) -> Self {
        if self.schema.fields().iter().all(|field| field.is_nullable()) {
            return self;
        }
        let fields = Vec::from_iter(self.schema.fields().iter().map(|field| Field::clone(field).with_nullable(true)));
        let schema = Arc::new(Schema::new_with_metadata(fields, self.schema.metadata().clone()));
        Self { plain: plain_schema(&schema), schema, ..self }
    }

    /// The columns that it reads, after those that come `first`, each once.
    pub fn columns_after(&self, first: &[usize]) -> Vec<usize> {
        let mut seen = HashSet::new();
        first.iter().chain(&self.columns).copied().filter(|&column| seen.insert(column)).collect()
    }

    /// The plain result for a batch of a [plain](Self::plain) output of `read` with addresses.
    pub fn project_batch(&self, read: &[usize], batch: &RecordBatch) -> Result<RecordBatch> {
        let columns =
            Columns { rows: batch.num_rows(), arrays: read.iter().copied().zip(batch.columns().to_vec()).collect() };
        self.project(&columns, || batch.column(read.len()).clone())
    }

    /// The result for some rows, of which `columns` were read. It is plain, except that any of the `dictionaries` that
    /// was read as indices stays coded.
    pub fn project(&self, columns: &Columns, addresses: impl Fn() -> ArrayRef) -> Result<RecordBatch> {
        let project = |projection: &Option<Projection>| match projection {
            Some(Projection::Column(column)) => Ok(columns.get(*column).clone()),
            Some(Projection::Computed(value)) => value.evaluate(columns, None),
            None => Ok(addresses()),
        };
        let arrays = self.projections.iter().map(project).collect::<Result<Vec<_>>>()?;
        self.projected(arrays, columns.rows)
    }

    /// One batch of all the rows of some [projected](Self::project) ones.
    pub fn join(&self, batches: &[RecordBatch]) -> Result<RecordBatch> {
        let join = |column: usize| {
            let mut parts = Vec::from_iter(batches.iter().map(|batch| batch.column(column).clone()));
            if parts.iter().any(is_coded) {
                parts = parts.into_iter().map(coded).collect();
            }
            concat(&Vec::from_iter(parts.iter().map(AsRef::as_ref)))
        };
        let arrays = (0..self.projections.len()).map(join).collect::<Result<_, _>>()?;
        self.projected(arrays, batches.iter().map(RecordBatch::num_rows).sum())
    }

    fn projected(&self, arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
        if !arrays.iter().any(is_coded) {
            return Ok(batch(&self.plain, arrays, rows)?);
        }
        let fields = self.plain.fields().iter().zip(&arrays);
        let fields = Vec::from_iter(fields.map(|(field, array)| with_type(field, array.data_type().clone())));
        Ok(batch(&Arc::new(Schema::new(fields)), arrays, rows)?)
    }

    /// Adds a [projected](Self::project) batch to `out` with the declared types. Where a dictionary's keys are too few
    /// for it, it is split.
    pub fn finish(&self, projected: RecordBatch, out: &mut Vec<RecordBatch>) -> Result<()> {
        if Arc::ptr_eq(&self.plain, &self.schema) {
            out.push(projected);
            return Ok(());
        }

        let rows = projected.num_rows();
        let categories = self.categories.iter().map(Option::as_deref);
        let arrays = projected.columns().iter().zip(self.schema.fields()).zip(categories);
        match arrays.map(|((array, field), categories)| restore(array, field.data_type(), categories)).collect() {
            Ok(arrays) => out.push(batch(&self.schema, arrays, rows)?),
            Err(_) if rows > 1 => {
                self.finish(projected.slice(0, rows / 2), out)?;
                self.finish(projected.slice(rows / 2, rows - rows / 2), out)?;
            }
            Err(cause) => return Err(cause.into()),
        }
        Ok(())
    }
}

/// Whether a projected array is indices into values. No plain type is a dictionary.
fn is_coded(array: &ArrayRef) -> bool {
    matches!(array.data_type(), DataType::Dictionary(..))
}

/// A projected array as indices into values. A plain one gets an index for each row.
fn coded(array: ArrayRef) -> ArrayRef {
    if is_coded(&array) {
        return array;
    }
    let indices = UInt32Array::new((0..array.len() as u32).collect(), array.logical_nulls());
    Arc::new(DictionaryArray::new(indices, array))
}

fn address_field(name: &str) -> FieldRef {
    Arc::new(Field::new(name, DataType::UInt64, false))
}

/// The addresses of `rows` of a fragment.
pub(super) fn addresses(fragment: u32, rows: &RowRanges) -> ArrayRef {
    let each = rows.iter().flatten().map(|offset| RowAddress::new_from_parts(fragment, offset as u32).into());
    Arc::new(UInt64Array::from_iter_values(each))
}

/// A projected array as its declared type. A dictionary starts with `categories`, if its keys leave room for them.
fn restore(array: &ArrayRef, declared: &DataType, categories: Option<&Categories>) -> Result<ArrayRef, ArrowError> {
    let DataType::Dictionary(key, _) = declared else { return conform(array, declared) };
    let packed = match categories.map(|categories| categories.pack(array, key)) {
        Some(Ok(packed)) => packed,
        // Unlike `conform`, this does not unpack a coded array, and drops the values that no row has.
        _ => Categories::new(new_empty_array(&plain_type(declared))).pack(array, key)?,
    };
    conform(&packed, declared)
}

fn batch(schema: &SchemaRef, arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch, ArrowError> {
    RecordBatch::try_new_with_options(schema.clone(), arrays, &RecordBatchOptions::new().with_row_count(Some(rows)))
}

fn columns_of(projections: &[Option<Projection>]) -> Vec<usize> {
    let mut columns = Vec::with_capacity(projections.len());
    for projection in projections.iter().flatten() {
        match projection {
            Projection::Column(column) => columns.push(*column),
            Projection::Computed(value) => columns.extend(value.columns()),
        }
    }
    columns.sort_unstable();
    columns.dedup();
    columns
}

/// The columns that `declared` has as dictionaries, less those that a computed column needs.
fn dictionaries_of(projections: &[Option<Projection>], declared: &Schema) -> Vec<usize> {
    let mut dictionaries = Vec::new();
    let mut computed_from = Vec::new();
    for (projection, field) in projections.iter().zip(declared.fields()) {
        match (projection, field.data_type()) {
            (Some(Projection::Column(column)), DataType::Dictionary(..)) => dictionaries.push(*column),
            (Some(Projection::Computed(value)), _) => computed_from.extend(value.columns()),
            _ => {}
        }
    }
    dictionaries.retain(|column| !computed_from.contains(column));
    dictionaries
}

/// `schema` itself if all its types are plain.
fn plain_schema(schema: &SchemaRef) -> SchemaRef {
    if schema.fields().iter().all(|field| plain_type(field.data_type()) == *field.data_type()) {
        return schema.clone();
    }
    Arc::new(Schema::new(schema.fields().iter().map(|field| plain_field(field)).collect::<Vec<_>>()))
}

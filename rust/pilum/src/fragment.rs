//! Reads the dataset's columns from one fragment, whichever of its files holds them.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray, UInt32Array, new_null_array};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use futures::future::try_join_all;
use pilum_core::store::{Counters, FileKind};
use pilum_core::types::{conform, field_at, with_names_of};
use pilum_core::{Error, Result, RowRanges};
use pilum_parquet::{DictionaryRows, Morsel, Reader, Recorded};
use pilum_table::{DataFile, DatasetFiles, Fragment};

use crate::snapshot::OpenSnapshot;

/// Where no file is read, a morsel has this many rows.
const UNREAD_MORSEL_ROWS: u64 = 256 << 10;

/// A reader of a data file, with all that the manifest records of it.
pub(crate) async fn open_file(files: &DatasetFiles, stored: &DataFile, counters: &Counters) -> Result<Reader> {
    let recorded = Recorded {
        footer_len: Some(stored.footer_len),
        page_maps: stored.page_maps.as_ref().map(|maps| files.stored_file(maps, FileKind::Data)),
        is_sealed: stored.is_sealed,
    };
    Ok(Reader::open(files.data_file(stored)?, recorded, counters).await?.with_trust(stored.trust))
}

/// The columns of a read that one open file holds.
struct FileColumns<'a> {
    reader: &'a Reader,
    /// Their positions among the columns of the read.
    positions: Vec<usize>,
    /// Their numbers in the file.
    numbers: Vec<usize>,
}

/// A fragment with some of its files open.
pub(crate) struct OpenFragment {
    snapshot: Arc<OpenSnapshot>,
    fragment: Arc<Fragment>,
    /// One for each of its files.
    readers: Vec<Option<Reader>>,
}

impl OpenFragment {
    /// A fragment with the columns of `snapshot`, and with no file open.
    pub fn new(snapshot: &Arc<OpenSnapshot>, fragment: Arc<Fragment>) -> Self {
        Self { snapshot: snapshot.clone(), readers: vec![None; fragment.files.len()], fragment }
    }

    pub fn fragment(&self) -> &Arc<Fragment> {
        &self.fragment
    }

    /// Opens the files that hold `columns`. An adopted file that changed is an error here.
    pub async fn open(&mut self, columns: &[usize], counters: &Counters) -> Result<()> {
        let ids = self.snapshot.schema.ids();
        let holders = self.holders(columns);
        for (stored, slot) in self.fragment.files.iter().zip(&mut self.readers) {
            if slot.is_none() && holders.iter().any(|&column| stored.layout.locate(ids[column]).is_some()) {
                let reader = open_file(&self.snapshot.files, stored, counters).await?;
                if reader.num_rows() != self.fragment.rows {
                    return Err(Error::damaged(reader.file(), "it does not have the rows that the manifest says"));
                }
                *slot = Some(reader);
            }
        }
        Ok(())
    }

    /// The column to read for each of `columns`, which is usually the column itself.
    ///
    /// The exception is a struct's field whose value is a constant. It is null wherever its struct is null, so the
    /// nearest enclosing struct that is stored is read instead.
    fn holders<'a>(&self, columns: &'a [usize]) -> Cow<'a, [usize]> {
        let (ids, fields) = (self.snapshot.schema.ids(), self.snapshot.schema.fields());
        let is_inner_constant =
            |&column: &usize| fields[column].parent.is_some() && self.fragment.constants.contains_key(&ids[column]);
        if !columns.iter().any(is_inner_constant) {
            return columns.into();
        }
        let is_stored = |&node: &usize| self.fragment.files.iter().any(|file| file.layout.locate(ids[node]).is_some());
        let holder = |column: &usize| {
            let mut outward = std::iter::successors(Some(*column), |&node| fields[node].parent);
            outward.find(is_stored).filter(|_| is_inner_constant(column)).unwrap_or(*column)
        };
        columns.iter().map(holder).collect()
    }

    /// The files that are open.
    pub fn readers(&self) -> impl Iterator<Item = &Reader> {
        self.readers.iter().flatten()
    }

    /// Whether no file that is open is on an object store.
    pub fn is_local(&self) -> bool {
        self.readers().all(|reader| !reader.file().is_remote())
    }

    /// The open file that holds `column`, and the column's number in it.
    pub fn locate(&self, column: usize) -> Option<(&Reader, usize)> {
        let id = self.snapshot.schema.ids()[column];
        self.fragment.files.iter().zip(&self.readers).find_map(|(file, reader)| {
            let (reader, (leaf, depth)) = reader.as_ref().zip(file.layout.locate(id))?;
            Some((reader, reader.column_at(leaf, depth)?))
        })
    }

    /// About how many bytes a row of `column` takes, if its file is open.
    pub fn row_bytes(&self, column: usize) -> u64 {
        self.locate(column).map_or(0, |(reader, number)| reader.row_bytes(number))
    }

    /// Groups `columns` by the open file that holds them. Those that no open file holds are left out.
    fn by_file(&self, columns: &[usize]) -> Vec<FileColumns<'_>> {
        let mut files: Vec<FileColumns<'_>> = Vec::new();
        for (position, &column) in columns.iter().enumerate() {
            let Some((reader, number)) = self.locate(column) else { continue };
            let file = files.iter().position(|file| std::ptr::eq(file.reader, reader)).unwrap_or_else(|| {
                let positions = Vec::with_capacity(columns.len());
                let numbers = Vec::with_capacity(columns.len());
                files.push(FileColumns { reader, positions, numbers });
                files.len() - 1
            });
            files[file].positions.push(position);
            files[file].numbers.push(number);
        }
        files
    }

    /// Cuts a read of `columns` at `rows` into morsels, along the row groups of the first file that it needs.
    pub async fn morsels(&self, rows: &RowRanges, columns: &[usize], counters: &Counters) -> Result<Vec<Morsel>> {
        let files = self.by_file(&self.holders(columns));
        if let Some((FileColumns { reader, numbers, .. }, others)) = files.split_first() {
            let mut morsels = reader.morsels_within(rows, numbers, counters).await?;
            // A column that was added later may be the wide one.
            for FileColumns { reader, numbers, .. } in others.iter().filter(|_| counters.budget().bytes().is_some()) {
                for whole in std::mem::take(&mut morsels) {
                    let parts = reader.morsels_within(&whole.rows, numbers, counters).await?;
                    let shared = whole.work / parts.len().max(1) as u64;
                    morsels.extend(parts.into_iter().map(|part| Morsel { work: part.work + shared, ..part }));
                }
            }
            return Ok(morsels);
        }

        let parts = rows
            .span()
            .step_by(UNREAD_MORSEL_ROWS as usize)
            .map(|start| rows.within(start..start + UNREAD_MORSEL_ROWS));
        Ok(parts.map(|rows| Morsel { work: rows.row_count() / 64, rows }).collect())
    }

    /// The stored `array` of `column`, with the dataset's plain type. A struct's fields are matched by id, since they may
    /// have been renamed or dropped.
    fn as_declared(&self, array: &ArrayRef, column: usize) -> Result<ArrayRef, ArrowError> {
        let schema = &self.snapshot.schema;
        let node = &schema.fields()[column];
        let (DataType::Struct(fields), Some(stored)) = (node.plain.data_type(), array.as_struct_opt()) else {
            let mut layouts =
                self.fragment.files.iter().map(|file| &file.layout).filter(|layout| !layout.renamed.is_empty());
            return match layouts.find_map(|layout| layout.renamed.get(&layout.stored.node(schema.ids()[column])?)) {
                Some(names) => conform(&with_names_of(array, names)?, node.plain.data_type()),
                None => conform(array, node.plain.data_type()),
            };
        };
        let child = |&child: &usize| {
            let mut layouts = self.fragment.files.iter().map(|file| &file.layout.stored);
            let name =
                layouts.find_map(|layout| Some(layout.fields()[layout.node(schema.ids()[child])?].declared.name()));
            match name.and_then(|name| stored.column_by_name(name)) {
                Some(array) => self.as_declared(array, child),
                None => self.unstored(child, array.len()),
            }
        };
        let children = node.children.iter().map(child).collect::<Result<_, _>>()?;
        Ok(Arc::new(StructArray::try_new(fields.clone(), children, stored.nulls().cloned())?))
    }

    /// The values of a column that no file holds.
    fn unstored(&self, column: usize, len: usize) -> Result<ArrayRef, ArrowError> {
        let data_type = self.snapshot.schema.fields()[column].plain.data_type();
        match self.fragment.constants.get(&self.snapshot.schema.ids()[column]) {
            Some(value) => arrow::compute::take(&conform(value, data_type)?, &UInt32Array::from(vec![0; len]), None),
            None => Ok(new_null_array(data_type, len)),
        }
    }

    /// Many `rows` of a scalar as indices into a dictionary of its plain type, if that is how they are stored.
    pub async fn read_indices(
        &self,
        rows: &RowRanges,
        column: usize,
        counters: &Counters,
    ) -> Result<Option<DictionaryRows>> {
        let Some((reader, number)) = self.locate(column) else { return Ok(None) };
        let Some(DictionaryRows { values, indices }) = reader.read_indices(rows, number, counters).await? else {
            return Ok(None);
        };
        // A value that does not fit the dataset's type may be in none of these rows.
        Ok(self.as_declared(&values, column).ok().map(|values| DictionaryRows { values, indices }))
    }

    /// An array of `rows`, of the plain type that the dataset has, for each of `columns`. Their files must be open.
    pub async fn read(&self, rows: &RowRanges, columns: &[usize], counters: &Counters) -> Result<Vec<ArrayRef>> {
        let fields = self.snapshot.schema.fields();
        let holders = self.holders(columns);
        let files = self.by_file(&holders);
        let read = try_join_all(files.iter().map(|file| file.reader.read(rows, &file.numbers, counters))).await?;

        let declared = |array: &ArrayRef, position: usize| match self.as_declared(array, holders[position])? {
            array if holders[position] == columns[position] => Ok(array),
            holder => field_at(&holder, &fields.path_to(columns[position])[fields[holders[position]].depth + 1..]),
        };
        let mut arrays = vec![None; columns.len()];
        for (FileColumns { reader, positions, .. }, read) in files.iter().zip(read) {
            for (&position, array) in positions.iter().zip(read) {
                arrays[position] =
                    Some(declared(&array, position).map_err(|cause| Error::damaged(reader.file(), cause))?);
            }
        }

        let or_unstored = |(array, &column): (Option<ArrayRef>, &usize)| match array {
            Some(array) => Ok(array),
            None => Ok(self.unstored(column, rows.row_count() as usize)?),
        };
        arrays.into_iter().zip(columns).map(or_unstored).collect()
    }
}

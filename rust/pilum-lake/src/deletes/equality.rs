//! Iceberg's equality delete files: values of some fields, which delete every older row that has them.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array, new_null_array};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, Rows, SortField};
use pilum_core::store::{Counters, Location};
use pilum_core::types::conform;
use pilum_core::{Error, FieldTree, Result};
use pilum_parquet::Reader;
use roaring::RoaringTreemap;
use tokio::sync::RwLock;

use super::malformed;
use crate::table::open;
use crate::{LiveFile, TableSchema};

/// The delete files of one partition, or of all, that compare the same fields.
pub(crate) struct EqualityGroup {
    /// Just those fields, within any structs that hold them. The table may have dropped them since.
    schema: TableSchema,
    /// The nodes of `schema` that are compared.
    compared: Vec<usize>,
    converter: RowConverter,
    /// With their sequence numbers, oldest first.
    files: Vec<(Location, i64)>,
    keys: RwLock<Keys>,
}

/// The keys of the files from `first` on, each with the last sequence number that deleted it.
struct Keys {
    first: usize,
    deleted_at: HashMap<Box<[u8]>, i64>,
}

/// Where the values of one compared field come from in a file.
struct Values {
    /// The column that is the field; or else the nearest struct around it that the file has, which may be null.
    column: Option<usize>,
    /// If the file lacks the field: its value, as an array of one.
    constant: Option<ArrayRef>,
}

impl EqualityGroup {
    pub fn new(schema: TableSchema, files: Vec<(Location, i64)>) -> Result<Arc<Self>> {
        let nodes = schema.nodes();
        let compared = Vec::from_iter((0..nodes.len()).filter(|&node| nodes[node].struct_fields().is_empty()));
        let fields = compared.iter().map(|&node| SortField::new(nodes[node].arrow.data_type().clone()));
        let converter = RowConverter::new(fields.collect())?;
        let keys = RwLock::new(Keys { first: files.len(), deleted_at: HashMap::new() });
        Ok(Arc::new(Self { schema, compared, converter, files, keys }))
    }

    /// Adds the rows of `file` that are deleted by the group's files from `first` on.
    pub async fn add_rows_of(&self, file: &LiveFile, first: usize, rows: &mut RoaringTreemap) -> Result<()> {
        self.load_from(first).await?;
        let keys = self.keys.read().await;
        let is_deleted = |key: &[u8]| keys.deleted_at.get(key).is_some_and(|&at| at > file.deletes.sequence);

        let reader = open(&file.location).await?;
        let values = self.find(&reader, Some(file))?;
        self.for_each_key(&reader, &values, |row, key| {
            if is_deleted(key) {
                rows.insert(row);
            }
        })
        .await
    }

    async fn load_from(&self, first: usize) -> Result<()> {
        if self.keys.read().await.first <= first {
            return Ok(());
        }
        let mut keys = self.keys.write().await;
        while keys.first > first {
            let (location, sequence) = &self.files[keys.first - 1];
            let reader = open(location).await?;
            let values = self.find(&reader, None)?;
            if values.iter().any(|values| values.constant.is_some()) {
                return Err(malformed(location, "it lacks a field that it compares"));
            }
            // The later files were read first.
            let add = |_, key: &[u8]| _ = keys.deleted_at.entry(key.into()).or_insert(*sequence);
            self.for_each_key(&reader, &values, add).await?;
            keys.first -= 1;
        }
        Ok(())
    }

    /// The compared fields in a delete file, or in a `data_file`.
    fn find(&self, reader: &Reader, data_file: Option<&LiveFile>) -> Result<Vec<Values>> {
        let refused = |cause| Error::invalid(format!("cannot compare the rows of {}: {cause}", reader.file()));
        let partition = data_file.map(LiveFile::partition_keys).unwrap_or_default();
        let columns = self.schema.find_in(&FieldTree::new(&reader.parquet_fields()?)?, &partition).map_err(refused)?;
        let constants = data_file.map(|file| self.schema.constants(file, &columns)).transpose().map_err(refused)?;

        let fields = FieldTree::new(self.schema.arrow().fields())?;
        let column_of = |node: usize| columns.nodes.iter().position(|found| *found == Some(node));
        let values = |&node: &usize| {
            let given = constants.as_ref().and_then(|constants| constants.get(&node)).cloned();
            let constant = || given.unwrap_or_else(|| new_null_array(fields[node].plain.data_type(), 1));
            Values {
                column: std::iter::successors(Some(node), |&node| fields[node].parent).find_map(column_of),
                constant: column_of(node).is_none().then(constant),
            }
        };
        Ok(self.compared.iter().map(values).collect())
    }

    async fn for_each_key(&self, reader: &Reader, values: &[Values], mut visit: impl FnMut(u64, &[u8])) -> Result<()> {
        let columns = Vec::from_iter(values.iter().filter_map(|values| values.column));
        for morsel in reader.morsels(&(0..reader.num_rows()).into(), &columns)? {
            let read = reader.read(&morsel.rows, &columns, &Counters::default()).await?;
            let keys = self.keys_of(values, read, morsel.rows.row_count() as usize)?;
            morsel.rows.iter().flatten().zip(&keys).for_each(|(row, key)| visit(row, key.as_ref()));
        }
        Ok(())
    }

    /// The keys of `len` rows, of which the columns have been `read`.
    fn keys_of(&self, values: &[Values], read: Vec<ArrayRef>, len: usize) -> Result<Rows> {
        let nodes = self.schema.nodes();
        let mut read = read.into_iter();
        let mut arrays = Vec::new();
        for (values, &node) in values.iter().zip(&self.compared) {
            let stored = values.column.and_then(|_| read.next());
            let array = match (&values.constant, stored) {
                (Some(value), around) => {
                    let rows = UInt32Array::new(vec![0; len].into(), around.and_then(|around| around.logical_nulls()));
                    arrow::compute::take(value, &rows, None)?
                }
                (None, stored) => stored.unwrap_or_else(|| new_null_array(&DataType::Null, len)),
            };
            arrays.push(conform(&array, nodes[node].arrow.data_type())?);
        }
        Ok(self.converter.convert_columns(&arrays)?)
    }
}

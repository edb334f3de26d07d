//! Makes live files of the `add` actions that the kernel gives as Arrow batches.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray};
use arrow::datatypes::{Int32Type, Int64Type};
use delta_kernel::actions::deletion_vector::DeletionVectorDescriptor;
use delta_kernel::engine::arrow_data::ArrowEngineData;
use delta_kernel::schema::SchemaRef;
use delta_kernel::{FilteredEngineData, Snapshot};
use percent_encoding::percent_decode_str;
use pilum_core::store::Location;
use pilum_core::{Error, Result};
use url::Url;

use super::KERNEL_ROOT;
use super::schema::partition_value;
use crate::deletes::{Delete, DeleteKind, Vector};
use crate::table::DELTA_LOG;
use crate::{Deletes, LiveFile, TableSchema};

/// In a file of deletion vectors, the first comes after a byte for the format's version.
const FIRST_VECTOR: u64 = 1;

/// A live file, and when it was written.
pub(super) struct Added {
    modification_time: i64,
    file: LiveFile,
}

pub(super) struct Actions<'a> {
    root: &'a Location,
    delta_schema: SchemaRef,
    schema: &'a TableSchema,
}

/// Oldest first, and by path among files of the same age.
pub(super) fn in_order(mut files: Vec<Added>) -> Vec<LiveFile> {
    files.sort_by(|a, b| {
        (a.modification_time, a.file.location.uri()).cmp(&(b.modification_time, b.file.location.uri()))
    });
    files.into_iter().map(|added| added.file).collect()
}

impl<'a> Actions<'a> {
    pub fn new(root: &'a Location, snapshot: &Snapshot, schema: &'a TableSchema) -> Self {
        Self { root, delta_schema: snapshot.schema(), schema }
    }

    /// The files of a batch of a scan's rows, or of a commit's actions.
    pub fn live_files(&self, batch: FilteredEngineData) -> Result<Vec<Added>> {
        let data = batch.apply_selection_vector().and_then(ArrowEngineData::try_from_engine_data);
        let rows = StructArray::from(data.map_err(|cause| self.damaged(cause))?.record_batch().clone());
        let adds = rows.column_by_name("add").map_or(&rows, |adds| adds.as_struct());
        let constants = adds.column_by_name("fileConstantValues").map_or(adds, |constants| constants.as_struct());

        let paths = self.column(adds, "path")?.as_string::<i32>();
        let sizes = self.column(adds, "size")?.as_primitive::<Int64Type>();
        let times = self.column(adds, "modificationTime")?.as_primitive::<Int64Type>();
        let vectors = self.column(adds, "deletionVector")?.as_struct();
        let partitions = self.column(constants, "partitionValues")?.as_map();
        let file = |row: usize| {
            let partition = if partitions.is_valid(row) { self.partition(&partitions.value(row))? } else { Vec::new() };
            let deletes = self.deletes(vectors, row)?;
            let location = self.locate(paths.value(row))?;
            let file = LiveFile { location, size: sizes.value(row) as u64, deletes, partition };
            Ok(Added { modification_time: times.value(row), file })
        };
        (0..adds.len()).filter(|&row| adds.is_valid(row) && paths.is_valid(row)).map(file).collect()
    }

    /// The file that the log names by `path`, which is a URL or a relative one.
    pub fn locate(&self, path: &str) -> Result<Location> {
        let decoded = percent_decode_str(path).decode_utf8().map_err(|cause| self.damaged(cause))?;
        match decoded.split_once(":/") {
            Some(("file", rest)) => self.root.resolve(&format!("/{}", rest.trim_start_matches('/'))),
            Some((scheme, _)) if scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()) => self.root.resolve(&decoded),
            _ if decoded.starts_with('/') => {
                let store = std::iter::successors(Some(self.root.clone()), Location::parent).last();
                store.as_ref().unwrap_or(self.root).join_verbatim(&decoded[1..])
            }
            _ => self.root.join_verbatim(&decoded),
        }
    }

    fn partition(&self, entries: &StructArray) -> Result<Vec<(String, ArrayRef)>> {
        let (names, values) = (entries.column(0).as_string::<i32>(), entries.column(1).as_string::<i32>());
        let mut partition = Vec::new();
        for (column, field) in self.schema.columns.iter().zip(self.delta_schema.fields()) {
            let is_its =
                |name: Option<&str>| name.is_some_and(|name| name.eq_ignore_ascii_case(&column.stored_names[0]));
            if column.is_partition
                && let Some((_, Some(text))) = names.iter().zip(values).find(|(name, _)| is_its(*name))
            {
                let value = partition_value(text, field.data_type(), column).map_err(|cause| self.damaged(cause))?;
                partition.push((column.key.clone(), value));
            }
        }
        Ok(partition)
    }

    fn deletes(&self, vectors: &StructArray, row: usize) -> Result<Deletes> {
        let text = |name| self.column(vectors, name).map(|column| column.as_string::<i32>());
        let number = |name| self.column(vectors, name).map(|column| column.as_primitive::<Int32Type>());
        if vectors.is_null(row) || text("storageType")?.is_null(row) {
            return Ok(Deletes::default());
        }

        let storage = text("storageType")?.value(row);
        let place = text("pathOrInlineDv")?.value(row);
        let offsets = number("offset")?;
        let len = number("sizeInBytes")?.value(row);
        let offset = offsets.is_valid(row).then(|| offsets.value(row));

        let stored = |file| Vector::unframed(file, offset.map_or(FIRST_VECTOR, |offset| offset as u64), len as u64);
        let descriptor =
            storage.parse().and_then(|kind| DeletionVectorDescriptor::try_new(kind, place, offset, len, 0));
        let kernel_root = Url::parse(KERNEL_ROOT).map_err(Error::invalid)?;
        let path = descriptor.and_then(|descriptor| descriptor.absolute_path(&kernel_root));
        let vector = match path.map_err(|cause| self.damaged(cause))? {
            None => {
                let bytes = z85::decode(place).map_err(|cause| self.damaged(cause))?;
                Vector::Inline { log: self.root.join(DELTA_LOG), bytes }
            }
            Some(_) if storage == "p" => stored(self.locate(place)?),
            Some(relative) => stored(self.locate(relative.path().trim_start_matches('/'))?),
        };
        let delete = Delete::new(&format!("{storage}{place}@{offset:?}"), 0, DeleteKind::Vector(vector));
        Ok(Deletes { candidates: vec![Arc::from([delete])], ..Deletes::default() })
    }

    fn column<'b>(&self, parent: &'b StructArray, name: &str) -> Result<&'b ArrayRef> {
        parent.column_by_name(name).ok_or_else(|| self.damaged(format!("its actions have no {name}")))
    }

    fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        Error::damaged(self.root.join(DELTA_LOG), cause)
    }
}

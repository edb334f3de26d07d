//! How a dataset is described to other engines, as a Delta or an Iceberg table on its own files.

use std::collections::{BTreeMap, BTreeSet};

use uuid::Uuid;

use crate::{DatasetFiles, FieldId, TableFormat};

/// The tables that a version is published as.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Publications {
    /// The Delta table.
    pub delta: Option<DeltaPublication>,
    /// The Iceberg table.
    pub iceberg: Option<IcebergPublication>,
}

/// What stays the same for the life of a published table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Publication {
    /// The table's own id.
    pub table_id: Uuid,
    /// The version of the dataset that it starts with.
    pub first_version: u64,
}

/// How Delta describes a version.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DeltaPublication {
    /// The table.
    pub publication: Publication,
    /// The features that any of its versions so far has needed, since a table never gives one up.
    pub reader_features: BTreeSet<String>,
    /// How readers find fields in files.
    pub column_mapping: ColumnMapping,
    /// The physical names that differ from their fields' own names.
    pub physical_names: BTreeMap<FieldId, String>,
    /// The columns of which every fragment has one value.
    pub partition_fields: Vec<FieldId>,
}

/// How Delta's readers find fields in files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ColumnMapping {
    /// By their names.
    None,
    /// By Parquet's field ids.
    Id,
    /// By their physical names.
    Name,
}

/// How Iceberg describes a version.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct IcebergPublication {
    /// The table.
    pub publication: Publication,
    /// The dataset's folder, as the table's paths have it.
    pub location: String,
    /// Iceberg's name mapping as JSON, or nothing if no file has needed one.
    pub name_mapping: String,
}

impl Publications {
    /// The table of `format`, if there is one.
    pub fn get(&self, format: TableFormat) -> Option<Publication> {
        match format {
            TableFormat::Delta => self.delta.as_ref().map(|delta| delta.publication),
            TableFormat::Iceberg => self.iceberg.as_ref().map(|iceberg| iceberg.publication),
        }
    }

    /// Whether there is one of `format`.
    pub fn has(&self, format: TableFormat) -> bool {
        self.get(format).is_some()
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.delta.is_none() && self.iceberg.is_none()
    }

    /// The formats that there are.
    pub fn formats(&self) -> Vec<TableFormat> {
        TableFormat::ALL.into_iter().filter(|&format| self.has(format)).collect()
    }

    /// The columns by which the Delta table is partitioned.
    pub fn partition_fields(&self) -> &[FieldId] {
        self.delta.as_ref().map_or(&[], |delta| &delta.partition_fields)
    }

    pub(crate) fn start(&mut self, format: TableFormat, first_version: u64, files: &DatasetFiles) {
        let publication = Publication { table_id: Uuid::new_v4(), first_version };
        match format {
            TableFormat::Delta => {
                self.delta = Some(DeltaPublication {
                    publication,
                    reader_features: BTreeSet::new(),
                    column_mapping: ColumnMapping::None,
                    physical_names: BTreeMap::new(),
                    partition_fields: Vec::new(),
                });
            }
            TableFormat::Iceberg => {
                let location = files.root.uri().into();
                self.iceberg = Some(IcebergPublication { publication, location, name_mapping: String::new() });
            }
        }
    }

    pub(crate) fn end(&mut self, format: TableFormat) {
        match format {
            TableFormat::Delta => self.delta = None,
            TableFormat::Iceberg => self.iceberg = None,
        }
    }
}

impl IcebergPublication {
    /// Whether the dataset, which has these `files`, was moved or copied. A link to its folder is no move.
    pub fn has_moved(&self, files: &DatasetFiles) -> bool {
        let real = |path: &std::path::Path| path.canonicalize().ok();
        let is_linked =
            || files.root.local_path().and_then(real).is_some_and(|root| Some(root) == real(self.location.as_ref()));
        self.location != files.root.uri() && !is_linked()
    }
}

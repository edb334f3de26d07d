use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use pilum_core::store::Stamp;
use pilum_core::value::{Bounds, Trust};
use pilum_core::{Result, RowRanges};

use crate::{Deletions, FieldId, IndexId, Schema, StoredFile};

/// Fewer deleted rows than this cost too little to be worth a rewrite.
const FEW_DELETED_ROWS: u64 = 4096;

/// Names a fragment for the life of the dataset.
pub type FragmentId = u32;

/// A run of rows, held in row-aligned Parquet files that each have some of the columns.
#[derive(Debug, Clone, Default)]
pub struct Fragment {
    /// Its id. Before its commit, any number that no other new fragment has.
    pub id: FragmentId,
    /// How many rows it has, deleted ones included.
    pub rows: u64,
    /// The files.
    pub files: Vec<DataFile>,
    /// Columns with one value in every row, as arrays of that value. A column with no file and no constant is null.
    pub constants: BTreeMap<FieldId, ArrayRef>,
    /// The rows that are deleted.
    pub deletions: Deletions,
    /// What is known of its scalar fields without opening a file. A copy that is edited seldom changes them.
    pub bounds: Arc<BTreeMap<FieldId, Bounds>>,
    /// For each geometry column whose covering box may prune it, the rows where that box is inverted or missing.
    pub coverings: BTreeMap<FieldId, RowRanges>,
    /// For each index that covers it, the number which that gives to its first row.
    pub placements: Vec<(IndexId, u64)>,
    /// The last version that gave some of its rows other values where they are, or 0.
    pub revision: u64,
}

impl Fragment {
    /// How many of its rows are not deleted.
    pub fn live_rows(&self) -> u64 {
        self.rows - self.deletions.rows()
    }

    /// Whether `other`, which has its id, has the same live rows with the same values.
    pub fn has_rows_of(&self, other: &Self) -> bool {
        self.revision == other.revision && self.deletions == other.deletions
    }

    /// Whether Pilum wrote it, and so many of its rows are deleted that it is worth writing again.
    pub fn is_mostly_deleted(&self) -> bool {
        let deleted = self.deletions.rows();
        deleted > self.rows / 2 && deleted >= FEW_DELETED_ROWS && self.is_written()
    }

    /// Its rows as an index numbers them, if that covers it.
    pub fn rows_in(&self, index: IndexId) -> Option<Range<u64>> {
        let &(_, first_row) = self.placements.iter().find(|(id, _)| *id == index)?;
        Some(first_row..first_row + self.rows)
    }

    /// Whether Pilum wrote all of its files.
    pub fn is_written(&self) -> bool {
        self.files.iter().all(|file| matches!(file.origin, Origin::Written(_)))
    }

    /// Takes in the true bounds of a field, as a read of all its rows found them. If the field's file claimed
    /// otherwise, nothing that it claims is used any more.
    pub fn mend_bounds(&mut self, id: FieldId, found: Bounds) {
        let Some(file) = self.files.iter_mut().find(|file| file.layout.locate(id).is_some()) else { return };
        if file.trust == Trust::Unchecked {
            return;
        }
        if self.bounds.get(&id).is_some_and(|stated| !stated.contains(&found)) {
            file.trust = Trust::Refuted;
            Arc::make_mut(&mut self.bounds).retain(|&other, _| file.layout.locate(other).is_none());
        }
        let found = found.shortened();
        if self.bounds.get(&id) != Some(&found) {
            Arc::make_mut(&mut self.bounds).insert(id, found);
        }
    }

    /// The paths of the files inside the dataset that it needs.
    pub fn own_files(&self) -> impl Iterator<Item = &str> {
        let written = self.files.iter().filter(|file| matches!(file.origin, Origin::Written(_)));
        let page_maps = self.files.iter().flat_map(|file| &file.page_maps);
        let others = page_maps.chain(self.deletions.files()).chain(self.deletions.copy_files());
        written.map(|file| &file.path[..]).chain(others.map(|file| &file.path[..]))
    }

    /// The bytes of its files.
    pub fn size(&self) -> u64 {
        self.files.iter().map(|file| file.size).fold(0, u64::saturating_add)
    }
}

/// One Parquet file of a fragment.
#[derive(Debug, Clone)]
pub struct DataFile {
    /// Relative to the dataset for a written file; absolute for an adopted one.
    pub path: String,
    /// Who owns it.
    pub origin: Origin,
    /// The length in bytes.
    pub size: u64,
    /// The length of its footer, so that one request reads it.
    pub footer_len: u32,
    /// The fields that it holds.
    pub layout: Arc<Layout>,
    /// Its page maps, if it has no sound offset index.
    pub page_maps: Option<StoredFile>,
    /// How far its statistics, and the fragment's bounds of its fields, can be relied on.
    pub trust: Trust,
    /// Whether it has Pilum's checksums of all its parts.
    pub is_sealed: bool,
    /// How many row groups it has. Format 1 did not record that.
    pub row_groups: Option<u32>,
    /// The nulls of the bounded fields that have both those and values, by their nodes in the layout.
    pub null_counts: BTreeMap<u32, u32>,
}

impl DataFile {
    /// How many rows are null in a field that also has values, if that is known.
    pub fn null_count(&self, id: FieldId) -> Option<u64> {
        let node = self.layout.stored.node(id).filter(|_| matches!(self.trust, Trust::Bounding | Trust::Exact))?;
        self.null_counts.get(&(node as u32)).map(|&count| count.into())
    }
}

/// Who owns a data file.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Origin {
    /// Pilum wrote it, with this CRC-32.
    Written(Option<u32>),
    /// Someone else did, and it had this stamp when it was adopted. Pilum never writes to, moves or deletes it.
    Adopted(Arc<Stamp>),
}

/// Which fields a Parquet file holds, where, and as what.
#[derive(Debug, Clone)]
pub struct Layout {
    /// The file's columns with their stored types, and their ids.
    pub stored: Schema,
    /// For each node of `stored`, its first Parquet leaf.
    pub leaves: Vec<u32>,
    /// Whether the file's own field ids were made from those of `stored`.
    pub has_field_ids: bool,
    /// Whether the file is a lake table's.
    pub is_of_table: bool,
    /// By their nodes in `stored`: the lists and maps whose inner fields the dataset calls otherwise, with its names.
    pub renamed: BTreeMap<usize, DataType>,
}

impl Layout {
    /// No field of a dataset has this id or a higher one.
    pub(crate) const FIRST_SPARE_ID: FieldId = 1 << 31;

    /// The ids of a file's nodes, where `fields` has the dataset's field for each node that is one.
    pub fn ids(fields: impl IntoIterator<Item = Option<FieldId>>) -> Vec<FieldId> {
        fields.into_iter().zip(Self::FIRST_SPARE_ID..).map(|(id, spare)| id.unwrap_or(spare)).collect()
    }

    /// The layout of the same file, once other files hold `fields` in its place.
    pub(crate) fn without(&self, fields: &BTreeSet<FieldId>) -> Result<Self> {
        let spare = |id: FieldId| Self::FIRST_SPARE_ID + self.stored.node(id).unwrap_or(0) as FieldId;
        let stored = self.stored.renumbered(&|id| if fields.contains(&id) { spare(id) } else { id })?;
        Ok(Self { stored, has_field_ids: false, ..self.clone() })
    }

    /// The first leaf of a field, and how many structs hold it, if the file has the field.
    pub fn locate(&self, id: FieldId) -> Option<(usize, usize)> {
        let node = self.stored.node(id)?;
        Some((*self.leaves.get(node)? as usize, self.stored.fields()[node].depth))
    }
}

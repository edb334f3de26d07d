//! Index descriptors.
//!
//! An index gives each row that it covers a number. A segment holds a range of those, and a fragment records where its
//! own start. So neither lists the other, and a hit leads to its fragment through the summaries of the lists.

use std::collections::BTreeMap;
use std::ops::{Deref, Range};
use std::sync::Arc;

use arrow::datatypes::DataType;
use pilum_core::Result;
use pilum_core::value::{Bounds, same_keys};

use crate::tree::Item;
use crate::{DatasetFiles, Entry, FieldId, Fragment, FragmentId, Schema, StoredFile, Tree};

/// Names an index and its numbering of rows. One that is created again has another.
pub type IndexId = u32;

/// What an index is. The segments of one would do for any other with the same definition.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct IndexDefinition {
    /// No other index of the dataset has it.
    pub name: String,
    /// Such as `BTREE`.
    pub kind: String,
    /// The version of the kind's layout.
    pub version: u32,
    /// The column or struct field whose values are its keys.
    pub field: FieldId,
    /// Any that follow it in a composite key.
    pub further_fields: Vec<FieldId>,
    /// Any whose values it stores beside its keys.
    pub included_fields: Vec<FieldId>,
    /// What else its segments are built by, such as a path in JSON.
    pub parameters: BTreeMap<String, String>,
    /// Files that all its segments need.
    pub shared_files: Vec<StoredFile>,
}

impl IndexDefinition {
    /// The parameter that holds a path in JSON.
    pub const PATH: &str = "path";

    /// The path in its column, if it indexes JSON.
    pub fn path(&self) -> Option<&str> {
        self.parameters.get(Self::PATH).map(String::as_str)
    }

    /// The fields of its key, in order.
    pub fn key_fields(&self) -> impl Iterator<Item = FieldId> {
        [&self.field].into_iter().chain(&self.further_fields).copied()
    }

    /// Every field that it depends on: those of its key, and then those that it includes.
    pub fn fields(&self) -> impl Iterator<Item = FieldId> {
        self.key_fields().chain(self.included_fields.iter().copied())
    }

    /// Whether it depends on several fields. Its keys are then row keys.
    pub fn is_composite(&self) -> bool {
        !self.further_fields.is_empty() || !self.included_fields.is_empty()
    }

    /// Whether both have the same keys.
    pub fn has_keys_of(&self, other: &Self) -> bool {
        self.key_fields().eq(other.key_fields()) && self.path() == other.path()
    }

    pub(crate) fn renumber(&mut self, change: impl Fn(FieldId) -> FieldId) {
        let fields = [&mut self.field].into_iter().chain(&mut self.further_fields).chain(&mut self.included_fields);
        fields.for_each(|id| *id = change(*id));
    }
}

/// An index of one version. Fragments that it does not cover are scanned, so it can be behind but never wrong.
#[derive(Debug, Clone)]
pub struct Index {
    /// What it is.
    pub definition: IndexDefinition,
    /// What fragments call it.
    pub id: IndexId,
    /// Whether no two live rows have the same key in it, and none has a null there.
    pub is_primary_key: bool,
    /// In the order of their rows.
    pub segments: Vec<Arc<Segment>>,
    /// The segments as the last commit stored them.
    pub(crate) stored_segments: Tree<Segment>,
    /// The first number that it has never given to a row.
    pub(crate) next_row: u64,
}

impl Deref for Index {
    type Target = IndexDefinition;

    fn deref(&self) -> &IndexDefinition {
        &self.definition
    }
}

impl Index {
    pub(crate) fn new(definition: IndexDefinition, id: IndexId) -> Self {
        Self {
            definition,
            id,
            is_primary_key: false,
            segments: Vec::new(),
            stored_segments: Tree::default(),
            next_row: 0,
        }
    }

    /// The paths of the files that it needs, but for lists.
    pub fn own_files(&self) -> impl Iterator<Item = &str> {
        let segments = self.segments.iter().map(|segment| &segment.file.stored);
        segments.chain(&self.shared_files).map(|file| &file.path[..])
    }

    /// Makes `stored_segments` say what `segments` does, and leaves the lists that already do.
    pub(crate) async fn update_stored_segments(&mut self, files: &DatasetFiles) -> Result<()> {
        let mut unstored =
            BTreeMap::from_iter(self.segments.iter().map(|segment| (segment.rows.start, segment.clone())));
        let loaded = self.stored_segments.load(files, |_| true).await?;
        self.stored_segments.edit(&loaded, &mut |stored| {
            let current = unstored.remove(&stored.rows.start);
            (current.as_ref() != Some(stored)).then(|| Vec::from_iter(current))
        });
        self.stored_segments.0.extend(unstored.into_values().map(Entry::Item));
        Ok(())
    }

    /// The positions of the segments that hold any of `rows`.
    pub fn segments_in(&self, rows: &Range<u64>) -> Range<usize> {
        let first = self.segments.partition_point(|segment| segment.rows.end <= rows.start);
        first..self.segments.partition_point(|segment| segment.rows.start < rows.end).max(first)
    }

    /// The position of the segment that holds all of `rows`, and those rows as its file numbers them.
    pub fn locate(&self, rows: Range<u64>) -> Option<(usize, Range<u64>)> {
        let position = self.segments_in(&rows).next()?;
        let held = &self.segments[position].rows;
        (held.start <= rows.start && rows.end <= held.end)
            .then(|| (position, rows.start - held.start..rows.end - held.start))
    }
}

/// One immutable index file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SegmentFile {
    /// The file.
    pub stored: StoredFile,
    /// The CRC-32 of the file.
    pub checksum: Option<u32>,
    /// The length of its footer, so that one request reads it.
    pub footer_len: u64,
    /// The bounds of its keys.
    pub bounds: Bounds,
}

/// A segment of an index.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Segment {
    /// Its file, which numbers `rows` from 0.
    pub file: SegmentFile,
    /// The rows that it holds, as the index numbers them.
    pub rows: Range<u64>,
    /// How many of those belong to fragments of this version.
    pub placed_rows: u64,
}

impl Segment {
    /// How many rows its file has.
    pub fn row_count(&self) -> u64 {
        self.rows.end - self.rows.start
    }
}

impl Item for Segment {
    type Summary = ();

    fn summarise(_: &[Entry<Self>]) {}

    fn weight(&self) -> usize {
        size_of::<Self>() + self.file.stored.path.len()
    }
}

/// A segment that is stored, but that no version has yet.
#[derive(Debug, Clone)]
pub struct NewSegment {
    /// Its file.
    pub file: SegmentFile,
    /// The types that it was built on, for each of the index's fields.
    pub types: Vec<DataType>,
    /// The fragments that it covers. The file numbers their rows from 0 in this order and never names a fragment, so a
    /// commit that changes the ids rewrites no file.
    pub fragments: Vec<IndexedFragment>,
}

impl NewSegment {
    /// Whether it holds for the fields of `index` as `schema` has them.
    pub(crate) fn fits(&self, index: &IndexDefinition, schema: &Schema) -> bool {
        let holds = |(id, built_on)| schema.plain_type(id).is_some_and(|is| same_keys(built_on, is));
        index.fields().count() == self.types.len() && index.fields().zip(&self.types).all(holds)
    }
}

/// A fragment as a new segment found it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct IndexedFragment {
    /// Its id.
    pub id: FragmentId,
    /// Its rows, deleted ones included.
    pub rows: u64,
    /// Its [revision](Fragment::revision).
    pub revision: u64,
}

impl From<&Fragment> for IndexedFragment {
    fn from(fragment: &Fragment) -> Self {
        Self { id: fragment.id, rows: fragment.rows, revision: fragment.revision }
    }
}

/// New segments for one index.
#[derive(Debug, Clone)]
pub struct NewSegments {
    /// The index.
    pub index: IndexDefinition,
    /// No two cover the same fragment.
    pub segments: Vec<NewSegment>,
}

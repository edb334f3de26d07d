use std::collections::BTreeMap;

use arrow::datatypes::DataType;

use crate::{FieldId, FragmentId, StoredFile};

/// An index on one field. Fragments that none of its segments cover are scanned, so it can be behind but never wrong.
#[derive(Debug, Clone)]
pub struct Index {
    /// No other index of the dataset has it.
    pub name: String,
    /// Such as `BTREE`.
    pub kind: String,
    /// The column or struct field.
    pub field: FieldId,
    /// What else its segments are built by, such as a path in JSON.
    pub parameters: BTreeMap<String, String>,
    /// No two cover the same fragment.
    pub segments: Vec<Segment>,
}

impl Index {
    /// The parameter that holds a path in JSON.
    pub const PATH: &str = "path";

    /// Whether the segments of either would do for the other.
    pub fn is_same(&self, other: &Self) -> bool {
        (&self.name, &self.kind, self.field, &self.parameters)
            == (&other.name, &other.kind, other.field, &other.parameters)
    }

    /// The ids of the fragments that its segments name.
    pub fn covered(&self) -> impl Iterator<Item = FragmentId> {
        self.segments.iter().flat_map(|segment| &segment.fragments).map(|(id, _)| *id)
    }

    /// The path in its column, if it indexes JSON.
    pub fn path(&self) -> Option<&str> {
        self.parameters.get(Self::PATH).map(String::as_str)
    }
}

/// One immutable index file.
#[derive(Debug, Clone)]
pub struct Segment {
    /// The file.
    pub file: StoredFile,
    /// The CRC-32 of the file.
    pub checksum: Option<u32>,
    /// The length of its footer, so that one request reads it.
    pub footer_len: u64,
    /// The type that it was built on.
    pub key_type: DataType,
    /// The fragments that it covers, with their rows. The file numbers those rows from 0 in this order and never names
    /// a fragment, so a commit that changes the ids rewrites no file.
    pub fragments: Vec<(FragmentId, u64)>,
}

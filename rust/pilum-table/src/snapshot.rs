use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use pilum_core::Error;
use uuid::Uuid;

use crate::{FieldId, Fragment, FragmentId, Index, Origin, Schema, Source};

/// One version of a dataset. Once committed it is shared, and never changed.
#[derive(Debug, Clone)]
pub struct Snapshot {
    /// The same in every version. It tells a dataset from an earlier one at the same place.
    pub uuid: Uuid,
    /// Counts from 1.
    pub version: u64,
    /// Tells this commit from a rival's.
    pub commit_id: Uuid,
    /// When it was committed, in microseconds since the Unix epoch.
    pub timestamp_us: i64,
    /// The name of the operation that made it.
    pub operation: String,
    /// The columns.
    pub schema: Arc<Schema>,
    /// In dataset order.
    pub fragments: Vec<Arc<Fragment>>,
    /// The indexes.
    pub indices: Vec<Index>,
    /// Every file adopted since the last overwrite.
    pub sources: Vec<Source>,
    pub(crate) next_field_id: FieldId,
    pub(crate) next_fragment_id: FragmentId,
}

impl Snapshot {
    /// When it was committed.
    pub fn timestamp(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_micros(self.timestamp_us.max(0) as u64)
    }

    /// The paths of the files inside the dataset that it needs.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        let data = self.fragments.iter().flat_map(|fragment| &fragment.files);
        let written = data.clone().filter(|file| matches!(file.origin, Origin::Written(_))).map(|file| &file.path[..]);
        let deletions = self.fragments.iter().flat_map(|fragment| &fragment.deletions).map(|deletions| &deletions.file);
        let segments = self.indices.iter().flat_map(|index| &index.segments).map(|segment| &segment.file);
        written.chain(data.flat_map(|file| &file.page_maps).chain(deletions).chain(segments).map(|file| &file.path[..]))
    }

    /// The error for an index name that this version does not have.
    pub fn no_such_index(&self, name: &str) -> Error {
        let names: Vec<_> = self.indices.iter().map(|index| &index.name).collect();
        Error::NotFound(format!("no index {name:?}; the dataset has {names:?}"))
    }
}

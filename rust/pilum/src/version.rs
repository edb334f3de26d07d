use std::collections::HashMap;
use std::sync::Arc;

use pilum_core::store::FileKind;
use pilum_core::value::same_keys;
use pilum_core::{Error, Result};
use pilum_index::SegmentReader;
use pilum_index::vector::{Metric, VectorSearch};
use pilum_planner::{IndexEntry, IndexTable, JsonPath, Planner};
use pilum_table::{DataFile, FragmentId, Index, Origin, Snapshot, Table};

use crate::Scanner;
use crate::fragment::FragmentFiles;

/// One snapshot with everything that its queries share, so that planning one costs microseconds.
pub(crate) struct Version {
    pub table: Table,
    pub snapshot: Arc<Snapshot>,
    pub live_rows: u64,
    /// The share of the rows that is in adopted files.
    pub adopted_share: f64,
    pub planner: Planner,
    /// One for each fragment of the snapshot.
    pub fragments: Vec<FragmentFiles>,
    /// The indexes that this build can search, as the planner sees them.
    pub index_table: IndexTable,
    /// The same indexes, in the same order, as files.
    pub indexes: Vec<IndexFiles>,
}

pub(crate) struct IndexFiles {
    pub segments: Vec<SegmentReader>,
    /// For each fragment that is covered: its segment, and where its rows start among the segment's.
    pub coverage: HashMap<FragmentId, (usize, u64)>,
    /// If it is an index of vectors: how it is searched, and its metric.
    pub vectors: Option<(&'static dyn VectorSearch, Metric)>,
}

impl Version {
    pub fn new(table: Table, snapshot: Arc<Snapshot>) -> Result<Self> {
        let (entries, indexes) =
            snapshot.indices.iter().filter_map(|index| open_index(&table, &snapshot, index)).unzip();
        let live_rows: u64 = snapshot.fragments.iter().map(|fragment| fragment.live_rows()).sum();
        let adopted = snapshot
            .fragments
            .iter()
            .filter(|fragment| fragment.files.iter().any(|file| matches!(file.origin, Origin::Adopted(_))));
        Ok(Self {
            live_rows,
            adopted_share: adopted.map(|fragment| fragment.live_rows()).sum::<u64>() as f64 / live_rows.max(1) as f64,
            planner: Planner::new(snapshot.schema.arrow(), snapshot.schema.fields().clone())?,
            fragments: snapshot.fragments.iter().map(|_| FragmentFiles::default()).collect(),
            index_table: IndexTable::new(entries),
            indexes,
            table,
            snapshot,
        })
    }

    /// `failure` of a read; or, if it came about because a cleanup removed this version, the error that says so.
    pub async fn or_removed(&self, failure: Error) -> Error {
        if matches!(failure, Error::CorruptData { .. })
            && let Err(removed @ Error::NotFound(_)) = Box::pin(self.table.version(self.snapshot.version)).await
        {
            return removed;
        }
        failure
    }

    /// Whether the fragment at `position` has a file on an object store.
    pub fn is_remote(&self, position: usize) -> bool {
        self.snapshot.fragments[position].files.iter().any(|file| self.is_remote_file(file))
    }

    pub fn is_remote_file(&self, file: &DataFile) -> bool {
        match file.origin {
            Origin::Written(_) => self.table.root().local_path().is_none(),
            Origin::Adopted(_) => !file.path.starts_with('/'),
        }
    }

    /// A scan of every row and column.
    pub fn scan(self: &Arc<Self>) -> Scanner {
        Scanner::new(self.clone())
    }
}

/// An index of an unknown kind is left out, and so is a segment whose keys are not the column's.
fn open_index(table: &Table, snapshot: &Snapshot, index: &Index) -> Option<(IndexEntry, IndexFiles)> {
    let (kind, column) = (pilum_index::kind(&index.kind)?, snapshot.schema.node(index.field)?);
    let data_type = snapshot.schema.fields()[column].plain.data_type();
    let vectors = kind.vectors().and_then(|search| Some((search, search.metric(&index.parameters).ok()?)));
    let mut files = IndexFiles { segments: Vec::new(), coverage: HashMap::new(), vectors };
    for segment in index.segments.iter().filter(|segment| same_keys(&segment.key_type, data_type)) {
        let mut rows = 0u64;
        for &(id, fragment_rows) in &segment.fragments {
            files.coverage.insert(id, (files.segments.len(), rows));
            rows = rows.saturating_add(fragment_rows);
        }
        files.segments.push(SegmentReader::new(
            table.stored_file(snapshot.uuid, &segment.file, FileKind::Index),
            segment.footer_len,
            rows,
        ));
    }
    let uncovered = snapshot.fragments.iter().filter(|fragment| !files.coverage.contains_key(&fragment.id));
    let entry = IndexEntry {
        name: index.name.clone(),
        kind,
        column,
        path: index.path().map(JsonPath::parse).transpose().ok()?,
        segment_rows: files.segments.iter().map(SegmentReader::rows).collect(),
        uncovered_rows: uncovered.map(|fragment| fragment.rows).sum(),
    };
    Some((entry, files))
}

//! A snapshot that is ready to be queried.

use std::ops::Deref;
use std::sync::Arc;

use pilum_core::store::FileKind;
use pilum_core::{Error, Result};
use pilum_index::vector::{Metric, VectorSearch};
use pilum_index::{IndexKind, Ranks, SegmentReader};
use pilum_planner::{IndexEntry, IndexTable, JsonPath, KeyColumns, Planner, SegmentEntry, Storage};
use pilum_table::{DatasetFiles, Index, IndexDefinition, Segment, Snapshot, Table, Totals};

use crate::scan::{RankingCache, TextCache};
use crate::segments::IndexColumns;

/// One snapshot with everything that its queries share, so that planning one costs microseconds.
pub(crate) struct OpenSnapshot {
    pub table: Table,
    pub stored: Arc<Snapshot>,
    pub totals: Totals,
    pub storage: Storage,
    pub planner: Planner,
    /// The indexes that this build can search, as the planner sees them.
    pub index_table: IndexTable,
    /// The same indexes, in the same order, as files.
    pub open_indexes: Vec<OpenIndex>,
    pub ranking: RankingCache,
}

pub(crate) struct OpenIndex {
    pub stored: Index,
    /// One for each of its segments.
    pub readers: Vec<SegmentReader>,
    /// If it is an index of vectors: how it is searched, and its metric.
    pub vectors: Option<(&'static dyn VectorSearch, Metric)>,
    /// If it is an index of text: what its searches share.
    pub text: Option<TextCache>,
}

impl Deref for OpenSnapshot {
    type Target = Snapshot;

    fn deref(&self) -> &Snapshot {
        &self.stored
    }
}

impl OpenSnapshot {
    pub fn new(table: Table, stored: Arc<Snapshot>) -> Result<Arc<Self>> {
        let totals = stored.totals();
        let (entries, open_indexes) =
            stored.indices.iter().filter_map(|index| open_index(&stored, totals, index)).unzip();
        let planner = Planner::new(stored.schema.arrow(), stored.schema.fields().clone())?;
        let storage = storage(&stored, totals);
        let index_table = IndexTable::new(entries);
        Ok(Arc::new(Self {
            table,
            stored,
            totals,
            storage,
            planner,
            index_table,
            open_indexes,
            ranking: RankingCache::default(),
        }))
    }

    /// Returns the `failure` of a read, unless its cause is that a cleanup removed this version. Then it returns the
    /// error that says so.
    pub async fn or_removed(&self, failure: Error) -> Error {
        if matches!(failure, Error::CorruptData { .. })
            && let Err(removed @ Error::NotFound(_)) = Box::pin(self.table.version(self.version())).await
        {
            return removed;
        }
        failure
    }

    /// The outcome of a `read` of this version, with any failure as [`Self::or_removed`] gives it.
    pub async fn unless_removed<T>(&self, read: impl Future<Output = Result<T>>) -> Result<T> {
        match read.await {
            Err(failure) => Err(self.or_removed(failure).await),
            outcome => outcome,
        }
    }
}

/// Adopted files are taken to lie in the store of the source, which is known without reading a list.
fn storage(snapshot: &Snapshot, totals: Totals) -> Storage {
    let adopted = totals.adopted_rows as f64 / totals.live_rows.max(1) as f64;
    let is_remote = snapshot.files.root.local_path().is_none();
    let is_source_remote = snapshot.source.as_ref().map_or(is_remote, |source| !source.location.starts_with('/'));
    let remote = adopted * f64::from(is_source_remote) + (1.0 - adopted) * f64::from(is_remote);
    Storage { adopted, remote, rows: totals.rows, fragments: totals.fragments }
}

/// The kind of `index`, if this build knows all that its definition says. Any other index is never read or extended.
pub(crate) fn known_kind(index: &IndexDefinition) -> Option<&'static dyn IndexKind> {
    let kind = pilum_index::kind(&index.kind).filter(|kind| index.version <= kind.version())?;
    let mut parameters = index.parameters.clone();
    let knows_path = parameters.remove(IndexDefinition::PATH).is_none_or(|path| JsonPath::parse(&path).is_ok());
    let knows_fields = !index.is_composite() || kind.sorted().is_some() && index.path().is_none();
    let is_known = knows_path && knows_fields && index.shared_files.is_empty();
    (is_known && kind.validate_parameters(&mut parameters).is_ok()).then_some(kind)
}

pub(crate) fn segment_reader(files: &DatasetFiles, segment: &Segment) -> SegmentReader {
    SegmentReader::new(
        files.stored_file(&segment.file.stored, FileKind::Index),
        segment.file.footer_len,
        segment.row_count(),
    )
}

fn open_index(snapshot: &Snapshot, totals: Totals, index: &Index) -> Option<(IndexEntry, OpenIndex)> {
    let kind = known_kind(index)?;
    let IndexColumns { key, stored, is_composite, path } = IndexColumns::of(index, &snapshot.schema)?;
    let segment =
        |segment: &Arc<Segment>| SegmentEntry { rows: segment.row_count(), bounds: segment.file.bounds.clone() };
    let entry = IndexEntry {
        name: index.name.clone(),
        kind,
        filters: kind.filters().filter(|filters| filters.is_usable(&index.parameters)),
        column: key[0],
        key: is_composite.then(|| KeyColumns::new(key, snapshot.schema.fields())).transpose().ok()?,
        stored,
        path,
        segments: index.segments.iter().map(segment).collect(),
        uncovered_rows: totals.rows - snapshot.coverage(index).rows,
    };
    let (vectors, text) = match kind.ranks(&index.parameters) {
        Some(Ranks::Vectors(search, metric)) => (Some((search, metric)), None),
        Some(Ranks::Text(settings)) => (None, Some(TextCache::new(settings))),
        None => (None, None),
    };
    let readers = index.segments.iter().map(|segment| segment_reader(&snapshot.files, segment)).collect();
    let open = OpenIndex { stored: index.clone(), readers, vectors, text };
    Some((entry, open))
}

//! Fragments and index segments that are written apart, by any number of processes, and committed together.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::SystemTime;

use arrow::array::RecordBatchReader;
use pilum_core::store::FileKind;
use pilum_core::types::fits_nulls;
use pilum_core::{Error, Result};
use pilum_table::{Index, NewRows, Snapshot};

use crate::adopt::RemotePageMaps;
use crate::staging::{Change, Staging};
use crate::version::Version;
use crate::write::pulled;
use crate::{Dataset, WriteBuilder, index};

/// Files that are stored in a dataset's folder, but that no version has yet. A part that is never committed is harmless,
/// and a cleanup removes its files after a week.
#[derive(Debug, Clone)]
pub struct Staged {
    rows: NewRows,
    started: SystemTime,
}

impl Staged {
    pub(crate) fn new(rows: NewRows, staging: &Staging) -> Self {
        Self { rows, started: staging.started }
    }

    /// How many new rows it has. A part of an index has none.
    pub fn num_rows(&self) -> u64 {
        self.rows.fragments.iter().map(|fragment| fragment.rows).sum()
    }

    /// The part as bytes, to be sent to the process that commits.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.rows.encode(self.started)
    }

    /// Reads what [`Self::to_bytes`] gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        NewRows::decode(bytes).map(|(rows, started)| Self { rows, started })
    }
}

/// Makes `staging` the owner of `parts`, once their files are found in its dataset and in no version of it so far.
async fn gather(staging: &mut Staging, parts: Vec<Staged>) -> Result<Vec<NewRows>> {
    staging.started =
        parts.iter().map(|part| part.started).min().ok_or_else(|| Error::invalid("there are no parts to commit"))?;
    let mut paths: HashSet<_> = staging.base.iter().flat_map(|base| base.files()).collect();
    for NewRows { fragments, indexed, .. } in parts.iter().map(|part| &part.rows) {
        let data = fragments.iter().flat_map(|fragment| &fragment.files).map(|file| (&file.path, file.size));
        let segments =
            indexed.iter().flat_map(|index| &index.segments).map(|segment| (&segment.file.path, segment.file.size));
        for (path, size) in Vec::from_iter(data.chain(segments)) {
            if !paths.insert(path) {
                return Err(Error::invalid(format!("the part with {path} is given twice, or was committed before")));
            }
            pilum_core::store::File::new(staging.table.root().join(path), size, FileKind::Data, &[])
                .check_stamp()
                .await?;
        }
    }
    Ok(parts.into_iter().map(|part| part.rows).collect())
}

impl WriteBuilder {
    /// Writes the batches of `reader` as fragments, for [`Self::commit`]. In an append they get their index segments too.
    pub async fn execute_uncommitted(&self, reader: impl RecordBatchReader + Send) -> Result<Staged> {
        let staging = self.start().await?;
        let staged = async {
            let mut rows = self.stage(&staging, reader.schema(), pulled(reader)).await?;
            if let Some(base) = &staging.base {
                index::cover_if_many(&staging, base, &mut rows).await?;
            }
            Ok(Staged::new(rows, &staging))
        };
        staging.or_abandon(staged.await).await
    }

    /// Commits `parts` in their order as one version, with this write's mode.
    pub async fn commit(&self, parts: Vec<Staged>) -> Result<Dataset> {
        let mut staging = self.start().await?;
        let parts = gather(&mut staging, parts).await?;
        if parts.iter().any(|part| part.fragments.is_empty() && !part.indexed.is_empty()) {
            return Err(Error::invalid("a part of an index is committed with commit_index"));
        }
        let first = &parts[0].schema;
        if staging.kept_schema(self.mode).is_none() {
            parts.iter().try_for_each(|part| first.match_by_name(part.schema.fields(), fits_nulls).map(drop))?;
        }
        self.commit_rows(staging, parts).await
    }
}

impl Dataset {
    /// Commits the segments of [`IndexBuilder::execute_uncommitted`](crate::IndexBuilder::execute_uncommitted) as one
    /// index, which replaces any of its name. Fragments that no part covers are scanned.
    pub async fn commit_index(&mut self, parts: Vec<Staged>) -> Result<()> {
        let mut staging = self.stage().await?;
        let (parts, uuid) = (gather(&mut staging, parts).await?, self.version.snapshot.uuid);
        let first = parts[0].indexed.first().cloned();
        let belongs = |part: &NewRows| {
            part.dataset == Some(uuid)
                && part.fragments.is_empty()
                && part.indexed.iter().all(|index| first.iter().any(|first| first.is_same(index)))
        };
        let Some(first) = first.clone().filter(|_| parts.iter().all(belongs)) else {
            return Err(Error::invalid("the parts must all be of one index of this dataset"));
        };
        *self = staging.commit(&mut CommitIndex { first, parts, page_maps: RemotePageMaps::default() }).await?;
        Ok(())
    }
}

struct CommitIndex {
    first: Index,
    parts: Vec<NewRows>,
    page_maps: RemotePageMaps,
}

impl Change for CommitIndex {
    async fn apply(&mut self, staging: &Staging, latest: &Arc<Version>) -> Result<Option<Snapshot>> {
        let mut next = latest.snapshot.next("create_index");
        next.create_index(&Index { segments: Vec::new(), ..self.first.clone() }, true)?;
        self.parts.iter().flat_map(|part| &part.indexed).for_each(|part| next.add_segments(part));
        self.page_maps.add_to(&mut next, staging, latest).await?;
        Ok(Some(next))
    }
}

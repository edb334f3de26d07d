//! What a dataset tells of itself.

use std::collections::{BTreeMap, HashSet};
use std::time::SystemTime;

use futures::{StreamExt, TryStreamExt};
use pilum_core::types::same_values;
use pilum_core::{Error, FieldNode, Result};
use pilum_parquet::stored_type;
use pilum_table::{DataFile, FieldId, Fragment, Index, Origin, Schema, Snapshot, Table};

use crate::version::Version;

const MANIFESTS_AT_ONCE: usize = 16;

/// One version of a dataset.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct VersionInfo {
    /// Its number.
    pub version: u64,
    /// When it was committed.
    pub timestamp: SystemTime,
    /// What made it, such as `append`.
    pub operation: String,
}

/// One fragment: a run of the dataset's rows.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct FragmentInfo {
    /// Its id, which is the high half of its rows' addresses.
    pub id: u32,
    /// Its rows, deleted ones included.
    pub physical_rows: u64,
    /// Its deleted rows.
    pub deleted_rows: u64,
    /// The absolute paths of its Parquet files.
    pub files: Vec<String>,
}

/// One index.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct IndexInfo {
    /// Its name.
    pub name: String,
    /// Its kind, such as `BTREE`.
    pub kind: String,
    /// The column or struct field that it is on.
    pub column: String,
    /// Its settings: `path` for JSON, and `metric` and `num_partitions` for vectors.
    pub parameters: BTreeMap<String, String>,
    /// The rows that it covers.
    pub indexed_rows: u64,
    /// The rows that it does not cover, which a query scans.
    pub unindexed_rows: u64,
    /// How many files it has.
    pub segments: usize,
    /// The bytes of those files.
    pub size: u64,
}

pub(crate) async fn versions(table: &Table) -> Result<Vec<VersionInfo>> {
    let info = |version: u64| async move {
        let snapshot = table.try_version(version).await?;
        Ok(snapshot.map(|found| VersionInfo {
            version,
            timestamp: found.timestamp(),
            operation: found.operation.clone(),
        }))
    };
    let infos = futures::stream::iter(table.versions().await?).map(info).buffered(MANIFESTS_AT_ONCE);
    infos.try_filter_map(async |info| Ok(info)).try_collect().await
}

pub(crate) fn fragments(version: &Version) -> Vec<FragmentInfo> {
    let path = |file: &DataFile| match file.origin {
        Origin::Written(_) => version.table.root().join(&file.path).to_string(),
        Origin::Adopted(_) => file.path.clone(),
    };
    let info = |fragment: &Fragment| FragmentInfo {
        id: fragment.id,
        physical_rows: fragment.rows,
        deleted_rows: fragment.rows - fragment.live_rows(),
        files: fragment.files.iter().map(path).collect(),
    };
    version.snapshot.fragments.iter().map(|fragment| info(fragment)).collect()
}

pub(crate) fn indices(version: &Version) -> Vec<IndexInfo> {
    let (schema, fragments) = (&version.snapshot.schema, &version.snapshot.fragments);
    let info = |index: &Index| {
        let covered: HashSet<_> = index.covered().collect();
        let indexed_rows = fragments
            .iter()
            .filter(|fragment| covered.contains(&fragment.id))
            .map(|fragment| fragment.live_rows())
            .sum();
        Some(IndexInfo {
            name: index.name.clone(),
            kind: index.kind.clone(),
            column: schema.fields()[schema.node(index.field)?].name.clone(),
            parameters: index.parameters.clone(),
            indexed_rows,
            unindexed_rows: version.live_rows - indexed_rows,
            segments: index.segments.len(),
            size: index.segments.iter().map(|segment| segment.file.size).sum(),
        })
    };
    version.snapshot.indices.iter().filter_map(info).collect()
}

/// Whether another engine that reads the fragment's files gets just its rows and the columns of `schema`.
pub(crate) fn is_plain(fragment: &Fragment, schema: &Schema) -> bool {
    let [DataFile { layout, .. }] = &fragment.files[..] else { return false };
    let is_stored = |(id, node): (&FieldId, &FieldNode)| {
        layout.stored.node(*id).map(|at| &layout.stored.fields()[at]).is_some_and(|stored| {
            let as_written = node.plain.as_ref().clone().with_data_type(stored_type(node.plain.data_type()));
            let same = |wanted| same_values(&stored.plain, wanted, &|_, _| true);
            stored.name == node.name && (!node.children.is_empty() || same(&node.plain) || same(&as_written))
        })
    };
    fragment.deletions.is_none()
        && layout.stored.ids().len() == schema.ids().len()
        && schema.ids().iter().zip(schema.fields().nodes()).all(is_stored)
}

pub(crate) async fn data_files(version: &Version) -> Result<Vec<String>> {
    let Snapshot { schema, fragments: all, uuid, .. } = &*version.snapshot;
    if let Some(Fragment { id, .. }) =
        all.iter().find(|fragment| !is_plain(fragment, schema)).map(|fragment| &**fragment)
    {
        return Err(Error::invalid(format!(
            "the files of fragment {id} hold other rows or columns than it has; run compact_files first"
        )));
    }
    for file in all.iter().filter(|fragment| !fragment.is_written()).flat_map(|fragment| &fragment.files) {
        version.table.data_file(*uuid, file)?.check_stamp().await?;
    }
    Ok(fragments(version).into_iter().flat_map(|fragment| fragment.files).collect())
}

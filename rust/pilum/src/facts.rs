//! What a dataset tells of itself.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use pilum_core::{Error, Result};
use pilum_table::{DataFile, Fragment, Index, Origin, Table};

use crate::version::Version;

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
    let mut versions = Vec::new();
    for version in table.versions().await? {
        let snapshot = table.version(version).await?;
        let timestamp = UNIX_EPOCH + Duration::from_micros(snapshot.timestamp_us.max(0) as u64);
        versions.push(VersionInfo { version, timestamp, operation: snapshot.operation.clone() });
    }
    Ok(versions)
}

pub(crate) fn fragments(version: &Version) -> Vec<FragmentInfo> {
    let path = |file: &DataFile| match file.origin {
        Origin::Written => version.table.root().join(&file.path).to_string(),
        Origin::Adopted { .. } => file.path.clone(),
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
        let covered: HashSet<_> =
            index.segments.iter().flat_map(|segment| &segment.fragments).map(|(id, _)| id).collect();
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

pub(crate) async fn data_files(version: &Version) -> Result<Vec<String>> {
    let schema = &version.snapshot.schema;
    let holds_the_columns = |file: &DataFile| {
        let stored = &file.layout.stored;
        let named = |(id, node): (&u32, &pilum_core::FieldNode)| {
            stored.node(*id).is_some_and(|at| stored.fields()[at].name == node.name)
        };
        stored.ids().len() == schema.ids().len() && schema.ids().iter().zip(schema.fields().nodes()).all(named)
    };
    for fragment in &version.snapshot.fragments {
        match &fragment.files[..] {
            [file] if fragment.deletions.is_none() && holds_the_columns(file) => {
                version.table.data_file(version.snapshot.uuid, file)?.check_unchanged().await?;
            }
            _ => {
                let id = fragment.id;
                return Err(Error::invalid(format!(
                    "the files of fragment {id} hold other rows or columns than it has; compact it first"
                )));
            }
        }
    }
    Ok(fragments(version).into_iter().flat_map(|fragment| fragment.files).collect())
}

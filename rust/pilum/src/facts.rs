//! What a dataset tells of itself.

use std::collections::BTreeMap;
use std::time::SystemTime;

use pilum_core::types::same_values;
use pilum_core::{Error, FieldNode, Result};
use pilum_parquet::stored_type;
use pilum_table::{DataFile, FieldId, Fragment, Header, Index, Origin, Schema, Snapshot, Table};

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
    /// What its writer [said of it](crate::CommitOptions), such as a `commit_message`.
    pub properties: BTreeMap<String, String>,
}

impl From<Header> for VersionInfo {
    fn from(header: Header) -> Self {
        Self {
            version: header.version,
            timestamp: header.timestamp(),
            operation: header.operation,
            properties: header.properties,
        }
    }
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
    /// The column or struct field that it is on, or the first of those.
    pub column: String,
    /// All the columns of its key.
    pub columns: Vec<String>,
    /// The further columns that it stores.
    pub included: Vec<String>,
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
    Ok(table.headers().await?.into_iter().map(Into::into).collect())
}

fn absolute_path(snapshot: &Snapshot, file: &DataFile) -> String {
    match file.origin {
        Origin::Written(_) => snapshot.files.root.join(&file.path).to_string(),
        Origin::Adopted(_) => file.path.clone(),
    }
}

pub(crate) async fn fragments(snapshot: &Snapshot) -> Result<Vec<FragmentInfo>> {
    let info = |fragment: &Fragment| FragmentInfo {
        id: fragment.id,
        physical_rows: fragment.rows,
        deleted_rows: fragment.deletions.rows(),
        files: fragment.files.iter().map(|file| absolute_path(snapshot, file)).collect(),
    };
    Ok(snapshot.all_fragments().await?.iter().map(|fragment| info(fragment)).collect())
}

/// The names of those of these fields that `schema` has.
pub(crate) fn field_names(schema: &Schema, ids: impl Iterator<Item = FieldId>) -> Vec<String> {
    ids.filter_map(|id| Some(schema.fields()[schema.node(id)?].name.clone())).collect()
}

pub(crate) fn indices(snapshot: &Snapshot) -> Vec<IndexInfo> {
    let info = |index: &Index| {
        let indexed_rows = snapshot.coverage(index).live_rows;
        let columns = field_names(&snapshot.schema, index.key_fields());
        Some(IndexInfo {
            name: index.name.clone(),
            kind: index.kind.clone(),
            column: columns.first()?.clone(),
            columns,
            included: field_names(&snapshot.schema, index.included_fields.iter().copied()),
            parameters: index.parameters.clone(),
            indexed_rows,
            unindexed_rows: snapshot.totals().live_rows - indexed_rows,
            segments: index.segments.len(),
            size: index.segments.iter().map(|segment| segment.file.stored.size).sum(),
        })
    };
    snapshot.indices.iter().filter_map(info).collect()
}

/// Whether another engine that reads the fragment's files gets just the columns of `schema`.
pub(crate) fn has_plain_columns(fragment: &Fragment, schema: &Schema) -> bool {
    let [DataFile { layout, .. }] = &fragment.files[..] else { return false };
    let is_stored = |(id, node): (&FieldId, &FieldNode)| {
        layout.stored.node(*id).map(|at| &layout.stored.fields()[at]).is_some_and(|stored| {
            let as_written = node.plain.as_ref().clone().with_data_type(stored_type(node.plain.data_type()));
            let same = |wanted| same_values(&stored.plain, wanted, &|_, _| true);
            stored.name == node.name && (!node.children.is_empty() || same(&node.plain) || same(&as_written))
        })
    };
    layout.renamed.is_empty()
        && layout.stored.ids().len() == schema.ids().len()
        && schema.ids().iter().zip(schema.fields().nodes()).all(is_stored)
}

pub(crate) async fn data_files(snapshot: &Snapshot) -> Result<Vec<String>> {
    let fragments = snapshot.all_fragments().await?;
    let is_plain = |fragment: &Fragment| fragment.deletions.is_empty() && has_plain_columns(fragment, &snapshot.schema);
    if let Some(id) = fragments.iter().find(|fragment| !is_plain(fragment)).map(|fragment| fragment.id) {
        let remedy = if snapshot.followed().is_some() { "read its table instead" } else { "run compact_files first" };
        return Err(Error::invalid(format!(
            "the files of fragment {id} hold other rows or columns than it has; {remedy}"
        )));
    }

    let mut paths = Vec::new();
    for fragment in &fragments {
        for file in &fragment.files {
            if !fragment.is_written() {
                snapshot.files.data_file(file)?.check_stamp().await?;
            }
            paths.push(absolute_path(snapshot, file));
        }
    }
    Ok(paths)
}

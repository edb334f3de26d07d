//! Builds index segments from a column's values.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use pilum_core::{Error, Result, pool};
use pilum_index::{IndexKind, KINDS, SegmentWriter, Source, Values};
use pilum_planner::JsonPath;
use pilum_table::{Folder, Fragment, Index, Operation, Segment, Snapshot, StoredFile};

use crate::staging::Staging;
use crate::version::Version;
use crate::{Dataset, Scanner};

/// A write of fewer rows is left for queries to scan, which costs them about what one more segment would.
const INDEXED_WRITE_ROWS: u64 = 10_000;

/// Creates an index. See [`Dataset::create_index`].
#[must_use = "an index is not built until it is executed"]
pub struct IndexBuilder<'a> {
    dataset: &'a mut Dataset,
    column: String,
    kind: String,
    name: Option<String>,
    replace: bool,
    json_path: Option<String>,
}

impl<'a> IndexBuilder<'a> {
    pub(crate) fn new(dataset: &'a mut Dataset, column: &str, kind: &str) -> Self {
        Self { dataset, column: column.into(), kind: kind.into(), name: None, replace: true, json_path: None }
    }

    /// Names the index. The default is `{column}_idx`, or `{column}_{kind}_idx` if another kind has that name.
    pub fn name(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Whether it may replace an index of the same name. It may by default.
    pub fn replace(self, replace: bool) -> Self {
        Self { replace, ..self }
    }

    /// Indexes the values at a path, such as `a.b[0]`, in a column of JSON text.
    pub fn json_path(self, path: &str) -> Self {
        Self { json_path: Some(path.into()), ..self }
    }

    /// Builds the index over the latest version, commits it, and moves the handle to the result.
    pub async fn execute(self) -> Result<()> {
        let names = |kinds: &mut dyn Iterator<Item = &&dyn IndexKind>| {
            kinds.map(|kind| kind.name()).collect::<Vec<_>>().join(", ")
        };
        let unknown =
            || Error::invalid(format!("no index kind {:?}; the kinds are {}", self.kind, names(&mut KINDS.iter())));
        let kind = pilum_index::kind(&self.kind).ok_or_else(unknown)?;
        if self.name.as_deref() == Some("") {
            return Err(Error::invalid("an index's name cannot be empty"));
        }
        let mut latest = self.dataset.clone();
        latest.checkout_latest().await?;
        let Version { table, snapshot, .. } = &*latest.version;
        let column = snapshot.schema.fields().resolve_name(&self.column)?;
        let node = &snapshot.schema.fields()[column];
        let path = self.json_path.as_deref().map(JsonPath::parse).transpose()?;
        if path.is_none() && !kind.fits(node.plain.data_type()) {
            let fitting = names(&mut KINDS.iter().filter(|kind| kind.fits(node.plain.data_type())));
            let remedy = if fitting.is_empty() {
                "index a scalar, a geometry, or a box with the float fields xmin, ymin, xmax and ymax".into()
            } else {
                format!("use {fitting}")
            };
            return Err(Error::invalid(format!(
                "{} cannot index {:?}, which is {}; {remedy}",
                kind.name(),
                node.name,
                node.declared.data_type()
            )));
        }
        let index = Index {
            name: self.name.unwrap_or_default(),
            kind: kind.name().into(),
            field: snapshot.schema.ids()[column],
            parameters: path.map(|path| (Index::PATH.into(), path.to_string())).into_iter().collect(),
            segments: Vec::new(),
        };
        let create =
            |segments| Operation::CreateIndex { index: Index { segments, ..index.clone() }, replace: self.replace };
        // A name that is taken is refused before the work, as well as at the commit.
        create(Vec::new()).apply(Some(snapshot))?;
        let staging = Staging::new(table.clone(), Some(snapshot.clone()));
        let segments = build(&staging, &latest.version, &index, kind, column).await;
        *self.dataset = staging.commit(segments.map(create)).await?;
        Ok(())
    }
}

/// For each index of `base`, a segment over `fragments`, which are about to be appended to it.
pub(crate) async fn cover(staging: &Staging, base: &Snapshot, fragments: &[Fragment]) -> Result<Vec<Index>> {
    if base.indices.is_empty() || fragments.iter().map(|fragment| fragment.rows).sum::<u64>() < INDEXED_WRITE_ROWS {
        return Ok(Vec::new());
    }
    let mut only_new = base.clone();
    (only_new.fragments, only_new.indices) = (fragments.iter().cloned().map(Arc::new).collect(), Vec::new());
    let version = Arc::new(Version::new(staging.table.clone(), Arc::new(only_new))?);
    let mut indexed = Vec::new();
    for index in &base.indices {
        if let Some((kind, column)) = pilum_index::kind(&index.kind).zip(base.schema.node(index.field)) {
            indexed.push(Index { segments: build(staging, &version, index, kind, column).await?, ..index.clone() });
        }
    }
    Ok(indexed)
}

/// The segments that cover every fragment of `version`.
async fn build(
    staging: &Staging,
    version: &Arc<Version>,
    index: &Index,
    kind: &'static dyn IndexKind,
    column: usize,
) -> Result<Vec<Segment>> {
    let fragments: Vec<_> = version.snapshot.fragments.iter().map(|fragment| (fragment.id, fragment.rows)).collect();
    let rows = fragments.iter().map(|(_, rows)| rows).sum();
    if rows == 0 {
        return Ok(Vec::new());
    }
    let (scanner, json) =
        (Scanner::new(version.clone()).physical_column(column), index.path().map(JsonPath::parse).transpose()?);
    let values = Box::new(move || values(scanner.clone(), json.clone()));
    let (path, location) = staging.new_file(Folder::Indices);
    let source = Source { values, rows, parameters: index.parameters.clone() };
    let node = &version.snapshot.schema.fields()[column];
    let written = pool::spawn(kind.build(source, SegmentWriter::new(location))).await.map_err(|error| match error {
        Error::InvalidInput(cause) => Error::invalid(format!("{} cannot index {:?}: {cause}", kind.name(), node.name)),
        other => other,
    })?;
    let key_type = node.plain.data_type().clone();
    Ok(vec![Segment {
        file: StoredFile { path, size: written.size },
        footer_len: written.footer_len,
        key_type,
        fragments,
    }])
}

/// The one column of `scanner`, or the keys at a path in it.
fn values(scanner: Scanner, path: Option<JsonPath>) -> Values {
    let batches =
        futures::stream::once(async move { scanner.to_stream().await.map(|(_, batches)| batches) }).try_flatten();
    let arrays = batches.map_ok(|batch| batch.column(0).clone());
    let Some(path) = path else { return arrays.boxed() };
    let keys = move |documents: arrow::array::ArrayRef| {
        let path = path.clone();
        pool::spawn(async move { path.keys(&documents) })
    };
    arrays.map_ok(keys).try_buffered(pool::threads()).boxed()
}

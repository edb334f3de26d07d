//! Makes existing Parquet files into fragments, where they are.

mod sources;

use std::sync::Arc;

use arrow::datatypes::{Field, Schema as ArrowSchema};
use futures::{StreamExt, TryStreamExt};
use pilum_core::store::{Counters, Location};
use pilum_core::{Error, Result, pool};
use pilum_table::{Folder, Operation, Origin, Schema, StoredFile, WriteMode};

use crate::Dataset;
use crate::categories::{self, Recorder};
use crate::parquet_file::open_foreign;
use crate::staging::{NewFile, NewFragment, Staging};

/// Makes a dataset of existing Parquet files, or adds them to one, without copying them.
///
/// Pilum never writes to, moves or deletes an adopted file. If one changes, reading it is an error.
#[derive(Debug, Clone)]
#[must_use = "an adoption does nothing until it is executed"]
pub struct AdoptBuilder {
    uri: String,
    mode: WriteMode,
}

impl AdoptBuilder {
    /// An adoption that creates a dataset at a path.
    pub fn new(uri: &str) -> Self {
        Self { uri: uri.into(), mode: WriteMode::Create }
    }

    /// What to do if the dataset exists.
    pub fn mode(self, mode: WriteMode) -> Self {
        Self { mode, ..self }
    }

    /// Adopts `sources` in order, and returns the new version.
    ///
    /// Each is a file, a folder or a glob. The files of a folder or glob are taken in the order of their paths, passing
    /// over names that start with `.` or `_`. All must have the same columns, in any order.
    pub async fn execute(self, sources: &[impl AsRef<str> + Sync]) -> Result<Dataset> {
        let staging = Staging::for_rows(&self.uri, self.mode).await?;
        let files = sources::expand(sources.iter().map(AsRef::as_ref), staging.table.root())?;
        let operation = self.stage(&staging, files).await;
        staging.commit(operation).await
    }

    async fn stage(&self, staging: &Staging, files: Vec<Location>) -> Result<Operation> {
        let schema = match (staging.kept_schema(self.mode), files.first()) {
            (_, None) => return Err(Error::invalid("there are no files to adopt")),
            (Some(kept), _) => kept.clone(),
            (None, Some(first)) => schema_of(first).await?,
        };
        let adopt = |file| pool::spawn(adopt_file(staging.clone(), schema.clone(), file));
        let fragments: Vec<_> =
            futures::stream::iter(files).map(adopt).buffered(2 * pool::threads()).try_collect().await?;
        let schema = match staging.kept_schema(self.mode) {
            Some(_) => schema,
            None => with_nullable_columns(schema, &fragments)?,
        };
        for file in fragments.iter().flat_map(|new| &new.fragment.files) {
            let fits = |given: &Field, wanted: &Field| wanted.is_nullable() || !given.is_nullable();
            schema.match_by_name(file.layout.stored.fields(), fits).map_err(|cause| refused(&file.path, cause))?;
        }
        staging.add_fragments(self.mode, schema, fragments).await
    }
}

fn refused(path: &str, cause: Error) -> Error {
    Error::invalid(format!("cannot adopt {path}: {cause}"))
}

async fn schema_of(file: &Location) -> Result<Arc<Schema>> {
    let (reader, _) = open_foreign(file).await?;
    let schema = Schema::new(reader.schema().clone(), 0..).map_err(|cause| refused(file.uri(), cause))?;
    let mut recorder = Recorder::new(&schema);
    for column in categories::columns(&schema) {
        if let Some(values) = reader.first_dictionary(column, &Counters::default()).await? {
            recorder.record(column, &values)?;
        }
    }
    Ok(recorder.finish())
}

/// `schema`, with each column nullable that is so in any file.
fn with_nullable_columns(schema: Arc<Schema>, fragments: &[NewFragment]) -> Result<Arc<Schema>> {
    let stored = || fragments.iter().flat_map(|new| &new.fragment.files).map(|file| &file.layout.stored);
    let widen = |&root: &usize| {
        let nullable = stored().any(|stored| {
            stored.node(schema.ids()[root]).is_some_and(|node| stored.fields()[node].declared.is_nullable())
        });
        Field::clone(&schema.fields()[root].declared).with_nullable(nullable)
    };
    let fields: Vec<_> = schema.fields().roots().iter().map(widen).collect();
    schema.with_arrow(ArrowSchema::new_with_metadata(fields, schema.arrow().metadata().clone()))
}

async fn adopt_file(staging: Staging, schema: Arc<Schema>, file: Location) -> Result<NewFragment> {
    let (reader, modified_ns) = open_foreign(&file).await?;
    let ids = schema.match_by_name(reader.fields(), |_, _| true).map_err(|cause| refused(file.uri(), cause))?;
    schema.check_same_space(reader.schema(), reader.fields()).map_err(|cause| refused(file.uri(), cause))?;
    let mut page_maps = None;
    if let Some(maps) = reader.map_pages(&Counters::default()).await? {
        let (path, location) = staging.new_file(Folder::Pages);
        page_maps = Some(StoredFile { path, size: maps.len() as u64 });
        location.put(maps).await?;
    }
    reader.file().check_unchanged().await?;
    NewFile { reader, path: file.uri().into(), origin: Origin::Adopted { modified_ns }, page_maps }
        .into_fragment(&schema, ids)
        .await
}

//! The verbs that make a new version.

use pilum::{AdoptBuilder, Dataset, Error, Result, WriteBuilder, WriteMode};

use crate::arguments::{Files, Import, Index, Mode};
use crate::output::print;
use crate::progress;

impl From<Mode> for WriteMode {
    fn from(mode: Mode) -> Self {
        match mode {
            Mode::Create => Self::Create,
            Mode::Append => Self::Append,
            Mode::Overwrite => Self::Overwrite,
        }
    }
}

fn report(dataset: &Dataset) -> Result<()> {
    print(
        format!("{} is at version {}, with {} rows\n", dataset.uri(), dataset.version(), dataset.num_rows()).as_bytes(),
    )
}

async fn adopted(sources: &[String], adoption: AdoptBuilder) -> Result<Dataset> {
    let _busy = progress::busy("reading footers");
    adoption.execute(sources).await
}

pub(crate) async fn adopt(Files { sources, dataset, mode }: Files) -> Result<()> {
    report(&adopted(&sources, AdoptBuilder::new(&dataset).mode(mode.into())).await?)
}

/// Reads the files through a dataset that adopts them for the time being.
pub(crate) async fn import(Import { files, cluster_by, page_size, max_rows_per_file }: Import) -> Result<()> {
    let scratch = tempfile::tempdir().map_err(Error::spill_failed)?;
    let source = adopted(&files.sources, AdoptBuilder::new(&scratch.path().to_string_lossy())).await?;
    let mut write = WriteBuilder::new(&files.dataset).mode(files.mode.into()).cluster_by(cluster_by);
    write = page_size.into_iter().fold(write, WriteBuilder::page_size);
    write = max_rows_per_file.into_iter().fold(write, WriteBuilder::max_rows_per_file);
    let (schema, batches) = source.scan().to_stream().await?;
    report(&write.execute_stream(schema, progress::counting(batches, Some(source.num_rows()), "importing")).await?)
}

pub(crate) async fn index(Index { dataset, column, kind, name }: Index) -> Result<()> {
    let (mut dataset, busy) = (Dataset::open(&dataset).await?, progress::busy("indexing"));
    let index = dataset.create_index(&column, &kind);
    name.iter().fold(index, |index, name| index.name(name)).execute().await?;
    drop(busy);
    report(&dataset)
}

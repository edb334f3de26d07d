//! Making datasets and adding rows to them.

use std::collections::HashMap;

use pilum::{AdoptBuilder, SchemaMode, WriteBuilder};
use pyo3::prelude::*;

use crate::arguments::{Commit, Place, Source, parts, reader, write_mode};
use crate::dataset::Dataset;
use crate::errors::{invalid, to_python};
use crate::run::{Watcher, run};

#[pyclass(frozen, module = "pilum._pilum")]
pub struct Write(WriteBuilder);

#[pymethods]
impl Write {
    #[new]
    fn new(
        place: Place,
        mode: &str,
        max_rows_per_file: u64,
        page_size: Option<usize>,
        cluster_by: Vec<String>,
        auto_optimize: bool,
    ) -> PyResult<Self> {
        let mut write = WriteBuilder::new(place)
            .mode(write_mode(mode)?)
            .max_rows_per_file(max_rows_per_file)
            .cluster_by(cluster_by)
            .auto_optimize(auto_optimize);
        if let Some(bytes) = page_size {
            write = write.page_size(bytes);
        }
        Ok(Self(write))
    }

    fn with_commit(&self, config: HashMap<String, String>, commit: Commit) -> Self {
        Self(self.0.clone().config(config).commit_options(commit.into()))
    }

    fn with_primary_key(&self, columns: Option<Vec<String>>) -> Self {
        match columns {
            Some(columns) => Self(self.0.clone().primary_key(columns)),
            None => Self(self.0.clone()),
        }
    }

    fn with_schema_mode(&self, name: Option<&str>) -> PyResult<Self> {
        let mode = match name {
            None => SchemaMode::Strict,
            Some("merge") => SchemaMode::Merge,
            Some(other) => return Err(invalid(format!("schema_mode must be \"merge\" or None, not {other:?}"))),
        };
        Ok(Self(self.0.clone().schema_mode(mode)))
    }

    fn execute(&self, data: &Bound<'_, PyAny>, progress: &Bound<'_, PyAny>) -> PyResult<Dataset> {
        let watcher = Watcher::default();
        watcher.run(progress, self.0.clone().progress(watcher.reporter()).execute(reader(data)?)).map(Dataset)
    }

    fn stage(&self, py: Python<'_>, data: &Bound<'_, PyAny>) -> PyResult<Vec<u8>> {
        run(py, self.0.execute_uncommitted(reader(data)?))?.to_bytes().map_err(to_python)
    }

    fn commit(&self, py: Python<'_>, staged: Vec<Vec<u8>>) -> PyResult<Dataset> {
        run(py, self.0.commit(parts(staged)?)).map(Dataset)
    }
}

#[pyfunction]
pub fn adopt(
    source: Source,
    place: Place,
    mode: &str,
    auto_optimize: bool,
    config: HashMap<String, String>,
    commit: Commit,
    progress: &Bound<'_, PyAny>,
) -> PyResult<Dataset> {
    let watcher = Watcher::default();
    let mut adoption = AdoptBuilder::new(place)
        .auto_optimize(auto_optimize)
        .progress(watcher.reporter())
        .config(config)
        .commit_options(commit.into())
        .as_list(source.is_list);
    if let Some(version) = source.version {
        adoption = adoption.source_version(version);
    }
    let adoption = if mode == "sync" { adoption.sync() } else { adoption.mode(write_mode(mode)?) };
    watcher.run(progress, adoption.execute(&source.paths)).map(Dataset)
}

use std::time::SystemTime;

use pilum::{AdoptBuilder, WriteBuilder, WriteMode};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use pyo3_arrow::{PyRecordBatchReader, PySchema};

use crate::errors::{invalid, to_python};
use crate::run::run;

/// One version. A change returns the next, so the Python handle needs no lock.
#[pyclass(frozen, module = "pilum._pilum")]
pub struct Dataset(pub pilum::Dataset);

fn write_mode(mode: &str) -> PyResult<WriteMode> {
    match mode {
        "create" => Ok(WriteMode::Create),
        "append" => Ok(WriteMode::Append),
        "overwrite" => Ok(WriteMode::Overwrite),
        _ => Err(invalid(format!("mode must be \"create\", \"append\" or \"overwrite\", not {mode:?}"))),
    }
}

#[pymethods]
impl Dataset {
    #[staticmethod]
    fn open(py: Python<'_>, uri: &str, version: Option<u64>) -> PyResult<Self> {
        match version {
            Some(version) => run(py, pilum::Dataset::open_version(uri, version)).map(Self),
            None => run(py, pilum::Dataset::open(uri)).map(Self),
        }
    }

    #[staticmethod]
    fn write(
        py: Python<'_>,
        data: &Bound<'_, PyAny>,
        uri: &str,
        mode: &str,
        max_rows_per_file: u64,
        page_size: Option<usize>,
        cluster_by: Vec<String>,
    ) -> PyResult<Self> {
        let mut write =
            WriteBuilder::new(uri).mode(write_mode(mode)?).max_rows_per_file(max_rows_per_file).cluster_by(cluster_by);
        if let Some(bytes) = page_size {
            write = write.page_size(bytes);
        }
        let data = data.extract().and_then(PyRecordBatchReader::into_reader);
        run(
            py,
            write
                .execute(data.map_err(|cause| invalid(format!("cannot take the data's schema: {}", cause.value(py))))?),
        )
        .map(Self)
    }

    #[staticmethod]
    fn adopt(py: Python<'_>, sources: Vec<String>, uri: &str, mode: &str) -> PyResult<Self> {
        run(py, AdoptBuilder::new(uri).mode(write_mode(mode)?).execute(&sources)).map(Self)
    }

    fn latest(&self, py: Python<'_>) -> PyResult<Self> {
        let mut dataset = self.0.clone();
        run(py, dataset.checkout_latest())?;
        Ok(Self(dataset))
    }

    fn uri(&self) -> &str {
        self.0.uri()
    }

    fn version(&self) -> u64 {
        self.0.version()
    }

    fn schema(&self) -> PySchema {
        self.0.schema().clone().into()
    }

    fn versions(&self, py: Python<'_>) -> PyResult<Vec<(u64, SystemTime, String)>> {
        Ok(run(py, self.0.versions())?.into_iter().map(|each| (each.version, each.timestamp, each.operation)).collect())
    }

    fn fragments(&self) -> Vec<(u32, u64, u64)> {
        self.0.fragments().into_iter().map(|each| (each.id, each.physical_rows, each.deleted_rows)).collect()
    }

    fn indices<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyTuple>>> {
        let facts = |each: pilum::IndexInfo| {
            (
                each.name,
                each.kind,
                [each.column],
                each.indexed_rows,
                each.unindexed_rows,
                each.segments,
                each.size,
                each.parameters,
            )
        };
        self.0.describe_indices().into_iter().map(|each| facts(each).into_pyobject(py)).collect()
    }

    fn data_files(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        run(py, self.0.data_files())
    }

    fn sample_positions(&self, count: usize) -> PyResult<Vec<u64>> {
        self.0.sample_positions(count).map_err(to_python)
    }

    fn create_index(
        &self,
        py: Python<'_>,
        column: &str,
        kind: &str,
        name: Option<&str>,
        replace: bool,
        json_path: Option<&str>,
    ) -> PyResult<Self> {
        let mut dataset = self.0.clone();
        let mut index = dataset.create_index(column, kind).replace(replace);
        if let Some(name) = name {
            index = index.name(name);
        }
        index = json_path.into_iter().fold(index, pilum::IndexBuilder::json_path);
        run(py, index.execute())?;
        Ok(Self(dataset))
    }

    fn drop_index(&self, py: Python<'_>, name: &str) -> PyResult<Self> {
        let mut dataset = self.0.clone();
        run(py, dataset.drop_index(name))?;
        Ok(Self(dataset))
    }
}

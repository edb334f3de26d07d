//! What queries return, as Python objects.

use futures::TryStreamExt;
use futures::lock::Mutex;
use pilum::{BatchStream, Profile};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pyo3_arrow::PyRecordBatch;

use crate::errors::invalid;
use crate::run::run;

pub fn profile_dict(py: Python<'_>, profile: Profile) -> PyResult<Bound<'_, PyDict>> {
    let dict = PyDict::new(py);
    dict.set_item("rows", profile.rows)?;
    dict.set_item("indexes_used", profile.indexes_used)?;
    dict.set_item("data_bytes_read", profile.data_bytes_read)?;
    dict.set_item("index_bytes_read", profile.index_bytes_read)?;
    dict.set_item("requests", profile.requests)?;
    dict.set_item("sparse_pages", profile.sparse_pages)?;
    dict.set_item("dense_pages", profile.dense_pages)?;
    dict.set_item("row_groups_read", profile.row_groups_read)?;
    dict.set_item("row_groups_total", profile.row_groups_total)?;
    dict.set_item("runtime_filters", profile.runtime_filters)?;
    Ok(dict)
}

/// The batches of a running scan.
#[pyclass(frozen, module = "pilum._pilum")]
pub struct Batches {
    stream: Mutex<BatchStream>,
    /// The threads that run the scan are only in this process.
    process: u32,
}

impl Batches {
    pub fn new(stream: BatchStream) -> Self {
        Self { stream: Mutex::new(stream), process: std::process::id() }
    }
}

#[pymethods]
impl Batches {
    fn __iter__(this: PyRef<'_, Self>) -> PyRef<'_, Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<PyRecordBatch>> {
        if self.process != std::process::id() {
            return Err(invalid("this scan was started before a fork; start a new one in this process"));
        }
        Ok(run(py, async { self.stream.lock().await.try_next().await })?.map(Into::into))
    }
}

use pyo3::prelude::*;
use pyo3_arrow::PySchema;

use crate::errors::to_python;
use crate::row_ranges::{RowRanges, to_range};
use crate::run::run;
use crate::tables::table;

#[pyclass(frozen, module = "pilum._pilum")]
pub struct ParquetFile(pilum::ParquetFile);

#[pymethods]
impl ParquetFile {
    #[new]
    fn open(py: Python<'_>, place: crate::arguments::Place) -> PyResult<Self> {
        run(py, pilum::ParquetFile::open(place)).map(Self)
    }

    fn select(&self, columns: Vec<String>) -> PyResult<Self> {
        self.0.select(&columns).map(Self).map_err(to_python)
    }

    fn schema(&self) -> PySchema {
        self.0.schema().clone().into()
    }

    fn num_rows(&self) -> u64 {
        self.0.num_rows()
    }

    fn read<'py>(&self, py: Python<'py>, rows: &RowRanges) -> PyResult<Bound<'py, PyAny>> {
        table(py, run(py, self.0.read(&rows.0))?)
    }

    fn byte_ranges<'py>(&self, py: Python<'py>, rows: &RowRanges) -> PyResult<Vec<Bound<'py, PyAny>>> {
        run(py, self.0.byte_ranges(&rows.0))?.into_iter().map(|range| to_range(py, range)).collect()
    }
}

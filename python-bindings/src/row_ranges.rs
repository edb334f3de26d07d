use std::hash::{DefaultHasher, Hash, Hasher};

use pyo3::prelude::*;
use pyo3::types::{PyInt, PyIterator, PyList, PyRange};

use crate::errors::{invalid, to_python};

/// An immutable set of row numbers. Iteration yields its runs as `range` objects.
#[pyclass(frozen, eq, module = "pilum")]
#[derive(PartialEq)]
pub struct RowRanges(pub pilum::RowRanges);

pub fn to_range(py: Python<'_>, run: std::ops::Range<u64>) -> PyResult<Bound<'_, PyAny>> {
    py.get_type::<PyRange>().call1((run.start, run.end))
}

#[pymethods]
impl RowRanges {
    #[classattr]
    const EMPTY: Self = Self(pilum::RowRanges::EMPTY);

    /// Starts a set from rows given in increasing order.
    #[staticmethod]
    fn builder() -> RowRangesBuilder {
        RowRangesBuilder(pilum::RowRanges::builder())
    }

    /// How many rows are in the set.
    #[getter]
    fn row_count(&self) -> u64 {
        self.0.row_count()
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        PyList::new(py, self.0.iter().map(|run| to_range(py, run)).collect::<PyResult<Vec<_>>>()?)?.try_iter()
    }

    fn __contains__(&self, row: &Bound<'_, PyAny>) -> bool {
        row.extract().is_ok_and(|row| self.0.contains(row))
    }

    fn __bool__(&self) -> bool {
        !self.0.is_empty()
    }

    fn __or__(&self, other: &Self) -> Self {
        Self(&self.0 | &other.0)
    }

    fn __and__(&self, other: &Self) -> Self {
        Self(&self.0 & &other.0)
    }

    fn __sub__(&self, other: &Self) -> Self {
        Self(&self.0 - &other.0)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, (Vec<u64>,))> {
        let edges = self.0.iter().flat_map(|run| [run.start, run.end]).collect();
        Ok((py.get_type::<Self>().getattr("_from_edges")?, (edges,)))
    }

    #[staticmethod]
    fn _from_edges(edges: Vec<u64>) -> Self {
        Self(edges.as_chunks().0.iter().map(|&[start, end]| start..end).collect())
    }

    fn __hash__(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.0.iter().for_each(|run| run.hash(&mut hasher));
        hasher.finish()
    }

    fn __repr__(&self) -> String {
        let mut runs = self.0.iter();
        let shown: Vec<_> = runs.by_ref().take(8).map(|run| format!("range({}, {})", run.start, run.end)).collect();
        format!("RowRanges([{}{}])", shown.join(", "), if runs.next().is_some() { ", ..." } else { "" })
    }
}

/// Builds `RowRanges` from strictly increasing rows. Consecutive rows coalesce.
#[pyclass(module = "pilum")]
pub struct RowRangesBuilder(pilum::RowRangesBuilder);

#[pymethods]
impl RowRangesBuilder {
    /// Selects a row. A repeat, a step back or a negative number is a `ValueError`.
    fn add_selected(&mut self, row: &Bound<'_, PyAny>) -> PyResult<()> {
        let out_of_range = |error| {
            if row.is_instance_of::<PyInt>() || row.extract::<i64>().is_ok() {
                invalid(format!("there is no row {row}"))
            } else {
                error
            }
        };
        self.0.add_selected(row.extract().map_err(out_of_range)?).map_err(to_python)
    }

    /// The rows selected so far; `RowRanges.EMPTY` if there are none.
    fn build(&self) -> RowRanges {
        RowRanges(self.0.clone().build())
    }
}

use pyo3::prelude::*;
use pyo3::types::PyType;

use crate::errors::to_python;

/// A rectangle with closed edges, for use as a parameter of a box predicate. An inverted one is a `ValueError`.
#[pyclass(frozen, eq, module = "pilum")]
#[derive(PartialEq)]
pub struct Box2D(pub pilum::Box2D);

type Edges = (f64, f64, f64, f64);

#[pymethods]
impl Box2D {
    #[new]
    fn new(xmin: f64, ymin: f64, xmax: f64, ymax: f64) -> PyResult<Self> {
        pilum::Box2D::new(xmin, ymin, xmax, ymax).map(Self).map_err(to_python)
    }

    #[getter]
    fn xmin(&self) -> f64 {
        self.0.xmin
    }

    #[getter]
    fn ymin(&self) -> f64 {
        self.0.ymin
    }

    #[getter]
    fn xmax(&self) -> f64 {
        self.0.xmax
    }

    #[getter]
    fn ymax(&self) -> f64 {
        self.0.ymax
    }

    fn __hash__(&self) -> u64 {
        // Adding zero makes the two zeros, which are equal, alike.
        <[f64; 4]>::from(self.0).iter().fold(0, |hash: u64, edge| hash.rotate_left(17) ^ (edge + 0.0).to_bits())
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, Edges) {
        (py.get_type::<Self>(), <[f64; 4]>::from(self.0).into())
    }

    fn __repr__(&self) -> String {
        let pilum::Box2D { xmin, ymin, xmax, ymax } = self.0;
        format!("Box2D(xmin={xmin:?}, ymin={ymin:?}, xmax={xmax:?}, ymax={ymax:?})")
    }
}

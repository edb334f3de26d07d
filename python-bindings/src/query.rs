use std::collections::HashMap;

use pilum_sql::Options;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pyo3_arrow::{PySchema, PyTable};

use crate::dataset::Dataset;
use crate::errors::to_python;
use crate::params::params;
use crate::results::{Batches, profile_dict};
use crate::run::run;
use crate::tables::table;

#[pyclass(frozen, module = "pilum._pilum")]
pub struct Query(pilum_sql::Query);

#[pymethods]
impl Query {
    #[new]
    fn new(
        py: Python<'_>,
        sql: &str,
        tables: HashMap<String, Bound<'_, PyAny>>,
        values: &Bound<'_, PyDict>,
        options: HashMap<String, String>,
    ) -> PyResult<Self> {
        let options = options
            .iter()
            .try_fold(Options::default(), |all, (name, value)| all.set(name, value))
            .map_err(to_python)?;
        let mut query = pilum_sql::Query::builder(sql).options(options);
        for (name, table) in tables {
            query = match table.cast::<Dataset>() {
                Ok(dataset) => query.dataset(&name, dataset.get().0.clone()),
                Err(_) => {
                    let (batches, schema) = table.extract::<PyTable>()?.into_inner();
                    query.batches(&name, schema, batches).map_err(to_python)?
                }
            };
        }
        for (name, value) in params(values)? {
            query = query.param(&name, value);
        }
        run(py, query.build()).map(Self)
    }

    fn to_table<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        table(py, run(py, self.0.to_batches())?)
    }

    fn to_batches(&self, py: Python<'_>) -> PyResult<(PySchema, Batches)> {
        let (schema, stream) = run(py, self.0.to_stream())?;
        Ok((schema.into(), Batches::new(stream)))
    }

    fn explain_plan(&self, py: Python<'_>) -> PyResult<String> {
        run(py, self.0.explain_plan())
    }

    fn profile<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        profile_dict(py, run(py, self.0.profile())?)
    }
}

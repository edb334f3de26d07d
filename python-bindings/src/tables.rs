//! Gives batches to PyArrow as a table.
//!
//! Passing a schema takes longer than passing a few rows, so the schemas of recent results are kept on PyArrow's side.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pilum::arrow::array::{Array, RecordBatch, StructArray};
use pilum::arrow::datatypes::{DataType, Field, SchemaRef};
use pilum::arrow::ffi::FFI_ArrowArray;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3_arrow::{PySchema, PyTable};

const KEPT_SCHEMAS: usize = 16;

/// At least one batch, as a PyArrow table that shares their memory.
pub fn table(py: Python<'_>, batches: Vec<RecordBatch>) -> PyResult<Bound<'_, PyAny>> {
    let schema = batches[0].schema();
    // PyArrow trusts that each batch has the schema, which this checks.
    let (batches, schema) = PyTable::try_new(batches, schema)?.into_inner();
    let pyarrow = PyArrow::get(py)?;
    let schema = imported(py, schema)?;

    let import = |batch: RecordBatch| {
        // PyArrow moves the array out during the call and marks `exported` released. If it fails, the drop frees it.
        let mut exported = FFI_ArrowArray::new(&StructArray::from(batch).into_data());
        pyarrow.import_batch.call1(py, ((&raw mut exported).expose_provenance(), &schema))
    };
    let batches = batches.into_iter().map(import).collect::<PyResult<Vec<_>>>()?;
    pyarrow.table_from_batches.bind(py).call1((batches, schema))
}

/// The functions of PyArrow that a table needs.
struct PyArrow {
    schema: Py<PyAny>,
    /// It takes over the array at an address. Unlike the protocol of capsules, it can be given a schema that PyArrow has.
    import_batch: Py<PyAny>,
    table_from_batches: Py<PyAny>,
}

impl PyArrow {
    fn get(py: Python<'_>) -> PyResult<&'static Self> {
        static FUNCTIONS: PyOnceLock<PyArrow> = PyOnceLock::new();
        FUNCTIONS.get_or_try_init(py, || {
            let module = py.import("pyarrow")?;
            Ok(Self {
                schema: module.getattr("schema")?.unbind(),
                import_batch: module.getattr("RecordBatch")?.getattr("_import_from_c")?.unbind(),
                table_from_batches: module.getattr("Table")?.getattr("from_batches")?.unbind(),
            })
        })
    }
}

/// The newest come first. No Python code may run while they are locked, since it could let another thread in.
fn kept_schemas() -> MutexGuard<'static, VecDeque<(SchemaRef, Py<PyAny>)>> {
    static KEPT: Mutex<VecDeque<(SchemaRef, Py<PyAny>)>> = Mutex::new(VecDeque::new());
    KEPT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// `schema` as PyArrow's.
fn imported(py: Python<'_>, schema: SchemaRef) -> PyResult<Py<PyAny>> {
    if let Some((_, imported)) = kept_schemas().iter().find(|(kept, _)| *kept == schema) {
        return Ok(imported.clone_ref(py));
    }
    let imported = PyArrow::get(py)?.schema.call1(py, (PySchema::new(schema.clone()),))?;
    if schema.flattened_fields().into_iter().all(may_keep) {
        let mut kept = kept_schemas();
        kept.push_front((schema, imported.clone_ref(py)));
        let oldest = if kept.len() > KEPT_SCHEMAS { kept.pop_back() } else { None };
        drop(kept);
        drop(oldest);
    }
    Ok(imported)
}

/// An extension type's class may be registered at any time, and equal fields may differ in whether a dictionary is ordered.
fn may_keep(field: &Field) -> bool {
    field.extension_type_name().is_none() && !matches!(field.data_type(), DataType::Dictionary(..))
}

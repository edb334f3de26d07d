//! The native half of the Python package. It converts arguments and results, and holds no query logic.

mod arguments;
mod box2d;
mod change;
mod dataset;
mod errors;
mod params;
mod parquet_file;
#[cfg(feature = "sql")]
mod query;
mod results;
mod row_ranges;
mod run;
mod scanner;
mod tables;
mod write;

use pyo3::prelude::*;
use pyo3_arrow::{PyArray, PyField};

/// A lookup makes hundreds of small allocations, and a scan frees its buffers on other threads than made them.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyfunction]
fn configure(memory_limit: Option<usize>, cache_size: Option<usize>) -> PyResult<()> {
    if let Some(bytes) = memory_limit {
        pilum::set_memory_limit(bytes).map_err(errors::to_python)?;
    }
    if let Some(bytes) = cache_size {
        pilum::set_cache_size(bytes);
    }
    Ok(())
}

#[pyfunction]
fn cast_without_loss(py: Python<'_>, array: PyArray, wanted: PyField) -> PyResult<PyArray> {
    let (array, wanted) = (array.array().clone(), wanted.into_inner());
    let cast = py.detach(|| pilum::cast_without_loss(&array, wanted.data_type())).map_err(errors::to_python)?;
    Ok(PyArray::new(cast, wanted))
}

#[cfg(feature = "sql")]
#[pyfunction]
fn command(py: Python<'_>, arguments: Vec<std::ffi::OsString>) -> u8 {
    py.detach(|| pilum_cli::run(arguments))
}

#[pymodule]
mod _pilum {
    #[pymodule_export]
    use super::{
        box2d::Box2D,
        cast_without_loss,
        change::Change,
        configure,
        dataset::Dataset,
        parquet_file::ParquetFile,
        results::Batches,
        row_ranges::{RowRanges, RowRangesBuilder},
        scanner::Scanner,
        write::{Write, adopt},
    };

    #[cfg(feature = "sql")]
    #[pymodule_export]
    use super::{command, query::Query};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}

//! The values of `$name` placeholders.

use pilum::Param;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyFrozenSet, PyInt, PyList, PyRange, PySet, PyString, PyTuple};
use pyo3_arrow::PyArray;

use crate::box2d::Box2D;
use crate::errors::{invalid, to_python};

const MAX_PARAM_DEPTH: usize = 16;

pub fn params(values: &Bound<'_, PyDict>) -> PyResult<Vec<(String, Param)>> {
    let param = |(key, value): (Bound<'_, PyAny>, Bound<'_, PyAny>)| {
        let name = key.str()?.to_str()?.to_owned();
        let param = to_param(&value, 0)
            .map_err(|cause| invalid(format!("cannot use the parameter ${name}: {}", cause.value(value.py()))))?;
        Ok((name, param))
    };
    values.iter().map(param).collect()
}

pub fn key_param(key: &Bound<'_, PyAny>) -> PyResult<Param> {
    to_param(key, 0)
        .map_err(|cause| invalid(format!("cannot use {:.80} as a key: {}", format!("{key:?}"), cause.value(key.py()))))
}

/// Python's own types convert here, and the rest through PyArrow.
fn to_param(value: &Bound<'_, PyAny>, depth: usize) -> PyResult<Param> {
    let is_collection = value.is_instance_of::<PyList>()
        || value.is_instance_of::<PyTuple>()
        || value.is_instance_of::<PySet>()
        || value.is_instance_of::<PyFrozenSet>()
        || value.is_instance_of::<PyRange>();
    Ok(match value {
        _ if depth > MAX_PARAM_DEPTH => return Err(invalid(format!("it is nested more than {MAX_PARAM_DEPTH} deep"))),
        _ if value.is_none() => None::<bool>.into(),
        _ if let Ok(flag) = value.cast::<PyBool>() => flag.is_true().into(),
        _ if value.is_instance_of::<PyInt>()
            && let Ok(number) = value.extract::<i64>() =>
        {
            number.into()
        }
        _ if value.is_instance_of::<PyInt>()
            && let Ok(number) = value.extract::<u64>() =>
        {
            number.into()
        }
        _ if let Ok(number) = value.cast::<PyFloat>() => number.value().into(),
        _ if let Ok(text) = value.cast::<PyString>() => text.to_str()?.into(),
        _ if let Ok(bytes) = value.cast::<PyBytes>() => bytes.as_bytes().into(),
        _ if let Ok(window) = value.cast::<Box2D>() => window.get().0.into(),
        _ if is_collection => {
            value.try_iter()?.map(|item| to_param(&item?, depth + 1)).collect::<PyResult<Vec<_>>>()?.into()
        }
        _ => {
            let array: PyArray = value.py().import("pilum._params")?.call_method1("to_array", (value,))?.extract()?;
            Param::from_array(array.array()).map_err(to_python)?
        }
    })
}

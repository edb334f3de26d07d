use pilum::Error;
use pyo3::{PyErr, import_exception};

import_exception!(pilum.errors, PilumError);
import_exception!(pilum.errors, InvalidInputError);
import_exception!(pilum.errors, OutOfRangeError);
import_exception!(pilum.errors, NotFoundError);
import_exception!(pilum.errors, ConflictError);
import_exception!(pilum.errors, CorruptDataError);
import_exception!(pilum.errors, StorageError);
import_exception!(pilum.errors, UnsupportedError);

pub fn to_python(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::InvalidInput(_) => InvalidInputError::new_err(message),
        Error::OutOfRange { .. } => OutOfRangeError::new_err(message),
        Error::NotFound(_) => NotFoundError::new_err(message),
        Error::Conflict(_) => ConflictError::new_err(message),
        Error::CorruptData { .. } => CorruptDataError::new_err(message),
        Error::Storage { .. } => StorageError::new_err(message),
        Error::Unsupported(_) => UnsupportedError::new_err(message),
        _ => PilumError::new_err(message),
    }
}

pub fn invalid(message: impl std::fmt::Display) -> PyErr {
    InvalidInputError::new_err(message.to_string())
}

pub fn out_of_range(message: impl std::fmt::Display) -> PyErr {
    OutOfRangeError::new_err(message.to_string())
}

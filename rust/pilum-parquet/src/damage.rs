use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use pilum_core::Error;

/// The result of decoding stored bytes.
pub(crate) type Decoded<T> = Result<T, Damage>;

/// Why stored bytes make no sense. The decoders do not know the file, so their callers add it.
#[derive(Debug)]
pub(crate) struct Damage(Box<str>);

impl Damage {
    #[cold]
    pub fn new(cause: impl Display) -> Self {
        Self(cause.to_string().into())
    }

    #[cold]
    pub fn truncated() -> Self {
        Self::new("a page ends too early")
    }

    pub fn of(self, file: &impl Display) -> Error {
        Error::damaged(file, self.0)
    }

    pub fn into_parquet(self) -> parquet::errors::ParquetError {
        parquet::errors::ParquetError::General(self.0.into())
    }
}

impl<E: std::error::Error> From<E> for Damage {
    fn from(cause: E) -> Self {
        Self::new(cause)
    }
}

/// Runs code of the `parquet` crate, which panics on some malformed input.
pub(crate) fn guarded<T>(decode: impl FnOnce() -> Decoded<T>) -> Decoded<T> {
    catch_unwind(AssertUnwindSafe(decode)).unwrap_or_else(|_| Err(Damage::new("the Parquet decoder gave up on it")))
}

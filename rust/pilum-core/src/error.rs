use std::fmt::Display;
use std::sync::Arc;

use arrow::error::ArrowError;

/// The result of a Pilum operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, sorted by what the caller can do about it.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A bad filter, name, option, schema or literal, or a limit was passed.
    #[error("{0}")]
    InvalidInput(String),
    /// A row position lies past the last row.
    #[error("row {position} is out of range: there are {rows} rows")]
    OutOfRange {
        /// The position that was asked for.
        position: u64,
        /// How many rows there are.
        rows: u64,
    },
    /// There is no such dataset, version, index or file.
    #[error("{0}")]
    NotFound(String),
    /// Retries could not settle a commit, or the dataset already exists.
    #[error("{0}")]
    Conflict(String),
    /// A file is damaged, or an adopted one changed.
    #[error("{file} {reason}")]
    CorruptData {
        /// The file's path or URL.
        file: String,
        /// What is wrong with it, as the rest of a sentence that starts with the file.
        reason: String,
    },
    /// The store failed.
    #[error("storage failed on {file}: {source}")]
    Storage {
        /// The path or URL that was being used.
        file: String,
        /// The store's own error.
        source: Arc<dyn std::error::Error + Send + Sync>,
    },
    /// A newer format or feature, a kind of store or file that Pilum cannot use, or a type that Parquet cannot hold.
    #[error("{0}")]
    Unsupported(String),
}

impl Error {
    /// An [`Error::InvalidInput`].
    pub fn invalid(message: impl Display) -> Self {
        Self::InvalidInput(message.to_string())
    }

    /// An [`Error::CorruptData`] for a file whose bytes make no sense.
    #[doc(hidden)]
    pub fn damaged(file: impl Display, cause: impl Display) -> Self {
        Self::CorruptData { file: file.to_string(), reason: format!("is damaged: {cause}") }
    }

    /// An [`Error::Storage`] for work that could not spill to disk.
    #[doc(hidden)]
    pub fn spill_failed(source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::storage(format!("a temporary file in {}", std::env::temp_dir().display()), source)
    }

    /// An [`Error::Storage`].
    pub fn storage(file: impl Display, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Storage { file: file.to_string(), source: source.into().into() }
    }
}

/// Arrow's kernels fail on what they were given. Code that decodes stored bytes names the file instead.
impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::invalid(error)
    }
}

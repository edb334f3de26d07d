"""A versioned columnar dataset format with indexed lookups on plain Parquet."""

from . import indices
from ._dataset import Dataset, dataset
from ._facts import DatasetStats, Fragment, IndexDescription
from ._parquet_file import ParquetFile
from ._pilum import VERSION as __version__
from ._pilum import Box2D, RowRanges, RowRangesBuilder
from ._scanner import Scanner
from ._settings import configure
from ._sql import Query, sql
from ._write import adopt, write_dataset
from .errors import (
    ConflictError,
    CorruptDataError,
    InvalidInputError,
    NotFoundError,
    OutOfRangeError,
    PilumError,
    StorageError,
    UnsupportedError,
)

__all__ = [
    "Box2D",
    "ConflictError",
    "CorruptDataError",
    "Dataset",
    "DatasetStats",
    "Fragment",
    "IndexDescription",
    "InvalidInputError",
    "NotFoundError",
    "OutOfRangeError",
    "ParquetFile",
    "PilumError",
    "Query",
    "RowRanges",
    "RowRangesBuilder",
    "Scanner",
    "StorageError",
    "UnsupportedError",
    "__version__",
    "adopt",
    "configure",
    "dataset",
    "indices",
    "sql",
    "write_dataset",
]

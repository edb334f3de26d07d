"""A versioned columnar dataset format with indexed lookups on plain Parquet."""

from . import indices, query
from ._changes import MergeInsertBuilder
from ._commits import Transaction
from ._dataset import Dataset, dataset
from ._facts import DatasetStats, IndexDescription
from ._fragment import Fragment
from ._maintenance import CleanupStats, CompactionMetrics, Optimizer
from ._ordering import ColumnOrdering
from ._parquet_file import ParquetFile
from ._pilum import VERSION as __version__
from ._pilum import Box2D, RowRanges, RowRangesBuilder
from ._polars import scan_polars
from ._progress import Progress
from ._publishing import PublishStats
from ._scanner import Scanner
from ._settings import configure
from ._sources import Source
from ._sql import Query, SqlQueryBuilder, sql
from ._tags import Tags
from ._udf import BatchUDF, batch_udf
from ._write import adopt, commit_fragments, write_dataset, write_fragments
from .errors import (
    ConflictError,
    CorruptDataError,
    InvalidInputError,
    NotFoundError,
    OutOfRangeError,
    PilumError,
    PublishWarning,
    SourceWarning,
    StorageError,
    UnsupportedError,
    UpkeepWarning,
)

# pylance's names.
LanceDataset = Dataset
LanceFragment = Fragment
LanceScanner = Scanner
SqlQuery = Query

__all__ = [
    "BatchUDF",
    "Box2D",
    "CleanupStats",
    "ColumnOrdering",
    "CompactionMetrics",
    "ConflictError",
    "CorruptDataError",
    "Dataset",
    "DatasetStats",
    "Fragment",
    "IndexDescription",
    "InvalidInputError",
    "LanceDataset",
    "LanceFragment",
    "LanceScanner",
    "MergeInsertBuilder",
    "NotFoundError",
    "Optimizer",
    "OutOfRangeError",
    "ParquetFile",
    "PilumError",
    "Progress",
    "PublishStats",
    "PublishWarning",
    "Query",
    "RowRanges",
    "RowRangesBuilder",
    "Scanner",
    "Source",
    "SourceWarning",
    "SqlQuery",
    "SqlQueryBuilder",
    "StorageError",
    "Tags",
    "Transaction",
    "UnsupportedError",
    "UpkeepWarning",
    "__version__",
    "adopt",
    "batch_udf",
    "commit_fragments",
    "configure",
    "dataset",
    "indices",
    "query",
    "scan_polars",
    "sql",
    "write_dataset",
    "write_fragments",
]

"""SQL on several datasets."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from . import _arguments, _pilum
from ._dataset import Dataset
from ._input import streaming
from ._results import Results
from ._scanner import Profile
from .errors import InvalidInputError, UnsupportedError


class Query:
    """An SQL query, from `sql`. It can be run any number of times."""

    def __init__(self, native: "_pilum.Query") -> None:
        self._native = native

    def to_table(self) -> pa.Table:
        """Reads the result into memory."""
        return Results().table(self._native.to_table())

    def to_reader(self) -> pa.RecordBatchReader:
        """Streams the result. Dropping the reader stops the work."""
        schema, batches = self._native.to_batches()
        return pa.RecordBatchReader.from_batches(Results().schema(schema), Results().batches(batches))

    def to_batch_records(self) -> list[pa.RecordBatch]:
        """Reads the result into memory, as batches."""
        return list(self.to_reader())

    def to_stream_reader(self) -> pa.RecordBatchReader:
        """pylance's name for `to_reader`."""
        return self.to_reader()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_reader().__arrow_c_stream__(requested_schema)

    def explain_plan(self) -> str:
        """The plan, with the runtime filters that each scan will get, and then each scan's own plan."""
        return self._native.explain_plan()

    def profile(self) -> Profile:
        """Runs the query, and returns its count of rows and the sum of what its scans counted."""
        return self._native.profile()


class SqlQueryBuilder:
    """An SQL query on one dataset, from `Dataset.sql`."""

    def __init__(self, dataset: Dataset, query: str) -> None:
        self._dataset = dataset
        self._query = query
        self._table_name = "dataset"
        self._params: Mapping[str, Any] = {}

    def table_name(self, table_name: str) -> "SqlQueryBuilder":
        """Sets what the query calls the dataset."""
        self._table_name = table_name
        return self

    def parameters(self, parameters: Mapping[str, Any] | Sequence[Any]) -> "SqlQueryBuilder":
        """Sets the values of `$name` placeholders from a dict, or of `$1`, `$2` and so on from a list."""
        if not isinstance(parameters, Mapping):
            values = _arguments.several("parameters", parameters)
            parameters = {str(position): value for position, value in enumerate(values, 1)}
        self._params = parameters
        return self

    def build(self) -> Query:
        """The query, ready to run."""
        return sql(self._query, {self._table_name: self._dataset}, params=self._params)


def sql(
    query: str,
    tables: Mapping[str, Any],
    options: Mapping[str, bool | int | float] | None = None,
    *,
    params: Mapping[str, Any] | None = None,
) -> Query:
    """A read-only query in DataFusion's SQL, in which a filter means what it does in a scan.

    Args:
        query: One `SELECT`, `WITH` or `VALUES`.
        tables: By name, datasets, on whose present versions the query stays; and Arrow tables, frames or any other
            data that `write_dataset` takes, which is read into memory. The query can read nothing else.
        options: `runtime_filter.enabled` (True), `runtime_filter.in_filter_threshold` (1000) and
            `runtime_filter.bloom_filter_fpp` (0.01).
        params: The values of `$name` placeholders. In `x IN ($name)`, a list stands for its elements.
    """
    if not hasattr(_pilum, "Query"):
        raise UnsupportedError("this build of Pilum has no SQL; build it with its default features")
    if not isinstance(tables, Mapping) or any(isinstance(table, str | os.PathLike) for table in tables.values()):
        raise InvalidInputError("tables must map names to datasets or Arrow data; open a path with pilum.dataset")
    for name, value in {"options": options, "params": params}.items():
        if not isinstance(value, Mapping | None):
            raise InvalidInputError(f"{name} must be a dict, not {type(value).__name__}")

    natives = {_arguments.text("a table's name", name): _as_table(table) for name, table in tables.items()}
    settings = {str(name): str(value) for name, value in (options or {}).items()}
    return Query(_pilum.Query(_arguments.text("query", query), natives, dict(params or {}), settings))


def _as_table(table: Any) -> _pilum.Dataset | pa.Table:
    if isinstance(table, Dataset):
        return table._native
    with streaming(table) as reader:
        return reader.read_all()

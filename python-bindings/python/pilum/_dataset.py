"""A handle on one version of a dataset."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypedDict

import pyarrow as pa

from . import _arguments, _pilum
from ._arguments import PathLike
from ._facts import DatasetStats, Fragment, IndexDescription, describe_indices
from ._scanner import Columns, Filter, Scanner, ScanOptions, import_table, native_scanner
from .indices import IndexConfig

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Version(TypedDict):
    """One version of a dataset. Its metadata names the `operation` that made it."""

    version: int
    timestamp: datetime
    metadata: dict[str, str]


def dataset(uri: PathLike, version: int | None = None) -> "Dataset":
    """Opens the dataset at a path: its latest version, or the given one."""
    return Dataset(_pilum.Dataset.open(_arguments.path("uri", uri), _arguments.optional_count("version", version)))


class Dataset:
    """A handle on one version of a dataset, from `dataset`, `write_dataset` or `adopt`.

    It stays on its version whatever other writers do. A change made through it moves it to the new version.
    """

    def __init__(self, native: _pilum.Dataset) -> None:
        self._native = native

    def __repr__(self) -> str:
        return f"Dataset(uri={self.uri!r}, version={self.version})"

    @property
    def uri(self) -> str:
        """The dataset's absolute path."""
        return self._native.uri()

    @property
    def version(self) -> int:
        """The number of this version. The first is 1."""
        return self._native.version()

    @property
    def schema(self) -> pa.Schema:
        """The columns."""
        return pa.schema(self._native.schema())

    @property
    def stats(self) -> DatasetStats:
        """Counts of the dataset's fragments and indexes."""
        return DatasetStats(self._native)

    def versions(self) -> list[Version]:
        """Every version of the dataset, oldest first."""
        return [
            {"version": number, "timestamp": time, "metadata": {"operation": operation}}
            for number, time, operation in self._native.versions()
        ]

    def checkout_latest(self) -> None:
        """Moves this handle to the latest version."""
        self._native = self._native.latest()

    def get_fragments(self) -> list[Fragment]:
        """The fragments, in dataset order."""
        native = self._native
        return [Fragment(native, *facts) for facts in native.fragments()]

    def data_files(self) -> list[str]:
        """The paths of this version's Parquet files, for another engine.

        It raises if reading them directly would give other rows or columns than the dataset has.
        """
        return self._native.data_files()

    def scanner(self, columns: Columns = None, filter: Filter = None, **options: "Unpack[ScanOptions]") -> Scanner:
        """A query on this version. Rows come in dataset order.

        Args:
            columns: Names, which may be struct fields such as `s.v`; or a dict of names and SQL expressions.
            filter: An SQL condition, or a PyArrow expression, which keeps PyArrow's meaning.
            params: The values of `$name` placeholders. In `x IN ($name)`, a list stands for its elements.
            limit: The most rows to return, counted after the filter.
            offset: How many rows to pass over, counted after the filter.
            row_ranges: Read only the rows at these positions, counted before the filter.
            batch_size: The most rows in a batch.
            with_row_address: Add the column `_rowaddr`.
            use_scalar_index: True searches indexes when that costs less than a scan, False never, and "always"
                whenever one can serve.
            ignored_scalar_indices: The names of indexes to leave out.
            use_stats: False turns off all pruning by statistics.
            use_spatial_stats: False turns off only the pruning for box predicates.
        """
        return Scanner(native_scanner(self._native, columns, filter, options))

    def to_table(self, columns: Columns = None, filter: Filter = None, **options: "Unpack[ScanOptions]") -> pa.Table:
        """Reads the result of a query into memory. The arguments are those of `scanner`."""
        return import_table(native_scanner(self._native, columns, filter, options).to_table())

    def to_batches(
        self, columns: Columns = None, filter: Filter = None, **options: "Unpack[ScanOptions]"
    ) -> Iterator[pa.RecordBatch]:
        """Streams the result of a query. The arguments are those of `scanner`."""
        return map(pa.record_batch, native_scanner(self._native, columns, filter, options).to_batches())

    def count_rows(self, filter: Filter = None, **options: "Unpack[ScanOptions]") -> int:
        """How many rows pass `filter`. The options are those of `scanner`."""
        return native_scanner(self._native, None, filter, options).count_rows()

    def head(self, num_rows: int, columns: Columns = None, filter: Filter = None, **options: Any) -> pa.Table:
        """The first rows. The other arguments are those of `scanner`."""
        return self.to_table(columns, filter, limit=_arguments.count("num_rows", num_rows), **options)

    def sample(self, num_rows: int, columns: Columns = None, randomize_order: bool = True) -> pa.Table:
        """Different rows chosen at random: in random order, or else in dataset order."""
        positions = self._native.sample_positions(_arguments.count("num_rows", num_rows))
        return self.take(positions if randomize_order else sorted(positions), columns)

    def take(self, indices: "Sequence[int] | pa.Array", columns: Columns = None) -> pa.Table:
        """The rows at these positions, in that order and with repeats. One past the end is an `IndexError`."""
        as_list = getattr(indices, "to_pylist", None) or getattr(indices, "tolist", None)
        return import_table(_pilum.Scanner(self._native, columns=columns).take(as_list() if as_list else indices))

    def create_scalar_index(self, column: str, index_type: str | IndexConfig, name: str | None = None, replace: bool = True) -> None:
        """Indexes a column or a struct's field in the latest version, and moves this handle to the result.

        Args:
            column: Its name, such as `user_id` or `s.v`.
            index_type: `BTREE`, `BLOOMFILTER` or `ZONEMAP`; or `RTREE`, for a box or a geometry. A column can carry
                any number of indexes.
            name: By default `{column}_idx`, or `{column}_{kind}_idx` if another kind has that name.
            replace: Whether it may replace an index of that name.
        """
        kind, path = (index_type if isinstance(index_type, IndexConfig) else IndexConfig(index_type))._kind_and_path()
        self._native = self._native.create_index(column, kind, name, replace, path)

    def describe_indices(self) -> list[IndexDescription]:
        """The indexes."""
        return describe_indices(self._native)

    def drop_index(self, name: str) -> None:
        """Removes an index, and moves this handle to the result."""
        self._native = self._native.drop_index(name)

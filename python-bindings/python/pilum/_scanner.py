"""Queries."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, TypeAlias, TypedDict

import pyarrow as pa

from . import _arguments, _nearest, _ordering, _pilum, _tuning, query
from ._handle import Handle
from ._results import Results, in_batches_of
from .errors import InvalidInputError

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow.compute as pc

Columns: TypeAlias = Sequence[str] | dict[str, str] | None
Filter: TypeAlias = "str | pc.Expression | None"

_TUNING = frozenset(_tuning.ScanTuning.__annotations__)
_NOT_NATIVE = _TUNING | {"nearest", "full_text_query", "fusion", "order_by", "strict_batch_size"}


class ScanOptions(_tuning.ScanTuning, total=False):
    """The options of a scan besides `columns` and `filter`. See `Dataset.scanner`."""

    params: Mapping[str, Any] | None
    order_by: _ordering.OrderBy
    limit: int | None
    offset: int | None
    row_ranges: _pilum.RowRanges | None
    fragments: Sequence[SupportsIndex] | None
    batch_size: int | None
    strict_batch_size: bool | None
    with_row_id: bool
    with_row_address: bool
    nearest: _nearest.Nearest | None
    full_text_query: str | query.FullTextQuery | Mapping[str, Any] | None
    fusion: _nearest.Fusion | None
    prefilter: bool
    use_scalar_index: bool | Literal["always"]
    ignored_scalar_indices: Sequence[str] | None
    use_stats: bool
    use_spatial_stats: bool


class Profile(TypedDict):
    """What was counted during one run of a query. What the cache served is not in the bytes or the requests."""

    rows: int
    indexes_used: list[str]
    data_bytes_read: int
    index_bytes_read: int
    requests: int
    sparse_pages: int
    dense_pages: int
    row_groups_read: int
    row_groups_total: int
    runtime_filters: list[str]


def as_sql(
    dataset: _pilum.Dataset, filter: Filter, params: Mapping[str, Any] | None
) -> tuple[str | None, Mapping[str, Any] | None]:
    """`filter` as SQL text, and `params` with those that it then needs."""
    if filter is None or isinstance(filter, str):
        return filter, params
    # Importing pyarrow.compute takes longer than a hundred lookups.
    import pyarrow.compute as pc

    from ._expression import to_sql

    if not isinstance(filter, pc.Expression):
        raise InvalidInputError(f"filter must be SQL text or a PyArrow expression, not {type(filter).__name__}")
    text, literals = to_sql(filter, pa.schema(dataset.schema()))
    if taken := literals.keys() & (params or {}).keys():
        raise InvalidInputError(f"beside a PyArrow expression, no parameter can be named {min(taken)!r}")
    return text, {**(params or {}), **literals}


def native_scanner(
    dataset: _pilum.Dataset, columns: Columns, filter: Filter, options: Mapping[str, Any]
) -> _pilum.Scanner:
    if filter is not None and not isinstance(filter, str):
        filter, params = as_sql(dataset, filter, options.get("params"))
        options = {**options, "params": params}
    if not _NOT_NATIVE.isdisjoint(options):
        options = _native_options(options)
    return _pilum.Scanner(dataset, columns=columns, filter=filter, **options)


def _native_options(given: Mapping[str, Any]) -> dict[str, Any]:
    options = dict(given) if _TUNING.isdisjoint(given) else _tuning.without(given, _tuning.ScanTuning)
    if options.pop("strict_batch_size", None) and options.get("batch_size") is None:
        raise InvalidInputError("strict_batch_size needs a batch_size")
    if options.get("nearest") is not None:
        options["nearest"] = _nearest.to_native(options["nearest"], options.get("limit"), options.get("offset"))
    if options.get("full_text_query") is not None:
        options["full_text_query"] = query._to_native(options["full_text_query"])
    if options.get("fusion") is not None:
        options["fusion"] = _nearest.fusion_to_native(options["fusion"])
    if options.get("order_by") is not None:
        options["order_by"] = _ordering.to_native(options["order_by"])
    return options


def scan_results(dataset: _pilum.Dataset, columns: Columns, options: Mapping[str, Any]) -> Results:
    is_search = options.get("nearest") is not None or options.get("full_text_query") is not None
    keeps_order = not is_search and options.get("fragments") is None and not options.get("order_by")
    return Results(columns, dataset if keeps_order else None)


def _copied(given: Any) -> Any:
    """`given` with copies of its lists, sets and dicts, which the caller may go on to change."""
    if isinstance(given, dict):
        return {key: _copied(value) for key, value in given.items()}
    if isinstance(given, list | set):
        return [_copied(each) for each in given]
    return given.copy() if type(given).__name__ == "ndarray" else given


class Scanner:
    """A query on one version of a dataset, from `Dataset.scanner`. It can be run any number of times, and pickled."""

    def __init__(self, dataset: Handle, columns: Columns, filter: Filter, options: Mapping[str, Any]) -> None:
        pinned = dataset._pinned()
        self._arguments = pinned, _copied(columns), filter, _copied(options)
        self._native = native_scanner(pinned._native, columns, filter, options)
        self._schema = self._native.schema()
        self._results = scan_results(pinned._native, columns, options)
        self._exact_batch_size = options["batch_size"] if options.get("strict_batch_size") else None

    def __reduce__(self) -> tuple[Any, ...]:
        return Scanner, self._arguments

    @property
    def dataset_schema(self) -> pa.Schema:
        """The columns of the dataset."""
        return self._arguments[0].schema

    @property
    def projected_schema(self) -> pa.Schema:
        """The columns of the result."""
        return self._results.schema(self._schema)

    def to_table(self) -> pa.Table:
        """Reads the result into memory."""
        return self._results.table(self._native.to_table())

    def to_pandas(self) -> "pd.DataFrame":
        """Reads the result into a pandas frame."""
        return self.to_table().to_pandas()

    def head(self, num_rows: int = 10) -> pa.Table:
        """The first rows of the result. It stops reading once it has them."""
        batches = in_batches_of(_arguments.count("num_rows", num_rows), self.to_batches())
        return pa.Table.from_batches(islice(batches, 1 if num_rows else 0), self.projected_schema)

    def to_batches(self) -> Iterator[pa.RecordBatch]:
        """Streams the result, reading a little ahead."""
        batches = self._results.batches(self._native.to_batches())
        return batches if self._exact_batch_size is None else in_batches_of(self._exact_batch_size, batches)

    def to_reader(self) -> pa.RecordBatchReader:
        """Streams the result as a PyArrow reader."""
        return pa.RecordBatchReader.from_batches(self.projected_schema, self.to_batches())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_reader().__arrow_c_stream__(requested_schema)

    def count_rows(self) -> int:
        """How many rows the result has. It reads only what the filter needs."""
        return self._native.count_rows()

    def explain_plan(self, verbose: bool = False) -> str:
        """For each predicate: the indexes that cover it, the one chosen, and why each other was passed over.

        `verbose` is accepted as in pylance; there is one level of detail.
        """
        return self._native.explain_plan()

    def profile(self) -> Profile:
        """Runs the query, and returns what was counted meanwhile."""
        return self._native.profile()

    def analyze_plan(self) -> str:
        """Runs the query, and returns `explain_plan` followed by the counts of `profile`."""
        counts = ", ".join(f"{name}={value}" for name, value in self.profile().items())
        return f"{self.explain_plan().rstrip()}\nmeasured: {counts}"

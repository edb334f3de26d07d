"""What Spark and Ray share: a scan in splits, and maintenance in parts that are committed together."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import pyarrow as pa

from . import _arguments, _pilum
from ._dataset import Dataset
from ._maintenance import Compaction, CompactionMetrics
from ._results import Results
from ._scanner import Columns, Filter, as_sql
from .errors import InvalidInputError
from .indices import IndexConfig

# Runs a function on the engine, once for each list of fragment ids, and returns the results in order.
RunTasks: TypeAlias = Callable[[Callable[[list[int]], bytes], list[list[int]]], list[bytes]]

SPLIT_BYTES = 128 << 20


@dataclass(frozen=True)
class Split:
    """The files and rows of one task. It holds no credentials."""

    stored: bytes
    rows: int | None


class SplitScan:
    """What every task of one scan is told. It has no handle, so a task reads no manifest."""

    def __init__(self, dataset: Dataset, columns: Columns, filter: Filter, params: Mapping[str, Any] | None) -> None:
        sql, params = as_sql(dataset._native, filter, params)
        self._place = dataset.uri, dataset._storage_options
        self._options = {"columns": columns, "filter": sql, "params": params}
        self._results = Results(columns)
        self.schema = self._results.schema(_pilum.Scanner(dataset._native, **self._options).schema())

    def plan(self, dataset: Dataset, count: int, size: int = SPLIT_BYTES, least_size: int = 0) -> list[Split]:
        """About `count` splits, of between `least_size` and `size` bytes. There are none if no row can pass."""
        scanner = _pilum.Scanner(dataset._native, **self._options)
        return [Split(*each) for each in scanner.splits(count, (least_size, size))]

    def read(self, split: Split, **options: Any) -> Iterator[pa.RecordBatch]:
        scanner = _pilum.Scanner.of_split(self._place, split.stored, **self._options, **options)
        return self._results.batches(scanner.to_batches())


def create_index(
    run: RunTasks,
    dataset: Dataset,
    column: str | Sequence[str],
    index_type: str | IndexConfig,
    num_tasks: int,
    options: Mapping[str, Any],
) -> None:
    """Indexes the handle's version with a segment from each task, and moves the handle to the result."""
    if _arguments.count("num_tasks", num_tasks) == 0:
        raise InvalidInputError("num_tasks must be at least 1")
    pinned = dataset._pinned()

    def build(fragments: list[int]) -> bytes:
        return pinned.build_index_segment(column, index_type, fragments, **options)

    # A segment of no fragments stores nothing, and shows a wrong argument before any task starts.
    empty = build([])
    runs = pinned._native.fragment_runs(num_tasks)
    dataset.commit_index_segments(run(build, runs) if runs else [empty])


def compact_files(run: RunTasks, dataset: Dataset, compaction: Compaction) -> CompactionMetrics:
    """Compacts the latest version with a task for each new fragment, and moves the handle to the result."""
    pinned = dataset._pinned()
    pinned.checkout_latest()
    with pinned._change(False) as change:
        tasks = change.plan_compaction(compaction)
        parts = run(partial(_rewrite, pinned, compaction), tasks) if tasks else []
        changed, counts = change.commit_compaction(compaction, tasks, parts)
    dataset._advance(changed)
    return CompactionMetrics(*counts)


def _rewrite(pinned: Dataset, compaction: Compaction, fragments: list[int]) -> bytes:
    with pinned._change(False) as change:
        return change.stage_compaction(compaction, fragments)

"""Reads, writes and maintenance on a Ray cluster. It needs the extra: `pip install "pilum[ray]"`.

Every worker must reach the dataset at the same path or URL.
"""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

try:
    import ray
    import ray.data
    from ray.data.block import BlockAccessor, BlockMetadata
    from ray.data.datasource import Datasink, Datasource, ReadTask, WriteResult
except ModuleNotFoundError as missing:
    raise ModuleNotFoundError(f'{missing}; pilum.ray needs pip install "pilum[ray]"', name=missing.name) from missing

from . import _commits, _engines
from ._arguments import PathLike, StorageOptions
from ._columns import to_column
from ._commits import Properties, TransactionId
from ._dataset import Dataset, dataset
from ._engines import Split, SplitScan
from ._maintenance import Compaction, CompactionMetrics
from ._metadata import Config
from ._scanner import Columns, Filter
from ._write import ROWS_PER_FILE, Mode, _auto_optimize, _existing, _handle, _place, commit_fragments, write_fragments
from .errors import InvalidInputError
from .indices import IndexConfig

__all__ = ["compact_files", "create_index", "read_pilum", "write_pilum"]


def read_pilum(
    uri: PathLike | Dataset,
    columns: Columns = None,
    filter: Filter = None,
    *,
    params: Mapping[str, Any] | None = None,
    version: int | str | None = None,
    storage_options: StorageOptions = None,
    **read_options: Any,
) -> ray.data.Dataset:
    """A Ray dataset of one version, which this call pins. Indexes are searched once, for all tasks.

    Args:
        uri: The dataset's path or URL, or a handle.
        columns: As in `Dataset.scanner`.
        filter: As in `Dataset.scanner`. It uses indexes, where a later `filter` of the Ray dataset does not.
        params: As in `Dataset.scanner`.
        version: A version's number or tag; by default, the handle's or else the latest.
        storage_options: As in `pilum.dataset`.
        read_options: Passed to `ray.data.read_datasource`, as `override_num_blocks` and `concurrency` are.
    """
    source = _Source(_open_pinned(uri, version, storage_options), columns, filter, params)
    rows: ray.data.Dataset = ray.data.read_datasource(source, **read_options)
    return rows


def _open_pinned(uri: PathLike | Dataset, version: int | str | None, storage_options: StorageOptions) -> Dataset:
    if isinstance(uri, Dataset) and uri._native.is_fresh():
        return uri._pinned() if version is None else uri.checkout_version(version)
    path, options = _place(uri, storage_options)
    if version is None and isinstance(uri, Dataset):
        version = uri.version
    return dataset(path, version, storage_options=options)


def write_pilum(
    data: ray.data.Dataset,
    uri: PathLike | Dataset,
    schema: pa.Schema | None = None,
    mode: Mode = "create",
    max_rows_per_file: int = ROWS_PER_FILE,
    page_size: int | None = None,
    *,
    config: Config = None,
    transaction: TransactionId = None,
    commit_message: str | None = None,
    transaction_properties: Properties = None,
    storage_options: StorageOptions = None,
    **write_options: Any,
) -> Dataset:
    """Has Ray's tasks write fragments, and commits them as one version once all have succeeded.

    The arguments are those of `pilum.write_dataset`. Others, such as `concurrency` and `ray_remote_args`, are passed to
    Ray's `write_datasink`. Files of a task that failed are in no version, and go with a later cleanup.
    """
    if not isinstance(data, ray.data.Dataset):
        raise InvalidInputError(f"write_pilum needs a Ray dataset, not {type(data).__name__}; use write_dataset")
    path, options = _place(uri, storage_options)
    transaction, properties = _commits.options(transaction, commit_message, transaction_properties)
    if transaction is not None and (existing := _existing((path, options))) is not None:
        last = existing.last_transaction(transaction[0])
        if last is not None and last >= transaction[1]:
            return _handle(uri, existing, (path, options), _auto_optimize(uri, True))

    # A relative path would mean another folder to a worker.
    path = path if "://" in path else os.path.abspath(path)
    stage = partial(
        write_fragments,
        uri=path,
        schema=schema,
        mode=mode,
        max_rows_per_file=max_rows_per_file,
        page_size=page_size,
        config=config,
        storage_options=options,
    )
    sink = _Sink(stage)
    data.write_datasink(sink, **write_options)
    parts = sink.parts or [stage(_no_rows(data, schema))]
    return commit_fragments(
        parts,
        uri,
        mode,
        config=config,
        transaction=transaction,
        transaction_properties=properties,
        storage_options=options,
    )


def create_index(
    dataset: Dataset,
    column: str | Sequence[str],
    index_type: str | IndexConfig,
    *,
    metric: str | None = None,
    num_partitions: int | None = None,
    name: str | None = None,
    include: Sequence[str] | None = None,
    num_tasks: int | None = None,
    ray_remote_args: Mapping[str, Any] | None = None,
    **options: Any,
) -> None:
    """Has Ray's tasks index the handle's version, a segment each, commits the index, and moves the handle to it.

    The first arguments are those of `Dataset.create_index`. It replaces an index of the same name.

    Args:
        num_tasks: The most tasks to share the fragments among; by default, the cluster's CPUs.
        ray_remote_args: The options of each task, such as `num_cpus` and `max_retries`.
    """
    _check_handle("create_index", dataset)
    if num_tasks is None:
        _start()
        num_tasks = int(ray.cluster_resources().get("CPU", 1))
    settings = {"metric": metric, "num_partitions": num_partitions, "name": name, "include": include, **options}
    _engines.create_index(partial(_run, ray_remote_args), dataset, column, index_type, num_tasks, settings)


def compact_files(
    dataset: Dataset,
    *,
    target_rows_per_fragment: int | None = None,
    materialize_deletions_threshold: float = 0.0,
    page_size: int | None = None,
    rewrite_all: bool = False,
    ray_remote_args: Mapping[str, Any] | None = None,
) -> CompactionMetrics:
    """Has Ray's tasks compact the latest version, a new fragment each, commits that, and moves the handle to it.

    The arguments are those of `Dataset.optimize.compact_files`, and `ray_remote_args` is as in `create_index`.
    """
    _check_handle("compact_files", dataset)
    compaction = Compaction.of(target_rows_per_fragment, materialize_deletions_threshold, page_size, rewrite_all)
    return _engines.compact_files(partial(_run, ray_remote_args), dataset, compaction)


def _check_handle(call: str, dataset: object) -> None:
    if not isinstance(dataset, Dataset):
        raise InvalidInputError(f"{call} needs a dataset from pilum.dataset, not {type(dataset).__name__}")


def _start() -> None:
    if not ray.is_initialized():
        ray.init()


def _run(
    remote_args: Mapping[str, Any] | None, work: Callable[[list[int]], bytes], tasks: list[list[int]]
) -> list[bytes]:
    def call(fragments: list[int]) -> bytes:
        return work(fragments)

    _start()
    remote = ray.remote(call).options(**(remote_args or {}))
    started = [remote.remote(fragments) for fragments in tasks]
    try:
        parts: list[bytes] = ray.get(started)
    except BaseException:
        for each in started:
            ray.cancel(each)
        raise
    return parts


def _no_rows(data: ray.data.Dataset, schema: pa.Schema | None) -> pa.Table | list[Any]:
    if schema is None and (known := data.schema(fetch_if_missing=False)) is not None:
        schema = known.base_schema
    return schema.empty_table() if isinstance(schema, pa.Schema) else []


def _to_table(block: BlockAccessor) -> pa.Table:
    """Ray leaves a frame's Python objects to PyArrow, which may alter them. Its own tensors and pickles are exact."""
    table, frame = block.to_arrow(), block.to_block()
    if isinstance(frame, pa.Table):
        return table
    for at, (field, dtype) in enumerate(zip(table.schema, frame.dtypes, strict=False)):
        if dtype == "object" and not isinstance(field.type, pa.BaseExtensionType):
            column = to_column(field.name, frame.iloc[:, at], None)
            table = table.set_column(at, field.with_type(column.type), column)
    return table


class _Source(Datasource):
    def __init__(self, pinned: Dataset, columns: Columns, filter: Filter, params: Mapping[str, Any] | None) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._dataset = pinned
        # A bad filter or column is raised here, and not in a task.
        self._scan = SplitScan(pinned, columns, filter, params)
        self._splits: dict[int, list[Split]] = {}

    def get_name(self) -> str:
        return "Pilum"

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(
        self, parallelism: int, per_task_row_limit: int | None = None, data_context: Any = None
    ) -> list[ReadTask]:
        # Ray may ask more than once.
        if parallelism not in self._splits:
            self._splits[parallelism] = self._scan.plan(self._dataset, parallelism)

        def task(split: Split | None) -> ReadTask:
            rows = split.rows if split else 0
            metadata = BlockMetadata(num_rows=rows, size_bytes=None, input_files=None, exec_stats=None)
            read = partial(_read, self._scan, split, per_task_row_limit)
            return ReadTask(read, metadata, self._scan.schema, per_task_row_limit)

        return [task(split) for split in self._splits[parallelism]] or [task(None)]


def _read(scan: SplitScan, split: Split | None, limit: int | None) -> Iterator[pa.Table]:
    is_empty = True
    for batch in scan.read(split, limit=limit) if split else ():
        is_empty = False
        yield pa.Table.from_batches([batch])
    if is_empty:
        yield scan.schema.empty_table()


class _Sink(Datasink[tuple[int, bytes | None]]):
    """Collects one part from each task. Ray returns only the attempt that succeeded, so a retry adds no row twice."""

    def __init__(self, stage: partial[bytes]) -> None:
        self._stage = stage
        self.parts: list[bytes] = []

    def get_name(self) -> str:
        return "Pilum"

    def write(self, blocks: Iterable[Any], ctx: Any) -> tuple[int, bytes | None]:
        accessors = map(BlockAccessor.for_block, blocks)
        # Ray's empty blocks may have no columns.
        tables = (_to_table(block) for block in accessors if block.num_rows())
        first = next(tables, None)
        part = None if first is None else self._stage(itertools.chain([first], tables))
        return ctx.task_idx, part

    def on_write_complete(self, write_result: WriteResult[tuple[int, bytes | None]]) -> None:
        in_order = sorted(write_result.write_returns, key=lambda written: written[0])
        self.parts = [part for _, part in in_order if part is not None]

"""A Spark data source, and maintenance on Spark. It needs Java and the extra: `pip install "pilum[spark]"`.

Every executor must have Pilum installed, and reach the dataset at the same path or URL.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

try:
    from pyspark.sql import SparkSession
except ModuleNotFoundError as missing:
    raise ModuleNotFoundError(
        f'{missing}; pilum.spark needs pip install "pilum[spark]"', name=missing.name
    ) from missing

from .. import _engines
from .._arguments import PathLike, StorageOptions
from .._dataset import Dataset, dataset
from .._maintenance import Compaction, CompactionMetrics
from ..indices import IndexConfig
from . import _provider
from ._source import PlainSource, PushingSource

__all__ = ["compact_files", "create_index", "register"]


def register(spark: SparkSession) -> None:
    """Gives the session the format "pilum". It turns on the session's pushing of filters into Python data sources.

    Where it cannot extend the driver's JVM, as with Spark Connect, it warns, and only the option `filter` prunes.
    """
    if (obstacle := _provider.install(spark)) is None:
        spark.conf.set("spark.sql.python.filterPushdown.enabled", "true")
        spark.dataSource.register(PushingSource)
    else:
        remedy = "give the options filter and columns"
        warnings.warn(f"Spark's filters will not reach Pilum, since {obstacle}; {remedy}", RuntimeWarning, stacklevel=2)
        spark.dataSource.register(PlainSource)


def create_index(
    spark: SparkSession,
    uri: PathLike | Dataset,
    column: str | Sequence[str],
    index_type: str | IndexConfig,
    *,
    num_tasks: int | None = None,
    storage_options: StorageOptions = None,
    **options: Any,
) -> Dataset:
    """Has Spark's tasks index a dataset, a segment each, and commits the index. It replaces any of the same name.

    Args:
        uri: The dataset's path or URL; or a handle, which then moves to the new version.
        num_tasks: The most tasks to share the fragments among; by default, Spark's parallelism.
        storage_options: As in `pilum.dataset`.
        options: Those of `Dataset.create_index`, such as `name`, `include`, `metric` and `with_position`.
    """
    handle = _handle(uri, storage_options)
    num_tasks = spark.sparkContext.defaultParallelism if num_tasks is None else num_tasks
    _engines.create_index(partial(_run, spark), handle, column, index_type, num_tasks, options)
    return handle


def compact_files(
    spark: SparkSession,
    uri: PathLike | Dataset,
    *,
    target_rows_per_fragment: int | None = None,
    materialize_deletions_threshold: float = 0.0,
    page_size: int | None = None,
    rewrite_all: bool = False,
    storage_options: StorageOptions = None,
) -> CompactionMetrics:
    """Has Spark's tasks compact the latest version, a new fragment each, and commits that.

    The arguments are those of `create_index` and of `Dataset.optimize.compact_files`.
    """
    compaction = Compaction.of(target_rows_per_fragment, materialize_deletions_threshold, page_size, rewrite_all)
    return _engines.compact_files(partial(_run, spark), _handle(uri, storage_options), compaction)


def _handle(uri: PathLike | Dataset, storage_options: StorageOptions) -> Dataset:
    return uri if isinstance(uri, Dataset) else dataset(uri, storage_options=storage_options)


def _run(spark: SparkSession, work: Callable[[list[int]], bytes], tasks: list[list[int]]) -> list[bytes]:
    return spark.sparkContext.parallelize(tasks, len(tasks)).map(work).collect()

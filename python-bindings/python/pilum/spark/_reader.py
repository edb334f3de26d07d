"""Batch reads. The driver plans splits, and each task reads one."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from pyspark.sql.datasource import DataSourceReader, Filter, InputPartition
from pyspark.sql.types import StructType

from .._dataset import Dataset, dataset
from .._engines import SPLIT_BYTES, Split, SplitScan
from ..errors import InvalidInputError, NotFoundError
from ._filters import to_sql
from ._options import READ_OPTIONS, Options
from ._types import arrow_schema, for_spark

BATCH_ROWS = 64 << 10
# A data source is not told how many cores Spark has. So a small scan is shared among this many tasks, if each then has
# enough bytes to be worth its start.
_FEW_TASKS = 16
_LEAST_SPLIT_BYTES = 16 << 20


def plan(scan: SplitScan, dataset: Dataset, split_size: int) -> list[Split]:
    return scan.plan(dataset, _FEW_TASKS, split_size, _LEAST_SPLIT_BYTES)


class ChosenVersion:
    """The version that some options choose. A fresh one is its source as that is whenever it is opened."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._is_fresh = options.flag("fresh")
        version = options.text("version")
        chosen = int(version) if version is not None and version.isdecimal() else version
        opened = dataset(options.uri, chosen, options.text("asof"), storage_options=options.storage)
        if self._is_fresh and (version or options.text("asof")):
            raise InvalidInputError("a fresh read is of the latest version; give no version or time")
        self.number = opened.version
        self._uuid = opened._native.uuid()

    def open(self) -> Dataset:
        return self.at(None if self._is_fresh else self.number)

    def at(self, number: int | None) -> Dataset:
        """Another version of the same dataset, or its latest."""
        uri = self._options.uri
        opened = dataset(uri, number, fresh=self._is_fresh, storage_options=self._options.storage)
        if opened._native.uuid() != self._uuid:
            raise NotFoundError(f"the dataset that was loaded is gone: another has taken its place at {uri}")
        return opened


class Reader(DataSourceReader):
    def __init__(self, options: Options, version: ChosenVersion, schema: StructType) -> None:
        options.allow("a read", *READ_OPTIONS)
        self._version = version
        self._schema = arrow_schema(schema)
        self._split_size = options.count("split_size") or SPLIT_BYTES
        self._dataset: Dataset | None = version.open()
        self._own_filter = options.text("filter")
        self._pushed: list[str] = []
        self._params: dict[str, Any] = {}
        self._scan = self._new_scan()

    def __getstate__(self) -> dict[str, Any]:
        """A task needs no handle."""
        return {**self.__dict__, "_dataset": None}

    def _opened(self) -> Dataset:
        if self._dataset is None:
            self._dataset = self._version.open()
        return self._dataset

    def _new_scan(self) -> SplitScan:
        if self._own_filter is not None:
            # Checked alone, so that it cannot close the brackets around it. Its last line may be a comment.
            self._opened().scanner([], self._own_filter)
        own = [] if self._own_filter is None else [f"({self._own_filter}\n)"]
        condition = " AND ".join(own + self._pushed) or None
        return SplitScan(self._opened(), self._schema.names, condition, self._params)

    def partitions(self) -> list[InputPartition]:
        return [InputPartition(split) for split in plan(self._scan, self._opened(), self._split_size)]

    def read(self, partition: InputPartition) -> Iterator[pa.RecordBatch]:
        # Spark runs one task with no value if there are no splits.
        if partition is not None and partition.value is not None:
            for batch in self._scan.read(partition.value, batch_size=BATCH_ROWS):
                yield for_spark(batch, self._schema)


class PushingReader(Reader):
    def pushFilters(self, filters: list[Filter]) -> list[Filter]:
        left = [filter for filter in filters if not self._try_push(filter)]
        self._scan = self._new_scan()
        return left

    def _try_push(self, filter: Filter) -> bool:
        opened = self._opened()
        if (translated := to_sql(filter, opened.schema, f"spark_{len(self._pushed)}")) is None:
            return False
        sql, params = translated
        try:
            opened.scanner([], sql, params=params)
        except InvalidInputError:
            return False
        self._pushed.append(f"({sql})")
        self._params.update(params)
        return True

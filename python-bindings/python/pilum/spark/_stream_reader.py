"""`readStream`: the rows of a dataset, and then its change feed. An offset is the last version that has been read."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark.sql.datasource import DataSourceStreamReader, InputPartition
from pyspark.sql.types import StructType

from .._engines import SPLIT_BYTES, Split, SplitScan
from ..errors import InvalidInputError, NotFoundError
from ._options import STREAM_OPTIONS, Options
from ._reader import BATCH_ROWS, ChosenVersion, plan
from ._types import arrow_schema, for_spark

_COMMIT_VERSION, _CHANGE_TYPE = "_commit_version", "_change_type"


def feed_schema(columns: pa.Schema) -> pa.Schema:
    return pa.schema([*columns, (_COMMIT_VERSION, pa.int64()), (_CHANGE_TYPE, pa.string())])


@dataclass
class _Rows(InputPartition):
    """A part of the version that a stream starts with."""

    scan: SplitScan
    split: Split
    version: int


@dataclass
class _Changes(InputPartition):
    since: int
    until: int


class StreamReader(DataSourceStreamReader):
    def __init__(self, options: Options, version: ChosenVersion, schema: StructType) -> None:
        options.allow("a stream", *STREAM_OPTIONS)
        self._version = version
        self._schema = arrow_schema(schema)
        self._since = options.count("since")
        self._columns = [name for name in self._schema.names if name not in (_COMMIT_VERSION, _CHANGE_TYPE)]
        self._split_size = options.count("split_size") or SPLIT_BYTES
        chosen = options.names("columns") or version.open().schema.names
        if taken := {_COMMIT_VERSION, _CHANGE_TYPE}.intersection(chosen):
            raise InvalidInputError(
                f"a stream cannot read a column named {min(taken)!r}, as the change feed has one; "
                "leave it out with the option columns"
            )

    def initialOffset(self) -> dict[str, Any]:
        return {"version": self._since, "dataset": self._version.open()._native.uuid()}

    def latestOffset(self) -> dict[str, Any]:  # type: ignore[override]
        latest = self._version.at(None)
        return {"version": max(latest.version, self._since or 0), "dataset": latest._native.uuid()}

    def partitions(self, start: dict[str, Any], end: dict[str, Any]) -> list[InputPartition]:
        if start["dataset"] != end["dataset"]:
            raise NotFoundError("the stream's checkpoint is of another dataset; start it with a new checkpoint")
        if start["version"] is not None:
            return [_Changes(start["version"], end["version"])] if start["version"] < end["version"] else []
        first = self._version.at(end["version"])
        scan = SplitScan(first, self._columns, None, None)
        return [_Rows(scan, split, first.version) for split in plan(scan, first, self._split_size)]

    def read(self, partition: InputPartition) -> Iterator[pa.RecordBatch]:
        if isinstance(partition, _Rows):
            for batch in partition.scan.read(partition.split, batch_size=BATCH_ROWS):
                batch = batch.append_column(_COMMIT_VERSION, pa.repeat(partition.version, len(batch)))
                batch = batch.append_column(_CHANGE_TYPE, pa.repeat("insert", len(batch)))
                yield for_spark(batch, self._schema)
        elif isinstance(partition, _Changes):
            yield from (for_spark(batch, self._schema) for batch in self._changes(partition))

    def _changes(self, versions: _Changes) -> Iterator[pa.RecordBatch]:
        # After a restart, the stream's columns may be those of a later version than the batch's last.
        last = self._version.at(max(versions.until, self._version.number))
        shows_changes = _CHANGE_TYPE in self._schema.names
        for batch in last.changes(versions.since, columns=self._columns):
            # The rows of a batch are all of one commit.
            if len(batch) and batch[_COMMIT_VERSION][0].as_py() > versions.until:
                return
            if not shows_changes and not _has_only_inserts(batch):
                raise InvalidInputError(
                    f"version {batch[_COMMIT_VERSION][0]} deleted or updated rows, which a stream of new rows cannot "
                    'show; read it with option("readChangeFeed", True)'
                )
            yield batch


def _has_only_inserts(batch: pa.RecordBatch) -> bool:
    return set(batch[_CHANGE_TYPE].unique().to_pylist()) <= {"insert"}

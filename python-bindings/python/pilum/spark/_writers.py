"""Writes. Each task stages a part, and the driver commits them as one version.

Spark passes on only the attempt of a task that succeeded, so a retry adds no row twice. The files of any other are in
no version, and go with a later cleanup.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql.datasource import DataSourceArrowWriter, DataSourceStreamArrowWriter, WriterCommitMessage
from pyspark.sql.types import StructType

from .._commits import TransactionId
from .._write import ROWS_PER_FILE, Mode, commit_fragments, write_fragments
from ..errors import InvalidInputError
from ._options import Options
from ._types import arrow_schema, for_spark, spark_schema

# Spark keeps it in the checkpoint, so it outlasts a restart, and a new checkpoint has another.
_QUERY_ID = "sql.streaming.queryId"


@dataclass
class _Staged(WriterCommitMessage):
    part: bytes | None
    query_id: str | None


class _Stager:
    def __init__(self, options: Options, schema: StructType, overwrite: bool) -> None:
        options.allow("a write", "max_rows_per_file", "page_size", "commit_message")
        self._options = options
        self._mode: Mode = "overwrite" if overwrite else "append"
        self._schema = arrow_schema(spark_schema(arrow_schema(schema)))
        self._rows_per_file = options.count("max_rows_per_file") or ROWS_PER_FILE
        self._page_size = options.count("page_size")
        # Columns that do not fit are refused before any task starts.
        self._stage(iter([]))

    def _stage(self, batches: Iterator[pa.RecordBatch]) -> bytes:
        reader = pa.RecordBatchReader.from_batches(self._schema, (for_spark(each, self._schema) for each in batches))
        uri, storage = self._options.uri, self._options.storage
        return write_fragments(
            reader, uri, None, self._mode, self._rows_per_file, self._page_size, storage_options=storage
        )

    def write(self, iterator: Iterator[pa.RecordBatch]) -> _Staged:
        first = next(iterator, None)
        task = TaskContext.get()
        part = None if first is None else self._stage(itertools.chain([first], iterator))
        return _Staged(part, task.getLocalProperty(_QUERY_ID) if task else None)

    def _commit(self, messages: Sequence[WriterCommitMessage | None], transaction: TransactionId) -> None:
        parts = [each.part for each in _staged(messages) if each.part]
        commit_fragments(
            parts or [self._stage(iter([]))],
            self._options.uri,
            self._mode,
            transaction=transaction,
            commit_message=self._options.text("commit_message"),
            storage_options=self._options.storage,
        )


def _staged(messages: Sequence[WriterCommitMessage | None]) -> list[_Staged]:
    return [each for each in messages if isinstance(each, _Staged)]


class Writer(_Stager, DataSourceArrowWriter):
    def commit(self, messages: list[WriterCommitMessage | None]) -> None:
        self._commit(messages, None)


class StreamWriter(_Stager, DataSourceStreamArrowWriter):
    def commit(self, messages: list[WriterCommitMessage | None], batchId: int) -> None:
        staged = _staged(messages)
        if self._mode == "append" and not any(each.part for each in staged):
            return
        if staged and staged[0].query_id is None:
            raise InvalidInputError("Spark gave its tasks no query id, so the stream cannot be written exactly once")
        self._commit(messages, (f"spark-{staged[0].query_id}", batchId) if staged else None)

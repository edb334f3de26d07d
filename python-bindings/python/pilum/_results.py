"""Takes over the results of the native module, without a copy, and with pandas metadata that is true of them."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import pyarrow as pa

from . import _pandas_metadata, _pilum
from .errors import PilumError


class Results(NamedTuple):
    """What is known of the rows of a query.

    Attributes:
        columns: The `columns` of a scan.
        in_order_of: The dataset whose rows they are, if they come in its order.
    """

    columns: Any = None
    in_order_of: _pilum.Dataset | None = None

    def schema(self, exported: object) -> pa.Schema:
        schema = pa.schema(exported)
        metadata = self._metadata(schema)
        return schema if metadata is None else schema.with_metadata(metadata)

    def table(self, table: pa.Table) -> pa.Table:
        metadata = self._metadata(table.schema)
        return table if metadata is None else table.replace_schema_metadata(metadata)

    def batches(self, exported: Iterable[object]) -> Iterator[pa.RecordBatch]:
        known: list[_pandas_metadata.Metadata | None] = []

        def imported(each: object) -> pa.RecordBatch:
            batch = pa.record_batch(each)
            if not known:
                known.append(self._metadata(batch.schema))
            return batch if known[0] is None else batch.replace_schema_metadata(known[0])

        # Unlike a generator, a map can be asked again after an error, and by several threads.
        return map(imported, exported)

    def _metadata(self, schema: pa.Schema) -> _pandas_metadata.Metadata | None:
        if not schema.metadata:
            return None
        expressions = self.columns.items() if isinstance(self.columns, Mapping) else ()
        computed = frozenset(name for name, sql in expressions if sql.strip().strip('"`') != name)
        return _pandas_metadata.corrected(schema, computed, self._are_first_rows)

    def _are_first_rows(self, count: int) -> bool:
        """Whether the dataset has `count` rows, which are still just those of the write or the file that made it."""
        if self.in_order_of is None or self.in_order_of.num_rows() != count:
            return False
        fragments = self.in_order_of.fragments()
        if any(id != at or deleted for at, (id, _, deleted) in enumerate(fragments)):
            return False
        # Each file of a partitioned frame notes the whole frame's range, though the rows are in another order.
        return len(fragments) <= 1 or _has_only_own_files(self.in_order_of)


def in_batches_of(size: int, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The same rows, with exactly `size` in each batch but the last."""
    pieces: list[pa.RecordBatch] = []
    missing = size
    for batch in batches:
        start = 0
        while start < batch.num_rows:
            length = min(missing, batch.num_rows - start)
            pieces.append(batch.slice(start, length))
            start += length
            missing -= length
            if missing == 0:
                yield _joined(pieces)
                pieces, missing = [], size
    if pieces:
        yield _joined(pieces)


def _joined(pieces: list[pa.RecordBatch]) -> pa.RecordBatch:
    return pieces[0] if len(pieces) == 1 else pa.concat_batches(pieces)


def _has_only_own_files(dataset: _pilum.Dataset) -> bool:
    try:
        return all(file.startswith(os.path.join(dataset.uri(), "data", "")) for file in dataset.data_files())
    except PilumError:
        return False

"""Turns each form of input to a write into a stream of batches."""

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import pyarrow as pa

from . import _pandas_metadata
from .errors import InvalidInputError, PilumError

_ROWS_PER_BATCH = 65_536


@contextmanager
def streaming(
    data: Any,
    schema: pa.Schema | None = None,
    appended_to: Callable[[], pa.Schema | None] = lambda: None,
    *,
    keeps_order: Callable[[], bool] = lambda: True,
    may_grow: bool = False,
) -> Iterator[pa.RecordBatchReader]:
    """`data` as a reader. If pulling from it fails the work within, that is raised with its own cause.

    `keeps_order` says whether the rows will be stored just as they come. Asking it can cost a request. With `may_grow`,
    Python values that do not fit the column that they are `appended_to` keep their own type.
    """
    if schema is not None and not isinstance(schema, pa.Schema):
        raise InvalidInputError(f"schema must be a pyarrow.Schema, not {type(schema).__name__}")
    try:
        source = _Input(data, schema, cache(appended_to), keeps_order, may_grow and schema is None)
    except PilumError:
        raise
    except Exception as failure:
        raise _input_failed(failure) from failure
    try:
        yield source.reader
        return
    except InvalidInputError:
        if source.failure is None:
            raise
    if isinstance(source.failure, Exception) and not isinstance(source.failure, PilumError):
        raise _input_failed(source.failure) from source.failure
    raise source.failure


def _input_failed(failure: Exception) -> InvalidInputError:
    return InvalidInputError(f"the input failed, so nothing was written: {type(failure).__name__}: {failure}")


class _Input:
    """A stream of batches that remembers why it failed, since only text crosses Arrow's C interface."""

    def __init__(
        self,
        data: Any,
        schema: pa.Schema | None,
        appended_to: Callable[[], pa.Schema | None],
        keeps_order: Callable[[], bool],
        may_grow: bool,
    ) -> None:
        """Without a `schema`, plain Python values take their types from the schema that they are `appended_to`."""
        self.failure: BaseException | None = None
        self._cast = schema is not None
        parts = _parts(data, schema, lambda: appended_to() if schema is None else schema, may_grow)
        first = next(parts, None)
        if schema is None:
            schema = appended_to() if first is None else first.schema
        if schema is None:
            raise InvalidInputError("the data is empty, so it has no columns; give a schema")
        if any("\0" in name for name in schema.names):
            raise InvalidInputError("a column's name cannot hold a zero byte")
        keys_would_move = _pandas_metadata.key_ranges(schema) and not keeps_order()
        if keys_would_move or first is None or _has_other_keys(schema, first.schema):
            schema = _without_key_ranges(schema)
        batches = self._batches(itertools.chain([] if first is None else [first], parts), schema)
        self.reader = pa.RecordBatchReader.from_batches(schema, batches)

    def _batches(self, parts: Iterable[pa.RecordBatchReader], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        try:
            for batch in itertools.chain.from_iterable(parts):
                yield batch if batch.schema.equals(schema) else self._fit(batch, schema)
        except GeneratorExit:
            raise
        except BaseException as failure:
            self.failure = failure
            raise

    def _fit(self, batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
        if sorted(batch.schema.names) != sorted(schema.names):
            raise InvalidInputError(f"a batch has the columns {batch.schema.names}, but the schema has {schema.names}")
        batch = batch.select(schema.names)
        for given, wanted in zip(batch.schema, schema, strict=True):
            if not self._cast and given.type not in (wanted.type, pa.null()):
                raise InvalidInputError(
                    f"column {given.name!r} changes from {wanted.type} to {given.type}; give a schema"
                )
        columns = [_to_column(field.name, batch[field.name], field.type) for field in schema]
        return pa.RecordBatch.from_arrays(columns, schema=schema)


def _has_other_keys(schema: pa.Schema, given: pa.Schema) -> bool:
    """Whether `schema` notes the index of a frame other than the one whose rows are `given`."""
    return schema is not given and _pandas_metadata.key_ranges(schema) != _pandas_metadata.key_ranges(given)


def _without_key_ranges(schema: pa.Schema) -> pa.Schema:
    metadata = _pandas_metadata.corrected(schema)
    return schema if metadata is None else schema.with_metadata(metadata)


def _to_column(name: str, values: Any, wanted: pa.DataType | None) -> pa.Array:
    # Conversions import pyarrow.compute, which takes longer than a hundred lookups.
    from ._columns import to_column

    return to_column(name, values, wanted)


def _parts(
    data: Any, declared: pa.Schema | None, types: Callable[[], pa.Schema | None], may_grow: bool
) -> Iterator[pa.RecordBatchReader]:
    """`data` as readers, one after the other."""
    required_reader = partial(_required_reader, declared=declared, types=types)
    if (whole := _reader(data, declared, types)) is not None:
        yield whole
    elif isinstance(data, Mapping):
        yield _from_columns(data, types(), may_grow).to_reader()
    elif isinstance(data, Iterable) and not isinstance(data, str | bytes):
        # A list is in memory already, so all of it can have a say in the types.
        size = len(data) if isinstance(data, list | tuple) else _ROWS_PER_BATCH
        for are_rows, items in itertools.groupby(data, lambda item: isinstance(item, Mapping)):
            if are_rows:
                yield from _from_rows(items, size, types(), may_grow)
            else:
                yield from map(required_reader, items)
    else:
        yield required_reader(data)


def _reader(
    data: Any, declared: pa.Schema | None, types: Callable[[], pa.Schema | None]
) -> pa.RecordBatchReader | None:
    pandas = sys.modules.get("pandas")
    if isinstance(data, pa.RecordBatchReader):
        return data
    if isinstance(data, pa.Table):
        return data.to_reader()
    if pandas is not None and isinstance(data, pandas.DataFrame):
        from ._frames import to_table

        return to_table(data, declared, types).to_reader()
    if callable(getattr(type(data), "scanner", None)):
        return data.scanner().to_reader()
    if hasattr(data, "__arrow_c_stream__"):
        return pa.RecordBatchReader.from_stream(data)
    return data.to_reader() if hasattr(data, "to_reader") else None


def _required_reader(
    data: Any, declared: pa.Schema | None, types: Callable[[], pa.Schema | None]
) -> pa.RecordBatchReader:
    if (reader := _reader(data, declared, types)) is None:
        raise InvalidInputError(
            f"cannot write a {type(data).__name__}; give Arrow data, a pandas frame, dicts, or an iterator of batches"
        )
    return reader


def _from_rows(
    rows: Iterator[Mapping[str, Any]], size: int, types: pa.Schema | None, may_grow: bool
) -> Iterator[pa.RecordBatchReader]:
    while chunk := list(itertools.islice(rows, size)):
        # PyArrow would keep only the keys of the first row.
        names = dict.fromkeys(itertools.chain.from_iterable(chunk))
        yield _from_columns({name: [row.get(name) for row in chunk] for name in names}, types, may_grow).to_reader()


def _from_columns(columns: Mapping[str, Any], types: pa.Schema | None, may_grow: bool) -> pa.Table:
    wanted = {} if types is None else {field.name: field.type for field in types}
    convert = _to_column_or_own_type if may_grow else _to_column
    return pa.table({name: convert(name, values, wanted.get(name)) for name, values in columns.items()})


def _to_column_or_own_type(name: str, values: Any, wanted: pa.DataType | None) -> pa.Array:
    # An iterator could not be read a second time.
    values = list(values) if isinstance(values, Iterator) else values
    try:
        return _to_column(name, values, wanted)
    except InvalidInputError:
        return _to_column(name, values, None)

"""The values of added columns, from a function or from data.

A frame of new columns often has the index of the frame that it was computed from. That is a column of the dataset
already, so it is not added again, but it must show that the rows line up.
"""

from collections.abc import Callable, Iterator

import pyarrow as pa

from . import _pandas_metadata, _pilum
from ._input import streaming
from ._results import Results
from .errors import InvalidInputError


def on_batches(
    function: Callable[[pa.RecordBatch], object], dataset: _pilum.Dataset
) -> Callable[[object], pa.RecordBatch]:
    """`function` as the native module calls it."""

    def call(exported: object) -> pa.RecordBatch:
        (batch,) = Results(in_order_of=dataset).batches([exported])
        with streaming(function(batch)) as reader:
            made = reader.read_all()
        keys = _keys(made.schema, batch.schema)
        for name in keys:
            _check_lined_up(name, made[name], batch[name])
        made = made.drop_columns(keys)
        return pa.RecordBatch.from_arrays([column.combine_chunks() for column in made.columns], schema=made.schema)

    return call


def without_keys(given: pa.RecordBatchReader, dataset: _pilum.Dataset) -> pa.RecordBatchReader:
    """The columns of `given` that are new to `dataset`, for each of whose rows it has one."""
    keys = _keys(given.schema, pa.schema(dataset.schema()))
    if not keys:
        return given
    stored = Results(keys).table(_pilum.Scanner(dataset, columns=keys).to_table())

    def batches() -> Iterator[pa.RecordBatch]:
        start = 0
        for batch in given:
            for name in keys:
                _check_lined_up(name, batch[name], stored[name].slice(start, batch.num_rows))
            start += batch.num_rows
            yield batch.drop_columns(keys)

    return pa.RecordBatchReader.from_batches(given.schema.empty_table().drop_columns(keys).schema, batches())


def _keys(given: pa.Schema, stored: pa.Schema) -> list[str]:
    return [name for name in _pandas_metadata.index_columns(given) if name in given.names and name in stored.names]


def _check_lined_up(name: str, given: pa.Array, stored: pa.Array) -> None:
    # The native module refuses another number of rows.
    for key, own in zip(given.to_pylist(), stored.to_pylist(), strict=False):
        if key != own and (key == key or own == own):
            raise InvalidInputError(
                f"the index {name!r} has {key!r} where the dataset has {own!r}; give the rows in the dataset's order"
            )

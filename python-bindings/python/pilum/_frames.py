"""A pandas frame as an Arrow table."""

import sys
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from . import _pandas_metadata
from ._arrow_types import holds, is_naive, is_zoned
from ._columns import to_column


def to_table(frame: Any, declared: pa.Schema | None, destination: Callable[[], pa.Schema | None]) -> pa.Table:
    """`frame`, with its index unless that only numbers the rows.

    Args:
        declared: The schema to which the table will be cast, if any.
        destination: Gives that schema, or else the one of the dataset that gets the rows. Asking can cost a request.
    """
    # An integer would be taken for a level's name before its position.
    positional = frame.index.set_names(range(frame.index.nlevels))
    levels = [positional.get_level_values(at).rename(name) for at, name in enumerate(frame.index.names)]
    exact_levels = [
        to_column(str(level.name), level, None) if _holds_objects(level.dtype) else None for level in levels
    ]

    table = _converted(frame, declared)
    # An index that is left out has no column.
    for name, level, exact in zip(_pandas_metadata.index_columns(table.schema), levels, exact_levels, strict=False):
        only_labels_rows = level.name is None or isinstance(level, sys.modules["pandas"].RangeIndex)
        if only_labels_rows and _lacks(destination(), name):
            table = table.drop_columns(name)
        elif exact is not None:
            table = _replaced(table, name, exact)
    return _in_column_zones(table, destination)


def _converted(frame: Any, declared: pa.Schema | None) -> pa.Table:
    """PyArrow converts the frame, once its Python objects, which PyArrow might alter, are Arrow's already."""
    frame = frame.copy(deep=False)
    objects = set()
    categoricals = {}
    for at, (name, dtype) in enumerate(zip(map(str, frame.columns), frame.dtypes, strict=True)):
        if dtype == "object":
            column = to_column(name, frame.iloc[:, at], _type_in(declared, name), casts=True)
            frame.isetitem(at, sys.modules["pandas"].arrays.ArrowExtensionArray(column))
            objects.add(at)
        elif _holds_objects(dtype):
            categoricals[at] = to_column(name, frame.iloc[:, at], None)

    # Left to itself, PyArrow notes a range of keys in the metadata, where they do not follow their rows.
    keep_index = True if frame.index.names != [None] else None
    # GeoPandas has a conversion of its own, which keeps the geometries.
    is_geo = hasattr(type(frame), "to_arrow")
    table = pa.table(frame.to_arrow(index=keep_index)) if is_geo else pa.Table.from_pandas(frame, None, keep_index)

    names = table.schema.names
    for at, column in categoricals.items():
        table = _replaced(table, names[at], column)
    return table.replace_schema_metadata(_pandas_metadata.as_objects(table.schema, {names[at] for at in objects}))


def _holds_objects(dtype: Any) -> bool:
    return bool((dtype.categories.dtype if dtype == "category" else dtype) == "object")


def _lacks(schema: pa.Schema | None, name: str) -> bool:
    return schema is not None and name not in schema.names


def _in_column_zones(table: pa.Table, destination: Callable[[], pa.Schema | None]) -> pa.Table:
    """Naive times, for a column with a zone, are in that zone."""
    naive = [field.name for field in table.schema if holds(field.type, is_naive)]
    columns = destination() if naive else None
    for name in naive:
        if (wanted := _type_in(columns, name)) is not None and holds(wanted, is_zoned):
            table = _replaced(table, name, to_column(name, table[name], wanted))
    return table


def _type_in(schema: pa.Schema | None, name: str) -> pa.DataType | None:
    return schema.field(name).type if schema is not None and name in schema.names else None


def _replaced(table: pa.Table, name: str, column: pa.Array) -> pa.Table:
    at = table.schema.get_field_index(name)
    return table.set_column(at, table.field(at).with_type(column.type), column)

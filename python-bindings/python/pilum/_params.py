"""Parameters of the types that the native module leaves to PyArrow."""

import itertools
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa

from . import _pilum
from ._arrow_types import is_list

_PLACEHOLDER = re.compile(r"\s*\$(\w+)\s*")


def to_array(value: Any) -> pa.Array:
    """An array whose only element is `value`. An array of values becomes one list."""
    if isinstance(value, pa.Scalar):
        return pa.repeat(value, 1)
    if isinstance(value, int):
        return pa.array([Decimal(value)])
    from . import _columns

    if getattr(value, "ndim", 0) or isinstance(value, pa.Array | pa.ChunkedArray):
        items = _columns.to_array(value, None)
        items = items.combine_chunks() if isinstance(items, pa.ChunkedArray) else items
        return pa.LargeListArray.from_arrays([0, len(items)], items)
    return _columns.to_array([value], None)


def fit_assigned(
    updates: Sequence[tuple[str, str]], params: Mapping[str, Any], dataset: _pilum.Dataset
) -> tuple[list[tuple[str, str]], dict[str, Any]]:
    """The expressions and parameters of an update, once each parameter that is a column's whole value is known to fit.

    SQL would round such a value, where an insert refuses it.
    """
    expressions, params = dict(updates), dict(params)
    assigned = {name: params.get(found[1]) for name, sql in updates if (found := _PLACEHOLDER.fullmatch(sql))}
    # Text is parsed as the column's type, and a box has only one.
    assigned = {name: value for name, value in assigned.items() if not isinstance(value, str | _pilum.Box2D | None)}
    if not assigned:
        return list(updates), params
    from ._columns import to_column

    schema = pa.schema(dataset.latest().schema())
    for name, value in assigned.items():
        if (field := _field_named(schema, name)) is None:
            continue
        fitted = to_column(field.name, [value], field.type, casts=True)[0]
        if isinstance(value, list | tuple) and is_list(field.type) and not pa.types.is_map(field.type):
            # SQL would first give the items one type, which can round integers and move naive times.
            unused = next(each for number in itertools.count() if (each := f"fitted{number}") not in params)
            expressions[name] = f"${unused}"
            params[unused] = fitted.values
    return list(expressions.items()), params


def _field_named(schema: pa.Schema, name: str) -> pa.Field | None:
    """The column with just that name, or else the only one that differs from it in case."""
    alike = [field for field in schema if field.name.lower() == name.lower()]
    fields = [field for field in alike if field.name == name] or alike
    return fields[0] if len(fields) == 1 else None

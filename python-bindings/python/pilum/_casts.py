"""Conversions to a column's type that refuse to lose anything, where PyArrow would cut or drop silently."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from .errors import InvalidInputError


def to_column(name: str, values: Any, wanted: pa.DataType | None) -> pa.Array:
    """Python values or an Arrow array as an array of `wanted`, or else of their own type."""
    try:
        if isinstance(values, pa.Array | pa.ChunkedArray):
            if wanted is None or values.type == wanted:
                return values
            _check(values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values, wanted)
            return values.cast(wanted)
        if isinstance(values, Iterable) and not hasattr(values, "__len__"):
            values = list(values)
        if wanted is not None and (inferred := _infer(values)) is not None:
            _check(inferred, wanted)
        return pa.array(values, wanted)
    except (pa.ArrowException, OverflowError, TypeError) as cause:
        raise InvalidInputError(f"cannot write column {name!r}: {cause}") from cause


def _infer(values: Any) -> pa.Array | None:
    """Some values, such as the pairs of a map, convert only when told their type."""
    try:
        inferred = pa.array(values)
    except (pa.ArrowException, OverflowError):
        return None
    return inferred.combine_chunks() if isinstance(inferred, pa.ChunkedArray) else inferred


def _check(given: pa.Array, wanted: pa.DataType) -> None:
    types = pa.types
    if types.is_struct(given.type) and types.is_struct(wanted):
        for field, values in zip(given.type, given.flatten(), strict=True):
            if wanted.get_field_index(field.name) < 0:
                raise pa.ArrowInvalid(f"{wanted} has no field {field.name!r}")
            _check(values, wanted.field(field.name).type)
    elif hasattr(given.type, "value_field") and hasattr(wanted, "value_field"):
        _check(given.flatten(), wanted.value_type)
    elif types.is_integer(wanted) and (types.is_floating(given.type) or types.is_decimal(given.type)):
        given.cast(wanted)
    elif types.is_temporal(given.type) and types.is_temporal(wanted):
        exact = pa.timestamp(given.type.unit) if types.is_timestamp(given.type) else given.type
        if not given.cast(exact).cast(wanted).cast(exact).equals(given.cast(exact)):
            raise pa.ArrowInvalid(f"a value is finer than {wanted} can hold")

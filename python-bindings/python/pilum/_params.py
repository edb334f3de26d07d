"""Parameters of the types that the native module leaves to PyArrow."""

from decimal import Decimal
from typing import Any

import pyarrow as pa


def to_array(value: Any) -> pa.Array:
    """An array whose only element is `value`. An array of values becomes one list."""
    if isinstance(value, pa.Scalar):
        return pa.repeat(value, 1)
    if isinstance(value, int):
        return pa.array([Decimal(value)])
    if getattr(value, "ndim", 0) or isinstance(value, pa.Array | pa.ChunkedArray):
        items = value if isinstance(value, pa.Array | pa.ChunkedArray) else pa.array(value)
        items = items.combine_chunks() if isinstance(items, pa.ChunkedArray) else items
        return pa.LargeListArray.from_arrays([0, len(items)], items)
    # PyArrow would cut the nanoseconds off pandas' times.
    if getattr(value, "nanosecond", 0):
        return pa.array([value], pa.timestamp("ns", "UTC" if value.tzinfo else None))
    if getattr(value, "nanoseconds", 0):
        return pa.array([value], pa.duration("ns"))
    return pa.array([value])

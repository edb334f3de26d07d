"""Comparing the results of two engines, which may differ in their order of rows and their Arrow types."""

from collections import Counter

import pyarrow as pa


def same_rows(ours: pa.Table, theirs: pa.Table) -> bool:
    if ours.num_rows != theirs.num_rows or set(ours.column_names) != set(theirs.column_names):
        return False
    theirs = theirs.select(ours.column_names).cast(ours.schema)
    return equal_when_sorted(ours, theirs) or count_rows(ours) == count_rows(theirs)


def equal_when_sorted(ours: pa.Table, theirs: pa.Table) -> bool:
    """The quick way, which misses equal tables that hold a NaN or a type that PyArrow cannot sort."""
    order = [(name, "ascending") for name in ours.column_names]
    try:
        return ours.sort_by(order).equals(theirs.sort_by(order))
    except pa.ArrowException:
        return False


def count_rows(table: pa.Table) -> Counter[str]:
    """How often each row occurs. As text, a NaN equals itself and a list can be hashed."""
    # Python's own types cannot hold nanoseconds.
    columns = [column.cast(pa.int64()) if getattr(column.type, "unit", None) == "ns" else column for column in table]
    return Counter(map(repr, zip(*(column.to_pylist() for column in columns), strict=True)))

"""Sorts Python values by what they are, so that those of a sort can be converted together."""

import sys
from collections.abc import Callable, Mapping, Sequence, Set, ValuesView
from datetime import datetime
from functools import lru_cache
from typing import Any

import pyarrow as pa

TEXT_OR_BYTES = (str, bytes, bytearray, memoryview)


def missing_classes() -> set[type]:
    """The classes of the values, besides None, that stand for no value."""
    pandas, masked = sys.modules.get("pandas"), sys.modules.get("numpy.ma")
    of_pandas = set() if pandas is None else {type(pandas.NA), type(pandas.NaT)}
    return of_pandas if masked is None else {*of_pandas, type(masked.masked)}


@lru_cache(maxsize=256)
def shape_of(kind: type) -> type:
    """`Mapping` for a class of dicts, `Sequence` for one of lists, and any other class itself."""
    if issubclass(kind, (*TEXT_OR_BYTES, pa.Scalar, pa.MonthDayNano)):
        return kind
    if issubclass(kind, Mapping):
        return Mapping
    # `hasattr` would also look in the class's own class, where an enum has both.
    is_indexed = all(any(name in vars(base) for base in kind.__mro__) for name in ("__len__", "__getitem__"))
    return Sequence if is_indexed or issubclass(kind, Set | ValuesView) else kind


def groups_of(values: list[Any], classes: set[type]) -> list[list[int]] | None:
    """The positions of the values that can be converted together; or None if all can."""
    shapes = {each: shape_of(each) for each in classes}
    variants = {each: variant for each in classes if (variant := _variant_of(each)) is not None}
    if len(set(shapes.values())) == 1:
        variant = next(iter(variants.values()), None)
        if variant is None or len({variant(value) for value in values if value is not None}) == 1:
            return None

    groups: dict[object, list[int]] = {}
    for at, value in enumerate(values):
        if value is not None:
            kind = type(value)
            key = (shapes[kind], variants[kind](value)) if kind in variants else shapes[kind]
            groups.setdefault(key, []).append(at)
    return list(groups.values())


def _variant_of(kind: type) -> Callable[[Any], object] | None:
    """For a class whose values differ in their Arrow type, a function that tells them apart."""
    numpy = sys.modules.get("numpy")
    if issubclass(kind, datetime):
        return lambda value: value.tzinfo is None or value.utcoffset() is None
    if issubclass(kind, pa.Scalar):
        return lambda value: value.type
    if numpy is not None and issubclass(kind, numpy.datetime64 | numpy.timedelta64):
        return lambda value: value.dtype
    return None

"""The `order_by` option of a scan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from .errors import InvalidInputError


@dataclass(frozen=True)
class ColumnOrdering:
    """One column of `order_by`. A dict with the same keys does as well, and a name alone ascends."""

    column_name: str
    ascending: bool = True
    nulls_first: bool = False


Ordering: TypeAlias = str | ColumnOrdering | Mapping[str, Any]
OrderBy: TypeAlias = Ordering | Sequence[Ordering] | None


def to_native(order_by: Any) -> list[tuple[str, bool, bool]]:
    return [_one(each) for each in (order_by if isinstance(order_by, list | tuple) else [order_by])]


def _one(given: Any) -> tuple[str, bool, bool]:
    if isinstance(given, str):
        return given, True, False
    # Any object with these attributes will do, as pylance's own does.
    fields = given if isinstance(given, Mapping) else getattr(given, "__dict__", {})
    name = fields.get("column_name")
    ascending = fields.get("ascending", True)
    nulls_first = fields.get("nulls_first", False)
    are_flags = isinstance(ascending, bool) and isinstance(nulls_first, bool)
    if not (isinstance(name, str) and are_flags and fields.keys() <= ColumnOrdering.__annotations__.keys()):
        raise InvalidInputError(
            "each of order_by is a name, or a dict with a column_name and perhaps the flags ascending and "
            f"nulls_first; not {given!r}"
        )
    return name, ascending, nulls_first

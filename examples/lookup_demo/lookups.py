"""The filters that the demo times, each with keys of its own."""

import itertools
import random
from dataclasses import dataclass
from typing import Any, Literal

import pilum
import pyarrow as pa

from .keys import Keys, quote, usable_values

TIMED_FILTERS = 5
LIST_KEYS = 3
RANGE_ROWS = 3


@dataclass(frozen=True)
class Filter:
    """A condition on one column, which each engine spells in its own way."""

    column: str
    operator: Literal["=", "IN", "BETWEEN"]
    values: list[pa.Scalar]

    def sql(self, operands: list[str] | None = None) -> str:
        """The condition, with `operands` for its values. By default those are the parameters of `params`."""
        operands = operands or [f"${name}" for name in self.params()]
        if self.operator == "IN":
            return f"{quote(self.column)} IN ({', '.join(operands)})"
        return f"{quote(self.column)} {self.operator} {' AND '.join(operands)}"

    def params(self) -> dict[str, Any]:
        return {f"k{number}": as_python(value) for number, value in enumerate(self.values)}

    def scanner(self, ds: pilum.Dataset, **options: Any) -> pilum.Scanner:
        return ds.scanner(filter=self.sql(), params=self.params(), **options)


@dataclass(frozen=True)
class Lookup:
    """Filters of one shape. None is run twice, so that no cache holds the answer already."""

    title: str
    warm_up: Filter
    profiled: Filter
    timed: list[Filter]
    ignored_indexes: list[str] | None = None


def draw_lookups(ds: pilum.Dataset, keys: Keys, rng: random.Random) -> list[Lookup]:
    """The lookups, plain equality first. Keys repeat only if the column has too few."""
    fresh = itertools.cycle(rng.sample(list(keys.values), len(keys.values)))

    def equality() -> Filter:
        return Filter(keys.column, "=", [next(fresh)])

    def key_list() -> Filter:
        return Filter(keys.column, "IN", [next(fresh) for _ in range(LIST_KEYS)])

    def key_range() -> Filter:
        return narrow_range(ds, keys.column, next(fresh))

    shapes = [
        ("= key", equality, None),
        (f"IN ({LIST_KEYS} keys)", key_list, None),
        ("BETWEEN close keys", key_range, None),
        ("= key, btree ignored", equality, ["btree"]),
    ]
    return [
        Lookup(title, draw(), draw(), [draw() for _ in range(TIMED_FILTERS)], ignored)
        for title, draw, ignored in shapes
    ]


def narrow_range(ds: pilum.Dataset, column: str, low: pa.Scalar) -> Filter:
    """The range from `low` that holds the next few rows in the column's order."""
    nearest = ds.scanner(
        columns=[column],
        filter=f"{quote(column)} >= $low",
        params={"low": as_python(low)},
        order_by=column,
        limit=RANGE_ROWS,
        # A search would put in the cache the very page of the index that the lookup is going to need.
        use_scalar_index=False,
    )
    return Filter(column, "BETWEEN", [low, usable_values(nearest.to_table()[column])[-1]])


def as_python(value: pa.Scalar) -> Any:
    # Python's own types cannot hold nanoseconds.
    return value if getattr(value.type, "unit", None) == "ns" else value.as_py()

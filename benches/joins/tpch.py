"""The 22 queries, and whether two engines' answers to one agree."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa

_FLOAT_TOLERANCE = 1e-9


def queries(scale: float) -> dict[str, str]:
    text = Path(__file__).with_name("tpch.sql").read_text().format(fraction=f"{0.0001 / scale:.10f}")
    return dict(re.findall(r"^-- (Q\d+)\n(.*?);$", text, re.MULTILINE | re.DOTALL))


def difference(query: str, ours: pa.Table, theirs: pa.Table) -> str | None:
    """How two answers differ, if they do. Rounding between types does not count, nor does the order of tied rows."""
    if ours.column_names != theirs.column_names:
        return f"columns {ours.column_names} against {theirs.column_names}"
    if ours.num_rows != theirs.num_rows:
        return f"{ours.num_rows:,} rows against {theirs.num_rows:,}"
    order = re.search(r"^order by (.*)", query, re.MULTILINE | re.DOTALL)
    keys = [key.split()[0] for key in order[1].split(",")] if order else []
    return _first_difference(ours, theirs, keys, sort=False) or _first_difference(
        ours, theirs, ours.column_names, sort=True
    )


def _first_difference(ours: pa.Table, theirs: pa.Table, columns: list[str], *, sort: bool) -> str | None:
    def rows(table: pa.Table) -> Iterable[tuple[Any, ...]]:
        listed = zip(*(table[name].to_pylist() for name in columns), strict=True)
        return sorted(listed) if sort else listed

    for pair in zip(rows(ours), rows(theirs), strict=True):
        for name, one, other in zip(columns, *pair, strict=True):
            if not _agree(one, other):
                return f"{one!r} against {other!r} in column {name!r}"
    return None


def _agree(one: object, other: object) -> bool:
    """Engines give a mean or a quotient as a float, or as a decimal cut off at a scale of their own."""
    if one == other:
        return True
    if not isinstance(one, Decimal | float) or not isinstance(other, Decimal | float):
        return False
    units = [10.0 ** int(value.as_tuple().exponent) for value in (one, other) if isinstance(value, Decimal)]
    if len(units) == 2 and units[0] == units[1]:
        return False
    return math.isclose(one, other, rel_tol=_FLOAT_TOLERANCE, abs_tol=max(units, default=0))

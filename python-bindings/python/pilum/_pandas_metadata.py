"""Keeps the `pandas` entry of a schema's metadata true.

The entry describes the frame that was first written: which columns are its index, and each column's dtype. PyArrow
applies it by name, whatever has since become of the columns. An index that was a range is noted as that range, and is
given to any rows of the same number.
"""

import functools
import json
import re
from collections.abc import Callable, Collection
from typing import Any, TypeAlias

import pyarrow as pa
from pyarrow import types

from ._arrow_types import is_text, unwrapped

KEY = b"pandas"
Metadata: TypeAlias = dict[bytes, bytes]

_NULLABLE_INTEGER = re.compile(r"U?Int\d+")
_NULLABLE_FLOATS = ("Float32", "Float64")


def index_columns(schema: pa.Schema) -> list[str]:
    """The names of the columns that were a frame's index."""
    return [level for level in _entry(schema).get("index_columns", []) if isinstance(level, str)]


def key_ranges(schema: pa.Schema) -> list[dict[str, Any]]:
    """The levels of the index that are noted as a range, unless that just counts the rows from 0."""
    return [level for level in _entry(schema).get("index_columns", []) if _is_key_range(level)]


def as_objects(schema: pa.Schema, names: Collection[str]) -> Metadata:
    """The metadata of `schema`, noting that these columns held Python objects."""
    entry = _entry(schema)
    for column in entry["columns"]:
        if column["field_name"] in names:
            column["numpy_type"] = "object"
    return {**schema.metadata, KEY: json.dumps(entry).encode()}


def corrected(
    schema: pa.Schema, computed: frozenset[str] = frozenset(), are_first_rows: Callable[[int], bool] = lambda _: False
) -> Metadata | None:
    """The metadata of `schema` without what is false of it; or None if nothing is.

    Args:
        computed: The columns that are not the stored ones of their name.
        are_first_rows: Whether the rows in hand are those first written, in their order, and were so many.
    """
    metadata = schema.metadata
    if not metadata or KEY not in metadata:
        return None
    with_ranges, without_ranges, rows = _corrections(schema.serialize().to_pybytes(), computed)
    text = with_ranges if rows is None or are_first_rows(rows) else without_ranges
    return None if text == metadata[KEY] else {**metadata, KEY: text}


@functools.lru_cache(maxsize=64)
def _corrections(serialized: bytes, computed: frozenset[str]) -> tuple[bytes, bytes, int | None]:
    """The corrected entry with its ranges of keys and without them, and how many rows those are for.

    Every lookup asks, so the answer is kept. A schema's bytes are quicker to hash than its types.
    """
    schema = pa.ipc.read_schema(pa.py_buffer(serialized))
    text = schema.metadata[KEY]
    try:
        original = json.loads(text)
        entry = _for_columns(original, dict(zip(schema.names, schema.types, strict=True)), computed)
        ranges = [level for level in entry["index_columns"] if _is_key_range(level)]
        rows = len(range(ranges[0]["start"], ranges[0]["stop"], ranges[0]["step"])) if ranges else None
    except (ValueError, TypeError, KeyError, AttributeError):  # Not pandas' own, so there is nothing to correct.
        return text, text, None
    without_ranges = {**entry, "index_columns": [level for level in entry["index_columns"] if level not in ranges]}
    with_ranges = text if entry == original else json.dumps(entry).encode()
    return with_ranges, json.dumps(without_ranges).encode(), rows


def _for_columns(entry: dict[str, Any], kinds: dict[str, pa.DataType], computed: frozenset[str]) -> dict[str, Any]:
    noted = {column.get("field_name", column["name"]): column for column in entry["columns"]}
    noted = {name: column for name, column in noted.items() if name not in computed}
    entry = {
        **entry,
        "columns": [_for_type(column, kinds[name]) if name in kinds else column for name, column in noted.items()],
        "index_columns": [level for level in entry["index_columns"] if not isinstance(level, str) or level in noted],
    }
    labels = [level["pandas_type"] for level in entry.get("column_indexes", [])]
    if labels not in ([], ["unicode"]) and not kinds.keys() <= noted.keys():
        # The frame's labels were numbers or tuples, and a new column's name is neither.
        entry["column_indexes"] = []
    return entry


def _for_type(column: dict[str, Any], kind: pa.DataType) -> dict[str, Any]:
    """The note on a column, with a dtype that holds the type that the column has now."""
    dtype = column["numpy_type"]
    if _NULLABLE_INTEGER.fullmatch(dtype) and types.is_integer(kind):
        return {**column, "numpy_type": f"{'Int' if types.is_signed_integer(kind) else 'UInt'}{kind.bit_width}"}
    if dtype in _NULLABLE_FLOATS and kind in (pa.float32(), pa.float64()):
        return {**column, "numpy_type": f"Float{kind.bit_width}"}
    if _holds(column, kind):
        return column
    return {**column, "pandas_type": "object", "numpy_type": "object", "metadata": None}


def _holds(column: dict[str, Any], kind: pa.DataType) -> bool:
    dtype = column["numpy_type"]
    if dtype == "str" or dtype.startswith("string"):
        return is_text(unwrapped(kind))
    if dtype.endswith("[pyarrow]"):
        # pandas cannot parse the name that it gave to a type with parameters, other than a time's.
        return dtype == f"{kind}[pyarrow]" and not re.search(r"[<(]", dtype)
    if column["pandas_type"] == "datetimetz":
        zone = (column["metadata"] or {}).get("timezone")
        # Some versions of PyArrow note the zone beside the unit, and then cast to that unit.
        return (
            bool(types.is_timestamp(kind))
            and zone in (None, kind.tz)
            and ("," not in dtype or f"[{kind.unit}," in dtype)
        )
    if dtype == "boolean":
        return bool(types.is_boolean(kind))
    return not _NULLABLE_INTEGER.fullmatch(dtype) and dtype not in _NULLABLE_FLOATS


def _is_key_range(level: Any) -> bool:
    return isinstance(level, dict) and (level.get("name"), level.get("start"), level.get("step")) != (None, 0, 1)


def _entry(schema: pa.Schema) -> dict[str, Any]:
    try:
        entry = json.loads((schema.metadata or {}).get(KEY, b"{}"))
    except ValueError:
        return {}
    return entry if isinstance(entry, dict) else {}
